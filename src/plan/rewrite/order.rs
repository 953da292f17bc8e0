//! An order inside a query either cannot show and is dropped, or shows and is said outside. What is left is rerun.

use crate::plan::facts::merging::merges_rows;
use crate::plan::facts::order::{has_inner_order, reads_order};
use crate::sqlite::Catalog;
use crate::syntax::{Block, Expr, Item, Join, Operator, OrderTerm, Select};

/// Accepts the `ORDER BY` of a query with one row, and that of a subquery in `FROM` which has no `LIMIT` and whose order
/// nothing reads. SQLite itself drops that under a join or another `ORDER BY`, unless there is an aggregate which may need it.
pub(super) fn drop_order(select: &Select, _: &Catalog) -> Option<Select> {
    let mut dropped = select.clone();
    drop_unless_shown(&mut dropped, !matches!(select.arms.as_slice(), [arm] if arm.is_total()));
    (dropped != *select).then_some(dropped)
}

fn drop_unless_shown(select: &mut Select, is_shown: bool) {
    let is_read = |arm: &Block| {
        let is_kept_by_sqlite =
            arm.sources.len() == 1 && (select.order.is_empty() || select.has_window()) || needs_order(select);
        is_kept_by_sqlite && reads_order(select, arm, is_shown)
    };
    let is_read: Vec<bool> = select.arms.iter().map(is_read).collect();
    // A `max` in the order decides which row the bare columns come from.
    let picks_row = select.order.iter().any(|term| term.expr.has_aggregate());
    if !is_shown
        && (select.limit.is_none() || matches!(select.arms.as_slice(), [arm] if arm.is_total()))
        && !picks_row
    {
        select.order.clear();
    }
    for (arm, is_read) in select.arms.iter_mut().zip(is_read) {
        arm.sources
            .iter_mut()
            .filter_map(|source| source.select_mut())
            .for_each(|inner| drop_unless_shown(inner, is_read));
    }
}

fn needs_order(select: &Select) -> bool {
    let mut calls = select.exprs().flat_map(Expr::nodes).filter_map(Expr::as_aggregate);
    calls.any(|call| !call.is_built_in || !["count", "min", "max"].contains(&call.name.as_str()))
}

/// Accepts a block that merges no rows, and sorts it as its subqueries are sorted. With window functions and no
/// `ORDER BY`, it sorts as the first window does, which is how SQLite returns the rows. So do the rows that an aggregate
/// such as `group_concat` takes from a window.
pub(super) fn inherit_order(select: &Select, _: &Catalog) -> Option<Select> {
    let mut sorted = select.clone();
    inherit(&mut sorted);
    (sorted != *select).then_some(sorted)
}

fn inherit(select: &mut Select) {
    let is_plain = matches!(select.arms.as_slice(), [block] if !block.distinct && !block.is_aggregate());
    if is_plain && select.has_window() && select.order.is_empty() {
        select.order = order_of_window(select);
    } else if matches!(select.arms.as_slice(), [block] if block.is_aggregate() && reads_order(select, block, true))
        && let [block] = select.arms.as_mut_slice()
        && let [source] = block.sources.as_mut_slice()
        && let Some(inner) = source.select_mut().filter(|inner| inner.order.is_empty())
        && inner.all_selects().into_iter().any(Select::has_window)
    {
        inherit(inner);
    } else if is_plain && !merges_rows(select) {
        let (has_own, is_alone) = (!select.order.is_empty(), select.arms[0].sources.len() == 1);
        // Under a `LIMIT`, SQLite stops at an early arm, where a sort would read all.
        let takes_all_arms = is_alone && select.limit.is_none();
        for source in select.arms[0].sources.iter_mut().filter(|source| source.join != Join::Left) {
            let id = source.id();
            let Some(inner) = source.select_mut() else { continue };
            let mut sorted = inner.clone();
            if sorted.arms.len() > 1 && takes_all_arms && !has_own {
                sorted = by_arm(inner).unwrap_or(sorted);
            } else if sorted.order.is_empty() && (is_alone || !sorted.has_window()) {
                inherit(&mut sorted);
            }
            // After an order of the outer query's own, that of a page settles ties.
            if (!has_own || sorted.limit.is_some())
                && let Some(terms) = export_order(&mut sorted, id)
            {
                select.order.extend(terms);
                sorted.order.retain(|_| sorted.limit.is_some());
                *inner = sorted;
            }
        }
    }
}

/// A `UNION ALL` of arms that have orders, sorted by the arm and then by that arm's order. It gains a column for the
/// arm's number, and one for each term.
fn by_arm(compound: &Select) -> Option<Select> {
    (has_inner_order(compound) && compound.limit.is_none() && !merges_rows(compound)).then_some(())?;
    let mut arms: Vec<Select> = compound.arms.iter().cloned().map(Select::from).collect();
    arms.iter_mut().for_each(inherit);
    arms.iter().all(|arm| !has_inner_order(arm)).then_some(())?;
    let mut sorted =
        Select { arms: arms.iter().map(|arm| arm.arms[0].clone()).collect(), ..compound.clone() };
    let mut add = |values: &dyn Fn(usize) -> Expr, like: &OrderTerm| {
        let index = sorted.width();
        sorted.arms.iter_mut().enumerate().for_each(|(at, arm)| arm.items.push(Item::of(values(at))));
        sorted.order.push(OrderTerm { expr: Expr::Output(index), ..*like });
    };
    add(&Expr::integer, &OrderTerm { expr: Expr::null(), descending: false, nulls_first: None });
    for (number, term) in
        arms.iter().enumerate().flat_map(|(at, arm)| arm.order.iter().map(move |term| (at, term)))
    {
        // Each arm gives the column the same type, so that no value is converted.
        let (ty, value) = (term.expr.ty(), Expr::Apply(Operator::Prefix("+"), vec![term.expr.clone()]));
        let collation = ty.collation_name()?;
        add(&|at| if at == number { value.clone() } else { Expr::null() }.collate(collation), term);
    }
    sorted.name_columns();
    Some(sorted)
}

fn order_of_window(select: &Select) -> Vec<OrderTerm> {
    let mut nodes = select.exprs().flat_map(Expr::nodes);
    let first = nodes.find_map(|node| if let Expr::Call(call) = node { call.over.clone() } else { None });
    let Some(window) = first.filter(|window| !window.order.is_empty() || select.limit.is_some()) else {
        return Vec::new();
    };
    let partition =
        window.partition.into_iter().map(|expr| OrderTerm { expr, descending: false, nulls_first: None });
    partition.chain(window.order).filter(|term| !term.expr.is_constant()).collect()
}

/// The order of the subquery `id`, in terms of its columns. It gains a column for each term that is not among them.
fn export_order(inner: &mut Select, id: usize) -> Option<Vec<OrderTerm>> {
    let takes_columns = inner.arms.len() == 1 && !inner.arms[0].distinct;
    let mut terms = Vec::new();
    for term in inner.order.clone() {
        let index = match *term.expr.uncollated() {
            Expr::Output(index) if inner.arms_agree(index) => index,
            _ if takes_columns => {
                let known = inner.arms[0].items.iter().position(|item| item.expr == term.expr);
                known.unwrap_or_else(|| inner.add_column(term.expr.clone()))
            }
            _ => return None,
        };
        let (column, ty) = (inner.column(id, index), term.expr.ty());
        let expr = if ty.is_explicit { column.collate(ty.collation_name()?) } else { column };
        terms.push(OrderTerm { expr, ..term });
    }
    Some(terms)
}
