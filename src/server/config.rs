//! The TOML file of named queries, shapes, named writes, and the settings for JWTs and grants.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::Algorithm::{self, ES256, ES384, EdDSA, HS256, PS256, PS384, PS512, RS256, RS384, RS512};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::jwks::{KeySet, Source};
use super::jwt::{Jwt, Keys, as_list};
use super::secret::grants_under;
use super::text::read_text;
use crate::protocol::{Declared, Definition, Grants, Named, Offer, Requirement, Schema};
use crate::sync::Offering;
use crate::{Error, Pool, Result};

const ALGORITHMS: [Algorithm; 10] = [HS256, RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA];
const USUAL_LEEWAY: Duration = Duration::from_secs(30);
const MAX_LEEWAY: Duration = Duration::from_secs(3600);

/// A config file that has been read, and not yet checked against anything.
pub(crate) struct Config {
    path: PathBuf,
    text: String,
    file: File,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    jwt: Option<Spanned<JwtSettings>>,
    grants: Option<Spanned<GrantSettings>>,
    #[serde(default)]
    tenants: TenantSettings,
    #[serde(default)]
    sync: SyncSettings,
    #[serde(default)]
    queries: BTreeMap<Spanned<String>, Statement>,
    #[serde(default)]
    shapes: BTreeMap<Spanned<String>, Statement>,
    #[serde(default)]
    writes: BTreeMap<Spanned<String>, Statement>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
struct Statement {
    sql: String,
    #[serde(default)]
    params: BTreeMap<String, Declared>,
    #[serde(default)]
    require: Vec<Requirement>,
    #[serde(default)]
    local: bool,
}

/// A string or a table. An untagged enum would lose what is wrong inside the table.
impl<'de> Deserialize<'de> for Statement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Statement;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string of SQL, or a table with the key `sql`")
            }

            fn visit_str<E>(self, sql: &str) -> Result<Statement, E> {
                Ok(Statement { sql: sql.into(), ..Statement::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Statement, A::Error> {
                Statement::deserialize(MapAccessDeserializer::new(table))
            }
        }
        deserializer.deserialize_any(Either)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JwtSettings {
    algorithm: Option<String>,
    secret: Option<String>,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    public_key_file: Option<PathBuf>,
    jwks_url: Option<String>,
    jwks_file: Option<PathBuf>,
    audience: Option<String>,
    issuer: Option<String>,
    leeway: Option<String>,
    #[serde(default)]
    claims: BTreeMap<String, String>,
    #[serde(default)]
    require: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantSettings {
    secret: Option<String>,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TenantSettings {
    claim: Option<String>,
    #[serde(default, deserialize_with = "time")]
    idle: Option<Duration>,
    max_open: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SyncSettings {
    #[serde(default, deserialize_with = "time")]
    forget_devices: Option<Duration>,
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let wrong = |_| serde::de::Error::custom("expected a time, such as \"60s\"");
    humantime::parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(wrong)
}

fn place(path: &Path, text: &str, offset: usize) -> String {
    format!(
        "{}, line {}",
        path.display(),
        1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    )
}

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let file = toml::from_str(&text).map_err(|error| {
            let place = place(path, &text, error.span().map_or(0, |span| span.start));
            Error::bad_request(format!("{place}: {}", error.message()))
        })?;
        Ok(Self { path: path.into(), text, file })
    }

    fn place_of<T>(&self, part: &Spanned<T>) -> String {
        place(&self.path, &self.text, part.span().start)
    }

    /// Checks each query, shape and write against the database, and adds it.
    pub(crate) fn add_statements(&self, offer: &mut Offer, schema: Schema<'_>) -> Result<()> {
        let File { queries, shapes, writes, .. } = &self.file;
        for (statements, is_write, is_shape) in
            [(queries, false, false), (shapes, false, true), (writes, true, false)]
        {
            for (name, Statement { sql, params, require, local }) in statements {
                let definition = Definition {
                    sql: sql.clone(),
                    is_write,
                    is_for_devices: is_shape || *local,
                    params: params.clone(),
                    require: require.clone(),
                };
                let named = if *local && !is_write {
                    Err(Error::bad_request("local is for writes"))
                } else {
                    Named::new(definition, schema)
                };
                named
                    .and_then(|named| offer.add(name.as_ref(), named))
                    .map_err(|error| self.blame(name, &error))?;
            }
        }
        // Each tenant's file is checked when its first device connects.
        let Schema::Of(db) = schema else { return Ok(()) };
        let offering = Offering::of(db, &offer.named, None)?;
        let own = |(name, error): &(String, Error)| {
            Some(self.blame(shapes.keys().chain(writes.keys()).find(|own| own.as_ref() == name)?, error))
        };
        offering.misfits.iter().find_map(own).map_or(Ok(()), Err)
    }

    fn blame(&self, name: &Spanned<String>, error: &Error) -> Error {
        error.reworded(format!("{}: {}: {error}", self.place_of(name), name.as_ref()))
    }

    /// Puts all that it says in force. `earlier` is what a reload replaces.
    pub(super) fn apply(
        &self,
        schema: Schema<'_>,
        offer: &mut Offer,
        jwt: &mut Option<Arc<Jwt>>,
        earlier: Option<&Jwt>,
    ) -> Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        if let Some(settings) = &self.file.jwt {
            let loaded = match (self.file.tenants.claim.clone(), schema) {
                (None, Schema::Unknown(_)) => {
                    Err("with many files, [tenants] needs the claim that names a user's tenant".into())
                }
                (claim, _) => settings.as_ref().load(folder, earlier, claim),
            };
            *jwt = Some(
                loaded
                    .map_err(|why| Error::bad_request(format!("{}: {why}", self.place_of(settings))))?
                    .into(),
            );
        }
        if let Some(settings) = &self.file.grants {
            let loaded = settings.as_ref().load(folder);
            offer.grants = Some(
                loaded
                    .map_err(|why| Error::bad_request(format!("{}: {why}", self.place_of(settings))))?
                    .into(),
            );
        }
        offer.forget_devices = self.file.sync.forget_devices.or(offer.forget_devices);
        self.add_statements(offer, schema)
    }

    pub(super) fn tune(&self, pool: &Pool) {
        if let Some(idle) = self.file.tenants.idle {
            pool.set_idle(idle);
        }
        if let Some(most) = self.file.tenants.max_open {
            pool.set_max_open(most.get());
        }
    }
}

/// The text of each of the three that is set.
fn secrets(
    folder: &Path,
    secret: Option<&String>,
    variable: Option<&String>,
    files: &[Option<&PathBuf>],
) -> Result<Vec<String>, String> {
    let from_variable =
        |name| std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"));
    let from_file =
        |file| Ok(read_text(&folder.join(file)).map_err(|error| error.to_string())?.trim().to_owned());
    let given = secret.cloned().map(Ok).into_iter().chain(variable.map(from_variable));
    given.chain(files.iter().flatten().map(from_file)).collect()
}

impl GrantSettings {
    fn load(&self, folder: &Path) -> Result<Grants, String> {
        match &secrets(folder, self.secret.as_ref(), self.secret_env.as_ref(), &[self.secret_file.as_ref()])?
            [..]
        {
            [secret] => grants_under(secret),
            _ => Err("[grants] needs exactly one of secret, secret_env and secret_file".into()),
        }
    }
}

impl JwtSettings {
    fn load(
        &self,
        folder: &Path,
        earlier: Option<&Jwt>,
        tenant_claim: Option<String>,
    ) -> Result<Jwt, String> {
        let names = ALGORITHMS.map(|algorithm| format!("{algorithm:?}"));
        let unknown = || format!("the algorithm must be one of {}", names.join(", "));
        let find = |given: &String| {
            names.iter().position(|name| name.eq_ignore_ascii_case(given)).ok_or_else(unknown)
        };
        let algorithm = self.algorithm.as_ref().map(find).transpose()?.map(|at| ALGORITHMS[at]);
        let leeway = self.leeway.as_deref().map_or(Ok(USUAL_LEEWAY), humantime::parse_duration);
        let leeway = leeway
            .ok()
            .filter(|&leeway| leeway <= MAX_LEEWAY)
            .ok_or("leeway must be a time of at most an hour, such as \"30s\"")?;
        let files = [self.secret_file.as_ref(), self.public_key_file.as_ref()];
        let secrets = secrets(folder, self.secret.as_ref(), self.secret_env.as_ref(), &files)?;
        let source = self.jwks_url.as_deref().map(Source::url).transpose()?;
        if (source.is_some() || self.jwks_file.is_some())
            && (self.issuer.is_none() || self.audience.is_none() && self.require.is_empty())
        {
            return Err(
                "a provider signs other applications' tokens with the same keys, so a key set needs issuer, \
                        and audience or require"
                    .into(),
            );
        }
        let keys = match (&secrets[..], source, &self.jwks_file) {
            ([text], None, None) => Keys::fixed(algorithm.ok_or_else(unknown)?, text)?,
            ([], ..) if algorithm == Some(HS256) => return Err("HS256 needs a secret".into()),
            ([], Some(source), None) => key_set(source, earlier)?,
            ([], None, Some(file)) => key_set(Source::File(folder.join(file)), None)?,
            _ => {
                let choices = "secret, secret_env, secret_file, public_key_file, jwks_url and jwks_file";
                return Err(format!("[jwt] needs exactly one of {choices}"));
            }
        };
        let is_plain = |value: &serde_json::Value| !value.is_array() && !value.is_object();
        if let Some((name, _)) = self
            .require
            .iter()
            .find(|(_, wanted)| as_list(wanted).is_empty() || !as_list(wanted).iter().all(is_plain))
        {
            return Err(format!("require needs a value for {name}, or a list of values"));
        }
        let (audience, issuer, claims) = (self.audience.clone(), self.issuer.clone(), self.claims.clone());
        Ok(Jwt {
            keys,
            algorithm,
            audience,
            issuer,
            leeway,
            claims,
            required: self.require.clone(),
            tenant_claim,
        })
    }
}

/// A reload keeps the keys that it has, since the provider may be down.
fn key_set(source: Source, earlier: Option<&Jwt>) -> Result<Keys, String> {
    Ok(Keys::Set(match earlier.map(|jwt| &jwt.keys) {
        Some(Keys::Set(set)) if set.source == source => set.clone(),
        _ => KeySet::new(source)?.into(),
    }))
}
