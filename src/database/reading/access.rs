//! Getting a connection for a request, while waiting as little as may be, and never with a lock of ours held.

use std::sync::atomic::Ordering::SeqCst;

use web_time::{Duration, Instant};

use super::readers::Snapshot;
use crate::capture::Capture;
use crate::database::engine_lock::EngineGuard;
use crate::database::shared::Shared;
use crate::database::writing::deadline::Deadline;
use crate::database::writing::lock::WriterGuard;
use crate::database::writing::writer::Access;
use crate::engine::Engine;
use crate::error::{Error, ErrorCode, Result};
#[cfg(feature = "dispatch")]
use crate::sqlite::Allowance;
use crate::sqlite::Session;

/// A short write is waited for, since the writer's cache is warm. After this long, a reader is used.
const SHORT_WRITE: Duration = Duration::from_millis(1);

/// A commit that takes longer than this is not waited for by a request that can be postponed.
const SHORT_COMMIT: Duration = Duration::from_millis(30);

/// The longest wait for the writer, between two looks for an open write beside which a reader would do.
const LONGEST_TRY: Duration = Duration::from_millis(500);

/// How long a request waits for another thread's commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Forever,
    /// It then fails with `busy`. Without readers, there is no way but to wait.
    Briefly,
}

/// A way to the database at the version last published.
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(in crate::database) enum Published<'a> {
    /// With no transaction begun.
    Writer(WriterGuard<'a>),
    /// A reader beside an open write. That write cannot commit until the engine is unlocked.
    Reader(EngineGuard<'a>, Snapshot<'a>),
}

impl Shared {
    /// Runs `work` on the writer, on the latest commit.
    pub(crate) fn inspect<T>(&self, work: impl FnOnce(&Session, &mut Capture) -> Result<T>) -> Result<T> {
        self.begin(Access::Read, &Deadline::default())?.read(work)
    }

    /// Runs `work` on one committed state: on a reader if there can be one.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.check_not_inside()?;
        if self.reading.readers.are_usable() && self.health.lock().fault.is_none() {
            return work(&*self.reading.readers.pin(&self.opener)?);
        }
        self.inspect(|session, _| work(session))
    }

    /// Runs `work` within the budget for a quick query. If it does not fit, it runs again when it is its turn.
    #[cfg(feature = "dispatch")]
    pub(in crate::database) fn read_in_turn<T>(
        &self,
        allowance: &Allowance,
        work: impl Fn(&Session) -> Result<T>,
    ) -> Result<T> {
        let (config, arrived) = (&self.config, Instant::now());
        let quick = Allowance { steps: Some(config.slow_steps), time: Some(config.slow_time), cancel: None };
        let is_cancelled = || allowance.cancel.as_ref().is_some_and(|cancel| cancel.load(SeqCst));
        let is_late = || allowance.time.is_some_and(|time| arrived.elapsed() >= time);
        match self.read(|session| session.meter.within(&quick, || work(session))) {
            Err(error) if error.code() == ErrorCode::Timeout && !is_cancelled() && !is_late() => {}
            outcome => return outcome,
        }
        let places = || match self.reading.readers.are_usable() {
            _ if self.reading.wal_limit.is_draining() => 0,
            true => config.readers,
            false => 1,
        };
        let _place = self.reading.slow_reads.wait_for_turn(places, || is_cancelled() || is_late())?;
        let _reading = self.reading.wal_limit.note_reading();
        self.note_use();
        self.read(work)
    }

    /// The writer, or if a long write has that, a reader.
    pub(in crate::database) fn published(&self, wait: Wait) -> Result<Published<'_>> {
        self.check_not_inside()?;
        let (mut since, mut timeout) = (None, SHORT_WRITE);
        while self.reading.readers.are_usable() {
            if let Some(writer) = self.writer_within(timeout) {
                return writer.map(Published::Writer);
            }
            // Each try joins the line for the lock at its end, so it has to outlast the looks of those before it.
            timeout = (2 * timeout).min(if wait == Wait::Briefly { SHORT_COMMIT / 4 } else { LONGEST_TRY });
            let write = self.writing.open_write.load(SeqCst);
            if write != 0 {
                let snapshot = self.reading.readers.pin(&self.opener)?;
                if let Some(engine) = self.engine_within(SHORT_WRITE)
                    && self.writing.open_write.load(SeqCst) == write
                {
                    return Ok(Published::Reader(engine, snapshot));
                }
            }
            if wait == Wait::Briefly && since.get_or_insert_with(Instant::now).elapsed() > SHORT_COMMIT {
                return Err(Error::new(ErrorCode::Busy, "another thread is committing"));
            }
        }
        self.writer().map(Published::Writer)
    }

    /// Publishes what other connections have committed. It fails with `busy` where it would have to wait for one of those.
    pub(crate) fn take_up_commits(&self) -> Result<()> {
        // A write of ours that is open has begun by catching up.
        let Published::Writer(mut writer) = self.published(Wait::Forever)? else { return Ok(()) };
        let is_unchanged =
            writer.session.as_ref().is_some_and(|session| writer.capture.wal.is_unchanged(session));
        if is_unchanged { Ok(()) } else { writer.look() }
    }

    /// Runs `work` on the latest commit, which has been published. Whatever it leaves marked is then refreshed.
    pub(in crate::database) fn request<T>(
        &self,
        work: impl FnOnce(&Session, &mut Engine) -> Result<T>,
    ) -> Result<T> {
        self.request_within(Wait::Forever, work)
    }

    pub(in crate::database) fn request_within<T>(
        &self,
        wait: Wait,
        work: impl FnOnce(&Session, &mut Engine) -> Result<T>,
    ) -> Result<T> {
        let outcome = match self.published(wait)? {
            Published::Writer(writer) => {
                let (mut writer, ()) =
                    self.retry(&Deadline::default(), Some(writer), |writer| writer.begin(Access::Read))?;
                writer.read_with_engine(|session, _, engine| work(session, engine))
            }
            Published::Reader(mut engine, snapshot) => {
                let outcome = work(&snapshot, &mut engine);
                engine.refresh(&snapshot);
                outcome
            }
        };
        outcome.map_err(|error| self.refused(error))
    }
}
