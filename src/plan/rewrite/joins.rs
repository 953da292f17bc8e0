//! `a RIGHT JOIN b` is `b LEFT JOIN a`.

use crate::syntax::{Join, Relation, Select, Source};

pub(super) fn turn_right_joins(select: &mut Select) {
    let is_function = |source: &Source| matches!(source.relation, Relation::Named { arguments: Some(_), .. });
    for block in &mut select.arms {
        if let [left, right, ..] = block.sources.as_mut_slice()
            && right.join == Join::Right
            && !is_function(right)
        {
            (left.join, left.on, right.join) = (Join::Left, right.on.take(), Join::Inner);
            std::mem::swap(left, right);
        }
    }
}
