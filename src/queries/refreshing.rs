//! Bringing a query up to date. A new result counts only once it is recorded, after its transaction has committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::job::Job;
use super::state::Queries;
use crate::defer::drop_when_free;
use crate::delta::Rows;
use crate::error::{ErrorCode, Result};
use crate::refresh::{Dirty, News, Pace, Refreshed, Request};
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
        self.tell_parents(id, refreshed.as_ref().and_then(|refreshed| refreshed.result.as_ref().ok()));
        refreshed
    }

    fn evaluate(&mut self, id: QueryId, session: &Session, pace: Pace) -> Option<Refreshed> {
        let (kept, promoted) = (&self.kept_rows(id), &self.promoted_rows(id));
        let (query, limits) = (&mut self.entries[id as usize], &self.config.limits);
        let plan = match self.templates[query.template].plan() {
            Ok(plan) => plan,
            Err(error) => {
                query.dirty = Dirty::No;
                return Some(Refreshed::failed(error));
            }
        };
        let previous = query.result.as_ref().and_then(|result| result.as_ref().ok());
        let request = Request {
            session,
            plan,
            params: &query.params,
            kept,
            promoted,
            costly_steps: self.config.costly_steps(),
            costly: Default::default(),
            limits: limits.of_results(),
            previous,
        };
        let (was_slow, edge) = (
            query.evaluator.is_slow(&query.dirty),
            query.is_focused.then(|| query.evaluator.edge(plan).cloned()),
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
        match query.evaluator.take_news() {
            Some(News::All) => self.refocus(id, FocusChange::EdgeAndLists, session),
            Some(News::Added(lists)) => {
                let router = self.templates[query.template].router.iter_mut();
                router.for_each(|router| {
                    router.refocus(
                        id,
                        Focus { edge: None, lists: &lists },
                        FocusChange::MoreValues,
                        session,
                        &mut self.sieve,
                    )
                });
            }
            None if edge.is_none_or(|edge| edge.as_ref() != query.evaluator.edge(plan)) => {
                self.refocus(id, FocusChange::Edge, session)
            }
            None => {}
        }
        self.promote(id, costly, session);
        refreshed
    }

    /// Has the router pass over the rows that a query's evaluator knows not to matter, and no others.
    fn refocus(&mut self, id: QueryId, change: FocusChange, session: &Session) {
        let query = &mut self.entries[id as usize];
        let Ok(router) = &mut self.templates[query.template].router else { return };
        let is_narrow = !router.plan.routing.lists.is_empty()
            || query.evaluator.edge(&router.plan).is_some() && router.uses_edge(id);
        if std::mem::replace(&mut query.is_focused, is_narrow) || is_narrow {
            router.refocus(id, query.evaluator.focus(&router.plan), change, session, &mut self.sieve);
        }
    }

    /// Lends a query to a reader, unless it has no plan. Meanwhile it hears of all that may come into its focus.
    pub(crate) fn lend(&mut self, id: QueryId, session: &Session) -> Option<Job> {
        let promoted = self.promoted_rows(id);
        let (plan, kept, query) =
            (self.plan(id).ok()?.clone(), self.kept_rows(id), &mut self.entries[id as usize]);
        let job = Job {
            query: id,
            config: self.config.clone(),
            plan,
            params: query.params.clone(),
            kept,
            promoted,
            costly: Vec::new(),
            previous: query.rows().cloned(),
            evaluator: std::mem::take(&mut query.evaluator),
            dirty: std::mem::take(&mut query.dirty),
            cancel: query.job.insert(Arc::default()).clone(),
            outcome: None,
        };
        self.refocus(id, FocusChange::EdgeAndLists, session);
        Some(job)
    }

    /// Whether the job's query is still there. Its number may have gone to another.
    pub(crate) fn is_lender(&self, job: &Job) -> bool {
        let lent = self.entries.get(job.query as usize).and_then(|query| query.job.as_ref());
        lent.is_some_and(|cancel| Arc::ptr_eq(cancel, &job.cancel))
    }

    /// Takes a query back from a reader. Returns what the reader found, unless it was stopped.
    pub(crate) fn take_back(&mut self, job: Job, session: &Session) -> Option<Refreshed> {
        let query = &mut self.entries[job.query as usize];
        query.job = None;
        query.enqueue(job.query, &mut self.marked);
        if job.cancel.load(Relaxed) {
            return None;
        } else if job.outcome.is_none() {
            (query.dirty, query.last_time) = (Dirty::All, None);
        }
        query.evaluator = job.evaluator;
        // Its parents have run it themselves, on the same rows or on newer ones.
        let rows = job
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.result.as_ref().ok())
            .filter(|_| matches!(query.dirty, Dirty::No));
        query.family.iter_mut().for_each(|family| _ = family.tell(rows));
        self.refocus(job.query, FocusChange::EdgeAndLists, session);
        if self.promote(job.query, job.costly, session)
            && self.result(job.query).is_none()
            && self.entry(job.query).evaluator.can_patch()
        {
            // Its first result waits for the slices' first runs, and then comes from a patch.
            self.entries[job.query as usize].touch(job.query, &mut self.marked);
            return None;
        }
        job.outcome
    }

    /// Makes a refresh's result the query's, and returns the one before.
    pub(crate) fn record(
        &mut self,
        id: QueryId,
        mut refreshed: Refreshed,
        memory_elsewhere: usize,
    ) -> Option<Result<Rows>> {
        let query = &mut self.entries[id as usize];
        self.memory -= query.memory;
        query.memory = refreshed.result.as_ref().map_or(0, |rows| rows.memory() + query.evaluator.memory());
        // A query that has had rows may grow past the limit.
        let is_new = query
            .result
            .as_ref()
            .is_none_or(|old| old.as_ref().is_err_and(|error| error.code() == ErrorCode::GlobalLimit));
        if is_new
            && refreshed.result.is_ok()
            && let Err(error) = self.config.limits.check_memory(memory_elsewhere + self.memory + query.memory)
        {
            drop_when_free(std::mem::replace(&mut refreshed.result, Err(error)));
            query.evaluator.invalidate();
            query.memory = 0;
        }
        self.memory += query.memory;
        let template = &mut self.templates[query.template];
        if refreshed.read_clock {
            self.on_clock.insert(id);
        } else if !self.on_clock.is_empty()
            && !template.plan().is_ok_and(|plan| plan.reads_clock(&query.params))
        {
            self.on_clock.remove(&id);
        }
        template.cost = template.cost - query.cost + query.evaluator.cost;
        (query.cost, query.last_time) = (query.evaluator.cost, Some(refreshed.time));
        for work in [&mut query.work, &mut self.totals] {
            work.time += refreshed.time;
            match query.result {
                Some(_) if refreshed.patched => work.patches += 1,
                Some(_) => work.reruns += 1,
                None => {}
            }
        }
        self.first_runs += u64::from(query.result.is_none());
        match (&query.result, &refreshed.result) {
            (_, Err(_)) => _ = (template.stalled.insert(id), self.stalled.insert(query.template)),
            (Some(Err(_)), Ok(_)) if template.stalled.remove(&id) && template.stalled.is_empty() => {
                self.stalled.remove(&query.template);
            }
            (_, Ok(_)) => {}
        }
        query.result.replace(refreshed.result)
    }
}
