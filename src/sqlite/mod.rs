//! What every stage needs from SQLite: a guarded connection, and the schema.

mod catalog;
mod changed;
pub(crate) mod clock;
mod conflicts;
mod counters;
mod foreign_keys;
mod full_text;
mod functions;
mod guard;
mod held;
mod lending;
mod meter;
mod modules;
mod owners;
mod program;
mod session;
mod table;
mod unread;
mod varint;

pub(crate) use catalog::{Catalog, Trigger};
pub(crate) use changed::{Redefined, fewest_statements};
#[cfg(feature = "dispatch")]
pub(crate) use counters::Counters;
pub(crate) use foreign_keys::cascade;
pub use full_text::search::search_query;
#[cfg(feature = "dispatch")]
pub(crate) use full_text::search::{MAX_SEARCH_WORDS, search_words};
pub(crate) use full_text::{FullText, Leaves, SoughtTerms, Storage};
pub(crate) use functions::supply as supply_functions;
pub(crate) use guard::{Accesses, Policy, Seen};
pub(crate) use lending::Lendable;
pub(crate) use meter::Allowance;
pub(crate) use program::Program;
pub(crate) use session::{Session, bind};
pub(crate) use table::{Column, ColumnSet, Conflicts, ROWID_NAMES, Table, TableKind};
pub(crate) use varint::varint;

pub(crate) use crate::syntax::quote;

/// What starts the name of everything that livelite adds to a database or a connection.
pub(crate) const PREFIX: &str = "_livelite";

/// Whether a name belongs to SQLite or to livelite, and not to the user.
pub(crate) fn is_internal(name: &str) -> bool {
    let starts_with =
        |prefix: &str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    starts_with("sqlite_") || starts_with(PREFIX)
}

/// What starts the names of the tables and triggers of sync.
pub(crate) const SYNC_PREFIX: &str = "_livelite_sync_";

/// Whether queries on a table of this name are patched. Of livelite's own tables, that is so for those that sync subscribes to.
fn is_watchable(name: &str) -> bool {
    let of_sync =
        ["_livelite_sync_devices", "_livelite_sync_refusals", "_livelite_pending", "_livelite_refused"];
    !is_internal(name) || of_sync.contains(&name)
}

/// Joins SQL fragments.
pub(crate) fn join(parts: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let mut joined = String::new();
    for (index, part) in parts.into_iter().enumerate() {
        joined.push_str(if index == 0 { "" } else { separator });
        joined.push_str(part.as_ref());
    }
    joined
}
