//! Full-text searches: whom a write wakes, and that each kind of index stays right under each kind of writer.

use std::time::Duration;

use fastrand::Rng;
use livelite::rusqlite::Connection;
use livelite::{Database, Wakes};

use crate::support::*;

/// The options of `words`, and how a trigger takes a row out of it.
const INDEXES: [(&str, &str); 8] = [
    ("", BY_ROWID),
    (", tokenize = porter, prefix = '1 2'", BY_ROWID),
    (", content = '', contentless_delete = 1", BY_ROWID),
    (", content = notes, content_rowid = id", BY_TEXT),
    (", content = notes, content_rowid = id, tokenize = trigram", BY_TEXT),
    (", content = notes, content_rowid = id, prefix = 2, detail = column", BY_TEXT),
    (", content = '', detail = none", BY_TEXT),
    (", content = '', tokenize = \"ascii tokenchars '-'\"", BY_TEXT),
];
const BY_ROWID: &str = "DELETE FROM words WHERE rowid = old.id";
const BY_TEXT: &str = "INSERT INTO words (words, rowid, body) VALUES ('delete', old.id, old.body)";

struct Notes {
    db: Database,
    /// It stands in for another process.
    other: Connection,
    is_outside: bool,
    _file: File,
}

impl Notes {
    fn new((options, remove): (&str, &str), is_outside: bool) -> Self {
        let add = "INSERT INTO words (rowid, body) VALUES (new.id, new.body)";
        let file = File::with(&format!(
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, at INTEGER, parent REFERENCES notes DEFERRABLE INITIALLY DEFERRED);
             CREATE VIRTUAL TABLE words USING fts5 (body{options});
             CREATE TRIGGER added AFTER INSERT ON notes BEGIN {add}; END;
             CREATE TRIGGER changed AFTER UPDATE OF id, body ON notes BEGIN {remove}; {add}; END;
             CREATE TRIGGER removed AFTER DELETE ON notes BEGIN {remove}; END;"
        ));
        let db = Database::builder().poll_interval(Duration::from_secs(3600)).open(&file.path).unwrap();
        Self { db, other: file.connect(), is_outside, _file: file }
    }

    /// Its patches and reruns.
    fn write(&self, sql: &str) -> (u64, u64) {
        let sql = &format!("BEGIN; {sql}; COMMIT");
        work_of(&self.db, || match self.is_outside {
            true => self.other.execute_batch(sql).unwrap(),
            false => _ = self.db.execute_batch(sql).unwrap(),
        })
    }

    /// Notes 0 to 99, of which every twentieth has `word00`, and so on.
    fn filled(index: (&str, &str), is_outside: bool) -> Self {
        let notes = Self::new(index, is_outside);
        notes.write(&insert(0, 100, "printf('word%02d and', i % 20)"));
        notes
    }
}

fn insert(from: i64, to: i64, body: &str) -> String {
    format!(
        "INSERT INTO notes (id, body, at) WITH RECURSIVE n(i) AS (SELECT {from} UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {to})
         SELECT i, {body}, i FROM n WHERE i NOT IN (SELECT id FROM notes)"
    )
}

#[test]
fn a_write_wakes_the_searches_that_match_its_row() {
    let spellings = [
        "SELECT id, notes.body FROM words JOIN notes ON id = words.rowid WHERE words MATCH ? ORDER BY at DESC, id LIMIT 20",
        "SELECT id, body FROM notes WHERE id IN (SELECT rowid FROM words (?)) ORDER BY at",
        "SELECT count(*), sum(at) FROM notes, words w WHERE w.rowid = id AND words = ?",
    ];
    for (index, is_outside) in
        [0, 2, 3, 6].into_iter().flat_map(|at| [false, true].into_iter().map(move |own| (INDEXES[at], own)))
    {
        for (sql, pattern) in spellings.into_iter().zip(["word#", "\"word#\" OR zzz", "word#*"]) {
            let notes = Notes::filled(index, is_outside);
            let search = |n: usize| pattern.replace('#', &format!("{n:02}"));
            let mut live: Vec<_> = (0..20).map(|n| Recorder::new(&notes.db, sql, [search(n)])).collect();
            for (write, woken) in [
                ("UPDATE notes SET at = 200 WHERE id = 3", 1),
                ("UPDATE notes SET body = 'word05 or' WHERE id = 4", 2),
                ("INSERT INTO notes (id, body, at) VALUES (500, 'nothing', 500)", 0),
                ("INSERT INTO notes (id, body, at) VALUES (501, 'word07', 501)", 1),
                ("UPDATE notes SET at = 502 WHERE id = 501", 1),
                ("DELETE FROM notes WHERE id = 501", 1),
            ] {
                assert_eq!(notes.write(write), (woken, 0), "{write} under {sql} in {index:?}, {is_outside}");
            }
            for (n, live) in live.iter_mut().enumerate() {
                assert_eq!(live.rows(), text(&notes.db.query(sql, [search(n)]).unwrap()));
            }
            let explained = notes.db.explain(sql, ()).unwrap();
            assert!(explained.writes.iter().all(|cost| cost.wakes == Wakes::Matching), "{explained:?}");
        }
    }
}

