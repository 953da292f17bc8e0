//! `json_group_array` over sorted rows is the texts of its elements, joined. The elements are then rows of a subquery,
//! which is kept, so that a change works out one element again and not all.

use crate::plan::facts::merging::has_bare_column;
use crate::plan::facts::order::has_inner_order;
use crate::sqlite::Catalog;
use crate::syntax::{Block, Call, Expr, Operator, Select, SourceId};

/// Accepts a block with one row that names nothing outside itself, whose only aggregate makes an array of JSON objects
/// or arrays in a given order.
pub(super) fn join_elements(whole: &Select, _: &Catalog) -> Option<Select> {
    let (mut rewritten, first) = (whole.clone(), whole.next_source());
    let mut next = first;
    rewritten.for_each_select(&mut |select| {
        if let Some(joined) = joined(select, next) {
            (*select, next) = (joined, next + 1);
        }
    });
    if let [block] = rewritten.arms.as_mut_slice() {
        block.items.iter_mut().for_each(|item| unmark(&mut item.expr, first));
    }
    (next > first).then_some(rewritten)
}

fn joined(select: &Select, source: SourceId) -> Option<Select> {
    let ([block], []) = (select.arms.as_slice(), select.order.as_slice()) else { return None };
    let mut calls = block.items.iter().flat_map(|item| item.expr.nodes()).filter_map(Expr::as_aggregate);
    let call = calls.next().filter(|call| call.is_built_in && call.name == "json_group_array")?;
    let [element @ Expr::Call(maker)] = call.arguments.as_slice() else { return None };
    let rows = Block {
        sources: block.sources.clone(),
        filter: block.filter.clone(),
        ..Block::selecting([element.clone()])
    };
    // The `LIMIT` has the subquery kept, and its order too.
    let mut elements = Select { order: call.order.clone(), limit: Some(Expr::no_limit()), ..rows.into() };
    let is_accepted = block.is_total()
        && block.having.is_none()
        && calls.all(|other| other == call)
        && block.items.iter().all(|item| !has_bare_column(&item.expr, &[]))
        && !(call.distinct || call.filter.is_some() || select.has_window())
        && maker.is_built_in && ["json_object", "json_array"].contains(&maker.name.as_str())
        // Whether a column is still marked as JSON depends on how SQLite reads its subquery.
        && element.free_columns().iter().all(|column| !column.ty.may_be_json)
        && call.order.iter().all(|term| !term.expr.is_constant())
        && (!call.order.is_empty() || block.sources.len() == 1 && has_inner_order(&elements))
        && select.names_table()
        && select.free_columns().is_empty();
    is_accepted.then_some(())?;

    let concatenated = |parts: [Expr; 2]| Expr::Apply(Operator::Infix("||"), parts.into());
    elements.arms[0].items[0].expr = concatenated([element.clone(), Expr::text("")]);
    let Block { sources, mut items, .. } = Block::from_subquery(elements, source, 1);
    let texts = Call {
        name: "group_concat".into(),
        arguments: vec![items.remove(0).expr],
        order: Vec::new(),
        ..call.clone()
    };
    let texts = Expr::call("ifnull", vec![Expr::Call(texts.into()), Expr::text("")]);
    let array =
        Expr::call("json", vec![concatenated([concatenated([Expr::text("["), texts]), Expr::text("]")])]);
    let mut joined = Block { sources, filter: None, ..block.clone() };
    for item in &mut joined.items {
        item.expr.replace(&mut |node| (node.as_aggregate() == Some(call)).then(|| array.clone()));
    }
    Some(Select { arms: vec![joined], ..select.clone() })
}

/// A column of the result need not be marked as JSON, which spares SQLite parsing a joined array. The subqueries of
/// elements are the sources from `first` on.
fn unmark(expr: &mut Expr, first: SourceId) {
    let is_joined = |text: &Expr| {
        text.nodes().all(|node| !matches!(node, Expr::Call(call) if call.name == "json"))
            && text.free_columns().iter().any(|column| column.source >= first)
    };
    match expr {
        Expr::Scalar(select) if select.arms.len() == 1 => unmark(&mut select.arms[0].items[0].expr, first),
        Expr::Call(call) if call.name == "coalesce" => {
            call.arguments.iter_mut().for_each(|argument| unmark(argument, first))
        }
        Expr::Call(call) if call.name == "json" && call.arguments.iter().all(is_joined) => {
            *expr = call.arguments.remove(0)
        }
        _ => {}
    }
}
