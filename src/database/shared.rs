//! What a database's handles and threads share, and the lock on the engine.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use dashmap::DashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use web_time::Instant;

use super::agenda::Agenda;
use super::commons::Commons;
use super::crew::Crew;
use super::file::ReplicaPosition;
use super::holder::Holder;
use super::opener::Opener;
use super::queue::WriteQueue;
use super::readers::Readers;
use super::wal_limit::WalLimit;
use super::writer::Writer;
use crate::clock::Clock;
use crate::config::Config;
use crate::defer::{self, Hold};
use crate::delivery::{ConnectionId, Mailbox};
use crate::engine::{Engine, LIMIT_CODES};
use crate::error::{Error, Result};

/// Ending so many subscriptions takes under a millisecond.
const DEPARTURES_AT_ONCE: usize = 256;

pub(crate) struct Shared {
    pub(crate) config: Arc<Config>,
    pub(super) opener: Opener,
    /// The first lock to be taken.
    pub(super) writer: Mutex<Writer>,
    pub(super) writer_holder: Holder,
    /// The number of the write that is open, or 0. While one is, nobody can commit, so any new reader sees the version last published.
    pub(super) open_write: AtomicU64,
    pub(super) writes: WriteQueue,
    /// The transactions that have been committed, and the writes that those have held.
    pub(super) commits: AtomicU64,
    pub(super) committed_writes: AtomicU64,
    /// The second.
    engine: Mutex<Engine>,
    engine_holder: Holder,
    /// Notified whenever the engine is unlocked.
    engine_changed: Condvar,
    pub(super) readers: Readers,
    pub(super) wal_limit: WalLimit,
    #[cfg(feature = "dispatch")]
    pub(super) slow_reads: super::slow_reads::SlowReads,
    pub(super) this: Weak<Self>,
    pub(super) crew: Arc<Crew>,
    pub(super) agenda: Agenda<Self>,
    #[cfg(feature = "notify")]
    pub(super) watcher: Arc<super::watcher::Watcher>,
    pub(super) is_closing: AtomicBool,

    // These stand apart from the engine, so that nobody waits for a commit to read them.
    pub(super) mailboxes: DashMap<ConnectionId, Arc<Mailbox>, ahash::RandomState>,
    /// What has been dropped, and has yet to be ended in the engine.
    departed: Mutex<Vec<Departure>>,
    /// Wakers that a long write has left to the housekeeper.
    wakers: Mutex<Vec<Waker>>,
    pub(super) last_connection: AtomicU64,
    pub(super) version: AtomicU64,
    pub(super) health: Mutex<Health>,
    /// The requests that each limit has refused.
    pub(super) refusals: [AtomicU64; LIMIT_CODES.len()],
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) fault: Option<Error>,
    /// Why the disk has not taken a write, and when it last did not. The next write that it takes clears this.
    pub(super) write_fault: Option<(Error, Instant)>,
    pub(super) position: Option<ReplicaPosition>,
    /// Whether a replaced file has left its `-wal` behind. A database that was opened anew would read that into the new file.
    pub(super) has_stray_wal: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Departure {
    Connection(ConnectionId),
    #[cfg(feature = "postgres")]
    Subscription(crate::delivery::SubscriptionId),
}

/// The engine, locked.
pub(super) struct EngineGuard<'a> {
    shared: &'a Shared,
    engine: MutexGuard<'a, Engine>,
    /// What the housekeeper knew to do when the lock was taken.
    agenda: (bool, Instant),
    _hold: Hold,
}

impl Shared {
    pub(super) fn new(this: Weak<Self>, config: Config, opener: Opener, commons: &Commons) -> Self {
        let config = Arc::new(config);
        Self {
            engine: Engine::new(config.clone(), Clock::new(Instant::now), commons.memory.neighbour()).into(),
            readers: Readers::new(config.readers),
            config,
            opener,
            writer: Mutex::default(),
            writer_holder: Holder::default(),
            open_write: AtomicU64::new(0),
            writes: WriteQueue::default(),
            commits: AtomicU64::new(0),
            committed_writes: AtomicU64::new(0),
            engine_holder: Holder::default(),
            engine_changed: Condvar::new(),
            wal_limit: WalLimit::default(),
            #[cfg(feature = "dispatch")]
            slow_reads: Default::default(),
            this,
            crew: commons.crew.0.clone(),
            #[cfg(feature = "notify")]
            watcher: commons.watcher.clone(),
            agenda: Agenda::default(),
            is_closing: AtomicBool::new(false),
            mailboxes: DashMap::default(),
            departed: Mutex::default(),
            wakers: Mutex::default(),
            last_connection: AtomicU64::new(0),
            version: AtomicU64::new(0),
            health: Mutex::default(),
            refusals: Default::default(),
        }
    }

    /// The application's functions and collations run under the engine's lock, and could never get it.
    pub(super) fn check_not_refreshing(&self) -> Result<()> {
        let inside = || {
            Error::bad_request(
                "the database was called from an SQL function, while it was refreshing a query",
            )
        };
        if self.engine_holder.is_this_thread() { Err(inside()) } else { Ok(()) }
    }

