//! Rows as serde input: structs and maps by column name, tuples by position.

use serde::de::value::{Error as Failure, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::nested::{Nested, maps_as_seq, tuples_as_seq};
use super::{Row, Value};
use crate::error::{Error, ErrorCode, Result};

impl Row {
    /// Reads the row into a struct or map by column name, or into a tuple by position. A column of JSON text
    /// is read into whatever list, map or struct its field is.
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
    /// If a field is missing, or a value does not fit its field.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(Fields(self))
            .map_err(|error| Error::new(ErrorCode::Sql, format!("cannot read the row: {error}")))
    }
}

struct Fields<'a>(&'a Row);

impl<'a> Deserializer<'a> for Fields<'a> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let names = self.0.columns().iter().map(String::as_str);
        MapDeserializer::new(names.zip(self.0.values().iter().map(Cell))).deserialize_any(visitor)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        SeqDeserializer::new(self.0.values().iter().map(Cell)).deserialize_any(visitor)
    }

    tuples_as_seq!();

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct map struct enum identifier ignored_any
    }
}

struct Cell<'a>(&'a Value);

impl<'a> IntoDeserializer<'a> for Cell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Real(number) => visitor.visit_f64(*number),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::RawText(bytes) | Value::Blob(bytes) => visitor.visit_borrowed_bytes(bytes),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.0 {
            Value::Integer(number) => visitor.visit_bool(*number != 0),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.0 {
            Value::Blob(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            Value::Text(text) => Nested::parse(text)?.deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    tuples_as_seq!();
    maps_as_seq!();

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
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
