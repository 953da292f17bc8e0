//! The open streams: how many there may be, and ending them from outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::SystemTime;

use dashmap::DashMap;
use tokio::sync::{Notify, watch};

use crate::protocol::Dispatcher;
use crate::{Error, ErrorCode, Result};

pub(super) struct Tickets {
    most: usize,
    count: AtomicUsize,
    last: AtomicU64,
    /// Each stream's dispatcher, and what ends it.
    open: DashMap<u64, (Arc<Dispatcher>, Arc<Notify>)>,
    closing: watch::Sender<bool>,
    emptied: Notify,
}

/// One stream's place. Dropping it interrupts the stream's statement and frees what it held.
pub(super) struct Ticket {
    tickets: Arc<Tickets>,
    number: u64,
    revoked: Arc<Notify>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

fn shutting_down() -> Error {
    Error::new(ErrorCode::Closed, "the server is shutting down")
}

impl Tickets {
    pub(super) fn new(most: usize) -> Self {
        let (count, last, open, emptied) = Default::default();
        Self { most, count, last, open, closing: watch::Sender::new(false), emptied }
    }

    pub(super) fn issue(self: &Arc<Self>, dispatcher: Dispatcher) -> Result<Ticket> {
        let (number, revoked) = (self.last.fetch_add(1, SeqCst), Arc::new(Notify::new()));
        let dispatcher = Arc::new(dispatcher);
        let before = self.count.fetch_add(1, SeqCst);
        self.open.insert(number, (dispatcher.clone(), revoked.clone()));
        let ticket = Ticket { tickets: self.clone(), number, revoked, dispatcher };
        if self.is_closing() {
            return Err(shutting_down());
        } else if before >= self.most {
            let full = Error::new(
                ErrorCode::GlobalLimit,
                format!("the server has {} connections already", self.most),
            );
            return Err(ticket.dispatcher.service.db.shared().refused(full));
        }
        Ok(ticket)
    }

    pub(super) fn len(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub(super) fn revoke(&self, subject: &str) -> usize {
        self.open
            .iter()
            .filter(|entry| entry.0.principal.subject.as_deref() == Some(subject))
            .map(|entry| entry.1.notify_one())
            .count()
    }

    pub(super) fn revoke_all(&self) {
        self.open.iter().for_each(|entry| entry.1.notify_one());
    }

    pub(super) fn dispatchers(&self) -> Vec<Arc<Dispatcher>> {
        self.open.iter().map(|entry| entry.0.clone()).collect()
    }

    pub(super) fn is_closing(&self) -> bool {
        *self.closing.borrow()
    }

    pub(super) async fn closing(&self) {
        _ = self.closing.subscribe().wait_for(|closing| *closing).await;
    }

    /// Ends every stream, and waits until they are gone.
    pub(super) async fn close(&self) {
        self.closing.send_replace(true);
        self.revoke_all();
        while let emptied = self.emptied.notified()
            && self.len() > 0
        {
            emptied.await;
        }
    }
}

impl Ticket {
    /// Resolves when the stream has to end, with the reason.
    pub(super) fn ended(&self) -> impl Future<Output = Error> + Send + use<> {
        let (tickets, revoked, expires) =
            (self.tickets.clone(), self.revoked.clone(), self.dispatcher.principal.expires);
        async move {
            let left = expires.map_or(std::time::Duration::MAX, |time| {
                time.duration_since(SystemTime::now()).unwrap_or_default()
            });
            match tokio::time::timeout(left, revoked.notified()).await {
                Ok(()) if tickets.is_closing() => shutting_down(),
                Ok(()) => Error::new(ErrorCode::Unauthorized, "access was withdrawn"),
                Err(_) => Error::new(ErrorCode::Unauthorized, "the token has expired"),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.dispatcher.interrupt();
        self.tickets.open.remove(&self.number);
        if self.tickets.count.fetch_sub(1, SeqCst) == 1 {
            self.tickets.emptied.notify_waiters();
        }
    }
}
