//! The shapes of `tracker.sql`, `composed.sql` and `screens.sql`: what a write costs under their subscriptions, against the
//! same write with none.

use livelite::{Database, Params, Value};

use crate::fixture::{Fixture, Watcher, connect};
use crate::report::{at_most, interleave, micros};

const LIMIT: f64 = 3.0;

pub fn run() {
    measure(include_str!("tracker.sql"));
}

pub fn composed() {
    measure(&include_str!("composed.sql").replace("$SIZE", "80000"));
}

pub fn composed_tenfold() {
    measure(&include_str!("composed.sql").replace("$SIZE", "800000"));
}

pub fn screens() {
    measure(&include_str!("screens.sql").replace("$SIZE", "80000"));
}

fn measure(shapes: &str) {
    let (fixture, mut parts) = (Fixture::new(), shapes.split("\n-- shape "));
    let schema = format!("BEGIN; {}; COMMIT; ANALYZE", parts.next().unwrap());
    connect(&fixture.path("data.db")).execute_batch(&schema).unwrap();
    for shape in parts {
        let (head, rest) = shape.split_once('\n').unwrap();
        let ((name, options), (sql, write)) =
            (head.split_once(' ').unwrap_or((head, "{}")), rest.split_once("-- write\n").unwrap());
        let options: serde_json::Value = serde_json::from_str(options).unwrap();
        let [watched, unwatched] = ["a", "b"].map(|side| {
            let path = fixture.path(&format!("{name}-{side}.db"));
            std::fs::copy(fixture.path("data.db"), &path).unwrap();
            crate::fixture::builder().open(path).unwrap()
        });
        let all =
            (0..options["n"].as_i64().unwrap_or(1)).map(|k| params(&watched, options["params"].as_str(), k));
        let mut watchers: Vec<_> =
            all.map(|params| (Watcher::new(&watched, sql, params.clone()), params)).collect();
        watched.sync().unwrap();
        let times = interleave(15, [(4, &mut writer(&watched, write)), (4, &mut writer(&unwatched, write))]);
        watchers
            .iter_mut()
            .take(8)
            .for_each(|(watcher, params)| watcher.check_loosely(&watched, sql, params.clone()));
        let name = format!("{name}, {} KiB", watched.manager().metrics().memory_bytes >> 10);
        at_most(&name, times, "unwatched", options["limit"].as_f64().unwrap_or(LIMIT));
    }
}

/// The parameters of the subscription number `k`, from a select list.
fn params(db: &Database, list: Option<&str>, k: i64) -> Params {
    let Some(list) = list else { return Params::default() };
    let rows = db.query(&format!("SELECT {list}"), [k]).unwrap();
    Params::Named(
        rows.columns()
            .iter()
            .cloned()
            .zip(rows[0].values().iter().cloned())
            .collect::<Vec<(String, Value)>>(),
    )
}

/// Each call makes the next write, and times it until all updates are out.
fn writer(db: &Database, sql: &str) -> impl FnMut() -> f64 {
    let mut numbers = 0_i64..;
    move || micros(|| _ = db.execute(sql, [numbers.next().unwrap()]).and_then(|_| db.sync()).unwrap())
}
