//! The chat database, through livelite and bare.

use std::path::PathBuf;

use livelite::rusqlite::{self, Connection, types::Value};
use livelite::{Database, IntoParams, Replica, Subscription};
use tempfile::TempDir;

use crate::report::micros;

pub const ROOM: &str = "SELECT id, ts, body FROM messages WHERE room = ? ORDER BY ts DESC LIMIT 50";
pub const ROOM_WITH_NAMES: &str = "SELECT m.id, ts, body, name FROM messages m JOIN users u ON u.id = author WHERE room = ? ORDER BY ts DESC LIMIT 50";
pub const WIDE: &str = "SELECT id, ts, body FROM messages WHERE id <= 50000 ORDER BY ts";
pub const GROUP: &str = "SELECT room % 10, count(*), sum(ts) FROM messages GROUP BY 1";
pub const INSERT: &str = "INSERT INTO messages (room, author, ts, body) VALUES (?, ?, ?, 'a new message')";

pub fn schema(messages: i64) -> String {
    format!(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
         CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER NOT NULL, author INTEGER NOT NULL,
                                ts INTEGER NOT NULL, body TEXT NOT NULL);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {messages})
         INSERT INTO messages SELECT i, i % {}, i * 7919 % 9973 + 1, i, 'message number ' || i FROM n;
         INSERT INTO users SELECT id, 'user ' || id FROM messages WHERE id <= 10000;
         CREATE INDEX messages_by_room ON messages (room, ts);
         CREATE INDEX messages_by_author ON messages (author);",
        messages / 100
    )
}

pub struct Fixture {
    folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn bare(&self, name: &str) -> Connection {
        let connection = connect(&self.path(name));
        connection.execute_batch(&(schema(100_000) + "PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
        connection
    }

    pub fn live(&self, name: &str) -> Database {
        drop(self.bare(name));
        builder().open(self.path(name)).unwrap()
    }
}

/// Both sides of a ratio leave syncing to checkpoints. Otherwise the disk would hide the difference.
pub fn builder() -> livelite::Builder {
    Database::builder().pragma("synchronous", "NORMAL")
}

/// With the pragmas that [`builder`] sets.
pub fn connect(path: &std::path::Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    let pragmas =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216";
    connection.execute_batch(pragmas).unwrap();
    connection
}

/// The parameters of `INSERT`, into rooms spread over `rooms`.
pub fn messages(rooms: std::ops::Range<i64>) -> impl FnMut() -> (i64, i64, i64) {
    let mut ts = 10_000_000;
    move || {
        ts += 1;
        (rooms.start + ts * 7919 % (rooms.end - rooms.start), ts % 10_000 + 1, ts)
    }
}

pub fn bare_write(connection: &Connection, sql: &str, params: impl rusqlite::Params) -> f64 {
    micros(|| _ = connection.prepare_cached(sql).unwrap().execute(params).unwrap())
}

pub fn rerun(connection: &Connection, sql: &str, params: impl rusqlite::Params) -> f64 {
    let mut collected: Vec<Vec<Value>> = Vec::new();
    micros(|| {
        let mut statement = connection.prepare_cached(sql).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map(params, |row| (0..width).map(|column| row.get(column)).collect());
        collected = rows.unwrap().map(Result::unwrap).collect();
    })
}

/// A subscription and the rows that its updates add up to.
pub struct Watcher {
    pub subscription: Subscription,
    pub replica: Replica,
}

impl Watcher {
    pub fn new(db: &Database, sql: &str, params: impl IntoParams) -> Self {
        let mut watcher = Self { subscription: db.subscribe(sql, params).unwrap(), replica: Replica::new() };
        watcher.after(|| ());
        watcher
    }

    /// The time from the start of `write` until this subscriber holds the update.
    pub fn after(&mut self, write: impl FnOnce()) -> f64 {
        let mut update = None;
        let time = micros(|| {
            write();
            update = self.subscription.blocking_recv();
        });
        self.replica.apply(&update.unwrap().unwrap()).unwrap();
        time
    }

    pub fn drain(&mut self) {
        while let Some(update) = self.subscription.try_recv().unwrap() {
            self.replica.apply(&update).unwrap();
        }
    }

    pub fn check(&mut self, db: &Database, sql: &str, params: impl IntoParams) {
        self.drain();
        assert!(*self.replica.rows() == db.query(sql, params).unwrap(), "a subscriber has wrong rows");
    }

    /// In any order, and with reals rounded.
    pub fn check_loosely(&mut self, db: &Database, sql: &str, params: impl IntoParams) {
        self.drain();
        let rounded = |value: &livelite::Value| {
            if let livelite::Value::Real(real) = value { format!("{real:.9e}") } else { value.to_string() }
        };
        let [mut held, mut fresh] = [self.replica.rows(), &db.query(sql, params).unwrap()].map(|rows| {
            rows.iter().map(|row| row.values().iter().map(rounded).collect::<Vec<_>>()).collect::<Vec<_>>()
        });
        held.sort();
        fresh.sort();
        assert!(held == fresh, "a subscriber has wrong rows: {sql}");
    }
}

/// One subscriber for each of the first `count` rooms.
pub struct Rooms<'a> {
    db: &'a Database,
    sql: &'static str,
    pub watchers: Vec<Watcher>,
    next: Box<dyn FnMut() -> (i64, i64, i64)>,
}

impl<'a> Rooms<'a> {
    pub fn new(db: &'a Database, sql: &'static str, count: i64) -> Self {
        let watchers = (0..count).map(|room| Watcher::new(db, sql, [room])).collect();
        Self { db, sql, watchers, next: Box::new(messages(0..count.min(1000))) }
    }

    pub fn insert(&mut self) -> f64 {
        let message = (self.next)();
        self.watchers[message.0 as usize].after(|| _ = self.db.execute(INSERT, message).unwrap())
    }

    pub fn check(&mut self) {
        (0i64..1000)
            .zip(&mut self.watchers)
            .for_each(|(room, watcher)| watcher.check(self.db, self.sql, [room]));
    }
}

/// Updates one row of `WIDE`, which every other time moves.
pub fn wide_updates(db: &Database, watcher: &mut Watcher, rows: i64) -> impl FnMut() -> f64 {
    let mut step = 0;
    move || {
        step += 1;
        let id = step * 7919 % rows + 1;
        watcher.after(|| match step % 2 {
            0 => _ = db.execute("UPDATE messages SET ts = ? WHERE id = ?", (10_000_000 + step, id)).unwrap(),
            _ => _ = db.execute("UPDATE messages SET body = 'edit ' || ? WHERE id = ?", (step, id)).unwrap(),
        })
    }
}
