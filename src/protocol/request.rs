//! Reading requests. Unknown fields are ignored, and `null` is the same as a missing field.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use super::json::read_value;
use crate::{ChangeFilter, Error, ErrorCode, Params, Query, Result, Selective};

/// A parsed value takes some thirty times the room of its shortest text.
const MAX_VALUES: usize = 200_000;
const MAX_SHORT_TEXT: usize = 1024;

/// A request. Most are writes, whose fields need no map.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    /// By their places in [`COMMON`].
    common: Box<[Json; COMMON.len()]>,
    others: Map<String, Json>,
    /// It stays text, since it may have any number of values.
    pub(super) each: Option<Box<RawValue>>,
}

const COMMON: [&str; 9] = ["type", "id", "sql", "params", "name", "grant", "write_id", "age_ms", "writes"];

enum Key {
    Common(usize),
    Each,
    Other(String),
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = Key;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a name")
            }

            fn visit_str<E>(self, name: &str) -> Result<Key, E> {
                Ok(match place_of(name) {
                    Some(place) => Key::Common(place),
                    None if name == "each" => Key::Each,
                    None => Key::Other(name.into()),
                })
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Fields;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
                let mut fields = Fields::default();
                while let Some(key) = map.next_key()? {
                    match key {
                        Key::Common(place) => fields.common[place] = map.next_value()?,
                        Key::Each => fields.each = map.next_value()?,
                        Key::Other(name) => fields.set(&name, map.next_value::<Json>()?),
                    }
                }
                Ok(fields)
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

fn place_of(name: &str) -> Option<usize> {
    COMMON.iter().position(|common| *common == name)
}

impl Fields {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if bytes.len() > MAX_VALUES {
            around_each(bytes).into_iter().try_for_each(check_count)?;
        }
        serde_json::from_slice(bytes).map_err(|error| match error.is_data() {
            true => Error::bad_request("a request is a JSON object"),
            false => Error::bad_request(format!("the request is not valid JSON: {error}")),
        })
    }

    /// The id of a request that is too large to parse, or has been cut off.
    pub(super) fn id_in(bytes: &[u8]) -> Option<String> {
        struct Search<'a>(&'a mut Option<String>);
        impl<'de> serde::de::Visitor<'de> for Search<'_> {
            type Value = ();

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
                while map.next_key::<String>()?.is_some_and(|name| name != "id") {
                    map.next_value::<serde::de::IgnoredAny>()?;
                }
                *self.0 = map.next_value()?;
                Ok(())
            }
        }
        let mut id = None;
        _ = serde::Deserializer::deserialize_map(
            &mut serde_json::Deserializer::from_slice(bytes),
            Search(&mut id),
        );
        id.filter(|id| id.len() <= MAX_SHORT_TEXT)
    }

    fn get(&self, name: &str) -> &Json {
        place_of(name)
            .map_or_else(|| self.others.get(name).unwrap_or(&Json::Null), |place| &self.common[place])
    }

    fn remove(&mut self, name: &str) -> Json {
        match place_of(name) {
            Some(place) => self.common[place].take(),
            None => self.others.remove(name).unwrap_or_default(),
        }
    }

    /// From a URL's query, where `table` may repeat and fields that are not text are written as JSON.
    pub(crate) fn from_query(pairs: Vec<(String, String)>) -> Result<Self> {
        let (mut fields, mut tables) = (Self::default(), Vec::new());
        for (name, text) in pairs {
            let value = match name.as_str() {
                "params" | "key" | "selective" | "splices" | "window_ms" | "after" | "tables" => {
                    serde_json::from_str(&text)
                        .map_err(|error| Error::bad_request(format!("{name} is not valid JSON: {error}")))?
                }
                "table" => {
                    tables.push(Json::String(text));
                    continue;
                }
                _ => Json::String(text),
            };
            fields.set(&name, value);
        }
        fields.others.entry("tables").or_insert(tables.into());
        Ok(fields)
    }

    pub(crate) fn grant(&self) -> Option<&str> {
        self.get("grant").as_str()
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.get("name").as_str()
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Json>) {
        match place_of(name) {
            Some(place) => self.common[place] = value.into(),
            None => {
                self.others.insert(name.into(), value.into());
            }
        }
    }

    /// `expected` ends the sentence "… must be".
    pub(crate) fn take<T: DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>> {
        serde_json::from_value(self.remove(name))
            .map_err(|_| Error::bad_request(format!("{name} must be {expected}")))
    }

    pub(super) fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        serde_json::from_value(self.remove(name))
            .map_err(|_| Error::bad_request(format!("{name} is missing or wrong")))
    }

    /// Whether it is a write by name, or has one among its `writes`.
    pub(super) fn names_a_write(&self) -> bool {
        let listed = self.get("writes").as_array().into_iter().flatten();
        self.name().is_some()
            || listed.into_iter().any(|write| write.get("name").is_some_and(Json::is_string))
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.remove(name) {
            Json::Null => Ok(None),
            Json::String(text) => Ok(Some(text)),
            _ => Err(Error::bad_request(format!("{name} must be a string"))),
        }
    }

    /// A text that is kept for as long as its subscription.
    pub(super) fn short_text(&mut self, name: &str) -> Result<Option<String>> {
        match self.text(name)? {
            Some(text) if text.len() > MAX_SHORT_TEXT => {
                Err(Error::new(ErrorCode::TooLarge, format!("{name} is longer than {MAX_SHORT_TEXT} bytes")))
            }
            text => Ok(text),
        }
    }

    /// The same for requests in which these fields are equal, however they are spaced and ordered. It is stored, so it must never change.
    pub(super) fn digest(&mut self, names: &[&str]) -> String {
        self.common.iter_mut().for_each(Json::sort_all_objects);
        let values: smallvec::SmallVec<[&Json; 5]> = names.iter().map(|name| self.get(name)).collect();
        let mut text = Vec::with_capacity(512);
        _ = serde_json::to_writer(&mut text, values.as_slice());
        text.extend(self.each.iter().flat_map(|each| each.get().as_bytes()));
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&text))
    }

    /// The entries of `writes`, which stands in place of one statement.
    pub(super) fn writes(&mut self) -> Result<Option<Vec<Self>>> {
        let Some(list) = self.take::<Vec<Self>>("writes", "an array of objects")? else {
            return Ok(None);
        };
        if self.each.is_some() || list.iter().any(|entry| entry.each.is_some()) {
            return Err(Error::bad_request("each is for a single write, and does not go with writes"));
        } else if ["sql", "name", "grant", "params"].iter().any(|name| !self.get(name).is_null()) {
            return Err(Error::bad_request(
                "beside writes, a request has no sql, name, grant or params of its own",
            ));
        }
        Ok(Some(list))
    }

    /// The parameters, still as JSON: a named statement says how to read them.
    pub(super) fn params(&mut self) -> Json {
        self.remove("params")
    }

    /// Adds a subscription's options to `query`.
    pub(super) fn options(&mut self, query: Query) -> Result<Query> {
        let window = self
            .take::<f64>("window_ms", "a number")?
            .map(|millis| Duration::try_from_secs_f64(millis / 1000.0));
        let selective = match self.remove("selective") {
            Json::Null => None,
            Json::Bool(on) => Some(if on { Selective::default() } else { Selective::OFF }),
            Json::Object(given) => {
                let (mut given, usual) = (Self { others: given, ..Self::default() }, Selective::default());
                let columns =
                    given.take("min_changed_columns", "a whole number")?.unwrap_or(usual.min_changed_columns);
                Some(Selective::new(
                    columns,
                    given.take("max_changed_ratio", "a number")?.unwrap_or(usual.max_changed_ratio),
                ))
            }
            _ => return Err(Error::bad_request("selective must be false or an object")),
        };
        Ok(Query {
            filter: self.text("filter")?,
            key: self.take("key", "an array of column names")?,
            window: window
                .transpose()
                .map_err(|_| Error::bad_request("window_ms is out of range"))?
                .unwrap_or_default(),
            since: self.short_text("since")?,
            label: self.short_text("label")?,
            splices: self.take("splices", "true or false")?.unwrap_or_default(),
            selective,
            ..query
        })
    }

    pub(super) fn changes(&mut self) -> Result<ChangeFilter> {
        let tables = self.take("tables", "an array of table names")?.unwrap_or_default();
        Ok(ChangeFilter { tables, after: self.take("after", "a sequence number")? })
    }
}

