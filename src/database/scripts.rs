//! Lending the writer to code that runs its own transactions: scripts and migrations.

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection};

use super::shared::Shared;
use super::transaction::{run_out, terminated};
use super::writer::{Access, COMMIT, Open};
use super::writing::WriterGuard;
use crate::error::{Error, Result};
use crate::syntax::tokens;

impl WriterGuard<'_> {
    /// Runs each statement as SQLite would, and publishes each commit.
    pub(super) fn run_script(&mut self, sql: &str) -> Result<u64> {
        self.check_writable()?;
        self.look(|_, _, _| Ok(()))?;
        self.renew_tracking();
        // A change of journal mode needs the file to itself.
        if sql.to_ascii_lowercase().contains("journal_mode") {
            self.shared.readers.clear();
        }
        let shared = self.shared;
        let outcome = self.parts()?.run_statements(sql, shared);
        self.take_over(outcome)
    }

    pub(super) fn migrate<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.check_writable()?;
        self.begin(Access::Write)?;
        self.shared.readers.clear();
        let Open { session, capture, .. } = self.parts()?;
        let cleared = capture.drop_triggers(session).and_then(|()| capture.tracking.set_aside(session));
        cleared.and_then(|()| session.run(COMMIT)).map_err(|error| self.recover(error))?;
        self.capture.unpublished.own = true;
        let session = self.session.as_mut().ok_or_else(|| Error::closed("database"))?;
        let outcome = work(session);
        let restored = session.install_hooks();
        let version = self.take_over(restored);
        Ok((outcome?, version?))
    }

    /// Ends what the code has left open, and publishes what it has committed.
    fn take_over(&mut self, outcome: Result<()>) -> Result<u64> {
        let Open { session, capture, .. } = self.parts()?;
        let is_open = !session.is_autocommit();
        session.roll_back();
        capture.unpublished.own |= outcome.is_err();
        self.follow_journal_mode()?;
        self.look(|_, _, _| Ok(()))?;
        self.renew_tracking();
        outcome?;
        if is_open {
            return Err(Error::bad_request(
                "a transaction was left open, and has been rolled back: end it with COMMIT",
            ));
        }
        Ok(self.shared.engine()?.version)
    }
}

impl Open<'_> {
    fn run_statements(&mut self, sql: &str, shared: &Shared) -> Result<()> {
        let (session, text) = (self.session, terminated(sql)?);
        let (mut batch, mut changed_schema) = (Batch::new(session, &text), false);
        session.take_seen();
        while let Some(statement) = batch.next().map_err(|error| session.with_suggestion(error.into()))? {
            let (seen, was_open) = (session.take_seen(), !session.is_autocommit());
            let text = if statement.readonly() && !seen.pragma { None } else { statement.expanded_sql() };
            // Both can change rows or triggers behind our back.
            let is_maintenance =
                text.as_deref().is_some_and(|text| tokens::starts_with(text, &["PRAGMA", "VACUUM"]));
            self.capture.is_in_doubt |= is_maintenance;
            changed_schema |= seen.schema;
            let is_change = was_open || text.is_some();
            if seen.schema && !was_open && !is_maintenance {
                session.execute_batch("BEGIN IMMEDIATE")?;
                self.capture.run_prepared(session, &seen, || run_out(statement))??;
                session.execute_batch("COMMIT")?;
            } else {
                self.capture.run_prepared(session, &seen, || run_out(statement))??;
            }
            if is_change && session.is_autocommit() {
                self.capture.is_in_doubt |= std::mem::take(&mut changed_schema);
                self.capture.unpublished.own = true;
                if self.begin_caught_up(Access::Read, shared).and_then(|()| session.run(COMMIT)).is_err() {
                    session.roll_back();
                    self.capture.is_in_doubt = true;
                }
                session.take_seen();
            }
        }
        Ok(())
    }
}
