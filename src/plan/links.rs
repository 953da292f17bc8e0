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

use super::bind::Occurrence;
use super::shape::Shape;
use super::{Effect, Lookup, Remote, Route, keys};
use crate::sqlite::{Affinity, join, quote};

pub(super) struct Tree<'a> {
    occurrences: &'a [Occurrence],
    routes: &'a [Option<Route>],
    pub(super) anchor: usize,
    parents: Vec<Option<usize>>,
}

impl<'a> Tree<'a> {
    /// The anchor that links the most tables, and then has the fewest result rows for each of its own.
    pub(super) fn best(shape: &'a Shape<'a>) -> Option<Self> {
        let candidates = shape.bound.inner(shape.block()).into_iter().rev();
        let watchable =
            candidates.filter(|&anchor| shape.bound.occurrences[anchor].table.blind_spot().is_none());
        watchable.map(|anchor| Self::from(anchor, shape)).max_by_key(|tree| {
            let linked = tree.parents.iter().flatten().count();
            (
                linked,
                keys::determined_by(tree.anchor, shape.block(), &shape.bound).len(),
                tree.is_selective(tree.anchor),
            )
        })
    }

    fn is_selective(&self, occurrence: usize) -> bool {
        self.routes[occurrence].as_ref().is_some_and(|route| route.has_params)
    }

    fn from(anchor: usize, shape: &'a Shape<'a>) -> Self {
        let occurrences = &shape.bound.occurrences;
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
        Self { occurrences, routes: &shape.routes, anchor, parents }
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
    pub(super) fn remote(&self, required: &[usize]) -> Option<Remote> {
        if self.is_selective(self.anchor) {
            return None;
        }
        let candidates = required.iter().filter(|&&target| self.is_selective(target));
        let mut path = candidates.filter_map(|&target| self.path(target)).min_by_key(Vec::len)?;
        let target = path[0];
        path.reverse();
        let outputs = self.routes[target].as_ref()?.columns();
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
                outputs.extend(self.routes[self.anchor].iter().flat_map(Route::columns));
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
