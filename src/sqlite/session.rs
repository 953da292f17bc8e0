//! A connection with its authorizer and its meter.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::HashSet;
use rusqlite::hooks::AuthContext;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};

use super::guard::{Accesses, Guard, Policy, Seen};
use super::held::HoldingConnection;
use super::lending::{Lendable, Lending};
use super::meter::{Allowance, Meter, STEPS_PER_TICK};
use crate::clock::Clock;
use crate::error::{Error, ErrorCode, Result};
use crate::syntax::{KeptTable, tokens};
use crate::value::Value;

const CACHED_STATEMENTS: usize = 512;
const MAX_CACHED_STATEMENTS: usize = 16_384;
const MAX_WINDOWS: usize = 200;

#[derive(Debug)]
pub(crate) struct Session {
    connection: HoldingConnection,
    pub(super) guard: Arc<Guard>,
    lending: Lending,
    pub(crate) meter: Arc<Meter>,
    is_read_only: bool,
    /// Whether `PRAGMA query_only` is on.
    is_query_only: Cell<bool>,
}

impl Session {
    pub(crate) fn new(connection: Connection, clock: Clock) -> Result<Self> {
        let is_query_only = connection.pragma_query_value(None, "query_only", |row| row.get(0))?;
        let mut session = Self {
            is_read_only: is_query_only || connection.is_readonly("main")?,
            is_query_only: Cell::new(is_query_only),
            connection: HoldingConnection::new(connection),
            guard: Arc::default(),
            lending: Lending::default(),
            meter: Meter::new(clock).into(),
        };
        session.install_hooks()?;
        Ok(session)
    }

    #[cfg(test)]
    pub(crate) fn in_memory(schema: &str) -> Self {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(schema).unwrap();
        Self::new(connection, Clock::new(std::time::Instant::now)).unwrap()
    }

    /// Also puts the hooks back after code that had the connection to itself.
    pub(crate) fn install_hooks(&mut self) -> Result<()> {
        let (guard, meter) = (self.guard.clone(), self.meter.clone());
        self.pragma_query(None, "database_list", |row| {
            // The main and the TEMP database come first.
            guard.may_have_attached.store(row.get::<_, i64>(0)? > 1, Relaxed);
            Ok(())
        })?;
        self.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        self.authorizer(Some(move |context: AuthContext<'_>| guard.judge(&context)))?;
        self.progress_handler(STEPS_PER_TICK as i32, Some(move || meter.tick()))?;
        Ok(())
    }

    pub(crate) fn may_have_attached(&self) -> bool {
        self.guard.may_have_attached.load(Relaxed)
    }

    /// Whether the application's writes are refused.
    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Lets `work` write livelite's own tables, also where the application's writes are refused.
    pub(crate) fn with_own_writes<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.set_query_only(false)? {
            return work();
        }
        let outcome = work();
        self.set_query_only(true).and(outcome)
    }

    /// Returns whether the pragma was on.
    pub(crate) fn set_query_only(&self, is_on: bool) -> Result<bool> {
        if is_on != self.is_query_only.get() {
            self.define(&format!("PRAGMA query_only = {is_on}"))?;
        }
        Ok(self.is_query_only.replace(is_on))
    }

    /// Has the statement cache hold the statements of so many templates.
    pub(crate) fn make_room_for(&self, templates: usize) {
        self.set_prepared_statement_cache_capacity(
            MAX_CACHED_STATEMENTS.min(CACHED_STATEMENTS + 4 * templates),
        );
    }

    /// Lets statements name these tables, until the next call.
    pub(crate) fn declare<'a>(&self, tables: impl Iterator<Item = &'a KeptTable>) -> Result<()> {
        self.lending.declare(self, tables, || self.forget_statements())
    }

    /// Has each kept table read the rows at the index of its slot, until the guard is dropped.
    pub(crate) fn lend(&self, rows: Vec<Arc<dyn Lendable>>) -> impl Drop {
        self.lending.lend(rows)
    }

    pub(crate) fn lend_instead(&self, slot: usize, rows: Arc<dyn Lendable>) {
        self.lending.exchange(slot, rows);
    }

