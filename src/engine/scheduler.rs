//! What runs now, later or on a reader.
//!
//! A refresh runs on the writer if it fits the budget. Otherwise its query is *behind*, until a reader
//! has refreshed it in a *batch*: some queries, on one snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::{HashMap, HashSet};

use crate::config::Config;
use crate::delivery::Delivery;
use crate::error::Error;
use crate::queries::Queries;
use crate::refresh::Pace;
use crate::route::QueryId;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Scheduler {
    config: Arc<Config>,
    /// Whether batches can run beside the writer.
    pub(crate) has_readers: bool,
    /// Whether a batch may be ready to start.
    pub(crate) wants_reader: bool,
    /// Each query that is behind, with the first version that it lacks.
    behind: BTreeMap<QueryId, u64>,
    pub(super) last_batch: u64,
    next_clock: Instant,
    retries: HashMap<QueryId, Retry>,
}

#[derive(Debug)]
struct Retry {
    at: Instant,
    failures: u32,
}

impl Scheduler {
    pub(super) fn new(config: Arc<Config>, now: Instant) -> Self {
        let (next_clock, (behind, retries)) = (now + config.clock_interval, Default::default());
        Self { config, has_readers: false, wants_reader: false, behind, last_batch: 0, next_clock, retries }
    }

    /// Without readers, only a first run is worth putting off: `subscribe` does not wait for it then.
    pub(super) fn pace_on_writer(&self, query: QueryId, queries: &Queries) -> Pace {
        if self.has_readers || queries.result(query).is_none() { Pace::Quick } else { Pace::Patient }
    }

    /// Notes that a query lacks `version`. Returns whether it was up to date until now.
    pub(super) fn leave_to_readers(&mut self, query: QueryId, version: u64) -> bool {
        self.wants_reader = true;
        !self.is_behind(query) && self.behind.insert(query, version).is_none()
    }

    /// Notes that a query's result as of `version` is out. Returns whether that has brought it up to date.
    pub(super) fn note_published(&mut self, query: QueryId, version: u64, is_dirty: bool) -> bool {
        match self.behind.get_mut(&query) {
            Some(lacks) if is_dirty => *lacks = version + 1,
            _ => return self.behind.remove(&query).is_some(),
        }
        false
    }

    pub(super) fn is_behind(&self, query: QueryId) -> bool {
        self.behind.contains_key(&query)
    }

    pub(super) fn behind(&self) -> usize {
        self.behind.len()
    }

    /// Whether every query has published `version`.
    pub(crate) fn has_reached(&self, version: u64) -> bool {
        self.behind.values().all(|&lacks| lacks > version)
    }

    pub(super) fn forget(&mut self, query: QueryId) {
        self.behind.remove(&query);
        self.retries.remove(&query);
    }

    /// The query that has waited longest, and all that connections tie to it.
    pub(crate) fn next_batch(&self, queries: &Queries, delivery: &Delivery) -> Option<Vec<QueryId>> {
        let mut waiting: Vec<(u64, QueryId)> = self.behind.iter().map(|(&id, &lacks)| (lacks, id)).collect();
        waiting.sort_unstable();
        let (mut seen, mut connections) = (HashSet::default(), HashSet::default());
        waiting.into_iter().find_map(|(_, first)| {
            let (mut tied, mut at) = (Vec::from_iter(seen.insert(first).then_some(first)), 0);
            while let Some(&id) = tied.get(at) {
                for connection in
                    delivery.waiting_for(id).into_iter().filter(|&connection| connections.insert(connection))
                {
                    tied.extend(delivery.awaited_by(connection).filter(|other| seen.insert(*other)));
                }
                at += 1;
            }
            (!tied.is_empty() && !tied.iter().any(|&id| queries.is_on_reader(id))).then_some(tied)
        })
    }

    /// Has a query tried again if it has failed for a passing reason, each time after twice as long.
    pub(super) fn note_outcome(&mut self, query: QueryId, error: Option<&Error>, now: Instant) {
        if self.retries.is_empty() && error.is_none() {
            return;
        }
        let failures = self.retries.remove(&query).map_or(0, |retry| retry.failures + 1);
        if let Some(error) = error.filter(|error| error.is_passing()) {
            tracing::warn!(code = %error.code(), failures, "a refresh failed, and will be retried");
            self.retries.insert(
                query,
                Retry { at: now + LAST_RETRY.min(FIRST_RETRY * (1 << failures.min(10))), failures },
            );
        }
    }

    pub(super) fn mark_due(&mut self, now: Instant, queries: &mut Queries) {
        if now >= self.next_clock {
            self.next_clock = now + self.config.clock_interval;
            queries.mark_on_clock();
        }
        for (&query, retry) in self.retries.iter_mut().filter(|(_, retry)| retry.at <= now) {
            retry.at = now + LAST_RETRY;
            queries.mark(query);
        }
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.retries.values().map(|retry| retry.at).fold(self.next_clock, Instant::min)
    }
}
