//! Control of one subscription.

use std::sync::Arc;

use crate::database::shared::Shared;
use crate::delivery::{ConnectionId, SubscriptionId};
use crate::delta::Selective;
use crate::engine::{Query, SubscriptionInfo};
use crate::error::Result;
use crate::value::IntoParams;

/// Controls a subscription. It does not own it: dropping the handle ends nothing.
///
/// Every method fails with `closed` once the subscription has ended.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// let mut subscriber = db.connect();
/// let page = subscriber.subscribe("page", livelite::Query::new("SELECT ?").params([1]))?;
/// page.rebind([2])?;
/// assert_eq!(page.info()?.updates_sent, 2);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone)]
pub struct SubscriptionHandle {
    shared: Arc<Shared>,
    id: SubscriptionId,
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text says how all of them fail")]
impl SubscriptionHandle {
    pub(super) fn new(shared: &Arc<Shared>, id: SubscriptionId) -> Self {
        Self { shared: shared.clone(), id }
    }

    pub(super) fn subscribe(
        shared: &Arc<Shared>,
        connection: ConnectionId,
        name: Option<Arc<str>>,
        query: Query,
    ) -> Result<Self> {
        let id = shared.request_with_plan(|session, engine, planner| {
            engine.subscribe(session, connection, shared.mailbox(connection)?, name.clone(), &query, planner)
        })?;
        Ok(Self::new(shared, id))
    }

    pub(super) fn find(shared: &Arc<Shared>, connection: ConnectionId, name: &str) -> Option<Self> {
        shared.engine().ok()?.delivery.find(connection, name).map(|id| Self::new(shared, id))
    }

    /// livelite's id for the subscription.
    pub fn id(&self) -> SubscriptionId {
        self.id
    }

    /// Changes the parameters. One delta follows, even if no row differs, or a stall if the run
    /// fails. Parameters that do not fit are an error, and change nothing.
    pub fn rebind(&self, params: impl IntoParams) -> Result<()> {
        let params = params.into_params()?;
        self.shared.request(|session, engine| engine.rebind(session, self.id, &params))
    }

    /// Holds updates back. A query whose subscribers are all paused is not refreshed.
    pub fn pause(&self) -> Result<()> {
        self.shared.engine()?.delivery.set_paused(self.id, true)
    }

    /// Ends a pause. One catch-up follows if the result has changed.
    pub fn resume(&self) -> Result<()> {
        if self.shared.engine()?.resume(self.id)? {
            // If this cannot be done now, as inside a write, a worker refreshes the query.
            _ = self.shared.request(|_, _| Ok(()));
        }
        Ok(())
    }

    /// The thresholds in force: its own, or else the database's.
    pub fn selective(&self) -> Result<Selective> {
        Ok(self.info()?.selective)
    }

    /// Gives it thresholds of its own, or with `None` the database's.
    pub fn set_selective(&self, selective: Option<Selective>) -> Result<()> {
        self.shared.engine()?.delivery.set_selective(self.id, selective.map(Selective::check).transpose()?)
    }

    /// The names of the columns that identify a row, where any are proven or declared.
    pub fn key(&self) -> Result<Option<Vec<String>>> {
        Ok(self.info()?.key)
    }

    /// Declares a key, or with `None` goes back to the proven one. A snapshot follows if that changes the key.
    pub fn set_key(&self, columns: Option<&[&str]>) -> Result<()> {
        let key = columns.map(|columns| columns.iter().map(|&name| name.into()).collect());
        self.shared.request_with_plan(|session, engine, planner| {
            engine.set_key(session, self.id, Option::clone(&key), planner)
        })
    }

    /// Its status and totals.
    pub fn info(&self) -> Result<SubscriptionInfo> {
        let engine = self.shared.engine()?;
        Ok(engine.info(engine.delivery.get(self.id)?))
    }

    /// Ends the subscription. Updates that are already queued can still be read. Returns whether it was still there.
    pub fn unsubscribe(&self) -> bool {
        self.shared.engine().is_ok_and(|mut engine| engine.delivery.end(self.id, None))
    }

    /// Gives it other SQL, or ends it with the error.
    #[cfg(feature = "dispatch")]
    pub(crate) fn replace(&self, statement: Result<(String, crate::Params)>) {
        let replaced = statement.and_then(|(sql, params)| {
            self.shared.request_with_plan(|session, engine, planner| {
                engine.replace(session, self.id, &sql, &params, planner)
            })
        });
        if let (Err(error), Ok(mut engine)) = (replaced, self.shared.engine()) {
            engine.delivery.end(self.id, Some(error));
        }
    }

    /// As `unsubscribe`, but without waiting for a commit under way.
    #[cfg(feature = "postgres")]
    pub(crate) fn end_without_waiting(&self) {
        self.shared.end_without_waiting(super::connections::Dropped::Subscription(self.id));
    }
}

impl std::fmt::Debug for SubscriptionHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SubscriptionHandle").field(&self.id).finish()
    }
}
