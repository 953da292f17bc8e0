//! The lock on the writer, and its transactions: our own writes, and *looks* at what others have committed.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::transaction::Transaction;
use super::writer::{Access, COMMIT, Open, Writer};
use crate::capture::{Capture, NOT_IN_WAL_MODE, Watched};
use crate::database::shared::Shared;
use crate::defer::Hold;
use crate::engine::Engine;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Policy, Session};

/// The writer, locked.
pub(in crate::database) struct WriterGuard<'a> {
    pub(in crate::database) shared: &'a Shared,
    writer: MutexGuard<'a, Writer>,
    _hold: Hold,
}

impl Shared {
    pub(in crate::database) fn check_not_inside(&self) -> Result<()> {
        let inside =
            || Error::bad_request("the database was called from inside its own write: use the transaction");
        if self.writing.holder.is_this_thread() { Err(inside()) } else { self.check_not_refreshing() }
    }

    pub(in crate::database) fn writer(&self) -> Result<WriterGuard<'_>> {
        self.check_not_inside()?;
        self.guard(self.writing.writer.lock())
    }

    pub(in crate::database) fn writer_within(&self, deadline: Duration) -> Option<Result<WriterGuard<'_>>> {
        let free = self.writing.writer.try_lock();
        free.or_else(|| self.writing.writer.try_lock_for(deadline)).map(|writer| self.guard(writer))
    }

    fn guard<'a>(&'a self, writer: MutexGuard<'a, Writer>) -> Result<WriterGuard<'a>> {
        if self.is_closing.load(Relaxed) {
            return Err(Error::closed("database"));
        }
        self.writing.holder.set(true);
        Ok(WriterGuard { shared: self, writer, _hold: Hold::new() })
    }
}

impl Open<'_> {
    /// Publishes what has been committed since the last time, inside a transaction that has changed nothing.
    pub(in crate::database) fn catch_up(&mut self, shared: &Shared) -> Result<()> {
        if self.capture.has_news() {
            shared.engine()?.advance(self.session, self.capture, None)?;
            self.session.take_seen();
            shared.health.lock().fault = None;
        }
        Ok(())
    }

    /// Begins a transaction in which everything committed so far has been published.
    pub(in crate::database) fn begin_caught_up(&mut self, access: Access, shared: &Shared) -> Result<()> {
        loop {
            self.begin(access, &shared.opener)?;
            let before = self.capture.savepoint();
            self.catch_up(shared)?;
            if access == Access::Read || !self.capture.has_changed_since(&before) {
                return Ok(());
            }
            // What catching up has changed in TEMP must not be lost if the write is rolled back.
            self.session.run(COMMIT)?;
        }
    }

    /// Runs `work` in the write transaction that has begun, and commits it or rolls it back.
    pub(in crate::database) fn transact<T, E: From<Error>>(
        &mut self,
        shared: &Shared,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        shared.pass_on_wakers();
        let (before, changes) = (self.capture.savepoint(), self.session.total_changes());
        self.capture.writes += 1;
        shared.writing.open_write.store(self.capture.writes, SeqCst);
        let run = || {
            self.capture.renew_tracking(self.session)?;
            Ok((work(self)?, self.commit(shared)?))
        };
        let outcome = { run }();
        shared.writing.open_write.store(0, SeqCst);
        if outcome.is_err() {
            self.capture.roll_back(self.session, before);
        } else {
            shared.writing.commits.fetch_add(1, Relaxed);
            shared.writing.committed_writes.fetch_add(1, Relaxed);
            if self.session.total_changes() != changes {
                shared.note_written();
            }
        }
        self.capture.note_late_hints(self.session);
        outcome
    }

    fn commit(&mut self, shared: &Shared) -> Result<u64> {
        let session = self.session;
        let check_open =
            |code, why| if session.is_autocommit() { Err(Error::new(code, why)) } else { Ok(()) };
        check_open(ErrorCode::Sql, "a statement has rolled the transaction back")?;
        self.capture.prepare_to_commit(session)?;
        let commit = || {
            let why = "SQLite has rolled the transaction back, for lack of memory or after an I/O error";
            check_open(ErrorCode::Internal, why)?;
            session.run(COMMIT).inspect_err(|error| shared.note_disk_fault(error))?;
            self.file.note_own_commit(session);
            Ok(())
        };
        let mut engine = shared.engine()?;
        shared.writing.open_write.store(0, SeqCst);
        engine.advance(session, self.capture, Some(&commit)).inspect(|_| _ = session.take_seen())
    }
}

impl<'a> WriterGuard<'a> {
    /// Connects, and begins a transaction in which everything committed so far has been published.
    pub(in crate::database) fn begin(&mut self, access: Access) -> Result<()> {
        self.begin_with(|open, shared| open.begin_caught_up(access, shared))
    }

    /// Connects, and has `begin` do the rest. It fails with `busy` at once, so that the caller can wait without the lock.
    pub(in crate::database) fn begin_with<T>(
        &mut self,
        begin: impl FnOnce(&mut Open<'_>, &'a Shared) -> Result<T>,
    ) -> Result<T> {
        let shared = self.shared;
        let outcome = self
            .connect(&shared.opener, &shared.reading.readers)
            .and_then(|()| self.without_waiting(|open| begin(open, shared)));
        if shared.opener.is_replica() {
            self.report_replica(outcome.as_ref().err());
        } else if self.session.is_none() || self.is_wal.is_none() {
            shared.health.lock().has_stray_wal = self.file.has_stray_wal();
        }
        // Another program can switch the file to WAL mode. It cannot switch it back while we have it open.
        let checked = outcome.and_then(|begun| {
            if self.is_wal == Some(true) { Ok(begun) } else { self.follow_journal_mode().map(|()| begun) }
        });
        checked.map_err(|error| self.recover(error))
    }

