//! Finds every occurrence of a table in a query, and the conditions that *govern* each.
//!
//! A condition governs an occurrence when a row that fails it has no effect on the result:
//!
//! - A `WHERE`, or the `ON` of an inner join, governs the inner-joined sources of its own block.
//! - The right side of a left join is governed by its own `ON` alone.
//! - `x IN (SELECT y …)` governs the subquery as `x = y`, wherever only its being true matters.
//! - What governs a subquery governs its inner-joined sources, if each of its rows stands for itself. Where it
//!   merges rows, that holds for a condition on the merging terms alone, which the rows of a group pass together.
//!
//! Routing, links between tables and proofs of keys are all drawn from governing conditions.

use std::sync::Arc;

use super::merging::{self, Merging};
use super::sources::Sources;
use crate::sqlite::{Catalog, Table};
use crate::syntax::{Block, Column, Comparison, Expr, Join, Operator, Select, Source, SourceId, Type};
use crate::value::Affinity;

/// A condition can double in size with each subquery that it is passed into.
const MAX_RESTATED_NODES: usize = 200;
/// Stands for the subquery of an `IN`.
const MEMBERS: SourceId = SourceId::MAX;

#[derive(Debug)]
pub(in crate::plan) struct Occurrence {
    pub(in crate::plan) source: SourceId,
    pub(in crate::plan) table: Arc<Table>,
    /// Those that govern it.
    pub(in crate::plan) conditions: Vec<Expr>,
    pub(in crate::plan) equalities: Vec<Equality>,
    /// Sets of equalities, of each of which one at least holds.
    pub(in crate::plan) forks: Vec<Vec<Equality>>,
    /// Those of a virtual table that are on more than its rowid, and that its own block states.
    pub(in crate::plan) searches: Vec<Expr>,
}

impl Occurrence {
    /// The conditions that name no other table.
    pub(in crate::plan) fn local_conditions(&self) -> impl Iterator<Item = &Expr> {
        self.conditions
            .iter()
            .filter(|condition| condition.free_columns().iter().all(|column| column.source == self.source))
    }
}

/// A column of one occurrence equals a column of another, or a value that is picked from that, such as its `max`.
#[derive(Debug)]
pub(in crate::plan) struct Equality {
    pub(in crate::plan) column: usize,
    pub(in crate::plan) other: ColumnRef,
    pub(in crate::plan) collation: String,
    /// Whether it is stated outside a subquery that SQLite works out whole.
    pub(in crate::plan) is_enclosed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::plan) struct ColumnRef {
    pub(in crate::plan) occurrence: usize,
    pub(in crate::plan) column: usize,
}

/// Occurrences are known by their index in this. Those of stored tables come before those of kept ones.
pub(in crate::plan) struct Bound<'a> {
    pub(in crate::plan) sources: Sources<'a>,
    pub(in crate::plan) occurrences: Vec<Occurrence>,
}

impl<'a> Bound<'a> {
    pub(in crate::plan) fn of(select: &'a Select, catalog: &'a Catalog) -> Self {
        let sources = Sources::of(select, catalog);
        let occurrence = |source: &Source| {
            let table = sources.table(source.id())?.clone();
            Some(Occurrence {
                source: source.id(),
                table,
                conditions: Vec::new(),
                equalities: Vec::new(),
                forks: Vec::new(),
                searches: Vec::new(),
            })
        };
        let mut occurrences: Vec<_> = select.all_sources().into_iter().filter_map(occurrence).collect();
        occurrences.sort_by_key(|occurrence| occurrence.table.is_kept());
        let mut bound = Self { sources, occurrences };
        select.all_selects().into_iter().flat_map(|select| &select.arms).for_each(|block| bound.block(block));
        bound
    }

    fn block(&mut self, block: &Block) {
        for source in &block.sources {
            match (source.join, &source.on) {
                (Join::Left, Some(on)) => self.clause(on, &[source]),
                (Join::Inner | Join::Cross, Some(on)) => self.clause(on, &inner_sources(block)),
                _ => {}
            }
        }
        if let Some(filter) = &block.filter {
            self.clause(filter, &inner_sources(block));
        }
        for node in block.exprs().flat_map(Expr::nodes) {
            if let Expr::Apply(Operator::Case { has_base: false, .. }, operands) = node {
                operands.chunks_exact(2).for_each(|when| self.memberships(&when[0]));
            }
        }
    }

    /// Takes in a `WHERE` or an `ON`.
    fn clause(&mut self, clause: &Expr, governed: &[&Source]) {
        let conjuncts = clause.conjuncts();
        for condition in conjuncts
            .iter()
            .copied()
            .chain(conjuncts.iter().flat_map(|condition| in_every_alternative(condition)))
        {
            governed.iter().for_each(|source| self.govern(source, condition, false));
        }
        self.memberships(clause);
    }

