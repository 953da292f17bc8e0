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

use super::dial::{Dialer, Socket};
use super::live::{Held, Live};
use super::once::{Attempt, Memory, unknown};
use super::wire::{self, Message};
use crate::{Change, ChangeFilter, Error, ErrorCode, Result};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LAST_DELAY: Duration = Duration::from_secs(30);
/// After this much silence the server is pinged, and after as much again it is given up.
const SILENCE: Duration = Duration::from_secs(20);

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

/// What has become of the first connection.
pub(super) enum Start {
    Open(Box<Socket>),
    Failed(Error),
    /// It is made at the first request. Without `retry`, requests fail for as long as it does.
    Later {
        retry: bool,
    },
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
    pub(super) fn start(dialer: Dialer, start: Start) -> Arc<Self> {
        let first = match &start {
            Start::Failed(error) => ConnectionState::Reconnecting(error.clone()),
            _ => ConnectionState::Open,
        };
        let ((commands, inbox), (state, watcher)) = (mpsc::unbounded_channel(), watch::channel(first));
        let (requests, lives, feeds, outbox, greeting, group) = Default::default();
        tokio::spawn(
            Task {
                inbox,
                state,
                requests,
                lives,
                feeds,
                outbox,
                greeting,
                group,
                largest: (0, 0),
                is_closed: false,
            }
            .run(dialer, start),
        );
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

struct Feed {
    what: ChangeFilter,
    changes: mpsc::Sender<Result<Change>>,
    /// Whether the server has confirmed it. From then on, `what.after` is set if it can be resumed.
    has_begun: bool,
}

/// The server's answer to the `hello` that opens each connection.
#[derive(Clone, Copy, Default)]
enum Greeting {
    #[default]
    Awaited,
    Heard(Option<Memory>),
}

struct Task {
    inbox: mpsc::UnboundedReceiver<Command>,
    state: watch::Sender<ConnectionState>,
    requests: BTreeMap<u64, Request>,
    lives: BTreeMap<u64, Live>,
    feeds: BTreeMap<u64, Feed>,
    /// What is yet to be sent, by id. An id that is no longer known is to be unsubscribed.
    outbox: VecDeque<u64>,
    greeting: Greeting,
    /// Updates that wait for the last of their group.
    group: Vec<(u64, Message)>,
    /// The size and id of the largest request that has had no answer.
    largest: (usize, u64),
    is_closed: bool,
}

fn broken(why: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::Closed, format!("the connection broke: {why}"))
}

impl Task {
    async fn run(mut self, mut dialer: Dialer, start: Start) {
        let (mut socket, mut delay, mut requests_wait) = match start {
            Start::Open(socket) => (Some(*socket), Duration::ZERO, true),
            Start::Failed(_) => (None, FIRST_DELAY, true),
            Start::Later { retry } => {
                let first = self.inbox.recv().await;
                self.take(first);
                (None, Duration::ZERO, retry)
            }
        };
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
                        tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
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
        (self.largest, self.greeting) = ((0, 0), Greeting::Awaited);
        self.outbox =
            self.requests.keys().chain(self.lives.keys()).chain(self.feeds.keys()).copied().collect();
        self.outbox.make_contiguous().sort_unstable();
    }

    /// A write waits for the greeting, and so do the requests behind it.
    fn next_to_send(&mut self) -> Option<u64> {
        let is_write = self
            .requests
            .get(self.outbox.front()?)
            .is_some_and(|request| matches!(request.kind, "execute" | "migrate"));
        if is_write && matches!(self.greeting, Greeting::Awaited) { None } else { self.outbox.pop_front() }
    }

    fn requests(&mut self, id: u64) -> Vec<String> {
        let (kind, fields) = if let Some(mut request) = self.requests.remove(&id) {
            let more = match (request.kind, self.greeting) {
                _ if request.answer.is_closed() => return Vec::new(),
                ("execute" | "migrate", Greeting::Heard(memory)) => {
                    request.attempt.next(memory, request.fields.len())
                }
                _ => Ok(String::new()),
            };
            let sent = match more {
                Ok(more) => (request.kind, request.fields.clone() + &more),
                Err(error) => {
                    _ = request.answer.send(Err(error));
                    return Vec::new();
                }
            };
            self.requests.insert(id, request);
            sent
        } else if let Some(live) = self.lives.get_mut(&id) {
            return live.requests(id);
        } else if let Some(Feed { what, .. }) = self.feeds.get(&id) {
            ("changes", format!(r#","tables":{},"after":{}"#, json!(what.tables), json!(what.after)))
        } else {
            ("unsubscribe", String::new())
        };
        vec![wire::request(kind, id, &fields)]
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
                    for request in self.requests(id) {
                        self.largest = self.largest.max((request.len(), id));
                        _ = queue.send(Frame::text(request));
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
            self.greeting = Greeting::Heard(Memory::of(&message));
            return Ok(());
        }
        // An error without an id cannot be matched to its request, which would wait for ever.
        let Some(id) = message.id.as_ref().and_then(|id| id.parse().ok()) else {
            let Some(error) = message.error() else { return Ok(()) };
            if error.code() == ErrorCode::TooLarge {
                self.deliver(self.largest.1, message)?;
            }
            return Err(error);
        };
        self.deliver(id, message)
    }

    fn deliver(&mut self, id: u64, message: Message) -> Result<()> {
        if id == self.largest.1 {
            self.largest.0 = 0;
        }
        if let Some(request) = self.requests.remove(&id) {
            _ = request.answer.send(message.error().map_or(Ok(message), Err));
        } else if self.feeds.contains_key(&id) {
            self.hear(id, message);
        } else if message.is_final {
            if let Some((live, error)) = self.lives.remove(&id).zip(message.error()) {
                live.end(error);
            }
        } else if message.kind == "hello" {
            if let Some(live) = self.lives.get_mut(&id) {
                live.marker_arrived();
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
                if message.seq.is_none() {
                    tracing::warn!(
                        "the change feed misses other processes' writes to tables that are not tracked: run `livelite track`"
                    );
                }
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
