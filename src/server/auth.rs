//! From a request to a principal: by the application's hook, the full-access token, or a JWT.

use std::pin::Pin;
use std::time::{Duration, SystemTime};

use axum::extract::Query;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Map, Value as Json};
use subtle::ConstantTimeEq;

use super::Principal;
use crate::protocol::json::read_value;
use crate::{Error, ErrorCode, Result};

type Hook = Box<dyn Fn(Parts) -> Pin<Box<dyn Future<Output = Result<Principal>> + Send>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Access {
    pub(super) is_open: bool,
    pub(super) token: Option<String>,
    pub(super) jwt: Option<Jwt>,
    pub(super) hook: Option<Hook>,
}

fn unauthorized(why: &str) -> Error {
    Error::new(ErrorCode::Unauthorized, why)
}

impl Access {
    pub(super) fn needs_token(&self) -> bool {
        self.token.is_some() || self.jwt.is_some()
    }

    pub(super) fn admits_anyone(&self) -> bool {
        self.is_open && !self.needs_token() && self.hook.is_none()
    }

    /// `is_public` is for what shows no data: the console's own files, and health.
    pub(super) async fn judge(&self, request: &Parts, is_public: bool) -> Result<Principal> {
        if let Some(hook) = &self.hook {
            return hook(request.clone()).await;
        } else if self.admits_anyone() {
            return Ok(Principal::admin());
        } else if !self.needs_token() {
            return Err(unauthorized("this server has no way to let anyone in"));
        } else if is_public {
            return Ok(Principal::nobody());
        }
        let given = bearer(request).ok_or_else(|| unauthorized("this server needs a token"))?;
        match &self.jwt {
            _ if self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into()) => {
                Ok(Principal::admin())
            }
            Some(jwt) => jwt.verify(&given),
            None => Err(unauthorized("the token is wrong")),
        }
    }
}

/// A browser can set no header on an `EventSource` or a WebSocket, so the URL serves too.
fn bearer(request: &Parts) -> Option<String> {
    let header = request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let in_url = || {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&request.uri).ok()?;
        pairs.into_iter().find(|(name, _)| name == "token" || name == "access_token").map(|(_, token)| token)
    };
    let token = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim().to_owned());
    token.or_else(in_url).filter(|token| !token.is_empty())
}

pub(super) struct Jwt {
    key: DecodingKey,
    validation: Validation,
}

impl Jwt {
    /// `key` is the secret for HS256, and a public key in PEM for the others.
    pub(super) fn new(
        algorithm: &str,
        key: &[u8],
        audience: Option<&str>,
        issuer: Option<&str>,
    ) -> Result<Self, String> {
        let (algorithm, key) = match algorithm.to_ascii_uppercase().as_str() {
            "HS256" if key.len() < 32 => return Err("an HS256 secret needs at least 32 bytes".into()),
            "HS256" if key.starts_with(b"-----BEGIN") => {
                return Err("HS256 takes a secret, and this is a PEM key".into());
            }
            "HS256" => (Algorithm::HS256, DecodingKey::from_secret(key)),
            "RS256" => (Algorithm::RS256, DecodingKey::from_rsa_pem(key)),
            "ES256" => (Algorithm::ES256, DecodingKey::from_ec_pem(key)),
            _ => return Err("the algorithm must be HS256, RS256 or ES256".into()),
        };
        let mut validation = Validation::new(algorithm);
        (validation.leeway, validation.validate_nbf) = (0, true);
        audience.into_iter().for_each(|audience| validation.set_audience(&[audience]));
        issuer.into_iter().for_each(|issuer| validation.set_issuer(&[issuer]));
        validation
            .required_spec_claims
            .extend(audience.map(|_| "aud".into()).into_iter().chain(issuer.map(|_| "iss".into())));
        Ok(Self {
            key: key
                .map_err(|error| format!("the key is not a public key in PEM for {algorithm:?}: {error}"))?,
            validation,
        })
    }

    fn verify(&self, token: &str) -> Result<Principal> {
        let decoded = jsonwebtoken::decode::<Map<String, Json>>(token, &self.key, &self.validation).map_err(
            |error| match error.kind() {
                ErrorKind::ExpiredSignature => unauthorized("the token has expired"),
                ErrorKind::ImmatureSignature => unauthorized("the token is not valid yet"),
                ErrorKind::InvalidAudience => unauthorized("the token is for another audience"),
                ErrorKind::InvalidIssuer => unauthorized("the token is from another issuer"),
                ErrorKind::MissingRequiredClaim(claim) => {
                    unauthorized(&format!("the token has no claim {claim}"))
                }
                _ => unauthorized("the token is wrong"),
            },
        )?;
        let seconds = decoded
            .claims
            .get("exp")
            .and_then(Json::as_f64)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let mut principal = Principal::nobody();
        principal.expires = seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(seconds));
        if principal.expires.is_some_and(|expires| expires <= SystemTime::now()) {
            return Err(unauthorized("the token has expired"));
        }
        Ok(decoded.claims.into_iter().fold(principal, |principal, (name, claim)| {
            // Lists and objects bind as JSON text, for `json_each`.
            let text = claim.to_string();
            let value = if claim.is_object() { None } else { read_value(claim).ok() };
            principal.claim(&name, value.unwrap_or(text.into()))
        }))
    }
}
