//! When things go wrong, no uncommitted row is shown, and subscribers recover or are told why not.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use livelite::rusqlite::{self, functions::FunctionFlags};
use livelite::{Database, ErrorCode, Result};

use crate::support::*;

const ADD: &str = "INSERT INTO messages VALUES (9, 1, 1, 'x')";

/// Nothing was shown, and the next write is.
fn assert_recovers(db: &Database, room: &mut Recorder) {
    assert_eq!(room.updates(), [""; 0]);
    db.execute(ADD, ()).unwrap();
    assert_eq!(room.updates(), ["insert 2 (9,x)"]);
}

#[test]
fn a_commit_that_fails_shows_nothing() {
    let file = File::with(&format!(
        "{CHAT} CREATE TABLE pins (user REFERENCES users DEFERRABLE INITIALLY DEFERRED);"
    ));
    let db = file.open();
    db.track(&livelite::Track::tables(["users"])).unwrap();
    let (mut room, mut feed) = (Recorder::new(&db, ROOM, [1]), db.changes().unwrap());
    for also in ["", "ALTER TABLE messages RENAME body TO words;"] {
        let error = db
            .execute(
                &format!("DELETE FROM messages; DELETE FROM users; {also} INSERT INTO pins VALUES (77)"),
                (),
            )
            .unwrap_err();
        assert!(error.message().contains("FOREIGN KEY"));
    }
    assert_recovers(&db, &mut room);
    assert_eq!(std::iter::from_fn(|| feed.try_recv().unwrap()).count(), 1);
}

#[test]
fn a_full_disk_fails_the_write_alone() {
    let file = File::with(CHAT);
    let db = Database::builder().pragma("max_page_count", 20).open(&file.path).unwrap();
    let mut room = Recorder::new(&db, ROOM, [1]);
    let error = db
        .execute("DELETE FROM messages; INSERT INTO messages VALUES (8, 1, 1, zeroblob(1000000))", ())
        .unwrap_err();
    assert!(error.message().contains("full"), "{error}");
    assert_recovers(&db, &mut room);
}

#[test]
fn a_long_outside_lock_is_busy_and_passes() {
    for mode in ["WAL", "DELETE"] {
        let file = File::with(&format!("PRAGMA journal_mode = {mode}; {CHAT}"));
        let db = Database::builder().busy_timeout(Duration::from_millis(20)).open(&file.path).unwrap();
        let (mut room, outsider) = (Recorder::new(&db, ROOM, [1]), file.connect());
        outsider.execute_batch("BEGIN EXCLUSIVE; DELETE FROM messages").unwrap();
        assert_eq!(db.execute(ADD, ()).unwrap_err().code(), ErrorCode::Busy);
        outsider.execute_batch("ROLLBACK").unwrap();
        assert_recovers(&db, &mut room);
    }
}

#[test]
fn a_panic_in_a_closure_rolls_back() {
    let db = chat();
    let mut room = Recorder::new(&db, ROOM, [1]);
    let write = || {
        db.write(|tx| -> Result<()> {
            tx.execute_batch("ALTER TABLE users ADD x; DELETE FROM messages")
                .map(|()| panic!("on purpose"))
                .map_err(Into::into)
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(write)).is_err());
    assert!(
        catch_unwind(AssertUnwindSafe(|| db.migrate(|_| -> Result<()> { panic!("on purpose") }))).is_err()
    );
    assert_recovers(&db, &mut room);
}

#[test]
fn a_function_that_panics_or_is_busy_stalls_its_own_query_alone() {
    let is_busy = Arc::new(AtomicBool::new(false));
    let shared = is_busy.clone();
    let builder = Database::builder().on_connect(move |connection| {
        let is_busy = shared.clone();
        connection.create_scalar_function("touchy", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            match call.get::<String>(0)? {
                body if body == "x" => panic!("on purpose"),
                _ if is_busy.load(SeqCst) => Err(rusqlite::Error::SqliteFailure(
                    rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY),
                    None,
                )),
                body => Ok(body),
            }
        })
    });
    let db = builder.open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    let (mut room, mut touchy) =
        (Recorder::new(&db, ROOM, [1]), Recorder::new(&db, "SELECT touchy(body) FROM messages", ()));
    assert_recovers(&db, &mut room);
    is_busy.store(true, SeqCst);
    db.execute("DELETE FROM messages WHERE id = 9", ()).unwrap();
    assert_eq!(
        (touchy.updates(), room.next()),
        (vec!["stalled sql".into(), "stalled busy".into()], "delete 2".into())
    );
    is_busy.store(false, SeqCst);
    assert_eq!(touchy.next(), "snapshot a b c", "it is retried with no further commit");
}

#[cfg(unix)]
#[test]
fn a_replaced_file_is_never_written_through_and_is_taken_up() {
    let (file, other) = (File::with(CHAT), File::with(&format!("{CHAT} UPDATE messages SET body = 'new';")));
    let db = file.open();
    let mut room = Recorder::new(&db, ROOM, [1]);
    assert_recovers(&db, &mut room);
    std::fs::rename(&other.path, &file.path).unwrap();
    assert!(db.execute("DELETE FROM users", ()).unwrap_err().message().contains("replaced"));
    assert_eq!((room.next(), db.fault().is_some()), ("stalled internal".into(), true));
    ["-shm", "-wal"]
        .iter()
        .for_each(|suffix| std::fs::remove_file(format!("{}{suffix}", file.path.display())).unwrap());
    assert_eq!(room.next(), "snapshot 1,new 2,new");
    assert_recovers(&db, &mut room);
}

#[test]
fn a_corrupted_file_stalls_subscribers_until_it_is_mended() {
    let file = File::with(&format!("PRAGMA journal_mode = DELETE; {CHAT}"));
    let (db, sound) = (file.open(), std::fs::read(&file.path).unwrap());
    let mut room = Recorder::new(&db, ROOM, [1]);
    let overwrite = |bytes: &[u8]| {
        std::io::Write::write_all(&mut std::fs::File::options().write(true).open(&file.path).unwrap(), bytes)
            .unwrap()
    };
    overwrite(&vec![b'x'; sound.len()]);
    assert_eq!(room.next(), "stalled internal");
    overwrite(&sound);
    eventually("the rows are back", || room.rows() == "1,a 2,b" && room.replica.error().is_none());
}
