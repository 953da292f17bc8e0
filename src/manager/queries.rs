//! Shared evaluations. A *family* is a template with its plan and routing index, and an
//! *evaluation* is one set of parameter values in it, with one result for all its subscribers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ahash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Registry, Workbench};
use crate::capture::Need;
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Plan, Template, TemplateKey};
use crate::refresh::{Dirty, Evaluator};
use crate::route::{QueryId, Router};
use crate::sqlite::{Catalog, Session};
use crate::value::{Params, RowId, Value};

#[derive(Debug)]
pub(super) struct Family {
    pub(super) template: Template,
    /// An error while the schema does not fit the query.
    pub(super) router: Result<Router>,
    pub(super) by_params: HashMap<Arc<[Value]>, QueryId>,
    /// A row that routing passes over can be what makes a query fail, so these hear of every change.
    pub(super) stalled: HashSet<QueryId>,
    /// The steps that rerunning all its queries takes.
    pub(super) cost: u64,
}

#[derive(Debug)]
pub(super) struct Evaluation {
    pub(super) family: usize,
    pub(super) params: Arc<[Value]>,
    pub(super) evaluator: Evaluator,
    pub(super) dirty: Dirty,
    pub(super) queued: bool,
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
    pub(super) cost: u64,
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

    pub(super) fn mark(&mut self, id: QueryId, row: Option<&RowId>, queue: &mut Vec<QueryId>) {
        self.dirty.add(row, self.work.cost);
        if !std::mem::replace(&mut self.queued, true) {
            queue.push(id);
        }
    }

    pub(super) fn cancel(&self) {
        self.running.iter().for_each(|cancel| cancel.store(true, Relaxed));
    }
}

fn needs(plan: &Plan) -> impl Iterator<Item = Need<'_>> {
    plan.reads.iter().map(|read| Need { table: &read.table, columns: read.columns, values: &read.values })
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

    pub(super) fn query_ids(&self) -> Vec<QueryId> {
        self.queries.iter().map(|(id, _)| id as QueryId).collect()
    }

    pub(super) fn mark(&mut self, id: QueryId) {
        self.queries[id as usize].mark(id, None, &mut self.dirty);
    }
}
