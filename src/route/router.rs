//! The queries of one template, and the way of a commit's hints to them.

use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;

use super::alternatives::{Focus, Simplifier};
use super::arrivals::{Arrivals, Arrived};
use super::index::ValueIndex;
use super::intervals::{Found, QueryId};
use super::lookups::{Lookups, Reached};
use super::project;
use super::template_index::TemplateIndex;
use crate::capture::{Hints, Image};
use crate::plan::{Anchor, Detour, Effect, Lookup, Operand, Plan, Read, Residual, Route, Slice};
use crate::sqlite::clock::noticing_clock;
use crate::sqlite::{Allowance, Session, Table};
use crate::value::Value;

/// So few queries are woken more cheaply than they are tested further.
const FEW_QUERIES: usize = 4;

/// Told of a query, and of the slice to ask for. Without one, the query is to be rerun.
pub(crate) type Mark<'a> = dyn FnMut(QueryId, Option<&Slice>) + 'a;

#[derive(Debug)]
pub(crate) struct Router {
    pub(crate) plan: Arc<Plan>,
    template: u32,
    /// With their parameters.
    all: HashMap<QueryId, Arc<[Value]>>,
    /// One for each read. A shared route has a single entry for all queries.
    indexes: Vec<ValueIndex>,
    /// By read, for those that are searched.
    arrivals: Vec<(usize, Arrivals)>,
}

/// Which part of a query's focus is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FocusChange {
    Edge,
    EdgeAndLists,
}

/// Whom a changed row concerns.
enum Audience {
    All,
    Only(Found),
}

impl Router {
    /// `template` is the slot under which the template index knows it, until it is [withdrawn](Self::withdraw).
    pub(crate) fn new(
        plan: Arc<Plan>,
        template: usize,
        session: &Session,
        template_index: &mut TemplateIndex,
    ) -> Self {
        let template = template as u32;
        let mut indexes: Vec<_> = plan.routing.reads.iter().map(|_| ValueIndex::new(template)).collect();
        let simplifier = Simplifier { session, params: &[], focus: Focus::default() };
        for (read, index) in plan.routing.reads.iter().zip(&mut indexes) {
            let template_index = template_index.of(&read.table.name);
            if let Some(route) = read.route.as_ref().filter(|route| route.is_shared) {
                index.file(0, &route.terms, None, &simplifier.route(route), template_index);
            }
            if hears_all(read) {
                template_index.edit(template, &[], 0, true);
            }
        }
        let arrivals = searches(&plan).map(|(read, ..)| (read, Arrivals::default())).collect();
        Self { plan, template, all: HashMap::default(), indexes, arrivals }
    }

    pub(crate) fn withdraw(&self, template_index: &mut TemplateIndex) {
        for (read, index) in self.plan.routing.reads.iter().zip(&self.indexes) {
            let template_index = template_index.of(&read.table.name);
            index.withdraw(template_index);
            if hears_all(read) {
                template_index.edit(self.template, &[], 0, false);
            }
        }
    }

    pub(crate) fn add(
        &mut self,
        query: QueryId,
        params: &Arc<[Value]>,
        session: &Session,
        template_index: &mut TemplateIndex,
    ) {
        self.all.insert(query, params.clone());
        self.file(query, Focus::default(), session, template_index, |_| true);
        for ((_, index, sought), (_, arrivals)) in searches(&self.plan).zip(&mut self.arrivals) {
            let terms = match sought.value(params, session).as_deref() {
                Ok(Value::Text(search)) if !self.plan.reruns_by_clock(params) => {
                    index.full_text.as_ref().and_then(|index| index.sought_by(search))
                }
                _ => None,
            };
            arrivals.add(query, terms);
        }
    }

