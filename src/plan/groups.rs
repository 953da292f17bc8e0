//! The statements of the strategy `groups`.

use super::Layout;
use super::expr::{
    Call, aggregate_call, any_tail, has_aggregate, identifier, resolve_term, unwrapped, without_aliases,
};
use super::selection::Selection;
use super::shape::Shape;
use super::syntax::{Block, Expr, Item, Node, Reason, Writer, text};
use crate::sqlite::{Catalog, Session, join};
use crate::syntax::tokens::Kind;
use crate::value::Collation;

/// An *input* row is the anchor row's id, then its *face*, then an argument for each tally. A face
/// is the grouping values, then every output that is computed from one input row alone.
///
/// An *output* row is the user's columns, then hidden ones, then whether `HAVING` holds. When SQLite
/// is asked for it, the value of each `min` and `max` follows.
#[derive(Debug)]
pub(crate) struct GroupsPlan {
    pub(crate) layout: Layout,
    /// Every input row.
    pub(crate) load: String,
    /// The input rows of one anchor row, given its id.
    pub(crate) ask: String,
    /// The output row of one group, given its grouping values.
    pub(crate) ask_group: String,
    pub(crate) ask_all_groups: String,
    pub(crate) id_width: usize,
    pub(crate) face_width: usize,
    /// The column of `HAVING` in an output row.
    pub(crate) having: usize,
    /// Each grouping value's column in an output row, and its collation.
    pub(crate) grouping: Vec<(usize, Collation)>,
    pub(crate) tallies: Vec<Tally>,
    /// How to make an output row from a face and the tallies, where that is possible.
    pub(crate) cells: Option<Vec<Cell>>,
    /// Computes the [`Cell::Formula`]s, given the tallies' values.
    pub(crate) formulas: Option<String>,
}

/// An aggregate that can be kept up as rows come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tally {
    Count,
    Sum,
    Min(Collation),
    Max(Collation),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell {
    Face(usize),
    Tally(usize),
    Formula(usize),
    True,
}

/// What the rows are grouped by: `GROUP BY`, or all columns under `DISTINCT`.
fn grouping(shape: &Shape) -> Result<Vec<Expr>, Reason> {
    let block = &shape.select.arms[0];
    match (block.distinct, shape.bound.aggregate) {
        (true, true) => Err("it has both DISTINCT and aggregates; one of them may be enough".into()),
        (true, false) => Ok(block.items.iter().map(|item| item.expr.clone()).collect()),
        (false, _) => block.group_by.iter().map(|term| resolve_term(term, block, false)).collect(),
    }
}

/// The grouping list, if all of it is shown.
pub(super) fn key(shape: &Shape) -> Option<Vec<usize>> {
    let items = &shape.select.arms[0].items;
    if shape.select.arms[0].distinct {
        return Some((0..items.len()).collect());
    }
    let mut selection = Selection::new(&shape.bound, items);
    let key: Vec<usize> = grouping(shape).ok()?.iter().map(|term| selection.add(term)).collect();
    (!key.is_empty() && selection.items.len() == items.len()).then_some(key)
}

pub(super) fn plan(
    shape: &Shape,
    anchor: usize,
    keyed: bool,
    params: usize,
    session: &Session,
    catalog: &Catalog,
) -> Result<GroupsPlan, Reason> {
    let user = &shape.select.arms[0];
    let terms = grouping(shape)?;
    let mut outputs = Selection::new(&shape.bound, &user.items);
    let mut layout = outputs.layout(&shape.select, session)?;
    if user.distinct && outputs.items.len() > user.items.len() {
        return Err("it has DISTINCT and sorts by something that it does not select".into());
    }
    let grouping = terms
        .iter()
        .map(|term| Ok((outputs.add(term), outputs.collation(term)?)))
        .collect::<Result<Vec<_>, Reason>>()?;
    layout.by_arrival = layout.order.is_empty() && !keyed;
    layout.break_ties(grouping.iter().copied());

    // The statements for input rows have another select list, so they cannot use the aliases of this one.
    let mut block = user.clone();
    for clause in block.sources.iter_mut().map(|source| &mut source.on).chain([&mut block.filter]).flatten() {
        *clause = without_aliases(clause, user)?;
    }
    let having = user.having.as_ref().map(|having| without_aliases(having, user)).transpose()?;
    let having =
        having.map(|having| vec![Node::raw("CASE WHEN"), Node::Group(having), Node::raw("THEN 1 END")]);
    let mut ids = Selection::new(&shape.bound, &[]);
    ids.add_id(&mut block, anchor, &shape.occurrences)?;

    let blank = || Composer {
        outputs: &outputs,
        block: user,
        catalog,
        params,
        face: terms.clone(),
        tallies: vec![],
        formulas: vec![],
    };
    let mut composer = blank();
    let exprs = outputs.items.iter().map(|item| Some(&item.expr)).chain([having.as_ref()]);
    let cells: Option<Vec<Cell>> =
        exprs.map(|expr| expr.map_or(Some(Cell::True), |expr| composer.cell(expr))).collect();
    let Composer { face, tallies, formulas, .. } = if cells.is_some() { composer } else { blank() };

    let statement = |keyed, exprs: &[&Expr], tests: &[&Expr], operator: &str, tail: &str| {
        let mut writer = Writer { keyed, ..Writer::default() };
        writer.list("SELECT", exprs, |writer, expr| writer.expr(expr)).sources_and_filter(&block);
        for (slot, test) in (params + 1..).zip(tests) {
            writer.push(" AND (").expr(test).push(&format!(") {operator} (+?{slot})"));
        }
        writer.sql + tail
    };
    let id: Vec<&Expr> = ids.items.iter().map(|item| &item.expr).collect();
    let inputs: Vec<&Expr> =
        id.iter().copied().chain(&face).chain(tallies.iter().map(|kept| &kept.argument)).collect();
    let always = vec![Node::raw("1")];
    let extremes = tallies
        .iter()
        .filter(|kept| matches!(kept.tally, Tally::Min(_) | Tally::Max(_)))
        .map(|kept| &kept.call);
    let asked: Vec<&Expr> = outputs
        .items
        .iter()
        .map(|item| &item.expr)
        .chain([having.as_ref().unwrap_or(&always)])
        .chain(extremes)
        .collect();
    let positions = join(grouping.iter().map(|(column, _)| (column + 1).to_string()), ", ");
    let group_by = if grouping.is_empty() { String::new() } else { format!(" GROUP BY {positions}") };
    Ok(GroupsPlan {
        load: statement(false, &inputs, &[], "", ""),
        ask: statement(true, &inputs, &id, "=", ""),
        ask_group: statement(true, &asked, &terms.iter().collect::<Vec<_>>(), "IS", &group_by),
        ask_all_groups: statement(false, &asked, &[], "", &group_by),
        id_width: id.len(),
        face_width: face.len(),
        having: outputs.items.len(),
        tallies: tallies.iter().map(|kept| kept.tally).collect(),
        formulas: (!formulas.is_empty())
            .then(|| std::mem::take(&mut Writer::default().items(false, &formulas).sql)),
        layout,
        grouping,
        cells,
    })
}

