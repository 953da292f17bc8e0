//! Who may do what.

use std::sync::Arc;
use std::time::SystemTime;

use ahash::HashMap;

use super::outgoing::Snapshots;
use crate::value::Slots;
use crate::{Database, Error, ErrorCode, Params, Result, Value};

/// What starts the name of a parameter that the server binds.
const CLAIM: &str = "jwt_";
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
    pub(crate) subject: Option<String>,
    pub(crate) expires: Option<SystemTime>,
    claims: Vec<(String, Value)>,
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
        Self { is_admin: false, subject: None, expires: None, claims: Vec::new() }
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

    /// Has the principal's connections closed at this time.
    pub fn expires(self, time: SystemTime) -> Self {
        Self { expires: Some(time), ..self }
    }

    pub(crate) fn require_admin(&self, what: &str) -> Result<()> {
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

/// A query or a write that clients call by name.
#[derive(Debug)]
pub(crate) struct Named {
    pub(super) sql: String,
    is_write: bool,
    /// The parameters that claims bind, without their prefixes.
    claims: Vec<String>,
}

impl Named {
    /// The client's parameters with the principal's claims.
    pub(super) fn bind(&self, params: Params, principal: &Principal) -> Result<Params> {
        let mut pairs = match params {
            Params::Named(pairs) => pairs,
            positional if self.claims.is_empty() => return Ok(positional),
            Params::Positional(values) if values.is_empty() => Vec::new(),
            Params::Positional(_) => {
                return Err(Error::new(ErrorCode::Params, "this statement takes its parameters by name"));
            }
        };
        if let Some((name, _)) = pairs
            .iter()
            .find(|(name, _)| is_claim(name.trim_start_matches([':', '@', '$'])) && !principal.is_admin)
        {
            return Err(Error::new(
                ErrorCode::Forbidden,
                format!("{name} comes from the token, and cannot be set"),
            ));
        }
        for name in &self.claims {
            match principal.claims.iter().find(|(claim, _)| claim == name) {
                Some(claim) => pairs.push(claim.clone()),
                None if principal.is_admin => {}
                None => {
                    return Err(Error::new(
                        ErrorCode::Forbidden,
                        format!("the token has no claim {}", &name[CLAIM.len()..]),
                    ));
                }
            }
        }
        Ok(Params::Named(pairs))
    }
}

fn is_claim(name: &str) -> bool {
    name.get(..CLAIM.len()).is_some_and(|start| start.eq_ignore_ascii_case(CLAIM))
}

/// What all connections of a server share.
#[derive(Debug)]
pub(crate) struct Service {
    pub(crate) db: Database,
    pub(crate) allow_writes: bool,
    /// Where a replica's clients should send their writes.
    pub(crate) primary: Option<String>,
    /// The `subscribe` requests that a connection may make each second, and in one burst.
    pub(crate) rate: Option<(u32, u32)>,
    named: HashMap<String, Arc<Named>>,
    pub(super) snapshots: Snapshots,
}

impl Service {
    pub(crate) fn new(db: Database) -> Self {
        Self {
            db,
            allow_writes: false,
            primary: None,
            rate: None,
            named: HashMap::default(),
            snapshots: Snapshots::default(),
        }
    }

    /// Checks a statement against the database, and gives it a name.
    pub(crate) fn add_named(&mut self, name: &str, sql: &str, is_write: bool) -> Result<()> {
        if self.named.contains_key(name) {
            return Err(Error::bad_request("the name is given twice"));
        } else if !is_write {
            self.db.explain(sql, ())?;
        }
        let slots = self.db.prepare_each(sql, Slots::of)?;
        let mut claims: Vec<String> = slots
            .iter()
            .flat_map(Slots::names)
            .map(|name| name[1..].to_owned())
            .filter(|name| is_claim(name))
            .collect();
        claims.sort();
        claims.dedup();
        let has_positional = slots
            .iter()
            .any(|slots| slots.names().filter(|name| !name.starts_with('?')).count() < slots.len());
        if slots.is_empty() {
            return Err(Error::bad_request("there is no statement"));
        } else if has_positional && (!claims.is_empty() || slots.len() > 1) {
            return Err(Error::new(
                ErrorCode::Params,
                "with claims or several statements, every parameter needs a name",
            ));
        }
        self.named.insert(name.into(), Arc::new(Named { sql: sql.into(), is_write, claims }));
        Ok(())
    }

    pub(super) fn named(&self, name: &str, is_write: bool) -> Result<&Arc<Named>> {
        let missing = || {
            Error::new(
                ErrorCode::NotFound,
                format!("there is no {} of that name", if is_write { "write" } else { "query" }),
            )
        };
        self.named.get(name).filter(|named| named.is_write == is_write).ok_or_else(missing)
    }

    pub(crate) fn check_writes(&self) -> Result<()> {
        let why = match &self.primary {
            _ if self.allow_writes => return Ok(()),
            Some(primary) => format!("this server is a replica: send writes to {primary}"),
            None if self.db.is_replica() => "this server is a replica: send writes to the primary".into(),
            None => "this server is read-only: it was started without --allow-writes".into(),
        };
        Err(Error::new(ErrorCode::Forbidden, why))
    }
}
