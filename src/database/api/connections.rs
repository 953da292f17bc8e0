//! A database's open connections. They stand apart from the engine, so that opening or dropping one waits for no commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dashmap::DashMap;
use parking_lot::Mutex;

use super::postponed::Postponed;
use crate::delivery::{ConnectionId, Mailbox, SubscriptionId};
use crate::engine::Engine;

/// Ending so many subscriptions takes under a millisecond.
const ENDED_AT_ONCE: usize = 256;

#[derive(Default)]
pub(in crate::database) struct Connections {
    pub(in crate::database) mailboxes: DashMap<ConnectionId, Arc<Mailbox>, ahash::RandomState>,
    dropped: Mutex<Vec<Dropped>>,
    pub(super) postponed: Postponed,
    last_id: AtomicU64,
    last_subscription: AtomicU64,
}

/// What an application has dropped, and the engine has yet to end.
#[derive(Clone, Copy)]
pub(in crate::database) enum Dropped {
    Connection(ConnectionId),
    Subscription(SubscriptionId),
}

impl Connections {
    pub(super) fn open(&self) -> (ConnectionId, Arc<Mailbox>) {
        let id = (self.last_id.fetch_add(1, Relaxed) + 1).into();
        let mailbox = Arc::<Mailbox>::default();
        self.mailboxes.insert(id, mailbox.clone());
        (id, mailbox)
    }

    pub(super) fn new_subscription_id(&self) -> SubscriptionId {
        (self.last_subscription.fetch_add(1, Relaxed) + 1).into()
    }

    pub(in crate::database) fn note_dropped(&self, dropped: Dropped) {
        self.dropped.lock().push(dropped);
    }

    /// Ends some of what has been dropped. Returns whether that was all.
    pub(in crate::database) fn end_some_dropped(&self, engine: &mut Engine) -> bool {
        let mut left = ENDED_AT_ONCE;
        while left > 0
            && let Some(dropped) = { self.dropped.lock().pop() }
        {
            let ended = match dropped {
                Dropped::Connection(id) => engine.delivery.disconnect(id, left),
                Dropped::Subscription(id) => engine.delivery.end(id, None).into(),
            };
            if ended == left {
                self.note_dropped(dropped);
            }
            left -= ended.max(1);
        }
        if left < ENDED_AT_ONCE {
            engine.settle();
        }
        left > 0
    }
}
