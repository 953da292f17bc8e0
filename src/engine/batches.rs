//! Lending queries that are behind to a reader, and publishing what it finds.

use ahash::{HashMap, HashSet};
use web_time::{Duration, Instant};

use super::scheduler::Choice;
use super::state::Engine;
use crate::delivery::BatchId;
use crate::error::Error;
use crate::queries::{Found, Job, Queries};
use crate::refresh::{Pace, Refreshed};
use crate::route::QueryId;
use crate::sqlite::Session;

/// Queries that one reader refreshes on one snapshot.
#[derive(Debug)]
pub(crate) struct Batch {
    id: BatchId,
    version: u64,
    started: Instant,
    pace: Pace,
    /// The next to run is last.
    jobs: Vec<Job>,
    found: Found,
}

impl Batch {
    /// Runs the next job, without the engine. `session` must see the database as it was when the batch began.
    pub(crate) fn run_next(&mut self, session: &Session) -> Option<Job> {
        let mut job = self.jobs.pop()?;
        job.run(session, self.pace, &self.found);
        Some(job)
    }
}

/// The queries of a batch with the first to run last. Each result goes out as soon as it is there, so the quickest run
/// first. A parent counts as no quicker than its children, and follows them.
fn running_order(lent: &HashSet<QueryId>, queries: &Queries) -> Vec<QueryId> {
    let (mut order, mut slowness) =
        (Vec::from_iter(lent.iter().copied()), HashMap::<_, (bool, Duration)>::default());
    order.sort_unstable_by_key(|&query| (queries.height(query), query));
    for &query in &order {
        let own = (queries.is_slow(query), queries.expected_time(query));
        slowness.insert(
            query,
            queries.awaited_children(query).map(|(_, child)| slowness[&child]).fold(own, Ord::max),
        );
    }
    order.sort_by_key(|query| slowness[query]);
    order.reverse();
    order
}

impl Engine {
    pub(crate) fn hold_slow_batches(&mut self, hold: bool) {
        self.scheduler.wants_reader |=
            std::mem::replace(&mut self.scheduler.holds_slow_batches, hold) && !hold;
    }

    /// Whether [`Self::start_batch`] would start one.
    pub(crate) fn has_batch(&mut self) -> bool {
        self.scheduler.wants_reader &= self.scheduler.next_batch(&self.queries, &self.delivery).is_some();
        self.scheduler.wants_reader
    }

    /// The caller has a connection that sees exactly the present version, and has refreshed all that was marked.
    pub(crate) fn start_batch(&mut self, session: &Session) -> Option<Batch> {
        let choice = self.scheduler.next_batch(&self.queries, &self.delivery);
        self.scheduler.wants_reader = choice.is_some();
        let Choice { queries: lent, pace } = choice?;
        self.last_batch += 1;
        self.scheduler.slow_batches += usize::from(pace == Pace::Patient);
        let (id, version, order) = (self.last_batch, self.version, running_order(&lent, &self.queries));
        for &query in &order {
            // A paused query is lent with its family. Whoever subscribes or resumes meanwhile has to wait for the query.
            if self.scheduler.leave_to_readers(query, version, self.clock.now()) {
                self.delivery.set_behind(query, true);
            }
            self.scheduler.leave_line(query);
        }
        let jobs = order.into_iter().map(|query| self.queries.lend(query, session)).collect();
        let connections: HashSet<_> =
            lent.iter().flat_map(|&query| self.delivery.waiting_for(query)).collect();
        for connection in connections {
            if self.delivery.awaited_by(connection).all(|query| lent.contains(&query)) {
                self.delivery.open_group(connection, id, version, &self.queries);
            }
        }
        Some(Batch { id, version, started: self.clock.now(), pace, jobs, found: Found::default() })
    }

    /// Publishes what a job of `batch` has found.
    pub(crate) fn finish_job(&mut self, batch: &mut Batch, job: Job, session: &Session) {
        let query = job.query;
        if self.queries.is_lender(&job) {
            let refreshed = self.queries.take_back(job, session);
            match refreshed {
                Some(refreshed) => {
                    let old = self.record(query, refreshed, batch.version);
                    self.delivery.fill_groups(batch.id, query, self.queries.result(query));
                    self.announce(query, old, batch.version, batch.started, self.clock.now());
                    batch.found.extend(self.queries.told(query).map(|outcome| (query, outcome)));
                }
                None => self.delivery.fill_groups(batch.id, query, None),
            }
            self.scheduler.join_line(query, self.clock.now());
        }
        if batch.jobs.is_empty() && batch.pace == Pace::Patient {
            self.scheduler.slow_batches -= 1;
        }
        self.scheduler.wants_reader = self.scheduler.behind() > 0;
        self.settle();
    }

    /// Fails the queries that wait for a reader, because none can be had. They are retried like any that fail.
    pub(crate) fn fail_waiting(&mut self, error: &Error) {
        let (waiting, now) = (self.scheduler.in_line().collect::<Vec<_>>(), self.clock.now());
        self.queries.fail(&waiting, error);
        for query in waiting {
            self.publish(query, Refreshed::failed(error.clone()), self.version, now, now);
        }
        self.settle();
    }
}
