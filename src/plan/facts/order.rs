//! Where does the order of a subquery's rows show outside it?
//!
//! SQL promises that it shows nowhere. SQLite mostly keeps it, and applications rely on that.

use super::merging::has_bare_column;
use crate::syntax::{Block, Compound, Expr, Join, Select, Source};

/// Whether the order of the rows of an arm's sources can show in what `select` returns. `is_shown` says that its own order does.
pub(in crate::plan) fn reads_order(select: &Select, arm: &Block, is_shown: bool) -> bool {
    if !arm.is_aggregate() {
        return select.has_window()
            || select.order.is_empty() && (is_shown || select.limit.is_some()) && is_appended(select);
    }
    let is_sensitive = |node: &Expr| {
        node.as_aggregate().is_some_and(|call| {
            let is_accumulator = ["count", "sum", "total", "avg", "min", "max"].contains(&call.name.as_str());
            !(is_accumulator && call.is_built_in)
        })
    };
    let terms: Vec<Expr> = arm.group_terms().iter().map(|term| term.uncollated().clone()).collect();
    let items = arm.items.iter().map(|item| &item.expr);
    let mut outputs = items.chain(&arm.having).chain(select.order.iter().map(|term| &term.expr));
    outputs.any(|expr| expr.nodes().any(is_sensitive) || has_bare_column(expr, &terms))
}

/// Whether its rows are those of one arm after those of another.
fn is_appended(select: &Select) -> bool {
    select.arms.iter().all(|arm| arm.compound == Compound::UnionAll)
}

/// The subqueries that can be an arm's outer loop, and so give it their order.
fn leading(select: &Select) -> impl Iterator<Item = &Select> {
    let arms = select.arms.iter().filter(|arm| is_appended(select) && !arm.is_aggregate());
    arms.flat_map(|arm| &arm.sources).filter(|source| source.join != Join::Left).filter_map(Source::select)
}

/// Whether `select` has no `ORDER BY`, and yet has an order that a subquery gives it.
pub(in crate::plan) fn has_inner_order(select: &Select) -> bool {
    let has_order = |inner: &Select| {
        !inner.order.is_empty()
            || inner.with.iter().any(|cte| !cte.select.order.is_empty())
            || has_inner_order(inner)
    };
    select.order.is_empty() && leading(select).any(has_order)
}

/// Whether its rows come in the order in which a recursion finds them. A `LIMIT` then ends that recursion.
pub(in crate::plan) fn follows_recursion(select: &Select) -> bool {
    select.order.is_empty() && (!select.with.is_empty() || leading(select).any(follows_recursion))
}

/// Whether anything in a query gives its result an order.
pub(in crate::plan) fn shows_order(select: &Select) -> bool {
    let sorts = |node: &Expr| matches!(node, Expr::Call(call) if call.over.as_ref().is_some_and(|window| !window.order.is_empty()));
    !select.order.is_empty()
        || select.exprs().flat_map(Expr::nodes).any(sorts)
        || select.with.iter().any(|cte| !cte.select.order.is_empty())
        || leading(select).any(shows_order)
}
