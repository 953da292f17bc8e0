//! Writing: transactions, scripts and migrations, and that watching changes none of them.

use livelite::{Database, Error, ErrorCode, Params, Result};

use crate::support::*;

#[test]
fn execute_is_all_or_nothing_and_reports_what_it_did() {
    let db = chat();
    let mut room = Recorder::new(&db, ROOM, [1]);
    assert_eq!(
        db.execute("INSERT OR FAIL INTO messages VALUES (8, 1, 1, 'x'), (1, 1, 1, 'y')", ())
            .unwrap_err()
            .code(),
        ErrorCode::Sql
    );
    let sql = "INSERT INTO messages (room, body) VALUES (:room, 'd'); UPDATE messages SET author = 3 WHERE room = @room RETURNING id";
    let done = db.execute(sql, Params::named([("room", 1)])).unwrap();
    assert_eq!((done.changes, done.last_insert_rowid, text(&done.rows)), (4, 4, "1 2 4".into()));
    assert_eq!((room.updates(), room.replica.version()), (vec!["insert 2 (4,d)".into()], done.version));
}

#[test]
fn execute_cannot_leave_its_transaction_or_its_file() {
    let db = chat();
    for sql in [
        "BEGIN",
        "COMMIT",
        "ROLLBACK",
        "VACUUM",
        "ATTACH ':memory:' AS x",
        "ATTACH ':mem' || 'ory:' AS x",
        "PRAGMA foreign_keys = OFF",
        "PRAGMA user_version",
        "SELECT load_extension('x')",
    ] {
        for sql in [sql.to_owned(), format!("DELETE FROM users; /* */ {sql}")] {
            assert_eq!(db.execute(&sql, ()).unwrap_err().code(), ErrorCode::Forbidden, "{sql}");
        }
    }
    assert_eq!(
        text(&db.query("SELECT count(*), (SELECT * FROM pragma_foreign_keys) FROM users", ()).unwrap()),
        "2,1"
    );
}

#[test]
fn inside_write_ending_it_or_calling_back_is_an_error() {
    let db = chat();
    let mut room = Recorder::new(&db, ROOM, [1]);
    let spare = db.subscribe(ROOM, [2]).unwrap();
    let outcome = db.write(|tx| -> Result<()> {
        for sql in ["COMMIT", "ROLLBACK", "PRAGMA foreign_keys = OFF"] {
            assert_eq!(Error::from(tx.execute_batch(sql).unwrap_err()).code(), ErrorCode::Forbidden);
        }
        assert!(
            db.execute("DELETE FROM users", ()).is_err()
                && db.subscribe("SELECT 1", ()).is_err()
                && db.query("SELECT 1", ()).is_err()
        );
        drop(spare);
        assert!(tx.execute("INSERT INTO messages VALUES (7, 1, 1, 'x'), (1, 1, 1, 'y')", ()).is_err());
        tx.execute("UPDATE messages SET body = 'kept' WHERE id = 2", ())?;
        assert!(room.updates().is_empty());
        Ok(())
    });
    assert!(outcome.is_ok());
    assert_eq!(room.updates(), ["set 1 (1=kept)"]);
}

#[test]
fn a_script_commits_as_it_says() {
    let db = chat();
    let mut count = Recorder::new(&db, "SELECT count(*) FROM users", ());
    let add = "INSERT INTO users (name) VALUES ('x');";
    db.execute_batch(&format!(
        "\u{feff}{add}\r\n BEGIN; {add} {add} COMMIT; BEGIN; {add} ROLLBACK; PRAGMA user_version = 3; VACUUM;"
    ))
    .unwrap();
    assert!(db.execute_batch(&format!("{add} BEGIN; {add} nonsense")).is_err());
    assert!(db.execute_batch(&format!("BEGIN; {add}")).unwrap_err().message().contains("left open"));
    assert!(db.execute_batch("INSERT OR FAIL INTO users VALUES (20, 'x'), (1, 'y')").is_err());
    db.execute(add, ()).unwrap();
    assert_eq!(count.updates(), [3, 5, 6, 7, 8].map(|count| format!("update 0 ({count})")));
}

