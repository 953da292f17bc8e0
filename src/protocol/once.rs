//! A write that has an id happens once.
//!
//! The id and the answer are stored in the write's own transaction, so the file holds both the write and its id, or neither.
//! A failure is stored too. Otherwise a repeat could succeed after the writes that were sent behind it.
//! `docs/protocol.md` describes the table, which is a stored format.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};
use web_time::{Duration, SystemTime};

use super::{Fields, Principal};
use crate::sqlite::Session;
use crate::{Database, Error, ErrorCode, Result, Transaction};

const CREATE: &str = "\
CREATE TABLE main._livelite_writes (user TEXT NOT NULL, id TEXT NOT NULL, request TEXT NOT NULL, time INTEGER NOT NULL, \
failed INTEGER NOT NULL, answer TEXT NOT NULL, PRIMARY KEY (user, id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS main._livelite_writes_time ON _livelite_writes (time)";
const FIND: &str = "SELECT request, failed, answer FROM main._livelite_writes WHERE user = ? AND id = ?";
const HAS: &str = "SELECT 1 FROM main._livelite_writes WHERE user = ? AND id = ?";
const STORE: &str =
    "INSERT INTO main._livelite_writes (user, id, request, time, failed, answer) VALUES (?, ?, ?, ?, ?, ?)";
/// Each write prunes a little, so that none waits for a large delete. SQLite would scan the table to do both in one statement.
const EXPIRED: &str = "SELECT user, id FROM main._livelite_writes WHERE time < ? LIMIT 256";
const PRUNED_AT_ONCE: usize = 256;
const FORGET: &str = "DELETE FROM main._livelite_writes WHERE user = ? AND id = ?";

/// The fields of a write's `done`, or why the write has failed.
pub(super) type Answer = Result<String>;

/// A server's memory of the writes that had an id.
#[derive(Debug)]
pub(crate) struct IdempotencyStore {
    pub(super) duration: Duration,
    /// When this server has made the table, in milliseconds since 1970. Any earlier id went with the table that was dropped.
    made_at: AtomicI64,
    /// Whether no write with an id has been committed since `made_at`. A rollback takes a new table away again.
    is_unmade: AtomicBool,
    /// Until then, no write needs to look for ids that have expired.
    next_pruning: AtomicI64,
}

/// What a write is known by when it comes again.
pub(super) struct WriteId {
    write_ids: Arc<IdempotencyStore>,
    user: String,
    id: String,
    request: String,
    /// For a repeat, when the client says that it first sent the write.
    first_sent: Option<i64>,
    /// The id of a write that this one must not overtake.
    after: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    code: String,
    message: String,
    sqlite: Option<i32>,
    index: Option<usize>,
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

fn now() -> i64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

pub(crate) fn reused_id() -> Error {
    Error::bad_request("this write's id has been used for another request")
}

fn require_answered(session: &Session, user: &str, id: &str) -> Result<()> {
    match session.with_statement(HAS, |has| Ok::<_, Error>(has.exists((user, id))?)) {
        Ok(true) => Ok(()),
        Err(error) if error.code() != ErrorCode::UnknownTable => Err(error),
        _ => Err(Error::new(
            ErrorCode::Busy,
            "the write that this request comes after has not happened here yet",
        )),
    }
}

/// Fails with `busy` until the file has the principal's write with this id, as a replica does after a while.
pub(super) fn require_committed(db: &Database, principal: &Principal, id: &str) -> Result<()> {
    let user = principal
        .writer()
        .ok_or_else(|| Error::bad_request("the token has no sub, and so no writes with ids"))?;
    db.shared().inspect(|session, _| session.as_ourselves(|| require_answered(session, &user, id)))
}

impl IdempotencyStore {
    /// For the only server that a file ever has. A missing table then means that no write with an id has happened.
    #[cfg(feature = "browser")]
    pub(crate) fn of_sole_server(duration: Duration, db: &Database) -> Self {
        Self { made_at: AtomicI64::new(0), ..Self::new(duration, db) }
    }

    /// The first write with an id makes the table.
    pub(crate) fn new(duration: Duration, db: &Database) -> Self {
        let has_table =
            db.shared().inspect(|_, capture| Ok(capture.catalog.table("_livelite_writes").is_some()));
        let is_unmade = has_table == Ok(false);
        Self {
            duration,
            made_at: AtomicI64::new(if is_unmade { now() } else { 0 }),
            is_unmade: is_unmade.into(),
            next_pruning: AtomicI64::new(0),
        }
    }

    /// A write with an id has been committed.
    pub(super) fn note_commit(&self) {
        self.is_unmade.store(false, Relaxed);
    }

    /// Reads the table, and first makes it if it is not there.
    fn with_table<T>(
        &self,
        transaction: &Transaction<'_>,
        read: impl Fn(&Session) -> Result<T>,
    ) -> Result<T> {
        match read(transaction.session) {
            Err(error) if error.code() == ErrorCode::UnknownTable => {
                transaction.define(CREATE)?;
                if !self.is_unmade.swap(true, Relaxed) {
                    self.made_at.store(now(), Relaxed);
                }
                read(transaction.session)
            }
            outcome => outcome,
        }
    }

