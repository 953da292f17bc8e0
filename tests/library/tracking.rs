//! Tracked tables, written to by connections that livelite knows nothing of.

use std::time::Duration;

use livelite::{ChangeFilter, Database, Track, TrackingState};

use crate::support::*;

/// It looks only when asked, so that commits can be counted.
fn follower(file: &File, read_only: bool) -> Database {
    Database::builder()
        .follow_wal(false)
        .read_only(read_only)
        .pragma("query_only", read_only)
        .poll_interval(Duration::MAX)
        .open(&file.path)
        .unwrap()
}

fn schema(db: &Database) -> String {
    text(&db.query("SELECT sql FROM sqlite_master", ()).unwrap())
}

#[test]
fn outside_commits_are_patched_on_tracked_tables_and_rerun_on_others() {
    let file = File::with(CHAT);
    file.open().track(&Track::tables(["Messages"])).unwrap();
    let followers = [follower(&file, false), follower(&file, true)];
    let mut lives = followers.each_ref().map(|db| {
        [
            Recorder::new(db, ROOM, [1]),
            Recorder::new(db, ROOM, [2]),
            Recorder::new(db, "SELECT name FROM users", ()),
        ]
    });
    file.outside("BEGIN; REPLACE INTO messages VALUES (1, 5, 1, 'x'); UPDATE users SET name = 'x' WHERE id = 1; COMMIT");
    for (db, lives) in followers.iter().zip(&mut lives) {
        db.sync().unwrap();
        assert_eq!((db.manager().metrics().patches, db.manager().metrics().reruns), (1, 1));
        assert_eq!(lives.each_mut().map(Recorder::rows), ["2,b", "3,c", "x bo"]);
    }
    assert_eq!(
        followers[0].explain("SELECT * FROM users, messages", ()).unwrap().untracked[0].table,
        "users"
    );
}

#[test]
fn tracking_is_idempotent_and_atomic_and_leaves_no_trace() {
    let db = chat();
    let before = schema(&db);
    assert!(
        db.track(&Track::tables(["users", "nothing"])).is_err()
            && db.track(&Track::all().exclude("users", "id")).is_err()
    );
    assert_eq!(schema(&db), before);
    db.track(&Track::all()).unwrap();
    let tracked = schema(&db);
    db.track(&Track::all()).unwrap();
    assert_eq!(schema(&db), tracked);
    assert!(db.execute("DELETE FROM _livelite_log", ()).is_err());
    db.untrack(&["users"]).unwrap();
    assert_eq!(
        db.tracking().unwrap().iter().map(|table| table.state).collect::<Vec<_>>(),
        [TrackingState::Tracked, TrackingState::Untracked]
    );
    (0..2).for_each(|_| db.untrack(&[]).unwrap());
    assert_eq!(schema(&db), before);
}

#[test]
fn an_excluded_column_stays_out_of_the_log_even_when_renamed() {
    let file = File::with(CHAT);
    let db = follower(&file, false);
    db.track(&Track::all().exclude("messages", "BODY")).unwrap();
    let mut found = Recorder::new(&db, "SELECT id FROM messages WHERE body = 'secret'", ());
    assert_eq!(work_of(&db, || file.outside("UPDATE messages SET body = 'secret' WHERE id = 2")), (1, 0));
    assert_eq!(found.rows(), "2");
    db.execute("ALTER TABLE messages RENAME body TO words; DELETE FROM messages", ()).unwrap();
    let log = text(&db.query("SELECT * FROM _livelite_log", ()).unwrap());
    assert!(!log.contains("secret") && log.split(' ').count() == 7, "{log}");
}

#[test]
fn the_log_is_bounded_and_a_follower_that_falls_off_reruns() {
    let file = File::with(CHAT);
    file.open().track(&Track::all().log_rows(100)).unwrap();
    let db = follower(&file, false);
    let mut room = Recorder::new(&db, ROOM, [1]);
    let many = "BEGIN; DELETE FROM messages WHERE id = 1; WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
                INSERT INTO users (name) SELECT i FROM n; COMMIT";
    assert_eq!((work_of(&db, || file.outside(many)), room.rows()), ((0, 1), "2,b".into()));
    assert!((90..=100).contains(&db.query("SELECT * FROM _livelite_log", ()).unwrap().len()));
}

