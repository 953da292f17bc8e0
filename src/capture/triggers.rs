//! The TEMP triggers that report our own writes to watched tables. They call a function and write
//! nothing, so they leave no trace in the file, in `changes()` or in `last_insert_rowid()`. Most `inserts` need none.
//!
//! SQLite scans all TEMP triggers to create or drop one. So past some number of tables, a table is *dormant*:
//! it gets its triggers only when a statement that writes to it has been prepared, and counts as changed that once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::hooks::Action;
use rusqlite::types::Null;
use slab::Slab;

use super::Hints;
use super::inserts::{Inserts, UNCHOSEN_ROWID, VictimTrigger, replaced_by};
use super::shadows::Shadows;
use super::whole_table::WholeTableWrite;
use crate::error::Result;
use crate::sqlite::{Catalog, ColumnSet, Session, Table, TableKind, join, quote};

const FUNCTION: &str = "_livelite_hint";
const NAME_PREFIX: &str = "_livelite_watch_";
const EAGER_TABLES: usize = 64;
/// Before SQLite 3.48, a function takes at most 127 arguments.
const MAX_COLUMNS: usize = 60;

/// What one occurrence of a table in a query needs to hear of.
pub(crate) struct Need<'a> {
    pub(crate) table: &'a Arc<Table>,
    pub(crate) columns: ColumnSet,
    pub(crate) values: &'a [usize],
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Watch {
    values: BTreeSet<usize>,
    /// Each query reads all of such a set of columns or none of it, so one trigger serves the set.
    classes: BTreeSet<ColumnSet>,
}

impl Watch {
    fn widen(&mut self, need: &Need<'_>) {
        self.values.extend(need.table.id.iter().chain(need.values));
        let (read, known) = (need.columns.0, self.classes.iter().fold(0, |known, class| known | class.0));
        let split =
            self.classes.iter().flat_map(|class| [class.0 & read, class.0 & !read]).chain([read & !known]);
        self.classes = split.filter(|&bits| bits != 0).map(ColumnSet).collect();
    }
}

#[derive(Debug)]
struct Installed {
    watch: Watch,
    slot: usize,
    /// What the names of its triggers start with.
    prefix: String,
    /// The statements that create and drop them.
    create: String,
    drop: String,
}

/// What the calls of one table's triggers are about.
#[derive(Debug)]
struct Slot {
    table: Arc<str>,
    columns: Arc<[usize]>,
    /// Where the rowid is among them.
    rowid: Option<usize>,
    /// Beside a TEMP trigger of the user's, how many more of its triggers have been announced than have fired.
    unreported: i64,
}

#[derive(Debug, Default)]
struct Inbox {
    slots: Slab<Slot>,
    inserts: Inserts,
    changes: Hints,
    has_announced: bool,
}

#[derive(Debug, Default)]
pub(super) struct Triggers {
    inbox: Arc<Mutex<Inbox>>,
    installed: BTreeMap<Arc<str>, Installed>,
    /// By name in lower case.
    dormant: BTreeMap<String, (Arc<Table>, Watch)>,
    shadows: Arc<Shadows>,
    created: u64,
    /// A connection that cannot write needs none.
    enabled: bool,
}

impl Triggers {
    /// Makes ready for a new connection.
    pub(super) fn attach(&mut self, session: &mut Session, enabled: bool) -> Result<()> {
        self.install_hook(session)?;
        self.enabled = enabled;
        let (inbox, flags) = (self.inbox.clone(), FunctionFlags::SQLITE_UTF8);
        Ok(session.create_scalar_function(FUNCTION, -1, flags, move |call| {
            inbox.lock().receive(call);
            Ok(Null)
        })?)
    }

    pub(super) fn install_hook(&self, session: &mut Session) -> Result<()> {
        let (inbox, shadows) = (self.inbox.clone(), self.shadows.clone());
        session.on_row_written(move |action, database, table, rowid, unread| {
            shadows.hear(table, rowid);
            if action == Action::SQLITE_INSERT && database == "main" {
                let inserts = &mut inbox.lock().inserts;
                unread.each(|sql| inserts.note_statement(sql));
                inserts.hear(table, rowid);
            }
        })
    }

    /// See [`Inserts::note_statement`].
    pub(super) fn note_statement(&self, sql: &str) {
        self.inbox.lock().inserts.note_statement(sql);
    }

    /// Creates the triggers for the victims of a statement that is about to run.
    pub(super) fn expect_victims(&self, session: &Session, sql: &str) -> Result<()> {
        let Inbox { inserts, changes, .. } = &mut *self.inbox.lock();
        inserts.expect_victims(session, replaced_by(sql), changes)
    }

