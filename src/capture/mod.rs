//! Capture: learning which rows a commit touched.
//!
//! Our own writes fire TEMP `triggers`, which leave `hints` in memory. Other processes' writes are
//! seen only on tables under `tracking`, whose stored triggers fill a `log`. The change `feed`
//! reads that log, and a TEMP one of the same form for the other tables.

mod change;
mod feed;
mod hints;
mod log;
mod shadows;
mod state;
mod sweep;
mod tracking;
mod triggers;

pub use change::{Change, ChangeKind};
pub(crate) use hints::{Hints, Image};
pub(crate) use state::{Capture, FeedNews, SchemaChange, Unpublished};
pub(crate) use tracking::Tracking;
pub use tracking::{TableTracking, Track, TrackingState};
pub(crate) use triggers::Need;
