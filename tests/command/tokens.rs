//! Signing tokens and grants, and serving a config.

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value as Json, json};

use crate::process::*;
use crate::socket::Socket;
use crate::support::*;

pub const USERS: &str = "a secret of at least thirty-two bytes";
pub const GRANTS: &str = "another secret, which is just as long";

/// It lasts ten minutes, unless the claims say otherwise.
pub fn sign(secret: &str, mut claims: Json) -> String {
    claims
        .as_object_mut()
        .unwrap()
        .entry("exp")
        .or_insert((jsonwebtoken::get_current_timestamp() + 600).into());
    jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap())
        .unwrap()
}

pub struct Served {
    #[cfg_attr(not(unix), expect(dead_code, reason = "only a signal needs it"))]
    pub process: Process,
    pub address: String,
    pub file: File,
}

impl Served {
    pub fn with(schema: &str, config: &str) -> Self {
        let file = File::with(schema);
        let config = file.beside("config.toml", config);
        let (process, address) = serve(&file.path, &["--allow-writes", "--config", config.to_str().unwrap()]);
        Self { process, address, file }
    }

    pub fn socket(&self, token: &str) -> Socket {
        Socket::with_token(&self.address, "/v1/ws", token).unwrap()
    }

    pub fn post(&self, route: &str, token: &str, request: Json) -> (u16, Json) {
        let response = http(
            &self.address,
            &format!("POST /v1/{route}\nAuthorization: Bearer {token}"),
            &request.to_string(),
        );
        (response.0, body(&response))
    }

    /// Returns what the server says to it.
    #[cfg(unix)]
    pub fn reload(&self, config: &str) -> String {
        self.file.beside("config.toml", config);
        finish(std::process::Command::new("kill").args(["-HUP", &self.process.child.id().to_string()]));
        let mut log = std::iter::from_fn(|| self.process.log.recv_timeout(PATIENCE).ok());
        log.find(|line| line.contains("config")).unwrap()
    }
}

pub fn user(subject: &str) -> String {
    sign(USERS, json!({ "sub": subject }))
}

pub fn jwt_section() -> String {
    format!("[jwt]\nalgorithm = 'HS256'\nsecret = '{USERS}'\n")
}

pub fn grants_section(secret: &str) -> String {
    format!("[grants]\nsecret = '{secret}'\n")
}
