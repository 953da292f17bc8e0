//! The types of a statement's columns and parameters. Drivers want them before it runs, and SQLite
//! has only some, so the rest are drawn from the values and from the words around them.

use super::types::{Column, Type};
use crate::protocol::Dispatcher;
use crate::syntax::tokens::{self, Kind, Token};
use crate::{Database, Error, ErrorCode, Params, Result, Rows, Value};

/// How many rows are looked at to type the columns of a statement that has not run.
const SAMPLE: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub(super) is_write: bool,
    /// Each column's name and declared type.
    columns: Vec<(String, Option<Type>)>,
    /// For each of SQLite's parameters, the index of the client's.
    slots: Vec<usize>,
}

impl Shape {
    #[allow(clippy::useless_conversion, reason = "older versions of rusqlite list columns in a Vec")]
    pub(super) fn of(db: &Database, sql: &str) -> Result<Self> {
        let mut shapes = db.prepare_each(sql, |statement| {
            let declared = |column: rusqlite::Column<'_>| {
                (column.name().to_owned(), column.decl_type().and_then(Type::declared))
            };
            let slots = (1..=statement.parameter_count())
                .map(|slot| statement.parameter_name(slot).and_then(number).unwrap_or(slot) - 1);
            Self {
                is_write: !statement.readonly(),
                columns: statement.columns().into_iter().map(declared).collect(),
                slots: slots.collect(),
            }
        })?;
        let several = || Error::new(ErrorCode::Syntax, "a prepared statement cannot hold several statements");
        if shapes.len() > 1 { Err(several()) } else { Ok(shapes.pop().unwrap_or_default()) }
    }

    /// That of a statement that has run.
    pub(super) fn undeclared(rows: &Rows) -> Self {
        Self { columns: rows.columns().iter().map(|name| (name.clone(), None)).collect(), ..Self::default() }
    }

    pub(super) fn parameter_count(&self) -> usize {
        self.slots.iter().max().map_or(0, |last| last + 1)
    }

    /// SQLite numbers `$2 … $1` in the order that it meets them.
    pub(super) fn bind(&self, values: &[Value]) -> Params {
        Params::Positional(
            self.slots.iter().map(|&index| values.get(index).cloned().unwrap_or_default()).collect(),
        )
    }

    /// The columns, typed by `rows` or else by a sample of the query's own.
    pub(super) fn columns(
        &self,
        dispatcher: &Dispatcher,
        sql: &str,
        values: &[Value],
        rows: Option<&Rows>,
    ) -> Vec<Column> {
        let mut types: Vec<Option<Type>> = self.columns.iter().map(|(_, declared)| *declared).collect();
        if types.contains(&None) {
            let tokens = tokens::tokenize(sql).unwrap_or_default();
            let body = &sql[..tokens.iter().rfind(|token| !token.is(";")).map_or(sql.len(), Token::end)];
            let sample = || {
                dispatcher
                    .query(&format!("SELECT * FROM ({body}\n) LIMIT {SAMPLE}"), &self.bind(values))
                    .ok()
                    .map(|rows| rows.value)
            };
            let rows = rows.cloned().or_else(|| (!self.is_write).then(sample)?).unwrap_or_default();
            for (at, kind) in types.iter_mut().enumerate().filter(|(_, kind)| kind.is_none()) {
                *kind = Type::holding(rows.iter().filter_map(|row| row.values().get(at)));
            }
            if types.contains(&None) {
                types
                    .iter_mut()
                    .zip(by_function(&dispatcher.service.db, &tokens))
                    .for_each(|(kind, found)| *kind = kind.or(found));
            }
        }
        self.columns
            .iter()
            .zip(types)
            .map(|((name, _), kind)| Column { name: name.clone(), kind: kind.unwrap_or(Type::Text) })
            .collect()
    }
}

/// The number in `$1`, `$1::int` or `?1`.
fn number(name: &str) -> Option<usize> {
    name.strip_prefix(['$', '?'])?
        .split("::")
        .next()?
        .parse::<u16>()
        .ok()
        .filter(|&number| number > 0)
        .map(Into::into)
}

