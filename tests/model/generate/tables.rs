//! Random schemas with their first rows, and writes to them.

use super::{COLUMNS, Dice, TABLES, VALUES};

impl Dice<'_> {
    pub fn schema(&mut self) -> String {
        let rest = "t TEXT, c TEXT COLLATE NOCASE, x, r REAL";
        let action = self.pick(&[
            "",
            "",
            "REFERENCES a ON DELETE CASCADE ON UPDATE CASCADE",
            "REFERENCES b ON DELETE SET NULL",
        ]);
        let key = self.pick(&[
            "id TEXT COLLATE NOCASE, n INTEGER NOT NULL DEFAULT 1",
            "id, n INTEGER",
            "id REAL, n NUMERIC",
        ]);
        let (primary, loose) = (
            self.pick(&["id", "n, id"]),
            self.pick(&["id", "id TEXT PRIMARY KEY", "id TEXT COLLATE RTRIM NOT NULL UNIQUE"]),
        );
        let mut schema = format!(
            "CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER, {rest}, g AS (n * 2));
             CREATE TABLE b (id INTEGER PRIMARY KEY, n INTEGER {action}, {rest});
             CREATE TABLE c ({key}, {rest}, PRIMARY KEY ({primary})) WITHOUT ROWID;
             CREATE TABLE d ({loose}, n INTEGER, {rest});
             CREATE VIEW v AS SELECT id, n + 1 AS n, t, c, x, r FROM a WHERE t IS NOT 'b';
             CREATE VIEW w (id, n, t, c, x, r) AS SELECT v.id, b.n, v.t, b.c, b.x, v.r FROM v LEFT JOIN b ON b.id = v.x;\n"
        );
        for index in 0..self.below(5) {
            let (unique, table) = (self.pick(&["", "UNIQUE"]), self.pick(&TABLES));
            let terms = self.pick(&[
                "(n)",
                "(n, t)",
                "(c)",
                "(t COLLATE NOCASE, x DESC)",
                "(lower(t))",
                "(x) WHERE n > 1",
                "(r)",
            ]);
            schema += &format!("CREATE {unique} INDEX i{index} ON {table} {terms};\n");
        }
        schema += &self.pick(&[
            "",
            "CREATE UNIQUE INDEX doubled ON a (g, t);",
            "CREATE TRIGGER echo AFTER UPDATE OF t ON a BEGIN UPDATE d SET x = new.t WHERE n = new.n; END;",
            "CREATE TRIGGER stop AFTER INSERT ON b WHEN new.x = 2 BEGIN SELECT RAISE(IGNORE); END;",
            "CREATE TRIGGER touch AFTER UPDATE OF n ON d BEGIN UPDATE d SET r = 1 WHERE rowid = new.rowid; END;",
        ]);
        for table in TABLES {
            for id in 1..=self.below(14) {
                let values = [id.to_string(), if table == "b" { "NULL".into() } else { self.pick(&VALUES) }]
                    .into_iter()
                    .chain((0..4).map(|_| self.pick(&VALUES)));
                schema += &format!(
                    "INSERT OR IGNORE INTO {table} VALUES ({});\n",
                    values.collect::<Vec<_>>().join(", ")
                );
            }
        }
        schema
    }

    pub fn transaction(&mut self) -> Vec<String> {
        let mut statements: Vec<String> =
            (0..[1, 1, 2, 4][self.below(4)]).map(|_| self.statement()).collect();
        if self.chance(10) {
            statements.extend(["SAVEPOINT s;".into(), self.statement(), "ROLLBACK TO s; RELEASE s;".into()]);
        }
        statements
    }

    fn statement(&mut self) -> String {
        let (table, conflict) =
            (self.pick(&TABLES), self.pick(&["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"]));
        let which = if self.chance(4) {
            format!("{} = {}", self.pick(&COLUMNS), self.pick(&VALUES))
        } else {
            format!("id = {}", self.below(10))
        };
        match self.below(12) {
            0..=4 => {
                let id = if self.chance(3) { self.pick(&VALUES) } else { self.below(16).to_string() };
                let upsert = self.pick(&["", "", "", "ON CONFLICT DO UPDATE SET x = excluded.x"]);
                format!(
                    "INSERT {conflict} INTO {table} VALUES ({id}, {}) {upsert};",
                    [(); 5].map(|()| self.pick(&VALUES)).join(", ")
                )
            }
            5..=8 => format!(
                "UPDATE {conflict} {table} SET {} = {} WHERE {which};",
                self.pick(&COLUMNS),
                self.pick(&VALUES)
            ),
            9 => format!(
                "UPDATE {conflict} {table} SET {};",
                self.pick(&[
                    "n = n + 1",
                    "n = 4 - n",
                    "x = t, t = x",
                    "c = upper(c)",
                    "r = r",
                    "n = 9223372036854775807 WHERE id < 3"
                ])
            ),
            _ => format!("DELETE FROM {table} WHERE {which};"),
        }
    }
}
