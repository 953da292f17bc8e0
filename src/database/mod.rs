//! The database: the public API, and all that the engine does without. That is connections, locks, threads, files and
//! the clock.
//!
//! | Folder | Subject |
//! |---|---|
//! | `api/` | what applications call |
//! | `writing/` | the one connection that writes, its transactions, and the queue of writes |
//! | `reading/` | the read-only connections, and which connection a request gets |
//! | `jobs/` | the threads, and the work that runs on them |
//! | `watching/` | what tells that another process has changed the file |
//! | `pool/` | many files, and what those files share |
//!
//! `shared` holds the state of each subject together, beside the lock on the engine.

mod api;
mod encryption;
mod engine_lock;
mod health;
mod holder;
mod jobs;
mod opener;
mod pool;
mod reading;
mod shared;
mod watching;
mod writing;

pub use api::builder::Builder;
pub use api::database::Database;
pub use api::feed::ChangeFeed;
pub use api::handle::SubscriptionHandle;
pub use api::manager::SubscriptionManager;
pub use api::subscriber::{Event, Subscriber};
pub use api::subscription::Subscription;
#[cfg(feature = "cli")]
pub(crate) use pool::pattern::PLACEHOLDER;
#[cfg(feature = "server")]
pub(crate) use pool::tenants::Opened;
pub use pool::tenants::Pool;
#[cfg(feature = "dispatch")]
pub(crate) use reading::access::Wait;
pub use watching::file::ReplicaPosition;
#[cfg(feature = "postgres")]
pub(crate) use writing::open_write::OpenWrite;
pub use writing::queued::PendingWrite;
pub use writing::savepoint::Savepoint;
pub use writing::statements::{Committed, Executed};
pub use writing::transaction::Transaction;
#[cfg(feature = "dispatch")]
pub(crate) use writing::{
    deadline::Deadline,
    queued::{QueuedWrite, WriteTraits},
    runner::Runner,
};
