//! Many writes, one commit.
//!
//! The writes that are waiting share a transaction, each in a savepoint of its own, so that one `fsync` and one round of
//! refreshing serve all. Each ends as it would alone. A savepoint cannot confine `OR ROLLBACK`, an interrupt or a full
//! disk, so the neighbours of such a write run again without it. Nobody is answered before the commit.

use std::sync::atomic::Ordering::Relaxed;

use web_time::{Duration, Instant};

use super::queued::QueuedWrite;
use super::transaction::Transaction;
use super::writer::Access;
use crate::database::shared::Shared;
use crate::defer::Hold;
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::Session;

const MAX_WRITES: usize = 256;
/// After this long, no further write starts before those that have run are committed.
const MAX_TIME: Duration = Duration::from_millis(10);

/// Why a shared transaction has not been committed.
enum Undone {
    /// Every write that has run has failed.
    Empty,
    /// The write at this index has rolled the whole transaction back.
    By(usize, Error),
    /// Nobody is known to be at fault.
    Failed,
}

impl From<Error> for Undone {
    fn from(_: Error) -> Self {
        Self::Failed
    }
}

impl Shared {
    /// Runs the first of the queued writes, with all that can share its commit.
    pub(in crate::database) fn commit_queued(&self) {
        let Some((deadline, failure)) =
            self.writing.queue.first(|write| (write.deadline.clone(), write.failure.clone()))
        else {
            return;
        };
        let mut writer = match failure.map_or_else(|| self.begin(Access::Write, &deadline), Err) {
            Ok(writer) => writer,
            Err(error) => return self.answer(self.writing.queue.take(1), [Err(error)]),
        };
        // A socket is woken once, for its updates and its answers.
        let (_hold, mut writes) = (Hold::new(), self.writing.queue.take(MAX_WRITES));
        if let [alone] = writes.as_mut_slice() {
            let outcome = writer.write(|transaction| alone.run(transaction));
            drop(writer);
            return self.answer(writes, [outcome.map(|((), version)| version)]);
        }
        let mut outcomes = Vec::with_capacity(writes.len());
        let counters = writer.session.as_ref().map(Session::counters);
        let committed = writer.write(|transaction| run_each(transaction, &mut writes, &mut outcomes));
        // Writes that are going to run again must not see what their first run has left.
        if matches!(committed, Err(Undone::By(1.., _) | Undone::Failed))
            && let (Some(session), Some(counters)) = (&writer.session, counters)
        {
            _ = session.set_counters(counters);
        }
        drop(writer);
        let version = match committed {
            Ok(((), version)) => {
                let count = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
                self.writing.committed_writes.fetch_add(count as u64 - 1, Relaxed);
                version
            }
            Err(Undone::Empty) => 0,
            Err(Undone::By(at, error)) => {
                // Its error may be due to the writes before it, which are undone. Time is not spent twice to be sure.
                writes[at].failure =
                    Some(error).filter(|error| at == 0 || error.code() == ErrorCode::Timeout);
                writes[at].runs_alone = true;
                return self.writing.queue.put_back(writes);
            }
            Err(Undone::Failed) => {
                writes.iter_mut().take(outcomes.len().max(1)).for_each(|write| write.runs_alone = true);
                return self.writing.queue.put_back(writes);
            }
        };
        self.writing.queue.put_back(writes.split_off(outcomes.len()));
        self.answer(writes, outcomes.into_iter().map(|outcome| outcome.map(|()| version)));
    }

    fn answer(&self, writes: Vec<QueuedWrite>, versions: impl IntoIterator<Item = Result<u64>>) {
        for (write, version) in writes.into_iter().zip(versions) {
            write.answer(version.map_err(|error| self.write_failed(error)));
        }
    }
}

/// Runs as many of the writes as there is time for, and adds the outcome of each to `outcomes`.
fn run_each(
    transaction: &Transaction<'_>,
    writes: &mut [QueuedWrite],
    outcomes: &mut Vec<Result<()>>,
) -> Result<(), Undone> {
    let (session, started) = (transaction.session, Instant::now());
    for (at, write) in writes.iter_mut().enumerate() {
        session.run("SAVEPOINT _livelite_write")?;
        let outcome = write.run(transaction).and_then(|()| transaction.check_deferred_keys());
        match &outcome {
            Err(error) if session.is_autocommit() => return Err(Undone::By(at, error.clone())),
            Err(_) => session.run("ROLLBACK TO _livelite_write")?,
            Ok(()) => {}
        }
        outcomes.push(outcome);
        session.run("RELEASE _livelite_write")?;
        if started.elapsed() > MAX_TIME {
            break;
        }
    }
    if outcomes.iter().any(Result::is_ok) { Ok(()) } else { Err(Undone::Empty) }
}
