//! `a RIGHT JOIN b` is `b LEFT JOIN a`, in which `b` can be an anchor.

use crate::sqlite::Catalog;
use crate::syntax::{Join, Relation, Select, Source};

/// Accepts a `RIGHT JOIN` of a block's first two sources, unless the second is a function, which may name the first.
/// SQLite carries conditions into a compound on the left of a `LEFT JOIN`, so no column may be unstable.
pub(super) fn turn_right_joins(select: &Select, _: &Catalog) -> Option<Select> {
    let is_function = |source: &Source| matches!(source.relation, Relation::Named { arguments: Some(_), .. });
    let (mut turned, mut has_changed) = (select.clone(), false);
    turned.for_each_select(&mut |select| {
        for block in &mut select.arms {
            if let [left, right, ..] = block.sources.as_mut_slice()
                && right.join == Join::Right
                && !is_function(right)
            {
                (left.join, left.on, right.join) = (Join::Left, right.on.take(), Join::Inner);
                std::mem::swap(left, right);
                has_changed = true;
            }
        }
    });
    (has_changed && !select.uses_unstable_column()).then_some(turned)
}
