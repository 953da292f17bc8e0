//! A commit costs what it touches. These count patches and reruns.

use livelite::{Database, Strategy};

use crate::support::*;

fn run(db: &Database, sql: &str) -> (u64, u64) {
    work_of(db, || _ = db.execute(sql, ()).unwrap())
}

fn fill(db: &Database, rows: u32) {
    let numbers =
        format!("WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})");
    db.execute(&format!("{numbers} INSERT INTO messages SELECT i, i % 50, i % 97, 'm' || i FROM n"), ())
        .unwrap();
}

#[test]
fn only_the_queries_on_that_table_column_and_value_wake() {
    let db = chat();
    let mut rooms: Vec<_> = (0..100).map(|room| Recorder::new(&db, ROOM, [room])).collect();
    assert_eq!(run(&db, "INSERT INTO messages VALUES (9, 7, 1, 'x')"), (1, 0));
    assert_eq!(rooms[7].updates(), ["insert 0 (9,x)"]);
    assert_eq!(run(&db, "UPDATE messages SET room = 8 WHERE id = 9"), (2, 0));
    assert_eq!(run(&db, "UPDATE messages SET author = 2"), (0, 0));
    assert_eq!(run(&db, "INSERT INTO messages VALUES (10, 500, 1, 'x')"), (0, 0));
    assert_eq!(run(&db, "UPDATE users SET name = 'x'"), (0, 0));
}

#[test]
fn ranges_lists_and_reruns_are_routed_by_value_too() {
    for sql in [
        "SELECT id FROM messages WHERE id BETWEEN ?1 * 1 AND 99999 AND room IN (?1, -1)",
        "SELECT id FROM messages WHERE room >= ?1 AND room <= ?1",
        "SELECT id, ntile(2) OVER (ORDER BY body) FROM messages WHERE room = ?",
    ] {
        let db = chat();
        let _all: Vec<_> = (0..100).map(|room| Recorder::new(&db, sql, [room])).collect();
        let (patches, reruns) = run(&db, "INSERT INTO messages VALUES (9, 7, 1, 'x')");
        assert_eq!(patches + reruns, 1, "{sql}");
    }
}

#[test]
fn equal_queries_share_an_evaluation_and_literals_share_a_plan() {
    let db = chat();
    let mut all: Vec<_> = (0..40)
        .map(|n| Recorder::new(&db, &format!("SELECT body FROM messages WHERE room = {}", n % 4), ()))
        .collect();
    let metrics = db.manager().metrics();
    assert_eq!((metrics.subscriptions, metrics.queries, metrics.templates), (40, 4, 1));
    assert_eq!(run(&db, "INSERT INTO messages VALUES (9, 2, 1, 'x')"), (1, 0));
    assert_eq!((all[2].rows(), all[38].rows(), all[1].rows()), ("c x".into(), "c x".into(), "a b".into()));
}

#[test]
fn a_far_side_change_reaches_just_the_subscriptions_that_show_it() {
    let db = chat();
    let sql = "SELECT m.id, name FROM messages m JOIN users u ON u.id = author WHERE room = ? ORDER BY m.id DESC LIMIT 5";
    let mut rooms: Vec<_> = (0..100).map(|room| Recorder::new(&db, sql, [room])).collect();
    assert_eq!(run(&db, "UPDATE users SET name = 'cy' WHERE id = 2"), (1, 0));
    assert_eq!(rooms[1].updates(), ["set 0 (1=cy)"]);
}

#[test]
fn permissions_route_both_ways_and_retract_rows() {
    let db = chat();
    db.execute_batch(
        "CREATE TABLE members (person INTEGER, room INTEGER); INSERT INTO members VALUES (5, 1), (6, 2)",
    )
    .unwrap();
    let sql = "SELECT id FROM messages WHERE room IN (SELECT room FROM members WHERE person = ?)";
    let mut people: Vec<_> = (0..100).map(|person| Recorder::new(&db, sql, [person])).collect();
    assert_eq!(run(&db, "INSERT INTO messages VALUES (9, 1, 1, 'x')"), (1, 0));
    assert_eq!(run(&db, "DELETE FROM members WHERE person = 5; DELETE FROM messages WHERE id = 1"), (1, 0));
    assert_eq!((people[5].rows(), people[6].rows()), (String::new(), "3".into()));
}

#[test]
fn counts_and_sums_read_no_other_row() {
    use std::sync::atomic::Ordering::Relaxed;
    let (db, calls) = counting(CHAT);
    fill(&db, 1000);
    let mut totals = Recorder::new(
        &db,
        "SELECT room, count(*), sum(counted(author)), max(id) FROM messages GROUP BY room",
        (),
    );
    let rows_read = |sql| (calls.store(0, Relaxed), run(&db, sql), calls.load(Relaxed)).2;
    assert_eq!(rows_read("INSERT INTO messages VALUES (5000, 3, 1, 'x')"), 1);
    assert_eq!(rows_read("DELETE FROM messages WHERE id = 53"), 0);
    assert_eq!(
        rows_read("DELETE FROM messages WHERE id = 5000"),
        18,
        "the extreme left, so its group is read"
    );
    assert_eq!(totals.updates().len(), 3);
}

