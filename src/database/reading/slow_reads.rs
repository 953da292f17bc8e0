//! A limit on the slow one-off reads that a server runs at once, so that they leave threads and processors to others.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, ErrorCode, Result};

/// Each holds a thread. It is half of what tokio allows by default.
const MOST_WAITING: usize = 256;
/// How often a waiting read checks that it is still wanted.
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(in crate::database) struct SlowReads {
    line: Mutex<Line>,
    freed: Condvar,
}

#[derive(Default)]
struct Line {
    running: usize,
    waiting: usize,
}

struct Place<'a>(&'a SlowReads);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.line.lock().running -= 1;
        self.0.freed.notify_one();
    }
}

impl SlowReads {
    /// Waits for one of the places that there are now, which are held until the guard is dropped.
    pub(in crate::database) fn wait_for_turn(
        &self,
        places: impl Fn() -> usize,
        gives_up: impl Fn() -> bool,
    ) -> Result<impl Drop> {
        let mut line = self.line.lock();
        while line.running >= places() {
            if line.waiting >= MOST_WAITING || gives_up() {
                return Err(Error::new(
                    ErrorCode::Busy,
                    "too many slow queries are running: try again later",
                ));
            }
            line.waiting += 1;
            self.freed.wait_for(&mut line, POLL);
            line.waiting -= 1;
        }
        line.running += 1;
        Ok(Place(self))
    }
}
