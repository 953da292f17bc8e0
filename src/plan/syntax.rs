//! The clauses of a `SELECT`, and how to write them out again.
//!
//! Expressions stay the user's own tokens, nested only by parentheses. Nothing here knows an
//! operator's precedence or a literal's value, so nothing here can get one wrong.

use std::sync::Arc;

use crate::sqlite::{Table, quote};
use crate::syntax::tokens::{Kind, Token};

/// Why a query cannot be analysed or patched, as the end of "It is rerun because …".
pub(super) type Reason = std::borrow::Cow<'static, str>;
pub(super) type Expr = Vec<Node>;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Token(Token),
    /// In parentheses, as is the next.
    Group(Expr),
    Select(Box<Select>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Select {
    /// More than one in a compound.
    pub(super) arms: Vec<Block>,
    pub(super) order: Vec<OrderTerm>,
    pub(super) limit: Option<Expr>,
    pub(super) offset: Option<Expr>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    /// What joins it to the arm before, such as `UNION ALL`.
    pub(super) operator: Expr,
    pub(super) distinct: bool,
    /// With every `*` written out.
    pub(super) items: Vec<Item>,
    pub(super) sources: Vec<Source>,
    pub(super) filter: Option<Expr>,
    pub(super) group_by: Vec<Expr>,
    pub(super) having: Option<Expr>,
    pub(super) windows: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) expr: Expr,
    pub(super) alias: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct OrderTerm {
    pub(super) expr: Expr,
    pub(super) descending: bool,
    pub(super) nulls_first: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) origin: Origin,
    pub(super) alias: String,
    /// What `*` stands for.
    pub(super) columns: Vec<String>,
    /// `INDEXED BY …` or `NOT INDEXED`.
    pub(super) index_clause: Expr,
    pub(super) join: Join,
    pub(super) on: Option<Expr>,
    pub(super) using: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Table(Arc<Table>),
    /// A subquery, view or CTE. It is `renamed` if its items alone do not give its columns' names.
    Select {
        select: Box<Select>,
        renamed: bool,
    },
    /// A call of `json_each` or the like.
    Function(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Join {
    Inner,
    Cross,
    Left,
}

impl Node {
    pub(super) fn token(&self) -> Option<&Token> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }

    pub(super) fn is(&self, word: &str) -> bool {
        self.token().is_some_and(|token| token.is(word))
    }

    pub(super) fn is_any(&self, words: &[&str]) -> bool {
        self.token().is_some_and(|token| token.is_any(words))
    }

    pub(super) fn name(&self) -> Option<String> {
        self.token()?.name()
    }

    /// SQL of our own, carried along as if it were one symbol.
    pub(super) fn raw(sql: impl Into<String>) -> Self {
        Self::Token(Token::new(Kind::Symbol, sql))
    }
}

/// `alias.column`.
pub(super) fn column_expr(alias: &str, column: &str) -> Expr {
    let name = |name| Node::Token(Token::new(Kind::Quoted, quote(name)));
    vec![name(alias), Node::raw("."), name(column)]
}

impl Source {
    pub(super) fn has_column(&self, name: &str) -> bool {
        match &self.origin {
            Origin::Table(table) => table.column(name).is_some(),
            _ => self.columns.iter().any(|column| column.eq_ignore_ascii_case(name)),
        }
    }
}

impl Block {
    pub(super) fn aliased(&self, name: &str) -> Option<&Item> {
        self.items
            .iter()
            .find(|item| item.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(name)))
    }
}

pub(super) fn direction(descending: bool, nulls_first: bool) -> &'static str {
    match (descending, nulls_first) {
        (false, true) => "",
        (false, false) => " NULLS LAST",
        (true, true) => " DESC NULLS FIRST",
        (true, false) => " DESC",
    }
}

/// Writes SQL.
#[derive(Default)]
pub(super) struct Writer {
    pub(super) sql: String,
    /// For a statement that fetches by key: it drops the user's advice on indexes and join order,
    /// and hides parameters from the planner, which would otherwise prepare it anew for each value.
    pub(super) keyed: bool,
}

