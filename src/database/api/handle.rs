//! Control of one subscription.

use std::sync::Arc;

use crate::database::reading::access::Wait;
use crate::database::shared::Shared;
use crate::delivery::{Address, ConnectionId, SubscriptionId};
use crate::delta::Selective;
use crate::engine::{Engine, Query, SubscriptionInfo};
use crate::error::Result;
use crate::value::{IntoParams, Params};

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
    /// It is here so that parameters can be checked without the engine.
    sql: Arc<str>,
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text says how all of them fail")]
impl SubscriptionHandle {
    pub(super) fn get(shared: &Arc<Shared>, engine: &Engine, id: SubscriptionId) -> Option<Self> {
        Some(Self { shared: shared.clone(), id, sql: engine.delivery.get(id).ok()?.options.sql.clone() })
    }

    pub(super) fn subscribe(
        shared: &Arc<Shared>,
        connection: ConnectionId,
        name: Option<Arc<str>>,
        query: Query,
        wait: Wait,
    ) -> Result<Self> {
        let id = shared.connections.new_subscription_id();
        let sql = shared.subscribe(Address { id, connection, name }, query, wait)?;
        Ok(Self { shared: shared.clone(), id, sql })
    }

    pub(super) fn find(shared: &Arc<Shared>, connection: ConnectionId, name: &str) -> Option<Self> {
        let engine = shared.engine_in_turn().ok()?;
        Self::get(shared, &engine, engine.delivery.find(connection, name)?)
    }

    /// livelite's id for the subscription.
    pub fn id(&self) -> SubscriptionId {
        self.id
    }

    /// Changes the parameters. One delta follows, even if no row differs, or a stall if the run
    /// fails. Parameters that do not fit are an error, and change nothing.
    pub fn rebind(&self, params: impl IntoParams) -> Result<()> {
        self.rebind_within(params.into_params()?, Wait::Briefly)
    }

    pub(crate) fn rebind_within(&self, params: Params, wait: Wait) -> Result<()> {
        self.shared.rebind(self.id, &self.sql, params, wait)
    }

    /// Holds updates back. A query whose subscribers are all paused is not refreshed.
    pub fn pause(&self) -> Result<()> {
        self.shared.engine_in_turn()?.delivery.set_paused(self.id, true)
    }

    /// Ends a pause. One catch-up follows if the result has changed.
    pub fn resume(&self) -> Result<()> {
        if self.shared.engine_in_turn()?.resume(self.id)? {
            // If this cannot be done now, as inside a write, a worker refreshes the query.
            _ = self.shared.request_within(Wait::Briefly, |_, _| Ok(()));
        }
        Ok(())
    }

    /// The thresholds in force: its own, or else the database's.
    pub fn selective(&self) -> Result<Selective> {
        Ok(self.info()?.selective)
    }

    /// Gives it thresholds of its own, or with `None` the database's.
    pub fn set_selective(&self, selective: Option<Selective>) -> Result<()> {
        self.shared
            .engine_in_turn()?
            .delivery
            .set_selective(self.id, selective.map(Selective::check).transpose()?)
    }

    /// The names of the columns that identify a row, where any are proven or declared.
    pub fn key(&self) -> Result<Option<Vec<String>>> {
        Ok(self.info()?.key)
    }

    /// Declares a key, or with `None` goes back to the proven one. A snapshot follows if that changes the key.
    pub fn set_key(&self, columns: Option<&[&str]>) -> Result<()> {
        self.shared.wait_for_postponed()?;
        let key = columns.map(|columns| columns.iter().map(|&name| name.into()).collect());
        self.shared.request_with_plan(Wait::Forever, |session, engine, planner| {
            engine.set_key(session, self.id, Option::clone(&key), planner)
        })
    }

    /// Its status and totals.
    pub fn info(&self) -> Result<SubscriptionInfo> {
        let engine = self.shared.engine_in_turn()?;
        Ok(engine.info(engine.delivery.get(self.id)?))
    }

    /// Ends the subscription. Updates that are already queued can still be read. Returns whether it was still there.
    pub fn unsubscribe(&self) -> bool {
        self.shared.engine_in_turn().is_ok_and(|mut engine| engine.delivery.end(self.id, None))
    }

    /// Gives it other SQL, or ends it with the error.
    #[cfg(feature = "dispatch")]
    pub(crate) fn replace(&self, statement: Result<(String, Params)>) {
        let replaced = statement.and_then(|(sql, params)| {
            self.shared.request_with_plan(Wait::Forever, |session, engine, planner| {
                engine.replace(session, self.id, &sql, &params, planner)
            })
        });
        if let (Err(error), Ok(mut engine)) = (replaced, self.shared.engine_in_turn()) {
            engine.delivery.end(self.id, Some(error));
        }
    }

    /// As `unsubscribe`, but without waiting for a commit under way.
    pub(crate) fn end_without_waiting(&self) {
        self.shared.end_without_waiting(super::connections::Dropped::Subscription(self.id));
    }
}

impl std::fmt::Debug for SubscriptionHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SubscriptionHandle").field(&self.id).finish()
    }
}
