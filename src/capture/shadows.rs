//! Notices writes to the tables in which virtual tables store their data.
//!
//! A trigger on one would make full-text indexes re-enter themselves, so the update hook is used.
//! That is silent for `WITHOUT ROWID` tables and for `DELETE` without `WHERE`. Such writes still
//! count in `total_changes`, and when the two counts differ, all these tables count as changed.
//!
//! An FTS5 index writes a row of its `_docsize` for each of its own, under the same rowid. Those are hints by row.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::hooks::Action;

use super::hints::Hints;
use crate::error::Result;
use crate::sqlite::{ColumnSet, Session, Table, TableKind};
use crate::value::Value;

#[derive(Debug, Default)]
pub(super) struct Shadows {
    is_watching: AtomicBool,
    is_hooked: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Whether each watched table has been written to.
    tables: BTreeMap<Arc<str>, bool>,
    /// The watched indexes, by the names of their `_docsize` and `_content`, each with the column of its rowid.
    indexes: BTreeMap<String, (Arc<str>, Arc<[usize]>)>,
    rows: Hints,
    /// Whether [`Self::steady_plans`] has changed the connection's setting.
    has_steadied: bool,
    /// What `total_changes` is if the hook has heard of every write.
    expected: u64,
}

impl Shadows {
    /// The hook costs every write, so it is set only while a table is watched. `is_new` is for a new connection.
    pub(super) fn set_hook(self: &Arc<Self>, session: &mut Session, is_new: bool) -> Result<()> {
        if !is_new && self.is_hooked.load(Relaxed) == self.is_watching() {
            return Ok(());
        }
        let this = self.clone();
        let hear = move |_: Action, _: &str, table: &str, rowid: i64| {
            let state = &mut *this.state.lock();
            state.expected += 1;
            if let Some((index, columns)) = state.indexes.get(table) {
                state.rows.table(index, columns).push(ColumnSet::ALL, [Value::Integer(rowid)].into_iter());
            }
            state.tables.get_mut(table).into_iter().for_each(|written| *written = true);
        };
        self.is_hooked.store(self.is_watching(), Relaxed);
        Ok(session.update_hook(self.is_watching().then_some(hear))?)
    }

    pub(super) fn is_watching(&self) -> bool {
        self.is_watching.load(Relaxed)
    }

    /// Whether some storage is watched as a whole, and so has to be written out before the hints are taken.
    pub(super) fn needs_flush(&self) -> bool {
        self.is_watching() && !self.state.lock().tables.is_empty()
    }

    /// Watches these tables: besides the others, or `only` these.
    pub(super) fn watch<'a>(&self, session: &Session, tables: impl Iterator<Item = &'a Table>, only: bool) {
        let mut state = self.state.lock();
        if only {
            (state.tables, state.indexes) = Default::default();
        }
        for table in tables {
            if table.is_full_text {
                let index = (table.name.clone(), table.id.as_slice().into());
                state.indexes.extend(
                    [table.row_store(), format!("{}_content", table.name)].map(|name| (name, index.clone())),
                );
            } else if table.kind == TableKind::Shadow {
                state.tables.insert(table.name.clone(), false);
            }
        }
        state.expected = session.total_changes();
        state.steady_plans(session);
        self.is_watching.store(!state.tables.is_empty() || !state.indexes.is_empty(), Relaxed);
    }

    /// Adds what may have been written since the last call.
    pub(super) fn take(&self, session: &Session, hints: &mut Hints) {
        let mut state = self.state.lock();
        let missed =
            std::mem::replace(&mut state.expected, session.total_changes()) != session.total_changes();
        state
            .tables
            .iter_mut()
            .filter_map(|(table, written)| (std::mem::take(written) || missed).then_some(table))
            .for_each(|table| hints.touch(table));
        hints.absorb(&std::mem::take(&mut state.rows));
        // The hook can be set only between transactions.
        state
            .indexes
            .values()
            .filter(|_| !self.is_hooked.load(Relaxed))
            .for_each(|(index, _)| hints.touch(index));
    }
}

impl State {
    /// SQLite can prepare FTS5's own statement anew for each term and segment, as it sees their numbers, which
    /// doubles the cost of a match. So while an index is watched, the writer plans without looking at parameters.
    fn steady_plans(&mut self, session: &Session) {
        let (is_needed, setting) = (!self.indexes.is_empty(), DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG);
        if is_needed != session.db_config(setting).unwrap_or(is_needed) && (is_needed || self.has_steadied) {
            self.has_steadied = session.set_db_config(setting, is_needed).unwrap_or(false);
        }
    }
}