    /// To be called when the schema has changed, which may have happened before the inserts so far.
    pub(super) fn follow_schema(&self, catalog: &Catalog) {
        self.inbox.lock().inserts.note_victims(|table| catalog.may_replace_in(table));
    }

    pub(super) fn take(&mut self, session: &Session) -> Result<Hints> {
        self.collect_shadows(session);
        let inbox = &mut *self.inbox.lock();
        inbox.note_unreported();
        self.created += u64::from(inbox.inserts.collect(session, &mut inbox.changes)?);
        Ok(std::mem::take(&mut inbox.changes))
    }

    /// Forgets the hints of a write that has been rolled back.
    pub(super) fn discard(&self, session: &Session) {
        self.collect_shadows(session);
        let inbox = &mut *self.inbox.lock();
        inbox.note_unreported();
        inbox.inserts.discard();
        inbox.changes = Hints::default();
    }

    fn collect_shadows(&self, session: &Session) {
        if self.shadows.is_watching() {
            self.shadows.take(session, &mut self.inbox.lock().changes);
        }
    }

    pub(super) fn touch(&self, table: &Arc<str>) {
        self.inbox.lock().changes.touch(table);
    }

    pub(super) fn has_hints(&self, session: &Session) -> bool {
        self.collect_shadows(session);
        let mut inbox = self.inbox.lock();
        inbox.note_unreported();
        !inbox.changes.is_empty() || inbox.inserts.has_rows()
    }

    /// It grows with each table that is given triggers.
    pub(super) fn changes(&self) -> u64 {
        self.created
    }

    /// Takes in what virtual tables would write only at the commit.
    pub(super) fn flush(&self, session: &Session) -> Result<()> {
        let hints = self.shadows.flush(session)?;
        if !hints.is_empty() {
            self.inbox.lock().changes.absorb(&hints);
        }
        Ok(())
    }

