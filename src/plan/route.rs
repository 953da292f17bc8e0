//! From the conditions that govern an occurrence to the tests that can be indexed.

use super::bind::Occurrence;
use super::{Operand, Route, Tested};
use crate::sqlite::Session;
use crate::syntax::tokens::Kind;
use crate::syntax::{Block, Comparison, Expr, Operator, Writer};
use crate::value::Collation;

/// A longer `IN` list is not worth indexing.
const MAX_ALTERNATIVES: usize = 1000;

enum Test {
    OneOf(Vec<Operand>),
    AtLeast(Operand),
    AtMost(Operand),
}

impl Test {
    fn has_params(&self) -> bool {
        let operands = match self {
            Self::OneOf(operands) => operands,
            Self::AtLeast(operand) | Self::AtMost(operand) => std::slice::from_ref(operand),
        };
        operands.iter().any(|operand| matches!(operand, Operand::Param(_)))
    }
}

/// A parameter or a literal. SQLite says what the literal's value is.
pub(super) fn operand(expr: &Expr, session: &Session) -> Option<Operand> {
    let is_literal = |node: &Expr| match node {
        Expr::Literal(token) => token.kind != Kind::Word || token.is("NULL"),
        _ => matches!(node, Expr::Apply(Operator::Prefix(_), _)),
    };
    if let Expr::Param(number) = expr {
        return Some(Operand::Param(number - 1));
    }
    let sql = expr
        .nodes()
        .all(is_literal)
        .then(|| Writer::default().statement(&Block::selecting([expr.clone()]).into()))?;
    session.query_row(&sql, (), |row| row.get(0)).ok().map(Operand::Constant)
}

/// The column and its tests, if the condition compares a column with operands.
fn tests(condition: &Expr, session: &Session) -> Option<(usize, Vec<Test>)> {
    let Expr::Apply(operator, operands) = condition else { return None };
    let value = |expr: &Expr| operand(expr, session);
    let (column, comparison, other) = match (operator, operands.as_slice()) {
        (Operator::InList, [Expr::Column(column), list @ ..]) if list.len() <= MAX_ALTERNATIVES => {
            return Some((column.index, vec![Test::OneOf(list.iter().map(value).collect::<Option<_>>()?)]));
        }
        (Operator::Between, [Expr::Column(column), low, high]) => {
            return Some((column.index, vec![Test::AtLeast(value(low)?), Test::AtMost(value(high)?)]));
        }
        (Operator::Compare(comparison), [Expr::Column(column), other]) => (column, *comparison, other),
        (Operator::Compare(comparison), [other, Expr::Column(column)]) => {
            (column, comparison.flipped(), other)
        }
        _ => return None,
    };
    let test = match comparison {
        Comparison::Equal | Comparison::Is => Test::OneOf(vec![value(other)?]),
        Comparison::Greater | Comparison::AtLeast => Test::AtLeast(value(other)?),
        Comparison::Less | Comparison::AtMost => Test::AtMost(value(other)?),
        Comparison::NotEqual | Comparison::IsNot => return None,
    };
    Some((column.index, vec![test]))
}

/// The tests to index: every equality, one `IN` list, and the bounds on one column.
pub(super) fn route(occurrence: &Occurrence, session: &Session) -> Option<Route> {
    let by_column = occurrence.conditions.iter().filter_map(|condition| tests(condition, session));
    let mut tests: Vec<(usize, Test)> =
        by_column.flat_map(|(column, tests)| tests.into_iter().map(move |test| (column, test))).collect();
    tests.sort_by_key(|(_, test)| !test.has_params());
    let mut route = Route::default();
    for (column, test) in &tests {
        let info = &occurrence.table.columns[*column];
        let Some(collation) = Collation::named(&info.collation) else { continue };
        let tested = Tested { column: *column, affinity: info.affinity, collation };
        match test {
            Test::OneOf(operands)
                if operands.len() > 1 && route.equal.iter().any(|(_, other)| other.len() > 1) =>
            {
                continue;
            }
            Test::OneOf(operands) => route.equal.push((tested, operands.clone())),
            Test::AtLeast(bound) | Test::AtMost(bound) => {
                let (ranged, bounds) = route.range.get_or_insert((tested, [None, None]));
                let side = &mut bounds[usize::from(matches!(test, Test::AtMost(_)))];
                if ranged.column != *column || side.is_some() {
                    continue;
                }
                *side = Some(bound.clone());
            }
        }
        route.has_params |= test.has_params();
    }
    (!route.equal.is_empty() || route.range.is_some()).then_some(route)
}
