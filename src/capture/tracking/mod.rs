//! Tracked tables: stored triggers and a bounded log, so that any writer leaves hints.
//!
//! Nothing stored is trusted. At each schema change the triggers that a table should have are
//! written out anew and compared with those that it has. `docs/tracking.md` gives the format.

mod age;
mod follow;
mod format;
mod options;
mod salvage;
mod state;
mod store;

pub use options::{TableTracking, Track, TrackingState};
pub(crate) use state::Tracking;
