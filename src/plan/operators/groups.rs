//! The statements of the strategy `groups`.

use super::anchors::inputs;
use super::branch::{self, Wanted};
use super::composer::Composer;
use super::selection::Selection;
use crate::plan::compiled::{Cell, GroupsPlan};
use crate::plan::facts::merging::fixed_in_groups;
use crate::plan::facts::sources::{Sources, known_collation};
use crate::plan::parts::{KeptEffect, Routing};
use crate::plan::reason::Reason;
use crate::plan::routes::context::{Context, kept_index};
use crate::plan::terms::Accumulator;
use crate::syntax::{Block, Comparison, Expr, Select, Writer};

pub(in crate::plan) fn plan(
    select: &Select,
    is_keyed: bool,
    context: &Context<'_>,
    routing: &mut Routing,
) -> Result<GroupsPlan, Reason> {
    let (user, sources, first_slot) =
        (&select.arms[0], &Sources::of(select, context.catalog), context.first_slot());
    let terms = match (user.distinct, user.is_aggregate()) {
        (true, true) => return Err("it has both DISTINCT and aggregates; one of them may be enough".into()),
        (true, false) => user.items.iter().map(|item| item.expr.clone()).collect(),
        (false, _) => user.group_terms(),
    };
    let mut outputs = Selection::new(sources, &user.items);
    let mut sorting = outputs.sorting(select, context.session)?;
    let grouping = terms
        .iter()
        .map(|term| Ok((outputs.add(term), known_collation(term)?)))
        .collect::<Result<Vec<_>, Reason>>()?;
    sorting.keep_places(is_keyed);
    sorting.break_ties(grouping.iter().copied(), true);

    let having = user.having.clone().map(|having| Expr::integer(1).only_if(having));
    let mut asked: Vec<Expr> = outputs
        .items
        .iter()
        .map(|item| item.expr.clone())
        .chain([having.clone().unwrap_or(Expr::integer(1))])
        .collect();
    let fixed = has_one_extreme(&asked).then(|| fixed_in_groups(user, sources));
    let blank = || Composer::new(terms.clone(), fixed.clone(), first_slot);
    let mut composer = blank();
    let exprs = outputs.items.iter().map(|item| Some(&item.expr)).chain([having.as_ref()]);
    let cells: Option<Vec<Cell>> =
        exprs.map(|expr| expr.map_or(Some(Cell::True), |expr| composer.cell(expr))).collect();
    let Composer { traits, accumulators, picked, formulas, operands, .. } =
        if cells.is_some() { composer } else { blank() };

    let mut columns: Vec<Expr> =
        traits.iter().chain(accumulators.iter().map(|kept| &kept.argument)).chain(&picked).cloned().collect();
    // Where SQLite makes the outputs, the tables that only they read still have to be linked.
    let unlisted =
        asked.iter().flat_map(Expr::nodes).filter(|node| cells.is_none() && node.subquery().is_some());
    columns.extend(
        unlisted.map(|node| node.clone().only_if(Expr::integer(0))).chain(traits.is_empty().then(Expr::null)),
    );
    if columns[traits.len()..].iter().any(|column| column.has_aggregate()) {
        return Err("it looks for an aggregate in a subquery; join that subquery to the groups".into());
    }
    let is_certain = cells.is_some()
        && accumulators
            .iter()
            .all(|kept| !matches!(kept.accumulator, Accumulator::Min(_) | Accumulator::Max(_)));
    let sought: Vec<usize> = (0..terms.len()).filter(|_| !is_certain).collect();
    let wanted = Wanted { grouping: &sought, splits_left_joins: true, ..Wanted::default() };
    let drafts = branch::drafts(inputs(user, &columns), &wanted, context, routing)?;
    // A total has its row even with no input row that a change could reach.
    let beyond_inputs = if cells.is_some() && !user.is_total() { &formulas } else { &asked };
    let outside_aggregates = |expr: &Expr| {
        let mut rest = expr.clone();
        rest.replace(&mut |node| node.as_aggregate().filter(|_| cells.is_some()).map(|_| Expr::null()));
        rest.all_sources().into_iter().filter_map(kept_index).collect::<Vec<_>>()
    };
    let effect = || if cells.is_some() { KeptEffect::Compose } else { KeptEffect::Reload };
    routing
        .kept_effects
        .extend(beyond_inputs.iter().flat_map(outside_aggregates).map(|kept| (kept, effect())));

    let extremes = accumulators
        .iter()
        .filter(|kept| matches!(kept.accumulator, Accumulator::Min(_) | Accumulator::Max(_)));
    asked.extend(extremes.map(|kept| Expr::Call(kept.call.clone().into())));
    asked.extend(picked.iter().cloned());
    let extreme = accumulators
        .iter()
        .position(|kept| matches!(kept.accumulator, Accumulator::Min(_) | Accumulator::Max(_)));
    let all_groups = Block {
        group_by: grouping.iter().map(|(column, _)| Expr::Output(*column)).collect(),
        ..inputs(user, &asked)
    };
    let mut one_group = all_groups.clone();
    one_group.restrict(
        (first_slot..)
            .zip(&terms)
            .map(|(slot, term)| sources.unconverted(term).compare(Comparison::Is, Expr::Param(slot))),
    );
    Ok(GroupsPlan {
        branches: drafts.into_iter().map(|draft| draft.finish(context)).collect(),
        ask_group: Writer::by_key().statement(&one_group.into()),
        ask_all_groups: Writer::default().statement(&all_groups.into()),
        trait_count: traits.len(),
        having: outputs.items.len(),
        accumulators: accumulators.iter().map(|kept| kept.accumulator).collect(),
        formulas: (!formulas.is_empty())
            .then(|| Writer::default().statement(&Block::selecting(formulas).into())),
        picking: extreme.filter(|_| !picked.is_empty()).map(|extreme| (extreme, picked.len())),
        operands,
        sorting,
        grouping,
        cells,
    })
}

/// Whether SQLite takes the bare columns among `outputs` from the row of one `min` or `max`.
fn has_one_extreme(outputs: &[Expr]) -> bool {
    let calls = outputs.iter().flat_map(Expr::nodes).filter_map(Expr::as_aggregate);
    let mut extremes = calls.filter(|call| ["min", "max"].contains(&call.name.as_str()));
    extremes.next().is_some_and(|first| first.filter.is_none() && extremes.all(|other| other == first))
}
