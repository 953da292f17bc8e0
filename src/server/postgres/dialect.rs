//! The little of PostgreSQL's SQL that drivers write by themselves, put into SQLite's.

use std::borrow::Cow;

use super::{parameters, times};
use crate::syntax::string;
use crate::syntax::tokens::{self, Kind, MAX_SPLIT, Token};

/// The types that are served. None is an array, which is what postgres.js asks.
const PG_TYPE: &str = "(SELECT column1 AS oid, column2 AS typname, column3 AS typcategory, 0 AS typelem, 0 AS typarray \
     FROM (VALUES (16, 'bool', 'B'), (17, 'bytea', 'U'), (20, 'int8', 'N'), (25, 'text', 'S'), (701, 'float8', 'N')))";

/// What each of PostgreSQL's types is cast to.
const CASTS: [(&str, &str); 6] = [
    ("INTEGER", "int int2 int4 int8 integer smallint bigint oid"),
    ("REAL", "real float float4 float8 double"),
    ("NUMERIC", "numeric decimal"),
    ("BOOLEAN", "bool boolean"),
    ("BLOB", "bytea"),
    (
        "TEXT",
        "text varchar char character bpchar name uuid json jsonb date time timetz timestamp timestamptz interval",
    ),
];

/// Text that needs no change is given back as it is.
pub(super) fn translate(sql: &str) -> Cow<'_, str> {
    let may_need_it = sql.len() < MAX_SPLIT && (sql.contains("::") || sql.contains("pg_"));
    let Some(tokens) = may_need_it.then(|| tokens::tokenize(sql)).flatten() else { return sql.into() };
    let (mut done, mut rest, mut is_changed) = (Vec::new(), tokens.as_slice(), false);
    while let [next, later @ ..] = rest {
        let used = replace(&mut done, rest);
        is_changed |= used.is_some();
        done.extend(used.is_none().then(|| next.clone()));
        rest = used.map_or(later, |used| &rest[used..]);
    }
    if is_changed { tokens::render(&done).into() } else { sql.into() }
}

/// If `rest` starts with something to replace, adds what stands for it, and returns how many tokens that was.
fn replace(done: &mut Vec<Token>, rest: &[Token]) -> Option<usize> {
    let (used, text) = match rest {
        [schema, dot, table, ..] if schema.is("pg_catalog") && dot.is(".") && table.is("pg_type") => {
            (3, PG_TYPE.into())
        }
        // No advisory lock is ever held.
        [name, open, close, ..] if name.is("pg_advisory_unlock_all") && open.is("(") && close.is(")") => {
            (3, "NULL".into())
        }
        // To SQLite, the second colon starts a parameter.
        [colon, name, ..] if colon.is(":") && !name.spaced => {
            let name = name.text.strip_prefix(':')?.to_ascii_lowercase();
            let (target, _) = CASTS.iter().find(|(_, names)| names.split(' ').any(|known| known == name))?;
            let operand = done.split_off(operand_start(done)?);
            let literal = if let [only] = operand.as_slice() { literal(only, &name, target) } else { None };
            (
                2 + modifiers(&rest[2..]),
                literal.unwrap_or_else(|| format!("CAST({} AS {target})", tokens::render(&operand))),
            )
        }
        _ => return None,
    };
    done.push(Token::new(Kind::Quoted, text));
    Some(used)
}

/// Where the last term begins: a value, a column with its table, a call, or anything in parentheses.
fn operand_start(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    let mut start = tokens.iter().rposition(|token| {
        depth += i32::from(token.is(")")) - i32::from(token.is("("));
        depth == 0
    })?;
    let is_call = |name: &Token| {
        name.kind == Kind::Word
            && (!crate::syntax::is_keyword(&name.text) || name.is_any(&["CAST", "EXISTS", "REPLACE"]))
    };
    if tokens[start].is("(") && start > 0 && is_call(&tokens[start - 1]) {
        start -= 1;
    }
    while start > 1 && tokens[start - 1].is(".") {
        start -= 2;
    }
    Some(start)
}

/// How many more tokens a type has, as in `numeric(10, 2)` and `timestamp with time zone`.
fn modifiers(tokens: &[Token]) -> usize {
    let mut count = usize::from(tokens.first().is_some_and(|word| word.is_any(&["precision", "varying"])));
    if tokens.get(count).is_some_and(|open| open.is("(")) {
        count = tokens::closing(tokens, count).map_or(count, |close| close + 1);
    }
    let has_zone = matches!(&tokens[count..], [with, _, zone, ..] if with.is_any(&["with", "without"]) && zone.is("zone"));
    count + if has_zone { 3 } else { 0 }
}

/// A string that SQLite's `CAST` would not read as PostgreSQL's does.
fn literal(token: &Token, name: &str, target: &str) -> Option<String> {
    let text = token.name().filter(|_| token.kind == Kind::Text)?;
    match (target, text.to_ascii_lowercase().as_str()) {
        ("BLOB", _) => text.strip_prefix("\\x").map(|digits| format!("x{}", string(digits))),
        ("BOOLEAN", _) => parameters::boolean(&text).map(|flag| u8::from(flag).to_string()),
        ("REAL" | "NUMERIC", "nan") => Some("NULL".into()),
        ("REAL" | "NUMERIC", "infinity") => Some("9e999".into()),
        ("REAL" | "NUMERIC", "-infinity") => Some("(-9e999)".into()),
        _ if name.starts_with("timestamp") => times::normalize(&text).map(|text| string(&text)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn casts_take_the_term_before_them() {
        for (given, expected) in [
            (
                "SELECT 1+t.a::int::text, '::int' -- ::int",
                "SELECT 1+ CAST(CAST(t.a AS INTEGER) AS TEXT), '::int'",
            ),
            (
                "SELECT sum(a)::double precision, (a+1)::numeric(10, 2) x",
                "SELECT CAST(sum(a) AS REAL), CAST((a+1) AS NUMERIC) x",
            ),
            ("SELECT ($1)::int8 WHERE $2::bool", "SELECT CAST(($1) AS INTEGER) WHERE CAST($2 AS BOOLEAN)"),
            ("VALUES ('\\x00ff'::bytea, 't'::bool)", "VALUES ( x'00ff', 1)"),
            (
                "SELECT '2026-01-02T03:04:05.5+01:00'::timestamp with time zone",
                "SELECT '2026-01-02 02:04:05.500000'",
            ),
            ("SELECT  a::point", "SELECT  a::point"),
        ] {
            assert_eq!(translate(given), expected);
        }
    }
}
