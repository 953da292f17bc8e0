//! A write as a query with the same types: it selects what the write returns, and compares each column with its new value.
//!
//! `INSERT INTO t (a, b) VALUES (?, ?) RETURNING c` becomes `SELECT c FROM t WHERE (a, b) IN (VALUES (?, ?))`, and
//! `UPDATE t SET a = ? WHERE b = ?` becomes `SELECT 1 FROM t WHERE (a = ?) AND (b = ?)`. Such a query is never run.

use crate::syntax::tokens::{self, Token};

/// Builds a list of tokens.
#[derive(Default)]
struct Query(Vec<Token>);

impl Query {
    fn words(&mut self, words: &str) -> &mut Self {
        self.0.extend(tokens::tokenize(words).into_iter().flatten());
        self
    }

    fn add(&mut self, tokens: &[Token]) -> &mut Self {
        self.0.extend_from_slice(tokens);
        self
    }

    /// Adds a condition, in which a comma is as good as `AND`.
    fn and(&mut self, condition: &[Token]) -> &mut Self {
        for part in tokens::split_commas(condition).filter(|part| !part.is_empty()) {
            self.words("AND (").add(part).words(")");
        }
        self
    }
}

/// Cuts before the first of `words` that is outside parentheses, and drops that word.
fn cut<'a>(tokens: &'a [Token], words: &[&str]) -> (&'a [Token], &'a [Token]) {
    let mut depth = 0;
    let is_it = |at: &usize| {
        depth += i32::from(tokens[*at].is("(")) - i32::from(tokens[*at].is(")"));
        depth == 0
            && tokens[*at].is_any(words)
            && !(tokens[*at].is("FROM") && *at > 0 && tokens[at - 1].is("DISTINCT"))
    };
    (0..tokens.len()).find(is_it).map_or((tokens, &[]), |at| (&tokens[..at], &tokens[at + 1..]))
}

/// A query is left as it is.
pub(super) fn as_query(mut tokens: Vec<Token>) -> Option<Vec<Token>> {
    tokens.retain(|token| !token.is(";"));
    let (with, rest) = cut(&tokens, &["SELECT", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE"]);
    let verb = tokens.get(with.len())?;
    if verb.is_any(&["SELECT", "VALUES"]) {
        return Some(tokens);
    }
    let (rest, returning) = cut(if rest.first()?.is("OR") { rest.get(2..)? } else { rest }, &["RETURNING"]);
    let mut query = Query(with.to_vec());
    query.words(if returning.is_empty() { "SELECT 1" } else { "SELECT" }).add(returning).words("FROM");
    if verb.is("DELETE") {
        query.add(rest.get(1..)?);
    } else if verb.is("UPDATE") {
        let (table, rest) = cut(rest, &["SET"]);
        let (rest, condition) = cut(rest, &["WHERE"]);
        let (assignments, others) = cut(rest, &["FROM"]);
        query.add(table).words(if others.is_empty() { "" } else { "," }).add(others);
        query.words("WHERE 1").and(assignments).and(condition);
    } else {
        insert(&mut query, rest.get(1..)?)?;
    }
    Some(query.0)
}

/// `rest` follows `INTO`.
fn insert(query: &mut Query, rest: &[Token]) -> Option<()> {
    let (head, _) = cut(rest, &["VALUES", "SELECT", "WITH", "DEFAULT"]);
    let (table, columns) = head.split_at(head.iter().position(|token| token.is("(")).unwrap_or(head.len()));
    let end =
        rest.windows(2).position(|pair| pair[0].is("ON") && pair[1].is("CONFLICT")).unwrap_or(rest.len());
    let rows = rest.get(head.len()..end)?;
    query.add(table).words("WHERE 1");
    if !rows.first()?.is("DEFAULT") {
        query.words("AND");
        if columns.is_empty() {
            query.words("(SELECT * FROM").add(table).words(")")
        } else {
            query.add(columns)
        };
        query.words("IN (").add(rows).words(")");
    }
    let own = |token: &Token| {
        if token.is("excluded") { table.last().unwrap_or(token).clone() } else { token.clone() }
    };
    let upsert: Vec<Token> = cut(&rest[end..], &["SET"]).1.iter().map(own).collect();
    let (assignments, condition) = cut(cut(&upsert, &["ON"]).0, &["WHERE"]);
    query.and(assignments).and(condition);
    Some(())
}

/// Gives each token the place that it has in the text that `render` makes of them.
pub(super) fn placed(mut tokens: Vec<Token>) -> Vec<Token> {
    let mut end = 0;
    for token in &mut tokens {
        token.start = if end > 0 && token.spaced { end + 1 } else { end };
        end = token.end();
    }
    tokens
}
