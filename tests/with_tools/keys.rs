//! JWTs under key pairs that OpenSSL makes, and a provider that publishes them.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use serde_json::{Value as Json, json};

use crate::process::*;
use crate::support::*;

struct Pair {
    algorithm: Algorithm,
    private: EncodingKey,
    public: String,
}

impl Pair {
    fn new(algorithm: Algorithm) -> Self {
        let file = File::with("");
        let openssl = |arguments: &str| {
            Command::new("openssl")
                .args(arguments.split(' '))
                .current_dir(file.folder.path())
                .output()
                .unwrap()
                .stdout
        };
        let (kind, read): (_, fn(&[u8]) -> _) = match algorithm {
            Algorithm::RS256 => ("RSA -pkeyopt rsa_keygen_bits:2048", EncodingKey::from_rsa_pem),
            Algorithm::ES256 => ("EC -pkeyopt ec_paramgen_curve:P-256", EncodingKey::from_ec_pem),
            _ => ("ED25519", EncodingKey::from_ed_pem),
        };
        let private = openssl(&format!("genpkey -algorithm {kind}"));
        file.beside("private.pem", &private);
        let public = String::from_utf8(openssl("pkey -in private.pem -pubout")).unwrap();
        Self { algorithm, private: read(&private).unwrap(), public }
    }

    fn jwk(&self, id: &str) -> Json {
        let jwk = match self.algorithm {
            Algorithm::EdDSA => Jwk::from_decoding_key(
                &DecodingKey::from_ed_pem(self.public.as_bytes()).unwrap(),
                Some(self.algorithm),
            ),
            _ => Jwk::from_encoding_key(&self.private, self.algorithm),
        };
        let mut jwk = jwk.unwrap();
        jwk.common.key_id = Some(id.into());
        json!(jwk)
    }

    fn sign(&self, id: &str, claims: Json) -> String {
        sign(Header { kid: Some(id.into()), ..Header::new(self.algorithm) }, &self.private, claims)
    }
}

fn sign(header: Header, key: &EncodingKey, mut claims: Json) -> String {
    claims["exp"] = claims["exp"].as_u64().unwrap_or(jsonwebtoken::get_current_timestamp() + 600).into();
    claims["sub"] = "ann".into();
    claims["iss"] = "us".into();
    claims["app"] = "chat".into();
    jsonwebtoken::encode(&header, &claims, key).unwrap()
}

const OURS: &str = "issuer = 'us'\nrequire = { app = 'chat' }";

fn start(file: &File, settings: &str) -> (Process, String) {
    let queries = "[queries]\nme = 'SELECT :jwt_sub'\norg = 'SELECT :jwt_org'";
    let config = file.beside("config.toml", format!("[jwt]\n{OURS}\n{settings}\n{queries}"));
    serve(&file.path, &["--config", config.to_str().unwrap()])
}

fn ask(address: &str, token: &str, name: &str) -> (u16, String) {
    http(
        address,
        &format!("POST /v1/query\nAuthorization: Bearer {token}"),
        &json!({ "name": name }).to_string(),
    )
}

#[test]
fn each_public_key_in_the_file_verifies_and_none_serves_as_a_secret() {
    for algorithm in [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA] {
        let (file, [old, new, other]) = (File::with(CHAT), [algorithm; 3].map(Pair::new));
        file.beside("public.pem", format!("\u{feff}{}\n{}", old.public, new.public).replace('\n', "\r\n"));
        let (_server, address) =
            start(&file, &format!("algorithm = '{algorithm:?}'\npublic_key_file = 'public.pem'"));
        let as_secret = EncodingKey::from_secret(old.public.trim().as_bytes()).unwrap();
        let tokens = [old, new, other].map(|pair| pair.sign("any", json!({})));
        assert_eq!(tokens.map(|token| ask(&address, &token, "me").0), [200, 200, 401], "{algorithm:?}");
        assert_eq!(ask(&address, &sign(Header::default(), &as_secret, json!({})), "me").0, 401);
    }
}

