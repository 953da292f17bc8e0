//! The statements of the strategies `rows` and `window`.

use super::selection::Selection;
use super::shape::Shape;
use super::syntax::{Node, Reason, Writer};
use super::{Layout, SortKey, keys};
use crate::sqlite::{Session, join};
use crate::value::Collation;

/// Each statement returns the user's columns, then hidden ones. Its parameters are the query's,
/// then those named here.
#[derive(Debug)]
pub(crate) struct RowsPlan {
    pub(crate) layout: Layout,
    /// The columns that hold the anchor row's id.
    pub(crate) id: Vec<usize>,
    /// Every row; for a window, the first so many, in order.
    pub(crate) load: String,
    /// The rows of one anchor row, given its id.
    pub(crate) ask: String,
    pub(crate) refill: Option<Refill>,
}

#[derive(Debug)]
pub(crate) struct Refill {
    /// So many rows, from a given value of the first sort key on.
    pub(crate) from_value: String,
    /// So many rows whose first sort key is NULL.
    pub(crate) nulls: String,
}

pub(super) fn plan(
    shape: &Shape,
    anchor: usize,
    key: Option<&[usize]>,
    params: usize,
    session: &Session,
) -> Result<RowsPlan, Reason> {
    let mut block = shape.select.arms[0].clone();
    let mut selection = Selection::new(&shape.bound, &block.items);
    let mut layout = selection.layout(&shape.select, session)?;
    let id = selection.add_id(&mut block, anchor, &shape.occurrences)?;
    let mut ties = [key.filter(|_| layout.order.is_empty()).unwrap_or_default(), &id].concat();
    let determined = keys::determined_by(anchor, &shape.bound, &shape.occurrences);
    for (member, _) in shape.bound.members.iter().filter(|(member, _)| !determined.contains(member)) {
        ties.extend(selection.add_id(&mut block, *member, &shape.occurrences)?);
    }
    layout.by_arrival = layout.order.is_empty() && key.is_none();
    layout.break_ties(ties.into_iter().map(|column| (column, Collation::Binary)));

    let statement = |keyed, tests: &[(usize, String)], tail: &str| {
        let mut writer = Writer { keyed, ..Writer::default() };
        writer.items(false, &selection.items).sources_and_filter(&block);
        for (column, test) in tests {
            writer.push(" AND ").expr(&[Node::Group(selection.items[*column].expr.clone())]).push(test);
        }
        writer.sql + tail
    };
    let by_id: Vec<_> =
        (params + 1..).zip(&id).map(|(slot, &column)| (column, format!(" = (+?{slot})"))).collect();
    // A bare parameter as LIMIT makes SQLite prepare the statement anew on every run.
    let top =
        format!(" ORDER BY {} LIMIT ?{} + 0", join(layout.order.iter().map(order_term), ", "), params + 1);
    let refill = layout.limit.as_ref().map(|_| {
        let first = &layout.order[0];
        let onward = format!(
            " {} (+?{}) COLLATE {}",
            if first.descending { "<=" } else { ">=" },
            params + 2,
            collation(first)
        );
        Refill {
            from_value: statement(false, &[(first.column, onward)], &top),
            nulls: statement(false, &[(first.column, " IS NULL".into())], &top),
        }
    });
    let load = statement(false, &[], if refill.is_some() { &top } else { "" });
    Ok(RowsPlan { load, ask: statement(true, &by_id, ""), refill, layout, id })
}

fn collation(key: &SortKey) -> &'static str {
    match key.collation {
        Collation::Binary => "BINARY",
        Collation::NoCase => "NOCASE",
        Collation::RightTrim => "RTRIM",
    }
}

fn order_term(key: &SortKey) -> String {
    let direction = super::syntax::direction(key.descending, key.nulls_first);
    format!("{} COLLATE {}{direction}", key.column + 1, collation(key))
}