    /// It first ends what has departed, in slices between which others get the engine. A thread that has the writer
    /// ends one slice, and leaves the rest to the housekeeper.
    pub(super) fn engine(&self) -> Result<EngineGuard<'_>> {
        self.check_not_refreshing()?;
        loop {
            let mut engine = self.engine_guard(self.engine.lock());
            if self.end_some_departed(&mut engine) || self.writer_holder.is_this_thread() {
                return Ok(engine);
            }
        }
    }

    fn engine_guard<'a>(&'a self, engine: MutexGuard<'a, Engine>) -> EngineGuard<'a> {
        self.engine_holder.set(true);
        EngineGuard { shared: self, agenda: agenda(&engine), engine, _hold: Hold::new() }
    }

    /// Returns whether that was all.
    fn end_some_departed(&self, engine: &mut Engine) -> bool {
        let mut left = DEPARTURES_AT_ONCE;
        while left > 0
            && let Some(departure) = { self.departed.lock().pop() }
        {
            let ended = match departure {
                Departure::Connection(id) => engine.delivery.disconnect(id, left),
                #[cfg(feature = "postgres")]
                Departure::Subscription(id) => engine.delivery.end(id, None).into(),
            };
            if ended == left {
                self.departed.lock().push(departure);
            }
            left -= ended.max(1);
        }
        if left < DEPARTURES_AT_ONCE {
            engine.settle();
        }
        if left == 0 {
            self.ring();
        }
        left > 0
    }

    /// Ends a connection or a subscription without waiting, for `Drop`, which may run on an async runtime.
    pub(super) fn depart(&self, departure: Departure) {
        self.departed.lock().push(departure);
        match self.engine.try_lock() {
            Some(engine) => _ = self.end_some_departed(&mut self.engine_guard(engine)),
            None => self.ring(),
        }
    }

    /// Has the housekeeper wake those whom this thread has sent updates, since it is going to keep the writer.
    pub(super) fn pass_on_wakers(&self) {
        let mut wakers = defer::take_wakers();
        if !wakers.is_empty() {
            self.wakers.lock().append(&mut wakers);
            self.ring();
        }
    }

    pub(super) fn wake_passed_on(&self) {
        let wakers = std::mem::take(&mut *self.wakers.lock());
        defer::wake(wakers);
    }

    /// Waits until the queries on readers, too, have published all up to `version`.
    pub(super) fn wait_for(&self, version: u64) -> Result<()> {
        let mut engine = self.engine.lock();
        while !engine.scheduler.has_reached(version) {
            if Crew::is_this_thread() {
                return Err(Error::bad_request(
                    "sync was called on a thread of livelite's, and would wait for itself",
                ));
            }
            self.engine_changed.wait(&mut engine);
        }
        Ok(())
    }

    /// The mailbox of a connection that is open. The caller holds the engine, so it stays open for now.
    pub(super) fn mailbox(&self, connection: ConnectionId) -> Result<Arc<Mailbox>> {
        let open = self.mailboxes.get(&connection).filter(|_| !self.is_closing.load(Relaxed));
        open.map(|mailbox| mailbox.clone()).ok_or_else(|| Error::closed("connection"))
    }

    /// Ends a connection, and returns how many subscriptions it had. What its mailbox holds can still be read.
    pub(super) fn disconnect(&self, connection: ConnectionId) -> Result<usize> {
        let engine = self.engine()?;
        let Some((_, mailbox)) = self.mailboxes.remove(&connection) else { return Ok(0) };
        let count = engine.delivery.count_for(connection);
        self.departed.lock().push(Departure::Connection(connection));
        drop(engine);
        self.engine().map(|_engine| mailbox.close())?;
        Ok(count)
    }

    /// Counts the error, if it is a limit's.
    pub(crate) fn refused(&self, error: Error) -> Error {
        if let Some(limit) = LIMIT_CODES.iter().position(|&code| code == error.code()) {
            self.refusals[limit].fetch_add(1, Relaxed);
        }
        error
    }

    /// The same for a write, whose error may also be the disk's.
    pub(super) fn write_failed(&self, error: Error) -> Error {
        self.note_disk_fault(&error);
        self.refused(error)
    }

    pub(super) fn note_disk_fault(&self, error: &Error) {
        if error.is_of_disk()
            && self.health.lock().write_fault.replace((error.clone(), Instant::now())).is_none()
        {
            tracing::error!(%error, file = ?self.opener.path, "the database cannot be written; is the disk full?");
        }
    }

    pub(super) fn note_written(&self) {
        if self.health.lock().write_fault.take().is_some() {
            tracing::warn!(file = ?self.opener.path, "the database can be written again");
        }
    }

    pub(crate) fn shut_down(&self) {
        self.drain_queue();
        let connections: Vec<ConnectionId> = self.mailboxes.iter().map(|entry| *entry.key()).collect();
        connections.into_iter().for_each(|connection| _ = self.disconnect(connection));
        self.end_jobs();
        self.wake_passed_on();
        self.readers.allow(false);
        self.readers.clear();
        self.writer.lock().close(&self.opener);
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").field("path", &self.opener.path).finish_non_exhaustive()
    }
}

fn agenda(engine: &Engine) -> (bool, Instant) {
    (engine.scheduler.wants_reader, engine.next_tick())
}

impl Deref for EngineGuard<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl DerefMut for EngineGuard<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }
}

impl Drop for EngineGuard<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.engine.settle();
        }
        self.shared.version.store(self.engine.version, Relaxed);
        self.shared.engine_holder.set(false);
        self.shared.engine_changed.notify_all();
        let (wants_reader, next_tick) = agenda(&self.engine);
        if wants_reader && !self.agenda.0 || next_tick < self.agenda.1 {
            self.shared.ring();
        }
        self.shared.stir();
    }
}
