//! A `LEFT JOIN` whose rows of NULLs all fail a comparison further out is an inner join. Then that comparison governs the
//! right side, and can route it and link it.

use crate::plan::facts::sources::alternatives;
use crate::sqlite::Catalog;
use crate::syntax::{Block, Comparison, Expr, Join, Operator, Select};

/// Accepts a right side of which a column, or a `CASE` that is that column or NULL, has to pass a comparison in a `WHERE`
/// or an `ON`. The comparison may stand outside subqueries that only filter and join.
pub(super) fn make_inner(whole: &Select, _: &Catalog) -> Option<Select> {
    let mut rewritten = whole.clone();
    rewritten.for_each_select(&mut |select| select.arms.iter_mut().for_each(in_block));
    (rewritten != *whole && !whole.uses_unstable_column()).then_some(rewritten)
}

fn in_block(block: &mut Block) {
    for value in compared(&block.filter) {
        require(block, &value);
    }
    for at in (0..block.sources.len()).rev() {
        for value in compared(&block.sources[at].on) {
            match block.sources[at].join {
                Join::Inner | Join::Cross => require(block, &value),
                Join::Left => require_inside(block, at, &value),
                Join::Right | Join::Full => {}
            }
        }
    }
}

/// The values that cannot be NULL where a clause holds.
fn compared(clause: &Option<Expr>) -> Vec<Expr> {
    let operands = |condition: &Expr| match condition {
        Expr::Apply(Operator::Compare(Comparison::Is | Comparison::IsNot), _) => Vec::new(),
        Expr::Apply(Operator::Compare(_) | Operator::Between, operands) => operands.clone(),
        _ => Vec::new(),
    };
    clause.iter().flat_map(Expr::conjuncts).flat_map(operands).collect()
}

/// Takes in that no row of `block` matters in which `value` is NULL.
fn require(block: &mut Block, value: &Expr) {
    if block.sources.iter().any(|source| matches!(source.join, Join::Right | Join::Full)) {
        return;
    } else if let [only] = alternatives(value).as_slice() {
        return require(block, only);
    }
    let is_own =
        |at: &usize| value.as_column().is_some_and(|column| column.source == block.sources[*at].id());
    let Some(at) = (0..block.sources.len()).find(is_own) else { return };
    if block.sources[at].join == Join::Left {
        block.sources[at].join = Join::Inner;
    }
    require_inside(block, at, value);
}

/// The same for the rows of one of its sources.
fn require_inside(block: &mut Block, at: usize, value: &Expr) {
    let source = &mut block.sources[at];
    let Some(column) = value.as_column().filter(|column| column.source == source.id()) else { return };
    if let Some(inner) = source.select_mut().filter(|inner| inner.is_rowwise() && !inner.arms[0].distinct) {
        let item = inner.arms[0].items[column.index].expr.clone();
        require(&mut inner.arms[0], &item);
    }
}