    /// Puts a policy in force until the guard is dropped.
    pub(crate) fn enforce(&self, policy: Policy) -> impl Drop {
        struct Restore<'a>(&'a Guard, Policy);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                (state.policy, state.refusal) = (self.1, None);
            }
        }
        Restore(&self.guard, std::mem::replace(&mut self.guard.state.lock().policy, policy))
    }

    /// Runs `work` under a policy, and gives a refusal its reason.
    pub(crate) fn under<T>(&self, policy: Policy, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _policy = self.enforce(policy);
        work().map_err(|error| self.with_refusal(error))
    }

    /// Runs statements of our own in the midst of somebody else's.
    pub(crate) fn as_ourselves<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.under(Policy::Free, work)
    }

    /// The same for statements that are no news to [`Self::take_seen`].
    pub(super) fn unnoticed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let seen = self.take_seen();
        let outcome = self.as_ourselves(work);
        self.guard.state.lock().seen = seen;
        outcome
    }

    /// Creates or drops something of our own.
    pub(crate) fn define(&self, sql: &str) -> Result<()> {
        self.unnoticed(|| Ok(self.execute_batch(sql)?))
    }

    /// Runs `work` with a bound on the length of any one value, so that no huge one is ever built.
    pub(crate) fn with_values_up_to<T>(&self, bytes: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let length = Limit::SQLITE_LIMIT_LENGTH;
        let before = self.limit(length)?;
        self.set_limit(length, i32::try_from(bytes.max(256 << 20)).unwrap_or(i32::MAX).min(before))?;
        let outcome = work();
        self.set_limit(length, before)?;
        outcome.map_err(|error| match error.code() {
            ErrorCode::TooLarge => {
                Error::new(ErrorCode::ResultTooLarge, "the query makes a value that is too large")
            }
            _ => error,
        })
    }

    pub(crate) fn with_refusal(&self, error: Error) -> Error {
        match self.guard.state.lock().refusal.take() {
            Some(reason) if error.message().contains("authoriz") => Error::new(ErrorCode::Forbidden, reason),
            _ => error,
        }
    }

    /// Whether a statement that changes the schema has been prepared since the last [`Self::take_seen`].
    pub(crate) fn has_seen_schema(&self) -> bool {
        self.guard.state.lock().seen.schema
    }

    pub(crate) fn take_seen(&self) -> Seen {
        std::mem::take(&mut self.guard.state.lock().seen)
    }

    /// The key that `PRAGMA rekey` has been given since the last call.
    pub(crate) fn take_rekey(&self) -> Option<String> {
        self.guard.state.lock().rekey.take().map(|key| key.0)
    }

    /// Whether SQLCipher has a key for the connection. The file's header may be plain text all the same.
    pub(crate) fn is_encrypted(&self) -> bool {
        self.unnoticed(|| Ok(self.pragma_query_value(None, "cipher_provider", |_| Ok(()))?)).is_ok()
    }

    /// The tables that statements have altered or dropped, or dropped a trigger from, since this was last cleared.
    pub(crate) fn redefined(&self) -> HashSet<String> {
        self.guard.state.lock().redefined.clone()
    }

    /// The same for the tables that they have dropped an index from.
    pub(crate) fn reindexed(&self) -> HashSet<String> {
        self.guard.state.lock().reindexed.clone()
    }

    /// The tables that statements have redefined or can write to, since the last commit was published.
    pub(super) fn touched(&self) -> HashSet<String> {
        let state = self.guard.state.lock();
        state.redefined.union(&state.written).cloned().collect()
    }

    pub(crate) fn clear_redefined(&self) {
        let mut state = self.guard.state.lock();
        (state.redefined, state.reindexed) = Default::default();
    }

    /// The tables that the statements prepared since the last call can write to, in lower case.
    pub(crate) fn take_written(&self) -> Vec<String> {
        let written = &mut self.guard.state.lock().written;
        if written.is_empty() { Vec::new() } else { written.drain().collect() }
    }

    /// Has every statement prepared again before it next runs. Setting any flag does that.
    pub(crate) fn expire_statements(&self) -> Result<()> {
        let is_on = self.integer("PRAGMA cell_size_check")?;
        self.define(&format!("PRAGMA cell_size_check = {is_on}"))
    }

    /// Runs `work`, and reports what the statements that it prepared read and call.
    pub(crate) fn accesses<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Accesses)> {
        self.guard.state.lock().accesses = Some(Accesses::default());
        let outcome = work();
        let accesses = self.guard.state.lock().accesses.take().unwrap_or_default();
        Ok((outcome?, accesses))
    }

    /// Prepares `sql`, provided that it is exactly one read-only query.
    pub(crate) fn prepare_query(&self, sql: &str) -> Result<Statement<'_>> {
        let not_a_query =
            |why: &str| Error::new(ErrorCode::NotAQuery, format!("expected one read-only query, but {why}"));
        let sql = tokens::skip_blanks(sql);
        if sql.is_empty() {
            return Err(not_a_query("the text is empty"));
        } else if sql.contains('\0') {
            return Err(Error::new(ErrorCode::Syntax, "the SQL contains a NUL character"));
        } else if tokens::starts_with(sql, &OTHER_STATEMENTS) {
            return Err(not_a_query("this is another kind of statement"));
        }
        check_windows(sql)?;
        let prepared = self.under(Policy::Restricted, || match self.prepare(sql) {
            Err(rusqlite::Error::MultipleStatement) => Err(not_a_query("there are several statements")),
            prepared => Ok(prepared?),
        });
        match prepared {
            Ok(statement) if statement.readonly() => Ok(statement),
            Ok(_) => Err(not_a_query("this statement writes")),
            Err(error) if error.code() != ErrorCode::NotAQuery && has_second_statement(sql) => {
                Err(not_a_query("there are several statements"))
            }
            Err(error) => Err(self.with_suggestion(error)),
        }
    }

    /// Adds the nearest table's name to a complaint about an unknown one.
    pub(crate) fn with_suggestion(&self, error: Error) -> Error {
        let Some(typed) = error.message().strip_prefix("no such table: ").filter(|typed| typed.len() < 200)
        else {
            return error;
        };
        let typed = typed.strip_prefix("main.").unwrap_or(typed).to_lowercase();
        let names = self
            .rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')", &[])
            .unwrap_or_default();
        let names = names.iter().map(|row| row[0].to_string()).filter(|name| !super::is_internal(name));
        match names.map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name)).min() {
            Some((distance, name)) if distance <= 1 + typed.len() / 3 => {
                error.reworded(format!("{error} (did you mean {name}?)"))
            }
            _ => error,
        }
    }

    /// Lends a cached statement to `work`.
    pub(crate) fn with_statement<T, E: From<rusqlite::Error>>(
        &self,
        sql: &str,
        work: impl FnOnce(&mut Statement<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.connection.with(
            sql,
            |connection| Ok(self.with_known_text(|| connection.prepare_cached(sql))?),
            work,
        )
    }

    /// Prepares a statement whose text is livelite's own, or has been read by capture.
    pub(crate) fn with_known_text<S>(&self, prepare: impl FnOnce() -> S) -> S {
        let before = self.guard.has_unread_insert.load(Relaxed);
        let statement = prepare();
        self.guard.has_unread_insert.store(before, Relaxed);
        statement
    }

    /// Empties the cache of statements.
    pub(crate) fn forget_statements(&self) {
        self.connection.release();
        self.flush_prepared_statement_cache();
    }

    /// Runs a cached statement that returns nothing.
    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        Ok(self.with_statement(sql, |statement| statement.raw_execute().map(drop))?)
    }

    /// Runs a cached statement that returns one integer.
    pub(crate) fn integer(&self, sql: &str) -> Result<i64> {
        Ok(self.with_statement(sql, |statement| statement.query_row((), |row| row.get(0)))?)
    }

    /// Runs a cached statement and hands each row to `take`. Parameters beyond its last are left out.
    pub(crate) fn each_row<'v>(
        &self,
        sql: &str,
        params: impl IntoIterator<Item = &'v Value>,
        take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        self.with_statement(sql, |statement| {
            bind(statement, params)?;
            self.step_through(statement, take)
        })
    }

    /// Runs a bound statement. A row may be as long as one value, and no more of it is ever copied.
    pub(crate) fn step_through(
        &self,
        statement: &mut Statement<'_>,
        mut take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let most = self.limit(Limit::SQLITE_LIMIT_LENGTH)? as usize;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let width = row.as_ref().column_count();
            let (mut values, mut bytes) = (Vec::with_capacity(width), 0);
            for column in 0..width {
                let value = row.get_ref(column)?;
                bytes += if let ValueRef::Text(data) | ValueRef::Blob(data) = value { data.len() } else { 0 };
                if bytes > most {
                    return Err(Error::new(
                        ErrorCode::ResultTooLarge,
                        format!("a row has more than {most} bytes"),
                    ));
                }
                values.push(value.into());
            }
            take(values)?;
        }
        Ok(())
    }

    pub(crate) fn rows<'v>(
        &self,
        sql: &str,
        params: impl IntoIterator<Item = &'v Value>,
    ) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.each_row(sql, params, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first column of a cached statement, unless it fails or has more rows than `most`.
    pub(crate) fn column_up_to(&self, sql: &str, params: &[Value], most: usize) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        let take = |row: Vec<Value>| {
            values.extend(row.into_iter().next());
            if values.len() > most {
                Err(Error::new(ErrorCode::ResultTooLarge, "too many rows"))
            } else {
                Ok(())
            }
        };
        let steps = Allowance { steps: Some(1000 * most as u64), ..Allowance::default() };
        self.meter.within(&steps, || self.each_row(sql, params, take)).ok().map(|()| values)
    }

    /// Ends the open transaction, if SQLite has not done so itself.
    pub(crate) fn roll_back(&self) {
        if !self.is_autocommit()
            && let Err(error) = self.execute_batch("ROLLBACK")
        {
            tracing::error!(%error, "rollback failed");
        }
    }
}

