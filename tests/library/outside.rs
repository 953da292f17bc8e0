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
        let db = Database::builder().read_only(read_only).open(&file.path).unwrap();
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
