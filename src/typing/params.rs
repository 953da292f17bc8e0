//! The type of a parameter, from what stands around it.

use ahash::HashSet;

use super::class::Class;
use super::values::{Typer, case_results, outputs};
use crate::syntax::{Call, Expr, Operator, Select, SourceId};

/// The functions that take integers, and from which argument on.
const COUNTING: [(&str, usize); 8] = [
    ("substr", 1),
    ("substring", 1),
    ("round", 1),
    ("ntile", 0),
    ("nth_value", 1),
    ("zeroblob", 0),
    ("randomblob", 0),
    ("char", 0),
];

struct Inference<'a> {
    typer: &'a Typer<'a>,
    params: Vec<Class>,
    /// The columns of subqueries that have been told what is expected of them.
    told: HashSet<(SourceId, usize)>,
}

pub(super) fn infer(select: &Select, typer: &Typer<'_>) -> Vec<Class> {
    let mut inference = Inference { typer, params: typer.params.to_vec(), told: HashSet::default() };
    let nodes = select.all_nodes();
    // What a parameter is compared with says more than the arithmetic that it is in.
    nodes.iter().for_each(|node| inference.compare(node));
    nodes.iter().for_each(|node| inference.combine(node));
    for select in select.all_selects() {
        select.limit.iter().chain(&select.offset).for_each(|count| inference.expect(count, Class::Integer));
    }
    inference.params
}

/// The values that an operand of a comparison has in each place: a row has several places, a subquery several values.
fn places(expr: &Expr) -> Vec<Vec<&Expr>> {
    match expr {
        Expr::Apply(Operator::Row, values) => values.iter().map(|value| vec![value]).collect(),
        Expr::Scalar(select) => columns(select),
        _ => vec![vec![expr]],
    }
}

fn columns(select: &Select) -> Vec<Vec<&Expr>> {
    (0..select.arms[0].items.len()).map(|index| outputs(select, index).collect()).collect()
}

/// The operands of which an expression gives one.
fn choices(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Apply(Operator::Collate(_) | Operator::Prefix("+" | "-"), operands) => {
            operands.iter().collect()
        }
        &Expr::Apply(Operator::Case { has_base, has_else }, ref operands) => {
            case_results(operands.len(), has_base, has_else).map(|at| &operands[at]).collect()
        }
        Expr::Call(call) => match call.name.as_str() {
            "coalesce" | "ifnull" | "nullif" | "min" | "max" | "abs" => call.arguments.iter().collect(),
            "iif" | "if" => call.arguments.iter().skip(1).take(2).collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

impl Inference<'_> {
    fn compare(&mut self, node: &Expr) {
        let operands = match node {
            Expr::Apply(Operator::Compare(_) | Operator::Between | Operator::InList, operands) => {
                operands.iter().map(places).collect()
            }
            Expr::In(value, select) => vec![places(value), columns(select)],
            Expr::Apply(Operator::Cast(name), operand) => {
                return self.expect(&operand[0], Class::declared(name));
            }
            _ => return,
        };
        for place in 0..operands[0].len() {
            self.match_up(
                &operands
                    .iter()
                    .filter_map(|operand| operand.get(place))
                    .flatten()
                    .copied()
                    .collect::<Vec<_>>(),
            );
        }
    }

    fn combine(&mut self, node: &Expr) {
        match node {
            Expr::Apply(Operator::Infix("+" | "-" | "*" | "/" | "%"), operands) => {
                let class = self.common(&operands.iter().collect::<Vec<_>>()).as_number().or(Class::Integer);
                operands.iter().for_each(|operand| self.expect(operand, class));
            }
            Expr::Apply(Operator::Infix("&" | "|" | "<<" | ">>"), operands) => {
                operands.iter().for_each(|operand| self.expect(operand, Class::Integer));
            }
            Expr::Apply(Operator::And | Operator::Or | Operator::Not, operands) => {
                operands.iter().for_each(|operand| self.expect(operand, Class::Boolean));
            }
            Expr::Call(call) => self.count(call),
            _ => {}
        }
        self.match_up(&choices(node));
    }

    fn count(&mut self, call: &Call) {
        if let Some((_, first)) = COUNTING.iter().find(|(name, _)| *name == call.name) {
            call.arguments.iter().skip(*first).for_each(|argument| self.expect(argument, Class::Integer));
        }
    }

    /// The type of those whose type is known.
    fn common(&self, exprs: &[&Expr]) -> Class {
        let known = exprs.iter().map(|expr| self.typer.of(expr).class).filter(|class| *class != Class::Any);
        known.reduce(Class::or).unwrap_or(Class::Any)
    }

    fn match_up(&mut self, exprs: &[&Expr]) {
        // `count + $1` is a number of no certain kind, and should not outweigh a column.
        let plain: Vec<&Expr> =
            exprs.iter().copied().filter(|expr| matches!(expr, Expr::Column(_))).collect();
        let class = Some(self.common(&plain))
            .filter(|class| *class != Class::Any)
            .unwrap_or_else(|| self.common(exprs));
        exprs.iter().for_each(|expr| self.expect(expr, class));
    }

    fn expect(&mut self, expr: &Expr, class: Class) {
        match expr {
            _ if matches!(class, Class::Any | Class::Null) => {}
            &Expr::Param(number) => {
                self.params.resize(self.params.len().max(number), Class::Any);
                if self.params[number - 1] == Class::Any {
                    self.params[number - 1] = class;
                }
            }
            Expr::Column(column) => {
                if let Some(select) = self.typer.subquery_of(column)
                    && self.told.insert((column.source, column.index))
                {
                    outputs(select, column.index).for_each(|output| self.expect(output, class));
                }
            }
            _ => choices(expr).into_iter().for_each(|choice| self.expect(choice, class)),
        }
    }
}
