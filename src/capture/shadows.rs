//! Notices writes to the tables in which virtual tables store their data.
//!
//! A trigger on one would make full-text indexes re-enter themselves, so the update hook is used.
//! That is silent for `WITHOUT ROWID` tables and for `DELETE` without `WHERE`. Such writes still
//! count in `total_changes`, and when the two counts differ, all these tables count as changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::hooks::Action;

use crate::error::Result;
use crate::sqlite::Session;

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
        let hear = move |_: Action, _: &str, table: &str, _: i64| {
            let mut state = this.state.lock();
            state.expected += 1;
            state.tables.get_mut(table).into_iter().for_each(|written| *written = true);
        };
        self.is_hooked.store(self.is_watching(), Relaxed);
        Ok(session.update_hook(self.is_watching().then_some(hear))?)
    }

    pub(super) fn is_watching(&self) -> bool {
        self.is_watching.load(Relaxed)
    }

    /// Watches these tables: besides the others, or `only` these.
    pub(super) fn watch<'a>(
        &self,
        session: &Session,
        tables: impl Iterator<Item = &'a Arc<str>>,
        only: bool,
    ) {
        let mut state = self.state.lock();
        if only {
            state.tables.clear();
        }
        state.tables.extend(tables.map(|table| (table.clone(), false)));
        state.expected = session.total_changes();
        self.is_watching.store(!state.tables.is_empty(), Relaxed);
    }

    /// The tables that may have been written to since the last call.
    pub(super) fn take(&self, session: &Session) -> Vec<Arc<str>> {
        if !self.is_watching() {
            return Vec::new();
        }
        let mut state = self.state.lock();
        let missed =
            std::mem::replace(&mut state.expected, session.total_changes()) != session.total_changes();
        state
            .tables
            .iter_mut()
            .filter_map(|(table, written)| (std::mem::take(written) || missed).then(|| table.clone()))
            .collect()
    }
}
