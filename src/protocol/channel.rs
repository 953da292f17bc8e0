//! The protocol over any channel of the application's own.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Dispatcher, Principal, Rules, Scope, Service};
use crate::Database;
use crate::delivery::pump;

/// Serves one client, with messages in and messages out, over whatever carries text in order: Tauri's IPC, a message port,
/// a foreign-function call. The client has full access. Dropping the channel ends the client's subscriptions.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// let (to_client, at_client) = std::sync::mpsc::channel();
/// let channel = db.channel(move |message| _ = to_client.send(message));
///
/// channel.receive(r#"{"type": "subscribe", "id": "a", "sql": "SELECT 7"}"#);
/// assert!(at_client.recv().unwrap().contains("[[7]]"));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Debug)]
pub struct Channel(Arc<Dispatcher>);

impl Database {
    /// Opens a [`Channel`]. `send` gets each message for the client, in order, on a thread of livelite's.
    /// A slow `send` holds up nobody: the client gets a catch-up.
    pub fn channel(&self, send: impl FnMut(String) + Send + 'static) -> Channel {
        let rules = Rules { allow_writes: true, ..Rules::default() };
        Channel::open(Service::new(self.clone(), rules, Scope::default()), send)
    }
}

impl Channel {
    pub(crate) fn open(service: Service, mut send: impl FnMut(String) + Send + 'static) -> Self {
        let client = Arc::new(Dispatcher::new(&service.into(), Principal::admin()));
        let channel = Self(client.clone());
        pump(client.subscriber.mailbox.clone(), move |item| {
            send(client.encode(item).into_text());
            go_on(&client);
            ControlFlow::Continue(())
        });
        channel
    }

    /// Takes in one of the client's messages. It never blocks, and any error is the answer to the message.
    pub fn receive(&self, message: impl Into<Vec<u8>>) {
        self.0.inbox.push(message.into());
        go_on(&self.0);
    }
}

fn go_on(client: &Arc<Dispatcher>) {
    let own = client.clone();
    if client.attend() && client.service.db.shared().spawn(move |_| own.work_off()).is_err() {
        client.work_off();
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.0.inbox.close();
        self.0.subscriber.mailbox.close();
    }
}
