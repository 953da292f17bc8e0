//! Behaviour beside a slow query, and at ten times the usual sizes.

use std::time::{Duration, Instant};

use livelite::Limits;

use crate::fixture::*;
use crate::report::{at_most, interleave, line, memory, micros, quantile};

pub fn slow() {
    let fixture = Fixture::new();
    let (db, bare) = (fixture.live("live.db"), fixture.bare("bare.db"));
    let counting = |to: f64| {
        format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {to:.0}) SELECT count(*), (SELECT max(id) FROM messages) FROM n"
        )
    };
    let one_second = counting(1e12 / rerun(&bare, &counting(1e6), ()));
    let (mut rooms, mut samples, mut wal) = (Rooms::new(&db, ROOM, 1000), [Vec::new(), Vec::new()], 0);
    for side in [0, 1, 0, 1] {
        let mut slow = (side == 1).then(|| Watcher::new(&db, &one_second, ()));
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(4) {
            samples[side].push(rooms.insert());
            wal = wal.max(fixture.path("live.db-wal").metadata().unwrap().len());
            std::thread::sleep(Duration::from_micros(500));
        }
        db.sync().unwrap();
        slow.iter_mut().for_each(|slow| slow.check(&db, &one_second, ()));
    }
    let [without, beside] = samples.map(|samples| quantile(samples, 0.99));
    at_most("slow, others' p99", [beside, without], "without it", 3.0);
    println!("{:<22} the WAL peaked at {} MiB", "", wal >> 20);
    rooms.check();
}

/// Each figure at the usual size and at ten times it. Where it follows the job, it is per row or per subscription.
pub fn scale() {
    let [small, large] = [1, 10].map(|factor| {
        let (fixture, rows) = (Fixture::new(), 100_000 * factor);
        let mut limits = Limits::default();
        limits.subscriptions += 1;
        let db = crate::fixture::builder().limits(limits).open(fixture.path("live.db")).unwrap();
        db.execute_batch(&schema(rows)).unwrap();
        let (resident, wide) =
            (|| memory(std::process::id(), "VmRSS"), WIDE.replace("50000", &(rows / 2).to_string()));
        let (before, mut watcher) = (resident(), None);
        let load = micros(|| watcher = Some(Watcher::new(&db, &wide, ()))) / (rows / 2) as f64;
        let (row_memory, mut watcher) =
            ((resident() - before) * 1024.0 / (rows / 2) as f64, watcher.unwrap());
        let [patch] = interleave(5, [(200, &mut wide_updates(&db, &mut watcher, rows / 2))]);
        let bulk =
            watcher.after(|| _ = db.execute("UPDATE messages SET ts = ts + 1", ()).unwrap()) / rows as f64;
        watcher.check(&db, &wide, ());

        let (before, mut rooms) = (resident(), None);
        let subscribe = micros(|| rooms = Some(Rooms::new(&db, ROOM, rows))) / rows as f64;
        let (room_memory, mut rooms) = ((resident() - before) * 1024.0 / rows as f64, rooms.unwrap());
        let [insert] = interleave(5, [(200, &mut || rooms.insert())]);
        rooms.check();
        // Departed subscriptions are ended later, and counting the subscriptions waits for that.
        let leave = micros(|| {
            drop(rooms);
            assert_eq!(db.manager().metrics().subscriptions, 1);
        }) / rows as f64;
        [load, row_memory, patch, bulk, subscribe, room_memory, insert, leave]
    });
    let names = [
        "first run, µs a row",
        "bytes a row",
        "one-row patch, µs",
        "bulk update, µs a row",
        "subscribe, µs",
        "bytes a subscription",
        "insert, µs",
        "unsubscribe, µs",
    ];
    for ((name, small), large) in names.into_iter().zip(small).zip(large) {
        line(
            name,
            &format!("{:.2} × at ten times", large / small),
            "≤ 2",
            large / small <= 2.0,
            &format!("{large:.1} against {small:.1}"),
        );
    }
}