    /// Has a query hear only of the rows in `focus`.
    pub(crate) fn refocus(
        &mut self,
        query: QueryId,
        focus: Focus<'_>,
        change: FocusChange,
        session: &Session,
        template_index: &mut TemplateIndex,
    ) {
        let is_meant = |route: &Route| match focus.growth {
            Some((grown, _)) => route.test.has_list_among(&|list| list == grown),
            None => route.edge.is_some() || change != FocusChange::Edge && route.test.has_list(),
        };
        self.file(query, focus, session, template_index, is_meant);
    }

    /// Whether a query's edge, when it has one, narrows any of its routes.
    pub(crate) fn uses_edge(&self, query: QueryId) -> bool {
        let uses =
            |(read, index): (&Read, &ValueIndex)| Some(index.takes_edge(query, read.route.as_ref()?.edge?.0));
        self.plan.routing.reads.iter().zip(&self.indexes).any(|pair| uses(pair) == Some(true))
    }

    fn file(
        &mut self,
        query: QueryId,
        focus: Focus<'_>,
        session: &Session,
        template_index: &mut TemplateIndex,
        is_meant: impl Fn(&Route) -> bool,
    ) {
        let Some(params) = self.all.get(&query) else { return };
        let (simplifier, moves) = (Simplifier { session, params, focus }, self.plan.reruns_by_clock(params));
        for (read, index) in self.plan.routing.reads.iter().zip(&mut self.indexes) {
            if let Some(route) = read.route.as_ref().filter(|route| !route.is_shared && is_meant(route)) {
                let template_index = template_index.of(&read.table.name);
                if focus.growth.is_none() {
                    index.remove(query, template_index);
                }
                index.file(
                    query,
                    &route.terms,
                    route.edge.map(|(term, _)| term),
                    &if moves { vec![Default::default()] } else { simplifier.route(route) },
                    template_index,
                );
            }
        }
    }

    pub(crate) fn remove(&mut self, query: QueryId, template_index: &mut TemplateIndex) {
        self.all.remove(&query);
        self.arrivals.iter_mut().for_each(|(_, arrivals)| arrivals.remove(query));
        for (read, index) in self.plan.routing.reads.iter().zip(&mut self.indexes) {
            read.route
                .iter()
                .filter(|route| !route.is_shared)
                .for_each(|_| index.remove(query, template_index.of(&read.table.name)));
        }
    }

    /// `allowance` bounds the work of following links. Past it, the queries concerned are rerun.
    pub(crate) fn route(
        &mut self,
        hints: &Hints,
        session: &Session,
        allowance: &Allowance,
        lookups: &Lookups,
        mark: &mut Mark<'_>,
    ) {
        let route = || {
            self.note_arrivals(hints)?;
            let start = session.meter.steps();
            Pass { router: self, hints, session, allowance, lookups, start, mark, stranded: Vec::new() }.run()
        };
        // A row that fails a test by the clock may pass it in a moment.
        let (routed, read_clock) = noticing_clock(route);
        if routed.is_none() || read_clock {
            self.all.keys().for_each(|&query| mark(query, None));
        }
    }

    /// Returns nothing when all queries have to be rerun.
    fn note_arrivals(&mut self, hints: &Hints) -> Option<()> {
        for (read, arrivals) in &mut self.arrivals {
            let Read { table, columns, .. } = &self.plan.routing.reads[*read];
            for row in hints.of(&table.name).into_iter().flat_map(|changed| changed.images(*columns)) {
                arrivals.hear(row.get(table.rowid?)?, row)?;
            }
        }
        Some(())
    }
}

/// Whether every changed row has to come to the router, whatever the read's index has.
fn hears_all(read: &Read) -> bool {
    read.route.as_ref().is_none_or(|route| route.sought.is_some())
}

/// Each read that is searched, with its FTS5 index and what is sought.
fn searches(plan: &Plan) -> impl Iterator<Item = (usize, &Table, &Operand)> {
    let reads = plan.routing.reads.iter().enumerate();
    reads.filter_map(|(at, read)| Some((at, &*read.table, read.route.as_ref()?.sought.as_ref()?)))
}