#[test]
fn a_search_with_many_matches_or_many_arrivals_stays_right() {
    let (notes, sql) = (
        Notes::filled(INDEXES[3], false),
        "SELECT count(*), sum(at) FROM notes JOIN words (?) w ON w.rowid = id",
    );
    let mut live = ["and", "late"].map(|search| (Recorder::new(&notes.db, sql, [search]), search));
    for start in (100..10_300).step_by(50) {
        notes.write(&insert(start, start + 50, if start == 100 { "'late'" } else { "'and'" }));
    }
    assert_eq!(notes.write("UPDATE notes SET at = 0 WHERE id = 5"), (1, 0));
    assert_eq!(notes.write("UPDATE notes SET at = 0 WHERE id = 105"), (2, 0));
    for (live, search) in &mut live {
        assert_eq!(live.rows(), text(&notes.db.query(sql, [*search]).unwrap()));
    }
}

#[test]
fn a_write_that_fails_to_commit_leaves_its_rows_among_the_matches() {
    let notes = Notes::filled(INDEXES[3], false);
    let sql = "SELECT id, at FROM notes JOIN words (?) w ON w.rowid = id WHERE at % 100 < 20";
    let (_other, mut live) = (Recorder::new(&notes.db, &sql.replace("id, at", "at, id"), ["a"]), None);
    // A statement that is new during a write is run again at its end, and the merge leaves no trace of the deleted row's terms.
    let failed = notes.db.write(|tx| {
        tx.execute("DELETE FROM notes WHERE id = 3", ())?;
        tx.execute("INSERT INTO words (words) VALUES ('optimize')", ())?;
        std::thread::scope(|scope| {
            _ = scope.spawn(|| live = Some(Recorder::new(&notes.db, sql, ["word03"])))
        });
        Ok::<_, livelite::Error>(tx.execute("UPDATE notes SET parent = -1 WHERE id = 0", ())?)
    });
    assert!(failed.unwrap_err().message().contains("FOREIGN KEY"));
    notes.write("UPDATE notes SET at = 7 WHERE id = 3");
    assert_eq!(live.unwrap().rows(), "3,7");
}

#[test]
fn a_term_that_changes_in_one_leaf_changes_for_the_rows_in_the_next() {
    let notes = Notes::new(INDEXES[7], true);
    notes.write("INSERT INTO words (words, rank) VALUES ('pgsz', 32)");
    notes.write(&insert(0, 50, "'aaa'"));
    let refill = |term: &str| {
        notes.write(&format!(
            "INSERT INTO words (words) VALUES ('delete-all'); INSERT INTO words (rowid, body) SELECT id, '{term}' FROM notes"
        ))
    };
    refill("aaa");
    let mut live = Recorder::new(&notes.db, "SELECT count(*) FROM words ('aab')", ());
    refill("aab");
    assert_eq!(live.rows(), "50");
}

const VOCABULARY: [&str; 12] =
    ["run", "running", "rung", "Café", "cafe", "x-ray", "ray", "abc", "abcd", "bcd", "zebra", "OR"];
const STATEMENTS: [&str; 6] = [
    "SELECT id, notes.body FROM words JOIN notes ON id = words.rowid WHERE words MATCH ? ORDER BY at DESC, id LIMIT 2",
    "SELECT rowid FROM words (?) ORDER BY rowid",
    "SELECT id, at FROM notes WHERE id IN (SELECT rowid FROM words WHERE words MATCH ?) AND at % 3 > 0 ORDER BY id",
    "SELECT id FROM notes n WHERE at < 9 AND NOT EXISTS (SELECT 1 FROM words WHERE words MATCH ? AND rowid = n.id) ORDER BY id",
    "SELECT at % 3, count(*) FROM words (?) JOIN notes ON id = words.rowid GROUP BY 1 ORDER BY 1",
    "SELECT rowid, body FROM words WHERE body MATCH ? ORDER BY rowid DESC LIMIT 3",
];

fn word(rng: &mut Rng) -> &'static str {
    rng.choice(VOCABULARY).unwrap()
}

fn search(rng: &mut Rng) -> String {
    let (a, b) = (word(rng), word(rng));
    match rng.u8(..7) {
        0 => format!("\"{a}\" \"{b}\""),
        1 => format!("\"{a}\" OR \"{b}\""),
        2 => format!("\"{a}\" NOT \"{b}\""),
        3 => format!("\"{a}\" + \"{b}\""),
        4 => format!("\"{}\" *", a.chars().take(rng.usize(1..4)).collect::<String>()),
        _ => format!("\"{a}\""),
    }
}

/// With `detail = none`, SQLite 3.53 corrupts the index all by itself.
fn can_delete_securely(options: &str) -> bool {
    let is_mended = livelite::rusqlite::version_number() >= 3_055_000;
    !options.contains("contentless") && (is_mended || !options.contains("none"))
}

