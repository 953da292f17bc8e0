//! The HTTP routes.

mod caller;
mod events;
mod guard;
mod guest;
mod metrics;
mod operator;
mod requests;
mod response;
mod status;
mod websocket;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::{MethodRouter, any, delete, get, post};
use axum::{Router, middleware};
use response::Failure;

use super::console;
use super::context::Context;
use crate::{Error, ErrorCode};

/// Where a file's routes stand on a server of many.
const TENANT: &str = "/t/{tenant}";

pub(super) fn router<S: Clone + Send + Sync + 'static>(server: Arc<Context>) -> Router<S> {
    let guard = |is_public| middleware::from_fn_with_state((server.clone(), is_public), guard::check);
    let public = console::router("").route("/healthz", get(status::health));
    let (guarded, public) = match server.tenants.pool {
        None => (file_routes(""), public),
        Some(_) => (file_routes(TENANT).merge(pool_routes()), public.merge(console::router(TENANT))),
    };
    let wrong_method = async || {
        (StatusCode::METHOD_NOT_ALLOWED, Failure(Error::bad_request("this route does not take that method")))
    };
    guarded
        .method_not_allowed_fallback(wrong_method)
        .layer(guard(false))
        .merge(public.layer(guard(true)))
        .with_state(server)
}

fn file_routes(prefix: &str) -> Router<Arc<Context>> {
    let once = |kind| post(move |caller, headers, body| requests::answer(kind, caller, headers, body));
    let stream = |kind| move |caller, request| events::open(kind, caller, request);
    let routes = [
        ("/v1/subscribe", get(stream("subscribe")).post(stream("subscribe"))),
        ("/v1/changes", get(stream("changes"))),
        ("/v1/ws", get(websocket::upgrade)),
        ("/v1/execute", once("execute")),
        ("/v1/migrate", once("migrate")),
        ("/v1/query", once("query")),
        ("/v1/explain", once("explain")),
        ("/v1/subscriptions", get(status::list)),
        ("/v1/subscriptions/{id}", get(status::one).delete(status::end)),
        ("/v1/connections", delete(operator::disconnect)),
        ("/v1/{*other}", not_found("there is no such route")),
        ("/metrics", get(metrics::show)),
    ];
    routes
        .into_iter()
        .fold(Router::new(), |router, (path, route)| router.route(&format!("{prefix}{path}"), route))
}

fn pool_routes() -> Router<Arc<Context>> {
    Router::new()
        .route(&format!("{TENANT}/healthz"), get(status::health))
        .route("/v1/tenants", get(operator::list_tenants))
        .route("/v1/tenants/{name}", delete(operator::close_tenant))
        .route("/v1/connections", delete(operator::disconnect))
        .route(
            "/v1/{*other}",
            not_found("this server has a file for each tenant, whose routes stand under /t/NAME"),
        )
        .route("/metrics", get(metrics::show))
}

fn not_found(why: &'static str) -> MethodRouter<Arc<Context>> {
    any(async move || Failure(Error::new(ErrorCode::NotFound, why)))
}
