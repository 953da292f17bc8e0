//! Carries a device's messages to and from its server, and connects again after a break.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::dial::{Dialer, FIRST_DELAY, LAST_DELAY, SILENCE, Socket, TokenSource, broken, jittered};
use super::wire::inflate;
use crate::sync::Device;
use crate::{Error, ErrorCode, Result};

/// How long a write waits after it has failed for a passing reason.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// So many bytes of messages that are waiting share one rebase.
const BATCH_BYTES: usize = 1 << 20;

/// It never ends. A rebase blocks, so this needs a thread of its own.
pub(super) async fn run(device: &Device, url: &str, fetch: Option<TokenSource>) {
    let (mut delay, mut logins) = (FIRST_DELAY, device.token.subscribe());
    loop {
        let given = logins.borrow_and_update().clone();
        let given = given.map(|token| -> TokenSource {
            Arc::new(move || Box::pin(std::future::ready(Ok(token.clone()))))
        });
        // No server takes a device without a token.
        let Some(token) = given.or(fetch.clone()) else {
            _ = logins.changed().await;
            continue;
        };
        let dialer = Dialer { urls: vec![url.into()], token: Some(token), next: 0 };
        let (why, is_login) = tokio::select! {
            Err(error) = connect(device, dialer) => (error, false),
            _ = logins.changed() => (Error::new(ErrorCode::Closed, "the device connects with its new token"), true),
        };
        if why.code() != ErrorCode::Closed && device.status().reason.as_ref() != Some(&why) {
            tracing::warn!(%why, "the device cannot sync, and goes on trying");
        }
        delay = if device.disconnected(why) || is_login { FIRST_DELAY } else { (delay * 2).min(LAST_DELAY) };
        if !is_login {
            _ = tokio::time::timeout(jittered(delay), logins.changed()).await;
        }
    }
}

async fn connect(device: &Device, mut dialer: Dialer) -> Result<std::convert::Infallible> {
    let socket: Socket = dialer.dial().await?;
    device.connected()?;
    // Reading goes on while writing waits, or both ends could block.
    let ((mut sink, mut frames), (queue, mut queued)) =
        (socket.split(), mpsc::unbounded_channel::<Vec<Frame>>());
    let write = async {
        while let Some(batch) = queued.recv().await {
            sink.send_all(&mut futures_util::stream::iter(batch).map(Ok))
                .await
                .map_err(|error| broken(&error))?;
        }
        Err(Error::closed("device"))
    };
    let read = async {
        let (mut deadline, mut was_pinged, mut retry_at) = (Instant::now() + SILENCE, false, None);
        loop {
            let outgoing: Vec<Frame> = device.outgoing()?.into_iter().map(Frame::text).collect();
            if !outgoing.is_empty() {
                _ = queue.send(outgoing);
                // They leave before the next rebase.
                tokio::task::yield_now().await;
            }
            retry_at = retry_at.or_else(|| device.is_holding().then(|| Instant::now() + RETRY_DELAY));
            let frame = tokio::select! {
                () = device.woken.notified() => continue,
                () = sleep_until(retry_at.unwrap_or(deadline)), if retry_at.is_some() => {
                    retry_at = None;
                    device.retry();
                    continue;
                }
                frame = timeout_at(deadline, frames.next()) => frame,
            };
            match (std::mem::replace(&mut was_pinged, frame.is_err()), frame) {
                (true, Err(_)) => return Err(broken(&"the server is silent")),
                (false, Err(_)) => _ = queue.send(vec![Frame::Ping(Default::default())]),
                (_, Ok(first)) => receive(
                    device,
                    [first].into_iter().chain(std::iter::from_fn(|| frames.next().now_or_never())),
                )?,
            }
            deadline = Instant::now() + SILENCE;
        }
    };
    tokio::select! {
        outcome = write => outcome,
        outcome = read => outcome,
    }
}

/// What has come before the end of the connection still counts, and may say why it has ended.
fn receive(
    device: &Device,
    frames: impl Iterator<Item = Option<tokio_tungstenite::tungstenite::Result<Frame>>>,
) -> Result<()> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    for frame in frames {
        let message = match frame {
            Some(Ok(Frame::Text(text))) => text.as_str().into(),
            Some(Ok(Frame::Binary(deflated))) => inflate(&deflated)?,
            Some(Err(error)) => return device.receive(&messages).and(Err(broken(&error))),
            None | Some(Ok(Frame::Close(_))) => {
                return device.receive(&messages).and(Err(broken(&"the server closed it")));
            }
            Some(Ok(_)) => continue,
        };
        bytes += String::len(&message);
        messages.push(message);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    device.receive(&messages)
}
