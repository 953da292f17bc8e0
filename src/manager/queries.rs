//! Shared evaluations. A *family* is a template with its plan and routing index, and an
//! *evaluation* is one set of parameter values in it, with one result for all its subscribers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ahash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Registry, Workbench};
use crate::capture::{Changes, Need};
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Plan, Template, TemplateKey};
use crate::refresh::{Budget, Context, Dirty, Evaluator, FEW_STEPS, Refreshed};
use crate::route::{QueryId, Router};
use crate::sqlite::{Allowance, Catalog, Session};
use crate::value::{Params, RowId, Value};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Family {
    pub(super) template: Template,
    /// An error while the schema does not fit the query.
    pub(super) router: Result<Router>,
    by_params: HashMap<Arc<[Value]>, QueryId>,
    /// A row that routing passes over can be what makes a query fail, so these hear of every change.
    stalled: HashSet<QueryId>,
    /// The steps that rerunning all its queries takes.
    cost: u64,
}

#[derive(Debug)]
pub(super) struct Evaluation {
    pub(super) family: usize,
    pub(super) params: Arc<[Value]>,
    pub(super) evaluator: Evaluator,
    pub(super) dirty: Dirty,
    queued: bool,
    /// While a reader has it: the flag that stops that reader, and voids its result.
    pub(super) running: Option<Arc<AtomicBool>>,
    /// What was last published. There is none before the first run.
    pub(super) result: Option<Result<Rows>>,
    pub(super) members: SmallVec<[usize; 1]>,
    pub(super) work: Work,
}

/// Totals since an evaluation began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    cost: u64,
    pub(super) reruns: u64,
    pub(super) patches: u64,
    pub(super) time: Duration,
}

impl Family {
    pub(super) fn plan(&self) -> Result<&Arc<Plan>> {
        self.router.as_ref().map(|router| &router.plan).map_err(Clone::clone)
    }
}

impl Evaluation {
    pub(super) fn rows(&self) -> Option<&Rows> {
        self.result.as_ref()?.as_ref().ok()
    }

    fn mark(&mut self, id: QueryId, row: Option<&RowId>, queue: &mut Vec<QueryId>) {
        self.dirty.add(row, self.work.cost);
        if !std::mem::replace(&mut self.queued, true) {
            queue.push(id);
        }
    }

    fn cancel(&self) {
        self.running.iter().for_each(|cancel| cancel.store(true, Relaxed));
    }
}

fn needs(plan: &Plan) -> impl Iterator<Item = Need<'_>> {
    plan.reads.iter().map(|read| Need { table: &read.table, columns: read.columns, values: &read.values })
}

/// Refreshes within `allowance`. A panic, as in an application's collation, fails the query and nothing else.
pub(super) fn evaluate(
    evaluator: &mut Evaluator,
    context: &Context<'_>,
    dirty: &mut Dirty,
    allowance: &Allowance,
    budget: Budget,
    inline: bool,
) -> Option<Refreshed> {
    let refresh = AssertUnwindSafe(|| {
        context.session.meter.within(allowance, || evaluator.refresh(context, dirty, budget, inline))
    });
    catch_unwind(refresh).unwrap_or_else(|_| {
        (*evaluator, *dirty) = Default::default();
        Some(Refreshed {
            result: Err(Error::new(ErrorCode::Internal, "the query panicked")),
            patched: false,
            time: Duration::ZERO,
        })
    })
}

impl Workbench<'_> {
    /// Finds or makes the evaluation of a query. The caller must give it a member.
    pub(super) fn evaluation(&mut self, query: TemplateKey, params: &Params) -> Result<QueryId> {
        let registry = &mut *self.registry;
        let (family, values) = if let Some(&family) =
            registry.by_template.get(&query).filter(|_| !query.text.contains('\0'))
        {
            (family, registry.families[family].plan()?.slots.fill_exactly(params)?)
        } else {
            let (template, lifted) = Template::of(query, self.catalog);
            match registry.by_template.get(&template.key).filter(|_| !template.sql.contains('\0')) {
                Some(&family) => {
                    (family, [registry.families[family].plan()?.slots.fill_exactly(params)?, lifted].concat())
                }
                None => {
                    let plan =
                        Plan::new(&template, self.session, self.catalog, registry.config.always_rerun)?;
                    let values = [plan.slots.fill_exactly(params)?, lifted].concat();
                    self.triggers.watch(self.session, needs(&plan), false)?;
                    (registry.add_family(template, plan), values)
                }
            }
        };
        Ok(registry.evaluation_in(family, values.into()))
    }
}

