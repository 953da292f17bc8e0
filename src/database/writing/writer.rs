//! The one connection that writes. It also looks at what other processes have committed.

use std::time::Duration;

use crate::capture::{Capture, NOT_IN_WAL_MODE};
use crate::database::opener::{Opener, is_wal};
use crate::database::reading::readers::Readers;
use crate::database::watching::file_state::FileState;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::Session;

// The comments keep these apart from the application's own in the statement cache, where the
// authorizer would not see them again.
pub(in crate::database) const BEGIN: &str = "BEGIN /* livelite */";
const BEGIN_IMMEDIATE: &str = "BEGIN /* livelite */ IMMEDIATE";
pub(in crate::database) const COMMIT: &str = "COMMIT /* livelite */";

/// A commit that lands just as a transaction begins leaves it open which of the two came first.
const TRIES_TO_MATCH: usize = 8;
const CLOSING_TRIES: usize = 25;
const CLOSING_PAUSE: Duration = Duration::from_millis(10);

thread_local! {
    /// The length of the WAL after this thread's last commit. Older versions of rusqlite take no closure with state as the hook.
    static WAL_PAGES: std::cell::Cell<i32> = const { std::cell::Cell::new(0) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::database) enum Access {
    Read,
    Write,
}

#[derive(Debug, Default)]
pub(in crate::database) struct Writer {
    pub(in crate::database) session: Option<Session>,
    pub(in crate::database) capture: Capture,
    pub(in crate::database) file: FileState,
    /// None until it has been checked.
    pub(in crate::database) is_wal: Option<bool>,
    /// Whether another program's lock has kept the file from being put into WAL mode.
    pub(in crate::database) awaits_wal: bool,
    /// As the application has set it.
    pub(in crate::database) busy_timeout: Duration,
    /// Whether the connection has no busy timeout at present.
    never_waits: bool,
    /// As the application has set `wal_autocheckpoint`, in pages.
    checkpoint_after: i32,
}

/// The parts of a writer that is connected.
pub(in crate::database) struct Open<'a> {
    pub(in crate::database) session: &'a Session,
    pub(in crate::database) capture: &'a mut Capture,
    pub(super) file: &'a mut FileState,
}

