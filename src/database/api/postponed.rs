//! The requests to subscribe or rebind that have found another thread's commit under way. They are carried out in order,
//! by a job, so that a user interface never waits for a commit.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use crate::database::holder::Holder;

type Request = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(in crate::database) struct Postponed {
    state: Mutex<State>,
    finished: Condvar,
    runner: Holder,
}

#[derive(Default)]
struct State {
    requests: VecDeque<Request>,
    has_job: bool,
}

impl Postponed {
    /// Whether a request that was made now would overtake another.
    pub(super) fn is_busy(&self) -> bool {
        self.state.lock().has_job && !self.runner.is_this_thread()
    }

    /// Returns whether the caller has to start a job that calls [`run`](Self::run).
    pub(super) fn push(&self, request: Request) -> bool {
        let mut state = self.state.lock();
        state.requests.push_back(request);
        !std::mem::replace(&mut state.has_job, true)
    }

    pub(super) fn run(&self) {
        self.runner.set(true);
        while let Some(request) = self.next() {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(request)).is_err() {
                tracing::error!("a request panicked");
            }
        }
    }

    fn next(&self) -> Option<Request> {
        let mut state = self.state.lock();
        let next = state.requests.pop_front();
        if next.is_none() {
            state.has_job = false;
            self.runner.set(false);
            self.finished.notify_all();
        }
        next
    }

    /// Waits until all have been carried out.
    pub(super) fn wait(&self) {
        if !self.runner.is_this_thread() {
            self.finished.wait_while(&mut self.state.lock(), |state| state.has_job);
        }
    }
}
