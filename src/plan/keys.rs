//! Proofs that result columns identify a row.

use super::bind::{Bound, ColumnRef, Occurrence, free_columns};
use crate::sqlite::Affinity;
use crate::syntax::{Block, Comparison, Expr, Operator};

/// The tables of a block of which at most one row goes with each row of `start`, itself included.
pub(super) fn determined_by(start: usize, block: &Block, bound: &Bound<'_>) -> Vec<usize> {
    let (joined, mut known) = (bound.joined(block), vec![start]);
    loop {
        let is_next = |table: &&usize| {
            !known.contains(table) && is_determined(&bound.occurrences[**table], &known, &bound.occurrences)
        };
        let Some(&next) = joined.iter().find(is_next) else { return known };
        known.push(next);
    }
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
    let is_plain = |side: &Expr| free_columns(side).is_empty() && !side.nodes().any(is_loose);
    this.conditions.iter().any(|condition| match condition {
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
pub(super) fn of_rows(block: &Block, bound: &Bound<'_>) -> Option<Vec<usize>> {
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
