//! What delivery keeps. Subscriptions and connections refer to each other by their *slots* in its two slabs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use ahash::{HashMap, HashSet};
use slab::Slab;
use smallvec::SmallVec;
use web_time::{Duration, Instant};

use super::expiries::Expiries;
use super::feed::Listeners;
use super::ids::{ConnectionId, SubscriptionId};
use super::mailbox::{Item, Mailbox, Message};
use super::packet::{Answer, Form};
use crate::config::Limits;
use crate::delta::{Rows, Selective};
use crate::error::{Error, Result};
use crate::memory::{Memory, Reservation};
use crate::route::QueryId;

#[derive(Debug, Default)]
pub(crate) struct Delivery {
    pub(super) limits: Limits,
    /// The thresholds of subscriptions that have none of their own.
    pub(crate) selective: Selective,
    pub(crate) listeners: Listeners,
    pub(crate) totals: Totals,
    /// Unsent updates, and the old results of paused subscribers.
    pub(crate) memory: Memory,

    pub(super) subscriptions: Slab<SubscriptionEntry>,
    pub(super) by_id: BTreeMap<SubscriptionId, usize>,
    pub(super) connections: Slab<ConnectionEntry>,
    pub(super) by_connection: HashMap<ConnectionId, usize>,
    /// By query.
    pub(super) audiences: Vec<Audience>,

    /// The queries that have lost their last subscription.
    pub(crate) abandoned: Vec<QueryId>,
    /// Whether some connection now waits for other queries than it did.
    pub(crate) has_new_needs: bool,
    /// The connections that may have something to be sent.
    pub(super) outgoing: Vec<usize>,
    /// When each open coalescing window ends.
    pub(super) windows: BTreeSet<(Instant, SubscriptionId)>,
    pub(crate) expiries: Expiries,
    /// Counts the times that a connection began to wait, to tell who has waited longest.
    pub(super) turns: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) updates: u64,
    pub(crate) collapsed: u64,
    pub(crate) bytes_saved: u64,
    pub(crate) slow_consumers: u64,
}

/// The subscriptions to one query.
#[derive(Debug, Default)]
pub(super) struct Audience {
    pub(super) slots: SmallVec<[usize; 1]>,
    /// Whether the query's result is older than the last commit.
    pub(super) is_behind: bool,
    /// What the last of them to be paused holds. Those paused with it hold the same.
    last_held: Weak<(Rows, Reservation)>,
}

/// A connection that has, or has had, a subscription.
#[derive(Debug)]
pub(super) struct ConnectionEntry {
    pub(super) id: ConnectionId,
    pub(super) mailbox: Arc<Mailbox>,
    /// Its subscriptions by the client's id. One from `Database::subscribe` has none.
    pub(super) named: HashMap<Arc<str>, usize>,
    pub(super) unnamed: Option<usize>,
    /// The updates of the group that is being put together.
    pub(super) messages: Vec<Message>,
    /// How many of its subscriptions wait for a query that is behind. While any does, all of them wait.
    pub(super) waiting: usize,
    pub(super) turn: u64,
    pub(super) pending: Option<Box<PendingGroup>>,
    /// The subscriptions whose backlogs are due, and the replies that have to follow those.
    pub(super) due: Vec<SubscriptionId>,
    pub(super) replies: Vec<Item>,
    pub(super) is_outgoing: bool,
    pub(super) is_lagging: bool,
}

/// A connection's results at one version, some of which a reader is still working out.
#[derive(Debug)]
pub(super) struct PendingGroup {
    pub(super) batch: u64,
    pub(super) version: u64,
    pub(super) results: Vec<(SubscriptionId, QueryId, Result<Rows>)>,
    pub(super) missing: HashSet<SubscriptionId>,
    pub(super) replies: Vec<Item>,
}

/// What a new subscription is known by.
#[derive(Debug)]
pub(crate) struct Address {
    pub(crate) id: SubscriptionId,
    pub(crate) connection: ConnectionId,
    /// The client's id for the subscription.
    pub(crate) name: Option<Arc<str>>,
}

/// What a subscriber has asked for, apart from its query.
#[derive(Debug)]
pub(crate) struct Options {
    /// The client's id for the subscription.
    pub(crate) name: Option<Arc<str>>,
    pub(crate) sql: Arc<str>,
    pub(crate) label: Option<Box<str>>,
    pub(crate) selective: Option<Selective>,
    pub(crate) window: Duration,
    pub(crate) splices: bool,
}

impl Options {
    pub(super) fn form(&self, usual: Selective) -> Form {
        Form { selective: self.selective.unwrap_or(usual), splices: self.splices }
    }
}

