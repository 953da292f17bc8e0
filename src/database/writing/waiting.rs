//! Waiting for another process's lock, never with a lock of ours held.

use web_time::{Duration, Instant};

use super::deadline::Deadline;
use super::lock::WriterGuard;
use super::transaction::Transaction;
use super::writer::Access;
use crate::database::shared::Shared;
use crate::error::{Error, ErrorCode, Result};

const LONGEST_PAUSE: Duration = Duration::from_millis(10);

impl Shared {
    /// Runs `attempt` on the writer, again and again while another process holds a lock, until the busy timeout.
    pub(in crate::database) fn retry<'a, T>(
        &'a self,
        deadline: &Deadline,
        mut first: Option<WriterGuard<'a>>,
        mut attempt: impl FnMut(&mut WriterGuard<'a>) -> Result<T>,
    ) -> Result<(WriterGuard<'a>, T)> {
        let mut since = deadline.arrived;
        let mut pause = Duration::from_micros(250);
        loop {
            let mut writer = match first.take().or_else(|| self.writer_within(Duration::ZERO)?.ok()) {
                Some(writer) => writer,
                None => {
                    since.get_or_insert_with(Instant::now);
                    self.writer()?
                }
            };
            let error = match attempt(&mut writer) {
                Ok(outcome) => return Ok((writer, outcome)),
                Err(error) => error,
            };
            let is_over = since.get_or_insert_with(Instant::now).elapsed() >= writer.busy_timeout
                || writer.file.is_long_incomplete();
            if error.code() != ErrorCode::Busy || is_over || deadline.is_cancelled() {
                return Err(error);
            }
            drop(writer);
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The writer, in a transaction in which everything committed so far has been published.
    pub(in crate::database) fn begin(&self, access: Access, deadline: &Deadline) -> Result<WriterGuard<'_>> {
        self.check_not_inside()?;
        let begin = |writer: &mut WriterGuard<'_>| match access {
            Access::Write => writer.check_writable().and_then(|()| writer.begin(access)),
            Access::Read => writer.begin(access),
        };
        Ok(self.retry(deadline, None, begin)?.0)
    }

    pub(in crate::database) fn write<T, E: From<Error>>(
        &self,
        deadline: &Deadline,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.begin(Access::Write, deadline)?.write(work)
    }
}
