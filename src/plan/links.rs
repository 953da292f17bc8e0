//! Which result rows can a changed row reach?
//!
//! One table is the *anchor*, and the result is the union of what each of its rows contributes.
//! Every other occurrence hangs from a parent by the equalities that govern it, which makes a tree.
//!
//! Suppose the contribution of an unchanged anchor row differs after a commit. Take the occurrence
//! nearest to the anchor at which the rows linked to it differ. All rows on the way there are
//! unchanged, so that way exists now, and it ends at the old or new values of a changed row. Hence
//! following the links from each changed row's old and new values, in the new state alone, finds
//! every anchor row that has to be asked for again. Joins of both kinds and subqueries are all this.

use super::bind::{Bound, Occurrence};
use super::{Effect, Lookup, Remote, Route, Test, keys};
use crate::sqlite::{Affinity, join, quote};
use crate::value::Collation;

pub(super) struct Tree<'a> {
    occurrences: &'a [Occurrence],
    pub(super) anchor: usize,
    parents: Vec<Option<usize>>,
}

impl<'a> Tree<'a> {
    /// The anchor that links the most tables, and then has the fewest result rows for each of its own.
    pub(super) fn best(bound: &Bound, occurrences: &'a [Occurrence]) -> Option<Self> {
        let candidates =
            bound.inner.iter().rev().filter(|&&anchor| occurrences[anchor].table.conflicts.is_ok());
        candidates.map(|&anchor| Self::from(anchor, occurrences)).max_by_key(|tree| {
            let linked = tree.parents.iter().flatten().count();
            (
                linked,
                keys::determined_by(tree.anchor, bound, occurrences).len(),
                is_selective(&occurrences[tree.anchor]),
            )
        })
    }

    fn from(anchor: usize, occurrences: &'a [Occurrence]) -> Self {
        let mut parents = vec![None; occurrences.len()];
        let mut queue = std::collections::VecDeque::from([anchor]);
        while let Some(parent) = queue.pop_front() {
            for (child, occurrence) in occurrences.iter().enumerate() {
                let is_linked =
                    occurrence.equalities.iter().any(|equality| equality.other.occurrence == parent);
                if is_linked && child != anchor && parents[child].is_none() {
                    parents[child] = Some(parent);
                    queue.push_back(child);
                }
            }
        }
        Self { occurrences, anchor, parents }
    }

    /// From an occurrence up to the anchor, both included.
    fn path(&self, from: usize) -> Option<Vec<usize>> {
        let path: Vec<usize> = std::iter::successors(Some(from), |&child| self.parents[child]).collect();
        (path.last() == Some(&self.anchor)).then_some(path)
    }

    /// The columns of `a` and of `b` that link the two, with the collation of each comparison.
    pub(super) fn link(&self, a: usize, b: usize) -> Vec<(usize, usize, &'a str)> {
        let (child, parent) = if self.parents[a] == Some(b) { (a, b) } else { (b, a) };
        let equalities =
            self.occurrences[child].equalities.iter().filter(|equality| equality.other.occurrence == parent);
        let columns =
            equalities.map(|equality| (equality.column, equality.other.column, equality.collation.as_str()));
        columns
            .map(
                |(own, other, collation)| {
                    if child == a { (own, other, collation) } else { (other, own, collation) }
                },
            )
            .collect()
    }