/// The types that the outermost function of each column gives it, for when there is no value to go by.
fn by_function(db: &Database, tokens: &[Token]) -> Vec<Option<Type>> {
    let is_call = |at: usize, names: &[&str]| {
        tokens[at].is_any(names) && tokens.get(at + 1).is_some_and(|next| next.is("("))
    };
    // These give their argument's type, which SQLite declares once they are out of the way.
    let unwrapped: Vec<Token> = (0..tokens.len())
        .filter(|&at| !is_call(at, &["sum", "min", "max"]))
        .map(|at| Token { spaced: true, ..tokens[at].clone() })
        .collect();
    let declared = Shape::of(db, &tokens::render(&unwrapped)).map(|shape| shape.columns).unwrap_or_default();
    let list = tokens.splitn(2, |token| token.is_any(&["SELECT", "RETURNING"])).nth(1).unwrap_or_default();
    let items =
        tokens::split_commas(list).take_while(|item| !matches!(item, [star] | [_, _, star] if star.is("*")));
    let mut named = items.map(|item| match item {
        [name, ..]
            if name.is_any(&[
                "count",
                "length",
                "row_number",
                "rank",
                "dense_rank",
                "unixepoch",
                "EXISTS",
            ]) =>
        {
            Some(Type::Int8)
        }
        [name, ..] if name.is_any(&["avg", "total", "round", "julianday"]) => Some(Type::Float8),
        [name, ..] if name.is("CAST") => {
            Type::declared(&item.get(tokens::closing(item, 1)?.checked_sub(1)?)?.text)
        }
        _ => None,
    });
    let by_name: Vec<_> = named.by_ref().take(2000).collect();
    (0..declared.len().max(by_name.len()))
        .map(|at| declared.get(at).and_then(|column| column.1).or(*by_name.get(at)?))
        .collect()
}

/// Each parameter's type, from the column that it is compared with or stored in.
pub(super) fn parameter_types(db: &Database, sql: &str, count: usize) -> Vec<Option<Type>> {
    let mut types = vec![None; count];
    let Some(tokens) = (count > 0).then(|| tokens::tokenize(sql)).flatten() else { return types };
    let columns_of = |table: &Token| {
        let rows = table
            .name()
            .and_then(|name| db.query("SELECT name, type FROM pragma_table_info(?)", [name]).ok())
            .unwrap_or_default();
        rows.iter()
            .map(|row| (row.values()[0].to_string(), Type::declared(&row.values()[1].to_string())))
            .collect::<Vec<_>>()
    };
    let tables =
        tokens.windows(2).filter(|pair| pair[0].is_any(&["FROM", "JOIN", "INTO", "UPDATE"])).take(64);
    let columns: Vec<(String, Option<Type>)> = tables.flat_map(|pair| columns_of(&pair[1])).collect();
    let type_of =
        |token: &Token| columns.iter().find(|(name, _)| token.kind != Kind::Text && token.names(name))?.1;
    let is_operator = |token: &Token| {
        token.is_any(&[
            "=", "==", "<", "<=", ">", ">=", "<>", "!=", "+", "-", "*", "/", "IS", "NOT", "IN", "BETWEEN",
        ])
    };
    let inserted = inserted_columns(&tokens, &columns, type_of);
    for (at, token) in tokens.iter().enumerate() {
        let Kind::Param(slot) = token.kind else { continue };
        let is_between = |token: &&Token| {
            is_operator(token) || matches!(token.kind, Kind::Param(_)) || token.is_any(&["(", ","])
        };
        let before = if at >= 3 && tokens[at - 1].is("AND") && tokens[at - 3].is("BETWEEN") {
            &tokens[..at - 2]
        } else {
            &tokens[..at]
        };
        let found = match (before.last(), &tokens[at + 1..]) {
            (_, [word, name, ..]) if word.is("AS") && at >= 2 && tokens[at - 2].is("CAST") => {
                Type::declared(&name.text)
            }
            (_, [colon, name, ..]) if colon.is(":") => Type::declared(&name.text),
            (Some(word), _) if word.is_any(&["LIMIT", "OFFSET"]) => Some(Type::Int8),
            _ => inserted
                .iter()
                .find(|(place, _)| *place == token.start)
                .map(|(_, kind)| *kind)
                .unwrap_or_else(|| {
                    let mut after = tokens[at + 1..]
                        .iter()
                        .skip(1)
                        .filter(|_| tokens.get(at + 1).is_some_and(is_operator))
                        .take(3);
                    before
                        .iter()
                        .rev()
                        .take(2000)
                        .find(|token| !is_between(token))
                        .and_then(type_of)
                        .or_else(|| after.find_map(type_of))
                }),
        };
        types
            .get_mut(number(&token.text).unwrap_or(slot) - 1)
            .into_iter()
            .for_each(|kind| *kind = kind.or(found));
    }
    types
}

/// For each value of an `INSERT … VALUES`, where it starts and the type of its column.
fn inserted_columns(
    tokens: &[Token],
    columns: &[(String, Option<Type>)],
    type_of: impl Fn(&Token) -> Option<Type>,
) -> Vec<(usize, Option<Type>)> {
    let Some(at) = tokens.iter().position(|token| token.is("VALUES")) else { return Vec::new() };
    let types: Vec<Option<Type>> = match tokens[..at].iter().position(|token| token.is("(")) {
        Some(open) => {
            tokens[open..at].iter().filter(|token| token.kind != Kind::Symbol).map(type_of).collect()
        }
        None => columns.iter().map(|(_, kind)| *kind).collect(),
    };
    let rows = tokens::split_commas(&tokens[at + 1..]).filter_map(|row| row.get(1..tokens::closing(row, 0)?));
    rows.flat_map(|row| {
        tokens::split_commas(row).zip(&types).filter_map(|(value, kind)| Some((value.first()?.start, *kind)))
    })
    .take(4000)
    .collect()
}
