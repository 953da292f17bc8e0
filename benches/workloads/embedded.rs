//! The workloads that run in one process.

use std::sync::Arc;
use std::time::Duration;

use crate::fixture::*;
use crate::report::{at_most, cheaper, interleave, line, memory, micros, processor_micros};

/// The latency of an insert with `count` subscriptions, and that of a bare one.
pub fn insert_latency(sql: &'static str, count: i64) -> [f64; 2] {
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let (mut rooms, mut next) = (Rooms::new(&db, sql, count), messages(0..count.min(1000)));
    let times =
        interleave(20, [(200, &mut || rooms.insert()), (200, &mut || bare_write(&bare, INSERT, next()))]);
    rooms.check();
    assert_eq!(db.manager().metrics().reruns, 0);
    times
}

pub fn rooms() {
    for (count, target) in [(1, 1.5), (1000, 1.6), (100_000, 1.6)] {
        at_most(&format!("rooms, N = {count}"), insert_latency(ROOM, count), "bare", target);
    }
}

/// Each room has a query text of its own, against one text for all.
pub fn templates() {
    let fixture = Fixture::new();
    let (many, one) = (fixture.live("many.db"), fixture.live("one.db"));
    let own_text = |room: i64| ROOM.replace("body", &format!("body AS body_{room}"));
    let mut watchers: Vec<Watcher> =
        (0..2000).map(|room| Watcher::new(&many, &own_text(room), [room])).collect();
    let (mut rooms, mut next) = (Rooms::new(&one, ROOM, 2000), messages(0..1000));
    let mut insert = || {
        let message = next();
        watchers[message.0 as usize].after(|| _ = many.execute(INSERT, message).unwrap())
    };
    let times = interleave(20, [(200, &mut insert), (200, &mut || rooms.insert())]);
    (0..1000).for_each(|room| watchers[room as usize].check(&many, &own_text(room), [room]));
    at_most("templates", times, "one text", 1.5);
}

pub fn wide() {
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let mut watcher = Watcher::new(&db, WIDE, ());
    let times = interleave(
        10,
        [(200, &mut wide_updates(&db, &mut watcher, 50_000)), (2, &mut || rerun(&bare, WIDE, ()))],
    );
    watcher.check(&db, WIDE, ());
    cheaper("wide", times, "rerun", 200.0);
}

pub fn unwatched() {
    unwatched_inserts("unwatched", 1000..2000);
    // The bare inserts are cheaper then, and ours are not.
    unwatched_inserts("unwatched, ten rooms", 1000..1010);
}

