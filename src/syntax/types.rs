//! The type of each expression in a resolved tree.
//!
//! A column gets its type once, when its name is resolved. That of any other expression follows from its operands, by
//! the rules of "Datatypes In SQLite" and of `sqlite3SubqueryColumnTypes`. No other file knows those rules.

use std::sync::Arc;

use super::tokens::Kind;
use super::{Call, Expr, Operator, Select, Type};
use crate::value::{Affinity, Collation};

/// What an expression may come to, as bits.
const NUMBER: u8 = 1;
const TEXT: u8 = 2;

impl Type {
    /// What it sorts and groups by, if that is built into SQLite.
    pub(crate) fn known_collation(&self) -> Option<Collation> {
        self.collation.as_deref().map_or(Some(Collation::Binary), Collation::named)
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.known_collation() == Some(Collation::Binary)
    }

    /// Whether a column of either type holds and compares the same values in the same way.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.affinity, self.is_real) == (other.affinity, other.is_real)
            && self.collation_name().is_some_and(|name| Some(name) == other.collation_name())
    }

    /// What it sorts and groups by, if that is known.
    pub(crate) fn collation_name(&self) -> Option<&str> {
        Some(self.collation.as_deref().unwrap_or("BINARY")).filter(|name| !name.is_empty())
    }

    /// The collation by which a value of this type is compared with one of the type on its `right`, if that is known.
    pub(crate) fn collation_with<'a>(&'a self, right: &'a Self) -> Option<&'a str> {
        let is_own = self.is_explicit || self.collation.is_some() && !right.is_explicit;
        if is_own { self.collation_name() } else { right.collation_name() }
    }
}

impl Expr {
    pub(crate) fn ty(&self) -> Type {
        match self {
            Self::Column(column) => column.ty.clone(),
            Self::Literal(token) => Type { is_never_null: !token.is("NULL"), ..Type::default() },
            Self::Apply(Operator::Collate(name), operand) => Type {
                collation: Some(name.to_ascii_uppercase().into()),
                is_explicit: true,
                ..operand[0].ty()
            },
            Self::Apply(Operator::Cast(kind), operand) => {
                let kind = kind.to_ascii_uppercase();
                let affinity = if kind.is_empty() { Affinity::Numeric } else { Affinity::of(&kind, false) };
                Type { affinity: Some(affinity), is_real: Affinity::is_real(&kind), ..operand[0].ty() }
            }
            Self::Apply(Operator::Prefix("+"), operand) => {
                Type { affinity: None, is_real: false, ..operand[0].ty() }
            }
            Self::Apply(operator, operands) => {
                let ty = of_operation(operands);
                let may_be_json = match operator {
                    Operator::Case { .. } | Operator::Row => ty.may_be_json,
                    _ => *operator == Operator::Infix("->"),
                };
                // SQLite's parser passes a collation up from only some of these operators' operands.
                let is_unclear = ty.is_explicit && matches!(operator, Operator::Between | Operator::InList);
                Type {
                    may_be_json,
                    collation: if is_unclear { Some("".into()) } else { ty.collation.clone() },
                    ..ty
                }
            }
            Self::Call(call) => of_call(call),
            Self::Scalar(select) => {
                let items: Vec<Type> = select.arms.iter().map(|arm| arm.items[0].expr.ty()).collect();
                let Type { affinity, is_real, .. } = items[items.len() - 1];
                Type {
                    affinity,
                    is_real,
                    may_be_json: items.iter().any(|ty| ty.may_be_json),
                    ..Type::default()
                }
            }
            Self::In(sought, _) => Type { may_be_json: false, ..of_operation(std::slice::from_ref(sought)) },
            Self::Exists(_) | Self::Param(_) | Self::Name(_) | Self::Star(_) | Self::Output(_) => {
                Type::default()
            }
        }
    }

    /// Outside its subqueries.
    pub(crate) fn uses_unstable_column(&self) -> bool {
        self.nodes().filter_map(Self::as_column).any(|column| column.ty.is_unstable)
    }

    /// Whether it may come to a number or to text, as far as `sqlite3ExprDataType` can tell.
    fn classes(&self) -> u8 {
        match self {
            Self::Apply(Operator::Collate(_) | Operator::Prefix("+"), operand) => operand[0].classes(),
            Self::Literal(token) => match token.kind {
                Kind::Number => NUMBER,
                Kind::Text => TEXT,
                Kind::Word if !token.is("NULL") => NUMBER | TEXT,
                _ => 0,
            },
            Self::Apply(Operator::Infix("||"), _) => TEXT,
            Self::Apply(Operator::Case { has_base, has_else }, operands) => {
                let results = operands[usize::from(*has_base)..].iter().skip(1).step_by(2);
                results
                    .chain(operands.last().filter(|_| *has_else))
                    .fold(0, |all, result| all | result.classes())
            }
            Self::Column(_) | Self::Scalar(_) | Self::Apply(Operator::Cast(_), _) => match self.ty().affinity
            {
                Some(Affinity::Numeric) => NUMBER,
                Some(Affinity::Text) => TEXT,
                _ => NUMBER | TEXT,
            },
            Self::Param(_)
            | Self::Call(_)
            | Self::Apply(Operator::Like(_) | Operator::Infix("->" | "->>"), _) => NUMBER | TEXT,
            _ => NUMBER,
        }
    }
}

