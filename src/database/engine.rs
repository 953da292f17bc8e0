//! What a `Database` and its threads share, and the lock on the writer.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::builder::Opener;
use super::readers::Readers;
use super::writer::Writer;
use super::{ReplicaPosition, Transaction, housekeeper};
use crate::error::{Error, ErrorCode, Result};
use crate::manager::{Config, Hold, Host, Shared, Workbench};

pub(super) struct Engine {
    pub(super) shared: Arc<Shared>,
    pub(super) opener: Opener,
    pub(super) readers: Readers,
    pub(super) health: Mutex<Health>,
    pub(super) closing: AtomicBool,
    writer: Mutex<Writer>,
    /// The thread that holds the writer, or 0.
    holder: AtomicUsize,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) fault: Option<Error>,
    pub(super) position: Option<ReplicaPosition>,
}

/// The writer, locked.
pub(super) struct Locked<'a> {
    pub(super) engine: &'a Engine,
    writer: MutexGuard<'a, Writer>,
    _hold: Hold,
}

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Engine {
    pub(super) fn start(config: Config, opener: Opener) -> Result<Arc<Self>> {
        let engine = Arc::new_cyclic(|engine: &Weak<Self>| Self {
            readers: Readers::new(config.readers),
            shared: Arc::new(Shared::new(config, engine.clone())),
            opener,
            health: Mutex::default(),
            closing: AtomicBool::new(false),
            writer: Mutex::default(),
            holder: AtomicUsize::new(0),
            threads: Mutex::default(),
        });
        match engine.lock()?.look(|_| Ok(())) {
            Err(error) if !engine.opener.replica => return Err(error),
            _ => {}
        }
        engine.spawn("livelite", housekeeper::run)?;
        Ok(engine)
    }

    pub(super) fn spawn(self: &Arc<Self>, name: &str, work: fn(&Arc<Self>)) -> Result<()> {
        let engine = self.clone();
        // SQLite compiles deep expressions by recursion.
        let thread =
            std::thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(move || work(&engine));
        let mut threads = self.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.push(
            thread.map_err(|error| {
                Error::new(ErrorCode::Internal, format!("cannot start a thread: {error}"))
            })?,
        );
        Ok(())
    }

    pub(super) fn shut_down(&self) {
        self.closing.store(true, Relaxed);
        self.shared.close();
        self.shared.bell.ring();
        // The last handle can be dropped by a callback on one of our own threads.
        while let Some(thread) = { self.threads.lock().pop() } {
            if thread.thread().id() != std::thread::current().id() && thread.join().is_err() {
                tracing::error!("a thread of livelite panicked");
            }
        }
        self.readers.clear();
        self.writer.lock().session = None;
    }

    pub(super) fn check_not_inside(&self) -> Result<()> {
        let inside =
            || Error::bad_request("the database was called from inside its own write: use the transaction");
        if self.holder.load(Relaxed) == this_thread() { Err(inside()) } else { Ok(()) }
    }

    pub(super) fn lock(&self) -> Result<Locked<'_>> {
        self.check_not_inside()?;
        self.locked(self.writer.lock())
    }

    pub(super) fn try_lock_for(&self, patience: Duration) -> Option<Locked<'_>> {
        self.locked(self.writer.try_lock_for(patience)?).ok()
    }

    fn locked<'a>(&'a self, writer: MutexGuard<'a, Writer>) -> Result<Locked<'a>> {
        if self.closing.load(Relaxed) {
            return Err(Error::closed("database"));
        }
        self.holder.store(this_thread(), Relaxed);
        Ok(Locked { engine: self, writer, _hold: Hold::new() })
    }

    pub(super) fn write<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.lock()?.write(work)
    }
}

impl Host for Engine {
    fn work(&self, work: &mut dyn FnMut(&mut Workbench<'_>) -> Result<()>) -> Result<()> {
        self.lock()?.look(work)
    }

    fn touch(&self, table: &str) -> Result<()> {
        let mut writer = self.lock()?;
        writer
            .look(|bench| super::transaction::touch(bench.session, bench.catalog, bench.triggers, table))?;
        writer.state.committed = true;
        writer.look(|_| Ok(()))
    }
}

impl Deref for Locked<'_> {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.writer
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // A panic in the application's code leaves its transaction open, and perhaps our triggers lifted.
        if std::thread::panicking() {
            self.writer.session.iter().for_each(|session| session.roll_back());
            (self.writer.state.rebuild, self.writer.state.committed) = (true, true);
            self.engine.shared.bell.ring();
        }
        // An open connection would keep Litestream from applying the next batch.
        if self.engine.opener.replica {
            self.writer.session = None;
        }
        self.engine.holder.store(0, Relaxed);
    }
}
