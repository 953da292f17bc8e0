//! Templates: queries that differ only in their parameters, or in the literals that they compare
//! columns with, share one plan and one routing index.

use std::sync::Arc;

use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::Catalog;
use crate::syntax::tokens::{self, Kind, Token};
use crate::value::Value;

const MAX_LIFTED: usize = 1000;
/// SQLite allows 32,766 parameters, and derived statements need some of their own.
const MAX_PARAMS: usize = 20_000;

/// What makes two queries share a plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TemplateKey {
    /// With a NUL, which SQL cannot contain, in place of each lifted literal.
    pub(crate) text: Arc<str>,
    pub(crate) filter: Option<Arc<str>>,
    pub(crate) key: Option<Arc<[String]>>,
}

/// All that a plan is made from, so that it can be made again for a new schema.
#[derive(Debug)]
pub(crate) struct Template {
    pub(crate) key: TemplateKey,
    /// One of the queries that it stands for.
    pub(crate) sql: Arc<str>,
    /// That query's tokens, with the lifted literals as parameters after its own.
    pub(super) tokens: Option<Vec<Token>>,
    pub(super) lifted: usize,
}

impl Template {
    /// The template of a query, and the values of the literals lifted out of it.
    pub(crate) fn of(query: TemplateKey, catalog: &Catalog) -> (Self, Vec<Value>) {
        let sql = query.text.clone();
        let body = tokens::skip_blanks(&sql);
        let mut tokens = tokens::tokenize(body);
        let (mut text, mut copied, mut values) = (String::new(), 0, Vec::new());
        if let Some(tokens) = &mut tokens {
            let own = highest_param(tokens);
            for at in
                liftable(tokens, catalog).into_iter().take(if own < MAX_PARAMS { MAX_LIFTED } else { 0 })
            {
                let Some(value) = literal(&tokens[at]) else { continue };
                text.extend([&body[copied..tokens[at].start], "\0"]);
                copied = tokens[at].end();
                values.push(value);
                tokens[at].kind = Kind::Param(own + values.len());
            }
        }
        let text = if values.is_empty() { query.text } else { (text + &body[copied..]).into() };
        (Self { key: TemplateKey { text, ..query }, sql, tokens, lifted: values.len() }, values)
    }
}

pub(super) fn highest_param(tokens: &[Token]) -> usize {
    tokens
        .iter()
        .filter_map(|token| if let Kind::Param(number) = token.kind { Some(number) } else { None })
        .max()
        .unwrap_or(0)
}

/// Plain integers and strings mean exactly the same as a bound value.
fn literal(token: &Token) -> Option<Value> {
    match token.kind {
        Kind::Number => token.text.parse().ok().map(Value::Integer),
        Kind::Text => token.name().map(Value::Text),
        _ => None,
    }
}

/// The operands of `column = …`, `column IN (…)` and the like, in the outermost `WHERE`.
fn liftable(tokens: &[Token], catalog: &Catalog) -> Vec<usize> {
    let enders = ["GROUP", "ORDER", "LIMIT", "HAVING", "UNION", "EXCEPT", "INTERSECT", ";"];
    let ends_condition = |at: usize| {
        tokens.get(at).is_none_or(|token| token.is_any(&enders) || token.is_any(&["AND", "OR", ")"]))
    };
    let (mut found, mut depth, mut in_where) = (Vec::new(), 0, false);
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 {
            in_where = token.is("WHERE") || in_where && !token.is_any(&enders);
        }
        // SQLite uses a partial index only where the statement spells out its condition.
        let is_column = |name: String| !catalog.partially_indexed.contains(&name.to_ascii_lowercase());
        if !in_where
            || !matches!(token.kind, Kind::Word | Kind::Quoted)
            || !token.name().is_some_and(is_column)
        {
            continue;
        }
        match &tokens[at + 1..] {
            [operator, _, ..]
                if operator.is_any(&["=", "==", "<", "<=", ">", ">="]) && ends_condition(at + 3) =>
            {
                found.push(at + 2)
            }
            [between, _, and, _, ..] if between.is("BETWEEN") && and.is("AND") && ends_condition(at + 5) => {
                found.extend([at + 2, at + 4])
            }
            [word, open, list @ ..] if word.is("IN") && open.is("(") => {
                let commas = list
                    .chunks_exact(2)
                    .take_while(|pair| literal(&pair[0]).is_some() && pair[1].is(","))
                    .count();
                if list.get(2 * commas + 1).is_some_and(|close| close.is(")")) {
                    found.extend((0..=commas).map(|item| at + 3 + 2 * item));
                }
            }
            _ => {}
        }
    }
    found
}

/// The tokens of `SELECT * FROM (query) WHERE (filter)`.
pub(super) fn with_filter(query: &[Token], filter: &str) -> Result<Vec<Token>> {
    let wrong = |why: &str| {
        Error::bad_request(format!("a filter is one expression on the result's columns, but {why}"))
    };
    let unreadable = || Error::new(ErrorCode::Syntax, "the filter has an unfinished string, name or comment");
    let mut filter = tokens::tokenize(filter).filter(|_| !filter.contains('\0')).ok_or_else(unreadable)?;
    let mut depth = 0;
    for (at, token) in filter.iter().enumerate() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        let in_table = token.is("IN") && filter.get(at + 1).is_some_and(|next| !next.is("("));
        if depth < 0 || token.is(";") {
            return Err(wrong("this one ends early"));
        } else if token.is("SELECT") || in_table {
            return Err(wrong("this one has a subquery"));
        } else if matches!(token.kind, Kind::Param(_)) {
            return Err(wrong("this one has a parameter"));
        }
    }
    filter.first_mut().ok_or_else(|| wrong("this one is empty"))?.spaced = true;
    let words = |sql: &'static str| {
        sql.split(' ').map(|word| Token::new(if word.len() > 1 { Kind::Word } else { Kind::Symbol }, word))
    };
    let query = query.iter().filter(|token| !token.is(";")).cloned();
    Ok(words("SELECT * FROM (")
        .chain(query)
        .chain(words(") WHERE ("))
        .chain(filter)
        .chain(words(")"))
        .collect())
}
