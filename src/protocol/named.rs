//! Queries and writes that clients call by name.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::declared::Declared;
use super::json::read_value;
use super::principal::{CLAIM, Principal};
use super::request::{read_params, wrong_param};
use crate::syntax::tokens::{self, Kind};
use crate::value::Slots;
use crate::{Database, Error, ErrorCode, Params, Result, Row, Rows, Transaction, Value};

/// As the config gives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub(crate) sql: String,
    pub(crate) is_write: bool,
    /// Whether it is a shape, or a local write.
    pub(crate) is_for_devices: bool,
    pub(crate) params: BTreeMap<String, Declared>,
    pub(crate) require: Vec<Requirement>,
}

impl Definition {
    pub(crate) fn is_shape(&self) -> bool {
        self.is_for_devices && !self.is_write
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requirement {
    pub(crate) sql: String,
    message: Option<String>,
}

impl Requirement {
    /// It holds if it gives a row, and every row starts with a true value.
    pub(super) fn check(&self, rows: &Rows) -> Result<()> {
        let is_true = |row: &Row| match &row.values()[0] {
            Value::Integer(number) => *number != 0,
            Value::Real(number) => *number != 0.0,
            _ => false,
        };
        if !rows.is_empty() && rows.iter().all(is_true) {
            return Ok(());
        }
        Err(Error::new(ErrorCode::Refused, self.message.as_deref().unwrap_or("the write is refused")))
    }
}

/// A definition that has been checked.
#[derive(Debug)]
pub(crate) struct Named {
    pub(crate) definition: Definition,
    /// The parameters of each requirement, and last those of the statement itself, without their prefixes.
    names: Vec<BTreeSet<String>>,
    /// How many parameters it takes, if it takes them by position.
    pub(crate) positional: Option<usize>,
    /// The ways in which it has failed, each of which has been logged.
    failures: parking_lot::Mutex<Vec<ErrorCode>>,
}

fn bare(name: &str) -> &str {
    name.strip_prefix([':', '@', '$']).unwrap_or(name)
}

fn is_claim(name: &str) -> bool {
    name.get(..CLAIM.len()).is_some_and(|start| start.eq_ignore_ascii_case(CLAIM))
}

/// What a definition is checked against.
#[derive(Clone, Copy)]
pub(crate) enum Schema<'a> {
    Of(&'a Database),
    /// Each tenant may have another, so this empty database serves only to find mistakes that no schema would mend.
    Unknown(&'a Database),
    /// A device's server has checked it.
    Trusted,
}

impl Schema<'_> {
    /// The parameters of each statement.
    fn slots(self, sql: &str, is_write: bool) -> Result<Vec<Slots>> {
        let prepare = |db: &Database| {
            if !is_write {
                db.explain(sql, ())?;
            }
            db.prepare_each(sql, Slots::of)
        };
        let blank = match self {
            Self::Of(db) => return prepare(db),
            Self::Unknown(blank) => Some(blank),
            Self::Trusted => None,
        };
        let statements = tokens::split_statements(sql)
            .into_iter()
            .filter(|text| !tokens::skip_blanks(text).trim_matches(';').is_empty());
        let mut all = Vec::new();
        for text in statements {
            match blank.map(|blank| blank.prepare_each(text, |_| ()).and_then(|_| prepare(blank))) {
                Some(Err(error)) if !matches!(error.code(), ErrorCode::UnknownTable | ErrorCode::Sql) => {
                    return Err(error);
                }
                _ => {}
            }
            let tokens = tokens::tokenize(text)
                .ok_or_else(|| Error::new(ErrorCode::Syntax, "the statement cannot be read"))?;
            all.push(Slots::spelt(tokens.iter().filter_map(|token| match token.kind {
                Kind::Param(number) => Some((number, token.text.as_str())),
                _ => None,
            })));
        }
        Ok(all)
    }
}

impl Named {
    pub(crate) fn new(definition: Definition, schema: Schema<'_>) -> Result<Self> {
        if !definition.is_write && !definition.require.is_empty() {
            return Err(Error::bad_request("require is for writes: a query has its conditions in WHERE"));
        }
        let requirements = definition.require.iter().map(|requirement| (&requirement.sql, false));
        let (mut names, mut all_slots) = (Vec::new(), Vec::new());
        for (sql, is_write) in requirements.chain([(&definition.sql, definition.is_write)]) {
            let slots = schema.slots(sql, is_write)?;
            if slots.is_empty() {
                return Err(Error::bad_request("there is no statement"));
            }
            names.push(slots.iter().flat_map(Slots::names).map(|name| name[1..].to_owned()).collect());
            all_slots.extend(slots);
        }
        let by_position =
            |slots: &&Slots| slots.names().filter(|name| !name.starts_with('?')).count() < slots.len();
        let named = Self {
            definition,
            names,
            positional: all_slots.iter().find(by_position).map(Slots::len),
            failures: Default::default(),
        };
        if named.positional.is_some() && (named.needs_names() || all_slots.len() > 1) {
            let why = "with claims, types, requirements or several statements, every parameter needs a name";
            return Err(Error::new(ErrorCode::Params, why));
        }
        match named.definition.params.keys().find(|name| !named.inputs().contains(name.as_str())) {
            Some(name) if is_claim(name) => Err(wrong_param(name, "comes from the token, and takes no type")),
            Some(name) => Err(wrong_param(name, "has a type, but is not in the SQL")),
            None => Ok(named),
        }
    }

    /// An end user is not told why a query fails, so the operator has to be. A client's own mistakes are not logged.
    pub(super) fn log_failure(&self, name: &str, tenant: Option<&str>, error: &Error) {
        use ErrorCode::*;
        let (code, mut failures) = (error.code(), self.failures.lock());
        if matches!(code, Sql | Syntax | UnknownTable | Timeout | ResultTooLarge | Internal)
            && !failures.contains(&code)
        {
            failures.push(code);
            // SQLite's message may quote a value, unless it ends in a name from the query.
            let names_own = error
                .message()
                .split(" (")
                .next()
                .and_then(|start| start.split_once(": "))
                .filter(|(_, what)| self.definition.sql.contains(what));
            let why = names_own
                .filter(|(kind, _)| kind.starts_with("no such "))
                .map(|(kind, what)| format!("{kind}: {what}"));
            tracing::warn!(name, tenant, %code, why, "a named query has failed; further failures of this kind are not logged");
        }
    }

    /// A write that no longer fits the schema is the server's fault, and passes when the config has caught up.
    pub(super) fn blame_config(&self, transaction: &Transaction<'_>, error: Error) -> Error {
        let Definition { require, sql, .. } = &self.definition;
        let mut texts = require.iter().map(|requirement| &requirement.sql).chain([sql]);
        let misfit = |sql: &String| transaction.prepare_each(sql, |_| ()).err();
        let may_be_misfit =
            matches!(error.code(), ErrorCode::Sql | ErrorCode::Syntax | ErrorCode::UnknownTable);
        let Some(why) = may_be_misfit.then(|| texts.find_map(misfit)).flatten() else { return error };
        let mut failures = self.failures.lock();
        if !failures.contains(&ErrorCode::Internal) {
            failures.push(ErrorCode::Internal);
            tracing::error!(%why, "a named write does not fit the schema, and clients hold it until the config is reloaded");
        }
        Error::new(ErrorCode::Internal, format!("the server's config does not fit its schema: {why}"))
    }

    fn all_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().flatten().map(String::as_str)
    }

    /// The parameters that clients give.
    pub(crate) fn inputs(&self) -> BTreeSet<&str> {
        self.all_names().filter(|name| !is_claim(name)).collect()
    }

    /// The claims that it binds, by their own names.
    pub(crate) fn claims(&self) -> impl Iterator<Item = &str> {
        self.all_names().filter(|name| is_claim(name)).map(|name| &name[CLAIM.len()..])
    }

    /// Without the named parameters that it does not have. On a device, those may be for the server's requirements.
    pub(crate) fn own_params(&self, mut given: Json) -> Json {
        if let Json::Object(given) = &mut given {
            given.retain(|name, _| self.all_names().any(|own| own == bare(name)));
        }
        given
    }

    /// The declared types of the parameters that the statement itself has, apart from its requirements.
    pub(crate) fn own_types(&self) -> BTreeMap<String, Declared> {
        let is_own = |(name, _): &(String, _)| self.names.last().is_some_and(|own| own.contains(name));
        self.definition.params.clone().into_iter().filter(is_own).collect()
    }

    fn needs_names(&self) -> bool {
        self.names.len() > 1 || !self.definition.params.is_empty() || self.all_names().any(is_claim)
    }

    /// The client's parameters, checked, with the defaults and the principal's claims.
    pub(crate) fn bind(&self, given: Json, principal: &Principal) -> Result<Params> {
        let given = match given {
            Json::Object(given) if !given.is_empty() => given,
            other => match read_params(other)? {
                params if !self.needs_names() => return Ok(params),
                params if params == Params::default() => Map::new(),
                _ => {
                    return Err(Error::new(ErrorCode::Params, "this statement takes its parameters by name"));
                }
            },
        };
        let declared = &self.definition.params;
        let left_out = declared.keys().filter(|name| !given.keys().any(|given| bare(given) == *name));
        let left_out: Vec<_> = left_out.map(|name| (name.clone(), Json::Null)).collect();
        let mut pairs = Vec::new();
        for (name, json) in given.into_iter().chain(left_out) {
            if is_claim(bare(&name)) && !principal.is_admin {
                return Err(Error::new(
                    ErrorCode::Forbidden,
                    format!("{name} comes from the token, and cannot be set"),
                ));
            }
            let value = match declared.get(bare(&name)) {
                Some(declared) => declared.read(json),
                None => read_value(json).map_err(Into::into),
            };
            pairs.push((name.clone(), value.map_err(|why| wrong_param(&name, why))?));
        }
        for name in self.all_names().filter(|name| is_claim(name)) {
            match principal.claims.iter().find(|(claim, _)| claim == name) {
                Some(claim) => pairs.push(claim.clone()),
                None if principal.is_admin => {}
                None => {
                    let why = format!("the token has no claim {}", &name[CLAIM.len()..]);
                    return Err(Error::new(ErrorCode::Forbidden, why));
                }
            }
        }
        Ok(Params::Named(pairs))
    }

    /// The requirements and then the write, each with its own parameters. The write also gets those that none has, to refuse.
    pub(super) fn steps(&self, params: &Params) -> Vec<(&str, Params)> {
        let Definition { require, sql, .. } = &self.definition;
        let pairs = if let Params::Named(pairs) = params { pairs.as_slice() } else { &[] };
        let texts = require.iter().map(|requirement| requirement.sql.as_str()).chain([sql.as_str()]);
        let step = |(at, names): (usize, &BTreeSet<String>)| {
            let is_stray = |name: &str| at == require.len() && !self.all_names().any(|known| known == name);
            let own = pairs.iter().filter(|(name, _)| names.contains(bare(name)) || is_stray(bare(name)));
            Params::Named(own.cloned().collect())
        };
        texts.zip(self.names.iter().enumerate().map(step)).collect()
    }
}
