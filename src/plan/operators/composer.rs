//! Sorts the output expressions of a grouped query into traits, accumulators, and formulas over both.

use crate::plan::compiled::Cell;
use crate::plan::facts::merging::has_bare_column;
use crate::plan::terms::Accumulator;
use crate::syntax::{Call, Comparison, Expr, Operator};
use crate::value::Affinity;

pub(super) struct Accumulated {
    pub(super) accumulator: Accumulator,
    pub(super) call: Call,
    pub(super) argument: Expr,
}

pub(super) struct Composer {
    first_slot: usize,
    pub(super) traits: Vec<Expr>,
    pub(super) accumulators: Vec<Accumulated>,
    /// What has one value in each group, if a `min` or `max` picks the row for all else.
    fixed: Option<Vec<Expr>>,
    pub(super) picked: Vec<Expr>,
    pub(super) formulas: Vec<Expr>,
    pub(super) operands: Vec<Cell>,
}

impl Composer {
    /// The first traits are the grouping terms. A formula's operands are bound from `first_slot` on.
    pub(super) fn new(traits: Vec<Expr>, fixed: Option<Vec<Expr>>, first_slot: usize) -> Self {
        Self {
            first_slot,
            traits,
            fixed,
            picked: Vec::new(),
            accumulators: Vec::new(),
            formulas: Vec::new(),
            operands: Vec::new(),
        }
    }

    pub(super) fn cell(&mut self, expr: &Expr) -> Option<Cell> {
        if let Some(call) = expr.as_aggregate() {
            return self.accumulator(call).map(Cell::Accumulator);
        } else if !expr.has_aggregate() && (!expr.is_constant() || self.traits.contains(expr)) {
            return Some(self.as_trait(expr));
        }
        let formula = self.formula(expr)?;
        self.formulas.push(formula);
        Some(Cell::Formula(self.formulas.len() - 1))
    }

    fn as_trait(&mut self, expr: &Expr) -> Cell {
        let place_in = |list: &mut Vec<Expr>| {
            let known = list.iter().position(|known| known == expr).unwrap_or(list.len());
            list.extend((known == list.len()).then(|| expr.clone()));
            known
        };
        match &self.fixed {
            Some(fixed) if has_bare_column(expr, fixed) => Cell::Picked(place_in(&mut self.picked)),
            _ => Cell::Trait(place_in(&mut self.traits)),
        }
    }

    /// `expr` with a parameter for each aggregate and each trait, provided that those lose nothing by being bound.
    /// Like a parameter, the value of an aggregate has no affinity. It can have a collation, or be JSON.
    fn formula(&mut self, expr: &Expr) -> Option<Expr> {
        let is_extreme = |node: &Expr| {
            node.as_aggregate().is_some_and(|call| ["min", "max"].contains(&call.name.as_str()))
        };
        let is_compared_with_numbers = |part: &Expr| {
            let is_number = |other: &&Expr| {
                *other == part
                    || other.as_aggregate().is_some() && !is_extreme(other)
                    || matches!(other, Expr::Apply(Operator::Infix("+" | "-" | "*" | "/"), _))
            };
            // The other members of a row value are not what `part` is compared with.
            expr.nodes().filter(|node| node.operands().contains(&part)).all(|node| {
                !matches!(node, Expr::Apply(Operator::Row, _)) && node.operands().iter().all(is_number)
            })
        };
        let is_compared = |part: &Expr| {
            let compares = |node: &Expr| {
                matches!(
                    node,
                    Expr::Apply(
                        Operator::Compare(_)
                            | Operator::Between
                            | Operator::InList
                            | Operator::Row
                            | Operator::Case { has_base: true, .. },
                        _
                    )
                )
            };
            expr.nodes().any(|node| compares(node) && node.has_aggregate() && node.operands().contains(&part))
        };
        let (mut formula, mut is_exact) =
            (expr.clone(), !expr.nodes().any(|node| matches!(node, Expr::Apply(Operator::Collate(_), _))));
        formula.replace(&mut |node| {
            let operand = if let Some(call) = node.as_aggregate() {
                is_exact &= !is_extreme(node) || !node.ty().may_be_json;
                self.accumulator(call).map(Cell::Accumulator)
            } else if node.has_aggregate() {
                is_exact &= node.subquery().is_none();
                return None;
            } else if node.is_constant() {
                return Some(node.clone());
            } else {
                // Affinity converts only text to a number, or the other way round.
                let is_number =
                    node.ty().affinity == Some(Affinity::Numeric) && is_compared_with_numbers(node);
                is_exact &= (node.ty().affinity.is_none() || is_number || !is_compared(node))
                    && !node.ty().may_be_json;
                is_exact &= node.ty().is_binary() && !matches!(node, Expr::Apply(Operator::Row, _));
                Some(self.as_trait(node))
            };
            is_exact &= operand.is_some();
            self.operands.extend(operand);
            Some(Expr::Param(self.first_slot + self.operands.len() - 1))
        });
        is_exact.then_some(formula)
    }

    fn accumulator(&mut self, call: &Call) -> Option<usize> {
        if let Some(known) = self.accumulators.iter().position(|kept| kept.call == *call) {
            return Some(known);
        }
        let (accumulator, argument) = as_accumulator(call)?;
        self.accumulators.push(Accumulated { accumulator, call: call.clone(), argument });
        Some(self.accumulators.len() - 1)
    }
}

/// The accumulator that an aggregate is, and what each row gives that accumulator.
pub(super) fn as_accumulator(call: &Call) -> Option<(Accumulator, Expr)> {
    if !call.is_built_in || call.distinct && call.name != "count" || !call.order.is_empty() {
        return None;
    }
    let (accumulator, argument) = match (call.name.as_str(), call.arguments.first().cloned()) {
        ("count", None) => (Accumulator::Count, Expr::integer(1)),
        ("count", Some(value)) if call.distinct => {
            (Accumulator::CountDistinct(value.ty().known_collation()?), value)
        }
        ("count", Some(value)) => {
            (Accumulator::Count, Expr::integer(1).only_if(value.compare(Comparison::IsNot, Expr::null())))
        }
        ("sum", Some(value)) => (Accumulator::Sum, value),
        ("total", Some(value)) => (Accumulator::Total, value),
        ("avg", Some(value)) => (Accumulator::Average, value),
        ("min", Some(value)) => (Accumulator::Min(value.ty().known_collation()?), value),
        ("max", Some(value)) => (Accumulator::Max(value.ty().known_collation()?), value),
        _ => return None,
    };
    Some((accumulator, call.filter.clone().into_iter().fold(argument, Expr::only_if)))
}
