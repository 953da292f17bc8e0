//! Two thousand sockets on one query: what a write costs the server for each of them, alone and in a pipeline.

use futures_util::SinkExt;
use serde_json::json;
use tokio::sync::mpsc;

use crate::fixture::{Fixture, INSERT, ROOM, messages};
use crate::processes::{Process, listening, livelite};
use crate::report::{at_most, interleave, processor_micros};
use crate::server::{join, next_text};

const SOCKETS: usize = 2000;
const PIPELINED: usize = 200;

pub fn run() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let fixture = Fixture::new();
    drop(fixture.bare("live.db"));
    let flags = ["--allow-writes", "--listen", "127.0.0.1:0", "--heartbeat", "1h"];
    let (Process(server), address) = &listening(livelite("serve", &fixture.path("live.db")).args(flags));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (heard, arrivals) = mpsc::unbounded_channel();
    for _ in 0..SOCKETS {
        let (mut socket, heard) = (runtime.block_on(join(address, ROOM, json!([0]))), heard.clone());
        runtime.spawn(async move {
            loop {
                assert!(next_text(&mut socket).await.contains("\"delta\""));
                _ = heard.send(());
            }
        });
    }
    let writer = runtime.block_on(join(address, "SELECT 1", json!([])));
    let state = std::cell::RefCell::new((writer, arrivals, messages(0..1)));
    // Every socket gets every write as a delta of its own.
    let cost = |rounds: usize, writes: usize| {
        let ((writer, arrivals, next), before) = (&mut *state.borrow_mut(), processor_micros(server.id()));
        runtime.block_on(async {
            for _ in 0..rounds {
                for _ in 0..writes {
                    let request = json!({ "type": "execute", "id": "w", "sql": INSERT, "params": next() });
                    writer.feed(request.to_string().into()).await.unwrap();
                }
                writer.flush().await.unwrap();
                for _ in 0..writes {
                    assert!(next_text(writer).await.contains("\"done\""));
                }
                for _ in 0..writes * SOCKETS {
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
