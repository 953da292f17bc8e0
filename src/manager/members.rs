//! Connections and their subscriptions: joining, changing and leaving.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;
use smallvec::SmallVec;

use super::delivery::{Debt, Due};
use super::mailbox::{Item, Letter, Mailbox};
use super::{Query, Registry, Shared};
use crate::delta::Selective;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::TemplateKey;
use crate::route::QueryId;
use crate::value::Params;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u64);

        impl From<u64> for $name {
            fn from(number: u64) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u64 {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// livelite's number for a subscription. It is never used again while the database is open.
    SubscriptionId
    /// livelite's number for a connection. It is never used again while the database is open.
    ConnectionId
}

/// A connection that has, or has had, a subscription.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) id: ConnectionId,
    pub(super) mailbox: Arc<Mailbox>,
    /// Its subscriptions by the client's id. One from `Database::subscribe` has none.
    pub(super) named: HashMap<Arc<str>, usize>,
    pub(super) unnamed: Option<usize>,
    /// The group being put together.
    pub(super) letters: Vec<Letter>,
    /// How many of its subscriptions wait for a slow query. While any does, all of them wait.
    pub(super) gates: usize,
    /// The subscriptions with a debt that can be paid as soon as nothing gates them.
    pub(super) owing: Vec<SubscriptionId>,
    /// Replies that have to follow those payments.
    pub(super) after_debts: Vec<Item>,
    pub(super) is_outgoing: bool,
    pub(super) warned: bool,
}

impl Connection {
    pub(super) fn members(&self) -> impl Iterator<Item = usize> {
        self.named.values().copied().chain(self.unnamed)
    }

    pub(super) fn len(&self) -> usize {
        self.named.len() + usize::from(self.unnamed.is_some())
    }
}

/// A subscription.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) id: SubscriptionId,
    pub(super) name: Option<Arc<str>>,
    pub(super) connection: usize,
    pub(super) query: QueryId,
    /// Its place in the query's list of members.
    place: usize,
    /// Set while the subscriber holds something other than its query's result.
    pub(super) debt: Option<Box<Debt>>,
    pub(super) paused: bool,
    /// Whether it is counted in its connection's gates.
    gates: bool,
    pub(super) selective: Option<Selective>,
    pub(super) window: Duration,
    pub(super) sent: Sent,
    pub(super) sql: Arc<str>,
    pub(super) label: Option<Box<str>>,
}

#[derive(Debug, Default)]
pub(super) struct Sent {
    pub(super) changes: u64,
    pub(super) updates: u64,
    pub(super) collapsed: u64,
    pub(super) saved: u64,
    pub(super) latency_nanos: u64,
    pub(super) query_errors: u32,
    pub(super) system_errors: u32,
}

impl Shared {
    pub(super) fn subscribe(
        &self,
        connection: ConnectionId,
        name: Option<Arc<str>>,
        query: Query,
    ) -> Result<SubscriptionId> {
        let Query { sql, params, filter, key, selective, window, since, label } = query;
        let (params, selective) = (params?, selective.map(Selective::check).transpose()?);
        self.limits
            .check_sql(sql.len() + filter.as_ref().map_or(0, String::len))
            .map_err(|error| self.refused(error))?;
        let text = TemplateKey { text: sql.into(), filter: filter.map(Into::into), key: key.map(Into::into) };
        self.work(|bench| {
            let mailbox = self.mailbox(connection, bench.registry)?;
            let connection = bench.registry.admit(connection, mailbox, name.as_deref())?;
            let sql = text.text.clone();
            let query = bench.evaluation(text, &params)?;
            let registry = &mut *bench.registry;
            registry.last_subscription += 1;
            let (id, shared_sql) =
                (SubscriptionId(registry.last_subscription), &registry.family_of(query).template.sql);
            let (sql, label) =
                (if *shared_sql == sql { shared_sql.clone() } else { sql }, label.map(Into::into));
            let (debt, sent) = (
                Some(Box::new(Debt { held: None, since, due: Due::Now, must_answer: false })),
                Sent::default(),
            );
            let member = Member {
                id,
                name: name.clone(),
                connection,
                query,
                place: 0,
                debt,
                paused: false,
                gates: false,
                selective,
                window,
                sent,
                sql,
                label,
            };
            let slot = registry.members.insert(member);
            registry.by_id.insert(id, slot);
            match name {
                Some(name) => drop(registry.connections[connection].named.insert(name, slot)),
                None => registry.connections[connection].unnamed = Some(slot),
            }
            registry.join(slot, query);
            Ok(id)
        })
    }