    /// Each child with its parent.
    pub(super) fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.parents.iter().enumerate().filter_map(|(child, parent)| Some((child, (*parent)?)))
    }

    /// Where the anchor has no test that tells queries apart, another table may.
    pub(super) fn remote(&self, bound: &Bound) -> Option<Remote> {
        if is_selective(&self.occurrences[self.anchor]) {
            return None;
        }
        let candidates = bound.required.iter().filter(|&&target| is_selective(&self.occurrences[target]));
        let mut path = candidates.filter_map(|&target| self.path(target)).min_by_key(Vec::len)?;
        let target = path[0];
        path.reverse();
        let outputs = route(&self.occurrences[target])?.columns();
        let hops = (0..path.len() - 1)
            .map(|start| (path[start], self.lookup(&path[start..], outputs.clone())))
            .collect();
        Some(Remote { target, hops })
    }

    pub(super) fn effect(&self, occurrence: usize, remote: Option<&Remote>) -> Effect {
        let anchor = &self.occurrences[self.anchor];
        match self.path(occurrence) {
            _ if occurrence == self.anchor => Effect::Anchor,
            None => Effect::Rerun,
            Some(path) => {
                let mut outputs = anchor.table.id.clone();
                outputs.extend(route(anchor).iter().flat_map(Route::columns));
                outputs.extend(remote.iter().flat_map(|remote| &remote.hops[0].1.inputs));
                Effect::Reach(self.lookup(&path, outputs))
            }
        }
    }

    /// From a row of the first occurrence on `path` to the rows of the last.
    fn lookup(&self, path: &[usize], outputs: Vec<usize>) -> Lookup {
        let table = |occurrence: usize| &self.occurrences[occurrence].table;
        let name = |occurrence: usize, column| table(occurrence).qualified(&format!("t{occurrence}"), column);
        let (mut inputs, mut tests) = (Vec::new(), Vec::new());
        for (step, (&from, &to)) in path.iter().zip(&path[1..]).enumerate() {
            for (near, far, collation) in self.link(from, to) {
                let equals =
                    |value: &str| format!("{} = {value} COLLATE {}", name(to, far), quote(collation));
                if step > 0 {
                    tests.push(equals(&name(from, near)));
                    continue;
                }
                inputs.push(near);
                let value = format!("(+?{})", inputs.len());
                let is_numeric = |occurrence, column: usize| {
                    table(occurrence).columns[column].affinity == Affinity::Numeric
                };
                // A numeric column converts the other side of its comparison. A parameter does not, but a cast does.
                tests.push(if is_numeric(from, near) && !is_numeric(to, far) {
                    format!("({} OR {})", equals(&value), equals(&format!("CAST({value} AS NUMERIC)")))
                } else {
                    equals(&value)
                });
            }
        }
        let columns = join(outputs.iter().map(|&column| name(path[path.len() - 1], column)), ", ");
        let tables = path[1..]
            .iter()
            .map(|&occurrence| format!("main.{} AS t{occurrence}", quote(&table(occurrence).name)));
        let sql =
            format!("SELECT {columns} FROM {} WHERE {}", join(tables, " CROSS JOIN "), tests.join(" AND "));
        Lookup { sql, inputs, outputs }
    }
}

fn is_selective(occurrence: &Occurrence) -> bool {
    route(occurrence).is_some_and(|route| route.has_params)
}

/// The tests to index: every equality, one `IN` list, and the bounds on one column.
pub(super) fn route(occurrence: &Occurrence) -> Option<Route> {
    let mut tests: Vec<&(usize, Test)> = occurrence.tests.iter().collect();
    tests.sort_by_key(|(_, test)| !test.has_params());
    let mut route = Route::default();
    for (column, test) in tests {
        let info = &occurrence.table.columns[*column];
        let Some(collation) = Collation::named(&info.collation) else { continue };
        let tested = super::Tested { column: *column, affinity: info.affinity, collation };
        match test {
            Test::OneOf(operands)
                if operands.len() > 1 && route.equal.iter().any(|(_, other)| other.len() > 1) =>
            {
                continue;
            }
            Test::OneOf(operands) => route.equal.push((tested, operands.clone())),
            Test::AtLeast(bound) | Test::AtMost(bound) => {
                let (ranged, bounds) = route.range.get_or_insert((tested, [None, None]));
                let side = &mut bounds[usize::from(matches!(test, Test::AtMost(_)))];
                if ranged.column != *column || side.is_some() {
                    continue;
                }
                *side = Some(bound.clone());
            }
        }
        route.has_params |= test.has_params();
    }
    (!route.equal.is_empty() || route.range.is_some()).then_some(route)
}
