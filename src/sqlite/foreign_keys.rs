//! Foreign keys: deferred ones judged before the commit, the cascade of a `DROP TABLE`, and checking after a migration.
//!
//! This takes `unsafe` code, since neither SQL nor rusqlite tells whether a deferred key is violated short of a `COMMIT`.
#![allow(unsafe_code)]

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY;
use rusqlite::ffi;

use super::{Catalog, Session, quote};
use crate::error::{Error, ErrorCode, Result};

const ORPHANS: &str = "CREATE TEMP TABLE IF NOT EXISTS _livelite_orphans \
                       (id INTEGER PRIMARY KEY, parent REFERENCES _livelite_orphans DEFERRABLE INITIALLY DEFERRED)";

fn violation(message: String) -> Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CONSTRAINT_FOREIGNKEY), Some(message)).into()
}

impl Session {
    pub(crate) fn enforces_keys(&self) -> Result<bool> {
        Ok(self.db_config(SQLITE_DBCONFIG_ENABLE_FKEY)?)
    }

    /// Unlike the pragma, this also works inside a transaction.
    pub(crate) fn enforce_keys(&self, is_on: bool) -> Result<()> {
        Ok(self.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, is_on).map(drop)?)
    }

    /// Fails as a `COMMIT` would now, which is whenever SQLite's count of deferred violations is not 0.
    ///
    /// The count goes below 0 when a write mends an orphan that was in the file before. SQLite tells only whether the
    /// count is above 0, so an orphan of our own is added for a moment: that has to make the count positive.
    pub(crate) fn check_deferred_keys(&self, catalog: &Catalog) -> Result<()> {
        let is_negative = || {
            self.run(ORPHANS)?;
            self.run("INSERT INTO temp._livelite_orphans VALUES (1, 2)")?;
            let is_negative = !self.has_deferred_violations();
            self.run("DELETE FROM temp._livelite_orphans WHERE id = 1").map(|()| is_negative)
        };
        if self.has_deferred_violations()
            || catalog.has_deferred_keys
                && self.enforces_keys()?
                && self.keeping_counters(|| self.unnoticed(is_negative))?
        {
            return Err(violation("FOREIGN KEY constraint failed".into()));
        }
        Ok(())
    }

    fn has_deferred_violations(&self) -> bool {
        let (mut violated, mut highest) = (0, 0);
        // SAFETY: the handle is open and used by this thread alone, and SQLite only writes the two integers.
        unsafe {
            ffi::sqlite3_db_status(
                self.handle(),
                ffi::SQLITE_DBSTATUS_DEFERRED_FKS,
                &mut violated,
                &mut highest,
                0,
            )
        };
        violated != 0
    }

    /// Fails if dropping `table` would delete or change rows of another table, as it does in the usual rebuild of a table.
    pub(crate) fn refuse_cascade(&self, table: &str) -> Result<()> {
        let keys = "SELECT m.name, group_concat(format('\"%w\" NOTNULL', f.`from`), ' AND ') \
                    FROM main.sqlite_master m, pragma_foreign_key_list(m.name, 'main') f \
                    WHERE m.type = 'table' AND f.`table` = ?1 COLLATE NOCASE AND m.name <> ?1 COLLATE NOCASE \
                    AND f.on_delete NOT IN ('NO ACTION', 'RESTRICT') GROUP BY m.name, f.id";
        for key in if self.enforces_keys()? { self.rows(keys, [&table.into()])? } else { Vec::new() } {
            let (child, has_parent) = (key[0].to_string(), &key[1]);
            if self.prepare(&format!("SELECT 1 FROM main.{} WHERE {has_parent}", quote(&child)))?.exists(())?
            {
                return Err(cascade(table, &child));
            }
        }
        Ok(())
    }

    /// Checks the foreign keys from and to the tables that statements have named, or that `before` lacks. An old orphan elsewhere is left alone.
    pub(crate) fn check_touched_keys(&self, before: &Catalog) -> Result<()> {
        let named = self.touched();
        let is_touched = |table: &str| named.contains(&table.to_ascii_lowercase());
        let links = "SELECT DISTINCT m.name, f.`table` FROM main.sqlite_master m, pragma_foreign_key_list(m.name, 'main') f \
                     WHERE m.type = 'table'";
        let orphan = "SELECT 1 FROM pragma_foreign_key_check(?, 'main') WHERE parent = ? COLLATE NOCASE";
        for link in self.rows(links, [])? {
            let (child, parent) = (link[0].to_string(), link[1].to_string());
            if (is_touched(&child) || is_touched(&parent) || before.table(&child).is_none())
                && self.prepare_cached(orphan)?.exists((&child, &parent))?
            {
                return Err(violation(format!(
                    "the migration breaks a foreign key of {child}: some of its rows refer to no row of {parent}"
                )));
            }
        }
        Ok(())
    }
}

pub(crate) fn cascade(parent: &str, child: &str) -> Error {
    Error::new(
        ErrorCode::Forbidden,
        format!(
            "DROP TABLE {parent} would cascade to the rows of {child}. To rebuild or drop the table, use migrate, \
             which checks foreign keys only at its end"
        ),
    )
}
