//! The forms of a database's methods that never block. They need no particular runtime.

use std::cell::Cell;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::database::Database;
use super::subscription::Subscription;
use crate::database::shared::Shared;
use crate::database::writing::deadline::Deadline;
use crate::database::writing::queued::{Answer, PendingWrite, WriteTraits};
use crate::database::writing::statements::Committed;
use crate::database::writing::transaction::Transaction;
use crate::engine::Query;
use crate::error::{Error, ErrorCode, Result};
use crate::value::{IntoParams, Params};

impl Database {
    /// As [`execute`](Self::execute), but it never blocks, and needs no particular runtime.
    ///
    /// The write is queued by this call, so writes run in the order of their calls. Those that wait at the same time share
    /// one commit, and so one `fsync`. Each keeps its own outcome, and none is answered before the commit. If a neighbour
    /// rolls the transaction back, a write runs again, and so calls your own SQL functions again.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let db = livelite::Database::open_in_memory()?;
    /// db.execute_batch("CREATE TABLE seats (number INTEGER PRIMARY KEY)")?;
    /// let [first, second] = [7, 7].map(|seat| db.execute_async("INSERT INTO seats VALUES (?)", [seat]));
    /// assert_eq!(first.await?.changes, 1);
    /// assert!(second.await.is_err());
    /// # Ok::<(), livelite::Error>(())
    /// # }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As for `execute`, and [`Busy`](crate::ErrorCode::Busy) past [`Limits::queued_writes`](crate::Limits::queued_writes).
    pub fn execute_async(&self, sql: &str, params: impl IntoParams) -> PendingWrite {
        let queue = |params: Params| {
            let (mut traits, config, sql) =
                (WriteTraits::new(Deadline::from_now(None)), self.shared().config.clone(), sql.to_owned());
            traits.add(&sql, &params);
            self.shared().write_async(traits, move |transaction| {
                transaction.run_untrusted(&sql, &params, &config.limits.allowance(), &config.limits)
            })
        };
        PendingWrite(params.into_params().map_or_else(Answer::failed, queue))
    }

    /// As [`write`](Self::write), but `work` runs on a thread of livelite's. The write is queued by this call, in order with
    /// those of [`execute_async`](Self::execute_async), and runs whether or not it is awaited.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let db = livelite::Database::open_in_memory()?;
    /// db.execute_batch("CREATE TABLE tasks (title TEXT)")?;
    /// let mut tasks = db.subscribe_async("SELECT * FROM tasks").await?;
    /// let added = db.write_async(|tx| tx.execute("INSERT INTO tasks VALUES ('write')", ())).await?;
    /// assert_eq!(added.value, 1);
    /// # Ok::<(), livelite::Error>(())
    /// # }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As for `write`, and [`Busy`](ErrorCode::Busy) past [`Limits::queued_writes`](crate::Limits::queued_writes).
    pub fn write_async<T, E, Work>(
        &self,
        work: Work,
    ) -> impl Future<Output = Result<Committed<T>, E>> + Send + use<T, E, Work>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        Work: FnOnce(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    {
        let (refuse, mut refusal) = oneshot::channel();
        let once = Cell::new(Some((work, refuse)));
        let failed = || Error::new(ErrorCode::Internal, "the write has failed");
        // A write that has its commit to itself never runs again.
        let answer = self.shared().write_async(
            WriteTraits::new(Deadline::from_now(None)).alone(),
            move |transaction| {
                let (work, refuse) = once.take().ok_or_else(failed)?;
                work(transaction).map_err(|error| {
                    _ = refuse.send(error);
                    failed()
                })
            },
        );
        async move { answer.await.map_err(|error| refusal.try_recv().unwrap_or_else(|_| error.into())) }
    }

    /// As [`subscribe_with`](Self::subscribe_with), but the query's first run is on a thread of livelite's.
    ///
    /// # Errors
    /// As for `subscribe_with`.
    pub async fn subscribe_async(&self, query: impl Into<Query>) -> Result<Subscription> {
        let query = query.into();
        self.apart(|shared| Subscription::new(shared, query)).await
    }

    /// Awaits a write through another connection to the file, such as one of sqlx's, and returns its outcome once
    /// subscribers have the update. If livelite cannot read the file just then, the update follows later.
    pub async fn published<T>(&self, write: impl IntoFuture<Output = T>) -> T {
        let outcome = write.await;
        _ = self.apart(|shared| shared.take_up_commits()).await;
        outcome
    }

    async fn apart<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Shared>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.shared().spawn(|shared| _ = sender.send(work(shared)))?;
        receiver.await.unwrap_or_else(|_| Err(Error::new(ErrorCode::Internal, "the request panicked")))
    }
}
