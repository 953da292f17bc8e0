//! Queries whose subqueries are kept, and writes to their tables.
//!
//! Every relation has the columns `id`, which is its key, `a`, which links to the ids of others, and `b`, in which many
//! rows tie. So any relation can stand inside any other.

use fastrand::Rng;

/// It follows each order that leaves a choice. To SQLite it is a comment.
pub(super) const TIE: &str = "/* tie */";
/// The seconds since a world began.
pub(super) const NOW: &str = "(unixepoch() - 1000000000)";

pub(super) const SCHEMA: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER);
    CREATE TABLE u (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER);";
const IDS: u8 = 14;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn table(rng: &mut Rng) -> &'static str {
    pick(rng, &["t", "u"])
}

/// It may take the parameter `?1`.
pub(super) fn query(rng: &mut Rng) -> String {
    let depth = rng.u8(1..=3);
    let rows = relation(rng, depth);
    match rng.u8(..12) {
        // These are rerun, the second one slowly.
        0 => format!("SELECT id, a, b + 0 * random() FROM ({rows})"),
        1 => format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300) \
             SELECT (SELECT sum(b) FROM {}) + 0 * random() * count(*) FROM n",
            table(rng)
        ),
        _ => rows,
    }
}

fn relation(rng: &mut Rng, depth: u8) -> String {
    let Some(depth) = depth.checked_sub(1) else { return stored(rng) };
    let other_depth = rng.u8(..=depth);
    let (one, other, table) = (relation(rng, depth), relation(rng, other_depth), table(rng));
    match rng.u8(..16) {
        0 => first_rows(rng, &one),
        1..4 => {
            let (page, join) = (first_rows(rng, &one), pick(rng, &["JOIN", "JOIN", "LEFT JOIN"]));
            format!("SELECT l.id, l.a, r.b FROM ({page}) l {join} {table} r ON r.id = l.a")
        }
        4 => format!("SELECT l.id, r.a, l.b FROM ({one}) l JOIN ({other}) r ON r.id = l.a"),
        5 => {
            format!("SELECT a AS id, count(*) AS a, sum(b) % 3 AS b FROM ({one}) WHERE a NOTNULL GROUP BY 1")
        }
        6 => {
            let (page, not) = (first_rows(rng, &other), pick(rng, &["", "", "NOT"]));
            format!("SELECT * FROM ({one}) WHERE a {not} IN (SELECT id FROM ({page}))")
        }
        7 => {
            let total = pick(rng, &["max(b)", "avg(b)", "count(*) % 3"]);
            format!("SELECT * FROM ({one}) WHERE b >= (SELECT {total} FROM ({other}))")
        }
        8 => format!("SELECT * FROM ({one}) WHERE EXISTS (SELECT 1 FROM ({other}) WHERE b = 2)"),
        9 | 10 => {
            let rows = stored(rng);
            let link = pick(
                rng,
                &["c.a = p.id", "c.a = p.id", "c.a < p.id", "c.a IN (SELECT id FROM u WHERE b < p.b)"],
            );
            format!("SELECT id, (SELECT count(*) FROM ({rows}) c WHERE {link}) AS a, b FROM ({one}) p")
        }
        11 => {
            let call = match rng.u8(..4) {
                0 => format!("row_number() OVER (ORDER BY b {TIE})"),
                1 => "rank() OVER (ORDER BY b DESC)".into(),
                2 => "sum(b) OVER (ORDER BY id)".into(),
                // No list can hold a value whose collation is unclear.
                _ => "sum(b) OVER (ORDER BY id) + sum(flag) OVER (ORDER BY id)".into(),
            };
            let (rows, filter) = (
                format!("SELECT *, b COLLATE NOCASE IN (1, 2) AS flag FROM ({one})"),
                pick(rng, &["", "WHERE a <= 3", "WHERE id > 4"]),
            );
            format!("SELECT * FROM (SELECT id, {call} AS a, b FROM ({rows})) {filter}")
        }
        12 => format!(
            "WITH RECURSIVE r(id) AS (SELECT ?1 UNION SELECT c.id FROM {table} c JOIN r ON c.a = r.id) \
             SELECT l.id, l.a, l.b FROM r JOIN ({one}) l ON l.id = r.id"
        ),
        13 => {
            let page = first_rows(rng, &one);
            let test = pick(
                rng,
                &["id <> (SELECT id FROM page ORDER BY a, id LIMIT 1)", "a IN (SELECT id FROM page)"],
            );
            format!("WITH page AS ({page}) SELECT * FROM page WHERE {test}")
        }
        14 => format!(
            "SELECT * FROM ({one}) WHERE id <> (SELECT id FROM ({other}) ORDER BY b DESC {TIE} LIMIT 1)"
        ),
        _ => {
            format!("SELECT id * 2 AS id, a, b FROM ({one}) UNION ALL SELECT id * 2 + 1, a, b FROM ({other})")
        }
    }
}

fn stored(rng: &mut Rng) -> String {
    let filter = match rng.u8(..8) {
        0 => format!("WHERE id > {NOW} % {IDS}"),
        1 | 2 => "WHERE a > ?1".into(),
        3 => "WHERE b = ?1".into(),
        _ => String::new(),
    };
    format!("SELECT id, a, b FROM {} {filter}", table(rng))
}

fn first_rows(rng: &mut Rng, rows: &str) -> String {
    let (direction, ties) = (pick(rng, &["", "DESC"]), pick(rng, &[TIE, TIE, ", id"]));
    format!("SELECT * FROM ({rows}) ORDER BY b {direction} {ties} LIMIT {}", rng.u8(1..=3))
}

pub(super) fn write(rng: &mut Rng) -> String {
    let (table, id, a, b) = (table(rng), rng.u8(..IDS), rng.u8(..IDS), rng.u8(..4));
    match rng.u8(..16) {
        0..5 => format!("INSERT OR REPLACE INTO {table} VALUES ({id}, {a}, {b})"),
        5..8 => format!("DELETE FROM {table} WHERE id = {id}"),
        8..10 => format!("UPDATE {table} SET a = {a} WHERE id = {id}"),
        10..12 => format!("UPDATE {table} SET b = {b} WHERE id = {id}"),
        12 => format!("UPDATE {table} SET b = (b + 1) % 4"),
        13 => format!("DELETE FROM {table} WHERE b <= {b}"),
        _ => refill(rng, table),
    }
}

pub(super) fn refill(rng: &mut Rng, table: &str) -> String {
    let rows: Vec<String> =
        (0..IDS).map(|id| format!("({id}, {}, {})", rng.u8(..IDS), rng.u8(..4))).collect();
    format!("INSERT OR IGNORE INTO {table} VALUES {}", rows.join(", "))
}

/// It fails where the schema is so already. A column that has lost its name mostly gets it back soon.
pub(super) fn change_of_schema(rng: &mut Rng) -> String {
    let (table, column) = (table(rng), pick(rng, &["a", "b"]));
    match rng.u8(..12) {
        0 => "ALTER TABLE u RENAME b TO renamed".into(),
        1..4 => format!("CREATE INDEX {table}_by_{column} ON {table} ({column})"),
        4 | 5 => format!("DROP INDEX {table}_by_{column}"),
        _ => "ALTER TABLE u RENAME renamed TO b".into(),
    }
}
