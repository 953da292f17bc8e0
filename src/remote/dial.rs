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
use super::{Client, Link};
use crate::{Error, ErrorCode, Result};

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(super) type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
type TokenSource = Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Result<String>> + Send>> + Send + Sync>;

/// Sets a [`Client`] up.
///
/// ```
/// let builder = livelite::remote::Client::builder(["https://replica-1.example", "https://replica-2.example"])
///     .write_url("https://primary.example")
///     .token_from(|| async { Ok("a fresh token".to_owned()) });
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    urls: Vec<String>,
    write_url: Option<String>,
    token: Option<TokenSource>,
    /// The address to try first.
    next: usize,
}

impl ClientBuilder {
    pub(super) fn new(urls: Vec<String>) -> Self {
        Self { urls, write_url: None, token: None, next: 0 }
    }

    /// Sends writes to another server than reads. It is connected to at the first write.
    pub fn write_url(self, url: impl Into<String>) -> Self {
        Self { write_url: Some(url.into()), ..self }
    }

    /// Sends this bearer token.
    pub fn token(self, token: impl Into<String>) -> Self {
        let token = token.into();
        self.token_from(move || std::future::ready(Ok(token.clone())))
    }

    /// Fetches a fresh token for each attempt to connect.
    pub fn token_from<F: Future<Output = Result<String>> + Send + 'static>(
        self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { token: Some(Arc::new(move || Box::pin(fetch()))), ..self }
    }

    /// Connects.
    ///
    /// # Errors
    /// If none of the addresses takes the connection.
    pub async fn connect(mut self) -> Result<Client> {
        let socket = self.dial().await?;
        let writes = self
            .write_url
            .take()
            .map(|url| Link::start(Self { urls: vec![url], next: 0, ..self.clone() }, None));
        let reads = Link::start(self, Some(socket));
        Ok(Client { writes: writes.unwrap_or_else(|| reads.clone()), reads })
    }

    /// Tries each address once, starting after the one last used.
    pub(super) async fn dial(&mut self) -> Result<Socket> {
        let mut outcome = Err(Error::bad_request("there is no address to connect to"));
        for _ in 0..self.urls.len() {
            let url = &self.urls[self.next % self.urls.len()];
            self.next += 1;
            outcome = tokio::time::timeout(CONNECT_TIME, self.open(url))
                .await
                .unwrap_or_else(|_| Err(unreachable(url, &"it does not answer")));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn open(&self, url: &str) -> Result<Socket> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let scheme =
            if ["https", "wss"].contains(&scheme.to_ascii_lowercase().as_str()) { "wss" } else { "ws" };
        let address = format!("{scheme}://{}/v1/ws", rest.trim_end_matches('/').trim_end_matches("/v1/ws"));
        let mut request =
            address.into_client_request().map_err(|_| Error::bad_request(format!("{url} is not a URL")))?;
        if let Some(fetch) = &self.token {
            let header = http::HeaderValue::try_from(format!("Bearer {}", fetch().await?));
            request.headers_mut().insert(
                http::header::AUTHORIZATION,
                header.map_err(|_| Error::bad_request("the token cannot be sent in a header"))?,
            );
        }
        if scheme == "wss" {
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
}

fn unreachable(url: &str, why: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::Closed, format!("cannot connect to {url}: {why}"))
}

impl std::fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("urls", &self.urls)
            .field("write_url", &self.write_url)
            .finish_non_exhaustive()
    }
}
