//! Opening a database, and its settings.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;

use super::database::Database;
use crate::config::{Config, Limits};
use crate::database::opener::Opener;
use crate::database::pool::resources::Resources;
use crate::database::watching::file::has_follower;
use crate::delta::Selective;
use crate::error::{Error, Result};
use crate::value::Value;

/// Opens a [`Database`] with other settings than the defaults, which are `foreign_keys = ON`, a
/// busy timeout of 5 s, WAL mode, `synchronous = FULL` and `fullfsync = ON`.
///
/// ```
/// use livelite::rusqlite::functions::FunctionFlags;
///
/// let db = livelite::Database::builder()
///     .pragma("cache_size", -64_000)
///     .on_connect(|connection| {
///         let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
///         connection.create_scalar_function("double", 1, flags, |call| Ok(2 * call.get::<i64>(0)?))
///     })
///     .open_in_memory()?;
/// assert_eq!(db.query("SELECT double(21)", ())?[0].get::<i64>(0)?, 42);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    config: Config,
    pub(in crate::database) opener: Opener,
    /// Those of a pool.
    pub(in crate::database) resources: Option<Arc<Resources>>,
}

impl Database {
    /// Opens a file, or creates it, and puts the file into WAL mode.
    ///
    /// # Errors
    /// If the file cannot be opened, or is no database.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(path)
    }

    /// Opens a new database in memory.
    ///
    /// # Errors
    /// If the system is out of memory or threads.
    pub fn open_in_memory() -> Result<Self> {
        Self::builder().open_in_memory()
    }

    /// Opens with other settings than the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Sets a pragma on every connection, after the defaults. `journal_mode` is set here too.
    pub fn pragma(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.opener.pragmas.push((name.into(), value.into()));
        self
    }

    /// Runs `setup` on every connection, readers too: the place to register functions and
    /// collations. The authorizer, the update hook and the progress handler are livelite's.
    pub fn on_connect(
        mut self,
        setup: impl Fn(&Connection) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.opener.setups.push(Arc::new(setup));
        self
    }

    /// Never changes your tables or the journal mode. The file has to exist, and writes are `forbidden`. Where the
    /// file's permissions allow it, livelite still looks after what [`track`](Database::track) has stored,
    /// unless you also set the pragma `query_only`.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.opener.read_only = read_only;
        self
    }

    /// Leaves the file in the journal mode that it has. Outside WAL mode, livelite's reads can give another program
    /// `SQLITE_BUSY`, and a slow query delays writes.
    pub fn keep_journal_mode(mut self, keep: bool) -> Self {
        self.opener.keeps_journal_mode = keep;
        self
    }

    /// Whether a missing file is created, as it is by default.
    pub fn create(mut self, create: bool) -> Self {
        self.opener.must_exist = !create;
        self
    }

    /// Follows a file that `litestream restore -f` keeps current. It is read-only, is held open
    /// only for each look, and need not exist yet. By default, a file is a replica if it has a `-txid` file beside it.
    pub fn replica(mut self, replica: bool) -> Self {
        self.opener.replica = Some(replica);
        self
    }

    /// How long to wait for another process's lock.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.opener.busy_timeout = Some(timeout);
        self
    }

    /// Sets the limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.config.limits = limits;
        self
    }

    /// Sets the thresholds of subscriptions that have none of their own.
    pub fn selective(mut self, selective: Selective) -> Self {
        self.config.selective = selective;
        self
    }

    /// Gives every query the strategy `rerun`, to compare answers with.
    pub fn always_rerun(mut self, always_rerun: bool) -> Self {
        self.config.always_rerun = always_rerun;
        self
    }

    /// For livelite's own tests: switches off one of the planner's passes by its name, or `keep`. Without `fallback`,
    /// a patch never gives way to a cheaper rerun. Without `cheap_slices`, any slice that merges rows becomes a query.
    #[doc(hidden)]
    pub fn without(mut self, name: &str) -> Self {
        self.config.switched_off.push(name.into());
        self
    }

    /// Whether to read other processes' commits out of the WAL, which is the default. Without that, they rerun every query
    /// on a table that is not [tracked](Database::track).
    pub fn follow_wal(mut self, follow_wal: bool) -> Self {
        self.config.follow_wal = follow_wal;
        self
    }

    /// Says that nothing but this database writes to the file, so that an idle database never wakes to look. A commit by
    /// another connection is still taken up, but only at the next write, `subscribe` or [`sync`](Database::sync).
    pub fn only_writer(mut self, only_writer: bool) -> Self {
        self.config.only_writer = only_writer;
        self
    }

    /// How often to poll for other processes' commits: every 20 ms by default. While nothing changes, the polls slow down to
    /// one a second. With the feature `notify`, a commit after a quiet time is noticed at once all the same.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.config.poll_interval = interval.clamp(Duration::from_millis(1), Duration::from_secs(86_400));
        self
    }

    /// How often to rerun the queries that read the clock: every second by default.
    pub fn clock_interval(mut self, interval: Duration) -> Self {
        self.config.clock_interval = interval.clamp(Duration::from_millis(1), Duration::from_secs(86_400));
        self
    }

    /// How many slow queries may run beside the writer at once: 4 by default. With 0, they hold up writes.
    pub fn readers(mut self, readers: usize) -> Self {
        self.config.readers = readers;
        self
    }

    /// A refresh is slow, and goes to a reader, past this many of SQLite's virtual-machine steps or
    /// this time. The defaults are 200,000 steps (a few milliseconds) and 100 ms.
    pub fn slow_after(mut self, steps: u64, time: Duration) -> Self {
        (self.config.slow_steps, self.config.slow_time) = (steps, time);
        self
    }

    /// Opens a file.
    ///
    /// # Errors
    /// If it cannot be opened, is no database, or a setting fails.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Database> {
        let path = path.as_ref();
        if path == Path::new(":memory:") {
            return self.open_in_memory();
        }
        self.open_unnamed(path)
            .map_err(|error| error.reworded(format!("cannot open {}: {error}", path.display())))
    }

    /// Its errors leave the path out.
    pub(in crate::database) fn open_unnamed(mut self, path: &Path) -> Result<Database> {
        // SQLite reads a relative "file:…" as a URI. Links stay in the path, so that a changed one is seen.
        let path = std::path::absolute(path).map_err(|error| Error::bad_request(error.to_string()))?;
        self.opener.replica = self.opener.replica.or(has_follower(&path).then_some(true));
        self.opener.path = Some(path);
        self.finish()
    }

    /// Opens a new database in memory.
    ///
    /// # Errors
    /// If a setting fails.
    pub fn open_in_memory(mut self) -> Result<Database> {
        self.opener.replica = Some(false);
        self.finish()
    }

    fn finish(mut self) -> Result<Database> {
        self.config.selective.check()?;
        self.opener.read_only |= self.opener.is_replica();
        Database::start(self.config, self.opener, self.resources.unwrap_or_default())
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("config", &self.config).finish_non_exhaustive()
    }
}
