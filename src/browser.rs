//! The host for a browser's worker: the protocol for several clients, on one connection and without threads.
//!
//! It is for the crate in `browser/`, which adds the file system and the bindings, and it is no stable interface.
//!
//! ```
//! use livelite::{browser::Host, rusqlite::Connection};
//!
//! let mut host = Host::open(|vfs| Connection::open_in_memory_with_flags_and_vfs(Default::default(), vfs), None, false)?;
//! host.receive(1, r#"{"type": "subscribe", "id": "a", "sql": "SELECT 7"}"#.into());
//! host.work();
//! host.send(|client, message| assert!(client == 1 && message.contains("[[7]]")));
//! # Ok::<(), livelite::Error>(())
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rusqlite::Connection;

use crate::protocol::{Dispatcher, Local, Principal, Rules, Service};
use crate::sync::{self, Device};
use crate::{Database, Error, ErrorCode, Limits, Result};

/// A database, and its clients by number.
#[derive(Debug)]
pub struct Host {
    clients: BTreeMap<u32, Arc<Dispatcher>>,
    service: Arc<Service>,
}

impl Host {
    /// Nothing else may reach the database that `connect` opens, on the VFS that it is given. Writes with an id are remembered
    /// for `remember_writes`. The file of a device is kept in sync over the messages of [`uplink`](Self::uplink).
    ///
    /// # Errors
    /// If it cannot be opened, or is no database.
    pub fn open(
        connect: impl Fn(&std::ffi::CStr) -> rusqlite::Result<Connection> + Send + Sync + 'static,
        remember_writes: Option<Duration>,
        is_device: bool,
    ) -> Result<Self> {
        // Nothing else could stop an endless query.
        let limits = Limits { statement_time: Some(Duration::from_secs(10)), ..Limits::default() };
        let builder = Database::builder().limits(limits);
        let db = if is_device { builder.on_connect(sync::set_up) } else { builder }.open_stepped(connect)?;
        let device = is_device.then(|| Device::open(db.clone()).map(Arc::new)).transpose()?;
        let rules = Rules { allow_writes: true, device, ..Rules::default() }.into();
        let local = Local::of_sole_server(&db, remember_writes).into();
        Ok(Self { clients: BTreeMap::new(), service: Service { db, rules, local }.into() })
    }

    /// For what the protocol does not offer. Calls that wait, such as `sync`, would wait for ever.
    pub fn database(&self) -> &Database {
        &self.service.db
    }

    /// For the worker's socket to the server, if the file is a device's.
    pub fn uplink(&self) -> Option<Uplink> {
        let device = self.service.rules.device.clone()?;
        Some(Uplink { logins: device.token.subscribe(), device })
    }

    /// Takes a message in. A client is connected by its first.
    pub fn receive(&mut self, client: u32, message: String) {
        let connect = || Dispatcher::new(&self.service, Principal::admin()).into();
        self.clients.entry(client).or_insert_with(connect).inbox.push(message.into());
    }

    /// Ends a client's subscriptions.
    pub fn disconnect(&mut self, client: u32) {
        self.clients.remove(&client);
    }

    /// Carries out the requests that have come. Returns whether some wait for [`send`](Self::send) to make room.
    pub fn work(&self) -> bool {
        self.clients.values().filter(|client| client.take_charge()).for_each(Dispatcher::work_off);
        self.clients.values().any(|client| client.inbox.is_unattended())
    }

    /// Does one piece of what is not a request, such as refreshing slow queries, if one is due. Returns how soon to call again.
    pub fn step(&self) -> Option<Duration> {
        self.service.db.shared().step()
    }

    /// Hands out the messages that are ready.
    pub fn send(&self, mut post: impl FnMut(u32, &str)) {
        for (&number, client) in &self.clients {
            while let Poll::Ready(Some(item)) = client.subscriber.mailbox.poll(None) {
                post(number, &client.encode(item).into_text());
            }
        }
    }
}

/// What a device needs of whoever has its socket. After any error, the socket is closed, and `disconnected` is called.
#[derive(Debug)]
pub struct Uplink {
    device: Arc<Device>,
    logins: tokio::sync::watch::Receiver<Option<String>>,
}

#[allow(clippy::missing_errors_doc, reason = "the type's own text says what an error means")]
impl Uplink {
    /// The token, if a client has logged in since the last call. The socket is then opened anew.
    pub fn take_login(&mut self) -> Option<String> {
        self.logins
            .has_changed()
            .is_ok_and(|is_new| is_new)
            .then(|| self.logins.borrow_and_update().clone())?
    }

    /// A socket is open.
    pub fn connected(&self) -> Result<()> {
        self.device.connected()
    }

    /// Takes in messages from the server.
    pub fn receive(&self, messages: &[String]) -> Result<()> {
        self.device.receive(messages)
    }

    /// The messages for the server.
    pub fn outgoing(&self) -> Result<Vec<String>> {
        self.device.outgoing()
    }

    /// Whether a write waits for [`retry`](Self::retry).
    pub fn is_holding(&self) -> bool {
        self.device.is_holding()
    }

    /// Has a write that has failed for a passing reason sent again.
    pub fn retry(&self) {
        self.device.retry();
    }

    /// Returns whether the connection has been of use.
    pub fn disconnected(&self, code: &str, message: &str) -> bool {
        self.device.disconnected(Error::new(ErrorCode::named(code), message))
    }
}

impl Drop for Host {
    /// Closing the database waits for the jobs that have been handed in.
    fn drop(&mut self) {
        self.clients.clear();
        while self.step().is_some_and(|next| next.is_zero()) {}
    }
}
