//! Any text as a query. If it is taken and patched, it has the rows of a rerun after some writes, in their order.
//!
//! SQL leaves some answers open, such as the order of ties. So the query is also run with the tables
//! read in other orders and with its ties settled both ways, and only what all those runs agree on is asked of the subscriber.
#![no_main]

use std::time::Duration;

use livelite::{Database, Limits, Replica, Rows, Strategy};

const KEYWORDS: &str = include_str!("../../tests/model/keywords.txt");
const TABLES: &str = "
    CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER, t TEXT COLLATE NOCASE);
    CREATE TABLE b (id, n, t, PRIMARY KEY (id)) WITHOUT ROWID;
    CREATE VIEW v AS SELECT a.id, b.n, a.t FROM a LEFT JOIN b USING (id);
    INSERT INTO a VALUES (1, 7, 'x'), (2, NULL, 'y'), (4, 1, 'W'); INSERT INTO b VALUES (1, 2, 'X'), (5, 4, 'v');";
const WRITES: &str =
    "INSERT INTO a VALUES (3, 2, 'z'); UPDATE b SET n = 1 WHERE id = 1; DELETE FROM a WHERE id = 2;
    INSERT INTO b VALUES (3, 3, NULL);";

/// The schema and the writes, with a table for each keyword in `sql`. Each has a column for each of them.
fn scripts(sql: &str) -> (String, String) {
    let upper = sql.to_ascii_uppercase();
    let words: Vec<&str> = upper.split(|c: char| !c.is_ascii_alphabetic() && c != '_').collect();
    let names: Vec<&str> =
        KEYWORDS.split_whitespace().filter(|keyword| words.contains(keyword)).take(8).collect();
    let columns: String = names.iter().map(|name| format!(", [{name}] INTEGER")).collect();
    let row = |id: usize| {
        format!("({id}{})", (1..=names.len()).map(|at| format!(", {}", id * at % 11)).collect::<String>())
    };
    let (mut schema, mut writes) = (TABLES.to_owned(), WRITES.to_owned());
    for name in &names {
        schema += &format!(
            "CREATE TABLE [{name}] (id INTEGER PRIMARY KEY{columns}); INSERT INTO [{name}] VALUES {}, {};",
            row(1),
            row(2)
        );
        writes += &format!(
            "INSERT INTO [{name}] VALUES {}, {}; DELETE FROM [{name}] WHERE id = 2;",
            row(4),
            row(7)
        );
    }
    (schema, writes)
}

/// The query with all its columns as further terms of its last `ORDER BY`. It is invalid if there is none.
fn settled(sql: &str, width: usize, way: &str) -> String {
    let upper = sql.to_ascii_uppercase();
    let start = upper.rfind("ORDER").unwrap_or(0);
    let end = ["LIMIT", ";", "--", "/*"].iter().filter_map(|end| upper[start..].find(end)).min();
    let (head, tail) = sql.split_at(end.map_or(sql.len(), |end| start + end));
    let terms: String = (1..=width).map(|column| format!(", {column} COLLATE BINARY {way}")).collect();
    format!("{head}{terms} {tail}")
}

fn listed(rows: &Rows) -> Vec<String> {
    rows.iter().map(|row| format!("{:?}", row.values())).collect()
}

fn sorted(rows: &Rows) -> Vec<String> {
    let mut rows = listed(rows);
    rows.sort();
    rows
}

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let mut limits = Limits::default();
    (limits.result_rows, limits.statement_time) = (1000, Some(Duration::from_millis(200)));
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    let (schema, writes) = scripts(sql);
    db.execute_batch(&schema).unwrap();
    let Ok(mut live) = db.subscribe(sql, ()) else { return };
    db.execute(&writes, ()).unwrap();
    db.sync().unwrap();
    let mut replica = Replica::new();
    while let Ok(Some(update)) = live.try_recv() {
        replica.apply(&update).unwrap();
    }
    let is_patched = live.info().is_ok_and(|info| info.strategy != Strategy::Rerun && info.error.is_none());
    drop(live);
    let run_after = |change: &str| db.execute_batch(change).and_then(|_| db.query(sql, ())).ok();
    let orders = [
        "",
        "PRAGMA reverse_unordered_selects = ON",
        "PRAGMA automatic_index = OFF",
        "PRAGMA reverse_unordered_selects = OFF",
    ];
    let Some(mut runs) =
        orders.into_iter().map(run_after).collect::<Option<Vec<Rows>>>().filter(|_| is_patched)
    else {
        return;
    };
    let (width, has_order) = (runs[0].columns().len(), sql.to_ascii_uppercase().contains("ORDER"));
    let both_ways: Vec<Rows> =
        ["ASC", "DESC"].iter().filter_map(|way| db.query(&settled(sql, width, way), ()).ok()).collect();
    if has_order && both_ways.is_empty() {
        return;
    }
    runs.extend(both_ways.into_iter().filter(|_| has_order));
    let agree = |seen: fn(&Rows) -> Vec<String>| runs.iter().all(|run| seen(run) == seen(&runs[0]));
    if agree(listed) && has_order {
        assert_eq!(listed(replica.rows()), listed(&runs[0]), "{sql}");
    } else if agree(sorted) {
        assert_eq!(sorted(replica.rows()), sorted(&runs[0]), "{sql}");
    } else if runs.iter().all(|run| run.len() == runs[0].len()) {
        assert_eq!(replica.rows().len(), runs[0].len(), "{sql}");
    }
});
