//! The passes that bring a resolved query into the few forms that the operators know.
//!
//! Each pass keeps the query's meaning, names what it accepts, and leaves all else alone. Only `ties` is needed for right
//! rows. Without any other, a query costs more, and at worst is rerun.

mod compounds;
pub(super) mod first_rows;
mod groups;
mod joins;
mod json_arrays;
mod left_joins;
mod membership;
mod order;
pub(super) mod splits;
#[cfg(test)]
mod tests;
mod ties;
mod totals;
mod unwrap;

use crate::sqlite::Catalog;
use crate::syntax::Select;

/// It returns nothing for a query that it does not accept.
type Pass = fn(&Select, &Catalog) -> Option<Select>;

const PASSES: [(&str, Pass); 13] = [
    ("right_joins", joins::turn_right_joins),
    ("left_joins", left_joins::make_inner),
    ("unwrap", unwrap::unwrap),
    ("drop_order", order::drop_order),
    ("compounds", compounds::as_one_arm),
    ("having", groups::having_into_where),
    ("split_groups", groups::split_groups),
    ("inherit_order", order::inherit_order),
    ("first_rows", first_rows::cut_unpartitioned),
    ("json_arrays", json_arrays::join_elements),
    ("totals", totals::as_scalars),
    ("membership", membership::spell_out),
    ("ties", ties::settle),
];

/// Runs the passes whose names are not `switched_off`.
pub(super) fn apply(mut select: Select, catalog: &Catalog, switched_off: &[String]) -> Select {
    for (_, pass) in PASSES.iter().filter(|(name, _)| !switched_off.iter().any(|off| off == name)) {
        if let Some(rewritten) = pass(&select, catalog) {
            select = rewritten;
            // A pass may have copied a subquery, and with it the numbers of its sources.
            select.renumber_repeated_sources();
        }
    }
    select
}
