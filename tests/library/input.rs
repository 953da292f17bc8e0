//! Bad and extreme input gets its error, and leaves everything else working.

use std::time::Duration;

use livelite::{Database, ErrorCode, Limits, Params};

use crate::support::*;

fn failure(db: &Database, sql: &str, params: Params) -> ErrorCode {
    db.subscribe(sql, params)
        .map_or_else(|error| error.code(), |mut live| live.blocking_recv().unwrap().expect_err(sql).code())
}

#[test]
fn anything_but_one_valid_query_is_refused() {
    let db = chat();
    db.execute_batch("CREATE TEMP TABLE mine (x); ATTACH ':memory:' AS other; CREATE TABLE other.theirs (x)")
        .unwrap();
    let mut room = Recorder::new(&db, ROOM, [1]);
    for (code, texts) in [
        (
            ErrorCode::NotAQuery,
            &[
                "",
                "-- x",
                "DELETE FROM users",
                "SELECT 1; SELECT 2",
                "SELECT 1; PRAGMA foreign_keys = off",
                "BEGIN",
                "EXPLAIN SELECT 1",
            ][..],
        ),
        (
            ErrorCode::NotAQuery,
            &[
                "WITH x AS (SELECT 1) DELETE FROM users RETURNING id",
                "pragma foreign_keys = off",
                "ATTACH 'x' AS y",
            ],
        ),
        (ErrorCode::Syntax, &["SELEC 1", "SELECT 'a", "SELECT (", "SELECT 1\0"]),
        (ErrorCode::UnknownTable, &["SELECT * FROM usrs"]),
        (ErrorCode::Params, &["SELECT ?", "SELECT :a"]),
        (ErrorCode::Sql, &["SELECT absent FROM users", "SELECT json(name) FROM users"]),
        (
            ErrorCode::Forbidden,
            &[
                "SELECT * FROM mine",
                "SELECT count(*) FROM mine",
                "SELECT count(*) FROM theirs",
                "SELECT load_extension('x')",
            ],
        ),
    ] {
        texts.iter().for_each(|sql| assert_eq!(failure(&db, sql, Params::default()), code, "{sql}"));
    }
    assert_eq!(failure(&db, "SELECT :a", Params::named([("a", 1), ("b", 2)])), ErrorCode::Params);
    db.execute("DELETE FROM messages WHERE id = 1", ()).unwrap();
    assert_eq!((room.rows(), db.manager().metrics().templates), ("2,b".into(), 1));
    assert_eq!(text(&db.query("\u{feff}\r\nselect * from pragma_foreign_keys;; -- on", ()).unwrap()), "1");
}

#[test]
fn a_missing_or_foreign_file_is_named_and_left_alone() {
    let file = File::with("");
    let (text, missing) =
        (file.beside("notes.txt", "no database, just some words"), file.folder.path().join("missing.db"));
    assert!(Database::open(&text).unwrap_err().message().contains("notes.txt: file is not a database"));
    assert_eq!(Database::builder().create(false).open(&missing).unwrap_err().code(), ErrorCode::NotFound);
    assert!(!missing.exists() && Database::open(file.folder.path()).is_err());
}

