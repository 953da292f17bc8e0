//! What several commands take: a file or a server, a token, and parameters.

use std::path::{Path, PathBuf};

use super::extensions::Extensions;
use super::outcome::{Outcome, Usage};
use super::terminal;
use crate::remote::{Client, ConnectionState};
use crate::server::text::read_text;
use crate::{Database, Params, Value};

#[derive(clap::Args)]
pub(super) struct Token {
    /// Read the token from this file, in place of the variable LIVELITE_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Token {
    pub(super) fn read(&self) -> Outcome<Option<String>> {
        let (text, place) = match (&self.token_file, std::env::var("LIVELITE_TOKEN")) {
            (Some(file), _) => (read_text(file)?, file.display().to_string()),
            (None, Ok(text)) => (text, "LIVELITE_TOKEN".into()),
            (None, Err(_)) => return Ok(None),
        };
        match text.trim() {
            "" => Err(format!("the token in {place} is empty").into()),
            token if token.chars().all(|c| c.is_ascii_graphic() || c == ' ') => Ok(Some(token.into())),
            _ => Err(format!("the token in {place} must be one line of printable ASCII").into()),
        }
    }
}

pub(super) enum Source {
    File(Database),
    Server(Client),
}

impl Source {
    pub(super) async fn open(place: &Path, token: &Token, extensions: &Extensions) -> Outcome<Self> {
        let is_url = |text: &&str| {
            text.split_once("://")
                .is_some_and(|(scheme, _)| ["http", "https", "ws", "wss"].contains(&&*scheme.to_lowercase()))
        };
        let Some(url) = place.to_str().filter(is_url) else {
            let db = extensions.builder()?.read_only(true).open(place)?;
            warn_of_journal(&db);
            return Ok(Self::File(db));
        };
        if !extensions.is_empty() {
            return Err("--extension is for a file: a server loads its own".into());
        }
        let client = token
            .read()?
            .into_iter()
            .fold(Client::builder([url]), crate::remote::ClientBuilder::token)
            .connect()
            .await?;
        let mut state = client.state();
        state.mark_unchanged();
        tokio::spawn(async move {
            while state.changed().await.is_ok() {
                if let ConnectionState::Reconnecting(error) = &*state.borrow() {
                    terminal::note(&format!("{error}; trying again"));
                }
            }
        });
        Ok(Self::Server(client))
    }
}

pub(super) fn warn_of_journal(db: &Database) {
    if !db.has_readers() && !db.is_replica() {
        terminal::note(
            "warning: the database is not in WAL mode, so a slow query delays writes and can give other programs SQLITE_BUSY; \
             its owner can run PRAGMA journal_mode = WAL",
        );
    }
}

#[derive(clap::Args)]
pub(super) struct Parameters {
    /// A parameter, by position, or by name as :NAME=VALUE. Numbers, null, true, false and the
    /// protocol's other JSON forms are read as such, and anything else as text
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    values: Vec<String>,
}

impl Parameters {
    pub(super) fn read(&self) -> Outcome<Params> {
        let value = |text: &str| -> Value {
            serde_json::from_str(text)
                .ok()
                .and_then(|json| crate::protocol::json::read_value(json).ok())
                .unwrap_or_else(|| text.into())
        };
        let is_name = |name: &str| {
            name.strip_prefix([':', '@', '$'])
                .is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
        };
        let named: Vec<_> = self
            .values
            .iter()
            .filter_map(|text| text.split_once('='))
            .filter(|(name, _)| is_name(name))
            .collect();
        match named.len() {
            0 => Ok(Params::Positional(self.values.iter().map(|text| value(text)).collect())),
            count if count == self.values.len() => {
                Ok(Params::named(named.into_iter().map(|(name, text)| (name, value(text)))))
            }
            _ => Err(Usage("give every --param a name, or none".into()).into()),
        }
    }
}
