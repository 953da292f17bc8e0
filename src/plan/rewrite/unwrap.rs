//! `SELECT * FROM (inner)` is `inner`, which spares a view a second copy of its rows.

use crate::sqlite::Catalog;
use crate::syntax::{Expr, OrderTerm, Select};

/// Accepts a block that selects all columns of one subquery in their order, with at most an `ORDER BY` of plain columns
/// and a `LIMIT`. The subquery must convert no value on the way out.
pub(super) fn unwrap(select: &Select, _: &Catalog) -> Option<Select> {
    std::iter::successors(unwrap_once(select), unwrap_once).last()
}

fn unwrap_once(select: &Select) -> Option<Select> {
    let [block] = select.arms.as_slice() else { return None };
    let [source] = block.sources.as_slice() else { return None };
    let inner = source.select().filter(|inner| inner.with.is_empty() && inner.arms[0].values.is_empty())?;
    let position = |expr: &Expr| Some(expr.as_column()?.index);
    let is_bare =
        !block.distinct && block.filter.is_none() && !block.is_aggregate() && select.with.is_empty();
    let has_all_columns =
        block.items.iter().map(|item| position(&item.expr)).eq((0..inner.width()).map(Some));
    let sorts_or_limits = !select.order.is_empty() || select.limit.is_some();
    // A `max` in the inner order decides which row the bare columns come from.
    let needs_own_order = inner.limit.is_some() || inner.order.iter().any(|term| term.expr.has_aggregate());
    let converts = !inner.arms_agree_on_all_columns();
    if !is_bare || !has_all_columns || converts || sorts_or_limits && needs_own_order {
        return None;
    }
    let mut merged = inner.clone();
    if !select.order.is_empty() {
        let by_position = |term: &OrderTerm| {
            Some(OrderTerm { expr: Expr::Output(position(&block.term(&term.expr))?), ..*term })
        };
        merged.order = select.order.iter().map(by_position).collect::<Option<_>>()?;
    }
    if select.limit.is_some() {
        (merged.limit, merged.offset) = (select.limit.clone(), select.offset.clone());
    }
    Some(merged)
}
