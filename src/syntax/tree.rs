//! The tree of a `SELECT`.
//!
//! Literals and names stay the user's own tokens. Spellings that SQLite's parser takes to be the same,
//! such as `ISNULL` and `IS NULL`, are one node. The variants marked *resolved* come from the planner,
//! which puts them in place of names.

use std::sync::Arc;

use super::tokens::Token;
use crate::value::Affinity;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Select {
    pub(crate) with: Vec<Cte>,
    /// More than one in a compound.
    pub(crate) arms: Vec<Block>,
    pub(crate) order: Vec<OrderTerm>,
    pub(crate) limit: Option<Expr>,
    pub(crate) offset: Option<Expr>,
    /// Resolved: arms of a `UNION ALL`, before and after the others, that are written out so that they return no rows.
    /// They are there to give the columns their types. No walk enters them.
    pub(crate) void_arms: [Vec<Block>; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cte {
    pub(crate) name: String,
    /// Empty where the items of `select` name the columns.
    pub(crate) columns: Vec<String>,
    pub(crate) materialized: Option<bool>,
    pub(crate) select: Select,
}

/// From `SELECT` to `WINDOW`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Block {
    /// What joins it to the arms before it.
    pub(crate) compound: Compound,
    pub(crate) distinct: bool,
    pub(crate) items: Vec<Item>,
    pub(crate) sources: Vec<Source>,
    pub(crate) filter: Option<Expr>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) having: Option<Expr>,
    pub(crate) windows: Vec<(String, Window)>,
    /// The rows of `VALUES`. A block that has any has nothing else.
    pub(crate) values: Vec<Vec<Expr>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Compound {
    #[default]
    UnionAll,
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub(crate) expr: Expr,
    pub(crate) alias: Option<String>,
    /// The expression as it was typed, which names the column if nothing else does.
    pub(crate) text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OrderTerm {
    pub(crate) expr: Expr,
    pub(crate) descending: bool,
    /// None where no `NULLS` is written.
    pub(crate) nulls_first: Option<bool>,
}

/// The planner's number for a source. No two sources of one query share it.
pub(crate) type SourceId = usize;

/// One entry of `FROM`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) relation: Relation,
    pub(crate) alias: Alias,
    pub(crate) index: IndexAdvice,
    /// What joins it to the sources before it.
    pub(crate) join: Join,
    pub(crate) natural: bool,
    pub(crate) on: Option<Expr>,
    pub(crate) using: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Relation {
    /// A table, view or CTE, or with `arguments` a table-valued function.
    Named {
        schema: Option<String>,
        name: String,
        arguments: Option<Vec<Expr>>,
    },
    Select(Box<Select>),
    /// A join in parentheses.
    Joined(Vec<Source>),
    /// Resolved.
    Kept(KeptTable),
}

/// The table through which a statement reads rows that are kept outside SQLite.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeptTable {
    /// It says all of the rest, so that equal tables share it.
    pub(crate) name: Arc<str>,
    /// Which of the lists that are lent to the connection it reads.
    pub(crate) slot: usize,
    pub(crate) columns: Arc<[Type]>,
    pub(crate) access: Access,
}

/// How SQLite may read a [`KeptTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// By a scan, or by the values of any columns.
    Any,
    /// By a scan alone, since the order of the rows matters.
    InOrder,
    /// Only by the values of all the first so many columns, since each row is made when it is asked for.
    ByKey(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Alias {
    None,
    Name(String),
    /// Resolved.
    Id(SourceId),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum IndexAdvice {
    None,
    IndexedBy(String),
    NotIndexed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Join {
    Inner,
    Cross,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// A number, a string, a blob, `NULL`, or `CURRENT_TIME` and its like.
    Literal(Token),
    /// By the number that SQLite gives it, from 1.
    Param(usize),
    /// A column's name, after those of its schema and its table, if any.
    Name(Vec<Token>),
    /// `*` or `table.*`, as an item.
    Star(Option<String>),
    /// Resolved.
    Column(Column),
    /// Resolved: in `GROUP BY` and `ORDER BY`, the item at this index.
    Output(usize),
    Apply(Operator, Vec<Expr>),
    Call(Box<Call>),
    Scalar(Box<Select>),
    Exists(Box<Select>),
    In(Box<Expr>, Box<Select>),
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) source: SourceId,
    pub(crate) index: usize,
    pub(crate) name: Arc<str>,
    pub(crate) ty: Type,
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        (self.source, self.index) == (other.source, other.index)
    }
}

/// What decides how a value compares, and what it can be. `types` has the rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Type {
    pub(crate) affinity: Option<Affinity>,
    /// Whether a column of this type turns integers into reals.
    pub(crate) is_real: bool,
    /// In upper case. Most expressions have none. It is empty where SQLite's choice is not known.
    pub(crate) collation: Option<Arc<str>>,
    /// Whether the collation comes from a `COLLATE`, which wins over that of a column.
    pub(crate) is_explicit: bool,
    pub(crate) is_never_null: bool,
    /// Whether the value may be marked as JSON, which JSON functions embed and do not quote.
    pub(crate) may_be_json: bool,
    /// Whether it comes from a column of a compound whose arms disagree on a type or a collation. How such a value
    /// compares depends on whether SQLite carries the comparison into the arms, and so on SQLite's plan.
    pub(crate) is_unstable: bool,
}

/// The operands are in the order in which they are written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operator {
    /// Of two or more operands, as is the next.
    And,
    Or,
    Not,
    /// `-`, `+` or `~`.
    Prefix(&'static str),
    Compare(Comparison),
    /// Resolved: `IS TRUE` and its like, which compare nothing.
    Truth(&'static str),
    /// Arithmetic, `||`, `->` and `->>`.
    Infix(&'static str),
    /// `LIKE`, `GLOB`, `REGEXP` or `MATCH`. A third operand is the `ESCAPE`.
    Like(&'static str),
    Between,
    /// The first operand is looked for among the others.
    InList,
    /// Pairs of `WHEN` and `THEN`, between the base and the `ELSE`.
    Case {
        has_base: bool,
        has_else: bool,
    },
    /// To the type of this text.
    Cast(String),
    Collate(String),
    /// A row value.
    Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Is,
    IsNot,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Call {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) distinct: bool,
    /// None for `*`.
    pub(crate) arguments: Vec<Expr>,
    pub(crate) order: Vec<OrderTerm>,
    pub(crate) filter: Option<Expr>,
    pub(crate) over: Option<Window>,
    /// Resolved: whether the function merges rows. With `over`, it merges those of a frame.
    pub(crate) is_aggregate: bool,
    /// Resolved: whether it is SQLite's own, and not the application's.
    pub(crate) is_built_in: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Window {
    /// The named window that it builds on.
    pub(crate) base: Option<String>,
    /// Whether it is `OVER name`, which unlike `OVER (name)` takes that window's frame too.
    pub(crate) is_reference: bool,
    pub(crate) partition: Vec<Expr>,
    pub(crate) order: Vec<OrderTerm>,
    pub(crate) frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frame {
    /// `ROWS`, `RANGE` or `GROUPS`.
    pub(crate) unit: &'static str,
    /// One or two: the offset if there is one, and the keywords after it.
    pub(crate) bounds: Vec<(Option<Expr>, &'static str)>,
    pub(crate) exclude: Option<&'static str>,
}
