//! Hints against a full comparison of the tables, while two other processes write, checkpoint and get killed.
//! `LIVELITE_COMMITS` makes a longer run, and `LIVELITE_SEED` another.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rusqlite::Connection;

use super::unknown::Unknown;
use super::{Followed, Follower};
use crate::capture::outside::OutsideChanges;
use crate::capture::watched::Watched;
use crate::clock::Clock;
use crate::sqlite::{Catalog, ColumnSet, Session};
use crate::value::Value;

const SCHEMA: &str = "
    CREATE TABLE plain (id INTEGER PRIMARY KEY, n INTEGER, doubled AS (n * 2), r REAL, body BLOB, tripled AS (n * 3) STORED);
    CREATE TABLE keyed (n, body BLOB, r REAL, id TEXT COLLATE NOCASE, PRIMARY KEY (id, n DESC)) WITHOUT ROWID;
    CREATE TABLE bare (id, n, r FLOAT, body);
    CREATE TABLE commits (n); INSERT INTO commits VALUES (0);
    CREATE INDEX plain_by_body ON plain (body);
    CREATE INDEX keyed_by_r ON keyed (r);";
const TABLES: [&str; 3] = ["plain", "keyed", "bare"];
const COMMITS_PER_FILE: i64 = 1500;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn statement(rng: &mut Rng) -> String {
    let (table, id, n) =
        (TABLES[rng.usize(..3)], rng.u32(..120), rng.i64(-3..3) << [0, 0, 20, 45][rng.usize(..4)]);
    let body = format!("randomblob({})", [0, 9, 9, 60, 60, 400, 3000][rng.usize(..7)]);
    match rng.u32(..100) {
        0..40 => format!("REPLACE INTO {table} (id, n, r, body) VALUES ({id}, {n}, {n} / 2.0, {body})"),
        40..50 => format!("UPDATE OR REPLACE {table} SET n = {n} WHERE id = {id}"),
        50..58 => format!("UPDATE {table} SET body = {body} WHERE id = {id}"),
        // Only the end of a value changes, and not its size.
        58..66 => format!(
            "UPDATE {table} SET body = CAST(substr(body, 1, length(body) - 1) || randomblob(1) AS BLOB) WHERE id = {id}"
        ),
        66..70 => format!("UPDATE {table} SET r = r + 1 WHERE id % 9 = {}", id % 9),
        70..74 => format!("UPDATE OR REPLACE {table} SET id = {} WHERE id = {id}", rng.u32(..120)),
        74..88 => format!("DELETE FROM {table} WHERE id = {id}"),
        88..92 => format!("DELETE FROM {table} WHERE id + 0 BETWEEN {id} AND {id} + 40"),
        92 => format!("DELETE FROM {table}"),
        _ => format!(
            "REPLACE INTO {table} (id, n, r, body) WITH RECURSIVE s(i) AS (SELECT {id} UNION ALL SELECT i + 1 FROM s WHERE i < {id} + 25) SELECT i, 1, i, {body} FROM s"
        ),
    }
}

/// The other processes run this, until they are killed.
#[test]
#[ignore = "it is a child of the other test"]
fn writer() {
    let (Ok(path), Some(seed)) = (std::env::var("LIVELITE_FILE"), setting("LIVELITE_SEED")) else { return };
    let rng = &mut Rng::with_seed(seed);
    // The input ends with the parent.
    let parent = std::thread::spawn(|| std::io::read_to_string(std::io::stdin()));
    // Without powersafe overwrite, synced commits are padded with repeated frames.
    let pads = rng.u8(..12) == 0;
    let db = Connection::open(format!("file:{path}?psow={}", u8::from(!pads))).unwrap();
    let (checkpoint, spill, wipes) =
        ([30, 300, 1000][rng.usize(..3)], [3, 2000][rng.usize(..2)], rng.u8(..2));
    let pragmas = format!(
        "wal_autocheckpoint = {checkpoint}; PRAGMA cache_size = {spill}; PRAGMA secure_delete = {wipes}"
    );
    _ = db.execute_batch(&format!("PRAGMA synchronous = {}; PRAGMA {pragmas}", 2 * u8::from(pads)));
    while !parent.is_finished() {
        let rare = match rng.u32(..600) {
            0..12 => format!(
                "PRAGMA wal_checkpoint({})",
                ["PASSIVE", "FULL", "RESTART", "TRUNCATE"][rng.usize(..4)]
            ),
            12..18 => "PRAGMA incremental_vacuum(5)".into(),
            18 => "VACUUM".into(),
            19..21 => format!(
                "ALTER TABLE {} ADD c{} {}",
                TABLES[rng.usize(..3)],
                rng.u8(..3),
                ["REAL DEFAULT 1", "TEXT DEFAULT -2", "INT DEFAULT '3'", "DEFAULT x'00'"][rng.usize(..4)]
            ),
            21..40 => {
                let blob = db.blob_open("main", "bare", "body", rng.i64(..60).rem_euclid(60), false);
                _ = blob.map(|mut blob| blob.write_at(&[rng.u8(..)], blob.len().saturating_sub(1)));
                String::new()
            }
            _ => String::new(),
        };
        _ = db.execute_batch(&rare);
        _ = db
            .execute_batch("BEGIN IMMEDIATE; UPDATE commits SET n = n + 1")
            .map(|()| (0..rng.u8(1..4)).for_each(|_| _ = db.execute_batch(&statement(rng))));
        _ = db.execute_batch(if rng.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" });
        std::thread::sleep(Duration::from_micros([0, 300, 3000][rng.usize(..3)]));
    }
}

struct Process(Child);

impl Process {
    fn start(path: &Path, seed: u64) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "wal::tests::writer"])
            .env("LIVELITE_FILE", path)
            .env("LIVELITE_SEED", seed.to_string());
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Each table's stored columns, and by id the rows of those.
type Contents = HashMap<Arc<str>, (Arc<[usize]>, HashMap<Vec<Value>, Vec<Value>>)>;

