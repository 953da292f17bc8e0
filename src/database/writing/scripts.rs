//! Lending the writer to code that runs its own transactions: scripts and migrations.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, Statement};

use super::lock::WriterGuard;
use super::transaction::{run_out, terminated};
use super::writer::{Access, COMMIT, Open, Writer};
use crate::database::shared::Shared;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Seen, Session};
use crate::syntax::tokens;

impl WriterGuard<'_> {
    /// Runs each statement as SQLite would, and publishes each commit. The caller has begun a write, to wait for its turn.
    pub(in crate::database) fn run_script(&mut self, sql: &str) -> Result<u64> {
        self.read(|_, _| Ok(()))?;
        self.renew_tracking();
        // A change of journal mode needs the file to itself.
        if sql.to_ascii_lowercase().contains("journal_mode") {
            self.shared.reading.readers.clear();
            self.forget_journal_mode();
        }
        self.restore_settings()?;
        let shared = self.shared;
        let outcome = self.parts()?.run_statements(sql, shared);
        self.take_over(outcome)
    }

    /// The caller has begun a write.
    pub(in crate::database) fn migrate<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.shared.reading.readers.clear();
        self.forget_journal_mode();
        let Open { session, capture, .. } = self.parts()?;
        let cleared = capture.drop_triggers(session).and_then(|()| capture.tracking.set_aside(session));
        cleared.and_then(|()| session.run(COMMIT)).map_err(|error| self.recover(error))?;
        self.capture.unpublished.own = true;
        self.shared.pass_on_wakers();
        self.restore_settings()?;
        let before = self.capture.catalog.clone();
        let Writer { session, capture, .. } = &mut **self;
        let session = session.as_mut().ok_or_else(|| Error::closed("database"))?;
        let had_keys = session.enforces_keys()?;
        session.enforce_keys(false)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| work(session)));
        let restored = session
            .enforce_keys(had_keys)
            .and_then(|()| session.install_hooks())
            .and_then(|()| capture.install_hook(session));
        let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        let checked =
            restored.and_then(|()| if had_keys { session.check_touched_keys(&before) } else { Ok(()) });
        let version = self.take_over(checked);
        Ok((outcome?, version?))
    }

    /// Ends what the code has left open, and publishes what it has committed.
    fn take_over(&mut self, outcome: Result<()>) -> Result<u64> {
        let Open { session, capture, .. } = self.parts()?;
        let is_open = !session.is_autocommit();
        session.roll_back();
        capture.unpublished.own |= outcome.is_err();
        if let Some(key) = session.take_rekey() {
            self.shared.opener.note_rekey(key);
            self.shared.reading.readers.clear();
        }
        self.follow_journal_mode()?;
        self.read_settings()?;
        // The housekeeper takes up what another process's lock keeps from being published now.
        self.look().or_else(|error| if error.code() == ErrorCode::Busy { Ok(()) } else { Err(error) })?;
        self.renew_tracking();
        outcome?;
        if is_open { Err(left_open()) } else { Ok(self.shared.engine()?.version) }
    }
}

/// What a statement of a script does to its transaction.
#[derive(PartialEq, Eq)]
enum Kind {
    Begin,
    Commit,
    /// A `PRAGMA` or `VACUUM`. Both can change rows or triggers behind our back.
    Maintenance,
    Write,
    Other,
}

struct Step<'a> {
    statement: Statement<'a>,
    text: String,
    seen: Seen,
    kind: Kind,
}

/// The statements of a script, each prepared when those before it have run.
struct Steps<'a, 't>(&'a Session, Batch<'a, 't>);

impl<'a> Steps<'a, '_> {
    fn next(&mut self) -> Result<Option<Step<'a>>> {
        self.0.take_seen();
        let Some(statement) =
            self.0.with_known_text(|| self.1.next()).map_err(|error| self.0.with_suggestion(error.into()))?
        else {
            return Ok(None);
        };
        let (seen, text) = (self.0.take_seen(), statement.expanded_sql().unwrap_or_default());
        let kind = match () {
            () if tokens::starts_with(&text, &["BEGIN"])
                && !text.to_ascii_uppercase().contains("EXCLUSIVE") =>
            {
                Kind::Begin
            }
            () if tokens::starts_with(&text, &["COMMIT", "END"]) => Kind::Commit,
            () if tokens::starts_with(&text, &["PRAGMA", "VACUUM"]) => Kind::Maintenance,
            () if statement.readonly() || tokens::starts_with(&text, &["BEGIN"]) => Kind::Other,
            () => Kind::Write,
        };
        Ok(Some(Step { statement, text, seen, kind }))
    }
}

impl Open<'_> {
    /// Plain transactions are run as writes of ours. Any other is published once it has committed.
    fn run_statements(&mut self, sql: &str, shared: &Shared) -> Result<()> {
        let (session, text) = (self.session, terminated(sql)?);
        let mut steps = Steps(session, Batch::new(session, &text));
        while let Some(step) = steps.next()? {
            let was_open = !session.is_autocommit();
            match step.kind {
                Kind::Begin if !was_open => self.run_transaction(&mut steps, shared)?,
                Kind::Write if !was_open => {
                    self.begin_caught_up(Access::Write, shared)?;
                    // A statement with OR FAIL keeps what it has done before its error.
                    let run = |open: &mut Self| match open.run(step) {
                        Err(error) if session.is_autocommit() => Err(error),
                        outcome => Ok(outcome),
                    };
                    self.transact(shared, run)?.0?;
                }
                _ => {
                    shared.pass_on_wakers();
                    self.capture.unpublished.own |= was_open || step.kind == Kind::Maintenance;
                    self.run(step)?;
                }
            }
            let is_due = session.is_autocommit() && self.capture.has_news();
            if is_due
                && self.begin_caught_up(Access::Read, shared).and_then(|()| session.run(COMMIT)).is_err()
            {
                session.roll_back();
                self.capture.start_afresh();
            }
        }
        Ok(())
    }

    /// Runs the statements after a `BEGIN`, up to its `COMMIT` or `ROLLBACK`.
    fn run_transaction(&mut self, steps: &mut Steps<'_, '_>, shared: &Shared) -> Result<()> {
        self.begin_caught_up(Access::Write, shared)?;
        let mut is_rolled_back = false;
        let outcome = self.transact(shared, |open| {
            loop {
                match steps.next()?.ok_or_else(left_open)? {
                    Step { kind: Kind::Commit, .. } => return Ok(()),
                    step => open.run(step)?,
                }
                is_rolled_back = open.session.is_autocommit();
                if is_rolled_back {
                    return Err(Error::closed("transaction"));
                }
            }
        });
        if is_rolled_back { Ok(()) } else { outcome.map(drop) }
    }

    fn run(&mut self, step: Step<'_>) -> Result<()> {
        if step.kind == Kind::Maintenance {
            self.capture.start_afresh();
        }
        self.capture.expect(self.session, &step.text)?;
        Ok(self.capture.run_prepared(self.session, &step.seen, || run_out(step.statement))??)
    }
}

fn left_open() -> Error {
    Error::bad_request("a transaction was left open, and has been rolled back: end it with COMMIT")
}
