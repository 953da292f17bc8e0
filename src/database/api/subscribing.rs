//! Subscribing and rebinding: at once if the engine can be had, and otherwise [postponed](super::postponed).

use std::sync::Arc;

use crate::database::engine_lock::EngineGuard;
use crate::database::reading::access::Wait;
use crate::database::shared::Shared;
use crate::delivery::{Address, Item, SubscriptionId};
use crate::engine::Query;
use crate::error::{ErrorCode, Result};
use crate::value::{Params, Slots};

impl Shared {
    /// Returns the text of the query, as the engine holds it.
    pub(super) fn subscribe(
        self: &Arc<Self>,
        address: Address,
        query: Query,
        wait: Wait,
    ) -> Result<Arc<str>> {
        match self.unless_busy(wait, || self.subscribe_now(&address, &query, wait)) {
            Some(outcome) => outcome,
            None if query.params.as_ref().is_ok_and(|params| self.is_valid(&query.sql, params)) => {
                let (shared, mailbox) = (self.clone(), self.mailbox(address.connection)?);
                let sql = query.sql.as_str().into();
                self.postpone(move || {
                    let Err(error) = shared.subscribe_now(&address, &query, Wait::Forever) else { return };
                    mailbox.push(Item::Ended(Some(address.id), address.name.clone(), error.into()));
                    if address.name.is_none() {
                        mailbox.close();
                    }
                });
                Ok(sql)
            }
            None => self.subscribe_now(&address, &query, Wait::Forever),
        }
    }

    fn subscribe_now(&self, address: &Address, query: &Query, wait: Wait) -> Result<Arc<str>> {
        self.request_with_plan(wait, |session, engine, planner| {
            engine.subscribe(session, address, self.mailbox(address.connection)?, query, planner)
        })
    }

    pub(super) fn rebind(
        self: &Arc<Self>,
        id: SubscriptionId,
        sql: &str,
        params: Params,
        wait: Wait,
    ) -> Result<()> {
        match self.unless_busy(wait, || self.rebind_now(id, &params, wait)) {
            Some(outcome) => outcome,
            None if self.is_valid(sql, &params) => {
                let shared = self.clone();
                self.postpone(move || {
                    if let Err(error) = shared.rebind_now(id, &params, Wait::Forever)
                        && let Ok(mut engine) = shared.engine()
                    {
                        let version = engine.version;
                        engine.delivery.complain(id, error, version);
                    }
                });
                Ok(())
            }
            None => self.wait_for_postponed().and_then(|()| self.rebind_now(id, &params, Wait::Forever)),
        }
    }

    fn rebind_now(&self, id: SubscriptionId, params: &Params, wait: Wait) -> Result<()> {
        self.request_within(wait, |session, engine| engine.rebind(session, id, params))
    }

    /// The outcome of `attempt`. None if it has given up waiting, or would overtake a postponed request.
    fn unless_busy<T>(&self, wait: Wait, attempt: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
        if wait == Wait::Forever {
            return Some(attempt());
        } else if self.connections.postponed.is_busy() {
            return None;
        }
        Some(attempt())
            .filter(|outcome| !outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::Busy))
    }

    /// Whether a reader accepts the query. The writer names the error of any other.
    fn is_valid(&self, sql: &str, params: &Params) -> bool {
        let check =
            |session: &crate::sqlite::Session| Slots::of(&session.prepare_query(sql)?).fill_exactly(params);
        self.config.limits.check_sql(sql.len()).is_ok() && self.read(check).is_ok()
    }

    fn postpone(self: &Arc<Self>, request: impl FnOnce() + Send + 'static) {
        let run: fn(&Arc<Self>) = |shared| shared.connections.postponed.run();
        if self.connections.postponed.push(Box::new(request)) && self.spawn(run).is_err() {
            run(self);
        }
    }

    /// A thread that has the writer does not wait, since the requests may need the writer.
    pub(super) fn wait_for_postponed(&self) -> Result<()> {
        self.check_not_refreshing()?;
        if !self.writing.holder.is_this_thread() {
            self.connections.postponed.wait();
        }
        Ok(())
    }

    /// The engine, with every subscription that has been asked for.
    pub(super) fn engine_in_turn(&self) -> Result<EngineGuard<'_>> {
        self.wait_for_postponed()?;
        self.engine()
    }
}
