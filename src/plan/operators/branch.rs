//! Plans the branches of a query: for each, its anchor, what each of its tables leads to, and its statements.

use super::anchors::best_tree;
use super::asking::SliceFilter;
use super::selection::Selection;
use crate::plan::compiled::Branch;
use crate::plan::explanation::Cost;
use crate::plan::facts::governing::{Bound, Occurrence};
use crate::plan::facts::keys;
use crate::plan::facts::merging::{self, Merging};
use crate::plan::parts::{Effect, Routing, SliceKey};
use crate::plan::reason::{Reason, UNUSUAL};
use crate::plan::routes::context::Context;
use crate::plan::routes::indexes;
use crate::plan::routes::reads::Linker;
use crate::plan::terms::SortKey;
use crate::syntax::{Block, Expr, Item, Select, Source, SourceId, Writer};

/// What the caller needs of each branch.
#[derive(Default)]
pub(in crate::plan) struct Wanted<'a> {
    /// Whether hidden columns are to tell all rows apart.
    pub(in crate::plan) identity: bool,
    /// For a window, its order.
    pub(in crate::plan) window: &'a [SortKey],
    /// The columns that one group is asked for by.
    pub(in crate::plan) grouping: &'a [usize],
    /// Whether a left join to many rows is worth a branch of its own, so that a change to one of those asks for one.
    pub(in crate::plan) splits_left_joins: bool,
}

/// A branch before its statements are written.
pub(in crate::plan) struct Draft {
    pub(in crate::plan) block: Block,
    key: SliceKey,
    pub(in crate::plan) key_columns: Vec<usize>,
    /// The columns that tell apart the rows of one slice, if there are such.
    pub(in crate::plan) identity: Option<Vec<usize>>,
    /// Whether a condition on the first sort key only leaves rows out, and changes none.
    pub(in crate::plan) can_refill: bool,
    slice_filter: Option<SliceFilter>,
    pub(in crate::plan) can_delegate: bool,
}

impl Draft {
    pub(in crate::plan) fn finish(self, context: &Context<'_>) -> Branch {
        let (slice_filter, whole) = (self.slice_filter.as_ref(), Select::from(self.block.clone()));
        let cost = match whole.all_selects() {
            selects if selects.iter().any(|select| select.has_window()) => Cost::Partition,
            selects if selects.iter().any(|select| merging::merges_rows(select)) => Cost::Group,
            _ => Cost::Row,
        };
        Branch {
            ask: slice_filter.map(|slice_filter| slice_filter.ask(&self.block)),
            own_query: slice_filter.and_then(|slice_filter| slice_filter.own_query(&self.block, context)),
            can_delegate: self.can_delegate,
            cost,
            load: Writer::default().statement(&whole),
            refill: None,
            key: self.key,
            key_columns: self.key_columns,
        }
    }
}

/// `block` has all the columns that the caller needs. The drafts have hidden ones after those. The ways into them are
/// added to `routing`.
pub(super) fn drafts(
    block: Block,
    wanted: &Wanted<'_>,
    context: &Context<'_>,
    routing: &mut Routing,
) -> Result<Vec<Draft>, Reason> {
    let whole = Select::from(block);
    let bound = Bound::of(&whole, context.catalog);
    let many = if wanted.splits_left_joins { keys::joined_to_many(&bound) } else { Vec::new() };
    let blocks = match merging::within(&whole, &whole.arms[0], &bound.sources) {
        Merging::None => context.splitter(&many).branches(&whole.arms[0]),
        Merging::By(_) => whole.arms.clone(),
    };
    let is_alone = blocks.len() == 1;
    let numbered = |(number, mut block): (u8, Block)| {
        block.items.extend((!is_alone).then(|| Item::of(Expr::integer(number.into()))));
        draft(&block.into(), number, is_alone, wanted, context, routing)
    };
    (0..).zip(blocks).map(numbered).collect()
}

fn draft(
    select: &Select,
    number: u8,
    is_alone: bool,
    wanted: &Wanted<'_>,
    context: &Context<'_>,
    routing: &mut Routing,
) -> Result<Draft, Reason> {
    let (own, bound) = (&select.arms[0], Bound::of(select, context.catalog));
    let merging = || merging::within(select, own, &bound.sources);
    let tree = best_tree(own, merging(), &bound, context);
    let by_row = tree.as_ref().filter(|tree| tree.slicing.is_by_row()).map(|tree| tree.anchors[0]);
    let on_anchor = |column: usize| {
        bound.origin(own.items[column].expr.uncollated()).filter(|origin| Some(origin.occurrence) == by_row)
    };

    // The hidden columns say which slice a row is in, and tell it from the others there.
    let (mut block, mut selection) = (own.clone(), Selection::new(&bound.sources, &own.items));
    selection.shares_columns = is_alone;
    let mut add = |holder: SourceId, expr: &Expr| selection.add_from(&mut block, holder, expr).ok_or(UNUSUAL);
    let key_exprs =
        tree.iter().flat_map(|tree| tree.slicing.key.iter().map(|expr| (tree.slicing.holder, expr)));
    let key_columns = key_exprs.map(|(holder, expr)| add(holder, expr)).collect::<Result<Vec<_>, _>>()?;
    let determined = by_row.map(|anchor| keys::determined_by(anchor, own, &bound)).unwrap_or_default();
    let identity = keys::identity(own, &determined, &bound).filter(|_| wanted.identity);
    let identity =
        identity.map(|parts| parts.iter().map(|(holder, expr)| add(*holder, expr)).collect()).transpose()?;
    block.items = selection.items;

    let sorted_by = wanted.window.first().and_then(|key| Some((on_anchor(key.column)?, *key)));
    let can_refill = identity.is_some() && (matches!(merging(), Merging::None) || sorted_by.is_some());
    let edge = sorted_by.filter(|_| can_refill && context.params > 0).map(|(origin, key)| {
        let Occurrence { source, table, .. } = &bound.occurrences[origin.occurrence];
        (table.column_expr(*source, origin.column), key)
    });
    let collations = tree.iter().flat_map(|tree| tree.slicing.collations.clone()).collect();
    let (key, first_read) = (SliceKey { branch: number, collations }, routing.reads.len());
    Linker { context, select, bound: &bound, key: &key, routing }.link(tree.as_ref(), edge);

    let shown: Vec<SourceId> =
        own.items.iter().flat_map(|item| item.expr.all_sources()).map(Source::id).collect();
    let reads = routing.reads[first_read..].iter().zip(&bound.occurrences);
    let unlinked: Vec<SourceId> =
        reads.filter(|(read, _)| read.effect == Effect::Rerun).map(|(_, at)| at.source).collect();
    let can_delegate = by_row.is_some()
        && matches!(merging(), Merging::None)
        && !unlinked.is_empty()
        && unlinked.iter().all(|source| shown.contains(source))
        && wanted.window.iter().all(|key| !own.items[key.column].expr.has_subquery());

    if let Some(tree) = &tree {
        let sorting = wanted.window.iter().map(|key| key.column).map_while(on_anchor);
        let sought = sorting.chain(wanted.grouping.iter().filter_map(|&column| on_anchor(column)));
        let is_needed = !wanted.window.is_empty() || !wanted.grouping.is_empty();
        let sought = is_needed.then(|| sought.map(|origin| origin.column).collect());
        routing.indexes.extend(indexes::missing(tree, &bound, &routing.reads[first_read..], sought));
    }
    let slice_filter = tree.map(|tree| SliceFilter::of(select, &tree, &bound, context.first_slot()));
    Ok(Draft { block, key, key_columns, identity, can_refill, slice_filter, can_delegate })
}
