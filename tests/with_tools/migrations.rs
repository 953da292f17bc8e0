//! The programs that own a tracked file: migration tools, and an extension that livelite lacks.

use std::process::Command;

use livelite::{ChangeFilter, TrackingState};

use crate::process::*;
use crate::support::*;

fn succeed(command: &mut Command) -> String {
    let (status, output) = finish(command);
    assert_eq!(status, 0, "{output}");
    output
}

/// `migrate` adds a column, and is told whether to use the setting that the manual gives.
fn survives(migrate: impl Fn(&File, bool)) {
    for (is_told, is_served) in [(true, false), (false, true), (false, false)] {
        let file = File::with("CREATE TABLE users (id INTEGER PRIMARY KEY NOT NULL, name TEXT)");
        assert!(succeed(&mut livelite("track", &file.path)).contains("Alembic"));
        let insert = || file.connect().execute_batch("INSERT INTO users (name) VALUES ('ann')");
        insert().unwrap();
        let _server = is_served.then(|| serve(&file.path, &["--allow-writes"]));
        migrate(&file, is_told);
        if is_served {
            eventually("writes work again", || insert().is_ok());
        } else if !is_told {
            assert!(insert().is_err());
            let status = succeed(livelite("track", &file.path).arg("--status"));
            assert!(
                status.contains("has dropped livelite's tables")
                    && status.contains("`livelite track` repairs"),
                "{status}"
            );
            let _read_only = serve(&file.path, &[]);
            eventually("a read-only server has mended it", || insert().is_ok());
        }
        file.outside("UPDATE users SET age = 3");
        let db = file.open();
        eventually("it is tracked", || db.tracking().unwrap()[0].state == TrackingState::Tracked);
        let first = db.changes_with(ChangeFilter::all().after(0)).unwrap().try_recv().unwrap().unwrap();
        assert_eq!(first.kind.as_str(), if is_told { "insert" } else { "schema" });
    }
}

#[test]
fn alembic_autogenerate() {
    survives(|file, is_told| {
        succeed(
            Command::new("python3")
                .arg("tests/with_tools/autogenerate.py")
                .arg(&file.path)
                .arg(is_told.to_string()),
        );
    });
}

#[test]
fn drizzle_kit_push() {
    survives(|file, is_told| {
        let packages = std::fs::canonicalize("clients/js/node_modules").unwrap();
        std::os::unix::fs::symlink(&packages, file.folder.path().join("node_modules")).unwrap();
        file.beside(
            "schema.ts",
            "import { integer, sqliteTable, text } from 'drizzle-orm/sqlite-core';
             export const users = sqliteTable('users', { id: integer().primaryKey(), name: text(), age: integer() });",
        );
        let filter = if is_told { "tablesFilter: ['!_livelite_*']" } else { "" };
        let settings = format!(
            "dialect: 'sqlite', schema: './schema.ts', dbCredentials: {{ url: 'test.db' }}, {filter}"
        );
        file.beside("drizzle.config.ts", format!("export default {{ {settings} }};"));
        succeed(
            Command::new(packages.join(".bin/drizzle-kit"))
                .args(["push", "--force"])
                .current_dir(&file.folder),
        );
    });
}

#[test]
fn sqlite_vec_can_still_open_a_tracked_file() {
    let file = File::with(
        "CREATE TABLE notes_tags (tag); CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq)",
    );
    let run = |sql: &str| {
        succeed(Command::new("node").arg("tests/with_tools/sqlite_vec.mjs").arg(&file.path).arg(sql))
    };
    run("CREATE VIRTUAL TABLE notes USING vec0 (embedding float[2], kind text, +body text)");
    succeed(&mut livelite("track", &file.path));
    run(
        "INSERT INTO notes (embedding, kind, body) VALUES ('[1, 2]', 'a', 'b'); INSERT INTO notes_tags VALUES ('x')",
    );
    let with_triggers =
        "SELECT DISTINCT tbl_name FROM sqlite_master WHERE type = 'trigger' AND tbl_name <> '_livelite_log'";
    assert_eq!(text(&file.open().query(with_triggers, ()).unwrap()), "notes_tags");
}
