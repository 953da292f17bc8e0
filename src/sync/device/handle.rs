//! A device as its application and its driver hold it. The driver has the socket and the timers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::sync::{Notify, watch};

use super::conversation::Conversation;
use super::outbox::{self, Pending, Refused, Request};
use super::rebase::File;
use super::status::SyncStatus;
use super::store::{self, HeldShape, change, first};
use super::waiting::{Following, Listener, Tell, Waiting};
use crate::defer::Hold;
use crate::sync::manifest::MAX_SHAPES;
use crate::{Database, Error, ErrorCode, Executed, Result, Transaction};

pub(crate) struct Device {
    file: Arc<File>,
    /// None while there is no connection. The lock is also held while the list of shapes changes.
    conversation: Mutex<Option<Conversation>>,
    waiting: Arc<Waiting>,
    /// Each login has the driver connect again.
    pub(crate) token: watch::Sender<Option<String>>,
    /// Whether there may be something to send, and what tells a driver that sleeps.
    has_work: AtomicBool,
    pub(crate) woken: Notify,
}

impl Device {
    /// The database's connections must have been [set up](super::set_up).
    pub(crate) fn open(db: Database) -> Result<Self> {
        store::create(&db)?;
        let (file, waiting) = (File { db, installed: Default::default() }, Waiting::default());
        waiting.advance(file.read(outbox::answered_and_last)?.0, 0);
        let (conversation, token, has_work, woken) = Default::default();
        Ok(Self { file: file.into(), conversation, waiting: waiting.into(), token, has_work, woken })
    }

    pub(crate) fn db(&self) -> &Database {
        &self.file.db
    }

    /// The application's callbacks wait until the lock is free.
    fn with_conversation<T>(&self, work: impl FnOnce(&mut Option<Conversation>) -> T) -> T {
        let _hold = Hold::new();
        let outcome = work(&mut self.conversation.lock());
        self.wake();
        outcome
    }

    /// To be called after a local write has been committed.
    pub(crate) fn wake(&self) {
        self.has_work.store(true, SeqCst);
        self.woken.notify_one();
    }

    pub(crate) fn login(&self, token: Option<String>) -> Result<()> {
        token.as_deref().map_or(Ok(()), |token| self.check_user(token))?;
        self.token
            .send_if_modified(|known| std::mem::replace(known, token) != *known || !self.status().is_online);
        Ok(())
    }

