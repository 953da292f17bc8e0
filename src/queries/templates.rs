//! Adding, planning and freeing templates and their queries.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::state::{Queries, QueryEntry, TemplateEntry};
use crate::capture::{Need, SchemaChange, Watched};
use crate::defer::drop_when_free;
use crate::error::Result;
use crate::plan::{Plan, Read, Template, TemplateKey};
use crate::refresh::LARGE_STATE;
use crate::route::{QueryId, Router};
use crate::sqlite::{Catalog, ColumnSet, Redefined, Session};
use crate::value::{Params, Value};

/// Gives the plan of a template that no query has yet, for a schema.
pub(crate) type Planner<'a> = dyn FnMut(&Arc<Template>, &Arc<Catalog>) -> Result<Arc<Plan>> + 'a;

fn needs(plan: &Plan) -> impl Iterator<Item = Need<'_>> {
    plan.routing.reads.iter().map(|read| Need {
        table: &read.table,
        columns: read.columns,
        values: &read.values,
    })
}

fn depends_on(plan: &Plan, names: &Redefined) -> bool {
    plan.every_commit
        || plan.tables.iter().any(|table| names.has(table))
        || plan.routing.reads.iter().any(|read| names.has(&read.table.name))
        || names.occurs_in(&plan.sql)
}

impl Queries {
    /// Finds or makes a query. The caller must give it a subscription.
    pub(crate) fn find_or_add(
        &mut self,
        session: &Session,
        key: TemplateKey,
        params: &Params,
        planner: &mut Planner<'_>,
    ) -> Result<QueryId> {
        // In a key, a NUL stands for a lifted literal. In the user's text, it is an error that planning reports.
        let has_nul = key.text.contains('\0');
        let known = |key: &TemplateKey| self.by_key.get(key).copied().filter(|_| !has_nul);
        let values_for = |plan: &Plan, lifted: Vec<Value>| {
            plan.slots.fill_exactly(params).map(|own| [own, lifted].concat())
        };
        if let Some(slot) = known(&key) {
            let values = values_for(self.templates[slot].plan()?, Vec::new())?;
            return Ok(self.instance(slot, values.into(), session));
        }
        let (template, lifted) = Template::of(key, &self.catalog);
        if let Some(slot) = known(&template.key) {
            let values = values_for(self.templates[slot].plan()?, lifted)?;
            return Ok(self.instance(slot, values.into(), session));
        }
        let template = Arc::new(template);
        let plan = planner(&template, &self.catalog)?;
        let values = values_for(&plan, lifted)?;
        let slot = self.find_or_add_template(&template, &plan, session);
        Ok(self.instance(slot, values.into(), session))
    }

    /// Finds or makes the query with the same template, and these parameters.
    pub(crate) fn rebound(&mut self, id: QueryId, params: &Params, session: &Session) -> Result<QueryId> {
        let mut values = self.plan(id)?.slots.fill_exactly(params)?;
        let lifted = &self.params(id)[values.len()..];
        values.extend_from_slice(lifted);
        Ok(self.instance(self.entry(id).template, values.into(), session))
    }

    /// `plan` must be one for the present schema.
    pub(super) fn find_or_add_template(
        &mut self,
        template: &Arc<Template>,
        plan: &Arc<Plan>,
        session: &Session,
    ) -> usize {
        let slot = *self.by_key.entry(template.key.clone()).or_insert(self.templates.vacant_key());
        if self.templates.get(slot).is_some_and(|known| known.router.is_ok()) {
            return slot;
        }
        let router = Ok(Router::new(plan.clone(), slot, session, &mut self.template_index));
        if let Some(known) = self.templates.get_mut(slot) {
            known.router = router;
            let queries: Vec<QueryId> = known.by_params.values().copied().collect();
            queries.into_iter().for_each(|id| self.enroll(id, session));
        } else {
            let (template, (by_params, slices)) = (template.clone(), Default::default());
            self.templates.insert(TemplateEntry { template, router, by_params, slices, cost: 0 });
        }
        self.index(slot);
        self.unwatched.push(slot);
        slot
    }

    fn index(&mut self, slot: usize) {
        let Ok(plan) = self.templates[slot].plan() else { return };
        for read in &plan.routing.reads {
            let readers = self.by_table.entry(read.table.name.clone()).or_default();
            readers.templates.insert(slot);
            readers.columns.take();
        }
        self.on_every_commit.extend(plan.every_commit.then_some(slot));
    }

    fn unindex(&mut self, slot: usize) {
        let Ok(router) = &self.templates[slot].router else { return };
        router.withdraw(&mut self.template_index);
        for table in router.plan.routing.reads.iter().map(|read| &read.table.name) {
            let Some(readers) = self.by_table.get_mut(table) else { continue };
            readers.columns.take();
            if readers.templates.remove(&slot) && readers.templates.is_empty() {
                self.by_table.remove(table);
                self.template_index.forget(table);
            }
        }
        self.on_every_commit.remove(&slot);
    }

    pub(super) fn instance(&mut self, template: usize, params: Arc<[Value]>, session: &Session) -> QueryId {
        if let Some(&id) = self.templates[template].by_params.get(&params) {
            self.renew(id);
            return id;
        }
        let id = self.entries.insert(QueryEntry { template, params: params.clone(), ..QueryEntry::default() })
            as QueryId;
        self.templates[template].by_params.insert(params, id);
        self.enroll(id, session);
        id
    }