#[test]
fn stale_tracking_is_not_trusted_and_is_renewed() {
    let rebuild = "CREATE TABLE new_messages (id INTEGER PRIMARY KEY, room, author, body); INSERT INTO new_messages SELECT * FROM messages;";
    for change in [
        "ALTER TABLE messages ADD extra",
        "CREATE UNIQUE INDEX one_body ON messages (body)",
        "CREATE TRIGGER stop AFTER INSERT ON messages BEGIN SELECT RAISE(IGNORE); END",
        "DROP TRIGGER _livelite_1_insert",
        &format!("{rebuild} DROP TABLE messages; ALTER TABLE new_messages RENAME TO messages"),
        &format!(
            "{rebuild} ALTER TABLE messages RENAME TO old_messages; ALTER TABLE new_messages RENAME TO messages"
        ),
    ] {
        let file = File::with(CHAT);
        file.open().track(&Track::tables(["messages"])).unwrap();
        let db = follower(&file, true);
        let mut room = Recorder::new(&db, ROOM, [1]);
        let mut write = |id: i64| {
            let work = work_of(&db, || {
                file.outside(&format!("REPLACE INTO messages (id, room, body) VALUES ({id}, 1, 'a')"))
            });
            assert_eq!(room.rows(), text(&db.query(ROOM, [1]).unwrap()), "{change}");
            work
        };
        file.outside(change);
        assert_eq!(db.tracking().unwrap()[0].state, TrackingState::Stale, "{change}");
        assert_eq!(write(10).0, 0, "{change}");
        let writer = file.open();
        eventually("it is renewed", || db.tracking().unwrap()[0].state == TrackingState::Tracked);
        drop(writer);
        // The next write starts the WAL anew. A look just before its commit takes that for a commit that has logged nothing.
        write(11);
        assert_eq!(write(12), (1, 0), "{change}");
    }
}

