//! What `explain` says of a write is what the write is counted to do, for each shape of the benchmarks.

use livelite::{Cost, Params, PlanNode, Value, WriteEffect};

use crate::support::*;

const WRITES: i64 = 6;

/// Shapes that are rerun, so that the test sees both answers.
const RERUN: &str = "
-- shape unlinked
SELECT b.id FROM branches b JOIN subjects s ON s.id < b.id WHERE EXISTS (SELECT 1 FROM renamed WHERE subject > s.id + b.id)
-- write
UPDATE renamed SET subject = subject + 1 WHERE id = :i
-- shape volatile
SELECT town, random() FROM branches
-- write
UPDATE branches SET town = town || '.' WHERE id = :i
";

fn dearest(node: &PlanNode) -> Cost {
    node.children.iter().map(dearest).fold(node.cost, Cost::max)
}

fn check(shapes: &str) {
    let mut parts = shapes.split("\n-- shape ");
    let schema = format!("BEGIN; {}; COMMIT; ANALYZE", parts.next().unwrap());
    let db = livelite::Database::open_in_memory().unwrap();
    db.execute_batch(&schema).unwrap();
    for shape in parts {
        let (head, rest) = shape.split_once('\n').unwrap();
        let ((name, options), (sql, write)) =
            (head.split_once(' ').unwrap_or((head, "{}")), rest.split_once("-- write\n").unwrap());
        let options: serde_json::Value = serde_json::from_str(options).unwrap();
        let params = |k: i64| match options["params"].as_str() {
            None => Params::default(),
            Some(list) => {
                let rows = db.query(&format!("SELECT {list}"), [k]).unwrap();
                Params::Named(rows.columns().iter().cloned().zip(rows[0].values().to_vec()).collect())
            }
        };
        let count = options["n"].as_i64().unwrap_or(1).min(WRITES);
        let mut live: Vec<_> = (0..count).map(|k| Recorder::new(&db, sql, params(k))).collect();
        db.sync().unwrap();
        let reruns_of = |i: &i64| {
            let i = Params::named([("i", Value::from(*i + 1))]);
            work_of(&db, || {
                _ = db.execute(write, if write.contains(":i") { i } else { Params::default() }).unwrap()
            })
            .1
        };
        let rerunning = (0..WRITES).filter(|i| reruns_of(i) > 0).count();

        let plan = db.explain(sql, params(0)).unwrap();
        let is_written = |table: &str| write.split_whitespace().take(5).any(|word| word == table);
        let mut costs = plan.writes.iter().filter(|cost| is_written(&cost.table)).peekable();
        let effect = match costs.peek() {
            Some(_) => costs.map(|cost| cost.effect).max(),
            // A trigger makes the write that matters.
            None => plan.writes.iter().map(|cost| cost.effect).max(),
        };
        assert_eq!(
            effect == Some(WriteEffect::Rerun),
            rerunning > 0,
            "{name}: {rerunning} writes rerun, under {plan:#?}"
        );
        assert!(rerunning == 0 || dearest(&plan.tree) == Cost::Rerun, "{name}: {plan:#?}");
        if !sql.contains("random()") {
            let sorted = |rows: &livelite::Rows| {
                let mut rows: Vec<String> = text(rows).split(' ').map(Into::into).collect();
                rows.sort();
                rows
            };
            live[0].updates();
            assert_eq!(sorted(live[0].replica.rows()), sorted(&db.query(sql, params(0)).unwrap()), "{name}");
        }
    }
}

#[test]
fn everyday_shapes() {
    check(include_str!("../../benches/workloads/tracker.sql"));
}

#[test]
fn composed_shapes() {
    check(&include_str!("../../benches/workloads/composed.sql").replace("$SIZE", "16000"));
}

#[test]
fn screens() {
    check(&(include_str!("../../benches/workloads/screens.sql").replace("$SIZE", "24000") + RERUN));
}

#[test]
fn no_index_is_advised_on_a_virtual_table() {
    let db = chat();
    db.execute_batch("CREATE VIRTUAL TABLE words USING fts5 (body)").unwrap();
    for sql in [
        "SELECT rowid FROM words WHERE words MATCH 'a' ORDER BY rowid DESC LIMIT 5",
        "SELECT m.id FROM words JOIN messages m ON m.id = words.rowid WHERE words MATCH 'a'",
    ] {
        assert_eq!(db.explain(sql, ()).unwrap().indexes, [""; 0], "{sql}");
    }
}
