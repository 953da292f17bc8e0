//! An immutable, shared row.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rusqlite::types::FromSql;
use triomphe::ThinArc;

use super::Value;
use crate::error::{Error, ErrorCode, Result};

/// The columns of a result, and those of them that identify a row.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) columns: Arc<[String]>,
    pub(crate) key: Option<Arc<[usize]>>,
}

impl Header {
    /// That of a statement that returns nothing.
    pub(crate) fn none() -> Arc<Self> {
        static NONE: OnceLock<Arc<Header>> = OnceLock::new();
        NONE.get_or_init(Arc::default).clone()
    }

    pub(crate) fn unkeyed(columns: impl IntoIterator<Item = impl Into<String>>) -> Arc<Self> {
        Arc::new(Self { columns: columns.into_iter().map(Into::into).collect(), key: None })
    }
}

/// One row of a result. Cloning it is cheap.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// let rows = db.query("SELECT 7 AS id, NULL AS note", ())?;
/// assert_eq!(rows[0].get::<i64>("id")?, 7);
/// assert_eq!(rows[0].get::<Option<String>>(1)?, None);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone)]
pub struct Row(ThinArc<Summary, Value>);

/// It shares one allocation with the row's values: the visible ones, then any that a strategy
/// needs to identify and sort the row.
struct Summary {
    header: Arc<Header>,
    size: usize,
    digest: OnceLock<[u64; 2]>,
}

impl Row {
    pub(crate) fn new(header: &Arc<Header>, values: Vec<Value>) -> Self {
        let size = values[..header.columns.len()].iter().map(Value::size).sum();
        let summary = Summary { header: header.clone(), size, digest: OnceLock::new() };
        Self(ThinArc::from_header_and_iter(summary, values.into_iter()))
    }

    fn summary(&self) -> &Summary {
        &self.0.header.header
    }

    /// The values, in column order.
    pub fn values(&self) -> &[Value] {
        &self.0.slice[..self.columns().len()]
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.summary().header.columns
    }

    /// Reads a column, given by index or name, as a Rust type.
    ///
    /// # Errors
    /// If there is no such column, or its value does not convert to `T`.
    pub fn get<T: FromSql>(&self, column: impl ColumnIndex) -> Result<T> {
        let index = column.index_in(self.columns())?;
        T::column_result(self.values()[index].as_ref()).map_err(|error| {
            let (name, wanted) = (&self.columns()[index], std::any::type_name::<T>());
            Error::new(ErrorCode::Sql, format!("cannot read column {name} as {wanted}: {error}"))
        })
    }

    /// The visible values, followed by the hidden ones.
    pub(crate) fn all_values(&self) -> &[Value] {
        &self.0.slice
    }

    pub(crate) fn key_values(&self) -> Option<Vec<Value>> {
        let key = self.summary().header.key.as_ref()?;
        Some(key.iter().map(|&column| self.0.slice[column].clone()).collect())
    }

    pub(crate) fn size(&self) -> usize {
        self.summary().size
    }

    /// Equal for clones of one row, and for no two others that are alive.
    pub(crate) fn address(&self) -> usize {
        self.0.heap_ptr().addr()
    }

    pub(crate) fn digest(&self) -> [u64; 2] {
        *self.summary().digest.get_or_init(|| digest_of(self.values()))
    }
}

pub(crate) fn digest_of(values: &[Value]) -> [u64; 2] {
    let mut bytes = smallvec::SmallVec::<[u8; 512]>::new();
    values.iter().for_each(|value| value.encode(|part| bytes.extend_from_slice(part)));
    let digest = xxhash_rust::xxh3::xxh3_128(&bytes);
    [digest as u64, (digest >> 64) as u64]
}

impl AsRef<[Value]> for Row {
    fn as_ref(&self) -> &[Value] {
        self.values()
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address() || self.values() == other.values()
    }
}

impl Eq for Row {}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.columns().iter().zip(self.values())).finish()
    }
}

/// A way to name a column in [`Row::get`]: its index, or its name in any letter case.
pub trait ColumnIndex {
    /// The column's index among `columns`.
    ///
    /// # Errors
    /// [`ErrorCode::BadRequest`] if it is not there.
    fn index_in(&self, columns: &[String]) -> Result<usize>;
}

impl ColumnIndex for usize {
    fn index_in(&self, columns: &[String]) -> Result<usize> {
        let missing = || Error::bad_request(format!("no column {self} in a row of {}", columns.len()));
        (*self < columns.len()).then_some(*self).ok_or_else(missing)
    }
}

impl ColumnIndex for &str {
    fn index_in(&self, columns: &[String]) -> Result<usize> {
        let missing =
            || Error::bad_request(format!("no column named {self}; there are {}", columns.join(", ")));
        columns.iter().position(|name| name.eq_ignore_ascii_case(self)).ok_or_else(missing)
    }
}
