//! What the calls in an expression do.

use crate::sqlite::Catalog;
use crate::syntax::{Block, Call, Expr, Select};

/// The call, if `expr` is one of an aggregate function, without `OVER`.
pub(super) fn as_aggregate<'a>(expr: &'a Expr, catalog: &Catalog) -> Option<&'a Call> {
    let Expr::Call(call) = expr else { return None };
    let function = catalog.function(&call.name, call.arguments.len())?;
    (function.aggregate && call.over.is_none()).then_some(call)
}

pub(super) fn has_aggregate(expr: &Expr, catalog: &Catalog) -> bool {
    expr.nodes().any(|node| as_aggregate(node, catalog).is_some())
}

pub(super) fn is_built_in(call: &Call, catalog: &Catalog) -> bool {
    catalog.function(&call.name, call.arguments.len()).is_some_and(|function| function.built_in)
}

/// Whether the block makes one row of each group.
pub(super) fn is_aggregate(block: &Block, catalog: &Catalog) -> bool {
    !block.group_by.is_empty()
        || block.having.is_some()
        || block.items.iter().any(|item| has_aggregate(&item.expr, catalog))
}

pub(super) fn has_window(select: &Select) -> bool {
    select.exprs().flat_map(Expr::nodes).any(|node| matches!(node, Expr::Call(call) if call.over.is_some()))
}

/// Whether each of its rows stands for itself, whatever other rows there are. `DISTINCT` is not looked at.
pub(super) fn is_rowwise(select: &Select, catalog: &Catalog) -> bool {
    let [block] = select.arms.as_slice() else { return false };
    select.limit.is_none() && block.values.is_empty() && !is_aggregate(block, catalog) && !has_window(select)
}
