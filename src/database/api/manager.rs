//! All of a database's subscriptions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::SubscriptionHandle;
use super::subscriber::Subscriber;
use crate::config::Config;
use crate::database::reading::access::Wait;
use crate::database::shared::Shared;
use crate::delivery::{ConnectionId, SubscriptionId};
use crate::delta::Selective;
use crate::engine::{Engine, Listing, Metrics, Page, Query};
use crate::error::{Error, Result};

/// Everything that is subscribed to one database: look-ups, status, metrics and settings.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT)")?;
/// let tasks = db.subscribe("SELECT * FROM tasks", ())?;
///
/// let manager = db.manager();
/// assert_eq!(manager.watched_tables(), ["tasks"]);
/// assert_eq!(manager.affected_by("tasks", None), [tasks.id()]);
/// assert!(manager.unsubscribe(tasks.id()));
/// assert_eq!(manager.metrics().subscriptions, 0);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SubscriptionManager(pub(crate) Arc<Shared>);

impl SubscriptionManager {
    fn ask<T: Default>(&self, ask: impl FnOnce(&mut Engine) -> T) -> T {
        let engine = self.0.engine_in_turn().inspect_err(|error| tracing::error!("{error}"));
        engine.map(|mut engine| ask(&mut engine)).unwrap_or_default()
    }

    /// Opens a connection, as [`Database::connect`](crate::Database::connect) does.
    pub fn connect(&self) -> Subscriber {
        Subscriber::new(&self.0)
    }

    /// Subscribes for a connection, under an id that its client chose.
    ///
    /// # Errors
    /// If the query or its parameters are wrong, the id is in use, a limit is reached, or the connection has ended.
    pub fn subscribe(
        &self,
        connection: ConnectionId,
        id: &str,
        query: impl Into<Query>,
    ) -> Result<SubscriptionHandle> {
        SubscriptionHandle::subscribe(&self.0, connection, Some(id.into()), query.into(), Wait::Briefly)
    }

    /// Looks a subscription up by the id that livelite gave it.
    pub fn get(&self, id: SubscriptionId) -> Option<SubscriptionHandle> {
        self.ask(|engine| SubscriptionHandle::get(&self.0, engine, id))
    }

    /// Looks a subscription up by the id that its client chose.
    pub fn find(&self, connection: ConnectionId, id: &str) -> Option<SubscriptionHandle> {
        SubscriptionHandle::find(&self.0, connection, id)
    }

    /// Ends a subscription, and tells its subscriber. Returns whether it was still there.
    pub fn unsubscribe(&self, id: SubscriptionId) -> bool {
        self.ask(|engine| engine.delivery.end(id, Some(Error::closed("subscription"))))
    }

    /// Ends a connection and all its subscriptions. Returns how many it had.
    pub fn disconnect(&self, connection: ConnectionId) -> usize {
        self.0.disconnect(connection).unwrap_or(0)
    }

    /// The subscriptions whose queries read a table: all of them, or those of one connection.
    pub fn affected_by(&self, table: &str, connection: Option<ConnectionId>) -> Vec<SubscriptionId> {
        let listing = Listing { table: Some(table.into()), connection, ..Listing::default() };
        self.ask(|engine| {
            let affected = engine.delivery.after(None).filter(|one| engine.is_listed(one, &listing));
            affected.map(|one| one.id).collect()
        })
    }

    /// The tables that some subscription reads, in order of name.
    pub fn watched_tables(&self) -> Vec<String> {
        self.ask(|engine| engine.watched_tables())
    }

    /// Reruns the queries on a table, after a change that SQLite cannot see, such as one to the
    /// data behind a virtual table or a function.
    ///
    /// # Errors
    /// If there is no such table, or the database has ended.
    pub fn handle_change(&self, table: &str) -> Result<()> {
        self.0.inspect(|session, capture| {
            capture.touch(session, table).map(|()| capture.unpublished.own = true)
        })?;
        self.0.inspect(|_, _| Ok(()))
    }

    /// The number of subscriptions that a connection has.
    pub fn count_for(&self, connection: ConnectionId) -> usize {
        self.ask(|engine| engine.delivery.count_for(connection))
    }

    /// One page of subscriptions, in the order of their ids.
    pub fn list(&self, listing: &Listing) -> Page {
        let (mut subscriptions, mut after) = (Vec::new(), listing.start_after);
        while let Some(last) = self.ask(|engine| engine.list_some(listing, after, &mut subscriptions)) {
            after = Some(last);
        }
        let beyond = (subscriptions.len() > listing.limit).then(|| subscriptions.pop());
        Page { next: beyond.and(subscriptions.last()).map(|last| last.id), subscriptions }
    }

    /// Counts and totals.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = self.ask(|engine| engine.metrics());
        (metrics.commits, metrics.writes) =
            (self.0.writing.commits.load(Relaxed), self.0.writing.committed_writes.load(Relaxed));
        metrics.connections = self.0.connections.mailboxes.len();
        metrics.mailbox_fill =
            self.0.connections.mailboxes.iter().map(|mailbox| mailbox.gauge().unread).sum();
        let refusals = self.0.health.lock().refusals;
        for ((_, count), refused) in metrics.refusals.iter_mut().zip(refusals) {
            *count += refused;
        }
        metrics
    }

    /// The settings in force.
    pub fn config(&self) -> Config {
        Config { selective: self.ask(|engine| engine.delivery.selective), ..Config::clone(&self.0.config) }
    }

    /// Changes the thresholds of all subscriptions that have none of their own.
    ///
    /// # Errors
    /// If the ratio is not between 0 and 1.
    pub fn set_selective(&self, selective: Selective) -> Result<()> {
        self.0.engine_in_turn()?.delivery.selective = selective.check()?;
        Ok(())
    }
}