struct All(Contents);

impl All {
    fn read(session: &Session, catalog: &Catalog) -> Self {
        let read = |name: &str| {
            let table = catalog.table(name).unwrap();
            let columns: Arc<[usize]> =
                (0..table.columns.len()).filter(|&column| table.columns[column].name != "doubled").collect();
            let list = crate::sqlite::join(columns.iter().map(|&column| table.qualified(name, column)), ",");
            let id = |row: &[Value]| {
                table.id.iter().map(|column| row[columns.binary_search(column).unwrap()].clone()).collect()
            };
            let rows = session
                .rows(&format!("SELECT {list} FROM {name} NOT INDEXED"), [])
                .unwrap()
                .into_iter()
                .map(|row| (id(&row), row))
                .collect();
            (table.name.clone(), (columns, rows))
        };
        Self(TABLES.map(read).into())
    }

    /// Checks that each row that differs from `before` is told, as it was and as it is. Returns how many there were.
    fn check(&self, before: &Self, followed: &Followed) -> usize {
        let mut count = 0;
        for (name, (columns, new)) in &self.0 {
            let old = &before.0[name].1;
            for (row, other) in old
                .iter()
                .map(|(id, row)| (row, new.get(id)))
                .chain(new.iter().map(|(id, row)| (row, old.get(id))))
            {
                // A column that was added is no change of rows. A rowid that is no column moves along to stay last.
                let shared = match other {
                    Some(other) if other.len() != row.len() => other.len().min(row.len()) - 1,
                    _ => row.len(),
                };
                let differing = (0..shared).filter(|&at| other.is_none_or(|other| other[at] != row[at]));
                let differing = ColumnSet::of(differing.map(|at| columns[at]));
                let is_told = match followed {
                    _ if differing == ColumnSet::default() => continue,
                    Followed::Tables { changed, .. } => {
                        changed.as_ref().is_none_or(|changed| changed.contains(name))
                    }
                    Followed::Rows(hints) => hints.of(name).is_some_and(|hints| {
                        let has_written = |column: &usize| {
                            !differing.has(*column) || hints.images(ColumnSet::of([*column])).next().is_some()
                        };
                        count += 1;
                        !hints.whole
                            && hints.images(ColumnSet::ALL).any(|image| image.values == *row)
                            && columns.iter().all(has_written)
                    }),
                };
                assert!(is_told, "a change to {name} was missed: {:.200}", format!("{row:?}"));
            }
        }
        count
    }
}

impl Watched for All {
    fn reads(&self, _: &str, _: crate::sqlite::ColumnSet) -> bool {
        true
    }

    fn tables(&self) -> Box<dyn Iterator<Item = &Arc<str>> + '_> {
        Box::new(self.0.keys())
    }

    fn columns(&self, table: &str) -> Option<Arc<[usize]>> {
        Some(self.0.get(table)?.0.clone())
    }
}

