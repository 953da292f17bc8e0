//! What is refreshed because time has passed: queries that read the clock, and those that have failed.

use ahash::HashMap;
use web_time::{Duration, Instant};

use crate::error::{Error, ErrorCode};
use crate::queries::Queries;
use crate::route::QueryId;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Timers {
    clock_interval: Duration,
    next_clock: Instant,
    retries: HashMap<QueryId, Retry>,
    /// Nothing is due before this.
    next: Instant,
    never: Instant,
}

#[derive(Debug)]
struct Retry {
    at: Instant,
    failures: u32,
}

impl Timers {
    pub(super) fn new(clock_interval: Duration, now: Instant) -> Self {
        Self {
            clock_interval,
            next_clock: now + clock_interval,
            retries: HashMap::default(),
            next: now + clock_interval,
            never: now + Duration::from_secs(20 * 365 * 86_400),
        }
    }

    /// When a query is next due.
    pub(super) fn next(&self, queries: &Queries) -> Instant {
        if queries.reads_clock() || !self.retries.is_empty() { self.next } else { self.never }
    }

    /// Has a query tried again if it has failed for a passing reason or for want of memory, each time after twice as long.
    pub(super) fn note_outcome(&mut self, query: QueryId, error: Option<&Error>, now: Instant) {
        if self.retries.is_empty() && error.is_none() {
            return;
        }
        let failures = self.retries.remove(&query).map_or(0, |retry| retry.failures + 1);
        if let Some(error) =
            error.filter(|error| error.is_passing() || error.code() == ErrorCode::GlobalLimit)
        {
            tracing::warn!(code = %error.code(), failures, "a refresh failed, and will be retried");
            let at = now + LAST_RETRY.min(FIRST_RETRY * (1 << failures.min(10)));
            self.retries.insert(query, Retry { at, failures });
            self.next = self.next.min(at);
        }
    }

    pub(super) fn forget(&mut self, query: QueryId) {
        self.retries.remove(&query);
    }

    pub(super) fn mark_due(&mut self, now: Instant, queries: &mut Queries) {
        if now < self.next {
            return;
        } else if now >= self.next_clock {
            self.next_clock = now + self.clock_interval;
            queries.mark_on_clock();
        }
        for (&query, retry) in self.retries.iter_mut().filter(|(_, retry)| retry.at <= now) {
            retry.at = now + LAST_RETRY;
            queries.retry(query);
        }
        self.next = self.retries.values().map(|retry| retry.at).fold(self.next_clock, Instant::min);
    }
}