struct Kept {
    tally: Tally,
    call: Expr,
    argument: Expr,
}

/// Sorts output expressions into face values, tallies, and formulas over tallies.
struct Composer<'a> {
    outputs: &'a Selection<'a>,
    block: &'a Block,
    catalog: &'a Catalog,
    params: usize,
    face: Vec<Expr>,
    tallies: Vec<Kept>,
    formulas: Vec<Item>,
}

impl Composer<'_> {
    fn cell(&mut self, expr: &[Node]) -> Option<Cell> {
        let expr = unwrapped(expr);
        if !has_aggregate(expr, self.catalog) {
            let known = self.face.iter().position(|known| text(known) == text(expr));
            return Some(Cell::Face(known.unwrap_or_else(|| {
                self.face.push(expr.to_vec());
                self.face.len() - 1
            })));
        }
        if let Some(call) = aggregate_call(expr, self.catalog).filter(|call| call.len == expr.len()) {
            return self.tally(&call, expr).map(Cell::Tally);
        }
        let formula = self.formula(expr).filter(|_| !any_tail(expr, &mut |tail| tail[0].is("COLLATE")))?;
        self.formulas.push(Item { expr: formula, alias: None });
        Some(Cell::Formula(self.formulas.len() - 1))
    }

    /// `expr` with a parameter for each aggregate, provided that it needs nothing else of the rows.
    /// Like a parameter, the value of an aggregate has no affinity.
    fn formula(&mut self, mut expr: &[Node]) -> Option<Expr> {
        let mut formula = Vec::new();
        while let Some(node) = expr.first() {
            let call = aggregate_call(expr, self.catalog);
            let is_column = |name: String| self.block.sources.iter().any(|source| source.has_column(&name));
            formula.push(match (&call, node) {
                (Some(call), _) => {
                    Node::raw(format!("(?{})", self.params + 1 + self.tally(call, &expr[..call.len])?))
                }
                (_, Node::Group(inner)) => Node::Group(self.formula(inner)?),
                (_, Node::Token(token))
                    if token.kind != Kind::Quoted && !identifier(node).is_some_and(is_column) =>
                {
                    node.clone()
                }
                _ => return None,
            });
            expr = &expr[call.map_or(1, |call| call.len)..];
        }
        Some(formula)
    }

    fn tally(&mut self, call: &Call<'_>, whole: &[Node]) -> Option<usize> {
        if let Some(known) = self.tallies.iter().position(|kept| text(&kept.call) == text(whole)) {
            return Some(known);
        } else if !call.built_in
            || call.arguments.iter().any(|node| node.is_any(&["DISTINCT", "ALL", "ORDER"]))
        {
            return None;
        }
        let value = Node::Group(call.arguments.to_vec());
        let (tally, argument) = match call.name.as_str() {
            "count" if call.arguments.iter().all(|node| node.is("*")) => (Tally::Count, vec![Node::raw("1")]),
            "count" => (Tally::Count, vec![Node::raw("CASE WHEN"), value, Node::raw("NOTNULL THEN 1 END")]),
            "sum" => (Tally::Sum, vec![value]),
            "min" => (Tally::Min(self.outputs.collation(call.arguments).ok()?), vec![value]),
            "max" => (Tally::Max(self.outputs.collation(call.arguments).ok()?), vec![value]),
            _ => return None,
        };
        let argument = match call.filter {
            Some(filter) => {
                vec![
                    Node::raw("CASE WHEN"),
                    Node::Group(filter.to_vec()),
                    Node::raw("THEN"),
                    Node::Group(argument),
                    Node::raw("END"),
                ]
            }
            None => argument,
        };
        self.tallies.push(Kept { tally, call: whole.to_vec(), argument });
        Some(self.tallies.len() - 1)
    }
}
