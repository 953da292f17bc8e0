use std::path::Path;

use livelite::sqlx::{select, select_scalar};
use livelite::{Database, LiveState};
use sqlx::migrate::Migrator;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Sqlite, SqlitePool};

use crate::support::*;

#[derive(Debug, PartialEq, sqlx::FromRow)]
struct Task {
    id: i64,
    title: String,
    done: bool,
}

#[tokio::test]
async fn each_kind_of_commit_is_patched_typed_and_there_when_the_write_returns() {
    let file = File::with("");
    let pool = SqlitePool::connect_with(SqliteConnectOptions::new().filename(&file.path)).await.unwrap();
    // livelite never looks by itself, so only `published` can bring an update.
    let db = Database::builder().only_writer(true).open(&file.path).unwrap();
    let migrator = Migrator::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations")).await.unwrap();
    db.published(migrator.run(&pool)).await.unwrap();

    let tasks =
        || sqlx::query_as::<Sqlite, Task>("SELECT * FROM tasks WHERE title <> $1 ORDER BY id").bind("");
    let count = || sqlx::query_scalar::<Sqlite, i64>("SELECT count(*) FROM tasks WHERE done = ?").bind(true);
    let mut live = db.live((select(tasks()), select_scalar(count()).one()));
    for step in 0..3 {
        let (before, add) = (db.manager().metrics(), "INSERT INTO tasks (title) VALUES ('a') RETURNING id");
        match step {
            0 => drop(db.published(sqlx::query(add).execute(&pool)).await.unwrap()),
            1 => drop(db.published(sqlx::query(add).fetch_all(&pool)).await.unwrap()),
            _ => {
                let mut transaction = pool.begin().await.unwrap();
                sqlx::query("UPDATE tasks SET done = 1").execute(&mut *transaction).await.unwrap();
                db.published(transaction.commit()).await.unwrap();
            }
        }
        live.latest();
        let rerun = (tasks().fetch_all(&pool).await.unwrap(), count().fetch_one(&pool).await.unwrap());
        assert_eq!(live.state(), LiveState::Ready(&rerun), "step {step}");
        let after = db.manager().metrics();
        assert!(after.patches > before.patches && after.reruns == before.reruns, "step {step}");
    }
}

#[test]
fn tuples_and_errors_need_no_runtime() {
    let db = chat();
    let joined = "SELECT body, name, ? FROM messages m LEFT JOIN users u ON u.id = author + 1 WHERE room = 1 ORDER BY m.id";
    let live = db.live(select(sqlx::query_as::<Sqlite, (String, Option<String>, f64)>(joined).bind(0.1)));
    assert_eq!(live.value(), Some(&vec![("a".into(), Some("bo".into()), 0.1), ("b".into(), None, 0.1)]));

    let live = db.live(select(sqlx::query_as::<Sqlite, Task>("SELECT 1 id, 2 title, 0 done")));
    assert!(matches!(live.state(), LiveState::Failed(error) if error.message().contains("title")));
}