/// Follows one file, and returns how many images of rows were told.
fn follow_file(rng: &mut Rng, follower: &mut Follower) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let session = Session::new(Connection::open(&path).unwrap(), Clock::new(Instant::now)).unwrap();
    let format = format!(
        "PRAGMA page_size = {}; PRAGMA auto_vacuum = {}",
        [512, 512, 1024, 4096, 65_536][rng.usize(..5)],
        rng.u8(..3)
    );
    session
        .execute_batch(&format!("{format}; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {SCHEMA}"))
        .unwrap();
    follower.start(&session);
    assert_eq!(follower.why_off(), None);
    let (mut catalog, mut told, mut versions) = (Catalog::load(&session).unwrap(), 0, None);
    let (mut before, mut writers) = (All::read(&session, &catalog), Vec::new());
    loop {
        let writes = rng.u8(..12) == 0 && session.execute_batch("BEGIN IMMEDIATE").is_ok();
        if !writes {
            session.execute_batch("BEGIN").unwrap();
        }
        let header = follower.before_read(&session);
        // This gives a commit time to land between the header and the snapshot.
        std::thread::sleep(Duration::from_micros([0, 0, 0, 100][rng.usize(..4)]));
        let now = ["data_version", "schema_version"]
            .map(|pragma| session.integer(&format!("PRAGMA {pragma}")).unwrap());
        let has_moved = versions.is_some_and(|last: [i64; 2]| last[0] != now[0]);
        follower.after_read(&session, header, !has_moved, false);
        if versions.replace(now).is_some_and(|last| last[1] != now[1]) {
            catalog = Catalog::load(&session).unwrap();
            follower.forget_schema(false);
        }
        if has_moved {
            let all = All::read(&session, &catalog);
            told += all.check(
                &before,
                &follower.follow(&session, &catalog, &all, &mut OutsideChanges::new(&Default::default(), 0)),
            );
            before = all;
        }
        follower.prepare(&session, &catalog);
        if writes {
            _ = session.execute_batch(&statement(rng));
            before = All::read(&session, &catalog);
        }
        let commits = session.integer("SELECT n FROM commits").unwrap();
        session.execute_batch("COMMIT").unwrap();
        if commits >= COMMITS_PER_FILE {
            return told;
        } else if writers.len() < 2 || rng.u8(..60) == 0 {
            writers.insert(0, Process::start(&path, rng.u64(..)));
            writers.truncate(2);
        }
        std::thread::sleep(Duration::from_micros([0, 0, 0, 500, 8000][rng.usize(..5)]));
    }
}

/// A transaction that begins after a complete checkpoint does not keep the log from starting anew.
#[test]
fn a_log_that_starts_anew_during_a_look_is_not_believed() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Connection::open(folder.path().join("db")).unwrap();
    let (session, other) = (Session::new(open(), Clock::new(Instant::now)).unwrap(), open());
    let write = |sql: &str| other.execute_batch(sql).unwrap();
    write(&format!(
        "PRAGMA journal_mode = WAL; {SCHEMA} INSERT INTO bare (n) VALUES (0); PRAGMA wal_checkpoint"
    ));
    write("UPDATE bare SET n = 1");
    let (catalog, mut follower) = (Catalog::load(&session).unwrap(), Follower::default());
    follower.start(&session);
    let begin = |follower: &mut Follower, is_ours| {
        let header = follower.before_read(&session);
        session.execute_batch("BEGIN").unwrap();
        let all = All::read(&session, &catalog);
        assert!(follower.after_read(&session, header, is_ours, false));
        all
    };
    let before = begin(&mut follower, true);
    follower.prepare(&session, &catalog);
    session.execute_batch("COMMIT").unwrap();

    write("UPDATE bare SET n = 2; PRAGMA wal_checkpoint");
    let after = begin(&mut follower, false);
    // This takes the place of the frame that had the row as it was.
    write("INSERT INTO bare (n) VALUES (3)");
    after.check(
        &before,
        &follower.follow(&session, &catalog, &after, &mut OutsideChanges::new(&Default::default(), 0)),
    );
    assert_eq!(follower.totals.unknown[Unknown::Checkpoint as usize], 1);
}

#[test]
fn no_change_is_missed() {
    let (rng, mut follower) =
        (&mut Rng::with_seed(setting("LIVELITE_SEED").unwrap_or(1)), Follower::default());
    let files = setting("LIVELITE_COMMITS").unwrap_or(6000) as i64 / COMMITS_PER_FILE;
    let told: usize = (0..files).map(|_| follow_file(rng, &mut follower)).sum();
    writeln!(std::io::stdout(), "{told} images of rows were told; {:?}", follower.totals).unwrap();
    assert!(told as i64 > files * 100);
}
