//! Ten thousand WebSocket clients on loopback, against livelite and against a bare axum server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::routing::{get, post};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::fixture::{Fixture, INSERT, ROOM, connect, messages};
use crate::processes::{Process, listening, serve};
use crate::report::{at_most, interleave, line, memory};

const CLIENTS: usize = 10_000;
const ROOMS: usize = 1000;

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Connects, subscribes, and reads the snapshot.
pub async fn join(address: &str, sql: &str, params: Value) -> Socket {
    let config = WebSocketConfig::default().read_buffer_size(1024);
    let (mut socket, _) =
        tokio_tungstenite::connect_async_with_config(format!("ws://{address}/v1/ws"), Some(config), true)
            .await
            .unwrap();
    socket
        .send(json!({ "type": "subscribe", "id": "a", "sql": sql, "params": params }).to_string().into())
        .await
        .unwrap();
    next_text(&mut socket).await;
    socket
}

pub async fn next_text(socket: &mut Socket) -> String {
    loop {
        if let tokio_tungstenite::tungstenite::Message::Text(text) = socket.next().await.unwrap().unwrap() {
            return text.to_string();
        }
    }
}

struct Crowd {
    clients: Vec<Socket>,
    http: TcpStream,
    next: Box<dyn FnMut() -> (i64, i64, i64)>,
}

impl Crowd {
    async fn gather(address: &str) -> Self {
        let mut clients = Vec::new();
        for client in 0..CLIENTS {
            clients.push(join(address, ROOM, json!([client % ROOMS])).await);
        }
        let http = TcpStream::connect(address).await.unwrap();
        http.set_nodelay(true).unwrap();
        Self { clients, http, next: Box::new(messages(0..ROOMS as i64)) }
    }

    /// The time until all clients of the room have the message.
    async fn insert(&mut self) -> f64 {
        let (room, author, ts) = (self.next)();
        let body = json!({ "sql": INSERT, "params": [room, author, ts] }).to_string();
        let request = format!(
            "POST /v1/execute HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let started = Instant::now();
        self.http.write_all(request.as_bytes()).await.unwrap();
        for client in self.clients.iter_mut().skip(room as usize).step_by(ROOMS) {
            assert!(next_text(client).await.contains(&ts.to_string()), "an update was lost");
        }
        let (time, mut answer) = (started.elapsed(), Vec::new());
        while !answer.ends_with(b"}\n") {
            assert_ne!(self.http.read_buf(&mut answer).await.unwrap(), 0);
        }
        time.as_secs_f64() * 1e6
    }
}

/// A process of clients. For each line of input, it makes one insert and prints the time.
pub fn clients() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut crowd = runtime.block_on(Crowd::gather(&std::env::var("ADDRESS").unwrap()));
    std::io::stdin().lines().for_each(|_| println!("{}", runtime.block_on(crowd.insert())));
}

fn crowd_at(address: &str) -> impl FnMut() -> f64 + use<> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut process = Process(
        command
            .arg("server-clients")
            .env("ADDRESS", address)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut times = BufReader::new(process.0.stdout.take().unwrap()).lines();
    move || {
        let whole = &mut process;
        writeln!(whole.0.stdin.as_mut().unwrap()).unwrap();
        times.next().unwrap().unwrap().parse().unwrap()
    }
}

pub fn run() {
    assert!(
        rlimit::increase_nofile_limit(u64::MAX).unwrap() > CLIENTS as u64 + 100,
        "this needs 10,100 open files"
    );
    let fixture = Fixture::new();
    drop((fixture.bare("live.db"), fixture.bare("bare.db")));
    let flags = ["--allow-writes", "--listen", "127.0.0.1:0", "--heartbeat", "1h"];
    let (Process(server), address) = &listening(serve(&fixture.path("live.db")).args(flags));
    let (_bare, bare_address) = listening(
        Command::new(std::env::current_exe().unwrap()).arg("bare-server").env("DB", fixture.path("bare.db")),
    );

    let before = memory(server.id(), "VmRSS");
    let times = interleave(20, [(100, &mut crowd_at(address)), (100, &mut crowd_at(&bare_address))]);
    at_most("server", times, "bare axum", 2.0);
    let each = (memory(server.id(), "VmHWM") - before) / CLIENTS as f64;
    line("server, memory", &format!("{each:.1} KiB a connection"), "≤ 32", each <= 32.0, "");
}

/// The baseline: a handler that inserts, and writes one frame to each client of the room.
pub fn bare() {
    type Rooms = Mutex<HashMap<i64, Vec<mpsc::UnboundedSender<Message>>>>;
    let (rooms, db) =
        (Arc::new(Rooms::default()), Arc::new(Mutex::new(connect(std::env::var("DB").unwrap().as_ref()))));
    let members = rooms.clone();
    let enter = async move |upgrade: WebSocketUpgrade| {
        upgrade.read_buffer_size(2048).on_upgrade(async move |mut socket| {
            let request: Value =
                serde_json::from_slice(&socket.recv().await.unwrap().unwrap().into_data()).unwrap();
            let (sender, mut frames) = mpsc::unbounded_channel();
            sender.send("{}".into()).unwrap();
            members.lock().unwrap().entry(request["params"][0].as_i64().unwrap()).or_default().push(sender);
            while let Some(frame) = frames.recv().await {
                _ = socket.send(frame).await;
            }
        })
    };
    let insert = async move |body: String| {
        let message: (i64, i64, i64) =
            serde_json::from_value(serde_json::from_str::<Value>(&body).unwrap()["params"].take()).unwrap();
        db.lock().unwrap().prepare_cached(INSERT).unwrap().execute(message).unwrap();
        let frame = Message::text(json!({ "row": message }).to_string());
        rooms.lock().unwrap()[&message.0].iter().for_each(|member| member.send(frame.clone()).unwrap());
        "{}\n"
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        eprintln!("listening on http://{}", listener.local_addr().unwrap());
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
        axum::serve(
            listener,
            axum::Router::new().route("/v1/ws", get(enter)).route("/v1/execute", post(insert)),
        )
        .await
        .unwrap();
    });
}
