//! Our own inserts into watched tables that have rowids.
//!
//! Any trigger on an insert makes SQLite keep a statement journal, which doubles the cost of a bulk insert. So the
//! update hook notes the new rowids, and the rows are read when the hints are collected. A row that has been changed
//! again by then has left its hints in the triggers.
//!
//! The hook is silent about the *victims* that `REPLACE` deletes. A table gets a trigger that looks for victims as soon
//! as anything may replace its rows: its definition, a trigger of the user's, or a statement. Until a commit has
//! confirmed that trigger, a rollback may have taken it away. Inserts without it make the whole table count as changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::hints::{Hints, MAX_IMAGES};
use crate::error::Result;
use crate::sqlite::{ColumnSet, Session, Table, join, quote};
use crate::syntax::targets::{insert_targets, says_replace};

/// What a rowid that SQLite is yet to choose reads as. No victim is looked for under it, which
/// spares most inserts a search. The rare row that really has it makes its whole table dirty.
pub(super) const UNCHOSEN_ROWID: i64 = -1;

#[derive(Debug, Default)]
pub(super) struct Inserts {
    tables: BTreeMap<Arc<str>, Watched>,
    /// The tables that have new rows, or whose trigger is unconfirmed.
    pending: Vec<Arc<str>>,
    /// The tables that have needed their trigger. They get it at once when they are watched anew.
    replaced: BTreeSet<Arc<str>>,
}

#[derive(Debug)]
struct Watched {
    table: Arc<str>,
    columns: Arc<[usize]>,
    /// It reads those columns, from one rowid to another.
    select: String,
    trigger: VictimTrigger,
    victims: Victims,
    /// The first and the last of each run of new rowids.
    runs: Vec<(i64, i64)>,
    count: usize,
    is_pending: bool,
}

#[derive(Debug)]
pub(super) struct VictimTrigger {
    pub(super) name: String,
    pub(super) create: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Victims {
    Impossible,
    Unconfirmed,
    Reported,
}

impl Inserts {
    /// `may_replace` says that the schema lets any insert have victims.
    pub(super) fn watch(
        &mut self,
        session: &Session,
        table: &Table,
        columns: &Arc<[usize]>,
        trigger: VictimTrigger,
        may_replace: bool,
    ) -> Result<()> {
        let Some(rowid) = table.rowid else { return Ok(()) };
        let victims = if may_replace || self.replaced.contains(&table.name) {
            session.execute_batch(&trigger.create)?;
            Victims::Reported
        } else {
            Victims::Impossible
        };
        let select = format!(
            "SELECT {} FROM main.{} AS new WHERE {} BETWEEN ? AND ?",
            join(columns.iter().map(|&column| table.qualified("new", column)), ", "),
            quote(&table.name),
            table.qualified("new", rowid),
        );
        let watched = Watched {
            table: table.name.clone(),
            columns: columns.clone(),
            select,
            trigger,
            victims,
            runs: Vec::new(),
            count: 0,
            is_pending: false,
        };
        self.tables.insert(table.name.clone(), watched);
        Ok(())
    }

    /// Stops watching a table. The caller drops its triggers.
    pub(super) fn forget(&mut self, table: &str, hints: &mut Hints) {
        if let Some(watched) = self.tables.remove(table).filter(|watched| watched.count > 0) {
            hints.touch(&watched.table);
        }
    }

    pub(super) fn hear(&mut self, table: &str, rowid: i64) {
        let Some(watched) = self.tables.get_mut(table) else { return };
        watched.count += 1;
        match watched.runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(rowid) => *last = rowid,
            _ if watched.count <= MAX_IMAGES => watched.runs.push((rowid, rowid)),
            _ => {}
        }
        watched.note_pending(&mut self.pending);
    }

    /// Notes that a statement with this text may have run already.
    pub(super) fn note_statement(&mut self, sql: &str) {
        self.note_victims(replaced_by(sql));
    }

    /// Notes that the inserts so far into the tables that are meant may have had victims.
    pub(super) fn note_victims(&mut self, is_meant: impl Fn(&str) -> bool) {
        for watched in self.tables.values_mut().filter(|watched| is_meant(&watched.table)) {
            watched.require_trigger(&mut self.pending);
        }
    }

