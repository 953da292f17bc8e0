//! The statements of the strategy `groups`.

use super::Layout;
use super::bind::free_columns;
use super::functions::{as_aggregate, has_aggregate, is_aggregate, is_built_in};
use super::reason::Reason;
use super::selection::Selection;
use super::shape::Shape;
use super::sources::Sources;
use crate::sqlite::Session;
use crate::syntax::{Block, Call, Comparison, Expr, Operator, Writer};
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
    match (block.distinct, is_aggregate(block, shape.bound.sources.catalog)) {
        (true, true) => Err("it has both DISTINCT and aggregates; one of them may be enough".into()),
        (true, false) => Ok(block.items.iter().map(|item| item.expr.clone()).collect()),
        (false, _) => Ok(block.group_by.iter().map(|term| block.term(term)).collect()),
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
) -> Result<GroupsPlan, Reason> {
    let user = &shape.select.arms[0];
    let terms = grouping(shape)?;
    let mut outputs = Selection::new(&shape.bound, &user.items);
    let mut layout = outputs.layout(shape.select, session)?;
    if user.distinct && outputs.items.len() > user.items.len() {
        return Err("it has DISTINCT and sorts by something that it does not select".into());
    }
    let grouping = terms
        .iter()
        .map(|term| Ok((outputs.add(term), outputs.collation(term)?)))
        .collect::<Result<Vec<_>, Reason>>()?;
    layout.by_arrival = layout.order.is_empty() && !keyed;
    layout.break_ties(grouping.iter().copied());

    let mut block = user.clone();
    let mut ids = Selection::new(&shape.bound, &[]);
    ids.add_id(&mut block, anchor)?;
    let having = user.having.clone().map(|having| Expr::integer(1).only_if(having));

    let sources = &shape.bound.sources;
    let blank = || Composer {
        outputs: &outputs,
        sources,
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

    let statement = |writer: Writer, exprs: &[Expr], tests: &[Expr], comparison, group_by: &[Expr]| {
        let (sources, filter, group_by) = (block.sources.clone(), block.filter.clone(), group_by.to_vec());
        let mut block = Block { sources, filter, group_by, ..Block::selecting(exprs.to_vec()) };
        block.restrict(
            (params + 1..).zip(tests).map(|(slot, test)| test.clone().compare(comparison, Expr::Param(slot))),
        );
        writer.statement(&block.into())
    };
    let id: Vec<Expr> = ids.items.into_iter().map(|item| item.expr).collect();
    let inputs: Vec<Expr> =
        id.iter().chain(&face).chain(tallies.iter().map(|kept| &kept.argument)).cloned().collect();
    let extremes = tallies.iter().filter(|kept| matches!(kept.tally, Tally::Min(_) | Tally::Max(_)));
    let asked: Vec<Expr> = (outputs.items.iter().map(|item| item.expr.clone()))
        .chain([having.unwrap_or(Expr::integer(1))])
        .chain(extremes.map(|kept| Expr::Call(kept.call.clone().into())))
        .collect();
    let group_by: Vec<Expr> = grouping.iter().map(|(column, _)| Expr::Output(*column)).collect();
    Ok(GroupsPlan {
        load: statement(Writer::default(), &inputs, &[], Comparison::Equal, &[]),
        ask: statement(Writer::by_key(), &inputs, &id, Comparison::Equal, &[]),
        ask_group: statement(Writer::by_key(), &asked, &terms, Comparison::Is, &group_by),
        ask_all_groups: statement(Writer::default(), &asked, &[], Comparison::Is, &group_by),
        id_width: id.len(),
        face_width: face.len(),
        having: outputs.items.len(),
        tallies: tallies.iter().map(|kept| kept.tally).collect(),
        formulas: (!formulas.is_empty())
            .then(|| Writer::default().statement(&Block::selecting(formulas).into())),
        layout,
        grouping,
        cells,
    })
}

struct Kept {
    tally: Tally,
    call: Call,
    argument: Expr,
}

/// Sorts output expressions into face values, tallies, and formulas over tallies.
struct Composer<'a> {
    outputs: &'a Selection<'a>,
    sources: &'a Sources<'a>,
    params: usize,
    face: Vec<Expr>,
    tallies: Vec<Kept>,
    formulas: Vec<Expr>,
}

impl Composer<'_> {
    fn cell(&mut self, expr: &Expr) -> Option<Cell> {
        if !has_aggregate(expr, self.sources.catalog) {
            let known = self.face.iter().position(|known| known == expr);
            return Some(Cell::Face(known.unwrap_or_else(|| {
                self.face.push(expr.clone());
                self.face.len() - 1
            })));
        } else if let Some(call) = as_aggregate(expr, self.sources.catalog) {
            return self.tally(call).map(Cell::Tally);
        }
        let formula = self.formula(expr)?;
        self.formulas.push(formula);
        Some(Cell::Formula(self.formulas.len() - 1))
    }

    /// `expr` with a parameter for each aggregate, provided that it needs nothing else of the rows.
    /// Like a parameter, the value of an aggregate has no affinity. It can have a collation, or be JSON.
    fn formula(&mut self, expr: &Expr) -> Option<Expr> {
        if expr
            .nodes()
            .any(|node| node.subquery().is_some() || matches!(node, Expr::Apply(Operator::Collate(_), _)))
        {
            return None;
        }
        let mut formula = expr.clone();
        formula.replace(&mut |node| {
            let call = as_aggregate(node, self.sources.catalog)?;
            let keeps_mark = ["min", "max"].contains(&call.name.as_str()) && self.sources.may_be_json(node);
            Some(Expr::Param(self.params + 1 + self.tally(call).filter(|_| !keeps_mark)?))
        });
        (free_columns(&formula).is_empty() && !has_aggregate(&formula, self.sources.catalog))
            .then_some(formula)
    }

    fn tally(&mut self, call: &Call) -> Option<usize> {
        if let Some(known) = self.tallies.iter().position(|kept| kept.call == *call) {
            return Some(known);
        } else if !is_built_in(call, self.sources.catalog) || call.distinct || !call.order.is_empty() {
            return None;
        }
        let (tally, argument) = match (call.name.as_str(), call.arguments.first().cloned()) {
            ("count", None) => (Tally::Count, Expr::integer(1)),
            ("count", Some(value)) => {
                (Tally::Count, Expr::integer(1).only_if(value.compare(Comparison::IsNot, Expr::null())))
            }
            ("sum", Some(value)) => (Tally::Sum, value),
            ("min", Some(value)) => (Tally::Min(self.outputs.collation(&value).ok()?), value),
            ("max", Some(value)) => (Tally::Max(self.outputs.collation(&value).ok()?), value),
            _ => return None,
        };
        let argument = call.filter.clone().into_iter().fold(argument, Expr::only_if);
        self.tallies.push(Kept { tally, call: call.clone(), argument });
        Some(self.tallies.len() - 1)
    }
}
