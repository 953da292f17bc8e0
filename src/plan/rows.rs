//! The statements of the strategies `rows` and `window`.

use super::reason::Reason;
use super::selection::Selection;
use super::shape::Shape;
use super::{Layout, SortKey, keys};
use crate::sqlite::Session;
use crate::syntax::{Block, Comparison, Expr, Operator, OrderTerm, Select, Writer};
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
    let mut block = shape.block().clone();
    let mut selection = Selection::new(&shape.bound, &block.items);
    let mut layout = selection.layout(shape.select, session)?;
    let id = selection.add_id(&mut block, anchor)?;
    let mut ties = [key.filter(|_| layout.order.is_empty()).unwrap_or_default(), &id].concat();
    let determined = keys::determined_by(anchor, shape.block(), &shape.bound);
    for table in shape.bound.joined(shape.block()).into_iter().filter(|table| !determined.contains(table)) {
        ties.extend(selection.add_id(&mut block, table)?);
    }
    layout.by_arrival = layout.order.is_empty() && key.is_none();
    layout.break_ties(ties.into_iter().map(|column| (column, Collation::Binary)));

    let block = Block { items: selection.items, ..block };
    let item = |column: usize| block.items[column].expr.clone();
    let restricted = |conditions: Vec<Expr>| {
        let mut block = block.clone();
        block.restrict(conditions);
        Select::from(block)
    };
    let first_rows = |conditions: Vec<Expr>| {
        // A bare parameter as LIMIT makes SQLite prepare the statement anew on every run.
        let limit = Some(Expr::Apply(Operator::Infix("+"), vec![Expr::Param(params + 1), Expr::integer(0)]));
        let order = layout.order.iter().map(order_term).collect();
        Writer::default().statement(&Select { order, limit, ..restricted(conditions) })
    };
    let refill = layout.limit.as_ref().map(|_| {
        let first = &layout.order[0];
        let onward = if first.descending { Comparison::AtMost } else { Comparison::AtLeast };
        let edge =
            Expr::Apply(Operator::Prefix("+"), vec![Expr::Param(params + 2)]).collate(first.collation.name());
        Refill {
            from_value: first_rows(vec![item(first.column).compare(onward, edge)]),
            nulls: first_rows(vec![item(first.column).compare(Comparison::Is, Expr::null())]),
        }
    });
    let load =
        if refill.is_some() { first_rows(vec![]) } else { Writer::default().statement(&restricted(vec![])) };
    let by_id = (params + 1..)
        .zip(&id)
        .map(|(slot, &column)| item(column).compare(Comparison::Equal, Expr::Param(slot)));
    let ask = Writer::by_key().statement(&restricted(by_id.collect()));
    Ok(RowsPlan { load, ask, refill, layout, id })
}

fn order_term(key: &SortKey) -> OrderTerm {
    OrderTerm {
        expr: Expr::Output(key.column).collate(key.collation.name()),
        descending: key.descending,
        nulls_first: Some(key.nulls_first).filter(|&nulls_first| nulls_first == key.descending),
    }
}
