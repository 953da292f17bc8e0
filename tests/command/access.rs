//! Tokens, JWTs, named queries, and an application's own hook.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use livelite::server::{Principal, Server};
use livelite::{Error, ErrorCode};
use serde_json::{Value as Json, json};

use crate::process::*;
use crate::socket::Socket;
use crate::support::*;

pub const SECRET: &str = "a secret of at least thirty-two bytes";
const NAMED: &str = "[queries]\nmine = 'SELECT id, body FROM messages WHERE author = :jwt_sub AND room = :room'\n\
                     odd = 'SELECT json(body) AS hidden_sql FROM messages'\n\
                     [writes.remove]\nsql = 'DELETE FROM messages WHERE author = :jwt_sub'\n";

fn token(header: Algorithm, key: &EncodingKey, changes: Json) -> String {
    let mut claims =
        json!({ "sub": "1", "aud": "chat", "iss": "us", "exp": jsonwebtoken::get_current_timestamp() + 600 });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, claim| !claim.is_null());
    jsonwebtoken::encode(&Header::new(header), &claims, key).unwrap()
}

pub fn signed(changes: Json) -> String {
    token(Algorithm::HS256, &EncodingKey::from_secret(SECRET.as_bytes()).unwrap(), changes)
}

fn start(file: &File, key: &str) -> (Process, String) {
    let config = file.beside(
        "config.toml",
        format!("\u{feff}[jwt]\r\naudience = 'chat'\r\nissuer = 'us'\r\n{key}\n{NAMED}"),
    );
    let token = file.beside("token", "\u{feff}sesame\r\n");
    serve(
        &file.path,
        &["--allow-writes", "--config", config.to_str().unwrap(), "--token-file", token.to_str().unwrap()],
    )
}

fn status(address: &str, token: &str) -> u16 {
    http(
        address,
        &format!("POST /v1/query\nAuthorization: Bearer {token}"),
        r#"{"name":"mine","params":{"room":1}}"#,
    )
    .0
}

#[test]
fn two_users_see_nothing_of_each_other_and_nothing_is_logged() {
    let file = File::with(CHAT);
    let (mut server, address) = start(&file, &format!("algorithm = 'HS256'\nsecret = '{SECRET}'"));
    let [mut ann, mut bo] =
        ["1", "2"].map(|sub| Socket::with_token(&address, "/v1/ws", &signed(json!({ "sub": sub }))).unwrap());
    let mine = json!({ "type": "subscribe", "id": "a", "name": "mine", "params": { "room": 1 } });
    assert_eq!(
        [ann.ask(mine.clone())["rows"].clone(), bo.ask(mine)["rows"].clone()],
        [json!([[1, "a"]]), json!([[2, "b"]])]
    );
    assert_eq!(
        (
            bo.ask(json!({ "type": "execute", "id": "w", "name": "remove" }))["type"].clone(),
            bo.next()["changes"].clone()
        ),
        (json!("delta"), json!(1))
    );
    assert_eq!(ann.ask(json!({ "type": "sync", "id": "s" }))["type"], "synced");

    for request in [
        json!({ "type": "query", "sql": "SELECT 1" }),
        json!({ "type": "explain", "name": "mine" }),
        json!({ "type": "subscribe", "name": "mine", "params": { "room": 1 }, "filter": "1" }),
        json!({ "type": "query", "name": "mine", "params": { "room": 1, ":jwt_sub": 1 } }),
        json!({ "type": "changes" }),
        json!({ "type": "stats" }),
    ] {
        assert_eq!(
            bo.ask(
                json!({ "id": "x" })
                    .as_object()
                    .unwrap()
                    .clone()
                    .into_iter()
                    .chain(request.as_object().unwrap().clone())
                    .collect()
            )["code"],
            "forbidden"
        );
    }
    assert_eq!(
        bo.ask(json!({ "type": "query", "id": "x", "name": "odd" }))["message"],
        "the statement failed"
    );
    assert_eq!(
        bo.ask(json!({ "type": "rebind", "id": "a", "params": { "room": 1, "jwt_sub": 1 } }))["code"],
        "forbidden"
    );
    assert_eq!(bo.next()["rows"], json!([]));
    let metrics = |token: &str| http(&address, &format!("GET /metrics\nAuthorization: Bearer {token}"), "").0;
    assert_eq!(
        [
            metrics(""),
            metrics("wrong"),
            metrics(&signed(json!({}))),
            metrics("sesame"),
            http(&address, "GET /healthz", "").0
        ],
        [401, 401, 403, 200, 200]
    );
    drop((ann, bo));
    server.terminate();
    assert!(server.log.iter().all(|line| !line.contains("sesame") && !line.contains("eyJ")));
}