    /// Puts a query into its template's present plan, and has it run.
    fn enroll(&mut self, id: QueryId, session: &Session) {
        let query = &mut self.entries[id as usize];
        if let Ok(router) = &mut self.templates[query.template].router {
            if router.plan.is_heavy {
                query.evaluator.expect_slow_run();
            }
            router.add(id, &query.params, session, &mut self.template_index);
            self.on_clock.extend(router.plan.reads_clock(&query.params).then_some(id));
        }
        self.set_unrouted(id, false);
        self.retry(id);
        self.attach_children(id, session);
    }

    /// Frees a query that has no subscription and no parent, and its template if that was the last of it.
    pub(crate) fn release(&mut self, id: QueryId) {
        self.detach_children(id);
        self.set_unrouted(id, false);
        let query = self.entries.remove(id as usize);
        query.cancel_job();
        self.on_clock.remove(&id);
        let template = &mut self.templates[query.template];
        template.cost -= query.cost;
        template.by_params.remove(&query.params);
        if let Ok(router) = &mut template.router {
            router.remove(id, &mut self.template_index);
        }
        if template.by_params.is_empty() {
            self.unindex(query.template);
            self.unwatched.retain(|&slot| slot != query.template);
            self.by_key.remove(&self.templates.remove(query.template).template.key);
            self.has_shrunk = true;
        }
        self.memory -= query.memory;
        if query.memory > LARGE_STATE {
            drop_when_free(query);
        }
    }

    pub(crate) fn contains(&self, id: QueryId) -> bool {
        self.entries.contains(id as usize)
    }

    /// Plans anew what a change of the schema has touched, and has that rerun. An index changes no result, so where the
    /// new plan works as the old one does, the queries go on as they are.
    pub(crate) fn replan(&mut self, session: &Session, catalog: &Arc<Catalog>, change: &SchemaChange) {
        self.catalog = catalog.clone();
        let mut queries = Vec::new();
        for slot in self.templates.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
            let template = &mut self.templates[slot];
            let is_changed = match (change, template.plan()) {
                (SchemaChange::Some { touched, .. }, Ok(plan)) if !depends_on(plan, touched) => continue,
                (SchemaChange::Some { changed, .. }, Ok(plan)) => depends_on(plan, changed),
                _ => true,
            };
            template.slices.clear();
            match (self.config.plan(&template.template, session, catalog), &mut template.router) {
                (Ok(plan), Ok(router)) if !is_changed && plan.works_like(&router.plan) => {
                    router.plan = plan.into();
                    // One that has run out of time may now be quick enough.
                    for &id in template.by_params.values() {
                        let query = &mut self.entries[id as usize];
                        if query.is_unrouted {
                            query.mark(id, None, &mut self.marked);
                        }
                    }
                }
                (plan, _) => {
                    queries.extend(template.by_params.values().copied());
                    self.unindex(slot);
                    self.templates[slot].router =
                        plan.map(|plan| Router::new(plan.into(), slot, session, &mut self.template_index));
                    self.index(slot);
                }
            }
        }
        // Children come before their parents.
        queries.sort_by_key(|&id| self.entry(id).height());
        for id in queries {
            let query = &mut self.entries[id as usize];
            query.cancel_job();
            query.evaluator.invalidate();
            query.is_focused = false;
            self.on_clock.remove(&id);
            self.enroll(id, session);
        }
    }

    fn reads_of<'a>(&'a self, table: &'a str) -> impl Iterator<Item = &'a Read> {
        let templates = self.by_table.get(table).into_iter().flat_map(|readers| &readers.templates);
        let plans = templates.filter_map(|&slot| self.templates[slot].plan().ok());
        plans.flat_map(|plan| &plan.routing.reads).filter(move |read| *read.table.name == *table)
    }

    /// What all templates need to hear of.
    pub(crate) fn needs(&self) -> impl Iterator<Item = Need<'_>> {
        self.plans().flat_map(|plan| needs(plan))
    }

    /// Hands `watch` what the new templates need to hear of.
    pub(crate) fn watch_new(&mut self, watch: impl FnOnce(Vec<Need<'_>>) -> Result<()>) -> Result<()> {
        if !self.unwatched.is_empty() {
            let plans = self.unwatched.iter().filter_map(|&slot| self.templates[slot].plan().ok());
            watch(plans.flat_map(|plan| needs(plan)).collect())?;
            self.unwatched.clear();
        }
        Ok(())
    }
}

impl Watched for Queries {
    fn tables(&self) -> Box<dyn Iterator<Item = &Arc<str>> + '_> {
        Box::new(self.by_table.keys())
    }

    fn reads(&self, table: &str, columns: ColumnSet) -> bool {
        columns != ColumnSet::default() && self.reads_of(table).any(|read| read.columns.meets(columns))
    }

    fn columns(&self, table: &str) -> Option<Arc<[usize]>> {
        let readers = self.by_table.get(table)?;
        let all = || {
            let columns: BTreeSet<usize> = self
                .reads_of(table)
                .flat_map(|read| read.table.id.iter().chain(&read.values))
                .copied()
                .collect();
            columns.into_iter().collect()
        };
        Some(readers.columns.get_or_init(all).clone())
    }
}
