//! Other processes' commits, read out of the WAL. Another connection stands in for the process.

use std::time::Duration;

use livelite::{Database, Track};

use crate::support::*;

/// It does not poll. The connection keeps the WAL there.
fn open(file: &File) -> (Database, livelite::rusqlite::Connection) {
    (Database::builder().poll_interval(Duration::from_secs(3600)).open(&file.path).unwrap(), file.connect())
}

fn unknown(db: &Database) -> Vec<&'static str> {
    db.manager()
        .metrics()
        .wal_unknown
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(why, _)| why)
        .collect()
}

#[test]
fn an_outside_commit_is_patched_and_nothing_is_stored() {
    for read_only in [false, true] {
        let file = File::with(CHAT);
        let (db, other) =
            (Database::builder().read_only(read_only).open(&file.path).unwrap(), file.connect());
        let (mut room, _others) = (
            Recorder::new(&db, ROOM, [1]),
            [Recorder::new(&db, ROOM, [2]), Recorder::new(&db, "SELECT random() FROM users", ())],
        );
        for (sql, work) in [
            ("INSERT INTO messages VALUES (9, 1, 1, 'z')", (1, 0)),
            ("UPDATE messages SET author = 2", (0, 0)),
            ("PRAGMA wal_checkpoint(TRUNCATE)", (0, 0)),
            ("DELETE FROM messages WHERE id = 1", (1, 0)),
        ] {
            assert_eq!(work_of(&db, || other.execute_batch(sql).unwrap()), work, "{sql}");
        }
        assert_eq!((room.rows(), unknown(&db)), ("2,b 9,z".into(), vec![]));
        assert!(db.explain(ROOM, ()).unwrap().untracked.is_empty());
        assert_eq!(
            text(&db.query("SELECT count(*) FROM sqlite_master WHERE name GLOB '_livelite*'", ()).unwrap()),
            "0"
        );
    }
}

#[test]
fn a_checkpoint_hides_nothing_where_the_old_rows_are_still_in_the_log() {
    let file = File::with(CHAT);
    let (db, other) = open(&file);
    let mut room = Recorder::new(&db, ROOM, [1]);
    for turn in 0..20 {
        // The second writes the indexes' pages for the first time since the log has started anew.
        for sql in [
            format!("UPDATE messages SET body = {turn} WHERE id = 1"),
            "INSERT INTO messages VALUES (NULL, 1, 1, 'z'); PRAGMA wal_checkpoint".into(),
        ] {
            assert_eq!(work_of(&db, || other.execute_batch(&sql).unwrap()), (1, 0), "{sql}");
        }
    }
    assert_eq!((room.rows(), unknown(&db)), (text(&db.query(ROOM, [1]).unwrap()), vec![]));
}

#[test]
fn a_page_that_a_checkpoint_has_cut_off_is_not_read_as_zeros() {
    let file = File::with(
        "PRAGMA auto_vacuum = FULL; VACUUM; CREATE TABLE t (id INTEGER PRIMARY KEY, pad, room);
         INSERT INTO t VALUES (1, '', 0)",
    );
    let (db, other) = open(&file);
    let mut room = Recorder::new(&db, "SELECT id FROM t WHERE room = ?", [7]);
    for turn in 0..10 {
        // The row's own page is in the log, and its last column is in the file's last page.
        for (sql, rows) in [
            ("INSERT INTO t VALUES (2, zeroblob(4500), 7); PRAGMA wal_checkpoint(TRUNCATE)".into(), "2"),
            (format!("UPDATE t SET pad = {turn} WHERE id = 1; PRAGMA user_version = {turn}"), "2"),
            ("DELETE FROM t WHERE id = 2; PRAGMA wal_checkpoint".into(), ""),
        ] {
            work_of(&db, || other.execute_batch(&sql).unwrap());
            assert_eq!(room.rows(), rows, "{sql}");
        }
    }
}

