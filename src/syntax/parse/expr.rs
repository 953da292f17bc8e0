//! Expressions, by precedence climbing.

use super::{Parsed, Parser, Unparsed};
use crate::syntax::tokens::{self, Kind};
use crate::syntax::{Alias, Block, Call, Comparison, Expr, Frame, Item, Operator, Source, Window};

/// How tightly an operator binds: the table of SQLite's "SQL Language Expressions", section 2.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    None,
    Or,
    And,
    Not,
    Equality,
    Order,
    Bits,
    Sum,
    Product,
    Concatenation,
    Collate,
    Prefix,
}

const fn comparison(comparison: Comparison, level: Level) -> (Operator, Level) {
    (Operator::Compare(comparison), level)
}

/// Where one spelling is the start of another, the longer comes first.
static BINARY: [(&str, (Operator, Level)); 26] = [
    ("OR", (Operator::Or, Level::Or)),
    ("AND", (Operator::And, Level::And)),
    ("=", comparison(Comparison::Equal, Level::Equality)),
    ("==", comparison(Comparison::Equal, Level::Equality)),
    ("<>", comparison(Comparison::NotEqual, Level::Equality)),
    ("!=", comparison(Comparison::NotEqual, Level::Equality)),
    ("IS NOT DISTINCT FROM", comparison(Comparison::Is, Level::Equality)),
    ("IS DISTINCT FROM", comparison(Comparison::IsNot, Level::Equality)),
    ("IS NOT", comparison(Comparison::IsNot, Level::Equality)),
    ("IS", comparison(Comparison::Is, Level::Equality)),
    ("<", comparison(Comparison::Less, Level::Order)),
    ("<=", comparison(Comparison::AtMost, Level::Order)),
    (">", comparison(Comparison::Greater, Level::Order)),
    (">=", comparison(Comparison::AtLeast, Level::Order)),
    ("&", (Operator::Infix("&"), Level::Bits)),
    ("|", (Operator::Infix("|"), Level::Bits)),
    ("<<", (Operator::Infix("<<"), Level::Bits)),
    (">>", (Operator::Infix(">>"), Level::Bits)),
    ("+", (Operator::Infix("+"), Level::Sum)),
    ("-", (Operator::Infix("-"), Level::Sum)),
    ("*", (Operator::Infix("*"), Level::Product)),
    ("/", (Operator::Infix("/"), Level::Product)),
    ("%", (Operator::Infix("%"), Level::Product)),
    ("||", (Operator::Infix("||"), Level::Concatenation)),
    ("->", (Operator::Infix("->"), Level::Concatenation)),
    ("->>", (Operator::Infix("->>"), Level::Concatenation)),
];

