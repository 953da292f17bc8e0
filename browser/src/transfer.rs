//! A whole database, coming and going as the bytes of a file.

use std::ops::Range;

use livelite::{Error, ErrorCode, Result};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, MAIN_DB};

use crate::set_journal_mode;

/// The bytes of a file's header that say whether it is in WAL mode. With 1, the file needs no other beside it.
const JOURNAL_VERSIONS: Range<usize> = 18..20;

fn stand_alone(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.get_mut(JOURNAL_VERSIONS).into_iter().for_each(|versions| versions.fill(1));
    bytes
}

pub(crate) fn export(connection: &Connection) -> Result<Vec<u8>> {
    let mut copy = Connection::open_in_memory()?;
    copy_all(connection, &mut copy)?;
    Ok(stand_alone(copy.serialize(MAIN_DB)?.to_vec()))
}

/// Replaces all of the database, or on any error none of it.
pub(crate) fn import(connection: &mut Connection, bytes: Vec<u8>, is_file: bool) -> Result<()> {
    let (bytes, mut source) = (stand_alone(bytes), Connection::open_in_memory()?);
    let load =
        |into: &mut Connection| into.deserialize_read_exact(MAIN_DB, bytes.as_slice(), bytes.len(), false);
    let verdict = load(&mut source)
        .and_then(|()| source.query_row("PRAGMA quick_check(1)", (), |row| row.get::<_, String>(0)));
    match verdict.unwrap_or_else(|error| error.to_string()).as_str() {
        _ if bytes.is_empty() => return Err(Error::new(ErrorCode::BadRequest, "the file is empty")),
        "ok" => {}
        why => {
            return Err(Error::new(
                ErrorCode::BadRequest,
                format!("the bytes are no whole SQLite database: {why}"),
            ));
        }
    }
    if !is_file {
        return Ok(load(connection)?);
    }
    // In WAL mode, the size of a page could not change.
    set_journal_mode(connection, "delete")?;
    let copied = copy_all(&source, connection);
    set_journal_mode(connection, "wal")?;
    copied
}

fn copy_all(from: &Connection, to: &mut Connection) -> Result<()> {
    match Backup::new(from, to)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Error::new(ErrorCode::Busy, "the database is in use")),
    }
}
