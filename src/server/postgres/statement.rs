//! Prepared statements, and portals: statements with their parameters.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pgwire::messages::extendedquery::Bind;

use super::command::Command;
use super::cursor::Cursor;
use super::describe::{Schema, Shape};
use super::fault::{Fault, Outcome};
use super::types::{self, Column, Type};
use super::{parameters, times};
use crate::protocol::Dispatcher;
use crate::{Params, Result, Rows, Value};

pub(super) struct Statement {
    pub(super) command: Command,
    pub(super) shape: Shape,
    /// Each parameter's type, and whether that is our guess.
    parameters: Vec<(u32, bool)>,
    /// Whether the client has asked for those.
    has_told_parameters: AtomicBool,
    /// Fixed at their first use: a client may decode every later run by them.
    pub(super) columns: OnceLock<Vec<Column>>,
}

pub(super) struct Portal {
    pub(super) statement: Arc<Statement>,
    pub(super) values: Vec<Value>,
    /// The bytes of its parameters.
    pub(super) size: usize,
    pub(super) formats: Vec<i16>,
    /// Its rows, once it has run, and the rows that it has changed.
    pub(super) result: Option<(Cursor, u64)>,
}

impl Statement {
    pub(super) fn new(schema: Schema<'_, '_>, command: Command, oids: &[u32]) -> Result<Self> {
        let shape = command.sql().map(|sql| Shape::of(schema, sql, oids)).transpose()?.unwrap_or_default();
        let parameter = |at: usize| match oids.get(at) {
            None | Some(&(0 | parameters::UNKNOWN)) => {
                (shape.parameters.get(at).copied().flatten().unwrap_or(Type::Text) as u32, true)
            }
            Some(&oid) => (oid, false),
        };
        let parameters = (0..oids.len().max(shape.parameters.len())).map(parameter).collect();
        Ok(Self { command, shape, parameters, has_told_parameters: false.into(), columns: OnceLock::new() })
    }

    pub(super) fn sql(&self) -> &str {
        self.command.sql().unwrap_or_default()
    }

    pub(super) fn tell_parameters(&self) -> Vec<u32> {
        self.has_told_parameters.store(true, Relaxed);
        self.parameters.iter().map(|(oid, _)| *oid).collect()
    }

    /// What a run of it has given, ready to be sent.
    pub(super) fn result(
        &self,
        dispatcher: &Dispatcher,
        rows: &Rows,
        changes: u64,
    ) -> Outcome<(Cursor, u64)> {
        let columns =
            self.columns.get_or_init(|| self.shape.columns(dispatcher, self.sql(), &[], Some(rows)));
        if !rows.columns().iter().eq(columns.iter().map(|column| &column.name)) {
            return Err(Fault::new("0A000", "cached plan must not change result type"));
        }
        Ok((Cursor::over(columns.clone(), rows), changes))
    }

    fn read(&self, at: usize, bytes: &[u8], is_binary: bool, is_jdbc: bool) -> Outcome<Value> {
        let (oid, is_guess) = self.parameters[at];
        let value = match is_binary {
            // A client that never asked for our guess cannot have followed it: its binary data is bytes.
            true if is_guess && !self.has_told_parameters.load(Relaxed) => {
                parameters::from_binary(parameters::BYTEA, bytes)
            }
            true => parameters::from_binary(oid, bytes),
            false => {
                let time =
                    str::from_utf8(bytes).ok().filter(|_| is_guess && is_jdbc).and_then(times::from_jdbc);
                time.map(Into::into).or_else(|| parameters::from_text(oid, bytes, is_guess))
            }
        };
        value.ok_or_else(|| {
            let why = format!("parameter ${} cannot be read as type {oid}; send it as text", at + 1);
            Fault::new(if is_binary { "22P03" } else { "22P02" }, why)
        })
    }
}

impl Portal {
    pub(super) fn unbound(statement: Arc<Statement>) -> Self {
        Self { statement, values: Vec::new(), size: 0, formats: Vec::new(), result: None }
    }

    pub(super) fn bound(statement: Arc<Statement>, bind: Bind, is_jdbc: bool) -> Outcome<Self> {
        let (wanted, given) = (statement.parameters.len(), bind.parameters.len());
        if wanted != given {
            return Err(Fault::new(
                "08P01",
                format!("the statement takes {wanted} parameters, and got {given}"),
            ));
        }
        let values = bind.parameters.iter().enumerate().map(|(at, bytes)| match bytes {
            Some(bytes) => {
                statement.read(at, bytes, types::is_binary(&bind.parameter_format_codes, at), is_jdbc)
            }
            None => Ok(Value::Null),
        });
        let values = values.collect::<Outcome<_>>()?;
        let size = given * size_of::<Value>()
            + bind.parameters.iter().flatten().map(|bytes| bytes.len()).sum::<usize>();
        Ok(Self { statement, values, size, formats: bind.result_column_format_codes, result: None })
    }

    pub(super) fn params(&self) -> Params {
        self.statement.shape.bind(&self.values)
    }
}
