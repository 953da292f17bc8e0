//! From the conditions that govern an occurrence to the tests that routing can make. Any part that
//! it cannot make is taken to hold.

use super::context::{Context, kept_index};
use super::projection;
use crate::plan::facts::functions::{is_deterministic, is_portable, is_pure};
use crate::plan::facts::governing::Occurrence;
use crate::plan::facts::sources::Sources;
use crate::plan::parts::{Basis, List, Operand, Residual, Route, Test, Tested};
use crate::plan::terms::SortKey;
use crate::sqlite::Session;
use crate::syntax::{Block, Column, Comparison, Expr, Operator, Select, Writer};
use crate::value::Affinity;

/// A longer `IN` list is not worth indexing.
const MAX_ALTERNATIVES: usize = 1000;
/// With more values in a list, a query hears of every row.
const MAX_LISTED: usize = 10_000;
/// The same for a list that is looked up again with each change to a kept relation.
const MAX_LISTED_OF_KEPT: usize = 2500;
/// A residual is written out for each query of a batch.
const MAX_RESIDUAL_NODES: usize = 200;

/// What an expression of parameters and constants comes to. SQLite says what a constant's value is.
pub(in crate::plan) fn operand(expr: &Expr, session: &Session) -> Option<Operand> {
    let sql = Writer::by_key().statement(&Block::selecting([expr.clone()]).into());
    match expr {
        Expr::Param(number) => Some(Operand::Param(number - 1)),
        _ if expr.params().is_empty() && !expr.has_subquery() => {
            session.query_row(&sql, (), |row| row.get(0)).ok().map(Operand::Constant)
        }
        _ => Some(Operand::Computed(sql)),
    }
}

/// Whether it has one value for each query, which never changes.
pub(in crate::plan) fn is_fixed(expr: &Expr, sources: &Sources<'_>) -> bool {
    expr.free_columns().is_empty() && is_pure(expr, sources) && !matches!(expr, Expr::Apply(Operator::Row, _))
}

pub(in crate::plan) struct RouteBuilder<'a> {
    occurrence: &'a Occurrence,
    sources: &'a Sources<'a>,
    context: &'a Context<'a>,
    terms: Vec<(Expr, Tested)>,
    /// The plan's lists, to which it adds its own.
    lists: &'a mut Vec<List>,
}

impl<'a> RouteBuilder<'a> {
    pub(in crate::plan) fn new(
        occurrence: &'a Occurrence,
        sources: &'a Sources<'a>,
        context: &'a Context<'a>,
        lists: &'a mut Vec<List>,
    ) -> Self {
        Self { occurrence, sources, context, terms: Vec::new(), lists }
    }

    /// `edge` is the column that a window is sorted by first, if it is this occurrence's.
    pub(in crate::plan) fn build(mut self, edge: Option<(Expr, SortKey)>) -> Option<Route> {
        let (mut tests, mut rest) = (Vec::new(), Vec::new());
        for condition in &self.occurrence.conditions {
            let test = self.test(condition);
            let is_answered = matches!(condition, Expr::Apply(Operator::Compare(_) | Operator::InList, _))
                && matches!(test, Some(Test::OneOf(..)));
            rest.extend((!is_answered).then_some(condition));
            tests.extend(test);
        }
        let is_pinned = tests.iter().any(|test| matches!(test, Test::OneOf(..) | Test::Among(..)));
        let (test, residual) = (Test::All(tests), self.residual(&rest));
        // NULL has to sort as the least value. Beside an equality, an edge is used only to tell pages apart.
        let edge = edge.filter(|(column, key)| {
            key.nulls_first != key.descending
                && (!is_pinned || self.terms.iter().any(|(term, _)| term == column))
        });
        let edge = edge.and_then(|(column, key)| {
            Some((self.term(&column.collate(key.collation.name()))?, key.descending))
        });
        let (exprs, terms): (Vec<Expr>, _) = self.terms.into_iter().unzip();
        let route = Route {
            row: projection::of(&exprs, self.occurrence.source, &self.occurrence.table),
            is_shared: !test.has_list()
                && !test.has_operand(&|operand| operand.uses_first(usize::MAX))
                && edge.is_none(),
            terms,
            test,
            edge,
            residual,
            sought: None,
        };
        (!exprs.is_empty() || !route.is_shared || route.residual.is_some()).then_some(route)
    }

