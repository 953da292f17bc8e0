//! Status and metrics.

use std::ops::Bound;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::members::Member;
use super::shared::REFUSALS;
use super::{ConnectionId, Registry, Shared, SubscriptionId};
use crate::delta::Selective;
use crate::error::{Error, ErrorCode};
use crate::plan::Strategy;

/// How a subscription is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It gets its updates as they come.
    Live,
    /// It was paused.
    Paused,
    /// Its subscriber does not keep up, and will get one catch-up.
    Lagging,
    /// Its query fails for now.
    Stalled,
}

impl Status {
    /// The name in the protocol, such as `live`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Paused => "paused",
            Self::Lagging => "lagging",
            Self::Stalled => "stalled",
        }
    }
}

/// One subscription's state and totals. It never holds parameter values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubscriptionInfo {
    /// livelite's id for it.
    pub id: SubscriptionId,
    /// Its client's id for it.
    pub client_id: Option<String>,
    /// Its label.
    pub label: Option<String>,
    /// Its connection.
    pub connection: ConnectionId,
    /// Its query.
    pub sql: String,
    /// The tables that the query reads.
    pub tables: Vec<String>,
    /// How the query is kept up to date.
    pub strategy: Strategy,
    /// Why.
    pub reason: String,
    /// How it is doing.
    pub status: Status,
    /// Why it is stalled.
    pub error: Option<Error>,
    /// The rows in the result.
    pub rows: usize,
    /// The names of the columns that identify a row.
    pub key: Option<Vec<String>>,
    /// The thresholds in force.
    pub selective: Selective,
    /// Its coalescing window.
    pub window: Duration,
    /// The commits that were routed to it, whether or not they changed its result.
    pub changes_received: u64,
    /// The updates put into its mailbox.
    pub updates_sent: u64,
    /// Those of them that gave way to a catch-up.
    pub updates_collapsed: u64,
    /// The unread updates of its connection.
    pub mailbox_fill: usize,
    /// Refreshes that failed because of the query or the data.
    pub query_errors: u64,
    /// Refreshes that failed because of locks or I/O.
    pub system_errors: u64,
    /// From the start of routing a commit to the update being queued.
    pub average_latency: Duration,
    /// The bytes of values that selective updates left out.
    pub bytes_saved: u64,
    /// The subscriptions that share its evaluation, itself included. The next three are theirs together.
    pub shared_by: usize,
    /// Refreshes by a full run, after the first.
    pub reruns: u64,
    /// Refreshes by a patch.
    pub patches: u64,
    /// The time of all runs and patches.
    pub refresh_time: Duration,
}

/// Which subscriptions to list. The default is the first 100 of all.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// # let _live = db.subscribe("SELECT 1", ())?;
/// let mut listing = livelite::Listing::default();
/// listing.status = Some(livelite::Status::Live);
/// let page = db.manager().list(&listing);
/// assert_eq!((page.subscriptions.len(), page.next), (1, None));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// At most this many.
    pub limit: usize,
    /// Only later ones: the `next` of the page before. That subscription need not exist any more.
    pub start_after: Option<SubscriptionId>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those that read this table.
    pub table: Option<String>,
    /// Only those of this connection.
    pub connection: Option<ConnectionId>,
}

impl Default for Listing {
    fn default() -> Self {
        Self { limit: 100, start_after: None, status: None, table: None, connection: None }
    }
}

/// The answer to a [`Listing`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// In the order of their ids.
    pub subscriptions: Vec<SubscriptionInfo>,
    /// Where the next page starts, if there are more.
    pub next: Option<SubscriptionId>,
}

/// Present counts, and totals since the database was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The version last published.
    pub version: u64,
    /// Open connections.
    pub connections: usize,
    /// Subscriptions.
    pub subscriptions: usize,
    /// Those whose result has a key, and so can have selective updates.
    pub keyed_subscriptions: usize,
    /// Those whose query fails for now.
    pub stalled_subscriptions: usize,
    /// Distinct queries.
    pub queries: usize,
    /// Distinct plans.
    pub templates: usize,
    /// Slow queries that wait for a reader or run on one.
    pub slow_queries: usize,
    /// Listeners to the change feed.
    pub listeners: usize,
    /// Unread updates in all mailboxes.
    pub mailbox_fill: usize,
    /// Refreshes by a full run. First runs do not count.
    pub reruns: u64,
    /// Refreshes by a patch.
    pub patches: u64,
    /// The time of all runs and patches.
    pub refresh_time: Duration,
    /// Updates put into mailboxes.
    pub updates_sent: u64,
    /// Those of them that gave way to a catch-up.
    pub updates_collapsed: u64,
    /// How often a connection began to lag. Each time is also logged as a warning.
    pub slow_consumers: u64,
    /// The bytes of values that selective updates left out.
    pub bytes_saved: u64,
    /// Refreshes that failed because of the query or the data.
    pub query_errors: u64,
    /// Refreshes that failed because of locks or I/O.
    pub system_errors: u64,
    /// How often each limit refused something.
    pub refusals: Vec<(ErrorCode, u64)>,
}

