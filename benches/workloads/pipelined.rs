//! The server's processor time for writes that one client sends without waiting, against bare inserts in one transaction.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::fixture::{Fixture, INSERT, bare_write, messages};
use crate::processes::{Process, serve};
use crate::report::{at_most, whole_processor_micros};

const WRITES: usize = 100_000;
const NAMED: &str =
    "INSERT INTO messages (room, author, ts, body) VALUES (:room, :author, :ts, 'a new message')";
const TOUCH: &str = "UPDATE users SET name = name WHERE id = :author";

pub fn run() {
    let (bare, mut next) = (Fixture::new(), messages(0..1000));
    let connection = bare.bare("bare.db");
    // The server puts up to 128 writes of one client into a commit.
    let mut batch = || {
        let inserts: f64 = (0..128).map(|_| bare_write(&connection, INSERT, next())).sum();
        inserts + bare_write(&connection, "COMMIT", ())
    };
    let batches = (0..WRITES / 128).map(|_| bare_write(&connection, "BEGIN", ()) + batch());
    let bare = batches.sum::<f64>() / WRITES as f64;

    let plain = cost(|(room, author, ts)| json!({ "sql": INSERT, "params": [room, author, ts] }));
    let with_id = cost(
        |(room, author, ts)| json!({ "sql": INSERT, "params": [room, author, ts], "write_id": format!("client-{ts}") }),
    );
    let script = cost(
        |(room, author, ts)| json!({ "sql": format!("{NAMED}; {TOUCH}"), "params": { "room": room, "author": author, "ts": ts } }),
    );
    let list = cost(|(room, author, ts)| {
        json!({ "writes": [
            { "sql": NAMED, "params": { "room": room, "author": author, "ts": ts } },
            { "sql": TOUCH, "params": { "author": author } },
        ] })
    });
    at_most("pipelined", [plain, bare], "bare", 1.6);
    at_most("pipelined, with an id", [with_id, plain], "without", 1.6);
    at_most("pipelined, a script", [script, list], "writes", 1.2);
}

/// The microseconds for each write.
fn cost(fields: impl Fn((i64, i64, i64)) -> Value) -> f64 {
    let (fixture, mut next) = (Fixture::new(), messages(0..1000));
    drop(fixture.bare("live.db"));
    let mut command = serve(&fixture.path("live.db"));
    let mut server =
        Process(command.args(["--stdio", "--allow-writes", "--remember-writes", "1h"]).spawn().unwrap());
    let request = |id: usize| {
        let mut request = fields(next());
        (request["type"], request["id"]) = ("execute".into(), id.to_string().into());
        format!("{request}\n")
    };
    let requests: String = (0..WRITES).map(request).collect();
    let (mut input, output) = (server.0.stdin.take().unwrap(), server.0.stdout.take().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| input.write_all(requests.as_bytes()).unwrap());
        for answer in BufReader::new(output).lines().take(WRITES).map(Result::unwrap) {
            assert!(answer.starts_with(r#"{"type":"done""#), "{answer}");
        }
    });
    whole_processor_micros(server.0.id()) / WRITES as f64
}