/// The routing of one commit. Each method returns `None` when all queries have to be rerun.
struct Pass<'a, 'm> {
    router: &'a Router,
    hints: &'a Hints,
    session: &'a Session,
    allowance: &'a Allowance,
    lookups: &'a Lookups,
    start: u64,
    mark: &'a mut Mark<'m>,
    /// By anchor, as far as they have been looked for.
    stranded: Vec<(usize, Found)>,
}

impl Pass<'_, '_> {
    fn run(mut self) -> Option<()> {
        for (index, read) in self.router.plan.routing.reads.iter().enumerate() {
            let is_own = !matches!(read.effect, Effect::Delegated);
            let Some(changed) = self.hints.of(&read.table.name).filter(|_| is_own) else { continue };
            (!changed.whole).then_some(())?;
            changed.images(read.columns).try_for_each(|image| self.changed_row(index, image))?;
        }
        Some(())
    }

    /// The queries that a row passes the indexed tests of, if that can be told.
    fn find(&self, read: usize, row: Image<'_>, found: &mut Found) -> Option<()> {
        let Router { plan, all, indexes, arrivals, .. } = self.router;
        let route = plan.routing.reads[read].route.as_ref()?;
        let terms = project::values(&route.row, row, self.session)?;
        match arrivals.iter().find(|(own, _)| *own == read).and_then(|(_, arrivals)| arrivals.of(&terms[0])) {
            Some(Arrived::InAny) => found.extend(all.keys().copied()),
            Some(Arrived::In(queries)) => {
                found.extend(queries.iter().copied().filter(|query| all.contains_key(query)))
            }
            None => {}
        }
        indexes[read].find(&route.terms, &terms, found)
    }

    /// None for nobody.
    fn audience(&self, read: usize, row: Image<'_>) -> Option<Audience> {
        let Some(route) = &self.router.plan.routing.reads[read].route else { return Some(Audience::All) };
        let mut found = Found::new();
        let audience = match self.find(read, row, &mut found) {
            Some(()) if found.is_empty() => return None,
            Some(()) if !route.is_shared => Audience::Only(found),
            _ => Audience::All,
        };
        match (&route.residual, audience) {
            (Some(residual), Audience::All) if self.router.all.len() > FEW_QUERIES => {
                self.sift(residual, row, self.router.all.keys().copied().collect())
            }
            (Some(residual), Audience::Only(found)) if found.len() > FEW_QUERIES => {
                self.sift(residual, row, found)
            }
            (_, audience) => Some(audience),
        }
    }

    fn sift(&self, residual: &Residual, row: Image<'_>, candidates: Found) -> Option<Audience> {
        let (plan, mut passed) = (&self.router.plan, Found::new());
        for batch in candidates.chunks(Residual::BATCH) {
            let params: SmallVec<[&[Value]; Residual::BATCH]> =
                batch.iter().map(|query| &*self.router.all[query]).collect();
            let outcomes = project::passes(residual, row, &params, self.session)
                .unwrap_or_else(|| vec![true; batch.len()]);
            passed.extend(
                (0..batch.len())
                    .filter(|&at| outcomes[at] || plan.reruns_by_clock(params[at]))
                    .map(|at| batch[at]),
            );
        }
        (!passed.is_empty()).then_some(Audience::Only(passed))
    }

    fn changed_row(&mut self, read: usize, row: Image<'_>) -> Option<()> {
        let Some(audience) = self.audience(read, row) else { return Some(()) };
        let reached = match &self.router.plan.routing.reads[read].effect {
            Effect::Anchor(_) => return self.anchor_row(read, row, &audience),
            Effect::Reach(anchor, lookup) => self.follow(lookup, row).map(|rows| (*anchor, lookup, rows)),
            Effect::Delegated | Effect::Rerun => None,
        };
        let Some((anchor, lookup, rows)) = reached else {
            let Audience::Only(queries) = audience else { return None };
            queries.into_iter().for_each(|query| (self.mark)(query, None));
            return Some(());
        };
        for values in rows.iter() {
            let row = Image { columns: &lookup.outputs, values };
            match (self.audience(anchor, row), &audience) {
                (Some(Audience::Only(own)), Audience::Only(other)) if own.len() < other.len() => {
                    self.anchor_row(anchor, row, &Audience::Only(own))?
                }
                (Some(own), Audience::All) => self.anchor_row(anchor, row, &own)?,
                (Some(_), other) => self.anchor_row(anchor, row, other)?,
                (None, _) => {}
            }
        }
        Some(())
    }

