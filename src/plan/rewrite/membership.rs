//! `NOT IN`, and any other `IN` of which more matters than whether it is true.
//!
//! Whether `x IN (S)` is true depends only on the rows of `S` that equal `x`, which makes a link. If it is not, it is
//! NULL when `S` has a NULL, or when `x` is NULL and `S` has any row. Those two become subqueries, which are kept apart.

use crate::sqlite::Catalog;
use crate::syntax::{Block, Comparison, Expr, Operator, Select};

/// Accepts a column that is sought in a subquery. Where either can be NULL, the subquery must name nothing outside itself.
pub(super) fn spell_out(whole: &Select, _: &Catalog) -> Option<Select> {
    let (mut rewritten, fresh) = (whole.clone(), whole.next_source());
    visit_select(&mut rewritten, fresh);
    (rewritten != *whole).then_some(rewritten)
}

fn visit_select(select: &mut Select, fresh: usize) {
    for block in &mut select.arms {
        let conditions = block.sources.iter_mut().flat_map(|source| &mut source.on).chain(&mut block.filter);
        conditions.for_each(|condition| visit(condition, true, fresh));
        block.items.iter_mut().for_each(|item| visit(&mut item.expr, false, fresh));
        block
            .sources
            .iter_mut()
            .filter_map(|source| source.select_mut())
            .for_each(|inner| visit_select(inner, fresh));
    }
}

fn visit(expr: &mut Expr, only_truth_matters: bool, fresh: usize) {
    // The copies are made first, and are left as they are. Otherwise each level of nesting would triple the query.
    let unknown_if = match expr {
        Expr::In(sought, select) if !only_truth_matters => when_unknown(sought, select, fresh),
        _ => None,
    };
    let passes_truth = only_truth_matters && matches!(expr, Expr::Apply(Operator::And | Operator::Or, _));
    expr.operands_mut().into_iter().for_each(|operand| visit(operand, passes_truth, fresh));
    if let Some(select) = expr.subquery_mut() {
        visit_select(select, fresh);
    }
    if let Some(conditions) = unknown_if {
        let unknown = conditions.into_iter().flat_map(|condition| [condition, Expr::null()]);
        let operands = [expr.clone(), Expr::integer(1)].into_iter().chain(unknown).chain([Expr::integer(0)]);
        *expr = Expr::Apply(Operator::Case { has_base: false, has_else: true }, operands.collect());
    }
}

/// The conditions under which `sought IN (select)` is NULL, given that it is not true.
fn when_unknown(sought: &Expr, select: &Select, fresh: usize) -> Option<Vec<Expr>> {
    (sought.as_column().is_some() && select.names_table()).then_some(())?;
    let is_null = |value: Expr| value.compare(Comparison::Is, Expr::null());
    let mut conditions = Vec::new();
    if !sought.ty().is_never_null {
        conditions.extend(Expr::all([is_null(sought.clone()), Expr::Exists(select.clone().into())]));
    }
    if !select.column_type(0).is_never_null && !excludes_null(select) {
        let nulls = Block {
            filter: Some(is_null(select.column(fresh, 0))),
            ..Block::from_subquery(select.clone(), fresh, 1)
        };
        conditions.push(Expr::Exists(Box::new(nulls.into())));
    }
    (conditions.is_empty() || select.free_columns().is_empty()).then_some(conditions)
}

/// `SELECT x … WHERE x IS NOT NULL`.
fn excludes_null(select: &Select) -> bool {
    let arm = &select.arms[0];
    let test = arm.items[0].expr.clone().compare(Comparison::IsNot, Expr::null());
    select.is_rowwise() && arm.filter.iter().flat_map(Expr::conjuncts).any(|condition| *condition == test)
}
