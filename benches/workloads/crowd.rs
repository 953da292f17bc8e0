//! Two thousand sockets on one query: what a write costs the server for each of them, alone and in a pipeline.

use futures_util::SinkExt;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::fixture::{Fixture, INSERT, ROOM, messages};
use crate::processes::{Process, listening, serve};
use crate::report::{at_most, interleave, processor_micros};
use crate::server::{join, next_text};

const SOCKETS: usize = 2000;
const PIPELINED: usize = 200;

pub fn run() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let fixture = Fixture::new();
    drop(fixture.bare("live.db"));
    let flags = ["--allow-writes", "--listen", "127.0.0.1:0", "--heartbeat", "1h"];
    let (Process(server), address) = &listening(serve(&fixture.path("live.db")).args(flags));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // Pipelined writes share commits, and so updates. A socket has caught up when it has been sent the `ts` of the last write.
    let (awaited, last_ts) = watch::channel(String::new());
    let (heard, arrivals) = mpsc::unbounded_channel();
    for heard in std::iter::repeat_n(heard, SOCKETS) {
        let (mut socket, last_ts) = (runtime.block_on(join(address, ROOM, json!([0]))), last_ts.clone());
        runtime.spawn(async move {
            loop {
                let update = next_text(&mut socket).await;
                assert!(update.contains("\"delta\"") || update.contains("\"snapshot\""), "{update}");
                if update.contains(last_ts.borrow().as_str()) {
                    _ = heard.send(());
                }
            }
        });
    }
    let writer = runtime.block_on(join(address, "SELECT 1", json!([])));
    let state = std::cell::RefCell::new((writer, arrivals, messages(0..1)));
    let cost = |rounds: usize, writes: usize| {
        let ((writer, arrivals, next), before) = (&mut *state.borrow_mut(), processor_micros(server.id()));
        runtime.block_on(async {
            for _ in 0..rounds {
                let all: Vec<_> = (0..writes).map(|_| next()).collect();
                awaited.send_replace(format!(",{},", all[writes - 1].2));
                for params in all {
                    let request = json!({ "type": "execute", "id": "w", "sql": INSERT, "params": params });
                    writer.feed(request.to_string().into()).await.unwrap();
                }
                writer.flush().await.unwrap();
                for _ in 0..writes {
                    assert!(next_text(writer).await.contains("\"done\""));
                }
                for _ in 0..SOCKETS {
                    arrivals.recv().await.unwrap();
                }
            }
        });
        (processor_micros(server.id()) - before) / (rounds * writes * SOCKETS) as f64
    };
    at_most(
        "crowd",
        interleave(5, [(1, &mut || cost(1, PIPELINED)), (1, &mut || cost(20, 1))]),
        "unpipelined",
        0.2,
    );
}
