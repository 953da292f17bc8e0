//! Clients that do not read, and requests that have to wait.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::process::*;
use crate::socket::Socket;
use crate::support::*;

const LARGE: &str = "SELECT author, hex(zeroblob(250000)) FROM messages WHERE id = 1";

fn metric(address: &str, name: &str) -> f64 {
    let all = http(address, "GET /metrics", "").1;
    all.lines().find_map(|line| line.strip_prefix(&format!("livelite_{name} "))).unwrap().parse().unwrap()
}

#[test]
fn stdio_takes_no_more_writes_while_its_updates_are_unread() {
    let file = File::with(CHAT);
    let mut server = livelite("serve", &file.path)
        .arg("--stdio")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    writeln!(input, "{}", json!({ "type": "subscribe", "id": "a", "sql": LARGE })).unwrap();
    let write = json!({ "type": "execute", "id": "w", "sql": "UPDATE messages SET author = author + 1" });
    // A request between two writes keeps them from sharing a commit, and an update.
    (0..300).for_each(|_| writeln!(input, "{write}\n{}", json!({ "type": "hello", "id": "h" })).unwrap());
    let written = || {
        file.connect()
            .query_row("SELECT author FROM messages WHERE id = 1", (), |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let mut last = 0;
    eventually("it has stopped", || {
        std::thread::sleep(Duration::from_millis(200));
        std::mem::replace(&mut last, written()) == last && last > 10
    });
    assert!(last < 100, "{last}");
    drop(input);
    assert_eq!(
        BufReader::new(output).lines().filter(|line| line.as_ref().unwrap().contains("\"done\"")).count(),
        300
    );
    assert!(server.wait().unwrap().success());
}

#[test]
fn pipelined_writes_share_one_wait_for_a_lock() {
    let file = File::with(CHAT);
    let (mut stdio, (_server, address)) = (
        Process::start(livelite("serve", &file.path).arg("--stdio")),
        serve(&file.path, &["--allow-writes"]),
    );
    let (mut socket, other) = (Socket::open(&address, "/v1/ws").unwrap(), file.connect());
    let write = json!({ "type": "execute", "id": "w", "sql": "DELETE FROM users" }).to_string();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    for _ in 0..4 {
        stdio.send(&write);
        socket.0.send(write.clone().into()).unwrap();
    }
    assert_eq!([&stdio.json()["code"], &socket.next()["code"]], ["busy"; 2]);
    // Any write with a deadline of its own would outlast the lock, and succeed.
    std::thread::sleep(Duration::from_secs(2));
    other.execute_batch("COMMIT").unwrap();
    (0..3).for_each(|_| assert_eq!([&stdio.json()["code"], &socket.next()["code"]], ["busy"; 2]));
}

#[test]
fn slow_reads_leave_threads_for_writes() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-writes", "--statement-timeout", "10m"]);
    let reads: Vec<_> = (0..270)
        .map(|_| request(&address, "POST /v1/query", &json!({ "sql": ENDLESS }).to_string()))
        .collect();
    reads.iter().for_each(|read| read.set_nonblocking(true).unwrap());
    eventually("four run, 256 wait and the rest are refused", || {
        reads.iter().filter(|read| read.peek(&mut [0]).is_ok()).count() == 10
    });
    assert_eq!(http(&address, "POST /v1/execute", r#"{"sql": "DELETE FROM users"}"#).0, 200);
    assert_eq!(http(&address, "POST /v1/query", r#"{"sql": "SELECT 1"}"#).0, 200);
}

#[test]
fn stalled_event_streams_and_copies_are_dropped() {
    let file = File::with(CHAT);
    let (server, address) = serve(&file.path, &["--heartbeat", "100ms", "--postgres", "127.0.0.1:0"]);
    let sql = "SELECT hex(zeroblob(20000000))";
    let mut events = request(&address, "POST /v1/subscribe", &json!({ "sql": sql }).to_string());
    events.read_exact(&mut [0; 12]).unwrap();
    let mut copy = std::net::TcpStream::connect(server.address("postgres")).unwrap();
    let sized = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let query = format!("COPY (SUBSCRIBE {sql}) TO STDOUT\0");
    copy.write_all(&[sized(b"\0\x03\0\0user\0ada\0\0"), b"Q".into(), sized(query.as_bytes())].concat())
        .unwrap();
    copy.read_exact(&mut [0; 10_000]).unwrap();
    eventually("both are gone", || {
        metric(&address, "connections") + metric(&address, "subscriptions") == 0.0
    });
}

#[cfg(target_os = "linux")]
#[test]
fn idle_sockets_keep_no_copy_of_their_largest_message() {
    let file = File::with(CHAT);
    let (server, address) = serve(&file.path, &[]);
    let resident_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<i64>().unwrap()
    };
    let join = |_| {
        let mut socket = Socket::open(&address, "/v1/ws").unwrap();
        assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "a", "sql": LARGE }))["type"], "snapshot");
        socket
    };
    let (_first, before) = ((0..20).map(join).collect::<Vec<_>>(), resident_kib());
    let _sockets: Vec<_> = (0..200).map(join).collect();
    assert!((resident_kib() - before) / 200 < 100, "{before} KiB became {}", resident_kib());
}

