//! The statements of one pipeline, as one transaction.
//!
//! PostgreSQL commits at `Sync`, and a driver's `executemany` counts on that. Holding the writer until then would
//! let an idle client stop all others, so the writes wait here, with the replies that have to follow theirs.
//! Only when the client needs their outcome before the `Sync`, for a read or a `Flush`, is a write held open.

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::response::TransactionStatus;

use super::batch::{Batch, OVERHEAD, Waiting};
use super::command::Command;
use super::fault::{Fault, Outcome};
use super::session::Session;
use super::statement::Portal;
use crate::syntax::tokens::starts_with;

impl Session<'_> {
    /// Runs a portal, or if it is a write, has it wait.
    pub(super) async fn execute_in_turn(&mut self, name: String, mut portal: Portal, most: usize) -> Outcome {
        match &portal.statement.command {
            Command::Sql(sql)
                if portal.statement.shape.is_write
                    && portal.result.is_none()
                    && self.status == TransactionStatus::Idle =>
            {
                self.check_may_write()?;
                self.batch.count(sql.len() + portal.size)?;
                self.batch.changes_schema |=
                    !starts_with(sql, &["INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"]);
                self.batch.writes.push(Waiting { name, portal, most, replies: Vec::new() });
                return Ok(());
            }
            Command::Commit => self.commit_batch().await?,
            Command::Rollback => {
                self.run_batch().await?;
                self.batch = Batch::default();
            }
            Command::Begin(_)
            | Command::Subscribe(_)
            | Command::CopySubscribe(_)
            | Command::Declare { .. }
            | Command::Fetch { .. }
                if self.batch.has_writes() =>
            {
                return Err(Fault::new(
                    "0A000",
                    "this statement cannot follow a write in one pipeline: send Sync first",
                ));
            }
            _ => self.run_batch().await?,
        }
        self.execute(&mut portal, most).await?;
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(super) async fn reply(&mut self, reply: Backend) -> Outcome {
        let Some(last) = self.batch.writes.last_mut() else { return self.wire.send(reply).await };
        let fields =
            if let Backend::RowDescription(description) = &reply { description.fields.len() } else { 0 };
        last.replies.push(reply);
        self.batch.count(fields * OVERHEAD)
    }

    /// Runs the writes that wait, and answers them, but does not commit.
    pub(super) async fn run_batch(&mut self) -> Outcome {
        if !self.batch.writes.is_empty() && self.batch.open.is_none() {
            self.batch.open = Some(self.stream.dispatcher.open_write());
        }
        self.answer_waiting().await
    }

    pub(super) async fn commit_batch(&mut self) -> Outcome {
        self.answer_waiting().await?;
        let Some(open) = std::mem::take(&mut self.batch).open else { return Ok(()) };
        Ok(self.stream.dispatcher.commit(open).await?)
    }

    async fn answer_waiting(&mut self) -> Outcome {
        let mut writes = std::mem::take(&mut self.batch.writes);
        if writes.is_empty() {
            return Ok(());
        }
        let bound = writes.iter().map(|write| (write.portal.statement.sql().into(), write.portal.params()));
        let results = self.run_statements(bound.collect()).await?;
        for (Waiting { portal, .. }, done) in writes.iter_mut().zip(results) {
            portal.result =
                Some(portal.statement.result(&self.stream.dispatcher, &done.rows, done.changes)?);
        }
        for Waiting { name, mut portal, most, replies } in writes {
            self.execute(&mut portal, most).await?;
            self.portals.entry(name).or_insert(portal);
            for reply in replies {
                self.wire.send(reply).await?;
            }
        }
        Ok(())
    }
}
