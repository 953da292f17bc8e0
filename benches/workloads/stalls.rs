//! The longest wait of a write while bulk work is done on a million subscriptions.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use livelite::{Database, Query, Subscriber};

use crate::fixture::{Fixture, ROOM, schema};
use crate::report::{line, micros};

pub fn run() {
    let fixture = Fixture::new();
    let db = crate::fixture::builder().open(fixture.path("live.db")).unwrap();
    db.execute_batch(&(schema(1000) + "CREATE TABLE log (line)")).unwrap();
    let connect = |first: i64| {
        let subscriber = db.connect();
        (first..first + 10_000).for_each(|room| {
            _ = subscriber.subscribe(&room.to_string(), Query::new(ROOM).params([room])).unwrap()
        });
        subscriber
    };
    let connections: Vec<Subscriber> = (0..1_000_000).step_by(10_000).map(connect).collect();

    let index =
        || _ = db.execute("CREATE INDEX by_body ON messages (body)", ()).and_then(|_| db.sync()).unwrap();
    let [longest_for_index, _] = beside_writes(&db, index);
    assert_eq!(db.manager().metrics().reruns, 0);
    let [longest, whole] = beside_writes(&db, || {
        drop(connections);
        assert_eq!(db.manager().metrics().subscriptions, 0);
    });
    // An index leaves no bulk work to compare with, so both are held against the time that all take to disconnect.
    for (name, longest) in [("stalls, an index", longest_for_index), ("stalls, disconnecting", longest)] {
        let detail = format!("{:.1} ms against {:.0}", longest / 1e3, whole / 1e3);
        line(
            name,
            &format!("the whole / {:.0}", whole / longest),
            "≤ 1/20",
            whole / longest >= 20.0,
            &detail,
        );
    }
}

/// The longest that a write on another thread takes during `work`, and the time of `work`.
fn beside_writes(db: &Database, work: impl FnOnce()) -> [f64; 2] {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut longest = 0.0;
            while !is_done.load(Relaxed) {
                longest = micros(|| _ = db.execute("INSERT INTO log VALUES (1)", ()).unwrap()).max(longest);
                std::thread::sleep(Duration::from_micros(200));
            }
            longest
        });
        std::thread::sleep(Duration::from_millis(5));
        let whole = micros(work);
        is_done.store(true, Relaxed);
        [writer.join().unwrap(), whole]
    })
}