/// Serves `keys` on loopback, or an error while there are none, and counts the requests.
#[derive(Default)]
struct Provider {
    keys: Vec<Json>,
    requests: usize,
}

fn provide(keys: Vec<Json>) -> (Arc<Mutex<Provider>>, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (provider, address) =
        (Arc::new(Mutex::new(Provider { keys, requests: 0 })), listener.local_addr().unwrap());
    let shared = provider.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let mut provider = shared.lock().unwrap();
            provider.requests += 1;
            let status = if provider.keys.is_empty() { "503 Down" } else { "200 OK" };
            _ = write!(
                socket,
                "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{}",
                json!({ "keys": provider.keys })
            );
        }
    });
    (provider, format!("jwks_url = 'http://{address}/keys'"))
}

#[test]
fn a_provider_can_rotate_its_keys_and_be_down_and_is_not_flooded() {
    let [rsa, ec, ed] = [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA].map(Pair::new);
    let secret = json!({ "kty": "oct", "kid": "secret", "k": "A".repeat(44) });
    let (provider, setting) = provide(vec![json!({ "kty": "new" }), secret, rsa.jwk("1"), ec.jwk("2")]);
    let file = File::with(CHAT);
    let (_server, address) = start(&file, &setting);
    let status = |pair: &Pair, id| ask(&address, &pair.sign(id, json!({})), "me").0;
    assert_eq!(([status(&rsa, "1"), status(&ec, "2")], provider.lock().unwrap().requests), ([200, 200], 1));

    let head = format!("GET /v1/subscribe?name=me&token={}", rsa.sign("1", json!({})));
    let stream = lines(request(&address, &head, ""));
    stream.iter().find(|line| line.contains("snapshot")).unwrap();
    provider.lock().unwrap().keys.splice(2..3, [ed.jwk("3")]);
    assert_eq!([status(&ed, "3"), status(&rsa, "1"), status(&ed, "2")], [200, 401, 401]);
    assert!(stream.iter().take(8).any(|line| line.contains("access was withdrawn")));
    let header = Header { kid: Some("secret".into()), ..Header::default() };
    assert_eq!(
        ask(&address, &sign(header, &EncodingKey::from_secret(&[0; 33]).unwrap(), json!({})), "me").0,
        401
    );

    let (mut tries, before) = (0, std::mem::take(&mut *provider.lock().unwrap()).requests);
    eventually("a fetch that fails", || {
        tries += 1;
        status(&ec, "made up") == 401 && provider.lock().unwrap().requests > 0
    });
    assert!(before == 2 && tries > 1, "{before} fetches, {tries} tries");
    assert_eq!([status(&ec, "2"), status(&ed, "3")], [200, 200]);
}

#[test]
fn the_server_starts_while_the_provider_is_down() {
    let (pair, (provider, setting), file) = (Pair::new(Algorithm::ES256), provide(vec![]), File::with(CHAT));
    let (_server, address) = start(&file, &setting);
    let status = || ask(&address, &pair.sign("1", json!({})), "me").0;
    assert_eq!(status(), 503);
    provider.lock().unwrap().keys.push(pair.jwk("1"));
    eventually("the keys", || status() == 200);
}

