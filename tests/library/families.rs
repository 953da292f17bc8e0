//! Queries that read other queries' rows: one choice explains the whole result, whoever is behind.

use std::time::Duration;

use livelite::{Database, ErrorCode, Limits};

use crate::support::*;

const POSTS: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE posts (id INTEGER PRIMARY KEY, author INTEGER, likes INTEGER, expires REAL);
    CREATE INDEX posts_by_author ON posts (author);
    INSERT INTO users VALUES (1, 'ann');
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) INSERT INTO posts SELECT i, 1, 0, 9e9 FROM n;";

fn posts() -> Database {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(POSTS).unwrap();
    db
}

#[test]
fn a_window_whose_list_cannot_be_kept_is_not_its_own_child() {
    let db = posts();
    let flags = "SELECT id, likes COLLATE NOCASE IN (0, 1) AS flag FROM posts";
    let sql =
        format!("SELECT * FROM (SELECT id, sum(flag) OVER (ORDER BY id) FROM ({flags})) WHERE id > 2998");
    let mut live = Recorder::new(&db, &sql, ());
    db.execute("UPDATE posts SET likes = 5 WHERE id = 1", ()).unwrap();
    assert_eq!(live.rows(), "2999,2998 3000,2999");
}

#[test]
fn a_shown_row_that_ties_goes_when_it_is_deleted() {
    let db = posts();
    let sql =
        "SELECT p.id FROM (SELECT * FROM posts ORDER BY likes DESC LIMIT 1) p JOIN users u ON u.id = author";
    let mut live = Recorder::new(&db, sql, ());
    for write in ["UPDATE posts SET likes = 1", "UPDATE users SET id = id"] {
        db.execute(write, ()).unwrap();
        db.manager().handle_change("users").unwrap();
        db.sync().unwrap();
        let shown = live.rows();
        db.execute(&format!("DELETE FROM posts WHERE id = {shown}"), ()).unwrap();
        assert!(![shown, String::new()].contains(&live.rows()));
    }
}

#[test]
fn two_readings_of_a_page_take_the_same_rows() {
    let sql = "WITH page AS (SELECT * FROM posts ORDER BY likes DESC LIMIT 2)
               SELECT count(*) FROM page WHERE id = (SELECT id FROM page ORDER BY likes, id LIMIT 1)";
    assert_eq!(Recorder::new(&posts(), sql, ()).rows(), "1");
}

#[test]
fn an_aggregate_gets_the_rows_of_a_window_in_their_order() {
    let sql = "SELECT group_concat(id, '-') FROM (SELECT id, row_number() OVER (ORDER BY id DESC) AS n FROM posts) WHERE n < 4";
    assert_eq!(Recorder::new(&posts(), sql, ()).rows(), "3000-2999-2998");
}

#[test]
fn a_promoted_total_follows_the_clock_after_a_write_to_its_parent() {
    let db = Database::builder().clock_interval(Duration::from_millis(400)).open_in_memory().unwrap();
    db.execute_batch(POSTS).unwrap();
    let sql = "SELECT name, (SELECT count(*) FROM posts WHERE author = u.id AND expires > unixepoch('subsec')) FROM users u";
    let mut live = Recorder::new(&db, sql, ());
    db.execute("UPDATE posts SET expires = unixepoch('subsec') + 0.02 WHERE id = 1", ()).unwrap();
    std::thread::sleep(Duration::from_millis(30));
    db.execute("UPDATE users SET name = 'bo'", ()).unwrap();
    eventually("the count has fallen", || live.rows() == "bo,2999");
}

#[test]
fn a_kept_relation_past_the_memory_limit_refuses_its_parent() {
    let mut limits = Limits::default();
    limits.memory_bytes = Some(100_000);
    let db = Database::builder().limits(limits).open_in_memory().unwrap();
    db.execute_batch(POSTS).unwrap();
    let sql = "SELECT * FROM (SELECT id, rank() OVER (ORDER BY likes) FROM posts) WHERE id = 7";
    let first = db.subscribe(sql, ()).and_then(|mut live| live.blocking_recv().unwrap());
    assert_eq!(first.unwrap_err().code(), ErrorCode::GlobalLimit);
    assert_eq!(
        work_of(&db, || _ = db.execute("UPDATE posts SET likes = 1 WHERE id = 1", ()).unwrap()),
        (0, 0)
    );
    assert_eq!(db.manager().metrics().queries, 0);
}

#[test]
fn only_the_subquery_with_an_obstacle_is_rerun() {
    let db = posts();
    let dated = "SELECT author FROM posts WHERE id < 3 AND datetime('now', likes || ' days') NOTNULL";
    let sql = format!("SELECT name FROM ({dated}) JOIN users ON id = author");
    let (mut live, plan) = (Recorder::new(&db, &sql, ()), db.explain(&sql, ()).unwrap());
    assert_eq!((plan.tree.cost, plan.tree.children[0].cost), (livelite::Cost::Row, livelite::Cost::Rerun));
    db.execute("UPDATE users SET name = 'bo'", ()).unwrap();
    assert_eq!(live.rows(), "bo bo");
}
