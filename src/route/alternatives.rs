//! A route as it is for one query: a row matters if it passes all tests of some alternative.

use crate::plan::{Operand, Route, Test};
use crate::sqlite::Session;
use crate::value::Value;

/// Past this, a condition is left out, which lets more rows through.
const MAX_ALTERNATIVES: usize = 64;

/// What a query's last refresh has learned about the rows that can matter to it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Focus<'a> {
    /// The first sort value of the last row that a full window holds.
    pub(crate) edge: Option<&'a Value>,
    /// For each of the plan's lists, the values that the query's rows were made with, unless they were too many.
    pub(crate) lists: &'a [Option<Vec<Value>>],
    /// A list that has grown, and where its new values start. The others of that list are filed already.
    pub(crate) growth: Option<(usize, usize)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Alternative {
    /// Each term, and the values that it may have.
    pub(super) equal: Vec<(usize, Vec<Value>)>,
    pub(super) at_least: Vec<(usize, Value)>,
    pub(super) at_most: Vec<(usize, Value)>,
}

impl Alternative {
    pub(super) fn one_of(term: usize, values: Vec<Value>) -> Self {
        Self { equal: vec![(term, values)], ..Self::default() }
    }

    fn and(mut self, other: &Self) -> Self {
        self.equal.extend_from_slice(&other.equal);
        self.at_least.extend_from_slice(&other.at_least);
        self.at_most.extend_from_slice(&other.at_most);
        self
    }

    fn is_always(&self) -> bool {
        self.equal.is_empty() && self.at_least.is_empty() && self.at_most.is_empty()
    }

    pub(super) fn bounds(&self) -> impl Iterator<Item = usize> {
        self.at_least.iter().chain(&self.at_most).map(|(term, _)| *term)
    }
}

pub(super) struct Simplifier<'a> {
    pub(super) session: &'a Session,
    pub(super) params: &'a [Value],
    pub(super) focus: Focus<'a>,
}

impl Simplifier<'_> {
    pub(super) fn route(&self, route: &Route) -> Vec<Alternative> {
        let mut all = self.test(&route.test).unwrap_or_else(|| vec![Alternative::default()]);
        if let Some(((term, descending), edge)) = route.edge.zip(self.focus.edge) {
            // Where equalities tell queries apart, moving an edge costs more than it spares, unless the queries are pages of one list.
            for alternative in
                all.iter_mut().filter(|own| own.equal.is_empty() || own.bounds().any(|other| other == term))
            {
                if descending { &mut alternative.at_least } else { &mut alternative.at_most }
                    .push((term, edge.clone()));
            }
        }
        all
    }

    /// None where it cannot be told, so that any row passes.
    fn test(&self, test: &Test) -> Option<Vec<Alternative>> {
        let value =
            |operand: &Operand| operand.value(self.params, self.session).ok().map(|value| value.into_owned());
        let one_of = Alternative::one_of;
        Some(vec![match test {
            Test::All(tests) => {
                return Some(
                    tests.iter().filter_map(|test| self.test(test)).fold(vec![Alternative::default()], both),
                );
            }
            Test::Any(tests) => {
                let all = tests.iter().map(|test| self.test(test)).collect::<Option<Vec<_>>>()?.concat();
                return Some(all).filter(|all| !all.iter().any(Alternative::is_always));
            }
            Test::Holds(condition) => return value(condition)?.is_null().then(Vec::new),
            Test::OneOf(term, operands) => one_of(*term, operands.iter().map(value).collect::<Option<_>>()?),
            Test::Among(term, list) => {
                let start =
                    self.focus.growth.filter(|(grown, _)| grown == list).map_or(0, |(_, start)| start);
                one_of(*term, self.focus.lists.get(*list)?.as_ref()?[start..].to_vec())
            }
            Test::AtLeast(term, bound) => {
                Alternative { at_least: vec![(*term, value(bound)?)], ..Alternative::default() }
            }
            Test::AtMost(term, bound) => {
                Alternative { at_most: vec![(*term, value(bound)?)], ..Alternative::default() }
            }
        }])
    }
}

fn both(left: Vec<Alternative>, right: Vec<Alternative>) -> Vec<Alternative> {
    if left.len() > 1 && right.len() > 1 && left.len() * right.len() > MAX_ALTERNATIVES {
        return left;
    }
    left.iter().flat_map(|left| right.iter().map(|right| left.clone().and(right))).collect()
}
