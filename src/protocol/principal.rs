//! Who is asking.

use std::sync::Arc;

use web_time::SystemTime;

use crate::{Error, ErrorCode, Result, Value};

/// What starts the name of a parameter that the server binds.
pub(super) const CLAIM: &str = "jwt_";
/// `SQLITE_CONSTRAINT_TRIGGER`: the message of a `RAISE` is the application's own word to its users.
const RAISED: i32 = rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER;

/// Who is behind a request, as an authentication hook has found.
///
/// ```
/// use livelite::server::Principal;
///
/// // Named queries see these as :jwt_sub and :jwt_team.
/// let user = Principal::user("ada").claim("team", 7);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Principal {
    pub(crate) is_admin: bool,
    /// It has shown no token, and so has only what its grants give.
    pub(crate) is_guest: bool,
    pub(crate) subject: Option<String>,
    pub(crate) expires: Option<SystemTime>,
    /// The JWT that it has shown, to be checked again when the keys change.
    pub(crate) token: Option<Arc<str>>,
    /// When that token says that it was issued.
    pub(crate) issued: Option<SystemTime>,
    pub(super) claims: Vec<(String, Value)>,
    tenants: Vec<String>,
}

impl Principal {
    /// Someone with full access: any SQL, the feed, status and metrics.
    pub fn admin() -> Self {
        Self { is_admin: true, ..Self::nobody() }
    }

    /// An end user, who has named queries and writes only. `subject` binds as `:jwt_sub`.
    pub fn user(subject: impl Into<String>) -> Self {
        Self::nobody().claim("sub", subject.into())
    }

    pub(crate) fn nobody() -> Self {
        Self {
            is_admin: false,
            is_guest: false,
            subject: None,
            expires: None,
            token: None,
            issued: None,
            claims: Vec::new(),
            tenants: Vec::new(),
        }
    }

    pub(crate) fn guest() -> Self {
        Self { is_guest: true, ..Self::nobody() }
    }

    /// Binds `:jwt_<name>` in named queries and writes. The claim `sub` also names the principal
    /// for [`Server::disconnect`](crate::server::Server::disconnect).
    pub fn claim(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if name == "sub" {
            self.subject = Some(value.to_string());
        }
        self.claims.insert(0, (format!("{CLAIM}{name}"), value));
        self
    }

    /// On a server of many files, lets an end user into this tenant's. Call it for each. Full access opens them all.
    pub fn tenant(mut self, name: impl Into<String>) -> Self {
        self.tenants.push(name.into());
        self
    }

    pub(crate) fn claim_named(&self, name: &str) -> Option<&Value> {
        self.claims.iter().find(|(claim, _)| claim[CLAIM.len()..] == *name).map(|(_, value)| value)
    }

    pub(crate) fn has_same_rights(&self, other: &Self) -> bool {
        (&self.claims, &self.tenants) == (&other.claims, &other.tenants)
    }

    pub(crate) fn may_open(&self, tenant: &str) -> bool {
        self.is_admin || self.tenants.iter().any(|own| own == tenant)
    }

    /// Has the principal's connections closed at this time.
    pub fn expires(self, time: SystemTime) -> Self {
        Self { expires: Some(time), ..self }
    }

    /// Whose write ids these are. End users who have no `sub` cannot be told apart.
    pub(super) fn writer(&self) -> Option<String> {
        match (&self.subject, self.is_admin) {
            (Some(subject), false) => Some(format!("user:{subject}")),
            (Some(subject), true) => Some(format!("admin:{subject}")),
            (None, is_admin) => is_admin.then(|| "admin".into()),
        }
    }

    pub(crate) fn require_token(&self) -> Result<()> {
        if self.is_guest { Err(Error::unauthorized("this server needs a token")) } else { Ok(()) }
    }

    pub(crate) fn require_admin(&self, what: &str) -> Result<()> {
        self.require_token()?;
        let refusal = || {
            Error::new(
                ErrorCode::Forbidden,
                format!("{what} needs full access; this token has named queries only"),
            )
        };
        if self.is_admin { Ok(()) } else { Err(refusal()) }
    }

    /// The error as this principal may see it. SQLite's messages quote the SQL and the schema.
    pub(crate) fn may_see(&self, error: Error) -> Error {
        let is_sqlites = error.sqlite_code().is_some_and(|code| code != RAISED);
        match error.code() {
            _ if self.is_admin => error,
            _ if is_sqlites
                && error
                    .sqlite_code()
                    .is_some_and(|code| code & 0xff == rusqlite::ffi::SQLITE_CONSTRAINT) =>
            {
                error.reworded("the write breaks a constraint")
            }
            ErrorCode::Sql if !is_sqlites && error.sqlite_code().is_some() => error,
            ErrorCode::Sql | ErrorCode::Syntax | ErrorCode::UnknownTable | ErrorCode::Internal => {
                error.reworded("the statement failed")
            }
            _ => error,
        }
    }
}

/// Claims stay out, as parameter values do.
impl std::fmt::Debug for Principal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Principal").field("is_admin", &self.is_admin).finish_non_exhaustive()
    }
}
