//! Statements that return their own parameters, and the connections on which they run.

use std::any::Any;
use std::fmt::Display;

use parking_lot::Mutex;
use rusqlite::types::ValueRef;

use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{join, quote};
use crate::value::{Params, Row, Value};

/// SQLite takes 32,766 parameters, and a row has up to 2,000 columns.
const VALUES_AT_ONCE: usize = 2000;

/// Lends one of the ORM's connections to an empty database. There are as many as have been needed at once.
pub(super) fn with_connection<C: Any + Send, T>(
    open: impl FnOnce() -> Result<C>,
    work: impl FnOnce(&mut C) -> Result<T>,
) -> Result<T> {
    static IDLE: Mutex<Vec<Box<dyn Any + Send>>> = Mutex::new(Vec::new());
    let found = IDLE.lock().extract_if(.., |idle| idle.is::<C>()).next();
    let mut connection =
        found.and_then(|idle| idle.downcast().ok()).map_or_else(|| open().map(Box::new), Ok)?;
    let outcome = work(&mut connection);
    IDLE.lock().push(connection);
    outcome
}

/// It gives one row for each parameter, with the text that [`read_params`] takes.
pub(super) fn params_sql(count: usize) -> String {
    format!(
        "SELECT typeof(column1) || ' ' || iif(typeof(column1) = 'real', quote(column1), hex(column1)) FROM (VALUES {})",
        join((0..count).map(|_| "(?)"), ", ")
    )
}

pub(super) fn read_params(echoed: &[String]) -> Result<Params> {
    let read = |text: &String| {
        let (class, digits) = text.split_once(' ')?;
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        let bytes = || (0..digits.len()).step_by(2).map(byte).collect::<Option<Vec<u8>>>();
        Some(match class {
            "integer" => Value::Integer(String::from_utf8(bytes()?).ok()?.parse().ok()?),
            "real" => Value::Real(digits.parse().ok()?),
            "text" => ValueRef::Text(&bytes()?).into(),
            "blob" => Value::Blob(bytes()?),
            _ => Value::Null,
        })
    };
    let values = echoed.iter().map(read).collect::<Option<_>>();
    values.map(Params::Positional).ok_or_else(|| wrong_params("SQLite has not returned them"))
}

/// Decodes rows a batch at a time. `load` gets a statement that returns the batch, with one parameter for each value.
pub(super) fn decode<T>(
    rows: &[Row],
    mut load: impl FnMut(String, &[Row]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let Some(columns) = rows.first().map(Row::columns) else { return Ok(Vec::new()) };
    let list =
        join((1..).zip(columns).map(|(number, name)| format!("column{number} AS {}", quote(name))), ", ");
    let one_row = format!("({})", join(columns.iter().map(|_| "?"), ", "));
    let mut items = Vec::with_capacity(rows.len());
    for batch in rows.chunks((VALUES_AT_ONCE / columns.len()).max(1)) {
        items.extend(load(
            format!("SELECT {list} FROM (VALUES {})", join(batch.iter().map(|_| &one_row), ", ")),
            batch,
        )?);
    }
    Ok(items)
}

pub(super) fn wrong_params(why: impl Display) -> Error {
    Error::new(ErrorCode::Params, format!("cannot read the query's parameters: {why}"))
}

pub(super) fn wrong_row(why: impl Display) -> Error {
    Error::new(ErrorCode::Sql, format!("cannot read the row: {why}"))
}

pub(super) fn no_connection(why: impl Display) -> Error {
    Error::new(ErrorCode::Internal, format!("the ORM cannot open a SQLite database in memory: {why}"))
}
