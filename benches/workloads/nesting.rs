//! Subscribing to deeply nested SQL, against one plain run of it.

use crate::fixture::{Fixture, Watcher, connect};
use crate::report::{at_most, interleave, micros};

pub fn run() {
    let fixture = Fixture::new();
    let bare = connect(&fixture.path("live.db"));
    bare.execute_batch(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
    )
    .unwrap();
    let db = crate::fixture::builder().open(fixture.path("live.db")).unwrap();
    let step = |level: usize| {
        format!(", c{level} AS (SELECT id FROM c{0} WHERE id IN (SELECT id FROM c{0}))", level - 1)
    };
    let chain =
        format!("WITH c0 AS (SELECT id FROM t){} SELECT * FROM c10", (1..=10).map(step).collect::<String>());
    let doubled =
        (0..20).fold("SELECT v FROM t".to_owned(), |inner, _| format!("SELECT v + v AS v FROM ({inner})"));
    for (name, sql) in [("nesting, ten CTEs", chain), ("nesting, v + v", doubled)] {
        let mut subscribe = || micros(|| drop(Watcher::new(&db, &sql, ())));
        let mut plain =
            || micros(|| _ = bare.prepare(&sql).unwrap().query_map((), |_| Ok(())).unwrap().count());
        at_most(name, interleave(3, [(1, &mut subscribe), (1, &mut plain)]), "a plain run", 10.0);
    }
}