#[test]
fn watching_blocks_no_schema_change() {
    let changes: [fn(&Database, &str); 4] = [
        |db, sql| _ = db.execute(sql, ()).unwrap(),
        |db, sql| _ = db.execute_batch(sql).unwrap(),
        |db, sql| _ = db.write(|tx| -> Result<_> { Ok(tx.execute_batch(sql)?) }).unwrap(),
        |db, sql| _ = db.migrate(|connection| -> Result<_> { Ok(connection.execute_batch(sql)?) }).unwrap(),
    ];
    for change in changes {
        let db = chat();
        db.track(&livelite::Track::all()).unwrap();
        let (mut room, mut all) =
            (Recorder::new(&db, ROOM, [1]), Recorder::new(&db, "SELECT * FROM messages WHERE id = 1", ()));
        change(&db, "DROP INDEX messages_by_room; ALTER TABLE messages DROP COLUMN room");
        change(&db, "ALTER TABLE messages ADD COLUMN room DEFAULT 1");
        assert_eq!(room.updates(), ["stalled sql", "snapshot 1,a 2,b 3,c"]);
        assert_eq!(
            work_of(&db, || _ = db.execute("UPDATE messages SET body = 'x' WHERE id = 1", ())),
            (2, 0)
        );
        assert_eq!(all.rows(), "1,1,x,1");
    }
}

#[test]
fn a_schema_change_that_is_rolled_back_leaves_queries_live() {
    let db = chat();
    let mut room = Recorder::new(&db, ROOM, [1]);
    assert!(db.execute("ALTER TABLE messages ADD x; DROP TABLE messages; nonsense", ()).is_err());
    db.execute("SAVEPOINT s; DROP TABLE messages; ROLLBACK TO s; DELETE FROM messages WHERE id = 1", ())
        .unwrap();
    db.execute("DELETE FROM messages WHERE id = 2", ()).unwrap();
    assert_eq!(room.updates(), ["delete 0", "delete 0"]);
}

#[test]
fn outside_commits_and_schema_changes_are_noticed_without_being_asked_for() {
    for mode in ["WAL", "DELETE"] {
        let file = File::with(&format!("PRAGMA journal_mode = {mode}; {CHAT}"));
        let db = file.open_as_it_is();
        let mut room = Recorder::new(&db, ROOM, [2]);
        file.outside("UPDATE messages SET body = 'x'");
        assert_eq!(room.next(), "set 0 (1=x)");
        file.outside("DROP TABLE messages");
        assert_eq!(room.next(), "stalled unknown_table");
        file.outside("CREATE TABLE messages (id INTEGER PRIMARY KEY, body, room)");
        db.execute("ALTER TABLE users ADD age; INSERT INTO messages VALUES (5, 'y', 2)", ()).unwrap();
        assert_eq!((room.rows(), db.has_readers()), ("5,y".into(), mode == "WAL"));
    }
}

#[test]
fn watching_is_harmless() {
    let observe = |watch: bool| {
        let db = chat();
        db.execute_batch("CREATE TABLE log (x); CREATE TRIGGER gone AFTER DELETE ON users BEGIN INSERT INTO log VALUES (1); END").unwrap();
        let _watching = watch.then(|| {
            (
                db.subscribe("SELECT * FROM users", ()),
                db.changes(),
                db.track(&livelite::Track::tables(["messages"])),
            )
        });
        let sql = "REPLACE INTO users VALUES (1, 'x'); DELETE FROM messages; SELECT changes(), last_insert_rowid(), count(*) FROM log";
        text(&db.execute(sql, ()).unwrap().rows)
    };
    assert_eq!([observe(false), observe(true)], ["3,1,0", "3,1,0"]);
}

#[test]
fn changes_that_sqlite_cannot_see_can_be_announced() {
    let db = chat();
    let _live = Recorder::new(&db, ROOM, [1]);
    assert_eq!(work_of(&db, || _ = db.write(|tx| tx.touch("Messages")).unwrap()), (0, 1));
    assert_eq!(work_of(&db, || db.manager().handle_change("messages").unwrap()), (0, 1));
    assert_eq!(db.manager().handle_change("nothing").unwrap_err().code(), ErrorCode::UnknownTable);
}

