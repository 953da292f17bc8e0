//! The writes that wait for the writer, in their order.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use super::queued::QueuedWrite;
use crate::database::holder::Holder;

#[derive(Default)]
pub(in crate::database) struct WriteQueue {
    pub(in crate::database) state: Mutex<State>,
    /// Notified when a commit is over.
    pub(in crate::database) is_free: Condvar,
    pub(in crate::database) runner: Holder,
}

#[derive(Default)]
pub(in crate::database) struct State {
    pub(in crate::database) waiting: VecDeque<QueuedWrite>,
    pub(in crate::database) bytes: usize,
    pub(in crate::database) is_running: bool,
    pub(in crate::database) has_thread: bool,
}

impl WriteQueue {
    pub(in crate::database) fn is_busy(&self) -> bool {
        let state = self.state.lock();
        state.is_running || !state.waiting.is_empty()
    }

    pub(in crate::database) fn first<T>(&self, inspect: impl FnOnce(&QueuedWrite) -> T) -> Option<T> {
        self.state.lock().waiting.front().map(inspect)
    }

    /// The first write, and up to `most` in all that can share a commit with it.
    pub(in crate::database) fn take(&self, most: usize) -> Vec<QueuedWrite> {
        let mut state = self.state.lock();
        let sharing = state.waiting.iter().take(most).take_while(|write| write.may_share()).count();
        let count = sharing.max(1).min(state.waiting.len());
        let taken: Vec<QueuedWrite> = state.waiting.drain(..count).collect();
        state.bytes -= taken.iter().map(|write| write.bytes).sum::<usize>();
        taken
    }

    /// Has these run next.
    pub(in crate::database) fn put_back(&self, writes: Vec<QueuedWrite>) {
        let mut state = self.state.lock();
        state.bytes += writes.iter().map(|write| write.bytes).sum::<usize>();
        writes.into_iter().rev().for_each(|write| state.waiting.push_front(write));
    }
}
