//! Marking the queries that a commit, or the clock, may have changed.

use smallvec::SmallVec;

use super::state::Queries;
use crate::capture::Hints;
use crate::refresh::{Dirty, FEW_STEPS};
use crate::route::QueryId;
use crate::sqlite::{Allowance, Session};
use crate::value::RowId;

impl Queries {
    pub(crate) fn route(&mut self, session: &Session, hints: &Hints) {
        let readers = hints.tables().filter_map(|table| self.by_table.get(table)).flatten();
        let mut slots: SmallVec<[usize; 8]> = readers.chain(&self.on_every_commit).copied().collect();
        slots.sort_unstable();
        slots.dedup();
        let mut mark =
            |id: QueryId, row: Option<&RowId>| self.entries[id as usize].mark(id, row, &mut self.marked);
        for template in slots.into_iter().map(|slot| &self.templates[slot]) {
            let Ok(router) = &template.router else { continue };
            if router.plan.every_commit {
                template.by_params.values().for_each(|&id| mark(id, None));
                continue;
            }
            template.stalled.iter().for_each(|&id| mark(id, None));
            // Following links is not worth more than rerunning all that it could spare.
            let steps = template.cost.clamp(FEW_STEPS, FEW_STEPS.max(self.config.slow_steps));
            router.route(
                hints,
                session,
                &Allowance { steps: Some(steps), ..self.config.limits.allowance() },
                &mut mark,
            );
        }
    }

    pub(crate) fn mark_unwatched(&mut self) {
        for &id in self.unwatched.iter().flat_map(|&slot| self.templates[slot].by_params.values()) {
            self.entries[id as usize].mark(id, None, &mut self.marked);
        }
    }

    pub(crate) fn mark_on_clock(&mut self) {
        self.on_clock.iter().for_each(|&id| self.entries[id as usize].mark(id, None, &mut self.marked));
    }

    pub(crate) fn has_marked(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Takes the marked queries, cheapest first. One that a reader has is left out, and marked again when it is back.
    pub(crate) fn take_marked(&mut self) -> SmallVec<[QueryId; 8]> {
        let mut ready: SmallVec<[QueryId; 8]> = SmallVec::new();
        for id in self.marked.drain(..) {
            let Some(query) = self.entries.get_mut(id as usize) else { continue };
            if std::mem::take(&mut query.is_marked)
                && query.job.is_none()
                && !matches!(query.dirty, Dirty::No)
            {
                ready.push(id);
            }
        }
        ready.sort_by_key(|&id| self.expected_steps(id));
        ready
    }

    /// Drops what a query has yet to take in, and stops any reader that has it.
    pub(crate) fn unmark(&mut self, id: QueryId) {
        let query = &mut self.entries[id as usize];
        query.cancel_job();
        query.evaluator.invalidate();
        query.dirty = Dirty::No;
    }

    /// Forgets what a refresh has found in a transaction that did not commit.
    pub(crate) fn undo(&mut self, id: QueryId) {
        self.entries[id as usize].evaluator.invalidate();
        self.mark(id);
    }
}
