//! What a database's handles and threads share: the state of each subject, held together.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};
use web_time::Instant;

use super::api::connections::Connections;
use super::health::Health;
use super::holder::Holder;
use super::jobs::schedule::Schedule;
use super::opener::Opener;
use super::pool::resources::Resources;
use super::reading::state::Reading;
use super::writing::state::Writing;
use crate::clock::Clock;
use crate::config::Config;
use crate::delivery::ConnectionId;
use crate::engine::Engine;
use crate::error::Error;

pub(crate) struct Shared {
    pub(crate) config: Arc<Config>,
    pub(super) opener: Opener,
    pub(super) engine: EngineLock,
    pub(super) connections: Connections,
    pub(super) writing: Writing,
    pub(super) reading: Reading,
    pub(super) jobs: Schedule<Self>,
    #[cfg(feature = "notify")]
    pub(super) file_events: Arc<super::watching::file_events::FileEvents>,
    pub(super) health: Mutex<Health>,
    pub(super) is_closing: AtomicBool,
}

/// What the engine had for the housekeeper to do when the engine was last unlocked.
pub(super) struct Announced {
    pub(super) wants_reader: bool,
    pub(super) next_tick: Instant,
}

impl Announced {
    pub(super) fn by(engine: &Engine) -> Self {
        Self { wants_reader: engine.scheduler.wants_reader, next_tick: engine.next_tick() }
    }
}

/// It is taken through [`Shared::engine`], and after the lock on the writer.
pub(super) struct EngineLock {
    pub(super) mutex: Mutex<(Engine, Announced)>,
    pub(super) holder: Holder,
    /// Notified whenever the engine is unlocked.
    pub(super) unlocked: Condvar,
    /// The engine's version when it was last unlocked.
    pub(super) version: AtomicU64,
}

impl Shared {
    pub(super) fn new(this: Weak<Self>, config: Config, opener: Opener, resources: &Resources) -> Self {
        let config = Arc::new(config);
        let engine = Engine::new(config.clone(), Clock::new(Instant::now), resources.memory.neighbour());
        let announced = Announced::by(&engine);
        Self {
            engine: EngineLock {
                mutex: Mutex::new((engine, announced)),
                holder: Holder::default(),
                unlocked: Condvar::new(),
                version: AtomicU64::new(0),
            },
            connections: Connections::default(),
            writing: Writing::default(),
            reading: Reading::new(config.readers),
            jobs: Schedule::new(this, resources.threads.0.clone()),
            #[cfg(feature = "notify")]
            file_events: resources.file_events.clone(),
            health: Mutex::default(),
            is_closing: AtomicBool::new(false),
            config,
            opener,
        }
    }

    pub(super) fn version(&self) -> u64 {
        self.engine.version.load(Relaxed)
    }

    /// Counts the error, if it is a limit's.
    pub(crate) fn refused(&self, error: Error) -> Error {
        self.health.lock().count_refusal(&error);
        error
    }

    /// As [`refused`](Self::refused), for a write, whose error may also be the disk's.
    pub(super) fn write_failed(&self, error: Error) -> Error {
        self.note_disk_fault(&error);
        self.refused(error)
    }

    pub(super) fn note_disk_fault(&self, error: &Error) {
        self.health.lock().note_disk_fault(error, self.opener.path.as_deref());
    }

    pub(super) fn note_written(&self) {
        self.health.lock().note_written(self.opener.path.as_deref());
    }

    pub(crate) fn shut_down(&self) {
        if let Err(error) = self.try_shut_down() {
            tracing::error!(%error, "the -wal file could not be moved into the database");
        }
    }

    pub(super) fn try_shut_down(&self) -> crate::Result<()> {
        self.drain_queue();
        let connections: Vec<ConnectionId> =
            self.connections.mailboxes.iter().map(|entry| *entry.key()).collect();
        for connection in connections {
            _ = self.disconnect(connection);
        }
        self.end_jobs();
        self.wake_passed_on();
        self.reading.readers.allow(false);
        self.reading.readers.clear();
        let mut writer = self.writing.writer.lock();
        let moved = writer.try_checkpoint();
        writer.close(&self.opener);
        moved.map(drop)
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").field("path", &self.opener.path).finish_non_exhaustive()
    }
}
