//! Nobody waits for a stranger, and calling back never hangs. Each test would block for ever otherwise.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, RwLock, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use livelite::rusqlite::functions::FunctionFlags;
use livelite::{Database, Error, ErrorCode, Subscription};

use crate::support::*;

#[test]
fn subscribe_and_rebind_do_not_wait_for_a_write() {
    let file = File::with(CHAT);
    let db = file.open();
    let mut room = Recorder::new(&db, ROOM, [1]);
    let (before, mut users) = (text(&db.query(ROOM, [2]).unwrap()), None);
    db.write(|tx| {
        tx.execute_batch("INSERT INTO users VALUES (3, 'cy'); DELETE FROM messages WHERE room = 2")?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                room.subscription.rebind([2]).unwrap();
                assert_eq!(room.rows(), before);
                // Its table has had no triggers during this write.
                assert_eq!(users.insert(Recorder::new(&db, "SELECT count(*) FROM users", ())).rows(), "2");
            });
        });
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!((room.rows(), users.unwrap().rows()), (String::new(), "3".into()));
}

#[test]
fn writes_that_wait_for_another_process_hold_nobody_up() {
    let file = File::with(CHAT);
    let db = Database::builder().busy_timeout(PATIENCE * 2).open(&file.path).unwrap();
    let (other, done) = (file.connect(), AtomicU32::new(0));
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut count = std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                db.execute("INSERT INTO users (name) VALUES ('new')", ()).unwrap();
                done.fetch_add(1, SeqCst);
            });
        }
        let counts: Vec<_> = (0..200).map(|_| Recorder::new(&db, "SELECT count(*) FROM users", ())).collect();
        assert_eq!(done.load(SeqCst), 0);
        other.execute_batch("COMMIT").unwrap();
        counts.into_iter().next().unwrap()
    });
    assert_eq!(count.rows(), "6");
}

#[test]
fn dropping_a_subscriber_does_not_wait_for_a_refresh() {
    let (gate, calls) = (Arc::new(RwLock::new(())), Arc::new(AtomicU32::new(0)));
    let shared = (gate.clone(), calls.clone());
    let builder = Database::builder().on_connect(move |connection| {
        let (gate, calls) = shared.clone();
        connection.create_scalar_function("gate", 0, FunctionFlags::SQLITE_UTF8, move |_| {
            calls.fetch_add(1, SeqCst);
            Ok(gate.read().is_ok())
        })
    });
    let db = builder.open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    let (leaving, _gated) =
        (Recorder::new(&db, ROOM, [1]), Recorder::new(&db, "SELECT gate(), count(*) FROM users", ()));
    let (closed, before) = (gate.write().unwrap(), calls.load(SeqCst));
    std::thread::scope(|scope| {
        scope.spawn(|| db.execute("INSERT INTO users VALUES (3, 'cy')", ()).unwrap());
        eventually("the refresh has begun", || calls.load(SeqCst) > before);
        drop((leaving, db.connect(), closed));
    });
    assert_eq!(db.manager().metrics().subscriptions, 1);
}

#[test]
fn a_waker_may_call_the_database() {
    struct Eager(Database, Mutex<Subscription>, mpsc::Sender<String>);
    impl Wake for Eager {
        fn wake(self: Arc<Self>) {
            let update = self.1.lock().unwrap().try_recv().unwrap().unwrap();
            self.0.execute("INSERT INTO users VALUES (3, 'cy')", ()).unwrap();
            self.2.send(describe(&update)).unwrap();
        }
    }
    let (db, (sender, woken)) = (chat(), mpsc::channel());
    let count = Recorder::new(&db, "SELECT count(*) FROM messages", ()).subscription;
    let eager = Arc::new(Eager(db.clone(), Mutex::new(count), sender));
    let waker = Waker::from(eager.clone());
    assert!(
        std::pin::pin!(eager.1.lock().unwrap().recv()).poll(&mut Context::from_waker(&waker)).is_pending()
    );
    db.execute("DELETE FROM messages", ()).unwrap();
    assert_eq!(woken.try_recv().unwrap(), "update 0 (0)");
}

