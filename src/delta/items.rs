//! Applying operations to a `Vec` of the application's own type.

use super::replica::step;
use super::{Operation, Rows};
use crate::error::{Error, Result};
use crate::value::Row;

/// What has just happened to a list, for a view of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(tag = "type", content = "at", rename_all = "snake_case"))]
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

/// `items` are those of `rows`. All the new rows are decoded first, so after an error the items are as they were.
pub(crate) fn patch_items<T>(
    items: &mut Vec<T>,
    mut rows: Rows,
    operations: &[Operation],
    decode: impl FnOnce(&[Row]) -> Result<Vec<T>>,
    mut changed: impl FnMut(ListChange, &[T]),
) -> Result<()> {
    let mut new_rows = Vec::new();
    for operation in operations {
        let row = step(&mut rows, operation)?;
        if !matches!(operation, Operation::Delete { .. } | Operation::Move { .. }) {
            new_rows.push(row);
        }
    }
    let mut new_items = decode(&new_rows)?.into_iter();
    let mut next = || new_items.next().ok_or_else(|| Error::bad_request("a row was not decoded"));
    for operation in operations {
        let change = match *operation {
            Operation::Insert { at, .. } => {
                items.insert(at, next()?);
                ListChange::Inserted(at)
            }
            Operation::Delete { at, .. } => {
                items.remove(at);
                ListChange::Removed(at)
            }
            Operation::Update { at, .. } | Operation::Set { at, .. } => {
                items[at] = next()?;
                ListChange::Updated(at)
            }
            Operation::Move { from, to, .. } => {
                let item = items.remove(from);
                items.insert(to, item);
                ListChange::Moved(from, to)
            }
        };
        changed(change, items);
    }
    Ok(())
}
