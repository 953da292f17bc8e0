//! A limit on the slow one-off reads that a server runs at once, so that they leave threads and processors to others.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::shared::Shared;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Allowance, Session};

/// Each holds a thread. It is half of what tokio allows by default.
const MOST_WAITING: usize = 256;
/// How often a waiting read checks that it is still wanted.
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct SlowReads {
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

impl Shared {
    /// Runs `work` within the budget for a quick query. If it does not fit, it runs again when it is its turn.
    pub(super) fn read_in_turn<T>(
        &self,
        allowance: &Allowance,
        work: impl Fn(&Session) -> Result<T>,
    ) -> Result<T> {
        let (config, arrived) = (&self.config, Instant::now());
        let quick = Allowance { steps: Some(config.slow_steps), time: Some(config.slow_time), cancel: None };
        let is_cancelled = || allowance.cancel.as_ref().is_some_and(|cancel| cancel.load(Relaxed));
        let is_late = || allowance.time.is_some_and(|time| arrived.elapsed() >= time);
        match self.read(|session| session.meter.within(&quick, || work(session))) {
            Err(error) if error.code() == ErrorCode::Timeout && !is_cancelled() && !is_late() => {}
            outcome => return outcome,
        }
        let _place = self.wait_for_turn(|| is_cancelled() || is_late())?;
        let _reading = self.wal_limit.note_reading();
        self.read(work)
    }

    fn wait_for_turn(&self, gives_up: impl Fn() -> bool) -> Result<Place<'_>> {
        let most = if self.readers.are_usable() { self.config.readers } else { 1 };
        let mut line = self.slow_reads.line.lock();
        while line.running >= most || self.wal_limit.is_draining() {
            if line.waiting >= MOST_WAITING || gives_up() {
                return Err(Error::new(
                    ErrorCode::Busy,
                    "too many slow queries are running: try again later",
                ));
            }
            line.waiting += 1;
            self.slow_reads.freed.wait_for(&mut line, POLL);
            line.waiting -= 1;
        }
        line.running += 1;
        Ok(Place(&self.slow_reads))
    }
}
