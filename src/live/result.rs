//! A typed value that follows its queries, one whole commit at a time.

use std::task::Poll;

use super::select::{Delta, Reader, Select};
use crate::database::{Database, Subscriber, SubscriptionHandle};
use crate::delivery::{Item, Message};
use crate::delta::{Replica, Rows, Update};
use crate::engine::Query;
use crate::error::{Error, Result};

/// What a [`Live`] result has to show.
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(tag = "status", content = "value", rename_all = "snake_case"))]
pub enum LiveState<'a, T> {
    /// A slow query has yet to give its rows.
    Loading,
    /// The value as of one commit.
    Ready(&'a T),
    /// A query is wrong, has stalled or has ended, or a row does not fit its type. Once a stall or such a row has gone,
    /// the result is ready again.
    Failed(&'a Error),
}

/// A live result in your own type. Dropping it unsubscribes.
///
/// It changes only when you ask for news, with [`latest`](Self::latest), [`changed`](Self::changed) or
/// [`blocking_changed`](Self::blocking_changed). All its queries then show the same commit.
///
/// ```
/// use livelite::{Database, Live, LiveState, Select};
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (title TEXT)")?;
/// let mut count: Live<i64> = db.live(Select::value("SELECT count(*) FROM tasks"));
/// db.execute("INSERT INTO tasks VALUES ('write')", ())?;
/// assert_eq!(count.latest(), LiveState::Ready(&1));
/// # Ok::<(), livelite::Error>(())
/// ```
pub struct Live<T> {
    subscriber: Subscriber,
    parts: Vec<Part>,
    reader: Box<dyn Reader<T>>,
    /// What the parts' rows make. There is none while it has to be read anew.
    value: Option<Result<T>>,
    /// Whether the state has changed since the application has last asked for news.
    has_news: bool,
    has_ended: bool,
    subscribed: u64,
}

/// One query's subscription.
struct Part {
    query: Query,
    /// The error is why there is no subscription.
    handle: Result<SubscriptionHandle>,
    /// None before the first update.
    replica: Option<Replica>,
    rebinds_asked: u32,
    rebinds_answered: u32,
}

impl Part {
    fn is_loading(&self) -> bool {
        self.replica.is_none() || self.rebinds_answered != self.rebinds_asked
    }

    fn error(&self) -> Option<&Error> {
        let stall = || self.replica.as_ref().filter(|_| !self.is_loading())?.error();
        self.handle.as_ref().err().or_else(stall)
    }

    /// Whether the subscription can go on for `query`, if need be with other parameters.
    fn takes_over(&mut self, query: &Query) -> bool {
        let (Ok(handle), Ok(params)) = (&self.handle, &query.params) else { return false };
        if !self.query.differs_only_in_params(query) {
            return false;
        } else if self.query.params != query.params {
            if handle.rebind(params.clone()).is_err() {
                return false;
            }
            self.query.params = Ok(params.clone());
            self.rebinds_asked += 1;
        }
        true
    }
}

impl Database {
    /// Keeps a typed result live: a [`Select`], or a tuple of them. Any error is in the result's [state](LiveState).
    pub fn live<T>(&self, select: impl Into<Select<T>>) -> Live<T> {
        let Select { queries, reader } = select.into();
        let mut live = Live {
            subscriber: self.connect(),
            parts: Vec::new(),
            reader,
            value: None,
            has_news: false,
            has_ended: false,
            subscribed: 0,
        };
        live.follow(queries);
        live
    }
}

impl<T> Live<T> {
    /// The state as of the last news.
    pub fn state(&self) -> LiveState<'_, T> {
        match (self.parts.iter().find_map(Part::error), &self.value) {
            (Some(error), _) => LiveState::Failed(error),
            _ if self.parts.iter().any(Part::is_loading) => LiveState::Loading,
            (_, Some(Ok(value))) => LiveState::Ready(value),
            (_, Some(Err(error))) => LiveState::Failed(error),
            (_, None) => LiveState::Loading,
        }
    }

    /// The value as of the last news, if the result is ready.
    pub fn value(&self) -> Option<&T> {
        if let LiveState::Ready(value) = self.state() { Some(value) } else { None }
    }

    /// Takes in the news that is waiting, and returns the state. It never waits.
    pub fn latest(&mut self) -> LiveState<'_, T> {
        self.take_waiting();
        self.has_news = false;
        self.state()
    }

    /// Waits for a state that you have not been given yet. `None` means that the database has closed.
    pub async fn changed(&mut self) -> Option<LiveState<'_, T>> {
        while !self.has_news && !self.has_ended {
            let item = std::future::poll_fn(|context| self.subscriber.mailbox.poll(Some(context))).await;
            self.take(item);
        }
        self.has_news.then(|| self.latest())
    }

    /// [`changed`](Self::changed) for plain threads.
    pub fn blocking_changed(&mut self) -> Option<LiveState<'_, T>> {
        while !self.has_news && !self.has_ended {
            self.take(self.subscriber.wait());
        }
        self.has_news.then(|| self.latest())
    }

    /// Calls `callback` whenever there is news, to wake a user interface. See [`Subscriber::on_ready`].
    pub fn on_ready(&self, callback: impl Fn() + Send + Sync + 'static) {
        self.subscriber.on_ready(callback);
    }

    /// Shows other queries from now on. A query that is the same goes on, and one with other parameters costs the difference.
    pub fn set(&mut self, select: impl Into<Select<T>>) {
        let Select { queries, reader } = select.into();
        (self.reader, self.value) = (reader, None);
        self.follow(queries);
    }

    fn follow(&mut self, queries: Vec<Query>) {
        let mut old = std::mem::take(&mut self.parts).into_iter();
        for query in queries {
            let mut before = old.next();
            let kept = before.take_if(|part| part.takes_over(&query));
            before.into_iter().for_each(end);
            let part = kept.unwrap_or_else(|| self.subscribe(query));
            self.parts.push(part);
        }
        old.for_each(end);
        self.has_news = true;
        self.take_waiting();
    }

    fn subscribe(&mut self, query: Query) -> Part {
        self.subscribed += 1;
        // Without its first snapshot, there would be no rows to read.
        let handle =
            self.subscriber.subscribe(&self.subscribed.to_string(), Query { since: None, ..query.clone() });
        Part { query, handle, replica: None, rebinds_asked: 0, rebinds_answered: 0 }
    }

    /// It stops after a whole group of updates, and a writer that is faster cannot keep it going.
    fn take_waiting(&mut self) {
        let (mut left, mut more) = (self.subscriber.mailbox.gauge().unread + self.parts.len(), false);
        while !self.has_ended
            && (left > 0 || more)
            && let Poll::Ready(item) = self.subscriber.mailbox.poll(None)
        {
            (left, more) = (left.saturating_sub(1), self.take(item));
        }
        if self.value.is_none() && self.parts.iter().all(|part| !part.is_loading() && part.error().is_none())
        {
            let parts: Vec<&Rows> =
                self.parts.iter().flat_map(|part| &part.replica).map(Replica::rows).collect();
            self.value = Some(self.reader.read(&parts));
        }
    }

    /// Returns whether more updates of the same group follow.
    fn take(&mut self, item: Option<Item>) -> bool {
        self.has_news = true;
        let place_of =
            |id| self.parts.iter().position(|part| part.handle.as_ref().is_ok_and(|own| own.id() == id));
        match item {
            Some(Item::Update(Message { subscription, packet, more, rebinds, .. })) => {
                if let Some(at) = place_of(subscription) {
                    self.parts[at].rebinds_answered = rebinds;
                    self.apply(at, &packet.update);
                }
                return more;
            }
            Some(Item::Ended(id, _, error)) => {
                if let Some(at) = id.and_then(place_of) {
                    self.parts[at].handle = Err(*error);
                }
            }
            Some(Item::Change(..) | Item::Reply(_) | Item::Mark(_)) => {}
            None => {
                self.has_ended = true;
                self.parts.iter_mut().for_each(|part| part.handle = Err(Error::closed("database")));
            }
        }
        false
    }

    fn apply(&mut self, at: usize, update: &Update) {
        let part = &mut self.parts[at];
        let replica = part.replica.get_or_insert_default();
        let before = replica.rows().clone();
        let is_patched = match (replica.apply(update), update, &mut self.value) {
            (Ok(after), Update::Delta { operations, .. }, Some(Ok(value))) => {
                self.reader.patch(value, at, Delta { before: &before, operations, after }).is_ok()
            }
            (Ok(_), ..) => false,
            (Err(error), ..) => {
                part.handle = Err(error);
                false
            }
        };
        self.value.take_if(|_| !is_patched);
    }
}

fn end(part: Part) {
    if let Ok(handle) = part.handle {
        handle.end_without_waiting();
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Live").field(&self.state()).finish()
    }
}