#[test]
fn a_jwt_is_checked_and_its_connection_ends_with_it() {
    let file = File::with(CHAT);
    let (_server, address) = start(&file, &format!("algorithm = 'HS256'\nsecret = '{SECRET}'"));
    for wrong in [
        json!({ "exp": 1 }),
        json!({ "exp": null }),
        json!({ "aud": "x" }),
        json!({ "aud": null }),
        json!({ "iss": "x" }),
        json!({ "iss": null }),
    ] {
        assert_eq!(status(&address, &signed(wrong.clone())), 401, "{wrong}");
    }
    assert_eq!(
        status(&address, &token(Algorithm::HS256, &EncodingKey::from_secret(&[7; 32]).unwrap(), json!({}))),
        401
    );
    let brief = signed(json!({ "exp": jsonwebtoken::get_current_timestamp() + 3 }));
    let mut socket = Socket::with_token(&address, "/v1/ws", &brief).unwrap();
    assert_eq!(
        (socket.next()["code"].clone(), socket.next()["closed"].clone()),
        (json!("unauthorized"), json!(1008))
    );
}

#[test]
fn a_mistake_in_the_config_is_reported_with_its_line() {
    let file = File::with(CHAT);
    for (text, said) in [
        ("[queries]\n\nbad = 'SELECT * FROM usrs'", "line 3: bad: no such table"),
        ("[queries]\nbad = 'DELETE FROM users'", "line 2"),
        ("[writes]\nbad = 'UPDATE users SET nothing = 1'", "line 2"),
        ("\n[querys]", "line 2"),
        ("\n[jwt]\nalgorithm = 'HS256'\nsecret = 'short'", "32 bytes"),
    ] {
        let (status, output) =
            finish(livelite("serve", &file.path).arg("--config").arg(file.beside("config.toml", text)));
        assert!(status == 1 && output.contains(said), "{output}");
    }
}

#[test]
fn mounted_routes_deny_by_default_and_take_a_hook() {
    let (db, runtime) = (chat(), tokio::runtime::Runtime::new().unwrap());
    let hook = async |request: axum::http::request::Parts| {
        let user = request.uri.query().and_then(|query| query.strip_prefix("user="));
        user.map(Principal::user).ok_or_else(|| Error::new(ErrorCode::Unauthorized, "who?"))
    };
    let server = Server::builder(db.clone())
        .query("me", "SELECT name FROM users WHERE id = :jwt_sub")
        .unwrap()
        .authenticate(hook)
        .build();
    let app = axum::Router::new()
        .nest("/live", server.router())
        .nest("/shut", Server::builder(db).build().router());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(axum::serve(listener, app).into_future());

    assert_eq!(
        ["/shut/metrics", "/shut/healthz", "/live/healthz"].map(|path| http(
            &address,
            &format!("GET {path}"),
            ""
        )
        .0),
        [401; 3]
    );
    assert!(http(&address, "GET /live?user=1", "").1.contains("./live/console.js"));
    let mut socket = Socket::open(&address, "/live/v1/ws?user=2").unwrap();
    assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "a", "name": "me" }))["rows"], json!([["bo"]]));
    assert_eq!(
        (server.disconnect("1"), server.disconnect("2"), socket.next()["code"].clone()),
        (0, 1, json!("unauthorized"))
    );
}

