//! Making and taking apart the nodes of a tree.

use std::sync::Arc;

use super::quoting::string;
use super::tokens::{Kind, Token};
use super::tree::*;
use crate::value::Affinity;

impl From<Block> for Select {
    fn from(block: Block) -> Self {
        Self { arms: vec![block], ..Self::default() }
    }
}

impl Block {
    pub(crate) fn selecting(exprs: impl IntoIterator<Item = Expr>) -> Self {
        Self { items: exprs.into_iter().map(Item::of).collect(), ..Self::default() }
    }

    /// What a resolved term of its `GROUP BY` or `ORDER BY` stands for.
    pub(crate) fn term(&self, term: &Expr) -> Expr {
        match term {
            // A number alone would be read as a position.
            Expr::Output(index) if self.items[*index].expr.is_number() => {
                Expr::Apply(Operator::Infix("+"), vec![self.items[*index].expr.clone(), Expr::integer(0)])
            }
            Expr::Output(index) => self.items[*index].expr.clone(),
            Expr::Apply(Operator::Collate(name), operand) => self.term(&operand[0]).collate(name),
            _ => term.clone(),
        }
    }

    /// Adds conditions to its `WHERE`.
    pub(crate) fn restrict(&mut self, conditions: impl IntoIterator<Item = Expr>) {
        self.filter = Expr::all(self.filter.take().into_iter().chain(conditions));
    }
}

impl Item {
    pub(crate) fn of(expr: Expr) -> Self {
        Self { expr, alias: None, text: String::new() }
    }
}

impl Source {
    pub(crate) fn of(relation: Relation, alias: Alias) -> Self {
        let (index, join) = (IndexAdvice::None, Join::Inner);
        Self { relation, alias, index, join, natural: false, on: None, using: Vec::new() }
    }

    pub(crate) fn kept(&self) -> Option<&KeptTable> {
        if let Relation::Kept(table) = &self.relation { Some(table) } else { None }
    }

    /// The number of a resolved source.
    pub(crate) fn id(&self) -> SourceId {
        if let Alias::Id(id) = self.alias { id } else { SourceId::MAX }
    }
}

impl KeptTable {
    /// None for a column with a collation that is not built in.
    pub(crate) fn new(slot: usize, columns: Arc<[Type]>, access: Access) -> Option<Self> {
        let letter = |ty: &Type| {
            let affinity = if ty.is_real { 3 } else { ty.affinity.unwrap_or(Affinity::Blob) as u8 };
            Some(char::from(b'a' + 3 * affinity + ty.known_collation()? as u8))
        };
        let letters: String = columns.iter().map(letter).collect::<Option<_>>()?;
        let kind = match access {
            Access::Any => "rows".into(),
            Access::InOrder => "list".into(),
            Access::ByKey(count) => format!("key{count}"),
        };
        Some(Self { name: format!("_livelite_{kind}_{slot}_{letters}").into(), slot, columns, access })
    }

    pub(crate) fn column(&self, source: SourceId, index: usize) -> Expr {
        Expr::Column(Column {
            source,
            index,
            name: column_name(index).into(),
            ty: self.columns[index].clone(),
        })
    }
}

impl OrderTerm {
    pub(crate) fn puts_nulls_first(&self) -> bool {
        self.nulls_first.unwrap_or(!self.descending)
    }
}

impl Comparison {
    /// The same test with its operands exchanged.
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            symmetric => symmetric,
        }
    }
}

impl Expr {
    pub(crate) fn null() -> Self {
        Self::Literal(Token::new(Kind::Word, "NULL"))
    }

    pub(crate) fn integer(number: usize) -> Self {
        Self::Literal(Token::new(Kind::Number, number.to_string()))
    }

    /// The `LIMIT` that takes all rows.
    pub(crate) fn no_limit() -> Self {
        Self::Apply(Operator::Prefix("-"), vec![Self::integer(1)])
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::Literal(Token::new(Kind::Text, string(text)))
    }

    /// A call of one of SQLite's scalar functions.
    pub(crate) fn call(name: &str, arguments: Vec<Self>) -> Self {
        Self::Call(Box::new(Call { name: name.into(), arguments, is_built_in: true, ..Call::default() }))
    }

    pub(crate) fn compare(self, comparison: Comparison, other: Self) -> Self {
        Self::Apply(Operator::Compare(comparison), vec![self, other])
    }

    pub(crate) fn collate(self, collation: &str) -> Self {
        Self::Apply(Operator::Collate(collation.into()), vec![self])
    }

    pub(crate) fn negated(self) -> Self {
        Self::Apply(Operator::Not, vec![self])
    }

    /// `CASE WHEN condition THEN self END`.
    pub(crate) fn only_if(self, condition: Self) -> Self {
        Self::Apply(Operator::Case { has_base: false, has_else: false }, vec![condition, self])
    }

    /// The conditions joined by `AND`, if there are any.
    pub(crate) fn all(conditions: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut conditions: Vec<Self> = conditions.into_iter().collect();
        if conditions.len() > 1 { Some(Self::Apply(Operator::And, conditions)) } else { conditions.pop() }
    }

    /// The operands of its `AND`s, or else itself.
    pub(crate) fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::Apply(Operator::And, operands) => operands.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// Whether it is a number as written, apart from signs and collations.
    pub(crate) fn is_number(&self) -> bool {
        match self {
            Self::Literal(token) => token.kind == Kind::Number,
            Self::Apply(Operator::Prefix(_) | Operator::Collate(_), operand) => operand[0].is_number(),
            _ => false,
        }
    }

    /// Without any `COLLATE` around it.
    pub(crate) fn uncollated(&self) -> &Self {
        match self {
            Self::Apply(Operator::Collate(_), operand) => operand[0].uncollated(),
            _ => self,
        }
    }
}

/// The name that a subquery in `FROM` gives to an item.
pub(crate) fn column_name(index: usize) -> String {
    format!("c{index}")
}
