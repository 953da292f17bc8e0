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
        let builder = Database::builder().busy_timeout(Duration::from_millis(20)).keep_journal_mode(true);
        let db = builder.open(&file.path).unwrap();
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
fn a_file_replaced_under_another_program_is_never_written_through_and_is_taken_up() {
    let (file, other) = (File::with(CHAT), File::with(&format!("{CHAT} UPDATE messages SET body = 'new';")));
    let db = file.open();
    let mut room = Recorder::new(&db, ROOM, [1]);
    assert_recovers(&db, &mut room);
    let application = file.connect();
    application.execute_batch("UPDATE users SET name = 'x'").unwrap();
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
    let (db, sound) = (file.open_as_it_is(), std::fs::read(&file.path).unwrap());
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

#[test]
fn the_last_to_close_leaves_every_commit_in_the_file() {
    let file = File::with(CHAT);
    let watcher = Database::builder().read_only(true).open(&file.path).unwrap();
    let mut room = Recorder::new(&watcher, ROOM, [1]);
    file.outside(ADD);
    assert_eq!(room.next(), "insert 2 (9,x)");
    drop(watcher);
    assert_eq!(std::fs::read_dir(file.folder.path()).unwrap().count(), 1, "a -wal or -shm is left");
    assert_eq!(text(&file.open().query(ROOM, [1]).unwrap()), "1,a 2,b 9,x");
}

#[cfg(unix)]
#[test]
fn a_restored_file_is_not_overwritten_by_the_old_log() {
    for (read_only, closes_at_once) in [(false, false), (false, true), (true, false), (true, true)] {
        let (file, backup) =
            (File::with(CHAT), File::with(&format!("{CHAT} UPDATE messages SET body = 'old';")));
        let db = Database::builder().read_only(read_only).open(&file.path).unwrap();
        file.outside("UPDATE messages SET body = 'spoilt'");
        std::fs::rename(&backup.path, &file.path).unwrap();
        if !closes_at_once {
            let log = format!("{}-wal", file.path.display());
            eventually("the old log is empty", || std::fs::metadata(&log).map_or(0, |log| log.len()) == 0);
            db.sync().unwrap();
            assert_eq!(text(&db.query(ROOM, [1]).unwrap()), "1,old 2,old");
        }
        drop(db);
        assert_eq!(text(&file.open().query(ROOM, [1]).unwrap()), "1,old 2,old");
    }
}

#[test]
fn the_owner_puts_a_file_into_wal_mode_unless_told_otherwise() {
    let mode = |file: &File| -> String {
        file.connect().query_row("PRAGMA journal_mode", (), |row| row.get(0)).unwrap()
    };
    let builder = || Database::builder().busy_timeout(Duration::from_millis(10));
    let file = File::with(&format!("PRAGMA journal_mode = DELETE; {CHAT}"));
    let others = [
        builder().read_only(true).pragma("journal_mode", "WAL"),
        builder().keep_journal_mode(true),
        builder().pragma("journal_mode", "DELETE"),
    ];
    for other in others {
        other.open(&file.path).unwrap();
        assert_eq!(mode(&file), "delete");
    }
    let reader = file.connect();
    reader.execute_batch("BEGIN; SELECT * FROM users").unwrap();
    let db = builder().open(&file.path).unwrap();
    drop(reader);
    eventually("the file is in WAL mode", || db.sync().is_ok() && db.has_readers());
    assert_eq!(mode(&file), "wal");
}

#[test]
fn a_copy_that_litestream_follows_is_a_replica_with_no_option_given() {
    let file = File::with(CHAT);
    let early = file.open();
    file.beside("test.db-txid", "0000000000000007\n");
    eventually("it stops passing for healthy", || early.fault().is_some());
    drop(early);
    file.beside("test.db-txid", "0000000000000008\n");
    let db = file.open();
    assert_eq!(db.replica_position().unwrap().txid, 8);
    assert!(db.execute(ADD, ()).unwrap_err().message().contains("-txid"));
    Database::builder().replica(false).open(&file.path).unwrap().execute(ADD, ()).unwrap();
}