/// The operators at [`Level::Equality`] that have a grammar of their own.
const TESTS: [&str; 5] = ["BETWEEN", "IN", "ISNULL", "NOTNULL", "NOT"];
const LIKES: [&str; 4] = ["LIKE", "GLOB", "REGEXP", "MATCH"];
const VALUE_WORDS: [&str; 4] = ["NULL", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"];
const FRAME_UNITS: [&str; 3] = ["ROWS", "RANGE", "GROUPS"];

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Parsed<Expr> {
        self.tighter_than(Level::None)
    }

    /// Any number of expressions, in parentheses.
    pub(super) fn expr_list(&mut self) -> Parsed<Vec<Expr>> {
        self.in_parentheses(|parser| if parser.at(")") { Ok(Vec::new()) } else { parser.list(Self::expr) })
    }

    /// An expression that ends at the first operator of `floor` or a lower level.
    fn tighter_than(&mut self, floor: Level) -> Parsed<Expr> {
        self.descend(|parser| {
            let mut left = parser.operand()?;
            while let Some(level) = parser.next_level().filter(|level| *level > floor) {
                left = parser.operation(left, level)?;
            }
            Ok(left)
        })
    }

    fn next_level(&self) -> Option<Level> {
        let token = self.peek(0)?;
        if token.is("COLLATE") {
            Some(Level::Collate)
        } else if token.is_any(&TESTS) || token.is_any(&LIKES) {
            Some(Level::Equality)
        } else {
            BINARY.iter().find(|(words, _)| self.at(words)).map(|(_, (_, level))| *level)
        }
    }

    /// The operator that comes next, applied to `left` and to what follows it.
    fn operation(&mut self, left: Expr, level: Level) -> Parsed<Expr> {
        let binary = BINARY.iter().find(|(words, _)| self.eat(words)).map(|(_, (operator, _))| operator);
        match (binary, left) {
            (Some(operator @ (Operator::And | Operator::Or)), Expr::Apply(same, mut operands))
                if same == *operator =>
            {
                operands.push(self.tighter_than(level)?);
                Ok(Expr::Apply(same, operands))
            }
            (Some(operator), left) => {
                self.sink()?;
                Ok(Expr::Apply(operator.clone(), vec![left, self.tighter_than(level)?]))
            }
            (None, left) => self.sink().and_then(|()| self.postfix(left)),
        }
    }

    fn postfix(&mut self, left: Expr) -> Parsed<Expr> {
        if let Some(collation) = self.after("COLLATE", Self::name)? {
            Ok(left.collate(&collation))
        } else if self.eat("ISNULL") {
            Ok(left.compare(Comparison::Is, Expr::null()))
        } else if self.eat("NOTNULL") || self.eat("NOT NULL") {
            Ok(left.compare(Comparison::IsNot, Expr::null()))
        } else if self.eat("NOT") {
            self.test(left).map(Expr::negated)
        } else {
            self.test(left)
        }
    }

    /// `IN`, `BETWEEN`, or `LIKE` and its kin.
    fn test(&mut self, left: Expr) -> Parsed<Expr> {
        if self.eat("IN") {
            return self.membership(left);
        } else if self.eat("BETWEEN") {
            let low = self.tighter_than(Level::And)?;
            self.expect("AND")?;
            return Ok(Expr::Apply(Operator::Between, vec![left, low, self.tighter_than(Level::Equality)?]));
        }
        let word = self.eat_one_of(&LIKES).ok_or(Unparsed::Unexpected)?;
        let mut operands = vec![left, self.tighter_than(Level::Equality)?];
        operands.extend(self.after("ESCAPE", |parser| parser.tighter_than(Level::Equality))?);
        Ok(Expr::Apply(Operator::Like(word), operands))
    }

    fn membership(&mut self, left: Expr) -> Parsed<Expr> {
        if self.at_subquery() {
            return Ok(Expr::In(left.into(), self.subquery()?));
        } else if !self.at("(") {
            let sources = vec![Source::of(self.named_relation()?, Alias::None)];
            let all = Block { items: vec![Item::of(Expr::Star(None))], sources, ..Block::default() };
            return Ok(Expr::In(left.into(), Box::new(all.into())));
        }
        let mut list = self.expr_list()?;
        Ok(match list.as_mut_slice() {
            // To SQLite, `IN ((SELECT …))` is `IN (SELECT …)`.
            [Expr::Scalar(select)] => Expr::In(left.into(), std::mem::take(select)),
            _ => Expr::Apply(Operator::InList, [left].into_iter().chain(list).collect()),
        })
    }

    fn operand(&mut self) -> Parsed<Expr> {
        if self.eat("NOT") {
            self.tighter_than(Level::Not).map(Expr::negated)
        } else if let Some(sign) = self.eat_one_of(&["-", "+", "~"]) {
            Ok(Expr::Apply(Operator::Prefix(sign), vec![self.tighter_than(Level::Prefix)?]))
        } else if self.eat("EXISTS") {
            self.subquery().map(Expr::Exists)
        } else if self.at_subquery() {
            self.subquery().map(Expr::Scalar)
        } else if self.at("(") {
            let mut row = self.in_parentheses(|parser| parser.list(Self::expr))?;
            Ok(if row.len() == 1 { row.remove(0) } else { Expr::Apply(Operator::Row, row) })
        } else if self.eat("CASE") {
            self.case()
        } else if self.eat("CAST") {
            self.in_parentheses(Self::cast)
        } else {
            self.atom()
        }
    }

    fn atom(&mut self) -> Parsed<Expr> {
        let token = self.peek(0).ok_or(Unparsed::Unexpected)?;
        let is_literal = matches!(token.kind, Kind::Number | Kind::Blob)
            || token.kind == Kind::Text && !self.is_ahead(1, ".")
            || token.is_any(&VALUE_WORDS);
        if let Kind::Param(number) = token.kind {
            self.take().map(|_| Expr::Param(number))
        } else if is_literal {
            self.take().cloned().map(Expr::Literal)
        } else if self.is_ahead(1, "(") {
            self.call().map(Expr::Call)
        } else {
            let mut parts = vec![self.name_token()?.clone()];
            while parts.len() < 3 && self.eat(".") {
                parts.push(self.name_token()?.clone());
            }
            Ok(Expr::Name(parts))
        }
    }

    fn case(&mut self) -> Parsed<Expr> {
        let has_base = !self.at("WHEN");
        let mut operands = Vec::from_iter(has_base.then(|| self.expr()).transpose()?);
        while self.eat("WHEN") {
            operands.push(self.expr()?);
            self.expect("THEN")?;
            operands.push(self.expr()?);
        }
        if operands.len() < 2 {
            return Err(Unparsed::Unexpected);
        }
        let otherwise = self.after("ELSE", Self::expr)?;
        let operator = Operator::Case { has_base, has_else: otherwise.is_some() };
        operands.extend(otherwise);
        self.expect("END").map(|()| Expr::Apply(operator, operands))
    }

    fn cast(&mut self) -> Parsed<Expr> {
        let operand = self.expr()?;
        self.expect("AS")?;
        let first = self.next;
        while self.is_name(0) {
            self.take()?;
        }
        if self.at("(") {
            self.expr_list()?;
        }
        Ok(Expr::Apply(Operator::Cast(tokens::render(&self.tokens[first..self.next])), vec![operand]))
    }

    fn call(&mut self) -> Parsed<Box<Call>> {
        let mut call = Box::new(Call { name: self.name()?.to_ascii_lowercase(), ..Call::default() });
        self.expect("(")?;
        call.distinct = self.eat_one_of(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        if !self.eat("*") && !self.at(")") && !self.at("ORDER") {
            call.arguments = self.list(Self::expr)?;
        }
        call.order = self.order_by()?;
        self.expect(")")?;
        // Before anything else, FILTER and OVER are aliases.
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        if self.at("OVER (") {
            call.over = self.after("OVER", Self::window)?;
        } else if self.at("OVER") && self.is_name(1) {
            call.over = Some(Window {
                base: self.after("OVER", Self::name)?,
                is_reference: true,
                ..Window::default()
            });
        }
        Ok(call)
    }

    pub(super) fn window(&mut self) -> Parsed<Window> {
        self.in_parentheses(|parser| {
            let has_base = parser.is_name(0)
                && !parser.at("PARTITION")
                && !FRAME_UNITS.iter().any(|unit| parser.at(unit));
            Ok(Window {
                base: has_base.then(|| parser.name()).transpose()?,
                is_reference: false,
                partition: parser.list_after("PARTITION BY", Self::expr)?,
                order: parser.order_by()?,
                frame: parser.eat_one_of(&FRAME_UNITS).map(|unit| parser.frame(unit)).transpose()?,
            })
        })
    }

    fn frame(&mut self, unit: &'static str) -> Parsed<Frame> {
        let mut bounds = Vec::new();
        if self.eat("BETWEEN") {
            bounds.push(self.frame_bound()?);
            self.expect("AND")?;
        }
        bounds.push(self.frame_bound()?);
        let exclusions = ["NO OTHERS", "CURRENT ROW", "GROUP", "TIES"];
        let exclude =
            self.after("EXCLUDE", |parser| parser.eat_one_of(&exclusions).ok_or(Unparsed::Unexpected))?;
        Ok(Frame { unit, bounds, exclude })
    }

    fn frame_bound(&mut self) -> Parsed<(Option<Expr>, &'static str)> {
        if let Some(words) = self.eat_one_of(&["UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW"]) {
            return Ok((None, words));
        }
        Ok((Some(self.expr()?), self.eat_one_of(&["PRECEDING", "FOLLOWING"]).ok_or(Unparsed::Unexpected)?))
    }
}
