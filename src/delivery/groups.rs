//! Keeps a connection's subscriptions on one version while readers refresh some of its queries.
//!
//! A connection with a query that is *behind* gets nothing for now. When a reader starts a batch that
//! has all such queries of it, its other results are noted as they are at the batch's version. When
//! the last of those queries is done, it gets all of them as one group, however many commits have passed.

use super::ids::ConnectionId;
use super::state::{Delivery, PendingGroup};
use crate::delta::Rows;
use crate::error::Result;
use crate::queries::Queries;
use crate::route::QueryId;

pub(crate) type BatchId = u64;

impl Delivery {
    pub(crate) fn set_behind(&mut self, query: QueryId, is_behind: bool) {
        self.audience_mut(query).is_behind = is_behind;
        for place in 0..self.audience(query).len() {
            self.update_waiting(self.audience(query)[place]);
        }
    }

    /// Whether any subscription holds its connection back for this query.
    pub(crate) fn is_awaited(&self, query: QueryId) -> bool {
        self.audience(query).iter().any(|&slot| self.subscriptions[slot].is_waiting)
    }

    /// The connections that wait for a query and are in no batch yet. The one that has waited longest is first.
    pub(crate) fn waiting_for(&self, query: QueryId) -> Vec<ConnectionId> {
        let waiting = self
            .audience(query)
            .iter()
            .map(|&slot| &self.subscriptions[slot])
            .filter(|subscription| subscription.is_waiting);
        let connections = waiting.map(|subscription| &self.connections[subscription.connection]);
        let mut in_line: Vec<_> = connections
            .filter(|connection| connection.pending.is_none())
            .map(|connection| (connection.turn, connection.id))
            .collect();
        in_line.sort_unstable();
        in_line.into_iter().map(|(_, id)| id).collect()
    }

    /// The queries that a connection waits for, some perhaps more than once.
    pub(crate) fn awaited_by(&self, connection: ConnectionId) -> impl Iterator<Item = QueryId> {
        let subscriptions =
            self.connections[self.by_connection[&connection]].slots().map(|slot| &self.subscriptions[slot]);
        subscriptions.filter(|subscription| subscription.is_waiting).map(|subscription| subscription.query)
    }

    /// Notes a connection's results at `version`, apart from those that `batch` is about to work out.
    pub(crate) fn open_group(
        &mut self,
        connection: ConnectionId,
        batch: BatchId,
        version: u64,
        queries: &Queries,
    ) {
        let connection = &mut self.connections[self.by_connection[&connection]];
        let replies = std::mem::take(&mut connection.replies);
        let mut pending =
            PendingGroup { batch, version, results: Vec::new(), missing: Default::default(), replies };
        for subscription in connection.slots().map(|slot| &self.subscriptions[slot]) {
            if subscription.is_waiting {
                pending.missing.insert(subscription.id);
            } else if subscription.backlog.is_some()
                && !subscription.is_paused
                && let Some(result) = queries.result(subscription.query)
            {
                pending.results.push((subscription.id, subscription.query, result.clone()));
            }
        }
        connection.pending = Some(pending.into());
    }

    /// Puts a result of `batch` into the groups that lack it. Without one, those groups are given up.
    pub(crate) fn fill_groups(&mut self, batch: BatchId, query: QueryId, result: Option<&Result<Rows>>) {
        for place in 0..self.audience(query).len() {
            let subscription = &self.subscriptions[self.audience(query)[place]];
            let (id, slot) = (subscription.id, subscription.connection);
            let connection = &mut self.connections[slot];
            let Some(mut pending) =
                connection.pending.take_if(|pending| pending.batch == batch && pending.missing.remove(&id))
            else {
                continue;
            };
            if let Some(result) = result {
                pending.results.push((id, query, result.clone()));
                connection.pending = Some(pending);
            } else {
                connection.replies.splice(..0, pending.replies);
            }
            self.mark_outgoing(slot);
        }
    }
}
