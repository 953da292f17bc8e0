//! What all tests share: a recorder of updates, and files.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use livelite::rusqlite::Connection;
use livelite::rusqlite::functions::FunctionFlags;
use livelite::{Database, IntoParams, Operation, Query, Replica, Row, Rows, Subscription, Update};

/// Only a hung test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const CHAT: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER, author INTEGER, body TEXT);
    CREATE INDEX messages_by_room ON messages (room);
    CREATE INDEX messages_by_author ON messages (author);
    INSERT INTO users VALUES (1, 'ann'), (2, 'bo');
    INSERT INTO messages VALUES (1, 1, 1, 'a'), (2, 1, 2, 'b'), (3, 2, 1, 'c');";
pub const ROOM: &str = "SELECT id, body FROM messages WHERE room = ? ORDER BY id";
pub const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

pub fn chat() -> Database {
    let db = Database::open_in_memory().unwrap();
    db.execute_batch(CHAT).unwrap();
    db
}

/// A database with the function `counted(n)`, which returns `n`, and the number of its calls.
pub fn counting(schema: &str) -> (Database, Arc<AtomicU32>) {
    let calls = Arc::new(AtomicU32::new(0));
    let shared = calls.clone();
    let builder = Database::builder().on_connect(move |connection| {
        let calls = shared.clone();
        connection.create_scalar_function("counted", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            calls.fetch_add(1, SeqCst);
            call.get::<i64>(0)
        })
    });
    let db = builder.open_in_memory().unwrap();
    db.execute_batch(schema).unwrap();
    (db, calls)
}

/// A database file in WAL mode, in a folder that goes when this does.
pub struct File {
    pub folder: tempfile::TempDir,
    pub path: PathBuf,
}

impl File {
    pub fn with(schema: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = Self { path: folder.path().join("test.db"), folder };
        file.outside(&format!("PRAGMA journal_mode = WAL; {schema}"));
        file
    }

    pub fn open(&self) -> Database {
        Database::open(&self.path).unwrap()
    }

    pub fn open_as_it_is(&self) -> Database {
        Database::builder().keep_journal_mode(true).open(&self.path).unwrap()
    }

    pub fn connect(&self) -> Connection {
        let connection = Connection::open(&self.path).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
        connection
    }

    /// Writes through a connection that livelite knows nothing of.
    pub fn outside(&self, sql: &str) {
        self.connect().execute_batch(sql).unwrap();
    }

    pub fn beside(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn cells(row: &Row) -> String {
    row.values()
        .iter()
        .map(|value| value.to_string().escape_debug().to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// Rows as `1,a 2,b`.
pub fn text(rows: &Rows) -> String {
    rows.iter().map(cells).collect::<Vec<_>>().join(" ")
}

pub fn describe(update: &Update) -> String {
    let operation = |operation: &Operation| match operation {
        Operation::Insert { at, row, .. } => format!("insert {at} ({})", cells(row)),
        Operation::Delete { at, .. } => format!("delete {at}"),
        Operation::Update { at, row, .. } => format!("update {at} ({})", cells(row)),
        Operation::Set { at, columns, .. } => {
            format!(
                "set {at} ({})",
                columns
                    .iter()
                    .map(|(column, value)| format!("{column}={value}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        }
        Operation::Move { from, to, .. } => format!("move {from} to {to}"),
        _ => unreachable!(),
    };
    match update {
        Update::Snapshot { rows, .. } if rows.len() > 10 => format!("snapshot of {}", rows.len()),
        Update::Snapshot { rows, .. } => format!("snapshot {}", text(rows)).trim_end().into(),
        Update::Delta { operations, .. } => operations.iter().map(operation).collect::<Vec<_>>().join("; "),
        Update::Stalled { error, .. } => format!("stalled {}", error.code()),
        _ => "current".into(),
    }
}

/// A subscription, with the rows that its updates add up to.
pub struct Recorder {
    pub subscription: Subscription,
    pub replica: Replica,
}

impl Recorder {
    /// It has taken its first update.
    pub fn new(db: &Database, sql: &str, params: impl IntoParams) -> Self {
        Self::with(db, Query::new(sql).params(params))
    }

    pub fn with(db: &Database, query: Query) -> Self {
        let mut recorder = Self { subscription: db.subscribe_with(query).unwrap(), replica: Replica::new() };
        recorder.next();
        recorder
    }

    fn take(&mut self, update: &Update) -> String {
        self.replica.apply(update).unwrap();
        describe(update)
    }

    /// Waits for an update.
    pub fn next(&mut self) -> String {
        let update = self.subscription.recv_timeout(PATIENCE).unwrap().expect("an update");
        self.take(&update)
    }

    /// The updates that are waiting.
    pub fn updates(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.subscription.try_recv().unwrap().map(|update| self.take(&update)))
            .collect()
    }

    pub fn rows(&mut self) -> String {
        self.updates();
        text(self.replica.rows())
    }
}

/// The patches and the reruns that `work` causes.
pub fn work_of(db: &Database, work: impl FnOnce()) -> (u64, u64) {
    let before = db.manager().metrics();
    work();
    db.sync().unwrap();
    let after = db.manager().metrics();
    (after.patches - before.patches, after.reruns - before.reruns)
}