impl Registry {
    fn add_family(&mut self, template: Template, plan: Plan) -> usize {
        self.by_template.insert(template.key.clone(), self.families.vacant_key());
        let router = Ok(Router::new(plan.into()));
        let family = self.families.insert(Family {
            template,
            router,
            by_params: HashMap::default(),
            stalled: HashSet::default(),
            cost: 0,
        });
        self.index_family(family, true);
        family
    }

    fn index_family(&mut self, family: usize, present: bool) {
        let Ok(plan) = self.families[family].plan() else { return };
        let edit =
            |set: &mut HashSet<usize>| _ = if present { set.insert(family) } else { set.remove(&family) };
        for read in &plan.reads {
            edit(self.by_table.entry(read.table.name.clone()).or_default());
            if self.by_table[&read.table.name].is_empty() {
                self.by_table.remove(&read.table.name);
            }
        }
        if plan.every_commit {
            edit(&mut self.restless);
        }
    }

    pub(super) fn evaluation_in(&mut self, family: usize, params: Arc<[Value]>) -> QueryId {
        let id = self.families[family].by_params.get(&params).copied().unwrap_or_else(|| {
            let id = self.queries.vacant_key() as QueryId;
            self.families[family].by_params.insert(params.clone(), id);
            let (evaluator, dirty, members, work) = Default::default();
            self.queries.insert(Evaluation {
                family,
                params,
                evaluator,
                dirty,
                queued: false,
                running: None,
                result: None,
                members,
                work,
            });
            self.enroll(id);
            id
        });
        if self.clocks.contains(&id) {
            self.mark(id);
        }
        id
    }

    /// Puts a query into its family's present plan, and has it run.
    fn enroll(&mut self, id: QueryId) {
        let query = &self.queries[id as usize];
        if let Ok(router) = &mut self.families[query.family].router {
            router.edit(id, &query.params, true);
            if router.plan.reads_clock(&query.params) {
                self.ring |= self.clocks.insert(id) && self.clocks.len() == 1;
            }
        }
        self.mark(id);
    }

    /// Frees an evaluation that has lost its last member, and its family if that was the last in it.
    pub(super) fn release(&mut self, id: QueryId) {
        let query = self.queries.remove(id as usize);
        query.cancel();
        self.behind.remove(&id);
        self.clocks.remove(&id);
        self.retries.remove(&id);
        let family = &mut self.families[query.family];
        family.cost -= query.work.cost;
        family.stalled.remove(&id);
        family.by_params.remove(&query.params);
        family.router.iter_mut().for_each(|router| router.edit(id, &query.params, false));
        if family.by_params.is_empty() {
            self.index_family(query.family, false);
            self.by_template.remove(&self.families.remove(query.family).template.key);
            self.needs_shrank = true;
        }
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = Need<'_>> {
        self.families.iter().filter_map(|(_, family)| family.plan().ok()).flat_map(|plan| needs(plan))
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_table.keys()
    }

