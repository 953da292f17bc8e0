//! Subscriptions: who holds which query, what each is owed, and the mailboxes that deliver it.
//!
//! All state is in one [`Registry`] behind one lock. `queries` shares evaluations and `refreshing`
//! brings them up to date, `members` keeps connections and subscriptions, `delivery` turns results
//! into updates, and `rounds` lends slow queries to readers. The other files are the public handles.

mod delivery;
mod feed;
mod handle;
mod mailbox;
mod members;
mod queries;
mod query;
mod refreshing;
mod rounds;
mod shared;
mod status;
mod subscriber;
mod subscription;

use std::sync::Arc;

pub use crate::config::{Config, Limits};
pub(crate) use crate::defer::Hold;
pub use feed::{ChangeFeed, ChangeFilter};
pub use handle::SubscriptionHandle;
#[cfg(feature = "server")]
pub(crate) use mailbox::Item;
pub use members::{ConnectionId, SubscriptionId};
pub use query::Query;
pub(crate) use rounds::Round;
pub(crate) use shared::{Host, Registry, Shared, Workbench};
pub use status::{Listing, Metrics, Page, Status, SubscriptionInfo};
pub use subscriber::{Event, Subscriber};
pub use subscription::Subscription;

use crate::delta::Selective;
use crate::error::Result;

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
        let id = self.0.subscribe(connection, Some(id.into()), query.into())?;
        Ok(SubscriptionHandle::new(&self.0, id))
    }

    /// Looks a subscription up by the id that livelite gave it.
    pub fn get(&self, id: SubscriptionId) -> Option<SubscriptionHandle> {
        self.0.lock().slot_of(id).ok().map(|_| SubscriptionHandle::new(&self.0, id))
    }

    /// Looks a subscription up by the id that its client chose.
    pub fn find(&self, connection: ConnectionId, id: &str) -> Option<SubscriptionHandle> {
        self.0.lock().named(connection, id).map(|id| SubscriptionHandle::new(&self.0, id))
    }

    /// Ends a subscription, and tells its subscriber. Returns whether it was still there.
    pub fn unsubscribe(&self, id: SubscriptionId) -> bool {
        self.0.lock().end(id, Some(crate::Error::closed("subscription")))
    }

    /// Ends a connection and all its subscriptions. Returns how many it had.
    pub fn disconnect(&self, connection: ConnectionId) -> usize {
        self.0.disconnect(connection)
    }

    /// The subscriptions whose queries read a table: all of them, or those of one connection.
    pub fn affected_by(&self, table: &str, connection: Option<ConnectionId>) -> Vec<SubscriptionId> {
        self.0
            .lock()
            .matching(&Listing { table: Some(table.into()), connection, ..Listing::default() })
            .map(|member| member.id)
            .collect()
    }

    /// The tables that some subscription reads, in order of name.
    pub fn watched_tables(&self) -> Vec<String> {
        self.0.lock().watched_tables()
    }

    /// Reruns the queries on a table, after a change that SQLite cannot see, such as one to the
    /// data behind a virtual table or a function.
    ///
    /// # Errors
    /// If there is no such table, or the database has ended.
    pub fn handle_change(&self, table: &str) -> Result<()> {
        self.0.host()?.touch(table)
    }

    /// The number of subscriptions that a connection has.
    pub fn count_for(&self, connection: ConnectionId) -> usize {
        self.0.lock().count_for(connection)
    }

    /// One page of subscriptions, in the order of their ids.
    pub fn list(&self, listing: &Listing) -> Page {
        self.0.lock().list(listing)
    }

    /// Counts and totals.
    pub fn metrics(&self) -> Metrics {
        self.0.metrics()
    }

    /// The settings in force.
    pub fn config(&self) -> Config {
        self.0.lock().config.clone()
    }

    /// Changes the thresholds of all subscriptions that have none of their own.
    ///
    /// # Errors
    /// If the ratio is not between 0 and 1.
    pub fn set_selective(&self, selective: Selective) -> Result<()> {
        self.0.lock().config.selective = selective.check()?;
        Ok(())
    }
}
