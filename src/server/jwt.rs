//! Users' tokens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use serde_json::{Map, Value as Json};

use super::jwks::KeySet;
use super::secret::hmac_key;
use crate::protocol::json::read_value;
use crate::protocol::{Principal, expiry_of};
use crate::{Error, Result};

pub(super) struct Jwt {
    pub(super) keys: Keys,
    /// The only one that is accepted. Without it, each key of a set says its own.
    pub(super) algorithm: Option<Algorithm>,
    pub(super) audience: Option<String>,
    pub(super) issuer: Option<String>,
    /// How far the provider's clock may be ahead.
    pub(super) leeway: Duration,
    /// From the name that SQL has for a claim to the token's.
    pub(super) claims: BTreeMap<String, String>,
    /// By the token's own name for a claim, the value that it must have, or a list of which it must have one.
    pub(super) required: BTreeMap<String, Json>,
    /// The claim that names or lists the tenants that a user may open.
    pub(super) tenant_claim: Option<String>,
}

pub(super) enum Keys {
    Fixed(Vec<DecodingKey>),
    Set(Arc<KeySet>),
}

impl Keys {
    /// `text` is the secret for HS256, and for the others one or more public keys in PEM.
    pub(super) fn fixed(algorithm: Algorithm, text: &str) -> Result<Self, String> {
        let read = match algorithm {
            Algorithm::HS256 => return Ok(Self::Fixed(vec![hmac_key(text)?])),
            Algorithm::ES256 | Algorithm::ES384 => DecodingKey::from_ec_pem,
            Algorithm::EdDSA => DecodingKey::from_ed_pem,
            _ => DecodingKey::from_rsa_pem,
        };
        let wrong = |why: &dyn std::fmt::Display| {
            format!("the key is not a public key in PEM for {algorithm:?}: {why}")
        };
        let blocks = pem::parse_many(text).map_err(|error| wrong(&error))?;
        let keys =
            blocks.iter().map(|block| read(pem::encode(block).as_bytes()).map_err(|error| wrong(&error)));
        let keys: Vec<DecodingKey> = keys.collect::<Result<_, _>>()?;
        if keys.is_empty() { Err(wrong(&"it has no BEGIN line")) } else { Ok(Self::Fixed(keys)) }
    }
}

/// A claim may be one value, or a list.
pub(super) fn as_list(claim: &Json) -> &[Json] {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice)
}

fn wrong() -> Error {
    Error::unauthorized("the token is wrong")
}

impl Jwt {
    pub(super) fn key_set(&self) -> Option<&Arc<KeySet>> {
        if let Keys::Set(set) = &self.keys { Some(set) } else { None }
    }

    pub(super) async fn verify(&self, token: &str) -> Result<Principal> {
        if let Some(set) = self.key_set() {
            set.make_ready_for(&self.header(token)?).await;
        }
        self.verify_now(token)
    }

    fn header(&self, token: &str) -> Result<Header> {
        let header = jsonwebtoken::decode_header(token).ok();
        header
            .filter(|header| self.algorithm.is_none_or(|algorithm| algorithm == header.alg))
            .ok_or_else(wrong)
    }

    /// By the keys that are at hand.
    pub(super) fn verify_now(&self, token: &str) -> Result<Principal> {
        let header = self.header(token)?;
        let keys = match &self.keys {
            Keys::Fixed(keys) => keys,
            Keys::Set(set) => &set.keys_for(&header)?,
        };
        let validation = self.validation(header.alg);
        let mut outcomes = keys.iter().map(|key| jsonwebtoken::decode(token, key, &validation));
        let outcome = outcomes.find_map(|outcome| match outcome {
            Ok(decoded) => {
                Some(self.check(&header, &decoded.claims).and_then(|()| self.principal(decoded.claims)))
            }
            Err(error) => self.objection(error.kind()).map(|why| Err(Error::unauthorized(why))),
        });
        let mut principal = outcome.unwrap_or_else(|| Err(wrong()))?;
        principal.token = Some(token.into());
        Ok(principal)
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        (validation.leeway, validation.validate_nbf) = (self.leeway.as_secs(), true);
        validation.validate_aud = self.audience.is_some();
        if let Some(audience) = &self.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        if let Some(issuer) = &self.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        validation
    }

    /// What is wrong with a token whose signature is right.
    fn objection(&self, error: &ErrorKind) -> Option<String> {
        Some(match error {
            ErrorKind::ExpiredSignature => "the token has expired".into(),
            ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
            ErrorKind::InvalidAudience => "the token is for another audience".into(),
            ErrorKind::InvalidIssuer => "the token is from another issuer".into(),
            ErrorKind::MissingRequiredClaim(claim) => format!("the token has no claim {claim}"),
            _ => return None,
        })
    }

    /// A provider signs the tokens of all its applications with the same keys.
    fn check(&self, header: &Header, claims: &Map<String, Json>) -> Result<()> {
        // A logout token, like any security event (RFC 8417), has the issuer and the audience of a login's token.
        let kind = header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        if claims.get("events").is_some_and(Json::is_object)
            || kind.ends_with("logout+jwt")
            || kind.ends_with("secevent+jwt")
        {
            return Err(Error::unauthorized("the token reports a logout or another event, and is no login"));
        }
        // Some providers write an empty list for no audience.
        if self.audience.is_none()
            && claims.get("aud").is_some_and(|given| as_list(given).iter().any(|one| !one.is_null()))
        {
            return Err(Error::unauthorized(
                "the token has an audience, and the server has none: set audience under [jwt]",
            ));
        }
        for (name, wanted) in &self.required {
            let claim = claims
                .get(name)
                .ok_or_else(|| Error::unauthorized(format!("the token has no claim {name}")))?;
            if !as_list(claim).iter().any(|value| as_list(wanted).contains(value)) {
                return Err(Error::unauthorized(format!(
                    "the token's {name} is not one that this server requires"
                )));
            }
        }
        Ok(())
    }

    fn principal(&self, mut claims: Map<String, Json>) -> Result<Principal> {
        let mut principal = Principal::nobody();
        principal.issued = claims.get("iat").and_then(Json::as_f64).and_then(expiry_of);
        // The leeway does not lengthen a token's life.
        principal.expires = claims.get("exp").and_then(Json::as_f64).and_then(expiry_of);
        if principal.expires.is_some_and(|expires| expires <= SystemTime::now()) {
            return Err(Error::unauthorized("the token has expired"));
        }
        // A claim that has the short name itself may be one that users can set, so it never stands in.
        let renamed: Vec<_> =
            self.claims.iter().map(|(ours, theirs)| (ours, claims.get(theirs).cloned())).collect();
        for (name, claim) in renamed {
            _ = if let Some(claim) = claim {
                claims.insert(name.clone(), claim)
            } else {
                claims.remove(name)
            };
        }
        let tenants = self.tenant_claim.as_ref().and_then(|name| claims.get(name)).map_or(&[][..], as_list);
        for tenant in tenants {
            principal = match tenant {
                Json::String(name) => principal.tenant(name),
                Json::Number(number) if number.is_u64() => principal.tenant(number.to_string()),
                _ => principal,
            };
        }
        Ok(claims.into_iter().fold(principal, |principal, (name, claim)| {
            // Lists and objects bind as JSON text, for `json_each`.
            let text = claim.to_string();
            let value = if claim.is_object() { None } else { read_value(claim).ok() };
            principal.claim(&name, value.unwrap_or(text.into()))
        }))
    }
}
