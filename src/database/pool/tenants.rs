//! Many files of one pattern, which open on first use and close when they are idle.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use ahash::HashMap;
use parking_lot::Mutex;
use web_time::{Duration, Instant};

use super::pattern::Pattern;
use super::resources::Resources;
use crate::database::api::builder::Builder;
use crate::database::api::database::Database;
use crate::engine::Metrics;
use crate::error::{Error, ErrorCode, Result};

/// A file is opened only if so many descriptors are free, which leaves some for sockets and readers.
const SPARE_DESCRIPTORS: usize = 16;
/// A request that has just been answered may hold its file for a moment longer.
const CLOSING_TIME: Duration = Duration::from_millis(100);

/// A file for each tenant. The files share their threads, one watcher and [`Limits::memory_bytes`](crate::Limits::memory_bytes),
/// so an open file costs a few descriptors and a little memory. Clones share the pool.
///
/// A file stays open while you hold its [`Database`] or any subscription to it. With the feature `notify`, no file is polled.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # livelite::Database::open(folder.path().join("acme.db"))?.execute_batch("CREATE TABLE notes (body)")?;
/// let pool = livelite::Database::builder().pool(folder.path().join("{tenant}.db"))?;
/// pool.set_max_open(500);
///
/// let mut notes = pool.get("acme")?.subscribe("SELECT body FROM notes", ())?;
/// pool.get("acme")?.execute("INSERT INTO notes VALUES ('hello')", ())?;
/// assert_eq!(pool.open_tenants(), ["acme"]);
/// assert_eq!(pool.get("nobody").unwrap_err().code(), livelite::ErrorCode::NotFound);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool(Arc<Inner>);

struct Inner {
    state: Mutex<State>,
    pattern: Pattern,
    builder: Builder,
    resources: Arc<Resources>,
}

struct State {
    slots: HashMap<String, (Arc<Slot>, Instant)>,
    idle: Duration,
    max_open: usize,
    /// These still count in the metrics.
    closing: Vec<Arc<Slot>>,
    /// The totals of the files that have been closed.
    retired: Metrics,
}

/// All who ask for a file while it is being opened get the same outcome.
type Slot = OnceLock<Result<Opened>>;

#[derive(Clone)]
pub(crate) struct Opened {
    pub(crate) db: Database,
    /// What a server keeps for as long as the file is open. It must not hold the database.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(crate) attachment: Arc<OnceLock<Arc<dyn Any + Send + Sync>>>,
}

impl State {
    /// The caller has to retire what this returns.
    fn take(&mut self, tenant: &str) -> Option<Arc<Slot>> {
        let (slot, _) = self.slots.remove(tenant)?;
        self.closing.push(slot.clone());
        Some(slot)
    }
}

fn opened(slot: &Slot) -> Option<&Opened> {
    slot.get()?.as_ref().ok()
}

fn is_idle(slot: &Arc<Slot>) -> bool {
    Arc::strong_count(slot) == 1 && opened(slot).is_some_and(|opened| !opened.db.is_in_use())
}

impl Builder {
    /// Makes a pool of the files whose paths are `pattern` with a tenant's name in place of `{tenant}`. Each gets these settings.
    ///
    /// # Errors
    /// If the pattern has no `{tenant}`.
    pub fn pool(self, pattern: impl AsRef<Path>) -> Result<Pool> {
        let (pattern, resources) = (Pattern::new(pattern.as_ref())?, Arc::<Resources>::default());
        let mut builder = self.create(false);
        (builder.opener.is_pooled, builder.resources) = (true, Some(resources.clone()));
        let state = State {
            slots: HashMap::default(),
            closing: Vec::new(),
            idle: Pool::IDLE,
            max_open: Pool::MAX_OPEN,
            retired: Metrics::default(),
        };
        let inner = Arc::new(Inner { state: state.into(), pattern, builder, resources });
        let weak = Arc::downgrade(&inner);
        inner.resources.threads.0.at(Instant::now(), move || sweep(weak))?;
        Ok(Pool(inner))
    }
}

