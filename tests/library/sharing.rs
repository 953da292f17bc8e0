//! Async writes, which share commits. Each must end as it would alone.

use std::sync::mpsc;
use std::time::Duration;

use livelite::{Database, ErrorCode, Executed, Limits, PendingWrite, Result};

use crate::support::*;

const BANK: &str = "
    PRAGMA foreign_keys = ON;
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, cents INTEGER NOT NULL CHECK (cents >= 0));
    CREATE TABLE cards (id INTEGER PRIMARY KEY, account REFERENCES accounts DEFERRABLE INITIALLY DEFERRED, note);
    CREATE TRIGGER no_sevens BEFORE UPDATE ON cards WHEN new.note = 7 BEGIN SELECT raise(ROLLBACK, 'seven'); END;";
const ENDLESS: &str = "INSERT INTO cards (note) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";

fn wait(write: PendingWrite) -> Result<Executed> {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(write)
}

/// Queues the writes while the writer is busy, so that all wait at once.
fn together(db: &Database, writes: &[String]) -> Vec<Result<Executed>> {
    let queue =
        || Ok::<_, livelite::Error>(writes.iter().map(|sql| db.execute_async(sql, ())).collect::<Vec<_>>());
    db.write(|_| queue()).unwrap().value.into_iter().map(wait).collect()
}

fn random_write(rng: &mut fastrand::Rng) -> String {
    let [a, b] = [(); 2].map(|()| rng.u8(..9));
    match rng.u8(..14) {
        0 | 1 => format!("INSERT INTO accounts VALUES ({a}, {b}) RETURNING cents"),
        2 => format!("INSERT OR ROLLBACK INTO accounts VALUES ({a}, {b})"),
        3 => format!("INSERT OR FAIL INTO accounts VALUES ({a}, 1), ({b}, 2)"),
        4 | 5 => format!(
            "UPDATE accounts SET cents = cents + 2 WHERE id = {a}; UPDATE accounts SET cents = cents - 2 WHERE id = {b}"
        ),
        6 => format!("DELETE FROM accounts WHERE id = {a}"),
        7 => format!("INSERT INTO cards (account) VALUES ({a})"),
        8 => format!("INSERT INTO cards (account) VALUES ({a}); REPLACE INTO accounts VALUES ({a}, {b})"),
        9 => format!("UPDATE cards SET note = {a} RETURNING id"),
        10 => format!("DELETE FROM cards WHERE account = {a}"),
        11 => format!("SAVEPOINT s; DELETE FROM cards; ROLLBACK TO s; INSERT INTO accounts VALUES ({a}, 5)"),
        12 => format!("CREATE INDEX i{a} ON cards (note)"),
        _ => format!("INSERT INTO acounts VALUES ({a}); RELEASE _livelite_write"),
    }
}

#[test]
fn any_mix_of_good_and_failing_writes_ends_as_it_would_one_at_a_time() {
    let sql =
        "SELECT a.id, cents, c.id, note FROM accounts a LEFT JOIN cards c ON account = a.id ORDER BY 1, 3";
    let outcome =
        |done: Result<Executed>| done.map(|done| (done.changes, done.last_insert_rowid, text(&done.rows)));
    for seed in 0..20 {
        let [shared, plain] = [(); 2].map(|()| Database::open_in_memory().unwrap());
        [&shared, &plain].iter().for_each(|db| _ = db.execute_batch(BANK).unwrap());
        let mut feeds = [&shared, &plain].map(|db| db.changes().unwrap());
        let (mut rng, mut live) = (fastrand::Rng::with_seed(seed), Recorder::new(&shared, sql, ()));
        for _ in 0..8 {
            let writes: Vec<String> = (0..rng.u8(1..30)).map(|_| random_write(&mut rng)).collect();
            for (write, done) in writes.iter().zip(together(&shared, &writes)) {
                assert_eq!(outcome(done), outcome(plain.execute(write, ())), "seed {seed}: {write}");
            }
            assert_eq!(live.rows(), text(&plain.query(sql, ()).unwrap()), "seed {seed}");
        }
        let [ours, theirs] = feeds.each_mut().map(|feed| {
            let changes = std::iter::from_fn(|| feed.try_recv().unwrap());
            changes
                .map(|change| format!("{} {:?} {:?}", change.table, change.before, change.after))
                .collect::<Vec<_>>()
        });
        assert_eq!(ours, theirs, "seed {seed}");
    }
}

