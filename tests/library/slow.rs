//! Slow queries. A function that waits at a gate stands in for slowness, so nothing is timed.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use livelite::Database;
use livelite::rusqlite::functions::FunctionFlags;

use crate::support::*;

const SLOW: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < (SELECT max(author) FROM messages))
                    SELECT gate(count(*)), (SELECT count(*) FROM messages) FROM n";

#[derive(Default)]
struct Gate {
    lock: RwLock<()>,
    arrivals: AtomicU32,
}

fn open(file: &File) -> (Database, Arc<Gate>) {
    let gate = Arc::new(Gate::default());
    let shared = gate.clone();
    let builder = Database::builder().slow_after(5000, Duration::MAX).on_connect(move |connection| {
        let gate = shared.clone();
        connection.create_scalar_function("gate", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            gate.arrivals.fetch_add(1, SeqCst);
            drop(gate.lock.read());
            call.get::<i64>(0)
        })
    });
    (builder.open(&file.path).unwrap(), gate)
}

#[test]
fn a_query_that_turns_slow_holds_up_only_its_own_connection_and_skips_ahead() {
    let file = File::with(CHAT);
    let (db, gate) = open(&file);
    let (mut other, mut subscriber) = (Recorder::new(&db, "SELECT count(*) FROM messages", ()), db.connect());
    subscriber.subscribe("slow", SLOW).unwrap();
    subscriber.subscribe("fast", "SELECT count(*) FROM messages").unwrap();
    assert_eq!(std::iter::from_fn(|| subscriber.try_recv().unwrap()).count(), 2);

    let closed = gate.lock.write().unwrap();
    let insert = || db.execute("INSERT INTO messages (author) VALUES (9000)", ()).unwrap().version;
    let first = insert();
    eventually("a reader has it", || gate.arrivals.load(SeqCst) == 2);
    let last = (0..20).map(|_| insert()).max().unwrap();
    assert_eq!((other.updates().len(), other.rows()), (21, "24".into()));
    assert!(subscriber.try_recv().unwrap().is_none());

    drop(closed);
    db.sync().unwrap();
    let events = std::iter::from_fn(|| subscriber.try_recv().unwrap());
    let mut events: Vec<_> = events
        .map(|event| (event.update.as_ref().unwrap().version(), describe(&event.update.unwrap()), event.more))
        .collect();
    assert_eq!(events.iter().map(|event| event.2).collect::<Vec<_>>(), [true, false, true, false]);
    events.sort();
    let expected = [
        (first, "update 0 (4)"),
        (first, "update 0 (9000,4)"),
        (last, "update 0 (24)"),
        (last, "update 0 (9000,24)"),
    ];
    assert_eq!(events.iter().map(|event| (event.0, event.1.as_str())).collect::<Vec<_>>(), expected);
    assert_eq!(gate.arrivals.load(SeqCst), 3);
}

#[test]
fn subscribe_does_not_wait_for_a_slow_first_run_and_leaving_stops_it() {
    let file = File::with(CHAT);
    for db in [file.open(), chat()] {
        let mut endless = db.subscribe(ENDLESS, ()).unwrap();
        assert!(endless.try_recv().unwrap().is_none());
        assert_eq!(db.manager().metrics().slow_queries, 1);
        drop(endless);
        assert_eq!(
            Recorder::new(&db, &ENDLESS.replace("FROM n)", "FROM n WHERE i < 100000)"), ()).rows(),
            "100000"
        );
    }
}

#[test]
fn a_schema_change_voids_a_round_under_way() {
    let file = File::with(&format!("{CHAT} UPDATE messages SET author = 9000;"));
    let (db, gate) = open(&file);
    let closed = gate.lock.write().unwrap();
    let mut slow = db.subscribe(SLOW, ()).unwrap();
    eventually("a reader has it", || gate.arrivals.load(SeqCst) == 1);
    db.execute("DROP TABLE messages; CREATE TABLE messages AS SELECT 8000 AS author", ()).unwrap();
    drop(closed);
    assert_eq!(describe(&slow.blocking_recv().unwrap().unwrap()), "snapshot 8000,1");
}