pub(super) fn text(expr: &[Node]) -> String {
    let mut writer = Writer::default();
    writer.expr(expr);
    writer.sql.trim_start().to_owned()
}

impl Writer {
    pub(super) fn push(&mut self, sql: &str) -> &mut Self {
        self.sql.push_str(sql);
        self
    }

    pub(super) fn expr(&mut self, expr: &[Node]) -> &mut Self {
        for (index, node) in expr.iter().enumerate() {
            match node {
                Node::Token(token) => {
                    self.push(if token.spaced || index == 0 { " " } else { "" });
                    match token.kind {
                        Kind::Param(number) if self.keyed => self.push(&format!("(+?{number})")),
                        Kind::Param(number) => self.push(&format!(" ?{number} ")),
                        _ => self.push(&token.text),
                    }
                }
                Node::Group(inner) => self.push("(").expr(inner).push(")"),
                Node::Select(select) => self.push("(").select(select).push(")"),
            };
        }
        self
    }

    pub(super) fn list<T>(
        &mut self,
        lead: &str,
        items: &[T],
        write: impl for<'w> Fn(&'w mut Self, &T) -> &'w mut Self,
    ) -> &mut Self {
        for (index, item) in items.iter().enumerate() {
            write(self.push(if index == 0 { lead } else { "," }), item);
        }
        self
    }

    fn clause(&mut self, lead: &str, expr: Option<&Expr>) -> &mut Self {
        match expr {
            Some(expr) => self.push(lead).push("(").expr(expr).push(")"),
            None => self,
        }
    }

    pub(super) fn select(&mut self, select: &Select) -> &mut Self {
        for block in &select.arms {
            self.expr(&block.operator).items(block.distinct, &block.items).sources_and_filter(block);
            self.list(" GROUP BY", &block.group_by, |writer, term| writer.expr(term));
            self.clause(" HAVING ", block.having.as_ref());
            if let Some(windows) = &block.windows {
                self.push(" WINDOW").expr(windows);
            }
        }
        self.list(" ORDER BY", &select.order, |writer, term| {
            writer.expr(&term.expr).push(direction(term.descending, term.nulls_first))
        });
        self.clause(" LIMIT ", select.limit.as_ref()).clause(" OFFSET ", select.offset.as_ref())
    }

    pub(super) fn items(&mut self, distinct: bool, items: &[Item]) -> &mut Self {
        self.list(if distinct { " SELECT DISTINCT" } else { " SELECT" }, items, |writer, item| {
            match &item.alias {
                Some(alias) => writer.expr(&item.expr).push(" AS ").push(&quote(alias)),
                None => writer.expr(&item.expr),
            }
        })
    }

    /// `FROM … WHERE (…)`, ready for a further `AND`.
    pub(super) fn sources_and_filter(&mut self, block: &Block) -> &mut Self {
        for (index, source) in block.sources.iter().enumerate() {
            self.push(match source.join {
                _ if index == 0 => " FROM ",
                Join::Cross if !self.keyed => " CROSS JOIN ",
                Join::Inner | Join::Cross => " JOIN ",
                Join::Left => " LEFT JOIN ",
            });
            self.source(source);
        }
        if block.filter.is_some() {
            self.clause(" WHERE ", block.filter.as_ref())
        } else {
            self.push(" WHERE 1")
        }
    }

    fn source(&mut self, source: &Source) {
        match &source.origin {
            Origin::Table(table) => self.push("main.").push(&quote(&table.name)),
            Origin::Function(call) => self.expr(call),
            Origin::Select { select, renamed: false } => self.push("(").select(select).push(")"),
            Origin::Select { select, renamed: true } => {
                self.list("(WITH _livelite_view(", &source.columns, |writer, name| writer.push(&quote(name)));
                self.push(") AS (").select(select).push(") SELECT * FROM _livelite_view)")
            }
        };
        self.push(" AS ").push(&quote(&source.alias));
        if !self.keyed {
            self.expr(&source.index_clause);
        }
        self.clause(" ON ", source.on.as_ref());
        if !source.using.is_empty() {
            self.list(" USING (", &source.using, |writer, name| writer.push(&quote(name))).push(")");
        }
    }
}