    /// Sees to `needs`: besides those seen to already, or `only` to them.
    pub(super) fn watch<'a>(
        &mut self,
        session: &Session,
        catalog: &Catalog,
        needs: impl Iterator<Item = Need<'a>>,
        only: bool,
    ) -> Result<()> {
        let mut wanted = BTreeMap::new();
        let needs: Vec<_> = needs.filter(|_| self.enabled).collect();
        self.collect_shadows(session);
        self.shadows.watch(session, needs.iter().map(|need| need.table), only);
        for need in needs.into_iter().filter(|need| need.table.kind == TableKind::Ordinary) {
            let known = || self.watch_of(&need.table.name).filter(|_| !only).cloned().unwrap_or_default();
            wanted.entry(&*need.table.name).or_insert_with(|| (need.table, known())).1.widen(&need);
        }
        if only {
            self.drop_those_on(session, |table| !wanted.contains_key(table))?;
        }
        let dormant = self.dormant.len();
        for (table, watch) in wanted.into_values() {
            if self.watch_of(&table.name) == Some(&watch) {
                continue;
            }
            let (key, was_installed) =
                (table.name.to_ascii_lowercase(), self.uninstall(session, &table.name)?);
            if self.dormant.contains_key(&key) || !was_installed && self.installed.len() >= EAGER_TABLES {
                self.dormant.insert(key, (table.clone(), watch));
            } else {
                self.install(session, catalog, table, watch)?;
            }
        }
        if self.dormant.len() > dormant { session.expire_statements() } else { Ok(()) }
    }

    fn watch_of(&self, table: &str) -> Option<&Watch> {
        let installed = self.installed.get(table).map(|installed| &installed.watch);
        installed.or_else(|| Some(&self.dormant.get(&table.to_ascii_lowercase())?.1))
    }

    /// Gives triggers to the dormant tables that may have been written to, which count as changed.
    pub(super) fn wake_written(&mut self, session: &Session, catalog: &Catalog) -> Result<()> {
        let written: Vec<_> =
            session.take_written().iter().filter_map(|name| self.dormant.remove(name)).collect();
        for (table, watch) in written {
            self.touch(&table.name);
            self.install(session, catalog, &table, watch)?;
        }
        Ok(())
    }

    /// Returns whether the table had triggers.
    fn uninstall(&mut self, session: &Session, table: &str) -> Result<bool> {
        let Some(installed) = self.installed.remove(table) else { return Ok(false) };
        self.inbox.lock().forget(table, installed.slot);
        drop_temporary(session, &installed.prefix).map(|()| true)
    }

    pub(super) fn drop_those_on(&mut self, session: &Session, is_meant: impl Fn(&str) -> bool) -> Result<()> {
        self.dormant.retain(|_, (table, _)| !is_meant(&table.name));
        let tables: Vec<_> = self.installed.keys().filter(|table| is_meant(table)).cloned().collect();
        tables.iter().try_for_each(|table| self.uninstall(session, table).map(drop))
    }

    /// Gets triggers out of the way of an `ALTER TABLE`. They stay on record, since a rollback can bring them back.
    pub(super) fn suspend(&self, session: &Session, is_meant: impl Fn(&str) -> bool) -> Result<()> {
        self.installed.iter().filter(|(table, _)| is_meant(table)).try_for_each(|(_, installed)| {
            session.define(&format!(
                "{} DROP TRIGGER IF EXISTS temp.{}victims",
                installed.drop, installed.prefix
            ))
        })
    }

    fn install(&mut self, session: &Session, catalog: &Catalog, table: &Table, watch: Watch) -> Result<()> {
        let is_precise = table.blind_spot().is_none() && watch.values.len() <= MAX_COLUMNS;
        let columns: Arc<[usize]> = watch.values.iter().copied().filter(|_| is_precise).collect();
        let rowid = columns.iter().position(|&column| Some(column) == table.rowid);
        let slot = self.inbox.lock().slots.insert(Slot {
            table: table.name.clone(),
            columns: columns.clone(),
            rowid,
            unreported: 0,
        });
        let (mut create, mut drop) = (String::new(), String::new());
        self.created += 1;
        let prefix = format!("{NAME_PREFIX}{}_", self.created);
        let statement = |name: &str, (event, body): &Definition| {
            format!("CREATE TEMP TRIGGER {name} {event} ON main.{} BEGIN {body} END;", quote(&table.name))
        };
        let (always, for_victims) = definitions(table, slot, &columns, &watch.classes);
        for (number, definition) in always.iter().enumerate() {
            create += &statement(&format!("{prefix}{number}"), definition);
            drop += &format!("DROP TRIGGER IF EXISTS temp.{prefix}{number};");
        }
        session.execute_batch(&create)?;
        if let Some(definition) = for_victims {
            let name = format!("{prefix}victims");
            let trigger = VictimTrigger { create: statement(&name, &definition), name };
            self.inbox.lock().inserts.watch(
                session,
                table,
                &columns,
                trigger,
                catalog.may_replace_in(&table.name),
            )?;
        }
        self.installed.insert(table.name.clone(), Installed { watch, slot, prefix, create, drop });
        Ok(())
    }

    /// If `sql` is a [`WholeTableWrite`] that would overflow the hints, drops its table's triggers and has the
    /// table count as changed. Returns what puts them back. Short of running that, the caller must roll back.
    pub(super) fn step_aside(
        &self,
        session: &Session,
        catalog: &Catalog,
        sql: &str,
    ) -> Result<Option<String>> {
        let Some(whole_table) = WholeTableWrite::of(sql, catalog) else { return Ok(None) };
        let is_heard = |installed: &&Installed| {
            installed.watch.classes.iter().any(|class| class.meets(whole_table.written))
        };
        match self.installed.get(&whole_table.table.name).filter(is_heard) {
            Some(installed) if whole_table.overflows(session)? => {
                self.touch(&whole_table.table.name);
                session.define(&installed.drop).map(|()| Some(installed.create.clone()))
            }
            _ => Ok(None),
        }
    }

    /// Drops every trigger, whatever rollbacks and schema changes have done to them.
    pub(super) fn drop_all(&mut self, session: &Session) -> Result<()> {
        for (table, installed) in std::mem::take(&mut self.installed) {
            self.inbox.lock().forget(&table, installed.slot);
        }
        self.dormant.clear();
        self.inbox.lock().slots.clear();
        drop_temporary(session, NAME_PREFIX)
    }
}

impl Inbox {
    fn forget(&mut self, table: &str, slot: usize) {
        self.note_unreported();
        self.inserts.forget(table, &mut self.changes);
        self.slots.remove(slot);
    }

    /// A table on which a trigger has been skipped counts as changed.
    fn note_unreported(&mut self) {
        if std::mem::take(&mut self.has_announced) {
            for (_, slot) in &mut self.slots {
                if std::mem::take(&mut slot.unreported) != 0 {
                    self.changes.touch(&slot.table);
                }
            }
        }
    }

