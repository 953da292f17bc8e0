//! Marking the evaluations that a commit or a timer concerns, and refreshing them on the writer.
//! A new result is *staged* until its transaction has committed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Registry;
use crate::capture::Changes;
use crate::error::{Error, ErrorCode};
use crate::refresh::{Budget, Context, Dirty, Evaluator, FEW_STEPS, Refreshed};
use crate::route::QueryId;
use crate::sqlite::{Allowance, Session};
use crate::value::RowId;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(10);

/// Refreshes within `allowance`. A panic, as in an application's collation, fails the query and nothing else.
pub(super) fn evaluate(
    evaluator: &mut Evaluator,
    context: &Context<'_>,
    dirty: &mut Dirty,
    allowance: &Allowance,
    budget: Budget,
    inline: bool,
) -> Option<Refreshed> {
    let refresh = AssertUnwindSafe(|| {
        context.session.meter.within(allowance, || evaluator.refresh(context, dirty, budget, inline))
    });
    catch_unwind(refresh).unwrap_or_else(|_| {
        (*evaluator, *dirty) = Default::default();
        Some(Refreshed {
            result: Err(Error::new(ErrorCode::Internal, "the query panicked")),
            patched: false,
            time: Duration::ZERO,
        })
    })
}

impl Registry {
    /// Has a query looked at again, for what came in while a reader had it.
    pub(super) fn requeue(&mut self, id: QueryId) {
        if !std::mem::replace(&mut self.queries[id as usize].queued, true) {
            self.dirty.push(id);
        }
    }

    /// Marks the queries that a commit may have changed.
    pub(crate) fn route(&mut self, session: &Session, changes: &Changes) {
        self.refresh_started = Some(Instant::now());
        let touched = changes.tables().filter_map(|table| self.by_table.get(table)).flatten();
        let mut slots: SmallVec<[usize; 8]> = touched.chain(&self.restless).copied().collect();
        slots.sort_unstable();
        slots.dedup();
        let mut mark =
            |id: QueryId, row: Option<&RowId>| self.queries[id as usize].mark(id, row, &mut self.dirty);
        for slot in slots {
            let family = &self.families[slot];
            let Ok(router) = &family.router else { continue };
            if router.plan.every_commit {
                family.by_params.values().for_each(|&id| mark(id, None));
                continue;
            }
            family.stalled.iter().for_each(|&id| mark(id, None));
            let steps = family.cost.clamp(FEW_STEPS, FEW_STEPS.max(self.config.slow_steps));
            router.route(
                changes,
                session,
                &Allowance { steps: Some(steps), ..self.config.limits.allowance() },
                &mut mark,
            );
        }
    }

    /// Marks the queries on the clock if `clock` is set, and those whose retry is due.
    pub(crate) fn mark_timed(&mut self, now: Instant, clock: bool) {
        let due = self.retries.iter_mut().filter(|(_, (at, _))| *at <= now).map(|(id, (at, _))| {
            *at = now + LAST_RETRY;
            id
        });
        for &id in due.chain(self.clocks.iter().filter(|_| clock)) {
            self.queries[id as usize].mark(id, None, &mut self.dirty);
        }
    }

    pub(crate) fn has_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Refreshes the marked queries on the writer's connection, and leaves the slow ones to readers.
    /// `version` is the one that the results will be published as.
    pub(crate) fn refresh(&mut self, session: &Session, version: u64) {
        let (budget, limits, allowance) =
            (self.config.budget(), self.config.limits.of_results(), self.config.limits.allowance());
        let mut queue = std::mem::take(&mut self.dirty);
        for id in queue.drain(..) {
            let Some(query) = self.queries.get_mut(id as usize).filter(|query| query.queued) else {
                continue;
            };
            query.queued = false;
            if query.running.is_some() || matches!(query.dirty, Dirty::No) {
                continue;
            }
            let refreshed = match self.families[query.family].plan() {
                Ok(plan) => {
                    let previous = query.result.as_ref().and_then(|result| result.as_ref().ok());
                    let context = Context { session, plan, params: &query.params, limits, previous };
                    let inline = self.has_readers || query.result.is_none();
                    evaluate(&mut query.evaluator, &context, &mut query.dirty, &allowance, budget, inline)
                }
                Err(error) => {
                    query.dirty = Dirty::No;
                    Some(Refreshed { result: Err(error), patched: false, time: Duration::ZERO })
                }
            };
            match refreshed {
                Some(refreshed) => self.stage(id, refreshed),
                None => self.fall_behind(id, version),
            }
        }
        self.dirty = queue;
    }

    pub(super) fn stage(&mut self, id: QueryId, refreshed: Refreshed) {
        let query = &mut self.queries[id as usize];
        let family = &mut self.families[query.family];
        family.cost = family.cost - std::mem::replace(&mut query.work.cost, query.evaluator.cost)
            + query.evaluator.cost;
        if query.result.is_some() {
            let (patches, reruns) = (u64::from(refreshed.patched), u64::from(!refreshed.patched));
            (query.work.patches, query.work.reruns) =
                (query.work.patches + patches, query.work.reruns + reruns);
            (self.totals.patches, self.totals.reruns) =
                (self.totals.patches + patches, self.totals.reruns + reruns);
        }
        query.work.time += refreshed.time;
        self.totals.refresh_time += refreshed.time;
        self.staged.push((id, refreshed.result));
    }

    /// Notes whether a result that is being published is an error, and when to try again.
    pub(super) fn note_health(&mut self, id: QueryId, error: Option<&Error>) {
        let query = &self.queries[id as usize];
        let stalled = &mut self.families[query.family].stalled;
        let Some(error) = error else {
            if matches!(query.result, Some(Err(_))) {
                stalled.remove(&id);
                self.retries.remove(&id);
            }
            return;
        };
        stalled.insert(id);
        self.new_refusals.push(error.code());
        *if error.is_passing() { &mut self.totals.system_errors } else { &mut self.totals.query_errors } += 1;
        let failures = self.retries.remove(&id).map_or(0, |(_, failures)| failures + 1);
        if error.is_passing() {
            tracing::warn!(code = %error.code(), failures, "a refresh failed, and will be retried");
            self.retries.insert(
                id,
                (Instant::now() + LAST_RETRY.min(FIRST_RETRY * (1 << failures.min(10))), failures),
            );
            self.ring = true;
        }
    }

    /// Forgets the results of a transaction that did not commit.
    pub(crate) fn abandon(&mut self) {
        for (id, _) in std::mem::take(&mut self.staged) {
            self.queries[id as usize].evaluator.invalidate();
            self.mark(id);
        }
    }

    /// Stalls every query, because the database cannot be read. They run again after [`Self::replan`].
    pub(crate) fn stall_all(&mut self, error: &Error) {
        self.abandon();
        for id in self.query_ids() {
            let query = &mut self.queries[id as usize];
            query.cancel();
            query.dirty = Dirty::No;
            if query.result.as_ref().is_none_or(|result| result.as_ref().err() != Some(error))
                || self.behind.contains_key(&id)
            {
                self.staged.push((id, Err(error.clone())));
            }
        }
        self.publish(self.version);
    }
}
