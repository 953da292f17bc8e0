//! The hash by which a subscriber resumes.

use std::fmt;
use std::sync::Arc;

use super::Rows;
use crate::value::Value;

/// An opaque digest of a result's columns, key and rows, the same on every server and after a
/// restart. Keep its text, and pass it to [`Query::since`](crate::Query::since) to resume.
///
/// It guards against accidents, not against someone who forges rows to match it.
///
/// ```
/// use livelite::{Database, Query, Update};
///
/// let db = Database::open_in_memory()?;
/// let first = db.subscribe("SELECT 1", ())?.blocking_recv().unwrap()?;
/// let mut again = db.subscribe_with(Query::new("SELECT 1").since(first.hash().unwrap().to_string()))?;
/// assert!(matches!(again.try_recv()?, Some(Update::Current { .. })));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone)]
pub struct ResultHash(Source);

#[derive(Clone)]
enum Source {
    Rows(Rows),
    #[cfg_attr(not(feature = "remote"), expect(dead_code, reason = "only a server's hashes come as text"))]
    Text(Arc<str>),
}

impl ResultHash {
    pub(crate) fn of(rows: &Rows) -> Self {
        Self(Source::Rows(rows.clone()))
    }

    #[cfg(feature = "remote")]
    pub(crate) fn from_text(text: &str) -> Self {
        Self(Source::Text(text.into()))
    }
}

impl fmt::Display for ResultHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = match &self.0 {
            Source::Rows(rows) => rows,
            Source::Text(text) => return f.write_str(text),
        };
        let key = rows.key().unwrap_or_default().iter().map(|&column| column as u64);
        let counts = [rows.len() as u64, rows.columns().len() as u64];
        let mut bytes: Vec<u8> =
            rows.digest().sum.into_iter().chain(counts).chain(key).flat_map(u64::to_le_bytes).collect();
        for name in rows.columns() {
            Value::from(name.as_str()).encode(|part| bytes.extend_from_slice(part));
        }
        write!(f, "{:032x}", xxhash_rust::xxh3::xxh3_128(&bytes))
    }
}

impl fmt::Debug for ResultHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for ResultHash {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for ResultHash {}
