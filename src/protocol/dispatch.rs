//! One client's requests, apart from writes. Carrying one out may block, so async transports call from a blocking thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use web_time::Instant;

use super::counters::ClientCounters;
use super::inbox::Inbox;
use super::origin::{Origin, Statement};
use super::outgoing::Encoded;
use super::request::read_params;
use super::{Fields, Principal, Service, encode, once};
use crate::database::Wait;
use crate::delivery::{Item, Message};
use crate::sqlite::Allowance;
use crate::sync::Following;
use crate::{
    Committed, Error, ErrorCode, Params, Query, Result, Rows, Subscriber, SubscriptionHandle, Update,
};

/// A reply's type and its fields.
type Reply = (&'static str, String);

#[derive(Debug)]
pub(crate) struct Dispatcher {
    pub(crate) service: Arc<Service>,
    pub(crate) principal: Principal,
    pub(crate) subscriber: Subscriber,
    /// Interrupts the statement that is running, and any after it until it is cleared.
    pub(crate) cancel: Arc<AtomicBool>,
    pub(crate) inbox: Inbox,
    pub(super) counters: Arc<ClientCounters>,
    /// When the last `subscribe` came, and how much of the burst was used up then.
    burst: Mutex<Option<(Instant, f64)>>,
    /// Those of its subscriptions that the config decides on, by id. It is held while one is made or changed,
    /// so that a reload misses none.
    origins: Mutex<HashMap<String, Origin>>,
    /// The names among those, under a lock that is never held for long.
    names: Mutex<HashMap<String, Box<str>>>,
    /// On a device, the shapes that the client follows, by id.
    pub(super) followed: Mutex<HashMap<String, Following>>,
    /// On a server, once the client has attached as a device.
    #[cfg(feature = "server")]
    pub(super) session: std::sync::OnceLock<Box<crate::sync::Session>>,
}

impl Dispatcher {
    pub(crate) fn new(service: &Arc<Service>, principal: Principal) -> Self {
        Self {
            service: service.clone(),
            principal,
            subscriber: service.db.connect(),
            cancel: Arc::default(),
            inbox: Inbox::default(),
            counters: Arc::default(),
            burst: Mutex::default(),
            origins: Mutex::default(),
            names: Mutex::default(),
            followed: Mutex::default(),
            #[cfg(feature = "server")]
            session: Default::default(),
        }
    }

    /// Carries a request out, and returns its answer unless that comes through the mailbox.
    pub(crate) fn answer(&self, kind: &str, id: Option<&str>, mut fields: Fields) -> Result<Option<String>> {
        let name = fields.name().map(String::from);
        let reply = self
            .run(kind, id.unwrap_or_default(), &mut fields)
            .map_err(|error| self.failure(name.as_deref(), error))?;
        Ok(reply.map(|(kind, fields)| encode::message(kind, id, &fields, false)))
    }

    /// The error as the client may see it. That of a named query is also logged.
    fn failure(&self, name: Option<&str>, error: Error) -> Error {
        if let Some((name, Ok(named))) = name.map(|name| (name, self.service.named(name, false))) {
            named.log_failure(name, self.service.tenant(), &error);
        }
        self.principal.may_see(error)
    }

    /// The same for the subscription with this id.
    pub(crate) fn failure_of(&self, id: Option<&str>, error: Error) -> Error {
        let name = id.and_then(|id| self.names.lock().get(id).cloned());
        self.failure(name.as_deref(), error)
    }

    fn run(&self, kind: &str, id: &str, fields: &mut Fields) -> Result<Option<Reply>> {
        let db = &self.service.db;
        Ok(Some(match kind {
            "subscribe" => return self.subscribe_to(id, fields).map(|()| None),
            "rebind" => return self.rebind(id, fields).map(|()| None),
            "pause" => return self.find(id)?.pause().map(|()| None),
            "resume" => return self.find(id)?.resume().map(|()| None),
            "sync" => {
                if let Some(earlier) = fields.short_text("after")? {
                    once::require_committed(db, &self.principal, &earlier)?;
                }
                let synced = |version| {
                    Item::Reply(
                        encode::message("synced", Some(id), &format!(r#","version":{version}"#), false)
                            .into(),
                    )
                };
                return self.subscriber.sync(synced).map(|()| None);
            }
            "changes" => ("listening", encode::fields(&json!({ "seq": self.listen(id, fields)? }))),
            "unsubscribe" => {
                self.unsubscribe(id);
                ("unsubscribed", String::new())
            }
            "query" => {
                let statement = self.resolve(&Origin::read(fields)?)?;
                let rows = self.query(&statement.sql, &statement.params)?;
                ("rows", encode::rows(rows.version, &rows.value))
            }
            "explain" => {
                self.principal.require_admin("explain")?;
                let statement = self.resolve(&Origin::read(fields)?)?;
                ("plan", encode::plan(&db.explain(&statement.sql, statement.params)?))
            }
            "stats" => {
                self.principal.require_admin("stats")?;
                let all = db.manager().metrics();
                let stats = json!({
                    "subscriptions": all.subscriptions, "queries": all.queries, "reruns": all.reruns, "patches": all.patches,
                    "connections": all.connections, "updates_sent": all.updates_sent, "version": all.version,
                    "commits": all.commits, "writes": all.writes,
                    "wal_looks": all.wal_looks, "wal_unknown": std::collections::BTreeMap::from_iter(all.wal_unknown),
                });
                ("stats", encode::fields(&stats))
            }
            "hello" => ("hello", self.hello()),
            _ => return Err(Error::bad_request(format!("unknown type of request: {:.40}", kind))),
        }))
    }

    fn hello(&self) -> String {
        let (is_admin, service) = (self.principal.is_admin, &self.service);
        let write_ids = service.local.write_ids.as_ref().filter(|_| self.principal.writer().is_some());
        let features = [
            ("sql", is_admin),
            ("changes", is_admin),
            ("writes", service.rules.allow_writes),
            ("once", write_ids.is_some()),
            ("grants", service.rules.grants().is_some()),
            ("replica", service.rules.is_replica),
            ("device", service.rules.device.is_some()),
        ];
        let features: Vec<&str> =
            features.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect();
        let mut hello = json!({
            "protocol": 1, "server": concat!("livelite ", env!("CARGO_PKG_VERSION")), "features": features,
            "user": self.principal.subject, "request_bytes": service.db.shared().config.limits.request_bytes,
        });
        if let Some(write_ids) = write_ids {
            hello["remember_ms"] = u64::try_from(write_ids.duration.as_millis()).unwrap_or(u64::MAX).into();
        }
        encode::fields(&hello)
    }

    fn resolve(&self, origin: &Origin) -> Result<Statement> {
        origin.clone().resolve(&self.service, &self.principal, false)
    }

    fn subscribe_to(&self, id: &str, fields: &mut Fields) -> Result<()> {
        let (origin, mut origins) = (Origin::read(fields)?, self.origins.lock());
        let Statement { sql, params, expires, .. } = self.resolve(&origin)?;
        let query = fields.options(Query { expires, ..Query::new(sql).params(params) })?;
        if query.filter.is_some() {
            self.principal.require_admin("a filter")?;
        }
        self.subscribe_named(id, origin.name(), query)?;
        // Subscriptions that failed or were ended from elsewhere leave their entries behind.
        if origins.len()
            > 2 * self.service.db.shared().config.limits.subscriptions_per_connection.min(1 << 30)
        {
            origins.retain(|id, _| self.subscriber.find(id).is_some());
            self.names.lock().retain(|other, _| other == id || origins.contains_key(other));
        }
        _ = if let Origin::Sql(..) = origin { origins.remove(id) } else { origins.insert(id.into(), origin) };
        Ok(())
    }

    /// The failures of a query that has a name are logged.
    pub(super) fn subscribe_named(&self, id: &str, name: Option<&str>, query: Query) -> Result<()> {
        // The first run may fail before `subscribe` returns.
        _ = match name {
            Some(name) => self.names.lock().insert(id.into(), name.into()),
            None => self.names.lock().remove(id),
        };
        self.subscribe(id, query).inspect_err(|_| _ = self.names.lock().remove(id)).map(drop)
    }

    pub(super) fn unsubscribe(&self, id: &str) {
        self.subscriber.unsubscribe(id);
        self.origins.lock().remove(id);
        self.names.lock().remove(id);
    }

    /// Brings its subscriptions in line with the config, after a reload that has changed what `is_affected`.
    pub(crate) fn follow_config(&self, is_affected: impl Fn(Option<&str>) -> bool) {
        for (id, origin) in self.origins.lock().iter().filter(|(_, origin)| is_affected(origin.name())) {
            let statement = self.resolve(origin).map(|statement| (statement.sql, statement.params));
            if let Some(found) = self.subscriber.find(id) {
                found.replace(statement.clone());
            }
        }
    }

    /// Starts a change feed. Returns the number to resume after, if it can be resumed.
    pub(crate) fn listen(&self, id: &str, fields: &mut Fields) -> Result<Option<u64>> {
        self.principal.require_admin("the change feed")?;
        self.subscriber.listen(Some(id), fields.changes()?)
    }

    fn rebind(&self, id: &str, fields: &mut Fields) -> Result<()> {
        let (mut origins, subscription) = (self.origins.lock(), self.find(id)?);
        let rebound = match origins.get_mut(id) {
            None => read_params(fields.params())
                .and_then(|params| subscription.rebind_within(params, Wait::Forever)),
            Some(origin) => origin.with_params(fields.params()).and_then(|changed| {
                subscription
                    .rebind_within(self.resolve(&changed)?.params, Wait::Forever)
                    .map(|()| *origin = changed)
            }),
        };
        let Err(error) = rebound else { return Ok(()) };
        let shown = self.failure_of(Some(id), error.clone());
        let reply =
            |version, rebinds| Item::Reply(encode::refused_rebind(id, &shown, version, rebinds).into());
        self.subscriber.refuse_rebind(subscription.id(), error, reply)
    }

    fn find(&self, id: &str) -> Result<SubscriptionHandle> {
        self.subscriber
            .find(id)
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no subscription with that id"))
    }

    pub(crate) fn subscribe(&self, id: &str, query: Query) -> Result<SubscriptionHandle> {
        if let Some((rate, burst)) = self.service.rules.rate {
            let (now, state) = (Instant::now(), &mut *self.burst.lock());
            let used = state
                .map_or(0.0, |(then, used)| (used - (now - then).as_secs_f64() * f64::from(rate)).max(0.0))
                + 1.0;
            if used > f64::from(burst) {
                let message =
                    format!("a connection may subscribe {rate} times a second, after a burst of {burst}");
                return Err(self.service.db.shared().refused(Error::new(ErrorCode::RateLimited, message)));
            }
            *state = Some((now, used));
        }
        self.subscriber.subscribe_within(id, query, Wait::Forever)
    }

    pub(crate) fn query(&self, sql: &str, params: &Params) -> Result<Committed<Rows>> {
        self.service.db.query_in_turn(sql, params, &self.allowance(), self.counters.committed())
    }

    fn allowance(&self) -> Allowance {
        Allowance { cancel: Some(self.cancel.clone()), ..self.service.db.shared().config.limits.allowance() }
    }

    /// For a client that has left.
    pub(crate) fn interrupt(&self) {
        self.cancel.store(true, Relaxed);
    }

    /// An item of the mailbox as a message.
    pub(crate) fn encode(&self, item: Item) -> Encoded {
        Encoded::from(match item {
            Item::Update(message) => match &message.packet.update {
                Update::Stalled { version, error } => {
                    let Message { name, rebinds, more, .. } = &message;
                    let stalled = Update::Stalled {
                        version: *version,
                        error: self.failure_of(name.as_deref(), error.clone()),
                    };
                    encode::whole_update(&stalled, name.as_deref(), *rebinds, *more)
                }
                _ => return Encoded::update(message, &self.service.local.snapshots),
            },
            Item::Ended(_, id, error) => {
                encode::error(id.as_deref(), &self.failure_of(id.as_deref(), *error))
            }
            Item::Change(unread, change) => encode::change(unread.name.as_deref(), &change),
            Item::Reply(text) => text.into(),
            Item::Mark(_) => encode::error(None, &Error::bad_request("a device syncs only over a WebSocket")),
        })
    }
}
