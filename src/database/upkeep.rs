//! The writes that livelite makes of its own accord. A read-only database makes only those without which the
//! application's own writes would fail.

use super::writer::Access;
use super::writing::WriterGuard;
use crate::error::{Error, ErrorCode, Result};

impl WriterGuard<'_> {
    pub(super) fn needs_upkeep(&self) -> bool {
        self.awaits_wal || self.needs_renewal()
    }

    pub(super) fn keep_up(&mut self) {
        if self.awaits_wal {
            self.retry_wal();
        }
        self.renew_tracking();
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
    pub(super) fn renew_tracking(&mut self) {
        if self.needs_renewal()
            && let Err(error) = self.write_own()
            && error.code() != ErrorCode::Busy
        {
            tracing::warn!(%error, "tracking could not be renewed");
        }
    }

    fn write_own(&mut self) -> Result<()> {
        let was_query_only = self.parts()?.session.set_query_only(false)?;
        let outcome = self.begin(Access::Write).and_then(|()| self.write(|_| Ok::<_, Error>(())));
        if was_query_only {
            self.parts()?.session.set_query_only(true)?;
        }
        outcome.map(drop)
    }
}