    fn anchor_row(&mut self, read: usize, row: Image<'_>, audience: &Audience) -> Option<()> {
        let Effect::Anchor(Anchor { key, values, detour }) = &self.router.plan.routing.reads[read].effect
        else {
            return None;
        };
        let slice = key.slice(project::values(values, row, self.session)?.iter().map(|value| &**value));
        let is_many = match audience {
            Audience::Only(queries) => queries.len() > FEW_QUERIES,
            Audience::All => true,
        };
        match (audience, detour.as_ref().filter(|_| is_many)) {
            (_, Some(detour)) => {
                let mut queries = self.stranded(read, detour)?;
                self.linked_queries(detour, &detour.hops[0].1, row, &mut queries)?;
                if let Audience::Only(own) = audience {
                    let mut own = own.clone();
                    own.sort_unstable();
                    queries.retain(|query| own.binary_search(query).is_ok());
                }
                queries.into_iter().for_each(|query| (self.mark)(query, Some(&slice)));
            }
            (Audience::Only(queries), None) => {
                queries.iter().for_each(|&query| (self.mark)(query, Some(&slice)))
            }
            (Audience::All, None) => {
                self.router.all.keys().for_each(|&query| (self.mark)(query, Some(&slice)))
            }
        }
        Some(())
    }

    /// Links are followed as they are now. A query whose old link to an anchor row is gone is
    /// found from the last changed row on that old way, beyond which nothing has changed.
    fn stranded(&mut self, anchor: usize, detour: &Detour) -> Option<Found> {
        if let Some((_, known)) = self.stranded.iter().find(|(read, _)| *read == anchor) {
            return Some(known.clone());
        }
        let mut queries = Found::new();
        let hops = detour.hops[1..].iter().map(|(read, hop)| (*read, Some(hop)));
        for (index, hop) in hops.chain([(detour.target, None)]) {
            let read = &self.router.plan.routing.reads[index];
            for row in
                self.hints.of(&read.table.name).into_iter().flat_map(|changed| changed.images(read.columns))
            {
                match hop {
                    Some(hop) => self.linked_queries(detour, hop, row, &mut queries)?,
                    None => self.find(index, row, &mut queries)?,
                }
            }
        }
        queries.sort_unstable();
        queries.dedup();
        self.stranded.push((anchor, queries.clone()));
        Some(queries)
    }

    fn linked_queries(
        &self,
        detour: &Detour,
        hop: &Lookup,
        from: Image<'_>,
        queries: &mut Found,
    ) -> Option<()> {
        self.follow(hop, from)?
            .iter()
            .try_for_each(|values| self.find(detour.target, Image { columns: &hop.outputs, values }, queries))
    }

    fn follow(&self, lookup: &Lookup, from: Image<'_>) -> Option<Reached> {
        let inputs: Vec<&Value> =
            lookup.inputs.iter().map(|&column| from.get(column)).collect::<Option<_>>()?;
        let steps =
            self.allowance.steps.unwrap_or(u64::MAX).checked_sub(self.session.meter.steps() - self.start)?;
        let allowance = Allowance { steps: Some(steps), ..self.allowance.clone() };
        let run = || {
            self.session
                .meter
                .within(&allowance, || self.session.rows(&lookup.sql, inputs.iter().copied()))
                .ok()
        };
        self.lookups.get_or_run(&lookup.sql, &inputs, run)
    }
}
