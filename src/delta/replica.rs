//! A subscriber's copy of a result.

use super::{Operation, ResultHash, Rows, Update};
use crate::error::{Error, Result};
use crate::value::Row;

/// Applies updates, and holds the current rows.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// let mut live = db.subscribe("SELECT 'hello'", ())?;
/// # drop(db);
/// let mut replica = livelite::Replica::new();
/// while let Some(update) = live.blocking_recv() {
///     println!("{:?}", replica.apply(&update?)?);
/// }
/// # assert_eq!(replica.rows().len(), 1);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Replica {
    rows: Rows,
    version: u64,
    hash: Option<ResultHash>,
    error: Option<Error>,
}

impl Replica {
    /// A replica that awaits its snapshot.
    pub fn new() -> Self {
        Self::default()
    }

    /// Applies an update and returns the rows. A stall keeps the last rows, and sets [`error`](Self::error).
    ///
    /// # Errors
    /// If a delta does not fit the rows held, because an update was skipped. The replica is then unchanged.
    pub fn apply(&mut self, update: &Update) -> Result<&Rows> {
        match update {
            Update::Snapshot { rows, .. } => self.rows = rows.clone(),
            Update::Delta { .. } | Update::Current { .. } if self.rows.columns().is_empty() => {
                return Err(misfit());
            }
            Update::Delta { operations, .. } => {
                let mut rows = self.rows.clone();
                operations.iter().try_for_each(|operation| step(&mut rows, operation).map(drop))?;
                self.rows = rows;
            }
            Update::Current { .. } | Update::Stalled { .. } => {}
        }
        self.error = if let Update::Stalled { error, .. } = update { Some(error.clone()) } else { None };
        (self.version, self.hash) = (update.version(), update.hash().cloned());
        Ok(&self.rows)
    }

    /// Applies one operation, and returns the whole row that it was about.
    #[cfg(any(feature = "remote", feature = "postgres"))]
    pub(crate) fn step(&mut self, operation: &Operation) -> Result<Row> {
        step(&mut self.rows, operation)
    }

    /// The current rows.
    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// The version of the last update.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The hash to resume from.
    pub fn hash(&self) -> Option<&ResultHash> {
        self.hash.as_ref()
    }

    /// Why the query is stalled, if it is. The rows are out of date meanwhile.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

/// Applies one operation, and returns the whole row that it was about.
pub(crate) fn step(rows: &mut Rows, operation: &Operation) -> Result<Row> {
    operate(rows, operation).ok_or_else(misfit)
}

/// Returns the row that was put in, or else taken out. A row that is put back is a new allocation,
/// because rows that two versions share must keep their order.
fn operate(rows: &mut Rows, operation: &Operation) -> Option<Row> {
    let mut take = |at, key: &Option<_>| rows.remove(at).filter(|row| row.key_values() == *key);
    let (at, row) = match operation {
        Operation::Insert { at, row } => (*at, row.clone()),
        Operation::Delete { at, key } => return take(*at, key),
        Operation::Update { at, key, row } => take(*at, key).map(|_| (*at, row.clone()))?,
        Operation::Move { from, to, key } => {
            let values = take(*from, key)?.values().to_vec();
            (*to, Row::new(rows.header(), values))
        }
        Operation::Set { at, key, columns } => {
            let mut values = take(*at, key)?.values().to_vec();
            for (column, value) in columns {
                *values.get_mut(*column)? = value.clone();
            }
            (*at, Row::new(rows.header(), values))
        }
    };
    (at <= rows.len()).then(|| rows.insert(at, row.clone())).map(|()| row)
}

fn misfit() -> Error {
    Error::bad_request("the update does not fit the rows held: an earlier one was skipped")
}
