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

/// It counts its calls on the writer, which is the only connection that may write.
fn counting_on_writer(file: &File, budget: u64) -> (Database, Arc<AtomicU32>) {
    let calls = Arc::new(AtomicU32::new(0));
    let shared = calls.clone();
    let builder = Database::builder().slow_after(budget, Duration::MAX).on_connect(move |connection| {
        let (calls, is_writer) = (shared.clone(), !connection.is_readonly("main")?);
        connection.create_scalar_function("counted", 1, FunctionFlags::SQLITE_UTF8, move |call| {
            calls.fetch_add(is_writer.into(), SeqCst);
            call.get::<i64>(0)
        })
    });
    (builder.open(&file.path).unwrap(), calls)
}

const CHEAP_RERUN: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
                           SELECT counted(?1) + count(*) FROM n, users";

#[test]
fn a_commit_has_one_budget_for_all_its_queries() {
    let file = File::with(CHAT);
    let (db, calls) = counting_on_writer(&file, 20_000);
    let mut all: Vec<_> = (0..1000).map(|n| Recorder::new(&db, CHEAP_RERUN, [n])).collect();
    let mut patched = Recorder::new(&db, "SELECT name FROM users", ());
    calls.store(0, SeqCst);
    db.execute("INSERT INTO users VALUES (3, 'cy')", ()).unwrap();
    assert!((1..30).contains(&calls.load(SeqCst)), "{calls:?}");
    assert_eq!(patched.updates(), ["insert 2 (cy)"]);
    (0..).zip(&mut all).for_each(|(n, live)| assert_eq!(live.next(), format!("update 0 ({})", n + 150)));
}

#[test]
fn a_shared_query_does_not_wait_for_a_heavier_one_of_another_connection() {
    let file = File::with(&format!("{CHAT} UPDATE messages SET author = 9000;"));
    let (db, gate) = open(&file);
    let lighter = SLOW.replace("gate", "abs");
    let (mut alone, both) = (Recorder::new(&db, &lighter, ()), db.connect());
    both.subscribe("lighter", &lighter).unwrap();
    let closed = gate.lock.write().unwrap();
    both.subscribe("heavier", SLOW).unwrap();
    eventually("a reader has it", || gate.arrivals.load(SeqCst) == 1);
    for count in 4..10 {
        db.execute("INSERT INTO messages (author) VALUES (1)", ()).unwrap();
        assert_eq!(alone.next(), format!("update 0 (9000,{count})"));
    }
    drop(closed);
}

#[test]
fn what_is_left_over_does_not_wait_for_slow_queries_on_every_reader() {
    let file = File::with(&format!("{CHAT} UPDATE messages SET author = 9000;"));
    let (db, gate) = open(&file);
    let closed = gate.lock.write().unwrap();
    let _slow: Vec<_> =
        (0..6).map(|n| db.subscribe(&format!("{SLOW} WHERE ? NOTNULL"), [n]).unwrap()).collect();
    eventually("four readers are busy", || gate.arrivals.load(SeqCst) == 4);
    let sql = CHEAP_RERUN.replace("counted", "abs");
    let mut cheap: Vec<_> = (0..100).map(|n| Recorder::new(&db, &sql, [n])).collect();
    db.execute("INSERT INTO users VALUES (3, 'cy')", ()).unwrap();
    cheap.iter_mut().for_each(|live| _ = live.next());
    assert_eq!(gate.arrivals.load(SeqCst), 4);
    drop(closed);
}
