//! A write that waits for its turn, and the future of its answer.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::deadline::Deadline;
use super::statements::{Committed, Executed};
use super::transaction::Transaction;
use crate::error::{Error, ErrorCode, Result};
use crate::syntax::tokens;
use crate::value::{Params, Value};

/// What the queue has to know of a write.
#[derive(Default)]
pub(crate) struct WriteTraits {
    pub(crate) deadline: Deadline,
    bytes: usize,
    runs_alone: bool,
}

impl WriteTraits {
    pub(crate) fn new(deadline: Deadline) -> Self {
        Self { deadline, ..Self::default() }
    }

    pub(crate) fn alone(self) -> Self {
        Self { runs_alone: true, ..self }
    }

    #[cfg(feature = "dispatch")]
    pub(crate) fn add_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Notes SQL that the write is going to run.
    pub(crate) fn add(&mut self, sql: &str, params: &Params) {
        self.runs_alone |= !only_changes_rows(sql);
        self.bytes += sql.len()
            + match params {
                Params::Positional(values) => values.iter().map(Value::size).sum::<usize>(),
                Params::Named(pairs) => pairs.iter().map(|(name, value)| name.len() + value.size()).sum(),
            };
    }
}

/// Whether a savepoint can undo all that the statements do, and they leave that savepoint alone.
fn only_changes_rows(sql: &str) -> bool {
    const STARTS: [&str; 7] = ["INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "SELECT", "VALUES"];
    tokens::plain_statements(sql).all(|statement| tokens::starts_with(statement, &STARTS))
}

pub(crate) struct QueuedWrite {
    job: Box<dyn Job>,
    pub(in crate::database) deadline: Deadline,
    pub(in crate::database) bytes: usize,
    pub(in crate::database) runs_alone: bool,
    /// Why it has failed, once that is certain. It is answered in its turn.
    pub(in crate::database) failure: Option<Error>,
}

trait Job: Send {
    fn run(&mut self, transaction: &Transaction<'_>) -> Result<()>;
    /// Only the first answer counts.
    fn answer(&mut self, version: Result<u64>);
}

struct Closures<T, Work, Reply> {
    work: Work,
    value: Option<T>,
    reply: Option<Reply>,
}

impl<T: Send, Work, Reply> Job for Closures<T, Work, Reply>
where
    Work: Fn(&Transaction<'_>) -> Result<T> + Send,
    Reply: FnOnce(Result<Committed<T>>) + Send,
{
    fn run(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        (self.work)(transaction).map(|value| self.value = Some(value))
    }

    fn answer(&mut self, version: Result<u64>) {
        let value = self.value.take();
        let committed = version.and_then(|version| Ok(Committed { value: value.ok_or_else(lost)?, version }));
        if let Some(reply) = self.reply.take() {
            reply(committed);
        }
    }
}

fn lost() -> Error {
    Error::new(ErrorCode::Internal, "the write was lost to a panic")
}

impl QueuedWrite {
    /// `work` runs again if a neighbour has undone it. `reply` is called once, after the commit, with no lock held.
    pub(crate) fn new<T: Send + 'static>(
        WriteTraits { deadline, bytes, runs_alone }: WriteTraits,
        work: impl Fn(&Transaction<'_>) -> Result<T> + Send + 'static,
        reply: impl FnOnce(Result<Committed<T>>) + Send + 'static,
    ) -> Self {
        Self {
            job: Box::new(Closures { work, value: None, reply: Some(reply) }),
            deadline,
            bytes,
            runs_alone,
            failure: None,
        }
    }

    /// One whose client has left is going to be interrupted, which undoes a whole transaction.
    pub(in crate::database) fn may_share(&self) -> bool {
        !self.runs_alone && !self.deadline.is_cancelled()
    }

    pub(in crate::database) fn run(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.job.run(transaction)
    }

    pub(crate) fn answer(mut self, version: Result<u64>) {
        self.job.answer(version);
    }
}

impl Drop for QueuedWrite {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.job.answer(Err(lost()));
        }
    }
}

/// The answer to a write that has been queued.
#[derive(Debug)]
pub(crate) struct Answer<T>(pub(in crate::database) oneshot::Receiver<Result<Committed<T>>>);

impl<T> Answer<T> {
    pub(in crate::database) fn failed(error: Error) -> Self {
        let (sender, receiver) = oneshot::channel();
        _ = sender.send(Err(error));
        Self(receiver)
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<Committed<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(|_| Err(lost())))
    }
}

/// The future of [`Database::execute_async`](crate::Database::execute_async), which has an example. The write runs
/// whether or not this is awaited.
#[derive(Debug)]
#[must_use = "only awaiting it tells whether the write has worked"]
pub struct PendingWrite(pub(in crate::database) Answer<Executed>);

impl Future for PendingWrite {
    type Output = Result<Executed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0)
            .poll(context)
            .map_ok(|Committed { value, version }| Executed { version, ..value })
    }
}
