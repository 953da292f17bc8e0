//! Finds every occurrence of a table in a query, and the conditions that *govern* each.
//!
//! A condition governs an occurrence when a row that fails it has no effect on the result. A
//! `WHERE` governs the inner-joined tables of its own `SELECT`; the right side of a left join is
//! governed by its own `ON` alone; and `x IN (SELECT y …)` governs the subquery as `y = x`.
//! Routing, links between tables and proofs of keys are all drawn from governing conditions.

use std::sync::Arc;

use super::expr::{
    aggregate_call, any_tail, conditions, has_aggregate, has_subquery, has_window, split_commas, unwrapped,
};
use super::scope::{ColumnRef, Meaning, Names, Offer, Scope};
use super::syntax::{Block, Join, Node, Origin, Reason, Select, text};
use super::{Operand, Test};
use crate::sqlite::{Catalog, Session, Table};
use crate::syntax::tokens::Kind;

/// A longer `IN` list is not worth indexing.
const MAX_ALTERNATIVES: usize = 1000;

#[derive(Debug)]
pub(super) struct Occurrence {
    pub(super) table: Arc<Table>,
    pub(super) tests: Vec<(usize, Test)>,
    /// The columns that `=` pins to a parameter or constant.
    pub(super) pinned: Vec<usize>,
    pub(super) equalities: Vec<Equality>,
}

/// A column of one occurrence equals a column of another.
#[derive(Debug)]
pub(super) struct Equality {
    pub(super) column: usize,
    pub(super) other: ColumnRef,
    pub(super) collation: String,
}

/// What an enclosing query can know of a `SELECT`. The numbers are occurrences.
#[derive(Debug, Default)]
pub(super) struct Bound {
    pub(super) names: Names,
    pub(super) outputs: Vec<Meaning>,
    /// The tables of its `FROM`, through plain subqueries, each with the source indexes that lead to it.
    pub(super) members: Vec<(usize, Vec<usize>)>,
    /// The members that no left join can leave out.
    pub(super) inner: Vec<usize>,
    /// Those that have a row behind each of its rows.
    pub(super) required: Vec<usize>,
    /// Why its rows are not just combinations of its members' rows.
    pub(super) opaque: Option<&'static str>,
    pub(super) aggregate: bool,
    pub(super) windowed: bool,
}

impl Bound {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope { names: &self.names, outer: None }
    }

    /// Whether each row of it stands for itself, whatever other rows there are.
    pub(super) fn is_rowwise(&self, select: &Select) -> bool {
        select.arms.len() == 1 && select.limit.is_none() && !self.aggregate && !self.windowed
    }
}

