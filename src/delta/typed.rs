//! A subscriber's copy of a result, in the application's own type.

use serde::de::DeserializeOwned;

use super::{ListChange, Replica, Update, patch_items};
use crate::error::{Error, Result};
use crate::value::Row;

/// A `Vec<T>` that updates keep current. Only the rows that change are [deserialized](crate::Row::deserialize).
///
/// ```
/// use livelite::{Database, List, ListChange};
///
/// #[derive(serde::Deserialize)]
/// struct Task { title: String, tags: Vec<String> }
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT, tags TEXT)")?;
/// let mut live = db.subscribe("SELECT * FROM tasks ORDER BY title", ())?;
/// db.execute(r#"INSERT INTO tasks VALUES (1, 'write', '["docs"]')"#, ())?;
///
/// let (mut tasks, mut changes) = (List::<Task>::new(), Vec::new());
/// while let Some(update) = live.try_recv()? {
///     tasks.apply_with(&update, |change, _| changes.push(change))?;
/// }
/// assert_eq!(changes, [ListChange::Reset, ListChange::Inserted(0)]);
/// assert!(tasks[0].title == "write" && tasks[0].tags == ["docs"]);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct List<T> {
    items: Vec<T>,
    replica: Replica,
    /// Whether a row did not fit `T`, so that the items are not the replica's rows.
    is_behind: bool,
}

impl<T: DeserializeOwned> List<T> {
    /// A list that awaits its snapshot.
    pub fn new() -> Self {
        Self { items: Vec::new(), replica: Replica::new(), is_behind: false }
    }

    /// Applies an update and returns the items.
    ///
    /// # Errors
    /// If a row does not fit `T`, or an update was skipped. The items then stay as they were, and
    /// catch up with the first update after which all rows fit.
    pub fn apply(&mut self, update: &Update) -> Result<&[T]> {
        self.apply_with(update, |_, _| ())
    }

    /// As [`apply`](Self::apply), and calls `changed` after each step, with the items as they then stand.
    ///
    /// # Errors
    /// As for `apply`. `changed` is then not called.
    pub fn apply_with(&mut self, update: &Update, mut changed: impl FnMut(ListChange, &[T])) -> Result<&[T]> {
        let before = self.replica.rows().clone();
        let rows = self.replica.apply(update)?;
        let was_behind = std::mem::replace(&mut self.is_behind, true);
        if was_behind || matches!(update, Update::Snapshot { .. }) {
            self.items = rows.iter().map(|row| row.deserialize()).collect::<Result<_>>()?;
            changed(ListChange::Reset, &self.items);
        } else if let Update::Delta { operations, .. } = update {
            let decode = |rows: &[Row]| rows.iter().map(|row| row.deserialize()).collect();
            patch_items(&mut self.items, before, operations, decode, changed)?;
        }
        self.is_behind = false;
        Ok(&self.items)
    }

    /// Why the query is stalled, if it is. The items are out of date meanwhile.
    pub fn error(&self) -> Option<&Error> {
        self.replica.error()
    }
}

impl<T: DeserializeOwned> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