impl Shared {
    pub(super) fn metrics(&self) -> Metrics {
        let mailbox_fill = self.mailboxes.iter().map(|mailbox| mailbox.gauge().unread).sum();
        let registry = self.lock();
        let members_where = |test: fn(&super::queries::Evaluation) -> bool| {
            registry
                .queries
                .iter()
                .filter(|(_, query)| test(query))
                .map(|(_, query)| query.members.len())
                .sum()
        };
        Metrics {
            version: registry.version,
            connections: self.mailboxes.len(),
            subscriptions: registry.members.len(),
            keyed_subscriptions: members_where(|query| query.rows().is_some_and(|rows| rows.key().is_some())),
            stalled_subscriptions: members_where(|query| matches!(query.result, Some(Err(_)))),
            queries: registry.queries.len(),
            templates: registry.families.len(),
            slow_queries: registry.behind.len(),
            listeners: registry.listeners.len(),
            refusals: REFUSALS
                .into_iter()
                .zip(self.refusals.iter().map(|count| count.load(Relaxed)))
                .collect(),
            mailbox_fill,
            ..registry.totals.clone()
        }
    }
}

impl Registry {
    fn status(&self, member: &Member) -> Status {
        match self.queries[member.query as usize].result {
            Some(Err(_)) => Status::Stalled,
            _ if member.paused => Status::Paused,
            _ if self.connections[member.connection].mailbox.gauge().lagging => Status::Lagging,
            _ => Status::Live,
        }
    }

    pub(super) fn matching<'a>(&'a self, listing: &'a Listing) -> impl Iterator<Item = &'a Member> {
        let start = listing.start_after.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_id.range((start, Bound::Unbounded)).map(|(_, &slot)| &self.members[slot]).filter(|member| {
            let reads = |table: &String| {
                self.family_of(member.query)
                    .plan()
                    .is_ok_and(|plan| plan.tables.iter().any(|name| name.eq_ignore_ascii_case(table)))
            };
            listing.connection.is_none_or(|connection| self.connections[member.connection].id == connection)
                && listing.table.as_ref().is_none_or(reads)
                && listing.status.is_none_or(|status| self.status(member) == status)
        })
    }

    pub(super) fn list(&self, listing: &Listing) -> Page {
        let mut matching = self.matching(listing);
        let subscriptions: Vec<_> =
            matching.by_ref().take(listing.limit).map(|member| self.info(member)).collect();
        Page { next: matching.next().and(subscriptions.last()).map(|last| last.id), subscriptions }
    }

    pub(super) fn watched_tables(&self) -> Vec<String> {
        let plans = self.families.iter().filter_map(|(_, family)| family.plan().ok());
        let names: std::collections::BTreeSet<&str> =
            plans.flat_map(|plan| &plan.tables).map(AsRef::as_ref).collect();
        names.into_iter().map(Into::into).collect()
    }

    pub(super) fn info(&self, member: &Member) -> SubscriptionInfo {
        let (query, connection, sent) =
            (&self.queries[member.query as usize], &self.connections[member.connection], &member.sent);
        let plan = self.family_of(member.query).plan().map(|plan| plan.explain(&query.params));
        let key = plan.as_ref().ok().and_then(|plan| {
            Some(plan.key.as_ref()?.iter().map(|&column| plan.columns[column].clone()).collect())
        });
        let (tables, strategy, reason) = match plan {
            Ok(plan) => (plan.tables, plan.strategy, plan.reason),
            Err(error) => (Vec::new(), Strategy::Rerun, format!("it cannot be planned: {error}")),
        };
        SubscriptionInfo {
            id: member.id,
            client_id: member.name.as_deref().map(Into::into),
            label: member.label.as_deref().map(Into::into),
            connection: connection.id,
            sql: member.sql.to_string(),
            tables,
            strategy,
            reason,
            status: self.status(member),
            error: query.result.as_ref().and_then(|result| result.as_ref().err().cloned()),
            rows: query.rows().map_or(0, crate::Rows::len),
            key,
            selective: member.selective.unwrap_or(self.config.selective),
            window: member.window,
            changes_received: sent.changes,
            updates_sent: sent.updates,
            updates_collapsed: sent.collapsed,
            mailbox_fill: connection.mailbox.gauge().unread,
            query_errors: sent.query_errors.into(),
            system_errors: sent.system_errors.into(),
            average_latency: Duration::from_nanos(sent.latency_nanos / sent.changes.max(1)),
            bytes_saved: sent.saved,
            shared_by: query.members.len(),
            reruns: query.work.reruns,
            patches: query.work.patches,
            refresh_time: query.work.time,
        }
    }
}
