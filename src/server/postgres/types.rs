//! SQLite's values in PostgreSQL's types and formats.

use std::borrow::Cow;
use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::copy::CopyData;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use super::fault::{Fault, Outcome};
use crate::Value;
use crate::typing::Class;

/// Each is its type's object id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Bool = 16,
    Bytea = 17,
    Int8 = 20,
    Text = 25,
    Float8 = 701,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) kind: Type,
}

impl Type {
    pub(super) fn of(class: Class) -> Option<Self> {
        match class {
            Class::Boolean => Some(Self::Bool),
            Class::Integer => Some(Self::Int8),
            Class::Number => Some(Self::Float8),
            Class::Text => Some(Self::Text),
            Class::Blob => Some(Self::Bytea),
            Class::Null | Class::Any => None,
        }
    }

    /// `None` if the value does not fit.
    fn encode(self, value: &Value, binary: bool) -> Option<Cow<'_, [u8]>> {
        let either = |bytes: &[u8], text: String| {
            Some(Cow::Owned(if binary { bytes.to_vec() } else { text.into_bytes() }))
        };
        match (self, value) {
            (Self::Bool, Value::Integer(flag @ (0 | 1))) => {
                either(&[*flag as u8], ["f", "t"][*flag as usize].into())
            }
            (Self::Int8, Value::Integer(number)) => either(&number.to_be_bytes(), number.to_string()),
            (Self::Float8, Value::Real(number)) => {
                either(&number.to_be_bytes(), format!("{number:?}").replace("inf", "Infinity"))
            }
            (Self::Float8, Value::Integer(number)) if *number as f64 as i128 == i128::from(*number) => {
                either(&(*number as f64).to_be_bytes(), number.to_string())
            }
            (Self::Text, Value::Text(text)) if !text.contains('\0') => Some(text.as_bytes().into()),
            (Self::Text, Value::Integer(_) | Value::Real(_)) => Some(value.to_string().into_bytes().into()),
            (Self::Bytea, Value::Blob(bytes) | Value::RawText(bytes)) if binary => Some(bytes.into()),
            (Self::Bytea, Value::Blob(bytes) | Value::RawText(bytes)) => {
                Some(format!("\\x{}", hex(bytes)).into_bytes().into())
            }
            _ => None,
        }
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(2 * bytes.len());
    bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text
}

/// Whether the field at `index` is binary, given the format codes of a `Bind`.
pub(super) fn is_binary(formats: &[i16], index: usize) -> bool {
    formats.get(if formats.len() == 1 { 0 } else { index }) == Some(&1)
}

pub(super) fn description(columns: &[Column], formats: &[i16]) -> Backend {
    let field = |(index, column): (usize, &Column)| {
        let size = match column.kind {
            Type::Bool => 1,
            Type::Int8 | Type::Float8 => 8,
            Type::Text | Type::Bytea => -1,
        };
        FieldDescription::new(
            column.name.clone(),
            0,
            0,
            column.kind as u32,
            size,
            -1,
            is_binary(formats, index).into(),
        )
    };
    Backend::RowDescription(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

fn field<'a>(column: &Column, value: &'a Value, binary: bool) -> Outcome<Option<Cow<'a, [u8]>>> {
    let misfit = || {
        let (name, found, kind) = (&column.name, value.as_ref().data_type(), format!("{:?}", column.kind));
        Fault::new(
            "42804",
            format!(
                "column {name} has the type {kind}, and holds a {found} value that does not fit it; use CAST"
            )
            .to_lowercase(),
        )
    };
    if value.is_null() { Ok(None) } else { column.kind.encode(value, binary).map(Some).ok_or_else(misfit) }
}

pub(super) fn data_row(columns: &[Column], values: &[Value], formats: &[i16]) -> Outcome<Backend> {
    let mut data = BytesMut::new();
    for (index, (column, value)) in columns.iter().zip(values).enumerate() {
        let bytes = field(column, value, is_binary(formats, index))?;
        data.put_i32(bytes.as_ref().map_or(-1, |bytes| bytes.len() as i32));
        data.put_slice(&bytes.unwrap_or_default());
    }
    Ok(Backend::DataRow(DataRow::new(data, columns.len() as i16)))
}

/// A row in the text format of `COPY`.
pub(super) fn copy_row(columns: &[Column], values: &[Value]) -> Outcome<Backend> {
    let mut line = Vec::new();
    for (column, value) in columns.iter().zip(values) {
        match field(column, value, false)? {
            None => line.extend(b"\\N"),
            Some(bytes) => bytes.iter().for_each(|&byte| {
                match b"\\\n\r\t\x08\x0b\x0c".iter().position(|&special| special == byte) {
                    Some(at) => line.extend([b'\\', b"\\nrtbvf"[at]]),
                    None => line.push(byte),
                }
            }),
        }
        line.push(b'\t');
    }
    if let Some(last) = line.last_mut() {
        *last = b'\n';
    }
    Ok(Backend::CopyData(CopyData::new(line.into())))
}
