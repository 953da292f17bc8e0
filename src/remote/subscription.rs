//! A listener's end of a remote subscription or feed.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::link::{Command, Link};
use super::live::Held;
use super::wire::{self, Target};
use crate::delta::Diff;
use crate::{Change, ChangeFilter, Error, IntoParams, Query, Replica, Result, Update};

const FEED_BACKLOG: usize = 200_000;

/// A live query on a server. Dropping it unsubscribes; equal ones share one subscription there.
///
/// Each update is the net change since the last that you received, however many commits and
/// reconnections came between. Versions compare only within one run of one server.
#[derive(Debug)]
pub struct Subscription {
    share: Share,
    target: Target,
    query: Query,
    /// What the listener holds.
    seen: Option<Replica>,
    must_answer: bool,
    has_ended: bool,
}

#[derive(Debug)]
struct Share {
    link: Arc<Link>,
    fields: String,
    id: u64,
    held: watch::Receiver<Held>,
}

impl Share {
    fn new(link: &Arc<Link>, fields: String) -> Result<Self> {
        let mut shared = link.shared.lock();
        let (id, mut held) = match shared.get_mut(&fields).filter(|(_, held, _)| held.has_changed().is_ok()) {
            Some((id, held, count)) => {
                *count += 1;
                (*id, held.clone())
            }
            None => {
                let (id, (sender, held)) = (link.new_id(), watch::channel(None));
                link.send(Command::Subscribe(id, fields.clone(), sender))?;
                shared.insert(fields.clone(), (id, held.clone(), 1));
                (id, held)
            }
        };
        held.mark_changed();
        Ok(Self { link: link.clone(), fields, id, held })
    }

    /// The server's subscription is rebound if it has its rows, and nobody else shares it or the new one.
    fn rebind(&mut self, fields: String, request: String, is_rebinding: bool) -> Result<()> {
        let mut shared = self.link.shared.lock();
        let is_alone = matches!(shared.get(&self.fields), Some(&(id, _, 1)) if id == self.id);
        let has_rows = self.held.borrow().as_ref().map_or(is_rebinding, Result::is_ok);
        if !is_alone || shared.contains_key(&fields) || !has_rows {
            drop(shared);
            *self = Self::new(&self.link, fields)?;
            return Ok(());
        }
        let (sender, held) = watch::channel(None);
        self.link.send(Command::Rebind(self.id, fields.clone(), request, sender))?;
        shared.remove(&self.fields);
        shared.insert(fields.clone(), (self.id, held.clone(), 1));
        (self.fields, self.held) = (fields, held);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut shared = self.link.shared.lock();
        let Some((.., count)) = shared.get_mut(&self.fields).filter(|(id, ..)| *id == self.id) else {
            return;
        };
        *count -= 1;
        if *count == 0 {
            shared.remove(&self.fields);
            _ = self.link.send(Command::Leave(self.id));
        }
    }
}

impl Subscription {
    pub(super) fn new(link: &Arc<Link>, target: Target, query: Query) -> Result<Self> {
        let share = Share::new(link, wire::subscription(target, &query)?)?;
        Ok(Self { share, target, query, seen: None, must_answer: false, has_ended: false })
    }

    /// The next update. An error is final, and `None` means that the subscription has ended.
    pub async fn recv(&mut self) -> Option<Result<Update>> {
        loop {
            match self.try_recv() {
                Ok(None) => _ = self.share.held.changed().await,
                Err(_) if std::mem::replace(&mut self.has_ended, true) => return None,
                Err(_) if !matches!(*self.share.held.borrow(), Some(Err(_))) => return None,
                outcome => return outcome.transpose(),
            }
        }
    }

    /// The next update, if there is one.
    ///
    /// # Errors
    /// What ended the subscription.
    pub fn try_recv(&mut self) -> Result<Option<Update>> {
        let is_closed = self.share.held.has_changed().is_err();
        let now = self.share.held.borrow_and_update().clone().transpose()?;
        let update = now.as_ref().and_then(|now| self.update_to(now));
        if now.is_some() {
            (self.seen, self.must_answer) = (now, false);
        }
        if update.is_none() && is_closed { Err(Error::closed("client")) } else { Ok(update) }
    }

    fn update_to(&self, now: &Replica) -> Option<Update> {
        let (version, rows) = (now.version(), now.rows());
        if let Some(error) = now.error() {
            let is_news = self.must_answer || self.seen.as_ref().and_then(Replica::error) != Some(error);
            return is_news.then(|| Update::Stalled { version, error: error.clone() });
        }
        let hash = now.hash()?.clone();
        match &self.seen {
            Some(seen) if seen.error().is_none() && seen.rows().header() == rows.header() => {
                let diff = Diff::between(seen.rows(), rows, &Default::default());
                let operations = || diff.operations(self.query.selective.unwrap_or_default()).0.into();
                (self.must_answer || !diff.is_empty()).then(|| Update::Delta {
                    version,
                    hash,
                    operations: operations(),
                })
            }
            None if self.query.since == Some(hash.to_string()) => Some(Update::Current { version, hash }),
            _ => Some(Update::snapshot(version, hash, rows.clone())),
        }
    }

    /// Changes the parameters. One delta follows, even if no row differs.
    ///
    /// # Errors
    /// If the client is closed.
    pub fn rebind(&mut self, params: impl IntoParams) -> Result<()> {
        let query = self.query.clone().params(params);
        let request = wire::parameters(query.params.as_ref().map_err(Clone::clone)?);
        self.share.rebind(
            wire::subscription(self.target, &query)?,
            request,
            self.must_answer && self.seen.is_some(),
        )?;
        (self.query, self.must_answer, self.has_ended) = (query, true, false);
        Ok(())
    }

    /// The updates as a `Stream`.
    pub fn into_stream(self) -> impl futures_core::Stream<Item = Result<Update>> {
        futures_util::stream::unfold(self, async |mut this| Some((this.recv().await?, this)))
    }
}

/// A server's change feed. Dropping it stops listening.
#[derive(Debug)]
pub struct ChangeFeed {
    link: Arc<Link>,
    id: u64,
    changes: mpsc::Receiver<Result<Change>>,
}

impl ChangeFeed {
    pub(super) fn new(link: &Arc<Link>, what: ChangeFilter) -> Result<Self> {
        let (id, (sender, changes)) = (link.new_id(), mpsc::channel(FEED_BACKLOG));
        link.send(Command::Listen(id, what, sender))?;
        Ok(Self { link: link.clone(), id, changes })
    }

    /// The next change. An error is final, and `None` means that the feed has ended.
    pub async fn recv(&mut self) -> Option<Result<Change>> {
        self.changes.recv().await
    }
}

impl Drop for ChangeFeed {
    fn drop(&mut self) {
        _ = self.link.send(Command::Leave(self.id));
    }
}
