//! Slices that have been *promoted* to children of their query, because they took long to ask for.
//!
//! The query's own routes still reach such a slice, so a slice can be promoted or given up at any time. A plan that
//! *delegates* has tables that its routes do not reach, and so it has every slice promoted that it holds.

use super::state::Queries;
use crate::plan::{Child, Slice};
use crate::refresh::Place;
use crate::route::QueryId;
use crate::sqlite::Session;

/// So many slices may stay promoted though their parent shows no row of them.
const SPARE_SLICES: usize = 16;

impl Queries {
    /// Returns whether any of the slices is promoted that was not before.
    pub(super) fn promote(&mut self, parent: QueryId, slices: Vec<Slice>, session: &Session) -> bool {
        let before = self.promotions;
        for slice in slices {
            let (place, family) = (Place::Slice(slice.clone()), self.entry(parent).family.as_ref());
            if family.is_some_and(|family| family.children.contains_key(&place)) {
                continue;
            }
            let Some(child) = self.plan_of_slices(parent, slice.branch, session) else { continue };
            self.give_up_unused(parent);
            let params = slice.key.with_values(|key| {
                let own = self.params(parent).iter().chain(key).take(child.plan.slots.len());
                own.chain(&child.lifted).cloned().collect()
            });
            self.adopt(parent, place, &child, params, session);
            // The slice's query may have been there already, and have seen more commits than the parent.
            self.entries[parent as usize].mark(parent, Some(&slice), &mut self.marked);
            self.promotions += 1;
        }
        self.promotions > before
    }

    /// The plan for the slices of one of a query's branches, if it would spare them anything. It is made when first needed.
    fn plan_of_slices(&mut self, parent: QueryId, branch: u8, session: &Session) -> Option<Child> {
        let slot = self.entry(parent).template;
        let entry = &mut self.templates[slot];
        let plan = entry.plan().ok()?.clone();
        if plan.delegate.is_some() {
            return plan.delegate.clone();
        }
        let make =
            || self.config.plan_slices(plan.branches().get(usize::from(branch))?, session, &self.catalog);
        entry.slices.entry(branch).or_insert_with(make).clone()
    }

    /// Whenever the number of children has doubled, gives up the slices of which the parent shows no row.
    fn give_up_unused(&mut self, parent: QueryId) {
        let entry = self.entry(parent);
        let family = entry.family.as_ref();
        let Some(family) =
            family.filter(|family| family.children.len() > 2 * family.slices_in_use + SPARE_SLICES)
        else {
            return;
        };
        let is_unused = |(place, id): &(&Place, &QueryId)| {
            let is_empty = || self.entry(**id).rows().is_some_and(|rows| rows.is_empty());
            matches!(place, Place::Slice(slice) if entry.evaluator.holds(slice).map_or_else(is_empty, |holds| !holds))
        };
        let unused: Vec<Place> =
            family.children.iter().filter(is_unused).map(|(place, _)| place.clone()).collect();
        unused.into_iter().for_each(|place| self.disown(parent, place));
        if let Some(family) = &mut self.entries[parent as usize].family {
            family.slices_in_use = family.children.len();
        }
    }
}
