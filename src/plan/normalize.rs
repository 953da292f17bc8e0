//! A query's analysed shape, checked against SQLite before anything relies on it.

use super::bind::Bound;
use super::dependencies::Dependencies;
use super::functions::{has_window, is_aggregate};
use super::reason::{Reason, UNUSUAL};
use super::sources::Sources;
use super::{Route, confirm, flatten, groups, keys, resolve, routes};
use crate::sqlite::{Catalog, Program, Session};
use crate::syntax::{Block, Select, Writer};

/// A resolved query, rewritten for planning.
pub(super) struct Normalized {
    select: Select,
    /// Why the order of its rows is not known.
    unsorted: Option<Reason>,
}

pub(super) struct Shape<'a> {
    pub(super) select: &'a Select,
    pub(super) bound: Bound<'a>,
    /// One for each occurrence.
    pub(super) routes: Vec<Option<Route>>,
    /// Why it can be routed, but not patched.
    pub(super) obstacle: Option<Reason>,
}

impl Normalized {
    pub(super) fn of(
        sql: &str,
        width: usize,
        program: &Program,
        session: &Session,
        catalog: &Catalog,
    ) -> Result<Self, Reason> {
        if program.accesses.functions.iter().any(|name| catalog.overloads(name).is_empty()) {
            return Err("it calls a function that was not registered through on_connect".into());
        } else if !catalog.is_utf8 {
            return Err("the database is stored as UTF-16".into());
        }
        let resolved = resolve::resolve(&confirm::query(sql, program, session)?, session, catalog)?;
        // Written out again, it must be valid and read the same columns, or a name was resolved wrongly.
        let ours = Program::of(session, &Writer::default().statement(&resolved)).map_err(|_| UNUSUAL)?;
        let read: ahash::HashSet<_> =
            ours.accesses.columns.iter().map(|(_, table, column)| (table, column)).collect();
        let mut expected = program
            .accesses
            .columns
            .iter()
            .filter(|(_, table, column)| !column.is_empty() && catalog.table(table).is_some());
        if resolved.arms[0].items.len() != width
            || expected.any(|(_, table, column)| !read.contains(&(table, column)))
        {
            return Err(UNUSUAL.into());
        }
        let mut select = flatten::unwrap(&resolved).unwrap_or(resolved);
        let unsorted = flatten::hoist_order(&mut select, catalog).err();
        Ok(Self { select, unsorted })
    }

    pub(super) fn shape<'a>(
        &'a self,
        dependencies: &Dependencies,
        session: &Session,
        catalog: &'a Catalog,
    ) -> Result<Shape<'a>, Reason> {
        let select = &self.select;
        let bound = Bound::of(select, Sources::of(select, catalog))?;
        let is_found = |name: &std::sync::Arc<str>| {
            bound.occurrences.iter().any(|occurrence| occurrence.table.name == *name)
        };
        if !dependencies.tables.keys().all(is_found) {
            return Err(UNUSUAL.into());
        }
        let obstacle = match select.arms.as_slice() {
            [block] => opaque(block, &bound).or(has_window(select).then_some("it has a window function")),
            _ => Some("it has UNION, INTERSECT or EXCEPT"),
        };
        let routes = bound.occurrences.iter().map(|occurrence| routes::route(occurrence, session)).collect();
        Ok(Shape { select, bound, routes, obstacle: obstacle.map(Into::into).or(self.unsorted.clone()) })
    }
}

/// Why a block's rows are not just combinations of its tables' rows.
fn opaque(block: &Block, bound: &Bound<'_>) -> Option<&'static str> {
    block.sources.iter().find_map(|source| match source.select() {
        Some(select) if bound.is_plain(select) => opaque(&select.arms[0], bound),
        Some(_) => Some(
            "it filters or joins a view or subquery that has a LIMIT, an aggregate, DISTINCT, a window function or a \
             UNION; a correlated subquery can be patched",
        ),
        None => bound.sources.table(source.id()).is_none().then_some("it selects from a table-valued function"),
    })
}

impl Shape<'_> {
    pub(super) fn block(&self) -> &Block {
        &self.select.arms[0]
    }

    pub(super) fn is_grouped(&self) -> bool {
        is_aggregate(self.block(), self.bound.sources.catalog) || self.block().distinct
    }

    /// The columns that are proven to identify a row.
    pub(super) fn key(&self) -> Option<Vec<usize>> {
        let mut key = match self.select.arms.len() {
            1 if self.is_grouped() => groups::key(self)?,
            1 if opaque(self.block(), &self.bound).is_none() => keys::of_rows(self.block(), &self.bound)?,
            _ => return None,
        };
        key.sort_unstable();
        key.dedup();
        Some(key)
    }
}
