//! The public face of a database.

use std::sync::Arc;

use rusqlite::Connection;

use super::feed::ChangeFeed;
use super::manager::SubscriptionManager;
use super::subscriber::Subscriber;
use super::subscription::Subscription;
use crate::capture::{TableTracking, Track, TrackingState};
use crate::config::Config;
use crate::database::jobs::housekeeper;
use crate::database::opener::Opener;
use crate::database::pool::resources::Resources;
use crate::database::reading::readers;
use crate::database::shared::Shared;
use crate::database::watching::file::ReplicaPosition;
use crate::database::writing::deadline::Deadline;
use crate::database::writing::statements::{self, Committed, Executed};
use crate::database::writing::transaction::Transaction;
use crate::database::writing::writer::Access;
use crate::delivery::ChangeFilter;
use crate::delta::Rows;
use crate::engine::Query;
use crate::error::{Error, Result};
use crate::plan::{Explanation, Template, TemplateKey};
#[cfg(feature = "dispatch")]
use crate::sqlite::{Allowance, Counters};
use crate::sqlite::{TableKind, is_internal};
use crate::value::{IntoParams, Params};

/// A SQLite database whose queries can be live. Clones share it, and dropping the last one ends
/// its subscriptions and threads.
///
/// A write blocks while another is under way, and so does `subscribe` outside WAL mode. From async code, call the methods
/// whose names end in `_async`. Receiving never blocks a runtime.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE messages (body TEXT)")?;
/// let mut messages = db.subscribe_async("SELECT body FROM messages").await?;
/// db.execute_async("INSERT INTO messages VALUES ('hi')", ()).await?;
///
/// let mut replica = livelite::Replica::new();
/// while let Some(update) = messages.try_recv()? {
///     replica.apply(&update)?;
/// }
/// assert_eq!(replica.rows().len(), 1);
/// # Ok::<(), livelite::Error>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Database(Arc<Owner>);

