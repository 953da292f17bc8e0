//! From a template to a plan. SQLite judges the query, and every doubt ends in `rerun`.

use std::sync::Arc;

use super::dependencies::Dependencies;
use super::links::Tree;
use super::reason::{Reason, UNUSUAL};
use super::shape::{Normalized, Shape};
use super::template::with_filter;
use super::{Clock, Effect, Method, Plan, Read, Route, Template, explain, groups, rows};
use crate::error::{Error, Result};
use crate::sqlite::{Catalog, ColumnSet, Policy, Program, Session, Table, TableKind};
use crate::value::{ColumnIndex, Header, Slots};

impl Plan {
    pub(crate) fn new(
        template: &Template,
        session: &Session,
        catalog: &Catalog,
        always_rerun: bool,
    ) -> Result<Self> {
        let statement = session.prepare_query(&template.sql)?;
        let (slots, columns) =
            (Slots::of(&statement), Header::unkeyed(statement.column_names()).columns.clone());
        let has_same_params = template.has_same_params(&slots);
        if !has_same_params && !template.lifted.is_empty() {
            return Err(Error::bad_request(format!("the query's parameters cannot be told: {UNUSUAL}")));
        }
        let own = template.text();
        let sql = match &template.key.filter {
            Some(filter) => with_filter(&own, filter)?,
            None => own.clone(),
        };
        let program_of = |sql: &str| session.under(Policy::Restricted, || Program::of(session, sql));
        let program = program_of(&sql)?;
        let dependencies = Dependencies::of(&sql, &program, catalog)?;
        let normalize = |sql: &str, program: &Program| match has_same_params {
            true => Normalized::of(sql, columns.len(), program, session, catalog),
            false => Err(UNUSUAL.into()),
        };
        let normalized = normalize(&sql, &program);
        let shape = normalized
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|query| query.shape(&dependencies, session, catalog));

        let declared = template.key.key.as_deref().map(|names| declared_key(names, &columns)).transpose()?;
        let key_of = |shape: &Shape<'_>| {
            shape.key().filter(|_| !shape.is_grouped() || dependencies.volatile.is_none())
        };
        let proven = if template.key.filter.is_some() {
            let unfiltered = normalize(&own, &program_of(&own)?);
            unfiltered.ok().and_then(|query| key_of(&query.shape(&dependencies, session, catalog).ok()?))
        } else {
            shape.as_ref().ok().and_then(key_of)
        };
        let visible = dependencies.tables.values().filter(|(table, _)| table.kind != TableKind::Shadow);
        let mut plan = Self {
            unproven_key: declared.is_some() && declared != proven,
            header: Arc::new(Header { columns: columns.clone(), key: declared.or(proven).map(Into::into) }),
            tables: visible.map(|(table, _)| table.name.clone()).collect(),
            reads: reads(shape.as_ref().ok(), &dependencies),
            every_commit: dependencies.unwatchable.is_some(),
            ordered: dependencies.ordered,
            clock: dependencies.clock,
            method: Method::Rerun,
            remote: None,
            reason: String::new(),
            indexes: Vec::new(),
            params: slots.len() + template.lifted.len(),
            slots,
            sql,
        };
        let patched = match obstacle(&dependencies, always_rerun) {
            Some(reason) => Err(reason),
            None => shape.and_then(|shape| plan.patch(&shape, session)),
        };
        if let Err(reason) = patched {
            plan.reason = format!("it is rerun because {reason}");
        }
        Ok(plan)
    }

    /// Turns a `rerun` plan into one that patches, or leaves it as it is and says why.
    fn patch(&mut self, shape: &Shape, session: &Session) -> Result<(), Reason> {
        shape.obstacle.clone().map_or(Ok(()), Err)?;
        let tree = Tree::best(shape).ok_or_else(|| -> Reason {
            let table =
                shape.bound.inner(shape.block()).first().map(|&first| &shape.bound.occurrences[first].table);
            let blind = table.and_then(|table| {
                Some(format!("changes to {} cannot be told by row: {}", table.name, table.blind_spot()?))
            });
            blind.map_or("its outermost SELECT has no table".into(), Into::into)
        })?;
        let key = self.header.key.as_deref();
        let method = if shape.is_grouped() {
            Method::Groups(groups::plan(
                shape,
                tree.anchor,
                key.is_some() && !self.unproven_key,
                self.params,
                session,
            )?)
        } else {
            Method::Rows(rows::plan(shape, tree.anchor, key, self.params, session)?)
        };
        let remote = tree.remote(&shape.bound.required(shape.block()));
        let effects: Vec<Effect> =
            (0..self.reads.len()).map(|read| tree.effect(read, remote.as_ref())).collect();
        let lookups = effects
            .iter()
            .filter_map(Effect::lookup)
            .chain(remote.iter().flat_map(|remote| &remote.hops).map(|(_, hop)| hop));
        for sql in method.statements().into_iter().chain(lookups.map(|lookup| &lookup.sql)) {
            session.prepare(sql).map_err(|_| UNUSUAL)?;
        }

        let unlinked = self.reads.iter().zip(&effects).filter(|(_, effect)| matches!(effect, Effect::Rerun));
        let unlinked: Vec<&str> = unlinked.map(|(read, _)| &*read.table.name).collect();
        (self.reason, self.indexes) = explain::describe(shape, &tree, &method, &unlinked);
        for (read, effect) in self.reads.iter_mut().zip(effects) {
            read.values.extend(effect.lookup().iter().flat_map(|lookup| &lookup.inputs));
            read.effect = effect;
        }
        for (read, hop) in remote.iter().flat_map(|remote| &remote.hops) {
            self.reads[*read].values.extend(&hop.inputs);
        }
        (self.method, self.remote) = (method, remote);
        Ok(())
    }
}

fn declared_key(names: &[String], columns: &[String]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Err(Error::bad_request("a key needs at least one column"));
    }
    names.iter().map(|name| name.as_str().index_in(columns)).collect()
}

fn reads(shape: Option<&Shape>, dependencies: &Dependencies) -> Vec<Read> {
    let read = |table: &Arc<Table>, route: Option<Route>| Read {
        table: table.clone(),
        columns: dependencies.tables.get(&table.name).map_or(ColumnSet::default(), |(_, columns)| *columns),
        values: route.iter().flat_map(Route::columns).collect(),
        route,
        effect: Effect::Rerun,
    };
    match shape {
        Some(shape) => (shape.bound.occurrences.iter().zip(&shape.routes))
            .map(|(occurrence, route)| read(&occurrence.table, route.clone()))
            .collect(),
        None => dependencies.tables.values().map(|(table, _)| read(table, None)).collect(),
    }
}

/// What rules out patching, whatever the shape.
fn obstacle(dependencies: &Dependencies, always_rerun: bool) -> Option<Reason> {
    let virtual_table = dependencies.tables.values().find(|(table, _)| table.kind == TableKind::Virtual);
    Some(if always_rerun {
        "the setting always_rerun is on".into()
    } else if let Some(name) = &dependencies.unwatchable {
        format!("it reads {name}, which any commit may change").into()
    } else if let Some((table, _)) = virtual_table {
        format!("{} is a virtual table, whose changes cannot be told by row", table.name).into()
    } else if dependencies.clock == Clock::Always {
        "it reads the clock, so it also runs on a timer; pass the time as a parameter to have it patched"
            .into()
    } else {
        let function = dependencies.volatile.as_ref()?;
        format!("{function}() is not deterministic; if it is your own and is, register it so").into()
    })
}