#[test]
fn callbacks_that_write_follow_each_other() {
    let db = chat();
    let (count, inner, left) =
        (Recorder::new(&db, "SELECT count(*) FROM users", ()), db.clone(), AtomicU32::new(20_000));
    count.subscription.on_ready(move || {
        if left.fetch_sub(1, SeqCst) > 1 {
            inner.execute("INSERT INTO users (name) VALUES ('')", ()).unwrap();
        }
    });
    db.execute("INSERT INTO users (name) VALUES ('')", ()).unwrap();
    assert_eq!(text(&db.query("SELECT count(*) FROM users", ()).unwrap()), "20002");
}

#[test]
fn an_sql_function_that_calls_back_gets_an_error() {
    let file = File::with(CHAT);
    let (own, is_on) = (Arc::new(OnceLock::<Database>::new()), Arc::new(AtomicBool::new(true)));
    let shared = (Arc::downgrade(&own), is_on.clone());
    let builder = Database::builder().slow_after(5000, Duration::MAX).on_connect(move |connection| {
        let (own, is_on) = shared.clone();
        connection.create_scalar_function("back", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |_| {
            let Some(own) = own.upgrade().filter(|_| is_on.load(SeqCst)) else { return Ok(false) };
            let db = own.get().unwrap();
            drop((db.connect(), db.manager().metrics()));
            Ok(db.sync().is_err_and(|error| error.code() == ErrorCode::BadRequest))
        })
    });
    let db = own.get_or_init(|| builder.open(&file.path).unwrap());
    let on_reader =
        ENDLESS.replace("FROM n)", "FROM n WHERE i < 9000)").replace("count(*)", "back(count(*))");
    for sql in ["SELECT back(max(id)) FROM users", &on_reader] {
        assert_eq!(Recorder::new(db, sql, ()).rows(), "1", "{sql}");
    }
    is_on.store(false, SeqCst);
}

#[test]
fn a_slow_query_gets_its_turn_beside_steady_outside_commits() {
    let file = File::with(CHAT);
    let (db, is_done) = (file.open(), AtomicBool::new(false));
    let rerun = "SELECT ?, count(*) FROM messages";
    let _others: Vec<_> = (0..1000).map(|n| Recorder::new(&db, rerun, [n])).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let other = file.connect();
            for _ in (0..100_000).take_while(|_| !is_done.load(SeqCst)) {
                other.execute("INSERT INTO messages (room) VALUES (1)", ()).unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let slow = ENDLESS.replace("FROM n)", "FROM n WHERE i < 100000 + (SELECT count(*) FROM messages))");
        let mut slow = Recorder::new(&db, &slow, ());
        assert!(slow.next().starts_with("update"));
        is_done.store(true, SeqCst);
    });
}

#[test]
fn subscribe_and_rebind_do_not_wait_for_another_threads_refresh() {
    let (gate, calls) = (Arc::new(RwLock::new(())), Arc::new(AtomicU32::new(0)));
    let shared = (gate.clone(), calls.clone());
    let builder = Database::builder().slow_after(u64::MAX / 2, PATIENCE).on_connect(move |connection| {
        let (gate, calls) = shared.clone();
        connection.create_scalar_function("gated", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            calls.fetch_add(1, SeqCst);
            drop(gate.read().unwrap());
            call.get::<i64>(0)
        })
    });
    let file = File::with(CHAT);
    let db = builder.open(&file.path).unwrap();
    let _gated = Recorder::new(&db, "SELECT gated(id) FROM messages", ());
    let mut room = Recorder::new(&db, ROOM, [1]);
    let (closed, before) = (gate.write().unwrap(), calls.load(SeqCst));
    let late = std::thread::scope(|scope| {
        scope.spawn(|| db.execute("INSERT INTO messages VALUES (4, 2, 1, 'd')", ()).unwrap());
        eventually("the refresh has begun", || calls.load(SeqCst) > before);
        room.subscription.rebind([2]).unwrap();
        let late = db.subscribe(ROOM, [1]).unwrap();
        late.rebind([2]).unwrap();
        drop(db.subscribe("SELECT 'dropped at once'", ()).unwrap());
        drop(closed);
        late
    });
    assert_eq!(late.rebind([1, 2]).unwrap_err().code(), ErrorCode::Params);
    db.sync().unwrap();
    let mut late = Recorder { subscription: late, replica: Default::default() };
    assert_eq!([room.rows(), late.rows()], ["3,c 4,d"; 2]);
    assert_eq!(db.manager().metrics().subscriptions, 3);
}
