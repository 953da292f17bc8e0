//! The WebSocket, without a client library in between.

use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value as Json, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::process::*;
use crate::support::*;

pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    pub fn open(address: &str, path: &str) -> Option<Self> {
        Self::start(address, format!("ws://{address}{path}"))
    }

    /// As a browser shows a token.
    pub fn with_token(address: &str, path: &str, token: &str) -> Option<Self> {
        let request =
            tungstenite::ClientRequestBuilder::new(format!("ws://{address}{path}").parse().unwrap())
                .with_sub_protocol("livelite")
                .with_sub_protocol(format!("livelite.token.{}", URL_SAFE_NO_PAD.encode(token)));
        Self::start(address, request)
    }

    fn start(address: &str, request: impl tungstenite::client::IntoClientRequest) -> Option<Self> {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        tungstenite::client(request, stream).ok().map(|(socket, _)| Self(socket))
    }

    pub fn next(&mut self) -> Json {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Close(frame) => return json!({ "closed": frame.map(|frame| u16::from(frame.code)) }),
                _ => {}
            }
        }
    }

    pub fn ask(&mut self, request: Json) -> Json {
        self.0.send(request.to_string().into()).unwrap();
        self.next()
    }
}

#[test]
fn a_stalled_reader_gets_one_catch_up() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let (mut stalled, mut writer) =
        (Socket::open(&address, "/v1/ws").unwrap(), Socket::open(&address, "/v1/ws").unwrap());
    stalled.ask(json!({ "type": "subscribe", "id": "a", "sql": "SELECT author, hex(zeroblob(100000)) FROM messages WHERE id = 1" }));
    let write = json!({ "type": "execute", "id": "w", "sql": "UPDATE messages SET author = author + 1" });
    (0..500).for_each(|_| assert_eq!(writer.ask(write.clone())["type"], "done"));
    assert_eq!(body(&http(&address, "GET /v1/subscriptions", ""))["subscriptions"][0]["status"], "lagging");
    let deltas =
        std::iter::repeat_with(|| stalled.next()).position(|update| update["rows"][0][0] == 501).unwrap();
    assert!(deltas < 300, "{deltas}");
}

#[test]
fn floods_are_limited_dead_peers_noticed_and_shutdown_is_clean() {
    let file = File::with(CHAT);
    let (mut server, address) =
        serve(&file.path, &["--subscribe-rate", "0", "--subscribe-burst", "2", "--heartbeat", "300ms"]);
    let mut silent = Socket::open(&address, "/v1/ws").unwrap();
    let codes = ["a", "b", "c"]
        .map(|id| silent.ask(json!({ "type": "subscribe", "id": id, "sql": "SELECT 1" }))["code"].clone());
    assert_eq!(codes, [json!(null), json!(null), json!("rate_limited")]);
    eventually("it is given up", || {
        http(&address, "GET /metrics", "").1.contains("\nlivelite_subscriptions 0\n")
    });

    let mut last = Socket::open(&address, "/v1/ws").unwrap();
    assert_eq!(last.ask(json!({ "type": "hello", "id": "h" }))["protocol"], 1);
    if cfg!(unix) {
        assert!(server.terminate());
        assert_eq!(last.next()["closed"], 1001);
    }
}

#[test]
fn pongs_that_nobody_reads_do_not_pile_up() {
    const PINGS: usize = 200_000;
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &[]);
    let mut socket = Socket::open(&address, "/v1/ws").unwrap();
    // Together they are far more than the system buffers.
    (0..PINGS).for_each(|_| socket.0.write(Message::Ping(vec![0; 125].into())).unwrap());
    socket.0.send(json!({ "type": "sync", "id": "s" }).to_string().into()).unwrap();
    let pongs =
        std::iter::repeat_with(|| socket.0.read().unwrap()).take_while(|message| !message.is_text()).count();
    assert!((1..PINGS * 3 / 4).contains(&pongs), "{pongs}");
}

#[test]
fn a_large_message_is_compressed_for_a_client_that_asks() {
    let file = File::with("CREATE TABLE t (n)");
    let (_server, address) = serve(&file.path, &[]);
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) SELECT i, 'some text' FROM n";
    for kind in ["subscribe", "query"] {
        let request = json!({ "type": kind, "id": "a", "sql": sql });
        let plain = Socket::open(&address, "/v1/ws").unwrap().ask(request.clone());
        let mut socket = Socket::open(&address, "/v1/ws?compress=deflate").unwrap();
        assert_eq!(socket.ask(json!({ "type": "hello", "id": "h" }))["type"], "hello");
        socket.0.send(Message::text(request.to_string())).unwrap();
        let bytes = socket.0.read().unwrap().into_data();
        let inflated: Json = serde_json::from_reader(flate2::read::DeflateDecoder::new(&bytes[..])).unwrap();
        assert!(inflated == plain && bytes.len() < plain.to_string().len() / 4);
    }
}

#[test]
fn a_ping_is_answered_while_a_write_runs_and_a_large_request_by_its_id() {
    let file = File::with("CREATE TABLE t (n)");
    let (_server, address) = serve(&file.path, &["--allow-writes", "--max-request-bytes", "999"]);
    let mut socket = Socket::open(&address, "/v1/ws").unwrap();
    let refusal = socket.ask(json!({ "type": "query", "id": "large", "sql": "x".repeat(1000) }));
    assert_eq!([&refusal["id"], &refusal["code"]], ["large", "too_large"]);
    socket
        .0
        .send(Message::text(json!({ "type": "execute", "id": "w", "sql": ENDLESS }).to_string()))
        .unwrap();
    assert_eq!(socket.ask(json!({ "type": "ping" }))["type"], "pong");
}

#[test]
fn updates_say_how_many_rebinds_they_follow() {
    let file = File::with("CREATE TABLE t (n)");
    let (_server, address) = serve(&file.path, &[]);
    let mut socket = Socket::open(&address, "/v1/ws").unwrap();
    let marks = |update: Json| json!([update["type"], update["rebinds"], update["refused"]]);
    let rebind = |params| json!({ "type": "rebind", "id": "a", "params": params });
    let first = socket.ask(json!({ "type": "subscribe", "id": "a", "sql": "SELECT ?", "params": [1] }));
    assert_eq!(marks(first), json!(["snapshot", null, null]));
    assert_eq!(marks(socket.ask(rebind(json!([1])))), json!(["delta", 1, null]));
    assert_eq!(marks(socket.ask(rebind(json!([])))), json!(["error", 2, true]));
    assert_eq!(marks(socket.next()), json!(["snapshot", 2, null]));
}
