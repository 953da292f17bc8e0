//! A connection's queue. It never blocks the sender, and it is bounded: when it overflows, each
//! subscription's backlog gives way to its latest result, which costs one pointer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use parking_lot::{Condvar, Mutex};
use web_time::Instant;

use super::ids::SubscriptionId;
use super::packet::Packet;
use crate::capture::Change;
use crate::defer::{Callback, Hold, call_when_free, wake_when_free};
use crate::error::Error;

const MAX_WEIGHT: usize = 32 << 20;

/// What one listener to the change feed has yet to read.
#[derive(Debug, Default)]
pub(crate) struct Unread {
    /// The client's id for the feed.
    pub(crate) name: Option<Arc<str>>,
    pub(super) count: AtomicUsize,
    pub(super) bytes: AtomicUsize,
}

/// A packet, addressed to one subscription.
#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) subscription: SubscriptionId,
    /// The client's id for the subscription.
    pub(crate) name: Option<Arc<str>>,
    pub(crate) packet: Arc<Packet>,
    pub(crate) more: bool,
    /// How many requests to rebind it follows.
    pub(crate) rebinds: u32,
}

#[derive(Debug)]
#[cfg_attr(
    not(feature = "dispatch"),
    expect(dead_code, reason = "only transports reply, and name their feeds")
)]
pub(crate) enum Item {
    Update(Message),
    /// A subscription, or without one a feed, has ended.
    Ended(Option<SubscriptionId>, Option<Arc<str>>, Box<Error>),
    Change(Arc<Unread>, Arc<Change>),
    /// A transport's answer to a request, kept in order with the updates.
    Reply(Box<str>),
    /// A place among the updates, at which a device's session has its turn. It may have the device's number for that place.
    Mark(Option<u64>),
}

impl Item {
    /// The bytes of an item that a request has caused.
    fn reply_size(&self) -> Option<usize> {
        match self {
            Self::Reply(text) => Some(text.len()),
            Self::Mark(_) => Some(0),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Item>,
    /// The number and the weight of the updates in the queue.
    fill: (usize, usize),
    /// While the reader lags, the latest update of each subscription, and whether others came before it.
    catch_up: BTreeMap<SubscriptionId, (Message, bool)>,
    /// The number and the bytes of the replies in the queue.
    replies: (usize, usize),
    waker: Option<Waker>,
    callback: Option<Callback>,
    closed: bool,
}

/// A mailbox's state, for status and metrics.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    pub(crate) unread: usize,
    pub(crate) lagging: bool,
}

impl Mailbox {
    /// Delivers one group of updates. Returns the subscriptions whose earlier updates were collapsed, once for each.
    pub(super) fn deliver(
        &self,
        group: impl ExactSizeIterator<Item = Message>,
        capacity: usize,
    ) -> Vec<SubscriptionId> {
        let (mut state, mut collapsed) = (self.state.lock(), Vec::new());
        let (count, weight) = state.fill;
        if state.catch_up.is_empty() && (count + group.len() > capacity || count > 1 && weight > MAX_WEIGHT) {
            state.take_back(&mut collapsed);
        }
        let (is_lagging, mut left) = (!state.catch_up.is_empty(), group.len());
        for message in group {
            left -= 1;
            if is_lagging {
                state.collapse(message, &mut collapsed)
            } else {
                state.enqueue(Message { more: left > 0, ..message })
            }
        }
        self.wake(&mut state);
        collapsed
    }

    pub(crate) fn push(&self, item: Item) {
        let _hold = Hold::new();
        let mut state = self.state.lock();
        if !matches!(item, Item::Change(..)) {
            state.release_catch_up();
        }
        if let Some(size) = item.reply_size() {
            state.replies = (state.replies.0 + 1, state.replies.1 + size);
        }
        state.queue.push_back(item);
        self.wake(&mut state);
    }

    /// What is queued can still be read.
    pub(crate) fn close(&self) {
        let _hold = Hold::new();
        let mut state = self.state.lock();
        state.closed = true;
        self.wake(&mut state);
    }

    /// The caller has a [`Hold`] that outlives its lock on the state, such as that of the engine.
    fn wake(&self, state: &mut State) {
        self.arrived.notify_one();
        if let Some(waker) = state.waker.take() {
            wake_when_free(waker);
        }
        if let Some(callback) = &state.callback {
            call_when_free(callback.clone());
        }
    }

