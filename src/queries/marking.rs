//! Marking the queries that a commit, or the clock, may have changed.

use smallvec::SmallVec;

use super::state::{Queries, Readers};
use crate::capture::Hints;
use crate::plan::{Basis, Slice};
use crate::refresh::FEW_STEPS;
use crate::route::{Lookups, QueryId};
use crate::sqlite::{Allowance, Session};

/// So few templates on a table are visited more cheaply than they are sifted.
const FEW_TEMPLATES: usize = 2;

impl Queries {
    pub(crate) fn route(&mut self, session: &Session, hints: &Hints) {
        let slots = self.concerned_templates(hints);
        let lookups = Lookups::new(slots.len());
        let mut mark =
            |id: QueryId, slice: Option<&Slice>| self.entries[id as usize].mark(id, slice, &mut self.marked);
        if !self.unrouted.is_empty() {
            let unrouted = hints.all().iter().filter_map(|changed| self.unrouted.get(&changed.table));
            unrouted.flatten().for_each(|&id| mark(id, None));
        }
        for slot in slots {
            let template = &mut self.templates[slot];
            let Ok(router) = &mut template.router else { continue };
            if router.plan.every_commit {
                template.by_params.values().for_each(|&id| mark(id, None));
                continue;
            }
            // Following links is not worth more than rerunning all that it could spare.
            let steps = template.cost.clamp(FEW_STEPS, FEW_STEPS.max(self.config.slow_steps));
            router.route(
                hints,
                session,
                &Allowance { steps: Some(steps), ..self.config.limits.allowance() },
                &lookups,
                &mut mark,
            );
        }
    }

    fn concerned_templates(&self, hints: &Hints) -> SmallVec<[usize; 8]> {
        let mut slots: SmallVec<[usize; 8]> = self.on_every_commit.iter().copied().collect();
        for changed in hints.all() {
            let Some(Readers { templates, .. }) = self.by_table.get(&changed.table) else { continue };
            if templates.len() <= FEW_TEMPLATES || self.template_index.find(changed, &mut slots).is_none() {
                slots.extend(templates.iter().copied());
            }
        }
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    /// Says whether a query hears of every change to its family's tables. Returns whether it has come to just now.
    pub(super) fn set_unrouted(&mut self, id: QueryId, is_unrouted: bool) -> bool {
        if std::mem::replace(&mut self.entries[id as usize].is_unrouted, is_unrouted) == is_unrouted {
            return false;
        } else if is_unrouted {
            for table in self.plan(id).map(|plan| plan.all_tables_read()).unwrap_or_default() {
                self.unrouted.entry(table).or_default().insert(id);
            }
        } else {
            self.unrouted.retain(|_, queries| !(queries.remove(&id) && queries.is_empty()));
        }
        is_unrouted
    }

    pub(crate) fn mark_unwatched(&mut self) {
        for &id in self.unwatched.iter().flat_map(|&slot| self.templates[slot].by_params.values()) {
            self.entries[id as usize].mark(id, None, &mut self.marked);
        }
    }

    pub(crate) fn mark_on_clock(&mut self) {
        self.on_clock.iter().for_each(|&id| self.entries[id as usize].touch(id, &mut self.marked));
    }

    pub(crate) fn reads_clock(&self) -> bool {
        !self.on_clock.is_empty()
    }

    pub(crate) fn has_marked(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Takes the marked queries that have no marked child, cheapest first. One that a reader has is left out, and marked again when it is back.
    pub(crate) fn take_marked(&mut self) -> SmallVec<[QueryId; 8]> {
        let mut marked = std::mem::take(&mut self.marked);
        let height = |id: &QueryId| self.entries.get(*id as usize).map_or(0, |query| query.height());
        let lowest = marked.iter().map(height).min();
        let mut ready: SmallVec<[QueryId; 8]> =
            marked.extract_if(.., |id| Some(height(id)) == lowest).collect();
        self.marked = marked;
        ready.retain(|&mut id| {
            let is_marked =
                self.entries.get_mut(id as usize).is_some_and(|query| std::mem::take(&mut query.is_marked));
            let is_due = is_marked && self.is_dirty(id);
            if is_due && self.is_on_reader(id) {
                self.tell_parents(id, None);
            }
            is_due && !self.is_on_reader(id)
        });
        ready.sort_by_key(|&id| self.expected_steps(id));
        ready
    }

    /// Has a query refreshed again, since what it found was not committed.
    pub(crate) fn undo(&mut self, id: QueryId) {
        let is_by_arrival =
            self.plan(id).is_ok_and(|plan| plan.sorting().is_some_and(|sorting| sorting.by_arrival));
        let has_lists =
            self.plan(id).is_ok_and(|plan| plan.routing.lists.iter().any(|list| list.basis == Basis::Tables));
        let query = &mut self.entries[id as usize];
        // A row that comes back would go to the end, or be missing from a list.
        if has_lists || is_by_arrival && query.rows().is_some_and(|rows| rows.len() > 1) {
            query.evaluator.invalidate();
        }
        query.touch(id, &mut self.marked);
    }
}