    /// The server checks the user too, but offline only the device can keep one user's writes out of another's file.
    pub(crate) fn check_user(&self, token: &str) -> Result<()> {
        let claims = token.split('.').nth(1).and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok());
        let claims = claims.and_then(|claims| serde_json::from_slice::<Json>(&claims).ok());
        let Some(subject) = claims.and_then(|claims| Some(claims.get("sub")?.to_string())) else {
            return Ok(());
        };
        let known = self.file.read(|session| {
            first::<(Option<String>,)>(session, "SELECT subject FROM main._livelite_sync_device", ())
        })?;
        match known.and_then(|row| row.0) {
            Some(known) if known == subject => Ok(()),
            Some(_) => Err(Error::new(ErrorCode::Forbidden, "the device's file belongs to another user")),
            None => self.file.write(|session| {
                change(session, "UPDATE main._livelite_sync_device SET subject = ?", [subject]).map(drop)
            }),
        }
    }

    /// `tell` hears when the file has the shape's rows, and if the shape ends with an error.
    pub(crate) fn follow(&self, name: &str, mut params: Json, tell: Tell) -> Result<Following> {
        params.sort_all_objects();
        let is_empty = params.as_object().is_some_and(|all| all.is_empty())
            || params.as_array().is_some_and(Vec::is_empty);
        let params = if is_empty { Json::Null } else { params }.to_string();
        self.with_conversation(|conversation| {
            let held = self.file.read(HeldShape::all)?;
            let shape = match held.iter().find(|shape| shape.name == name && shape.params == params) {
                Some(known) => known.note_followed(self.db()).map(|()| known.clone())?,
                None => {
                    self.make_room(&held, conversation)?;
                    self.file.write(|session| HeldShape::add(session, name, &params))?
                }
            };
            let following = self.waiting.follow(shape.number, tell);
            if shape.is_loaded {
                self.waiting.has_rows(shape.number);
            }
            conversation
                .as_mut()
                .map_or(Ok(()), |conversation| conversation.pull(&self.file, shape))
                .map(|()| following)
        })
    }

    fn make_room(&self, held: &[HeldShape], conversation: &mut Option<Conversation>) -> Result<()> {
        if held.len() < MAX_SHAPES {
            return Ok(());
        }
        let full =
            || Error::new(ErrorCode::ConnectionLimit, format!("a device may follow {MAX_SHAPES} shapes"));
        let unused = held.iter().find(|shape| !self.waiting.is_followed(shape.number)).ok_or_else(full)?;
        self.leave(unused.number, conversation)
    }

    fn leave(&self, shape: i64, conversation: &mut Option<Conversation>) -> Result<()> {
        self.file.drop_shape(shape)?;
        conversation.iter_mut().for_each(|conversation| conversation.release(shape));
        Ok(())
    }

    /// With the shape's last follower, its rows leave the device.
    pub(crate) fn unfollow(&self, following: Following) -> Result<()> {
        let shape = following.shape;
        drop(following);
        self.with_conversation(|conversation| {
            if self.waiting.is_followed(shape) { Ok(()) } else { self.leave(shape, conversation) }
        })
    }

    /// Runs a write and stores it, in the caller's transaction. Returns its id, and what its parts have done here.
    pub(crate) fn add_write(
        &self,
        transaction: &Transaction<'_>,
        request: &Request,
    ) -> Result<(u64, Vec<Executed>)> {
        let schema = self.file.installed.get(transaction.session)?;
        outbox::add(request, &schema, transaction, &self.db().shared().config.limits)
    }

    pub(crate) fn writes(&self) -> Result<(Vec<Pending>, Vec<Refused>)> {
        self.file.read(outbox::list)
    }

    pub(crate) fn dismiss(&self, id: u64) -> Result<bool> {
        self.file.write(|session| outbox::dismiss(session, id.cast_signed()))
    }

    /// `tell` hears how the write has ended, once it has.
    pub(crate) fn when_answered(&self, id: u64, tell: Tell) -> Result<()> {
        let (number, file) = (id.cast_signed(), Arc::downgrade(&self.file));
        if !(1..=self.file.read(outbox::answered_and_last)?.1).contains(&number) {
            return Err(Error::new(ErrorCode::NotFound, "this device has made no write with that id"));
        }
        let outcome = move || {
            file.upgrade()
                .ok_or_else(|| Error::closed("device"))?
                .read(|session| outbox::outcome(session, number))?
        };
        self.waiting.await_answer(number, Arc::new(move |waited| tell(waited.and_then(|()| outcome()))));
        Ok(())
    }

    /// `tell` hears once the server has answered every write so far, and the file has every commit from before the call.
    pub(crate) fn when_synced(&self, tell: Tell) {
        self.waiting.await_mark(tell);
        self.wake();
    }

    pub(crate) fn status(&self) -> SyncStatus {
        self.waiting.status()
    }

    pub(crate) fn listen(&self, listener: Listener) {
        self.waiting.listen(listener);
    }

    /// Fails all that waits.
    pub(crate) fn close(&self) {
        self.waiting.give_up(&Error::closed("device"));
    }
}

/// For the driver. After any error, it closes the socket and calls `disconnected`.
impl Device {
    pub(crate) fn connected(&self) -> Result<()> {
        self.with_conversation(|conversation| {
            Conversation::begin(&self.file).map(|begun| *conversation = Some(begun))
        })
    }

    pub(crate) fn receive(&self, messages: &[String]) -> Result<()> {
        self.with_conversation(|conversation| {
            let Some(conversation) = conversation else { return Ok(()) };
            conversation.receive(&self.file, &self.waiting, messages)?;
            conversation.status().into_iter().for_each(|status| self.waiting.set_status(status));
            Ok(())
        })
    }

    pub(crate) fn outgoing(&self) -> Result<Vec<String>> {
        if !self.has_work.swap(false, SeqCst) {
            return Ok(Vec::new());
        }
        let _hold = Hold::new();
        self.conversation
            .lock()
            .as_mut()
            .map_or(Ok(Vec::new()), |conversation| conversation.outgoing(&self.file, &self.waiting))
    }

    /// Whether a write has failed for a passing reason. The driver then calls `retry` a little later.
    pub(crate) fn is_holding(&self) -> bool {
        self.conversation
            .lock()
            .as_mut()
            .and_then(Conversation::uploads)
            .is_some_and(|uploads| uploads.is_held())
    }

    pub(crate) fn retry(&self) {
        self.with_conversation(|conversation| {
            conversation.as_mut().and_then(Conversation::uploads).map(|uploads| uploads.retry())
        });
    }

    /// Also for an attempt to connect that has failed. Returns whether the connection has been of use, so that the next need not wait long.
    pub(crate) fn disconnected(&self, why: Error) -> bool {
        self.with_conversation(|conversation| {
            // Waiting would not help: the file is another user's or another server's, or the server does not sync.
            if matches!(why.code(), ErrorCode::Forbidden | ErrorCode::BadRequest) {
                self.waiting.give_up(&why);
            }
            self.waiting.set_status(SyncStatus { reason: Some(why), ..SyncStatus::default() });
            conversation.take().is_some_and(|conversation| conversation.has_worked)
        })
    }
}

/// The token stays out.
impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Device").field("db", self.db()).finish_non_exhaustive()
    }
}
