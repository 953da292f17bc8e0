//! An application that migrates and writes through sqlx, and subscribes through livelite.

use std::path::Path;

use livelite::{Database, Replica, Track};
use sqlx::SqlitePool;
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let options = SqliteConnectOptions::new()
        .filename(&path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal);
    let pool = SqlitePool::connect_with(options).await?;
    let db = Database::open(&path)?;

    // Tracking would block a migration that drops a column. Tracking again takes in new tables.
    db.untrack(&[])?;
    Migrator::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations")).await?.run(&pool).await?;
    db.track(&Track::all())?;

    let mut open = db.subscribe("SELECT id, title FROM tasks WHERE NOT done", ())?;
    let mut replica = Replica::new();
    for sql in [
        "INSERT INTO tasks (title) VALUES ('write'), ('test')",
        "UPDATE tasks SET done = 1 WHERE id = 1",
        "SELECT 1",
    ] {
        println!("{:?}", replica.apply(&open.recv().await.ok_or("the subscription has ended")??)?);
        sqlx::query(sql).execute(&pool).await?;
    }
    let metrics = db.manager().metrics();
    assert_eq!((replica.rows().len(), metrics.patches, metrics.reruns), (1, 2, 0));
    Ok(())
}
