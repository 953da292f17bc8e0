//! Read-only connections beside the writer, for one-off reads and for batches of queries.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::Connection;

use crate::database::opener::Opener;
use crate::error::Result;
use crate::sqlite::{Policy, Session};

#[derive(Default)]
pub(in crate::database) struct Readers {
    most: usize,
    usable: AtomicBool,
    idle: Mutex<Vec<Session>>,
    /// Counts the times that the pool was emptied. A connection from before is not taken back.
    generation: AtomicU64,
    /// Whether a reader has been used since the idle readers were last closed.
    was_used: AtomicBool,
    pub(in crate::database) workers: AtomicUsize,
}

/// A reader inside a transaction.
pub(in crate::database) struct Snapshot<'a> {
    readers: &'a Readers,
    /// None only while it is being dropped.
    session: Option<Session>,
    generation: u64,
    is_worth_keeping: bool,
}

impl Readers {
    pub(in crate::database) fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    /// Returns whether there can be readers now.
    pub(in crate::database) fn allow(&self, is_wal: bool) -> bool {
        self.usable.store(is_wal && self.most > 0, Relaxed);
        self.are_usable()
    }

    pub(in crate::database) fn are_usable(&self) -> bool {
        self.usable.load(Relaxed)
    }

    pub(in crate::database) fn most_workers(&self) -> usize {
        if self.are_usable() { self.most + 1 } else { 1 }
    }

    pub(in crate::database) fn clear(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.close_idle();
    }

    pub(in crate::database) fn close_idle(&self) {
        self.was_used.store(false, Relaxed);
        self.idle.lock().clear();
    }

    /// A reader on the latest commit.
    pub(in crate::database) fn pin(&self, opener: &Opener) -> Result<Snapshot<'_>> {
        let generation = self.generation.load(Relaxed);
        let idle = self.idle.lock().pop();
        let session = idle.map_or_else(|| opener.open_reader(), Ok)?;
        session.run("BEGIN /* livelite */")?;
        // BEGIN alone pins no snapshot. This does, and has a changed schema read anew.
        session.integer("SELECT count(*) FROM (SELECT 1 FROM main.sqlite_master LIMIT 1)")?;
        // A reader takes a third of an open file's memory. Among thousands of files, one that is read only now and then keeps none.
        let is_worth_keeping = self.was_used.swap(true, Relaxed) || !opener.is_pooled;
        Ok(Snapshot { readers: self, session: Some(session), generation, is_worth_keeping })
    }
}

impl Deref for Snapshot<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_ref().expect("a snapshot has its session until it is dropped")
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let Some(session) = self.session.take().filter(|_| self.is_worth_keeping) else { return };
        session.roll_back();
        let mut idle = self.readers.idle.lock();
        if self.generation == self.readers.generation.load(Relaxed) && idle.len() <= self.readers.most {
            idle.push(session);
        }
    }
}

/// Lends a connection, which may be the writer, so that it can neither write nor end its transaction.
pub(in crate::database) fn without_writes<T>(
    session: &Session,
    work: impl FnOnce(&Connection) -> T,
) -> Result<T> {
    struct Restore<'a>(&'a Session);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            _ = self.0.execute_batch("PRAGMA query_only = OFF");
        }
    }
    let _restore = if session.is_read_only() {
        None
    } else {
        Some(session.execute_batch("PRAGMA query_only = ON").map(|()| Restore(session))?)
    };
    let _policy = session.enforce(Policy::Closure);
    Ok(work(session))
}
