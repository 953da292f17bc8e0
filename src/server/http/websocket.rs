//! The messages over a WebSocket, one per frame.
//!
//! Writes are queued from here. Other requests run one at a time on a blocking thread, while this task goes on sending updates and
//! watching for the client to leave. No request starts while the mailbox is congested, which bounds memory.
//! Messages go to the socket past tungstenite, which would copy each and keep a buffer as large as the largest.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, Request};
use axum::http::HeaderValue;
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::response::Response;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use super::caller::Caller;
use super::guest::Guest;
use super::response::Failure;
use crate::delivery::Item;
use crate::protocol::{Dispatcher, Outgoing, encode};
use crate::server::auth::{SUBPROTOCOL, subprotocols};
use crate::server::stall::MISSED_HEARTBEATS;
use crate::server::streams::OpenStream;
use crate::{Error, ErrorCode};

const FAREWELL_TIME: Duration = Duration::from_secs(2);
/// A shorter message is not worth compressing.
const COMPRESSED_BYTES: usize = 64 << 10;
/// A browser can send no ping frame. This message is answered out of turn, even while a long write runs.
const PING: &[u8] = br#"{"type":"ping"}"#;

pub(super) async fn upgrade(
    Extension(caller): Extension<Caller>,
    mut request: Request,
) -> Result<Response, Failure> {
    let response = create_response_with_body(&request, Body::empty).ok();
    let (mut response, upgrade) = response
        .zip(request.extensions_mut().remove::<OnUpgrade>())
        .ok_or_else(|| Error::bad_request("this route takes a WebSocket"))?;
    if subprotocols(request.headers()).any(|offered| offered == SUBPROTOCOL) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
    }
    let compresses =
        request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "compress=deflate"));
    let (service, heartbeat) = (caller.admit(None).await?, caller.server.heartbeat);
    let stream = caller.server.open_stream(Dispatcher::new(&service, caller.principal.clone()))?;
    let guest = Guest::waiting_at(&service, caller);
    // Up to twice the limit, a request gets its error and the connection goes on.
    let most = Some(service.db.shared().config.limits.request_bytes.saturating_mul(2));
    let config =
        WebSocketConfig::default().read_buffer_size(2048).max_message_size(most).max_frame_size(most);
    // Only control frames go through this buffer. When it is full, each pong takes the place of the one before.
    let config = config.write_buffer_size(0).max_write_buffer_size(4096);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrade.await else { return };
        let socket =
            WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Server, Some(config)).await;
        Peer { socket, stream, heartbeat, compresses, guest, running: None, is_mid_frame: false }
            .serve()
            .await;
    });
    Ok(response)
}

struct Peer {
    socket: WebSocketStream<TokioIo<Upgraded>>,
    stream: OpenStream,
    heartbeat: Duration,
    compresses: bool,
    guest: Option<Box<Guest>>,
    running: Option<BoxFuture<'static, Result<(), Error>>>,
    /// Nothing more can be said after a frame that was cut short.
    is_mid_frame: bool,
}

/// Why an exchange is over: the client is gone, or there is a reason to send it away.
type End = Option<Error>;

impl Peer {
    async fn serve(mut self) {
        let reason = loop {
            let ended = self.stream.ended();
            let outcome = tokio::select! {
                biased;
                reason = ended => Err(Some(reason)),
                outcome = self.exchange() => outcome,
            };
            if let Err(reason) = if outcome.is_ok() { Box::pin(self.admit_guest()).await } else { outcome } {
                break reason;
            }
        };
        self.stream.dispatcher.inbox.close();
        if reason.is_none() {
            self.stream.dispatcher.interrupt();
        } else {
            self.finish_requests().await;
        }
        match reason {
            _ if self.is_mid_frame => {}
            Some(reason) => _ = timeout(FAREWELL_TIME, Box::pin(self.say_goodbye(&reason))).await,
            None => _ = timeout(FAREWELL_TIME, SinkExt::close(&mut self.socket)).await,
        }
    }

    /// Answers what a guest has asked before its grant, and moves the guest to the tenant's file.
    async fn admit_guest(&mut self) -> Result<(), End> {
        let before = self.stream.dispatcher.clone();
        loop {
            self.finish_requests().await;
            while let Poll::Ready(Some(item)) = before.subscriber.mailbox.poll(None) {
                self.send(item).await.ok_or(None)?;
            }
            if before.inbox.is_empty() {
                break;
            }
            self.start_work();
        }
        let (request, admitted) = self.guest.as_mut().ok_or(None)?.admit().await?;
        if let Some(dispatcher) = admitted {
            self.guest = None;
            self.stream.replace(dispatcher);
        }
        self.stream.dispatcher.inbox.push(request);
        self.start_work();
        Ok(())
    }

    fn start_work(&mut self) {
        if self.running.is_none() && self.stream.dispatcher.attend() {
            let (dispatcher, service) =
                (self.stream.dispatcher.clone(), self.stream.dispatcher.service.clone());
            let work = move || {
                dispatcher.work_off();
                Ok(())
            };
            self.running = Some(async move { service.blocking(work).await }.boxed());
        }
    }

    /// Waits for the requests that have started, so that their answers can be sent.
    async fn finish_requests(&mut self) {
        if let Some(running) = self.running.take() {
            _ = running.await;
        }
        if self.stream.dispatcher.inbox.writes() > 0 {
            let dispatcher = self.stream.dispatcher.clone();
            _ = tokio::task::spawn_blocking(move || dispatcher.finish_writes()).await;
        }
    }