pub(super) struct Binder<'a> {
    pub(super) session: &'a Session,
    pub(super) catalog: &'a Catalog,
    pub(super) occurrences: Vec<Occurrence>,
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, outer: Option<&Scope<'_>>) -> Result<Bound, Reason> {
        let mut arms = Vec::new();
        for (index, block) in select.arms.iter().enumerate() {
            let tail = select.order.iter().map(|term| &term.expr).chain(&select.limit).chain(&select.offset);
            arms.push(self.block(
                block,
                &tail.filter(|_| index == 0).map(Vec::as_slice).collect::<Vec<_>>(),
                outer,
            )?);
        }
        if arms.len() == 1 {
            return Ok(arms.remove(0));
        }
        let opaque = Some("it has UNION, INTERSECT or EXCEPT");
        Ok(Bound { outputs: vec![Meaning::default(); arms[0].outputs.len()], opaque, ..Bound::default() })
    }

    fn block(&mut self, block: &Block, tail: &[&[Node]], outer: Option<&Scope<'_>>) -> Result<Bound, Reason> {
        let mut bound = Bound::default();
        bound.names.aliases = block.items.iter().filter_map(|item| item.alias.clone()).collect();
        let own = self.sources(block, outer, &mut bound)?;
        let names = std::mem::take(&mut bound.names);
        let scope = Scope { names: &names, outer };
        for (index, source) in block.sources.iter().enumerate() {
            let governed = if source.join == Join::Left { &own[index] } else { &bound.inner };
            for name in &source.using {
                let left = names.sources[..index].iter().find_map(|(_, offer)| offer.find(name));
                let right = names.sources[index].1.find(name);
                self.equate(
                    left.and_then(|left| left.origin),
                    right.and_then(|right| right.origin),
                    governed,
                );
            }
            if let Some(on) = &source.on {
                let required = self.clause(on, governed, &scope)?;
                bound.required.extend(required.into_iter().filter(|_| source.join != Join::Left));
            }
            if let Origin::Function(call) = &source.origin {
                self.subqueries(call, &scope)?;
            }
        }
        if let Some(filter) = &block.filter {
            bound.required.extend(self.clause(filter, &bound.inner, &scope)?);
        }
        bound.aggregate = !block.group_by.is_empty() || block.having.is_some();
        let exprs = block
            .items
            .iter()
            .map(|item| &item.expr)
            .chain(&block.group_by)
            .chain(&block.having)
            .chain(&block.windows);
        for expr in exprs.map(Vec::as_slice).chain(tail.iter().copied()) {
            self.subqueries(expr, &scope)?;
            bound.aggregate |= has_aggregate(expr, self.catalog);
            bound.windowed |= has_window(expr);
            if outer.is_some() && self.may_aggregate_outer_rows(expr, &scope) {
                return Err("a subquery aggregates the rows of the query around it".into());
            }
        }
        bound.outputs = block.items.iter().map(|item| scope.meaning(&item.expr)).collect();
        Ok(Bound { names, ..bound })
    }

    /// Returns each source's own inner members.
    fn sources(
        &mut self,
        block: &Block,
        outer: Option<&Scope<'_>>,
        bound: &mut Bound,
    ) -> Result<Vec<Vec<usize>>, Reason> {
        let mut own = Vec::new();
        for (index, source) in block.sources.iter().enumerate() {
            let offer =
                |outputs: Vec<Meaning>| Offer::Derived(source.columns.iter().cloned().zip(outputs).collect());
            let opaque = |why| Bound { opaque: Some(why), ..Bound::default() };
            let (offer, part) = match &source.origin {
                Origin::Table(table) => {
                    let this = self.occurrences.len();
                    self.occurrences.push(Occurrence {
                        table: table.clone(),
                        tests: vec![],
                        pinned: vec![],
                        equalities: vec![],
                    });
                    let part = Bound {
                        members: vec![(this, vec![])],
                        inner: vec![this],
                        required: vec![this],
                        ..Bound::default()
                    };
                    (Offer::Table(table.clone(), this), part)
                }
                Origin::Function(_) => (
                    offer(vec![Meaning::default(); source.columns.len()]),
                    opaque("it selects from a table-valued function"),
                ),
                Origin::Select { select, .. } => {
                    let part = self.select(select, outer)?;
                    if part.is_rowwise(select) && !select.arms[0].distinct {
                        (offer(part.outputs.clone()), part)
                    } else {
                        let outputs =
                            part.outputs.into_iter().map(|output| Meaning { origin: None, ..output });
                        let why = "it filters or joins a view or subquery that has a LIMIT, an aggregate, DISTINCT, a \
                                   window function or a UNION; a correlated subquery can be patched";
                        (offer(outputs.collect()), opaque(why))
                    }
                }
            };
            bound.names.sources.push((source.alias.clone(), offer));
            bound.members.extend(
                part.members.into_iter().map(|(member, path)| (member, [vec![index], path].concat())),
            );
            bound.opaque = bound.opaque.or(part.opaque);
            if source.join != Join::Left {
                bound.inner.extend(&part.inner);
                bound.required.extend(part.required);
            }
            own.push(part.inner);
        }
        Ok(own)
    }

    /// An aggregate whose arguments name only outer columns belongs to the outer query.
    fn may_aggregate_outer_rows(&self, expr: &[Node], scope: &Scope<'_>) -> bool {
        any_tail(expr, &mut |tail| {
            let Some(call) = aggregate_call(tail, self.catalog) else { return false };
            let (mut own, mut other, mut skip) = (false, has_subquery(&tail[..call.len]), 0);
            any_tail(&tail[1..call.len], &mut |rest| {
                if skip == 0 && rest[0].token().is_some() && !matches!(rest.get(1), Some(Node::Group(_))) {
                    skip = if rest.len() >= 3 && rest[1].is(".") { 3 } else { 1 };
                    match scope.lookup(&rest[..skip]) {
                        Some((_, 0)) => own = true,
                        Some(_) => other = true,
                        None => {}
                    }
                }
                skip = skip.saturating_sub(1);
                false
            });
            other && !own
        })
    }

    fn subqueries(&mut self, expr: &[Node], scope: &Scope<'_>) -> Result<(), Reason> {
        expr.iter().try_for_each(|node| match node {
            Node::Token(_) => Ok(()),
            Node::Group(inner) => self.subqueries(inner, scope),
            Node::Select(select) => self.select(select, Some(scope)).map(drop),
        })
    }

    /// Takes in a `WHERE` or an `ON`. Returns the occurrences in subqueries that must have a row for it to hold.
    fn clause(
        &mut self,
        clause: &[Node],
        governed: &[usize],
        scope: &Scope<'_>,
    ) -> Result<Vec<usize>, Reason> {
        let mut required = Vec::new();
        for (condition, needed) in conditions(clause) {
            let [left @ .., word, Node::Select(select)] = condition else {
                self.subqueries(condition, scope)?;
                if needed {
                    self.comparison(condition, governed, scope);
                }
                continue;
            };
            self.subqueries(left, scope)?;
            let inner = self.select(select, Some(scope))?;
            let sought = scope.origin(left).filter(|_| word.is("IN"));
            if inner.is_rowwise(select) {
                self.equate(sought, inner.outputs[0].origin, &inner.inner);
            }
            if needed && !inner.aggregate && (sought.is_some() || left.is_empty() && word.is("EXISTS")) {
                required.extend(inner.required);
            }
        }
        Ok(required)
    }

    fn equate(&mut self, left: Option<ColumnRef>, right: Option<ColumnRef>, governed: &[usize]) {
        let (Some(left), Some(right)) = (left, right) else { return };
        let collation = self.occurrences[left.occurrence].table.columns[left.column].collation.clone();
        for (this, other) in [(left, right), (right, left)] {
            if governed.contains(&this.occurrence) && this.occurrence != other.occurrence {
                let equality = Equality { column: this.column, other, collation: collation.clone() };
                self.occurrences[this.occurrence].equalities.push(equality);
            }
        }
    }

    /// Takes in a condition, if the whole of it is a column compared with a column or with operands.
    fn comparison(&mut self, condition: &[Node], governed: &[usize], scope: &Scope<'_>) -> Option<()> {
        let operators = ["=", "==", "IS", "<", "<=", ">", ">=", "IN", "BETWEEN"];
        let at = condition.iter().position(|node| node.is_any(&operators))?;
        let (left, operator, right) = (&condition[..at], &condition[at], &condition[at + 1..]);
        let is_equal = operator.is_any(&["=", "=="]);
        if is_equal {
            self.equate(scope.origin(left), scope.origin(right), governed);
        }
        let flipped = scope.origin(left).is_none() && !operator.is_any(&["IN", "BETWEEN"]);
        let (column, other) =
            if flipped { (scope.origin(right)?, left) } else { (scope.origin(left)?, right) };
        let tests = match other {
            _ if !governed.contains(&column.occurrence) => return None,
            [Node::Group(list)] if operator.is("IN") && list.len() < 2 * MAX_ALTERNATIVES => {
                vec![Test::OneOf(
                    split_commas(list).map(|item| operand(item, self.session)).collect::<Option<_>>()?,
                )]
            }
            _ if operator.is("IN") => return None,
            _ if operator.is("BETWEEN") => {
                let (low, high) = other.split_at(other.iter().position(|node| node.is("AND"))?);
                vec![
                    Test::AtLeast(operand(low, self.session)?),
                    Test::AtMost(operand(&high[1..], self.session)?),
                ]
            }
            _ if is_equal || operator.is("IS") => vec![Test::OneOf(vec![operand(other, self.session)?])],
            _ if operator.is_any(&[">", ">="]) != flipped => {
                vec![Test::AtLeast(operand(other, self.session)?)]
            }
            _ => vec![Test::AtMost(operand(other, self.session)?)],
        };
        let occurrence = &mut self.occurrences[column.occurrence];
        occurrence.tests.extend(tests.into_iter().map(|test| (column.column, test)));
        occurrence.pinned.extend(is_equal.then_some(column.column));
        Some(())
    }
}

/// A parameter or a literal. SQLite says what the literal's value is.
pub(super) fn operand(expr: &[Node], session: &Session) -> Option<Operand> {
    match unwrapped(expr) {
        [Node::Token(token)] => match token.kind {
            Kind::Param(number) => return Some(Operand::Param(number - 1)),
            Kind::Number | Kind::Text | Kind::Blob => {}
            _ if token.is("NULL") => {}
            _ => return None,
        },
        [sign, Node::Token(number)] if sign.is_any(&["-", "+"]) && number.kind == Kind::Number => {}
        _ => return None,
    }
    session.query_row(&format!("SELECT {}", text(expr)), (), |row| row.get(0)).ok().map(Operand::Constant)
}
