//! Opening connections with a database's settings.

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::{Connection, OpenFlags};
use web_time::{Duration, Instant};

use crate::clock::Clock;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Session, supply_functions};
use crate::value::Value;

type Setup = Arc<dyn Fn(&Connection) -> rusqlite::Result<()> + Send + Sync>;
type Connect = Arc<dyn Fn() -> rusqlite::Result<Connection> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Opener {
    /// None where no other connection can reach the database: in memory, or through `connect`.
    pub(super) path: Option<PathBuf>,
    pub(super) connect: Option<Connect>,
    pub(super) read_only: bool,
    pub(super) replica: bool,
    pub(super) must_exist: bool,
    pub(super) is_pooled: bool,
    pub(super) busy_timeout: Option<Duration>,
    pub(super) pragmas: Vec<(String, Value)>,
    pub(super) setups: Vec<Setup>,
}

impl Opener {
    /// With `may_create`, a missing file is created if the settings allow that.
    pub(super) fn open(&self, read_only: bool, may_create: bool) -> Result<Session> {
        let mut flags = OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags |= if read_only { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
        let (connection, is_new) = match self.path.as_deref().map(|path| (path, path.metadata())) {
            None => (
                self.connect
                    .as_ref()
                    .map_or_else(|| Connection::open_in_memory_with_flags(flags), |connect| connect())?,
                false,
            ),
            Some((_, Ok(found))) if found.is_dir() => return Err(Error::bad_request("it is a directory")),
            Some((path, Ok(found))) => {
                (Connection::open_with_flags(path, flags)?, found.len() == 0 && may_create && !read_only)
            }
            Some((path, Err(_))) if may_create && !read_only && !self.must_exist => {
                (Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_CREATE)?, true)
            }
            Some((_, Err(error))) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(Error::new(ErrorCode::NotFound, "there is no such file"));
            }
            Some((_, Err(error))) => return Err(Error::new(ErrorCode::Internal, error.to_string())),
        };
        connection.busy_timeout(
            self.busy_timeout.unwrap_or(Duration::from_secs(5)).min(Duration::from_secs(86_400)),
        )?;
        // Apple's systems sync to the disk itself only under `fullfsync`, which does nothing elsewhere.
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON")?;
        let is_set = |name: &str| self.pragmas.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        for (name, value) in &self.pragmas {
            match connection.pragma_update(None, name, value.as_param()) {
                // What is stored in the file is for the writer to set.
                Err(error)
                    if read_only && error.sqlite_error_code() == Some(rusqlite::ErrorCode::ReadOnly) => {}
                outcome => outcome?,
            }
        }
        if is_new && !is_set("journal_mode") {
            connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        if !read_only && is_wal(&connection)? {
            for (name, value) in [("synchronous", 2), ("journal_size_limit", 16 << 20)] {
                if !is_set(name) {
                    connection.pragma_update(None, name, value)?;
                }
            }
        }
        supply_functions(&connection)?;
        self.setups.iter().try_for_each(|setup| setup(&connection))?;
        Session::new(connection, Clock::new(Instant::now))
    }

    /// An empty database in memory, with as much of the schema as SQLite can create there.
    #[cfg(feature = "dispatch")]
    pub(super) fn copy_schema(&self, from: &Session) -> Result<Session> {
        let copy = Self { path: None, connect: None, ..self.clone() }.open(false, false)?;
        let objects = "SELECT sql FROM main.sqlite_master WHERE sql NOTNULL ORDER BY rootpage > 0, rowid";
        let objects = from.rows(objects, [])?;
        // Virtual tables come first, since they create their own storage. Triggers need a second pass.
        objects.iter().chain(&objects).for_each(|object| _ = copy.execute(&object[0].to_string(), ()));
        Ok(copy)
    }
}

pub(super) fn is_wal(connection: &Connection) -> Result<bool> {
    Ok(connection.query_row("PRAGMA main.journal_mode", (), |row| row.get::<_, String>(0))? == "wal")
}
