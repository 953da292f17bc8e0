//! A plan in words.

use super::compiled::{ClockUse, Kept, Method, Origin, Plan, Role};
use super::explanation::{Cost, Explanation, Strategy, Wakes, WriteCost, WriteEffect};
use super::parts::{Effect, KeptEffect, Read, Routing};
use super::tree::SlicePlanner;
use crate::sqlite::{TableKind, join};
use crate::value::Value;

impl Plan {
    pub(crate) fn strategy(&self, params: &[Value]) -> Strategy {
        match &self.method {
            _ if self.reruns_by_clock(params) => Strategy::Rerun,
            Method::Rerun => Strategy::Rerun,
            Method::Rows(plan) if plan.sorting.limit.is_some() => Strategy::Window,
            // A filter on groups is kept up as the groups are.
            Method::Rows(_) if self.is_view_of_groups() => Strategy::Groups,
            Method::Rows(_) | Method::Recursion(_) => Strategy::Rows,
            Method::Groups(_) => Strategy::Groups,
        }
    }

    fn is_view_of_groups(&self) -> bool {
        let is_sliced = matches!(self.routing.kept_effects.as_slice(), [(_, KeptEffect::Slice(..))]);
        let is_groups = |kept: &Kept| matches!(&kept.origin, Origin::Query(child) if child.plan.strategy(&[]) == Strategy::Groups);
        self.routing.reads.is_empty() && is_sliced && self.kept.iter().all(is_groups)
    }

    /// Why it has its strategy.
    pub(crate) fn reason(&self, params: &[Value]) -> &str {
        match self.clock == ClockUse::IfAskedTo && self.reruns_by_clock(params) {
            true => "it is rerun, also on a timer, because a parameter asks for the clock",
            false => &self.reason,
        }
    }

    /// All but `untracked`.
    pub(crate) fn explain(&self, params: &[Value], of_slices: &SlicePlanner<'_>) -> Explanation {
        let mut explanation = Explanation {
            strategy: self.strategy(params),
            reason: self.reason(params).into(),
            tables: self.tables.iter().map(ToString::to_string).collect(),
            columns: self.header.columns.to_vec(),
            key: self.header.key.as_deref().map(Into::into),
            indexes: self.routing.indexes.clone(),
            untracked: Vec::new(),
            writes: Vec::new(),
            tree: self.tree(params, of_slices),
        };
        let cost = |table: &String| WriteCost {
            table: table.clone(),
            wakes: Wakes::Matching,
            effect: WriteEffect::Patch,
        };
        let mut writes: Vec<WriteCost> = explanation.tables.iter().map(cost).collect();
        let mut note = |table: &str, wakes: Wakes, effect: WriteEffect| {
            for cost in writes.iter_mut().filter(|cost| cost.table == table) {
                (cost.wakes, cost.effect) = (cost.wakes.max(wakes), cost.effect.max(effect));
            }
        };
        for read in &self.routing.reads {
            let is_rerun = explanation.strategy == Strategy::Rerun || matches!(read.effect, Effect::Rerun);
            let owner = read.table.name.rsplit_once('_').filter(|_| read.table.kind == TableKind::Shadow);
            let wakes = if self.slots.len() == 0 && !self.every_commit || self.is_routed(read) {
                Wakes::Matching
            } else {
                Wakes::All
            };
            note(
                owner.map_or(&read.table.name, |(index, _)| index),
                wakes,
                if is_rerun { WriteEffect::Rerun } else { WriteEffect::Patch },
            );
        }
        for (index, kept) in self.kept.iter().enumerate() {
            let Origin::Query(child) = &kept.origin else { continue };
            let inner = child.plan.explain(&child.lifted, &|_| None);
            let is_reload =
                |(own, effect): &(usize, KeptEffect)| *own == index && matches!(effect, KeptEffect::Reload);
            // Whether a subquery has any row seldom changes.
            let reruns = self.routing.kept_effects.iter().any(is_reload)
                && !self.routing.reads.is_empty()
                && kept.role != Role::Exists;
            let is_shared =
                self.slots.len() > 0 && kept.params.iter().all(|&param| param >= self.slots.len());
            for cost in inner.writes {
                let wakes = if is_shared { Wakes::All } else { cost.wakes };
                note(&cost.table, wakes, if reruns { WriteEffect::Rerun } else { cost.effect });
            }
            let new: Vec<String> =
                inner.indexes.into_iter().filter(|index| !explanation.indexes.contains(index)).collect();
            explanation.indexes.extend(new);
        }
        let unrouted = join(
            writes.iter().filter(|cost| cost.wakes == Wakes::All).map(|cost| cost.table.clone()),
            " or ",
        );
        if !unrouted.is_empty() && explanation.strategy != Strategy::Rerun {
            let cure =
                "compare one of its columns with a parameter, or link it to a table that has such a test";
            explanation.reason = format!(
                "a write to {unrouted} wakes every subscription to this statement: {cure}; {}",
                explanation.reason
            );
        }
        Explanation { writes, ..explanation }
    }

    fn is_routed(&self, read: &Read) -> bool {
        let by_effect = || match &read.effect {
            Effect::Anchor(anchor) => anchor.detour.is_some(),
            Effect::Reach(anchor, _) => self.is_routed(&self.routing.reads[*anchor]),
            Effect::Delegated => true,
            Effect::Rerun => false,
        };
        !self.every_commit
            && (read.route.as_ref().is_some_and(|route| route.tests_params(self.slots.len())) || by_effect())
    }
}

/// What a commit costs under `method`. What is expensive comes first.
pub(super) fn describe(method: &Method, routing: &Routing) -> String {
    let Routing { reads, indexes, kept_effects, .. } = routing;
    let tables = |is_it: fn(&Effect) -> bool| {
        let names: std::collections::BTreeSet<String> =
            reads.iter().filter(|read| is_it(&read.effect)).map(|read| read.table.name.to_string()).collect();
        join(names, " or ")
    };
    let (unlinked, anchors) = (
        tables(|effect| matches!(effect, Effect::Rerun)),
        tables(|effect| matches!(effect, Effect::Anchor(_))),
    );
    let mut parts = Vec::new();
    if !unlinked.is_empty() {
        parts.push(format!(
            "a change to {unlinked} reruns it, because that table is not joined to the others by ="
        ));
    }
    if !indexes.is_empty() {
        parts.push(format!(
            "a write has to scan a table, and may rerun the query, until there is this index: {}",
            indexes.join("; ")
        ));
    }
    if !anchors.is_empty() && kept_effects.iter().any(|(_, effect)| matches!(effect, KeptEffect::Reload)) {
        parts.push(
            "the query runs again whenever the time or the result of one of its subqueries changes".into(),
        );
    }
    parts.push(match anchors.is_empty() {
        _ if matches!(method, Method::Recursion(_)) => {
            "a write works out again only the rows below the changed row".into()
        }
        true => "each subquery is a live query of its own, and the result follows from their rows".into(),
        false => format!("a write reads again only the rows of {anchors} that it affects"),
    });
    let dearest = method.branches().iter().map(|branch| branch.cost).max();
    let detail = match method {
        _ if dearest == Some(Cost::Partition) => ", each with all rows of its partition",
        Method::Rows(_) if dearest == Some(Cost::Group) => ", each with all rows of its groups",
        Method::Rows(plan) if plan.is_partial => ", and the next rows in order when rows leave the LIMIT",
        Method::Groups(plan) if plan.cells.is_some() => ", and adjusts each count, sum, avg, min and max",
        Method::Groups(_) => ", and all rows of each group that changes",
        _ => "",
    };
    parts.join("; ") + detail
}