#[cfg(unix)]
#[test]
fn a_subscriber_is_told_when_descriptors_run_out() {
    let file = File::with(CHAT);
    let limited = [
        "-c",
        "ulimit -n 40 && exec \"$0\" serve \"$1\" --listen 127.0.0.1:0 --allow-unauthenticated",
        env!("CARGO_BIN_EXE_livelite"),
    ];
    let server = Process::start(std::process::Command::new("sh").args(limited).arg(&file.path));
    let address = server.address("http");
    let mut socket = Socket::open(&address, "/v1/ws").unwrap();
    let _crowd: Vec<_> = (0..40).map(|_| std::net::TcpStream::connect(&address).unwrap()).collect();
    std::thread::sleep(Duration::from_millis(500));
    // Each takes a reader, until none can be opened.
    (0..4).for_each(|n| socket.0.send(json!({ "type": "subscribe", "id": n.to_string(), "sql": format!("{ENDLESS} WHERE ?"), "params": [n + 1] }).to_string().into()).unwrap());
    let error = socket.next();
    assert!(error["message"].as_str().unwrap().contains("descriptors"), "{error}");
}

#[test]
fn serve_takes_a_memory_limit_and_a_sync_mode() {
    let file = File::with(CHAT);
    let (_server, address) =
        serve(&file.path, &["--max-memory-bytes", "100000", "--synchronous", "FULL", "--allow-writes"]);
    let mut socket = Socket::open(&address, "/v1/ws").unwrap();
    assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "a", "sql": LARGE }))["code"], "global_limit");
    assert_eq!(
        socket.ask(json!({ "type": "subscribe", "id": "a", "sql": "SELECT * FROM users" }))["type"],
        "snapshot"
    );
    assert!((100.0..10_000.0).contains(&metric(&address, "memory_bytes")));
    assert_eq!(finish(livelite("serve", &file.path).args(["--synchronous", "off"])).0, 2);
}

#[test]
fn a_server_that_is_killed_under_128_writers_has_every_acknowledged_write_and_no_part_of_any() {
    let file = File::with("CREATE TABLE halves (write INTEGER, half INTEGER)");
    let (server, address) = serve(&file.path, &["--allow-writes"]);
    let sql = "INSERT INTO halves VALUES (:n, 1); INSERT INTO halves VALUES (:n, 2)";
    let write_until_killed = |(writer, mut socket): (i64, Socket)| {
        let is_acknowledged = move |n: &i64| {
            let request = json!({ "type": "execute", "id": "w", "sql": sql, "params": { "n": n } });
            socket.0.send(request.to_string().into()).is_ok()
                && socket.0.read().is_ok_and(|answer| answer.to_string().contains("done"))
        };
        std::thread::spawn(move || {
            (writer..1_000_000).step_by(128).take_while(is_acknowledged).collect::<Vec<i64>>()
        })
    };
    let sockets: Vec<Socket> = (0..128).map(|_| Socket::open(&address, "/v1/ws").unwrap()).collect();
    let writers: Vec<_> = (0..).zip(sockets).map(write_until_killed).collect();
    eventually("many have written", || metric(&address, "writes_total") > 1000.0);
    assert!(metric(&address, "commits_total") < metric(&address, "writes_total"));
    drop(server);

    let acknowledged: Vec<i64> = writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect();
    let stored = file.open().query("SELECT write, sum(half) FROM halves GROUP BY write", ()).unwrap();
    assert!(stored.iter().all(|row| row.get(1) == Ok(3)));
    let stored: std::collections::HashSet<i64> = stored.iter().map(|row| row.get(0).unwrap()).collect();
    assert!(acknowledged.len() > 700 && acknowledged.iter().all(|write| stored.contains(write)));
}
