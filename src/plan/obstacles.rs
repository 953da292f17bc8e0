//! What rules out patching, at each stage of planning. The query is then rerun, and any query around it is still patched.

use super::compiled::{ClockUse, Method, Role};
use super::facts::functions::{reads_clock, says_now};
use super::facts::order::{follows_recursion, has_inner_order};
use super::facts::recursion::Recursion;
use super::facts::sources::Sources;
use super::parts::{Effect, Read, Routing};
use super::reason::{Reason, UNUSUAL};
use super::resolve::dependencies::Dependencies;
use super::routes::context::{Context, Part};
use crate::sqlite::Session;
use crate::syntax::{Block, Column, Expr, Join, Select};

/// Whatever the query's shape.
pub(super) fn in_dependencies(dependencies: &Dependencies, always_rerun: bool) -> Result<(), Reason> {
    let mut tables = dependencies.tables.values().map(|(table, _)| table);
    Err(if always_rerun {
        "the setting always_rerun is on".into()
    } else if let Some(name) = &dependencies.unwatchable {
        format!("it reads {name}, which any commit may change").into()
    } else if let Some(table) = tables.find(|table| table.is_opaque()) {
        format!("{} is a virtual table, whose changes cannot be told by row", table.name).into()
    } else if let Some(function) = &dependencies.volatile {
        format!("{function}() is not deterministic; if it is your own and is, register it so").into()
    } else {
        return Ok(());
    })
}

/// In the outermost `SELECT` of the rewritten query. With a key and no order, a patched result is sorted by that key.
pub(super) fn in_query(select: &Select, is_keyed: bool, context: &Context<'_>) -> Result<(), Reason> {
    Err(if select.arms.len() > 1 {
        "the arms of its compound disagree on a collation".into()
    } else if shows_constant(&select.arms[0], &Sources::of(select, context.catalog)) {
        BARE_CONSTANT.into()
    } else if is_recursion(select) || (select.limit.is_some() || is_keyed) && follows_recursion(select) {
        RECURSIVE.into()
    } else if has_inner_order(select) {
        "its order may come from a view, a subquery or a recursive CTE; sort in the outermost SELECT".into()
    } else {
        return Ok(());
    })
}

const BARE_CONSTANT: &str = "beside an aggregate of all rows, it has a bare column that a subquery computes";

/// In what is left of a query or a subquery without its kept relations. A subquery that has one is kept, if it can be.
pub(super) fn in_node(select: &Select, context: &Context<'_>) -> Result<(), Reason> {
    let reads_time = |node: &Expr| reads_clock(node) || says_now(node);
    let sources = Sources::of(select, context.catalog);
    Err(if context.dependencies.clock == ClockUse::Always && select.all_nodes().into_iter().any(reads_time) {
        "it reads the clock together with a column, so it also runs on a timer; compare the column with a time".into()
    } else if select.all_selects().into_iter().any(moves_unstable_column) {
        "the arms of a compound disagree on a column's type, and that column is grouped by, tested in HAVING or used beside a RIGHT or FULL JOIN; CAST the column in each arm".into()
    } else if select
        .all_selects()
        .into_iter()
        .flat_map(|select| &select.arms)
        .any(|block| shows_constant(block, &sources))
    {
        BARE_CONSTANT.into()
    } else if select.all_selects().iter().any(|select| !select.with.is_empty() && select.names_table()) {
        RECURSIVE.into()
    } else {
        return Ok(());
    })
}

/// Whether a patch would test an unstable column in a place where the query does not. A group or a partition is asked for
/// by a condition on its terms, and a `RIGHT` or `FULL JOIN` is split into plain joins. SQLite may carry the new
/// conditions into a compound's arms, where they compare by each arm's own type.
fn moves_unstable_column(select: &Select) -> bool {
    let partitions = select.exprs().flat_map(Expr::nodes).flat_map(|node| match node {
        Expr::Call(call) => call.over.as_ref().map_or(&[][..], |window| &window.partition),
        _ => &[],
    });
    let mut terms: Vec<Expr> = partitions.cloned().collect();
    let mut tests = Vec::new();
    for block in &select.arms {
        terms.extend(block.group_terms());
        terms.extend(block.items.iter().filter(|_| block.distinct).map(|item| item.expr.clone()));
        tests.extend(block.having.iter().flat_map(Expr::conjuncts).filter(|test| !test.has_aggregate()));
    }
    tests.extend(terms.iter().filter(|term| term.as_column().is_none()));
    let has_right_join =
        select.all_sources().into_iter().any(|source| matches!(source.join, Join::Right | Join::Full));
    tests.into_iter().flat_map(Expr::free_columns).any(|column| column.ty.is_unstable)
        || has_right_join && select.uses_unstable_column()
}

