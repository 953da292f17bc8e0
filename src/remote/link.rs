//! The task behind one connection. It keeps a replica for each distinct subscription, and after a
//! break it connects again and resumes each by its hash.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::dial::{Dialer, FIRST_DELAY, LAST_DELAY, SILENCE, Socket, broken, jittered};
use super::live::{Held, Live};
use super::once::{Attempt, Greeting, unknown};
use super::wire::{self, Message};
use crate::{Change, ChangeFilter, Error, ErrorCode, Result};

/// A longer request waits until the server has named its limit.
const SHORT_REQUEST: usize = 4096;

/// Whether a [`Client`](super::Client) is connected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionState {
    /// It is.
    Open,
    /// It is trying to connect again, after this error. The rows held may be out of date.
    Reconnecting(Error),
    /// It was closed.
    Closed,
}

/// A subscription's id and rows, and how many share it.
type Sharing = (u64, watch::Receiver<Held>, usize);

pub(super) enum Command {
    Ask(u64, &'static str, String, oneshot::Sender<Result<Message>>),
    Subscribe(u64, String, watch::Sender<Held>),
    /// With the subscription's new fields, and those of the `rebind` request.
    Rebind(u64, String, String, watch::Sender<Held>),
    Listen(u64, ChangeFilter, mpsc::Sender<Result<Change>>),
    Leave(u64),
    Close,
}

#[derive(Debug)]
pub(super) struct Link {
    commands: mpsc::UnboundedSender<Command>,
    last_id: AtomicU64,
    pub(super) state: watch::Receiver<ConnectionState>,
    /// The distinct subscriptions, by their fields.
    pub(super) shared: parking_lot::Mutex<ahash::HashMap<String, Sharing>>,
}

impl Link {
    /// Without a `socket`, the first connection is made at the first request, and requests fail for as long as that fails.
    pub(super) fn start(dialer: Dialer, socket: Option<Socket>) -> Arc<Self> {
        let ((commands, inbox), (state, watcher)) =
            (mpsc::unbounded_channel(), watch::channel(ConnectionState::Open));
        let (requests, lives, feeds, outbox, greeting, user, group) = Default::default();
        let task =
            Task { inbox, state, requests, lives, feeds, outbox, greeting, user, group, is_closed: false };
        tokio::spawn(task.run(dialer, socket));
        Arc::new(Self { commands, last_id: AtomicU64::new(0), state: watcher, shared: Default::default() })
    }

    pub(super) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed)
    }

    pub(super) fn send(&self, command: Command) -> Result<()> {
        self.commands.send(command).map_err(|_| Error::closed("client"))
    }

    pub(super) async fn ask(&self, kind: &'static str, fields: String) -> Result<Message> {
        let (answer, answered) = oneshot::channel();
        self.send(Command::Ask(self.new_id(), kind, fields, answer))?;
        answered.await.map_err(|_| Error::closed("client"))?
    }
}

struct Request {
    kind: &'static str,
    fields: String,
    answer: oneshot::Sender<Result<Message>>,
    /// It matters only for a write.
    attempt: Attempt,
}

impl Request {
    fn is_write(&self) -> bool {
        matches!(self.kind, "execute" | "migrate")
    }
}

struct Feed {
    what: ChangeFilter,
    changes: mpsc::Sender<Result<Change>>,
    /// Whether the server has confirmed it. From then on, `what.after` is set if it can be resumed.
    has_begun: bool,
}

struct Task {
    inbox: mpsc::UnboundedReceiver<Command>,
    state: watch::Sender<ConnectionState>,
    requests: BTreeMap<u64, Request>,
    lives: BTreeMap<u64, Live>,
    feeds: BTreeMap<u64, Feed>,
    /// What is yet to be sent, by id. An id that is no longer known is to be unsubscribed.
    outbox: VecDeque<u64>,
    greeting: Option<Greeting>,
    /// Whom the last greeting has named, and whose the waiting writes are.
    user: Option<Option<String>>,
    /// Updates that wait for the last of their group.
    group: Vec<(u64, Message)>,
    is_closed: bool,
}

impl Task {
    async fn run(mut self, mut dialer: Dialer, mut socket: Option<Socket>) {
        let (mut delay, mut requests_wait) = (Duration::ZERO, false);
        if socket.is_none() {
            let first = self.inbox.recv().await;
            self.take(first);
        }
        while !self.is_closed {
            let error = match socket.take() {
                Some(mut socket) => {
                    self.state.send_replace(ConnectionState::Open);
                    let Err(error) = self.converse(&mut socket).await else {
                        _ = tokio::time::timeout(Duration::from_secs(1), socket.close(None)).await;
                        break;
                    };
                    (delay, requests_wait) = (FIRST_DELAY, true);
                    error
                }
                None => match self
                    .meanwhile(async {
                        tokio::time::sleep(jittered(delay)).await;
                        dialer.dial().await
                    })
                    .await
                {
                    Ok(opened) => {
                        socket = Some(opened);
                        continue;
                    }
                    Err(error) => {
                        delay = (delay * 2).clamp(FIRST_DELAY, LAST_DELAY);
                        error
                    }
                },
            };
            if !requests_wait {
                std::mem::take(&mut self.requests)
                    .into_values()
                    .for_each(|request| _ = request.answer.send(Err(error.clone())));
            }
            self.after_break();
            self.state.send_replace(ConnectionState::Reconnecting(error));
        }
        self.after_break();
        self.state.send_replace(ConnectionState::Closed);
    }

