//! Every change of a device's file that is not a local write is one transaction: undo the pending writes, change the server's
//! rows, and run the writes that are still pending again. Subscribers get the net change, so nothing flickers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::outbox;
use super::rows::Applier;
use super::schema::{Installed, Schema};
use super::store::{change, first};
use super::tables::Writer;
use crate::sqlite::Session;
use crate::{Database, Result, Transaction};

/// A device's file.
#[derive(Debug)]
pub(super) struct File {
    pub(super) db: Database,
    pub(super) installed: Installed,
}

/// The way to the manifest that the server has now. It is taken together with the first rows under that manifest.
pub(super) struct Migration {
    pub(super) to: Arc<Schema>,
    pub(super) rebuilt: BTreeSet<String>,
}

/// All that leads to one commit of the server.
#[derive(Default)]
pub(super) struct Commit {
    /// Whether its first parts are in the file.
    pub(super) is_spilled: bool,
    pub(super) parts: Vec<String>,
    /// The number and the tag of the device's last write in that commit.
    pub(super) last_write: (i64, i64),
}

/// Why commits have not been applied.
pub(super) enum Unapplied {
    /// The server has had writes under this device's id that this file has not made.
    Forked,
    Failed(crate::Error),
}

impl From<crate::Error> for Unapplied {
    fn from(error: crate::Error) -> Self {
        Self::Failed(error)
    }
}

impl File {
    pub(super) fn read<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.db.shared().read(work)
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        Ok(self.db.write(|transaction| work(transaction.session))?.value)
    }

    fn rebase<E: From<crate::Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>, &Schema) -> Result<(), E>,
    ) -> Result<(), E> {
        let rebase = |transaction: &Transaction<'_>| {
            let (session, schema) = (transaction.session, self.installed.get(transaction.session)?);
            if outbox::next_after(session, 0)?.is_some() {
                let is_there = |name| {
                    first::<(i64,)>(session, "SELECT 1 FROM main.sqlite_master WHERE name = ?", [name])
                };
                for (name, table) in &schema.tables {
                    // One that the application has dropped is going to be made anew.
                    table.undo(session).or_else(|error| is_there(name)?.map_or(Ok(()), |_| Err(error)))?;
                }
            }
            work(transaction, &schema)?;
            Ok(outbox::replay(&*self.installed.get(session)?, transaction, &self.db.shared().config.limits)?)
        };
        self.db.write(|transaction| Writer::Server.writes(|| rebase(transaction))).map(drop)
    }

    pub(super) fn apply(&self, migration: Option<&Migration>, commits: &[Commit]) -> Result<(), Unapplied> {
        self.rebase(|transaction, schema| {
            let fill = |schema| apply_commits(transaction.session, schema, commits);
            let is_ours = match migration {
                Some(Migration { to, rebuilt }) => schema.migrate(to, rebuilt, transaction, || fill(to))?,
                None => fill(schema)?,
            };
            if is_ours { Ok(()) } else { Err(Unapplied::Forked) }
        })
    }

    /// Keeps the parts of a large transfer out of memory until its end. `is_first` drops those of a transfer that was cut off.
    pub(super) fn spill(&self, parts: &[String], is_first: bool) -> Result<()> {
        self.write(|session| {
            change(session, "DELETE FROM main._livelite_sync_parts WHERE ?", [is_first])?;
            parts.iter().try_for_each(|part| {
                change(session, "INSERT INTO main._livelite_sync_parts VALUES (?)", [part]).map(drop)
            })
        })
    }

    /// Takes a shape's rows out, apart from those that other shapes hold.
    pub(super) fn drop_shape(&self, number: i64) -> Result<()> {
        self.rebase(|Transaction { session, .. }, schema| {
            Applier::new(session, schema)?.clear(number)?;
            change(session, "DELETE FROM main._livelite_sync_shapes WHERE number = ?", [number]).map(drop)
        })
    }

    /// See [`outbox::disown`].
    pub(super) fn disown(&self, why: &str) -> Result<()> {
        self.rebase(|transaction, _| outbox::disown(transaction.session, why))
    }
}

/// Returns false if the last write of a commit is not one of this file's.
fn apply_commits(session: &Session, schema: &Schema, commits: &[Commit]) -> Result<bool> {
    let mut applier = Applier::new(session, schema)?;
    for Commit { is_spilled, parts, last_write: (number, tag) } in commits {
        let next_spilled = "DELETE FROM main._livelite_sync_parts WHERE rowid = (SELECT min(rowid) FROM main._livelite_sync_parts) RETURNING runs";
        while *is_spilled && let Some(part) = session.rows(next_spilled, [])?.pop() {
            applier.apply(&part[0].to_string())?;
        }
        parts.iter().try_for_each(|part| applier.apply(part))?;
        applier.finish()?;
        if !outbox::acknowledge(session, *number, *tag)? {
            return Ok(false);
        }
    }
    Ok(true)
}
