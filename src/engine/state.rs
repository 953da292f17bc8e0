//! The engine's three parts, and what keeps them in step.

use std::sync::Arc;

use web_time::Instant;

use super::scheduler::Scheduler;
use crate::capture::{Hints, WalTotals};
use crate::clock::Clock;
use crate::config::Config;
use crate::defer::drop_when_free;
use crate::delivery::{Announcement, Delivery};
use crate::delta::{Edits, Rows};
use crate::error::{ErrorCode, Result};
use crate::memory::{Memory, Reservation};
use crate::queries::Queries;
use crate::refresh::Refreshed;
use crate::route::QueryId;

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) queries: Queries,
    pub(crate) delivery: Delivery,
    pub(crate) scheduler: Scheduler,
    /// That of the last commit published.
    pub(crate) version: u64,
    /// The version of the last commit that has written to a table which a query or the change feed watches.
    pub(crate) watched_version: u64,
    /// The hints of a write whose commit has failed. Its rollback is a change to the same rows.
    pub(super) undone: Option<Hints>,
    pub(super) config: Arc<Config>,
    pub(super) clock: Clock,
    pub(super) last_batch: u64,
    /// For the queries' results and their state, as of the last [`Self::settle`].
    pub(super) results: Reservation,
    /// A copy, so that metrics need not wait for the writer.
    pub(super) wal: WalTotals,
    /// How many refreshes have failed with each code.
    pub(super) failures: ahash::HashMap<ErrorCode, u64>,
}

/// The result that a query had before, and the edits that have led to its new result.
pub(super) struct Replaced {
    old: Option<Result<Rows>>,
    edits: Edits,
}

impl Engine {
    pub(crate) fn new(config: Arc<Config>, clock: Clock, memory: Memory) -> Self {
        let (results, mut delivery) =
            (memory.reserve(0), Delivery::new(config.limits.clone(), config.selective));
        delivery.memory = memory;
        Self {
            results,
            queries: Queries::new(config.clone()),
            delivery,
            scheduler: Scheduler::new(config.clone(), clock.now()),
            version: 0,
            watched_version: 0,
            undone: None,
            config,
            clock,
            last_batch: 0,
            wal: WalTotals::default(),
            failures: Default::default(),
        }
    }

    /// Makes a result the query's as of `version`, and tells its subscribers. Its refresh was due from `started`.
    pub(super) fn publish(
        &mut self,
        query: QueryId,
        refreshed: Refreshed,
        version: u64,
        started: Instant,
        now: Instant,
    ) {
        let old = self.record(query, refreshed, version);
        self.announce(query, old, version, started, now);
    }

    pub(super) fn record(&mut self, query: QueryId, mut refreshed: Refreshed, version: u64) -> Replaced {
        let edits = std::mem::take(&mut refreshed.edits);
        let old = self.queries.record(query, refreshed, version == self.version, self.results.elsewhere());
        Replaced { old, edits }
    }

    pub(super) fn announce(
        &mut self,
        query: QueryId,
        Replaced { old, edits }: Replaced,
        version: u64,
        started: Instant,
        now: Instant,
    ) {
        let Some(new) = self.queries.result(query) else { return };
        if let Err(error) = new {
            *self.failures.entry(error.code()).or_default() += 1;
        }
        self.scheduler.timers.note_outcome(query, new.as_ref().err(), now);
        self.delivery.announce(&Announcement {
            query,
            old: old.as_ref(),
            new,
            edits: &edits,
            version,
            now,
            latency: now - started,
        });
        if self.scheduler.note_published(query, version, self.queries.is_dirty(query)) {
            self.delivery.set_behind(query, false);
        }
        old.and_then(Result::ok).into_iter().filter(Rows::is_large).for_each(drop_when_free);
    }

    /// What counts against `Limits::memory_bytes`.
    pub(super) fn memory(&self) -> usize {
        self.queries.memory + self.results.elsewhere()
    }

    /// Sends what is ready to be sent, and frees the queries that nobody subscribes to any more.
    /// It follows every change to the engine.
    pub(crate) fn settle(&mut self) {
        self.delivery.flush(&self.queries, self.version);
        // A connection whose subscriptions have changed may be ready for a batch.
        self.scheduler.wants_reader |=
            std::mem::take(&mut self.delivery.has_new_needs) && self.scheduler.behind() > 0;
        while let Some(query) = self.delivery.abandoned.pop().or_else(|| self.queries.orphans.pop()) {
            if self.queries.contains(query)
                && self.delivery.count_of(query) == 0
                && !self.queries.is_child(query)
            {
                self.delivery.set_behind(query, false);
                self.scheduler.forget(query);
                self.scheduler.timers.forget(query);
                self.queries.release(query);
            }
        }
        self.results.set(self.queries.memory);
    }

    /// Marks the queries that are due by the clock or for another try, and ends the coalescing windows and grants that are over.
    pub(crate) fn tick(&mut self) {
        let now = self.clock.now();
        self.scheduler.timers.mark_due(now, &mut self.queries);
        self.scheduler.warn_of_long_wait(now);
        self.delivery.end_windows(now);
        self.delivery.end_expired(now);
        self.settle();
    }

    /// When [`Self::tick`] next has something to do.
    pub(crate) fn next_tick(&self) -> Instant {
        let ends = [self.delivery.next_window_end(), self.delivery.expiries.next()];
        ends.into_iter().flatten().fold(self.scheduler.timers.next(&self.queries), Instant::min)
    }
}
