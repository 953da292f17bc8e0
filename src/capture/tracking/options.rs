//! What to track, and how a table stands.

use std::time::Duration;

/// What to track. See [`Database::track`](crate::Database::track).
///
/// ```
/// use livelite::Track;
///
/// let what = Track::tables(["users", "messages"]).exclude("users", "password").log_rows(10_000);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Track {
    pub(super) tables: Vec<String>,
    pub(super) excluded: Vec<(String, String)>,
    pub(super) log_rows: Option<u64>,
    pub(super) log_age: Option<Duration>,
}

impl Track {
    /// Every ordinary table that exists now.
    pub fn all() -> Self {
        Self::default()
    }

    /// The named tables, or all if there is none.
    pub fn tables(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tables: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Keeps a column's values out of the log, until its table is untracked.
    pub fn exclude(mut self, table: impl Into<String>, column: impl Into<String>) -> Self {
        self.excluded.push((table.into(), column.into()));
        self
    }

    /// The most rows that the log holds; an update takes two. A new log holds 100,000.
    pub fn log_rows(self, rows: u64) -> Self {
        Self { log_rows: Some(rows), ..self }
    }

    /// How long the log keeps a change, with its old values, in whole seconds. A new log keeps it for 24 h.
    pub fn log_age(self, age: Duration) -> Self {
        Self { log_age: Some(age), ..self }
    }
}

/// Whether other processes' commits to a table come with hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrackingState {
    /// They do.
    Tracked,
    /// They should, but the stored triggers are out of date. A livelite that may write renews them.
    Stale,
    /// They do not, and cause a rerun.
    Untracked,
}

/// One line of [`Database::tracking`](crate::Database::tracking).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableTracking {
    /// The table.
    pub table: String,
    /// Whether it is tracked.
    pub state: TrackingState,
    /// Why not, or else empty.
    pub reason: String,
    /// The columns that are kept out of the log.
    pub excluded: Vec<String>,
}
