//! The one connection that writes. It also looks at what other processes have committed.

use super::opener::{Opener, is_wal};
use super::readers::Readers;
use super::watch::FileWatch;
use crate::capture::Capture;
use crate::error::{Error, Result};
use crate::sqlite::Session;

// The comments keep these apart from the application's own in the statement cache, where the
// authorizer would not see them again.
pub(super) const BEGIN: &str = "BEGIN /* livelite */";
const BEGIN_IMMEDIATE: &str = "BEGIN /* livelite */ IMMEDIATE";
pub(super) const COMMIT: &str = "COMMIT /* livelite */";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    pub(super) session: Option<Session>,
    pub(super) capture: Capture,
    pub(super) watch: FileWatch,
    pub(super) is_wal: bool,
}

/// The parts of a writer that is connected.
pub(super) struct Open<'a> {
    pub(super) session: &'a Session,
    pub(super) capture: &'a mut Capture,
    watch: &'a mut FileWatch,
}

impl Writer {
    pub(super) fn parts(&mut self) -> Result<Open<'_>> {
        let session = self.session.as_ref().ok_or_else(|| Error::closed("database"))?;
        Ok(Open { session, capture: &mut self.capture, watch: &mut self.watch })
    }

    /// Opens the connection if there is none, or if its file has been replaced.
    pub(super) fn connect(&mut self, opener: &Opener, readers: &Readers) -> Result<()> {
        if self.session.is_some() && opener.path.as_deref().is_some_and(|path| self.watch.is_replaced(path)) {
            tracing::warn!("the database file was replaced or removed");
            self.session = None;
            readers.clear();
            self.watch.note_replaced();
        }
        if let Some(session) = &mut self.session {
            return self.capture.triggers.make_ready(session);
        }
        let may_create = self.watch.identity.is_none();
        let open = || opener.open(opener.read_only, may_create);
        let (mut session, is_another_file) = match &opener.path {
            Some(path) => self.watch.open(path, open)?,
            None => (open()?, true),
        };
        // A replica is opened for each look, and has no TEMP triggers to lose.
        self.capture.attach(&mut session, opener.replica && !is_another_file)?;
        (self.session, self.is_wal) = (Some(session), false);
        Ok(())
    }

    /// Returns whether the file has gone into WAL mode, or out of it.
    pub(super) fn check_journal_mode(&mut self) -> Result<bool> {
        let is_wal = is_wal(self.parts()?.session)?;
        Ok(std::mem::replace(&mut self.is_wal, is_wal) != is_wal)
    }
}

impl Open<'_> {
    /// Begins a transaction. Returns whether another process has committed since the last one began.
    pub(super) fn begin(&mut self, access: Access, opener: &Opener) -> Result<bool> {
        self.session.run(if access == Access::Write { BEGIN_IMMEDIATE } else { BEGIN })?;
        let has_moved = match &opener.path {
            Some(path) if opener.replica => self.watch.has_replica_moved(self.session, path)?,
            Some(_) => self.watch.has_moved(self.session)?,
            None => false,
        };
        self.capture.unpublished.outside |= has_moved;
        Ok(has_moved)
    }
}
