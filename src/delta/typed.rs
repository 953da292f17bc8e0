//! A subscriber's copy of a result, in the application's own type.

use serde::de::DeserializeOwned;

use super::{Operation, Replica, Update};
use crate::error::{Error, Result};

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

/// What has just happened to a [`List`], for a view of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListChange {
    /// All the items were replaced.
    Reset,
    /// The item at this position is new.
    Inserted(usize),
    /// The item that was at this position is gone.
    Removed(usize),
    /// The item at this position has changed.
    Updated(usize),
    /// The item that was at the first position is now at the second.
    Moved(usize, usize),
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
        let mut stepper = self.replica.clone();
        let rows = self.replica.apply(update)?;
        let was_behind = std::mem::replace(&mut self.is_behind, true);
        if was_behind || matches!(update, Update::Snapshot { .. }) {
            self.items = rows.iter().map(|row| row.deserialize()).collect::<Result<_>>()?;
            changed(ListChange::Reset, &self.items);
        } else if let Update::Delta { operations, .. } = update {
            let steps: Vec<Step<T>> = operations
                .iter()
                .map(|operation| Step::of(operation, &mut stepper))
                .collect::<Result<_>>()?;
            for step in steps {
                changed(step.take(&mut self.items), &self.items);
            }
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

enum Step<T> {
    Insert(usize, T),
    Remove(usize),
    Replace(usize, T),
    Move(usize, usize),
}

impl<T: DeserializeOwned> Step<T> {
    fn of(operation: &Operation, replica: &mut Replica) -> Result<Self> {
        let row = replica.step(operation)?;
        Ok(match *operation {
            Operation::Insert { at, .. } => Self::Insert(at, row.deserialize()?),
            Operation::Delete { at, .. } => Self::Remove(at),
            Operation::Update { at, .. } | Operation::Set { at, .. } => Self::Replace(at, row.deserialize()?),
            Operation::Move { from, to, .. } => Self::Move(from, to),
        })
    }

    fn take(self, items: &mut Vec<T>) -> ListChange {
        match self {
            Self::Insert(at, item) => {
                items.insert(at, item);
                ListChange::Inserted(at)
            }
            Self::Remove(at) => {
                items.remove(at);
                ListChange::Removed(at)
            }
            Self::Replace(at, item) => {
                items[at] = item;
                ListChange::Updated(at)
            }
            Self::Move(from, to) => {
                let item = items.remove(from);
                items.insert(to, item);
                ListChange::Moved(from, to)
            }
        }
    }
}
