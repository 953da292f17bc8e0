//! Turso's materialized views, in memory. They have no `LIMIT` and no order, and tell nobody of a change: the time is that
//! of the write that brings the view up to date.

use turso::{Builder, Connection};

use crate::workload::{Message, WIDE_ROWS, arriving, edit, groups, median, messages};

async fn insert(db: &Connection, (room, ts, id, body): Message) {
    let mut statement = db.prepare_cached("INSERT INTO messages VALUES (?, ?, ?, ?, ?)").await.unwrap();
    statement.execute((id, room, room % 10, ts, body)).await.unwrap();
}

async fn integers(db: &Connection, sql: &str) -> Vec<(i64, i64, i64)> {
    let (mut rows, mut all) = (db.query(sql, ()).await.unwrap(), Vec::new());
    while let Some(row) = rows.next().await.unwrap() {
        all.push((row.get(0).unwrap(), row.get(1).unwrap(), row.get(2).unwrap()));
    }
    all
}

pub fn measure(workload: &str) -> f64 {
    let view = match workload {
        "wide" => format!("SELECT id, ts, body FROM messages WHERE id <= {WIDE_ROWS}"),
        "group" => "SELECT shard, count(*) AS n, sum(ts) AS total FROM messages GROUP BY shard".into(),
        _ => return f64::NAN,
    };
    let (runtime, mut all) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), messages());
    let db = runtime.block_on(async {
        let db = Builder::new_local(":memory:").experimental_materialized_views(true).build().await.unwrap().connect().unwrap();
        db.execute_batch("CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER, shard INTEGER, ts INTEGER, body TEXT); BEGIN").await.unwrap();
        for message in &all {
            insert(&db, message.clone()).await;
        }
        db.execute_batch(format!("COMMIT; CREATE MATERIALIZED VIEW live AS {view}")).await.unwrap();
        db
    });
    let time = median(|step| {
        runtime.block_on(async {
            if workload == "group" {
                all.push(arriving(step, 1000));
                return insert(&db, all[all.len() - 1].clone()).await;
            }
            let [_, (_, ts, id, body)] = edit(&mut all, step);
            db.prepare_cached("UPDATE messages SET ts = ?, body = ? WHERE id = ?")
                .await
                .unwrap()
                .execute((ts, body, id))
                .await
                .unwrap();
        })
    });
    let (sql, expected) = match workload {
        "group" => ("SELECT shard, n, CAST(total AS INTEGER) FROM live ORDER BY 1", groups(&all)),
        _ => (
            "SELECT id, ts, length(body) FROM live ORDER BY 1",
            all[..WIDE_ROWS as usize].iter().map(|row| (row.2, row.1, row.3.len() as i64)).collect(),
        ),
    };
    assert_eq!(runtime.block_on(integers(&db, sql)), expected);
    time
}
