//! Values, rows and parameters.

mod affinity;
mod binder;
#[cfg(feature = "serde")]
mod deserialize;
#[cfg(feature = "serde")]
mod misfit;
#[cfg(feature = "serde")]
mod nested;
mod order;
mod params;
mod row;
mod slots;

use std::fmt;
use std::hash::{Hash, Hasher};

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ValueRef};

pub(crate) use affinity::Affinity;
pub(crate) use order::Collation;
pub use params::{IntoParams, Params};
pub(crate) use row::Header;
#[cfg(feature = "dispatch")]
pub(crate) use row::digest_of;
pub use row::{ColumnIndex, Row};
pub(crate) use {binder::Binder, slots::Slots};

/// One SQLite value. Two are equal only if storage class and bytes are, so `1` is not `1.0`.
///
/// ```
/// use livelite::Value;
///
/// assert_eq!(Value::from("hi"), Value::Text("hi".into()));
/// assert_ne!(Value::from(1), Value::from(1.0));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// `NULL`.
    #[default]
    Null,
    /// A 64-bit integer.
    Integer(i64),
    /// A floating-point number.
    Real(f64),
    /// Text.
    Text(String),
    /// Text that is not UTF-8, which SQLite stores without complaint.
    RawText(Vec<u8>),
    /// Bytes.
    Blob(Vec<u8>),
}

impl Value {
    /// As SQL writes it.
    pub(crate) fn to_literal(&self) -> String {
        match self {
            Self::Text(text) => format!("'{}'", text.replace('\'', "''")),
            other => other.to_string(),
        }
    }

    /// Borrows the value in rusqlite's form.
    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::RawText(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }

    /// The value as a parameter for rusqlite's own API, in any supported version of it.
    pub fn as_param(&self) -> impl ToSql {
        #[allow(unused_imports, reason = "it brings the real ToSqlOutput, where there is one")]
        use rusqlite::types::*;
        ToSqlOutput::Borrowed(self.as_ref())
    }

    /// Whether the value is `NULL`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The bytes that the value counts for in limits and size estimates.
    ///
    /// A control character counts as the six bytes that it takes in JSON. 0xc2 starts those beyond ASCII.
    pub(crate) fn size(&self) -> usize {
        let is_control = |byte: u8| {
            (byte < 0x20) & (byte != b'\t') & (byte != b'\n') & (byte != b'\r')
                | (byte == 0x7f)
                | (byte == 0xc2)
        };
        match self.as_ref() {
            ValueRef::Text(bytes) => {
                8 + bytes.len() + 5 * bytes.iter().filter(|&&byte| is_control(byte)).count()
            }
            ValueRef::Blob(bytes) => 8 + bytes.len(),
            _ => 8,
        }
    }

    /// Feeds an unambiguous encoding, the same on every platform, to `sink`.
    pub(crate) fn encode(&self, mut sink: impl FnMut(&[u8])) {
        let (class, word, bytes): (u8, u64, &[u8]) = match self.as_ref() {
            ValueRef::Null => (0, 0, &[]),
            ValueRef::Integer(number) => (1, number.cast_unsigned(), &[]),
            ValueRef::Real(number) => (2, number.to_bits(), &[]),
            ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
            ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
        };
        let mut head = [class; 9];
        head[1..].copy_from_slice(&word.to_le_bytes());
        sink(&head);
        if !bytes.is_empty() {
            sink(bytes);
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) => a.to_bits() == b.to_bits(),
            _ => self.as_ref() == other.as_ref(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.as_ref() {
            ValueRef::Null => state.write_u8(0),
            ValueRef::Integer(number) => state.write_i64(number),
            ValueRef::Real(number) => state.write_u64(number.to_bits()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.hash(state),
        }
    }
}

/// Text as it is, and everything else as an SQL literal.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_ref() {
            ValueRef::Null => f.write_str("NULL"),
            ValueRef::Integer(number) => write!(f, "{number}"),
            ValueRef::Real(number) => write!(f, "{number:?}"),
            ValueRef::Text(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            ValueRef::Blob(bytes) => {
                f.write_str("x'")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str("'")
            }
        }
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Self::Text(text.to_owned()),
                Err(_) => Self::RawText(bytes.to_vec()),
            },
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }
}

macro_rules! conversions {
    ($($value:ident: $from:ty => $to:expr,)*) => {
        $(impl From<$from> for Value {
            fn from($value: $from) -> Self {
                $to
            }
        })*
    };
}

conversions! {
    flag: bool => Self::Integer(flag.into()),
    // As with a literal in SQL, a number that does not fit 64 bits becomes a real.
    number: usize => i64::try_from(number).map_or(Self::Real(number as f64), Self::Integer),
    number: isize => Self::Integer(number as i64),
    number: i8 => Self::Integer(number.into()),
    number: u8 => Self::Integer(number.into()),
    number: i16 => Self::Integer(number.into()),
    number: u16 => Self::Integer(number.into()),
    number: u32 => Self::Integer(number.into()),
    number: f32 => f64::from(number).into(),
    bytes: &[u8] => Self::Blob(bytes.to_vec()),
    value: rusqlite::types::Value => ValueRef::from(&value).into(),
    number: i32 => Self::Integer(number.into()),
    number: i64 => Self::Integer(number),
    // SQLite has no NaN: it stores and binds NULL.
    number: f64 => if number.is_nan() { Self::Null } else { Self::Real(number) },
    text: &str => Self::Text(text.to_owned()),
    text: String => Self::Text(text),
    bytes: Vec<u8> => Self::Blob(bytes),
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Clone + Into<Self>> From<&T> for Value {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}

/// Stands in for the type of this name that rusqlite had before 0.44, when a `ValueRef` could not be bound.
#[allow(dead_code, reason = "older versions of rusqlite hide it")]
struct ToSqlOutput;

#[allow(dead_code, non_snake_case, reason = "it mimics a variant")]
impl ToSqlOutput {
    fn Borrowed(value: ValueRef<'_>) -> ValueRef<'_> {
        value
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(value.into())
    }
}

/// What identifies a row of a table: its rowid, or the primary key of a `WITHOUT ROWID` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowId {
    Integer(i64),
    Values(Box<[Value]>),
}

impl RowId {
    pub(crate) fn new<'a>(mut values: impl ExactSizeIterator<Item = &'a Value> + Clone) -> Self {
        let all = values.clone();
        match (values.len(), values.next()) {
            (1, Some(Value::Integer(number))) => Self::Integer(*number),
            _ => Self::Values(all.cloned().collect()),
        }
    }

    pub(crate) fn with_values<T>(&self, read: impl FnOnce(&[Value]) -> T) -> T {
        match self {
            Self::Integer(number) => read(&[Value::Integer(*number)]),
            Self::Values(values) => read(values),
        }
    }
}
