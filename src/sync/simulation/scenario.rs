//! The application: small tables with few values, so that writes collide.

use fastrand::Rng;
use serde_json::{Value as Json, json};

/// Each write notes in `log` that it has run, and a trigger notes the order.
pub(super) const SCHEMA: &str = "
    CREATE TABLE members (team INTEGER, user TEXT, PRIMARY KEY (team, user)) WITHOUT ROWID;
    CREATE TABLE items (id INTEGER PRIMARY KEY, team INTEGER NOT NULL, place INTEGER UNIQUE, count INTEGER NOT NULL DEFAULT 0 CHECK (count < 4), secret TEXT DEFAULT 'hush');
    CREATE TABLE people (name TEXT COLLATE NOCASE PRIMARY KEY, mood INTEGER NOT NULL, phone INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE log (user TEXT, serial INTEGER, runs INTEGER NOT NULL, PRIMARY KEY (user, serial));
    CREATE TRIGGER in_order BEFORE INSERT ON log WHEN EXISTS (SELECT 1 FROM log WHERE user = new.user AND serial > new.serial)
        BEGIN SELECT RAISE(ABORT, 'overtaken'); END;
    CREATE TRIGGER too_glad AFTER UPDATE ON people WHEN new.mood = 9 BEGIN SELECT RAISE(ROLLBACK, 'too glad'); END;
    INSERT INTO members VALUES (0, 'u0'), (0, 'u1'), (1, 'u1'), (1, 'u2');
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 11) INSERT INTO items (id, team, place) SELECT i, i % 3, i FROM n;
    INSERT INTO people VALUES ('u0', 0, 10), ('u1', 0, 11)";

/// They are taken in turn. The first and the third have the devices make `people` anew.
pub(super) const MIGRATIONS: [&str; 4] = [
    "ALTER TABLE people ADD COLUMN extra DEFAULT 5",
    "CREATE INDEX by_team ON items (team)",
    "ALTER TABLE people DROP COLUMN extra",
    "DROP INDEX by_team",
];

/// Written apart from the product's own account of them. `people` may have the column `extra`.
pub(super) const DEVICE_TABLES: &str = "
    CREATE TABLE items (id INTEGER PRIMARY KEY, team INTEGER NOT NULL, place INTEGER UNIQUE, count INTEGER NOT NULL DEFAULT 0 CHECK (count < 4));
    CREATE TABLE people (name TEXT COLLATE NOCASE PRIMARY KEY, mood INTEGER NOT NULL, phone INTEGER DEFAULT 0, extra DEFAULT 5);
    CREATE TABLE log (user TEXT, serial INTEGER, runs INTEGER NOT NULL, PRIMARY KEY (user, serial))";

/// Each shape's name, table and SQL.
pub(super) const SHAPES: [(&str, &str, &str); 5] = [
    ("log", "log", "SELECT * FROM log WHERE user = :jwt_sub"),
    (
        "mine",
        "items",
        "SELECT id, team, place, count FROM items WHERE team IN (SELECT team FROM members WHERE user = :jwt_sub)",
    ),
    (
        "near",
        "items",
        "SELECT i.count, i.place, i.id, i.team FROM items i JOIN members m ON m.team <= i.team WHERE i.id % 2 = :odd",
    ),
    ("moods", "people", "SELECT name, mood FROM people"),
    ("me", "people", "SELECT * FROM people WHERE name = :jwt_sub"),
];

/// What a device may follow, as a place in `SHAPES` and a parameter.
pub(super) const FOLLOWS: [(usize, Option<i64>); 6] =
    [(0, None), (1, None), (2, Some(0)), (2, Some(1)), (3, None), (4, None)];

pub(super) const LOGGED: &str =
    "INSERT INTO log VALUES (:jwt_sub, :serial, 1) ON CONFLICT DO UPDATE SET runs = runs + 1";

/// Each write's name and SQL. All but the last are local.
pub(super) const WRITES: [(&str, &str); 9] = [
    ("add", "INSERT INTO items (id, team, place) VALUES (:a, :b % 3, :b)"),
    ("replace", "REPLACE INTO items (id, team, place) VALUES (:a, :a % 3, :b)"),
    ("count", "UPDATE items SET count = count + 1 WHERE id BETWEEN :a AND :a + :b % 3"),
    ("displace", "UPDATE OR REPLACE items SET place = :b WHERE id = :a"),
    ("renumber", "UPDATE OR REPLACE items SET id = :b WHERE id = :a"),
    ("delete", "DELETE FROM items WHERE id IN (:a, :b)"),
    (
        "swap",
        "UPDATE items SET place = -1 - place WHERE place IN (:a, :b); UPDATE items SET place = :a + :b + 1 + place WHERE place < 0",
    ),
    (
        "mood",
        "INSERT INTO people (name, mood) VALUES (iif(:a % 2, upper(:jwt_sub), :jwt_sub), :b) ON CONFLICT DO UPDATE SET name = excluded.name, mood = :b",
    ),
    ("reveal", "UPDATE items SET secret = :a, count = 0 WHERE team = :b % 3"),
];

pub(super) fn config() -> String {
    let shapes = SHAPES.map(|(name, _, sql)| format!("shapes.{name} = \"{sql}\"\n"));
    let write = |(name, sql): (&str, &str)| {
        let require = "[{ sql = 'SELECT EXISTS (SELECT 1 FROM members WHERE user = :jwt_sub)' }]";
        format!(
            "writes.{name} = {{ sql = \"{LOGGED}; {sql}\", local = {}, require = {require} }}\n",
            name != "reveal"
        )
    };
    shapes.concat() + &WRITES.map(write).concat()
}

pub(super) fn write(rng: &mut Rng, serial: i64) -> (&'static str, Json) {
    (WRITES[rng.usize(..WRITES.len())].0, json!({ "serial": serial, "a": rng.u8(..16), "b": rng.u8(..16) }))
}

/// What other programs do to the server's database.
pub(super) fn server_write(rng: &mut Rng) -> String {
    let (a, b) = (rng.u8(..16), rng.u8(..16));
    match rng.u8(..8) {
        0 => format!("DELETE FROM members WHERE team = {a} % 3 AND user = 'u' || ({b} % 3)"),
        1 | 2 => format!("REPLACE INTO members VALUES ({a} % 3, 'u' || ({b} % 3))"),
        3 => format!("UPDATE people SET phone = {b}, mood = {a} % 5 WHERE name = 'u' || ({a} % 3)"),
        4 => format!("UPDATE items SET team = ({a} + id) % 3, count = 0 WHERE id > {b}"),
        5 => "UPDATE items SET place = -1 - place; UPDATE items SET place = (0 - place) % 16".into(),
        _ => WRITES[rng.usize(1..7)].1.replace(":a", &a.to_string()).replace(":b", &b.to_string()),
    }
}
