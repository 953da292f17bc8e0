//! Notices writes to the tables in which virtual tables store their data.
//!
//! A trigger on one would make full-text indexes re-enter themselves, so the update hook is used.
//! That is silent for `WITHOUT ROWID` tables and for `DELETE` without `WHERE`. Such writes still
//! count in `total_changes`, and when the two counts differ, all these tables count as changed.
//!
//! An FTS5 index writes a row of its storage for each of its own, under the same rowid. Those are hints by row,
//! and the leaves that it writes have their terms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::OptionalExtension;
use rusqlite::config::DbConfig;

use super::hints::{Hints, MAX_IMAGES};
use super::postings::{IndexChange, MAX_LEAF_BYTES};
use crate::error::Result;
use crate::sqlite::{FullText, Leaves, Session, Storage, Table, TableKind, quote};

/// A leaf is about as large as a page.
const MAX_LEAVES: usize = MAX_LEAF_BYTES / 4096;

#[derive(Debug, Default)]
pub(super) struct Shadows {
    is_watching: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Whether each watched table has been written to.
    tables: BTreeMap<Arc<str>, bool>,
    indexes: Vec<WatchedIndex>,
    /// Whether [`Self::steady_plans`] has changed the connection's setting.
    has_steadied: bool,
    /// What `total_changes` is if the hook has heard of every write.
    expected: u64,
}

/// An FTS5 index, and what has been written to its storage.
#[derive(Debug)]
struct WatchedIndex {
    table: Arc<Table>,
    rowids: Vec<i64>,
    leaves: BTreeSet<i64>,
}

impl Shadows {
    /// The update hook calls this for each row that is written.
    pub(super) fn hear(&self, table: &str, rowid: i64) {
        if !self.is_watching() {
            return;
        }
        let state = &mut *self.state.lock();
        state.expected += 1;
        state.indexes.iter_mut().for_each(|index| index.hear(table, rowid));
        if let Some(written) = state.tables.get_mut(table) {
            *written = true;
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        self.is_watching.load(Relaxed)
    }

    /// Has the virtual tables write out what they hold in memory, and adds the changed rows of indexes with their terms.
    pub(super) fn flush(&self, session: &Session) -> Result<Hints> {
        let mut hints = Hints::default();
        let is_needed = |state: &State| {
            !state.tables.is_empty() || state.indexes.iter().any(|index| !index.rowids.is_empty())
        };
        if self.is_watching() && is_needed(&self.state.lock()) {
            session.run("SAVEPOINT _livelite")?;
            session.run("RELEASE _livelite")?;
            for index in &mut self.state.lock().indexes {
                let leaves = index.read_leaves(session);
                index.hint(leaves, &mut hints);
            }
        }
        Ok(hints)
    }

    /// Watches these tables: besides the others, or `only` these.
    pub(super) fn watch<'a>(
        &self,
        session: &Session,
        tables: impl Iterator<Item = &'a Arc<Table>>,
        only: bool,
    ) {
        let mut state = self.state.lock();
        if only {
            (state.tables, state.indexes) = Default::default();
        }
        for table in tables {
            if table.full_text.is_some() {
                state.indexes.retain(|known| known.table.name != table.name);
                state.indexes.push(WatchedIndex {
                    table: table.clone(),
                    rowids: Vec::new(),
                    leaves: BTreeSet::new(),
                });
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
        for index in &mut state.indexes {
            // Their terms may not have been written out yet.
            index.hint(None, hints);
        }
    }
}

impl WatchedIndex {
    fn hear(&mut self, table: &str, rowid: i64) {
        match self.table.full_text.as_ref().and_then(|index| index.storage(table)) {
            // One more than hints can hold makes them give up.
            Some(Storage::Rows | Storage::Text)
                if self.rowids.len() <= MAX_IMAGES && self.rowids.last() != Some(&rowid) =>
            {
                self.rowids.push(rowid)
            }
            Some(Storage::Leaves) if FullText::is_leaf(rowid) && self.leaves.len() <= MAX_LEAVES => {
                _ = self.leaves.insert(rowid)
            }
            _ => {}
        }
    }

    /// Those of the written leaves that are still there, unless they are too many.
    fn read_leaves(&self, session: &Session) -> Option<Leaves> {
        (!self.rowids.is_empty() && self.leaves.len() <= MAX_LEAVES).then_some(())?;
        let sql = format!(
            "SELECT block FROM main.{} WHERE id = ?",
            quote(&self.table.full_text.as_ref()?.table_of(Storage::Leaves))
        );
        let (mut read, mut leaves) = (session.prepare_cached(&sql).ok()?, Leaves::new());
        for &id in &self.leaves {
            let leaf = read.query_row([id], |row| row.get(0)).optional().ok()?;
            leaves.extend(leaf.map(|leaf| (id, leaf)));
        }
        Some(leaves)
    }

    fn hint(&mut self, written: Option<Leaves>, hints: &mut Hints) {
        let (rowids, leaves) =
            (std::mem::take(&mut self.rowids), written.map(|written| [Leaves::new(), written]));
        self.leaves.clear();
        IndexChange { rowids, has_all_rowids: true, leaves }.hint(&self.table, hints);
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
