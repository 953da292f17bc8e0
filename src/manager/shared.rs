//! The state that all handles share, and the way from a handle to the database.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use ahash::{HashMap, HashSet};
use dashmap::DashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use slab::Slab;

use super::feed::Listener;
use super::mailbox::Mailbox;
use super::members::{Connection, Member};
use super::queries::{Evaluation, Family};
use super::{Config, ConnectionId, Hold, Limits, Metrics, SubscriptionId};
use crate::capture::{Feed, Tracking, Triggers};
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::TemplateKey;
use crate::route::QueryId;
use crate::sqlite::{Catalog, Session};

/// The codes of the limits, in the order of their counters.
pub(super) const REFUSALS: [ErrorCode; 6] = [
    ErrorCode::GlobalLimit,
    ErrorCode::ConnectionLimit,
    ErrorCode::ResultTooLarge,
    ErrorCode::TooLarge,
    ErrorCode::RateLimited,
    ErrorCode::Timeout,
];

/// What the manager needs from the database above it.
pub(crate) trait Host: Send + Sync {
    /// Runs `work` on the latest commit, with no write in between, then refreshes and publishes.
    fn work(&self, work: &mut dyn FnMut(&mut Workbench<'_>) -> Result<()>) -> Result<()>;
    fn touch(&self, table: &str) -> Result<()>;
}

pub(crate) struct Workbench<'a> {
    pub(crate) session: &'a Session,
    pub(crate) catalog: &'a Catalog,
    pub(crate) triggers: &'a mut Triggers,
    pub(crate) tracking: &'a mut Tracking,
    pub(crate) feed: &'a mut Feed,
    pub(crate) registry: &'a mut Registry,
}

#[derive(Debug)]
pub(crate) struct Shared {
    registry: Mutex<Registry>,
    /// Apart from the registry, so that connecting never waits for a commit.
    pub(super) mailboxes: DashMap<ConnectionId, Arc<Mailbox>, ahash::RandomState>,
    pub(super) last_connection: AtomicU64,
    /// The version last published.
    pub(crate) version: AtomicU64,
    pub(crate) limits: Limits,
    pub(super) refusals: [AtomicU64; REFUSALS.len()],
    /// Rung when the database's own thread has something to do.
    pub(crate) bell: Bell,
    /// Notified when a slow query has caught up or is gone.
    caught_up: Condvar,
    host: Weak<dyn Host>,
}

#[derive(Debug, Default)]
pub(crate) struct Registry {
    pub(crate) config: Config,
    /// Whether slow queries can run beside the writer.
    pub(crate) has_readers: bool,
    pub(crate) version: u64,
    pub(super) closed: bool,

    pub(super) families: Slab<Family>,
    pub(super) by_template: HashMap<TemplateKey, usize>,
    pub(super) by_table: HashMap<Arc<str>, HashSet<usize>>,
    /// The families that any commit may change.
    pub(super) restless: HashSet<usize>,
    /// A family is gone, and with it perhaps the need for some triggers.
    pub(crate) needs_shrank: bool,

    pub(super) queries: Slab<Evaluation>,
    pub(super) dirty: Vec<QueryId>,
    /// New results, which count only once their transaction has committed.
    pub(super) staged: Vec<(QueryId, Result<Rows>)>,
    pub(super) refresh_started: Option<Instant>,
    /// The queries that are left to readers, each with the first version that it lacks.
    pub(super) behind: BTreeMap<QueryId, u64>,
    pub(crate) wants_round: bool,
    pub(super) clocks: HashSet<QueryId>,
    /// When to try again, and how many tries have failed.
    pub(super) retries: HashMap<QueryId, (Instant, u32)>,

    pub(super) members: Slab<Member>,
    pub(super) by_id: BTreeMap<SubscriptionId, usize>,
    pub(super) last_subscription: u64,
    pub(super) connections: Slab<Connection>,
    pub(super) by_connection: HashMap<ConnectionId, usize>,
    /// The connections that have something to be sent.
    pub(super) outgoing: Vec<usize>,
    /// When each open coalescing window ends.
    pub(super) windows: BTreeSet<(Instant, SubscriptionId)>,
    pub(super) listeners: Vec<Listener>,

