//! A server's settings.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;

use super::auth::{Access, asks_for_proof};
use super::config::Config;
use super::context::Context;
use super::context::Sources;
use super::handle::Server;
use super::streams::Streams;
use super::tenants::{Tenants, schema};
use crate::protocol::{Definition, Named, Principal, Rules, Scope, Service};
use crate::{Database, Error, Pool, Result};

const REMEMBER_WRITES: Duration = Duration::from_secs(24 * 3600);

/// Sets a [`Server`] up. The [module's text](super) has an example.
#[must_use]
pub struct ServerBuilder {
    /// With a pool, this is the empty database that answers guests.
    pub(crate) db: Database,
    pool: Option<Pool>,
    pub(crate) rules: Rules,
    access: Access,
    sources: Sources,
    hosts: Vec<String>,
    origins: Vec<String>,
    heartbeat: Duration,
    max_connections: usize,
    console_queries: Vec<(String, String)>,
}

impl Server {
    /// A server that is read-only and denies every request, until told otherwise.
    pub fn builder(db: Database) -> ServerBuilder {
        ServerBuilder::new(db, None)
    }

    /// The same for a file for each tenant. Every route of a file then stands under `/t/NAME`.
    ///
    /// ```
    /// use livelite::server::{Principal, Server};
    ///
    /// let pool = livelite::Database::builder().pool("tenants/{tenant}.db")?;
    /// let server = Server::pool_builder(pool)?
    ///     .query("notes", "SELECT id, body FROM notes")?
    ///     .authenticate(|_request| async { Ok(Principal::user("ada").tenant("acme")) })
    ///     .build();
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the pool's settings fail on a new connection.
    pub fn pool_builder(pool: Pool) -> Result<ServerBuilder> {
        Ok(ServerBuilder::new(pool.blank()?, Some(pool)))
    }
}

impl ServerBuilder {
    fn new(db: Database, pool: Option<Pool>) -> Self {
        let is_replica = pool.as_ref().map_or(db.is_replica(), Pool::is_replica);
        Self {
            db,
            pool,
            rules: Rules {
                is_replica,
                rate: Some((1000, 10_000)),
                remember_writes: Some(REMEMBER_WRITES),
                ..Rules::default()
            },
            access: Access::default(),
            sources: Sources::default(),
            hosts: vec![],
            origins: vec![],
            heartbeat: Duration::from_secs(15),
            max_connections: 100_000,
            console_queries: Vec::new(),
        }
    }

    /// Whether clients may write. Even then they cannot reach other files or set pragmas.
    pub fn allow_writes(mut self, allow: bool) -> Self {
        self.rules.allow_writes = allow && !self.rules.is_replica;
        self
    }

    /// How long to keep the id and the answer of each write that has an id: 24 h by default. Clients send a write again
    /// when its answer is lost, and it still happens once. The first such write makes the table `_livelite_writes`.
    ///
    /// # Errors
    /// If the duration is zero.
    pub fn remember_writes(mut self, duration: Duration) -> Result<Self> {
        if duration.is_zero() {
            return Err(Error::bad_request("writes have to be remembered for longer than no time"));
        }
        self.rules.remember_writes = Some(duration);
        Ok(self)
    }

    /// Remembers no writes. A write whose answer is lost then fails with `outcome_unknown`.
    pub fn forget_writes(mut self) -> Self {
        self.rules.remember_writes = None;
        self
    }

    /// Gives everyone full access, unless a token, JWTs, grants or a hook are set as well.
    pub fn allow_anyone(mut self) -> Self {
        self.access.is_open = true;
        self
    }

