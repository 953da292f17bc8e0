//! Lending queries that are behind to a reader, and publishing what it finds.

use std::time::Instant;

use ahash::HashSet;

use super::state::Engine;
use crate::delivery::BatchId;
use crate::queries::Job;
use crate::refresh::Pace;
use crate::sqlite::Session;

/// Queries that one reader refreshes on one snapshot.
#[derive(Debug)]
pub(crate) struct Batch {
    id: BatchId,
    version: u64,
    started: Instant,
    /// The next to run is last.
    jobs: Vec<Job>,
}

impl Batch {
    /// Runs the next job, without the engine. `session` must see the database as it was when the batch began.
    pub(crate) fn run_next(&mut self, session: &Session) -> Option<Job> {
        let mut job = self.jobs.pop()?;
        job.run(session, Pace::Patient);
        Some(job)
    }
}

impl Engine {
    /// Whether [`Self::start_batch`] would start one.
    pub(crate) fn has_batch(&mut self) -> bool {
        self.scheduler.wants_reader &= self.scheduler.next_batch(&self.queries, &self.delivery).is_some();
        self.scheduler.wants_reader
    }

    /// The caller has a connection that sees exactly the present version, and has refreshed all that was marked.
    pub(crate) fn start_batch(&mut self) -> Option<Batch> {
        let chosen = self.scheduler.next_batch(&self.queries, &self.delivery)?;
        self.scheduler.last_batch += 1;
        let (id, version) = (self.scheduler.last_batch, self.version);
        let jobs: Vec<Job> = chosen.into_iter().rev().filter_map(|query| self.queries.lend(query)).collect();
        let lent: HashSet<_> = jobs.iter().map(|job| job.query).collect();
        let connections: HashSet<_> =
            lent.iter().flat_map(|&query| self.delivery.waiting_for(query)).collect();
        for connection in connections {
            if self.delivery.awaited_by(connection).all(|query| lent.contains(&query)) {
                self.delivery.open_group(connection, id, version, &self.queries);
            }
        }
        Some(Batch { id, version, started: self.clock.now(), jobs })
    }

    /// Publishes what a job of `batch` has found.
    pub(crate) fn finish_job(&mut self, batch: &Batch, job: Job) {
        let query = job.query;
        if self.queries.is_lender(&job) {
            let refreshed = self.queries.take_back(job);
            self.delivery.fill_groups(batch.id, query, refreshed.as_ref().map(|refreshed| &refreshed.result));
            if let Some(refreshed) = refreshed {
                self.publish(query, refreshed, batch.version, batch.started, self.clock.now());
            }
        }
        self.scheduler.wants_reader = self.scheduler.behind() > 0;
        self.settle();
    }
}
