//! Takes one client's requests in their order.
//!
//! A write is only queued, so the next write can follow at once and share its commit, and neither takes a thread.
//! Any other request waits until the writes before it are answered, and runs on a thread that may block.

use std::sync::Arc;

use web_time::Instant;

use super::dispatch::Dispatcher;
use super::inbox::Request;
use super::once::Answer;
use super::writes::Write;
use super::{Fields, encode};
#[cfg(feature = "postgres")]
use crate::database::OpenWrite;
use crate::database::{QueuedWrite, Runner};
use crate::delivery::Item;
use crate::{Committed, Error, ErrorCode, Result};

/// One client may have so many writes in the queue.
const MAX_WRITES: usize = 128;
/// A longer request is not read on an async runtime, and is the client's only one in the queue.
const LARGE: usize = 64 << 10;

/// Whether requests of this type go into the queue of writes.
pub(crate) fn is_write(kind: &str) -> bool {
    matches!(kind, "execute" | "migrate" | "push")
}

impl Dispatcher {
    /// Queues the writes that are next, and never blocks. Returns whether the caller has to [`work_off`](Self::work_off) the inbox.
    pub(crate) fn attend(self: &Arc<Self>) -> bool {
        if !self.take_charge() {
            return false;
        }
        while let Some((arrived, request)) =
            self.inbox.next(self.is_willing() && self.inbox.writes() < MAX_WRITES)
        {
            let is_large = matches!(&request, Request::Unread(message) if message.len() > LARGE);
            let request = if is_large { request } else { self.read(request, arrived) };
            if let Some(waiting) = self.start_write(request, Runner::Thread) {
                // The answer to a write brings the transport back here.
                return self.inbox.put_back(arrived, waiting);
            }
        }
        false
    }

    /// Returns whether the caller has to [`work_off`](Self::work_off) the inbox.
    pub(crate) fn take_charge(&self) -> bool {
        self.inbox.is_unattended() && self.is_willing() && self.inbox.attend()
    }

    /// Carries requests out until none is left, or the client is too far behind with its reading.
    pub(crate) fn work_off(self: &Arc<Self>) {
        loop {
            if self.inbox.is_empty() || self.inbox.writes() >= MAX_WRITES {
                self.finish_writes();
            }
            let Some((arrived, request)) = self.inbox.next(self.is_willing()) else {
                return self.finish_writes();
            };
            let is_large = matches!(&request, Request::Unread(message) if message.len() > LARGE);
            let other = self.start_write(self.read(request, arrived), Runner::Caller);
            if is_large || other.is_some() {
                self.finish_writes();
            }
            match other {
                Some(Request::Other(id, kind, fields)) => {
                    self.reply(Some(&id), self.answer_in_stream(&kind, &id, fields))
                }
                Some(Request::Refused(id, error)) => self.reply(id.as_deref(), Err(error)),
                _ => {}
            }
        }
    }

    /// A client with a connection of its own can also make the requests of sync.
    fn answer_in_stream(
        self: &Arc<Self>,
        kind: &str,
        id: &str,
        mut fields: Fields,
    ) -> Result<Option<String>> {
        #[cfg(feature = "server")]
        if let Some(answer) = self.answer_device(kind, id, &mut fields) {
            return answer;
        }
        self.answer_on_device(kind, id, &mut fields).unwrap_or_else(|| self.answer(kind, Some(id), fields))
    }

    /// Blocks until all of this client's writes are answered.
    pub(crate) fn finish_writes(&self) {
        if self.inbox.writes() > 0 {
            self.service.db.shared().run_queued();
            self.inbox.wait_for_writes();
        }
    }

    fn is_willing(&self) -> bool {
        !self.subscriber.mailbox.is_congested()
    }

