//! One client's requests. Every method may block, so async transports call from a blocking thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use ahash::HashMap;
use parking_lot::Mutex;
use serde_json::json;

use super::access::Named;
use super::inbox::Inbox;
use super::outgoing::Encoded;
use super::{Fields, Principal, Service, encode};
use crate::database::Patience;
use crate::delivery::{Item, Message};
use crate::sqlite::Allowance;
use crate::{
    Committed, Error, ErrorCode, Executed, Params, Query, Result, Rows, Subscriber, SubscriptionHandle,
    Update,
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
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// When the request in hand was received, if it has waited in the inbox.
    arrived: Option<Instant>,
    /// When the last `subscribe` came, and how much of the burst was used up then.
    used: Option<(Instant, f64)>,
    /// The subscriptions to named queries, whose claims a `rebind` has to bind again.
    named: HashMap<String, Arc<Named>>,
}

impl Dispatcher {
    pub(crate) fn new(service: &Arc<Service>, principal: Principal) -> Self {
        Self {
            service: service.clone(),
            principal,
            subscriber: service.db.connect(),
            cancel: Arc::default(),
            inbox: Inbox::default(),
            state: Mutex::default(),
        }
    }

    /// Returns whether the caller has to [`work_off`](Self::work_off) the inbox.
    pub(crate) fn attend(&self) -> bool {
        self.inbox.is_unattended() && !self.subscriber.mailbox.is_congested() && self.inbox.attend()
    }

    /// Carries requests out until none is left, or the client is too far behind with its reading.
    pub(crate) fn work_off(&self) {
        while let Some((arrived, request)) = self.inbox.next(!self.subscriber.mailbox.is_congested()) {
            self.state.lock().arrived = Some(arrived);
            self.handle(&request);
        }
    }

    /// Takes one message. Its answer goes into the mailbox, in order with the updates.
    pub(crate) fn handle(&self, message: &[u8]) {
        let mut id = None;
        let answer =
            self.check_size(message.len()).and_then(|()| Fields::parse(message)).and_then(|mut fields| {
                let id = &*id.insert(
                    fields
                        .short_text("id")?
                        .ok_or_else(|| Error::bad_request("a request needs an id, which is a string"))?,
                );
                let kind =
                    fields.text("type")?.ok_or_else(|| Error::bad_request("a request needs a type"))?;
                self.answer(&kind, Some(id), fields)
            });
        match answer {
            Ok(reply) => {
                reply.into_iter().for_each(|reply| self.subscriber.mailbox.push(Item::Reply(reply.into())))
            }
            Err(error) => self.refuse(id.as_deref(), &error),
        }
    }

    pub(crate) fn refuse(&self, id: Option<&str>, error: &Error) {
        self.subscriber.mailbox.push(Item::Reply(encode::error(id, error).into()));
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        let shared = self.service.db.shared();
        let too_large = || {
            Error::new(
                ErrorCode::TooLarge,
                format!("the request is larger than {} bytes", shared.config.limits.request_bytes),
            )
        };
        if bytes > shared.config.limits.request_bytes { Err(shared.refused(too_large())) } else { Ok(()) }
    }

    /// Carries a request out, and returns its answer unless that comes through the mailbox.
    pub(crate) fn answer(&self, kind: &str, id: Option<&str>, mut fields: Fields) -> Result<Option<String>> {
        let reply = self
            .run(kind, id.unwrap_or_default(), &mut fields)
            .map_err(|error| self.principal.may_see(error))?;
        Ok(reply.map(|(kind, fields)| encode::message(kind, id, &fields, false)))
    }

