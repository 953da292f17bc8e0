//! What a grouped block does besides grouping moves out of it: a filter below, and a second merging above.

use crate::plan::facts::merging::{self, Term};
use crate::plan::facts::sources::Sources;
use crate::sqlite::Catalog;
use crate::syntax::{Block, Expr, Operator, Select};

/// Accepts the conditions of `HAVING` that all rows of a group pass together. In `WHERE` they route.
/// Leaves a condition on an unstable column where it is.
pub(super) fn having_into_where(select: &Select, catalog: &Catalog) -> Option<Select> {
    let ([block], Some(having)) = (select.arms.as_slice(), &select.arms[0].having) else { return None };
    let sources = Sources::of(select, catalog);
    let terms: Vec<Term> = merging::fixed_in_groups(block, &sources).iter().filter_map(Term::of).collect();
    let is_movable = |condition: &Expr| {
        let is_stable = condition.free_columns().iter().all(|column| !column.ty.is_unstable);
        is_stable && !block.is_total() && merging::is_per_group(condition, block, &terms, &sources)
    };
    let (moved, kept): (Vec<Expr>, Vec<Expr>) = having.conjuncts().into_iter().cloned().partition(is_movable);
    (!moved.is_empty()).then_some(())?;
    let mut rewritten = select.clone();
    rewritten.arms[0].having = Expr::all(kept);
    rewritten.arms[0].restrict(moved);
    Some(rewritten)
}

/// Accepts a grouped block with window functions or `DISTINCT`, and has those read the groups from a subquery.
/// What becomes a column there must have no `COLLATE` inside, and must not be JSON.
pub(super) fn split_groups(select: &Select, _: &Catalog) -> Option<Select> {
    let [block] = select.arms.as_slice() else { return None };
    (block.is_aggregate() && (block.distinct || select.has_window())).then_some(())?;
    let id = select.next_source();
    let mut groups = Select::from(Block {
        distinct: false,
        items: Vec::new(),
        group_by: block.group_terms(),
        ..block.clone()
    });
    let above = Block { distinct: block.distinct, items: block.items.clone(), ..Block::default() };
    let (mut outer, mut is_exact) = (Select { order: select.order.clone(), ..above.into() }, true);
    outer.replace(&mut |node| {
        let is_windowed = node.nodes().any(|part| matches!(part, Expr::Call(call) if call.over.is_some()));
        if is_windowed || matches!(node, Expr::Apply(Operator::Row | Operator::Collate(_), _)) {
            is_exact &= node.subquery().is_none();
            return None;
        } else if node.free_columns().is_empty() && !node.has_aggregate() {
            return Some(node.clone());
        }
        is_exact &= !node.ty().may_be_json && !node.ty().is_explicit;
        let known = groups.arms[0].items.iter().position(|item| item.expr == *node);
        let index = known.unwrap_or_else(|| groups.add_column(node.clone()));
        Some(groups.column(id, index))
    });
    let has_aggregate = groups.arms[0].items.iter().any(|item| item.expr.has_aggregate());
    (is_exact && groups.width() > 0 && (has_aggregate || !block.is_total())).then_some(())?;
    outer.arms[0].sources = Block::from_subquery(groups, id, 0).sources;
    Some(Select { limit: select.limit.clone(), offset: select.offset.clone(), ..outer })
}
