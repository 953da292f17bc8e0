//! Health, and the listing of subscriptions.

use std::sync::Arc;

use axum::extract::{Extension, Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::response::{Failure, json};
use crate::protocol::{Principal, encode};
use crate::server::context::{Context, blocking};
use crate::{Error, ErrorCode, Listing, Result, Status, SubscriptionHandle};

const MAX_PAGE: u64 = 10_000;

pub(super) async fn health(State(server): State<Arc<Context>>) -> Response {
    let db = &server.service.db;
    let (status, word) = match db.fault() {
        _ if server.tickets.is_closing() => (StatusCode::SERVICE_UNAVAILABLE, "closing"),
        Some(fault) if fault.code() == ErrorCode::NotFound => (StatusCode::SERVICE_UNAVAILABLE, "waiting"),
        Some(fault) if fault.code() == ErrorCode::Busy => (StatusCode::SERVICE_UNAVAILABLE, "incomplete"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "unreadable"),
        None => (StatusCode::OK, "ok"),
    };
    let mut body = json!({ "status": word });
    if db.is_replica() {
        let position = db.replica_position();
        let moved =
            position.as_ref().map(|position| humantime::format_rfc3339_millis(position.moved).to_string());
        body["replica"] = json!({ "position": position.map(|position| position.txid), "moved": moved });
    }
    (status, json(body.to_string())).into_response()
}

pub(super) async fn list(
    State(server): State<Arc<Context>>,
    Extension(principal): Extension<Principal>,
    RawQuery(query): RawQuery,
) -> Result<Response, Failure> {
    principal.require_admin("status")?;
    let (listing, in_full) = read_listing(&query.unwrap_or_default())?;
    let body = blocking(move || {
        let page = server.service.db.manager().list(&listing);
        let subscriptions: Vec<_> =
            page.subscriptions.iter().map(|info| encode::subscription(info, in_full)).collect();
        Ok(json!({ "subscriptions": subscriptions, "next": page.next.map(|id| id.to_string()) }).to_string())
    });
    Ok(json(body.await?))
}

fn read_listing(query: &str) -> Result<(Listing, bool)> {
    let pairs = format!("/?{query}")
        .parse()
        .ok()
        .and_then(|uri| axum::extract::Query::<Vec<(String, String)>>::try_from_uri(&uri).ok());
    let (mut listing, mut in_full) = (Listing::default(), false);
    for (name, text) in pairs.ok_or_else(|| Error::bad_request("the URL's query cannot be read"))?.0 {
        let wrong = |expected: &str| Error::bad_request(format!("{name} must be {expected}"));
        let number = || text.parse::<u64>().map_err(|_| wrong("a whole number"));
        match name.as_str() {
            _ if text.is_empty() => {}
            "limit" if number()? == 0 => return Err(wrong("at least 1")),
            "limit" => listing.limit = number()?.min(MAX_PAGE) as usize,
            "start_after" => listing.start_after = Some(number()?.into()),
            "connection" => listing.connection = Some(number()?.into()),
            "table" => listing.table = Some(text),
            "status" => {
                let mut known = [Status::Live, Status::Paused, Status::Lagging, Status::Stalled].into_iter();
                listing.status = Some(
                    known
                        .find(|status| status.as_str().eq_ignore_ascii_case(&text))
                        .ok_or_else(|| wrong("live, paused, lagging or stalled"))?,
                );
            }
            "detail" if !["full", "summary"].contains(&text.as_str()) => {
                return Err(wrong("summary or full"));
            }
            "detail" => in_full = text == "full",
            _ => {}
        }
    }
    Ok((listing, in_full))
}

fn find(server: &Arc<Context>, principal: &Principal, id: &str) -> Result<SubscriptionHandle> {
    principal.require_admin("status")?;
    let found = id.parse::<u64>().ok().and_then(|id| server.service.db.manager().get(id.into()));
    found.ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no such subscription"))
}

pub(super) async fn one(
    State(server): State<Arc<Context>>,
    Extension(principal): Extension<Principal>,
    Path(id): Path<String>,
) -> Result<Response, Failure> {
    let info = blocking(move || find(&server, &principal, &id)?.info()).await?;
    Ok(json(encode::subscription(&info, true).to_string()))
}

pub(super) async fn end(
    State(server): State<Arc<Context>>,
    Extension(principal): Extension<Principal>,
    Path(id): Path<String>,
) -> Result<StatusCode, Failure> {
    blocking(move || Ok(server.service.db.manager().unsubscribe(find(&server, &principal, &id)?.id())))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
