//! Routing: from changed rows to the queries that they may matter to, by table, column and value.
//! It may name too many queries and rows, and never too few.

mod index;
mod intervals;

use std::sync::Arc;

use ahash::HashSet;
use index::ValueIndex;

use crate::capture::{Hints, Image};
use crate::error::Result;
use crate::plan::{Effect, Lookup, Plan, Remote};
use crate::sqlite::{Allowance, Session};
use crate::value::{RowId, Value};

pub(crate) type QueryId = u32;
/// Told of a query, and of the anchor row to ask for. Without one, the query is to be rerun.
pub(crate) type Mark<'a> = dyn FnMut(QueryId, Option<&RowId>) + 'a;

/// The queries of one template.
#[derive(Debug)]
pub(crate) struct Router {
    pub(crate) plan: Arc<Plan>,
    all: HashSet<QueryId>,
    /// One for each read. Where the route has no parameters, it has a single entry for all queries.
    indexes: Vec<ValueIndex>,
}

/// Whom a changed row concerns.
enum Audience {
    All,
    Only(Vec<QueryId>),
}

impl Router {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        let mut indexes: Vec<_> = plan.reads.iter().map(|_| ValueIndex::default()).collect();
        for (read, index) in plan.reads.iter().zip(&mut indexes) {
            read.route
                .iter()
                .filter(|route| !route.has_params)
                .for_each(|route| index.edit(route, &[], 0, true));
        }
        Self { plan, all: HashSet::default(), indexes }
    }

    /// Adds a query, or removes it.
    pub(crate) fn edit(&mut self, query: QueryId, params: &[Value], present: bool) {
        _ = if present { self.all.insert(query) } else { self.all.remove(&query) };
        for (read, index) in self.plan.reads.iter().zip(&mut self.indexes) {
            read.route
                .iter()
                .filter(|route| route.has_params)
                .for_each(|route| index.edit(route, params, query, present));
        }
    }

    /// `allowance` bounds the work of following links. Past it, the queries concerned are rerun.
    pub(crate) fn route(
        &self,
        changes: &Hints,
        session: &Session,
        allowance: &Allowance,
        mark: &mut Mark<'_>,
    ) {
        let mut pass = Pass {
            router: self,
            changes,
            session,
            allowance,
            start: session.meter.steps(),
            mark,
            stranded: None,
        };
        for (index, read) in self.plan.reads.iter().enumerate() {
            let Some(changed) = changes.of(&read.table.name) else { continue };
            if changed.whole
                || changed.images(read.columns).any(|image| pass.changed_row(index, image).is_none())
            {
                return self.all.iter().for_each(|&query| (pass.mark)(query, None));
            }
        }
    }

    fn audience(&self, read: usize, image: Image<'_>) -> Option<Audience> {
        let Some(route) = &self.plan.reads[read].route else { return Some(Audience::All) };
        let mut queries = Vec::new();
        match self.indexes[read].find(route, image, &mut queries) {
            Some(()) if queries.is_empty() => None,
            Some(()) if route.has_params => Some(Audience::Only(queries)),
            _ => Some(Audience::All),
        }
    }
}

/// The routing of one commit. Each method returns `None` when all queries have to be rerun.
struct Pass<'a, 'm> {
    router: &'a Router,
    changes: &'a Hints,
    session: &'a Session,
    allowance: &'a Allowance,
    start: u64,
    mark: &'a mut Mark<'m>,
    stranded: Option<Vec<QueryId>>,
}

impl Pass<'_, '_> {
    fn changed_row(&mut self, read: usize, image: Image<'_>) -> Option<()> {
        let Some(audience) = self.router.audience(read, image) else { return Some(()) };
        let plan = &*self.router.plan;
        let reached = match &plan.reads[read].effect {
            Effect::Anchor => return self.anchor_row(read, image, &audience),
            Effect::Reach(lookup) => self.follow(lookup, image).map(|rows| (lookup, rows)),
            Effect::Rerun => None,
        };
        let Some((lookup, rows)) = reached else {
            let Audience::Only(queries) = audience else { return None };
            queries.into_iter().for_each(|query| (self.mark)(query, None));
            return Some(());
        };
        let anchor = plan.reads.iter().position(|read| matches!(read.effect, Effect::Anchor))?;
        for values in &rows {
            let row = Image { columns: &lookup.outputs, values };
            match (self.router.audience(anchor, row), &audience) {
                (Some(Audience::Only(own)), Audience::Only(other)) if own.len() < other.len() => {
                    self.anchor_row(anchor, row, &Audience::Only(own))?;
                }
                (Some(own), Audience::All) => self.anchor_row(anchor, row, &own)?,
                (Some(_), other) => self.anchor_row(anchor, row, other)?,
                (None, _) => {}
            }
        }
        Some(())
    }

    fn anchor_row(&mut self, anchor: usize, row: Image<'_>, audience: &Audience) -> Option<()> {
        let id = row.id(&self.router.plan.reads[anchor].table)?;
        match (audience, &self.router.plan.remote) {
            (Audience::Only(queries), _) => queries.iter().for_each(|&query| (self.mark)(query, Some(&id))),
            (Audience::All, None) => self.router.all.iter().for_each(|&query| (self.mark)(query, Some(&id))),
            (Audience::All, Some(remote)) => {
                if self.stranded.is_none() {
                    self.stranded = Some(self.find_stranded(remote)?);
                }
                let mut queries = self.stranded.clone()?;
                self.linked_queries(remote, &remote.hops[0].1, row, &mut queries)?;
                queries.into_iter().for_each(|query| (self.mark)(query, Some(&id)));
            }
        }
        Some(())
    }

    /// Links are followed as they are now. A query whose old link to an anchor row is gone is
    /// found from the last changed row on that old way, beyond which nothing has changed.
    fn find_stranded(&self, remote: &Remote) -> Option<Vec<QueryId>> {
        let mut queries = Vec::new();
        let hops = remote.hops[1..].iter().map(|(read, hop)| (*read, Some(hop)));
        for (index, hop) in hops.chain([(remote.target, None)]) {
            let read = &self.router.plan.reads[index];
            for image in
                self.changes.of(&read.table.name).into_iter().flat_map(|changed| changed.images(read.columns))
            {
                match hop {
                    Some(hop) => self.linked_queries(remote, hop, image, &mut queries)?,
                    None => self.router.indexes[index].find(read.route.as_ref()?, image, &mut queries)?,
                }
            }
        }
        queries.sort_unstable();
        queries.dedup();
        Some(queries)
    }

    fn linked_queries(
        &self,
        remote: &Remote,
        hop: &Lookup,
        from: Image<'_>,
        queries: &mut Vec<QueryId>,
    ) -> Option<()> {
        let (route, index) =
            (self.router.plan.reads[remote.target].route.as_ref()?, &self.router.indexes[remote.target]);
        self.follow(hop, from)?
            .iter()
            .try_for_each(|values| index.find(route, Image { columns: &hop.outputs, values }, queries))
    }

    fn follow(&self, lookup: &Lookup, from: Image<'_>) -> Option<Vec<Vec<Value>>> {
        let inputs: Vec<&Value> =
            lookup.inputs.iter().map(|&column| from.get(column)).collect::<Option<_>>()?;
        let steps =
            self.allowance.steps.unwrap_or(u64::MAX).checked_sub(self.session.meter.steps() - self.start)?;
        let allowance = Allowance { steps: Some(steps), ..self.allowance.clone() };
        let rows: Result<_> =
            self.session.meter.within(&allowance, || self.session.rows(&lookup.sql, inputs));
        rows.ok()
    }
}
