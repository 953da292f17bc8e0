//! A parser of SQLite's `SELECT`, by recursive descent.
//!
//! SQLite's rule for most keywords is that they are names wherever its grammar has no use for the
//! keyword. So each function here first tries the keywords that can come next, and then a name.
//! It need not refuse all that SQLite refuses, because SQLite is asked as well.

mod expr;
mod select;
#[cfg(test)]
mod tests;

use super::keywords::{JOIN_WORDS, RESERVED, is_among};
use super::tokens::{Kind, Token};
use super::{Cte, Expr, Select};

/// The height of a tree. Every later pass recurses as deep, so this also bounds their stacks.
pub(crate) const MAX_DEPTH: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unparsed {
    Unexpected,
    TooDeep,
}

type Parsed<T> = Result<T, Unparsed>;

/// The tree of one statement, whose `tokens` were cut from `sql`.
pub(crate) fn parse(sql: &str, tokens: &[Token]) -> Parsed<Select> {
    let mut parser = Parser::new(sql, tokens);
    let select = parser.select()?;
    parser.finish().map(|()| select)
}

pub(crate) fn parse_expr(tokens: &[Token]) -> Parsed<Expr> {
    let mut parser = Parser::new("", tokens);
    let expr = parser.expr()?;
    parser.finish().map(|()| expr)
}

/// A `CREATE VIEW` as SQLite stores it, as the CTE that means the same, and the text of its `SELECT`.
pub(crate) fn parse_view<'a>(sql: &'a str, tokens: &'a [Token]) -> Parsed<(Cte, &'a str)> {
    let mut parser = Parser::new(sql, tokens);
    parser.expect("CREATE VIEW")?;
    let (name, columns) = (parser.name()?, parser.column_names()?);
    parser.expect("AS")?;
    let first = parser.next;
    let (select, text) = (parser.select()?, parser.text_since(first));
    parser.finish().map(|()| (Cte { name, columns, materialized: None, select }, text))
}

struct Parser<'a> {
    sql: &'a str,
    tokens: &'a [Token],
    next: usize,
    /// How far below the root the node being parsed is.
    depth: usize,
    /// How far below the root the lowest node under it is.
    lowest: usize,
}

impl<'a> Parser<'a> {
    fn new(sql: &'a str, tokens: &'a [Token]) -> Self {
        Self { sql, tokens, next: 0, depth: 0, lowest: 0 }
    }

    fn finish(&mut self) -> Parsed<()> {
        while self.eat(";") {}
        self.peek(0).map_or(Ok(()), |_| Err(Unparsed::Unexpected))
    }

    fn peek(&self, ahead: usize) -> Option<&'a Token> {
        self.tokens.get(self.next + ahead)
    }

    fn take(&mut self) -> Parsed<&'a Token> {
        self.next += 1;
        self.tokens.get(self.next - 1).ok_or(Unparsed::Unexpected)
    }

    fn is_ahead(&self, ahead: usize, word: &str) -> bool {
        self.peek(ahead).is_some_and(|token| token.is(word))
    }

    /// Whether these keywords or symbols, with spaces between them, come next.
    fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| self.is_ahead(ahead, word))
    }

    fn eat(&mut self, words: &str) -> bool {
        let is_next = self.at(words);
        self.next += if is_next { words.split(' ').count() } else { 0 };
        is_next
    }

    fn eat_one_of(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    fn expect(&mut self, words: &str) -> Parsed<()> {
        if self.eat(words) { Ok(()) } else { Err(Unparsed::Unexpected) }
    }

    /// What `parse` gives, if `words` come first.
    fn after<T>(&mut self, words: &str, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.eat(words).then(|| parse(self)).transpose()
    }

    /// One or more, with commas between them.
    fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.eat(",") {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    /// A list if `words` come first, and otherwise an empty one.
    fn list_after<T>(&mut self, words: &str, parse: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        Ok(self.after(words, |parser| parser.list(parse))?.unwrap_or_default())
    }

    fn in_parentheses<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect("(")?;
        let inner = parse(self)?;
        self.expect(")").map(|()| inner)
    }

    /// Parses a node one level further down.
    fn descend<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let lowest_before = std::mem::replace(&mut self.lowest, self.depth);
        self.depth += 1;
        self.sink()?;
        let node = parse(self)?;
        self.depth -= 1;
        self.lowest = self.lowest.max(lowest_before);
        Ok(node)
    }

    /// Notes that all of the present node has become the operand of a new one.
    fn sink(&mut self) -> Parsed<()> {
        self.lowest += 1;
        if self.lowest > MAX_DEPTH { Err(Unparsed::TooDeep) } else { Ok(()) }
    }

    /// Whether the token can name a table or a column. SQLite takes a string there too.
    fn is_name(&self, ahead: usize) -> bool {
        self.peek(ahead).is_some_and(|token| match token.kind {
            Kind::Word => !is_among(RESERVED, &token.text),
            kind => matches!(kind, Kind::Quoted | Kind::Text),
        })
    }

    fn name_token(&mut self) -> Parsed<&'a Token> {
        if self.is_name(0) { self.take() } else { Err(Unparsed::Unexpected) }
    }

    fn name(&mut self) -> Parsed<String> {
        self.name_token()?.name().ok_or(Unparsed::Unexpected)
    }

    fn at_join_word(&self) -> bool {
        self.peek(0).is_some_and(|token| token.kind == Kind::Word && is_among(JOIN_WORDS, &token.text))
    }

    /// `WINDOW` is a keyword only before a name and `AS`.
    fn at_window_clause(&self) -> bool {
        self.at("WINDOW") && self.is_name(1) && self.is_ahead(2, "AS")
    }

    fn alias(&mut self) -> Parsed<Option<String>> {
        let is_bare =
            self.is_name(0) && !self.at_join_word() && !self.at("INDEXED") && !self.at_window_clause();
        (is_bare || self.eat("AS")).then(|| self.name()).transpose()
    }

    /// Names in parentheses, if any come next.
    fn column_names(&mut self) -> Parsed<Vec<String>> {
        if self.at("(") { self.in_parentheses(|parser| parser.list(Self::name)) } else { Ok(Vec::new()) }
    }

    /// The user's text from token `first` to the last one taken.
    fn text_since(&self, first: usize) -> &'a str {
        let span = self.tokens[first..self.next].first().zip(self.tokens[..self.next].last());
        span.and_then(|(first, last)| self.sql.get(first.start..last.end())).unwrap_or_default()
    }
}
