//! What is kept for each template and each query.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ahash::{HashMap, HashSet};
use slab::Slab;

use super::family::Family;
use crate::config::Config;
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Child, Plan, Slice, Template, TemplateKey};
use crate::refresh::{Dirty, Evaluator, STEPS_PER_ASK};
use crate::route::{QueryId, Router, TemplateIndex};
use crate::sqlite::Catalog;
use crate::value::Value;

#[derive(Debug, Default)]
pub(crate) struct Queries {
    pub(super) config: Arc<Config>,
    /// The schema that the plans were made for.
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) totals: Work,
    pub(crate) first_runs: u64,
    pub(crate) promotions: u64,
    /// The bytes of all results and their state.
    pub(crate) memory: usize,

    pub(super) templates: Slab<TemplateEntry>,
    pub(super) by_key: HashMap<TemplateKey, usize>,
    /// The templates that read each table, and those that any commit may change.
    pub(super) by_table: HashMap<Arc<str>, Readers>,
    pub(super) on_every_commit: HashSet<usize>,
    pub(super) template_index: TemplateIndex,
    /// By table, the queries that hear of every change. Routing may pass over the very row that makes a query fail, or
    /// that the user's own SQL has taken where a child has taken another.
    pub(super) unrouted: HashMap<Arc<str>, HashSet<QueryId>>,
    /// The templates whose tables may have no triggers yet.
    pub(super) unwatched: Vec<usize>,
    /// A template is gone, and with it perhaps the need for some triggers.
    pub(crate) has_shrunk: bool,

    pub(super) entries: Slab<QueryEntry>,
    /// The queries that have been marked since they were last looked at.
    pub(super) marked: Vec<QueryId>,
    pub(super) on_clock: HashSet<QueryId>,
    /// Children that may have lost their last parent.
    pub(crate) orphans: Vec<QueryId>,
}

#[derive(Debug, Default)]
pub(super) struct Readers {
    pub(super) templates: HashSet<usize>,
    /// The columns whose values they need, once somebody has asked.
    pub(super) columns: OnceCell<Arc<[usize]>>,
}

#[derive(Debug)]
pub(super) struct TemplateEntry {
    pub(super) template: Arc<Template>,
    /// An error while the schema does not fit the query.
    pub(super) router: Result<Router>,
    pub(super) by_params: HashMap<Arc<[Value]>, QueryId>,
    /// By branch, the plan of its promoted slices, if it can have any.
    pub(super) slices: HashMap<u8, Option<Child>>,
    /// The steps that rerunning all its queries takes.
    pub(super) cost: u64,
}

#[derive(Debug, Default)]
pub(super) struct QueryEntry {
    pub(super) template: usize,
    pub(super) params: Arc<[Value]>,
    pub(super) evaluator: Evaluator,
    pub(super) dirty: Dirty,
    pub(super) family: Option<Box<Family>>,
    /// Whether the router has it filed by an edge or by what it has looked up.
    pub(super) is_focused: bool,
    pub(super) is_marked: bool,
    pub(super) is_unrouted: bool,
    /// Whether the memory limit has refused its rows. It then hears of nothing until it is retried.
    pub(super) is_refused: bool,
    /// While a reader has it: the flag that stops that reader, and voids its result.
    pub(super) job: Option<Arc<AtomicBool>>,
    /// What was last published. There is none before the first run.
    pub(super) result: Option<Result<Rows>>,
    /// The steps of its last full run.
    pub(super) cost: u64,
    /// The time of its last refresh, if that is known.
    pub(super) last_time: Option<Duration>,
    pub(super) work: Work,
    /// Its part of [`Queries::memory`].
    pub(super) memory: usize,
}

/// Totals of refreshes. A first run counts only in the time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    pub(crate) reruns: u64,
    pub(crate) patches: u64,
    pub(crate) time: Duration,
}

impl TemplateEntry {
    pub(super) fn plan(&self) -> Result<&Arc<Plan>> {
        self.router.as_ref().map(|router| &router.plan).map_err(Clone::clone)
    }
}

impl QueryEntry {
    pub(super) fn rows(&self) -> Option<&Rows> {
        self.result.as_ref()?.as_ref().ok()
    }