impl Writer {
    pub(in crate::database) fn parts(&mut self) -> Result<Open<'_>> {
        let session = self.session.as_ref().ok_or_else(|| Error::closed("database"))?;
        Ok(Open { session, capture: &mut self.capture, file: &mut self.file })
    }

    /// Opens the connection if there is none, or if its file has been replaced.
    pub(in crate::database) fn connect(&mut self, opener: &Opener, readers: &Readers) -> Result<()> {
        if self.session.is_some() && opener.path.as_deref().is_some_and(|path| self.file.is_replaced(path)) {
            tracing::warn!("the database file was replaced or removed");
            readers.clear();
            self.close(opener);
        }
        if self.file.has_follower {
            let why = "Litestream has begun to keep this file current, and livelite holds that up: open the file again";
            return Err(Error::new(ErrorCode::Internal, why));
        } else if self.session.is_some() {
            return Ok(());
        }
        let may_create = self.file.identity.is_none();
        let open = || opener.open_writer(may_create);
        let (mut session, is_another_file) = match &opener.path {
            Some(path) => self.file.open(path, open)?,
            None => (open()?, true),
        };
        // A replica is opened for each look, and has no TEMP triggers to lose.
        self.capture.attach(&mut session, opener.is_replica() && !is_another_file)?;
        self.awaits_wal = opener.wants_wal() && is_too_busy_for_wal(&session);
        (self.session, self.is_wal, self.never_waits) = (Some(session), None, false);
        self.read_settings()
    }

    /// Tries again to put the file into WAL mode.
    pub(in crate::database) fn retry_wal(&mut self) {
        self.awaits_wal = self.without_waiting(|open| Ok(is_too_busy_for_wal(open.session))).unwrap_or(true);
    }

    /// Closes the connection. SQLite leaves the `-wal` of a file that has lost its name, and would then read those
    /// pages into the next file of that name. So the log is emptied into the old file, wherever that is now.
    pub(in crate::database) fn close(&mut self, opener: &Opener) {
        let is_replaced = opener.path.as_deref().is_some_and(|path| self.file.is_replaced(path));
        let Some(session) = self.session.take() else { return };
        if is_replaced && self.is_wal == Some(true) && !empty_log_for_good(&session) {
            self.file.note_stray_wal();
        }
    }

    /// To be called after anything that may have set a pragma.
    pub(in crate::database) fn read_settings(&mut self) -> Result<()> {
        self.allow_waiting()?;
        let millis: u32 = self.parts()?.session.query_row("PRAGMA busy_timeout", (), |row| row.get(0))?;
        self.busy_timeout = Duration::from_millis(millis.into());
        self.checkpoint_after =
            self.parts()?.session.query_row("PRAGMA wal_autocheckpoint", (), |row| row.get(0))?;
        // This replaces automatic checkpoints. They would run inside COMMIT, with the engine locked and the update not yet sent.
        if let Some(session) = self.session.as_mut().filter(|_| self.checkpoint_after > 0) {
            rusqlite::Connection::wal_hook.note_pages(session);
        }
        Ok(())
    }

    /// Gives checkpoints back to SQLite and sets the application's busy timeout, until the settings are read again.
    pub(in crate::database) fn restore_settings(&mut self) -> Result<()> {
        self.allow_waiting()?;
        let pages = self.checkpoint_after;
        Ok(self.parts()?.session.pragma_update(None, "wal_autocheckpoint", pages)?)
    }

    /// Whether the commit that this thread has just made has left the WAL long enough for a checkpoint.
    pub(in crate::database) fn is_checkpoint_due(&self) -> bool {
        WAL_PAGES.replace(0) >= self.checkpoint_after && self.checkpoint_after > 0
    }

    /// Returns whether all of the WAL is now in the database. It does nothing where the application has turned checkpoints off.
    pub(in crate::database) fn checkpoint(&self) -> bool {
        self.try_checkpoint().unwrap_or(false)
    }

    /// The same, with the error of a disk that has failed.
    pub(in crate::database) fn try_checkpoint(&self) -> Result<bool> {
        let session = self.session.as_ref().filter(|_| self.checkpoint_after > 0 && !self.capture.read_only);
        let Some(session) = session else { return Ok(false) };
        let is_whole = |row: &rusqlite::Row<'_>| Ok(row.get::<_, i64>(1)? == row.get::<_, i64>(2)?);
        match session.query_row("PRAGMA wal_checkpoint(PASSIVE)", (), is_whole).map_err(Error::from) {
            Err(error) if !error.is_of_disk() => Ok(false),
            outcome => outcome,
        }
    }

    /// Runs `work`, which fails at once where another process holds a lock.
    pub(in crate::database) fn without_waiting<T>(
        &mut self,
        work: impl FnOnce(&mut Open<'_>) -> Result<T>,
    ) -> Result<T> {
        // With no timeout, the application may have a busy handler of its own, which setting a timeout would replace.
        if !self.never_waits && !self.busy_timeout.is_zero() {
            self.parts()?.session.busy_timeout(Duration::ZERO)?;
            self.never_waits = true;
        }
        let outcome = work(&mut self.parts()?);
        // In WAL mode, a transaction that has begun needs no further lock on its file.
        if self.is_wal != Some(true) || self.parts()?.session.may_have_attached() {
            self.allow_waiting()?;
        }
        outcome
    }

    /// Sets the application's busy timeout, which the application's own code may count on.
    pub(in crate::database) fn allow_waiting(&mut self) -> Result<()> {
        if std::mem::take(&mut self.never_waits) {
            let timeout = self.busy_timeout;
            self.parts()?.session.busy_timeout(timeout)?;
        }
        Ok(())
    }

    /// For code that may change it. The WAL must not be read until the mode has been checked again.
    pub(in crate::database) fn forget_journal_mode(&mut self) {
        self.capture.wal.stop(NOT_IN_WAL_MODE);
        (self.is_wal, self.awaits_wal) = (None, false);
    }

    /// Returns whether the file has gone into WAL mode, or out of it.
    pub(in crate::database) fn check_journal_mode(&mut self) -> Result<bool> {
        let is_wal = is_wal(self.parts()?.session)?;
        Ok(self.is_wal.replace(is_wal) != Some(is_wal))
    }
}

