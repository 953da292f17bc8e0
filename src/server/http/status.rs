//! Health, and the listing of subscriptions.

use axum::extract::{Extension, Path, RawQuery};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::caller::Caller;
use super::response::{Failure, json};
use crate::protocol::encode;
use crate::{Error, ErrorCode, Listing, Result, Status, SubscriptionHandle, SubscriptionManager};

const MAX_PAGE: u64 = 10_000;
const MAX_SEARCH: usize = 1000;

/// On a server of many files, the server's own health is public, and a tenant's takes a token for that tenant.
pub(super) async fn health(Extension(caller): Extension<Caller>) -> Result<Response, Failure> {
    if caller.tenant.is_some() {
        caller.principal.require_token()?;
    }
    let (service, server) = (caller.admit(None).await?, caller.server);
    let (db, pool) = (&service.db, server.tenants.pool.as_ref().filter(|_| caller.tenant.is_none()));
    let is_unwritable = pool.map_or_else(|| db.write_fault().is_some(), crate::Pool::has_write_fault);
    let (status, word) = match db.fault() {
        _ if server.streams.is_closing() => (StatusCode::SERVICE_UNAVAILABLE, "closing"),
        Some(fault) if fault.code() == ErrorCode::NotFound => (StatusCode::SERVICE_UNAVAILABLE, "waiting"),
        Some(fault) if fault.code() == ErrorCode::Busy => (StatusCode::SERVICE_UNAVAILABLE, "incomplete"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "unreadable"),
        None if is_unwritable => (StatusCode::SERVICE_UNAVAILABLE, "unwritable"),
        None => (StatusCode::OK, "ok"),
    };
    let mut body = json!({ "status": word });
    if db.is_replica() {
        let position = db.replica_position();
        let moved =
            position.as_ref().map(|position| humantime::format_rfc3339_millis(position.moved).to_string());
        body["replica"] = json!({ "position": position.map(|position| position.txid), "moved": moved });
    }
    Ok((status, json(body.to_string())).into_response())
}

pub(super) async fn list(
    Extension(caller): Extension<Caller>,
    RawQuery(query): RawQuery,
) -> Result<Response, Failure> {
    let service = caller.admit_admin("status").await?;
    let manager = service.db.manager();
    let (listing, in_full) = read_listing(&query.unwrap_or_default())?;
    let body = service.blocking(move || {
        let page = manager.list(&listing);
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
            "search" if text.len() > MAX_SEARCH => return Err(wrong(&format!("at most {MAX_SEARCH} bytes"))),
            "search" => listing.search = Some(text),
            "parameters" => listing.parameters = text.parse().map_err(|_| wrong("true or false"))?,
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

/// The path's other parameter is the tenant.
#[derive(serde::Deserialize)]
pub(super) struct Which {
    id: String,
}

fn find(manager: &SubscriptionManager, Which { id }: &Which) -> Result<SubscriptionHandle> {
    let found = id.parse::<u64>().ok().and_then(|id| manager.get(id.into()));
    found.ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no such subscription"))
}

pub(super) async fn one(
    Extension(caller): Extension<Caller>,
    Path(which): Path<Which>,
) -> Result<Response, Failure> {
    let service = caller.admit_admin("status").await?;
    let manager = service.db.manager();
    let info = service.blocking(move || find(&manager, &which)?.info()).await?;
    Ok(json(encode::subscription(&info, true).to_string()))
}

pub(super) async fn end(
    Extension(caller): Extension<Caller>,
    Path(which): Path<Which>,
) -> Result<StatusCode, Failure> {
    let service = caller.admit_admin("status").await?;
    let manager = service.db.manager();
    service.blocking(move || Ok(manager.unsubscribe(find(&manager, &which)?.id()))).await?;
    Ok(StatusCode::NO_CONTENT)
}
