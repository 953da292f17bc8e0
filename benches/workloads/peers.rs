//! livelite's row of the comparison in `benches/peers`: in memory, in milliseconds, as JSON.

use livelite::Database;

use crate::fixture::*;
use crate::report::{interleave, micros};

fn fresh() -> Database {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(&schema(100_000)).unwrap();
    db
}

/// As for the peers: 30,000 samples, of which the first half only warms up.
fn median(sample: &mut dyn FnMut() -> f64) -> f64 {
    interleave(1, [(15_000, sample)])[0] / 1000.0
}

pub fn run() {
    let [one, hundred, thousand] = [1, 100, 1000].map(|count| {
        let db = fresh();
        let mut rooms = Rooms::new(&db, ROOM, count);
        let time = median(&mut || rooms.insert());
        rooms.check();
        time
    });

    let db = fresh();
    let mut watcher = Watcher::new(&db, WIDE, ());
    let wide = median(&mut wide_updates(&db, &mut watcher, 50_000));
    watcher.check(&db, WIDE, ());

    let (db, mut next) = (fresh(), messages(0..1000));
    let mut watcher = Watcher::new(&db, GROUP, ());
    let group = median(&mut || watcher.after(|| _ = db.execute(INSERT, next()).unwrap()));
    watcher.check(&db, GROUP, ());

    let (db, mut next) = (fresh(), messages(1..1000));
    let _first = Watcher::new(&db, ROOM, [0]);
    let subscribe = median(&mut || {
        let mut kept = None;
        micros(|| kept = Some(Watcher::new(&db, ROOM, [next().0])))
    });
    let row = serde_json::json!({ "rooms1": one, "rooms100": hundred, "rooms1000": thousand, "wide": wide, "group": group, "subscribe": subscribe });
    println!("{row}");
}
