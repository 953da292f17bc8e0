//! The transaction that `Database::write` lends.

use std::cell::RefCell;
use std::ops::Deref;

use rusqlite::Connection;

use super::absorb::State;
use crate::capture::{Tracking, Triggers};
use crate::error::{Error, Result};
use crate::sqlite::{Catalog, Session};

/// An open transaction. It derefs to [`rusqlite::Connection`].
///
/// Its own `execute` and `execute_batch` do what rusqlite's do, and also lift livelite's triggers
/// around an `ALTER TABLE`. See [`Database::write`](crate::Database::write) for an example.
pub struct Transaction<'a> {
    pub(super) session: &'a Session,
    pub(super) state: RefCell<&'a mut State>,
}

impl Transaction<'_> {
    /// Runs one statement, and returns the number of rows that it changed.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::execute`].
    pub fn execute(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<usize> {
        if super::statements::is_plain_write(sql) {
            return self.session.prepare_cached(sql)?.execute(params);
        }
        self.step(|| self.session.prepare(sql), |mut statement| statement.execute(params))
    }

    /// Runs several statements without parameters.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::execute_batch`].
    pub fn execute_batch(&self, sql: &str) -> rusqlite::Result<()> {
        use rusqlite::fallible_iterator::FallibleIterator;
        let text = super::statements::terminated(sql).map_err(foreign)?;
        let mut batch = rusqlite::Batch::new(self.session, &text);
        while self
            .step(|| batch.next(), |statement| statement.map(super::statements::run_out).transpose())?
            .is_some()
        {}
        Ok(())
    }

    /// Has a table's queries rerun at the commit, after a change that fires no trigger, such as incremental blob I/O.
    ///
    /// # Errors
    /// If there is no such table.
    pub fn touch(&self, table: &str) -> Result<()> {
        let state = self.state.borrow();
        if state.rebuild { Ok(()) } else { touch(self.session, &state.catalog, &state.triggers, table) }
    }

    fn step<S, T>(
        &self,
        prepare: impl FnOnce() -> rusqlite::Result<S>,
        run: impl FnOnce(S) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut state = self.state.borrow_mut();
        state.rebuild |= self.session.take_seen().schema;
        let statement = prepare().map_err(|error| match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => {
                foreign(self.session.with_refusal(error.into()))
            }
            _ => error,
        })?;
        state.run_prepared(self.session, self.session.take_seen(), || run(statement)).map_err(foreign)?
    }

    /// Changes what is tracked.
    pub(super) fn retrack(
        &self,
        change: impl FnOnce(&mut Tracking, &Session, &Catalog) -> Result<()>,
    ) -> Result<()> {
        let state = &mut **self.state.borrow_mut();
        state.rebuild = true;
        self.session.as_ourselves(|| {
            state.feed.lift(self.session)?;
            change(&mut state.tracking, self.session, &state.catalog)
        })
    }
}

/// Our error in rusqlite's form. It keeps its code and message on the way back.
fn foreign(error: Error) -> rusqlite::Error {
    let code = error.sqlite_code().unwrap_or(match error.code() {
        crate::ErrorCode::Forbidden => rusqlite::ffi::SQLITE_AUTH,
        _ => rusqlite::ffi::SQLITE_ERROR,
    });
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(code), Some(error.to_string()))
}

pub(super) fn touch(session: &Session, catalog: &Catalog, triggers: &Triggers, table: &str) -> Result<()> {
    catalog.require(session, table).map(|table| triggers.touch(&table.name))
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.session
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