    fn test(&mut self, condition: &Expr) -> Option<Test> {
        if self.is_fixed(condition) {
            return operand(&Expr::integer(1).only_if(condition.clone()), self.context.session)
                .map(Test::Holds);
        }
        let (operator, operands) = match condition {
            Expr::Apply(operator, operands) => (operator, operands.as_slice()),
            Expr::In(sought, select) => return self.membership(sought, select),
            _ => return None,
        };
        match (operator, operands) {
            (Operator::And, _) => all(operands.iter().filter_map(|operand| self.test(operand)).collect()),
            (Operator::Or, _) => {
                operands.iter().map(|operand| self.test(operand)).collect::<Option<_>>().map(Test::Any)
            }
            (Operator::Compare(comparison), [left, right]) => self.comparison(left, *comparison, right),
            (Operator::Between, [value, low, high]) => all([
                self.comparison(value, Comparison::AtLeast, low),
                self.comparison(value, Comparison::AtMost, high),
            ]
            .into_iter()
            .flatten()
            .collect()),
            // The list is converted to the affinity of what is sought, and not as `=` would do it.
            (Operator::InList, [sought, list @ ..])
                if list.len() <= MAX_ALTERNATIVES
                    && self.is_fixed(sought)
                    && sought.ty().affinity.is_none() =>
            {
                list.iter()
                    .map(|item| self.comparison(item, Comparison::Equal, sought))
                    .collect::<Option<_>>()
                    .map(Test::Any)
            }
            (Operator::InList, [sought, list @ ..]) if list.len() <= MAX_ALTERNATIVES => {
                let values = list.iter().map(|item| self.value(item, sought)).collect::<Option<_>>()?;
                Some(Test::OneOf(self.term(sought)?, values))
            }
            _ => None,
        }
    }

