//! Where and how to connect.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, http};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::wire::Message;
use crate::{Error, ErrorCode, Result};

/// The waits before connecting again double from the first to the last.
pub(super) const FIRST_DELAY: Duration = Duration::from_millis(100);
pub(super) const LAST_DELAY: Duration = Duration::from_secs(30);
/// After this much silence the server is pinged, and after as much again it is given up.
pub(super) const SILENCE: Duration = Duration::from_secs(20);
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The waits between the tries to fetch a token.
const TOKEN_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(200)];

pub(super) type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
pub(super) type TokenSource =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Result<String>> + Send>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) urls: Vec<String>,
    pub(super) token: Option<TokenSource>,
    /// The address to try first.
    pub(super) next: usize,
}

impl Dialer {
    /// Tries each address once, starting after the one last used.
    pub(super) async fn dial(&mut self) -> Result<Socket> {
        let mut outcome = Err(Error::bad_request("there is no address to connect to"));
        for _ in 0..self.urls.len() {
            let token = self.fetch_token().await?;
            let url = &self.urls[self.next % self.urls.len()];
            self.next += 1;
            outcome = tokio::time::timeout(CONNECT_TIME, open(url, token))
                .await
                .unwrap_or_else(|_| Err(unreachable(url, &"it does not answer")));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn fetch_token(&self) -> Result<Option<String>> {
        let Some(fetch) = &self.token else { return Ok(None) };
        let once = async || {
            let silent = |_| Err(Error::new(ErrorCode::Closed, "cannot fetch the token: there is no answer"));
            tokio::time::timeout(CONNECT_TIME, fetch()).await.unwrap_or_else(silent).map(Some)
        };
        for pause in TOKEN_PAUSES {
            match once().await {
                Ok(token) => return Ok(token),
                Err(_) => tokio::time::sleep(pause).await,
            }
        }
        once().await
    }
}

/// After a server's restart, its clients do not all come back at once.
pub(super) fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub(super) fn broken(why: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::Closed, format!("the connection broke: {why}"))
}

pub(super) fn request_to(url: &str) -> Result<http::Request<()>> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let scheme = if ["https", "wss"].contains(&scheme.to_ascii_lowercase().as_str()) { "wss" } else { "ws" };
    let address = format!(
        "{scheme}://{}/v1/ws?compress=deflate",
        rest.trim_end_matches('/').trim_end_matches("/v1/ws")
    );
    address.into_client_request().map_err(|_| Error::bad_request(format!("{url} is not a URL")))
}

async fn open(url: &str, token: Option<String>) -> Result<Socket> {
    let mut request = request_to(url)?;
    if let Some(token) = token {
        let header = http::HeaderValue::try_from(format!("Bearer {token}"));
        request.headers_mut().insert(
            http::header::AUTHORIZATION,
            header.map_err(|_| Error::bad_request("the token cannot be sent in a header"))?,
        );
    }
    if request.uri().scheme_str() == Some("wss") {
        // It fails if the application has chosen a provider, which is then used.
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    }
    let config =
        WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(None).max_frame_size(None);
    match tokio_tungstenite::connect_async_with_config(request, Some(config), true).await {
        Ok((socket, _)) => Ok(socket),
        Err(tungstenite::Error::Http(response)) => {
            let refusal = response.body().as_deref().and_then(|body| Message::parse(body).ok()?.error());
            Err(refusal.unwrap_or_else(|| match response.status() {
                http::StatusCode::UNAUTHORIZED => {
                    Error::new(ErrorCode::Unauthorized, "the token is missing or wrong")
                }
                status => unreachable(url, &status),
            }))
        }
        Err(error) => Err(unreachable(url, &error)),
    }
}

fn unreachable(url: &str, why: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::Closed, format!("cannot connect to {url}: {why}"))
}
