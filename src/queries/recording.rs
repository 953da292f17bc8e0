//! Making a refresh's result the query's, once its transaction has committed.

use super::state::Queries;
use crate::defer::drop_when_free;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::refresh::{Dirty, Place, Refreshed};
use crate::route::QueryId;

impl Queries {
    /// Returns the result before. `is_latest` says that no commit has come since the refresh began.
    pub(crate) fn record(
        &mut self,
        id: QueryId,
        mut refreshed: Refreshed,
        is_latest: bool,
        memory_elsewhere: usize,
    ) -> Option<Result<Rows>> {
        let query = &mut self.entries[id as usize];
        self.memory -= query.memory;
        query.memory = refreshed.result.as_ref().map_or(0, |rows| rows.memory() + query.evaluator.memory());
        if let Some(error) = self.refusal(id, &refreshed, memory_elsewhere) {
            drop_when_free(std::mem::replace(&mut refreshed.result, Err(error)));
            self.unmark(id);
            let query = &mut self.entries[id as usize];
            (query.memory, query.is_refused) = (0, true);
            self.tell_parents(id, Some(&refreshed.result));
        }
        self.count(id, &refreshed);
        let query = &mut self.entries[id as usize];
        self.memory += query.memory;
        let plan = self.templates[query.template].plan();
        if refreshed.read_clock {
            self.on_clock.insert(id);
        } else if !self.on_clock.is_empty()
            && !plan.as_ref().is_ok_and(|plan| plan.reads_clock(&query.params))
        {
            self.on_clock.remove(&id);
        }
        let is_unrouted =
            !query.is_refused && (refreshed.result.is_err() || query.evaluator.has_left_out_children);
        let old = query.result.replace(refreshed.result);
        // Until now, it has heard only of what its routes let through.
        if self.set_unrouted(id, is_unrouted) && !is_latest {
            self.mark(id);
        }
        old
    }

    /// Why the memory limit refuses a result, if it does.
    fn refusal(&self, id: QueryId, refreshed: &Refreshed, memory_elsewhere: usize) -> Option<Error> {
        if let Err(error) = &refreshed.result {
            return (error.code() == ErrorCode::GlobalLimit).then(|| error.clone());
        }
        let over =
            self.config.limits.check_memory(memory_elsewhere + self.memory + self.entry(id).memory).err();
        over.filter(|_| self.can_be_refused(id)).or_else(|| self.refusal_below(id))
    }

    /// A query that has had rows may grow past the limit, and so may the kept relations that it cannot do without.
    fn can_be_refused(&self, id: QueryId) -> bool {
        let is_refusal = |result: &Result<Rows>| {
            result.as_ref().is_err_and(|error| error.code() == ErrorCode::GlobalLimit)
        };
        self.result(id).is_none_or(is_refusal)
            && self
                .parents(id)
                .all(|(parent, place)| matches!(place, Place::Slice(_)) || self.can_be_refused(*parent))
    }

    fn count(&mut self, id: QueryId, refreshed: &Refreshed) {
        let query = &mut self.entries[id as usize];
        let template = &mut self.templates[query.template];
        template.cost = template.cost - query.cost + query.evaluator.cost;
        (query.cost, query.last_time) = (query.evaluator.cost, Some(refreshed.time));
        for work in [&mut query.work, &mut self.totals] {
            work.time += refreshed.time;
            match query.result {
                Some(_) if refreshed.patched => work.patches += 1,
                Some(_) => work.reruns += 1,
                None => {}
            }
        }
        self.first_runs += u64::from(query.result.is_none());
    }

    /// Has these queries fail without a refresh. The caller records the error for each.
    pub(crate) fn fail(&mut self, ids: &[QueryId], error: &Error) {
        for &id in ids {
            self.unmark(id);
            self.tell_parents(id, Some(&Err(error.clone())));
        }
        ids.iter().for_each(|&id| self.entries[id as usize].dirty = Dirty::No);
    }

    /// Drops what a query has yet to take in, and stops any reader that has it.
    fn unmark(&mut self, id: QueryId) {
        let query = &mut self.entries[id as usize];
        query.cancel_job();
        query.evaluator.invalidate();
        query.dirty = Dirty::No;
    }
}
