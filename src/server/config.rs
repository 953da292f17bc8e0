//! The TOML file of named queries, named writes and JWT settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::auth::{Access, Jwt};
use crate::protocol::Service;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    jwt: Option<Spanned<JwtSettings>>,
    #[serde(default)]
    queries: BTreeMap<Spanned<String>, Statement>,
    #[serde(default)]
    writes: BTreeMap<Spanned<String>, Statement>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a string of SQL, or a table with the key `sql`")]
enum Statement {
    Text(String),
    Table { sql: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JwtSettings {
    algorithm: String,
    secret: Option<String>,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    public_key_file: Option<PathBuf>,
    audience: Option<String>,
    issuer: Option<String>,
}

/// A text file as editors save it: in UTF-8 or UTF-16, perhaps with a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let cannot =
        |why: &dyn std::fmt::Display| Error::bad_request(format!("cannot read {}: {why}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| cannot(&error))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        Err(cannot(&"it is not UTF-8 text"))
    } else {
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

pub(super) fn apply(path: &Path, service: &mut Service, access: &mut Access) -> Result<()> {
    let text = read_text(path)?;
    let at = |offset: usize, what: &str| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}: {what}", path.display())
    };
    let file: File = toml::from_str(&text).map_err(|error| {
        Error::bad_request(at(error.span().map_or(0, |span| span.start), error.message()))
    })?;
    if let Some(settings) = file.jwt {
        let jwt = settings.as_ref().load(path.parent().unwrap_or(path));
        access.jwt = Some(jwt.map_err(|why| Error::bad_request(at(settings.span().start, &why)))?);
    }
    for (statements, is_write) in [(file.queries, false), (file.writes, true)] {
        for (name, Statement::Text(sql) | Statement::Table { sql }) in statements {
            let added = service.add_named(name.as_ref(), &sql, is_write);
            added.map_err(|error| {
                error.reworded(at(name.span().start, &format!("{}: {error}", name.as_ref())))
            })?;
        }
    }
    Ok(())
}

impl JwtSettings {
    fn load(&self, folder: &Path) -> Result<Jwt, String> {
        let key = match (&self.secret, &self.secret_env, &self.secret_file, &self.public_key_file) {
            (Some(secret), None, None, None) => secret.clone(),
            (None, Some(name), None, None) => {
                std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?
            }
            (None, None, Some(file), None) | (None, None, None, Some(file)) => {
                read_text(&folder.join(file)).map_err(|error| error.to_string())?.trim().to_owned()
            }
            _ => {
                return Err(
                    "[jwt] needs exactly one of secret, secret_env, secret_file and public_key_file".into()
                );
            }
        };
        Jwt::new(&self.algorithm, key.as_bytes(), self.audience.as_deref(), self.issuer.as_deref())
    }
}
