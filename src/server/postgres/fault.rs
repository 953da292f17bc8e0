//! Errors with their SQLSTATE.

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::response::ErrorResponse;
use rusqlite::ffi;

use crate::{Error, ErrorCode};

/// Of prepared statements, of portals and of settings.
const MAX_NAMED: usize = 10_000;

pub(super) fn check_room(count: usize, what: &str) -> Outcome {
    if count < MAX_NAMED {
        Ok(())
    } else {
        Err(Fault::new("53400", format!("this connection has {MAX_NAMED} {what} already")))
    }
}

pub(super) type Outcome<T = ()> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) state: &'static str,
    message: String,
    /// Whether the connection ends with it.
    pub(super) is_fatal: bool,
}

impl Fault {
    pub(super) fn new(state: &'static str, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), is_fatal: false }
    }

    pub(super) fn fatal(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    pub(super) fn broken(why: impl std::fmt::Display) -> Self {
        Self::new("08P01", why.to_string()).fatal()
    }

    pub(super) fn cancelled() -> Self {
        Self::new("57014", "canceling statement due to user request")
    }

    pub(super) fn message(&self) -> Backend {
        let severity = if self.is_fatal { "FATAL" } else { "ERROR" };
        let fields =
            [(b'S', severity), (b'V', severity), (b'C', self.state), (b'M', &self.message.replace('\0', ""))];
        Backend::ErrorResponse(ErrorResponse::new(
            fields.map(|(field, text)| (field, text.to_owned())).into(),
        ))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let says = |text: &str| error.message().contains(text);
        let state = match (error.code(), error.sqlite_code().unwrap_or(0)) {
            (
                _,
                ffi::SQLITE_CONSTRAINT_UNIQUE
                | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
                | ffi::SQLITE_CONSTRAINT_ROWID,
            ) => "23505",
            (_, ffi::SQLITE_CONSTRAINT_NOTNULL) => "23502",
            (_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => "23503",
            (_, ffi::SQLITE_CONSTRAINT_CHECK) => "23514",
            (_, ffi::SQLITE_CONSTRAINT_TRIGGER) => "P0001",
            (_, ffi::SQLITE_MISMATCH) => "42804",
            (_, ffi::SQLITE_FULL) => "53100",
            (_, code) if code & 0xff == ffi::SQLITE_CONSTRAINT => "23000",
            (ErrorCode::Sql, _) if says("no such column") || says("has no column") => "42703",
            (ErrorCode::Sql, _) if says("no such function") => "42883",
            (ErrorCode::Sql, _) if says("already exists") => "42P07",
            (ErrorCode::Sql, _) if says("overflow") => "22003",
            (ErrorCode::Sql | ErrorCode::BadRequest, _) => "22000",
            (ErrorCode::Syntax, _) => "42601",
            (ErrorCode::NotAQuery, _) => "42809",
            (ErrorCode::UnknownTable, _) => "42P01",
            (ErrorCode::Params, _) => "42P02",
            (ErrorCode::Forbidden, _) if says("read-only") || says("replica") => "25006",
            (ErrorCode::Forbidden, _) => "42501",
            (ErrorCode::Unauthorized, _) => "28000",
            (ErrorCode::GlobalLimit | ErrorCode::ConnectionLimit | ErrorCode::RateLimited, _) => "53400",
            (ErrorCode::ResultTooLarge | ErrorCode::TooLarge, _) => "54000",
            (ErrorCode::Timeout, _) => "57014",
            (ErrorCode::Busy, _) => "55P03",
            (ErrorCode::Closed, _) => "57P01",
            _ => "XX000",
        };
        Self::new(state, error.message())
    }
}
