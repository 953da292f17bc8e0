//! A provider's public keys, as a JSON Web Key Set (RFC 7517) at a URL or in a file.
//!
//! The set is read again when a token names a key that it lacks, and when it is old, so that a withdrawn
//! key stops working. Tokens wait for that. While it fails, the last good set stays.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Uri;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{AlgorithmParameters, CommonParameters, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use ureq::tls::{Certificate, TlsConfig};

use super::text::read_text;
use crate::{Error, ErrorCode, Result};

/// Anyone can send a token with a made-up `kid`.
const PAUSE: Duration = Duration::from_secs(5);
const MAX_AGE: Duration = Duration::from_secs(600);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Url(Uri),
    File(PathBuf),
}

pub(super) struct KeySet {
    pub(super) source: Source,
    held: Mutex<Held>,
    /// When the last try ended. It is locked for the length of a try, which others wait for.
    last_try: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

struct Held {
    /// None until they have been read once.
    keys: Option<Vec<Key>>,
    /// When they are to be read again.
    due: Instant,
    /// Whether the last try has failed. A token whose key is known then does not wait for the next.
    is_down: bool,
    /// Whether a key has been withdrawn since somebody last asked.
    has_lost_key: bool,
}

struct Key {
    published: Jwk,
    key: DecodingKey,
}

impl Source {
    pub(super) fn url(text: &str) -> Result<Self, String> {
        let url: Uri = text.parse().map_err(|error| format!("jwks_url is not a URL: {error}"))?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        match url.scheme_str() {
            Some("https") => Ok(Self::Url(url)),
            Some("http") if is_loopback => Ok(Self::Url(url)),
            _ => Err("jwks_url must start with https://, unless it is on this machine".into()),
        }
    }

    fn read(&self) -> Result<Vec<Key>, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<serde_json::Value>,
        }
        let text = match self {
            Self::Url(url) => fetch(url).map_err(|error| format!("cannot fetch the key set: {error}"))?,
            Self::File(path) => read_text(path).map_err(|error| error.to_string())?,
        };
        let set: Set =
            serde_json::from_str(&text).map_err(|error| format!("the key set is not a JWKS: {error}"))?;
        // The standard has keys of unknown kinds passed over.
        let keys: Vec<Key> =
            set.keys.into_iter().filter_map(|key| Key::of(serde_json::from_value(tidy(key)).ok()?)).collect();
        if keys.is_empty() { Err("the key set has no public key for signatures".into()) } else { Ok(keys) }
    }
}

/// RFC 7518 has no padding and no leading zero in these numbers, and some providers write both.
fn tidy(mut key: serde_json::Value) -> serde_json::Value {
    for name in ["n", "e", "x", "y"] {
        let Some(field) = key.get_mut(name) else { continue };
        let Some(Ok(bytes)) = field.as_str().map(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')))
        else {
            continue;
        };
        // A curve's coordinates have a fixed length.
        let zeros = bytes.iter().take_while(|&&byte| byte == 0 && ["n", "e"].contains(&name)).count();
        *field = URL_SAFE_NO_PAD.encode(&bytes[zeros..]).into();
    }
    key
}

fn fetch(url: &Uri) -> Result<String, ureq::Error> {
    let is_https = url.scheme_str() == Some("https");
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    // The system's roots have a company's own authority. Mozilla's serve where the system has none, as in a bare container.
    let own = rustls_native_certs::load_native_certs().certs;
    let roots = own
        .iter()
        .chain(webpki_root_certs::TLS_SERVER_ROOT_CERTS)
        .map(|root| Certificate::from_der(root).to_owned());
    let config = ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder().root_certs(roots.into()).unversioned_rustls_crypto_provider(crypto).build(),
        )
        .timeout_global(Some(FETCH_TIME))
        .https_only(is_https);
    // Plain HTTP must not leave this machine.
    let config = if is_https { config } else { config.max_redirects(0).proxy(None) };
    config.build().new_agent().get(url).call()?.body_mut().with_config().limit(MAX_BYTES).read_to_string()
}

impl Key {
    /// A shared secret in a published set would let anyone sign.
    fn of(jwk: Jwk) -> Option<Self> {
        let is_secret = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        let is_for_signatures = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature))
            && jwk.common.key_operations.as_ref().is_none_or(|all| all.contains(&KeyOperations::Verify));
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|_| is_for_signatures && !is_secret)?;
        Some(Self { published: jwk, key })
    }

    fn fits(&self, header: &Header) -> bool {
        let CommonParameters { key_id, key_algorithm, .. } = &self.published.common;
        (header.kid.is_none() || key_id.is_none() || header.kid == *key_id)
            && self.key.family().algorithms().contains(&header.alg)
            && key_algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
    }
}