#[test]
fn what_cannot_be_told_reruns_only_the_tables_that_were_written() {
    let file = File::with(CHAT);
    let (db, other) = open(&file);
    let (mut room, _users) = (Recorder::new(&db, ROOM, [1]), Recorder::new(&db, "SELECT * FROM users", ()));
    let write = |sql: &str| work_of(&db, || other.execute_batch(sql).unwrap());
    // The database may happen to look between the commit and the checkpoint, and then it patches.
    let mut hidden =
        (0..100).map(|n| write(&format!("UPDATE messages SET body = {n}; PRAGMA wal_checkpoint")));
    assert_eq!((hidden.find(|work| *work != (1, 0)), unknown(&db)), (Some((0, 1)), vec!["checkpoint"]));
    other.execute_batch("PRAGMA wal_autocheckpoint = 0").unwrap();
    for (sql, why) in [
        ("CREATE TABLE other (a); DELETE FROM messages", &["checkpoint", "schema"][..]),
        ("INSERT INTO messages VALUES (9, 1, 1, 'z');
          INSERT INTO other WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12000) SELECT zeroblob(3000) FROM n", &["checkpoint", "schema", "too_large"]),
    ] {
        assert_eq!((write(&format!("BEGIN; {sql}; COMMIT")), unknown(&db)), ((0, 1), why.into()), "{sql}");
    }
    assert_eq!(room.rows(), "9,z");
}

/// Without powersafe overwrite, SQLite repeats a synced commit's last frame up to the end of a sector.
#[test]
fn padding_does_not_pass_for_the_commits_that_a_new_log_lacks() {
    let file = File::with(CHAT);
    let (db, _keeper) = open(&file);
    let other = livelite::rusqlite::Connection::open(format!("file:{}?psow=0", file.path.display())).unwrap();
    other.execute_batch("PRAGMA synchronous = FULL").unwrap();
    let mut names = Recorder::new(&db, "SELECT name FROM users WHERE id = 1", ());
    assert_eq!(work_of(&db, || other.execute_batch("UPDATE users SET name = 'a'").unwrap()), (1, 0));
    for turn in 0..20 {
        let sql = format!(
            "UPDATE users SET name = {turn}; PRAGMA wal_checkpoint(RESTART); UPDATE messages SET body = {turn}"
        );
        other.execute_batch(&sql).unwrap();
        db.sync().unwrap();
        assert_eq!(names.rows(), turn.to_string());
    }
}

#[test]
fn own_and_outside_writes_take_turns_across_own_checkpoints() {
    let file = File::with(CHAT);
    let (db, other) = open(&file);
    other.execute_batch("PRAGMA wal_autocheckpoint = 0").unwrap();
    let mut count = Recorder::new(&db, "SELECT count(*) FROM messages WHERE room = 1", ());
    let insert = "INSERT INTO messages (room, body) VALUES (1, zeroblob(2000))";
    let (_, reruns) = work_of(&db, || {
        for turn in 0..1500 {
            _ = if turn % 10 == 0 {
                other.execute(insert, ()).unwrap() as u64
            } else {
                db.execute(insert, ()).unwrap().changes
            };
        }
    });
    assert_eq!((count.rows(), reruns), ("1502".into(), 0));
}

#[test]
fn blob_io_is_seen_on_a_tracked_table_too() {
    let file = File::with(
        "CREATE TABLE files (id INTEGER PRIMARY KEY, data BLOB); INSERT INTO files VALUES (1, zeroblob(20000))",
    );
    let (db, other) = open(&file);
    db.track(&Track::all()).unwrap();
    let mut ends = Recorder::new(&db, "SELECT hex(substr(data, 1, 1)), hex(substr(data, -1)) FROM files", ());
    for (at, work, rows) in [(0, (1, 0), "07,00"), (19_999, (0, 1), "07,07")] {
        let write =
            || other.blob_open("main", "files", "data", 1, false).unwrap().write_at(&[7], at).unwrap();
        assert_eq!((work_of(&db, write), ends.rows()), (work, rows.into()));
    }
}

#[test]
fn a_full_text_index_wakes_its_queries_only_when_it_changes() {
    let file = File::with(&format!(
        "{CHAT} CREATE VIRTUAL TABLE own USING fts5 (body); CREATE VIRTUAL TABLE bare USING fts5 (body, content = '');
         INSERT INTO own VALUES ('a b'); INSERT INTO bare (rowid, body) VALUES (1, 'a b')"
    ));
    let (db, other) = open(&file);
    let mut live =
        ["own", "bare"].map(|index| Recorder::new(&db, &format!("SELECT rowid FROM {index}('c')"), ()));
    for (sql, work) in [
        ("DELETE FROM messages", (0, 0)),
        ("UPDATE own SET body = 'a c'", (1, 0)),
        // The row keeps its size, so only the index's own pages differ.
        (
            "BEGIN; INSERT INTO bare (bare, rowid, body) VALUES ('delete', 1, 'a b'); INSERT INTO bare (rowid, body) VALUES (1, 'a c'); COMMIT",
            (1, 0),
        ),
    ] {
        assert_eq!(work_of(&db, || other.execute_batch(sql).unwrap()), work, "{sql}");
    }
    assert_eq!(live.each_mut().map(Recorder::rows), ["1", "1"]);
}