    /// Goes on taking commands while waiting for `work`.
    async fn meanwhile<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        while !self.is_closed {
            tokio::select! {
                outcome = &mut work => return outcome,
                command = self.inbox.recv() => self.take(command),
            }
        }
        Err(Error::closed("client"))
    }

    fn take(&mut self, command: Option<Command>) {
        let id = match command.unwrap_or(Command::Close) {
            Command::Ask(id, kind, fields, answer) => {
                self.requests.insert(id, Request { kind, fields, answer, attempt: Attempt::Unsent });
                id
            }
            Command::Subscribe(id, fields, held) => {
                self.lives.insert(id, Live::new(fields, held));
                id
            }
            Command::Rebind(id, fields, request, held) => {
                let live = match self.lives.remove(&id) {
                    Some(live) => live.rebound(fields, request, held),
                    None => Live::new(fields, held),
                };
                self.lives.insert(id, live);
                id
            }
            Command::Listen(id, what, changes) => {
                self.feeds.insert(id, Feed { what, changes, has_begun: false });
                id
            }
            Command::Leave(id) => {
                self.lives.remove(&id);
                self.feeds.remove(&id);
                id
            }
            Command::Close => {
                self.is_closed = true;
                return;
            }
        };
        self.outbox.push_back(id);
    }

    fn after_break(&mut self) {
        for (id, request) in std::mem::take(&mut self.requests) {
            match request.attempt {
                Attempt::Blind => _ = request.answer.send(Err(unknown())),
                Attempt::Remembered { .. } if self.is_closed => _ = request.answer.send(Err(unknown())),
                _ if request.answer.is_closed() => {}
                _ => {
                    self.requests.insert(id, request);
                }
            }
        }
        let lost = Error::new(
            ErrorCode::HistoryLost,
            "the connection broke, and not all of the feed's tables are tracked",
        );
        self.feeds.retain(|_, feed| {
            let can_resume = !feed.has_begun || feed.what.after.is_some();
            if !can_resume {
                _ = feed.changes.try_send(Err(lost.clone()));
            }
            can_resume
        });
        self.lives.values_mut().for_each(Live::interrupt);
        self.group.clear();
        self.greeting = None;
        self.outbox =
            self.requests.keys().chain(self.lives.keys()).chain(self.feeds.keys()).copied().collect();
        self.outbox.make_contiguous().sort_unstable();
    }

    /// A write or a long request waits for the greeting, and so do the requests behind it.
    fn next_to_send(&mut self) -> Option<u64> {
        let id = self.outbox.front()?;
        let waits = self
            .requests
            .get(id)
            .is_some_and(|request| request.is_write() || request.fields.len() > SHORT_REQUEST)
            || self.lives.get(id).is_some_and(|live| live.request_size() > SHORT_REQUEST);
        if waits && self.greeting.is_none() { None } else { self.outbox.pop_front() }
    }

    /// What is due under an id.
    fn request(&mut self, id: u64) -> Result<Option<String>> {
        let (kind, fields) = if let Some(request) = self.requests.get_mut(&id) {
            let more = match &self.greeting {
                _ if request.answer.is_closed() => return Err(Error::closed("request")),
                Some(greeting) if request.is_write() => request.attempt.next(greeting.memory)?,
                _ => String::new(),
            };
            (request.kind, request.fields.clone() + &more)
        } else if let Some(live) = self.lives.get_mut(&id) {
            let Some(request) = live.next_request() else { return Ok(None) };
            request
        } else if let Some(Feed { what, .. }) = self.feeds.get(&id) {
            ("changes", format!(r#","tables":{},"after":{}"#, json!(what.tables), json!(what.after)))
        } else {
            ("unsubscribe", String::new())
        };
        match self.greeting.as_ref().map(|greeting| greeting.request_bytes) {
            // The server might close the connection, each time.
            Some(most) if fields.len() > most => {
                Err(Error::new(ErrorCode::TooLarge, format!("the request is larger than {most} bytes")))
            }
            _ => Ok(Some(wire::request(kind, id, &fields))),
        }
    }

    /// Ends the request or the subscription with this id.
    fn fail(&mut self, id: u64, error: Error) {
        if let Some(request) = self.requests.remove(&id) {
            _ = request.answer.send(Err(error));
        } else if let Some(live) = self.lives.get(&id) {
            live.end(error);
            self.take(Some(Command::Leave(id)));
        }
    }

    fn greet(&mut self, greeting: Greeting) {
        if self.user.replace(greeting.user.clone()).is_some_and(|before| before != greeting.user) {
            let writes = self.requests.iter().filter(|(_, request)| request.is_write());
            let failures: Vec<_> = writes.map(|(id, write)| (*id, write.attempt.disowned())).collect();
            failures.into_iter().for_each(|(id, error)| self.fail(id, error));
        }
        self.greeting = Some(greeting);
    }

    /// Returns `Ok` when the client is closed. Reading goes on while writing waits, or both ends could block.
    async fn converse(&mut self, socket: &mut Socket) -> Result<()> {
        let (mut sink, mut frames) = socket.split();
        let (queue, mut queued) = mpsc::unbounded_channel();
        _ = queue.send(Frame::text(r#"{"type":"hello","id":"greeting"}"#));
        let write = async {
            while let Some(frame) = queued.recv().await {
                sink.send(frame).await.map_err(|error| broken(&error))?;
            }
            Ok(())
        };
        let read = async {
            let (mut deadline, mut was_pinged) = (Instant::now() + SILENCE, false);
            while !self.is_closed {
                while let Some(id) = self.next_to_send() {
                    match self.request(id) {
                        Ok(Some(request)) => _ = queue.send(Frame::text(request)),
                        Ok(None) => {}
                        Err(error) => self.fail(id, error),
                    }
                }
                tokio::select! {
                    command = self.inbox.recv() => self.take(command),
                    frame = timeout_at(deadline, frames.next()) => {
                        deadline = Instant::now() + SILENCE;
                        match (std::mem::replace(&mut was_pinged, frame.is_err()), frame) {
                            (true, Err(_)) => return Err(broken(&"the server is silent")),
                            (false, Err(_)) => _ = queue.send(Frame::Ping(Default::default())),
                            (_, Ok(Some(Ok(Frame::Text(text))))) => self.receive(Message::parse(text.as_bytes())?)?,
                            (_, Ok(Some(Ok(Frame::Binary(bytes))))) => self.receive(Message::parse(wire::inflate(&bytes)?.as_bytes())?)?,
                            (_, Ok(Some(Err(error)))) => return Err(broken(&error)),
                            (_, Ok(None | Some(Ok(Frame::Close(_))))) => return Err(broken(&"the server closed it")),
                            _ => {}
                        }
                    }
                }
            }
            Ok(())
        };
        tokio::select! {
            outcome = write => outcome,
            outcome = read => outcome,
        }
    }

    fn receive(&mut self, message: Message) -> Result<()> {
        if message.id.as_deref() == Some("greeting") {
            self.greet(Greeting::of(message));
            return Ok(());
        }
        // An error without an id cannot be matched to its request, which would wait for ever.
        let Some(id) = message.id.as_ref().and_then(|id| id.parse().ok()) else {
            return message.error().map_or(Ok(()), Err);
        };
        if let Some(request) = self.requests.remove(&id) {
            _ = request.answer.send(message.error().map_or(Ok(message), Err));
        } else if self.feeds.contains_key(&id) {
            self.hear(id, message);
        } else if message.is_final {
            if let Some((live, error)) = self.lives.remove(&id).zip(message.error()) {
                live.end(error);
            }
        } else if message.kind != "unsubscribed" {
            let is_last = !message.more;
            self.group.push((id, message));
            if is_last {
                std::mem::take(&mut self.group)
                    .into_iter()
                    .try_for_each(|(id, message)| self.apply(id, message))?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, id: u64, message: Message) -> Result<()> {
        if let Some(live) = self.lives.get_mut(&id)
            && !live.apply(message)?
        {
            self.take(Some(Command::Leave(id)));
        }
        Ok(())
    }

    fn hear(&mut self, id: u64, message: Message) {
        let Some(feed) = self.feeds.get_mut(&id) else { return };
        let change = match message.error() {
            None if message.kind == "listening" => {
                return (feed.has_begun, feed.what.after) = (true, feed.what.after.or(message.seq));
            }
            None if message.kind != "change" => return,
            // The last place is kept for the error.
            None if feed.changes.capacity() <= 1 => Err(Error::new(
                ErrorCode::HistoryLost,
                "changes were missed: the listener has fallen too far behind",
            )),
            None => message.into_change(),
            Some(error) => Err(error),
        };
        let seq = change.as_ref().ok().map(|change| change.seq);
        feed.what.after = feed.what.after.and(seq);
        if feed.changes.try_send(change).is_err() || seq.is_none() {
            self.take(Some(Command::Leave(id)));
        }
    }
}
