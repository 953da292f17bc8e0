//! The options of one subscription.

use std::time::Duration;

use livelite::{Database, ErrorCode, Query, Selective};

use crate::support::*;

#[test]
fn selective_thresholds_are_global_or_own_and_can_change() {
    let db = chat();
    let all = || Query::new("SELECT * FROM messages WHERE id = 1");
    let (mut usual, mut whole) =
        (Recorder::with(&db, all()), Recorder::with(&db, all().selective(Selective::OFF)));
    db.execute("UPDATE messages SET body = 'x', author = 9", ()).unwrap();
    assert_eq!((usual.next(), whole.next()), ("set 0 (2=9,3=x)".into(), "update 0 (1,1,9,x)".into()));
    db.execute("UPDATE messages SET body = 'y', author = 8, room = 7", ()).unwrap();
    assert_eq!(usual.next(), "update 0 (1,7,8,y)");

    db.manager().set_selective(Selective::new(2, 1.0)).unwrap();
    whole.subscription.set_selective(Some(Selective::default())).unwrap();
    db.execute("UPDATE messages SET body = 'z'", ()).unwrap();
    assert_eq!(
        (usual.next(), whole.updates().pop().unwrap()),
        ("update 0 (1,7,8,z)".into(), "set 0 (3=z)".into())
    );
    assert_eq!(usual.subscription.selective().unwrap().min_changed_columns, 2);
    assert!(
        db.manager().metrics().bytes_saved > 0 && db.manager().set_selective(Selective::new(1, 2.0)).is_err()
    );
}

#[test]
fn a_filter_applies_after_the_limit_and_is_only_an_expression() {
    let db = chat();
    let top = || Query::new("SELECT id, body FROM messages WHERE room > 0 ORDER BY id DESC LIMIT 2;");
    let mut filtered = Recorder::with(&db, top().filter("body <> 'c' -- not that"));
    assert_eq!((filtered.rows(), filtered.replica.rows().key()), ("2,b".into(), Some(&[0][..])));
    db.execute("INSERT INTO messages VALUES (4, 1, 1, 'd')", ()).unwrap();
    assert_eq!(filtered.rows(), "4,d");

    drop(filtered);
    let mut room = Recorder::with(
        &db,
        Query::new("SELECT id FROM messages WHERE room = ? ORDER BY body DESC").params([1]).filter("id > 1"),
    );
    assert_eq!(work_of(&db, || _ = db.execute("UPDATE messages SET body = 'z' WHERE id = 2", ())).0, 1);
    assert_eq!(room.rows(), "2 4");
    for wrong in [
        "1) UNION SELECT id, name FROM users WHERE (1",
        "id IN (SELECT id FROM users)",
        "1; DROP TABLE users",
        "id = ?",
        "",
        "room = 1",
        "'",
    ] {
        assert!(db.subscribe_with(top().filter(wrong)).is_err(), "{wrong}");
    }
}

#[test]
fn a_declared_key_is_used_checked_and_can_change() {
    let db = chat();
    let mut live = Recorder::with(&db, Query::new("SELECT body, author FROM messages").key(["BODY"]));
    db.execute("UPDATE messages SET author = 5 WHERE id = 2", ()).unwrap();
    db.execute("UPDATE messages SET body = 'a' WHERE id = 2", ()).unwrap();
    db.execute("DELETE FROM messages WHERE id = 2", ()).unwrap();
    assert_eq!(live.updates(), ["set 1 (1=5)", "stalled bad_request", "snapshot a,1 c,1"]);
    live.subscription.set_key(None).unwrap();
    assert_eq!((live.next(), live.subscription.key().unwrap()), ("snapshot a,1 c,1".into(), None));
    assert!(live.subscription.set_key(Some(&["nothing"])).is_err());
    let mut wrong = db.subscribe_with(Query::new("SELECT author FROM messages").key(["author"])).unwrap();
    assert!(
        wrong.try_recv().unwrap_err().message().contains("not unique") && wrong.blocking_recv().is_none()
    );
}

#[test]
fn a_window_sends_the_net_effect() {
    let db = chat();
    let query = |window| Query::new("SELECT id, body FROM messages").window(window);
    let (mut long, mut short) =
        (Recorder::with(&db, query(Duration::MAX)), Recorder::with(&db, query(Duration::from_millis(5))));
    for sql in [
        "DELETE FROM messages WHERE id = 1",
        "INSERT INTO messages VALUES (1, 1, 1, 'a'), (4, 1, 1, 'd')",
        "UPDATE messages SET body = 'e' WHERE id = 4",
    ] {
        db.execute(sql, ()).unwrap();
    }
    eventually("the short window ends", || short.rows() == "1,a 2,b 3,c 4,e");
    assert!(long.updates().is_empty());
    long.subscription.resume().unwrap();
    assert_eq!(long.updates(), ["insert 3 (4,e)"]);
}

#[test]
fn a_pause_ends_with_one_catch_up_or_none() {
    let db = chat();
    let mut room = Recorder::new(&db, ROOM, [1]);
    for (bodies, expected) in [(["x", "y"], vec!["set 0 (1=y)"]), (["z", "y"], vec![])] {
        room.subscription.pause().unwrap();
        bodies
            .into_iter()
            .for_each(|body| _ = db.execute("UPDATE messages SET body = ? WHERE id = 1", [body]).unwrap());
        assert!(room.updates().is_empty());
        room.subscription.resume().unwrap();
        assert_eq!(room.updates(), expected);
    }
}