    /// Returns `Ok` when a guest has shown its grant.
    async fn exchange(&mut self) -> Result<(), End> {
        let dispatcher = self.stream.dispatcher.clone();
        let mut beats = interval_at(Instant::now() + self.heartbeat, self.heartbeat);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut unanswered = 0;
        loop {
            let has_room = dispatcher.inbox.has_room();
            tokio::select! {
                item = poll_fn(|context| dispatcher.subscriber.mailbox.poll(Some(context))) => {
                    self.send(item.ok_or_else(|| Error::closed("connection"))?).await.ok_or(None)?;
                }
                _ = async { self.running.as_mut()?.await.ok() }, if self.running.is_some() => self.running = None,
                frame = self.socket.next(), if has_room => {
                    unanswered = 0;
                    self.receive(frame)?;
                    while dispatcher.inbox.has_room() && !self.is_granted() && let Some(frame) = self.socket.next().now_or_never() {
                        self.receive(frame)?;
                    }
                }
                _ = beats.tick() => {
                    unanswered += u32::from(has_room);
                    let ping = timeout(self.send_timeout(), self.socket.send(Message::Ping(Bytes::new()))).await;
                    (unanswered <= MISSED_HEARTBEATS && matches!(ping, Ok(Ok(())))).then_some(()).ok_or(None)?;
                }
            }
            if self.is_granted() {
                return Ok(());
            }
            self.start_work();
        }
    }

    fn is_granted(&self) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.is_granted())
    }

    fn send_timeout(&self) -> Duration {
        self.heartbeat.saturating_mul(MISSED_HEARTBEATS)
    }

    fn receive(&mut self, frame: Option<tungstenite::Result<Message>>) -> Result<(), End> {
        let dispatcher = &self.stream.dispatcher;
        match frame.ok_or(None)? {
            Ok(Message::Text(text)) if text.as_bytes() == PING => {
                let mailbox = &dispatcher.subscriber.mailbox;
                if !mailbox.is_congested() {
                    mailbox.push(Item::Reply(encode::message("pong", None, "", false).into()));
                }
            }
            Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                let request: Vec<u8> = message.into_data().into();
                let request = match &mut self.guest {
                    Some(guest) => guest.inspect(request),
                    None => Some(request),
                };
                if let Some(request) = request {
                    dispatcher.inbox.push(request);
                }
            }
            Err(tungstenite::Error::Capacity(_)) => {
                return Err(dispatcher.service.check_size(usize::MAX).err());
            }
            Ok(Message::Close(_)) | Err(_) => return Err(None),
            Ok(_) => {}
        }
        Ok(())
    }

    /// Sends `first`, and as much more of the mailbox as is worth one system call.
    async fn send(&mut self, first: Item) -> Option<()> {
        let (dispatcher, mut outgoing, mut next) =
            (&self.stream.dispatcher, Outgoing::default(), Some(first));
        let mut shared = Vec::new();
        while let Some(item) = next.take() {
            let header = |kind| FrameHeader { opcode: OpCode::Data(kind), ..FrameHeader::default() };
            match dispatcher.encode_apart(item).await {
                Some(message) if self.compresses && message.len() >= COMPRESSED_BYTES => {
                    // The message lives until it has been sent, so that other clients find its snapshot.
                    let (parts, message) =
                        tokio::task::spawn_blocking(|| (message.deflated(), message)).await.ok()?;
                    header(Data::Binary)
                        .format(parts.iter().map(|part| part.len() as u64).sum(), &mut outgoing.open)
                        .ok()?;
                    parts.into_iter().for_each(|part| outgoing.add_part(part));
                    shared.push(message);
                }
                Some(message) => {
                    header(Data::Text).format(message.len() as u64, &mut outgoing.open).ok()?;
                    outgoing.add(message);
                }
                None => {}
            }
            if !outgoing.is_full()
                && let Poll::Ready(item) = dispatcher.subscriber.mailbox.poll(None)
            {
                next = item;
            }
        }
        // Half a pong may be waiting.
        let send_timeout = self.send_timeout();
        timeout(send_timeout, self.socket.flush()).await.ok()?.ok()?;
        self.is_mid_frame = true;
        for mut piece in outgoing.into_pieces() {
            while !piece.is_empty() {
                let written = timeout(send_timeout, self.socket.get_mut().write_buf(&mut piece)).await;
                written.ok()?.ok().filter(|&bytes| bytes > 0)?;
            }
        }
        self.is_mid_frame = false;
        timeout(send_timeout, self.socket.get_mut().flush()).await.ok()?.ok()
    }

    async fn say_goodbye(&mut self, reason: &Error) -> Option<()> {
        while let Poll::Ready(Some(item)) = self.stream.dispatcher.subscriber.mailbox.poll(None) {
            self.send(item).await?;
        }
        let code = match reason.code() {
            ErrorCode::Closed => CloseCode::Away,
            ErrorCode::TooLarge => CloseCode::Size,
            _ => CloseCode::Policy,
        };
        if code != CloseCode::Away {
            self.socket.feed(Message::text(encode::error(None, reason))).await.ok()?;
        }
        self.socket
            .send(Message::Close(Some(CloseFrame { code, reason: reason.message().into() })))
            .await
            .ok()?;
        // Closing with unread input would reset the connection, and the client might lose the reason.
        while self.socket.next().await?.is_ok() {}
        None
    }
}