    pub(super) fn rebind(&self, id: SubscriptionId, params: &Params) -> Result<()> {
        self.work(|bench| {
            let registry = &mut *bench.registry;
            let slot = registry.slot_of(id)?;
            let query = &registry.queries[registry.members[slot].query as usize];
            let mut values = registry.families[query.family].plan()?.slots.fill_exactly(params)?;
            values.extend_from_slice(&query.params[values.len()..]);
            let query = registry.evaluation_in(query.family, values.into());
            registry.switch(slot, query, true);
            Ok(())
        })
    }

    pub(super) fn set_key(&self, id: SubscriptionId, key: Option<Arc<[String]>>) -> Result<()> {
        self.work(|bench| {
            let slot = bench.registry.slot_of(id)?;
            let member = &bench.registry.members[slot];
            let family = bench.registry.family_of(member.query);
            let values = &bench.registry.queries[member.query as usize].params[..family.plan()?.slots.len()];
            let text =
                TemplateKey { text: member.sql.clone(), filter: family.template.key.filter.clone(), key };
            let query = bench.evaluation(text, &Params::Positional(values.to_vec()))?;
            bench.registry.switch(slot, query, false);
            Ok(())
        })
    }

    pub(super) fn disconnect(&self, connection: ConnectionId) -> usize {
        let Some((_, mailbox)) = self.mailboxes.remove(&connection) else { return 0 };
        let mut registry = self.lock();
        registry.listeners.retain(|listener| listener.connection != connection);
        let slot = registry.by_connection.remove(&connection);
        let members: SmallVec<[usize; 1]> =
            slot.iter().flat_map(|&slot| registry.connections[slot].members()).collect();
        members.iter().for_each(|&member| registry.remove(member));
        if let Some(slot) = slot {
            registry.connections.remove(slot);
            registry.send(None);
        }
        mailbox.close();
        members.len()
    }
}

impl Registry {
    pub(super) fn family_of(&self, query: QueryId) -> &super::queries::Family {
        &self.families[self.queries[query as usize].family]
    }

    pub(super) fn slot_of(&self, id: SubscriptionId) -> Result<usize> {
        self.by_id.get(&id).copied().ok_or_else(|| Error::closed("subscription"))
    }

    pub(super) fn named(&self, connection: ConnectionId, name: &str) -> Option<SubscriptionId> {
        Some(self.members[*self.connections[*self.by_connection.get(&connection)?].named.get(name)?].id)
    }

    pub(super) fn count_for(&self, connection: ConnectionId) -> usize {
        self.by_connection.get(&connection).map_or(0, |&slot| self.connections[slot].len())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.members.is_empty() && self.listeners.is_empty()
    }

    /// Checks that the connection may have one more subscription or feed, under this name.
    pub(super) fn check_room(&self, id: ConnectionId, name: Option<&str>) -> Result<()> {
        let limits = &self.config.limits;
        let mut feeds = self.listeners.iter().filter(|listener| listener.connection == id);
        if self.members.len() + self.listeners.len() >= limits.subscriptions {
            Err(Error::new(
                ErrorCode::GlobalLimit,
                format!("there are {} subscriptions already", limits.subscriptions),
            ))
        } else if self.count_for(id) + feeds.clone().count() >= limits.subscriptions_per_connection {
            let most = limits.subscriptions_per_connection;
            Err(Error::new(
                ErrorCode::ConnectionLimit,
                format!("this connection has {most} subscriptions already"),
            ))
        } else if name
            .is_some_and(|name| self.named(id, name).is_some() || feeds.any(|feed| feed.is_named(name)))
        {
            Err(Error::bad_request("this connection has a subscription with that id already"))
        } else {
            Ok(())
        }
    }