const OTHER_STATEMENTS: [&str; 20] = [
    "ALTER",
    "ANALYZE",
    "ATTACH",
    "BEGIN",
    "COMMIT",
    "CREATE",
    "DELETE",
    "DETACH",
    "DROP",
    "END",
    "EXPLAIN",
    "INSERT",
    "PRAGMA",
    "REINDEX",
    "RELEASE",
    "REPLACE",
    "ROLLBACK",
    "SAVEPOINT",
    "UPDATE",
    "VACUUM",
];

/// SQLite compiles windows in a time that grows with the square of their number, and cannot be interrupted meanwhile.
fn check_windows(sql: &str) -> Result<()> {
    let mentions = sql.as_bytes().windows(4).filter(|word| word.eq_ignore_ascii_case(b"OVER")).count();
    let tokens = if mentions > MAX_WINDOWS { tokens::tokenize(sql).unwrap_or_default() } else { Vec::new() };
    let (mut windows, mut next) = (HashSet::default(), 1);
    while let Some(start) = (next..tokens.len()).find(|&at| tokens[at - 1].is("OVER")) {
        let end = tokens[start].is("(").then(|| tokens::closing(&tokens, start)).flatten().unwrap_or(start);
        windows.insert(tokens::render(&tokens[start..=end]));
        // A subquery inside may have windows too.
        next = start + 1;
        if windows.len() > MAX_WINDOWS {
            return Err(Error::new(
                ErrorCode::TooLarge,
                format!("the query has more than {MAX_WINDOWS} different windows"),
            ));
        }
    }
    Ok(())
}

fn has_second_statement(sql: &str) -> bool {
    let tokens = if sql.contains(';') { tokens::tokenize(sql).unwrap_or_default() } else { Vec::new() };
    tokens.iter().skip_while(|token| !token.is(";")).any(|token| !token.is(";"))
}

pub(crate) fn bind<'v>(
    statement: &mut Statement<'_>,
    params: impl IntoIterator<Item = &'v Value>,
) -> Result<()> {
    for (slot, value) in (1..=statement.parameter_count()).zip(params) {
        statement.raw_bind_parameter(slot, value.as_param())?;
    }
    Ok(())
}

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.connection()
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.connection_mut()
    }
}