impl Pool {
    pub(crate) const IDLE: Duration = Duration::from_secs(60);
    pub(crate) const MAX_OPEN: usize = 2000;

    /// How long a file that nobody uses stays open: 60 s by default.
    pub fn set_idle(&self, idle: Duration) {
        self.0.state.lock().idle = idle;
    }

    /// How many files may be open at once: 2,000 by default.
    pub fn set_max_open(&self, max_open: usize) {
        self.0.state.lock().max_open = max_open;
    }

    /// Where a tenant's file is, or would be.
    ///
    /// # Errors
    /// `not_found` unless the name is 1 to 64 of `a-z`, `0-9`, `_` and `-`.
    pub fn path(&self, tenant: &str) -> Result<PathBuf> {
        self.0.pattern.path(tenant)
    }

    /// A tenant's database. If that has to be opened, the call blocks, and may first close the file that has been idle longest.
    ///
    /// # Errors
    /// `not_found` if there is no such file; none is ever created. `busy` if there is no room for another open file.
    pub fn get(&self, tenant: &str) -> Result<Database> {
        self.open(tenant).map(|opened| opened.db)
    }

    /// Also those whose files are closed. It reads their folder.
    #[cfg(feature = "server")]
    pub(crate) fn all_tenants(&self) -> impl Iterator<Item = String> + use<> {
        self.0.pattern.tenants().into_iter()
    }

    /// It never blocks, and gives nothing unless the file is open and well.
    pub(crate) fn get_at_once(&self, tenant: &str) -> Option<Opened> {
        let mut state = self.0.state.lock();
        let (slot, used) = state.slots.get_mut(tenant)?;
        *used = Instant::now();
        opened(slot).filter(|opened| opened.db.fault().is_none()).cloned()
    }

    pub(crate) fn open(&self, tenant: &str) -> Result<Opened> {
        if let Some(opened) = self.get_at_once(tenant) {
            return Ok(opened);
        }
        let path = self.path(tenant)?;
        if !path.is_file() {
            return Err(Error::new(ErrorCode::NotFound, "there is no such tenant"));
        }
        let slot = self.slot_for(tenant)?;
        let open =
            || Ok(Opened { db: self.0.builder.clone().open_unnamed(&path)?, attachment: Arc::default() });
        let outcome = slot.get_or_init(open).clone();
        match &outcome {
            // The file may be back.
            Ok(Opened { db, .. }) if db.fault().is_some() => _ = db.shared().inspect(|_, _| Ok(())),
            Ok(_) => {}
            Err(_) => self.0.state.lock().slots.retain(|_, (other, _)| !Arc::ptr_eq(other, &slot)),
        }
        outcome
    }

    fn slot_for(&self, tenant: &str) -> Result<Arc<Slot>> {
        let started = Instant::now();
        loop {
            let (has_descriptors, mut state) = (has_descriptors(), self.0.state.lock());
            if state.slots.contains_key(tenant) || has_descriptors && state.slots.len() < state.max_open {
                return Ok(state
                    .slots
                    .entry(tenant.into())
                    .or_insert_with(|| (Arc::default(), started))
                    .0
                    .clone());
            }
            let count = state.slots.len();
            drop(state);
            if self.close_longest_idle() {
                continue;
            } else if started.elapsed() > CLOSING_TIME {
                let lack = if has_descriptors {
                    "max_open allows no more"
                } else {
                    "there are no more file descriptors"
                };
                return Err(Error::new(
                    ErrorCode::Busy,
                    format!("{count} files are open and in use, and {lack}"),
                ));
            }
            std::thread::sleep(CLOSING_TIME / 20);
        }
    }