    fn run(&self, kind: &str, id: &str, fields: &mut Fields) -> Result<Option<Reply>> {
        let db = &self.service.db;
        Ok(Some(match kind {
            "subscribe" => return self.subscribe_to(id, fields).map(|()| None),
            "rebind" => return self.rebind(id, fields).map(|()| None),
            "pause" => return self.find(id)?.pause().map(|()| None),
            "resume" => return self.find(id)?.resume().map(|()| None),
            "sync" => {
                let synced = |version| {
                    Item::Reply(
                        encode::message("synced", Some(id), &format!(r#","version":{version}"#), false)
                            .into(),
                    )
                };
                return self.subscriber.sync(synced).map(|()| None);
            }
            "changes" => {
                let announce = fields.take("announce", "true or false")? == Some(true);
                let seq = self.listen(id, fields)?;
                return Ok(announce.then(|| ("listening", encode::fields(&json!({ "seq": seq })))));
            }
            "unsubscribe" => {
                self.subscriber.unsubscribe(id);
                self.state.lock().named.remove(id);
                ("unsubscribed", String::new())
            }
            "execute" => {
                self.service.check_writes()?;
                let (sql, params, _) = self.statement(fields, true)?;
                ("done", encode::done(&self.execute(&sql, &params)?))
            }
            "query" => {
                let (sql, params, _) = self.statement(fields, false)?;
                let rows = self.query(&sql, &params)?;
                ("rows", encode::rows(rows.version, &rows.value))
            }
            "explain" => {
                self.principal.require_admin("explain")?;
                let (sql, params, _) = self.statement(fields, false)?;
                ("plan", encode::plan(&db.explain(&sql, params)?))
            }
            "stats" => {
                self.principal.require_admin("stats")?;
                let all = db.manager().metrics();
                let stats = json!({
                    "subscriptions": all.subscriptions, "queries": all.queries, "reruns": all.reruns, "patches": all.patches,
                    "connections": all.connections, "updates_sent": all.updates_sent, "version": all.version,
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
        let features = [
            ("sql", is_admin),
            ("changes", is_admin),
            ("writes", service.allow_writes),
            ("replica", service.db.is_replica()),
        ];
        let features: Vec<&str> =
            features.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect();
        encode::fields(
            &json!({ "protocol": 1, "server": concat!("livelite ", env!("CARGO_PKG_VERSION")), "features": features }),
        )
    }

    /// The request's SQL, given or named, and its parameters.
    fn statement(
        &self,
        fields: &mut Fields,
        is_write: bool,
    ) -> Result<(String, Params, Option<&Arc<Named>>)> {
        match (fields.text("sql")?, fields.text("name")?) {
            (Some(sql), name) => {
                self.principal.require_admin("sending SQL")?;
                name.map_or(Ok(()), |_| Err(Error::bad_request("a request has sql or name, not both")))?;
                Ok((sql, fields.params()?, None))
            }
            (None, Some(name)) => {
                let named = self.service.named(&name, is_write)?;
                Ok((named.sql.clone(), named.bind(fields.params()?, &self.principal)?, Some(named)))
            }
            (None, None) => Err(Error::bad_request("the request needs sql or name")),
        }
    }

    fn subscribe_to(&self, id: &str, fields: &mut Fields) -> Result<()> {
        let (sql, params, named) = self.statement(fields, false)?;
        let query = fields.options(Query::new(sql).params(params))?;
        if query.filter.is_some() {
            self.principal.require_admin("a filter")?;
        }
        self.subscribe(id, query)?;
        let known = &mut self.state.lock().named;
        // Subscriptions that failed or were ended from elsewhere leave their entries behind.
        if known.len() > 2 * self.service.db.shared().config.limits.subscriptions_per_connection.min(1 << 30)
        {
            known.retain(|id, _| self.subscriber.find(id).is_some());
        }
        _ = if let Some(named) = named { known.insert(id.into(), named.clone()) } else { known.remove(id) };
        Ok(())
    }

    /// Starts a change feed. Returns the number to resume after, if it can be resumed.
    pub(crate) fn listen(&self, id: &str, fields: &mut Fields) -> Result<Option<u64>> {
        self.principal.require_admin("the change feed")?;
        self.subscriber.listen(Some(id), fields.changes()?)
    }

    fn rebind(&self, id: &str, fields: &mut Fields) -> Result<()> {
        let (subscription, named) = (self.find(id)?, self.state.lock().named.get(id).cloned());
        let params = fields.params().and_then(|params| {
            if let Some(named) = named { named.bind(params, &self.principal) } else { Ok(params) }
        });
        if let Err(error) = params.and_then(|params| subscription.rebind(params)) {
            self.subscriber.complain(subscription.id(), error)?;
        }
        Ok(())
    }

    fn find(&self, id: &str) -> Result<SubscriptionHandle> {
        self.subscriber
            .find(id)
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no subscription with that id"))
    }

    pub(crate) fn subscribe(&self, id: &str, query: Query) -> Result<SubscriptionHandle> {
        if let Some((rate, burst)) = self.service.rate {
            let (now, state) = (Instant::now(), &mut self.state.lock().used);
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
        self.subscriber.subscribe(id, query)
    }

    pub(crate) fn execute(&self, sql: &str, params: &Params) -> Result<Executed> {
        self.service.check_writes()?;
        self.service.db.execute_within(sql, params, &self.allowance(), &self.patience())
    }

    /// Runs statements as one transaction, and reports on each.
    #[cfg(feature = "postgres")]
    pub(crate) fn execute_each(&self, statements: &[String]) -> Result<Vec<Executed>> {
        self.service.check_writes()?;
        self.service.db.execute_each(statements, &self.allowance(), &self.patience())
    }

    pub(crate) fn query(&self, sql: &str, params: &Params) -> Result<Committed<Rows>> {
        self.service.db.query_in_turn(sql, params, &self.allowance())
    }

    fn patience(&self) -> Patience {
        Patience { arrived: self.state.lock().arrived, cancel: Some(self.cancel.clone()) }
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
            Item::Update(Message { packet, name, more, .. }) => match &packet.update {
                Update::Stalled { version, error } => {
                    let stalled =
                        Update::Stalled { version: *version, error: self.principal.may_see(error.clone()) };
                    encode::whole_update(&stalled, name.as_deref(), more)
                }
                _ => return Encoded::update(packet, name.as_deref(), more, &self.service.snapshots),
            },
            Item::Ended(_, id, error) => encode::error(id.as_deref(), &self.principal.may_see(*error)),
            Item::Change(unread, change) => encode::change(unread.name.as_deref(), &change),
            Item::Reply(text) => text.into(),
        })
    }
}