#[test]
fn claims_get_names_clocks_get_leeway_and_an_audience_is_explained() {
    let (file, pair, now) =
        (File::with(CHAT), Pair::new(Algorithm::ES256), jsonwebtoken::get_current_timestamp());
    file.beside("keys.json", format!("\u{feff}{:#}", json!({ "keys": [pair.jwk("1")] })));
    let (_server, address) =
        start(&file, "jwks_file = 'keys.json'\nleeway = '5m'\nclaims = { org = 'https://example.com/org' }");
    for (claims, name, said) in [
        (json!({ "https://example.com/org": "real", "org": "own" }), "org", r#"[["real"]]"#),
        (json!({ "org": "own" }), "org", "the token has no claim org"),
        (json!({ "nbf": now + 200 }), "me", r#"[["ann"]]"#),
        (json!({ "nbf": now + 500 }), "me", "not valid yet"),
        (json!({ "exp": now - 1 }), "me", "has expired"),
        (json!({ "aud": [] }), "me", r#"[["ann"]]"#),
        (json!({ "aud": ["app"] }), "me", "set audience under [jwt]"),
        (json!({ "aud": "app" }), "me", "set audience under [jwt]"),
    ] {
        let (_, response) = ask(&address, &pair.sign("1", claims), name);
        assert!(response.contains(said), "{response}");
    }
}

#[test]
fn keys_are_read_as_providers_write_them_and_serve_only_what_they_are_for() {
    use base64::prelude::*;
    let (file, pair) = (File::with(CHAT), Pair::new(Algorithm::RS256));
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(pair.jwk("any")["n"].as_str().unwrap()).unwrap();
    let signed = [&[0], modulus.as_slice()].concat();
    let cases = [
        ("n", json!(BASE64_URL_SAFE_NO_PAD.encode(&signed)), 200),
        ("n", json!(BASE64_URL_SAFE.encode(&modulus)), 200),
        ("n", json!(BASE64_URL_SAFE.encode(&signed)), 200),
        ("e", json!("AAEAAQ=="), 200),
        ("key_ops", json!(["verify"]), 200),
        ("key_ops", json!(["encrypt", "wrapKey"]), 401),
        ("use", json!("enc"), 401),
    ];
    let keys = cases.iter().enumerate().map(|(id, (field, value, _))| {
        let mut key = pair.jwk(&id.to_string());
        key[field] = value.clone();
        key
    });
    file.beside("keys.json", json!({ "keys": keys.collect::<Vec<_>>() }).to_string());
    let (_server, address) = start(&file, "jwks_file = 'keys.json'");
    for (id, (field, value, status)) in cases.iter().enumerate() {
        assert_eq!(
            ask(&address, &pair.sign(&id.to_string(), json!({})), "me").0,
            *status,
            "{field}: {value}"
        );
    }
}

#[test]
fn a_provider_is_trusted_by_the_systems_root_certificates() {
    let (file, pair) = (File::with(CHAT), Pair::new(Algorithm::ES256));
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.args(arguments.split(' ')).current_dir(file.folder.path());
        command
    };
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let leaf =
        "-CA root.pem -CAkey root.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert_eq!(finish(&mut openssl(&format!("{new} -subj /CN=root -keyout root.key -out root.pem"))).0, 0);
    assert_eq!(
        finish(&mut openssl(&format!("{new} -subj /CN=login -keyout login.key -out login.pem {leaf}"))).0,
        0
    );
    let keys = json!({ "keys": [pair.jwk("1")] }).to_string();
    file.beside("keys", format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{keys}", keys.len()));
    let provider =
        Process::start(&mut openssl("s_server -accept 127.0.0.1:0 -cert login.pem -key login.key -HTTP"));
    let at = std::iter::repeat_with(|| provider.line())
        .find_map(|line| line.strip_prefix("ACCEPT ").map(String::from))
        .unwrap();
    let config = file.beside(
        "config.toml",
        format!("[jwt]\n{OURS}\njwks_url = 'https://{at}/keys'\n[queries]\nme = 'SELECT 1'"),
    );
    for (roots, status) in [("root.pem", 200), ("none.pem", 503)] {
        let mut command = livelite("serve", &file.path);
        command.args(["--listen", "127.0.0.1:0", "--config"]).arg(&config).env("NO_PROXY", "127.0.0.1");
        let server = Process::start(command.env("SSL_CERT_FILE", file.folder.path().join(roots)));
        assert_eq!(ask(&server.address("http"), &pair.sign("1", json!({})), "me").0, status);
    }
}