/// An operation has no affinity, and takes over a `COLLATE` from among its operands.
fn of_operation(operands: &[Expr]) -> Type {
    let mut ty = Type::default();
    for operand in operands.iter().map(Expr::ty) {
        ty.may_be_json |= operand.may_be_json;
        if operand.is_explicit {
            let agrees = !ty.is_explicit || ty.collation == operand.collation;
            (ty.collation, ty.is_explicit) = (if agrees { operand.collation } else { Some("".into()) }, true);
        }
    }
    ty
}

fn of_call(call: &Call) -> Type {
    let ty = of_operation(&call.arguments);
    let is_number = ["count", "sum", "total", "avg", "length"].contains(&call.name.as_str());
    let may_be_json = !call.is_built_in || call.name.starts_with("json") || ty.may_be_json && !is_number;
    Type { may_be_json, is_never_null: call.is_built_in && call.name == "count", ..ty }
}

impl Select {
    /// What a column is in each of its arms, or in each row of its `VALUES`.
    pub(crate) fn definitions(&self, index: usize) -> Vec<&Expr> {
        let items = self.arms.iter().filter_map(|arm| Some(&arm.items.get(index)?.expr));
        items.chain(self.arms.iter().flat_map(|arm| &arm.values).filter_map(|row| row.get(index))).collect()
    }

    /// The type that a column has outside, where this is a subquery in `FROM`.
    pub(crate) fn column_type(&self, index: usize) -> Type {
        let exprs = self.definitions(index);
        let types: Vec<Type> = exprs.iter().map(|expr| expr.ty()).collect();
        // The first arm with an affinity gives its own, unless that could convert a value of another arm.
        let giver = types.iter().position(|ty| ty.affinity.is_some());
        let others =
            (0..exprs.len()).filter(|&at| Some(at) != giver).fold(0, |all, at| all | exprs[at].classes());
        let (affinity, is_real) = match giver.map(|at| (types[at].affinity, types[at].is_real)) {
            Some((Some(Affinity::Text), _)) if others & NUMBER != 0 => (Some(Affinity::Blob), false),
            Some((Some(Affinity::Numeric), _)) if others & TEXT != 0 => (Some(Affinity::Blob), false),
            own => own.unwrap_or_default(),
        };
        let outside = Type {
            affinity,
            is_real,
            collation: Some(
                types.first().and_then(|ty| ty.collation.clone()).unwrap_or_else(|| "BINARY".into()),
            ),
            is_explicit: false,
            is_never_null: types.iter().all(|ty| ty.is_never_null)
                && !self.arms.iter().any(|arm| arm.is_total()),
            may_be_json: types.iter().any(|ty| ty.may_be_json),
            is_unstable: false,
        };
        let is_unstable = !agree(&types, &outside) || exprs.iter().any(|expr| expr.uses_unstable_column());
        Type { is_unstable, ..outside }
    }

    /// The collation by which a compound merges and sorts a column: that of the first arm that has any.
    pub(crate) fn merging_collation(&self, index: usize) -> Arc<str> {
        let mut collations = self.definitions(index).into_iter().filter_map(|expr| expr.ty().collation);
        collations.next().unwrap_or_else(|| "BINARY".into())
    }

    pub(crate) fn uses_unstable_column(&self) -> bool {
        self.all_nodes().into_iter().filter_map(Expr::as_column).any(|column| column.ty.is_unstable)
    }

    /// Whether a column is the same thing outside as in each arm. If not, SQLite may convert its values on the way.
    pub(crate) fn arms_agree(&self, index: usize) -> bool {
        let types: Vec<Type> = self.definitions(index).into_iter().map(Expr::ty).collect();
        agree(&types, &self.column_type(index))
    }

    pub(crate) fn arms_agree_on_all_columns(&self) -> bool {
        (0..self.width()).all(|index| self.arms_agree(index))
    }
}

fn agree(arms: &[Type], outside: &Type) -> bool {
    arms.len() == 1 || arms.iter().all(|ty| ty.is_like(outside))
}