/// Tries to put the file into WAL mode. A file that cannot have that mode, as in a read-only folder, keeps its own.
fn is_too_busy_for_wal(session: &Session) -> bool {
    let switched = session.pragma_update(None, "journal_mode", "WAL");
    switched.is_err_and(|error| Error::from(error).code() == ErrorCode::Busy)
}

/// Returns whether the log is empty, and no other connection has the file open and could fill the log again.
fn empty_log_for_good(session: &Session) -> bool {
    let attempt = || {
        session.busy_timeout(Duration::ZERO)?;
        session.set_query_only(false)?;
        let is_busy: bool =
            session.query_row("PRAGMA main.wal_checkpoint(TRUNCATE)", (), |row| row.get(0))?;
        session.execute_batch("PRAGMA main.locking_mode = EXCLUSIVE; BEGIN IMMEDIATE; COMMIT")?;
        Ok::<_, Error>(!is_busy)
    };
    // One of our own readers may be about to finish.
    for _ in 0..CLOSING_TRIES {
        if attempt() == Ok(true) {
            return true;
        }
        std::thread::sleep(CLOSING_PAUSE);
    }
    false
}

impl Open<'_> {
    /// Begins a transaction. Returns whether another process has committed since the last one began.
    pub(in crate::database) fn begin(&mut self, access: Access, opener: &Opener) -> Result<bool> {
        let mut has_moved = false;
        for tries_left in (0..TRIES_TO_MATCH).rev() {
            self.session.run(if access == Access::Write { BEGIN_IMMEDIATE } else { BEGIN })?;
            let before = self.capture.wal.before_read(self.session);
            has_moved |= match &opener.path {
                Some(path) if opener.is_replica() => self.file.has_replica_moved(self.session, path)?,
                Some(_) if access == Access::Write && self.file.is_as_we_left_it(self.session) => false,
                Some(_) => self.file.has_moved(self.session)?,
                None => false,
            };
            self.capture.unpublished.outside |= has_moved;
            if self.capture.wal.after_read(
                self.session,
                before,
                !self.capture.unpublished.outside,
                access == Access::Write,
            ) || tries_left == 0
            {
                break;
            }
            self.session.run(COMMIT)?;
        }
        Ok(has_moved)
    }
}

/// `Connection::wal_hook` takes shared references in rusqlite 0.40, and exclusive ones later. `Version` tells the two apart.
trait WalHook<Version> {
    /// Has each commit leave the log's length in `WAL_PAGES`.
    fn note_pages(self, connection: &mut rusqlite::Connection);
}

type SharedHook = fn(&rusqlite::hooks::Wal, i32) -> rusqlite::Result<()>;
type ExclusiveHook = fn(&mut rusqlite::hooks::Wal, i32) -> rusqlite::Result<()>;

fn set_wal_pages(pages: i32) -> rusqlite::Result<()> {
    WAL_PAGES.set(pages);
    Ok(())
}

impl<F: FnOnce(&rusqlite::Connection, Option<SharedHook>)> WalHook<SharedHook> for F {
    fn note_pages(self, connection: &mut rusqlite::Connection) {
        self(connection, Some(|_, pages| set_wal_pages(pages)));
    }
}

impl<F: FnOnce(&mut rusqlite::Connection, Option<ExclusiveHook>) -> rusqlite::Result<()>>
    WalHook<ExclusiveHook> for F
{
    fn note_pages(self, connection: &mut rusqlite::Connection) {
        _ = self(connection, Some(|_, pages| set_wal_pages(pages)));
    }
}
