//! Taking the lock on the engine, and what follows when the lock is given back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::api::connections::Dropped;
use super::jobs::thread_pool::ThreadPool;
use super::shared::{Announced, Shared};
use crate::defer::Hold;
use crate::delivery::{ConnectionId, Mailbox};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// The engine, locked.
pub(super) struct EngineGuard<'a> {
    shared: &'a Shared,
    locked: MutexGuard<'a, (Engine, Announced)>,
    _hold: Hold,
}

impl Shared {
    /// The application's functions and collations run under the engine's lock, and could never get that lock.
    pub(super) fn check_not_refreshing(&self) -> Result<()> {
        if self.engine.holder.is_this_thread() {
            let why = "the database was called from an SQL function, while it was refreshing a query";
            return Err(Error::bad_request(why));
        }
        Ok(())
    }

    /// It first ends what has been dropped, in slices between which other threads get the engine. A thread that has the
    /// writer ends one slice, and leaves the rest to the housekeeper.
    pub(super) fn engine(&self) -> Result<EngineGuard<'_>> {
        self.check_not_refreshing()?;
        loop {
            let mut engine = self.engine_guard(self.engine.mutex.lock());
            if self.end_some_dropped(&mut engine) || self.writing.holder.is_this_thread() {
                return Ok(engine);
            }
        }
    }

    /// The engine, unless another thread keeps it for longer than `time`.
    pub(super) fn engine_within(&self, time: std::time::Duration) -> Option<EngineGuard<'_>> {
        let mut engine = self.engine_guard(self.engine.mutex.try_lock_for(time)?);
        self.end_some_dropped(&mut engine);
        Some(engine)
    }

    fn engine_guard<'a>(&'a self, locked: MutexGuard<'a, (Engine, Announced)>) -> EngineGuard<'a> {
        self.engine.holder.set(true);
        EngineGuard { shared: self, locked, _hold: Hold::new() }
    }

    /// Returns whether that was all.
    fn end_some_dropped(&self, engine: &mut Engine) -> bool {
        let is_done = self.connections.end_some_dropped(engine);
        if !is_done {
            self.wake_housekeeper();
        }
        is_done
    }

    /// Ends a connection or a subscription for `Drop`, which may run on an async runtime.
    pub(super) fn end_without_waiting(&self, dropped: Dropped) {
        self.connections.note_dropped(dropped);
        match self.engine.mutex.try_lock() {
            Some(engine) => _ = self.end_some_dropped(&mut self.engine_guard(engine)),
            None => self.wake_housekeeper(),
        }
    }

    /// Waits until the queries on readers, too, have published all up to `version`.
    pub(super) fn wait_for(&self, version: u64) -> Result<()> {
        let mut engine = self.engine.mutex.lock();
        while !engine.0.scheduler.has_reached(version) {
            if ThreadPool::is_this_thread() {
                return Err(Error::bad_request(
                    "sync was called on a thread of livelite's, and would wait for itself",
                ));
            }
            self.engine.unlocked.wait(&mut engine);
        }
        Ok(())
    }

    /// The mailbox of a connection that is open. The caller holds the engine, so the connection stays open for now.
    pub(super) fn mailbox(&self, connection: ConnectionId) -> Result<Arc<Mailbox>> {
        let open = self.connections.mailboxes.get(&connection).filter(|_| !self.is_closing.load(Relaxed));
        open.map(|mailbox| mailbox.clone()).ok_or_else(|| Error::closed("connection"))
    }

    /// Ends a connection, and returns how many subscriptions it had. What its mailbox holds can still be read.
    pub(super) fn disconnect(&self, connection: ConnectionId) -> Result<usize> {
        let engine = self.engine()?;
        let Some((_, mailbox)) = self.connections.mailboxes.remove(&connection) else { return Ok(0) };
        let count = engine.delivery.count_for(connection);
        self.connections.note_dropped(Dropped::Connection(connection));
        drop(engine);
        // Taking the lock again ends the subscriptions.
        let _engine = self.engine()?;
        mailbox.close();
        Ok(count)
    }
}

impl Deref for EngineGuard<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.locked.0
    }
}

impl DerefMut for EngineGuard<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.locked.0
    }
}

impl Drop for EngineGuard<'_> {
    fn drop(&mut self) {
        let (engine, announced) = &mut *self.locked;
        if !std::thread::panicking() {
            engine.settle();
        }
        let lock = &self.shared.engine;
        lock.version.store(engine.version, Relaxed);
        lock.holder.set(false);
        lock.unlocked.notify_all();
        let before = std::mem::replace(announced, Announced::by(engine));
        if announced.wants_reader && !before.wants_reader || announced.next_tick < before.next_tick {
            self.shared.wake_housekeeper();
        }
        self.shared.note_use();
    }
}
