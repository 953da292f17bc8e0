//! Subscriptions and their connections: adding, changing, finding and removing them.

use std::ops::Bound;
use std::sync::Arc;

use web_time::Instant;

use super::ids::{ConnectionId, SubscriptionId};
use super::mailbox::{Item, Mailbox};
use super::packet::Answer;
use super::state::{Address, Backlog, ConnectionEntry, Delivery, Held, Options, Sent, SubscriptionEntry};
use crate::defer::drop_when_free;
use crate::delta::Selective;
use crate::error::{Error, ErrorCode, Result};
use crate::queries::Queries;
use crate::route::QueryId;

impl Delivery {
    /// Checks that the connection may have one more subscription or feed, under this name.
    pub(crate) fn check_room(&self, connection: ConnectionId, name: Option<&str>) -> Result<()> {
        let (in_all, for_each) = (self.limits.subscriptions, self.limits.subscriptions_per_connection);
        let feeds: Vec<Option<&str>> = self.listeners.names(connection).collect();
        if self.subscriptions.len() + self.listeners.len() >= in_all {
            Err(Error::new(ErrorCode::GlobalLimit, format!("there are {in_all} subscriptions already")))
        } else if self.count_for(connection) + feeds.len() >= for_each {
            Err(Error::new(
                ErrorCode::ConnectionLimit,
                format!("this connection has {for_each} subscriptions already"),
            ))
        } else if name
            .is_some_and(|name| self.find(connection, name).is_some() || feeds.contains(&Some(name)))
        {
            Err(Error::bad_request("this connection has a subscription with that id already"))
        } else {
            Ok(())
        }
    }

    /// `since` is the hash of the rows that the subscriber holds from before.
    pub(crate) fn add(
        &mut self,
        &Address { id, connection, .. }: &Address,
        mailbox: Arc<Mailbox>,
        query: QueryId,
        options: Options,
        since: Option<String>,
    ) {
        let connection = *self
            .by_connection
            .entry(connection)
            .or_insert_with(|| self.connections.insert(ConnectionEntry::new(connection, mailbox)));
        let slot = self.subscriptions.vacant_key();
        match &options.name {
            Some(name) => {
                self.connections[connection].named.insert(name.clone(), slot);
            }
            None => self.connections[connection].unnamed = Some(slot),
        }
        let backlog = Some(Box::new(Backlog {
            held: Held::Nothing(since),
            not_before: None,
            answer: Answer::IfChanged,
            reservation: None,
        }));
        let sent = Sent::default();
        self.subscriptions.insert(SubscriptionEntry {
            id,
            query,
            options,
            is_paused: false,
            sent,
            rebinds: 0,
            connection,
            place: 0,
            backlog,
            is_waiting: false,
        });
        self.by_id.insert(id, slot);
        self.join(slot, query);
    }

    fn join(&mut self, slot: usize, query: QueryId) {
        let slots = &mut self.audience_mut(query).slots;
        slots.push(slot);
        let place = slots.len() - 1;
        (self.subscriptions[slot].query, self.subscriptions[slot].place) = (query, place);
        self.update_waiting(slot);
        self.schedule_backlog(slot);
    }

    fn leave(&mut self, slot: usize) {
        self.set_waiting(slot, false);
        let SubscriptionEntry { query, place, .. } = self.subscriptions[slot];
        let slots = &mut self.audiences[query as usize].slots;
        slots.swap_remove(place);
        match slots.get(place) {
            Some(&moved) => self.subscriptions[moved].place = place,
            None if slots.is_empty() => self.abandoned.push(query),
            None => {}
        }
    }

    /// Moves a subscription to another query. With `must_answer`, it gets an update even if no row differs.
    pub(crate) fn switch(
        &mut self,
        id: SubscriptionId,
        query: QueryId,
        must_answer: bool,
        queries: &Queries,
    ) -> Result<()> {
        let slot = self.slot(id)?;
        let subscription = &mut self.subscriptions[slot];
        let old = subscription.query;
        let backlog =
            subscription.backlog.get_or_insert_with(|| Backlog::holding(queries.result(old).cloned()));
        if must_answer {
            backlog.answer = Answer::Always;
            subscription.rebinds = subscription.rebinds.wrapping_add(1);
        }
        self.end_window(slot);
        if old != query {
            self.leave(slot);
            self.join(slot, query);
        }
        Ok(())
    }

