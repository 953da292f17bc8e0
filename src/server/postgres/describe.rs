//! The types of a statement's columns and parameters. Drivers want them before it runs.

use std::sync::Arc;

use super::types::{Column, Type};
use crate::protocol::Dispatcher;
use crate::sqlite::Catalog;
use crate::syntax::tokens::{self, Token};
use crate::typing::{Class, Signature};
use crate::{Database, Error, ErrorCode, Params, Result, Rows, Transaction, Value};

/// How many rows are looked at to type the columns of a statement that has not run.
const SAMPLE: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub(super) is_write: bool,
    /// By the client's numbers: our guess at each parameter's type.
    pub(super) parameters: Vec<Option<Type>>,
    columns: Vec<Described>,
    /// For each of SQLite's parameters, the index of the client's.
    slots: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Described {
    name: String,
    declared: Option<Type>,
    /// What its expression gives.
    inferred: Class,
}

/// What a statement is prepared against.
#[derive(Clone, Copy)]
pub(super) enum Schema<'a, 't> {
    Committed(&'a Database),
    Open(&'a Transaction<'t>),
}

impl Schema<'_, '_> {
    fn prepare_each<T>(self, sql: &str, inspect: impl Fn(&rusqlite::Statement<'_>) -> T) -> Result<Vec<T>> {
        match self {
            Self::Committed(db) => db.prepare_each(sql, inspect),
            Self::Open(transaction) => transaction.prepare_each(sql, inspect),
        }
    }

    fn catalog(self) -> Result<Arc<Catalog>> {
        match self {
            Self::Committed(db) => Ok(db.latest()?.1),
            Self::Open(transaction) => Catalog::load(transaction.session).map(Arc::new),
        }
    }
}

impl Shape {
    /// `oids` are the types that the client has given its parameters.
    #[allow(clippy::useless_conversion, reason = "older versions of rusqlite list columns in a Vec")]
    pub(super) fn of(schema: Schema<'_, '_>, sql: &str, oids: &[u32]) -> Result<Self> {
        let mut shapes = schema.prepare_each(sql, |statement| {
            let describe = |column: rusqlite::Column<'_>| Described {
                name: column.name().to_owned(),
                declared: column.decl_type().map(Class::declared).and_then(Type::of),
                inferred: Class::Any,
            };
            let slots = (1..=statement.parameter_count())
                .map(|slot| statement.parameter_name(slot).and_then(number).unwrap_or(slot) - 1);
            let slots: Vec<usize> = slots.collect();
            Self {
                is_write: !statement.readonly(),
                parameters: vec![None; slots.iter().max().map_or(0, |last| last + 1)],
                columns: statement.columns().into_iter().map(describe).collect(),
                slots,
            }
        })?;
        if shapes.len() > 1 {
            return Err(Error::new(ErrorCode::Syntax, "a prepared statement cannot hold several statements"));
        }
        let mut shape = shapes.pop().unwrap_or_default();
        if !shape.slots.is_empty() || shape.columns.iter().any(|column| column.declared.is_none()) {
            shape.infer(&*schema.catalog()?, sql, oids);
        }
        Ok(shape)
    }

    fn infer(&mut self, catalog: &Catalog, sql: &str, oids: &[u32]) {
        let given = self
            .slots
            .iter()
            .map(|&index| oids.get(index).map_or(Class::Any, |&oid| super::parameters::class(oid)));
        let signature = Signature::of(sql, &given.collect::<Vec<_>>(), catalog);
        for (&index, class) in self.slots.iter().zip(signature.params) {
            self.parameters[index] = self.parameters[index].or(Type::of(class));
        }
        for (column, typed) in self.columns.iter_mut().zip(signature.columns) {
            column.inferred = typed.class;
        }
    }

    /// That of a statement that has run.
    pub(super) fn undeclared(rows: &Rows) -> Self {
        let describe = |name: &String| Described { name: name.clone(), declared: None, inferred: Class::Any };
        Self { columns: rows.columns().iter().map(describe).collect(), ..Self::default() }
    }

    /// SQLite numbers `$2 … $1` in the order that it meets them.
    pub(super) fn bind(&self, values: &[Value]) -> Params {
        Params::Positional(
            self.slots.iter().map(|&index| values.get(index).cloned().unwrap_or_default()).collect(),
        )
    }

    /// The columns. One without a declared type gets one that holds what its expression gives, and also the values
    /// in `rows` or else in a sample, since a table need not keep to its types.
    pub(super) fn columns(
        &self,
        dispatcher: &Dispatcher,
        sql: &str,
        values: &[Value],
        rows: Option<&Rows>,
    ) -> Vec<Column> {
        let needs_sample = !self.is_write && self.columns.iter().any(|column| column.declared.is_none());
        let rows = rows
            .cloned()
            .or_else(|| needs_sample.then(|| self.sample(dispatcher, sql, values))?)
            .unwrap_or_default();
        let column = |(at, column): (usize, &Described)| {
            let seen = || rows.iter().filter_map(|row| row.values().get(at)).map(class_of);
            let expected = match column.inferred {
                Class::Any => Class::Null,
                Class::Boolean => Class::Integer,
                class => class,
            };
            let kind = column.declared.or_else(|| Type::of(seen().fold(expected, Class::or)));
            Column { name: column.name.clone(), kind: kind.unwrap_or(Type::Text) }
        };
        self.columns.iter().enumerate().map(column).collect()
    }

    fn sample(&self, dispatcher: &Dispatcher, sql: &str, values: &[Value]) -> Option<Rows> {
        let end = tokens::tokenize(sql)?.iter().rfind(|token| !token.is(";")).map_or(sql.len(), Token::end);
        let sample = format!("SELECT * FROM ({}\n) LIMIT {SAMPLE}", &sql[..end]);
        dispatcher.query(&sample, &self.bind(values)).ok().map(|rows| rows.value)
    }
}

fn class_of(value: &Value) -> Class {
    match value {
        Value::Null => Class::Null,
        Value::Integer(_) => Class::Integer,
        Value::Real(_) => Class::Number,
        Value::Text(_) => Class::Text,
        Value::RawText(_) | Value::Blob(_) => Class::Blob,
    }
}

/// The number in `$1` or `?1`.
fn number(name: &str) -> Option<usize> {
    name.strip_prefix(['$', '?'])?.parse::<u16>().ok().filter(|&number| number > 0).map(Into::into)
}
