//! What SQLite remembers of a connection's last write. Many clients share one connection, and each has its own.
//!
//! This takes `unsafe` code, since rusqlite has no call that sets the last rowid, or reads the pager's version.
#![allow(unsafe_code)]

use rusqlite::ffi;

use super::Session;
use crate::error::Result;

/// The values of `last_insert_rowid()` and `changes()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    rowid: i64,
    changes: u64,
}

impl Session {
    pub(crate) fn counters(&self) -> Counters {
        Counters { rowid: self.last_insert_rowid(), changes: self.changes() }
    }

    pub(crate) fn set_counters(&self, counters: Counters) -> Result<()> {
        if counters.changes != self.changes() {
            // There is no other way to set `changes()` than to change so many rows.
            let insert = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) \
                          REPLACE INTO temp._livelite_counters (rowid) SELECT 1 FROM n LIMIT ?1 + 0";
            self.unnoticed(|| {
                self.run("CREATE TEMP TABLE IF NOT EXISTS _livelite_counters (unused)")?;
                Ok(self.prepare_cached(insert)?.execute([counters.changes.cast_signed()])?)
            })?;
        }
        self.set_last_rowid(counters.rowid);
        Ok(())
    }

    /// It changes with each commit to the file: at once for this connection's, and for another's when this one next reads.
    pub(crate) fn pager_version(&self) -> Option<u32> {
        let mut version = 0_u32;
        // SAFETY: the handle is open and used by this thread alone, and SQLite only writes the integer.
        let status = unsafe {
            ffi::sqlite3_file_control(
                self.handle(),
                std::ptr::null(),
                ffi::SQLITE_FCNTL_DATA_VERSION,
                (&raw mut version).cast(),
            )
        };
        (status == ffi::SQLITE_OK).then_some(version)
    }

    fn set_last_rowid(&self, rowid: i64) {
        // SAFETY: the handle is open and used by this thread alone, and SQLite only stores the integer.
        unsafe { ffi::sqlite3_set_last_insert_rowid(self.handle(), rowid) }
    }

    /// Runs writes of our own, and leaves the counters as the application's last write left them.
    pub(crate) fn keeping_counters<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_own_writes(|| {
            let (counters, outcome) = (self.counters(), work()?);
            self.set_counters(counters).map(|()| outcome)
        })
    }

    /// Runs `sql` by way of `work`, under one client's counters, and brings those up to date.
    #[cfg(feature = "dispatch")]
    pub(crate) fn as_client<T>(
        &self,
        counters: &mut Counters,
        sql: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let own_rowid = self.last_insert_rowid();
        // Setting `changes()` costs a write, so it is done only for SQL that may ask.
        if sql.as_bytes().windows("changes".len()).any(|word| word.eq_ignore_ascii_case(b"changes")) {
            self.with_own_writes(|| self.set_counters(*counters))?;
        }
        self.set_last_rowid(counters.rowid);
        let (before, outcome) = ((self.changes(), self.total_changes()), work());
        counters.rowid = self.last_insert_rowid();
        if before != (self.changes(), self.total_changes()) {
            counters.changes = self.changes();
        }
        self.set_last_rowid(own_rowid);
        outcome
    }
}
