//! Writing with the application's own rusqlite code, from async code, and closing.

use livelite::rusqlite::{self, Connection};
use livelite::{Database, ErrorCode};

use crate::support::*;

fn add_user(connection: &Connection, id: i64) -> rusqlite::Result<usize> {
    connection.execute("INSERT INTO users VALUES (?, 'new')", [id])
}

#[test]
fn a_closure_may_return_rusqlites_result_and_use_savepoints() {
    let db = chat();
    let mut users = Recorder::new(&db, "SELECT id FROM users ORDER BY id", ());
    let written = db.write(|tx| {
        let kept = tx.savepoint()?;
        add_user(&kept, 3)?;
        add_user(&*kept.savepoint()?, 4)?;
        let mut again = kept.savepoint()?;
        add_user(&again, 5)?;
        again.rollback()?;
        add_user(&again, 6)?;
        again.commit()?;
        kept.commit()
    });
    written.unwrap();
    assert_eq!(users.updates(), ["insert 2 (3); insert 3 (6)"]);

    let error = db.write(|tx| add_user(tx, 7).and_then(|_| add_user(tx, 1))).unwrap_err();
    assert_eq!(error.sqlite_error_code(), Some(rusqlite::ErrorCode::ConstraintViolation));
    assert_eq!(users.rows(), "1 2 3 6");
}

#[tokio::test]
async fn async_writes_keep_their_order_and_their_own_errors() {
    let file = File::with(CHAT);
    let db = file.open();
    let mut users = db.subscribe_async("SELECT count(*) FROM users").await.unwrap();
    let [first, second] = [3, 3].map(|id| db.write_async(move |tx| add_user(tx, id)));
    assert!(second.await.unwrap_err().to_string().contains("UNIQUE"));
    assert_eq!(first.await.unwrap().value, 1);
    let updates: Vec<_> = std::iter::from_fn(|| users.try_recv().unwrap()).map(|it| describe(&it)).collect();
    assert_eq!(updates, ["snapshot 2", "update 0 (3)"]);

    let panics = db.write_async(|tx| -> livelite::Result<()> { panic!("after {:?}", add_user(tx, 4)) });
    assert_eq!(panics.await.unwrap_err().code(), ErrorCode::Internal);
    assert_eq!(text(&db.query("SELECT count(*) FROM users", ()).unwrap()), "3");
}

#[tokio::test]
async fn another_connections_commit_is_there_when_published_returns() {
    let file = File::with(CHAT);
    let db = Database::builder().only_writer(true).open(&file.path).unwrap();
    let mut users = Recorder::new(&db, "SELECT id FROM users ORDER BY id", ());
    db.published(async { add_user(&file.connect(), 3) }).await.unwrap();
    assert_eq!(users.updates(), ["insert 2 (3)"]);
}

#[test]
fn close_runs_the_queued_writes_and_leaves_one_file() {
    let file = File::with(CHAT);
    let db = file.open();
    let _unawaited = db.execute_async("DELETE FROM users", ());
    assert!(db.write(|_| db.clone().close()).is_err());
    db.clone().close().unwrap();
    assert_eq!(std::fs::read_dir(file.folder.path()).unwrap().count(), 1);
    assert_eq!(db.execute("DELETE FROM messages", ()).unwrap_err().code(), ErrorCode::Closed);
    assert_eq!(text(&file.open().query("SELECT count(*) FROM users", ()).unwrap()), "0");
}

#[test]
fn a_length_is_a_parameter() {
    assert_eq!(
        text(&chat().query("SELECT id FROM messages ORDER BY id LIMIT ?", ["ab".len()]).unwrap()),
        "1 2"
    );
}

#[test]
fn a_key_is_refused_where_sqlite_cannot_encrypt() {
    let folder = tempfile::tempdir().unwrap();
    let in_set_up = Database::builder().on_connect(|connection| connection.pragma_update(None, "key", "k"));
    for builder in [Database::builder().pragma("key", "k"), in_set_up] {
        let error = builder.open(folder.path().join("db")).unwrap_err();
        assert!(error.to_string().contains("cannot encrypt"), "{error}");
    }
}
