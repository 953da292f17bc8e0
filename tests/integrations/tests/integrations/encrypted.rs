use std::path::Path;

use livelite::rusqlite::Connection;
use livelite::{Builder, Database, Track};

use crate::support::*;

/// A raw key saves the time of deriving one.
fn key(digit: &str) -> String {
    format!("x'{}'", digit.repeat(64))
}

fn ways_to_give(key: String) -> [Builder; 2] {
    let by_pragma = Database::builder().pragma("cache_size", 100).pragma("key", key.as_str());
    [by_pragma, Database::builder().on_connect(move |connection| connection.pragma_update(None, "key", &key))]
}

fn has_plain_text(folder: &Path) -> bool {
    let has = |bytes: Vec<u8>| bytes.windows(8).any(|part| part == b"messages");
    std::fs::read_dir(folder).unwrap().any(|entry| has(std::fs::read(entry.unwrap().path()).unwrap()))
}

#[test]
fn a_new_file_is_encrypted_and_survives_a_new_key() {
    for builder in ways_to_give(key("1")) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let db = builder.open(&path).unwrap();
        db.execute_batch(CHAT).unwrap();
        let mut room = Recorder::new(&db, ROOM, [1]);
        assert_eq!(text(&db.query(ROOM, [2]).unwrap()), "3,c");

        db.execute_batch(&format!("PRAGMA rekey = \"{}\"", key("2"))).unwrap();
        assert_eq!(work_of(&db, || _ = db.execute("DELETE FROM messages WHERE id = 1", ()).unwrap()), (1, 0));
        assert_eq!((room.rows(), text(&db.query(ROOM, [1]).unwrap())), ("2,b".into(), "2,b".into()));
        db.close().unwrap();
        assert!(!has_plain_text(folder.path()));

        for (old, new) in ways_to_give(key("1")).into_iter().zip(ways_to_give(key("2"))) {
            assert!(old.open(&path).is_err());
            assert_eq!(text(&new.open(&path).unwrap().query(ROOM, [1]).unwrap()), "2,b");
        }
    }
}

#[test]
fn another_connections_writes_are_rerun_until_they_are_tracked() {
    let salted = format!("PRAGMA key = \"x'{}'\"; PRAGMA cipher_plaintext_header_size = 32", "1".repeat(96));
    for set_up in [format!("PRAGMA key = \"{}\"", key("1")), salted] {
        let folder = tempfile::tempdir().unwrap();
        let (path, own) = (folder.path().join("db"), set_up.clone());
        let db = Database::builder().on_connect(move |new| new.execute_batch(&own)).open(&path).unwrap();
        db.execute_batch(CHAT).unwrap();
        let (mut room, other) = (Recorder::new(&db, ROOM, [1]), Connection::open(&path).unwrap());
        other.execute_batch(&set_up).unwrap();
        let delete = |id| _ = other.execute("DELETE FROM messages WHERE id = ?", [id]).unwrap();

        assert!(db.explain(ROOM, [1]).unwrap().untracked[0].reason.contains("encrypted"));
        assert_eq!((work_of(&db, || delete(1)), room.rows()), ((0, 1), "2,b".into()));
        db.track(&Track::all()).unwrap();
        assert_eq!((work_of(&db, || delete(2)), room.rows()), ((1, 0), "".into()));
    }
}
