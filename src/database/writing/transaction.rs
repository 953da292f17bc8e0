//! The transaction that `Database::write` lends.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use rusqlite::{Connection, Statement};

use crate::capture::{Capture, Tracking};
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Catalog, Session};
use crate::syntax::tokens;

/// An open transaction. It derefs to [`rusqlite::Connection`].
///
/// Its own `execute` and `execute_batch` do what rusqlite's do, and also lift livelite's triggers
/// around an `ALTER TABLE`. See [`Database::write`](crate::Database::write) for an example.
pub struct Transaction<'a> {
    pub(crate) session: &'a Session,
    pub(in crate::database) capture: RefCell<&'a mut Capture>,
    /// How many savepoints the application has begun.
    pub(super) savepoints: Cell<u64>,
}

impl Transaction<'_> {
    /// Runs one statement, and returns the number of rows that it changed.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::execute`].
    pub fn execute(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.capture.borrow().expect(self.session, sql)?;
        if is_plain_write(sql) {
            return self.session.with_statement(sql, |statement| statement.execute(params));
        }
        self.step(|| self.session.prepare(sql), |mut statement| statement.execute(params))
    }

    /// Runs several statements without parameters.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::execute_batch`].
    pub fn execute_batch(&self, sql: &str) -> rusqlite::Result<()> {
        use rusqlite::fallible_iterator::FallibleIterator;
        let text = terminated(sql)?;
        self.capture.borrow().expect(self.session, sql)?;
        let mut batch = rusqlite::Batch::new(self.session, &text);
        while self.step(|| batch.next(), |statement| statement.map(run_out).transpose())?.is_some() {}
        Ok(())
    }

    /// Prepares a statement.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::prepare`].
    pub fn prepare(&self, sql: &str) -> rusqlite::Result<Statement<'_>> {
        self.capture.borrow().expect(self.session, sql)?;
        self.session.prepare(sql)
    }

    /// Prepares a statement, or takes it from the cache.
    ///
    /// # Errors
    /// As for [`rusqlite::Connection::prepare_cached`].
    pub fn prepare_cached(&self, sql: &str) -> rusqlite::Result<rusqlite::CachedStatement<'_>> {
        self.capture.borrow().expect(self.session, sql)?;
        self.session.prepare_cached(sql)
    }

    /// Has a table's queries rerun at the commit, after a change that fires no trigger, such as incremental blob I/O.
    ///
    /// # Errors
    /// If there is no such table.
    pub fn touch(&self, table: &str) -> Result<()> {
        self.capture.borrow().touch(self.session, table)
    }

    fn step<S, T>(
        &self,
        prepare: impl FnOnce() -> rusqlite::Result<S>,
        run: impl FnOnce(S) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut capture = self.capture.borrow_mut();
        capture.note(&self.session.take_seen());
        let statement =
            self.session.with_known_text(prepare).map_err(|error| match error.sqlite_error_code() {
                Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => {
                    self.session.with_refusal(error.into()).into()
                }
                _ => error,
            })?;
        capture.run_prepared(self.session, &self.session.take_seen(), || run(statement))?
    }

    /// Fails as a `COMMIT` would now, if a deferred foreign key is violated.
    pub(crate) fn check_deferred_keys(&self) -> Result<()> {
        self.session.check_deferred_keys(&self.capture.borrow().catalog)
    }

    /// Runs `work` in a savepoint. The inner error is that of `work`, which has been undone. After the outer error, which is
    /// a passing one or has ended the transaction, the transaction must be rolled back.
    #[cfg(feature = "dispatch")]
    pub(crate) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.session.run("SAVEPOINT _livelite_attempt")?;
        let outcome = work().and_then(|done| self.check_deferred_keys().map(|()| done));
        match &outcome {
            Err(error)
                if error.is_passing()
                    || error.code() == ErrorCode::Timeout
                    || self.session.is_autocommit() =>
            {
                return Err(error.clone());
            }
            Err(_) => self.session.run("ROLLBACK TO _livelite_attempt")?,
            Ok(_) => {}
        }
        self.session.run("RELEASE _livelite_attempt").map(|()| outcome)
    }

    /// No two of the writer's transactions have the same number.
    #[cfg(feature = "dispatch")]
    pub(crate) fn number(&self) -> u64 {
        self.capture.borrow().writes
    }

    /// Runs a stranger's script with foreign keys off, as rebuilding a table needs, and checks the keys afterwards.
    #[cfg(feature = "dispatch")]
    pub(crate) fn run_migration(&self, script: &str) -> Result<()> {
        let (session, before) = (self.session, self.capture.borrow().catalog.clone());
        let (had_keys, was_legacy) =
            (session.enforces_keys()?, session.integer("PRAGMA legacy_alter_table")?);
        session.enforce_keys(false)?;
        let outcome = session.under(crate::sqlite::Policy::Migration, || Ok(self.execute_batch(script)?));
        session.enforce_keys(had_keys)?;
        session.define(&format!("PRAGMA legacy_alter_table = {was_legacy}"))?;
        outcome.map_err(|error| session.with_suggestion(error))?;
        if had_keys { session.check_touched_keys(&before) } else { Ok(()) }
    }

    /// Creates a table of livelite's own, which needs no triggers.
    #[cfg(feature = "dispatch")]
    pub(crate) fn define(&self, sql: &str) -> Result<()> {
        self.capture.borrow_mut().note(&crate::sqlite::Seen { schema: true, ..Default::default() });
        self.session.define(sql)
    }

    /// Changes what is tracked.
    pub(in crate::database) fn retrack(
        &self,
        change: impl FnOnce(&mut Tracking, &Session, &Catalog) -> Result<()>,
    ) -> Result<()> {
        self.capture.borrow_mut().retrack(self.session, change)
    }
}

/// SQLite copies the rest of a script for each statement, unless it ends in a NUL.
pub(in crate::database) fn terminated(sql: &str) -> Result<String> {
    if sql.contains('\0') {
        return Err(Error::new(ErrorCode::Syntax, "the SQL contains a NUL character"));
    }
    Ok(format!("{sql}\0"))
}

/// The authorizer does not see a cached statement again, so only these may be cached.
pub(in crate::database) fn is_plain_write(sql: &str) -> bool {
    tokens::starts_with(sql, &["INSERT", "UPDATE", "DELETE", "REPLACE"])
}

pub(in crate::database) fn run_out(mut statement: Statement<'_>) -> rusqlite::Result<()> {
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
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
