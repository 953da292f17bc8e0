//! `WHERE place <= k` on a window's rank needs only the rows that sort no later than the k-th of their partition.
//! An index finds those, where SQLite would rank every row.

use crate::plan::facts::governing::inner_sources;
use crate::sqlite::Catalog;
use crate::syntax::{Block, Call, Comparison, Expr, Join, Operator, OrderTerm, Select, SourceId, Window};

/// Accepts windows that have no partitions.
pub(super) fn cut_unpartitioned(select: &Select, _: &Catalog) -> Option<Select> {
    cut(select, &[])
}

/// Accepts a subquery whose windows all look only backwards in one order, and are partitioned by no more than the
/// `pinned` terms, which have one value in all its rows.
pub(in crate::plan) fn cut(whole: &Select, pinned: &[Expr]) -> Option<Select> {
    let (mut rewritten, mut has_changed) = (whole.clone(), false);
    rewritten.for_each_select(&mut |select| {
        for block in &mut select.arms {
            let conditions =
                block.sources.iter().filter(|source| source.join != Join::Left).flat_map(|source| &source.on);
            let bounds: Vec<_> =
                conditions.chain(&block.filter).flat_map(Expr::conjuncts).filter_map(upper_bound).collect();
            let required: Vec<SourceId> = inner_sources(block).iter().map(|source| source.id()).collect();
            for source in block.sources.iter_mut().filter(|source| required.contains(&source.id())) {
                let id = source.id();
                let Some(inner) = source.select_mut() else { continue };
                let mut own = bounds.iter().filter(|(source, ..)| *source == id);
                if let Some(cut) = own.find_map(|(_, column, most)| first_rows(inner, *column, most, pinned))
                {
                    (*inner, has_changed) = (cut, true);
                }
            }
        }
    });
    has_changed.then_some(rewritten)
}

/// A column, by its source and its index, and a value that it does not exceed.
fn upper_bound(condition: &Expr) -> Option<(SourceId, usize, Expr)> {
    let Expr::Apply(operator, operands) = condition else { return None };
    let (column, most) = match (operator, operands.as_slice()) {
        (Operator::Compare(Comparison::Equal), [most, column @ Expr::Column(_)])
        | (Operator::Compare(Comparison::Greater | Comparison::AtLeast), [most, column])
        | (Operator::Compare(Comparison::Equal | Comparison::Less | Comparison::AtMost), [column, most])
        | (Operator::Between, [column, _, most]) => (column.as_column()?, most),
        _ => return None,
    };
    matches!(most, Expr::Param(_) | Expr::Literal(_)).then(|| (column.source, column.index, most.clone()))
}

/// `select`, with just the rows that share their first sort value with one of its first `most` rows.
fn first_rows(select: &Select, column: usize, most: &Expr, pinned: &[Expr]) -> Option<Select> {
    let ([block], Expr::Call(rank)) = (select.arms.as_slice(), &select.arms[0].items.get(column)?.expr)
    else {
        return None;
    };
    let window = rank.over.as_ref().filter(|window| !window.order.is_empty())?;
    let mut calls = select
        .exprs()
        .flat_map(Expr::nodes)
        .filter_map(|node| if let Expr::Call(call) = node { Some(call) } else { None });
    let is_accepted = is_rank(rank)
        && calls.all(|call| call.over.is_none() || looks_back(call, window))
        && window.partition.iter().all(|term| pinned.contains(term))
        && window.order.iter().all(|term| !term.expr.has_subquery() && !term.expr.is_constant())
        && block.sources.iter().all(|source| !matches!(source.join, Join::Right | Join::Full))
        && !(block.distinct || block.is_aggregate() || select.limit.is_some());
    is_accepted.then_some(())?;

    let first = &window.order[0];
    let rows = Block {
        distinct: rank.name == "dense_rank",
        sources: block.sources.clone(),
        filter: block.filter.clone(),
        ..Block::selecting([first.expr.clone()])
    };
    let order = vec![OrderTerm { expr: Expr::Output(0), ..*first }];
    // A rank is less than any text. Some drivers bind every number as a real.
    let is_a = |kind| Expr::call("typeof", vec![most.clone()]).compare(Comparison::Equal, Expr::text(kind));
    let is_number = Expr::Apply(Operator::Or, vec![is_a("integer"), is_a("real")]);
    let whole = Expr::Apply(Operator::Cast("INTEGER".into()), vec![most.clone()]);
    let limit = Some(Expr::call("iif", vec![is_number, whole, Expr::no_limit()]));
    let mut test = Expr::In(first.expr.clone().into(), Select { order, limit, ..rows.into() }.into());
    // Where NULLs sort last and are not among the first, they still rank too low to be shown.
    if !first.expr.ty().is_never_null {
        test =
            Expr::Apply(Operator::Or, vec![test, first.expr.clone().compare(Comparison::Is, Expr::null())]);
    }
    let mut cut = select.clone();
    cut.arms[0].restrict([test]);
    Some(cut)
}

fn is_rank(call: &Call) -> bool {
    call.is_built_in && ["row_number", "rank", "dense_rank"].contains(&call.name.as_str())
}

/// Whether a call's value for a row depends on no row that sorts later in `window`.
fn looks_back(call: &Call, window: &Window) -> bool {
    call.over.as_ref().is_some_and(|own| {
        let has_default_frame = call.is_aggregate
            && own.frame.is_none()
            && !["ntile", "lead", "lag", "percent_rank", "cume_dist"].contains(&call.name.as_str());
        (&own.partition, &own.order) == (&window.partition, &window.order)
            && (is_rank(call) || has_default_frame)
    })
}
