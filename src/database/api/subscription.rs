//! A subscription that is a connection of its own.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::handle::SubscriptionHandle;
use super::subscriber::Subscriber;
use crate::database::reading::access::Wait;
use crate::database::shared::Shared;
use crate::delivery::Item;
use crate::delta::Update;
use crate::engine::Query;
use crate::error::{Error, Result};

/// A live query: a snapshot, then deltas. Dropping it unsubscribes.
///
/// It is a `Stream`, and has the methods of a [`SubscriptionHandle`], such as `rebind` and `pause`.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// # db.execute_batch("CREATE TABLE tasks (title TEXT)")?;
/// let mut tasks = db.subscribe("SELECT title FROM tasks", ())?;
/// db.execute("INSERT INTO tasks VALUES ('write')", ())?;
///
/// // A write that changes nothing sends no update, so do not wait for one: `sync`, and take what is there.
/// db.sync()?;
/// let mut replica = livelite::Replica::new();
/// while let Some(update) = tasks.try_recv()? {
///     replica.apply(&update)?;
/// }
/// assert_eq!(replica.rows().len(), 1);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Debug)]
pub struct Subscription {
    handle: SubscriptionHandle,
    subscriber: Subscriber,
}

impl Subscription {
    pub(crate) fn new(shared: &Arc<Shared>, query: Query) -> Result<Self> {
        let subscriber = Subscriber::new(shared);
        Ok(Self {
            handle: SubscriptionHandle::subscribe(shared, subscriber.id(), None, query, Wait::Briefly)?,
            subscriber,
        })
    }

    /// The next update. An error is final, and `None` means that the subscription has ended.
    pub async fn recv(&mut self) -> Option<Result<Update>> {
        std::future::poll_fn(|context| self.subscriber.mailbox.poll(Some(context))).await.map(update)
    }

    /// [`recv`](Self::recv) for plain threads.
    pub fn blocking_recv(&mut self) -> Option<Result<Update>> {
        self.subscriber.wait().map(update)
    }

    /// The next update, if one is waiting.
    ///
    /// # Errors
    /// The error that ended the subscription, and `closed` from then on.
    pub fn try_recv(&mut self) -> Result<Option<Update>> {
        self.subscriber.take(None, "subscription")?.map(update).transpose()
    }

    /// The next update, if one comes in time.
    ///
    /// # Errors
    /// As for [`try_recv`](Self::try_recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        self.subscriber.take(Some(timeout), "subscription")?.map(update).transpose()
    }

    /// See [`Subscriber::on_ready`].
    pub fn on_ready(&self, callback: impl Fn() + Send + Sync + 'static) {
        self.subscriber.on_ready(callback);
    }
}

fn update(item: Item) -> Result<Update> {
    match item {
        Item::Update(message) => {
            Ok(Arc::try_unwrap(message.packet).map_or_else(|shared| shared.update.clone(), |own| own.update))
        }
        Item::Ended(.., error) => Err(*error),
        Item::Change(..) | Item::Reply(_) | Item::Mark(_) => Err(Error::closed("subscription")),
    }
}

impl Deref for Subscription {
    type Target = SubscriptionHandle;

    fn deref(&self) -> &SubscriptionHandle {
        &self.handle
    }
}

impl futures_core::Stream for Subscription {
    type Item = Result<Update>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.subscriber.mailbox.poll(Some(context)).map(|item| item.map(update))
    }
}
