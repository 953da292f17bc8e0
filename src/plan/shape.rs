//! A query's analysed shape, checked against SQLite before anything relies on it.

use super::bind::{Binder, Bound, Occurrence};
use super::dependencies::{self, Dependencies};
use super::parse::{UNUSUAL, parse};
use super::syntax::{Reason, Select, Writer};
use super::{flatten, groups, keys};
use crate::sqlite::{Catalog, Session};
use crate::syntax::tokens::Token;

pub(super) struct Shape {
    pub(super) select: Select,
    pub(super) bound: Bound,
    pub(super) occurrences: Vec<Occurrence>,
    /// Why it can be routed, but not patched.
    pub(super) obstacle: Option<Reason>,
}

impl Shape {
    pub(super) fn of(
        tokens: &[Token],
        width: usize,
        dependencies: &Dependencies,
        session: &Session,
        catalog: &Catalog,
    ) -> Result<Self, Reason> {
        if dependencies.accesses.functions.iter().any(|name| catalog.overloads(name).is_empty()) {
            return Err("it calls a function that was not registered through on_connect".into());
        } else if !catalog.is_utf8 {
            return Err("the database is stored as UTF-16".into());
        }
        let parsed = parse(tokens, catalog)?;
        // Written out again, it must be valid and read the same columns, or it was cut wrongly.
        let (_, accesses, _) =
            dependencies::trace(session, &Writer::default().select(&parsed).sql).map_err(|_| UNUSUAL)?;
        let read: ahash::HashSet<_> = accesses.columns.iter().collect();
        let mut expected = dependencies
            .accesses
            .columns
            .iter()
            .filter(|(_, table, column)| !column.is_empty() && catalog.table(table).is_some());
        if parsed.arms[0].items.len() != width || expected.any(|column| !read.contains(column)) {
            return Err(UNUSUAL.into());
        }

        let mut select = flatten::unwrap(&parsed).unwrap_or(parsed);
        let unsorted = flatten::hoist_order(&mut select, catalog).err();
        let mut binder = Binder { session, catalog, occurrences: Vec::new() };
        let bound = binder.select(&select, None)?;
        let occurrences = binder.occurrences;
        if dependencies
            .tables
            .keys()
            .any(|name| !occurrences.iter().any(|occurrence| occurrence.table.name == *name))
        {
            return Err(UNUSUAL.into());
        }
        let obstacle = bound
            .opaque
            .or(bound.windowed.then_some("it has a window function"))
            .map(Into::into)
            .or(unsorted);
        Ok(Self { select, bound, occurrences, obstacle })
    }

    pub(super) fn is_grouped(&self) -> bool {
        self.bound.aggregate || self.select.arms[0].distinct
    }

    /// The columns that are proven to identify a row.
    pub(super) fn key(&self) -> Option<Vec<usize>> {
        let mut key = match self.select.arms.len() {
            1 if self.is_grouped() => groups::key(self)?,
            1 if self.bound.opaque.is_none() => keys::of_rows(&self.bound, &self.occurrences)?,
            _ => return None,
        };
        key.sort_unstable();
        key.dedup();
        Some(key)
    }
}