#[derive(Debug)]
pub(crate) struct SubscriptionEntry {
    pub(crate) id: SubscriptionId,
    pub(crate) query: QueryId,
    pub(crate) options: Options,
    pub(crate) is_paused: bool,
    pub(crate) sent: Sent,
    /// How often it has been asked to take new parameters, whether or not those have fitted.
    pub(super) rebinds: u32,
    pub(super) connection: usize,
    /// Its index in its query's audience.
    pub(super) place: usize,
    pub(super) backlog: Option<Box<Backlog>>,
    /// Whether it counts in its connection's `waiting`.
    pub(super) is_waiting: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Sent {
    pub(crate) changes: u64,
    pub(crate) updates: u64,
    pub(crate) collapsed: u64,
    pub(crate) bytes_saved: u64,
    pub(crate) latency_nanos: u64,
    pub(crate) query_errors: u32,
    pub(crate) system_errors: u32,
}

/// A subscriber has one while it holds something other than its query's result: when it is new, paused,
/// rebound, in a window or waiting. However many commits pass, clearing it takes one comparison.
#[derive(Debug)]
pub(super) struct Backlog {
    pub(super) held: Held,
    /// The end of its coalescing window, if one is open.
    pub(super) not_before: Option<Instant>,
    pub(super) answer: Answer,
    /// For what it holds, once it has been paused.
    pub(super) reservation: Option<Arc<(Rows, Reservation)>>,
}

#[derive(Debug)]
pub(super) enum Held {
    /// Nothing from us, but perhaps rows with this hash from an earlier subscription.
    Nothing(Option<String>),
    Result(Result<Rows>),
}

impl Backlog {
    pub(super) fn holding(result: Option<Result<Rows>>) -> Box<Self> {
        Box::new(Self {
            held: result.map_or(Held::Nothing(None), Held::Result),
            not_before: None,
            answer: Answer::IfChanged,
            reservation: None,
        })
    }
}

impl ConnectionEntry {
    pub(super) fn new(id: ConnectionId, mailbox: Arc<Mailbox>) -> Self {
        let (named, messages, due, replies) = Default::default();
        Self {
            id,
            mailbox,
            named,
            unnamed: None,
            messages,
            waiting: 0,
            turn: 0,
            pending: None,
            due,
            replies,
            is_outgoing: false,
            is_lagging: false,
        }
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        self.named.values().copied().chain(self.unnamed)
    }

    pub(super) fn len(&self) -> usize {
        self.named.len() + usize::from(self.unnamed.is_some())
    }
}

impl Delivery {
    pub(crate) fn new(limits: Limits, selective: Selective) -> Self {
        Self { limits, selective, ..Self::default() }
    }

    pub(super) fn slot(&self, id: SubscriptionId) -> Result<usize> {
        self.by_id.get(&id).copied().ok_or_else(|| Error::closed("subscription"))
    }

    pub(super) fn audience(&self, query: QueryId) -> &[usize] {
        self.audiences.get(query as usize).map_or(&[], |audience| &audience.slots)
    }

    pub(super) fn audience_mut(&mut self, query: QueryId) -> &mut Audience {
        if self.audiences.len() <= query as usize {
            self.audiences.resize_with(query as usize + 1, Audience::default);
        }
        &mut self.audiences[query as usize]
    }

    /// Has the next flush look at a connection.
    pub(super) fn mark_outgoing(&mut self, connection: usize) {
        if !std::mem::replace(&mut self.connections[connection].is_outgoing, true) {
            self.outgoing.push(connection);
        }
    }

    /// Puts a subscription's backlog in line to be cleared when it is due.
    pub(super) fn schedule_backlog(&mut self, slot: usize) {
        if self.subscriptions[slot].is_paused {
            self.reserve_backlog(slot);
        }
        let subscription = &self.subscriptions[slot];
        match subscription.backlog.as_ref().map(|backlog| backlog.not_before) {
            Some(Some(end)) => {
                self.windows.insert((end, subscription.id));
            }
            Some(None) if !subscription.is_paused => {
                self.connections[subscription.connection].due.push(subscription.id);
                self.mark_outgoing(subscription.connection);
            }
            _ => {}
        }
    }

    fn reserve_backlog(&mut self, slot: usize) {
        let subscription = &mut self.subscriptions[slot];
        if let Some(Backlog { held: Held::Result(Ok(rows)), reservation: reservation @ None, .. }) =
            subscription.backlog.as_deref_mut()
        {
            let last = &mut self.audiences[subscription.query as usize].last_held;
            let shared = last.upgrade().filter(|last| last.0.is_clone_of(rows));
            *last = Arc::downgrade(reservation.insert(
                shared.unwrap_or_else(|| Arc::new((rows.clone(), self.memory.reserve(rows.memory())))),
            ));
        }
    }

    /// Cuts a subscription's coalescing window short.
    pub(super) fn end_window(&mut self, slot: usize) {
        let subscription = &mut self.subscriptions[slot];
        if let Some(end) = subscription.backlog.as_mut().and_then(|backlog| backlog.not_before.take()) {
            self.windows.remove(&(end, subscription.id));
        }
        self.schedule_backlog(slot);
    }

    /// Says whether a subscription holds its connection back.
    pub(super) fn set_waiting(&mut self, slot: usize, is_waiting: bool) {
        let subscription = &mut self.subscriptions[slot];
        let connection = &mut self.connections[subscription.connection];
        if std::mem::replace(&mut subscription.is_waiting, is_waiting) == is_waiting {
            return;
        } else if is_waiting && connection.waiting == 0 {
            self.turns += 1;
            connection.turn = self.turns;
        } else if !is_waiting && let Some(pending) = &mut connection.pending {
            pending.missing.remove(&subscription.id);
        }
        connection.waiting = if is_waiting { connection.waiting + 1 } else { connection.waiting - 1 };
        let connection = subscription.connection;
        self.has_new_needs = true;
        self.mark_outgoing(connection);
    }

    /// A subscription waits while its query is behind, unless it is paused.
    pub(super) fn update_waiting(&mut self, slot: usize) {
        let subscription = &self.subscriptions[slot];
        self.set_waiting(
            slot,
            !subscription.is_paused && self.audiences[subscription.query as usize].is_behind,
        );
    }
}
