//! Proofs that result columns identify a row.

use super::bind::{Bound, Occurrence};
use super::scope::ColumnRef;
use crate::sqlite::Affinity;

/// The members of which at most one row goes with each row of `start`, itself included.
pub(super) fn determined_by(start: usize, bound: &Bound, occurrences: &[Occurrence]) -> Vec<usize> {
    let mut known = vec![start];
    loop {
        let is_next = |member: &usize| {
            !known.contains(member) && is_determined(&occurrences[*member], &known, occurrences)
        };
        let Some(next) = bound.members.iter().map(|(member, _)| *member).find(is_next) else { return known };
        known.push(next);
    }
}

fn is_determined(this: &Occurrence, known: &[usize], occurrences: &[Occurrence]) -> bool {
    let is_fixed = |&(column, unique_under): &(usize, &str)| {
        // Values that an index keeps apart may both match under a looser collation, or once converted to numbers.
        let is_exact = |collation: &str| {
            collation.eq_ignore_ascii_case("BINARY") || collation.eq_ignore_ascii_case(unique_under)
        };
        let own = &this.table.columns[column];
        this.pinned.contains(&column) && is_exact(&own.collation)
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
pub(super) fn of_rows(bound: &Bound, occurrences: &[Occurrence]) -> Option<Vec<usize>> {
    let mut tables = bound
        .inner
        .iter()
        .filter(|&&start| determined_by(start, bound, occurrences).len() == bound.members.len());
    tables.find_map(|&occurrence| {
        let table = &occurrences[occurrence].table;
        let shown = |(column, _): (usize, &str)| {
            let origin = Some(ColumnRef { occurrence, column });
            bound.outputs.iter().position(|output| output.origin == origin && table.columns[column].not_null)
        };
        table.unique_keys().into_iter().find_map(|key| key.into_iter().map(shown).collect())
    })
}
