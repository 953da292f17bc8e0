//! A synced table on the device, and the two tables beside it.
//!
//! The *base* table has the first before-image of each row that a pending write has touched, or says that the row was not there.
//! Triggers fill it. The table of *members* says which shapes hold each row, with the hash of the row as that shape has sent it.

use std::cell::Cell;

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use crate::Result;
use crate::error::WRITE_TO_SYNCED_TABLE;
use crate::sqlite::{Session, join, quote};
use crate::sync::manifest::{Table, places};

/// Who is writing on this thread. The triggers ask.
#[derive(Clone, Copy)]
pub(super) enum Writer {
    Server = 0,
    LocalWrite = 1,
    Application = 2,
}

thread_local!(static WRITER: Cell<Writer> = const { Cell::new(Writer::Application) });

impl Writer {
    pub(super) fn writes<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Writer);
        impl Drop for Restore {
            fn drop(&mut self) {
                WRITER.set(self.0);
            }
        }
        let _before = Restore(WRITER.replace(self));
        work()
    }
}

/// Prepares a connection to a device's file.
pub(crate) fn set_up(connection: &Connection) -> rusqlite::Result<()> {
    // With the first, the rows that `REPLACE` displaces fire the delete triggers. A rebase deletes rows and puts them back,
    // which must not cascade into the application's own tables.
    connection.execute_batch("PRAGMA recursive_triggers = ON; PRAGMA foreign_keys = OFF")?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("_livelite_sync_writer", 0, flags, |_| Ok(WRITER.get() as i64))
}

/// The names in it are quoted.
#[derive(Debug)]
pub(super) struct SyncedTable {
    pub(super) name: String,
    pub(super) base: String,
    pub(super) members: String,
    pub(super) columns: Vec<String>,
    /// Places in `columns`.
    pub(super) key: Vec<usize>,
    /// The columns of the key in the table of members.
    pub(super) member_key: String,
    /// Conditions with a `?` for each column of the key: on the table, and on its members.
    pub(super) has_key: String,
    pub(super) member_has_key: String,
    /// With the rowid, if that is no column. A row that is put back has the one it had.
    kept: Vec<String>,
}

pub(super) fn base_of(table: &str) -> String {
    format!("_livelite_sync_base_{table}")
}

fn numbered(places: impl IntoIterator<Item = usize>) -> String {
    join(places.into_iter().map(|at| format!("c{at}")), ", ")
}

impl SyncedTable {
    pub(super) fn new(name: &str, table: &Table) -> Self {
        let key = places(&table.key, &table.columns);
        let columns: Vec<String> = table.columns.iter().map(|column| quote(column)).collect();
        Self {
            name: quote(name),
            base: quote(&base_of(name)),
            members: quote(&format!("_livelite_sync_members_{name}")),
            member_key: numbered(0..key.len()),
            has_key: join(key.iter().map(|&at| format!("{} = ?", columns[at])), " AND "),
            member_has_key: join((0..key.len()).map(|at| format!("c{at} = ?")), " AND "),
            kept: columns.iter().cloned().chain(table.rowid.as_deref().map(quote)).collect(),
            columns,
            key,
        }
    }

    pub(super) fn key_columns(&self, prefix: &str) -> String {
        join(self.key.iter().map(|&at| format!("{prefix}{}", self.columns[at])), ", ")
    }

    /// The statements that make all but the table itself. `plain_name` is without quotes.
    pub(super) fn create_sql(&self, plain_name: &str) -> String {
        let Self { name, base, members, member_key, .. } = self;
        let (all, key) = (numbered(0..self.kept.len()), numbered(self.key.clone()));
        // A statement's own `OR REPLACE` would override an `OR IGNORE` here, but it does not override an upsert.
        let old = join(self.kept.iter().map(|column| format!("old.{column}")), ", ");
        let save_old = format!("INSERT INTO {base} VALUES (1, {old}) ON CONFLICT DO NOTHING;");
        let save_new = format!(
            "INSERT INTO {base} (was_there, {key}) VALUES (0, {}) ON CONFLICT DO NOTHING;",
            self.key_columns("new.")
        );
        let trigger = |(event, body): (&str, String)| {
            format!(
                "CREATE TRIGGER {} AFTER {event} ON {name} WHEN _livelite_sync_writer() BEGIN \
                 SELECT RAISE(ABORT, '{WRITE_TO_SYNCED_TABLE}') WHERE _livelite_sync_writer() = {}; {body} END;",
                quote(&format!("_livelite_sync_{event}_{plain_name}")),
                Writer::Application as i64
            )
        };
        let triggers =
            [("update", format!("{save_old} {save_new}")), ("insert", save_new), ("delete", save_old)];
        format!(
            "CREATE TABLE {base} (was_there, {all}, PRIMARY KEY ({key})) WITHOUT ROWID;
             CREATE TABLE {members} (shape, {member_key}, hash, PRIMARY KEY (shape, {member_key})) WITHOUT ROWID; {}",
            triggers.map(trigger).concat()
        )
    }

    /// Takes the pending writes' effects out.
    pub(super) fn undo(&self, session: &Session) -> Result<()> {
        let Self { name, base, .. } = self;
        if session.integer(&format!("SELECT EXISTS (SELECT 1 FROM {base})"))? == 0 {
            return Ok(());
        }
        let (key, kept) = (numbered(self.key.clone()), numbered(0..self.kept.len()));
        session.run(&format!(
            "DELETE FROM {name} WHERE ({}) IN (SELECT {key} FROM {base})",
            self.key_columns("")
        ))?;
        session.run(&format!(
            "INSERT OR ABORT INTO {name} ({}) SELECT {kept} FROM {base} WHERE was_there",
            self.kept.join(", ")
        ))?;
        session.run(&format!("DELETE FROM {base}"))
    }
}
