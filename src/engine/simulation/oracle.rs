//! What the user's own SQL, run plainly, returns at each version.

use std::cell::OnceCell;

use fastrand::Rng;
use rusqlite::Connection;

use super::scenario::TIE;
use crate::sqlite::clock::vfs;

/// So many ways to break a query's ties are tried, before its rows count as wrong.
const TIE_BREAKS: u64 = 3000;

/// Sorted, so that equal results are equal.
pub(super) type Table = Vec<Vec<Option<i64>>>;

#[derive(Default)]
pub(super) struct Oracle {
    /// By version: the script that makes the database, and the database once it has been needed.
    states: Vec<(String, OnceCell<Connection>)>,
}

impl Oracle {
    /// Notes that each new version up to `version` is what `db` has now.
    pub(super) fn record(&mut self, version: u64, db: &Connection) {
        let texts = |sql: &str| {
            let mut statement = db.prepare_cached(sql).unwrap();
            statement.query_map((), |row| row.get(0)).unwrap().map(Result::unwrap).collect::<Vec<String>>()
        };
        while self.states.len() <= version as usize {
            let mut script = texts("SELECT sql || ';' FROM sqlite_master WHERE type = 'table'");
            for table in ["t", "u"] {
                script.extend(texts(&format!(
                    "WITH own(id, a, b) AS (SELECT * FROM {table}) \
                     SELECT format('INSERT INTO {table} VALUES (%d, %d, %d);', id, a, b) FROM own"
                )));
            }
            self.states.push((script.concat(), OnceCell::new()));
        }
    }

    pub(super) fn script(&self, version: u64) -> &str {
        &self.states[version as usize].0
    }

    /// None where the query fails.
    pub(super) fn rows(&self, version: u64, sql: &str, params: &[i64]) -> Option<Table> {
        let (script, db) = &self.states[version as usize];
        let db = db.get_or_init(|| {
            let db = Connection::open_in_memory_with_flags_and_vfs(Default::default(), vfs()).unwrap();
            db.execute_batch(script).map(|()| db).unwrap()
        });
        let mut statement = db.prepare(sql).ok()?;
        let width = statement.column_count();
        let values = |row: &rusqlite::Row<'_>| (0..width).map(|column| row.get(column)).collect();
        let mut rows: Table = statement
            .query_map(rusqlite::params_from_iter(params), values)
            .ok()?
            .collect::<Result<_, _>>()
            .ok()?;
        rows.sort();
        Some(rows)
    }

    /// Whether one way to break each of the query's ties gives a result that `is_it` accepts.
    pub(super) fn allows(
        &self,
        version: u64,
        sql: &str,
        params: &[i64],
        is_it: impl Fn(&Table) -> bool,
    ) -> bool {
        (0..if sql.contains(TIE) { TIE_BREAKS } else { 1 }).any(|attempt| {
            let (mut rng, mut parts) = (Rng::with_seed(attempt), sql.split(TIE));
            let mut settled = parts.next().unwrap().to_owned();
            for part in parts {
                settled += &match rng.u8(..if attempt < 50 { 3 } else { 5 }) {
                    0 => format!(", id DESC {part}"),
                    1 => format!(", id {part}"),
                    2 => part.into(),
                    _ => format!(", (id + 1) * (id + 1) * {} % 1009, id {part}", rng.u16(100..1000)),
                };
            }
            self.rows(version, &settled, params).is_some_and(|rows| is_it(&rows))
        })
    }
}
