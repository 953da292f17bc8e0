//! What a grouped query holds for each of a million input rows, and what its first run costs.

use crate::fixture::{Fixture, GROUP, Watcher, connect, rerun, schema};
use crate::report::{at_most, interleave, line, memory, micros};

const ROWS: i64 = 1_000_000;

pub fn run() {
    let fixture = Fixture::new();
    let bare = connect(&fixture.path("live.db"));
    bare.execute_batch(&schema(ROWS)).unwrap();
    let (db, resident) = (crate::fixture::builder().open(fixture.path("live.db")).unwrap(), || {
        memory(std::process::id(), "VmRSS")
    });
    // The first also fills the caches, and takes up what the heap has free.
    let (_first, before) = (Watcher::new(&db, &format!("{GROUP} -- first"), ()), resident());
    let _second = Watcher::new(&db, &format!("{GROUP} -- second"), ());
    let each = (resident() - before) * 1024.0 / ROWS as f64;
    line("inputs, memory", &format!("{each:.1} bytes a row"), "≤ 32", each <= 32.0, "");
    let mut first_run = || {
        let mut kept = None;
        micros(|| kept = Some(Watcher::new(&db, GROUP, ())))
    };
    at_most(
        "inputs, first run",
        interleave(3, [(1, &mut first_run), (1, &mut || rerun(&bare, GROUP, ()))]),
        "rerun",
        2.0,
    );
}