fn unwatched_inserts(name: &str, into: std::ops::Range<i64>) {
    let fixture = Fixture::new();
    let (db, mut bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let mut rooms = Rooms::new(&db, ROOM, 1000);
    let thousand = |connection: &livelite::rusqlite::Connection,
                    next: &mut dyn FnMut() -> (i64, i64, i64)| {
        let mut statement = connection.prepare_cached(INSERT)?;
        (0..1000).try_for_each(|_| statement.execute(next()).map(drop)).map_err(livelite::Error::from)
    };
    let (mut for_live, mut for_bare) = (messages(into.clone()), messages(into));
    let mut live = || micros(|| _ = db.write(|tx| thousand(tx, &mut for_live)).unwrap());
    let mut bare = || {
        micros(|| {
            let tx = bare.transaction().unwrap();
            thousand(&tx, &mut for_bare).unwrap();
            tx.commit().unwrap();
        })
    };
    at_most(name, interleave(40, [(1, &mut live), (1, &mut bare)]), "bare", 1.5);
    rooms.check();
    assert_eq!(db.manager().metrics().patches, 0);
}

pub fn subscribe() {
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let _others = Rooms::new(&db, ROOM, 500);
    let (mut for_live, mut for_bare) = (messages(500..1000), messages(500..1000));
    let mut live = || {
        let mut kept = None;
        micros(|| {
            let mut subscription = db.subscribe(ROOM, [for_live().0]).unwrap();
            kept = Some((subscription.blocking_recv().unwrap().unwrap(), subscription));
        })
    };
    at_most(
        "subscribe",
        interleave(20, [(100, &mut live), (100, &mut || rerun(&bare, ROOM, [for_bare().0]))]),
        "rerun",
        3.0,
    );
}

pub fn fan_out() {
    const SUBSCRIBERS: usize = 10_000;
    let fixture = Fixture::new();
    let (db, mut next) = (fixture.live("live.db"), messages(0..1));
    let mut watchers: Vec<_> = (0..SUBSCRIBERS).map(|_| Watcher::new(&db, ROOM, [0])).collect();
    let mut channels: Vec<_> = (0..SUBSCRIBERS).map(|_| tokio::sync::mpsc::channel(16)).collect();
    let mut live = || {
        let time = micros(|| _ = db.execute(INSERT, next()).unwrap());
        watchers.iter_mut().for_each(Watcher::drain);
        time / SUBSCRIBERS as f64
    };
    let mut tokio = || {
        let message = Arc::new([0u8; 64]);
        let time =
            micros(|| channels.iter().for_each(|(sender, _)| sender.try_send(message.clone()).unwrap()));
        channels.iter_mut().for_each(|(_, receiver)| drop(receiver.try_recv().unwrap()));
        time / SUBSCRIBERS as f64
    };
    at_most("fan-out", interleave(10, [(5, &mut live), (5, &mut tokio)]), "channel send", 3.0);
    watchers[SUBSCRIBERS - 1].check(&db, ROOM, [0]);
    assert_eq!(db.manager().metrics().patches, 55, "one evaluation for each insert");
}

pub fn idle() {
    let fixture = Fixture::new();
    let db = crate::fixture::builder().open(fixture.path("live.db")).unwrap();
    db.execute_batch(&schema(1000)).unwrap();
    let resident = || memory(std::process::id(), "VmRSS");
    let before = resident();
    let _held: Vec<_> =
        (0..100_000).map(|room| Watcher::new(&db, ROOM, [1000 + room]).subscription).collect();
    let each = (resident() - before) / 100_000.0;
    let cpu = || processor_micros(std::process::id());
    let started = cpu();
    std::thread::sleep(Duration::from_secs(2));
    line(
        "idle",
        &format!("{each:.2} KiB each"),
        "≤ 2",
        each <= 2.0,
        &format!("{:.2}% of a core", (cpu() - started) / 2e4),
    );
}

pub fn group() {
    let fixture = Fixture::new();
    let (db, bare, mut next) = (fixture.live("live.db"), fixture.bare("bare.db"), messages(0..1000));
    let mut watcher = Watcher::new(&db, GROUP, ());
    let mut live = || watcher.after(|| _ = db.execute(INSERT, next()).unwrap());
    cheaper(
        "group",
        interleave(10, [(200, &mut live), (2, &mut || rerun(&bare, GROUP, ()))]),
        "rerun",
        500.0,
    );
    watcher.check(&db, GROUP, ());
}

pub fn join() {
    at_most("join, insert", insert_latency(ROOM_WITH_NAMES, 1000), "bare", 1.6);
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let (mut rooms, mut step) = (Rooms::new(&db, ROOM_WITH_NAMES, 1000), 0);
    // Every update is in its mailbox when the write returns.
    let mut rename = || {
        step += 1;
        let time = micros(|| {
            _ = db
                .execute("UPDATE users SET name = 'name ' || ? WHERE id = ?", (step, step * 7919 % 9973 + 1))
                .unwrap()
        });
        rooms.watchers.iter_mut().for_each(Watcher::drain);
        time
    };
    let mut all = || (0..1000).map(|room| rerun(&bare, ROOM_WITH_NAMES, [room])).sum();
    cheaper("join, rename", interleave(10, [(50, &mut rename), (1, &mut all)]), "all reruns", 30.0);
    rooms.check();
}

pub fn bulk() {
    let (reruns, detail) = bulk_cost("UPDATE messages SET ts = ts + 1");
    line("bulk", &format!("bare + {reruns:.2} × rerun"), "≤ 3", reruns <= 3.0, &detail);
    // With a WHERE, it is not known in advance to write every row, so it fires the triggers.
    let (reruns, detail) = bulk_cost("UPDATE messages SET ts = ts + 1 WHERE ts > 0");
    println!("{:<22} bare + {reruns:.2} × rerun with a WHERE: {detail}", "");
}

/// What a statement costs beyond the bare one, in reruns.
fn bulk_cost(sql: &str) -> (f64, String) {
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let mut watcher = Watcher::new(&db, WIDE, ());
    let mut live = || watcher.after(|| _ = db.execute(sql, ()).unwrap());
    let [live, write, once] = interleave(
        15,
        [(1, &mut live), (1, &mut || bare_write(&bare, sql, ())), (1, &mut || rerun(&bare, WIDE, ()))],
    );
    watcher.check(&db, WIDE, ());
    ((live - write) / once, format!("{live:.0} µs; bare {write:.0}, rerun {once:.0}"))
}
