//! Listeners to the change feed.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use super::mailbox::{Item, Mailbox};
use super::{ConnectionId, Registry, Shared, Subscriber};
use crate::capture::Change;
use crate::error::{Error, ErrorCode, Result};

/// Which changes to listen to. See [`Database::changes_with`](crate::Database::changes_with).
///
/// ```
/// let resumed = livelite::ChangeFilter::tables(["orders"]).after(1_766_000_000_000_000);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChangeFilter {
    pub(crate) tables: Vec<String>,
    pub(crate) after: Option<u64>,
}

impl ChangeFilter {
    /// Those of every table, from now on.
    pub fn all() -> Self {
        Self::default()
    }

    /// Those of the named tables, or of all if there is none.
    pub fn tables(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tables: names.into_iter().map(Into::into).collect(), after: None }
    }

    /// Starts after this sequence number, or with 0 from when tracking began. Only tracked tables have a past.
    pub fn after(self, seq: u64) -> Self {
        Self { after: Some(seq), ..self }
    }

    fn wants(&self, table: &str) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|name| name.eq_ignore_ascii_case(table))
    }
}

/// What one listener has yet to read.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    pub(crate) name: Option<Arc<str>>,
    count: AtomicUsize,
    bytes: AtomicUsize,
}

impl Backlog {
    pub(super) fn read(&self, change: &Change) {
        self.count.fetch_sub(1, Relaxed);
        self.bytes.fetch_sub(size(change), Relaxed);
    }
}

fn size(change: &Change) -> usize {
    change.before.iter().chain(&change.after).map(crate::Row::size).sum()
}

#[derive(Debug)]
pub(super) struct Listener {
    pub(super) connection: ConnectionId,
    mailbox: Arc<Mailbox>,
    backlog: Arc<Backlog>,
    what: ChangeFilter,
}

impl Listener {
    pub(super) fn is_named(&self, name: &str) -> bool {
        self.backlog.name.as_deref() == Some(name)
    }

    /// Returns whether the listener goes on.
    fn offer(&self, changes: &[Arc<Change>], limits: &super::Limits) -> bool {
        for change in changes.iter().filter(|change| self.what.wants(&change.table)) {
            if self.backlog.count.fetch_add(1, Relaxed) >= limits.feed_backlog
                || self.backlog.bytes.fetch_add(size(change), Relaxed) > limits.result_bytes
            {
                return self.lose("the listener has fallen too far behind");
            }
            self.mailbox.push(Item::Change(self.backlog.clone(), change.clone()));
        }
        true
    }

    fn lose(&self, why: &str) -> bool {
        let error = Error::new(ErrorCode::HistoryLost, format!("changes were missed: {why}"));
        self.mailbox.push(Item::Ended(None, self.backlog.name.clone(), error.into()));
        if self.backlog.name.is_none() {
            self.mailbox.close();
        }
        false
    }
}

impl Shared {
    /// Returns the number to resume after, if all that is wanted can be resumed.
    pub(super) fn listen(
        &self,
        connection: ConnectionId,
        name: Option<Arc<str>>,
        what: ChangeFilter,
    ) -> Result<Option<u64>> {
        self.work(|bench| {
            let mailbox = self.mailbox(connection, bench.registry)?;
            bench.registry.check_room(connection, name.as_deref())?;
            bench.tracking.check_format()?;
            let cannot = |table: &str, why: &str| {
                Error::new(ErrorCode::HistoryLost, format!("the past of {table} is not known: {why}"))
            };
            for table in &what.tables {
                bench.catalog.require(bench.session, table)?;
                if what.after.is_some() && !bench.tracking.knows(table) {
                    return Err(cannot(table, "it is not tracked"));
                }
            }
            if let Some((table, why)) = bench
                .tracking
                .leaking(bench.catalog)
                .find(|(table, _)| what.after.is_some() && what.wants(table))
            {
                return Err(cannot(table, why));
            }
            let replay = |after| {
                bench.tracking.replay(
                    bench.session,
                    after,
                    |table| what.wants(table),
                    self.limits.feed_backlog,
                )
            };
            let past: Vec<_> =
                what.after.map(replay).transpose()?.into_iter().flatten().map(Arc::new).collect();
            if !bench.feed.active {
                bench.session.keeping_counters(|| {
                    bench.feed.install(bench.session, bench.catalog, bench.tracking, false)
                })?;
            }
            let mut wanted = bench
                .catalog
                .tables()
                .filter(|table| table.kind == crate::sqlite::TableKind::Ordinary && what.wants(&table.name));
            let start = what.after.or(bench
                .tracking
                .position()
                .filter(|_| wanted.all(|table| bench.tracking.knows(&table.name))));
            drop(wanted);
            let listener = Listener {
                connection,
                mailbox,
                backlog: Arc::new(Backlog { name, ..Backlog::default() }),
                what,
            };
            if listener.offer(&past, &self.limits) {
                bench.registry.listeners.push(listener);
            }
            Ok(start)
        })
    }
}

impl Registry {
    pub(crate) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(crate) fn broadcast(&mut self, changes: &[Arc<Change>]) {
        self.listeners.retain(|listener| listener.offer(changes, &self.config.limits));
    }

    /// Ends the listeners to a table, or all of them, because changes to it were missed.
    pub(crate) fn lose_history(&mut self, table: Option<&str>, why: &str) {
        self.listeners
            .retain(|listener| table.is_some_and(|table| !listener.what.wants(table)) || listener.lose(why));
    }
}

/// Committed changes, in order. Dropping it stops listening.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE notes (body TEXT)")?;
/// let mut feed = db.changes()?;
/// db.execute("INSERT INTO notes VALUES ('hello')", ())?;
///
/// let change = feed.blocking_recv().unwrap()?;
/// assert_eq!((&*change.table, change.kind), ("notes", livelite::ChangeKind::Insert));
/// assert_eq!(change.after.unwrap().get::<String>("body")?, "hello");
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Debug)]
pub struct ChangeFeed(Subscriber);

impl ChangeFeed {
    pub(crate) fn new(shared: &Arc<Shared>, what: ChangeFilter) -> Result<Self> {
        let subscriber = Subscriber::new(shared);
        shared.listen(subscriber.id(), None, what)?;
        Ok(Self(subscriber))
    }

    fn open(item: Item) -> Result<Change> {
        match item {
            Item::Change(_, change) => Ok(Arc::unwrap_or_clone(change)),
            Item::Ended(.., error) => Err(*error),
            _ => Err(Error::closed("feed")),
        }
    }

    /// The next change. An error is final, and `None` means that the feed has ended.
    pub async fn recv(&mut self) -> Option<Result<Change>> {
        std::future::poll_fn(|context| self.0.mailbox.poll(Some(context))).await.map(Self::open)
    }

    /// [`recv`](Self::recv) for plain threads.
    pub fn blocking_recv(&mut self) -> Option<Result<Change>> {
        self.0.wait().map(Self::open)
    }

    /// The next change, if one is waiting.
    ///
    /// # Errors
    /// `history_lost` if changes were missed, and `closed` once the feed has ended.
    pub fn try_recv(&mut self) -> Result<Option<Change>> {
        self.0.take(None, "feed")?.map(Self::open).transpose()
    }
}

impl futures_core::Stream for ChangeFeed {
    type Item = Result<Change>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.mailbox.poll(Some(context)).map(|item| item.map(Self::open))
    }
}
