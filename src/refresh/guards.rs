//! The values of a query's guards, as its statements take them.

use super::context::{Bindings, Context, Request};
use super::dirty::Slices;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Guard, GuardKind, OnChange};
use crate::value::Value;

/// Each is a parameter of every statement. A larger table is left to a plain rerun.
const MAX_CELLS: usize = 5000;

/// The present values. A guard whose own query is not up to date is run here.
pub(super) fn read(request: &Request<'_>) -> Result<Bindings> {
    let mut bindings = Bindings::default();
    for (index, guard) in request.plan.guards.iter().enumerate() {
        let most = if guard.kind == GuardKind::Table { MAX_CELLS } else { 1 };
        let rows = match request.guards.get(index).and_then(Option::as_ref) {
            Some(rows) => first_rows(rows, most + 1),
            None => {
                request.session.rows(&guard.sql, guard.params.iter().map(|&param| &request.params[param]))?
            }
        };
        let (scalar, cells) = match guard.kind {
            GuardKind::Exists => (Value::Integer((!rows.is_empty()).into()), Vec::new()),
            GuardKind::Table => (Value::Null, rows.concat()),
            GuardKind::Scalar | GuardKind::Clock => {
                (rows.first().map_or(Value::Null, |row| row[0].clone()), Vec::new())
            }
        };
        if cells.len() > MAX_CELLS
            || !can_bind(guard, std::slice::from_ref(&scalar))
            || !can_bind(guard, &cells)
        {
            return Err(Error::new(ErrorCode::Internal, "a guard's value cannot be bound"));
        }
        bindings.scalars.push(scalar);
        bindings.tables.push(cells);
    }
    Ok(bindings)
}

fn first_rows(rows: &Rows, most: usize) -> Vec<Vec<Value>> {
    rows.iter().take(most).map(|row| row.values().to_vec()).collect()
}

fn can_bind(guard: &Guard, cells: &[Value]) -> bool {
    cells
        .iter()
        .zip(guard.affinities.iter().cycle())
        .all(|(value, affinity)| affinity.is_none_or(|affinity| affinity.fits(value)))
}

/// Adds the slices that the guards' change from `old` reaches. Returns what else it takes, if they have changed.
pub(super) fn cross(context: &Context<'_>, old: &Bindings, slices: &mut Slices) -> Result<Option<OnChange>> {
    let (plan, new) = (context.plan, context.bindings);
    let has_changed =
        |&guard: &usize| old.scalars[guard] != new.scalars[guard] || old.tables[guard] != new.tables[guard];
    let needs = (0..plan.guards.len()).filter(has_changed).map(|guard| plan.guards[guard].on_change).max();
    if needs.is_none_or(|needs| needs == OnChange::Reload) {
        return Ok(needs);
    }
    for branch in plan.branches() {
        for crossing in branch.crossings.iter().filter(|crossing| crossing.guards.iter().any(has_changed)) {
            // No range lies between NULL and a value.
            if crossing
                .guards
                .iter()
                .any(|&guard| old.scalars[guard].is_null() != new.scalars[guard].is_null())
            {
                return Ok(Some(OnChange::Reload));
            }
            slices.extend(
                context.fetch(&crossing.sql, &old.scalars)?.iter().map(|key| branch.key.slice(key.iter())),
            );
        }
    }
    Ok(needs)
}
