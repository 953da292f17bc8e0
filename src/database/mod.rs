//! The database: the public API, and all that the engine does without. That is connections, locks,
//! threads, files and the clock.
//!
//! | File | Job |
//! |---|---|
//! | `api`, `builder`, `handles/`, `transaction`, `statements` | what applications call |
//! | `pool`, `pattern`, `commons` | many files, and what those share |
//! | `shared`, `holder` | what all handles and threads share, and the lock on the engine |
//! | `writer`, `readers`, `opener` | the connections |
//! | `access`, `patience` | which connection a request gets, and how long it waits |
//! | `writing`, `scripts` | the lock on the writer, and its transactions |
//! | `queued`, `queue`, `runner`, `sharing` | writes that wait without a thread each, and share commits |
//! | `crew`, `agenda`, `jobs` | the threads, and one database's use of those |
//! | `stepped` | the same without threads |
//! | `housekeeper`, `upkeep`, `workers` | the jobs besides writing |
//! | `wal_limit` | pauses in reading, so that the WAL can be reset |
//! | `file`, `watch`, `notifier`, `watcher` | what tells that another process has changed the file |

mod access;
mod agenda;
mod api;
mod builder;
mod commons;
mod crew;
mod file;
mod handles;
mod holder;
mod housekeeper;
mod jobs;
mod notifier;
#[cfg(feature = "postgres")]
mod open_write;
mod opener;
mod patience;
mod pattern;
mod planning;
mod pool;
mod queue;
mod queued;
mod readers;
mod runner;
mod scripts;
mod shared;
mod sharing;
#[cfg(feature = "dispatch")]
mod slow_reads;
mod statements;
#[cfg(feature = "browser")]
mod stepped;
mod transaction;
mod upkeep;
mod wal_limit;
mod watch;
#[cfg(feature = "notify")]
mod watcher;
mod workers;
mod writer;
mod writing;

pub use api::Database;
pub use builder::Builder;
pub use file::ReplicaPosition;
pub use handles::{ChangeFeed, Event, Subscriber, Subscription, SubscriptionHandle, SubscriptionManager};
#[cfg(feature = "postgres")]
pub(crate) use open_write::OpenWrite;
#[cfg(feature = "dispatch")]
pub(crate) use patience::Patience;
#[cfg(feature = "cli")]
pub(crate) use pattern::PLACEHOLDER;
#[cfg(feature = "server")]
pub(crate) use pool::Opened;
pub use pool::Pool;
pub use queued::PendingWrite;
pub use statements::{Committed, Executed};
pub use transaction::Transaction;
#[cfg(feature = "dispatch")]
pub(crate) use {
    queued::{QueuedWrite, Terms},
    runner::Runner,
};
