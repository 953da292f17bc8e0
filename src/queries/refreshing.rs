//! Bringing a query up to date. A new result counts only once it is recorded, after its transaction has committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::job::Job;
use super::state::Queries;
use crate::refresh::{Dirty, News, Pace, Refreshed};
use crate::route::{Focus, FocusChange, QueryId};
use crate::sqlite::Session;

impl Queries {
    /// Returns nothing without a `pace`, or if the query turns out to be too slow for it. It then stays out of date.
    pub(crate) fn refresh(
        &mut self,
        id: QueryId,
        session: &Session,
        pace: Option<Pace>,
    ) -> Option<Refreshed> {
        let refreshed = pace.and_then(|pace| self.evaluate(id, session, pace));
        self.tell_parents(id, refreshed.as_ref().map(|refreshed| &refreshed.result));
        refreshed
    }

    fn evaluate(&mut self, id: QueryId, session: &Session, pace: Pace) -> Option<Refreshed> {
        let (query, limits) = (&mut self.entries[id as usize], &self.config.limits);
        let plan = match self.templates[query.template].plan() {
            Ok(plan) => plan,
            Err(error) => {
                query.dirty = Dirty::No;
                return Some(Refreshed::failed(error));
            }
        };
        let previous = query.result.as_ref().and_then(|result| result.as_ref().ok());
        let given = query.family.as_ref().map(|family| &*family.given);
        let request = self.config.request(session, plan, &query.params, given, previous);
        let (was_slow, edge) = (
            query.evaluator.is_slow(&query.dirty),
            query.is_focused.then(|| query.evaluator.edge().cloned()),
        );
        let refreshed = query.evaluator.refresh(
            &request,
            &mut query.dirty,
            &limits.allowance(),
            self.config.budget(),
            pace,
        );
        let costly = request.costly.into_inner();
        query.last_time.take_if(|_| refreshed.is_none() && !was_slow);
        let has_moved = edge.is_none_or(|edge| edge.as_ref() != query.evaluator.edge());
        match query.evaluator.take_news() {
            News::All => self.refocus(id, FocusChange::EdgeAndLists, session),
            News::Grown(lists) => {
                if let Ok(router) = &mut self.templates[query.template].router {
                    for growth in lists {
                        let focus = Focus { growth: Some(growth), ..query.evaluator.focus() };
                        router.refocus(
                            id,
                            focus,
                            FocusChange::EdgeAndLists,
                            session,
                            &mut self.template_index,
                        );
                    }
                }
                if has_moved {
                    self.refocus(id, FocusChange::Edge, session);
                }
            }
        }
        self.promote(id, costly, session);
        refreshed
    }

    /// Has the router pass over the rows that a query's evaluator knows not to matter, and no others.
    fn refocus(&mut self, id: QueryId, change: FocusChange, session: &Session) {
        let query = &mut self.entries[id as usize];
        let Ok(router) = &mut self.templates[query.template].router else { return };
        let is_narrow =
            !router.plan.routing.lists.is_empty() || query.evaluator.edge().is_some() && router.uses_edge(id);
        if std::mem::replace(&mut query.is_focused, is_narrow) || is_narrow {
            router.refocus(id, query.evaluator.focus(), change, session, &mut self.template_index);
        }
    }

    /// Lends a query to a reader, after the children that it awaits. Meanwhile it hears of all that may come into its focus.
    pub(crate) fn lend(&mut self, id: QueryId, session: &Session) -> Job {
        let awaited = self.awaited_children(id).map(|(place, child)| (place.clone(), child)).collect();
        let (plan, query) = (self.plan(id).cloned(), &mut self.entries[id as usize]);
        let job = Job {
            query: id,
            config: self.config.clone(),
            plan,
            params: query.params.clone(),
            given: query.family.as_ref().map(|family| family.given.clone()),
            awaited,
            costly: Vec::new(),
            previous: query.rows().cloned(),
            evaluator: std::mem::take(&mut query.evaluator),
            dirty: std::mem::take(&mut query.dirty),
            cancel: query.job.insert(Arc::default()).clone(),
            outcome: None,
        };
        self.refocus(id, FocusChange::EdgeAndLists, session);
        job
    }

    /// Whether the job's query is still there. Its number may have gone to another.
    pub(crate) fn is_lender(&self, job: &Job) -> bool {
        let lent = self.entries.get(job.query as usize).and_then(|query| query.job.as_ref());
        lent.is_some_and(|cancel| Arc::ptr_eq(cancel, &job.cancel))
    }

    /// Takes a query back from a reader. Returns what the reader found, unless it was stopped.
    pub(crate) fn take_back(&mut self, job: Job, session: &Session) -> Option<Refreshed> {
        let (id, query) = (job.query, &mut self.entries[job.query as usize]);
        query.job = None;
        query.enqueue(id, &mut self.marked);
        if job.cancel.load(Relaxed) {
            self.tell_parents(id, None);
            return None;
        }
        query.dirty.absorb(job.dirty, query.cost);
        query.last_time.take_if(|_| job.outcome.is_none() && job.awaited.is_empty());
        query.evaluator = job.evaluator;
        self.refocus(id, FocusChange::EdgeAndLists, session);
        let has_promoted = self.promote(id, job.costly, session);
        // A first result waits for the first runs of its slices, so that the first write finds them ready.
        let outcome = job
            .outcome
            .filter(|_| !has_promoted || self.result(id).is_some() || !self.entry(id).evaluator.can_patch());
        if outcome.is_none() {
            self.entries[id as usize].touch(id, &mut self.marked);
        }
        self.tell_parents(id, outcome.as_ref().map(|refreshed| &refreshed.result));
        outcome
    }
}
