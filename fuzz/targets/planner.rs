//! Any text as a query. If it is taken and patched, it has as many rows after some writes as a rerun has.
#![no_main]

use std::time::Duration;

use livelite::{Database, Limits, Replica, Strategy};

const SCHEMA: &str = "
    CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER, t TEXT COLLATE NOCASE);
    CREATE TABLE b (id, n, t, PRIMARY KEY (id)) WITHOUT ROWID;
    CREATE VIEW v AS SELECT a.id, b.n, a.t FROM a LEFT JOIN b USING (id);
    INSERT INTO a VALUES (1, 1, 'x'), (2, NULL, 'y'); INSERT INTO b VALUES (1, 2, 'X');";
const WRITES: &str = "INSERT INTO a VALUES (3, 2, 'z'); UPDATE b SET n = 1; DELETE FROM a WHERE id = 2; INSERT INTO b VALUES (3, 3, NULL)";

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let mut limits = Limits::default();
    (limits.result_rows, limits.statement_time) = (1000, Some(Duration::from_millis(200)));
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(SCHEMA).unwrap();
    let Ok(mut live) = db.subscribe(sql, ()) else { return };
    db.execute(WRITES, ()).unwrap();
    db.sync().unwrap();
    let mut replica = Replica::new();
    while let Ok(Some(update)) = live.try_recv() {
        replica.apply(&update).unwrap();
    }
    let is_patched = live.info().is_ok_and(|info| info.strategy != Strategy::Rerun && info.error.is_none());
    if let (true, Ok(fresh)) = (is_patched, db.query(sql, ())) {
        assert_eq!(replica.rows().len(), fresh.len(), "{sql}");
    }
});