    /// While few ids expire, it looks for those only now and then.
    fn prune_if_due(&self, session: &Session, now: i64) -> Result<()> {
        let (duration, next) = (millis(self.duration), self.next_pruning.load(Relaxed));
        let pause = (duration / 100).min(1000);
        // The clock may have been set back.
        if !(next - pause..next).contains(&now)
            && prune(session, now.saturating_sub(duration))? < PRUNED_AT_ONCE
        {
            self.next_pruning.store(now + pause, Relaxed);
        }
        Ok(())
    }

    /// A write from before this time may have happened although its id is not in the table.
    fn horizon(&self) -> i64 {
        self.expiry().max(self.made_at.load(Relaxed))
    }

    fn expiry(&self) -> i64 {
        now().saturating_sub(millis(self.duration))
    }
}

/// Deletes some of the ids from before `expiry`, and returns how many.
fn prune(session: &Session, expiry: i64) -> Result<usize> {
    let expired = session.rows(EXPIRED, [&expiry.into()])?;
    expired.iter().try_for_each(|key| session.rows(FORGET, key).map(drop))?;
    Ok(expired.len())
}

impl WriteId {
    /// The id that an `execute` has, if any. The statements stay in `fields`.
    pub(super) fn read(
        fields: &mut Fields,
        write_ids: Option<&Arc<IdempotencyStore>>,
        principal: &Principal,
    ) -> Result<Option<Self>> {
        let Some(id) = fields.short_text("write_id")? else { return Ok(None) };
        let refusal = |why: &str| Error::bad_request(format!("this write has an id, but {why}"));
        if id.is_empty() {
            return Err(refusal("the id is empty"));
        }
        let age = fields.take::<u64>("age_ms", "a whole number")?.map(Duration::from_millis);
        Ok(Some(Self {
            write_ids: write_ids
                .ok_or_else(|| refusal("the server does not remember writes: see --remember-writes"))?
                .clone(),
            user: principal
                .writer()
                .ok_or_else(|| refusal("the token has no sub to keep its ids apart by"))?,
            id,
            request: fields.digest(&["sql", "name", "params", "writes"]),
            after: fields.short_text("after")?,
            first_sent: age.map(|age| now().saturating_sub(millis(age))),
        }))
    }

    /// The answer that the write has had, or else that of running it now. After an error, the transaction must be rolled back.
    pub(super) fn once(&self, transaction: &Transaction<'_>, run: impl FnOnce() -> Answer) -> Result<Answer> {
        let session = transaction.session;
        if let Some(answer) =
            session.as_ourselves(|| self.write_ids.with_table(transaction, |session| self.find(session)))?
        {
            return Ok(answer);
        } else if self.first_sent.is_some_and(|time| time < self.write_ids.horizon()) {
            let forgotten =
                "the write is older than the server remembers: it may have happened, and has not run again";
            return Ok(Err(Error::new(ErrorCode::OutcomeUnknown, forgotten)));
        }
        if let Some(earlier) = &self.after {
            session.as_ourselves(|| require_answered(session, &self.user, earlier))?;
        }
        let answer = transaction.attempt(run)?;
        session.as_ourselves(|| self.store(session, &answer))?;
        Ok(answer)
    }

    fn find(&self, session: &Session) -> Result<Option<Answer>> {
        let read = |row: &rusqlite::Row<'_>| <(String, bool, String)>::try_from(row);
        let found =
            session.with_statement(FIND, |find| find.query_row((&self.user, &self.id), read).optional())?;
        let Some((request, has_failed, answer)) = found else { return Ok(None) };
        let damaged =
            || Error::new(ErrorCode::Internal, "_livelite_writes holds an answer that cannot be read");
        if request != self.request {
            Err(reused_id())
        } else if has_failed {
            let Failure { code, message, sqlite, index } =
                serde_json::from_str(&answer).map_err(|_| damaged())?;
            Ok(Some(Err(Error::new(ErrorCode::named(&code), message).raised(sqlite).at(index))))
        } else {
            let fields =
                answer.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(damaged)?;
            Ok(Some(Ok(format!(",{fields}"))))
        }
    }

    fn store(&self, session: &Session, answer: &Answer) -> Result<()> {
        let text = match answer {
            Ok(fields) => format!("{{{}}}", &fields[1..]),
            Err(error) => {
                let (code, message) = (error.code().to_string(), error.to_string());
                serde_json::json!(Failure {
                    code,
                    message,
                    sqlite: error.sqlite_code(),
                    index: error.index()
                })
                .to_string()
            }
        };
        let now = now();
        self.write_ids.prune_if_due(session, now)?;
        let row = (&self.user, &self.id, &self.request, now, answer.is_err(), text);
        session.with_statement(STORE, |store| store.execute(row))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_costs_what_it_deletes() {
        let session = Session::in_memory(&format!(
            "{CREATE}; WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) \
             INSERT INTO _livelite_writes SELECT 'admin', i, '', i, 0, '' FROM n"
        ));
        let before = session.meter.steps();
        prune(&session, 4).unwrap();
        assert!(session.meter.steps() - before < 1000);
        assert_eq!(session.integer("SELECT min(time) FROM _livelite_writes"), Ok(4));
    }
}