/// With no rows, such a column is NULL only where SQLite has not merged the subquery into the block.
fn shows_constant(block: &Block, sources: &Sources<'_>) -> bool {
    let is_computed = |column: &&Column| {
        block.sources.iter().any(|source| {
            source.id() == column.source
                && source.select().is_some_and(|inner| inner.is_rowwise() || inner.has_window())
        }) && sources.origin(&Expr::Column((*column).clone())).is_none()
    };
    block.is_total()
        && block.items.iter().any(|item| {
            let mut bare = item.expr.clone();
            bare.replace(&mut |node| node.as_aggregate().map(|_| Expr::null()));
            bare.free_columns().iter().any(is_computed)
        })
}

const RECURSIVE: &str = "its recursive CTE has a LIMIT, names a column outside, or gives the result its order; sort in the outermost SELECT";

/// Whether all its rows come from a recursion through a table that cannot be patched. Keeping that apart would spare nothing.
fn is_recursion(select: &Select) -> bool {
    let [source] = select.arms[0].sources.as_slice() else { return false };
    !select.with.is_empty()
        || source.select().is_some_and(|inner| {
            !inner.with.is_empty() && inner.names_table() && Recursion::of(inner).is_none()
        })
}

/// In the plan: it has to spare some change a run, and SQLite has to accept all its statements.
pub(super) fn in_plan(
    select: &Select,
    method: &Method,
    routing: &Routing,
    parts: &[Part],
    session: &Session,
) -> Result<(), Reason> {
    let is_made_of_kept = select.arms[0].sources.iter().any(|source| source.kept().is_some())
        || routing.reads.is_empty() && parts.iter().any(|part| part.role != Role::Clock);
    if !is_made_of_kept && routing.reads.iter().all(|read| matches!(read.effect, Effect::Rerun)) {
        return Err(why_unsliced(select, &routing.reads));
    }
    session
        .declare(parts.iter().flat_map(|part| [&part.tables.now, &part.tables.before]))
        .map_err(|_| UNUSUAL)?;
    statements(method, routing).try_for_each(|sql| session.prepare(sql).map(drop).map_err(|_| UNUSUAL.into()))
}

pub(super) fn statements<'a>(method: &'a Method, routing: &'a Routing) -> impl Iterator<Item = &'a String> {
    let (branches, mut all) = match method {
        Method::Rerun => (&[][..], Vec::new()),
        Method::Rows(plan) => (&plan.branches[..], Vec::new()),
        Method::Recursion(plan) => (&[][..], plan.steps.iter().collect()),
        Method::Groups(plan) => (&plan.branches[..], plan.formulas.iter().chain([&plan.ask_group]).collect()),
    };
    for branch in branches {
        all.extend(
            [&branch.load]
                .into_iter()
                .chain(&branch.ask)
                .chain(branch.refill.iter().map(|refill| &refill.from_value)),
        );
    }
    for read in &routing.reads {
        match &read.effect {
            Effect::Anchor(anchor) => all.extend(
                anchor
                    .detour
                    .iter()
                    .flat_map(|detour| &detour.hops)
                    .map(|(_, hop)| &hop.sql)
                    .chain(&anchor.values.sql),
            ),
            Effect::Reach(_, lookup) => all.push(&lookup.sql),
            Effect::Delegated | Effect::Rerun => {}
        }
    }
    all.into_iter()
        .chain(routing.leads.iter().map(|lead| &lead.sql))
        .chain(routing.crossings.iter().map(|crossing| &crossing.sql))
}

/// Why no table of a query can be an anchor.
fn why_unsliced(select: &Select, reads: &[Read]) -> Reason {
    if let Some((table, why)) =
        reads.iter().find_map(|read| Some((&read.table.name, read.table.blind_spot()?)))
    {
        format!("changes to {table} cannot be told by row: {why}").into()
    } else if select.all_selects().into_iter().any(Select::has_window) {
        "a window function spans all its rows; PARTITION BY a column, the same in every window, to have it patched".into()
    } else if select.arms[0].sources.is_empty() || reads.is_empty() {
        "its outermost SELECT has no table".into()
    } else {
        "each of its rows may depend on all rows of a subquery, which has a LIMIT or merges rows from several tables".into()
    }
}
