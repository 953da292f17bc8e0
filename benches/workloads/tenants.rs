//! Ten thousand files behind one server, of which two thousand are open with a subscription each.

use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::SinkExt;
use livelite::rusqlite::Connection;
use serde_json::json;

use crate::processes::{listening, serve};
use crate::report::{at_most, interleave, line, memory, micros, whole_processor_micros};
use crate::server::{Socket, join, next_text};

const FILES: usize = 10_000;
const OPEN: usize = 2000;
const SCHEMA: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER NOT NULL, ts INTEGER NOT NULL, body TEXT);
    CREATE INDEX by_room ON messages (room, ts);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
    INSERT INTO messages SELECT i, i % 10, i, 'a message of the usual length, number ' || i FROM n";
const LATEST: &str = "SELECT id, body FROM messages WHERE room = ? ORDER BY ts DESC LIMIT 50";
const INSERT: &str = "INSERT INTO messages (room, ts, body) SELECT 1, max(id) + 1, 'hello' FROM messages";

pub fn run() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &dyn std::fmt::Display| folder.path().join(format!("{name}.db"));
    Connection::open(at(&"alone")).unwrap().execute_batch(SCHEMA).unwrap();
    (0..FILES).for_each(|tenant| _ = std::fs::copy(at(&"alone"), at(&tenant)).unwrap());
    let start = |path: &Path| listening(serve(path).args(["--allow-writes", "--listen", "127.0.0.1:0"]));
    let ((many, address), (_alone, lone_address)) = (start(&at(&"{tenant}")), start(&at(&"alone")));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let watch = |tenant: usize| runtime.block_on(join(&format!("{address}/t/{tenant}"), LATEST, json!([1])));

    let server = many.0.id();
    let (memory_before, threads_before) = (memory(server, "VmRSS"), memory(server, "Threads"));
    let opening = micros(|| (OPEN..FILES).for_each(|tenant| drop(watch(tenant)))) / (FILES - OPEN) as f64;
    let mut sockets: Vec<Socket> = (0..OPEN).map(watch).collect();
    // The runtime's blocking threads end after ten seconds.
    std::thread::sleep(Duration::from_secs(11));
    let each = (memory(server, "VmRSS") - memory_before) / OPEN as f64;
    let detail = format!("{opening:.0} µs to connect, open a file, close another and subscribe");
    line("tenants, memory", &format!("{each:.0} KiB a file"), "≤ 512", each <= 512.0, &detail);
    let threads = memory(server, "Threads") - threads_before;
    line("tenants, threads", &format!("{threads} more in all"), "none each", threads < 20.0, "");
    let (started, before) = (Instant::now(), whole_processor_micros(server));
    std::thread::sleep(Duration::from_secs(15));
    let idle = (whole_processor_micros(server) - before) / started.elapsed().as_secs_f64() / 1e4;
    line(
        "tenants, idle",
        &format!("{idle:.2}% of a core"),
        "≤ 3",
        idle <= 3.0,
        "with the sockets' heartbeats",
    );

    let write = |socket: &mut Socket| micros(|| runtime.block_on(insert(socket)));
    let (mut lone, mut first) =
        (runtime.block_on(join(&lone_address, LATEST, json!([1]))), sockets.swap_remove(0));
    let times = interleave(100, [(20, &mut || write(&mut first)), (20, &mut || write(&mut lone))]);
    at_most("tenants, write", times, "one file", 1.3);
    // A file's first write also makes its log.
    sockets.iter_mut().for_each(|socket| _ = write(socket));
    let mut turns = (0..sockets.len()).cycle();
    let mut in_turn = || write(&mut sockets[turns.next().unwrap()]);
    let [spread, alone] = interleave(100, [(20, &mut in_turn), (20, &mut || write(&mut lone))]);
    println!("tenants, each in turn: {:.2} × one file, {spread:.0} µs against {alone:.0}", spread / alone);

    std::thread::sleep(Duration::from_secs(2));
    let mut writers = (1..OPEN - 1).map(|tenant| (Connection::open(at(&tenant)).unwrap(), tenant));
    let mut outside = || {
        let (writer, tenant) = writers.next().unwrap();
        writer.execute_batch(&format!("PRAGMA synchronous = NORMAL; {INSERT}")).unwrap();
        micros(|| assert!(runtime.block_on(next_text(&mut sockets[tenant])).contains("delta")))
    };
    let [lag] = interleave(10, [(20, &mut outside)]);
    println!("tenants, another process's commit: a median lag of {lag:.0} µs");
}

/// Returns when the answer and the update have come.
async fn insert(socket: &mut Socket) {
    socket.send(json!({ "type": "execute", "id": "w", "sql": INSERT }).to_string().into()).await.unwrap();
    let answers = next_text(socket).await + &next_text(socket).await;
    assert!(answers.contains(r#""changes":1"#) && answers.contains("delta"), "{answers}");
}