    pub(super) totals: Metrics,
    pub(super) new_refusals: Vec<ErrorCode>,
    /// Whether to ring the bell when the lock is released.
    pub(super) ring: bool,
}

pub(crate) struct Locked<'a> {
    shared: &'a Shared,
    registry: MutexGuard<'a, Registry>,
    _hold: Hold,
}

impl Shared {
    pub(crate) fn new(config: Config, host: Weak<dyn Host>) -> Self {
        Self {
            limits: config.limits.clone(),
            registry: Mutex::new(Registry { config, ..Registry::default() }),
            mailboxes: DashMap::default(),
            last_connection: AtomicU64::new(0),
            version: AtomicU64::new(0),
            refusals: Default::default(),
            bell: Bell::default(),
            caught_up: Condvar::new(),
            host,
        }
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        let _hold = Hold::new();
        Locked { shared: self, registry: self.registry.lock(), _hold }
    }

    pub(super) fn mailbox(&self, connection: ConnectionId, registry: &Registry) -> Result<Arc<Mailbox>> {
        let open = self.mailboxes.get(&connection).filter(|_| !registry.closed);
        open.map(|mailbox| mailbox.clone()).ok_or_else(|| Error::closed("connection"))
    }

    pub(super) fn host(&self) -> Result<Arc<dyn Host>> {
        self.host.upgrade().ok_or_else(|| Error::closed("database"))
    }

    pub(crate) fn work<T>(&self, work: impl FnOnce(&mut Workbench<'_>) -> Result<T>) -> Result<T> {
        let (mut work, mut outcome) = (Some(work), None);
        self.host()?.work(&mut |bench| {
            outcome = work.take().map(|work| work(bench));
            Ok(())
        })?;
        outcome.unwrap_or_else(|| Err(Error::closed("database"))).map_err(|error| self.refused(error))
    }

    /// Counts the error, if it is a limit's.
    pub(crate) fn refused(&self, error: Error) -> Error {
        self.count_refusal(error.code());
        error
    }

    fn count_refusal(&self, code: ErrorCode) {
        REFUSALS
            .iter()
            .zip(&self.refusals)
            .filter(|(known, _)| **known == code)
            .for_each(|(_, count)| _ = count.fetch_add(1, Relaxed));
    }

    /// Waits until the slow queries, too, have published all up to `version`.
    pub(crate) fn wait_for(&self, version: u64) {
        self.caught_up.wait_while(&mut self.registry.lock(), |registry| {
            registry.behind.values().any(|&lacks| lacks <= version)
        });
    }

    /// Ends every connection. What their mailboxes hold can still be read.
    pub(crate) fn close(&self) {
        self.lock().closed = true;
        let connections: Vec<ConnectionId> = self.mailboxes.iter().map(|entry| *entry.key()).collect();
        connections.into_iter().for_each(|connection| _ = self.disconnect(connection));
    }
}

impl Deref for Locked<'_> {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.registry
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Registry {
        &mut self.registry
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.shared.version.store(self.registry.version, Relaxed);
        self.registry.new_refusals.drain(..).for_each(|code| self.shared.count_refusal(code));
        self.shared.caught_up.notify_all();
        if std::mem::take(&mut self.registry.ring) {
            self.shared.bell.ring();
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Bell {
    rung: Mutex<bool>,
    heard: Condvar,
}

impl Bell {
    pub(crate) fn ring(&self) {
        *self.rung.lock() = true;
        self.heard.notify_one();
    }

    pub(crate) fn wait_until(&self, deadline: Instant) {
        let mut rung = self.rung.lock();
        self.heard.wait_while_until(&mut rung, |rung| !*rung, deadline);
        *rung = false;
    }
}