#[test]
fn a_bulk_commit_or_a_patch_that_scans_becomes_one_rerun() {
    let db = chat();
    fill(&db, 5000);
    let mut all = Recorder::new(&db, "SELECT id, body FROM messages ORDER BY id", ());
    assert_eq!(run(&db, "UPDATE messages SET body = 'y' WHERE id < 100"), (1, 0));
    assert_eq!(run(&db, "UPDATE messages SET body = 'z'"), (0, 1));
    assert_eq!(all.updates()[1], "snapshot of 4994");
    drop(all);

    let sql = "SELECT id, (SELECT count(*) FROM messages WHERE body = name) FROM users";
    assert_eq!(
        db.explain(sql, ()).unwrap().indexes,
        [
            "CREATE INDEX messages_by_body ON messages (body)",
            "CREATE INDEX users_by_name ON users (\"name\")"
        ]
    );
    let mut named = Recorder::new(&db, sql, ());
    assert_eq!(run(&db, "INSERT INTO users SELECT id, 'z' FROM messages WHERE id BETWEEN 10 AND 19"), (0, 1));
    assert!(named.rows().ends_with("19,4994"));
}

#[test]
fn a_write_to_all_of_a_large_table_is_one_rerun_and_later_writes_are_patched() {
    let db = chat();
    fill(&db, 41_000);
    let mut room = Recorder::new(&db, "SELECT id, body FROM messages WHERE room = 2 ORDER BY id LIMIT 1", ());
    let _users = Recorder::new(&db, "SELECT * FROM users", ());
    let mut check =
        |work, sql: &str, rows: &str| assert_eq!((run(&db, sql), room.rows()), (work, rows.into()), "{sql}");
    check((0, 0), "UPDATE messages SET author = length(body)", "3,c");
    check((0, 1), "UPDATE messages SET author = 1, (body) = ('d')", "3,d");
    check((1, 0), "UPDATE messages SET body = 'e' WHERE id = 3", "3,e");
    assert!(db.execute("UPDATE messages SET body = 'f', id = 7", ()).is_err());
    check((1, 0), "UPDATE messages SET body = 'g' WHERE id = 3", "3,g");
    check((0, 1), "delete from Messages", "");
    check((1, 0), "INSERT INTO messages VALUES (1, 2, 1, 'h')", "1,h");
    check((1, 0), "UPDATE messages SET body = 'i'", "1,i");
}

#[test]
fn explain_gives_each_strategy_and_a_reason_to_act_on() {
    let db = chat();
    for (sql, strategy, reason) in [
        (ROOM, Strategy::Rows, "rows of messages"),
        ("SELECT * FROM messages ORDER BY id LIMIT 5 OFFSET ?", Strategy::Window, "leave the LIMIT"),
        ("SELECT DISTINCT room FROM messages", Strategy::Groups, "rows of messages"),
        (
            "SELECT * FROM messages JOIN users ON author < users.id",
            Strategy::Rows,
            "a change to users reruns it",
        ),
        ("SELECT * FROM messages LIMIT 5", Strategy::Window, "leave the LIMIT"),
        ("SELECT id FROM messages UNION SELECT id FROM users", Strategy::Groups, "messages or users"),
        ("SELECT * FROM messages FULL JOIN users USING (id)", Strategy::Rows, "messages or users"),
        ("SELECT ntile(2) OVER (ORDER BY id) FROM users", Strategy::Rerun, "PARTITION BY"),
        ("SELECT random() FROM users", Strategy::Rerun, "random()"),
        ("SELECT timediff('now', name) FROM users", Strategy::Rerun, "clock"),
        ("SELECT date(word) FROM users, (SELECT 'now' AS word)", Strategy::Rerun, "clock"),
        ("SELECT date(body) FROM messages", Strategy::Rows, "rows of messages"),
        ("SELECT name FROM sqlite_master", Strategy::Rerun, "sqlite_master"),
    ] {
        let plan = db.explain(sql, ()).unwrap();
        assert!(plan.strategy == strategy && plan.reason.contains(reason), "{sql}: {plan:?}");
    }
    let plain = Database::builder().always_rerun(true).open_in_memory().unwrap();
    plain.execute_batch(CHAT).unwrap();
    assert_eq!(plain.explain(ROOM, ()).unwrap().strategy, Strategy::Rerun);
}

#[test]
fn a_write_visits_only_the_query_texts_that_its_values_concern() {
    let (db, calls) = counting(CHAT);
    let text_for = |room: i64| match room % 3 {
        0 => format!(
            "SELECT id, {room} FROM messages WHERE room = ? AND counted(author) + {room} = {room} + 1"
        ),
        1 => format!(
            "SELECT id, {room} FROM messages WHERE counted(id) > 0 AND author = 1 AND room IN (?, -1)"
        ),
        _ => format!(
            "SELECT m.id, {room}, name FROM messages m JOIN users u ON u.id = author WHERE counted(m.id) > 0 AND room = ?"
        ),
    };
    let mut rooms: Vec<_> = (0..90).map(|room| Recorder::new(&db, &text_for(room), [room])).collect();
    for room in [30, 31, 32] {
        calls.store(0, std::sync::atomic::Ordering::SeqCst);
        assert_eq!(run(&db, &format!("INSERT INTO messages VALUES ({room}, {room}, 1, 'x')")), (1, 0));
        assert!(calls.load(std::sync::atomic::Ordering::SeqCst) <= 3);
        assert_eq!(rooms[room].updates().len(), 1);
    }
    rooms.truncate(33);
    db.execute("UPDATE users SET name = 'new'", ()).unwrap();
    db.execute("UPDATE messages SET room = 4 WHERE id = 31", ()).unwrap();
    assert_eq!([4, 31, 32].map(|room| rooms[room].rows()), ["31,4", "", "32,32,new"]);
}
