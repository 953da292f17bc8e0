//! A savepoint in the transaction that `Database::write` lends.

use std::ops::Deref;

use super::transaction::Transaction;

/// A part of a transaction that can be undone by itself. As with rusqlite's, dropping it rolls it back.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// # db.execute_batch("CREATE TABLE tags (name)")?;
/// db.write(|tx| -> livelite::rusqlite::Result<()> {
///     let kept = tx.savepoint()?;
///     kept.execute("INSERT INTO tags VALUES ('kept')", ())?;
///     kept.savepoint()?.execute("INSERT INTO tags VALUES ('undone')", ())?;
///     kept.commit()
/// })?;
/// assert_eq!(db.query("SELECT * FROM tags", ())?.len(), 1);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it rolls it back"]
pub struct Savepoint<'a, 'b> {
    transaction: &'a Transaction<'b>,
    name: String,
    is_released: bool,
}

impl<'b> Transaction<'b> {
    /// Begins a savepoint.
    ///
    /// # Errors
    /// If SQLite cannot.
    pub fn savepoint(&self) -> rusqlite::Result<Savepoint<'_, 'b>> {
        // With a name of its own, a savepoint can end before those that began after it.
        let name = format!("_livelite_savepoint_{}", self.savepoints.replace(self.savepoints.get() + 1));
        self.execute_batch(&format!("SAVEPOINT {name}"))?;
        Ok(Savepoint { transaction: self, name, is_released: false })
    }
}

impl Savepoint<'_, '_> {
    /// Keeps the savepoint's changes, as a part of the transaction.
    ///
    /// # Errors
    /// If the savepoint is gone, since a statement has rolled it back.
    pub fn commit(mut self) -> rusqlite::Result<()> {
        self.execute_batch(&format!("RELEASE {}", self.name)).inspect(|()| self.is_released = true)
    }

    /// Undoes the changes so far. The savepoint stays open.
    ///
    /// # Errors
    /// As for [`commit`](Self::commit).
    pub fn rollback(&mut self) -> rusqlite::Result<()> {
        self.execute_batch(&format!("ROLLBACK TO {}", self.name))
    }
}

impl<'b> Deref for Savepoint<'_, 'b> {
    type Target = Transaction<'b>;

    fn deref(&self) -> &Transaction<'b> {
        self.transaction
    }
}

impl Drop for Savepoint<'_, '_> {
    fn drop(&mut self) {
        if !self.is_released {
            _ = self.execute_batch(&format!("ROLLBACK TO {0}; RELEASE {0}", self.name));
        }
    }
}
