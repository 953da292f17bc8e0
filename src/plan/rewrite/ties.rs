//! Where a subquery's `LIMIT` may take any of the rows that tie, their ids decide. Then all the statements that are
//! written from the tree take the same rows, as the two readings of one CTE must.

use crate::plan::facts::governing::Bound;
use crate::plan::facts::keys;
use crate::plan::facts::order::{follows_recursion, has_inner_order};
use crate::sqlite::Catalog;
use crate::syntax::{Expr, OrderTerm, Select};

/// Accepts a subquery in `FROM` or after `IN` that has a `LIMIT` and names nothing outside itself. It must have an order
/// of its own, or none at all.
pub(super) fn settle(whole: &Select, catalog: &Catalog) -> Option<Select> {
    let mut settled = whole.clone();
    settled.for_each_select(&mut |select| {
        let sources = select.arms.iter_mut().flat_map(|arm| &mut arm.sources);
        sources.filter_map(|source| source.select_mut()).for_each(|inner| break_ties(inner, catalog));
        select.exprs_mut().for_each(|expr| in_lists(expr, catalog));
    });
    (settled != *whole).then_some(settled)
}

fn in_lists(expr: &mut Expr, catalog: &Catalog) {
    expr.operands_mut().into_iter().for_each(|operand| in_lists(operand, catalog));
    if let Expr::In(_, select) = expr {
        break_ties(select, catalog);
    }
}

fn break_ties(select: &mut Select, catalog: &Catalog) {
    if !is_open(select) {
        return;
    }
    let terms = ids(select, catalog).unwrap_or_else(|| (0..select.width()).map(Expr::Output).collect());
    // They run the same way as the last term, so that an index can still give the order.
    let descending = select.order.last().is_some_and(|term| term.descending);
    for expr in terms {
        if !select.arms[0].term(&expr).is_constant() || select.arms.len() > 1 {
            select.order.extend((!sorts_by(select, &expr)).then_some(OrderTerm {
                expr,
                descending,
                nulls_first: None,
            }));
        }
    }
}

fn is_open(select: &Select) -> bool {
    let takes_all =
        select.offset.is_none() && select.limit.as_ref().is_none_or(|limit| *limit == Expr::no_limit());
    !takes_all
        && select.names_table()
        && select.free_columns().is_empty()
        && !select.arms[0].is_total()
        && (!select.order.is_empty() || select.arms.len() == 1 && !select.has_window())
        && !has_inner_order(select)
        && !follows_recursion(select)
        && !(0..select.width()).all(|index| sorts_by(select, &Expr::Output(index)))
}

fn sorts_by(select: &Select, expr: &Expr) -> bool {
    let written_out =
        |term: &Expr| if select.arms.len() == 1 { select.arms[0].term(term) } else { term.clone() };
    select.order.iter().any(|term| written_out(&term.expr) == written_out(expr))
}

/// What tells the rows of a block apart, with the id of the table that determines most of the others first.
fn ids(select: &mut Select, catalog: &Catalog) -> Option<Vec<Expr>> {
    let ([block], bound) = (select.arms.as_slice(), Bound::of(select, catalog)) else { return None };
    let candidates =
        bound.inner(block).into_iter().rev().map(|start| keys::determined_by(start, block, &bound));
    let determined = candidates.max_by_key(Vec::len).unwrap_or_default();
    let mut parts = keys::identity(block, determined.get(1..).unwrap_or_default(), &bound)?;
    parts.sort_by_key(|(holder, _)| bound.occurrence(*holder) != determined.first().copied());
    parts.iter().map(|(holder, expr)| select.arms[0].expose(*holder, expr)).collect()
}
