//! The crate's one error type, and how SQLite's failures map to its codes.

use std::fmt;
use std::sync::Arc;

use rusqlite::ffi;

/// What the triggers on a device's tables raise. Those are stored, so the text must never change.
pub(crate) const WRITE_TO_SYNCED_TABLE: &str = "a synced table takes only the named writes of its server";

/// A result whose error is livelite's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed: a [`code`](Self::code) for programs and a message for people.
///
/// ```
/// use livelite::{Database, ErrorCode};
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE messages (body)")?;
/// let error = db.subscribe("SELECT * FROM mesages", ()).unwrap_err();
/// assert_eq!(error.code(), ErrorCode::UnknownTable);
/// assert_eq!(error.to_string(), "no such table: mesages (did you mean messages?)");
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: ErrorCode,
    message: Arc<str>,
    sqlite: Option<i32>,
    constraint: Option<Constraint>,
    index: Option<u32>,
}

/// The kind of constraint that a write has broken.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE users (name UNIQUE); INSERT INTO users VALUES ('ada')")?;
/// let error = db.execute("INSERT INTO users VALUES ('ada')", ()).unwrap_err();
/// assert_eq!(error.constraint(), Some(livelite::Constraint::Unique));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// `UNIQUE` or `PRIMARY KEY`.
    Unique,
    /// `REFERENCES`, whether it is checked at once or deferred.
    ForeignKey,
    /// `NOT NULL`.
    NotNull,
    /// `CHECK`.
    Check,
}

