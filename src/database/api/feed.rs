//! The change feed, for one listener.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::subscriber::Subscriber;
use crate::capture::Change;
use crate::database::shared::Shared;
use crate::delivery::{ChangeFilter, Item};
use crate::error::{Error, Result};

/// Committed changes, in order. Dropping it stops listening.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE notes (body TEXT)")?;
/// let mut feed = db.changes()?;
/// db.execute("INSERT INTO notes VALUES ('hello')", ())?;
///
/// let change = feed.blocking_recv().unwrap()?;
/// assert_eq!((&*change.table, change.kind), ("notes", livelite::ChangeKind::Insert));
/// assert_eq!(change.after.unwrap().get::<String>("body")?, "hello");
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Debug)]
pub struct ChangeFeed(Subscriber);

impl ChangeFeed {
    pub(crate) fn new(shared: &Arc<Shared>, what: ChangeFilter) -> Result<Self> {
        let subscriber = Subscriber::new(shared);
        subscriber.listen(None, what)?;
        Ok(Self(subscriber))
    }

    fn open(item: Item) -> Result<Change> {
        match item {
            Item::Change(_, change) => Ok(Arc::unwrap_or_clone(change)),
            Item::Ended(.., error) => Err(*error),
            _ => Err(Error::closed("feed")),
        }
    }

    /// The next change. An error is final, and `None` means that the feed has ended.
    pub async fn recv(&mut self) -> Option<Result<Change>> {
        std::future::poll_fn(|context| self.0.mailbox.poll(Some(context))).await.map(Self::open)
    }

    /// [`recv`](Self::recv) for plain threads.
    pub fn blocking_recv(&mut self) -> Option<Result<Change>> {
        self.0.wait().map(Self::open)
    }

    /// The next change, if one is waiting.
    ///
    /// # Errors
    /// `history_lost` if changes were missed, and `closed` once the feed has ended.
    pub fn try_recv(&mut self) -> Result<Option<Change>> {
        self.0.take(None, "feed")?.map(Self::open).transpose()
    }
}

impl futures_core::Stream for ChangeFeed {
    type Item = Result<Change>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.mailbox.poll(Some(context)).map(|item| item.map(Self::open))
    }
}
