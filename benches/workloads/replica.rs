//! From a commit on the primary to a client of a replica, beside Litestream's own lag.
//! It needs `litestream` on the path.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fixture::{Fixture, INSERT, ROOM, bare_write, messages};
use crate::processes::{Process, listening, livelite, serve};
use crate::report::{at_most, quantile};
use crate::server::{join, next_text};

pub fn run() {
    let fixture = Fixture::new();
    let primary = fixture.bare("primary.db");
    let [path, store, copy, config] =
        ["primary.db", "store", "copy.db", "litestream.yml"].map(|name| fixture.path(name));
    assert!(livelite("track", &path).output().unwrap().status.success());
    let settings = format!(
        "dbs:\n  - path: {path:?}\n    monitor-interval: 50ms\n    replica:\n      path: {store:?}\n      sync-interval: 50ms\n"
    );
    std::fs::write(&config, settings).unwrap();
    let litestream = |command: &mut Command| {
        Process(command.stdout(Stdio::null()).spawn().expect("litestream is on the path"))
    };
    let _sender = litestream(Command::new("litestream").args(["replicate", "-config"]).arg(&config));
    std::thread::sleep(Duration::from_secs(2));
    let source = format!("file://{}", store.display());
    let _follower = litestream(
        Command::new("litestream")
            .args(["restore", "-f", "-follow-interval", "50ms", "-o"])
            .arg(&copy)
            .arg(source),
    );
    std::thread::sleep(Duration::from_secs(2));
    let (_server, address) = listening(serve(&copy).args(["--replica", "--listen", "127.0.0.1:0"]));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (mut client, mut next) = (runtime.block_on(join(&address, ROOM, json!([0]))), messages(0..1));
    let position = || std::fs::read(fixture.path("copy.db-txid")).unwrap_or_default();
    let lags = (0..100).map(|_| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(100..150)));
        let before = position();
        bare_write(&primary, INSERT, next());
        let committed = Instant::now();
        std::thread::scope(|scope| {
            let applied = scope.spawn(|| {
                while position() == before && committed.elapsed() < Duration::from_secs(10) {
                    std::thread::sleep(Duration::from_micros(200));
                }
                committed.elapsed()
            });
            assert!(runtime.block_on(next_text(&mut client)).contains("delta"));
            (committed.elapsed().as_secs_f64() * 1e6, applied.join().unwrap().as_secs_f64() * 1e6)
        })
    });
    let (ours, theirs): (Vec<f64>, Vec<f64>) = lags.unzip();
    at_most("replica", [ours, theirs].map(|lags| quantile(lags, 0.5)), "Litestream", 1.25);
}
