//! One entry of the change feed.

use std::sync::Arc;

use web_time::SystemTime;

use crate::value::Row;

/// A committed change to one row, or to a table's definition. See [`Database::changes`](crate::Database::changes).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Its place in the order of all changes. The numbers grow, with gaps. In a file that has tracked tables, another
    /// process's change to an untracked table repeats the last number.
    pub seq: u64,
    /// When the statement ran, by the writer's clock. For a change that was read out of the WAL, when it was read.
    pub time: SystemTime,
    /// The table.
    pub table: Arc<str>,
    /// What happened.
    pub kind: ChangeKind,
    /// The row before an update or a delete.
    pub before: Option<Row>,
    /// The row after an insert or an update.
    pub after: Option<Row>,
}

impl Change {
    /// The bytes that its rows count for in limits.
    pub(crate) fn size(&self) -> usize {
        self.before.iter().chain(&self.after).map(Row::size).sum()
    }
}

/// What a [`Change`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// A row was inserted.
    Insert,
    /// A row was updated.
    Update,
    /// A row was deleted, or was the victim of a `REPLACE`.
    Delete,
    /// Read the table again: it was created, altered or dropped, or its changes cannot be told one by one.
    Schema,
}

impl ChangeKind {
    /// The name in the protocol, such as `insert`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Schema => "schema",
        }
    }
}