fn statement(rng: &mut Rng, options: &str) -> String {
    let words = if rng.u8(..20) == 0 { 60 } else { rng.usize(..3) };
    let body = (0..words).map(|_| word(rng)).collect::<Vec<_>>().join(" ");
    let (id, at) = (rng.i64(-3..30) << if rng.u8(..8) == 0 { 40 } else { 0 }, rng.u8(..30));
    let command =
        |name: &str, value: u8| format!("INSERT INTO words (words, rank) VALUES ('{name}', {value})");
    match rng.u8(..24) {
        0..6 => insert(id, id + 3, &format!("'{body}'")),
        6..12 => format!("UPDATE notes SET body = '{body}' WHERE id = {id}"),
        12..16 => format!("UPDATE notes SET at = {at} WHERE id % 7 = {id} % 7"),
        16 => format!("UPDATE notes SET body = upper(body) WHERE id = {id}"),
        17 | 18 => format!("DELETE FROM notes WHERE id = {id}"),
        19 => "INSERT INTO words (words) VALUES ('optimize')".into(),
        20 => command("merge", rng.u8(1..4)),
        21 if !options.contains("''") => "INSERT INTO words (words) VALUES ('rebuild')".into(),
        22 if can_delete_securely(options) => command("secure-delete", rng.u8(..4) / 3),
        _ => command(["pgsz", "crisismerge"][rng.usize(..2)], [32, 40, 200][rng.usize(..3)]),
    }
}

#[test]
fn searches_agree_with_a_rerun_whatever_is_written() {
    let seeds = std::env::var("LIVELITE_SEARCH_SEEDS").map_or(16, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (rng, index) = (&mut Rng::with_seed(seed), INDEXES[seed as usize / 2 % INDEXES.len()]);
        let notes = Notes::new(index, seed % 2 == 1);
        let mut live: Vec<(Recorder, &str, String)> = Vec::new();
        for step in 0..80 {
            let (sql, search) = (rng.choice(STATEMENTS).unwrap(), search(rng));
            // Without full detail, there are no phrases, and with none, no columns.
            let is_answerable = !(index.0.contains("detail") && search.contains(['+', '-'])
                || index.0.contains("none") && sql.contains("body MATCH"));
            if live.len() < 30 && is_answerable {
                live.push((Recorder::new(&notes.db, sql, [&*search]), sql, search));
            } else if live.len() == 30 && rng.u8(..4) == 0 {
                live.swap_remove(rng.usize(..30));
            }
            let write: Vec<_> = (0..rng.usize(1..4)).map(|_| statement(rng, index.0)).collect();
            notes.write(&write.join("; "));
            for (live, sql, search) in &mut live {
                let expected = text(&notes.db.query(sql, [&**search]).unwrap());
                assert_eq!(
                    live.rows(),
                    expected,
                    "seed {seed}, step {step}: {search} in {sql} after {write:?}"
                );
            }
        }
    }
}

#[test]
fn a_table_that_is_only_named_like_storage_is_the_users_own() {
    let file = File::with(
        "CREATE TABLE doc_content (id INTEGER PRIMARY KEY, text); CREATE TABLE docs (id INTEGER PRIMARY KEY, text);
         CREATE VIRTUAL TABLE doc USING fts5 (text, content = docs, content_rowid = id);
         INSERT INTO docs VALUES (1, 'old'); INSERT INTO doc (doc) VALUES ('rebuild')",
    );
    let db = file.open();
    let mut found = Recorder::new(&db, "SELECT rowid FROM doc('new')", ());
    let mut own = Recorder::new(&db, "SELECT * FROM doc_content", ());
    // The row keeps its size, so only the leaves tell that it has changed.
    file.outside("BEGIN; INSERT INTO doc (doc, rowid, text) VALUES ('delete', 1, 'old'); INSERT INTO doc (rowid, text) VALUES (1, 'new'); COMMIT");
    db.sync().unwrap();
    assert_eq!(found.rows(), "1");
    assert_eq!(
        work_of(&db, || _ = db.execute("INSERT INTO doc_content VALUES (1, 'mine')", ()).unwrap()),
        (1, 0)
    );
    assert_eq!(own.rows(), "1,mine");
}

#[test]
fn text_from_a_view_follows_the_columns_of_its_natural_join() {
    let db = livelite::Database::open_in_memory().unwrap();
    db.execute_batch(
        "CREATE TABLE songs (song INTEGER PRIMARY KEY, album, title); CREATE TABLE albums (album INTEGER PRIMARY KEY, year);
         CREATE VIEW listed AS SELECT song, title, year FROM songs NATURAL JOIN albums;
         CREATE VIRTUAL TABLE lookup USING fts5 (title, year UNINDEXED, content = listed, content_rowid = song);
         INSERT INTO albums VALUES (1, 1990), (2, 2000); INSERT INTO songs VALUES (1, 1, 'rain');
         INSERT INTO lookup (lookup) VALUES ('rebuild')",
    )
    .unwrap();
    let mut years = Recorder::new(&db, "SELECT year FROM lookup('rain')", ());
    db.execute("UPDATE songs SET album = 2", ()).unwrap();
    assert_eq!(years.rows(), "2000");
}