impl Held {
    fn replace(&mut self, keys: Vec<Key>) {
        let is_gone = |old: &Key| keys.iter().all(|new| new.published != old.published);
        self.has_lost_key |= self.keys.iter().flatten().any(is_gone);
        (self.keys, self.due, self.is_down) = (Some(keys), Instant::now() + MAX_AGE, false);
    }
}

impl KeySet {
    /// A file has to be right at once. A provider that is down must not keep the server from starting.
    pub(super) fn new(source: Source) -> Result<Self, String> {
        let keys = match source.read() {
            Ok(keys) => Some(keys),
            Err(why) if matches!(source, Source::File(_)) => return Err(why),
            Err(why) => {
                tracing::warn!("{why}; it will be tried again when a token comes");
                None
            }
        };
        let held = Held { keys, due: Instant::now() + MAX_AGE, is_down: false, has_lost_key: false };
        Ok(Self { source, held: held.into(), last_try: Arc::default() })
    }

    /// The keys at hand that may have signed a token.
    pub(super) fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>> {
        let held = self.held.lock();
        let unfetched = || Error::new(ErrorCode::Busy, "the login provider's keys cannot be fetched");
        let fitting = held.keys.as_ref().ok_or_else(unfetched)?.iter().filter(|key| key.fits(header));
        let keys: Vec<_> = fitting.map(|key| key.key.clone()).collect();
        if keys.is_empty() {
            Err(Error::unauthorized("the token is signed with an unknown key"))
        } else {
            Ok(keys)
        }
    }

    /// Reads the set again if it lacks the token's key, or is old.
    pub(super) async fn make_ready_for(self: &Arc<Self>, header: &Header) {
        if self.keys_for(header).is_ok() { self.renew_if_old().await } else { self.renew().await }
    }

    pub(super) async fn renew_if_old(self: &Arc<Self>) {
        let (due, is_down) = {
            let held = self.held.lock();
            (held.due, held.is_down)
        };
        if Instant::now() < due {
            return;
        }
        if !is_down {
            self.renew().await;
        } else if let Ok(turn) = self.last_try.clone().try_lock_owned() {
            self.read_again(turn);
        }
    }

    async fn renew(self: &Arc<Self>) {
        if let Some(reading) = self.read_again(self.last_try.clone().lock_owned().await) {
            _ = reading.await;
        }
    }

    /// Whether a key has been withdrawn since the last call.
    pub(super) fn take_loss(&self) -> bool {
        std::mem::take(&mut self.held.lock().has_lost_key)
    }

    /// Starts a try, unless the last has only just ended.
    fn read_again(
        self: &Arc<Self>,
        mut last_try: tokio::sync::OwnedMutexGuard<Option<Instant>>,
    ) -> Option<tokio::task::JoinHandle<()>> {
        let (set, is_due) = (self.clone(), last_try.is_none_or(|time| time.elapsed() >= PAUSE));
        let read = move || {
            match set.source.read() {
                Ok(keys) => set.held.lock().replace(keys),
                Err(why) => {
                    set.held.lock().is_down = true;
                    tracing::warn!("{why}; the last good keys stay");
                }
            }
            *last_try = Some(Instant::now());
        };
        is_due.then(|| tokio::task::spawn_blocking(read))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_waits_for_a_set_that_is_overdue() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let publish = |id: &str| {
            let key = serde_json::json!({ "kty": "OKP", "crv": "Ed25519", "kid": id, "x": "A".repeat(43) });
            std::fs::write(&file, serde_json::json!({ "keys": [key] }).to_string()).unwrap();
        };
        publish("old");
        let set = Arc::new(KeySet::new(Source::File(file.path().into())).unwrap());
        let header = Header { kid: Some("old".into()), ..Header::new(jsonwebtoken::Algorithm::EdDSA) };
        publish("new");
        set.make_ready_for(&header).await;
        assert!(set.keys_for(&header).is_ok() && !set.take_loss());
        set.held.lock().due = Instant::now();
        set.make_ready_for(&header).await;
        assert!(set.keys_for(&header).is_err() && set.take_loss());
    }
}
