//! A file for each tenant.

use std::time::Duration;

use livelite::rusqlite::Connection;
use livelite::{Database, ErrorCode, Limits, Pool, Replica, Subscription};

use crate::support::*;

const NOTES: &str = "SELECT body FROM notes ORDER BY rowid";

struct Tenants {
    pool: Pool,
    folder: tempfile::TempDir,
}

impl Tenants {
    fn new(builder: livelite::Builder, names: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tenants = Self { pool: builder.pool(folder.path().join("{tenant}.db")).unwrap(), folder };
        names.iter().for_each(|name| tenants.create(name, "WAL"));
        tenants
    }

    fn create(&self, name: &str, journal: &str) {
        self.outside(name, &format!("PRAGMA journal_mode = {journal}; CREATE TABLE notes (body); INSERT INTO notes VALUES ('{name}')"));
    }

    fn outside(&self, name: &str, sql: &str) {
        Connection::open(self.pool.path(name).unwrap()).unwrap().execute_batch(sql).unwrap();
    }

    fn watch(&self, name: &str, sql: &str) -> Watcher {
        Watcher(self.pool.get(name).unwrap().subscribe(sql, ()).unwrap(), Replica::new())
    }
}

/// It never asks the database for anything, so the database has to notice changes by itself.
struct Watcher(Subscription, Replica);

impl Watcher {
    fn until(&mut self, holds: impl Fn(&Replica) -> bool) {
        let started = std::time::Instant::now();
        eventually("the update comes", || {
            std::iter::from_fn(|| self.0.try_recv().unwrap())
                .for_each(|update| _ = self.1.apply(&update).unwrap());
            holds(&self.1)
        });
        assert!(started.elapsed() < Duration::from_secs(50), "only the last resort has found it");
    }

    fn until_rows(&mut self, rows: &str) {
        self.until(|replica| replica.error().is_none() && text(replica.rows()) == rows);
    }
}

#[test]
fn no_name_leads_outside_the_pattern_and_no_file_is_created() {
    let tenants = Tenants::new(Database::builder(), &["acme", "a_1-b"]);
    for name in
        ["", "nobody", "../acme", "./acme", "ACME", "acme.db", "acme\0", "é", "{tenant}", &"a".repeat(65)]
    {
        assert_eq!(tenants.pool.get(name).unwrap_err().code(), ErrorCode::NotFound, "{name}");
    }
    assert_eq!(tenants.folder.path().read_dir().unwrap().count(), 2);
    assert_eq!(text(&tenants.pool.get("a_1-b").unwrap().query(NOTES, ()).unwrap()), "a_1-b");
    assert!(Database::builder().pool("tenants/{tenant}").unwrap().path("acme-shm").is_err());
    assert!(Database::builder().pool("app.db").unwrap_err().message().contains("{tenant}"));
}

#[test]
fn idle_files_close_and_those_in_use_do_not() {
    let tenants = Tenants::new(Database::builder(), &["a", "b", "c", "d"]);
    let pool = &tenants.pool;
    pool.set_max_open(3);
    let (mut watched, held) = (tenants.watch("a", NOTES), pool.get("b").unwrap());
    pool.get("c").unwrap().execute("DELETE FROM notes", ()).unwrap();
    let last = pool.get("d").unwrap();
    assert_eq!(pool.open_tenants(), ["a", "b", "d"]);
    assert_eq!(pool.get("c").unwrap_err().code(), ErrorCode::Busy);

    drop(last);
    pool.set_idle(Duration::from_millis(20));
    eventually("it closes", || pool.open_tenants() == ["a", "b"]);
    assert_eq!((pool.metrics().commits, pool.metrics().subscriptions), (1, 1));
    watched.until_rows("a");
    assert!(pool.close("b") && !pool.close("b"));
    assert_eq!(held.execute("DELETE FROM notes", ()).unwrap_err().code(), ErrorCode::Closed);
    drop(watched);
    eventually("all are closed", || {
        pool.open_tenants().is_empty() && tenants.folder.path().read_dir().unwrap().count() == 4
    });
}

#[test]
fn a_file_that_closes_as_a_write_arrives_loses_nothing() {
    let tenants = Tenants::new(Database::builder(), &["a", "b", "c"]);
    tenants.pool.set_idle(Duration::ZERO);
    tenants.pool.set_max_open(2);
    std::thread::scope(|scope| {
        for seed in 0..2 {
            let (pool, mut dice) = (&tenants.pool, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for step in 0..150 {
                    pool.get(["a", "b", "c"][step % 3])
                        .unwrap()
                        .execute("INSERT INTO notes VALUES (1)", ())
                        .unwrap();
                    std::thread::sleep(Duration::from_micros(dice.u64(0..3000)));
                }
            });
        }
    });
    for name in ["a", "b", "c"] {
        assert_eq!(tenants.pool.get(name).unwrap().query(NOTES, ()).unwrap().len(), 101);
    }
}

