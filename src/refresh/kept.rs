//! A query's kept relations during one refresh: their rows, and the slices that their changes reach.
//!
//! A query holds the rows that its own were made with. What has changed is the difference from those, so nothing is
//! lost if a commit fails, or if the query or a kept relation falls behind.

use std::sync::Arc;

use super::context::{Place, Request};
use super::dirty::{STEPS_PER_ASK, Slices, remove_repeats};
use super::kept_rows::KeptRows;
use super::windows::Windowed;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Kept, KeptEffect, Lead, Origin, Role};
use crate::sqlite::Lendable;
use crate::sqlite::clock::noticing_clock;
use crate::syntax::Access;
use crate::value::{Header, Row};

/// So many rows of a window are always worth asking for, one by one.
const FEW_NEIGHBOURS: usize = 4;

/// What a change to kept relations takes, besides asking for slices.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    /// Making each group's row anew from its accumulators.
    pub(super) compose: bool,
    /// Working out the `LIMIT` and the `OFFSET` again.
    pub(super) bounds: bool,
    pub(super) reload: bool,
}

impl Needs {
    const RELOAD: Self = Self { compose: false, bounds: false, reload: true };
}

fn given<'a>(request: &Request<'a>, index: usize) -> Result<&'a Result<Arc<KeptRows>>> {
    let given = request.given.and_then(|given| given.get(&Place::Kept(index)));
    given.ok_or_else(|| Error::new(ErrorCode::Internal, "a kept relation has no query"))
}

/// Without a child, nobody may be watching that child's tables.
pub(super) fn check_children(request: &Request<'_>) -> Result<()> {
    let mut queries =
        request.plan.kept.iter().enumerate().filter(|(_, kept)| matches!(kept.origin, Origin::Query(_)));
    queries.try_for_each(|(index, _)| given(request, index).map(drop))
}

/// The present rows of each. A recursion has `own` rows.
pub(super) fn read(request: &Request<'_>, own: Option<&Arc<KeptRows>>) -> Result<Box<[Arc<KeptRows>]>> {
    let of = |header: &Arc<Header>, rows: Vec<Row>| Arc::new(KeptRows::new(Rows::new(header, rows)));
    let read = |(index, kept): (usize, &Kept)| match &kept.origin {
        Origin::Query(_) => given(request, index)?.clone(),
        Origin::Itself => Ok(own.cloned().unwrap_or_else(|| of(&request.plan.header, Vec::new()))),
        Origin::Clock => {
            let (header, params) =
                (Header::unkeyed([""]), kept.params.iter().map(|&param| &request.params[param]));
            let time = noticing_clock(|| request.session.rows(&kept.sql, params)).0?;
            Ok(of(&header, time.into_iter().map(|values| Row::new(&header, values)).collect()))
        }
    };
    request.plan.kept.iter().enumerate().map(read).collect()
}

/// Lets the plan's statements read the rows `now` and those from `before`, until the guard is dropped.
pub(super) fn lend<'a>(
    request: &Request<'a>,
    now: &[Arc<KeptRows>],
    before: &[Arc<KeptRows>],
) -> Result<Option<impl Drop + use<'a>>> {
    if now.is_empty() {
        return Ok(None);
    }
    request
        .session
        .declare(request.plan.kept.iter().flat_map(|kept| [&kept.tables.now, &kept.tables.before]))?;
    let lendable = |kept: &Kept, rows: &Arc<KeptRows>| match &kept.role {
        Role::Window(windows) => Arc::new(Windowed { rows: rows.rows.clone(), windows: windows.clone() }),
        _ => rows.clone() as Arc<dyn Lendable>,
    };
    let slots = (0..now.len())
        .flat_map(|at| [&now[at], &before[at]].map(|rows| lendable(&request.plan.kept[at], rows)));
    Ok(Some(request.session.lend(slots.collect())))
}

/// Adds the slices that the change from `before` to `now` reaches, and follows the leads among all. `cost` is
/// the steps of a full run.
pub(super) fn reach(
    request: &Request<'_>,
    before: &[Arc<KeptRows>],
    now: &[Arc<KeptRows>],
    slices: &mut Slices,
    cost: u64,
) -> Result<Needs> {
    let routing = &request.plan.routing;
    let changes = |(at, kept): (usize, &Kept)| match &kept.role {
        _ if kept.role == Role::Itself || Arc::ptr_eq(&before[at], &now[at]) => Some(Vec::new()),
        Role::Window(windows) => {
            let most = FEW_NEIGHBOURS.max((cost / STEPS_PER_ASK) as usize);
            let reached = Windowed { rows: now[at].rows.clone(), windows: windows.clone() }
                .reached_since(&before[at].rows, most)?;
            Some(reached.into_iter().map(|place| now[at].rows[place].values()).collect())
        }
        // Each slice would take a scan of the list, as one load does.
        _ if kept.tables.now.access == Access::InOrder && request.plan.patches_by_load => None,
        _ => Some(before[at].changes(&now[at], kept.tables.now.access == Access::InOrder)),
    };
    let Some(changes) = request.plan.kept.iter().enumerate().map(changes).collect::<Option<Vec<_>>>() else {
        return Ok(Needs::RELOAD);
    };
    let mut needs = Needs::default();
    for (kept, effect) in routing.kept_effects.iter().filter(|(kept, _)| !changes[*kept].is_empty()) {
        match effect {
            KeptEffect::Slice(key, columns) => {
                slices.extend(
                    changes[*kept].iter().map(|row| key.slice(columns.iter().map(|&column| &row[column]))),
                );
            }
            KeptEffect::Compose => needs.compose = true,
            KeptEffect::Bounds => needs.bounds = true,
            KeptEffect::Reload => return Ok(Needs::RELOAD),
        }
    }
    for crossing in routing
        .crossings
        .iter()
        .filter(|crossing| crossing.kept.iter().any(|&kept| !changes[kept].is_empty()))
    {
        // No range lies between NULL and a value.
        let is_null = |kept: &KeptRows| kept.rows.get(0).is_none_or(|row| row.values()[0].is_null());
        if crossing.kept.iter().any(|&kept| is_null(&before[kept]) != is_null(&now[kept])) {
            return Ok(Needs::RELOAD);
        }
        slices.extend(request.fetch(&crossing.sql, &[])?.iter().map(|key| crossing.key.slice(key.iter())));
    }
    if !routing.leads.is_empty() {
        follow_leads(request, slices)?;
    }
    Ok(needs)
}

fn follow_leads(request: &Request<'_>, slices: &mut Slices) -> Result<()> {
    remove_repeats(slices);
    for slice in std::mem::take(slices) {
        match slice
            .branch
            .checked_sub(Lead::FIRST)
            .map(|number| &request.plan.routing.leads[usize::from(number)])
        {
            Some(lead) => {
                let keys = slice.key.with_values(|values| request.fetch(&lead.sql, values))?;
                slices.extend(keys.iter().map(|key| lead.key.slice(key.iter())));
            }
            None => slices.push(slice),
        }
    }
    Ok(())
}
