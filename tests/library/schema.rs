//! A change of the schema touches only the queries that it concerns.

use livelite::Track;

use crate::support::*;

#[test]
fn own_ddl_leaves_other_queries_alone() {
    let db = chat();
    db.execute_batch(
        "CREATE VIEW people AS SELECT name FROM users; CREATE VIEW folk AS SELECT * FROM people",
    )
    .unwrap();
    let (mut room, mut folk) = (Recorder::new(&db, ROOM, [1]), Recorder::new(&db, "SELECT * FROM folk", ()));
    for (sql, work) in [
        ("CREATE TABLE other (a); CREATE INDEX other_a ON other (a); ANALYZE", (0, 0)),
        (
            "ALTER TABLE other ADD b; DELETE FROM messages WHERE id = 1; ALTER TABLE other RENAME TO another",
            (1, 0),
        ),
        ("DROP TABLE another", (0, 0)),
        ("ALTER TABLE users ADD age; UPDATE users SET name = 'x'", (0, 1)),
        ("DROP VIEW people; CREATE VIEW people AS SELECT id FROM users", (0, 1)),
        ("ALTER TABLE users RENAME TO u; DELETE FROM u WHERE id = 1; ALTER TABLE u RENAME TO users", (0, 1)),
        ("SAVEPOINT s; ALTER TABLE users ADD more; ROLLBACK TO s; INSERT INTO users (id) VALUES (7)", (0, 1)),
        ("INSERT INTO messages (room) VALUES (1)", (1, 0)),
    ] {
        assert_eq!(work_of(&db, || _ = db.execute(sql, ()).unwrap()), work, "{sql}");
        assert_eq!(room.rows(), text(&db.query(ROOM, [1]).unwrap()), "{sql}");
        assert_eq!(folk.rows(), text(&db.query("SELECT * FROM folk", ()).unwrap()), "{sql}");
    }
    db.execute("CREATE TEMP VIEW folk AS SELECT 'hidden'", ()).unwrap();
    assert!(folk.next().starts_with("stalled"));
}

#[test]
fn dropping_a_parent_reaches_its_children() {
    let file = File::with(CHAT);
    let db = file.open();
    db.execute_batch(
        "CREATE TABLE likes (user REFERENCES users ON DELETE CASCADE); INSERT INTO likes VALUES (1)",
    )
    .unwrap();
    let mut likes = Recorder::new(&db, "SELECT user FROM likes", ());
    file.outside("DROP TABLE users");
    db.sync().unwrap();
    assert_eq!(likes.rows(), "");
}

#[test]
fn outside_ddl_is_trusted_only_as_far_as_it_shows() {
    let file = File::with(CHAT);
    let db = file.open();
    db.track(&Track::tables(["messages"])).unwrap();
    let mut room = Recorder::new(&db, ROOM, [1]);
    assert_eq!(
        work_of(&db, || file.outside("BEGIN; CREATE TABLE a (a); CREATE INDEX b ON a (a); COMMIT")),
        (0, 0)
    );
    assert_eq!(work_of(&db, || file.outside("DROP TABLE a")), (0, 0));

    let triggers = db.query("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'", ()).unwrap();
    let each = |column: usize, form: fn(String) -> String| {
        triggers.iter().map(|row| form(row.get(column).unwrap())).collect::<String>()
    };
    let (drop, create) = (each(0, |name| format!("DROP TRIGGER \"{name}\";")), each(1, |sql| sql + ";"));
    work_of(&db, || {
        file.outside(&format!("BEGIN; CREATE TABLE a (a); {drop} DELETE FROM messages; {create} COMMIT"))
    });
    assert_eq!(room.rows(), "");
}

#[test]
fn of_many_tables_only_those_that_are_written_get_triggers() {
    let db = chat();
    let tables = (0..300).map(|n| format!("CREATE TABLE t{n} (a);")).collect::<String>();
    db.execute_batch(&format!("BEGIN; {tables} CREATE TRIGGER pass AFTER INSERT ON t0 BEGIN INSERT INTO t298 VALUES (2); END; COMMIT")).unwrap();
    // This statement is in the cache before its table is watched.
    let insert = || _ = db.execute("INSERT INTO t299 VALUES (1)", ()).unwrap();
    let mut all: Vec<_> = (0..299).map(|n| Recorder::new(&db, &format!("SELECT a FROM t{n}"), ())).collect();
    insert();
    let mut last = Recorder::new(&db, "SELECT count(*) FROM t299", ());
    let watched = db.write(|tx| {
        tx.query_row("SELECT count(DISTINCT tbl_name) FROM sqlite_temp_master", (), |row| {
            row.get::<_, i64>(0)
        })
        .map_err(livelite::Error::from)
    });
    assert_eq!(watched.unwrap().value, 64);
    assert_eq!([work_of(&db, insert), work_of(&db, insert)], [(0, 1), (1, 0)]);
    db.execute("INSERT INTO t0 VALUES (1)", ()).unwrap();
    assert_eq!([last.rows(), all[298].rows()], ["3", "2"]);
}