    fn admit(&mut self, id: ConnectionId, mailbox: Arc<Mailbox>, name: Option<&str>) -> Result<usize> {
        self.check_room(id, name)?;
        Ok(*self.by_connection.entry(id).or_insert_with(|| {
            let (named, letters, owing, after_debts) = Default::default();
            let connection = Connection {
                id,
                mailbox,
                named,
                unnamed: None,
                letters,
                gates: 0,
                owing,
                after_debts,
                is_outgoing: false,
                warned: false,
            };
            self.connections.insert(connection)
        }))
    }

    fn join(&mut self, slot: usize, query: QueryId) {
        let members = &mut self.queries[query as usize].members;
        (self.members[slot].query, self.members[slot].place) = (query, members.len());
        members.push(slot);
        self.regate(slot);
        self.owe(slot);
    }

    fn leave(&mut self, query: QueryId, place: usize) {
        let members = &mut self.queries[query as usize].members;
        members.swap_remove(place);
        match members.get(place) {
            Some(&moved) => self.members[moved].place = place,
            None if members.is_empty() => self.release(query),
            None => {}
        }
    }

    /// Moves a subscription to another evaluation. It is then owed the difference.
    fn switch(&mut self, slot: usize, query: QueryId, must_answer: bool) {
        let member = &mut self.members[slot];
        let (old, place) = (member.query, member.place);
        let held = self.queries[old as usize].result.clone();
        let debt = member
            .debt
            .get_or_insert_with(|| Box::new(Debt { held, since: None, due: Due::Now, must_answer }));
        (debt.due, debt.must_answer) = (Due::Now, debt.must_answer || must_answer);
        if old == query {
            return self.owe(slot);
        }
        self.leave(old, place);
        self.join(slot, query);
    }

    pub(super) fn set_paused(&mut self, id: SubscriptionId, paused: bool) -> Result<()> {
        let slot = self.slot_of(id)?;
        self.members[slot].paused = paused;
        self.regate(slot);
        self.hurry(slot);
        self.send(None);
        Ok(())
    }

    /// Brings a subscription's part in its connection's gates up to date.
    pub(super) fn regate(&mut self, slot: usize) {
        let member = &self.members[slot];
        self.set_gate(slot, !member.paused && self.behind.contains_key(&member.query));
    }

    fn set_gate(&mut self, slot: usize, gates: bool) {
        let member = &mut self.members[slot];
        if std::mem::replace(&mut member.gates, gates) != gates {
            let connection = member.connection;
            let count = &mut self.connections[connection].gates;
            *count = if gates { *count + 1 } else { *count - 1 };
            self.touch(connection);
        }
    }

    /// Ends a subscription, with a last word if there is an error. Returns whether it was there.
    pub(super) fn end(&mut self, id: SubscriptionId, error: Option<Error>) -> bool {
        let Ok(slot) = self.slot_of(id) else { return false };
        self.dismiss(slot, error);
        self.send(None);
        true
    }

    pub(super) fn dismiss(&mut self, slot: usize, error: Option<Error>) {
        let member = &self.members[slot];
        if let Some(error) = error {
            self.connections[member.connection].mailbox.push(Item::Ended(
                Some(member.id),
                member.name.clone(),
                error.into(),
            ));
        }
        self.remove(slot);
    }

    fn remove(&mut self, slot: usize) {
        self.set_gate(slot, false);
        let member = self.members.remove(slot);
        self.by_id.remove(&member.id);
        if let Some(Due::At(time)) = member.debt.map(|debt| debt.due) {
            self.windows.remove(&(time, member.id));
        }
        let connection = &mut self.connections[member.connection];
        match &member.name {
            Some(name) => drop(connection.named.remove(name)),
            None => {
                connection.unnamed = None;
                connection.mailbox.close();
            }
        }
        self.leave(member.query, member.place);
    }
}
