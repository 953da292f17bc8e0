//! What every request has to pass: its `Host`, its `Origin`, and authentication.
//!
//! A web page can send requests to a local port. The `Origin` check stops it reading the answers,
//! and the `Host` check stops it posing as the same origin by pointing its own name at that port.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::caller::Caller;
use super::response::Failure;
use crate::server::auth::move_token_to_header;
use crate::server::context::Context;
use crate::{Error, ErrorCode, Result};

pub(super) async fn check(
    State((server, is_public)): State<(Arc<Context>, bool)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let origin = match check_names(&server, &parts) {
        Ok(origin) => origin,
        Err(error) => return Failure(error).into_response(),
    };
    let mut response = if parts.method == Method::OPTIONS && origin.is_some() {
        let allowed = [
            (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
            (
                header::ACCESS_CONTROL_ALLOW_HEADERS,
                "authorization, content-type, idempotency-key, last-event-id",
            ),
            (header::ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else {
        match caller(server, &mut parts, is_public).await {
            Ok(caller) => {
                // The query string can hold a token and parameter values.
                tracing::debug!(method = %parts.method, path = parts.uri.path(), "request");
                parts.extensions.insert(caller);
                next.run(Request::from_parts(parts, body)).await
            }
            Err(error) => Failure(error).into_response(),
        }
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

async fn caller(server: Arc<Context>, request: &mut Parts, is_public: bool) -> Result<Caller> {
    server.watch_keys();
    move_token_to_header(request);
    let principal =
        server.access.judge(request, server.tenants.rules().grants().as_deref(), is_public).await?;
    let tenant = tenant_of(&server, request).await;
    server.access.withdrawals.check(&principal, tenant.as_deref())?;
    Ok(Caller { server, principal, tenant })
}

/// A name that cannot be read becomes one that no tenant has. An application's own router may have a parameter of this name too, further out.
async fn tenant_of(server: &Context, request: &mut Parts) -> Option<String> {
    let is_under_tenant = server.tenants.pool.is_some() && request.uri.path().starts_with("/t/");
    is_under_tenant.then_some(())?;
    let params = RawPathParams::from_request_parts(request, &()).await.ok();
    let name = params.iter().flatten().filter(|(name, _)| *name == "tenant").last();
    Some(name.map_or("", |(_, value)| value).into())
}

/// Returns the origin, if it is a foreign one that is allowed.
fn check_names(server: &Arc<Context>, request: &Parts) -> Result<Option<HeaderValue>> {
    let is_listed = |list: &[String], name: &str| {
        list.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(name))
    };
    let host =
        request.headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    let host = host.or_else(|| request.uri.authority().cloned()).filter(|host| {
        let name = host.host();
        let is_local =
            name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        !host.as_str().contains('@')
            && (is_local || is_listed(&server.hosts, name) || is_listed(&server.hosts, host.as_str()))
    });
    let host =
        host.ok_or_else(|| Error::new(ErrorCode::Forbidden, "this Host is not allowed: see --allow-host"))?;
    let Some(origin) = request.headers.get(header::ORIGIN) else { return Ok(None) };
    let text = origin.to_str().unwrap_or_default();
    if is_listed(&server.origins, text) {
        Ok(Some(origin.clone()))
    } else if text
        .split_once("://")
        .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host.as_str()))
    {
        Ok(None)
    } else {
        let is_known = |twin: &String| is_listed(&server.origins, twin) || *twin == format!("http://{host}");
        let names = ["://localhost", "://127.0.0.1", "://[::1]"];
        let mut twins = names.iter().flat_map(|from| names.map(|to| text.replacen(from, to, 1)));
        let Some(twin) = twins.find(is_known) else {
            return Err(Error::new(ErrorCode::Forbidden, "this Origin is not allowed: see --allow-origin"));
        };
        let why = format!(
            "this Origin is not allowed, though {twin} is: localhost and 127.0.0.1 are different origins, so give --allow-origin {text}"
        );
        // A page cannot read the answer.
        tracing::warn!("{why}");
        Err(Error::new(ErrorCode::Forbidden, why))
    }
}
