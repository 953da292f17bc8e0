//! The client, and its builder.

use std::sync::Arc;

use tokio::sync::watch;

use super::dial::Dialer;
use super::link::{Command, ConnectionState, Link};
use super::subscription::{ChangeFeed, Subscription};
use super::wire::{self, Message, Target};
use crate::{ChangeFilter, Executed, IntoParams, Query, Result, Rows};

/// A connection to a server. Clones share it, and it closes when they and their subscriptions are gone.
///
/// While it reconnects, requests wait. A write that was sent and not answered is sent again if the server
/// remembers writes, and happens once. Otherwise the write fails with `outcome_unknown`. Every method fails with the server's error, or with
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

    /// Runs several writes in order, all or nothing. An error has the [`index`](crate::Error::index) of the one that failed.
    pub async fn execute_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<Vec<Executed>> {
        let entries = writes.into_iter().map(|write| Ok(format!("{{{}}}", &write.0?[1..])));
        let fields = format!(r#","writes":[{}]"#, entries.collect::<Result<Vec<_>>>()?.join(","));
        self.writes.ask("execute", fields).await?.into_results()
    }

    /// Runs a script as one transaction whose foreign keys are checked only at its end, as rebuilding a table needs.
    /// Returns the commit's version.
    pub async fn migrate(&self, script: &str) -> Result<u64> {
        Ok(self
            .writes
            .ask("migrate", wire::statement(Target::Sql, script, &Default::default()))
            .await?
            .version)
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

/// One of the writes that [`Client::execute_all`] runs.
///
/// ```
/// use livelite::remote::Write;
///
/// let transfer = [Write::named("debit", livelite::Params::named([("cents", 500)])), Write::sql("INSERT INTO log VALUES (?)", [500])];
/// ```
#[derive(Clone)]
pub struct Write(Result<String>);

impl Write {
    /// Statements, with their parameters.
    pub fn sql(sql: &str, params: impl IntoParams) -> Self {
        Self(params.into_params().map(|params| wire::statement(Target::Sql, sql, &params)))
    }

    /// One of the server's named writes.
    pub fn named(name: &str, params: impl IntoParams) -> Self {
        Self(params.into_params().map(|params| wire::statement(Target::Name, name, &params)))
    }
}

/// Parameter values stay out.
impl std::fmt::Debug for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Write").finish_non_exhaustive()
    }
}

/// Sets a [`Client`] up.
///
/// ```
/// let builder = livelite::remote::Client::builder(["https://replica-1.example", "https://replica-2.example"])
///     .write_url("https://primary.example")
///     .token_from(|| async { Ok("a fresh token".to_owned()) });
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    dialer: Dialer,
    write_url: Option<String>,
}

impl ClientBuilder {
    fn new(urls: Vec<String>) -> Self {
        Self { dialer: Dialer { urls, token: None, next: 0 }, write_url: None }
    }

    /// Sends writes to another server than reads. It is connected to at the first write.
    pub fn write_url(self, url: impl Into<String>) -> Self {
        Self { write_url: Some(url.into()), ..self }
    }

    /// Sends this bearer token.
    pub fn token(self, token: impl Into<String>) -> Self {
        let token = token.into();
        self.token_from(move || std::future::ready(Ok(token.clone())))
    }

    /// Fetches a fresh token for each attempt to connect. A fetch that fails or hangs is tried three times in each attempt.
    pub fn token_from<F: Future<Output = Result<String>> + Send + 'static>(
        self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { dialer: Dialer { token: Some(Arc::new(move || Box::pin(fetch()))), ..self.dialer }, ..self }
    }

    /// Connects.
    ///
    /// # Errors
    /// If none of the addresses takes the connection.
    pub async fn connect(mut self) -> Result<Client> {
        let socket = self.dialer.dial().await?;
        let writes = self
            .write_url
            .take()
            .map(|url| Link::start(Dialer { urls: vec![url], next: 0, ..self.dialer.clone() }, None));
        let reads = Link::start(self.dialer, Some(socket));
        Ok(Client { writes: writes.unwrap_or_else(|| reads.clone()), reads })
    }
}

impl std::fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("urls", &self.dialer.urls)
            .field("write_url", &self.write_url)
            .finish_non_exhaustive()
    }
}
