//! Where a request's SQL comes from, and whether the principal may run it.

use std::sync::Arc;

use serde_json::Value as Json;
use web_time::Instant;

use super::each::Each;
use super::named::Named;
use super::request::read_params;
use super::{Fields, Principal, Service};
use crate::{Error, ErrorCode, Params, Result};

/// As the client gave it, parameters included.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Sql(String, Json),
    Name(String, Json),
    Grant(String),
}

/// What an origin stands for under the present config.
pub(super) struct Statement {
    pub(super) sql: String,
    pub(super) params: Params,
    pub(super) named: Option<Arc<Named>>,
    pub(super) expires: Option<Instant>,
    /// In place of `params`, for a write that runs many times.
    pub(super) each: Option<Box<Each>>,
}

impl Statement {
    pub(super) fn plain(sql: String, params: Params) -> Self {
        Self { sql, params, named: None, expires: None, each: None }
    }
}

fn fixed_params() -> Error {
    Error::new(ErrorCode::Forbidden, "a grant's parameters cannot be set")
}

impl Origin {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let params = fields.params();
        match (fields.text("sql")?, fields.text("name")?, fields.text("grant")?) {
            (Some(sql), None, None) => Ok(Self::Sql(sql, params)),
            (None, Some(name), None) => Ok(Self::Name(name, params)),
            (None, None, Some(grant)) if read_params(params) == Ok(Params::default()) => {
                Ok(Self::Grant(grant))
            }
            (None, None, Some(_)) => Err(fixed_params()),
            (None, None, None) => Err(Error::bad_request("the request needs sql, name or grant")),
            _ => Err(Error::bad_request("a request has only one of sql, name and grant")),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        if let Self::Name(name, _) = self { Some(name) } else { None }
    }

    pub(super) fn with_params(&self, params: Json) -> Result<Self> {
        self.name().map(|name| Self::Name(name.into(), params)).ok_or_else(fixed_params)
    }

    /// A write that runs once for each entry.
    pub(super) fn resolve_each(
        self,
        service: &Service,
        principal: &Principal,
        each: Each,
    ) -> Result<Statement> {
        let statement = match self {
            Self::Name(name, Json::Null) => {
                let named = service.named(&name, true)?;
                let statement = Statement::plain(named.definition.sql.clone(), Params::default());
                Statement { named: Some(named), ..statement }
            }
            Self::Sql(_, Json::Null) | Self::Grant(_) => self.resolve(service, principal, true)?,
            _ => return Err(Error::bad_request("a request has only one of params and each")),
        };
        Ok(Statement { each: Some(each.into()), ..statement })
    }

    pub(super) fn resolve(
        self,
        service: &Service,
        principal: &Principal,
        is_write: bool,
    ) -> Result<Statement> {
        let plain = |sql: &str, params| Statement::plain(sql.into(), params);
        match self {
            Self::Sql(sql, params) => {
                principal.require_admin("sending SQL")?;
                Ok(Statement::plain(sql, read_params(params)?))
            }
            Self::Name(name, params) => {
                principal.require_token()?;
                let named = service.named(&name, is_write)?;
                let statement = plain(&named.definition.sql, named.bind(params, principal)?);
                Ok(Statement { named: Some(named), ..statement })
            }
            Self::Grant(_) if is_write => Err(Error::new(ErrorCode::Forbidden, "a grant can only read")),
            Self::Grant(token) => {
                let grants = service
                    .rules
                    .grants()
                    .ok_or_else(|| Error::unauthorized("this server takes no grants"))?;
                let grant = grants.verify(&token, principal, &service.local.scope)?;
                Ok(Statement {
                    expires: Instant::now().checked_add(grant.time_left),
                    ..plain(&grant.sql, grant.params)
                })
            }
        }
    }
}