#[test]
fn full_text_indexes_stay_live_through_bulk_deletes_and_outside_content() {
    let db = chat();
    let schema = "CREATE VIRTUAL TABLE old USING fts3(body); INSERT INTO old VALUES ('fox');
                  CREATE VIRTUAL TABLE search USING fts5(body, content = 'messages', content_rowid = 'id'); INSERT INTO search (search) VALUES ('rebuild')";
    db.execute_batch(schema).unwrap();
    let (mut old, mut search) =
        (Recorder::new(&db, "SELECT * FROM old", ()), Recorder::new(&db, "SELECT body FROM search('a')", ()));
    db.execute("DELETE FROM old; UPDATE messages SET body = 'a!' WHERE id = 1", ()).unwrap();
    assert_eq!((old.updates(), search.updates()), (vec!["delete 0".into()], vec!["update 0 (a!)".into()]));
    assert_eq!(work_of(&db, || _ = db.execute("UPDATE users SET name = 'x'", ())), (0, 0));
}

#[test]
fn a_new_file_has_the_defaults_and_reading_cannot_write() {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::open(folder.path().join("new.db")).unwrap();
    let pragmas = "SELECT journal_mode || foreign_keys || synchronous || fullfsync \
                   FROM pragma_journal_mode, pragma_foreign_keys, pragma_synchronous, pragma_fullfsync";
    assert_eq!(
        db.write(|tx| -> Result<String> { Ok(tx.query_row(pragmas, (), |row| row.get(0))?) }).unwrap().value,
        "wal121"
    );
    for db in [db, chat()] {
        assert!(
            db.read(|connection| -> Result<_> { Ok(connection.execute_batch("CREATE TABLE t (x)")?) })
                .is_err()
        );
        db.execute("CREATE TABLE t (x)", ()).unwrap();
    }
    let read_only = Database::builder().read_only(true).open(folder.path().join("new.db")).unwrap();
    assert_eq!(read_only.execute("DROP TABLE t", ()).unwrap_err().code(), ErrorCode::Forbidden);
}

#[test]
fn a_temp_trigger_leaves_its_table_patched_unless_it_skips_a_row() {
    let db = chat();
    db.execute_batch(
        "CREATE TEMP TABLE undo (body);
         CREATE TEMP TRIGGER note AFTER UPDATE ON messages BEGIN INSERT INTO undo VALUES (old.body); END",
    )
    .unwrap();
    let mut live = Recorder::new(&db, ROOM, [1]);
    assert_eq!(
        work_of(&db, || _ = db.execute("UPDATE messages SET body = 'x' WHERE id = 1", ()).unwrap()),
        (1, 0)
    );
    // The order in which TEMP triggers fire follows from their names.
    for number in 0..20 {
        db.execute_batch(&format!(
            "CREATE TEMP TRIGGER stop{number} AFTER UPDATE ON messages BEGIN SELECT RAISE(IGNORE); END;
             UPDATE messages SET body = {number} WHERE id = 1; DROP TRIGGER stop{number}"
        ))
        .unwrap();
        assert_eq!(live.rows(), format!("1,{number} 2,b"));
    }
}

#[test]
fn a_default_replaces_a_row_by_the_value_that_its_column_makes_of_it() {
    let db = chat();
    db.execute_batch(
        "CREATE TABLE rolls (id INTEGER PRIMARY KEY, metres REAL NOT NULL DEFAULT 7);
         CREATE UNIQUE INDEX rolls_by_third ON rolls (metres / 3); INSERT INTO rolls VALUES (1, 7)",
    )
    .unwrap();
    let mut live = Recorder::new(&db, "SELECT id FROM rolls", ());
    db.execute("REPLACE INTO rolls VALUES (2, NULL)", ()).unwrap();
    assert_eq!(live.rows(), "2");
}
