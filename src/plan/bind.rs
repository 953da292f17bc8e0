//! Finds every occurrence of a table in a query, and the conditions that *govern* each.
//!
//! A condition governs an occurrence when a row that fails it has no effect on the result:
//!
//! - A `WHERE`, or the `ON` of an inner join, governs the inner-joined sources of its own block.
//! - The right side of a left join is governed by its own `ON` alone.
//! - `x IN (SELECT y …)` governs the subquery as `x = y`, wherever only its being true matters.
//! - What governs a subquery governs its inner-joined sources, if each of its rows stands for itself.
//!
//! Routing, links between tables and proofs of keys are all drawn from governing conditions.

use std::sync::Arc;

use super::functions::{as_aggregate, is_aggregate, is_rowwise};
use super::reason::Reason;
use super::sources::Sources;
use crate::sqlite::Table;
use crate::syntax::{Block, Column, Comparison, Expr, Join, Operator, Select, Source, SourceId};

#[derive(Debug)]
pub(super) struct Occurrence {
    pub(super) source: SourceId,
    pub(super) table: Arc<Table>,
    /// The governing conditions that name no other table.
    pub(super) conditions: Vec<Expr>,
    pub(super) equalities: Vec<Equality>,
}

/// A column of one occurrence equals a column of another.
#[derive(Debug)]
pub(super) struct Equality {
    pub(super) column: usize,
    pub(super) other: ColumnRef,
    pub(super) collation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ColumnRef {
    pub(super) occurrence: usize,
    pub(super) column: usize,
}

/// Occurrences are known by their index in this.
pub(super) struct Bound<'a> {
    pub(super) sources: Sources<'a>,
    pub(super) occurrences: Vec<Occurrence>,
}

impl<'a> Bound<'a> {
    pub(super) fn of(select: &'a Select, sources: Sources<'a>) -> Result<Self, Reason> {
        let selects = select.all_selects();
        let blocks = || selects.iter().flat_map(|select| &select.arms);
        let occurrence = |source: &Source| {
            let table = sources.table(source.id())?.clone();
            Some(Occurrence { source: source.id(), table, conditions: Vec::new(), equalities: Vec::new() })
        };
        let occurrences = blocks().flat_map(|block| &block.sources).filter_map(occurrence).collect();
        let mut bound = Self { sources, occurrences };
        selects.iter().try_for_each(|select| bound.check_aggregates(select))?;
        blocks().try_for_each(|block| bound.block(block))?;
        Ok(bound)
    }

