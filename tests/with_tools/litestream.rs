//! One primary and two replicas behind real Litestream, under steady writes.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use livelite::remote::Client;
use livelite::{Replica, Track};

use crate::process::*;
use crate::support::*;

/// Each commit adds one to both, far apart in the file, so half a batch would show as a difference.
const PAIR: &str =
    "SELECT (SELECT author FROM messages WHERE id = 1), (SELECT author FROM messages WHERE id = 5000)";
const QUERIES: [&str; 3] = [
    PAIR,
    "SELECT id, author FROM messages WHERE room = 1 ORDER BY id",
    "SELECT name FROM users ORDER BY id",
];

#[tokio::test(flavor = "multi_thread")]
async fn every_client_ends_with_the_primarys_rows() {
    let file = File::with(&format!(
        "{CHAT} WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) INSERT INTO messages SELECT i, 9, 1, i FROM n;"
    ));
    let (db, at) = (file.open(), |name: &str| file.folder.path().join(name));
    db.track(&Track::tables(["messages"])).unwrap();
    let replica = |name| serve(&at(name), &["--replica", "--primary", "http://primary.example"]);
    let ((first, one), (_second, two)) = (replica("one.db"), replica("two.db"));
    assert_eq!(body(&http(&one, "GET /healthz", ""))["status"], "waiting");

    let settings = format!(
        "dbs:\n  - path: {:?}\n    monitor-interval: 50ms\n    replica:\n      path: {:?}\n      sync-interval: 50ms\n",
        file.path,
        at("store")
    );
    let _sender = Process::start(
        Command::new("litestream")
            .args(["replicate", "-config"])
            .arg(file.beside("litestream.yml", settings)),
    );
    let is_whole = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.is_ok_and(|entry| entry.path().extension().is_some_and(|end| end == "ltx"))
    };
    eventually("there is something to restore", || {
        at("store/ltx/0").read_dir().is_ok_and(|mut files| files.any(is_whole))
    });
    let source = format!("file://{}", at("store").display());
    let follow =
        |name| Script(Process::start(Command::new("examples/replica/follow.sh").arg(at(name)).arg(&source)));
    let (_follower, follower) = (follow("one.db"), follow("two.db"));
    let position =
        |address: &str| body(&http(address, "GET /healthz", ""))["replica"]["position"].as_u64().unwrap_or(0);
    let moves_on = |address: &str| {
        let start = position(address);
        eventually("the replica moves on", || position(address) > start + 5);
    };

    let (is_done, writer) = (Arc::new(AtomicBool::new(false)), db.clone());
    let writing = std::thread::spawn({
        let is_done = is_done.clone();
        move || {
            while !is_done.load(Relaxed) {
                writer.execute("UPDATE messages SET author = author + 1 WHERE id IN (1, 5000); UPDATE users SET name = random()", ()).unwrap();
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    });
    [&one, &two].into_iter().for_each(|address| moves_on(address));
    let clients = [
        Client::builder([&one, &two]).connect().await.unwrap(),
        Client::builder([&two]).connect().await.unwrap(),
    ];
    let mut lives: Vec<_> = clients
        .iter()
        .flat_map(|client| QUERIES.map(|sql| (sql, client.subscribe(sql, ()).unwrap())))
        .collect();
    let mut pairs = clients[1].subscribe(PAIR, ()).unwrap();
    let checking = tokio::spawn(async move {
        let mut replica = Replica::new();
        while let Some(update) = pairs.recv().await {
            replica
                .apply(&update.unwrap())
                .unwrap()
                .iter()
                .for_each(|row| assert_eq!(row.values()[0], row.values()[1]));
        }
    });
    assert!(
        clients[0]
            .execute("DELETE FROM users", ())
            .await
            .unwrap_err()
            .message()
            .contains("http://primary.example")
    );

    moves_on(&two);
    drop((first, follower));
    let follower = follow("two.db");
    moves_on(&two);
    drop(follower);
    // A position that Litestream refuses to go on from.
    std::fs::write(at("two.db-txid"), "not a position").unwrap();
    let _follower = follow("two.db");
    moves_on(&two);
    is_done.store(true, Relaxed);
    writing.join().unwrap();

    for (sql, live) in &mut lives {
        until(live, &mut Replica::new(), &text(&db.query(sql, ()).unwrap())).await;
    }
    let metrics = http(&two, "GET /metrics", "").1;
    assert!(
        metrics.contains("livelite_replica_position") && !metrics.contains("\nlivelite_patches_total 0\n")
    );
    clients[1].close();
    checking.await.unwrap();
}
