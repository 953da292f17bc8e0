//! A connection with many subscriptions.

use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use web_time::{Duration, Instant};

use super::connections::Dropped;
use super::handle::SubscriptionHandle;
use crate::database::reading::access::Wait;
use crate::database::shared::Shared;
use crate::database::writing::deadline::Deadline;
use crate::database::writing::writer::Access;
use crate::delivery::{ChangeFilter, ConnectionId, Item, Mailbox, SubscriptionId, pump};
use crate::delta::Update;
use crate::engine::Query;
use crate::error::{Error, Result};

/// An update for one of a [`Subscriber`]'s subscriptions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The id given to `subscribe`.
    pub id: Arc<str>,
    /// livelite's id for the subscription.
    pub subscription: SubscriptionId,
    /// The update. An error ends this subscription, and no other.
    pub update: Result<Update>,
    /// Whether more updates of the same group follow. Apply the group at once.
    pub more: bool,
}

/// A connection. Its subscriptions advance from one commit to the next together, and end when it is dropped.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (title TEXT)")?;
/// let mut screen = db.connect();
/// screen.subscribe("list", "SELECT title FROM tasks")?;
/// screen.subscribe("count", "SELECT count(*) FROM tasks")?;
/// db.execute("INSERT INTO tasks VALUES ('write')", ())?;
///
/// let more: Vec<bool> = std::iter::from_fn(|| screen.try_recv().unwrap()).map(|event| event.more).collect();
/// assert_eq!(more, [false, false, true, false]); // two snapshots, then one group of two deltas
/// # Ok::<(), livelite::Error>(())
/// ```
pub struct Subscriber {
    pub(super) shared: Arc<Shared>,
    id: ConnectionId,
    pub(crate) mailbox: Arc<Mailbox>,
}

