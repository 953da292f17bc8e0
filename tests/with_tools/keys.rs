//! JWTs under key pairs that OpenSSL makes.

use std::process::Command;

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::process::*;
use crate::support::*;

#[test]
fn public_keys_verify_and_never_serve_as_secrets() {
    for (algorithm, kind, option) in [
        (Algorithm::RS256, "RSA", "rsa_keygen_bits:2048"),
        (Algorithm::ES256, "EC", "ec_paramgen_curve:P-256"),
    ] {
        let file = File::with(CHAT);
        let openssl = |arguments: &[&str]| {
            Command::new("openssl").args(arguments).current_dir(file.folder.path()).output().unwrap().stdout
        };
        let private = openssl(&["genpkey", "-algorithm", kind, "-pkeyopt", option]);
        file.beside("private.pem", &private);
        let public = openssl(&["pkey", "-in", "private.pem", "-pubout"]);
        file.beside("public.pem", &public);
        let config = file.beside("config.toml", format!("[jwt]\nalgorithm = '{algorithm:?}'\npublic_key_file = 'public.pem'\n[queries]\nme = 'SELECT :jwt_sub'"));
        let (_server, address) = serve(&file.path, &["--config", config.to_str().unwrap()]);

        let status = |algorithm, key: EncodingKey| {
            let claims =
                serde_json::json!({ "sub": "ann", "exp": jsonwebtoken::get_current_timestamp() + 600 });
            let token = jsonwebtoken::encode(&Header::new(algorithm), &claims, &key).unwrap();
            http(&address, &format!("POST /v1/query?token={token}"), r#"{"name":"me"}"#).0
        };
        let key = if kind == "RSA" {
            EncodingKey::from_rsa_pem(&private)
        } else {
            EncodingKey::from_ec_pem(&private)
        };
        assert_eq!(
            [
                status(algorithm, key.unwrap()),
                status(Algorithm::HS256, EncodingKey::from_secret(public.trim_ascii()).unwrap())
            ],
            [200, 401]
        );
    }
}
