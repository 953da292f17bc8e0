//! Other programs' commits, which livelite has to notice by itself: nothing here calls `sync`.

use livelite::Database;

use crate::support::*;

const MODES: [&str; 6] = ["DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF", "WAL"];

#[test]
fn commits_are_noticed_in_every_journal_mode_and_across_changes_of_mode() {
    for (read_only, first) in
        [false, true].into_iter().flat_map(|flag| (0..MODES.len()).map(move |first| (flag, first)))
    {
        let file = File::with(CHAT);
        let application = file.connect();
        application.execute_batch(&format!("PRAGMA journal_mode = {}", MODES[first])).unwrap();
        let db = Database::builder().read_only(read_only).keep_journal_mode(true).open(&file.path).unwrap();
        let mut name = Recorder::new(&db, "SELECT name FROM users WHERE id = 1", ());
        for mode in &MODES[first..] {
            application.execute_batch(&format!("PRAGMA journal_mode = {mode}")).unwrap();
            for value in (0..3).map(|round| format!("{mode}{round}")) {
                application.execute("UPDATE users SET name = ?", [&value]).unwrap();
                assert_eq!(name.next(), format!("update 0 ({value})"));
            }
        }
        assert!(db.has_readers());
    }
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_to_the_file_that_it_points_at_now() {
    let files =
        ["ann", "bo"].map(|name| File::with(&format!("CREATE TABLE users AS SELECT '{name}' AS name")));
    let (link, new_link) = (files[0].folder.path().join("link"), files[0].folder.path().join("new"));
    let point_at = |file: &File| {
        std::os::unix::fs::symlink(&file.path, &new_link).unwrap();
        std::fs::rename(&new_link, &link).unwrap();
    };
    point_at(&files[0]);
    let db = Database::open(&link).unwrap();
    let mut names = Recorder::new(&db, "SELECT name FROM users", ());
    db.execute("UPDATE users SET name = 'cy'", ()).unwrap();
    assert_eq!(names.next(), "update 0 (cy)");
    point_at(&files[1]);
    assert_eq!(names.next(), "update 0 (bo)");
    files[1].outside("UPDATE users SET name = 'di'");
    assert_eq!(names.next(), "update 0 (di)");
    point_at(&files[0]);
    assert_eq!(names.next(), "update 0 (cy)");
}
