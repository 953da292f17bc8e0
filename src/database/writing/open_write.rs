//! A write whose statements come one after another from a client, which reads the answers in between.
//!
//! All other writes wait meanwhile. So it is rolled back if the client pauses, or takes longer than one statement may.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use web_time::{Duration, Instant};

use super::deadline::Deadline;
use super::queued::{Answer, WriteTraits};
use super::transaction::Transaction;
use crate::database::shared::Shared;
use crate::error::{Error, ErrorCode, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

enum Step {
    Run(Box<dyn FnOnce(&Transaction<'_>) + Send>),
    Commit,
}

/// Dropping it rolls the write back.
pub(crate) struct OpenWrite {
    steps: mpsc::Sender<Step>,
    outcome: Answer<()>,
}

impl OpenWrite {
    pub(crate) fn begin(shared: &Arc<Shared>, deadline: Deadline) -> Self {
        let (steps, next) = mpsc::channel();
        let (next, most) = (Mutex::new(next), shared.config.limits.statement_time.unwrap_or(Duration::MAX));
        let run = move |transaction: &Transaction<'_>| {
            let started = Instant::now();
            loop {
                match next.lock().recv_timeout(most.saturating_sub(started.elapsed()).min(LONGEST_PAUSE)) {
                    Ok(Step::Commit) => return Ok(()),
                    Ok(Step::Run(step)) if started.elapsed() < most && !transaction.is_autocommit() => {
                        step(transaction)
                    }
                    _ => {
                        let why = "the transaction was left open for too long, and has been rolled back";
                        return Err(Error::new(ErrorCode::Timeout, why));
                    }
                }
            }
        };
        Self { steps, outcome: shared.write_async(WriteTraits::new(deadline).alone(), run) }
    }

    /// After an error, the write has to be dropped.
    pub(crate) async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        _ = self.steps.send(Step::Run(Box::new(move |transaction| _ = reply.send(work(transaction)))));
        match answer.await {
            Ok(outcome) => outcome,
            Err(_) => (&mut self.outcome).await.and_then(|_| Err(Error::closed("transaction"))),
        }
    }

    pub(crate) async fn commit(self) -> Result<()> {
        _ = self.steps.send(Step::Commit);
        self.outcome.await.map(drop)
    }
}