    fn read(&self, request: Request, arrived: Instant) -> Request {
        let Request::Unread(message) = request else { return request };
        let mut id = None;
        let read = self.service.check_size(message.len()).and_then(|()| Fields::parse(&message)).and_then(
            |mut fields| {
                id = fields.short_text("id")?;
                let id = id
                    .clone()
                    .ok_or_else(|| Error::bad_request("a request needs an id, which is a string"))?;
                match fields.text("type")?.ok_or_else(|| Error::bad_request("a request needs a type"))? {
                    kind if is_write(&kind) => {
                        Ok(Request::Write(id, self.read_write(&kind, &mut fields, arrived)?))
                    }
                    kind => Ok(Request::Other(id, kind, fields)),
                }
            },
        );
        read.unwrap_or_else(|error| match error.code() {
            ErrorCode::TooLarge => Request::Refused(id.or_else(|| Fields::id_in(&message)), error),
            _ => Request::Refused(id, error),
        })
    }

    fn read_write(&self, kind: &str, fields: &mut Fields, arrived: Instant) -> Result<Write> {
        let write = Write::read(self, kind, fields, arrived);
        write.map_err(|error| self.principal.may_see(error))
    }

    /// Queues a write. Any other request is handed back.
    fn start_write(self: &Arc<Self>, request: Request, runner: Runner) -> Option<Request> {
        let Request::Write(id, write) = request else { return Some(request) };
        let (this, has_write_id) = (self.clone(), write.id.is_some());
        let reply = move |outcome| {
            let answer = this.done(Some(&id), has_write_id, outcome).map(Some);
            this.inbox.end_write(|| this.reply(Some(&id), answer));
        };
        self.inbox.begin_write();
        let write = QueuedWrite::new(write.traits(), move |transaction| write.answer(transaction), reply);
        if let Some((write, error)) = self.service.db.shared().queue(write, runner) {
            write.answer(Err(error));
        }
        None
    }

    /// Carries out a write that is the only request of its client.
    pub(crate) async fn write_alone(
        &self,
        kind: &str,
        id: Option<&str>,
        mut fields: Fields,
    ) -> Result<String> {
        let (write, shared) = (self.read_write(kind, &mut fields, Instant::now())?, self.service.db.shared());
        let has_write_id = write.id.is_some();
        let outcome = shared.write_async(write.traits(), move |transaction| write.answer(transaction)).await;
        self.done(id, has_write_id, outcome)
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn open_write(&self) -> OpenWrite {
        OpenWrite::begin(
            self.service.db.shared(),
            crate::database::Deadline::from_now(Some(self.cancel.clone())),
        )
    }

    #[cfg(feature = "postgres")]
    pub(crate) async fn commit(&self, open: OpenWrite) -> Result<()> {
        open.commit().await.inspect(|()| self.counters.commit())
    }

    /// Runs statements in the open write, or else as one transaction, and reports on each.
    #[cfg(feature = "postgres")]
    pub(crate) async fn execute_each(
        &self,
        statements: Vec<(String, crate::Params)>,
        open: Option<&mut OpenWrite>,
    ) -> Result<Vec<crate::Executed>> {
        let write = Write::of_sql(self, statements)?;
        if let Some(open) = open {
            return open.run(move |transaction| write.run(transaction)).await;
        }
        let done =
            self.service.db.shared().write_async(write.traits(), move |transaction| write.run(transaction));
        Ok(done.await.inspect(|_| self.counters.commit())?.value)
    }

    fn done(
        &self,
        id: Option<&str>,
        has_write_id: bool,
        outcome: Result<Committed<Answer>>,
    ) -> Result<String> {
        if let (true, Ok(_), Some(write_ids)) = (has_write_id, &outcome, &self.service.local.write_ids) {
            write_ids.note_commit();
        }
        let done = outcome.and_then(|Committed { value, version }| Ok((value?, version)));
        let (value, version) = done.map_err(|error| self.principal.may_see(error))?;
        self.counters.commit();
        self.service.rules.device.iter().for_each(|device| device.wake());
        Ok(encode::message("done", id, &format!(r#","version":{version}{value}"#), false))
    }

    /// An answer goes into the mailbox, in order with the updates.
    fn reply(&self, id: Option<&str>, answer: Result<Option<String>>) {
        let text = answer.unwrap_or_else(|error| Some(encode::error(id, &error)));
        if let Some(text) = text {
            self.subscriber.mailbox.push(Item::Reply(text.into()));
        }
    }
}
