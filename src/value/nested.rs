//! JSON in a column as serde input, read as SQLite writes it: a boolean may be 0 or 1, and a nested
//! array or object may have been quoted.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value as Json;

use super::misfit::Misfit;

pub(super) struct Nested(Json);

impl Nested {
    pub(super) fn parse(text: &str) -> Result<Self, Misfit> {
        serde_json::from_str(text).map(Self).map_err(|error| Misfit::custom(format!("not JSON: {error}")))
    }
}

impl IntoDeserializer<'_, Misfit> for Nested {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn entries<'a>(
    object: serde_json::Map<String, Json>,
) -> MapDeserializer<'a, impl Iterator<Item = (String, Nested)>, Misfit> {
    MapDeserializer::new(object.into_iter().map(|(name, value)| (name, Nested(value))))
}

impl<'a> Deserializer<'a> for Nested {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Json::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Nested)).deserialize_any(visitor)
            }
            Json::Object(object) => entries(object).deserialize_any(visitor),
            plain => plain.deserialize_any(visitor).map_err(Misfit::custom),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0.as_i64() {
            Some(number) => visitor.visit_bool(number != 0),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0.as_str() {
            Some(quoted) => Self::parse(quoted)?.deserialize_any(visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Json::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            Json::Object(object) => visitor.visit_enum(MapAccessDeserializer::new(entries(object))),
            _ => self.deserialize_any(visitor),
        }
    }

    tuples_as_seq!();
    maps_as_seq!();

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct identifier ignored_any
    }
}

/// Reads tuples as `deserialize_seq` does.
macro_rules! tuples_as_seq {
    () => {
        fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
            self.deserialize_seq(visitor)
        }

        fn deserialize_tuple_struct<V: Visitor<'a>>(
            self,
            _: &str,
            _: usize,
            visitor: V,
        ) -> Result<V::Value, Misfit> {
            self.deserialize_seq(visitor)
        }
    };
}

/// The same for maps and structs.
macro_rules! maps_as_seq {
    () => {
        fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.deserialize_seq(visitor)
        }

        fn deserialize_struct<V: Visitor<'a>>(
            self,
            _: &str,
            _: &[&str],
            visitor: V,
        ) -> Result<V::Value, Misfit> {
            self.deserialize_seq(visitor)
        }
    };
}
pub(super) use {maps_as_seq, tuples_as_seq};