#[test]
fn deep_and_long_queries_work_or_are_refused() {
    let check = || {
        let db = chat();
        let nested =
            |depth| format!("SELECT id FROM users WHERE {}id{}", "(".repeat(depth), ")".repeat(depth));
        let arms = |count| vec!["SELECT id FROM users"; count].join(" UNION ");
        let chain = |operator: &str, count| {
            format!("SELECT id FROM users WHERE {}", vec!["id"; count].join(operator))
        };
        let subqueries =
            (0..30).fold("SELECT id FROM users".to_owned(), |inner, _| format!("SELECT id FROM ({inner})"));
        let listed = format!(
            "SELECT id FROM users WHERE id IN ({})",
            (0..40_000).map(|n| n.to_string()).collect::<Vec<_>>().join(",")
        );
        for sql in
            [nested(35), nested(900), arms(500), chain(" + ", 990), chain(" AND ", 990), subqueries, listed]
        {
            let mut live = Recorder::new(&db, &sql, ());
            db.execute("INSERT INTO users VALUES (3, 'x')", ()).unwrap();
            assert_eq!(live.rows(), "1 2 3");
            db.execute("DELETE FROM users WHERE id = 3", ()).unwrap();
        }
        for sql in [nested(200_000), arms(501), chain(" + ", 100_000)] {
            assert!(matches!(failure(&db, &sql, Params::default()), ErrorCode::Sql | ErrorCode::Syntax));
        }
    };
    // The stack that Rust gives any new thread.
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn each_limit_has_its_error_and_its_counter() {
    let mut limits = Limits::default();
    (limits.subscriptions, limits.subscriptions_per_connection, limits.result_rows, limits.result_bytes) =
        (3, 2, 3, 1000);
    (limits.sql_bytes, limits.statement_time) = (200, Some(Duration::from_millis(300)));
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    let refusal = |sql: &str| failure(&db, sql, Params::default());
    assert_eq!(refusal(&format!("SELECT 1 {}", " ".repeat(200))), ErrorCode::TooLarge);
    assert_eq!(refusal(ENDLESS), ErrorCode::Timeout);
    for sql in [&ENDLESS.replace("count(*)", "i"), "SELECT zeroblob(2000)", "SELECT zeroblob(900000000)"] {
        assert_eq!(refusal(sql), ErrorCode::ResultTooLarge, "{sql}");
    }

    let (mut all, connection) = (Recorder::new(&db, "SELECT id FROM messages", ()), db.connect());
    let codes =
        ["a", "a", "b"].map(|id| connection.subscribe(id, "SELECT 1").err().map(|error| error.code()));
    assert_eq!(
        (codes, refusal("SELECT 1")),
        ([None, Some(ErrorCode::BadRequest), None], ErrorCode::GlobalLimit)
    );
    db.execute("INSERT INTO messages (id) VALUES (4)", ()).unwrap();
    db.execute("DELETE FROM messages WHERE id = 1", ()).unwrap();
    assert_eq!(all.updates(), ["stalled result_too_large", "snapshot 2 3 4"]);
    drop(all);
    assert_eq!(connection.subscribe("c", "SELECT 1").unwrap_err().code(), ErrorCode::ConnectionLimit);
    assert_eq!(
        db.manager().metrics().refusals.iter().map(|(_, count)| *count).collect::<Vec<_>>(),
        [1, 1, 4, 1, 0, 1]
    );
}

#[test]
fn too_many_windows_are_refused_before_sqlite_compiles_them() {
    let db = chat();
    let select = |window: fn(usize) -> String| {
        let columns: Vec<String> = (0..1900).map(|at| format!("sum(id) OVER ({})", window(at))).collect();
        format!("SELECT {} FROM users", columns.join(", "))
    };
    let different = select(|at| format!("ORDER BY id + {at}"));
    assert_eq!(db.query(&different, ()).unwrap_err().code(), livelite::ErrorCode::TooLarge);
    assert_eq!(db.subscribe(&different, ()).unwrap_err().code(), livelite::ErrorCode::TooLarge);
    assert_eq!(db.query(&select(|_| String::new()), ()).unwrap().len(), 2);
}

#[test]
fn control_characters_count_as_they_are_sent() {
    let mut limits = livelite::Limits::default();
    limits.result_bytes = 2000;
    let db = livelite::Database::builder().limits(limits).open_in_memory().unwrap();
    let fits = |character: &str| db.query("SELECT ?", [character.repeat(500)]).is_ok();
    assert_eq!(
        ["a", "\n", "é", "\u{1}", "\u{7f}", "\u{85}"].map(fits),
        [true, true, true, false, false, false]
    );
}
