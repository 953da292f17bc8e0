//! The HTTP routes.

mod events;
mod guard;
mod metrics;
mod status;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Extension, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use futures_util::StreamExt;

use super::{Principal, Server, blocking, console};
use crate::protocol::{Dispatcher, Fields, encode};
use crate::{Error, ErrorCode};

const BODY_TIME: Duration = Duration::from_secs(60);

pub(super) fn router<S: Clone + Send + Sync + 'static>(server: Server) -> Router<S> {
    let once = |kind| post(move |server, principal, body| answer(kind, server, principal, body));
    let guard = |is_public| middleware::from_fn_with_state((server.clone(), is_public), guard::check);
    let public = console::router().route("/healthz", get(status::health)).layer(guard(true));
    Router::new()
        .route("/v1/subscribe", get(events::subscribe).post(events::subscribe))
        .route("/v1/changes", get(events::changes))
        .route("/v1/ws", get(websocket::upgrade))
        .route("/v1/execute", once("execute"))
        .route("/v1/query", once("query"))
        .route("/v1/explain", once("explain"))
        .route("/v1/subscriptions", get(status::list))
        .route("/v1/subscriptions/{id}", get(status::one).delete(status::end))
        .route(
            "/v1/{*other}",
            axum::routing::any(async || Failure(Error::new(ErrorCode::NotFound, "there is no such route"))),
        )
        .route("/metrics", get(metrics::show))
        .method_not_allowed_fallback(async || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                Failure(Error::bad_request("this route does not take that method")),
            )
        })
        .layer(guard(false))
        .merge(public)
        .with_state(server)
}

/// An error as a response.
struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code() {
            ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorCode::Forbidden => StatusCode::FORBIDDEN,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::TooLarge | ErrorCode::ResultTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::RateLimited | ErrorCode::ConnectionLimit => StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::GlobalLimit
            | ErrorCode::Busy
            | ErrorCode::Timeout
            | ErrorCode::Closed
            | ErrorCode::Internal => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, json(encode::error(None, &self.0))).into_response()
    }
}

fn json(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text + "\n").into_response()
}

async fn read_fields(dispatcher: &Dispatcher, body: Body) -> Result<Fields, Error> {
    let read = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Error::bad_request("the body was cut off"))?;
            if let Err(error) = dispatcher.check_size(bytes.len() + chunk.len()) {
                // Many clients read no answer until they have sent all.
                _ = tokio::time::timeout(Duration::from_secs(2), chunks.for_each(async |_| ())).await;
                return Err(error);
            }
            bytes.extend_from_slice(&chunk);
        }
        Fields::parse(&bytes)
    };
    tokio::time::timeout(BODY_TIME, read)
        .await
        .unwrap_or_else(|_| Err(Error::bad_request("the body came too slowly")))
}

async fn answer(
    kind: &'static str,
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    body: Body,
) -> Result<Response, Failure> {
    /// The handler is dropped when its client leaves.
    struct Interrupt(Arc<Dispatcher>);
    impl Drop for Interrupt {
        fn drop(&mut self) {
            self.0.interrupt();
        }
    }
    let dispatcher = Arc::new(Dispatcher::new(&server.0.service, principal));
    let mut fields = read_fields(&dispatcher, body).await?;
    let (id, _interrupt) = (fields.text("id")?, Interrupt(dispatcher.clone()));
    Ok(json(blocking(move || dispatcher.answer(kind, id.as_deref(), fields)).await?.unwrap_or_default()))
}
