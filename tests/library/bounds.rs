//! Memory and the WAL stay bounded.

use std::time::Duration;

use livelite::{Database, ErrorCode, Limits};

use crate::support::*;

const MEGABYTE: &str = "SELECT id, zeroblob(1000000), name, ? FROM users WHERE id = 1";

#[test]
fn the_memory_limit_refuses_new_subscriptions_and_ends_none() {
    let mut limits = Limits::default();
    limits.memory_bytes = Some(3_500_000);
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    let megabytes = || db.manager().metrics().memory_bytes / 1_000_000;
    let is_refused = |n: i64| {
        let first = db.subscribe(MEGABYTE, [n]).and_then(|mut live| live.blocking_recv().unwrap());
        first.is_err_and(|error| error.code() == ErrorCode::GlobalLimit)
    };
    let mut held: Vec<_> = [0, 0, 1, 2, 0].map(|n| Recorder::new(&db, MEGABYTE, [n])).into();
    assert_eq!((megabytes(), is_refused(3), is_refused(2)), (3, true, false));

    // Two paused subscribers share one old result, and each of the others has an update unread.
    held[..2].iter().for_each(|live| live.subscription.pause().unwrap());
    db.execute("UPDATE users SET name = 'new'", ()).unwrap();
    assert_eq!((megabytes(), is_refused(2)), (7, true));
    held[..2].iter().for_each(|live| live.subscription.resume().unwrap());
    held.iter_mut().for_each(|live| assert_eq!(live.updates().len(), 1));
    assert_eq!(megabytes(), 3);
    held.clear();
    assert_eq!(db.manager().metrics().memory_bytes, 0);
}

#[test]
fn overlapping_slow_queries_let_another_writer_reset_its_wal() {
    for read_only in [true, false] {
        let file = File::with(&format!("{CHAT} CREATE TABLE pad AS SELECT 0 AS n, zeroblob(0) AS bytes"));
        let db = Database::builder().read_only(read_only).open(&file.path).unwrap();
        let slow =
            |steps| ENDLESS.replace("FROM n)", &format!("FROM n WHERE i < {steps} + (SELECT n FROM pad))"));
        let _live = [200_000, 310_000, 430_000].map(|steps| Recorder::new(&db, &slow(steps), ()));
        let (other, mut longest) = (file.connect(), 0);
        other.execute_batch("PRAGMA synchronous = OFF").unwrap();
        // It writes 160 MB.
        for _ in 0..800 {
            other.execute("UPDATE pad SET n = n + 1, bytes = randomblob(200000)", ()).unwrap();
            longest = longest.max(std::fs::metadata(format!("{}-wal", file.path.display())).unwrap().len());
            std::thread::sleep(Duration::from_millis(8));
        }
        assert!(longest < 100 << 20, "{longest}");
    }
}
