//! A device's own tables. `docs/sync.md` describes them, since they are a stored format.

use rusqlite::OptionalExtension;

use crate::sqlite::Session;
use crate::sync::manifest::{FORMAT, seconds_now};
use crate::{Database, Error, ErrorCode, Result};

const CREATE: &str = "
CREATE TABLE main._livelite_sync_device (format INTEGER NOT NULL, id TEXT NOT NULL, is_known INTEGER NOT NULL, server TEXT, user TEXT,
    subject TEXT, answered INTEGER NOT NULL, tag INTEGER NOT NULL);
CREATE TABLE main._livelite_sync_manifest (digest TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE main._livelite_sync_shapes (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, params TEXT NOT NULL,
    is_loaded INTEGER NOT NULL, followed INTEGER NOT NULL, UNIQUE (name, params));
CREATE TABLE main._livelite_sync_parts (runs TEXT NOT NULL);
CREATE TABLE main._livelite_pending (id INTEGER PRIMARY KEY, tag INTEGER NOT NULL, request TEXT NOT NULL);
CREATE TABLE main._livelite_refused (id INTEGER PRIMARY KEY, request TEXT, code TEXT NOT NULL, message TEXT NOT NULL);
INSERT INTO main._livelite_sync_device VALUES (1, lower(hex(randomblob(16))), 0, NULL, NULL, NULL, 0, 0)";

pub(super) fn create(db: &Database) -> Result<()> {
    match db.shared().read(|session| session.integer("SELECT format FROM main._livelite_sync_device")) {
        Ok(FORMAT) => Ok(()),
        Ok(_) => Err(Error::bad_request("the device's file has a newer format: upgrade livelite")),
        Err(error) if error.code() == ErrorCode::UnknownTable => db.write(|new| new.define(CREATE)).map(drop),
        Err(error) => Err(error),
    }
}

/// Runs one of livelite's own statements.
pub(super) fn change(session: &Session, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
    session.as_ourselves(|| Ok(session.with_statement(sql, |statement| statement.execute(params))?))
}

pub(super) fn first<T>(session: &Session, sql: &str, params: impl rusqlite::Params) -> Result<Option<T>>
where
    T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
{
    Ok(session
        .with_statement(sql, |statement| statement.query_row(params, |row| T::try_from(row)).optional())?)
}

pub(super) fn damaged() -> Error {
    Error::new(ErrorCode::Internal, "the tables of sync in the device's file are damaged")
}

/// The device's row, but for its format and the subject of its tokens.
#[derive(serde::Serialize)]
pub(super) struct Identity {
    device: String,
    pub(super) is_known: bool,
    server: Option<String>,
    user: Option<String>,
    /// The last write that has its answer, and that write's tag.
    pub(super) number: i64,
    pub(super) tag: i64,
}

impl Identity {
    pub(super) fn read(session: &Session) -> Result<Self> {
        let sql = "SELECT id, is_known, server, user, answered, tag FROM main._livelite_sync_device";
        let (device, is_known, server, user, number, tag) = first(session, sql, ())?.ok_or_else(damaged)?;
        Ok(Self { device, is_known, server, user, number, tag })
    }
}

/// A shape with its parameters, whose rows the device holds or has asked for.
#[derive(Clone)]
pub(super) struct HeldShape {
    pub(super) number: i64,
    pub(super) name: String,
    /// As JSON.
    pub(super) params: String,
    pub(super) is_loaded: bool,
    followed: i64,
}

impl HeldShape {
    /// That which has gone longest without a follower comes first.
    pub(super) fn all(session: &Session) -> Result<Vec<Self>> {
        let sql = "SELECT number, name, params, is_loaded, followed FROM main._livelite_sync_shapes ORDER BY followed, number";
        let read = |row: &rusqlite::Row<'_>| {
            let (number, name, params, is_loaded, followed) = row.try_into()?;
            Ok(Self { number, name, params, is_loaded, followed })
        };
        Ok(session
            .with_statement(sql, |statement| statement.query_map((), read)?.collect::<Result<_, _>>())?)
    }

    pub(super) fn add(session: &Session, name: &str, params: &str) -> Result<Self> {
        let (sql, followed) =
            ("INSERT INTO main._livelite_sync_shapes VALUES (NULL, ?, ?, 0, ?)", seconds_now());
        change(session, sql, (name, params, followed))?;
        Ok(Self {
            number: session.last_insert_rowid(),
            name: name.into(),
            params: params.into(),
            is_loaded: false,
            followed,
        })
    }

    pub(super) fn days_unfollowed(&self) -> i64 {
        (seconds_now() - self.followed) / 86_400
    }

    /// It writes at most once a day.
    pub(super) fn note_followed(&self, db: &Database) -> Result<()> {
        if self.days_unfollowed() > 0 {
            let sql = "UPDATE main._livelite_sync_shapes SET followed = ? WHERE number = ?";
            db.write(|transaction| change(transaction.session, sql, (seconds_now(), self.number)))?;
        }
        Ok(())
    }
}
