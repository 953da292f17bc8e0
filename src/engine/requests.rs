//! What subscribers ask of the engine. After each, the caller has it refresh what is marked.

use std::sync::Arc;

use super::query::Query;
use super::state::Engine;
use crate::capture::{Capture, Tracking};
use crate::delivery::{Address, ChangeFilter, ConnectionId, Mailbox, Options, SubscriptionId};
use crate::delta::Selective;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::TemplateKey;
use crate::queries::Planner;
use crate::sqlite::{Session, TableKind};
use crate::value::Params;

impl Engine {
    /// Returns the text of the query, as the subscription holds it.
    pub(crate) fn subscribe(
        &mut self,
        session: &Session,
        address: &Address,
        mailbox: Arc<Mailbox>,
        query: &Query,
        planner: &mut Planner<'_>,
    ) -> Result<Arc<str>> {
        let Query { sql, params, filter, key, selective, window, since, label, expires, splices } = query;
        let (params, selective) =
            (params.as_ref().map_err(Clone::clone)?, selective.map(Selective::check).transpose()?);
        self.config.limits.check_sql(sql.len() + filter.as_ref().map_or(0, String::len))?;
        self.delivery.check_room(address.connection, address.name.as_deref())?;
        self.config.limits.check_memory(self.memory())?;
        let key = TemplateKey {
            filter: filter.as_deref().map(Into::into),
            key: key.as_deref().map(Into::into),
            ..TemplateKey::of(sql.as_str().into())
        };
        let query = self.queries.find_or_add(session, key.clone(), params, planner)?;
        // Most subscriptions can share their template's text.
        let shared = &self.queries.template(query).sql;
        let sql = if *shared == key.text { shared.clone() } else { key.text };
        let options = Options {
            name: address.name.clone(),
            sql: sql.clone(),
            label: label.as_deref().map(Into::into),
            selective,
            window: *window,
            splices: *splices,
        };
        self.delivery.add(address, mailbox, query, options, since.clone());
        if let Some(time) = *expires {
            self.delivery.expiries.insert(address.id, time);
        }
        Ok(sql)
    }

    pub(crate) fn rebind(&mut self, session: &Session, id: SubscriptionId, params: &Params) -> Result<()> {
        let query = self.queries.rebound(self.delivery.get(id)?.query, params, session)?;
        self.delivery.switch(id, query, true, &self.queries)
    }

    /// Ends a pause. Returns whether the subscription now waits for its query to be refreshed.
    pub(crate) fn resume(&mut self, id: SubscriptionId) -> Result<bool> {
        let query = self.delivery.get(id)?.query;
        self.queries.renew(query);
        let is_stale = self.queries.is_dirty(query);
        if is_stale && self.scheduler.leave_to_readers(query, self.version, self.clock.now()) {
            self.delivery.set_behind(query, true);
        }
        self.delivery.set_paused(id, false).map(|()| is_stale)
    }

    /// Gives a subscription other SQL. It gets an update if its result differs.
    #[cfg(feature = "dispatch")]
    pub(crate) fn replace(
        &mut self,
        session: &Session,
        id: SubscriptionId,
        sql: &str,
        params: &Params,
        planner: &mut Planner<'_>,
    ) -> Result<()> {
        let old = &self.queries.template(self.delivery.get(id)?.query).key;
        let key = TemplateKey { text: sql.into(), ..old.clone() };
        let query = self.queries.find_or_add(session, key.clone(), params, planner)?;
        self.delivery.set_sql(id, key.text)?;
        self.delivery.switch(id, query, false, &self.queries)
    }

    pub(crate) fn set_key(
        &mut self,
        session: &Session,
        id: SubscriptionId,
        key: Option<Arc<[String]>>,
        planner: &mut Planner<'_>,
    ) -> Result<()> {
        let subscription = self.delivery.get(id)?;
        let (old, text) = (subscription.query, subscription.options.sql.clone());
        let params =
            Params::Positional(self.queries.params(old)[..self.queries.plan(old)?.slots.len()].to_vec());
        let filter = self.queries.template(old).key.filter.clone();
        let query = self.queries.find_or_add(
            session,
            TemplateKey { filter, key, ..TemplateKey::of(text) },
            &params,
            planner,
        )?;
        self.delivery.switch(id, query, false, &self.queries)
    }

    /// Adds a listener to the change feed. Returns the number to resume after, if all that it wants can be resumed.
    pub(crate) fn listen(
        &mut self,
        session: &Session,
        capture: &mut Capture,
        connection: ConnectionId,
        mailbox: Arc<Mailbox>,
        name: Option<Arc<str>>,
        what: ChangeFilter,
    ) -> Result<Option<u64>> {
        let Capture { catalog, tracking, feed, .. } = capture;
        self.delivery.check_room(connection, name.as_deref())?;
        tracking.check_format()?;
        what.tables.iter().try_for_each(|table| catalog.require(session, table).map(drop))?;
        let mut past = Vec::new();
        if let Some(after) = what.after {
            check_past(tracking, tracking.leaking(catalog), &what)?;
            let changes = tracking.replay(
                session,
                after,
                |table| what.wants(table),
                self.config.limits.feed_backlog,
            )?;
            past.extend(changes.into_iter().map(Arc::new));
        }
        if !feed.active {
            session.keeping_counters(|| feed.install(session, catalog, tracking, false))?;
        }
        let wanted =
            catalog.tables().filter(|table| table.kind == TableKind::Ordinary && what.wants(&table.name));
        let is_resumable =
            wanted.filter(|table| table.foreign.is_none()).all(|table| tracking.knows(&table.name));
        let start = what.after.or(tracking.position().filter(|_| is_resumable));
        self.delivery.listeners.add(connection, mailbox, name, what, &past, &self.config.limits);
        Ok(start)
    }

    /// Has the writer report its writes to the tables of new templates.
    pub(crate) fn watch_new(&mut self, session: &Session, capture: &mut Capture) -> Result<()> {
        let templates = self.queries.template_count();
        self.queries.watch_new(|needs| {
            session.make_room_for(templates);
            capture.watch_also(session, needs.into_iter())
        })
    }

    /// Whether the writer has triggers that nobody needs any more.
    pub(crate) fn can_tidy(&self, capture: &Capture) -> bool {
        self.queries.has_shrunk || capture.feed.active && self.delivery.listeners.is_empty()
    }

    pub(crate) fn tidy(&mut self, session: &Session, capture: &mut Capture) -> Result<()> {
        if std::mem::take(&mut self.queries.has_shrunk) {
            capture.watch_only(session, self.queries.needs())?;
        }
        if capture.feed.active && self.delivery.listeners.is_empty() {
            capture.stop_feed(session)?;
        }
        Ok(())
    }
}

/// Checks that the log has had every change to the tables that are wanted.
fn check_past<'a>(
    tracking: &Tracking,
    leaking: impl Iterator<Item = (&'a str, &'static str)>,
    what: &ChangeFilter,
) -> Result<()> {
    let unknown = |table: &str, why: &str| {
        Err(Error::new(ErrorCode::HistoryLost, format!("the past of {table} is not known: {why}")))
    };
    if let Some(table) = what.tables.iter().find(|table| !tracking.knows(table)) {
        return unknown(table, "it is not tracked");
    }
    leaking.filter(|(table, _)| what.wants(table)).try_for_each(|(table, why)| unknown(table, why))
}
