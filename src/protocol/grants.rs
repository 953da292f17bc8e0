//! Grants: queries that the application's back end has signed, as JWTs.

use serde::Deserialize;
use serde_json::Value as Json;
use web_time::{Duration, SystemTime};

use super::Principal;
use super::json::read_value;
use super::request::read_params;
use crate::{Error, ErrorCode, Params, Result};

pub(crate) struct Grants(pub(crate) Box<dyn Signer>);

/// Whoever knows the secret.
pub(crate) trait Signer: Send + Sync {
    /// Whether the token was signed as a grant, however long ago.
    fn has_signed(&self, token: &str) -> bool;
    /// The claims of a grant that is signed, and in force.
    fn open(&self, token: &str) -> Result<Claims>;
}

pub(crate) fn grant_expired() -> Error {
    Error::unauthorized("the grant has expired")
}

/// A user's token has no `sql`, which keeps the two apart even under one secret.
#[derive(Deserialize)]
pub(crate) struct Claims {
    sql: String,
    #[serde(default)]
    params: Json,
    exp: f64,
    sub: Option<Json>,
    tenant: Option<Json>,
}

/// Which grants a database answers to.
#[derive(Debug, Default)]
pub(crate) enum Scope {
    /// It is its server's only file.
    #[default]
    All,
    Tenant(String),
    /// It stands in for a tenant's file until a guest has shown a grant for that.
    NoTenant,
}

pub(super) struct Grant {
    pub(super) sql: String,
    pub(super) params: Params,
    pub(super) time_left: Duration,
}

/// The time of an `exp` claim, unless it is too far off for the clock.
pub(crate) fn expiry_of(seconds: f64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

impl Grants {
    pub(crate) fn admits(&self, token: &str, holder: &Principal, tenant: &str) -> bool {
        self.verify(token, holder, &Scope::Tenant(tenant.into())).is_ok()
    }

    pub(super) fn verify(&self, token: &str, holder: &Principal, scope: &Scope) -> Result<Grant> {
        let claims = self.0.open(token)?;
        let time_left = match expiry_of(claims.exp) {
            Some(time) => time.duration_since(SystemTime::now()).map_err(|_| grant_expired())?,
            None => Duration::MAX,
        };
        if let Some(subject) = claims.sub {
            holder.require_token()?;
            let subject = read_value(subject).ok().map(|subject| subject.to_string());
            if subject.is_none() || subject != holder.subject {
                return Err(Error::new(ErrorCode::Forbidden, "the grant is for another user"));
            }
        }
        match (scope, claims.tenant) {
            (Scope::All, _) => {}
            (Scope::Tenant(name), Some(Json::String(named))) if *name == named => {}
            (_, None) => return Err(Error::new(ErrorCode::Forbidden, "the grant has no claim tenant")),
            _ => return Err(Error::new(ErrorCode::Forbidden, "the grant is for another tenant")),
        }
        Ok(Grant { sql: claims.sql, params: read_params(claims.params)?, time_left })
    }
}

/// The secret stays out.
impl std::fmt::Debug for Grants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grants").finish_non_exhaustive()
    }
}
