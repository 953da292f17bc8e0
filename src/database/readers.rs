//! Read-only connections beside the writer, for one-off reads and for rounds of slow queries.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::engine::{Engine, Locked};
use super::file::{self, Stamp};
use crate::error::{Error, Result};
use crate::manager::Round;
use crate::sqlite::{Policy, Session};

/// Past this size of the WAL, no round starts until all have ended and it has been checkpointed.
const MAX_WAL: u64 = 64 << 20;
const CHECKPOINT_WAL: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Readers {
    most: usize,
    usable: AtomicBool,
    idle: Mutex<Vec<Session>>,
    /// Counts the times that the pool was emptied. A connection from before is not taken back.
    generation: AtomicU64,
    pub(super) workers: AtomicUsize,
    /// The rounds under way, and the setting of `wal_autocheckpoint` that is suspended for them.
    rounds: Mutex<(usize, Option<i64>)>,
}

/// A reader inside a transaction.
struct Lease<'a> {
    readers: &'a Readers,
    session: Option<Session>,
    generation: u64,
}

impl Readers {
    pub(super) fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub(super) fn allow(&self, is_wal: bool) -> bool {
        self.usable.store(is_wal && self.most > 0, Relaxed);
        self.are_usable()
    }

    pub(super) fn are_usable(&self) -> bool {
        self.usable.load(Relaxed)
    }

    pub(super) fn most_workers(&self) -> usize {
        if self.are_usable() { self.most } else { 1 }
    }

    pub(super) fn clear(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.idle.lock().clear();
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Some(session) = self.session.take() else { return };
        session.roll_back();
        let mut idle = self.readers.idle.lock();
        if self.generation == self.readers.generation.load(Relaxed) && idle.len() < self.readers.most {
            idle.push(session);
        }
    }
}

impl Lease<'_> {
    fn with<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.session.as_ref().map_or_else(|| Err(Error::closed("database")), work)
    }
}

impl Engine {
    fn lease(&self) -> Result<Lease<'_>> {
        let generation = self.readers.generation.load(Relaxed);
        let idle = self.readers.idle.lock().pop();
        let session = idle.map_or_else(|| self.opener.open(true, false), Ok)?;
        session.run("BEGIN /* livelite */")?;
        // BEGIN alone pins no snapshot. This does, and has a changed schema read anew.
        session.integer("SELECT count(*) FROM (SELECT 1 FROM main.sqlite_master LIMIT 1)")?;
        Ok(Lease { readers: &self.readers, session: Some(session), generation })
    }

    /// Runs `work` on one committed state: on a reader if there can be one.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.check_not_inside()?;
        if self.readers.are_usable() && self.health.lock().fault.is_none() {
            return self.lease()?.with(work);
        }
        self.lock()?.inspect(work)
    }

    fn wal_size(&self) -> u64 {
        self.opener
            .path
            .as_deref()
            .and_then(|path| Stamp::of(&file::sibling(path, "-wal")))
            .map_or(0, |wal| wal.len)
    }

    /// Runs one round, and returns whether there may be another.
    fn round(&self) -> Result<bool> {
        let mut writer = self.lock()?;
        if !self.readers.are_usable() {
            return writer.inspect(|session| {
                let round = self.shared.lock().begin_round();
                Ok(round.map(|round| self.finish(round, session)).is_some())
            });
        }
        let is_waiting = writer.look(|bench| {
            bench.registry.refresh(bench.session, bench.registry.version);
            bench.registry.publish(bench.registry.version);
            bench.registry.wants_round = false;
            Ok(bench.registry.next_round().is_some())
        })?;
        if !self.tend_wal(&mut writer, is_waiting)? {
            return Ok(false);
        }
        let lease = self.lease()?;
        // With the writer held and `data_version` unmoved, the reader is on the version last published.
        if !writer.session.as_ref().is_some_and(|session| writer.watch.is_current(session).unwrap_or(false)) {
            return Ok(true);
        }
        let Some(round) = self.shared.lock().begin_round() else { return Ok(true) };
        self.readers.rounds.lock().0 += 1;
        drop(writer);
        lease.with(|session| {
            self.finish(round, session);
            Ok(())
        })?;
        drop(lease);
        self.readers.rounds.lock().0 -= 1;
        Ok(true)
    }

    fn finish(&self, mut round: Round, session: &Session) {
        round.run(session);
        self.shared.lock().end_round(round);
    }

    /// A pinned reader makes every automatic checkpoint a costly failure, so they are suspended
    /// while rounds run, and done between rounds instead. Returns whether a round may start.
    fn tend_wal(&self, writer: &mut Locked<'_>, is_waiting: bool) -> Result<bool> {
        let (session, state) = writer.parts()?;
        let (running, suspended) = &mut *self.readers.rounds.lock();
        if state.read_only {
            return Ok(is_waiting);
        } else if *running > 0 {
            return Ok(is_waiting && (*suspended == Some(0) || self.wal_size() < MAX_WAL));
        }
        if is_waiting && suspended.is_none() {
            *suspended = Some(session.query_row("PRAGMA wal_autocheckpoint", (), |row| row.get(0))?);
            session.execute_batch("PRAGMA wal_autocheckpoint = 0")?;
        } else if !is_waiting && let Some(pages) = suspended.take() {
            session.execute_batch(&format!("PRAGMA wal_autocheckpoint = {pages}"))?;
        } else if suspended.is_some_and(|pages| pages > 0) && self.wal_size() > CHECKPOINT_WAL {
            session.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        }
        session.take_seen();
        Ok(is_waiting)
    }
}

/// A worker thread: runs rounds until none is waiting.
pub(super) fn work(engine: &Arc<Engine>) {
    let outcome = std::iter::repeat_with(|| engine.round()).find(|outcome| *outcome != Ok(true));
    if let Some(Err(error)) = outcome.filter(|_| !engine.closing.load(Relaxed)) {
        tracing::warn!(%error, "a round of slow queries could not start, and will be retried");
        std::thread::sleep(std::time::Duration::from_millis(100));
        engine.shared.lock().wants_round = true;
    }
    engine.readers.workers.fetch_sub(1, Relaxed);
    engine.shared.bell.ring();
}

/// Lends a connection, which may be the writer, so that it can neither write nor end its transaction.
pub(super) fn without_writes<T>(session: &Session, work: impl FnOnce(&Connection) -> T) -> Result<T> {
    struct Restore<'a>(&'a Session);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            _ = self.0.execute_batch("PRAGMA query_only = OFF");
        }
    }
    let _restore = if session.is_readonly("main")? {
        None
    } else {
        Some(session.execute_batch("PRAGMA query_only = ON").map(|()| Restore(session))?)
    };
    let _policy = session.enforce(Policy::Closure);
    Ok(work(session))
}
