//! Transaction blocks. They hold no lock and no write, so all that they have to keep is their cursors.

use pgwire::messages::response::TransactionStatus;

use super::command::Command;
use super::fault::{Fault, Outcome};
use super::session::{Session, check_room};

impl Session<'_> {
    /// Starts or ends a block, or a part of one. Returns the tag. A rollback closes the cursors that it covers.
    pub(super) fn control_block(&mut self, command: Command) -> Outcome<&'static str> {
        let (status, tag) = match command {
            Command::Begin => {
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
        }
        self.status = status;
        Ok(tag)
    }

    fn roll_back_to(&mut self, mark: usize) {
        if let Some(&(_, serial)) = self.marks.get(mark) {
            self.cursors.retain(|_, cursor| cursor.number <= serial);
            self.marks.truncate(mark + 1);
        }
    }
}
