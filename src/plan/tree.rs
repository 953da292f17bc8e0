//! A plan as a tree of operators, each with what a write costs there.

use std::collections::BTreeSet;

use super::compiled::{Branch, Child, Kept, Method, Origin, Plan, Role};
use super::explanation::{Cost, PlanNode, PlanOperator};
use super::parts::{Effect, KeptEffect};
use crate::value::Value;

/// Gives the plan of a branch's slices, where a costly one would become a live query.
pub(crate) type SlicePlanner<'a> = dyn Fn(&Branch) -> Option<std::sync::Arc<Plan>> + 'a;

impl Plan {
    pub(super) fn tree(&self, params: &[Value], of_slices: &SlicePlanner<'_>) -> PlanNode {
        let read: BTreeSet<&str> = self.routing.reads.iter().map(|read| &*read.table.name).collect();
        let tables = read.into_iter().map(Into::into).collect();
        if matches!(self.method, Method::Rerun) || self.reruns_by_clock(params) {
            return PlanNode { tables, ..node(PlanOperator::Rerun, Cost::Rerun, self.reason(params)) };
        }
        let (operator, own_cost) = match &self.method {
            Method::Groups(plan) => {
                (PlanOperator::Groups, if plan.cells.is_some() { Cost::Row } else { Cost::Group })
            }
            Method::Rows(plan) if plan.sorting.limit.is_some() => (PlanOperator::Order, Cost::Row),
            Method::Recursion(_) => (PlanOperator::Recursion, Cost::Subtree),
            _ => (PlanOperator::Rows, Cost::Row),
        };
        let cost = if self.reloads() {
            Cost::Rerun
        } else if self.scans() {
            Cost::Scan
        } else {
            self.branches().iter().map(|branch| branch.cost).fold(own_cost, Cost::max)
        };
        let mut children: Vec<PlanNode> = self.kept.iter().filter_map(|kept| kept.tree(of_slices)).collect();
        for plan in self.branches().iter().filter_map(of_slices) {
            let detail = match self.delegate {
                Some(_) => "each shown row has a live query of its own, with this plan",
                None => {
                    "a group or partition that takes long to read gets a live query of its own, with this plan"
                }
            };
            children.push(PlanNode { detail: detail.into(), ..plan.tree(&[], of_slices) });
        }
        PlanNode { tables, children, ..node(operator, cost, &self.reason) }
    }

    /// Whether a patch lacks an index, or reads all rows of a kept relation that has no bound.
    fn scans(&self) -> bool {
        let is_bounded = |child: &Child| child.plan.sorting().is_some_and(|sorting| sorting.limit.is_some());
        let is_long = |kept: &Kept| match (&kept.role, &kept.origin) {
            (Role::Rows | Role::Recursion, Origin::Query(child)) => {
                !is_bounded(child) && !child.plan.has_one_row()
            }
            _ => false,
        };
        let is_reload = |(kept, effect): &(usize, KeptEffect)| {
            *effect == KeptEffect::Reload && self.kept[*kept].role != Role::Clock
        };
        !self.routing.indexes.is_empty()
            || self.routing.kept_effects.iter().any(is_reload) && self.kept.iter().any(is_long)
    }

    fn has_one_row(&self) -> bool {
        matches!(&self.method, Method::Groups(plan) if plan.grouping.is_empty())
    }

    /// Whether a write to some table has all of this operator's rows loaded anew.
    fn reloads(&self) -> bool {
        // Whether a subquery has any row seldom changes, and the clock is no write.
        let is_written = |kept: usize| !matches!(self.kept[kept].role, Role::Exists | Role::Clock);
        let is_reload =
            |(kept, effect): &(usize, KeptEffect)| matches!(effect, KeptEffect::Reload) && is_written(*kept);
        self.routing.reads.iter().any(|read| matches!(read.effect, Effect::Rerun))
            || !self.patches_by_load && self.routing.kept_effects.iter().any(is_reload)
    }
}

impl Kept {
    fn tree(&self, of_slices: &SlicePlanner<'_>) -> Option<PlanNode> {
        let child = match &self.origin {
            Origin::Itself => return None,
            Origin::Clock => return Some(node(PlanOperator::Clock, Cost::Row, "it is read on a timer")),
            Origin::Query(child) => child.plan.tree(&child.lifted, of_slices),
        };
        let detail = "window functions are worked out from this sorted list, for the rows that are shown";
        Some(match self.role {
            Role::Window(_) => {
                PlanNode { children: vec![child], ..node(PlanOperator::Order, Cost::Row, detail) }
            }
            _ => child,
        })
    }
}

fn node(operator: PlanOperator, cost: Cost, detail: &str) -> PlanNode {
    PlanNode { operator, cost, detail: detail.into(), tables: Vec::new(), children: Vec::new() }
}
