//! Any list after any other, with a key and without: applying the delta gives the new list.
#![no_main]

use livelite::{Database, Query, Replica};

const LIST: &str = "SELECT value % 16 AS id, value / 64 AS body FROM json_each(?) ORDER BY key";

thread_local!(static DB: Database = Database::open_in_memory().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| DB.with(|db| {
    for query in [Query::new(LIST), Query::new(LIST).key(["id"])] {
        let (mut live, mut replica) = (db.subscribe_with(query.params(["[]"])).unwrap(), Replica::new());
        for list in bytes.split(|&byte| byte == 0).map(|list| format!("{list:?}")) {
            live.rebind([&list]).unwrap();
            while let Some(update) = live.try_recv().unwrap() {
                replica.apply(&update).unwrap();
            }
            assert!(replica.error().is_some() || *replica.rows() == db.query(LIST, [&list]).unwrap());
        }
    }
}));
