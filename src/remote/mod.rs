//! A client for `livelite serve` that reconnects by itself. It needs a tokio runtime.
//!
//! ```
//! # #[cfg(feature = "server")]
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! # let server = livelite::server::Server::builder(livelite::Database::open_in_memory()?).allow_anyone().allow_writes(true).build();
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
//! # let url = format!("http://{}", listener.local_addr().unwrap());
//! # tokio::spawn(async move { server.serve(listener).await });
//! let client = livelite::remote::Client::connect(&url).await?;
//! client.execute("CREATE TABLE messages (body TEXT)", ()).await?;
//! let mut messages = client.subscribe("SELECT body FROM messages", ())?;
//! client.execute("INSERT INTO messages VALUES (?)", ["hello"]).await?;
//!
//! let mut replica = livelite::Replica::new();
//! while replica.rows().is_empty() {
//!     replica.apply(&messages.recv().await.unwrap()?)?;
//! }
//! # Ok::<(), livelite::Error>(())
//! # }).unwrap();
//! ```

mod dial;
mod link;
mod subscription;
mod wire;

use std::sync::Arc;

pub use dial::ClientBuilder;
pub use link::ConnectionState;
use link::{Command, Link};
pub use subscription::{ChangeFeed, Subscription};
use tokio::sync::watch;
use wire::{Message, Target};

use crate::{ChangeFilter, Executed, IntoParams, Query, Result, Rows};

/// A connection to a server. Clones share it, and it closes when they and their subscriptions are gone.
///
/// While it reconnects, requests wait. A write that was sent and not answered fails with
/// `outcome_unknown`, and is never sent again. Every method fails with the server's error, or with
/// `closed` after [`close`](Self::close).
#[derive(Clone, Debug)]
pub struct Client {
    reads: Arc<Link>,
    writes: Arc<Link>,
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text says how all of them fail")]
impl Client {
    /// Connects without a token. If this first connection fails, that is an error.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder([url]).connect().await
    }

    /// Sets up a client that tries each of these addresses in turn.
    pub fn builder(urls: impl IntoIterator<Item = impl Into<String>>) -> ClientBuilder {
        ClientBuilder::new(urls.into_iter().map(Into::into).collect())
    }

    /// Keeps a query live. Errors in the query come as the subscription's first update.
    pub fn subscribe(&self, sql: &str, params: impl IntoParams) -> Result<Subscription> {
        self.subscribe_with(Query::new(sql).params(params))
    }

    /// [`subscribe`](Self::subscribe) with options.
    pub fn subscribe_with(&self, query: Query) -> Result<Subscription> {
        Subscription::new(&self.reads, Target::Sql, query)
    }

    /// Keeps one of the server's named queries live.
    pub fn subscribe_named(&self, name: &str, params: impl IntoParams) -> Result<Subscription> {
        Subscription::new(&self.reads, Target::Name, Query::new(name).params(params))
    }

    /// Runs a query once.
    pub async fn query(&self, sql: &str, params: impl IntoParams) -> Result<Rows> {
        self.reads.ask("query", wire::statement(Target::Sql, sql, &params.into_params()?)).await?.into_rows()
    }

    /// Runs a named query once.
    pub async fn query_named(&self, name: &str, params: impl IntoParams) -> Result<Rows> {
        self.reads
            .ask("query", wire::statement(Target::Name, name, &params.into_params()?))
            .await?
            .into_rows()
    }

    /// Runs statements as one transaction.
    pub async fn execute(&self, sql: &str, params: impl IntoParams) -> Result<Executed> {
        self.writes
            .ask("execute", wire::statement(Target::Sql, sql, &params.into_params()?))
            .await
            .and_then(Message::into_executed)
    }

    /// Runs a named write.
    pub async fn execute_named(&self, name: &str, params: impl IntoParams) -> Result<Executed> {
        self.writes
            .ask("execute", wire::statement(Target::Name, name, &params.into_params()?))
            .await
            .and_then(Message::into_executed)
    }

    /// Returns once the subscriptions can give every commit that their server had before the call.
    /// On a replica, that may not yet include your own write.
    pub async fn sync(&self) -> Result<u64> {
        Ok(self.reads.ask("sync", String::new()).await?.version)
    }

    /// Listens to the change feed. Across a reconnection it resumes if all its tables are tracked,
    /// and otherwise ends with `history_lost`.
    pub fn changes(&self, what: ChangeFilter) -> Result<ChangeFeed> {
        ChangeFeed::new(&self.reads, what)
    }

    /// The state of the connection that subscriptions use, to read or to wait on.
    pub fn state(&self) -> watch::Receiver<ConnectionState> {
        self.reads.state.clone()
    }

    /// Ends the connection and its subscriptions. Closing twice is fine.
    pub fn close(&self) {
        [&self.reads, &self.writes].into_iter().for_each(|link| _ = link.send(Command::Close));
    }
}