#[test]
fn it_can_be_turned_off_and_explain_says_so() {
    let file = File::with(CHAT);
    let db = Database::builder().follow_wal(false).open(&file.path).unwrap();
    let _room = Recorder::new(&db, ROOM, [1]);
    assert_eq!(work_of(&db, || file.outside("DELETE FROM users")), (0, 1));
    assert!(db.explain(ROOM, ()).unwrap().untracked[0].reason.contains("turned off"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "it writes 1.2 GB"]
fn a_file_beyond_the_lock_byte_is_followed_after_reading_little_of_it() {
    let file = File::with(
        "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF; VACUUM; CREATE TABLE t (id INTEGER PRIMARY KEY, pad);
         INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000) SELECT i, zeroblob(3900) FROM n;
         PRAGMA journal_mode = WAL",
    );
    let bytes_read = || {
        std::fs::read_to_string("/proc/thread-self/io")
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let ((db, other), before) = (open(&file), bytes_read());
    let mut last = Recorder::new(&db, "SELECT id, length(pad) FROM t ORDER BY id DESC LIMIT 1", ());
    assert!(bytes_read() - before < 8 << 20 && file.path.metadata().unwrap().len() > 1 << 30);
    let write = || {
        other
            .execute_batch(
                "DELETE FROM t WHERE id BETWEEN 261000 AND 261050; UPDATE t SET pad = 'x' WHERE id = 300000",
            )
            .unwrap()
    };
    assert_eq!((work_of(&db, write), last.rows(), unknown(&db)), ((1, 0), "300000,1".into(), vec![]));
}

#[test]
#[allow(unsafe_code, reason = "only a file control sets the reserved bytes")]
fn a_vacuum_may_change_the_bytes_that_each_page_reserves() {
    use livelite::rusqlite::ffi;

    let file = File::with(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, body, room); INSERT INTO t VALUES (1, zeroblob(4000), 0)",
    );
    let (db, other) = (file.open(), file.connect());
    let mut rooms = [0, 1].map(|room| Recorder::new(&db, "SELECT id FROM t WHERE room = ?", [room]));
    let mut reserved: std::ffi::c_int = 200;
    // SAFETY: the handle is open, and this control takes a pointer to an `int`.
    unsafe {
        let argument = (&raw mut reserved).cast();
        ffi::sqlite3_file_control(other.handle(), c"main".as_ptr(), ffi::SQLITE_FCNTL_RESERVE_BYTES, argument)
    };
    other.execute_batch("VACUUM").unwrap();
    db.sync().unwrap();
    for (room, expected) in [(1, ["", "1"]), (0, ["1", ""])] {
        let work = work_of(&db, || _ = other.execute("UPDATE t SET room = ?", [room]).unwrap());
        assert_eq!((rooms.each_mut().map(Recorder::rows), work), (expected.map(String::from), (2, 0)));
    }
}

#[test]
fn an_outside_commit_is_routed_by_a_virtual_column() {
    for key in ["id INTEGER PRIMARY KEY)", "id INTEGER PRIMARY KEY) WITHOUT ROWID"] {
        let file = File::with(&format!(
            "CREATE TABLE posts (meta, topic REAL AS (meta ->> 'topic' + 0 * id), {key}"
        ));
        let (db, other) = open(&file);
        let mut topics: Vec<_> =
            (0..9).map(|topic| Recorder::new(&db, "SELECT id FROM posts WHERE topic = ?", [topic])).collect();
        for (sql, patches) in [
            (r#"INSERT INTO posts VALUES ('{"topic": 3}', 1)"#, 1),
            (r#"UPDATE posts SET meta = '{"topic": "4"}'"#, 2),
        ] {
            assert_eq!(work_of(&db, || other.execute_batch(sql).unwrap()), (patches, 0), "{sql}");
        }
        assert_eq!([topics[3].rows(), topics[4].rows()], ["", "1"]);
    }
}