    fn report_replica(&self, error: Option<&Error>) {
        let mut health = self.shared.health.lock();
        health.position.clone_from(&self.file.position);
        match error {
            Some(error) if self.file.is_long_incomplete() => {
                if health.fault.replace(error.clone()).is_none() {
                    tracing::warn!("{error}: check that `litestream restore -f` is running");
                }
            }
            Some(_) => {}
            None => health.fault = None,
        }
    }

    pub(in crate::database) fn follow_journal_mode(&mut self) -> Result<()> {
        let opener = &self.shared.opener;
        if opener.path.is_some() && !opener.is_replica() && self.check_journal_mode()? {
            let (is_wal, is_wanted) = (self.is_wal == Some(true), self.shared.config.follow_wal);
            self.shared.engine()?.scheduler.has_readers = self.shared.reading.readers.allow(is_wal);
            let Open { session, capture, .. } = self.parts()?;
            match (is_wal, is_wanted) {
                (true, true) => capture.wal.start(session),
                (true, false) => capture.wal.stop("following the WAL is turned off"),
                (false, _) => capture.wal.stop(NOT_IN_WAL_MODE),
            }
        }
        Ok(())
    }

    /// Cleans up after a failure of our own statements, and tells subscribers if the file cannot be read.
    pub(in crate::database) fn recover(&mut self, error: Error) -> Error {
        if let Some(session) = &self.session {
            session.roll_back();
        }
        if error.code() != ErrorCode::Busy {
            self.capture.start_afresh();
        }
        if !matches!(error.code(), ErrorCode::Busy | ErrorCode::Closed | ErrorCode::Forbidden) {
            if self.shared.health.lock().fault.replace(error.clone()).is_none() {
                tracing::debug!(%error, "the database cannot be read");
            }
            if let Ok(mut engine) = self.shared.engine() {
                engine.stall_all(&error);
            }
        }
        error
    }

    /// Runs `work` in the read transaction that has begun, and ends it.
    pub(in crate::database) fn read<T>(
        &mut self,
        work: impl FnOnce(&Session, &mut Capture) -> Result<T>,
    ) -> Result<T> {
        let Open { session, capture, .. } = self.parts()?;
        let outcome = work(session, capture);
        session.take_seen();
        session.run(COMMIT).map_err(|error| self.recover(error)).and(outcome)
    }

    /// The same with the engine. Whatever `work` leaves marked is then refreshed and published.
    pub(in crate::database) fn read_with_engine<T>(
        &mut self,
        work: impl FnOnce(&Session, &mut Capture, &mut Engine) -> Result<T>,
    ) -> Result<T> {
        let shared = self.shared;
        self.read(|session, capture| {
            let mut engine = shared.engine()?;
            let outcome = work(session, capture, &mut engine);
            engine.refresh(session);
            // After a failure, the next transaction installs all triggers anew.
            _ = engine.watch_new(session, capture);
            let is_watched = !engine.queries.is_empty() || capture.feed.active;
            drop(engine);
            if is_watched {
                capture.wal.prepare(session, &capture.catalog);
            }
            outcome
        })
    }

    /// Publishes what others have committed, and refreshes what is marked.
    pub(in crate::database) fn look(&mut self) -> Result<()> {
        self.begin(Access::Read).and_then(|()| self.read_with_engine(|_, _, _| Ok(())))
    }

    /// Runs `work` in the write transaction that has begun, and ends it.
    pub(in crate::database) fn write<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        let shared = self.shared;
        let outcome = self.parts()?.transact(shared, |open| {
            let _policy = open.session.enforce(Policy::Closure);
            work(&Transaction {
                session: open.session,
                capture: RefCell::new(open.capture),
                savepoints: 0.into(),
            })
        });
        if self.capture.has_news() || outcome.is_err() && shared.engine()?.queries.has_marked() {
            _ = self.look();
        }
        // A pinned reader would make it a costly failure. The housekeeper sees to that case.
        if self.is_checkpoint_due() && !shared.reading.wal_limit.is_reading() {
            shared.pass_on_wakers();
            if self.capture.wal.expects_company() && self.begin(Access::Read).is_ok() {
                _ = self.read(|session, capture| {
                    capture.wal.keep_up(session, &capture.catalog);
                    Ok(())
                });
            }
            self.checkpoint();
        }
        outcome
    }

    pub(in crate::database) fn check_writable(&self) -> Result<()> {
        let opener = &self.shared.opener;
        let what = if opener.is_replica() {
            "this is a replica, which Litestream keeps current; to write to the file, stop `litestream restore -f` and remove the -txid file"
        } else {
            "the database is open read-only"
        };
        if self.capture.read_only || opener.read_only {
            Err(Error::new(ErrorCode::Forbidden, what))
        } else {
            Ok(())
        }
    }
}

impl Deref for WriterGuard<'_> {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

impl DerefMut for WriterGuard<'_> {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.writer
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        // A panic in the application's code leaves its transaction open, and perhaps our triggers dropped.
        if std::thread::panicking() {
            self.shared.writing.open_write.store(0, SeqCst);
            if let Some(session) = &self.session {
                session.roll_back();
            }
            self.capture.start_afresh();
            self.capture.unpublished.own = true;
            self.shared.wake_housekeeper();
        }
        // An open connection would keep Litestream from applying the next batch.
        if self.shared.opener.is_replica() {
            self.session = None;
        }
        self.shared.writing.holder.set(false);
        self.shared.note_use();
    }
}
