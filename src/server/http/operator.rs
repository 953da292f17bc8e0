//! What an operator does to connections and tenants.

use std::time::Duration;

use axum::extract::{Extension, Path, Query};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::response::{Failure, json};
use crate::{Error, ErrorCode};

/// How long closing a file waits for clients that do not read.
const CLOSING_TIME: Duration = Duration::from_secs(12);

/// Under a tenant's path, it closes only the connections to that tenant.
pub(super) async fn disconnect(Extension(caller): Extension<Caller>, uri: Uri) -> Result<Response, Failure> {
    #[derive(Deserialize)]
    struct Whose {
        sub: String,
    }
    caller.principal.require_admin("closing connections")?;
    let Query(Whose { sub }) =
        Query::try_from_uri(&uri).map_err(|_| Error::bad_request("say whose connections, as ?sub=…"))?;
    let closed = caller.server.withdraw(&sub, caller.tenant.as_deref());
    Ok(json(json!({ "closed": closed }).to_string()))
}

pub(super) async fn list_tenants(
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Failure> {
    #[derive(Deserialize)]
    struct Which {
        #[serde(default)]
        all: bool,
    }
    caller.principal.require_admin("the list of tenants")?;
    let Query(Which { all }) =
        Query::try_from_uri(&uri).map_err(|_| Error::bad_request("all must be true or false"))?;
    let tenants = &caller.server.tenants;
    let pool = tenants.pool.clone();
    let listed = tenants.home.blocking(move || {
        let open: Vec<String> = pool.iter().flat_map(crate::Pool::open_tenants).collect();
        let names = if all { pool.iter().flat_map(crate::Pool::all_tenants).collect() } else { open.clone() };
        let entry = |name: &String| json!({ "name": name, "open": open.binary_search(name).is_ok() });
        Ok(json!({ "tenants": names.iter().map(entry).collect::<Vec<_>>() }).to_string())
    });
    Ok(json(listed.await?))
}

/// Answers the writes in hand, sends the tenant's clients away, and closes its file.
pub(super) async fn close_tenant(
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<StatusCode, Failure> {
    caller.principal.require_admin("closing a tenant")?;
    let (reason, server) =
        (Error::new(ErrorCode::Closed, "the tenant's file is being closed"), caller.server);
    let leaving = server.streams.send_away(&reason, |dispatcher| dispatcher.service.tenant() == Some(&name));
    _ = tokio::time::timeout(CLOSING_TIME, leaving).await;
    let pool = server.tenants.pool.clone();
    server.tenants.home.blocking(move || Ok(pool.map(|pool| pool.close(&name)))).await?;
    Ok(StatusCode::NO_CONTENT)
}