    pub(crate) fn set_paused(&mut self, id: SubscriptionId, is_paused: bool) -> Result<()> {
        let slot = self.slot(id)?;
        self.subscriptions[slot].is_paused = is_paused;
        self.update_waiting(slot);
        self.end_window(slot);
        Ok(())
    }

    pub(crate) fn set_selective(&mut self, id: SubscriptionId, selective: Option<Selective>) -> Result<()> {
        self.slot(id).map(|slot| self.subscriptions[slot].options.selective = selective)
    }

    #[cfg(feature = "dispatch")]
    pub(crate) fn set_sql(&mut self, id: SubscriptionId, sql: Arc<str>) -> Result<()> {
        self.slot(id).map(|slot| self.subscriptions[slot].options.sql = sql)
    }

    pub(crate) fn end_expired(&mut self, now: Instant) {
        while let Some(id) = self.expiries.take_due(now) {
            self.end(id, Some(Error::new(ErrorCode::Unauthorized, "the grant has expired")));
        }
    }

    /// Ends a subscription, with a last word if there is an error. Returns whether it was there.
    pub(crate) fn end(&mut self, id: SubscriptionId, error: Option<Error>) -> bool {
        self.slot(id).map(|slot| self.remove(slot, error)).is_ok()
    }

    pub(super) fn remove(&mut self, slot: usize, error: Option<Error>) {
        self.leave(slot);
        let SubscriptionEntry { id, options, connection, backlog, .. } = self.subscriptions.remove(slot);
        self.by_id.remove(&id);
        self.expiries.remove(id);
        if let Some(end) = backlog.as_ref().and_then(|backlog| backlog.not_before) {
            self.windows.remove(&(end, id));
        }
        if let Some(backlog) = backlog {
            drop_when_free(backlog);
        }
        let connection = &mut self.connections[connection];
        if let Some(error) = error {
            connection.mailbox.push(Item::Ended(Some(id), options.name.clone(), error.into()));
        }
        match options.name {
            Some(name) => {
                connection.named.remove(&name);
            }
            None => {
                connection.unnamed = None;
                connection.mailbox.close();
            }
        }
    }

    /// Ends a connection's feeds, and up to `most` of its subscriptions. Returns how many that were: with fewer than `most`,
    /// the connection is gone.
    pub(crate) fn disconnect(&mut self, id: ConnectionId, most: usize) -> usize {
        self.listeners.remove(id, None);
        let Some(&connection) = self.by_connection.get(&id) else { return 0 };
        let slots: smallvec::SmallVec<[usize; 1]> = self.connections[connection].slots().take(most).collect();
        slots.iter().for_each(|&slot| self.remove(slot, None));
        if slots.len() < most {
            self.by_connection.remove(&id);
            self.connections.remove(connection);
        }
        slots.len()
    }

    pub(crate) fn get(&self, id: SubscriptionId) -> Result<&SubscriptionEntry> {
        self.slot(id).map(|slot| &self.subscriptions[slot])
    }

    /// Looks a subscription up by the id that its client chose.
    pub(crate) fn find(&self, connection: ConnectionId, name: &str) -> Option<SubscriptionId> {
        let slot = self.connections[*self.by_connection.get(&connection)?].named.get(name)?;
        Some(self.subscriptions[*slot].id)
    }

    /// The subscriptions after one, in the order of their ids.
    pub(crate) fn after(&self, id: Option<SubscriptionId>) -> impl Iterator<Item = &SubscriptionEntry> {
        let later = self.by_id.range((id.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        later.map(|(_, &slot)| &self.subscriptions[slot])
    }

    pub(crate) fn connection_of(&self, subscription: &SubscriptionEntry) -> (ConnectionId, &Mailbox) {
        let connection = &self.connections[subscription.connection];
        (connection.id, &connection.mailbox)
    }

    pub(crate) fn len(&self) -> usize {
        self.subscriptions.len()
    }

    pub(crate) fn count_for(&self, connection: ConnectionId) -> usize {
        self.by_connection.get(&connection).map_or(0, |&slot| self.connections[slot].len())
    }

    pub(crate) fn count_of(&self, query: QueryId) -> usize {
        self.audience(query).len()
    }

    pub(crate) fn are_all_paused(&self, query: QueryId) -> bool {
        self.audience(query).iter().all(|&slot| self.subscriptions[slot].is_paused)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.subscriptions.is_empty() && self.listeners.is_empty()
    }
}