    /// Plans everything anew, and has it all rerun.
    pub(crate) fn replan(&mut self, session: &Session, catalog: &Catalog) {
        (self.by_table, self.restless, self.clocks) = Default::default();
        for slot in self.families.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
            let family = &mut self.families[slot];
            family.router = Plan::new(&family.template, session, catalog, self.config.always_rerun)
                .map(|plan| Router::new(plan.into()));
            self.index_family(slot, true);
        }
        for id in self.query_ids() {
            let query = &mut self.queries[id as usize];
            query.cancel();
            query.evaluator.invalidate();
            self.enroll(id);
        }
    }

    fn query_ids(&self) -> Vec<QueryId> {
        self.queries.iter().map(|(id, _)| id as QueryId).collect()
    }

    fn mark(&mut self, id: QueryId) {
        self.queries[id as usize].mark(id, None, &mut self.dirty);
    }

    /// Has a query looked at again, for what came in while a reader had it.
    pub(super) fn requeue(&mut self, id: QueryId) {
        if !std::mem::replace(&mut self.queries[id as usize].queued, true) {
            self.dirty.push(id);
        }
    }

    /// Marks the queries that a commit may have changed.
    pub(crate) fn route(&mut self, session: &Session, changes: &Changes) {
        self.refresh_started = Some(Instant::now());
        let touched = changes.tables().filter_map(|table| self.by_table.get(table)).flatten();
        let mut slots: SmallVec<[usize; 8]> = touched.chain(&self.restless).copied().collect();
        slots.sort_unstable();
        slots.dedup();
        let mut mark =
            |id: QueryId, row: Option<&RowId>| self.queries[id as usize].mark(id, row, &mut self.dirty);
        for slot in slots {
            let family = &self.families[slot];
            let Ok(router) = &family.router else { continue };
            if router.plan.every_commit {
                family.by_params.values().for_each(|&id| mark(id, None));
                continue;
            }
            family.stalled.iter().for_each(|&id| mark(id, None));
            let steps = family.cost.clamp(FEW_STEPS, FEW_STEPS.max(self.config.slow_steps));
            router.route(
                changes,
                session,
                &Allowance { steps: Some(steps), ..self.config.limits.allowance() },
                &mut mark,
            );
        }
    }

    /// Marks the queries on the clock if `clock` is set, and those whose retry is due.
    pub(crate) fn mark_timed(&mut self, now: Instant, clock: bool) {
        let due = self.retries.iter_mut().filter(|(_, (at, _))| *at <= now).map(|(id, (at, _))| {
            *at = now + LAST_RETRY;
            id
        });
        for &id in due.chain(self.clocks.iter().filter(|_| clock)) {
            self.queries[id as usize].mark(id, None, &mut self.dirty);
        }
    }

    pub(crate) fn has_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Refreshes the marked queries on the writer's connection, and leaves the slow ones to readers.
    /// `version` is the one that the results will be published as.
    pub(crate) fn refresh(&mut self, session: &Session, version: u64) {
        let (budget, limits, allowance) =
            (self.config.budget(), self.config.limits.of_results(), self.config.limits.allowance());
        let mut queue = std::mem::take(&mut self.dirty);
        for id in queue.drain(..) {
            let Some(query) = self.queries.get_mut(id as usize).filter(|query| query.queued) else {
                continue;
            };
            query.queued = false;
            if query.running.is_some() || matches!(query.dirty, Dirty::No) {
                continue;
            }
            let refreshed = match self.families[query.family].plan() {
                Ok(plan) => {
                    let previous = query.result.as_ref().and_then(|result| result.as_ref().ok());
                    let context = Context { session, plan, params: &query.params, limits, previous };
                    let inline = self.has_readers || query.result.is_none();
                    evaluate(&mut query.evaluator, &context, &mut query.dirty, &allowance, budget, inline)
                }
                Err(error) => {
                    query.dirty = Dirty::No;
                    Some(Refreshed { result: Err(error), patched: false, time: Duration::ZERO })
                }
            };
            match refreshed {
                Some(refreshed) => self.stage(id, refreshed),
                None => self.fall_behind(id, version),
            }
        }
        self.dirty = queue;
    }

    pub(super) fn stage(&mut self, id: QueryId, refreshed: Refreshed) {
        let query = &mut self.queries[id as usize];
        let family = &mut self.families[query.family];
        family.cost = family.cost - std::mem::replace(&mut query.work.cost, query.evaluator.cost)
            + query.evaluator.cost;
        if query.result.is_some() {
            let (patches, reruns) = (u64::from(refreshed.patched), u64::from(!refreshed.patched));
            (query.work.patches, query.work.reruns) =
                (query.work.patches + patches, query.work.reruns + reruns);
            (self.totals.patches, self.totals.reruns) =
                (self.totals.patches + patches, self.totals.reruns + reruns);
        }
        query.work.time += refreshed.time;
        self.totals.refresh_time += refreshed.time;
        self.staged.push((id, refreshed.result));
    }

    /// Notes whether a result that is being published is an error, and when to try again.
    pub(super) fn note_health(&mut self, id: QueryId, error: Option<&Error>) {
        let query = &self.queries[id as usize];
        let stalled = &mut self.families[query.family].stalled;
        let Some(error) = error else {
            if matches!(query.result, Some(Err(_))) {
                stalled.remove(&id);
                self.retries.remove(&id);
            }
            return;
        };
        stalled.insert(id);
        self.new_refusals.push(error.code());
        *if error.is_passing() { &mut self.totals.system_errors } else { &mut self.totals.query_errors } += 1;
        let failures = self.retries.remove(&id).map_or(0, |(_, failures)| failures + 1);
        if error.is_passing() {
            tracing::warn!(code = %error.code(), failures, "a refresh failed, and will be retried");
            self.retries.insert(
                id,
                (Instant::now() + LAST_RETRY.min(FIRST_RETRY * (1 << failures.min(10))), failures),
            );
            self.ring = true;
        }
    }

    /// Forgets the results of a transaction that did not commit.
    pub(crate) fn abandon(&mut self) {
        for (id, _) in std::mem::take(&mut self.staged) {
            self.queries[id as usize].evaluator.invalidate();
            self.mark(id);
        }
    }

    /// Stalls every query, because the database cannot be read. They run again after [`Self::replan`].
    pub(crate) fn stall_all(&mut self, error: &Error) {
        self.abandon();
        for id in self.query_ids() {
            let query = &mut self.queries[id as usize];
            query.cancel();
            query.dirty = Dirty::No;
            if query.result.as_ref().is_none_or(|result| result.as_ref().err() != Some(error))
                || self.behind.contains_key(&id)
            {
                self.staged.push((id, Err(error.clone())));
            }
        }
        self.publish(self.version);
    }
}
