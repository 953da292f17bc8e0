//! A query that is lent to a reader, with all that refreshing it takes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::HashMap;

use crate::config::Config;
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Plan, Slice};
use crate::refresh::{Dirty, Evaluator, Given, KeptRows, Pace, Place, Refreshed};
use crate::route::QueryId;
use crate::sqlite::{Allowance, Session};
use crate::value::Value;

/// The outcomes of the children that a batch has refreshed so far.
pub(crate) type Found = HashMap<QueryId, Result<Arc<KeptRows>>>;

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) query: QueryId,
    pub(super) config: Arc<Config>,
    pub(super) plan: Result<Arc<Plan>>,
    pub(super) params: Arc<[Value]>,
    pub(super) given: Option<Arc<Given>>,
    /// The children that come before it in its batch. It is not run unless each has had an outcome there.
    pub(super) awaited: Vec<(Place, QueryId)>,
    pub(super) costly: Vec<Slice>,
    pub(super) previous: Option<Rows>,
    pub(super) evaluator: Evaluator,
    pub(super) dirty: Dirty,
    pub(super) cancel: Arc<AtomicBool>,
    pub(super) outcome: Option<Refreshed>,
}

impl Job {
    /// `session` must see the database exactly as it was when the query was lent.
    pub(crate) fn run(&mut self, session: &Session, pace: Pace, found: &Found) {
        let plan = match &self.plan {
            Ok(plan) => plan,
            Err(error) => {
                (self.outcome, self.dirty) = (Some(Refreshed::failed(error.clone())), Dirty::No);
                return;
            }
        };
        while let Some((place, child)) = self.awaited.last() {
            let Some(outcome) = found.get(child) else { return };
            Arc::make_mut(self.given.get_or_insert_default()).insert(place.clone(), outcome.clone());
            self.awaited.pop();
        }
        let request =
            self.config.request(session, plan, &self.params, self.given.as_deref(), self.previous.as_ref());
        let allowance = Allowance { cancel: Some(self.cancel.clone()), ..self.config.limits.allowance() };
        self.outcome =
            self.evaluator.refresh(&request, &mut self.dirty, &allowance, self.config.budget(), pace);
        self.costly = request.costly.into_inner();
    }
}
