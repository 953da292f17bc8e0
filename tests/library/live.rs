//! Live results in the application's own types.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use livelite::{Database, ErrorCode, Live, LiveState, Query, Select};

use crate::support::*;

fn bodies(room: i64) -> Select<Vec<String>> {
    Select::map(Query::new(ROOM).params([room]), |row| row.get("body"))
}

fn count(room: i64) -> Select<i64> {
    Select::value(Query::new("SELECT count(*) FROM messages WHERE room = ?").params([room]))
}

fn failure<T>(live: &mut Live<T>) -> Option<ErrorCode> {
    if let LiveState::Failed(error) = live.latest() { Some(error.code()) } else { None }
}

#[test]
fn a_list_and_its_count_always_agree_beside_a_writer() {
    let file = File::with(CHAT);
    let db = Database::builder().pragma("synchronous", "OFF").open(&file.path).unwrap();
    let mut live = db.live((bodies(1), count(1)));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..500 {
                db.execute("INSERT INTO messages (room, body) VALUES (1, 'x')", ()).unwrap();
            }
        });
        loop {
            let Some(LiveState::Ready((list, count))) = live.blocking_changed() else { continue };
            assert_eq!(list.len() as i64, *count);
            if *count == 502 {
                break;
            }
        }
    });
}

#[test]
fn only_the_rows_that_change_are_decoded() {
    let (db, decoded) = (chat(), Arc::new(std::sync::atomic::AtomicU32::new(0)));
    let counter = decoded.clone();
    let mut live = db.live(Select::map("SELECT body FROM messages ORDER BY id", move |row| {
        counter.fetch_add(1, SeqCst);
        row.get::<String>(0)
    }));
    db.execute("UPDATE messages SET body = 'x' WHERE id = 2; DELETE FROM messages WHERE id = 1", ()).unwrap();
    assert_eq!(live.latest(), LiveState::Ready(&vec!["x".into(), "c".into()]));
    assert_eq!(decoded.load(SeqCst), 3 + 1);
}

#[test]
fn every_error_is_in_the_state_and_passes_with_its_cause() {
    let db = chat();
    assert_eq!(failure(&mut db.live(Select::<i64>::value("SELECT FROM"))), Some(ErrorCode::Syntax));

    let mut name = db.live(Select::<String>::value("SELECT name FROM users WHERE id = 1"));
    for (write, code) in [
        ("UPDATE users SET name = NULL", Some(ErrorCode::Sql)),
        ("DELETE FROM users", Some(ErrorCode::NotFound)),
        ("DROP TABLE users", Some(ErrorCode::UnknownTable)),
        ("CREATE TABLE users AS SELECT 1 AS id, 'cy' AS name", None),
    ] {
        db.execute(write, ()).unwrap();
        db.sync().unwrap();
        assert_eq!(failure(&mut name), code, "{write}");
    }
    assert_eq!(name.value().unwrap(), "cy");

    db.close().unwrap();
    assert!(matches!(name.blocking_changed(), Some(LiveState::Failed(_))));
    assert!(name.blocking_changed().is_none());
}

#[test]
fn other_parameters_keep_the_subscriptions_and_never_show_the_old_rows() {
    let db = chat();
    let mut live = db.live((bodies(1), count(1)));
    db.execute("INSERT INTO messages (room, body) VALUES (1, 'unread')", ()).unwrap();
    live.set((bodies(2), count(2)));
    assert_eq!(live.value(), Some(&(vec!["c".into()], 1)));
    live.set((bodies(2), Select::value("SELECT 7")));
    assert_eq!(live.value(), Some(&(vec!["c".into()], 7)));
    eventually("the old count is gone", || db.manager().metrics().subscriptions == 2);
    drop(live);
    eventually("all are gone", || db.manager().metrics().subscriptions == 0);
}

#[tokio::test]
async fn a_slow_query_is_loading_at_first() {
    let file = File::with(CHAT);
    let db = file.open();
    let slow = ENDLESS.replace("FROM n)", "FROM n WHERE i < 2000000)");
    let mut live = db.live((Select::<i64>::value(slow.as_str()), count(1)));
    assert_eq!(live.state(), LiveState::Loading);
    while live.changed().await == Some(LiveState::Loading) {}
    assert_eq!(live.value(), Some(&(2_000_000, 2)));
}

#[test]
fn a_sink_is_dropped_with_its_connection_and_has_no_thread_while_nothing_comes() {
    struct OnExit(std::sync::mpsc::Sender<&'static str>);
    impl Drop for OnExit {
        fn drop(&mut self) {
            _ = self.0.send("the thread has ended");
        }
    }
    thread_local!(static EXIT: std::cell::OnceCell<OnExit> = const { std::cell::OnceCell::new() });

    let (db, (sender, heard)) = (chat(), std::sync::mpsc::channel());
    let connection = db.connect().deliver_to(move |_| {
        EXIT.with(|exit| _ = exit.get_or_init(|| OnExit(sender.clone())));
        sender.send("event").unwrap();
        std::ops::ControlFlow::Continue(())
    });
    let (connection, next) = (connection.unwrap(), || heard.recv_timeout(PATIENCE).ok());
    db.manager().subscribe(connection, "names", "SELECT name FROM users").unwrap();
    assert_eq!([next(), next()], [Some("event"), Some("the thread has ended")]);
    db.execute("DELETE FROM users", ()).unwrap();
    assert_eq!([next(), next()], [Some("event"), Some("the thread has ended")]);
    db.manager().disconnect(connection);
    assert_eq!(heard.recv_timeout(PATIENCE), Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
}
