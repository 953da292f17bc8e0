//! What can still be told of tracking once some of its tables are gone.
//!
//! Migration tools drop the tables that they do not know, and leave the triggers that write to them.
//! Every write to a tracked table then fails, until the tables are made anew.

use std::collections::BTreeMap;

use super::format::{DEFAULT_LOG_ROWS, Registered, Standing};
use crate::sqlite::{Catalog, Trigger};
use crate::syntax::tokens::{self, Token};

pub(super) const DROPPED: &str = "another program has dropped livelite's tables, so every write to it fails";

/// The layout that a stored trigger of ours belongs to.
pub(super) fn layout_of(trigger: &Trigger) -> Option<i64> {
    trigger.name.strip_prefix("_livelite_").filter(|_| !trigger.temporary)?.split_once('_')?.0.parse().ok()
}

/// The tables that have triggers of ours. `known` is what this process knew before, if it was running.
pub(super) fn tables(
    catalog: &Catalog,
    known: &BTreeMap<String, Registered>,
) -> BTreeMap<String, Registered> {
    let mut found = BTreeMap::new();
    for trigger in &catalog.triggers {
        let (Some(layout), Some(table)) = (layout_of(trigger), catalog.table(&trigger.table)) else {
            continue;
        };
        found.entry(table.name.to_ascii_lowercase()).or_insert_with_key(|key| {
            // A column that the triggers do not log may be new, or may be a secret that was excluded.
            let logged = logged_names(catalog, layout);
            let is_logged = |name: &String| logged.iter().any(|token| token.names(name));
            let from_triggers =
                table.columns.iter().map(|column| (column.name.clone(), is_logged(&column.name)));
            let columns =
                known.get(key).map_or_else(|| from_triggers.collect(), |known| known.columns.clone());
            let (name, standing) = (table.name.to_string(), Standing::Stale(DROPPED, true));
            Registered { layout, name, definition: String::new(), columns, standing }
        });
    }
    found
}

/// The names in the `VALUES` of a layout's triggers.
fn logged_names(catalog: &Catalog, layout: i64) -> Vec<Token> {
    let own = catalog.triggers.iter().filter(|trigger| layout_of(trigger) == Some(layout));
    let tokens: Vec<Token> = own.flat_map(|trigger| tokens::tokenize(&trigger.sql)).flatten().collect();
    let lists = tokens
        .split(|token| token.is(";"))
        .filter_map(|statement| statement.split(|token| token.is("VALUES")).nth(1));
    lists
        .flat_map(|list| list.windows(2))
        .filter(|pair| pair[0].is("."))
        .map(|pair| pair[1].clone())
        .collect()
}

/// The bound on the log, as the triggers that trim it have it.
pub(super) fn log_rows(catalog: &Catalog) -> u64 {
    let bound = |trigger: &Trigger| {
        trigger.sql.rsplit_once("FROM _livelite_log) - ")?.1.split_once(')')?.0.parse().ok()
    };
    catalog
        .triggers
        .iter()
        .filter(|trigger| layout_of(trigger).is_some())
        .find_map(bound)
        .unwrap_or(DEFAULT_LOG_ROWS)
}
