//! Rows as serde input: structs and maps by column name, tuples by position.
//!
//! serde reads the fields under a `#[serde(flatten)]` before it knows their types, and so is given `1` for a `bool`, or text
//! for a list. The row is then read again, with the column at fault in the form that was wanted.

use std::cell::Cell;

use serde::de::value::SeqDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::misfit::{MARKER, Misfit};
use super::nested::{Nested, maps_as_seq, tuples_as_seq};
use super::{Row, Value};
use crate::error::{Error, ErrorCode, Result};

impl Row {
    /// Reads the row into a struct or map by column name, into a tuple by position, or as the value of its only column.
    /// A column of JSON text is read into whatever list, map or struct its field is.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Task { title: String, done: bool, due: Option<i64> }
    ///
    /// let db = livelite::Database::open_in_memory()?;
    /// let task: Task = db.query("SELECT 'write' AS title, 1 AS done, NULL AS due", ())?[0].deserialize()?;
    /// assert!(task.title == "write" && task.done && task.due.is_none());
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a field is missing, or a value does not fit its field. The message names the column.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let mut forms = Vec::new();
        loop {
            let last_read = Cell::new(None);
            let misfit = match T::deserialize(Fields { row: self, forms: &forms, last_read: &last_read }) {
                Ok(item) => return Ok(item),
                Err(misfit) => misfit,
            };
            forms.resize(self.values().len(), Form::Stored);
            let column = last_read.get().or_else(|| self.column_at_fault::<T>(&misfit, &mut forms));
            let Some(column) = column else {
                return Err(Error::new(ErrorCode::Sql, format!("cannot read the row: {misfit}")));
            };
            forms[column] = match (forms[column], &self.values()[column]) {
                (Form::Stored, Value::Integer(_)) if misfit.wants_boolean() => Form::Boolean,
                (Form::Stored, Value::Text(text)) if text.starts_with(['[', '{']) => Form::Json,
                _ => {
                    let name = &self.columns()[column];
                    return Err(Error::new(ErrorCode::Sql, format!("cannot read column {name}: {misfit}")));
                }
            };
        }
    }

    /// The column that fails in the same way when a marker stands in for its value.
    fn column_at_fault<'a, T: Deserialize<'a>>(
        &'a self,
        misfit: &Misfit,
        forms: &mut [Form],
    ) -> Option<usize> {
        let suspects = (0..forms.len()).filter(|&column| misfit.may_be_about(&self.values()[column]));
        suspects.into_iter().find(|&column| {
            let form = std::mem::replace(&mut forms[column], Form::Marker);
            let outcome = T::deserialize(Fields { row: self, forms, last_read: &Cell::new(None) });
            forms[column] = form;
            outcome.is_err_and(|marked| marked.is_marked_twin_of(misfit))
        })
    }
}

/// How a column is given to a reader that does not say what it wants.
#[derive(Clone, Copy)]
enum Form {
    Stored,
    Boolean,
    Json,
    Marker,
}

#[derive(Clone, Copy)]
struct Fields<'a, 'b> {
    row: &'a Row,
    /// Empty while all are as stored.
    forms: &'b [Form],
    /// The column that is being read, which is that at fault after an error.
    last_read: &'b Cell<Option<usize>>,
}

impl<'a> Fields<'a, '_> {
    fn column(self, at: usize) -> Column<'a> {
        Column(&self.row.values()[at], self.forms.get(at).copied().unwrap_or(Form::Stored))
    }

    fn read<Seed: DeserializeSeed<'a>>(self, at: usize, seed: Seed) -> Result<Seed::Value, Misfit> {
        seed.deserialize(self.column(at)).inspect_err(|_| self.last_read.set(Some(at)))
    }

    fn only_column(self) -> Result<Column<'a>, Misfit> {
        match self.row.values().len() {
            1 => self.last_read.set(Some(0)),
            count => {
                return Err(serde::de::Error::custom(format!("one column is wanted, and there are {count}")));
            }
        }
        Ok(self.column(0))
    }
}

/// The columns from `.1` on.
struct Columns<'a, 'b>(Fields<'a, 'b>, usize);

impl<'a> serde::de::SeqAccess<'a> for Columns<'a, '_> {
    type Error = Misfit;

    fn next_element_seed<Seed: DeserializeSeed<'a>>(
        &mut self,
        seed: Seed,
    ) -> Result<Option<Seed::Value>, Misfit> {
        if self.1 == self.0.row.values().len() {
            return Ok(None);
        }
        self.1 += 1;
        self.0.read(self.1 - 1, seed).map(Some)
    }
}

impl<'a> serde::de::MapAccess<'a> for Columns<'a, '_> {
    type Error = Misfit;

    fn next_key_seed<Seed: DeserializeSeed<'a>>(
        &mut self,
        seed: Seed,
    ) -> Result<Option<Seed::Value>, Misfit> {
        let name = self.0.row.columns().get(self.1);
        name.map(|name| seed.deserialize(serde::de::value::BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<Seed: DeserializeSeed<'a>>(&mut self, seed: Seed) -> Result<Seed::Value, Misfit> {
        self.1 += 1;
        self.0.read(self.1 - 1, seed)
    }
}

macro_rules! as_only_column {
    ($($method:ident)*) => {
        $(fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.only_column()?.$method(visitor)
        })*
    };
}

impl<'a> Deserializer<'a> for Fields<'a, '_> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_map(Columns(self, 0))
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let (mut columns, count) = (Columns(self, 0), self.row.values().len());
        let item = visitor.visit_seq(&mut columns)?;
        match columns.1 {
            read if read < count => {
                Err(serde::de::Error::custom(format!("{read} columns are wanted, and there are {count}")))
            }
            _ => Ok(item),
        }
    }

    tuples_as_seq!();

    as_only_column! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16
        deserialize_u32 deserialize_u64 deserialize_f32 deserialize_f64 deserialize_char deserialize_str deserialize_string
        deserialize_bytes deserialize_byte_buf deserialize_option
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        unit unit_struct newtype_struct map struct enum identifier ignored_any
    }
}

struct Column<'a>(&'a Value, Form);

impl<'a> Deserializer<'a> for Column<'a> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match (self.0, self.1) {
            (_, Form::Marker) => visitor.visit_f64(MARKER),
            (Value::Null, _) => visitor.visit_unit(),
            (Value::Integer(number), Form::Boolean) => visitor.visit_bool(*number != 0),
            (Value::Integer(number), _) => visitor.visit_i64(*number),
            (Value::Real(number), _) => visitor.visit_f64(*number),
            (Value::Text(text), Form::Json) => Nested::parse(text)?.deserialize_any(visitor),
            (Value::Text(text), _) => visitor.visit_borrowed_str(text),
            (Value::RawText(bytes) | Value::Blob(bytes), _) => visitor.visit_borrowed_bytes(bytes),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        Self(self.0, Form::Boolean).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Blob(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            value => Self(value, Form::Json).deserialize_any(visitor),
        }
    }

    tuples_as_seq!();
    maps_as_seq!();

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Text(text) if text.starts_with('{') && !variants.contains(&text.as_str()) => {
                Nested::parse(text)?.deserialize_enum(name, variants, visitor)
            }
            Value::Text(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct identifier ignored_any
    }
}
