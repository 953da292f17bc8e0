//! Queueing a write, and the one job that runs the queue.
//!
//! The job is handed to the thread pool with the first write, and ends when the queue is empty. A caller that can block may
//! run a commit itself, which spares a lone write two changes of thread. Only one of them runs at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use tokio::sync::oneshot;

use super::queue::State;
use super::queued::{Answer, QueuedWrite, WriteTraits};
use super::transaction::Transaction;
use crate::database::shared::Shared;
use crate::error::{Error, ErrorCode, Result};

const MAX_BYTES: usize = 256 << 20;

/// Who sees to it that a write runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runner {
    Thread,
    /// The caller is going to call [`Shared::run_queued`].
    #[cfg(feature = "dispatch")]
    Caller,
}

impl Shared {
    /// Queues a write for the thread.
    pub(crate) fn write_async<T: Send + 'static>(
        self: &Arc<Self>,
        traits: WriteTraits,
        work: impl Fn(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (sender, receiver) = oneshot::channel();
        if let Some((write, error)) =
            self.queue(QueuedWrite::new(traits, work, |outcome| _ = sender.send(outcome)), Runner::Thread)
        {
            write.answer(Err(error));
        }
        Answer(receiver)
    }

    /// It never blocks. A write that cannot be queued is handed back with the reason, and has not been answered.
    pub(crate) fn queue(
        self: &Arc<Self>,
        write: QueuedWrite,
        runner: Runner,
    ) -> Option<(QueuedWrite, Error)> {
        let (mut state, most) = (self.writing.queue.state.lock(), self.config.limits.queued_writes.max(1));
        if self.is_closing.load(Relaxed) {
            return Some((write, Error::closed("database")));
        } else if state.waiting.len() >= most || state.bytes >= MAX_BYTES {
            let full = format!("{} writes are waiting already; this one has not run", state.waiting.len());
            return Some((write, Error::new(ErrorCode::Busy, full)));
        } else if runner == Runner::Thread
            && let Err(error) = self.call_thread(&mut state)
        {
            return Some((write, error));
        }
        state.bytes += write.bytes;
        state.waiting.push_back(write);
        None
    }

    /// Runs one commit on this thread, unless another is under way, and leaves any further writes to the thread.
    #[cfg(feature = "dispatch")]
    pub(crate) fn run_queued(self: &Arc<Self>) {
        let mut state = self.writing.queue.state.lock();
        while !state.is_running && !state.waiting.is_empty() {
            self.run_one_commit(&mut state);
            if !state.waiting.is_empty()
                && self.jobs.threads.has_threads()
                && self.call_thread(&mut state).is_ok()
            {
                break;
            }
        }
    }

    /// Runs all that has been queued, before the database closes.
    pub(in crate::database) fn drain_queue(&self) {
        let mut state = self.writing.queue.state.lock();
        while (state.is_running || !state.waiting.is_empty()) && !self.writing.queue.runner.is_this_thread() {
            if state.is_running {
                self.writing.queue.is_free.wait(&mut state)
            } else {
                self.run_one_commit(&mut state)
            }
        }
        self.is_closing.store(true, Relaxed);
    }

    fn call_thread(self: &Arc<Self>, state: &mut State) -> Result<()> {
        if !state.has_thread {
            self.spawn(work)?;
            state.has_thread = true;
        }
        Ok(())
    }

    fn run_one_commit(&self, state: &mut MutexGuard<'_, State>) {
        state.is_running = true;
        self.writing.queue.runner.set(true);
        // A write that is dropped answers with an error.
        if MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(|| self.commit_queued()))).is_err() {
            tracing::error!("a write panicked");
        }
        self.writing.queue.runner.set(false);
        state.is_running = false;
        self.writing.queue.is_free.notify_all();
    }
}

/// A caller that is running a commit calls for the thread again if it leaves writes behind.
fn work(shared: &Arc<Shared>) {
    let mut state = shared.writing.queue.state.lock();
    while !state.is_running && !state.waiting.is_empty() {
        shared.run_one_commit(&mut state);
    }
    state.has_thread = false;
    state.waiting.shrink_to(16);
}
