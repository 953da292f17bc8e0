//! What tells that another process has changed the file.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use web_time::{Duration, Instant, SystemTime};

use super::file::{self, Followed, Identity, ReplicaPosition, Stamp};
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::Session;

/// Litestream notes its position just after it has unlocked the file. This long is waited for that.
const POSITION_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(in crate::database) struct FileState {
    /// Of the file that is open, or last was.
    pub(in crate::database) identity: Option<Identity>,
    /// Its `-wal`, wherever a link may point by now.
    pub(in crate::database) wal: PathBuf,
    /// The `-wal` of a file that was replaced. Its pages must not be read into the new file.
    old_wal: Option<Identity>,
    data_version: Option<i64>,
    /// The pager's version right after our last commit, at which no other commit was unknown.
    after_own_commit: Cell<Option<u32>>,
    /// Whether another process has committed since somebody last cleared this.
    pub(in crate::database) has_seen_commit: bool,
    /// Whether Litestream's follower has appeared beside a file that was not opened as a replica.
    pub(in crate::database) has_follower: bool,
    /// For a replica, which has no `data_version` to go by: its files when they were last whole.
    followed: Option<Followed>,
    /// Since when a replica's file may hold half a batch.
    incomplete_since: Option<Instant>,
    pub(in crate::database) position: Option<ReplicaPosition>,
}

impl FileState {
    pub(in crate::database) fn is_replaced(&self, path: &Path) -> bool {
        Stamp::of(path).map(|stamp| stamp.identity) != self.identity
    }

    /// Notes that the `-wal` belongs to a file that has lost its name.
    pub(in crate::database) fn note_stray_wal(&mut self) {
        self.old_wal = Stamp::of(&self.wal).map(|wal| wal.identity);
    }

    pub(in crate::database) fn has_stray_wal(&self) -> bool {
        self.old_wal.is_some() && self.is_stray(&self.wal)
    }

    fn is_stray(&self, wal: &Path) -> bool {
        Stamp::of(wal).is_some_and(|wal| Some(wal.identity) == self.old_wal)
    }

    /// Opens a connection with `open`, and returns it with whether the file is another than the last time.
    pub(in crate::database) fn open(
        &mut self,
        path: &Path,
        open: impl FnOnce() -> Result<Session>,
    ) -> Result<(Session, bool)> {
        let identity = || Stamp::of(path).map(|stamp| stamp.identity);
        if self.is_stray(&file::sibling(path, "-wal")) {
            let why = "the database file was replaced or removed while another program had it open; to go on with a new one, \
                       stop that program, and remove the old -wal and -shm files";
            return Err(Error::new(ErrorCode::Internal, why));
        }
        let (found, session) = (identity(), open()?);
        let before = std::mem::replace(&mut self.identity, found.or_else(identity));
        (self.wal, self.old_wal, self.data_version) = (file::sibling(path, "-wal"), None, None);
        self.after_own_commit.set(None);
        Ok((session, before != self.identity))
    }

    /// To be called before any other statement runs.
    pub(in crate::database) fn note_own_commit(&self, session: &Session) {
        self.after_own_commit.set(session.pager_version());
    }

    /// Whether it is certain that nobody has committed since our last commit. A write has to have begun. This costs a
    /// tenth of [`Self::has_moved`].
    pub(in crate::database) fn is_as_we_left_it(&self, session: &Session) -> bool {
        self.after_own_commit.get().is_some_and(|version| session.pager_version() == Some(version))
    }

    /// Whether another process has committed since the last call. It also pins the transaction's snapshot.
    pub(in crate::database) fn has_moved(&mut self, session: &Session) -> Result<bool> {
        let data_version = Some(session.integer("PRAGMA main.data_version")?);
        let before = std::mem::replace(&mut self.data_version, data_version);
        self.has_seen_commit |= before.is_some() && before != data_version;
        Ok(before != data_version)
    }

    /// The same for a replica. It fails while the file may hold half a batch.
    pub(in crate::database) fn has_replica_moved(&mut self, session: &Session, path: &Path) -> Result<bool> {
        self.has_moved(session)?;
        let now = Followed::at(path);
        if now.is_incomplete(self.followed) {
            self.incomplete_since.get_or_insert_with(Instant::now);
            let why = "the replica's file has changed and its position has not, so it may hold half a batch";
            return Err(Error::new(ErrorCode::Busy, why));
        }
        self.incomplete_since = None;
        if let Some(txid) =
            now.txid.filter(|&txid| self.position.as_ref().is_none_or(|last| last.txid != txid))
        {
            self.position = Some(ReplicaPosition { txid, moved: SystemTime::now() });
        }
        Ok(self.followed.replace(now) != Some(now))
    }

    /// Whether a replica's position is overdue, so that it is no use to wait for it.
    pub(in crate::database) fn is_long_incomplete(&self) -> bool {
        self.incomplete_since.is_some_and(|since| since.elapsed() > POSITION_DELAY)
    }

    /// Whether a replica's files are as they were at the last look.
    pub(in crate::database) fn is_replica_current(&self, path: &Path) -> bool {
        self.followed == Some(Followed::at(path))
    }
}
