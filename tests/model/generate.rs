//! Small, nasty data: few distinct values, with NULLs, collations and mixed types among them.

use livelite::Value;

pub const TABLES: [&str; 4] = ["a", "b", "c", "d"];
/// Every table has these columns, and an `id` of one kind or another.
const COLUMNS: [&str; 6] = ["id", "n", "t", "c", "x", "r"];
const VALUES: [&str; 20] = [
    "1", "2", "3", "1", "2", "4", "0", "NULL", "NULL", "'1'", "'01'", "1.0", "2.5", "-1", "'a'", "'A'",
    "'b'", "'a '", "x'61'", "5",
];

pub struct Dice<'a> {
    bytes: std::slice::Iter<'a, u8>,
    params: usize,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub sql: String,
    pub params: usize,
    /// How many leading columns it sorts by, and whether those settle all ties.
    pub order: Option<(usize, bool)>,
    pub without_limit: String,
    /// Whether SQLite may show any one of several values that compare equal.
    pub is_loose: bool,
}

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.iter(), params: 0 }
    }

    pub fn is_spent(&self) -> bool {
        self.bytes.len() == 0
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.bytes.next().map_or(0, |&byte| usize::from(byte) % end)
    }

    pub fn chance(&mut self, one_in: usize) -> bool {
        self.below(one_in) == one_in - 1
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.below(choices.len())].into()
    }

    pub fn params(&mut self, count: usize) -> Vec<Value> {
        let all: [Value; 11] = [
            1.into(),
            2.into(),
            3.into(),
            1.into(),
            2.into(),
            Value::Null,
            "1".into(),
            "01".into(),
            1.0.into(),
            "a".into(),
            "A".into(),
        ];
        (0..count).map(|_| all[self.below(all.len())].clone()).collect()
    }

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

    fn column(&mut self, sources: &[String]) -> String {
        format!("{}.{}", sources[self.below(sources.len())], self.pick(&COLUMNS))
    }

    fn operand(&mut self) -> String {
        if self.chance(2) {
            return self.pick(&VALUES);
        }
        self.params += 1;
        format!("?{}", self.params)
    }

    fn link(&mut self, new: &str, sources: &[String]) -> String {
        let (near, far) =
            (format!("{new}.{}", self.pick(&["id", "id", "n", "n", "t", "c", "x"])), self.column(sources));
        match self.below(9) {
            0 => format!("{near} < {far}"),
            1 => format!("{far} = {near} AND {}", self.test(&[new.into()])),
            2..=4 => format!("{far} = {near}"),
            _ => format!("{near} = {far}"),
        }
    }

    fn test(&mut self, sources: &[String]) -> String {
        let (column, operand) = (self.column(sources), self.operand());
        match self.below(12) {
            0 => format!("{column} IS {operand}"),
            1 => format!("{column} IN ({operand}, {})", self.operand()),
            2 => format!("{column} BETWEEN {operand} AND {}", self.operand()),
            3..=5 => format!("{column} {} {operand}", self.pick(&["<", "<=", ">", ">=", "<>"])),
            6 => format!("{operand} {} {column}", self.pick(&["=", "<", ">="])),
            7 => format!("({column} = {operand} OR {} IS NULL)", self.column(sources)),
            8 => format!("CASE WHEN {column} > 1 AND {column} = {operand} THEN 0 ELSE 1 END"),
            _ => format!("{column} = {operand}"),
        }
    }

    fn subquery(&mut self, item: &str, outer: &[String], correlated: bool) -> String {
        let own = [format!("{}s", outer[0])];
        let mut conditions = vec![if correlated { self.link(&own[0], outer) } else { "1".into() }];
        if self.chance(2) {
            conditions.push(self.condition(&own));
        }
        format!(
            "(SELECT {} FROM {} {} WHERE {})",
            item.replace('@', &own[0]),
            self.pick(&["a", "b", "c", "d", "v"]),
            own[0],
            conditions.join(" AND ")
        )
    }

    fn condition(&mut self, sources: &[String]) -> String {
        match self.below(if sources[0].len() > 3 { 1 } else { 10 }) {
            7 => format!(
                "{} {}",
                self.pick(&["EXISTS", "EXISTS", "NOT EXISTS"]),
                self.subquery("1", sources, true)
            ),
            8 => {
                let item = format!("@.{}", self.pick(&COLUMNS));
                format!(
                    "{} {} {}",
                    self.column(sources),
                    self.pick(&["IN", "IN", "IN", "NOT IN"]),
                    self.subquery(&item, sources, false)
                )
            }
            9 => format!(
                "({} OR {} IN {})",
                self.test(sources),
                self.column(sources),
                self.subquery("@.n", sources, false)
            ),
            _ => self.test(sources),
        }
    }

    fn item(&mut self, sources: &[String]) -> String {
        match self.below(14) {
            0 => format!("{} + 1", self.column(sources)),
            1 => format!("upper({})", self.column(sources)),
            2 => format!("{} COLLATE NOCASE", self.column(sources)),
            3 => self.subquery("count(*)", sources, true),
            4 => self.subquery("json_array_length(json_group_array(hex(@.n))) || total(@.r)", sources, true),
            5..=7 => format!("{}.id", sources[self.below(sources.len())]),
            _ => self.column(sources),
        }
    }

    fn aggregate(&mut self, sources: &[String]) -> String {
        let column = self.column(sources);
        let forms = [
            "count(*)",
            "count(*)",
            "count(@)",
            "sum(@)",
            "sum(@)",
            "min(@)",
            "max(@)",
            "count(DISTINCT @)",
            "count(*) FILTER (WHERE @ > 1)",
            "coalesce(sum(@), 0) / 2 + count(*)",
            "total(length(@))",
        ];
        self.pick(&forms).replace('@', &column)
    }

    pub fn query(&mut self) -> Query {
        self.params = 0;
        let source = |dice: &mut Self| {
            dice.pick(&["a", "a", "b", "b", "c", "d", "v", "w", "e", "(SELECT * FROM d WHERE n > 0)"])
        };
        let (mut sources, mut from) = (vec!["t0".to_owned()], format!("{} t0", source(self)));
        for index in 1..[1, 1, 2, 2, 3][self.below(5)] {
            let (name, join) = (format!("t{index}"), self.pick(&["JOIN", "JOIN", "LEFT JOIN"]));
            from += &format!(" {join} {} {name}", source(self));
            from += &if index == 1 && self.chance(4) {
                format!(" USING ({})", self.pick(&COLUMNS))
            } else {
                format!(" ON {}", self.link(&name, &sources))
            };
            sources.push(name);
        }
        let filter = (0..self.below(3)).map(|_| self.condition(&sources) + " AND ").collect::<String>() + "1";
        let (kind, mut tail) = (self.below(8), String::new());
        let count = if kind > 5 && self.chance(4) { 0 } else { 1 + self.below(if kind < 5 { 3 } else { 2 }) };
        let mut items: Vec<String> = (0..count).map(|_| self.item(&sources)).collect();
        if kind > 5 {
            items.extend((0..=self.below(2)).map(|_| self.aggregate(&sources)));
            if count > 0 {
                tail = format!(" GROUP BY {}", ["1", "1, 2"][count - 1])
                    + &self.pick(&["", "", " HAVING count(*) > 1", " HAVING max(length(t0.t)) = 1"]);
            }
        }
        let order = self.chance(2).then(|| if self.chance(2) { (1, false) } else { (items.len(), true) });
        for position in 1..=order.map_or(0, |(columns, _)| columns) {
            let term = if self.chance(2) { position.to_string() } else { format!("c{position}") };
            tail += &format!(
                "{}{term} {}",
                if position == 1 { " ORDER BY " } else { ", " },
                self.pick(&["", "DESC", "NULLS LAST", "DESC NULLS FIRST"])
            );
        }
        let list: Vec<String> =
            (1..).zip(&items).map(|(position, item)| format!("{item} AS c{position}")).collect();
        let distinct = if kind == 5 { "DISTINCT" } else { "" };
        let without_limit = format!(
            "WITH e AS (SELECT * FROM b WHERE x IS NOT 1) SELECT {distinct} {} FROM {from} WHERE {filter}{tail}",
            list.join(", ")
        );
        let limit = if order.is_some() {
            self.pick(&["", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " LIMIT 2"])
        } else {
            String::new()
        };
        Query {
            sql: format!("{without_limit}{limit}"),
            params: self.params,
            order,
            without_limit,
            is_loose: kind >= 5,
        }
    }
}
