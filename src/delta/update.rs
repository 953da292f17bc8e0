//! What a subscriber receives.

use std::sync::Arc;

use super::{ResultHash, Rows};
use crate::error::Error;
use crate::value::{Row, Value};

/// One step of a subscription. A [`Replica`](crate::Replica) applies them for you.
///
/// ```
/// use livelite::{Database, Operation, Update};
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT)")?;
/// let mut tasks = db.subscribe("SELECT * FROM tasks", ())?;
/// db.execute("INSERT INTO tasks (title) VALUES ('write')", ())?;
///
/// assert!(matches!(tasks.try_recv()?, Some(Update::Snapshot { rows, .. }) if rows.is_empty()));
/// let Some(Update::Delta { operations, .. }) = tasks.try_recv()? else { panic!() };
/// assert!(matches!(*operations, [Operation::Insert { at: 0, .. }]));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(tag = "type", rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Update {
    /// The whole result. It comes first, and again when the columns change, after a stall, as the
    /// catch-up of a subscriber that fell behind, or when it is smaller than the delta.
    #[non_exhaustive]
    Snapshot {
        /// The commit that the rows show.
        version: u64,
        /// The digest of the result.
        hash: ResultHash,
        /// The names of the columns.
        columns: Arc<[String]>,
        /// The columns that identify a row, where any are proven or declared.
        key: Option<Arc<[usize]>>,
        /// The rows.
        rows: Rows,
    },
    /// What changed since the last update.
    #[non_exhaustive]
    Delta {
        /// The commit that the rows show afterwards.
        version: u64,
        /// The digest of the result afterwards.
        hash: ResultHash,
        /// To be applied one after another.
        operations: Arc<[Operation]>,
    },
    /// Stands in for the first snapshot when the result still has the hash given as `since`.
    #[non_exhaustive]
    Current {
        /// The commit that the rows show.
        version: u64,
        /// The digest of the result.
        hash: ResultHash,
    },
    /// The query fails for now. A snapshot follows when it works again.
    #[non_exhaustive]
    Stalled {
        /// The commit on which it failed.
        version: u64,
        /// Why.
        error: Error,
    },
}

impl Update {
    pub(crate) fn snapshot(version: u64, hash: ResultHash, rows: Rows) -> Self {
        let (columns, key) = (rows.header().columns.clone(), rows.header().key.clone());
        Self::Snapshot { version, hash, columns, key, rows }
    }

    /// The commit that this update brings the subscriber to. Compare it with the version that a write returned.
    pub fn version(&self) -> u64 {
        match self {
            Self::Snapshot { version, .. }
            | Self::Delta { version, .. }
            | Self::Current { version, .. }
            | Self::Stalled { version, .. } => *version,
        }
    }

    /// The digest of the result after this update. A stalled query has none.
    pub fn hash(&self) -> Option<&ResultHash> {
        match self {
            Self::Snapshot { hash, .. } | Self::Delta { hash, .. } | Self::Current { hash, .. } => Some(hash),
            Self::Stalled { .. } => None,
        }
    }
}

/// One change to a list of rows. Positions count from 0 in the list as it then stands, and `key`
/// holds the row's key values where the result has a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(tag = "op", rename_all = "snake_case"))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the type's own text explains the fields")]
pub enum Operation {
    /// `row` now stands at `at`.
    #[non_exhaustive]
    Insert { at: usize, row: Row },
    /// The row at `at` is gone.
    #[non_exhaustive]
    Delete { at: usize, key: Option<Vec<Value>> },
    /// The row at `at` is now `row`. Its key stays.
    #[non_exhaustive]
    Update { at: usize, key: Option<Vec<Value>>, row: Row },
    /// Just these columns, by index, of the row at `at` have new values. See [`Selective`].
    #[non_exhaustive]
    Set { at: usize, key: Option<Vec<Value>>, columns: Vec<(usize, Value)> },
    /// Remove the row at `from`, then insert it at `to`.
    #[non_exhaustive]
    Move { from: usize, to: usize, key: Option<Vec<Value>> },
}

/// When a changed row of a keyed result is sent as just its changed columns
/// ([`Operation::Set`]) and not whole ([`Operation::Update`]).
///
/// ```
/// use livelite::{Query, Selective};
///
/// let always = Query::new("SELECT * FROM tasks").selective(Selective::new(1, 1.0));
/// let never = Query::new("SELECT * FROM tasks").selective(Selective::OFF);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Selective {
    /// At least this many columns changed. The default is 1.
    pub min_changed_columns: usize,
    /// At most this share of the row's columns changed. The default is 0.5.
    pub max_changed_ratio: f64,
}

impl Selective {
    /// Always send whole rows.
    pub const OFF: Self = Self::new(usize::MAX, 0.0);

    /// Both thresholds. Key columns never count as changed.
    pub const fn new(min_changed_columns: usize, max_changed_ratio: f64) -> Self {
        Self { min_changed_columns, max_changed_ratio }
    }

    pub(crate) fn check(self) -> Result<Self, Error> {
        let wrong = || Error::bad_request("max_changed_ratio must be between 0 and 1");
        (0.0..=1.0).contains(&self.max_changed_ratio).then_some(self).ok_or_else(wrong)
    }

    pub(super) fn covers(self, changed: usize, columns: usize) -> bool {
        changed >= self.min_changed_columns && changed as f64 / columns as f64 <= self.max_changed_ratio
    }
}

impl Default for Selective {
    fn default() -> Self {
        Self::new(1, 0.5)
    }
}
