//! The one connection that writes.
//!
//! A write takes the `lock` on the `writer`, and runs its `statements` in a `transaction`. `scripts` run their own
//! transactions, and `maintenance` is the writes that livelite makes of its own accord. A write that must not block its
//! caller is `queued`: it waits in the `queue`, until the `runner` puts it into a `group_commit`.

pub(super) mod deadline;
mod group_commit;
pub(super) mod lock;
mod maintenance;
#[cfg(feature = "postgres")]
pub(super) mod open_write;
mod queue;
pub(super) mod queued;
pub(super) mod runner;
pub(super) mod savepoint;
mod scripts;
pub(super) mod state;
pub(super) mod statements;
pub(super) mod transaction;
mod waiting;
pub(super) mod writer;
