//! Child processes, and the workload in which livelite is one.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::fixture::{Fixture, INSERT, ROOM, bare_write, connect, messages};
use crate::report::{at_most, interleave};

/// Is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn livelite(command: &str, db: &Path) -> Command {
    let mut livelite = Command::new(env!("CARGO_BIN_EXE_livelite"));
    livelite.arg(command).arg(db).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    livelite
}

/// Like the bare side of each ratio, the server leaves syncing to checkpoints.
pub fn serve(db: &Path) -> Command {
    serve_with(db, "normal")
}

pub fn serve_with(db: &Path, synchronous: &str) -> Command {
    let mut serve = livelite("serve", db);
    serve.args(["--synchronous", synchronous, "--allow-unauthenticated"]);
    serve
}

/// Starts a server, and returns the address that it says it listens on.
pub fn listening(command: &mut Command) -> (Process, String) {
    let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stderr.as_mut().unwrap()).lines();
    let address =
        lines.find_map(|line| line.unwrap().strip_prefix("listening on http://").map(Into::into)).unwrap();
    (process, address)
}

pub fn tracked() {
    let fixture = Fixture::new();
    let (bare, _) = (fixture.bare("bare.db"), fixture.bare("live.db"));
    let path = fixture.path("live.db");
    assert!(livelite("track", &path).output().unwrap().status.success());
    let mut follower = Process(serve(&path).arg("--stdio").spawn().unwrap());
    let (mut input, output) =
        (follower.0.stdin.take().unwrap(), BufReader::new(follower.0.stdout.take().unwrap()));
    let mut answers = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut ask = |request: Value| {
        writeln!(input, "{request}").unwrap();
        answers.next().unwrap()
    };
    (0..1000).for_each(|room| {
        _ = ask(json!({ "type": "subscribe", "id": room.to_string(), "sql": ROOM, "params": [room] }))
    });

    let (writer, mut for_live, mut for_bare) = (connect(&path), messages(0..1000), messages(0..1000));
    let mut live = || (0..20).map(|_| bare_write(&writer, INSERT, for_live())).collect::<Vec<_>>();
    let mut batch = Vec::new();
    let mut next_live = || {
        if batch.is_empty() {
            batch = live();
            // Each insert is into another room, and has to come as one delta.
            (0..20).for_each(|_| assert_eq!(answers.next().unwrap()["type"], "delta"));
        }
        batch.pop().unwrap()
    };
    let times = interleave(100, [(20, &mut next_live), (20, &mut || bare_write(&bare, INSERT, for_bare()))]);
    writeln!(input, "{}", json!({ "type": "stats", "id": "stats" })).unwrap();
    let stats = answers.next().unwrap();
    assert_eq!((&stats["patches"], &stats["reruns"]), (&json!(2020), &json!(0)));
    at_most("tracked", times, "bare", 1.6);
}
