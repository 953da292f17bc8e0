//! Transaction blocks. They hold no lock and no write, so they have to keep only their cursors and their modes.

use pgwire::messages::response::TransactionStatus;

use super::command::Command;
use super::fault::{Fault, Outcome, check_room};
use super::session::Session;
use crate::protocol::Dispatcher;
use crate::{Params, Rows};

impl Session<'_> {
    /// Starts or ends a block, or a part of one. Returns the tag. A rollback closes the cursors that it covers.
    pub(super) fn control_block(&mut self, command: Command) -> Outcome<&'static str> {
        let (status, tag) = match command {
            Command::Begin(modes) => {
                self.settings.set_all(&modes)?;
                self.marks.extend(self.marks.is_empty().then(|| (String::new(), self.serial)));
                (TransactionStatus::Transaction, "BEGIN")
            }
            Command::Savepoint(_) | Command::RollbackTo(_) if self.status == TransactionStatus::Idle => {
                return Err(Fault::new("25P01", "savepoints can only be used in transaction blocks"));
            }
            Command::Savepoint(name) => {
                self.marks.retain(|(known, _)| *known != name);
                check_room(self.marks.len(), "savepoints")?;
                self.marks.push((name, self.serial));
                (TransactionStatus::Transaction, "SAVEPOINT")
            }
            Command::RollbackTo(name) => {
                let at = self.marks.iter().position(|(known, _)| *known == name);
                self.roll_back_to(
                    at.ok_or_else(|| Fault::new("3B001", format!("savepoint {name} does not exist")))?,
                );
                (TransactionStatus::Transaction, "ROLLBACK")
            }
            Command::Commit if self.status != TransactionStatus::Error => (TransactionStatus::Idle, "COMMIT"),
            _ => {
                self.roll_back_to(0);
                (TransactionStatus::Idle, "ROLLBACK")
            }
        };
        if status == TransactionStatus::Idle {
            self.marks.clear();
            self.end_transaction();
        }
        self.status = status;
        Ok(tag)
    }

    pub(super) fn end_transaction(&mut self) {
        self.settings.end_transaction();
        self.first_read = None;
    }

    pub(super) fn check_may_write(&self) -> Outcome {
        self.stream.dispatcher.service.check_writes()?;
        if self.settings.is_read_only() {
            return Err(Fault::new("25006", "cannot write in a read-only transaction"));
        }
        Ok(())
    }

    /// Runs a query. No block holds a snapshot, so one that has to see a single state fails once there is another.
    pub(super) async fn read(&mut self, sql: String, params: Params) -> Outcome<Rows> {
        let (is_strict, first_read) = (self.settings.wants_one_state(), self.first_read);
        let read = move |dispatcher: &Dispatcher| {
            let version =
                || is_strict.then(|| Ok::<_, crate::Error>(dispatcher.service.db.latest()?.0)).transpose();
            let before = if first_read.is_none() { version()? } else { None };
            let rows = dispatcher.query(&sql, &params)?.value;
            Ok((rows, if first_read.is_none() { before } else { version()? }))
        };
        let (rows, version) = self.blocking(read).await?;
        if first_read.zip(version).is_some_and(|(first, now)| first != now) {
            return Err(Fault::new(
                "40001",
                "could not serialize access: there has been a commit since the transaction's first read",
            ));
        }
        self.first_read = version;
        Ok(rows)
    }

    fn roll_back_to(&mut self, mark: usize) {
        if let Some(&(_, serial)) = self.marks.get(mark) {
            self.cursors.retain(|_, cursor| cursor.number <= serial);
            self.marks.truncate(mark + 1);
        }
    }
}
