//! The runtime's threads for blocking work, shared out among tenants.
//!
//! A request to a locked file holds its thread until the busy timeout. So each tenant has a few threads to itself, and
//! takes any more from a stock that all share. However many tenants are locked, they leave the others their own.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const OWN: usize = 4;
const BORROWED: usize = 28;
/// A quarter of what tokio has by default.
const STOCK: usize = 128;

#[derive(Debug)]
pub(crate) struct Stock(Arc<Semaphore>);

impl Default for Stock {
    fn default() -> Self {
        Self(Semaphore::new(STOCK).into())
    }
}

#[derive(Debug)]
pub(super) struct Share {
    own: Arc<Semaphore>,
    borrowed: Arc<Semaphore>,
}

impl Share {
    pub(super) fn new() -> Self {
        Self { own: Semaphore::new(OWN).into(), borrowed: Semaphore::new(BORROWED).into() }
    }

    /// Waits for the right to a thread, which lasts until the permits are dropped.
    #[cfg(feature = "server")]
    pub(super) async fn turn(&self, stock: &Stock) -> [Option<OwnedSemaphorePermit>; 2] {
        let take = async |semaphore: &Arc<Semaphore>| semaphore.clone().acquire_owned().await.ok();
        tokio::select! {
            biased;
            own = take(&self.own) => [own, None],
            borrowed = async { [take(&self.borrowed).await, take(&stock.0).await] } => borrowed,
        }
    }
}
