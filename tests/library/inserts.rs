//! Inserts, which fire no trigger of livelite's until something may replace a row.

use livelite::rusqlite::Connection;
use livelite::{Database, Result};

use crate::support::*;

const SEATS: &str = "
    CREATE TABLE seats (id INTEGER PRIMARY KEY, room INTEGER, holder TEXT UNIQUE);
    INSERT INTO seats VALUES (1, 1, 'ann'), (2, 1, 'bo'), (3, 1, 'cy');";
const TAKE_ANN: &str = "INSERT OR REPLACE INTO main.\"Seats\" (room, holder) VALUES (2, 'ann')";
const TAKE_BO: &str = "REPLACE INTO seats VALUES (2, 2, 'di')";

fn room_one(schema: &str) -> (Database, Recorder) {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(schema).unwrap();
    let room = Recorder::new(&db, "SELECT id FROM seats WHERE room = ?", [1]);
    (db, room)
}

fn on_plain_connection(db: &Database, sql: &str) {
    let run = |connection: &Connection| Ok(connection.execute_batch(sql)?);
    db.write(|tx| -> Result<()> { run(tx) }).unwrap();
}

#[test]
fn a_table_has_no_trigger_on_inserts_until_it_needs_one() {
    let (db, mut room) = room_one(SEATS);
    let triggers = || {
        let count = "SELECT count(*) FROM sqlite_temp_master WHERE sql LIKE '% INSERT ON %'";
        db.write(|tx| -> Result<i64> { Ok(tx.query_row(count, (), |row| row.get(0))?) }).unwrap().value
    };
    let insert = "INSERT INTO seats (room, holder) VALUES (1, replace('x', 'x', 'di'))";
    assert_eq!((work_of(&db, || _ = db.execute(insert, ()).unwrap()), triggers()), ((1, 0), 0));
    assert_eq!((work_of(&db, || _ = db.execute(TAKE_ANN, ()).unwrap()), triggers()), ((1, 0), 1));
    assert_eq!(room.rows(), "2 3 4");
}

#[test]
fn a_victim_is_patched_however_its_statement_is_run() {
    let ways: [fn(&Database); 6] = [
        |db| _ = db.execute(TAKE_ANN, ()).unwrap(),
        |db| _ = db.execute(&format!("SELECT 1; {TAKE_ANN}"), ()).unwrap(),
        |db| _ = db.execute_batch(TAKE_ANN).unwrap(),
        |db| _ = db.write(|tx| -> Result<_> { Ok(tx.execute(TAKE_ANN, ())?) }).unwrap(),
        |db| _ = db.write(|tx| -> Result<_> { Ok(tx.execute_batch(TAKE_ANN)?) }).unwrap(),
        |db| _ = db.write(|tx| -> Result<_> { Ok(tx.prepare_cached(TAKE_ANN)?.execute(())?) }).unwrap(),
    ];
    for (number, way) in ways.into_iter().enumerate() {
        let (db, mut room) = room_one(SEATS);
        assert_eq!((work_of(&db, || way(&db)), room.rows()), ((1, 0), "2 3".into()), "way {number}");
    }
}

#[test]
fn a_replace_on_the_plain_connection_reruns_once() {
    let (db, mut room) = room_one(SEATS);
    assert_eq!((work_of(&db, || on_plain_connection(&db, TAKE_ANN)), room.rows()), ((0, 1), "2 3".into()));
    assert_eq!((work_of(&db, || on_plain_connection(&db, TAKE_BO)), room.rows()), ((1, 0), "3".into()));
}

#[test]
fn a_replace_that_was_cached_before_the_subscription_is_noticed() {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(SEATS).unwrap();
    let replace = |id: i64| {
        let run = |connection: &Connection| {
            connection.prepare_cached("REPLACE INTO seats VALUES (?, 2, NULL)")?.execute([id])
        };
        db.write(|tx| -> Result<_> { Ok(run(tx)?) }).unwrap();
    };
    replace(1);
    let mut room = Recorder::new(&db, "SELECT id FROM seats WHERE room = ?", [1]);
    replace(2);
    assert_eq!(room.rows(), "3");
}

#[test]
fn a_rollback_that_takes_the_trigger_away_hides_no_victim() {
    let (db, mut room) = room_one(SEATS);
    let undo_then_replace = |tx: &livelite::Transaction<'_>| -> Result<()> {
        tx.execute_batch("SAVEPOINT attempt")?;
        tx.execute(TAKE_ANN, ())?;
        tx.execute_batch("ROLLBACK TO attempt")?;
        Connection::execute(tx, TAKE_BO, ())?;
        tx.execute("REPLACE INTO seats VALUES (9, 9, NULL)", ())?;
        Ok(())
    };
    db.write(undo_then_replace).unwrap();
    assert_eq!(room.rows(), "1 3");

    let (db, mut room) = room_one(SEATS);
    assert!(db.execute(&format!("{TAKE_ANN}; SELECT abs(-9223372036854775808)"), ()).is_err());
    on_plain_connection(&db, TAKE_BO);
    assert_eq!(room.rows(), "1 3");
}

#[test]
fn the_schema_can_make_a_plain_insert_replace() {
    let (db, mut room) = room_one(&SEATS.replace("UNIQUE", "UNIQUE ON CONFLICT REPLACE"));
    let insert = "INSERT INTO seats (room, holder) VALUES (2, 'ann')";
    assert_eq!((work_of(&db, || _ = db.execute(insert, ()).unwrap()), room.rows()), ((1, 0), "2 3".into()));

    let (db, mut room) = room_one(&format!("{SEATS} CREATE TABLE moves (holder)"));
    let trigger =
        "CREATE TRIGGER move AFTER INSERT ON moves BEGIN INSERT INTO seats VALUES (NULL, 2, new.holder); END";
    db.execute(&format!("{trigger}; INSERT OR REPLACE INTO moves VALUES ('ann')"), ()).unwrap();
    assert_eq!(room.rows(), "2 3");
    let work = work_of(&db, || _ = db.execute("INSERT OR REPLACE INTO moves VALUES ('bo')", ()).unwrap());
    assert_eq!((work, room.rows()), ((1, 0), "3".into()));
}

#[test]
fn a_replace_after_a_change_of_the_table_works() {
    let (db, mut room) = room_one(SEATS);
    let rebuild = "DROP TABLE seats; CREATE TABLE seats (id INTEGER PRIMARY KEY, room)";
    let write = |tx: &livelite::Transaction<'_>| -> Result<usize> {
        Connection::execute_batch(tx, rebuild)?;
        Ok(tx.execute("REPLACE INTO seats VALUES (7, 1)", ())?)
    };
    db.write(write).unwrap();
    assert_eq!(room.rows(), "7");
}

#[test]
fn rows_that_are_copied_whole_are_heard_of() {
    let (db, mut room) = room_one(
        "CREATE TABLE seats (id INTEGER PRIMARY KEY, room); CREATE TABLE spare (id INTEGER PRIMARY KEY, room);
         INSERT INTO spare VALUES (4, 1), (5, 2), (9, 1)",
    );
    let work = work_of(&db, || _ = db.execute("INSERT INTO seats SELECT * FROM spare", ()).unwrap());
    assert_eq!((work, room.rows()), ((1, 0), "4 9".into()));
}