impl Subscriber {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        let (id, mailbox) = shared.connections.open();
        if shared.is_closing.load(Relaxed) {
            mailbox.close();
        }
        Self { shared: shared.clone(), id, mailbox }
    }

    /// The connection's id, for the [`SubscriptionManager`](crate::SubscriptionManager).
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Subscribes under an id of your choice.
    ///
    /// # Errors
    /// If the query or its parameters are wrong, the id is in use, or a limit is reached.
    pub fn subscribe(&self, id: &str, query: impl Into<Query>) -> Result<SubscriptionHandle> {
        self.subscribe_within(id, query.into(), Wait::Briefly)
    }

    pub(crate) fn subscribe_within(&self, id: &str, query: Query, wait: Wait) -> Result<SubscriptionHandle> {
        SubscriptionHandle::subscribe(&self.shared, self.id, Some(id.into()), query, wait)
    }

    /// Looks up one of its subscriptions.
    pub fn find(&self, id: &str) -> Option<SubscriptionHandle> {
        SubscriptionHandle::find(&self.shared, self.id, id)
    }

    /// Ends one of its subscriptions. Returns whether it was still there.
    pub fn unsubscribe(&self, id: &str) -> bool {
        self.shared.engine_in_turn().is_ok_and(|mut engine| {
            let delivery = &mut engine.delivery;
            delivery.listeners.remove(self.id, Some(id));
            delivery.find(self.id, id).is_some_and(|id| delivery.end(id, None))
        })
    }

    /// The next event, or `None` once the connection has ended.
    pub async fn recv(&mut self) -> Option<Event> {
        std::future::poll_fn(|context| self.mailbox.poll(Some(context))).await.and_then(event)
    }

    /// [`recv`](Self::recv) for plain threads.
    pub fn blocking_recv(&mut self) -> Option<Event> {
        self.wait().and_then(event)
    }

    /// The next event, if one is waiting.
    ///
    /// # Errors
    /// `closed` once the connection has ended.
    pub fn try_recv(&mut self) -> Result<Option<Event>> {
        Ok(self.take(None, "connection")?.and_then(event))
    }

    /// The next event, if one comes in time.
    ///
    /// # Errors
    /// `closed` once the connection has ended.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event>> {
        Ok(self.take(Some(timeout), "connection")?.and_then(event))
    }

    /// Calls `callback` whenever there is something to receive, to wake a user interface. It runs
    /// on the thread that committed, after livelite's locks are released, and should be quick.
    pub fn on_ready(&self, callback: impl Fn() + Send + Sync + 'static) {
        self.mailbox.on_ready(Arc::new(callback));
    }

    /// Hands every event to `sink`, until `sink` breaks or the connection is ended through the
    /// [`SubscriptionManager`](crate::SubscriptionManager). A thread calls `sink`, and exists only while events keep coming.
    /// A slow sink holds up nobody: it gets a catch-up.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    ///
    /// let db = livelite::Database::open_in_memory()?;
    /// let (sender, receiver) = std::sync::mpsc::sync_channel(16);
    /// let connection = db.connect().deliver_to(move |event| match sender.send(event) {
    ///     Ok(()) => ControlFlow::Continue(()),
    ///     Err(_) => ControlFlow::Break(()),
    /// })?;
    /// db.manager().subscribe(connection, "one", "SELECT 1")?;
    /// assert_eq!(&*receiver.recv().unwrap().id, "one");
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// `closed` if the database has closed.
    pub fn deliver_to(
        self,
        mut sink: impl FnMut(Event) -> ControlFlow<()> + Send + 'static,
    ) -> Result<ConnectionId> {
        if self.shared.is_closing.load(Relaxed) {
            return Err(Error::closed("database"));
        }
        let id = self.id;
        pump(self.mailbox.clone(), move |item| {
            // The connection lasts as long as the sink.
            let _connection = &self;
            event(item).map_or(ControlFlow::Continue(()), &mut sink)
        });
        Ok(id)
    }

    /// Moves every event into a tokio channel, until either side ends. Spawn it as a task.
    pub async fn forward(mut self, channel: tokio::sync::mpsc::Sender<Event>) {
        let mut closed = std::pin::pin!(channel.closed());
        while let Ok(permit) = channel.reserve().await {
            let next = |context: &mut Context<'_>| match closed.as_mut().poll(context) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => futures_core::Stream::poll_next(Pin::new(&mut self), context),
            };
            let Some(event) = std::future::poll_fn(next).await else { return };
            permit.send(event);
        }
    }

    pub(crate) fn wait(&self) -> Option<Item> {
        if let Poll::Ready(item) = self.mailbox.wait(None) { item } else { None }
    }

    pub(super) fn take(&self, timeout: Option<Duration>, what: &str) -> Result<Option<Item>> {
        match timeout.map_or_else(
            || self.mailbox.poll(None),
            |timeout| self.mailbox.wait(Instant::now().checked_add(timeout)),
        ) {
            Poll::Ready(None) => Err(Error::closed(what)),
            Poll::Ready(item) => Ok(item),
            Poll::Pending => Ok(None),
        }
    }

    /// Starts a change feed that shares this connection's mailbox. Returns the number to resume after, if there is one.
    pub(crate) fn listen(&self, id: Option<&str>, what: ChangeFilter) -> Result<Option<u64>> {
        let mut writer = self.shared.begin(Access::Read, &Deadline::default())?;
        let listening = writer.read_with_engine(|session, capture, engine| {
            engine.listen(session, capture, self.id, self.shared.mailbox(self.id)?, id.map(Into::into), what)
        });
        listening.map_err(|error| self.shared.refused(error))
    }

    /// Queues the `reply` that is made of the version and the request's number. A snapshot under the old parameters follows.
    #[cfg(feature = "dispatch")]
    pub(crate) fn refuse_rebind(
        &self,
        id: SubscriptionId,
        error: Error,
        reply: impl FnOnce(u64, u32) -> Item,
    ) -> Result<()> {
        let engine = &mut *self.shared.engine_in_turn()?;
        let version = engine.version;
        engine.delivery.refuse_rebind(id, error, |rebinds| reply(version, rebinds));
        Ok(())
    }

    /// Takes up outside commits, and queues `reply` after every update up to the version that it is given.
    #[cfg(feature = "dispatch")]
    pub(crate) fn sync(&self, reply: impl FnOnce(u64) -> Item) -> Result<()> {
        self.shared.request(|session, engine| {
            engine.refresh(session);
            engine.delivery.reply_after_backlogs(self.id, &self.mailbox, reply(engine.version));
            Ok(())
        })
    }
}

fn event(item: Item) -> Option<Event> {
    let (id, subscription, update, more) = match item {
        Item::Update(message) => {
            (message.name?, message.subscription, Ok(message.packet.update.clone()), message.more)
        }
        Item::Ended(subscription, name, error) => (name?, subscription?, Err(*error), false),
        Item::Change(..) | Item::Reply(_) | Item::Mark(_) => return None,
    };
    Some(Event { id, subscription, update, more })
}

impl futures_core::Stream for Subscriber {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.mailbox.poll(Some(context)).map(|item| item.and_then(event))
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.shared.connections.mailboxes.remove(&self.id);
        self.shared.end_without_waiting(Dropped::Connection(self.id));
    }
}

impl std::fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Subscriber").field(&self.id).finish()
    }
}
