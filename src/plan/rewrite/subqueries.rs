//! Rewrites that let the outermost `SELECT` see through views and subqueries.

use super::functions::is_aggregate;
use super::reason::Reason;
use super::resolve::column_name;
use crate::sqlite::Catalog;
use crate::syntax::{Block, Column, Expr, Item, OrderTerm, Select, Source};

fn merges_rows(select: &Select, catalog: &Catalog) -> bool {
    select.arms.iter().any(|block| block.distinct || is_aggregate(block, catalog))
}

/// Replaces `SELECT * FROM (inner)` by `inner`, with any outer `ORDER BY` of plain columns and `LIMIT`.
pub(super) fn unwrap(select: &Select) -> Option<Select> {
    let [block] = select.arms.as_slice() else { return None };
    let [source] = block.sources.as_slice() else { return None };
    let inner = source.select()?;
    let position = |expr: &Expr| if let Expr::Column(column) = expr { Some(column.index) } else { None };
    let is_bare =
        !block.distinct && block.filter.is_none() && block.group_by.is_empty() && block.having.is_none();
    let adds = !select.order.is_empty() || select.limit.is_some();
    let all_columns = (0..inner.arms[0].items.len()).map(Some);
    if !is_bare
        || adds && inner.limit.is_some()
        || !block.items.iter().map(|item| position(&item.expr)).eq(all_columns)
    {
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
    Some(unwrap(&merged).unwrap_or(merged))
}

/// Moves the `ORDER BY` of a view or subquery outwards. SQL does not promise that it shows there,
/// but SQLite keeps it and people rely on that.
pub(super) fn hoist_order(select: &mut Select, catalog: &Catalog) -> Result<(), Reason> {
    let merges = merges_rows(select, catalog);
    let [block] = select.arms.as_mut_slice() else { return Ok(()) };
    let is_alone = block.sources.len() == 1;
    for source in &mut block.sources {
        let Some(inner) = source.select_mut() else { continue };
        if inner.limit.is_some() || inner.arms.len() > 1 || merges_rows(inner, catalog) {
            continue;
        }
        hoist_order(inner, catalog)?;
        if inner.order.is_empty() {
            continue;
        } else if merges || select.order.is_empty() && !is_alone {
            return Err(
                "its order may come from a view or subquery; sort in the outermost SELECT alone".into()
            );
        }
        let terms = std::mem::take(&mut inner.order);
        let exprs: Vec<Expr> = terms.iter().map(|term| inner.arms[0].term(&term.expr)).collect();
        // After an order of the outer query's own, it settles ties.
        select.order.extend(
            terms.iter().zip(exprs).map(|(term, expr)| OrderTerm { expr: export(source, expr), ..*term }),
        );
    }
    Ok(())
}

/// Adds `expr` to the items of a subquery, and returns the column that it is outside.
fn export(source: &mut Source, expr: Expr) -> Expr {
    let id = source.id();
    let Some(items) = source.select_mut().map(|select| &mut select.arms[0].items) else { return expr };
    let (index, name) = (items.len(), column_name(items.len()));
    items.push(Item { alias: Some(name.clone()), ..Item::of(expr) });
    Expr::Column(Column { source: id, index, name: name.into() })
}

/// A column of a table that the block joins, passed up through the subqueries on the way.
pub(super) fn expose(block: &mut Block, column: &Column) -> Option<Expr> {
    block.sources.iter_mut().find_map(|source| {
        if source.id() == column.source {
            return Some(Expr::Column(column.clone()));
        }
        let inner = expose(&mut source.select_mut()?.arms[0], column)?;
        Some(export(source, inner))
    })
}