    /// Gives full access to requests with this bearer token.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.access.token = Some(token.into());
        self
    }

    /// Has `hook` judge every HTTP request, in place of tokens. It returns who is asking, or the
    /// error to answer with.
    pub fn authenticate<F>(mut self, hook: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Principal>> + Send + 'static,
    {
        self.access.hook = Some(Box::new(move |request| Box::pin(hook(request))));
        self
    }

    /// Names a query that end users may run and subscribe to. Parameters named `:jwt_…` are bound from their claims.
    ///
    /// # Errors
    /// If it is not one valid read-only query, or the name is taken.
    pub fn query(self, name: &str, sql: &str) -> Result<Self> {
        self.name(name, sql, false)
    }

    /// Names statements that end users may execute, as one transaction, where writes are allowed.
    ///
    /// # Errors
    /// If they are not valid, or the name is taken.
    pub fn write(self, name: &str, sql: &str) -> Result<Self> {
        self.name(name, sql, true)
    }

    fn name(mut self, name: &str, sql: &str, is_write: bool) -> Result<Self> {
        let named = Named::new(
            Definition { sql: sql.into(), is_write, ..Definition::default() },
            schema(&self.db, self.pool.as_ref()),
        )?;
        let offer = self.rules.offer.get_mut();
        offer.add(name, named)?;
        self.sources.built_in.named.insert(name.into(), offer.named[name].clone());
        Ok(self)
    }

    /// Reads named queries, named writes and the settings for JWTs and grants from a TOML file.
    /// With a `jwks_url`, it waits up to 5 s for the keys.
    ///
    /// # Errors
    /// At the first mistake in the file, with its line.
    pub fn config_file(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let (offer, jwt) = (self.rules.offer.get_mut(), self.access.jwt.get_mut());
        let config = Config::read(path.as_ref())?;
        config.apply(schema(&self.db, self.pool.as_ref()), offer, jwt, None)?;
        if let Some(pool) = &self.pool {
            config.tune(pool);
        }
        let is_guarded = asks_for_proof(jwt.as_deref(), offer);
        self.access.set_guarded(is_guarded);
        self.sources.files.push(path.as_ref().into());
        Ok(self)
    }

    /// Accepts a `Host` header with this name, or with `*` any. `localhost` and IP addresses always are.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Lets web pages of this origin, such as `https://app.example`, or with `*` of any, use the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into().trim_end_matches('/').to_owned());
        self
    }

    /// The address that a replica names when it refuses a write.
    pub fn primary(mut self, url: impl Into<String>) -> Self {
        self.rules.primary = Some(url.into());
        self
    }

    /// The most streams and PostgreSQL connections at once: 100,000 by default.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// How often a connection may subscribe: by default 1,000 times a second, after a burst of 10,000.
    pub fn subscribe_rate(mut self, per_second: u32, burst: u32) -> Self {
        self.rules.rate = Some((per_second, burst));
        self
    }

    /// How often a quiet stream gets a heartbeat: every 15 s by default. A WebSocket that answers
    /// none of four is closed.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat: heartbeat.clamp(Duration::from_millis(1), Duration::from_secs(86_400)), ..self }
    }

    /// The titles and the SQL of the queries that the console opens with.
    #[cfg(feature = "cli")]
    pub(crate) fn console_queries(self, console_queries: Vec<(String, String)>) -> Self {
        Self { console_queries, ..self }
    }

    /// Whether a token, a JWT or a grant is needed to get in.
    #[cfg(feature = "cli")]
    pub(crate) fn authenticates(&self) -> bool {
        self.access.needs_token()
    }

    /// What `--stdio` serves.
    #[cfg(feature = "cli")]
    pub(crate) fn into_service(self) -> Service {
        Service::new(self.db, Rules { rate: None, ..self.rules }, Scope::All)
    }

    /// Makes the server.
    pub fn build(self) -> Server {
        let Self {
            db,
            pool,
            rules,
            access,
            sources,
            hosts,
            origins,
            heartbeat,
            max_connections,
            console_queries,
        } = self;
        let scope = if pool.is_some() { Scope::NoTenant } else { Scope::All };
        Server(Arc::new(Context {
            tenants: Tenants::new(Service::new(db, rules, scope), pool),
            access,
            sources: sources.into(),
            hosts,
            origins,
            heartbeat,
            console_queries,
            streams: Streams::new(max_connections).into(),
            key_watch: std::sync::Once::new(),
        }))
    }
}

impl std::fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServerBuilder").field("db", &self.db).finish_non_exhaustive()
    }
}