#[test]
fn outside_writers_the_clock_and_windows_are_followed() {
    let tenants = Tenants::new(
        Database::builder().keep_journal_mode(true).clock_interval(Duration::from_millis(20)),
        &["wal"],
    );
    tenants.create("journal", "DELETE");
    for name in ["wal", "journal"] {
        let mut notes = tenants.watch(name, NOTES);
        notes.until_rows(name);
        // After many writes of its own, a file is polled for a while and then watched again.
        for own_writes in [0, 30, 0] {
            let db = tenants.pool.get(name).unwrap();
            (0..own_writes).for_each(|_| _ = db.execute("UPDATE notes SET body = random()", ()).unwrap());
            tenants.outside(name, &format!("UPDATE notes SET body = 'after {own_writes}'"));
            notes.until_rows(&format!("after {own_writes}"));
        }
    }
    tenants.outside("journal", "PRAGMA journal_mode = WAL");
    let mut notes = tenants.watch("journal", NOTES);
    tenants.outside("journal", "UPDATE notes SET body = 'in WAL mode'");
    notes.until_rows("in WAL mode");

    let mut clock = tenants.watch("wal", "SELECT unixepoch('now', 'subsec')");
    clock.until(|replica| !replica.rows().is_empty());
    let first = text(clock.1.rows());
    clock.until(|replica| text(replica.rows()) != first);
}

#[test]
#[cfg(unix)] // Windows refuses to replace or remove a file that is open.
fn a_file_may_be_replaced_removed_and_created_again() {
    let tenants = Tenants::new(Database::builder(), &["acme", "next"]);
    let (pool, at) = (&tenants.pool, |name: &str| tenants.folder.path().join(name));
    let mut notes = tenants.watch("acme", NOTES);
    pool.get("acme").unwrap().execute("INSERT INTO notes VALUES ('kept')", ()).unwrap();
    notes.until_rows("acme kept");

    std::fs::hard_link(at("acme.db"), at("old.db")).unwrap();
    std::fs::rename(at("next.db"), at("acme.db")).unwrap();
    notes.until_rows("next");
    assert_eq!(text(&pool.get("old").unwrap().query(NOTES, ()).unwrap()), "acme kept");

    ["acme.db", "acme.db-wal", "acme.db-shm"].iter().for_each(|name| std::fs::remove_file(at(name)).unwrap());
    notes.until(|replica| replica.error().is_some());
    assert_eq!(pool.get("acme").unwrap_err().code(), ErrorCode::NotFound);
    tenants.create("acme", "WAL");
    notes.until_rows("acme");
    tenants.outside("acme", "INSERT INTO notes VALUES ('again')");
    notes.until_rows("acme again");
}

#[test]
fn the_memory_limit_is_shared() {
    let mut limits = Limits::default();
    limits.memory_bytes = Some(1_500_000);
    let tenants = Tenants::new(Database::builder().limits(limits), &["a", "b"]);
    let large = "SELECT zeroblob(1000000) FROM notes";
    let mut first = tenants.watch("a", large);
    first.until(|replica| replica.rows().len() == 1);
    let second = || tenants.pool.get("b")?.subscribe(large, ())?.blocking_recv().unwrap();
    assert_eq!(second().unwrap_err().code(), ErrorCode::GlobalLimit);
    drop(first);
    eventually("there is room", || second().is_ok());
}

#[test]
fn locked_files_hold_up_no_other() {
    let names: Vec<String> = (0..30).map(|number| format!("locked-{number}")).collect();
    let tenants = Tenants::new(Database::builder().busy_timeout(PATIENCE), &["free"]);
    let locks: Vec<_> = names
        .iter()
        .map(|name| {
            tenants.create(name, "WAL");
            let (db, lock) = (
                tenants.pool.get(name).unwrap(),
                Connection::open(tenants.pool.path(name).unwrap()).unwrap(),
            );
            lock.execute_batch("BEGIN IMMEDIATE").unwrap();
            (lock, db.execute_async("DELETE FROM notes", ()))
        })
        .collect();
    let (mut notes, free) = (tenants.watch("free", NOTES), tenants.pool.get("free").unwrap());
    drop(free.execute_async("INSERT INTO notes VALUES ('own')", ()));
    notes.until_rows("free own");
    tenants.outside("free", "INSERT INTO notes VALUES ('outside')");
    notes.until_rows("free own outside");
    assert_eq!(tenants.pool.metrics().commits, 1);
    drop(locks);
    eventually("all have written", || tenants.pool.metrics().commits == 31);
}