#[test]
fn a_log_that_was_set_back_is_not_trusted() {
    let file = File::with(CHAT);
    let db = follower(&file, false);
    db.track(&Track::all()).unwrap();
    let mut room = Recorder::new(&db, ROOM, [1]);
    work_of(&db, || file.outside("DELETE FROM messages WHERE id = 1"));
    // As after a restore: the row is back, and its entry's number has gone to another change.
    file.outside("BEGIN; INSERT INTO messages VALUES (1, 1, 1, 'a'); DELETE FROM _livelite_log WHERE op > 0; UPDATE users SET name = 'x';
                  UPDATE _livelite_log SET time = time + 1; COMMIT");
    db.sync().unwrap();
    assert_eq!(room.rows(), "1,a 2,b");
}

#[test]
fn format_1_opens_whole_and_a_newer_one_is_left_alone() {
    let file = File::with("");
    std::fs::write(&file.path, include_bytes!("../formats/format-1.db")).unwrap();
    let db = follower(&file, true);
    let tables = db.tracking().unwrap();
    assert!(
        tables.len() == 3 && tables.iter().all(|table| table.state == TrackingState::Tracked),
        "{tables:?}"
    );
    let mut feed = db.changes_with(ChangeFilter::all().after(0)).unwrap();
    let past: Vec<_> = std::iter::from_fn(|| feed.try_recv().unwrap())
        .map(|change| format!("{} {}", change.kind.as_str(), change.table))
        .collect();
    assert_eq!(
        past,
        [
            "insert users",
            "update users",
            "delete users",
            "insert users",
            "insert settings",
            "insert notes",
            "delete notes"
        ]
    );

    file.outside("UPDATE _livelite_meta SET format = 2");
    let db = file.open();
    let (before, mut names) = (schema(&db), Recorder::new(&db, "SELECT name FROM users", ()));
    for error in [db.track(&Track::all()), db.untrack(&[]), db.tracking().map(drop), db.changes().map(drop)] {
        assert!(error.unwrap_err().message().contains("format 2"));
    }
    file.outside("UPDATE users SET name = 'x'");
    assert_eq!((names.next(), schema(&db)), ("update 0 (x)".into(), before));
}

#[test]
fn our_own_writes_do_not_show_in_last_insert_rowid_or_changes() {
    let counters = "SELECT last_insert_rowid(), changes()";
    for (is_tracked, is_heard) in [(true, false), (false, true), (true, true)] {
        let db = chat();
        if is_tracked {
            db.track(&Track::all()).unwrap();
        }
        let _feed = is_heard.then(|| db.changes().unwrap());
        let migration =
            format!("INSERT INTO users VALUES (7, 'a'), (8, 'b'); ALTER TABLE users ADD extra; {counters}");
        assert_eq!(text(&db.execute(&migration, ()).unwrap().rows), "8,2");
        assert_eq!(text(&db.execute(counters, ()).unwrap().rows), "8,2");
        let nothing =
            format!("DELETE FROM users WHERE 0; CREATE UNIQUE INDEX one ON users (name); {counters}");
        assert_eq!(text(&db.execute(&nothing, ()).unwrap().rows), "8,0");
    }
}

#[test]
fn a_double_quoted_string_in_an_index_breaks_no_writer() {
    let file = File::with(&format!(
        r#"{CHAT} CREATE UNIQUE INDEX one_open ON messages ("room") WHERE "body" = "it's open";
           CREATE UNIQUE INDEX one_name ON users (ifnull("name", "nobody"))"#
    ));
    let db = follower(&file, false);
    db.track(&Track::all()).unwrap();
    let mut room = Recorder::new(&db, ROOM, [5]);
    let strict = file.connect();
    strict.set_db_config(livelite::rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false).unwrap();
    let writes = "REPLACE INTO messages VALUES (8, 5, 1, 'it''s open'), (9, 5, 1, 'it''s open'); INSERT INTO users VALUES (3, 'x')";
    assert_eq!(work_of(&db, || strict.execute_batch(writes).unwrap()), (1, 0));
    assert_eq!(room.rows(), r"9,it\'s open");
}

#[test]
fn a_failure_inside_a_cascade_hides_no_change() {
    for (bin, trigger) in [
        ("UNIQUE", "INSERT OR FAIL INTO bin VALUES (old.id)"),
        ("UNIQUE ON CONFLICT FAIL", "INSERT INTO bin VALUES (old.id)"),
        ("", "SELECT RAISE(FAIL, 'no') WHERE old.id = 1"),
    ] {
        for write in ["DELETE FROM folder WHERE id = 1", "REPLACE INTO folder VALUES (3, 'a')"] {
            let file = File::with(&format!(
                "CREATE TABLE folder (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
                 CREATE TABLE file (id INTEGER PRIMARY KEY, folder INTEGER REFERENCES folder ON DELETE CASCADE);
                 CREATE TABLE bin (file INTEGER {bin});
                 CREATE TRIGGER to_bin AFTER DELETE ON file BEGIN {trigger}; END;
                 INSERT INTO folder VALUES (1, 'a'), (2, 'b'); INSERT INTO file VALUES (1, 1), (2, 2); INSERT INTO bin VALUES (1)"
            ));
            let db = follower(&file, false);
            db.track(&Track::tables(["folder"])).unwrap();
            let mut folders = Recorder::new(&db, "SELECT * FROM folder", ());
            let mut feed = db.changes_with(ChangeFilter::tables(["folder"])).unwrap();
            let mut run = |sql: &str| {
                _ = file.connect().execute_batch(sql);
                db.sync().unwrap();
                assert_eq!(
                    folders.rows(),
                    text(&db.query("SELECT * FROM folder", ()).unwrap()),
                    "{trigger}; {sql}"
                );
                std::iter::from_fn(|| feed.try_recv().unwrap())
                    .map(|change| change.kind.as_str())
                    .collect::<Vec<_>>()
            };
            assert_eq!(run("DELETE FROM folder WHERE id = 2"), ["delete"]);
            let told = run(write);
            let is_untouched = text(&db.query("SELECT * FROM folder", ()).unwrap()) == "1,a";
            assert!(
                is_untouched || told.contains(&"schema") || told.contains(&"delete"),
                "{trigger}; {write}: {told:?}"
            );
        }
    }
}

#[test]
fn whatever_is_left_of_tracking_is_repaired_with_nobody_subscribed() {
    let drop_all =
        ["meta", "tables", "columns", "log", "displaced"].map(|name| format!("DROP TABLE _livelite_{name};"));
    let rebuild = "CREATE TABLE new (id INTEGER PRIMARY KEY, room, body); DROP TABLE messages; ALTER TABLE new RENAME TO messages; @saved";
    let others =
        [&drop_all.concat(), rebuild, "PRAGMA legacy_alter_table = ON; ALTER TABLE messages RENAME TO notes"];
    for (damage, is_running) in
        drop_all.iter().map(String::as_str).chain(others).flat_map(|damage| [(damage, true), (damage, false)])
    {
        let file = File::with(CHAT);
        file.open().track(&Track::tables(["messages"]).exclude("messages", "body").log_rows(50)).unwrap();
        let (observer, running) = (follower(&file, true), is_running.then(|| file.open()));
        let saved = observer
            .query("SELECT group_concat(sql, ';') FROM sqlite_master WHERE type = 'trigger' AND tbl_name <> '_livelite_log'", ())
            .unwrap();
        file.outside(&format!(
            "BEGIN; {}; COMMIT",
            damage.replace("@saved", &saved[0].get::<String>(0).unwrap())
        ));
        let state = || observer.tracking().unwrap().remove(0);
        assert!(is_running || state().state == TrackingState::Stale, "{damage}");

        let _repairer = running.unwrap_or_else(|| file.open());
        eventually("it is repaired", || state().state == TrackingState::Tracked);
        file.outside(&format!("INSERT INTO {} (room, body) VALUES (77, 'secret')", state().table));
        let log = text(
            &observer
                .query("SELECT * FROM _livelite_log, (SELECT log_rows FROM _livelite_meta)", ())
                .unwrap(),
        );
        assert!(log.contains(",77,") && log.ends_with(",50") && !log.contains("secret"), "{damage}: {log}");
    }
}

#[test]
fn triggers_that_are_put_back_after_a_renewal_are_removed() {
    let file = File::with(CHAT);
    let db = file.open();
    db.track(&Track::tables(["messages"])).unwrap();
    let saved =
        db.query("SELECT group_concat(sql, ';') FROM sqlite_master WHERE type = 'trigger' AND tbl_name <> '_livelite_log'", ()).unwrap();
    db.execute("ALTER TABLE messages DROP COLUMN body", ()).unwrap();
    file.outside(&format!("BEGIN; {}; COMMIT", saved[0].get::<String>(0).unwrap()));
    eventually("writes work again", || file.connect().execute_batch("DELETE FROM messages").is_ok());
}

#[test]
fn a_read_only_database_mends_tracking_that_fails_the_applications_writes() {
    let file = File::with(CHAT);
    file.open().track(&Track::all()).unwrap();
    let db = Database::builder().read_only(true).open(&file.path).unwrap();
    file.outside("DROP TABLE _livelite_log; DROP TABLE _livelite_displaced; DROP TABLE _livelite_meta");
    eventually("the application can write", || file.connect().execute("DELETE FROM users", ()).is_ok());
    assert!(db.tracking().unwrap().iter().all(|table| table.state == TrackingState::Tracked));
    assert_eq!(db.execute("DELETE FROM messages", ()).unwrap_err().code(), livelite::ErrorCode::Forbidden);
}

#[test]
fn a_blob_written_in_place_is_seen_where_the_wal_is_not_followed() {
    let file = File::with(
        "CREATE TABLE files (data BLOB, note TEXT); INSERT INTO files VALUES (x'00', 'a'), (x'00', 'a')",
    );
    file.open().track(&Track::all()).unwrap();
    let (db, application) = (follower(&file, true), file.connect());
    for (column, also) in [("data", "UPDATE files SET note = 'a' WHERE rowid = 2"), ("note", "")] {
        let mut live = Recorder::new(&db, &format!("SELECT hex({column}) FROM files WHERE rowid = 1"), ());
        application.blob_open("main", "files", column, 1, false).unwrap().write_at(b"z", 0).unwrap();
        application.execute_batch(also).unwrap();
        db.sync().unwrap();
        assert_eq!(live.rows(), "7A", "{column}");
    }
}

#[test]
fn old_values_leave_the_log_at_the_next_write_or_without_one() {
    let has_secret = |file: &File| {
        file.outside("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        std::fs::read(&file.path).unwrap().windows(6).any(|bytes| bytes == b"secret")
    };
    for is_written in [true, false] {
        let file = File::with(CHAT);
        file.open().track(&Track::all().log_age(Duration::from_secs(3600))).unwrap();
        file.outside("INSERT INTO messages VALUES (7, 1, 1, 'secret'); DELETE FROM messages WHERE id = 7");
        file.outside("UPDATE _livelite_log SET time = time - 0.5 / 24; UPDATE users SET name = 'x'");
        assert!(has_secret(&file));
        file.outside("UPDATE _livelite_log SET time = time - 2.0 / 24");
        let count = |sql: &str| -> i64 { file.connect().query_row(sql, (), |row| row.get(0)).unwrap() };
        let last = count("SELECT max(seq) FROM _livelite_log");
        if !is_written {
            let _db = Database::builder().read_only(true).open(&file.path).unwrap();
            eventually("the log is trimmed", || count("SELECT count(*) FROM _livelite_log") == 1);
        }
        file.outside("DELETE FROM users WHERE id = 1");
        assert!(!has_secret(&file));
        let db = file.open();
        let mut resumed = db.changes_with(ChangeFilter::all().after(last.cast_unsigned())).unwrap();
        assert_eq!(&*resumed.try_recv().unwrap().unwrap().table, "users");
    }
}
