//! The engine: [`Engine::advance`] takes a commit through the stages, and the scheduler says what runs
//! now, later or on a reader.
//!
//! It starts no thread, opens no file and is told the time. `database` holds it behind a lock, and
//! lends it connections to work on.

mod batches;
mod commit;
mod listing;
mod query;
mod requests;
mod scheduler;
#[cfg(all(test, feature = "dispatch"))]
mod simulation;
mod state;
mod status;
mod timers;

pub(crate) use batches::Batch;
pub use listing::{Listing, Page};
pub use query::Query;
pub(crate) use state::Engine;
pub(crate) use status::LIMIT_CODES;
pub use status::{Metrics, Status, SubscriptionInfo};
