//! A whole database, coming and going as the bytes of a file.

use std::ops::Range;

use livelite::{Error, ErrorCode, Result};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, MAIN_DB};

use crate::{set_journal_mode, wal};

const HEADER: usize = 100;
const MAGIC: &[u8] = b"SQLite format 3\0";
const PAGE_SIZE: usize = 16;
/// The bytes of a file's header that say whether it is in WAL mode. With 1, the file needs no other beside it.
const JOURNAL_VERSIONS: Range<usize> = 18..20;
/// The last byte of the text encoding. It is 2 or 3 for UTF-16.
const ENCODING: usize = 59;
/// The connections that open this name share one database in memory.
const COMPACTED: &str = "file:/export?vfs=memdb";

fn stand_alone(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.get_mut(JOURNAL_VERSIONS).into_iter().for_each(|versions| versions.fill(1));
    bytes
}

/// The file has neither the remembered writes, nor what is left of deleted rows.
pub(crate) fn export(connection: &Connection) -> Result<Vec<u8>> {
    let (mut copy, mut compacted) = (Connection::open_in_memory()?, Connection::open(COMPACTED)?);
    copy_all(connection, &mut copy)?;
    copy.execute_batch("PRAGMA secure_delete = ON; DROP TABLE IF EXISTS _livelite_writes")?;
    // Unlike a plain VACUUM, this keeps the rowids.
    let file = match copy.execute("VACUUM INTO ?", [COMPACTED]) {
        Ok(_) => &mut compacted,
        Err(error) if is_of_something_missing(&error) => &mut copy,
        Err(error) => return Err(error.into()),
    };
    Ok(stand_alone(file.serialize(MAIN_DB)?.to_vec()))
}

/// Whether a table needs a collation, a function or a module that its own application has. Damage has other codes.
fn is_of_something_missing(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| error.extended_code.get() & 0xff == rusqlite::ffi::SQLITE_ERROR)
}

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::BadRequest, format!("the file {why}"))
}

/// Replaces all of the database, or on any error none of it. Returns whether the file is in WAL mode, and has come without its log.
pub(crate) fn import(
    connection: &mut Connection,
    mut bytes: Vec<u8>,
    log: Option<&[u8]>,
    is_file: bool,
) -> Result<bool> {
    if bytes.len() < HEADER || !bytes.starts_with(MAGIC) {
        return Err(refusal(if bytes.is_empty() { "is empty" } else { "is not a SQLite database" }));
    }
    let lacks_log = log.is_none() && bytes[JOURNAL_VERSIONS] == [2, 2];
    let page_size = match u16::from_be_bytes([bytes[PAGE_SIZE], bytes[PAGE_SIZE + 1]]) {
        1 => 1 << 16,
        size => usize::from(size).max(512),
    };
    wal::apply(log.unwrap_or_default(), &mut bytes, page_size)?;
    // An open connection cannot change its encoding.
    if bytes[ENCODING] > 1 {
        return Err(refusal(
            "keeps its text as UTF-16: convert it with `sqlite3 old.db .dump | sqlite3 new.db`",
        ));
    }
    let (bytes, mut source) = (stand_alone(bytes), Connection::open_in_memory()?);
    let load =
        |into: &mut Connection| into.deserialize_read_exact(MAIN_DB, bytes.as_slice(), bytes.len(), false);
    let damage = load(&mut source).and_then(|()| find_damage(&source));
    if let Some(damage) = damage.unwrap_or_else(|error| Some(error.to_string())) {
        return Err(refusal(format_args!("is damaged or cut short: {damage}")));
    } else if !is_file {
        load(connection)?;
        crate::wipe_deleted_rows(connection)?;
        return Ok(lacks_log);
    }
    // In WAL mode, the size of a page could not change.
    set_journal_mode(connection, "delete")?;
    let copied = copy_all(&source, connection);
    set_journal_mode(connection, "wal")?;
    copied.map(|()| lacks_log)
}

/// Where SQLite cannot check the whole file, it checks each table that it can.
fn find_damage(source: &Connection) -> rusqlite::Result<Option<String>> {
    source.execute_batch("PRAGMA ignore_check_constraints = ON")?;
    let check = |what: &str| match source
        .query_row(&format!("PRAGMA quick_check({what})"), (), |row| row.get::<_, String>(0))
    {
        Err(error) if is_of_something_missing(&error) => Ok(None),
        verdict => verdict.map(Some),
    };
    let mut verdicts = vec![check("1")?];
    if verdicts == [None] {
        let mut tables = source.prepare("SELECT quote(name) FROM sqlite_master WHERE type = 'table'")?;
        verdicts =
            tables.query_map((), |row| check(&row.get::<_, String>(0)?))?.collect::<rusqlite::Result<_>>()?;
    }
    Ok(verdicts.into_iter().flatten().find(|verdict| verdict != "ok"))
}

fn copy_all(from: &Connection, to: &mut Connection) -> Result<()> {
    match Backup::new(from, to)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Error::new(ErrorCode::Busy, "the database is in use")),
    }
}