    /// Notes that one slice, or else everything, is out of date.
    pub(super) fn mark(&mut self, id: QueryId, slice: Option<&Slice>, marked: &mut Vec<QueryId>) {
        if !self.is_refused {
            self.dirty.add(slice, self.cost);
            self.enqueue(id, marked);
        }
    }

    /// Has it look at its kept relations. Where it cannot be patched, that is a rerun.
    pub(super) fn touch(&mut self, id: QueryId, marked: &mut Vec<QueryId>) {
        if !self.is_refused {
            self.dirty.touch();
            self.enqueue(id, marked);
        }
    }

    pub(super) fn height(&self) -> u32 {
        self.family.as_ref().map_or(0, |family| family.height)
    }

    pub(super) fn enqueue(&mut self, id: QueryId, marked: &mut Vec<QueryId>) {
        if !std::mem::replace(&mut self.is_marked, true) {
            marked.push(id);
        }
    }

    pub(super) fn cancel_job(&self) {
        if let Some(cancel) = &self.job {
            cancel.store(true, Relaxed);
        }
    }
}

impl Queries {
    pub(crate) fn new(config: Arc<Config>) -> Self {
        Self { config, ..Self::default() }
    }

    pub(super) fn entry(&self, id: QueryId) -> &QueryEntry {
        &self.entries[id as usize]
    }

    /// Has a query rerun.
    pub(crate) fn mark(&mut self, id: QueryId) {
        self.entries[id as usize].mark(id, None, &mut self.marked);
    }

    /// Has a query rerun, even one that has been refused.
    pub(crate) fn retry(&mut self, id: QueryId) {
        self.entries[id as usize].is_refused = false;
        self.mark(id);
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = QueryId> {
        self.entries.iter().map(|(id, _)| id as QueryId)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn template_count(&self) -> usize {
        self.templates.len()
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.templates.iter().filter_map(|(_, template)| template.plan().ok())
    }

    pub(crate) fn template(&self, id: QueryId) -> &Template {
        &self.templates[self.entry(id).template].template
    }

    pub(crate) fn plan(&self, id: QueryId) -> Result<&Arc<Plan>> {
        self.templates[self.entry(id).template].plan()
    }

    pub(crate) fn params(&self, id: QueryId) -> &[Value] {
        &self.entry(id).params
    }

    pub(crate) fn result(&self, id: QueryId) -> Option<&Result<Rows>> {
        self.entry(id).result.as_ref()
    }

    /// It is more than that of any of its children.
    pub(crate) fn height(&self, id: QueryId) -> u32 {
        self.entry(id).height()
    }

    pub(crate) fn work(&self, id: QueryId) -> Work {
        self.entry(id).work
    }

    pub(crate) fn is_dirty(&self, id: QueryId) -> bool {
        !matches!(self.entry(id).dirty, Dirty::No)
    }

    /// Whether its last outcome may lack a commit.
    pub(super) fn is_behind(&self, id: QueryId) -> bool {
        self.is_dirty(id) || self.is_on_reader(id)
    }

    /// Whether its next refresh is known not to fit the budget.
    pub(crate) fn is_slow(&self, id: QueryId) -> bool {
        self.entry(id).evaluator.is_slow(&self.entry(id).dirty)
    }

    pub(crate) fn expected_steps(&self, id: QueryId) -> u64 {
        let query = self.entry(id);
        match &query.dirty {
            Dirty::Some(slices) if query.evaluator.can_patch() => slices.len() as u64 * STEPS_PER_ASK,
            // A first run is taken to be like those of the template's other queries.
            _ if query.result.is_none() => {
                self.templates[query.template].cost / self.templates[query.template].by_params.len() as u64
            }
            _ => query.cost.saturating_add(STEPS_PER_ASK),
        }
    }

    /// A slow query that has not finished a slow refresh may take any time.
    pub(crate) fn expected_time(&self, id: QueryId) -> Duration {
        self.entry(id).last_time.unwrap_or(Duration::MAX)
    }

    pub(crate) fn is_on_reader(&self, id: QueryId) -> bool {
        self.entry(id).job.is_some()
    }
}
