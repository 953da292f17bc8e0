//! Statements that are known, before they run, to write every row of a table.
//!
//! On a large table, triggers could only report "too many rows", and they make SQLite go over the
//! table twice. A wrong answer here costs a rerun or that second pass, and never a row.

use super::hints::MAX_IMAGES;
use crate::error::Result;
use crate::sqlite::{Catalog, ColumnSet, Session, Table, quote};
use crate::syntax::tokens::{self, Token};

/// An `UPDATE` or `DELETE` with no `WHERE`.
pub(super) struct WholeTableWrite<'a> {
    pub(super) table: &'a Table,
    pub(super) written: ColumnSet,
}

impl<'a> WholeTableWrite<'a> {
    pub(super) fn of(sql: &str, catalog: &'a Catalog) -> Option<Self> {
        // Every write comes by here, and most must not pay for tokens.
        if !tokens::starts_with(sql, &["UPDATE", "DELETE"])
            || sql.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"WHERE"))
        {
            return None;
        }
        let tokens = tokens::tokenize(sql)?;
        let (name, assignments) = match tokens.as_slice() {
            [_, from, name, ..] if from.is("FROM") => (name.name()?, None),
            [_, name, set, rest @ ..] if set.is("SET") => (name.name()?, Some(rest)),
            _ => return None,
        };
        let table = catalog.table(&name)?;
        let assigned = |assignments: &[Token]| {
            let targets = tokens::split_commas(assignments)
                .flat_map(|assignment| assignment.iter().take_while(|token| !token.is("=")));
            ColumnSet::of(table.columns_named_in(targets))
        };
        Some(Self { table, written: assignments.map_or(ColumnSet::ALL, assigned) })
    }

    pub(super) fn overflows(&self, session: &Session) -> Result<bool> {
        let sql = format!("SELECT 1 FROM main.{} LIMIT 1 OFFSET {MAX_IMAGES}", quote(&self.table.name));
        Ok(session.prepare_cached(&sql)?.exists(())?)
    }
}
