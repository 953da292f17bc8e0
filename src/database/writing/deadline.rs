//! How long a request waits, and when it gives up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use web_time::Instant;

/// How long a request waits for another process's lock. By default, the busy timeout from now.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deadline {
    pub(crate) arrived: Option<Instant>,
    /// Set when the request's client has left.
    pub(crate) cancel: Option<Arc<AtomicBool>>,
}

impl Deadline {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.load(Relaxed))
    }

    pub(crate) fn from_now(cancel: Option<Arc<AtomicBool>>) -> Self {
        Self { arrived: Some(Instant::now()), cancel }
    }
}
