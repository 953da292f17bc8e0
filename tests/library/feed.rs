//! The change feed. The property test also rebuilds random tables from it.

use livelite::{ChangeFeed, ChangeFilter, Database, ErrorCode, Limits, Row, Track};

use crate::support::*;

fn heard(feed: &mut ChangeFeed) -> Vec<(u64, String)> {
    let row = |row: &Option<Row>| {
        row.iter().flat_map(Row::values).map(|value| format!(" {value}")).collect::<String>()
    };
    let changes = std::iter::from_fn(|| feed.try_recv().unwrap());
    changes
        .map(|change| {
            (
                change.seq,
                format!(
                    "{} {}{}{}",
                    change.kind.as_str(),
                    change.table,
                    row(&change.before),
                    row(&change.after)
                ),
            )
        })
        .collect()
}

#[test]
fn own_writes_come_in_order_whatever_is_tracked() {
    for tracked in [&[][..], &["users"], &["users", "messages"]] {
        let db = chat();
        tracked.iter().for_each(|table| db.track(&Track::tables([*table])).unwrap());
        let (mut all, mut users) =
            (db.changes().unwrap(), db.changes_with(ChangeFilter::tables(["USERS"])).unwrap());
        let sql = "REPLACE INTO users VALUES (1, 'cy'); DELETE FROM messages WHERE id = 3; INSERT OR IGNORE INTO users VALUES (2, 'no');
                   SAVEPOINT s; DELETE FROM users; CREATE TABLE never (x); ROLLBACK TO s; CREATE TABLE tags (x); INSERT INTO tags VALUES (7);
                   ALTER TABLE users ADD age DEFAULT 3; UPDATE users SET name = 'di' WHERE id = 2; DROP TABLE tags";
        db.execute(sql, ()).unwrap();
        let (numbers, changes): (Vec<_>, Vec<_>) = heard(&mut all).into_iter().unzip();
        let expected = [
            "delete users 1 ann",
            "insert users 1 cy",
            "delete messages 3 2 1 c",
            "schema tags",
            "insert tags 7",
            "schema users",
            "update users 2 bo 3 2 di 3",
            "schema tags",
        ];
        assert_eq!(changes, expected, "{tracked:?}");
        assert!(numbers.is_sorted_by(|a, b| a < b) && heard(&mut users).len() == 4, "{numbers:?}");
    }
}

#[test]
fn it_resumes_across_restarts_or_says_that_it_cannot() {
    let file = File::with(CHAT);
    let db = file.open();
    db.track(&Track::tables(["users"]).log_rows(20)).unwrap();
    let mut feed = db.changes().unwrap();
    file.outside("INSERT INTO users VALUES (3, 'cy'); DELETE FROM messages");
    let seq = feed.blocking_recv().unwrap().unwrap().seq;
    drop((feed, db));
    file.outside("DELETE FROM users WHERE id = 1");

    let db = file.open();
    assert_eq!(
        heard(&mut db.changes_with(ChangeFilter::all().after(seq)).unwrap()),
        [(seq + 1, "delete users 1 ann".into())]
    );
    let is_lost = |what: ChangeFilter| db.changes_with(what).unwrap_err().code() == ErrorCode::HistoryLost;
    assert!(
        is_lost(ChangeFilter::all().after(seq + 5)) && is_lost(ChangeFilter::tables(["messages"]).after(seq))
    );
    (0..20).for_each(|_| file.outside("UPDATE users SET name = 'x'"));
    assert!(is_lost(ChangeFilter::all().after(seq)) && is_lost(ChangeFilter::all().after(0)));
}

#[test]
fn a_listener_that_falls_behind_is_told() {
    let mut limits = Limits::default();
    limits.feed_backlog = 4;
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    let (mut slow, mut quick) = (db.changes().unwrap(), db.changes().unwrap());
    for _ in 0..3 {
        db.execute("UPDATE users SET name = 'x'", ()).unwrap();
        assert_eq!(heard(&mut quick).len(), 2);
    }
    let codes: Vec<_> = std::iter::from_fn(|| slow.blocking_recv())
        .map(|change| change.err().map(|error| error.code()))
        .collect();
    assert_eq!(codes, [None, None, None, None, Some(ErrorCode::HistoryLost)]);
}

#[test]
fn outside_schema_changes_are_events_and_leaking_tracking_is_an_error() {
    let file = File::with(CHAT);
    file.open().track(&Track::all()).unwrap();
    let db = Database::builder().read_only(true).open(&file.path).unwrap();
    let mut feed = db.changes().unwrap();
    file.outside("ALTER TABLE users ADD age");
    db.sync().unwrap();
    assert_eq!(heard(&mut feed)[0].1, "schema users");
    file.outside("CREATE UNIQUE INDEX one_name ON users (name)");
    assert_eq!(feed.blocking_recv().unwrap().unwrap_err().code(), ErrorCode::HistoryLost);
}

#[test]
fn other_processes_rows_come_out_of_the_wal() {
    let file = File::with(&format!(
        "{CHAT} CREATE TABLE tags (name PRIMARY KEY, twice AS (name || name)) WITHOUT ROWID"
    ));
    let application = file.connect();
    file.open().track(&Track::tables(["users"])).unwrap();
    let db = Database::builder().read_only(true).open(&file.path).unwrap();
    let mut feed = db.changes().unwrap();
    let mut after = |sql: &str| {
        application.execute_batch(sql).unwrap();
        db.sync().unwrap();
        heard(&mut feed).into_iter().map(|(_, change)| change).collect::<Vec<_>>()
    };
    assert_eq!(
        after(
            "BEGIN; UPDATE messages SET body = 'x' WHERE id = 1; DELETE FROM messages WHERE id = 3; COMMIT"
        ),
        ["delete messages 3 2 1 c", "update messages 1 1 1 a 1 1 1 x"]
    );
    assert_eq!(
        after("INSERT INTO tags VALUES ('a'); DELETE FROM tags"),
        ["insert tags a aa", "delete tags a aa"]
    );
    assert_eq!(after("DELETE FROM users WHERE id = 2"), ["delete users 2 bo"]);
    assert_eq!(
        after("BEGIN; CREATE TABLE new (x); DELETE FROM messages; COMMIT"),
        ["schema new", "schema messages"]
    );
}

#[test]
fn a_table_whose_rows_cannot_be_told_is_to_be_read_again() {
    let file = File::with(CHAT);
    let db = Database::builder().follow_wal(false).open(&file.path).unwrap();
    let mut feed = db.changes_with(ChangeFilter::tables(["messages"])).unwrap();
    file.outside("DELETE FROM messages");
    assert_eq!(feed.blocking_recv().unwrap().unwrap().kind, livelite::ChangeKind::Schema);
}
