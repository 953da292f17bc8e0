//! What runs now, later or on a reader.
//!
//! A commit has one budget for all its refreshes on the writer. A query that does not fit is *behind*,
//! until a reader has refreshed it in a *batch*: some queries, on one snapshot. A query is *slow* if it
//! does not fit the budget even alone. Slow batches take `Config::readers` readers at most, and there is
//! one more for the others, so what is merely left over never waits for what is slow.
//!
//! A connection moves on only when one batch has all the queries that it waits for. So a batch starts
//! from the query that has waited longest, and takes what that query's longest-waiting connection needs.
//! If some of those are on a reader, the connection reserves its others, provided that they are no quicker.
//! So it gets its turn, and no query is held up by one that is slower than itself.
//!
//! A batch has the children that its queries await. With a slow child come all the parents that wait for that child,
//! so that one run serves them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use web_time::{Duration, Instant};

use super::timers::Timers;
use crate::config::Config;
use crate::delivery::{ConnectionId, Delivery};
use crate::queries::Queries;
use crate::refresh::Pace;
use crate::route::QueryId;

/// What a refresh costs besides SQLite's work, in SQLite's steps.
const STEPS_PER_REFRESH: u64 = 50;
/// A query that waits this long for a reader is logged.
const LONG_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Scheduler {
    config: Arc<Config>,
    pub(super) timers: Timers,
    /// Whether batches can run beside the writer.
    pub(crate) has_readers: bool,
    /// Whether a batch may be ready to start.
    pub(crate) wants_reader: bool,
    /// Whether slow batches have to wait, so that the WAL can be reset.
    pub(super) holds_slow_batches: bool,
    pub(super) slow_batches: usize,
    behind: HashMap<QueryId, Behind>,
    /// The queries that are behind and not on a reader, by their turn, and since when each has waited.
    line: BTreeMap<u64, (QueryId, Instant)>,
    turns: u64,
    next_warning: Instant,
}

#[derive(Debug)]
struct Behind {
    /// The first version that it lacks.
    lacks: u64,
    turn: u64,
}

/// What is left of one commit's budget.
pub(super) struct CommitBudget {
    steps: u64,
    time: Duration,
    is_untouched: bool,
}

impl CommitBudget {
    pub(super) fn charge(&mut self, steps: u64) {
        self.is_untouched = false;
        self.steps = self.steps.saturating_sub(steps.saturating_add(STEPS_PER_REFRESH));
    }

    pub(super) fn note_elapsed(&mut self, time: Duration) {
        if time > self.time {
            self.steps = 0;
        }
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.is_untouched
    }

    fn is_spent(&self) -> bool {
        self.steps == 0
    }
}

/// The queries of the next batch.
pub(super) struct Choice {
    pub(super) queries: HashSet<QueryId>,
    pub(super) pace: Pace,
}

impl Scheduler {
    pub(super) fn new(config: Arc<Config>, now: Instant) -> Self {
        Self {
            timers: Timers::new(config.clock_interval, now),
            config,
            has_readers: false,
            wants_reader: false,
            holds_slow_batches: false,
            slow_batches: 0,
            behind: HashMap::default(),
            line: BTreeMap::new(),
            turns: 0,
            next_warning: now,
        }
    }

    pub(super) fn budget(&self) -> CommitBudget {
        CommitBudget { steps: self.config.slow_steps.max(1), time: self.config.slow_time, is_untouched: true }
    }

    /// How a query may be refreshed on the writer, if at all. Without readers, only a first run is worth
    /// putting off: `subscribe` does not wait for it then.
    pub(super) fn pace_on_writer(
        &self,
        query: QueryId,
        queries: &Queries,
        budget: &CommitBudget,
    ) -> Option<Pace> {
        if queries.awaited_children(query).next().is_some() {
            None
        } else if !self.has_readers && !queries.is_new(query) {
            Some(Pace::Patient)
        } else {
            (!budget.is_spent()).then_some(Pace::Quick)
        }
    }

    /// Notes that a query lacks `version`. Returns whether it was up to date until now.
    pub(super) fn leave_to_readers(&mut self, query: QueryId, version: u64, now: Instant) -> bool {
        self.wants_reader = true;
        if self.is_behind(query) {
            return false;
        }
        self.behind.insert(query, Behind { lacks: version, turn: 0 });
        self.join_line(query, now);
        true
    }

    /// Puts a query at the end of the line, if it is behind.
    pub(super) fn join_line(&mut self, query: QueryId, now: Instant) {
        if let Some(behind) = self.behind.get_mut(&query) {
            self.turns += 1;
            self.line.remove(&std::mem::replace(&mut behind.turn, self.turns));
            self.line.insert(self.turns, (query, now));
        }
        self.wants_reader = !self.line.is_empty();
    }

    pub(super) fn leave_line(&mut self, query: QueryId) {
        if let Some(behind) = self.behind.get(&query) {
            self.line.remove(&behind.turn);
        }
    }

    /// Notes that a query's result as of `version` is out. Returns whether that has brought it up to date.
    pub(super) fn note_published(&mut self, query: QueryId, version: u64, is_dirty: bool) -> bool {
        match self.behind.get_mut(&query) {
            Some(behind) if is_dirty => behind.lacks = version + 1,
            Some(_) => self.forget(query),
            None => return false,
        }
        !is_dirty
    }

