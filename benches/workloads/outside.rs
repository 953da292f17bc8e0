//! Another process commits at a steady rate beside 1,000 rooms, and livelite follows its WAL.

use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixture::{Fixture, INSERT, ROOM, bare_write, connect, messages};
use crate::processes::{Process, serve};
use crate::report::{at_most, line, quantile, whole_processor_micros};

pub fn run() {
    [(10, 150), (100, 1500), (1000, 6000)].into_iter().for_each(|(rate, commits)| at_rate(rate, commits));
}

fn at_rate(rate: u32, commits: u32) {
    let fixture = Fixture::new();
    drop((fixture.bare("bare.db"), fixture.bare("live.db")));
    let [watched, bare] = ["live.db", "bare.db"].map(|name| connect(&fixture.path(name)));
    let mut follower = Process(serve(&fixture.path("live.db")).arg("--stdio").spawn().unwrap());
    let (mut input, output, (sender, heard)) =
        (follower.0.stdin.take().unwrap(), follower.0.stdout.take().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        BufReader::new(output)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send((Instant::now(), line)))
    });
    for room in 0..1000 {
        writeln!(
            input,
            "{}",
            json!({ "type": "subscribe", "id": room.to_string(), "sql": ROOM, "params": [room] })
        )
        .unwrap();
        heard.recv().unwrap();
    }

    // The two files take turns, each after a pause, so that both find the caches equally cold.
    let (mut next, started, mut times, mut committed, mut longest) =
        (messages(0..1000), Instant::now(), [vec![], vec![]], Vec::new(), 0);
    for turn in 0..commits {
        let message = next();
        for (half, db) in [(0, &watched), (1, &bare)] {
            std::thread::sleep(
                (started + Duration::from_millis(500) * (2 * turn + half) / rate)
                    .saturating_duration_since(Instant::now()),
            );
            times[half as usize].push(bare_write(db, INSERT, message));
            committed.extend((half == 0).then(|| (message.2, Instant::now())));
        }
        longest = longest.max(fixture.path("live.db-wal").metadata().unwrap().len());
    }
    writeln!(input, "{}", json!({ "type": "sync", "id": "s" })).unwrap();
    let (mut lags, mut stats) = (Vec::new(), Value::Null);
    while stats["type"] != "stats" {
        let (arrived, text) = heard.recv().unwrap();
        stats = serde_json::from_str(&text).unwrap();
        // Asked earlier, its answer could overtake the updates that `synced` waits for.
        if stats["type"] == "synced" {
            writeln!(input, "{}", json!({ "type": "stats", "id": "s" })).unwrap();
        }
        let times = stats["ops"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|operation| operation["row"][1].as_i64());
        let commits = times.map(|ts| committed[(ts - committed[0].0) as usize].1);
        lags.extend(commits.map(|commit| arrived.saturating_duration_since(commit).as_secs_f64() * 1000.0));
    }
    assert_eq!(lags.len(), commits as usize, "an update was lost");

    at_most(&format!("outside, {rate} a second"), times.map(|times| quantile(times, 0.5)), "unwatched", 1.05);
    let unknown: f64 = stats["wal_unknown"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
    let share = 100.0 * unknown / stats["wal_looks"].as_f64().unwrap();
    let detail = format!(
        "a lag of {:.2} ms; a WAL of {:.1} MiB",
        quantile(lags, 0.5),
        longest as f64 / f64::from(1 << 20)
    );
    line(
        "",
        &format!("{share:.2}% of looks rerun"),
        if rate == 100 { "≤ 1" } else { "none" },
        rate != 100 || share <= 1.0,
        &detail,
    );
}

/// The server's processor time for another process's commits to a table that nobody watches, against commits to one that is watched.
pub fn elsewhere() {
    let cost = |insert: &str| {
        let fixture = Fixture::new();
        let (writer, mut next) = (fixture.bare("live.db"), messages(0..1));
        writer.execute_batch("CREATE TABLE drafts AS SELECT * FROM messages LIMIT 0").unwrap();
        let mut follower = Process(serve(&fixture.path("live.db")).arg("--stdio").spawn().unwrap());
        let (mut input, mut output) =
            (follower.0.stdin.take().unwrap(), BufReader::new(follower.0.stdout.take().unwrap()));
        writeln!(input, "{}", json!({ "type": "subscribe", "id": "room", "sql": ROOM, "params": [0] }))
            .unwrap();
        output.read_line(&mut String::new()).unwrap();
        std::thread::spawn(move || output.lines().count());
        let before = whole_processor_micros(follower.0.id());
        for _ in 0..2500 {
            bare_write(&writer, insert, next());
            std::thread::sleep(Duration::from_millis(2));
        }
        (whole_processor_micros(follower.0.id()) - before) / 2500.0
    };
    at_most("elsewhere", [cost(&INSERT.replace("messages", "drafts")), cost(INSERT)], "watched", 0.33);
}