#[test]
fn rebind_always_answers_and_follows_the_new_values() {
    let db = chat();
    let mut page =
        Recorder::new(&db, "SELECT id FROM messages WHERE room < 9 ORDER BY id LIMIT 2 OFFSET ?", [0]);
    for (offset, expected) in [
        (livelite::Value::from(1), "delete 0; insert 1 (3)"),
        (1.into(), ""),
        ("x".into(), "stalled sql"),
        ("2".into(), "snapshot 3"),
    ] {
        page.subscription.rebind([offset]).unwrap();
        assert_eq!(page.updates(), [expected]);
    }
    assert_eq!(page.subscription.rebind(()).unwrap_err().code(), ErrorCode::Params);
    db.execute("INSERT INTO messages VALUES (0, 1, 1, 'x')", ()).unwrap();
    assert_eq!((page.rows(), db.manager().metrics().queries), ("2 3".into(), 1));
}

#[test]
fn a_hash_depends_on_the_rows_and_not_on_their_history() {
    let (first, second) = (chat(), chat());
    let mut patched = Recorder::new(&first, ROOM, [1]);
    for db in [&first, &second] {
        (10..300).for_each(|id| {
            _ = db.execute("INSERT INTO messages VALUES (?, 1, 1, 'x')", [id * 7 % 1000 + 10]).unwrap()
        });
        db.execute("DELETE FROM messages WHERE id % 5 = 0", ()).unwrap();
    }
    patched.updates();
    let since = |hash: String| {
        describe(
            &second
                .subscribe_with(Query::new(ROOM).params([1]).since(hash))
                .unwrap()
                .try_recv()
                .unwrap()
                .unwrap(),
        )
    };
    assert_eq!(since(patched.replica.hash().unwrap().to_string()), "current");
    assert!(since("other".into()).starts_with("snapshot"));
}

#[test]
fn queries_on_the_clock_run_on_a_timer() {
    let db = Database::builder().clock_interval(Duration::from_millis(5)).open_in_memory().unwrap();
    db.execute_batch(
        "CREATE TABLE t (x); INSERT INTO t VALUES (1); CREATE VIEW v AS SELECT julianday('NOW') FROM t",
    )
    .unwrap();
    for (sql, params) in [
        ("SELECT * FROM v", vec![]),
        ("SELECT strftime('%f') FROM t", vec![]),
        ("SELECT julianday(?) FROM t", vec!["now"]),
    ] {
        assert!(Recorder::new(&db, sql, params).next().starts_with("update 0"), "{sql}");
    }
}

#[test]
fn a_now_in_stored_data_ticks_for_as_long_as_it_is_there() {
    let db = livelite::Database::builder()
        .clock_interval(std::time::Duration::from_millis(5))
        .open_in_memory()
        .unwrap();
    db.execute_batch(
        "CREATE TABLE events (id INTEGER PRIMARY KEY, at); INSERT INTO events VALUES (1, '2000-01-01')",
    )
    .unwrap();
    let soon = db.query("SELECT julianday('now', '+0.5 seconds')", ()).unwrap()[0].get::<f64>(0).unwrap();
    let mut shown = Recorder::new(&db, "SELECT julianday(at) > ? FROM events", [soon]);
    let mut filtered = Recorder::new(&db, "SELECT id FROM events WHERE julianday(at) > ?", [soon]);
    db.execute("INSERT INTO events VALUES (2, 'now')", ()).unwrap();
    eventually("the time has come", || shown.rows() == "0 1" && filtered.rows() == "2");
    db.execute("DELETE FROM events WHERE id = 2", ()).unwrap();
    db.sync().unwrap();
    assert_eq!(work_of(&db, || std::thread::sleep(std::time::Duration::from_millis(30))), (0, 0));
}

#[test]
fn a_query_does_no_work_while_all_its_subscribers_are_paused() {
    let db = chat();
    let sql = "SELECT name, (SELECT count(*) FROM messages) FROM users ORDER BY id";
    let [mut first, mut second] = [(); 2].map(|()| Recorder::new(&db, sql, ()));
    let insert = || _ = db.execute("INSERT INTO messages (room) VALUES (1)", ()).unwrap();
    first.subscription.pause().unwrap();
    assert_ne!(work_of(&db, insert), (0, 0));
    second.subscription.pause().unwrap();
    assert_eq!(work_of(&db, || (0..3).for_each(|_| insert())), (0, 0));

    assert_eq!(Recorder::new(&db, "SELECT count(*) FROM messages", ()).rows(), "7");
    insert();
    first.subscription.resume().unwrap();
    assert_eq!((first.updates().len(), first.rows()), (1, "ann,8 bo,8".into()));

    first.subscription.pause().unwrap();
    insert();
    db.write(|_| second.subscription.resume()).unwrap();
    db.sync().unwrap();
    assert_eq!(second.rows(), "ann,9 bo,9");
}
