//! Proofs that result columns identify a row.

use super::governing::{Bound, ColumnRef, Occurrence};
use super::json_tables::json_column;
use super::slices::id_columns;
use crate::sqlite::{Catalog, TableKind};
use crate::syntax::{Block, Comparison, Compound, Expr, Item, Operator, Relation, Select, Source, SourceId};
use crate::value::Affinity;

/// Where `json_each` and `json_tree` have their column `id`.
const JSON_ID: usize = 4;

/// The columns of the result that are proven to identify a row. `is_volatile` says that an expression may not keep its value.
pub(in crate::plan) fn of(select: &Select, is_volatile: bool, catalog: &Catalog) -> Option<Vec<usize>> {
    let mut key = of_select(select, is_volatile, &Bound::of(select, catalog))?;
    key.sort_unstable();
    key.dedup();
    Some(key)
}

fn of_select(select: &Select, is_volatile: bool, bound: &Bound<'_>) -> Option<Vec<usize>> {
    let block = select.arms.last()?;
    let position = |expr: &Expr| {
        let is_it = |item: &Item| {
            item.expr == *expr
                || bound.origin(expr).is_some_and(|origin| bound.origin(&item.expr) == Some(origin))
        };
        block.items.iter().position(is_it)
    };
    match (select.arms.len(), block.sources.as_slice()) {
        _ if block.compound != Compound::UnionAll || block.distinct && select.arms.len() == 1 => {
            (!is_volatile).then(|| (0..select.width()).collect())
        }
        (2.., _) => None,
        _ if block.is_aggregate() => (!is_volatile && !block.group_by.is_empty())
            .then(|| block.group_terms().iter().map(position).collect())?,
        _ if joins_only_tables(block, bound) => of_rows(block, bound),
        (_, [source]) => {
            let inner = source.select().filter(|inner| inner.arms_agree_on_all_columns())?;
            let key = of_select(inner, is_volatile, bound)?;
            key.into_iter().map(|index| position(&inner.column(source.id(), index))).collect()
        }
        _ => None,
    }
}

fn joins_only_tables(block: &Block, bound: &Bound<'_>) -> bool {
    block.sources.iter().all(|source| match source.select() {
        Some(select) => bound.is_plain(select) && joins_only_tables(&select.arms[0], bound),
        None => bound.sources.table(source.id()).is_some(),
    })
}

/// Values that tell a block's rows apart, given one row of each `determined` table. Each comes with a source of the block that it is from.
pub(in crate::plan) fn identity(
    block: &Block,
    determined: &[usize],
    bound: &Bound<'_>,
) -> Option<Vec<(SourceId, Expr)>> {
    let holder = block.sources.first().map(Source::id);
    let own = |exprs: Vec<Expr>| exprs.into_iter().map(|expr| Some((holder?, expr))).collect();
    if block.distinct {
        return own(block.items.iter().map(|item| item.expr.clone()).collect());
    } else if block.is_aggregate() {
        return own(block.group_terms());
    }
    let of_source = |source: &Source| match (&source.relation, bound.occurrence(source.id())) {
        (_, Some(at)) if determined.contains(&at) => Some(Vec::new()),
        (_, Some(at)) => {
            own(Some(id_columns(source.id(), &bound.occurrences[at].table)).filter(|id| !id.is_empty())?)
        }
        (Relation::Select(select), _) => match select.arms.as_slice() {
            [arm] if arm.values.is_empty() => identity(arm, determined, bound),
            _ => None,
        },
        (Relation::Named { arguments: Some(_), .. }, _) => own(vec![json_column(source.id(), JSON_ID)]),
        _ => None,
    };
    Some(block.sources.iter().map(of_source).collect::<Option<Vec<_>>>()?.concat())
}

/// The tables of a block of which at most one row goes with each row of `start`, itself included.
pub(in crate::plan) fn determined_by(start: usize, block: &Block, bound: &Bound<'_>) -> Vec<usize> {
    let (joined, mut known) = (bound.joined(block), vec![start]);
    loop {
        let is_next = |table: &&usize| {
            !known.contains(table) && is_determined(&bound.occurrences[**table], &known, &bound.occurrences)
        };
        let Some(&next) = joined.iter().find(is_next) else { return known };
        known.push(next);
    }
}

/// The stored tables that are linked to others, and may have many rows for one row of each of those.
pub(in crate::plan) fn joined_to_many(bound: &Bound<'_>) -> Vec<SourceId> {
    let all: Vec<usize> = (0..bound.occurrences.len()).collect();
    let is_many = |this: &&Occurrence| {
        this.table.kind == TableKind::Ordinary
            && !this.equalities.is_empty()
            && !is_determined(this, &all, &bound.occurrences)
    };
    bound.occurrences.iter().filter(is_many).map(|this| this.source).collect()
}

/// Whether `=` pins the column to one value, which has no collation or affinity to loosen the comparison.
fn is_pinned(this: &Occurrence, index: usize) -> bool {
    let is_it = |side: &Expr| matches!(side, Expr::Column(column) if column.index == index);
    let is_loose = |node: &Expr| {
        matches!(
            node,
            Expr::Apply(Operator::Collate(_) | Operator::Cast(_), _) | Expr::Scalar(_) | Expr::Call(_)
        )
    };
    let is_plain = |side: &Expr| side.free_columns().is_empty() && !side.nodes().any(is_loose);
    this.local_conditions().any(|condition| match condition {
        Expr::Apply(Operator::Compare(Comparison::Equal), sides) => {
            sides.iter().any(is_it) && sides.iter().any(is_plain)
        }
        _ => false,
    })
}

fn is_determined(this: &Occurrence, known: &[usize], occurrences: &[Occurrence]) -> bool {
    let is_fixed = |&(column, unique_under): &(usize, &str)| {
        // Values that an index keeps apart may both match under a looser collation, or once converted to numbers.
        let is_exact = |collation: &str| {
            collation.eq_ignore_ascii_case("BINARY") || collation.eq_ignore_ascii_case(unique_under)
        };
        let own = &this.table.columns[column];
        is_pinned(this, column) && is_exact(&own.collation)
            || this.equalities.iter().any(|equality| {
                let other = &occurrences[equality.other.occurrence].table.columns[equality.other.column];
                equality.column == column
                    && known.contains(&equality.other.occurrence)
                    && (is_exact(&equality.collation) || this.table.rowid == Some(column))
                    && (own.affinity == Affinity::Numeric || other.affinity != Affinity::Numeric)
            })
    };
    this.table.unique_keys().iter().any(|key| key.iter().all(is_fixed))
}

/// A whole unique key, without NULLs, of a table that determines all the others.
fn of_rows(block: &Block, bound: &Bound<'_>) -> Option<Vec<usize>> {
    let determines_all =
        |&start: &usize| determined_by(start, block, bound).len() == bound.joined(block).len();
    bound.inner(block).into_iter().filter(determines_all).find_map(|occurrence| {
        let table = &bound.occurrences[occurrence].table;
        let shown = |(column, _): (usize, &str)| {
            let origin = Some(ColumnRef { occurrence, column });
            block
                .items
                .iter()
                .position(|item| bound.origin(&item.expr) == origin && table.columns[column].not_null)
        };
        table.unique_keys().into_iter().find_map(|key| key.into_iter().map(shown).collect())
    })
}