struct Owner(Arc<Shared>, #[expect(dead_code, reason = "it is kept to be dropped")] Arc<Resources>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

impl Database {
    pub(in crate::database) fn start(
        config: Config,
        opener: Opener,
        resources: Arc<Resources>,
    ) -> Result<Self> {
        let shared = Arc::new_cyclic(|this| Shared::new(this.clone(), config, opener, &resources));
        // A replica's file need not be there yet, or be whole.
        let look =
            if shared.opener.is_replica() { shared.writer()?.look() } else { shared.inspect(|_, _| Ok(())) };
        match look {
            Err(error) if !shared.opener.is_replica() => return Err(error),
            _ => {}
        }
        housekeeper::start(&shared)?;
        Ok(Self(Arc::new(Owner(shared, resources))))
    }

    /// Whether closing it now would cut anybody off, or forget something.
    pub(in crate::database) fn is_in_use(&self) -> bool {
        let shared = self.shared();
        Arc::strong_count(&self.0) > 1
            || !shared.connections.mailboxes.is_empty()
            || shared.writing.queue.is_busy()
            || shared.reading.readers.workers.load(std::sync::atomic::Ordering::Relaxed) > 0
            || shared.health.lock().has_stray_wal
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Keeps a query live. The first update is a snapshot; this call waits neither for a slow query, nor for
    /// another thread's long commit. Behind such a commit, an error that only a limit causes comes as the first update.
    ///
    /// # Errors
    /// If the text is not one valid read-only query, the parameters do not fit it, or a limit is reached.
    pub fn subscribe(&self, sql: &str, params: impl IntoParams) -> Result<Subscription> {
        self.subscribe_with(Query::new(sql).params(params))
    }

    /// [`subscribe`](Self::subscribe) with options.
    ///
    /// # Errors
    /// The same, and if an option does not fit the query.
    pub fn subscribe_with(&self, query: Query) -> Result<Subscription> {
        Subscription::new(self.shared(), query)
    }

    /// Opens a connection for subscriptions that advance together.
    pub fn connect(&self) -> Subscriber {
        self.manager().connect()
    }

    /// Look-ups, status, metrics and settings.
    pub fn manager(&self) -> SubscriptionManager {
        SubscriptionManager(self.shared().clone())
    }

    /// Runs one or more statements as one transaction, all or nothing. Named parameters bind
    /// across statements; positional ones need a single statement.
    ///
    /// # Errors
    /// If a statement or the commit fails. `BEGIN`, `COMMIT`, `ROLLBACK`, `VACUUM`, `ATTACH` and
    /// `PRAGMA` are `forbidden`: see [`execute_batch`](Self::execute_batch). So is a `DROP TABLE` that would cascade
    /// to another table's rows: see [`migrate`](Self::migrate).
    pub fn execute(&self, sql: &str, params: impl IntoParams) -> Result<Executed> {
        let (params, limits) = (params.into_params()?, &self.shared().config.limits);
        let run = |transaction: &Transaction<'_>| {
            transaction.run_untrusted(sql, &params, &limits.allowance(), limits)
        };
        let (executed, version) = self
            .shared()
            .write(&Deadline::default(), run)
            .map_err(|error| self.shared().write_failed(error))?;
        Ok(Executed { version, ..executed })
    }

    /// Runs a script, and returns the version after it. As with rusqlite, each statement commits by
    /// itself unless the script has its own `BEGIN` and `COMMIT`.
    ///
    /// # Errors
    /// At the first statement that fails. A transaction that is still open is then rolled back, as
    /// is one that the script leaves open.
    pub fn execute_batch(&self, sql: &str) -> Result<u64> {
        self.shared().begin(Access::Write, &Deadline::default())?.run_script(sql)
    }

    /// Runs `work` in one transaction, which commits if it returns `Ok`. Its error may be livelite's, rusqlite's, or any that
    /// converts from livelite's.
    ///
    /// ```
    /// # let db = livelite::Database::open_in_memory()?;
    /// # db.execute_batch("CREATE TABLE accounts (id, cents); INSERT INTO accounts VALUES (1, 9), (2, 0)")?;
    /// let moved = db.write(|tx| {
    ///     tx.execute("UPDATE accounts SET cents = cents - 5 WHERE id = 1", ())?;
    ///     tx.execute("UPDATE accounts SET cents = cents + 5 WHERE id = 2", ())
    /// })?;
    /// assert_eq!((moved.value, moved.version), (1, db.version()));
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// What `work` returns, or the failure of the commit. Inside `work`, ending the transaction and
    /// calling back into this database are errors.
    pub fn write<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<Committed<T>, E> {
        let mut writer = self.shared().begin(Access::Write, &Deadline::default())?;
        writer.allow_waiting().map_err(|error| writer.recover(error))?;
        let (value, version) = writer.write(work)?;
        Ok(Committed { value, version })
    }

    /// Lends the writer, outside any transaction and with livelite's triggers lifted, to migration
    /// tools, pragmas and `VACUUM`. Foreign keys are off meanwhile, so that rebuilding a table deletes no other
    /// table's rows. Afterwards those of the tables concerned are checked, and every query is planned and run anew.
    ///
    /// ```
    /// # let db = livelite::Database::open_in_memory()?;
    /// db.migrate(|connection| -> livelite::Result<()> {
    ///     Ok(connection.execute_batch("PRAGMA user_version = 2; VACUUM")?)
    /// })?;
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// What `work` returns. A transaction that it leaves open is rolled back, and is an error. So is a broken foreign
    /// key, but what `work` has committed then stays.
    pub fn migrate<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<Committed<T>, E> {
        let (value, version) = self.shared().begin(Access::Write, &Deadline::default())?.migrate(work)?;
        Ok(Committed { value, version })
    }

    /// Runs a query once.
    ///
    /// # Errors
    /// If the text is not one valid read-only query, the parameters do not fit it, or its run fails.
    pub fn query(&self, sql: &str, params: impl IntoParams) -> Result<Rows> {
        let (params, limits) = (params.into_params()?, &self.shared().config.limits);
        let rows = self
            .shared()
            .read(|session| statements::query(session, sql, &params, &limits.allowance(), limits));
        rows.map_err(|error| self.shared().refused(error))
    }

    /// For a server's clients, whose slow queries take turns. The rows are at least as new as the version.
    #[cfg(feature = "dispatch")]
    pub(crate) fn query_in_turn(
        &self,
        sql: &str,
        params: &Params,
        allowance: &Allowance,
        counters: Counters,
    ) -> Result<Committed<Rows>> {
        let (version, limits) = (self.version(), &self.shared().config.limits);
        let rows = self.shared().read_in_turn(allowance, |session| {
            session.as_client(&mut { counters }, sql, || {
                statements::query(session, sql, params, allowance, limits)
            })
        });
        Ok(Committed { value: rows.map_err(|error| self.shared().refused(error))?, version })
    }

    /// Prepares statements without running them, and returns what `inspect` makes of each.
    #[cfg(feature = "dispatch")]
    pub(crate) fn prepare_each<T>(
        &self,
        sql: &str,
        inspect: impl Fn(&rusqlite::Statement<'_>) -> T,
    ) -> Result<Vec<T>> {
        let prepare = |session: &crate::sqlite::Session| statements::prepare_each(session, sql, &inspect);
        self.shared().read(|session| match prepare(session) {
            // A read-only connection does not load triggers, and so not those that make a view writable.
            Err(error) if error.message().ends_with("because it is a view") => {
                prepare(&self.shared().opener.copy_schema(session)?)
            }
            outcome => outcome,
        })
    }

    /// The latest commit's version, and its schema.
    #[cfg(feature = "postgres")]
    pub(crate) fn latest(&self) -> Result<(u64, Arc<crate::sqlite::Catalog>)> {
        self.shared().request(|_, engine| Ok((engine.version, engine.queries.catalog.clone())))
    }

    /// Lends a read-only connection, on one committed state, for rusqlite's own API.
    ///
    /// ```
    /// # let db = livelite::Database::open_in_memory()?;
    /// let two: i64 = db.read(|connection| -> livelite::Result<_> {
    ///     Ok(connection.query_row("SELECT 1 + 1", (), |row| row.get(0))?)
    /// })?;
    /// # assert_eq!(two, 2);
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// What `work` returns, or the failure to get a connection.
    pub fn read<T, E: From<Error>>(&self, work: impl FnOnce(&Connection) -> Result<T, E>) -> Result<T, E> {
        self.shared().read(|session| readers::without_writes(session, work))?
    }

    /// Takes up other processes' commits now, waits for slow queries, and returns the version that
    /// every subscription has then been sent, apart from those that are paused or in a window.
    ///
    /// # Errors
    /// If the database cannot be read.
    pub fn sync(&self) -> Result<u64> {
        self.shared().wait_for_postponed()?;
        let version = self.shared().request(|_, engine| Ok(engine.version))?;
        self.shared().wait_for(version)?;
        Ok(version)
    }

    /// Runs the writes that are queued, ends all subscriptions, moves the WAL into the file, and closes the file, also for
    /// this database's clones. Dropping the last clone does the same, but cannot report a failure.
    ///
    /// ```
    /// let db = livelite::Database::open_in_memory()?;
    /// db.clone().close()?;
    /// assert_eq!(db.query("SELECT 1", ()).unwrap_err().code(), livelite::ErrorCode::Closed);
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the WAL cannot be moved, as on a full disk. The database is closed all the same, and the `-wal` file keeps the commits.
    /// It is an error, and closes nothing, to call this inside a write or on a [`Pool`](crate::Pool)'s database.
    pub fn close(self) -> Result<()> {
        self.shared().check_not_inside()?;
        if self.shared().opener.is_pooled {
            return Err(Error::bad_request("a pool closes its own databases"));
        }
        self.shared().try_shut_down()
    }

    /// The version of the last commit seen. It compares only with others of this `Database`.
    pub fn version(&self) -> u64 {
        self.shared().version()
    }

    /// Says how a query would be kept up to date, and why. Its parameters may be left out.
    ///
    /// ```
    /// # let db = livelite::Database::open_in_memory()?;
    /// db.execute_batch("CREATE TABLE scores (id INTEGER PRIMARY KEY, points INTEGER)")?;
    /// let plan = db.explain("SELECT * FROM scores ORDER BY points DESC LIMIT 10", ())?;
    /// assert_eq!(plan.strategy, livelite::Strategy::Window);
    /// assert_eq!(plan.indexes, ["CREATE INDEX scores_by_points ON scores (points)"]);
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`subscribe`](Self::subscribe).
    pub fn explain(&self, sql: &str, params: impl IntoParams) -> Result<Explanation> {
        let params = params.into_params()?;
        let config = &self.shared().config;
        config.limits.check_sql(sql.len()).map_err(|error| self.shared().refused(error))?;
        let catalog = self.shared().inspect(|_, capture| Ok(capture.catalog.clone()))?;
        let (template, lifted) = Template::of(TemplateKey::of(sql.into()), &catalog);
        let planned = self.shared().plan_apart(&template, &catalog)?;
        self.shared().inspect(|session, capture| {
            let plan = match planned.filter(|_| Arc::ptr_eq(&catalog, &capture.catalog)) {
                Some(plan) => plan,
                None => config.plan(&template, session, &capture.catalog)?.into(),
            };
            let given =
                if params == Params::default() { Vec::new() } else { plan.slots.fill_exactly(&params)? };
            let untracked = plan.tables.iter().filter_map(|name| {
                let table = capture.catalog.table(name)?;
                let (status, why) =
                    (capture.tracking.status(&capture.catalog, table), capture.why_unfollowed(table)?);
                (status.state != TrackingState::Tracked)
                    .then(|| TableTracking { reason: format!("{}, and {why}", status.reason), ..status })
            });
            let of_slices = |branch: &_| Some(config.plan_slices(branch, session, &capture.catalog)?.plan);
            Ok(Explanation {
                untracked: untracked.collect(),
                ..plan.explain(&[given, lifted].concat(), &of_slices)
            })
        })
    }

    /// Stores triggers and a bounded log in the file, for the change feed, and so that other processes' commits are
    /// patched where the WAL cannot tell their rows. Old values stay in the log for a day, and other programs cannot drop a column of a
    /// tracked table. It is atomic, and repeating it changes nothing.
    ///
    /// ```
    /// use livelite::{Track, TrackingState};
    ///
    /// # let db = livelite::Database::open_in_memory()?;
    /// db.execute_batch("CREATE TABLE users (id INTEGER PRIMARY KEY, password TEXT)")?;
    /// db.track(&Track::all().exclude("users", "password"))?;
    /// assert_eq!(db.tracking()?[0].state, TrackingState::Tracked);
    /// db.untrack(&[])?;
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a named table or column is missing or cannot be tracked, or the file has a newer format.
    pub fn track(&self, what: &Track) -> Result<()> {
        self.shared()
            .write(&Deadline::default(), |transaction| {
                transaction.retrack(|tracking, session, catalog| tracking.track(session, catalog, what))
            })
            .map(drop)
    }

    /// Stops tracking the named tables, or all if there is none. After the last, nothing is left in the file.
    ///
    /// # Errors
    /// If a named table is missing, or the file has a newer format.
    pub fn untrack(&self, tables: &[&str]) -> Result<()> {
        self.shared()
            .write(&Deadline::default(), |transaction| {
                transaction.retrack(|tracking, session, catalog| tracking.untrack(session, catalog, tables))
            })
            .map(drop)
    }

    /// Whether each table is tracked, and if not, why.
    ///
    /// # Errors
    /// If the file has a newer format.
    pub fn tracking(&self) -> Result<Vec<TableTracking>> {
        self.shared().inspect(|_, capture| {
            capture.tracking.check_format()?;
            let tables = capture.catalog.tables().filter(|table| {
                matches!(table.kind, TableKind::Ordinary | TableKind::Virtual) && !is_internal(&table.name)
            });
            Ok(tables.map(|table| capture.tracking.status(&capture.catalog, table)).collect())
        })
    }

    /// Listens to committed changes, by any process. Where their rows cannot be told, the table gets a
    /// [`Schema`](crate::ChangeKind::Schema) event.
    ///
    /// # Errors
    /// If a limit is reached, or the file has a newer tracking format.
    pub fn changes(&self) -> Result<ChangeFeed> {
        self.changes_with(ChangeFilter::all())
    }

    /// [`changes`](Self::changes) for some tables, or from an earlier point.
    ///
    /// # Errors
    /// The same, `unknown_table`, and `history_lost` if the log cannot give all since that point.
    pub fn changes_with(&self, what: ChangeFilter) -> Result<ChangeFeed> {
        ChangeFeed::new(self.shared(), what)
    }

    /// How far a [`replica`](crate::Builder::replica) has come. Other databases have no position.
    pub fn replica_position(&self) -> Option<ReplicaPosition> {
        self.shared().health.lock().position.clone()
    }

    #[cfg(feature = "dispatch")]
    pub(crate) fn is_replica(&self) -> bool {
        self.shared().opener.is_replica()
    }

    /// Why the database could not be read when livelite last looked, if it could not.
    pub fn fault(&self) -> Option<Error> {
        self.shared().health.lock().fault.clone()
    }

    /// Why the disk has not taken the last write, if it has not.
    #[cfg(feature = "server")]
    pub(crate) fn write_fault(&self) -> Option<Error> {
        self.shared().health.lock().write_fault.as_ref().map(|(error, _)| error.clone())
    }

    /// Whether slow queries and one-off reads run beside the writer, which takes a file in WAL mode.
    pub fn has_readers(&self) -> bool {
        self.shared().reading.readers.are_usable()
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database")
            .field("path", &self.shared().opener.path)
            .field("version", &self.version())
            .finish()
    }
}