#[test]
fn the_schema_itself_can_be_watched_under_any_of_its_names() {
    let file = File::with(CHAT);
    let db = file.open();
    let mut live = ["sqlite_schema", "SQLITE_MASTER", "main.sqlite_schema s"]
        .map(|name| Recorder::new(&db, &format!("SELECT count(*) FROM {name}"), ()));
    db.execute("CREATE TABLE own (x)", ()).unwrap();
    assert_eq!(live.each_mut().map(Recorder::rows), ["5"; 3]);
    file.outside("CREATE VIEW other AS SELECT 1");
    db.sync().unwrap();
    assert_eq!(live.each_mut().map(Recorder::rows), ["6"; 3]);
}

#[test]
fn an_index_reruns_nothing() {
    let file = File::with(CHAT);
    let (db, other) = (file.open(), file.connect());
    let joined =
        "SELECT m.id, name FROM messages m JOIN users u ON u.id = author WHERE room = ? ORDER BY m.id";
    let mut rooms: Vec<_> = (0..20).map(|room| Recorder::new(&db, joined, [room])).collect();
    for sql in [
        "CREATE INDEX by_body ON messages (body)",
        "CREATE UNIQUE INDEX by_name ON users (name)",
        "DROP INDEX by_body",
    ] {
        assert_eq!(work_of(&db, || _ = db.execute(sql, ()).unwrap()), (0, 0), "{sql}");
    }
    assert_eq!(
        work_of(&db, || other.execute_batch("CREATE INDEX outside ON messages (body)").unwrap()),
        (0, 0)
    );
    for sql in [
        "CREATE INDEX again ON messages (body); INSERT INTO messages VALUES (9, 1, 2, 'z')",
        "REPLACE INTO users (id, name) SELECT 7, name FROM users WHERE id = 2",
        "CREATE UNIQUE INDEX one_each ON messages (body); REPLACE INTO messages VALUES (10, 3, 1, 'a'); DROP INDEX one_each",
    ] {
        db.execute(sql, ()).unwrap();
        assert_eq!(rooms[1].rows(), text(&db.query(joined, [1]).unwrap()), "{sql}");
    }
}

#[test]
fn no_way_to_rebuild_a_table_deletes_its_children() {
    let db = livelite::Database::open_in_memory().unwrap();
    db.execute_batch(
        "CREATE TABLE folders (id INTEGER PRIMARY KEY, parent REFERENCES folders ON DELETE CASCADE);
         CREATE TABLE notes (folder REFERENCES folders ON DELETE SET NULL);
         INSERT INTO folders VALUES (1, NULL), (2, 1); INSERT INTO notes VALUES (2)",
    )
    .unwrap();
    let rebuild = "CREATE TABLE new (id INTEGER PRIMARY KEY, parent REFERENCES folders ON DELETE CASCADE, name);
                   INSERT INTO new SELECT *, '' FROM folders; DROP TABLE folders; ALTER TABLE new RENAME TO folders;";
    let mut joined = Recorder::new(&db, "SELECT folders.* FROM notes JOIN folders ON id = folder", ());
    let on_connection = |connection: &livelite::rusqlite::Connection, sql: &str| -> livelite::Result<()> {
        Ok(connection.execute_batch(sql)?)
    };
    let refusals = [
        db.execute(rebuild, ()).err(),
        db.execute_batch(&format!("BEGIN; {rebuild} COMMIT")).err(),
        db.write(|tx| Ok(tx.execute_batch(rebuild)?)).err(),
        db.write(|tx| on_connection(tx, rebuild)).err(),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap().message().contains("use migrate"));
        assert_eq!(joined.rows(), "2,1");
    }
    db.migrate(|connection| on_connection(connection, rebuild)).unwrap();
    assert_eq!(joined.rows(), "2,1,");
    let broken = db.migrate(|connection| on_connection(connection, "INSERT INTO notes VALUES (7)"));
    assert_eq!(broken.unwrap_err().constraint(), Some(livelite::Constraint::ForeignKey));
    assert!(db.execute("INSERT INTO notes VALUES (8)", ()).is_err(), "foreign keys are on again");
}