pub(super) fn wrong_param(which: impl std::fmt::Display, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Params, format!("parameter {which} {why}"))
}

/// Parameters that have no declared types.
pub(super) fn read_params(given: Json) -> Result<Params> {
    match given {
        Json::Null => Ok(Params::default()),
        Json::Array(values) => {
            let read = |(number, value)| read_value(value).map_err(|why| wrong_param(number, why));
            (1..).zip(values).map(read).collect::<Result<_>>().map(Params::Positional)
        }
        Json::Object(values) if values.is_empty() => Ok(Params::default()),
        Json::Object(values) => {
            let read = |(name, value): (String, Json)| {
                read_value(value).map_err(|why| wrong_param(&name, why)).map(|value| (name, value))
            };
            values.into_iter().map(read).collect::<Result<_>>().map(Params::Named)
        }
        _ => Err(Error::new(ErrorCode::Params, "params must be an array or an object")),
    }
}

/// What comes before and after the value of a request's `each`.
fn around_each(request: &[u8]) -> [&[u8]; 2] {
    #[derive(Deserialize)]
    struct Found<'a> {
        #[serde(borrow)]
        each: &'a RawValue,
    }
    let Ok(Found { each }) = serde_json::from_slice(request) else { return [request, &[]] };
    let start = each.get().as_ptr().addr() - request.as_ptr().addr();
    [&request[..start], &request[start + each.get().len()..]]
}

/// Refuses JSON that would take too much room when it is parsed.
pub(super) fn check_count(json: &[u8]) -> Result<()> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(Error::new(
            ErrorCode::TooLarge,
            format!("the request has more than {MAX_VALUES} values"),
        ));
    }
    Ok(())
}

fn count_values(json: &[u8]) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let is_separator = |byte: &&u8| {
        in_string ^= **byte == b'"' && !escaped;
        escaped = in_string && **byte == b'\\' && !escaped;
        !in_string && b",[{".contains(byte)
    };
    json.iter().filter(is_separator).count()
}
