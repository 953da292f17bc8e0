//! The writes that livelite makes of its own accord. A read-only database makes only those without which the
//! application's own writes would fail, or its deleted values would stay in the file.

use super::lock::WriterGuard;
use super::transaction::Transaction;
use super::writer::Access;
use crate::error::{Error, ErrorCode, Result};

/// How long after the disk has refused a write it is tried again.
const DISK_PAUSE: std::time::Duration = std::time::Duration::from_secs(10);

/// Another program's lock is no news.
fn warn(error: &Error, what: &str) {
    if error.code() != ErrorCode::Busy {
        tracing::warn!(%error, "{what}");
    }
}

impl WriterGuard<'_> {
    pub(in crate::database) fn needs_maintenance(&self) -> bool {
        self.awaits_wal
            || self.needs_renewal()
            || self.needs_trim()
            || self.shared.health.lock().write_fault.is_some()
    }

    pub(in crate::database) fn keep_up(&mut self) {
        if self.awaits_wal {
            self.retry_wal();
        }
        self.try_disk();
        self.renew_tracking();
        if self.needs_trim() {
            self.trim_log().unwrap_or_else(|error| warn(&error, "the log of changes could not be trimmed"));
        }
    }

    /// A server that reports a full disk may be sent no further write, so it has to find out for itself that there is room.
    fn try_disk(&mut self) {
        let failed = self.shared.health.lock().write_fault.as_ref().map(|(_, time)| *time);
        let rewrite_header = |transaction: &Transaction<'_>| {
            let version = transaction.session.integer("PRAGMA main.user_version")?;
            transaction.session.define(&format!("PRAGMA main.user_version = {version}"))
        };
        if failed.is_some_and(|time| time.elapsed() > DISK_PAUSE) {
            // The log may be able to start anew.
            self.checkpoint();
            if self.write_own(rewrite_header).is_ok() {
                self.shared.note_written();
            }
        }
    }

    fn needs_trim(&self) -> bool {
        self.capture.tracking.is_overdue() && self.may_write()
    }

    fn trim_log(&mut self) -> Result<()> {
        // Another writer may have done it.
        self.begin(Access::Read)?;
        self.read(|session, capture| capture.tracking.note_expiry(session))?;
        if !self.needs_trim() {
            return Ok(());
        }
        self.write_own(|transaction| {
            let (session, tracking) = (transaction.session, &mut transaction.capture.borrow_mut().tracking);
            session.keeping_counters(|| session.as_ourselves(|| tracking.trim_old(session)))
        })
    }

    /// Whether livelite may write its own tables.
    fn may_write(&self) -> bool {
        let is_writable =
            self.session.as_ref().is_some_and(|session| session.is_readonly("main") == Ok(false));
        is_writable && !self.shared.opener.sets("query_only")
    }

    fn needs_renewal(&self) -> bool {
        let tracking = &self.capture.tracking;
        let is_due = if self.capture.read_only { tracking.can_fail_writes() } else { tracking.is_stale() };
        is_due && self.may_write()
    }

    /// Any write renews stale tracking. If this one fails, queries go on being rerun.
    pub(in crate::database) fn renew_tracking(&mut self) {
        if self.needs_renewal() {
            self.write_own(|_| Ok(())).unwrap_or_else(|error| warn(&error, "tracking could not be renewed"));
        }
    }

    fn write_own(&mut self, work: impl FnOnce(&Transaction<'_>) -> Result<()>) -> Result<()> {
        let was_query_only = self.parts()?.session.set_query_only(false)?;
        let outcome = self.begin(Access::Write).and_then(|()| self.write(work));
        if was_query_only {
            self.parts()?.session.set_query_only(true)?;
        }
        outcome.map(drop)
    }
}
