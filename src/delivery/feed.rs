//! Listeners to the change feed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ids::ConnectionId;
use super::mailbox::{Item, Mailbox, Unread};
use crate::capture::{Change, FeedNews};
use crate::config::Limits;
use crate::error::{Error, ErrorCode};

/// Which changes to listen to. See [`Database::changes_with`](crate::Database::changes_with).
///
/// ```
/// let resumed = livelite::ChangeFilter::tables(["orders"]).after(1_766_000_000_000_000);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChangeFilter {
    pub(crate) tables: Vec<String>,
    pub(crate) after: Option<u64>,
}

impl ChangeFilter {
    /// Those of every table, from now on.
    pub fn all() -> Self {
        Self::default()
    }

    /// Those of the named tables, or of all if there is none.
    pub fn tables(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tables: names.into_iter().map(Into::into).collect(), after: None }
    }

    /// Starts after this sequence number, or with 0 from when tracking began. Only tracked tables have a past.
    pub fn after(self, seq: u64) -> Self {
        Self { after: Some(seq), ..self }
    }

    pub(crate) fn wants(&self, table: &str) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|name| name.eq_ignore_ascii_case(table))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Listeners(Vec<Listener>);

#[derive(Debug)]
struct Listener {
    connection: ConnectionId,
    mailbox: Arc<Mailbox>,
    unread: Arc<Unread>,
    what: ChangeFilter,
}

impl Listener {
    /// Returns whether the listener goes on.
    fn offer(&self, changes: &[Arc<Change>], limits: &Limits) -> bool {
        for change in changes.iter().filter(|change| self.what.wants(&change.table)) {
            if self.unread.count.fetch_add(1, Relaxed) >= limits.feed_backlog
                || self.unread.bytes.fetch_add(change.size(), Relaxed) > limits.result_bytes
            {
                self.end("the listener has fallen too far behind");
                return false;
            }
            self.mailbox.push(Item::Change(self.unread.clone(), change.clone()));
        }
        true
    }

    fn end(&self, why: &str) {
        let error = Error::new(ErrorCode::HistoryLost, format!("changes were missed: {why}"));
        self.mailbox.push(Item::Ended(None, self.unread.name.clone(), error.into()));
        if self.unread.name.is_none() {
            self.mailbox.close();
        }
    }
}

impl Listeners {
    /// Adds a listener, which first gets `past`.
    pub(crate) fn add(
        &mut self,
        connection: ConnectionId,
        mailbox: Arc<Mailbox>,
        name: Option<Arc<str>>,
        what: ChangeFilter,
        past: &[Arc<Change>],
        limits: &Limits,
    ) {
        let listener =
            Listener { connection, mailbox, unread: Arc::new(Unread { name, ..Unread::default() }), what };
        if listener.offer(past, limits) {
            self.0.push(listener);
        }
    }

    /// Removes a connection's listener of this name, or all of them.
    pub(crate) fn remove(&mut self, connection: ConnectionId, name: Option<&str>) {
        self.0.retain(|listener| {
            listener.connection != connection || name.is_some() && listener.unread.name.as_deref() != name
        });
    }

    pub(crate) fn tell(&mut self, news: &FeedNews, limits: &Limits) {
        self.0.retain(|listener| listener.offer(&news.changes, limits));
        for (table, why) in &news.losses {
            let is_concerned =
                |listener: &mut Listener| table.as_ref().is_none_or(|table| listener.what.wants(table));
            self.0.extract_if(.., is_concerned).for_each(|listener| listener.end(why));
        }
    }

    pub(super) fn names(&self, connection: ConnectionId) -> impl Iterator<Item = Option<&str>> {
        self.0
            .iter()
            .filter(move |listener| listener.connection == connection)
            .map(|listener| listener.unread.name.as_deref())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