    pub(crate) fn on_ready(&self, callback: Callback) {
        let _hold = Hold::new();
        let mut state = self.state.lock();
        state.callback = Some(callback);
        if state.closed || !state.queue.is_empty() || !state.catch_up.is_empty() {
            self.wake(&mut state);
        }
    }

    /// `Ready(None)` once it is closed and empty.
    pub(crate) fn poll(&self, context: Option<&Context<'_>>) -> Poll<Option<Item>> {
        let mut state = self.state.lock();
        let next = state.pop();
        if let (Poll::Pending, Some(context)) = (&next, context) {
            state.waker = Some(context.waker().clone());
        }
        next
    }

    pub(crate) fn wait(&self, deadline: Option<Instant>) -> Poll<Option<Item>> {
        let mut state = self.state.lock();
        loop {
            match (state.pop(), deadline) {
                (Poll::Pending, None) => self.arrived.wait(&mut state),
                (Poll::Pending, Some(deadline))
                    if !self
                        .arrived
                        .wait_for(&mut state, deadline.saturating_duration_since(Instant::now()))
                        .timed_out() => {}
                (next, _) => return next,
            }
        }
    }

    /// Whether so much is unread that no further request should be taken. Updates before a reply cannot be collapsed.
    #[cfg(feature = "dispatch")]
    pub(crate) fn is_congested(&self) -> bool {
        let state = self.state.lock();
        let ((replies, bytes), (updates, weight)) = (state.replies, state.fill);
        replies > 20_000 || replies > 0 && (bytes + weight > MAX_WEIGHT || updates > 200_000)
    }

    pub(crate) fn gauge(&self) -> Gauge {
        let state = self.state.lock();
        Gauge { unread: state.fill.0 + state.catch_up.len(), lagging: !state.catch_up.is_empty() }
    }
}

impl State {
    fn enqueue(&mut self, message: Message) {
        self.fill = (self.fill.0 + 1, self.fill.1 + message.packet.weight);
        self.queue.push_back(Item::Update(message));
    }

    fn uncount(&mut self, message: &Message) {
        self.fill = (self.fill.0 - 1, self.fill.1 - message.packet.weight);
    }

    /// Collapses the updates after the last reply. Those before it have to be read before it.
    fn take_back(&mut self, collapsed: &mut Vec<SubscriptionId>) {
        let kept = self
            .queue
            .iter()
            .rposition(|item| matches!(item, Item::Reply(_) | Item::Mark(_) | Item::Ended(..)))
            .map_or(0, |last| last + 1);
        for item in self.queue.split_off(kept) {
            if let Item::Update(message) = item {
                self.uncount(&message);
                self.collapse(message, collapsed);
            } else {
                self.queue.push_back(item);
            }
        }
    }

    fn collapse(&mut self, message: Message, collapsed: &mut Vec<SubscriptionId>) {
        let is_repeat = self.catch_up.contains_key(&message.subscription);
        collapsed.extend(is_repeat.then_some(message.subscription));
        self.catch_up.insert(message.subscription, (message, is_repeat));
    }

    fn release_catch_up(&mut self) {
        let messages = std::mem::take(&mut self.catch_up).into_values();
        for (left, (mut message, skipped)) in (0..messages.len()).rev().zip(messages) {
            if let Some(rows) = message.packet.rows.as_ref().filter(|_| skipped) {
                message.packet = Packet::snapshot(message.packet.update.version(), rows, 0);
            }
            self.enqueue(Message { more: left > 0, ..message });
        }
    }

    fn pop(&mut self) -> Poll<Option<Item>> {
        if self.queue.is_empty() && !self.catch_up.is_empty() {
            self.release_catch_up();
        }
        let item = self.queue.pop_front();
        match &item {
            Some(Item::Update(message)) => self.uncount(message),
            Some(Item::Change(unread, change)) => {
                unread.count.fetch_sub(1, Relaxed);
                unread.bytes.fetch_sub(change.size(), Relaxed);
            }
            None if !self.closed => {
                self.queue.shrink_to(16);
                return Poll::Pending;
            }
            _ => {}
        }
        if let Some(size) = item.as_ref().and_then(Item::reply_size) {
            self.replies = (self.replies.0 - 1, self.replies.1 - size);
        }
        Poll::Ready(item)
    }
}

impl std::fmt::Debug for Mailbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mailbox").finish_non_exhaustive()
    }
}