    /// A call has a slot, the columns written, and one or two images. With no columns, it adjusts the count of
    /// unreported changes. Any other is not ours.
    fn receive(&mut self, call: &Context<'_>) -> Option<()> {
        let integer = |at: usize| (at < call.len()).then(|| call.get_raw(at).as_i64().ok())?;
        let Slot { table, columns, rowid, unreported } =
            self.slots.get_mut(usize::try_from(integer(0)?).ok()?)?;
        if integer(1)? == 0 {
            (*unreported, self.has_announced) = (unreported.wrapping_add(integer(2)?), true);
            return Some(());
        }
        let (written, changed) = (ColumnSet(integer(1)?.cast_unsigned()), self.changes.table(table, columns));
        let images = (call.len() - 2).checked_div(columns.len()).unwrap_or(1);
        if rowid.is_some_and(|at| integer(2 + at) == Some(UNCHOSEN_ROWID)) {
            changed.give_up();
        }
        for start in (0..images).map(|image| 2 + image * columns.len()) {
            changed.push(written, (start..start + columns.len()).map(|at| call.get_raw(at).into()));
        }
        Some(())
    }
}

/// A trigger's event and its body.
type Definition = (String, String);

/// The triggers that a table always has. Where the update hook reports its inserts, also the trigger for their victims.
/// Without `columns`, the triggers only say that the table has changed.
fn definitions(
    table: &Table,
    slot: usize,
    columns: &[usize],
    classes: &BTreeSet<ColumnSet>,
) -> (Vec<Definition>, Option<Definition>) {
    let (Ok(conflicts), false) = (&table.conflicts, columns.is_empty()) else {
        let before = |event| (format!("BEFORE {event}"), format!("SELECT {FUNCTION}({slot}, -1);"));
        return (["INSERT", "UPDATE", "DELETE"].map(before).into(), None);
    };
    let hint = |written: ColumnSet, rows: &[&str]| {
        let values = rows.iter().flat_map(|row| columns.iter().map(|&column| table.qualified(row, column)));
        format!("SELECT {FUNCTION}({slot}, {}, {})", written.0.cast_signed(), join(values, ", "))
    };
    let name = quote(&table.name);
    let probe =
        |condition: String| format!("{} FROM main.{name} WHERE {condition};", hint(ColumnSet::ALL, &[&name]));
    let update_of = |columns| format!("UPDATE OF {}", table.assignable_names(columns));
    let id = ColumnSet::of(table.id.iter().copied());
    let is_chosen =
        table.rowid.map(|rowid| format!("{} != {UNCHOSEN_ROWID} AND ", table.qualified("new", rowid)));
    let before_insert =
        conflicts.conditions.iter().zip(is_chosen.into_iter().chain(std::iter::repeat(String::new())));
    let before_insert = before_insert.map(|(condition, guard)| guard + condition);
    let mut triggers = vec![
        ("AFTER DELETE".into(), hint(ColumnSet::ALL, &["old"]) + ";"),
        (format!("AFTER {}", update_of(id)), hint(ColumnSet::ALL, &["old", "new"]) + ";"),
    ];
    if table.rowid.is_none() {
        triggers.push(("AFTER INSERT".into(), hint(ColumnSet::ALL, &["new"]) + ";"));
    }
    for &class in classes.iter().filter(|&&class| !table.assignable_names(class).is_empty()) {
        triggers.push((format!("AFTER {}", update_of(class)), hint(class, &["old", "new"]) + ";"));
    }
    // The user's TEMP trigger may skip any of those that come after the change, so each is announced before.
    for at in (0..triggers.len()).filter(|_| table.has_temp_trigger) {
        triggers[at].1 += &format!("SELECT {FUNCTION}({slot}, 0, -1);");
        triggers.push((
            triggers[at].0.replacen("AFTER", "BEFORE", 1),
            format!("SELECT {FUNCTION}({slot}, 0, 1);"),
        ));
    }
    triggers.push((
        format!("BEFORE {}", update_of(conflicts.columns)),
        conflicts.others(table).map(probe).collect(),
    ));
    let for_victims = ("BEFORE INSERT".into(), before_insert.map(probe).collect());
    if table.rowid.is_some() {
        return (triggers, Some(for_victims));
    }
    triggers.push(for_victims);
    (triggers, None)
}

/// Drops the TEMP triggers whose names start with `prefix`.
pub(super) fn drop_temporary(session: &Session, prefix: &str) -> Result<()> {
    let ours = format!("FROM sqlite_temp_master WHERE type = 'trigger' AND name GLOB '{prefix}*'");
    let names = session.rows(&format!("SELECT name {ours}"), [])?;
    for name in &names {
        session.execute_batch(&format!("DROP TRIGGER IF EXISTS temp.{}", quote(&name[0].to_string())))?;
    }
    // A trigger whose table another process dropped cannot be dropped, and would wake with a new table of that name.
    if !names.is_empty() && session.integer(&format!("SELECT count(*) {ours}"))? > 0 {
        let deleted = session.execute_batch(&format!("PRAGMA writable_schema = ON; DELETE {ours}"));
        session.execute_batch("PRAGMA writable_schema = OFF")?;
        deleted?;
    }
    Ok(())
}
