//! Rewrites that let the outermost `SELECT` see through views and subqueries.

use super::expr::{column_name, has_aggregate, resolve_term};
use super::syntax::{Block, Expr, Item, Node, OrderTerm, Origin, Reason, Select, Source, column_expr};
use crate::sqlite::Catalog;
use crate::syntax::tokens::{Kind, Token};

fn merges_rows(select: &Select, catalog: &Catalog) -> bool {
    select.arms.iter().any(|block| {
        block.distinct
            || !block.group_by.is_empty()
            || block.items.iter().any(|item| has_aggregate(&item.expr, catalog))
    })
}

/// Replaces `SELECT * FROM (inner)` by `inner`, with any outer `ORDER BY` of plain columns and `LIMIT`.
pub(super) fn unwrap(select: &Select) -> Option<Select> {
    let [block] = select.arms.as_slice() else { return None };
    let [source @ Source { origin: Origin::Select { select: inner, .. }, .. }] = block.sources.as_slice()
    else {
        return None;
    };
    let position = |expr: &[Node]| {
        let (_, name) = column_name(expr)?;
        source.columns.iter().position(|column| column.eq_ignore_ascii_case(&name))
    };
    let is_bare =
        !block.distinct && block.filter.is_none() && block.group_by.is_empty() && block.having.is_none();
    let adds = !select.order.is_empty() || select.limit.is_some();
    let all_columns = (0..source.columns.len()).map(Some);
    if !is_bare
        || adds && inner.limit.is_some()
        || !block.items.iter().map(|item| position(&item.expr)).eq(all_columns)
    {
        return None;
    }
    let mut merged = (**inner).clone();
    if !select.order.is_empty() {
        let by_position = |term: &OrderTerm| {
            let number = position(&resolve_term(&term.expr, block, true).ok()?)? + 1;
            Some(OrderTerm { expr: vec![Node::Token(Token::new(Kind::Number, number.to_string()))], ..*term })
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
        let Origin::Select { select: inner, .. } = &mut source.origin else { continue };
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
        let exprs = terms
            .iter()
            .map(|term| resolve_term(&term.expr, &inner.arms[0], true))
            .collect::<Result<Vec<_>, _>>()?;
        // After an order of the outer query's own, it settles ties.
        select.order.extend(
            terms.iter().zip(exprs).map(|(term, expr)| OrderTerm { expr: export(source, expr), ..*term }),
        );
    }
    Ok(())
}

/// Adds `expr` to the result of a subquery, and returns its name outside.
fn export(source: &mut Source, expr: Expr) -> Expr {
    let name = format!("_livelite_{}", source.columns.len());
    if let Origin::Select { select, .. } = &mut source.origin {
        select.arms[0].items.push(Item { expr, alias: Some(name.clone()) });
    }
    source.columns.push(name.clone());
    column_expr(&source.alias, &name)
}

/// A column of the table that `path` leads to, passed up through the subqueries on the way.
pub(super) fn expose(block: &mut Block, path: &[usize], column: &str) -> Expr {
    let source = &mut block.sources[path[0]];
    let Origin::Select { select, .. } = &mut source.origin else { return column_expr(&source.alias, column) };
    let inner = expose(&mut select.arms[0], &path[1..], column);
    export(source, inner)
}
