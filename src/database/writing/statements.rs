//! Running the user's SQL text: `execute`, `query` and scripts.

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Statement};

use super::transaction::{Transaction, is_plain_write, terminated};
use crate::config::Limits;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Allowance, Policy, Session, bind};
use crate::syntax::tokens;
use crate::value::{Binder, Header, Params, Row, Slots};

/// Longer statements are mostly data that comes once, and stay out of the statement cache.
const MAX_CACHED: usize = 16 << 10;

/// What [`Database::execute`](crate::Database::execute) did.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// # db.execute_batch("CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)")?;
/// let done = db.execute("INSERT INTO notes (body) VALUES (?) RETURNING upper(body)", ["hi"])?;
/// assert_eq!((done.changes, done.last_insert_rowid), (1, 1));
/// assert_eq!(done.rows[0].get::<String>(0)?, "HI");
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executed {
    /// An update with this version or a later one shows the commit.
    pub version: u64,
    /// The rows that its statements inserted, updated or deleted, without those of triggers and cascades.
    pub changes: u64,
    /// The rowid of the last row inserted.
    pub last_insert_rowid: i64,
    /// What its last statement returned, or if that has no columns, its last `RETURNING`.
    pub rows: Rows,
}

/// What a closure returned, with the version of the commit that it made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed<T> {
    /// What the closure returned.
    pub value: T,
    /// An update with this version or a later one shows the commit.
    pub version: u64,
}

fn fetch(session: &Session, statement: &mut Statement<'_>, limits: &Limits) -> Result<Rows> {
    let mut values = Vec::new();
    session.step_through(statement, limits.of_results().collect(&mut values, |values| values))?;
    // A cached statement learns of a new schema only by running.
    let header = if statement.column_count() == 0 {
        Header::none()
    } else {
        Header::unkeyed(statement.column_names())
    };
    Ok(Rows::new(&header, values.into_iter().map(|values| Row::new(&header, values))))
}

pub(in crate::database) fn query(
    session: &Session,
    sql: &str,
    params: &Params,
    allowance: &Allowance,
    limits: &Limits,
) -> Result<Rows> {
    limits.check_sql(sql.len())?;
    let mut statement = session.prepare_query(sql)?;
    let values = Slots::of(&statement).fill_exactly(params)?;
    bind(&mut statement, &values)?;
    let run = || session.with_values_up_to(limits.result_bytes, || fetch(session, &mut statement, limits));
    session.under(Policy::Restricted, || session.meter.within(allowance, run))
}

/// Prepares statements without running them, and returns what `inspect` makes of each.
#[cfg(feature = "dispatch")]
pub(in crate::database) fn prepare_each<T>(
    session: &Session,
    sql: &str,
    inspect: impl Fn(&Statement<'_>) -> T,
) -> Result<Vec<T>> {
    let text = terminated(sql)?;
    let all = || Ok(Batch::new(session, &text).map(|statement| Ok(inspect(&statement))).collect()?);
    let prepared = session.under(Policy::Restricted, all);
    session.take_seen();
    prepared.map_err(|error| session.with_suggestion(error))
}

impl Transaction<'_> {
    #[cfg(feature = "dispatch")]
    pub(crate) fn prepare_each<T>(&self, sql: &str, inspect: impl Fn(&Statement<'_>) -> T) -> Result<Vec<T>> {
        prepare_each(self.session, sql, inspect)
    }

    /// Runs statements that may not leave the transaction or touch settings. After an error, the
    /// transaction must be rolled back.
    pub(crate) fn run_untrusted(
        &self,
        sql: &str,
        params: &Params,
        allowance: &Allowance,
        limits: &Limits,
    ) -> Result<Executed> {
        let session = self.session;
        self.capture.borrow().expect(session, sql)?;
        let mut run = Run {
            transaction: self,
            params,
            binder: Binder::new(params),
            limits,
            done: None,
            returned: None,
        };
        session
            .under(Policy::Restricted, || session.meter.within(allowance, || run.all(sql)))
            .map_err(|error| session.with_suggestion(error))?;
        run.binder.check_all_used()?;
        run.done.ok_or_else(|| Error::bad_request("there is no statement to execute"))
    }
}

struct Run<'a, 't> {
    transaction: &'a Transaction<'t>,
    params: &'a Params,
    binder: Binder<'a>,
    limits: &'a Limits,
    done: Option<Executed>,
    /// What the last `RETURNING` so far gave.
    returned: Option<Rows>,
}

impl Run<'_, '_> {
    /// The plain writes at the start of the text come from the cache. From the first other statement on, each is prepared.
    fn all(&mut self, sql: &str) -> Result<()> {
        let (session, mut rest) = (self.transaction.session, tokens::skip_blanks(sql));
        let is_cached = sql.len() <= MAX_CACHED && memchr::memchr(0, sql.as_bytes()).is_none();
        while is_cached && !rest.is_empty() && is_plain_write(rest) {
            let (first, others) = tokens::split_at_semicolon(rest);
            rest = tokens::skip_blanks(others);
            let is_alone = self.done.is_none() && rest.is_empty();
            let put_back =
                if is_alone { self.transaction.capture.borrow().step_aside(session, first)? } else { None };
            session.with_statement(first, |statement| self.statement(statement, true))?;
            if let Some(triggers) = put_back {
                session.define(&triggers)?;
            }
        }
        if rest.is_empty() {
            return Ok(());
        }
        let text = terminated(rest)?;
        let mut batch = Batch::new(session, &text);
        while let Some(mut statement) = session.with_known_text(|| batch.next())? {
            self.statement(&mut statement, false)?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &mut Statement<'_>, is_plain_write: bool) -> Result<()> {
        if self.done.is_some() && matches!(self.params, Params::Positional(values) if !values.is_empty()) {
            return Err(Error::new(
                ErrorCode::Params,
                "positional parameters need a single statement: use named ones",
            ));
        }
        let session = self.transaction.session;
        let seen = session.take_seen();
        let text = if is_plain_write { None } else { statement.expanded_sql() };
        let starts_with =
            |words: &[&str]| text.as_deref().is_some_and(|text| tokens::starts_with(text, words));
        if starts_with(&["PRAGMA", "VACUUM", "EXPLAIN"]) {
            return Err(Error::new(ErrorCode::Forbidden, "PRAGMA, VACUUM and EXPLAIN are not allowed here"));
        }
        self.binder.bind(statement)?;
        let counts = is_plain_write
            || !statement.readonly() && starts_with(&["INSERT", "UPDATE", "DELETE", "REPLACE", "WITH"]);
        let earlier = self.done.take().unwrap_or_else(|| Executed {
            last_insert_rowid: session.last_insert_rowid(),
            ..Executed::default()
        });
        let run = || {
            let rows = fetch(session, statement, self.limits)?;
            let (changes, rowid) = if counts {
                (session.changes(), session.last_insert_rowid())
            } else {
                (0, earlier.last_insert_rowid)
            };
            Ok::<_, Error>(Executed {
                version: 0,
                changes: earlier.changes + changes,
                last_insert_rowid: rowid,
                rows,
            })
        };
        let mut done = self.transaction.capture.borrow_mut().run_prepared(session, &seen, run)??;
        match &self.returned {
            Some(rows) if done.rows.columns().is_empty() => done.rows = rows.clone(),
            _ if counts && !done.rows.columns().is_empty() => {
                self.returned = Some(done.rows.clone());
            }
            _ => {}
        }
        self.done = Some(done);
        Ok(())
    }
}