    fn comparison(&mut self, left: &Expr, comparison: Comparison, right: &Expr) -> Option<Test> {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::Is);
        if let (Expr::Apply(Operator::Row, left), Expr::Apply(Operator::Row, right)) = (left, right) {
            // Only the first pair decides an inequality, and not strictly.
            let pairs = left.iter().zip(right).take(if is_equality { usize::MAX } else { 1 });
            return all(pairs.filter_map(|(left, right)| self.comparison(left, comparison, right)).collect());
        }
        let is_own = |side: &Expr| is_portable(side, self.occurrence.source, self.sources);
        let (row, comparison, other) =
            if is_own(left) { (left, comparison, right) } else { (right, comparison.flipped(), left) };
        if let (Comparison::Equal, Expr::Column(_)) = (comparison, other) {
            return self.joined_list(row, other);
        } else if is_equality && other.has_subquery() && !other.has_collate() {
            return self.among(row, other, &Block::selecting([other.clone()]).into());
        }
        let value = self.value(other, row)?;
        match comparison {
            Comparison::Equal | Comparison::Is => Some(Test::OneOf(self.term(row)?, vec![value])),
            Comparison::Greater | Comparison::AtLeast => Some(Test::AtLeast(self.term(row)?, value)),
            Comparison::Less | Comparison::AtMost => Some(Test::AtMost(self.term(row)?, value)),
            Comparison::NotEqual | Comparison::IsNot => None,
        }
    }

    /// `row IN (SELECT …)`, where that is a list or takes its values from one.
    fn membership(&mut self, row: &Expr, select: &Select) -> Option<Test> {
        let ([arm], [item]) = (select.arms.as_slice(), select.arms[0].items.as_slice()) else { return None };
        let is_own = |column: &Column| arm.sources.iter().any(|source| source.id() == column.source);
        self.among(row, &item.expr, select).or_else(|| {
            item.expr
                .as_column()
                .filter(|column| is_own(column))
                .and_then(|_| self.joined_list(row, &item.expr))
        })
    }

    /// `row = other`, where `other` is a column of a list.
    fn joined_list(&mut self, row: &Expr, other: &Expr) -> Option<Test> {
        let sources = vec![self.sources.alone(other.as_column()?.source)?];
        self.among(row, other, &Block { sources, ..Block::selecting([other.clone()]) }.into())
    }

    /// `row` equals `value` for some row of `list`.
    fn among(&mut self, row: &Expr, value: &Expr, list: &Select) -> Option<Test> {
        let basis = self.basis(list).filter(|_| self.compares_as(row, value))?;
        let (term, sql) = (self.term(row)?, Writer::default().statement(list));
        let most = if basis == Basis::Kept { MAX_LISTED_OF_KEPT } else { MAX_LISTED };
        Some(Test::Among(term, List { sql, most, basis }.place_in(self.lists)))
    }

    /// What the rows of `select` follow from, if they can serve as a list. Of all that read a stored table, only a
    /// recursion can: any change to its rows has the query run, and the list looked up again.
    fn basis(&self, select: &Select) -> Option<Basis> {
        let is_repeatable =
            select.all_nodes().into_iter().all(|node| is_deterministic(node, self.sources.catalog));
        (is_repeatable && select.free_columns().is_empty()).then_some(())?;
        let kept: Vec<usize> = select.all_sources().into_iter().filter_map(kept_index).collect();
        match select.arms[0].sources.as_slice() {
            [only] if select.names_table() => {
                (!only.select()?.with.is_empty() && select.arms[0].filter.is_none()).then_some(Basis::Tables)
            }
            _ if select.names_table() => None,
            _ if kept.is_empty() => Some(Basis::Nothing),
            _ if !kept.iter().all(|&kept| self.context.is_telling(kept)) => None,
            [only] if only.kept().is_some() && kept.len() == 1 && select.is_rowwise() => {
                Some(Basis::EachRow(kept[0]))
            }
            _ => Some(Basis::Kept),
        }
    }

    /// Whether a comparison of the two is true only for values that are equal under `row`'s affinity and collation.
    fn compares_as(&self, row: &Expr, other: &Expr) -> bool {
        let (own, theirs) = (row.ty(), other.ty());
        let converts_row = match (own.affinity, theirs.affinity) {
            (own, Some(Affinity::Numeric)) => own != Some(Affinity::Numeric),
            (None, Some(Affinity::Text)) => true,
            _ => false,
        };
        !converts_row && (theirs.is_binary() || theirs.collation == own.collation)
    }

    fn is_fixed(&self, expr: &Expr) -> bool {
        is_fixed(expr, self.sources)
    }

    /// The value that `row` is compared with.
    fn value(&self, expr: &Expr, row: &Expr) -> Option<Operand> {
        let is_usable = self.is_fixed(expr) && !expr.has_collate() && self.compares_as(row, expr);
        is_usable.then(|| operand(expr, self.context.session))?
    }

    fn term(&mut self, row: &Expr) -> Option<usize> {
        let column = row.uncollated().as_column().map(|column| column.index);
        let tested = Tested { column, affinity: row.ty().affinity, collation: row.ty().known_collation()? };
        let term = (row.uncollated().clone(), tested);
        (is_portable(&term.0, self.occurrence.source, self.sources) && row.params().is_empty())
            .then_some(())?;
        let known = self.terms.iter().position(|known| *known == term).unwrap_or(self.terms.len());
        self.terms.extend((known == self.terms.len()).then_some(term));
        Some(known)
    }

    fn residual(&self, conditions: &[&Expr]) -> Option<Residual> {
        let Occurrence { source, table, .. } = self.occurrence;
        let is_usable = |condition: &&&Expr| {
            !condition.params().is_empty() && is_portable(condition, *source, self.sources)
        };
        let condition = Expr::all(conditions.iter().filter(is_usable).map(|&condition| condition.clone()))?;
        (condition.nodes().count() <= MAX_RESIDUAL_NODES && is_portable(&condition, *source, self.sources))
            .then_some(())?;
        let (params, first) =
            (condition.params(), projection::inputs(std::slice::from_ref(&condition), table).len() + 1);
        let for_query = |query: usize| {
            Expr::integer(1).only_if(condition.renumbered(&params, first + query * params.len()))
        };
        let row = projection::of(&(0..Residual::BATCH).map(for_query).collect::<Vec<_>>(), *source, table);
        Some(Residual { row, params: params.iter().map(|number| number - 1).collect() })
    }
}

fn all(tests: Vec<Test>) -> Option<Test> {
    (!tests.is_empty()).then_some(Test::All(tests))
}

/// How well a test is likely to tell queries apart, from 0 to 2. Parameters from `lifted` on were literals, which mostly repeat.
pub(in crate::plan) fn selectivity(test: &Test, lifted: usize) -> u8 {
    match test {
        Test::All(tests) | Test::Any(tests) => {
            tests.iter().map(|test| selectivity(test, lifted)).max().unwrap_or(0)
        }
        Test::Among(..) => 2,
        Test::OneOf(_, operands) if operands.iter().any(|operand| operand.uses_first(lifted)) => 2,
        Test::Holds(_) => 0,
        _ => test.has_operand(&|operand| operand.uses_first(usize::MAX)).into(),
    }
}
