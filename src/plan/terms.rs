//! What the operators sort by, and what they total.

use std::cmp::Ordering;

use crate::value::{Collation, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SortKey {
    pub(crate) column: usize,
    pub(crate) collation: Collation,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl SortKey {
    pub(crate) fn compare(order: &[Self], a: &[Value], b: &[Value]) -> Ordering {
        for key in order {
            let (a, b) = (&a[key.column], &b[key.column]);
            let reversed = if a.is_null() || b.is_null() { !key.nulls_first } else { key.descending };
            match key.collation.compare(a, b) {
                Ordering::Equal => {}
                ordering => return if reversed { ordering.reverse() } else { ordering },
            }
        }
        Ordering::Equal
    }
}

/// An aggregate that can be kept up as rows come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accumulator {
    Count,
    CountDistinct(Collation),
    Sum,
    Total,
    Average,
    Min(Collation),
    Max(Collation),
}