    pub(super) fn forget(&mut self, query: QueryId) {
        self.leave_line(query);
        self.behind.remove(&query);
        // A connection that waited for it may be ready now.
        self.wants_reader = !self.line.is_empty();
    }

    pub(super) fn is_behind(&self, query: QueryId) -> bool {
        self.behind.contains_key(&query)
    }

    pub(super) fn behind(&self) -> usize {
        self.behind.len()
    }

    pub(super) fn in_line(&self) -> impl Iterator<Item = QueryId> {
        self.line.values().map(|(query, _)| *query)
    }

    /// Whether every query has published `version`.
    pub(crate) fn has_reached(&self, version: u64) -> bool {
        self.behind.values().all(|behind| behind.lacks > version)
    }

    pub(super) fn warn_of_long_wait(&mut self, now: Instant) {
        if let Some((_, since)) = self
            .line
            .values()
            .next()
            .filter(|(_, since)| now >= self.next_warning && now - *since > LONG_WAIT)
        {
            tracing::warn!(queries = self.line.len(), waited = ?(now - *since), "queries are waiting for a reader, and so are their connections");
            self.next_warning = now + LONG_WAIT;
        }
    }

    /// What one slow connection needs, or as much for quick ones as fits a budget.
    pub(super) fn next_batch(&self, queries: &Queries, delivery: &Delivery) -> Option<Choice> {
        let may_be_slow =
            !self.has_readers || !self.holds_slow_batches && self.slow_batches < self.config.readers;
        let mut search = Search {
            queries,
            delivery,
            may_be_slow,
            reserved: HashSet::default(),
            refused: HashSet::default(),
        };
        let (mut quick, mut budget) = (HashSet::default(), self.budget());
        for query in self.in_line() {
            if quick.contains(&query) {
                continue;
            }
            let Some(needed) = search.needed_with(query) else { continue };
            if needed.iter().any(|&query| queries.is_slow(query)) {
                if quick.is_empty() {
                    return Some(Choice {
                        queries: search.with_waiting_parents(needed),
                        pace: Pace::Patient,
                    });
                }
                break;
            }
            needed
                .into_iter()
                .filter(|&query| quick.insert(query))
                .for_each(|query| budget.charge(queries.expected_steps(query)));
            if budget.is_spent() {
                break;
            }
        }
        (!quick.is_empty()).then_some(Choice { queries: quick, pace: Pace::Quick })
    }
}

/// One pass over the line.
struct Search<'a> {
    queries: &'a Queries,
    delivery: &'a Delivery,
    may_be_slow: bool,
    reserved: HashSet<QueryId>,
    /// The connections that cannot start now.
    refused: HashSet<ConnectionId>,
}

impl Search<'_> {
    /// All that has to run with `query` for one of its connections to move on, if that can start now.
    fn needed_with(&mut self, query: QueryId) -> Option<HashSet<QueryId>> {
        if !self.delivery.is_awaited(query) {
            return Some(self.with_awaited_children([query])).filter(|alone| self.can_start(alone));
        }
        for connection in self.delivery.waiting_for(query) {
            if self.reserved.contains(&query) {
                break;
            } else if !self.refused.contains(&connection) {
                let needed = self.with_awaited_children(self.delivery.awaited_by(connection));
                if self.can_start(&needed) {
                    return Some(needed);
                }
                self.refused.insert(connection);
                self.reserve(&needed);
            }
        }
        None
    }

    fn with_awaited_children(&self, queries: impl IntoIterator<Item = QueryId>) -> HashSet<QueryId> {
        let (mut all, mut pending) = (HashSet::default(), Vec::from_iter(queries));
        while let Some(query) = pending.pop() {
            if all.insert(query) {
                pending.extend(self.queries.awaited_children(query).map(|(_, child)| child));
            }
        }
        all
    }

    /// Adds the queries above the slow ones, as far as they can start now.
    fn with_waiting_parents(&self, mut batch: HashSet<QueryId>) -> HashSet<QueryId> {
        let mut pending: Vec<QueryId> =
            batch.iter().copied().filter(|&query| self.queries.is_slow(query)).collect();
        let mut seen = HashSet::default();
        while let Some(child) = pending.pop() {
            for &(parent, _) in self.queries.parents(child) {
                let family = (self.queries.is_dirty(parent) && seen.insert(parent))
                    .then(|| self.with_awaited_children([parent]));
                if let Some(family) = family.filter(|family| self.can_start(family)) {
                    batch.extend(family);
                    pending.push(parent);
                }
            }
        }
        batch
    }

    fn can_start(&self, needed: &HashSet<QueryId>) -> bool {
        let is_free = |query| !self.queries.is_on_reader(query) && !self.reserved.contains(&query);
        needed.iter().all(|&query| is_free(query) && (self.may_be_slow || !self.queries.is_slow(query)))
    }

    fn reserve(&mut self, needed: &HashSet<QueryId>) {
        let running = needed.iter().filter(|&&query| self.queries.is_on_reader(query));
        if let Some(longest) = running.map(|&query| self.queries.expected_time(query)).max() {
            self.reserved
                .extend(needed.iter().filter(|&&query| self.queries.expected_time(query) >= longest));
        }
    }
}