#[test]
fn a_token_for_another_application_of_the_provider_is_refused() {
    let file = File::with(CHAT);
    let require = "require = { token_use = 'access', azp = ['web', 'mobile'], verified = true }";
    let (_server, address) = start(&file, &format!("algorithm = 'HS256'\nsecret = '{SECRET}'\n{require}"));
    for (changes, expected) in [
        (json!({}), 200),
        (json!({ "azp": "mobile" }), 200),
        (json!({ "azp": ["tv", "web"] }), 200),
        (json!({ "azp": "tv" }), 401),
        (json!({ "azp": [] }), 401),
        (json!({ "azp": null }), 401),
        (json!({ "token_use": "id" }), 401),
        (json!({ "verified": "true" }), 401),
        (json!({ "aud": [] }), 401),
    ] {
        let mut claims = json!({ "token_use": "access", "azp": "web", "verified": true });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert_eq!(status(&address, &signed(claims)), expected, "{changes}");
    }
}

#[test]
fn a_server_with_no_token_makes_one_which_only_an_event_source_may_put_in_its_address() {
    let file = File::with(CHAT);
    let server = Process::start(livelite("serve", &file.path).args(["--listen", "127.0.0.1:0"]));
    let address = server.address("http");
    let line = server.log.recv_timeout(PATIENCE).unwrap();
    let token = line.strip_prefix(&format!("the console is at http://{address}/#token=")).unwrap();
    let query = |rest: &str| http(&address, &format!("POST /v1/query{rest}"), r#"{"sql":"SELECT 1"}"#).0;
    let [in_header, in_address] = [format!("\nAuthorization: Bearer {token}"), format!("?token={token}")];
    assert_eq!([query(""), query(&in_header), query(&in_address)], [401, 200, 401]);
    assert!(Socket::open(&address, &format!("/v1/ws{in_address}")).is_none());
    assert!(Socket::with_token(&address, "/v1/ws", token).is_some());
    let events = lines(request(&address, &format!("GET /v1/subscribe{in_address}&sql=SELECT+1"), ""));
    assert!(events.recv_timeout(PATIENCE).unwrap().contains("200"));
}

#[test]
fn a_user_whose_connections_are_closed_needs_a_newer_token() {
    let file = File::with(CHAT);
    let (_server, address) = start(&file, &format!("algorithm = 'HS256'\nsecret = '{SECRET}'"));
    let issued = |ahead: u64| signed(json!({ "iat": jsonwebtoken::get_current_timestamp() + ahead }));
    let (earlier, by_fast_clock) = (issued(0), issued(20));
    let mut socket = Socket::with_token(&address, "/v1/ws", &by_fast_clock).unwrap();
    http(&address, "DELETE /v1/connections?sub=1\nAuthorization: Bearer sesame", "");
    assert_eq!(socket.next()["code"], "unauthorized");
    assert!(Socket::with_token(&address, "/v1/ws", &by_fast_clock).is_none());
    let tokens = [earlier, signed(json!({})), issued(21), signed(json!({ "sub": "2" }))];
    assert_eq!(tokens.map(|token| status(&address, &token)), [401, 401, 200, 200]);
}

#[test]
fn a_logout_token_is_no_login() {
    let file = File::with(CHAT);
    let (_server, address) = start(&file, &format!("algorithm = 'HS256'\nsecret = '{SECRET}'"));
    let logout = signed(json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } }));
    assert_eq!(status(&address, &logout), 401);
}

#[cfg(unix)]
#[test]
fn a_connection_ends_when_its_secret_is_rotated_and_not_at_any_reload() {
    let file = File::with(CHAT);
    file.beside("secret", SECRET);
    let (server, address) = start(&file, "algorithm = 'HS256'\nsecret_file = 'secret'");
    let mut socket = Socket::with_token(&address, "/v1/ws", &signed(json!({}))).unwrap();
    let reload = || {
        finish(std::process::Command::new("kill").args(["-HUP", &server.child.id().to_string()]));
        server.log.iter().find(|line| line.contains("reloaded")).unwrap();
    };
    reload();
    assert_eq!(socket.ask(json!({ "type": "sync", "id": "s" }))["type"], "synced");
    file.beside("secret", SECRET.to_uppercase());
    reload();
    assert_eq!(socket.next()["code"], "unauthorized");
}