    /// An aggregate whose arguments name only outer columns belongs to the outer query.
    fn check_aggregates(&self, select: &Select) -> Result<(), Reason> {
        let is_own = |column: &Column| {
            select.arms.iter().flat_map(|block| &block.sources).any(|source| source.id() == column.source)
        };
        let aggregates = select
            .exprs()
            .flat_map(Expr::nodes)
            .filter(|node| as_aggregate(node, self.sources.catalog).is_some());
        for columns in aggregates.map(free_columns) {
            if !columns.is_empty() && !columns.into_iter().any(is_own) {
                return Err("a subquery aggregates the rows of the query around it".into());
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<(), Reason> {
        for source in &block.sources {
            match (source.join, &source.on) {
                (Join::Right | Join::Full, _) => {
                    return Err("it has a RIGHT or FULL JOIN; a LEFT JOIN can be patched".into());
                }
                (Join::Left, Some(on)) => self.clause(on, &[source]),
                (_, Some(on)) => self.clause(on, &inner_sources(block)),
                (_, None) => {}
            }
        }
        block.filter.iter().for_each(|filter| self.clause(filter, &inner_sources(block)));
        Ok(())
    }

    /// Takes in a `WHERE` or an `ON`.
    fn clause(&mut self, clause: &Expr, governed: &[&Source]) {
        for condition in clause.conjuncts() {
            governed.iter().for_each(|source| self.govern(source, condition));
        }
        self.memberships(clause);
    }

    /// Takes in each `IN` of which it matters only whether it is true, and not whether it is false or NULL.
    fn memberships(&mut self, condition: &Expr) {
        match condition {
            Expr::Apply(Operator::And | Operator::Or, operands) => {
                operands.iter().for_each(|operand| self.memberships(operand))
            }
            Expr::In(sought, select) if self.is_plain(select) && select.arms[0].items.len() == 1 => {
                let block = &select.arms[0];
                let equality = (**sought).clone().compare(Comparison::Equal, block.items[0].expr.clone());
                inner_sources(block).into_iter().for_each(|source| self.govern(source, &equality));
            }
            _ => {}
        }
    }

    fn govern(&mut self, source: &Source, condition: &Expr) {
        if !free_columns(condition).iter().any(|column| column.source == source.id()) {
            return;
        }
        if let Some(occurrence) = self.occurrence(source.id()) {
            self.record(occurrence, condition);
        } else if let Some(select) = source.select().filter(|select| self.is_plain(select))
            && let Some(inside) = restate(condition, source.id(), &select.arms[0])
        {
            inner_sources(&select.arms[0]).into_iter().for_each(|source| self.govern(source, &inside));
        }
    }

    fn record(&mut self, this: usize, condition: &Expr) {
        if free_columns(condition).iter().all(|column| column.source == self.occurrences[this].source) {
            return self.occurrences[this].conditions.push(condition.clone());
        }
        let Expr::Apply(Operator::Compare(Comparison::Equal), sides) = condition else { return };
        let (Some(left), Some(right)) = (self.origin(&sides[0]), self.origin(&sides[1])) else { return };
        let collation = self.occurrences[left.occurrence].table.columns[left.column].collation.clone();
        let (own, other) = if left.occurrence == this { (left, right) } else { (right, left) };
        if own.occurrence == this && other.occurrence != this {
            self.occurrences[this].equalities.push(Equality { column: own.column, other, collation });
        }
    }

    fn occurrence(&self, source: SourceId) -> Option<usize> {
        self.occurrences.iter().position(|occurrence| occurrence.source == source)
    }

    /// The column of an occurrence that `expr` is, unchanged.
    pub(super) fn origin(&self, expr: &Expr) -> Option<ColumnRef> {
        let column = self.sources.origin(expr)?;
        Some(ColumnRef { occurrence: self.occurrence(column.source)?, column: column.index })
    }

    /// Whether its rows are just combinations of its sources' rows.
    pub(super) fn is_plain(&self, select: &Select) -> bool {
        is_rowwise(select, self.sources.catalog) && !select.arms[0].distinct
    }

    /// The tables among `sources`, and among those that `pick` takes from plain subqueries.
    fn tables(&self, sources: Vec<&Source>, pick: fn(&Block) -> Vec<&Source>) -> Vec<usize> {
        let of_source = |source: &Source| match source.select() {
            Some(select) if self.is_plain(select) => self.tables(pick(&select.arms[0]), pick),
            _ => Vec::from_iter(self.occurrence(source.id())),
        };
        sources.into_iter().flat_map(of_source).collect()
    }

    /// The tables that a block joins.
    pub(super) fn joined(&self, block: &Block) -> Vec<usize> {
        self.tables(block.sources.iter().collect(), |block| block.sources.iter().collect())
    }

    /// Those of them that no left join can leave out.
    pub(super) fn inner(&self, block: &Block) -> Vec<usize> {
        self.tables(inner_sources(block), inner_sources)
    }

    /// The tables that have a row behind each of the block's rows, in `IN` and `EXISTS` too.
    pub(super) fn required(&self, block: &Block) -> Vec<usize> {
        let sources = inner_sources(block);
        let clauses = sources.iter().filter_map(|source| source.on.as_ref()).chain(&block.filter);
        let tested = clauses.flat_map(Expr::conjuncts).filter_map(|condition| match condition {
            Expr::Exists(select) | Expr::In(_, select) => Some(&**select),
            _ => None,
        });
        let selects = sources.iter().filter_map(|source| source.select()).chain(tested);
        let blocks = selects.filter(|select| select.arms.len() == 1).map(|select| &select.arms[0]);
        let below = blocks
            .filter(|block| !is_aggregate(block, self.sources.catalog))
            .flat_map(|block| self.required(block));
        sources.iter().filter_map(|source| self.occurrence(source.id())).chain(below).collect()
    }
}

fn inner_sources(block: &Block) -> Vec<&Source> {
    block.sources.iter().filter(|source| source.join != Join::Left).collect()
}

/// The columns that `expr` takes from outside itself, once for each mention.
pub(super) fn free_columns(expr: &Expr) -> Vec<&Column> {
    let selects = expr.nodes().filter_map(Expr::subquery).flat_map(Select::all_selects);
    let own: Vec<SourceId> =
        selects.flat_map(|select| &select.arms).flat_map(|block| &block.sources).map(Source::id).collect();
    let columns = expr
        .all_nodes()
        .into_iter()
        .filter_map(|node| if let Expr::Column(column) = node { Some(column) } else { None });
    columns.filter(|column| !own.contains(&column.source)).collect()
}

/// A condition on the columns of a subquery, in terms of the sources of that subquery's block.
fn restate(condition: &Expr, subquery: SourceId, block: &Block) -> Option<Expr> {
    // As a column, a computed item has a collation where the expression has none, or a weaker one.
    let is_alone = free_columns(condition).len() == 1;
    let is_collate = |node: &Expr| matches!(node, Expr::Apply(Operator::Collate(_), _));
    let (mut restated, mut is_exact) = (condition.clone(), true);
    restated.replace(&mut |node| match node {
        Expr::Column(column) if column.source == subquery => {
            let item = &block.items[column.index].expr;
            is_exact &= matches!(item, Expr::Column(_)) || is_alone && !item.nodes().any(is_collate);
            Some(item.clone())
        }
        _ => None,
    });
    is_exact.then_some(restated)
}
