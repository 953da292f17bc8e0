//! What a database keeps for writing.

use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::queue::WriteQueue;
use super::writer::Writer;
use crate::database::holder::Holder;

#[derive(Default)]
pub(in crate::database) struct Writing {
    /// This lock is taken before the engine's.
    pub(in crate::database) writer: Mutex<Writer>,
    pub(in crate::database) holder: Holder,
    /// The number of the write that is open, or 0. While one is open nobody can commit, so any new reader sees the
    /// version last published.
    pub(in crate::database) open_write: AtomicU64,
    pub(in crate::database) queue: WriteQueue,
    /// The transactions that have been committed.
    pub(in crate::database) commits: AtomicU64,
    /// The writes that those transactions have held.
    pub(in crate::database) committed_writes: AtomicU64,
}
