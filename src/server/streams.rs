//! The open streams: how many there may be, and ending them from outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::SystemTime;

use dashmap::DashMap;
use tokio::sync::{Notify, watch};

use crate::protocol::Dispatcher;
use crate::{Error, ErrorCode, Result};

pub(super) struct Streams {
    most: usize,
    count: AtomicUsize,
    last: AtomicU64,
    /// Each stream's dispatcher, and what ends it.
    open: DashMap<u64, (Arc<Dispatcher>, watch::Sender<Option<Error>>)>,
    closing: watch::Sender<bool>,
    /// Notified whenever a stream is gone.
    left: Notify,
}

/// One stream's place. Dropping it interrupts the stream's statement and frees what it held.
pub(super) struct OpenStream {
    streams: Arc<Streams>,
    number: u64,
    revoked: watch::Receiver<Option<Error>>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

fn shutting_down() -> Error {
    Error::new(ErrorCode::Closed, "the server is shutting down")
}

pub(super) fn withdrawn() -> Error {
    Error::new(ErrorCode::Unauthorized, "access was withdrawn")
}

impl Streams {
    pub(super) fn new(most: usize) -> Self {
        let (count, last, open, left) = Default::default();
        Self { most, count, last, open, closing: watch::Sender::new(false), left }
    }

    pub(super) fn issue(self: &Arc<Self>, dispatcher: Dispatcher) -> Result<OpenStream> {
        let (number, (revoke, revoked)) = (self.last.fetch_add(1, SeqCst), watch::channel(None));
        let dispatcher = Arc::new(dispatcher);
        let before = self.count.fetch_add(1, SeqCst);
        self.open.insert(number, (dispatcher.clone(), revoke));
        let stream = OpenStream { streams: self.clone(), number, revoked, dispatcher };
        if self.is_closing() {
            return Err(shutting_down());
        } else if before >= self.most {
            let full = Error::new(
                ErrorCode::GlobalLimit,
                format!("the server has {} connections already", self.most),
            );
            return Err(stream.dispatcher.service.db.shared().refused(full));
        }
        Ok(stream)
    }

    pub(super) fn len(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub(super) fn count(&self, is_meant: impl Fn(&Dispatcher) -> bool) -> usize {
        self.open.iter().filter(|entry| is_meant(&entry.0)).count()
    }

    /// Has streams end for this reason, and returns their number.
    pub(super) fn end(&self, reason: &Error, is_meant: impl Fn(&Dispatcher) -> bool) -> usize {
        let meant = self.open.iter().filter(|entry| is_meant(&entry.0));
        meant.inspect(|entry| _ = entry.1.send_replace(Some(reason.clone()))).count()
    }

    /// The same, and waits until they are gone. Their clients are to connect again.
    pub(super) async fn send_away(&self, reason: &Error, is_meant: impl Fn(&Dispatcher) -> bool) {
        self.end(reason, &is_meant);
        let mut numbers: Vec<u64> = self
            .open
            .iter()
            .filter(|entry| entry.1.borrow().is_some() && is_meant(&entry.0))
            .map(|entry| *entry.key())
            .collect();
        while let (left, Some(number)) = (self.left.notified(), numbers.last()) {
            if self.open.contains_key(number) { left.await } else { _ = numbers.pop() }
        }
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
        self.send_away(&shutting_down(), |_| true).await;
    }
}

impl OpenStream {
    /// Gives the stream's place to another dispatcher.
    pub(super) fn replace(&mut self, dispatcher: Dispatcher) {
        self.dispatcher = Arc::new(dispatcher);
        self.streams.open.entry(self.number).and_modify(|entry| entry.0 = self.dispatcher.clone());
    }

    /// Resolves when the stream has to end, with the reason.
    pub(super) fn ended(&self) -> impl Future<Output = Error> + Send + use<> {
        let (mut revoked, expires) = (self.revoked.clone(), self.dispatcher.principal.expires);
        async move {
            let left = expires.map_or(std::time::Duration::MAX, |time| {
                time.duration_since(SystemTime::now()).unwrap_or_default()
            });
            match tokio::time::timeout(left, revoked.wait_for(Option::is_some)).await {
                Ok(reason) => reason.ok().and_then(|reason| reason.clone()).unwrap_or_else(shutting_down),
                Err(_) => Error::new(ErrorCode::Unauthorized, "the token has expired"),
            }
        }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.dispatcher.interrupt();
        self.streams.open.remove(&self.number);
        self.streams.count.fetch_sub(1, SeqCst);
        self.streams.left.notify_waiters();
    }
}
