//! Parameters in PostgreSQL's types and formats, as SQLite's values.

use bytes::Buf;

use super::times;
use super::types::hex;
use crate::Value;
use crate::typing::Class;

const BOOL: u32 = 16;
pub(super) const BYTEA: u32 = 17;
const NAME: u32 = 19;
const INT8: u32 = 20;
const INT2: u32 = 21;
const INT4: u32 = 23;
const TEXT: u32 = 25;
const JSON: u32 = 114;
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
pub(super) const UNKNOWN: u32 = 705;
const CHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const DATE: u32 = 1082;
const TIME: u32 = 1083;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
const NUMERIC: u32 = 1700;
const UUID: u32 = 2950;
const JSONB: u32 = 3802;

pub(super) fn class(oid: u32) -> Class {
    match oid {
        0 | UNKNOWN => Class::Any,
        BOOL | INT2 | INT4 | INT8 => Class::Integer,
        FLOAT4 | FLOAT8 | NUMERIC => Class::Number,
        BYTEA => Class::Blob,
        _ => Class::Text,
    }
}

pub(super) fn from_binary(oid: u32, bytes: &[u8]) -> Option<Value> {
    let long = || bytes.try_into().ok().map(i64::from_be_bytes);
    let int = || bytes.try_into().ok().map(i32::from_be_bytes);
    Some(match oid {
        BOOL => (*bytes.first()? != 0).into(),
        BYTEA => bytes.into(),
        INT2 => i16::from_be_bytes(bytes.try_into().ok()?).into(),
        INT4 => int()?.into(),
        INT8 => long()?.into(),
        FLOAT4 => f32::from_be_bytes(bytes.try_into().ok()?).into(),
        FLOAT8 => f64::from_be_bytes(bytes.try_into().ok()?).into(),
        NUMERIC => number(&decimal(bytes)?)?,
        DATE => times::date(int()?)?.into(),
        TIME => times::time(long()?)?.into(),
        TIMESTAMP | TIMESTAMPTZ => times::timestamp(long()?)?.into(),
        UUID if bytes.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-").into()
        }
        JSONB => str::from_utf8(bytes.strip_prefix(&[1])?).ok()?.into(),
        NAME | TEXT | JSON | UNKNOWN | CHAR | VARCHAR => str::from_utf8(bytes).ok()?.into(),
        _ => return None,
    })
}

/// With `is_guess`, the type is ours and not the client's, and text that does not fit it is taken as it is.
pub(super) fn from_text(oid: u32, bytes: &[u8], is_guess: bool) -> Option<Value> {
    let text = str::from_utf8(bytes).ok();
    let value = match oid {
        BOOL => boolean(text?).map(Into::into),
        BYTEA => {
            bytes.strip_prefix(b"\\x").map_or(Some(bytes.into()), |digits| unhex(digits).map(Into::into))
        }
        INT2 | INT4 | INT8 if !is_guess => text?.trim().parse::<i64>().ok().map(Into::into),
        INT2 | INT4 | INT8 | NUMERIC => number(text?.trim()),
        FLOAT4 | FLOAT8 => text?.trim().parse::<f64>().ok().map(Into::into),
        TIMESTAMP => Some(times::as_written(text?).unwrap_or(text?.into()).into()),
        TIMESTAMPTZ => Some(times::normalize(text?).unwrap_or(text?.into()).into()),
        _ => text.map(Into::into),
    };
    value.or_else(|| text.filter(|_| is_guess).map(Into::into))
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    ["f", "t", "false", "true", "0", "1"]
        .iter()
        .position(|word| text.eq_ignore_ascii_case(word))
        .map(|at| at % 2 == 1)
}

fn number(text: &str) -> Option<Value> {
    text.parse::<i64>().map(Into::into).or_else(|_| text.parse::<f64>().map(Into::into)).ok()
}

fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    let byte =
        |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok().filter(|pair| pair.len() == 2)?, 16).ok();
    digits.chunks(2).map(byte).collect()
}

/// A binary `numeric` as text. It has a count of digits in base 10,000, the power of the first, a sign, a scale, and the digits.
fn decimal(mut bytes: &[u8]) -> Option<String> {
    let (count, weight) = (bytes.try_get_u16().ok()?, i32::from(bytes.try_get_i16().ok()?));
    let (sign, scale) = (bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?);
    let sign = match sign {
        0 => "",
        0x4000 => "-",
        0xC000 => return Some("NaN".into()),
        0xD000 => return Some("inf".into()),
        0xF000 => return Some("-inf".into()),
        _ => return None,
    };
    let digit =
        |_| bytes.try_get_u16().ok().filter(|&digit| digit < 10_000).map(|digit| format!("{digit:04}"));
    let digits: String = (0..count).map(digit).collect::<Option<_>>()?;
    Some(match 4 * (weight + 1 - i32::from(count)) {
        zeros @ 0..20 if scale == 0 => format!("{sign}0{digits}{}", "0".repeat(zeros as usize)),
        exponent => format!("{sign}0{digits}e{exponent}"),
    })
}
