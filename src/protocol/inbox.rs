//! One client's requests that have arrived, and wait for their turn.
//!
//! A transport goes on reading while a request runs, so that each deadline starts on arrival and a
//! pipelining client's requests run back to back. Whoever finds the inbox unattended works it off.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;

const MOST_REQUESTS: usize = 1024;
const MOST_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Inbox(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    requests: VecDeque<(Instant, Vec<u8>)>,
    bytes: usize,
    is_attended: bool,
    is_closed: bool,
}

impl Inbox {
    pub(crate) fn has_room(&self) -> bool {
        let state = self.0.lock();
        state.requests.len() < MOST_REQUESTS && state.bytes < MOST_BYTES
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_open(&self) -> bool {
        !self.0.lock().is_closed
    }

    /// Whether there are requests that nobody attends to.
    pub(crate) fn is_unattended(&self) -> bool {
        let state = self.0.lock();
        !state.requests.is_empty() && !state.is_closed && !state.is_attended
    }

    pub(crate) fn push(&self, request: Vec<u8>) {
        let mut state = self.0.lock();
        state.bytes += request.len();
        state.requests.push_back((Instant::now(), request));
    }

    /// Makes the caller the attendant, if one is needed.
    pub(super) fn attend(&self) -> bool {
        let mut state = self.0.lock();
        !state.is_closed && !state.requests.is_empty() && !std::mem::replace(&mut state.is_attended, true)
    }

    /// The next request and its time of arrival, if the attendant `is_willing`. Otherwise it is relieved.
    pub(super) fn next(&self, is_willing: bool) -> Option<(Instant, Vec<u8>)> {
        let mut state = self.0.lock();
        let next = if is_willing && !state.is_closed { state.requests.pop_front() } else { None };
        match &next {
            Some((_, request)) => state.bytes -= request.len(),
            None => state.requests.shrink_to(4),
        }
        state.is_attended = next.is_some();
        next
    }

    /// No further request will start.
    pub(crate) fn close(&self) {
        self.0.lock().is_closed = true;
    }
}
