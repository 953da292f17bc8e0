//! Writing requests and reading the server's messages.

use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::json;

use crate::protocol::json::{Cell, to_json};
use crate::value::Header;
use crate::{
    Change, ChangeKind, Constraint, Error, ErrorCode, Executed, Operation, Params, Query, Replica, Result,
    ResultHash, Row, Rows, Selective, Update, Value,
};

/// Whether a request's text is SQL or a name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Sql,
    Name,
}

pub(super) fn request(kind: &str, id: u64, fields: &str) -> String {
    format!(r#"{{"id":"{id}","type":"{kind}"{fields}}}"#)
}

/// A request's fields, each starting with a comma.
pub(super) fn statement(target: Target, text: &str, params: &Params) -> String {
    let field = if let Target::Sql = target { "sql" } else { "name" };
    format!(r#","{field}":{}{}"#, json!(text), parameters(params))
}

pub(super) fn parameters(params: &Params) -> String {
    format!(r#","params":{}"#, params_json(params))
}

pub(super) fn subscription(target: Target, query: &Query) -> Result<String> {
    let mut out = statement(target, &query.sql, query.params.as_ref().map_err(Clone::clone)?);
    let thresholds = |selective: Selective| json!({ "min_changed_columns": selective.min_changed_columns, "max_changed_ratio": selective.max_changed_ratio });
    let (selective, millis) = (query.selective.map(thresholds), query.window.as_secs_f64() * 1000.0);
    _ = write!(
        out,
        r#","filter":{},"key":{},"label":{},"selective":{},"window_ms":{millis},"splices":true"#,
        json!(query.filter),
        json!(query.key),
        json!(query.label),
        json!(selective)
    );
    Ok(out)
}

pub(super) fn params_json(params: &Params) -> serde_json::Value {
    match params {
        Params::Positional(values) => values.iter().map(to_json).collect(),
        Params::Named(pairs) => pairs.iter().map(|(name, value)| (name, to_json(value))).collect(),
    }
}

/// The text of a message that has come compressed.
pub(super) fn inflate(bytes: &[u8]) -> Result<String> {
    std::io::read_to_string(flate2::bufread::DeflateDecoder::new(bytes)).map_err(|_| malformed())
}

/// A row as an object, with its columns in order.
#[derive(Debug)]
struct Object(Row);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Object;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a row")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry::<String, Cell>().transpose());
                let (names, cells): (Vec<_>, Vec<_>) = entries.collect::<Result<_, _>>()?;
                Ok(Object(Row::new(&Header::unkeyed(names), Cell::values(cells))))
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Op {
    op: String,
    at: usize,
    from: usize,
    to: usize,
    key: Option<Vec<Cell>>,
    row: Vec<Cell>,
    set: Option<Vec<(usize, Cell)>>,
    splice: Vec<(usize, Vec<Splice>)>,
}

/// At a byte of a text, so many bytes give way to another text.
type Splice = (usize, usize, String);

fn spliced(value: Option<&Value>, splices: Vec<Splice>) -> Option<Value> {
    let Value::Text(mut text) = value?.clone() else { return None };
    for (at, removed, added) in splices {
        let range = at..at.checked_add(removed)?;
        text.get(range.clone())?;
        text.replace_range(range, &added);
    }
    Some(Value::Text(text))
}

impl Op {
    fn into_operation(self, held: &Rows) -> Result<Operation> {
        let (at, key) = (self.at, self.key.map(Cell::values));
        Ok(match (self.op.as_str(), self.set) {
            ("insert", _) => Operation::Insert { at, row: row(held.header(), self.row)? },
            ("delete", _) => Operation::Delete { at, key },
            ("update", None) if self.splice.is_empty() => {
                Operation::Update { at, key, row: row(held.header(), self.row)? }
            }
            ("update", set) => {
                let given = set.into_iter().flatten().map(|(column, cell)| Some((column, cell.0)));
                let edit = |(column, splices): (usize, _)| {
                    Some((column, spliced(held.get(at)?.values().get(column), splices)?))
                };
                let columns = given
                    .chain(self.splice.into_iter().map(edit))
                    .collect::<Option<_>>()
                    .ok_or_else(malformed)?;
                Operation::Set { at, key, columns }
            }
            ("move", _) => Operation::Move { from: self.from, to: self.to, key },
            _ => return Err(malformed()),
        })
    }
}

/// Any message, with the fields that its type has.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) id: Option<String>,
    pub(super) version: u64,
    pub(super) more: bool,
    #[serde(rename = "final")]
    pub(super) is_final: bool,
    pub(super) seq: Option<u64>,
    pub(super) remember_ms: Option<u64>,
    pub(super) request_bytes: Option<usize>,
    pub(super) user: Option<String>,
    pub(super) rebinds: u32,
    pub(super) refused: bool,
    hash: String,
    columns: Vec<String>,
    key: Option<Vec<usize>>,
    rows: Vec<Vec<Cell>>,
    ops: Vec<Op>,
    code: String,
    message: String,
    constraint: String,
    index: Option<usize>,
    results: Vec<Message>,
    changes: u64,
    last_insert_rowid: Option<Cell>,
    time: String,
    table: String,
    op: String,
    before: Option<Object>,
    after: Option<Object>,
}

fn malformed() -> Error {
    Error::new(ErrorCode::Internal, "the server sent a message that cannot be read")
}

fn row(header: &Arc<Header>, cells: Vec<Cell>) -> Result<Row> {
    if cells.len() == header.columns.len() {
        Ok(Row::new(header, Cell::values(cells)))
    } else {
        Err(malformed())
    }
}

impl Message {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| malformed())
    }

    pub(super) fn error(&self) -> Option<Error> {
        let error =
            (self.kind == "error").then(|| Error::new(ErrorCode::named(&self.code), &self.message))?;
        Some(error.breaking(Constraint::named(&self.constraint)).at(self.index))
    }

    pub(super) fn into_rows(self) -> Result<Rows> {
        if self.key.iter().flatten().any(|&column| column >= self.columns.len()) {
            return Err(malformed());
        }
        let header = Arc::new(Header { columns: self.columns.into(), key: self.key.map(Into::into) });
        Ok(Rows::new(
            &header,
            self.rows.into_iter().map(|cells| row(&header, cells)).collect::<Result<Vec<_>>>()?,
        ))
    }

    pub(super) fn into_executed(self) -> Result<Executed> {
        let last_insert_rowid =
            if let Some(Cell(Value::Integer(rowid))) = self.last_insert_rowid { rowid } else { 0 };
        Ok(Executed {
            version: self.version,
            changes: self.changes,
            last_insert_rowid,
            rows: self.into_rows()?,
        })
    }

    pub(super) fn into_results(self) -> Result<Vec<Executed>> {
        self.results.into_iter().map(|one| Self { version: self.version, ..one }.into_executed()).collect()
    }

    /// Brings a replica up to date. Returns whether the message is of a type that does so.
    pub(super) fn apply_to(self, replica: &mut Replica) -> Result<bool> {
        let (version, hash) = (self.version, ResultHash::from_text(&self.hash));
        let update = match self.kind.as_str() {
            "snapshot" => Update::snapshot(version, hash, self.into_rows()?),
            "delta" => {
                // A splice is to the row as the operations before have left it.
                let mut next = replica.clone();
                for op in self.ops {
                    next.step(&op.into_operation(next.rows())?)?;
                }
                *replica = next;
                Update::Delta { version, hash, operations: Arc::default() }
            }
            "current" => Update::Current { version, hash },
            _ => match self.error() {
                Some(error) => Update::Stalled { version, error },
                None => return Ok(false),
            },
        };
        replica.apply(&update).map(|_| true)
    }

    pub(super) fn into_change(self) -> Result<Change> {
        let mut kinds =
            [ChangeKind::Insert, ChangeKind::Update, ChangeKind::Delete, ChangeKind::Schema].into_iter();
        Ok(Change {
            seq: self.seq.ok_or_else(malformed)?,
            time: humantime::parse_rfc3339(&self.time).map_err(|_| malformed())?,
            table: self.table.into(),
            kind: kinds.find(|kind| kind.as_str() == self.op).ok_or_else(malformed)?,
            before: self.before.map(|row| row.0),
            after: self.after.map(|row| row.0),
        })
    }
}
