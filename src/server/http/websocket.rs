//! The messages over a WebSocket, one per frame.
//!
//! Requests run one at a time on a blocking thread, while this task goes on sending updates and
//! watching for the client to leave. It takes no request while it cannot send, which bounds memory.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Extension, State};
use axum::response::Response;
use futures_util::SinkExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::{Failure, Principal, Server};
use crate::protocol::{Dispatcher, encode};
use crate::server::tickets::Ticket;
use crate::{Error, ErrorCode};

const MISSED_HEARTBEATS: u32 = 4;
/// The requests that are read ahead of the one that runs.
const READ_AHEAD: usize = 64;
const FRAMES_PER_FLUSH: usize = 256;

pub(super) async fn upgrade(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let upgrade = upgrade.map_err(|_| Error::bad_request("this route takes a WebSocket"))?;
    let ticket = server.0.tickets.issue(Dispatcher::new(&server.0.service, principal))?;
    // Up to twice the limit, a request gets its error and the connection goes on.
    let most = server.0.service.db.shared().config.limits.request_bytes.saturating_mul(2);
    let upgrade = upgrade
        .read_buffer_size(2048)
        .write_buffer_size(16 << 10)
        .max_message_size(most)
        .max_frame_size(most);
    Ok(upgrade.on_upgrade(move |socket| {
        Peer { socket, ticket, heartbeat: server.0.heartbeat, running: None }.serve()
    }))
}

struct Peer {
    socket: WebSocket,
    ticket: Ticket,
    heartbeat: Duration,
    running: Option<JoinHandle<()>>,
}

impl Peer {
    async fn serve(mut self) {
        let ended = self.ticket.ended();
        let reason = tokio::select! {
            biased;
            reason = ended => Some(reason),
            reason = self.exchange() => reason,
        };
        if let Some(reason) = reason {
            if let Some(running) = self.running.take() {
                _ = running.await;
            }
            _ = timeout(Duration::from_secs(2), Box::pin(self.say_goodbye(&reason))).await;
        } else {
            self.ticket.dispatcher.interrupt();
            _ = timeout(Duration::from_secs(2), self.socket.close()).await;
        }
    }

    /// Runs until the client is gone, or there is a reason to send it away.
    async fn exchange(&mut self) -> Option<Error> {
        let dispatcher = self.ticket.dispatcher.clone();
        let mut beats = interval_at(Instant::now() + self.heartbeat, self.heartbeat);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut waiting, mut unanswered) = (VecDeque::<Bytes>::new(), 0);
        loop {
            let has_room =
                waiting.len() < READ_AHEAD && waiting.iter().map(Bytes::len).sum::<usize>() < 1 << 20;
            tokio::select! {
                item = poll_fn(|context| dispatcher.subscriber.mailbox.poll(Some(context))) => match item {
                    Some(item) => self.send(Message::text(dispatcher.encode(item))).await?,
                    None => return Some(Error::closed("connection")),
                },
                _ = async { self.running.as_mut()?.await.ok() }, if self.running.is_some() => {
                    self.running = None;
                    self.send_ready().await?;
                }
                frame = self.socket.recv(), if has_room => {
                    unanswered = 0;
                    match frame? {
                        Ok(Message::Text(text)) => waiting.push_back(text.into()),
                        Ok(Message::Binary(bytes)) => waiting.push_back(bytes),
                        Ok(Message::Close(_)) => return None,
                        Ok(_) => {}
                        Err(error) if error.to_string().contains("too long") => return dispatcher.check_size(usize::MAX).err(),
                        Err(_) => return None,
                    }
                }
                _ = beats.tick() => {
                    unanswered += u32::from(has_room);
                    (unanswered <= MISSED_HEARTBEATS).then_some(())?;
                    self.send(Message::Ping(Bytes::new())).await?;
                }
            }
            if self.running.is_none()
                && let Some(request) = waiting.pop_front()
            {
                let dispatcher = dispatcher.clone();
                self.running = Some(tokio::task::spawn_blocking(move || dispatcher.handle(&request)));
            }
        }
    }

    async fn send(&mut self, message: Message) -> Option<()> {
        timeout(self.heartbeat * MISSED_HEARTBEATS, self.socket.feed(message)).await.ok()?.ok()?;
        self.send_ready().await
    }

    /// Sends what the mailbox holds, in as few writes as may be.
    async fn send_ready(&mut self) -> Option<()> {
        let (dispatcher, patience) = (&self.ticket.dispatcher, self.heartbeat * MISSED_HEARTBEATS);
        for _ in 0..FRAMES_PER_FLUSH {
            let Poll::Ready(Some(item)) = dispatcher.subscriber.mailbox.poll(None) else { break };
            timeout(patience, self.socket.feed(Message::text(dispatcher.encode(item)))).await.ok()?.ok()?;
        }
        timeout(patience, self.socket.flush()).await.ok()?.ok()
    }

    async fn say_goodbye(&mut self, reason: &Error) -> Option<()> {
        self.send_ready().await?;
        let code = match reason.code() {
            ErrorCode::Closed => close_code::AWAY,
            ErrorCode::TooLarge => close_code::SIZE,
            _ => close_code::POLICY,
        };
        if code != close_code::AWAY {
            self.socket.feed(Message::text(encode::error(None, reason))).await.ok()?;
        }
        self.socket
            .send(Message::Close(Some(CloseFrame { code, reason: reason.message().into() })))
            .await
            .ok()?;
        // Closing with unread input would reset the connection, and the client might lose the reason.
        while self.socket.recv().await?.is_ok() {}
        None
    }
}
