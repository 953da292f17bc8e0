//! Other processes' changes to tables that are not tracked, for the change feed: the rows where the WAL tells them,
//! and otherwise a schema event, which means "read this table again".

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use web_time::SystemTime;

use super::change::{Change, ChangeKind};
use crate::value::{Header, Row, Value};

/// What one look has found.
pub(super) struct OutsideChanges<'a> {
    /// The columns of each table that is not tracked.
    untracked: &'a BTreeMap<Arc<str>, Arc<Header>>,
    limit: usize,
    rows: Vec<Change>,
    /// The tables that have changed in rows that cannot be told.
    unknown: BTreeSet<Arc<str>>,
}

fn change(table: &Arc<str>, kind: ChangeKind, before: Option<Row>, after: Option<Row>) -> Change {
    Change { seq: 0, time: SystemTime::now(), table: table.clone(), kind, before, after }
}

impl<'a> OutsideChanges<'a> {
    pub(super) fn new(untracked: &'a BTreeMap<Arc<str>, Arc<Header>>, limit: usize) -> Self {
        Self { untracked, limit, rows: Vec::new(), unknown: BTreeSet::new() }
    }

    pub(super) fn wants_any(&self) -> bool {
        !self.untracked.is_empty()
    }

    pub(super) fn wants(&self, table: &str) -> bool {
        self.untracked.contains_key(table) && !self.unknown.contains(table)
    }

    /// The values are those of the columns that `SELECT *` shows.
    pub(super) fn add(&mut self, table: &Arc<str>, before: Option<Vec<Value>>, after: Option<Vec<Value>>) {
        let Some(header) = self.untracked.get(table).filter(|_| self.rows.len() < self.limit) else {
            return self.give_up(table);
        };
        let kind = match (&before, &after) {
            (None, _) => ChangeKind::Insert,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Update,
        };
        let [before, after] = [before, after].map(|values| Some(Row::new(header, values?)));
        self.rows.push(change(table, kind, before, after));
    }

    pub(super) fn give_up(&mut self, table: &Arc<str>) {
        self.unknown.insert(table.clone());
    }

    /// Forgets the rows so far, and gives up each table that `may_have_changed`.
    pub(super) fn give_up_all(&mut self, may_have_changed: impl Fn(&str) -> bool) {
        self.rows.clear();
        self.unknown.extend(self.untracked.keys().filter(|table| may_have_changed(table)).cloned());
    }

    /// The changes have no numbers yet.
    pub(super) fn finish(mut self) -> Vec<Change> {
        self.rows.retain(|change| !self.unknown.contains(&change.table));
        self.rows.extend(self.unknown.iter().map(|table| change(table, ChangeKind::Schema, None, None)));
        self.rows
    }
}