impl Constraint {
    /// The kind as the protocol spells it, such as `foreign_key`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unique => "unique",
            Self::ForeignKey => "foreign_key",
            Self::NotNull => "not_null",
            Self::Check => "check",
        }
    }

    #[cfg(feature = "remote")]
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Unique, Self::ForeignKey, Self::NotNull, Self::Check]
            .into_iter()
            .find(|kind| kind.as_str() == name)
    }

    fn of(sqlite_code: i32, message: &str) -> Option<Self> {
        Some(match sqlite_code {
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID => Self::Unique,
            ffi::SQLITE_CONSTRAINT_FOREIGNKEY => Self::ForeignKey,
            // SQLite carries `RESTRICT` out as a trigger that raises this message.
            ffi::SQLITE_CONSTRAINT_TRIGGER if message == "FOREIGN KEY constraint failed" => Self::ForeignKey,
            ffi::SQLITE_CONSTRAINT_NOTNULL => Self::NotNull,
            ffi::SQLITE_CONSTRAINT_CHECK => Self::Check,
            _ => return None,
        })
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The kind of an [`Error`]. [`as_str`](Self::as_str) gives its name in the protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorCode { $($(#[$doc])* $variant,)* }

        impl ErrorCode {
            /// The code as the protocol spells it, such as `unknown_table`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            #[cfg(feature = "dispatch")]
            pub(crate) fn named(name: &str) -> Self {
                match name { $($name => Self::$variant,)* _ => Self::Internal }
            }
        }
    };
}

codes! {
    /// The request is malformed, or asks for something that cannot be.
    BadRequest = "bad_request",
    /// SQLite cannot parse the statement.
    Syntax = "syntax",
    /// The text is not exactly one read-only query.
    NotAQuery = "not_a_query",
    /// The statement names a table or view that does not exist.
    UnknownTable = "unknown_table",
    /// The parameters do not fit the statement.
    Params = "params",
    /// Any other failure of the statement, such as a constraint.
    Sql = "sql",
    /// The database has as many subscriptions, or the server as many connections, as it allows.
    GlobalLimit = "global_limit",
    /// The connection has as many subscriptions as it may.
    ConnectionLimit = "connection_limit",
    /// The result has too many rows or bytes.
    ResultTooLarge = "result_too_large",
    /// The request or its SQL is too long.
    TooLarge = "too_large",
    /// The connection subscribes too fast.
    RateLimited = "rate_limited",
    /// The statement ran for too long.
    Timeout = "timeout",
    /// Another connection holds a lock. Trying again may work.
    Busy = "busy",
    /// The token is missing, wrong or expired.
    Unauthorized = "unauthorized",
    /// The statement or request is not allowed here.
    Forbidden = "forbidden",
    /// A requirement of a named write does not hold, and nothing was written.
    Refused = "refused",
    /// There is no such file, subscription, named query or route.
    NotFound = "not_found",
    /// The change feed cannot go on without a gap.
    HistoryLost = "history_lost",
    /// The subscription, connection or database has ended.
    Closed = "closed",
    /// A write was sent, and the connection broke before its answer came.
    OutcomeUnknown = "outcome_unknown",
    /// The system failed: I/O, a full disk, memory or a damaged file.
    Internal = "internal",
}

impl ErrorCode {
    /// See [`Error::is_passing`].
    pub(crate) fn is_passing(self) -> bool {
        matches!(self, Self::Busy | Self::Internal)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Error {
    /// An error of the application's own, for a `write` closure or an authentication hook to return.
    pub fn new(code: ErrorCode, message: impl AsRef<str>) -> Self {
        Self { code, message: message.as_ref().into(), sqlite: None, constraint: None, index: None }
    }

    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The message, as `Display` prints it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// SQLite's extended result code, where SQLite raised the error.
    pub fn sqlite_code(&self) -> Option<i32> {
        self.sqlite
    }

    /// The kind of constraint that the write has broken, if that is the cause.
    pub fn constraint(&self) -> Option<Constraint> {
        self.constraint
    }

    /// Which of several writes that were sent as one has failed, counting from 0.
    pub fn index(&self) -> Option<usize> {
        self.index.map(|index| index as usize)
    }

    #[cfg(feature = "dispatch")]
    pub(crate) fn at(self, index: Option<usize>) -> Self {
        Self { index: index.and_then(|index| index.try_into().ok()), ..self }
    }

    #[cfg(feature = "remote")]
    pub(crate) fn breaking(self, constraint: Option<Constraint>) -> Self {
        Self { constraint, ..self }
    }

    #[cfg(feature = "dispatch")]
    pub(crate) fn unauthorized(message: impl AsRef<str>) -> Self {
        Self::new(ErrorCode::Unauthorized, message)
    }

    pub(crate) fn bad_request(message: impl AsRef<str>) -> Self {
        Self::new(ErrorCode::BadRequest, message)
    }

    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorCode::Closed, format!("the {what} has ended"))
    }

    pub(crate) fn reworded(&self, message: impl AsRef<str>) -> Self {
        Self { message: message.as_ref().into(), ..self.clone() }
    }

    /// Whether the system is at fault and not the query, so that the same run may work later.
    pub(crate) fn is_passing(&self) -> bool {
        self.code.is_passing()
    }

    /// Whether the disk has not taken a write, as when it is full.
    pub(crate) fn is_of_disk(&self) -> bool {
        self.sqlite.is_some_and(|code| [ffi::SQLITE_FULL, ffi::SQLITE_IOERR].contains(&(code & 0xff)))
    }

    fn from_sqlite(failure: ffi::Error, message: &str) -> Self {
        use ffi::ErrorCode as Sqlite;
        let unparsed = ["syntax error", "incomplete input", "unrecognized token"];
        let code = match failure.code {
            Sqlite::DatabaseBusy | Sqlite::DatabaseLocked | Sqlite::FileLockingProtocolFailed => {
                ErrorCode::Busy
            }
            Sqlite::OperationInterrupted => ErrorCode::Timeout,
            Sqlite::ConstraintViolation if message == WRITE_TO_SYNCED_TABLE => ErrorCode::Forbidden,
            Sqlite::TooBig => ErrorCode::TooLarge,
            Sqlite::ReadOnly | Sqlite::AuthorizationForStatementDenied => ErrorCode::Forbidden,
            Sqlite::SystemIoFailure
            | Sqlite::DatabaseCorrupt
            | Sqlite::NotADatabase
            | Sqlite::OutOfMemory
            | Sqlite::DiskFull
            | Sqlite::CannotOpen => ErrorCode::Internal,
            Sqlite::Unknown if message.starts_with("no such table") => ErrorCode::UnknownTable,
            Sqlite::Unknown if unparsed.iter().any(|sign| message.contains(sign)) => ErrorCode::Syntax,
            _ => ErrorCode::Sql,
        };
        let message = match code {
            ErrorCode::Timeout => "the statement ran for too long, or was cancelled",
            ErrorCode::Sql if message.contains("error in trigger _livelite") => {
                "livelite's triggers block this ALTER TABLE: run it with the transaction's own `execute`, or in `migrate`"
            }
            _ => message,
        };
        #[allow(clippy::useless_conversion, reason = "its type depends on the version of rusqlite")]
        Self::new(code, message).raised(Some(failure.extended_code.into()))
    }

    /// The error as one that SQLite has raised, with this extended code.
    pub(crate) fn raised(self, sqlite: Option<i32>) -> Self {
        Self { sqlite, constraint: sqlite.and_then(|code| Constraint::of(code, &self.message)), ..self }
    }
}

/// So that a closure for [`Database::write`](crate::Database::write) can return a `rusqlite::Result`.
impl From<Error> for rusqlite::Error {
    fn from(error: Error) -> Self {
        let code = error.sqlite.unwrap_or(match error.code {
            ErrorCode::Forbidden => ffi::SQLITE_AUTH,
            ErrorCode::Busy => ffi::SQLITE_BUSY,
            _ => ffi::SQLITE_ERROR,
        });
        Self::SqliteFailure(ffi::Error::new(code), Some(error.to_string()))
    }
}

/// It has the fields `code`, `message` and `constraint`, as in the protocol.
#[cfg(feature = "serde")]
impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut fields = serializer.serialize_struct("Error", 3)?;
        fields.serialize_field("code", self.code.as_str())?;
        fields.serialize_field("message", self.message())?;
        fields.serialize_field("constraint", &self.constraint.map(Constraint::as_str))?;
        fields.end()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error as Source;
        match error {
            Source::SqliteFailure(failure, Some(message)) => Self::from_sqlite(failure, &message),
            Source::SqliteFailure(failure, None) => Self::from_sqlite(failure, &failure.to_string()),
            // Its `Display` repeats the statement, which must stay out of messages and logs.
            Source::SqlInputError { error, msg, .. } => Self::from_sqlite(error, &msg),
            Source::InvalidParameterCount(..)
            | Source::InvalidParameterName(_)
            | Source::ToSqlConversionFailure(_) => Self::new(ErrorCode::Params, error.to_string()),
            _ => Self::new(ErrorCode::Sql, error.to_string()),
        }
    }
}
