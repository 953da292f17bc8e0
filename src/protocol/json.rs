//! Values in JSON, without loss of storage class or of a single bit.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use crate::value::Value;

/// The largest integer that JavaScript reads exactly.
const SAFE_INTEGER: u64 = (1 << 53) - 1;

pub(crate) fn write_string(out: &mut String, text: &str) {
    // Beyond what JSON demands, C1 controls are escaped for terminals, and separators for readers of lines.
    let is_special = |c: char| c.is_control() || matches!(c, '"' | '\\' | '\u{2028}' | '\u{2029}');
    // The first byte of each such character.
    let may_be_special = |byte: u8| matches!(byte, ..0x20 | b'"' | b'\\' | 0x7f | 0xc2 | 0xe2);
    out.reserve(text.len() + 2);
    out.push('"');
    let mut copied = 0;
    for (at, _) in text.bytes().enumerate().filter(|&(_, byte)| may_be_special(byte)) {
        let Some(character) = text[at..].chars().next().filter(|&character| is_special(character)) else {
            continue;
        };
        out.push_str(&text[copied..at]);
        copied = at + character.len_utf8();
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ => _ = write!(out, "\\u{:04x}", u32::from(character)),
        }
    }
    out.push_str(&text[copied..]);
    out.push('"');
}

pub(crate) fn write_value(out: &mut String, value: &Value) {
    _ = match value {
        Value::Null => write!(out, "null"),
        Value::Integer(number) if number.unsigned_abs() <= SAFE_INTEGER => write!(out, "{number}"),
        Value::Integer(number) => write!(out, r#"{{"$int":"{number}"}}"#),
        Value::Real(number) if number.is_finite() => write!(out, "{number:?}"),
        Value::Real(number) => write!(out, r#"{{"$real":"{number}"}}"#),
        Value::Text(text) => return write_string(out, text),
        Value::RawText(bytes) => write!(out, r#"{{"$text":"{}"}}"#, STANDARD.encode(bytes)),
        Value::Blob(bytes) => write!(out, r#"{{"$blob":"{}"}}"#, STANDARD.encode(bytes)),
    };
}

/// Writes items between a pair of brackets, such as `"[]"`, with commas between them.
pub(crate) fn write_list<T>(
    out: &mut String,
    brackets: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    out.push_str(&brackets[..1]);
    for (index, item) in items.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        write(out, item);
    }
    out.push_str(&brackets[1..]);
}

pub(crate) fn write_object<'a>(out: &mut String, pairs: impl IntoIterator<Item = (&'a String, &'a Value)>) {
    write_list(out, "{}", pairs, |out, (name, value)| {
        write_string(out, name);
        out.push(':');
        write_value(out, value);
    });
}

#[cfg(any(feature = "server", feature = "remote"))]
pub(crate) fn to_json(value: &Value) -> Json {
    let mut text = String::new();
    write_value(&mut text, value);
    text.parse().unwrap_or_default()
}

/// A value as it is read from a message.
#[derive(Debug)]
pub(crate) struct Cell(pub(crate) Value);

impl Cell {
    pub(crate) fn values(cells: Vec<Self>) -> Vec<Value> {
        cells.into_iter().map(|cell| cell.0).collect()
    }
}

impl<'de> serde::Deserialize<'de> for Cell {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_value(Json::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// The error says what is wrong, and never repeats the value.
pub(crate) fn read_value(json: Json) -> Result<Value, &'static str> {
    let bytes = |text: &str| STANDARD.decode(text).map_err(|_| "is not valid base64");
    Ok(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::String(text) => Value::Text(text),
        Json::Number(number) if number.is_f64() => number.as_f64().into(),
        Json::Number(number) => Value::Integer(number.as_i64().ok_or("does not fit 64 bits")?),
        Json::Object(tagged) if tagged.len() == 1 => {
            match tagged.iter().next().and_then(|(tag, text)| Some((tag.as_str(), text.as_str()?))) {
                Some(("$int", text)) => Value::Integer(text.parse().map_err(|_| "is not a 64-bit integer")?),
                Some(("$real", text)) => Value::Real(
                    text.parse().ok().filter(|real: &f64| !real.is_nan()).ok_or("is not a number")?,
                ),
                Some(("$blob", text)) => Value::Blob(bytes(text)?),
                Some(("$text", text)) => rusqlite::types::ValueRef::Text(&bytes(text)?).into(),
                _ => return Err("is an object, but not $int, $real, $blob or $text with a string"),
            }
        }
        Json::Object(_) | Json::Array(_) => return Err("is an array or an object; pass JSON as a string"),
    })
}