    /// Gives their trigger to the tables that are meant, before anything replaces their rows.
    pub(super) fn expect_victims(
        &mut self,
        session: &Session,
        is_meant: impl Fn(&str) -> bool,
        hints: &mut Hints,
    ) -> Result<()> {
        let lacking = self.tables.values_mut().filter(|watched| watched.victims != Victims::Reported);
        for watched in lacking.filter(|watched| is_meant(&watched.table)) {
            match watched.victims {
                Victims::Impossible => session.define(&watched.trigger.create)?,
                _ => watched.restore_trigger(session, hints)?,
            }
            watched.require_trigger(&mut self.pending);
        }
        Ok(())
    }

    pub(super) fn has_rows(&self) -> bool {
        self.pending.iter().any(|table| self.tables.get(table).is_some_and(|watched| watched.count > 0))
    }

    /// Forgets the rows, which have been rolled back.
    pub(super) fn discard(&mut self) {
        for table in &self.pending {
            if let Some(watched) = self.tables.get_mut(table) {
                watched.runs.clear();
                watched.count = 0;
            }
        }
    }

    /// Adds an image of each new row. Returns whether a trigger has been confirmed, so that a rollback would lose it.
    pub(super) fn collect(&mut self, session: &Session, hints: &mut Hints) -> Result<bool> {
        let mut has_confirmed = false;
        while let Some(table) = self.pending.pop() {
            let Some(watched) = self.tables.get_mut(&table) else { continue };
            watched.is_pending = false;
            if watched.victims == Victims::Unconfirmed {
                watched.restore_trigger(session, hints)?;
                watched.victims = Victims::Reported;
                self.replaced.insert(table.clone());
                has_confirmed = true;
            }
            if watched.count > MAX_IMAGES || watched.read_rows(session, hints).is_err() {
                hints.touch(&table);
            }
            watched.runs.clear();
            watched.runs.shrink_to(16);
            watched.count = 0;
        }
        Ok(has_confirmed)
    }
}

/// The test of whether `sql` may replace rows of a table, by an insert of its own.
pub(super) fn replaced_by(sql: &str) -> impl Fn(&str) -> bool + use<> {
    let targets = if says_replace(sql) { insert_targets(sql) } else { Some(Vec::new()) };
    move |table| {
        targets.as_ref().is_none_or(|names| names.iter().any(|name| name.eq_ignore_ascii_case(table)))
    }
}

impl Watched {
    fn note_pending(&mut self, pending: &mut Vec<Arc<str>>) {
        if !std::mem::replace(&mut self.is_pending, true) {
            pending.push(self.table.clone());
        }
    }

    fn require_trigger(&mut self, pending: &mut Vec<Arc<str>>) {
        if self.victims == Victims::Impossible {
            self.victims = Victims::Unconfirmed;
            self.note_pending(pending);
        }
    }

    /// Creates the trigger if it is missing. The inserts so far may then have had victims.
    fn restore_trigger(&self, session: &Session, hints: &mut Hints) -> Result<()> {
        let find = "SELECT 1 FROM sqlite_temp_master WHERE name = ?";
        if session.rows(find, [&self.trigger.name.as_str().into()])?.is_empty() {
            if self.count > 0 {
                hints.touch(&self.table);
            }
            session.define(&self.trigger.create)?;
        }
        Ok(())
    }

    fn read_rows(&self, session: &Session, hints: &mut Hints) -> rusqlite::Result<()> {
        for &(first, last) in &self.runs {
            let changed = hints.table(&self.table, &self.columns);
            if (first..=last).contains(&UNCHOSEN_ROWID) {
                changed.give_up();
            }
            if changed.whole {
                break;
            }
            session.with_statement(&self.select, |statement| {
                let mut rows = statement.query([first, last])?;
                while let Some(row) = rows.next()? {
                    changed.push(
                        ColumnSet::ALL,
                        (0..self.columns.len()).map(|at| row.get_ref_unwrap(at).into()),
                    );
                }
                Ok::<_, rusqlite::Error>(())
            })?;
        }
        Ok(())
    }
}
