//! From a request to a principal: by the application's hook, the full-access token, or a JWT.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::extract::Query;
use axum::http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::RwLock;
use subtle::ConstantTimeEq;

use super::Principal;
use super::jwt::Jwt;
use super::streams::withdrawn;
use super::withdrawals::Withdrawals;
use crate::protocol::{Grants, Offer};
use crate::{Error, Result};

/// What a WebSocket offers and is answered with, and what starts a second offer that holds its token in base64url.
pub(super) const SUBPROTOCOL: &str = "livelite";
const TOKEN_SUBPROTOCOL: &str = "livelite.token.";

type Hook = Box<dyn Fn(Parts) -> Pin<Box<dyn Future<Output = Result<Principal>> + Send>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Access {
    pub(super) is_open: bool,
    pub(super) token: Option<String>,
    pub(super) jwt: RwLock<Option<Arc<Jwt>>>,
    pub(super) hook: Option<Hook>,
    /// See [`asks_for_proof`]. It is stored, since a reload replaces the two one after the other, and in between may have neither.
    is_guarded: AtomicBool,
    pub(super) withdrawals: Withdrawals,
}

/// Whether a config has `[jwt]` or `[grants]`.
pub(super) fn asks_for_proof(jwt: Option<&Jwt>, offer: &Offer) -> bool {
    jwt.is_some() || offer.grants.is_some()
}

impl Access {
    pub(super) fn set_guarded(&self, is_guarded: bool) {
        self.is_guarded.store(is_guarded, SeqCst);
    }

    pub(super) fn needs_token(&self) -> bool {
        self.token.is_some() || self.is_guarded.load(SeqCst)
    }

    pub(super) fn is_open_without_config(&self) -> bool {
        self.is_open && self.token.is_none() && self.hook.is_none()
    }

    pub(super) fn admits_anyone(&self) -> bool {
        self.is_open_without_config() && !self.needs_token()
    }

    /// Whether a user's token, which was good when it was shown, still is.
    pub(super) fn confirm(&self, principal: &Principal, tenant: Option<&str>) -> Result<()> {
        let Some(token) = &principal.token else { return Ok(()) };
        let jwt = self.jwt.read().clone().ok_or_else(withdrawn)?;
        self.withdrawals.check(principal, tenant)?;
        if jwt.verify_now(token)?.has_same_rights(principal) { Ok(()) } else { Err(withdrawn()) }
    }

    /// `is_public` is for what shows no data: the console's own files, and health.
    pub(super) async fn judge(
        &self,
        request: &Parts,
        grants: Option<&Grants>,
        is_public: bool,
    ) -> Result<Principal> {
        if let Some(hook) = &self.hook {
            return hook(request.clone()).await;
        } else if self.admits_anyone() {
            return Ok(Principal::admin());
        } else if !self.needs_token() {
            return Err(Error::unauthorized("this server has no way to let anyone in"));
        } else if is_public {
            return Ok(Principal::nobody());
        }
        let Some(given) = bearer(request)? else {
            return grants
                .map(|_| Principal::guest())
                .ok_or_else(|| Error::unauthorized("this server needs a token"));
        };
        let jwt = self.jwt.read().clone();
        if self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into()) {
            Ok(Principal::admin())
        } else if grants.is_some_and(|grants| grants.0.has_signed(&given)) {
            Err(Error::unauthorized("this is a grant, and not a token: send it as the request's grant"))
        } else if let Some(jwt) = jwt {
            jwt.verify(&given).await
        } else {
            Err(Error::unauthorized("the token is wrong"))
        }
    }
}

/// A browser can set no header on a WebSocket, so it offers the token as a subprotocol. This puts that token where a hook expects one.
pub(super) fn move_token_to_header(request: &mut Parts) {
    let header = subprotocols(&request.headers)
        .find_map(|offered| URL_SAFE_NO_PAD.decode(offered.strip_prefix(TOKEN_SUBPROTOCOL)?).ok())
        .and_then(|token| HeaderValue::from_bytes(&[b"Bearer ", token.as_slice()].concat()).ok());
    // A browser adds a site's Basic credentials by itself.
    request.headers.extend(header.map(|header| (AUTHORIZATION, header)));
}

pub(super) fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// Proxies log addresses. So a token may stand in one only for an `EventSource`, which has no other way.
fn bearer(request: &Parts) -> Result<Option<String>> {
    let header = request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    if let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return Ok(Some(token.trim().to_owned()).filter(|token| !token.is_empty()));
    }
    let pairs =
        Query::<Vec<(String, String)>>::try_from_uri(&request.uri).map(|pairs| pairs.0).unwrap_or_default();
    let is_token = |(name, token): &(String, String)| {
        ["token", "access_token"].contains(&name.as_str()) && !token.is_empty()
    };
    let is_stream = request.method == Method::GET
        && ["/v1/subscribe", "/v1/changes"].iter().any(|route| request.uri.path().ends_with(route));
    match pairs.into_iter().find(is_token) {
        Some(_) if !is_stream => Err(Error::unauthorized(
            "only an EventSource may have its token in the address: send the header Authorization, or a WebSocket's subprotocol",
        )),
        pair => Ok(pair.map(|(_, token)| token)),
    }
}
