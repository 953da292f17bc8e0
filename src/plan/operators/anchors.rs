//! Choosing the table whose rows name a block's slices.

use crate::plan::facts::governing::{Bound, Occurrence};
use crate::plan::facts::merging::{self, Merging};
use crate::plan::facts::{keys, slices};
use crate::plan::routes::context::Context;
use crate::plan::routes::links::Tree;
use crate::sqlite::TableKind;
use crate::syntax::{Access, Block, Comparison, Expr, Operator, Select, Source};

/// The slicing that links the most tables, and then has the fewest result rows for each anchor row.
pub(super) fn best_tree<'b>(
    block: &Block,
    merging: Merging,
    bound: &'b Bound<'b>,
    context: &Context<'_>,
) -> Option<Tree<'b>> {
    let is_rowwise = matches!(merging, Merging::None);
    let trees =
        slices::of(block, merging, &bound.sources).into_iter().rev().map(|slicing| Tree::new(slicing, bound));
    let best = trees.max_by_key(|tree| {
        let (anchor, occurrence) = (tree.anchors[0], &bound.occurrences[tree.anchors[0]]);
        let is_plain = occurrence.table.kind == TableKind::Ordinary;
        let route =
            is_plain.then(|| context.route(occurrence, &bound.sources, None, &mut Vec::new())).flatten();
        let determined = keys::determined_by(anchor, block, bound).len();
        let is_direct = !leads_through_pick(tree, block, bound);
        (tree.size(), tree.slicing.is_by_row(), is_direct, determined, is_plain, context.selectivity(&route))
    })?;
    let shared = best.by_shared_columns(&bound.joined(block));
    Some(shared.filter(|shared| is_rowwise && shared.size() >= best.size()).unwrap_or(best))
}

/// Whether the way from a subquery that picks a row of some table for another table's row, as in `at = (SELECT max(at) …
/// WHERE van = v.id)`, leads through the first table. It would reach all the rows that the subquery picks from.
fn leads_through_pick(tree: &Tree<'_>, block: &Block, bound: &Bound<'_>) -> bool {
    bound.joined(block).into_iter().any(|picked| {
        let Occurrence { source, conditions, .. } = &bound.occurrences[picked];
        let picking = conditions.iter().flat_map(|condition| match condition {
            Expr::Apply(Operator::Compare(Comparison::Equal), sides) => {
                sides.iter().filter_map(Expr::subquery).collect()
            }
            Expr::In(_, select) if select.limit.is_some() => vec![&**select],
            _ => Vec::new(),
        });
        let for_other = picking.filter(|select| {
            let named = select.free_columns();
            !named.is_empty() && named.iter().all(|column| column.source != *source)
        });
        let inside = for_other.flat_map(Select::all_sources).filter_map(|inner| bound.occurrence(inner.id()));
        inside.filter_map(|inner| tree.path(inner)).any(|path| path.contains(&picked))
    })
}

/// The rows that a block merges, with these columns.
pub(super) fn inputs(block: &Block, exprs: &[Expr]) -> Block {
    Block { sources: block.sources.clone(), filter: block.filter.clone(), ..Block::selecting(exprs.to_vec()) }
}

/// Whether a query has groups that are best kept up by their input rows. They are not if those rows have no anchor, or
/// if each group is one anchor row's. A large group of that kind becomes a query of its own, and is accumulated there.
pub(in crate::plan) fn is_accumulated(select: &Select, context: &Context<'_>) -> bool {
    let block = &select.arms[0];
    if !(block.distinct || block.is_aggregate()) || select.has_window() {
        return false;
    }
    // Any change to an ordered list has such a query loaded anew, which its input rows would not spare.
    let is_list = |source: &Source| source.kept().is_some_and(|table| table.access == Access::InOrder);
    if !select.names_table() && block.sources.iter().all(is_list) && block.is_total() {
        return false;
    }
    let bound = Bound::of(select, context.catalog);
    if context.splitter(&[]).branches(&inputs(block, &[Expr::null()])).len() > 1 {
        return true;
    }
    let Some(of_inputs) = best_tree(block, Merging::None, &bound, context) else { return false };
    if context.is_slice() {
        return true;
    }
    let of_groups = best_tree(block, merging::within(select, block, &bound.sources), &bound, context);
    !of_groups.is_some_and(|tree| tree.slicing.is_by_row() && tree.anchors == of_inputs.anchors)
}
