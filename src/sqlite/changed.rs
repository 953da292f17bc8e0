//! What a change of the schema has touched, so that other queries are left alone.

use ahash::HashSet;

use super::catalog::{Catalog, Object};
use super::table::Table;
use crate::syntax::tokens;

/// Names of tables and views, in lower case.
#[derive(Debug, Default)]
pub(crate) struct Redefined(HashSet<String>);

impl Redefined {
    /// `named` has the tables that statements are known to have named, which may have ended up as they were.
    pub(crate) fn between(old: &Catalog, new: &Catalog, named: HashSet<String>) -> Self {
        Self::counting(old, new, named, |_| true)
    }

    /// The same without the tables of which only indexes have changed. With `has_written`, a unique index counts after all,
    /// since it may have had a `REPLACE` delete rows unseen.
    pub(crate) fn beyond_indexes(
        old: &Catalog,
        new: &Catalog,
        named: HashSet<String>,
        has_written: bool,
    ) -> Self {
        Self::counting(old, new, named, |object| {
            let words = tokens::tokenize(&object.sql).unwrap_or_default();
            !words.get(1).is_some_and(|word| word.is("INDEX") || word.is("UNIQUE") && !has_written)
        })
    }

    fn counting(
        old: &Catalog,
        new: &Catalog,
        named: HashSet<String>,
        counts: impl Fn(&Object) -> bool,
    ) -> Self {
        let (mut names, objects) =
            (Self(named), unmatched(old, new).chain(unmatched(new, old)).map(|(_, object)| object));
        names.0.extend(objects.filter(|object| counts(object)).map(|object| object.table.clone()));
        // DROP TABLE cascades, and fires no trigger as it does.
        let actions = || old.actions.iter().chain(&new.actions);
        while let Some(action) =
            actions().find(|action| names.has(&action.parent) && !names.has(&action.child))
        {
            names.0.insert(action.child.to_ascii_lowercase());
        }
        // These follow from other tables' definitions.
        let derived =
            |table: &Table| (table.kind, table.foreign, table.can_stop_midway, table.has_temp_trigger);
        let differs = |table: &&std::sync::Arc<Table>| {
            old.table(&table.name).is_none_or(|was| derived(was) != derived(table))
        };
        names.0.extend(new.tables().filter(differs).map(|table| table.name.to_ascii_lowercase()));
        while let Some((view, _)) =
            new.views.iter().find(|(view, sql)| !names.has(view) && names.occurs_in(sql))
        {
            names.0.insert(view.clone());
        }
        names
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains(&name.to_ascii_lowercase())
    }

    pub(crate) fn occurs_in(&self, sql: &str) -> bool {
        tokens::tokenize(sql)
            .is_none_or(|tokens| tokens.iter().filter_map(|token| token.name()).any(|name| self.has(&name)))
    }
}

/// The fewest statements that can have turned one schema into the other. If more were run, some left no trace,
/// such as a `VACUUM`, or dropping a trigger and creating it again.
pub(crate) fn fewest_statements(old: &Catalog, new: &Catalog) -> i64 {
    let is_kept = |(key, _): &(&(bool, String), &Object)| {
        old.objects.contains_key(*key) && new.objects.contains_key(*key)
    };
    let added = unmatched(new, old).filter(|entry| !is_kept(entry) && !entry.1.sql.is_empty()).count() as i64;
    // One statement can drop or rename many objects.
    if unmatched(old, new).all(|entry| is_kept(&entry)) {
        added + i64::from(unmatched(old, new).next().is_some())
    } else {
        1
    }
}

/// The objects of one schema that the other lacks, or defines otherwise.
fn unmatched<'a>(
    one: &'a Catalog,
    other: &'a Catalog,
) -> impl Iterator<Item = (&'a (bool, String), &'a Object)> {
    one.objects.iter().filter(|(key, object)| other.objects.get(*key) != Some(object))
}