    /// Takes in each `IN` of which it matters only whether it is true, and not whether it is false or NULL.
    fn memberships(&mut self, condition: &Expr) {
        match condition {
            Expr::Apply(Operator::And | Operator::Or, operands) => {
                operands.iter().for_each(|operand| self.memberships(operand))
            }
            Expr::In(sought, select) => {
                let parts = if let Expr::Apply(Operator::Row, parts) = &**sought {
                    parts
                } else {
                    std::slice::from_ref(&**sought)
                };
                let is_known = |index: &usize| parts.len() == select.width() && select.arms_agree(*index);
                for (index, part) in parts.iter().enumerate().filter(|(index, _)| is_known(index)) {
                    self.govern_inside(
                        select,
                        MEMBERS,
                        &part.clone().compare(Comparison::Equal, select.column(MEMBERS, index)),
                        true,
                    );
                }
            }
            _ => {}
        }
    }

    fn govern(&mut self, source: &Source, condition: &Expr, is_enclosed: bool) {
        if !condition.free_columns().iter().any(|column| column.source == source.id()) {
            return;
        }
        if let Some(occurrence) = self.occurrence(source.id()) {
            self.record(occurrence, condition, is_enclosed);
        } else if let Some(select) = source.select() {
            // SQLite does not merge every subquery after LEFT JOIN into its block: not a join, nor any under DISTINCT.
            self.govern_inside(select, source.id(), condition, is_enclosed || source.join == Join::Left);
        }
    }

    /// Passes on a condition on the columns of `select`, which is the source `id`.
    fn govern_inside(&mut self, select: &Select, id: SourceId, condition: &Expr, is_enclosed: bool) {
        for arm in select.arms.iter().filter(|arm| arm.values.is_empty()) {
            let Some(inside) = inside(condition, id, select, arm, &self.sources) else { continue };
            let is_whole = select.arms.len() > 1
                || select.void_arms.iter().any(|arms| !arms.is_empty())
                || merging::merges_rows(select);
            inner_sources(arm)
                .into_iter()
                .for_each(|source| self.govern(source, &inside, is_enclosed || is_whole));
        }
    }

    fn record(&mut self, this: usize, condition: &Expr, is_enclosed: bool) {
        let (mut equalities, occurrence) =
            (self.equalities(this, condition, is_enclosed), &mut self.occurrences[this]);
        match equalities.len() {
            0 | 1 => occurrence.equalities.append(&mut equalities),
            _ => occurrence.forks.push(equalities),
        }
        let is_told =
            |column: &&Column| column.source != occurrence.source || occurrence.table.tells(column.index);
        if condition.free_columns().iter().all(is_told) {
            occurrence.conditions.push(condition.clone());
        } else if !is_enclosed {
            occurrence.searches.push(condition.clone());
        }
    }

