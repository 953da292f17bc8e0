//! 100,000 notes are imported in batches, under a folder tree with counts, a list and tag totals.

use livelite::rusqlite::Connection;

use crate::fixture::{Fixture, Watcher, builder, connect};
use crate::report::{at_most, micros};

const SCHEMA: &str = "
    CREATE TABLE folders (id INTEGER PRIMARY KEY, parent INTEGER, name TEXT NOT NULL);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, folder INTEGER NOT NULL, edited INTEGER NOT NULL, title TEXT, body TEXT);
    CREATE TABLE tags (note INTEGER NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (note, tag));
    CREATE INDEX folders_by_parent ON folders (parent);
    CREATE INDEX notes_by_folder ON notes (folder, edited);
    CREATE INDEX tags_by_tag ON tags (tag);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40)
    INSERT INTO folders SELECT i, nullif(i / 4, 0), 'folder ' || i FROM n;";
const PANES: [&str; 3] = [
    "WITH RECURSIVE tree(id, path) AS (SELECT id, name FROM folders WHERE parent ISNULL
       UNION ALL SELECT f.id, path || '/' || f.name FROM folders f JOIN tree ON f.parent = tree.id)
     SELECT id, path, (SELECT count(*) FROM notes WHERE folder = tree.id) FROM tree ORDER BY path",
    "SELECT id, title FROM notes WHERE folder = 7 ORDER BY edited DESC LIMIT 50",
    "SELECT tag, count(*) FROM tags GROUP BY tag ORDER BY tag",
];
const BATCHES: i64 = 100;
const NOTES_PER_BATCH: i64 = 1000;

fn insert_batch(connection: &Connection, batch: i64) -> livelite::Result<()> {
    let mut note = connection.prepare_cached("INSERT INTO notes VALUES (?1, ?2, ?1, ?3, ?4)")?;
    let mut tag = connection.prepare_cached("INSERT INTO tags VALUES (?, ?)")?;
    let body = "Some words of a note. ".repeat(10);
    for id in batch * NOTES_PER_BATCH..(batch + 1) * NOTES_PER_BATCH {
        note.execute((id, id * 7 % 40 + 1, format!("note {id}"), &body))?;
        tag.execute((id, format!("tag {}", id * 13 % 30)))?;
    }
    Ok(())
}

pub fn run() {
    at_most("import", times(false), "bare", 1.5);
    at_most("import, paused", times(true), "bare", 1.2);
}

/// Ours lasts until the panes are up to date, unless they are paused.
fn times(is_paused: bool) -> [f64; 2] {
    let fixture = Fixture::new();
    let (db, mut bare) =
        (builder().open(fixture.path("live.db")).unwrap(), connect(&fixture.path("bare.db")));
    db.execute_batch(SCHEMA).unwrap();
    bare.execute_batch(SCHEMA).unwrap();
    let mut panes = PANES.map(|sql| Watcher::new(&db, sql, ()));
    for pane in panes.iter().filter(|_| is_paused) {
        pane.subscription.pause().unwrap();
    }
    let mut live = 0.0;
    for batch in 0..BATCHES {
        live += micros(|| _ = db.write(|tx| insert_batch(tx, batch)).unwrap());
    }
    live += micros(|| _ = db.sync().unwrap());
    let plain = micros(|| {
        for batch in 0..BATCHES {
            let tx = bare.transaction().unwrap();
            insert_batch(&tx, batch).unwrap();
            tx.commit().unwrap();
        }
    });
    for (pane, sql) in panes.iter_mut().zip(PANES) {
        pane.subscription.resume().unwrap();
        db.sync().unwrap();
        pane.check(&db, sql, ());
    }
    [live, plain]
}
