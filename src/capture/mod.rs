//! Capture: learning which rows a commit touched.
//!
//! Our own writes fire TEMP `triggers`, which leave `hints` in memory, or are plain `inserts`, which the update hook reports. Other processes' writes are
//! read out of the `wal`, or on tables under `tracking`, out of a `log` that stored triggers fill. The change `feed`
//! reads that log, and a TEMP one of the same form for the other tables, whose `outside` changes
//! come from the WAL. An FTS5 index tells its changes in its `postings`.

mod change;
mod feed;
mod hints;
mod inserts;
mod log;
mod outside;
mod postings;
mod shadows;
mod state;
mod tracking;
mod triggers;
mod wal;
mod watched;
mod whole_table;

pub use change::{Change, ChangeKind};
pub(crate) use hints::{Hints, Image, TableHints};
pub(crate) use state::{Capture, FeedNews, NOT_IN_WAL_MODE, SchemaChange, Unpublished};
pub(crate) use tracking::Tracking;
pub use tracking::{TableTracking, Track, TrackingState};
pub(crate) use triggers::Need;
#[cfg(fuzzing)]
pub use wal::fuzzing::parse_page;
pub(crate) use wal::{Totals as WalTotals, Unknown};
pub(crate) use watched::Watched;