    /// Equalities of a column of `this` with a column of another occurrence, of which `condition` demands one at least.
    fn equalities(&self, this: usize, condition: &Expr, is_enclosed: bool) -> Vec<Equality> {
        let with_any = |own: &Expr, other: &Expr, types: &[Type; 2]| {
            let [own] = self.sources.choices(own.uncollated())[..] else { return None };
            let own = self.origin(own).filter(|own| own.occurrence == this)?;
            let choices = self.sources.choices(other.uncollated()).into_iter();
            choices.map(|other| self.equality(own, other, types, is_enclosed)).collect::<Option<Vec<_>>>()
        };
        let any = |all: Vec<Option<Vec<Equality>>>| {
            Some(all.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
        };
        let Expr::Apply(operator, operands) = condition else { return Vec::new() };
        let found = match (operator, operands.as_slice()) {
            (Operator::Compare(Comparison::Equal), [left, right]) => {
                let types = [left.ty(), right.ty()];
                with_any(left, right, &types).or_else(|| with_any(right, left, &types))
            }
            (Operator::InList, [sought, list @ ..]) if !condition.has_collate() => {
                any(list.iter().map(|item| with_any(sought, item, &[sought.ty(), Type::default()])).collect())
            }
            (Operator::Or, alternatives) => {
                let of_alternative = |alternative: &Expr| {
                    let mut each = alternative
                        .conjuncts()
                        .into_iter()
                        .map(|part| self.equalities(this, part, is_enclosed));
                    each.find(|equalities| !equalities.is_empty())
                };
                any(alternatives.iter().map(of_alternative).collect())
            }
            _ => None,
        };
        found.unwrap_or_default()
    }

    /// What it says of the column `own` that it equals `other`, in a comparison of operands with these types.
    fn equality(
        &self,
        own: ColumnRef,
        other: &Expr,
        types: &[Type; 2],
        is_enclosed: bool,
    ) -> Option<Equality> {
        let (this, collation) = (own.occurrence, types[0].collation_with(&types[1])?.to_owned());
        let other = self.place(self.sources.picked_from(other)?)?;
        let table = |at: ColumnRef| &self.occurrences[at.occurrence].table;
        let [near, far] = [own, other].map(|at| Some(table(at).columns[at.column].affinity));
        // A link compares the columns themselves, which must convert what the query's comparison does.
        let converts_alike = near == far
            || Affinity::between(near, far) == Affinity::between(types[0].affinity, types[1].affinity);
        let is_known = |at: ColumnRef| table(at).tells(at.column);
        (other.occurrence != this && converts_alike && is_known(own) && is_known(other)).then_some(Equality {
            column: own.column,
            other,
            collation,
            is_enclosed,
        })
    }

    pub(in crate::plan) fn occurrence(&self, source: SourceId) -> Option<usize> {
        self.occurrences.iter().position(|occurrence| occurrence.source == source)
    }

    /// The column of an occurrence that `expr` is, unchanged.
    pub(in crate::plan) fn origin(&self, expr: &Expr) -> Option<ColumnRef> {
        self.place(self.sources.origin(expr)?)
    }

    fn place(&self, column: &Column) -> Option<ColumnRef> {
        Some(ColumnRef { occurrence: self.occurrence(column.source)?, column: column.index })
    }

    /// Whether its rows are just combinations of its sources' rows.
    pub(in crate::plan) fn is_plain(&self, select: &Select) -> bool {
        select.is_rowwise() && !select.arms[0].distinct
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
    pub(in crate::plan) fn joined(&self, block: &Block) -> Vec<usize> {
        self.tables(block.sources.iter().collect(), |block| block.sources.iter().collect())
    }

    /// Those of them that no left join can leave out.
    pub(in crate::plan) fn inner(&self, block: &Block) -> Vec<usize> {
        self.tables(inner_sources(block), inner_sources)
    }

    /// The tables that have a row behind each of the block's rows, in `IN` and `EXISTS` too.
    pub(in crate::plan) fn required(&self, block: &Block) -> Vec<usize> {
        let sources = inner_sources(block);
        let clauses = sources.iter().filter_map(|source| source.on.as_ref()).chain(&block.filter);
        let tested = clauses.flat_map(Expr::conjuncts).filter_map(|condition| match condition {
            Expr::Exists(select) | Expr::In(_, select) => Some(&**select),
            _ => None,
        });
        let selects = sources.iter().filter_map(|source| source.select()).chain(tested);
        let blocks = selects
            .filter(|select| select.arms.len() == 1 && select.with.is_empty())
            .map(|select| &select.arms[0]);
        let below = blocks.filter(|block| !block.is_aggregate()).flat_map(|block| self.required(block));
        sources.iter().filter_map(|source| self.occurrence(source.id())).chain(below).collect()
    }
}

/// The sources that have a row behind each of the block's. With a `RIGHT` or `FULL JOIN`, none is taken to.
pub(in crate::plan) fn inner_sources(block: &Block) -> Vec<&Source> {
    let is_known = block.sources.iter().all(|source| !matches!(source.join, Join::Right | Join::Full));
    block.sources.iter().filter(|source| is_known && source.join != Join::Left).collect()
}

/// What each alternative of an `OR` demands.
fn in_every_alternative(condition: &Expr) -> Vec<&Expr> {
    let Expr::Apply(Operator::Or, alternatives) = condition else { return Vec::new() };
    let others: Vec<Vec<&Expr>> = alternatives[1..].iter().map(Expr::conjuncts).collect();
    alternatives[0]
        .conjuncts()
        .into_iter()
        .filter(|part| others.iter().all(|other| other.contains(part)))
        .collect()
}

/// A condition on the columns of `select`, which is the source `id`, as one on the rows that an arm of it reads.
/// None if a row that fails it could still matter to those that pass.
pub(in crate::plan) fn inside(
    condition: &Expr,
    id: SourceId,
    select: &Select,
    arm: &Block,
    sources: &Sources<'_>,
) -> Option<Expr> {
    let restated = restate(condition, id, arm)?;
    match merging::of(select, arm, sources) {
        Merging::None => Some(restated),
        Merging::By(terms) => {
            (!terms.is_empty() && merging::is_per_group(&restated, arm, &terms, sources)).then_some(restated)
        }
    }
}

/// A condition with each column of a subquery replaced by what it is in `block`, if that means the same.
pub(in crate::plan) fn restate(condition: &Expr, subquery: SourceId, block: &Block) -> Option<Expr> {
    // As a column, an item that has no collation has BINARY, and one that has a `COLLATE` has a weaker one.
    let mut columns = condition.all_nodes().into_iter().filter_map(Expr::as_column);
    let is_all_binary = columns.all(|column| column.ty.is_binary());
    let is_marked = |node: &Expr| matches!(node, Expr::Call(_)) && node.ty().may_be_json;
    let reads_marks = condition.all_nodes().into_iter().any(is_marked);
    let (mut restated, mut is_exact, mut size) = (condition.clone(), true, 0);
    restated.replace(&mut |node| {
        let column = node.as_column().filter(|column| column.source == subquery && is_exact)?;
        let item = &block.items[column.index].expr;
        let ty = item.ty();
        size += item.all_nodes().len() - 1;
        is_exact &= ty.is_like(&column.ty)
            && (item.as_column().is_some() || !ty.is_explicit && (ty.collation.is_some() || is_all_binary))
            && !(reads_marks && ty.may_be_json)
            && (size == 0 || size + condition.all_nodes().len() <= MAX_RESTATED_NODES);
        Some(item.clone())
    });
    is_exact.then_some(restated)
}
