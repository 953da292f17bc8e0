//! Sockets that each write and wait for the answer, beside 1,000 watched rooms.

use std::time::{Duration, Instant};

use futures_util::SinkExt;
use serde_json::json;

use crate::fixture::{Fixture, INSERT, ROOM, bare_write, messages};
use crate::processes::{Process, listening, serve_with};
use crate::report::{at_most, line, memory, processor_micros, quantile, whole_processor_micros};
use crate::server::{Socket, join, next_text};

const ROUND: Duration = Duration::from_secs(2);

struct Load {
    /// Writes a second.
    rate: f64,
    p99_micros: f64,
    processor_micros: f64,
    threads: f64,
}

pub fn run() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for synchronous in ["full", "normal"] {
        let fixture = Fixture::new();
        drop(fixture.bare("live.db"));
        let flags = ["--allow-writes", "--listen", "127.0.0.1:0"];
        let (Process(server), address) =
            &listening(serve_with(&fixture.path("live.db"), synchronous).args(flags));
        runtime.block_on(watch_rooms(address));
        let loads = [1, 16, 128].map(|writers| {
            let load = runtime.block_on(write(address, server.id(), writers));
            let Load { rate, p99_micros, processor_micros, threads } = load;
            println!("writers, {synchronous}, {writers}: {rate:.0} a second, a p99 of {p99_micros:.0} µs, {processor_micros:.0} µs of processor each, {threads} threads");
            load
        });
        if synchronous == "full" {
            let gain = loads[2].rate / loads[0].rate;
            line(
                "writers, full",
                &format!("{gain:.1} × a commit a write"),
                "≥ 10",
                gain >= 10.0,
                &plain_rates(&fixture),
            );
        } else {
            let (bare, mut next) = (fixture.bare("bare.db"), messages(0..1000));
            let before = processor_micros(std::process::id());
            (0..20_000).for_each(|_| _ = bare_write(&bare, INSERT, next()));
            let each = (processor_micros(std::process::id()) - before) / 20_000.0;
            at_most("writers, normal, processor", [loads[2].processor_micros, each], "bare", 2.5);
        }
    }
}

/// What SQLite itself gains on this disk, with no sockets and nobody watching.
fn plain_rates(fixture: &Fixture) -> String {
    let (bare, mut next) = (fixture.bare("bare.db"), messages(0..1000));
    bare.pragma_update(None, "synchronous", "FULL").unwrap();
    let [alone, shared] = [1, 128].map(|writes| {
        let (started, mut count) = (Instant::now(), 0);
        while started.elapsed() < ROUND {
            let transaction = bare.unchecked_transaction().unwrap();
            (0..writes).for_each(|_| _ = bare_write(&transaction, INSERT, next()));
            transaction.commit().unwrap();
            count += writes;
        }
        f64::from(count) / started.elapsed().as_secs_f64()
    });
    format!("bare SQLite gains {:.1} ×, from {alone:.0} to {shared:.0} a second", shared / alone)
}

/// Ten sockets watch a hundred rooms each, and read all that they are sent.
async fn watch_rooms(address: &str) {
    for first in (0..1000).step_by(100) {
        let mut socket = join(address, ROOM, json!([first])).await;
        for room in first + 1..first + 100 {
            ask(
                &mut socket,
                json!({ "type": "subscribe", "id": room.to_string(), "sql": ROOM, "params": [room] }),
            )
            .await;
        }
        tokio::spawn(
            async move { while let Some(Ok(_)) = futures_util::StreamExt::next(&mut socket).await {} },
        );
    }
}

async fn ask(socket: &mut Socket, request: serde_json::Value) -> String {
    socket.send(request.to_string().into()).await.unwrap();
    next_text(socket).await
}

async fn write(address: &str, server: u32, writers: i64) -> Load {
    let mut sockets = Vec::new();
    for _ in 0..writers {
        sockets.push(join(address, "SELECT 1", json!([])).await);
    }
    let (started, before) = (Instant::now(), whole_processor_micros(server));
    let one = |(number, mut socket): (i64, Socket)| async move {
        let mut times = Vec::new();
        while started.elapsed() < ROUND {
            let (sent, ts) = (Instant::now(), writers * 10_000_000 + times.len() as i64 * writers + number);
            let params = [ts * 7919 % 1000, ts % 10_000 + 1, ts];
            let answer =
                ask(&mut socket, json!({ "type": "execute", "id": "w", "sql": INSERT, "params": params }))
                    .await;
            assert!(answer.contains(r#""changes":1"#), "{answer}");
            times.push(sent.elapsed().as_secs_f64() * 1e6);
        }
        times
    };
    let mut times = Vec::new();
    for task in (0..).zip(sockets).map(|socket| tokio::spawn(one(socket))).collect::<Vec<_>>() {
        times.extend(task.await.unwrap());
    }
    Load {
        rate: times.len() as f64 / started.elapsed().as_secs_f64(),
        processor_micros: (whole_processor_micros(server) - before) / times.len() as f64,
        threads: memory(server, "Threads"),
        p99_micros: quantile(times, 0.99),
    }
}
