//! Reading beside the writer.
//!
//! `access` gives a request the writer or one of the `readers`. `planning` and the `workers` for slow queries run on
//! readers. `slow_reads` bounds the one-off queries that run at once, and `wal_limit` pauses reading so that the WAL
//! can be reset.

pub(super) mod access;
mod planning;
pub(super) mod readers;
#[cfg(feature = "dispatch")]
mod slow_reads;
pub(super) mod state;
pub(super) mod wal_limit;
pub(super) mod workers;
