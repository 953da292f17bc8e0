//! The declared types of a named statement's parameters.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::json::{read_value, write_list, write_string};
use crate::Value;
use crate::sqlite::{MAX_SEARCH_WORDS, search_query, search_words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ParamType {
    Integer,
    Real,
    Text,
    Blob,
    Boolean,
    Json,
    /// What a user typed, made into an FTS5 query.
    Search,
}

/// Each type's name, and what a value of it must be.
const TYPES: [(&str, ParamType, &str); 7] = [
    ("integer", ParamType::Integer, "an integer"),
    ("real", ParamType::Real, "a number"),
    ("text", ParamType::Text, "text"),
    ("blob", ParamType::Blob, "a blob"),
    ("boolean", ParamType::Boolean, "true or false"),
    ("json", ParamType::Json, "JSON"),
    ("search", ParamType::Search, "text"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub(crate) struct Declared {
    /// Devices are sent this.
    written: Written,
    pub(crate) kind: ParamType,
    pub(crate) is_list: bool,
    /// What it is when it is left out. That is NULL for an optional one, and nothing for one that is required.
    pub(crate) default: Option<Value>,
    /// Of a number, or of the length of anything else.
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "expected a type, such as \"integer?\", or a table with type and any of default, min and max"
)]
enum Written {
    Type(String),
    Table { r#type: String, default: Option<Json>, min: Option<f64>, max: Option<f64> },
}

impl From<Declared> for Written {
    fn from(declared: Declared) -> Self {
        declared.written
    }
}

impl TryFrom<Written> for Declared {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let (name, default, min, max) = match written.clone() {
            Written::Type(name) => (name, None, None, None),
            Written::Table { r#type, default, min, max } => (r#type, default, min, max),
        };
        let required = name.strip_suffix('?').unwrap_or(&name);
        let item = required.strip_suffix("[]").unwrap_or(required);
        let Some(&(_, kind, _)) = TYPES.iter().find(|(known, ..)| known.eq_ignore_ascii_case(item)) else {
            return Err(format!(
                "there is no type {name}: the types are {}",
                TYPES.map(|(name, ..)| name).join(", ")
            ));
        };
        let mut declared = Self { written, kind, is_list: item != required, default: None, min, max };
        if declared.is_list && matches!(kind, ParamType::Blob | ParamType::Json | ParamType::Search) {
            return Err(format!("there are no lists of {item}"));
        } else if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err("min is greater than max".into());
        }
        declared.default = match default {
            Some(default) => Some(declared.read(default).map_err(|why| format!("the default {why}"))?),
            None => (required != name).then_some(Value::Null),
        };
        Ok(declared)
    }
}

impl Declared {
    /// The value to bind. The error says what is wrong, and never repeats the value.
    pub(super) fn read(&self, json: Json) -> Result<Value, String> {
        match json {
            Json::Null => self.default.clone().ok_or_else(|| "is missing".into()),
            _ if self.is_list => self.list(json),
            _ => self.item(json),
        }
    }

    /// The clients send a list as JSON text.
    fn list(&self, json: Json) -> Result<Value, String> {
        let items = match json {
            Json::Array(items) => items,
            Json::String(text) => serde_json::from_str(&text).map_err(|_| "must be a list")?,
            _ => return Err("must be a list".into()),
        };
        let items: Result<Vec<Value>, String> = items.into_iter().map(|item| self.item(item)).collect();
        let mut text = String::new();
        write_list(&mut text, "[]", items.map_err(|why| format!("has an item that {why}"))?, |out, item| {
            match item {
                Value::Text(item) => write_string(out, &item),
                number => out.push_str(&number.to_string()),
            }
        });
        Ok(text.into())
    }

    fn item(&self, json: Json) -> Result<Value, String> {
        let json =
            if self.kind == ParamType::Json && !json.is_string() { json.to_string().into() } else { json };
        let value = match (self.kind, read_value(json).unwrap_or_default()) {
            (ParamType::Real, Value::Integer(number)) => Value::Real(number as f64),
            (ParamType::Real, Value::Real(number)) if number.is_finite() => Value::Real(number),
            (ParamType::Integer, value @ Value::Integer(_))
            | (ParamType::Boolean, value @ Value::Integer(0 | 1))
            | (ParamType::Text | ParamType::Search, value @ Value::Text(_))
            | (ParamType::Blob, value @ Value::Blob(_)) => value,
            (ParamType::Json, Value::Text(text))
                if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() =>
            {
                Value::Text(text)
            }
            _ => {
                let expected =
                    TYPES.iter().find(|(_, kind, _)| *kind == self.kind).map_or("", |known| known.2);
                return Err(format!("must be {expected}"));
            }
        };
        self.check_bounds(&value)?;
        match value {
            Value::Text(typed) if self.kind == ParamType::Search => match search_words(&typed).count() {
                ..=MAX_SEARCH_WORDS => Ok(search_query(&typed).into()),
                _ => Err(format!("has more than {MAX_SEARCH_WORDS} words")),
            },
            value => Ok(value),
        }
    }

    fn check_bounds(&self, value: &Value) -> Result<(), String> {
        let (size, unit) = match value {
            Value::Integer(number) => (*number as f64, ""),
            Value::Real(number) => (*number, ""),
            Value::Text(text) => (text.chars().count() as f64, " characters long"),
            Value::Blob(bytes) | Value::RawText(bytes) => (bytes.len() as f64, " bytes long"),
            Value::Null => return Ok(()),
        };
        match (self.min, self.max) {
            (Some(min), _) if size < min => Err(format!("must be at least {min}{unit}")),
            (_, Some(max)) if size > max => Err(format!("must be at most {max}{unit}")),
            _ => Ok(()),
        }
    }
}