#[test]
fn writes_that_wait_share_a_commit_and_one_update() {
    let db = chat();
    let (mut room, before) = (Recorder::new(&db, ROOM, [7]), db.manager().metrics());
    let writes: Vec<String> =
        (10..50).map(|id| format!("INSERT INTO messages VALUES ({id}, 7, 1, 'x')")).collect();
    let versions: Vec<u64> = together(&db, &writes).into_iter().map(|done| done.unwrap().version).collect();
    let after = db.manager().metrics();
    let commits = after.commits - before.commits - 1;
    // A commit takes no further write after 10 ms, which a busy machine can reach.
    assert!(commits < 10 && versions.is_sorted(), "{versions:?}");
    assert_eq!((after.writes - before.writes - 1, room.updates().len() as u64), (40, commits));
}

#[test]
fn a_slow_write_fails_alone_and_a_full_queue_is_busy() {
    let mut limits = Limits::default();
    (limits.statement_time, limits.queued_writes) = (Some(Duration::from_millis(200)), 3);
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(BANK).unwrap();
    let insert = |id: u8| format!("INSERT INTO accounts VALUES ({id}, 0)");
    let codes = together(&db, &[insert(1), ENDLESS.into(), insert(2), insert(3)])
        .into_iter()
        .map(|done| done.err().map(|error| error.code()));
    assert_eq!(codes.collect::<Vec<_>>(), [None, Some(ErrorCode::Timeout), None, Some(ErrorCode::Busy)]);
    assert_eq!(text(&db.query("SELECT id FROM accounts", ()).unwrap()), "1 2");
}

#[test]
fn a_full_disk_in_a_shared_commit_loses_nothing_that_was_acknowledged() {
    let file = File::with("CREATE TABLE files (id INTEGER PRIMARY KEY, bytes)");
    let db = Database::builder().pragma("max_page_count", 40).open(&file.path).unwrap();
    let mut live = Recorder::new(&db, "SELECT id FROM files ORDER BY id", ());
    let size = |id: usize| if id % 3 == 1 { 30_000 } else { 10 };
    let writes: Vec<String> =
        (0..60).map(|id| format!("INSERT INTO files VALUES ({id}, zeroblob({}))", size(id))).collect();
    let done = together(&db, &writes);
    let acknowledged: Vec<String> = (0..60).filter(|&id| done[id].is_ok()).map(|id| id.to_string()).collect();
    assert!(done[58].as_ref().is_err_and(|error| error.message().contains("full")) && done[59].is_ok());
    assert_eq!(
        [live.rows(), text(&file.open().query("SELECT id FROM files", ()).unwrap())],
        [(); 2].map(|()| acknowledged.join(" "))
    );
}

#[test]
fn closing_the_database_finishes_the_writes_that_are_queued() {
    let file = File::with(BANK);
    let (db, (release, released)) = (file.open(), mpsc::channel::<()>());
    let other = file.connect();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let holder = std::thread::spawn(move || released.recv().map(|()| drop(other)));
    let pending: Vec<_> =
        (0..5).map(|id| db.execute_async("INSERT INTO accounts VALUES (?, 0)", [id])).collect();
    release.send(()).unwrap();
    drop(db);
    holder.join().unwrap().unwrap();
    assert!(pending.into_iter().all(|write| wait(write).is_ok()));
}

#[test]
fn mending_an_old_orphan_excuses_no_neighbours_broken_key() {
    let file =
        File::with(&format!("{BANK} PRAGMA foreign_keys = OFF; INSERT INTO cards (account) VALUES (7)"));
    let db = file.open();
    let writes = [
        "INSERT INTO cards (account) VALUES (7); INSERT INTO accounts VALUES (7, 0)",
        "INSERT INTO cards (account) VALUES (8)",
        "INSERT INTO accounts VALUES (1, 0), (2, 0)",
        "INSERT INTO accounts VALUES (3, changes() * 10 + last_insert_rowid())",
    ];
    let outcomes = together(&db, &writes.map(String::from));
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, false, true, true]);
    assert!(db.execute(writes[0], ()).is_err(), "alone, it fails too");
    assert_eq!(text(&db.query("SELECT account FROM cards", ()).unwrap()), "7");
    assert_eq!(text(&db.query("SELECT cents FROM accounts WHERE id = 3", ()).unwrap()), "22");
}
