//! Opening connections with a database's settings.

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use web_time::{Duration, Instant};

use super::encryption;
use crate::clock::Clock;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::clock::vfs;
use crate::sqlite::{Session, supply_functions};
use crate::value::Value;

type Setup = Arc<dyn Fn(&Connection) -> rusqlite::Result<()> + Send + Sync>;
type Connect = Arc<dyn Fn(&CStr) -> rusqlite::Result<Connection> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Opener {
    /// None where no other connection can reach the database: in memory, or through `connect`.
    pub(super) path: Option<PathBuf>,
    pub(super) connect: Option<Connect>,
    pub(super) read_only: bool,
    /// None until it has been told from the files.
    pub(super) replica: Option<bool>,
    pub(super) keeps_journal_mode: bool,
    pub(super) must_exist: bool,
    pub(super) is_pooled: bool,
    pub(super) busy_timeout: Option<Duration>,
    pub(super) pragmas: Vec<(String, Value)>,
    pub(super) setups: Vec<Setup>,
    /// What `PRAGMA rekey` has set, in place of the key that the settings give.
    pub(super) newer_key: Arc<Mutex<Option<String>>>,
}

impl Opener {
    pub(super) fn is_replica(&self) -> bool {
        self.replica == Some(true)
    }

    /// Whether the file is to be put into WAL mode, in which livelite's reads cannot fail another program's writes.
    pub(super) fn wants_wal(&self) -> bool {
        self.path.is_some() && !self.read_only && !self.keeps_journal_mode && !self.sets("journal_mode")
    }

    pub(super) fn sets(&self, pragma: &str) -> bool {
        self.pragmas.iter().any(|(name, _)| name.eq_ignore_ascii_case(pragma))
    }

    pub(super) fn open_reader(&self) -> Result<Session> {
        self.configure(self.connect_with(OpenFlags::SQLITE_OPEN_READ_ONLY)?, true)
    }

    /// The connection of a read-only database is opened for writing too, and then refuses writes. SQLite's last
    /// connection moves the `-wal` into the file as it closes, and only a connection that is open for writing can.
    pub(super) fn open_writer(&self, may_create: bool) -> Result<Session> {
        let flags = if self.is_replica() {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else if may_create && !self.read_only && !self.must_exist {
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        };
        self.configure(self.connect_with(flags)?, self.read_only)
    }

    fn connect_with(&self, flags: OpenFlags) -> Result<Connection> {
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let Some(path) = &self.path else {
            return Ok(match &self.connect {
                Some(connect) => connect(vfs())?,
                None => Connection::open_in_memory_with_flags_and_vfs(flags, vfs())?,
            });
        };
        match path.metadata() {
            Ok(found) if found.is_dir() => Err(Error::bad_request("it is a directory")),
            Err(error) if !flags.contains(OpenFlags::SQLITE_OPEN_CREATE) => Err(match error.kind() {
                std::io::ErrorKind::NotFound => Error::new(ErrorCode::NotFound, "there is no such file"),
                _ => Error::new(ErrorCode::Internal, error.to_string()),
            }),
            _ => Ok(Connection::open_with_flags_and_vfs(path, flags, vfs())?),
        }
    }

    fn configure(&self, mut connection: Connection, read_only: bool) -> Result<Session> {
        connection.busy_timeout(
            self.busy_timeout.unwrap_or(Duration::from_secs(5)).min(Duration::from_secs(86_400)),
        )?;
        // Apple's systems sync to the disk itself only under `fullfsync`, which does nothing elsewhere.
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON")?;
        let can_write = !connection.is_readonly("main")?;
        if read_only && can_write {
            connection.pragma_update(None, "query_only", true)?;
        }
        if encryption::is_available(&connection) {
            // The set-up may give the key, so it comes before the other pragmas, some of which read the file.
            let newer_key = self.newer_key.lock().clone();
            newer_key.iter().try_for_each(|key| connection.pragma_update(None, "key", key))?;
            let set = encryption::pragmas_set_by(&mut connection, newer_key.is_some(), |connection| {
                self.set_pragmas(connection, read_only, encryption::is_of_key)?;
                self.set_up(connection)
            })?;
            self.set_pragmas(&connection, read_only, |name| {
                !set.iter().any(|set| set.eq_ignore_ascii_case(name))
            })?;
        } else {
            encryption::refuse_key(self.pragmas.iter().map(|(name, _)| name))?;
            self.set_pragmas(&connection, read_only, |_| true)?;
            let set =
                encryption::pragmas_set_by(&mut connection, false, |connection| self.set_up(connection))?;
            encryption::refuse_key(set.iter())?;
        }
        Session::new(connection, Clock::new(Instant::now))
    }

    /// Sets those of the application's pragmas, and of the defaults that need the file, which are `wanted`.
    fn set_pragmas(
        &self,
        connection: &Connection,
        read_only: bool,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for (name, value) in self.pragmas.iter().filter(|(name, _)| wanted(name)) {
            // What is stored in the file is for the writer to set. `query_only` does not stop a change of journal mode.
            if read_only && name.eq_ignore_ascii_case("journal_mode") {
                continue;
            }
            match connection.pragma_update(None, name, value.as_param()) {
                Err(error)
                    if read_only && error.sqlite_error_code() == Some(rusqlite::ErrorCode::ReadOnly) => {}
                outcome => outcome?,
            }
        }
        for (name, value) in [("synchronous", 2), ("journal_size_limit", 16 << 20)] {
            if wanted(name) && !self.sets(name) && !connection.is_readonly("main")? {
                connection.pragma_update(None, name, value)?;
            }
        }
        Ok(())
    }

    fn set_up(&self, connection: &Connection) -> Result<()> {
        supply_functions(connection)?;
        Ok(self.setups.iter().try_for_each(|setup| setup(connection))?)
    }

    /// Has later connections use the key that `PRAGMA rekey` was given, if the file has that key now.
    pub(super) fn note_rekey(&self, key: String) {
        let with_key = Self { newer_key: Arc::new(Some(key.clone()).into()), ..self.clone() };
        if with_key
            .open_reader()
            .and_then(|reader| reader.integer("SELECT count(*) FROM sqlite_master"))
            .is_ok()
        {
            *self.newer_key.lock() = Some(key);
        }
    }

    /// An empty database in memory, with as much of the schema as SQLite can create there.
    #[cfg(feature = "dispatch")]
    pub(super) fn copy_schema(&self, from: &Session) -> Result<Session> {
        let copy = Self { path: None, connect: None, read_only: false, replica: None, ..self.clone() }
            .open_writer(false)?;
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