    /// Returns whether there was one.
    pub(crate) fn close_longest_idle(&self) -> bool {
        let mut state = self.0.state.lock();
        let mut oldest: Option<(&String, Instant)> = None;
        for (name, (slot, used)) in &state.slots {
            if oldest.is_none_or(|(_, time)| *used < time) && is_idle(slot) {
                oldest = Some((name, *used));
            }
        }
        let removed = oldest.map(|(name, _)| name.clone()).and_then(|name| state.take(&name));
        drop(state);
        removed.map(|slot| self.retire(&slot)).is_some()
    }

    /// Closes a tenant's file now, after the writes that are queued. Its subscriptions end, and its handles fail with `closed`.
    /// Returns whether the file was open.
    pub fn close(&self, tenant: &str) -> bool {
        let removed = self.0.state.lock().take(tenant);
        removed.map(|slot| self.retire(&slot)).is_some()
    }

    fn retire(&self, slot: &Arc<Slot>) {
        let totals = slot.wait().as_ref().map(|Opened { db, .. }| {
            db.shared().shut_down();
            db.manager().metrics()
        });
        let mut state = self.0.state.lock();
        if let Ok(totals) = &totals {
            state.retired.add_totals(totals);
        }
        state.closing.retain(|other| !Arc::ptr_eq(other, slot));
    }

    /// The names of the tenants whose files are open, in order.
    pub fn open_tenants(&self) -> Vec<String> {
        let state = self.0.state.lock();
        let mut names: Vec<String> = state
            .slots
            .iter()
            .filter(|(_, (slot, _))| opened(slot).is_some())
            .map(|(name, _)| name.clone())
            .collect();
        drop(state);
        names.sort_unstable();
        names
    }

    /// The present counts of all open files, and the totals since the pool was made. `version` is 0.
    pub fn metrics(&self) -> Metrics {
        let state = self.0.state.lock();
        let slots = state.slots.values().map(|(slot, _)| slot).chain(&state.closing);
        let managers: Vec<_> = slots.filter_map(|slot| Some(opened(slot)?.db.manager())).collect();
        let mut all = state.retired.clone();
        drop(state);
        for metrics in managers.iter().map(|manager| manager.metrics()) {
            all.add_totals(&metrics);
            all.add_counts(&metrics);
        }
        all
    }

    /// Whether the disk has not taken the last write to some open file.
    #[cfg(feature = "server")]
    pub(crate) fn has_write_fault(&self) -> bool {
        let state = self.0.state.lock();
        state
            .slots
            .values()
            .filter_map(|(slot, _)| opened(slot))
            .any(|opened| opened.db.write_fault().is_some())
    }

    /// An empty database in memory, with the files' settings.
    #[cfg(feature = "server")]
    pub(crate) fn blank(&self) -> Result<Database> {
        self.0.builder.clone().read_only(false).open_in_memory()
    }

    #[cfg(feature = "server")]
    pub(crate) fn is_replica(&self) -> bool {
        self.0.builder.opener.is_replica()
    }
}

fn has_descriptors() -> bool {
    let spares: std::io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS / 2).map(|_| std::io::pipe()).collect();
    spares.is_ok()
}

/// Closes the files that have been idle for long enough, and comes back.
fn sweep(weak: Weak<Inner>) {
    let Some(pool) = weak.upgrade().map(Pool) else { return };
    let (now, mut state) = (Instant::now(), pool.0.state.lock());
    let idle = state.idle;
    let is_due = |_: &String, (slot, used): &mut (Arc<Slot>, Instant)| {
        if !is_idle(slot) {
            *used = now;
        }
        now.saturating_duration_since(*used) > idle
    };
    let due: Vec<_> = state.slots.extract_if(is_due).map(|(_, (slot, _))| slot).collect();
    state.closing.extend(due.iter().cloned());
    drop(state);
    let pause = (idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(1));
    let threads = &pool.0.resources.threads.0;
    if due.is_empty() {
        threads.next_at(now + pause, move || sweep(weak));
    } else {
        _ = threads.at(now + pause, move || sweep(weak));
        due.iter().for_each(|slot| pool.retire(slot));
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pool").field(&self.0.pattern).finish()
    }
}
