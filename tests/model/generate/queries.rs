//! Random queries on the model's tables.

use super::{COLUMNS, Dice, TABLES, VALUES};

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

impl Dice<'_> {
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
        match self.below(if new.len() > 2 { 9 } else { 11 }) {
            9 => format!("{near} = {}", self.picked(sources)),
            10 => format!("{} = {near}", self.picked(sources)),
            0 => format!("{near} < {far}"),
            1 => format!("{far} = {near} AND {}", self.test(&[new.into()])),
            2..=4 => format!("{far} = {near}"),
            _ => format!("{near} = {far}"),
        }
    }

    /// A subquery that picks one of a column's values. No other that is equal to it would compare differently.
    fn picked(&mut self, outer: &[String]) -> String {
        let (column, table) = (self.pick(&["id", "id", "n", "t"]), self.pick(&["a", "b"]));
        let rows = format!("FROM {table} latest WHERE {}", self.link("latest", outer));
        match self.below(3) {
            0 => format!("(SELECT {}(latest.{column}) {rows})", self.pick(&["min", "max"])),
            _ => format!("(SELECT latest.{column} {rows} ORDER BY latest.r, latest.id LIMIT 1)"),
        }
    }

    fn test(&mut self, sources: &[String]) -> String {
        let (column, operand) = (self.column(sources), self.operand());
        match self.below(24) {
            22 | 23 => format!(
                "{column} {} (SELECT {} FROM {} u WHERE u.id = {operand})",
                self.pick(&["=", "=", "IS"]),
                self.pick(&["u.n", "u.n", "u.t", "u.c", "u.r", "u.n + 1"]),
                self.pick(&["a", "b"])
            ),
            12 => format!("({operand} IS NULL OR {column} = {operand})"),
            13 => format!("({column} = {operand} OR {})", self.test(sources)),
            14 => format!("{operand} IN ({column}, {})", self.column(sources)),
            15 => format!(
                "{column} IN (SELECT value FROM json_each(json_array(hex({operand}) + 0, {}, 'A')))",
                self.pick(&["1", "'1'", "2.5"])
            ),
            16 => format!(
                "{} = {}",
                self.pick(&[
                    "lower(@)",
                    "@ + 1",
                    "CAST(@ AS TEXT)",
                    "@ COLLATE NOCASE",
                    "max(@, 'a')",
                    "typeof(@)"
                ])
                .replace('@', &column),
                self.pick(&["lower(@)", "@", "CAST(@ AS INTEGER)", "@ || ''"]).replace('@', &operand)
            ),
            17 => format!(
                "({column}, {}) {} ({operand}, {})",
                self.column(sources),
                self.pick(&["<", ">=", "="]),
                self.operand()
            ),
            18 => format!("{column} LIKE {operand} || '%'"),
            19 => format!("{operand} BETWEEN {column} AND {}", self.column(sources)),
            20 => format!("{column} {} {}", self.pick(&["=", "<", ">=", "IS"]), self.scalar()),
            21 => format!(
                "{column} {} {}",
                self.pick(&["<", ">"]),
                self.pick(&["unixepoch()", "date('now')", "3 + 0 * julianday('now')"])
            ),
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

    /// A subquery that names nothing outside itself.
    fn scalar(&mut self) -> String {
        let forms = [
            "count(*) FROM #",
            "max(@) FROM #",
            "min(@) FROM #",
            "avg(@ > 1) FROM #",
            "@ FROM # AND u.id = 2",
            "EXISTS (SELECT 1 FROM #)",
            "CAST(count(@) AS TEXT) FROM #",
        ];
        let form = self
            .pick(&forms)
            .replace("max(@)", "max(quote(@) + 0 > 0) + max(length(@))")
            .replace("min(@)", "min(u.r)");
        let table = if form.contains("id = 2") { self.pick(&["a", "b"]) } else { self.pick(&TABLES) };
        let from = format!(
            "{table} u WHERE {}",
            if self.chance(2) { format!("u.n = {}", self.operand()) } else { "1".into() }
        );
        format!("(SELECT {})", form.replace('@', &format!("u.{}", self.pick(&COLUMNS))).replace('#', &from))
    }

    /// A subquery with every table's columns that merges rows. No value in it is a matter of SQLite's choice.
    fn derived(&mut self) -> String {
        let forms = [
            "SELECT n AS id, count(*) AS n, max(t) AS t, 'a' AS c, count(DISTINCT x) AS x, total(r > 1) AS r FROM # GROUP BY @.n",
            "SELECT max(id) AS id, n, min(t) AS t, 'a' AS c, min(n) AS x, 1.0 AS r FROM b GROUP BY n",
            "SELECT count(*) AS id, n, t, 'a' AS c, count(c) AS x, 1.0 AS r FROM # GROUP BY n, t HAVING count(*) < 3",
            "SELECT a.id, count(@.id) AS n, a.t, a.c, a.x, a.r FROM a LEFT JOIN # ON @.n = a.id GROUP BY a.id",
            "SELECT DISTINCT n AS id, n, t, 'A' AS c, NULL AS x, r FROM #",
            "SELECT id, n, t, c, count(*) OVER (PARTITION BY c) AS x, r FROM #",
            "SELECT id, rank() OVER (PARTITION BY n ORDER BY t) AS n, t, c, x, r FROM #",
            "SELECT id, n, t, c, x, r FROM a UNION ALL SELECT id, n, t, c, x, r FROM b WHERE n > 1",
            "SELECT n AS id, n, t, 'a' AS c, 1 AS x, r FROM a ! SELECT n, n, t, 'a', 1, r FROM b",
            "SELECT id, n, t, c, r AS x, r FROM b ORDER BY t DESC, id LIMIT 3",
            "SELECT id, n, t, c, r AS x, r FROM a WHERE n IS NOT $ ORDER BY r, id LIMIT 2",
            "SELECT count(*) AS id, count(n) AS n, count(t) AS t, count(c) AS c, count(x) AS x, total(r > 1) AS r FROM #",
            "SELECT @.id, j.value AS n, t, c, j.key AS x, r FROM #, json_each(json_array(length(t), 2, hex(@.n))) j",
            "SELECT a.id, b.n, a.t, b.c, b.x, a.r FROM a FULL JOIN b ON a.n = b.id",
            "WITH RECURSIVE q AS (SELECT id, n, t, c, x, r FROM b WHERE n = 1 UNION SELECT b.id, b.n, b.t, b.c, b.x, b.r FROM b JOIN q ON b.n = q.id) SELECT * FROM q",
        ];
        let form = self.pick(&forms).replace('!', &self.pick(&["UNION", "INTERSECT", "EXCEPT"]));
        let form = if form.contains('$') { form.replace('$', &self.operand()) } else { form };
        format!(
            "({})",
            form.replace('#', &format!("{} @", self.pick(&["b", "b", "c", "d"]))).replace('@', "z")
        )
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
            if self.chance(5) { self.derived() } else { self.pick(&["a", "b", "c", "d", "v"]) },
            own[0],
            conditions.join(" AND ")
        )
    }

    fn condition(&mut self, sources: &[String]) -> String {
        match self.below(if sources[0].len() > 3 { 1 } else { 11 }) {
            10 => format!("({} OR {})", self.condition(sources), self.condition(sources)),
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
                    self.pick(&["IN", "IN", "NOT IN", "NOT IN"]),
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
        match self.below(16) {
            14 => self.scalar(),
            15 => format!("{} IN {}", self.column(sources), self.subquery("@.n", sources, false)),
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
            "avg(@)",
            "total(@ / 3.0)",
            "count(*) * 1.0 / (SELECT count(*) + 1 FROM d)",
            "sum(count(*)) OVER ()",
        ];
        self.pick(&forms).replace('@', &column)
    }

    /// One block, how many columns it has, and whether it merges rows. With a `width`, it has that many and no window function.
    fn block(&mut self, width: Option<usize>) -> (String, usize, bool) {
        let source = |dice: &mut Self| match dice.chance(4) {
            true => dice.derived(),
            false => {
                dice.pick(&["a", "a", "b", "b", "c", "d", "v", "w", "e", "(SELECT * FROM d WHERE n > 0)"])
            }
        };
        let (mut sources, mut from) = (vec!["t0".to_owned()], format!("{} t0", source(self)));
        for index in 1..[1, 1, 2, 2, 3][self.below(5)] {
            let (name, join) = (
                format!("t{index}"),
                self.pick(&[
                    "JOIN",
                    "JOIN",
                    "JOIN",
                    "JOIN",
                    "LEFT JOIN",
                    "LEFT JOIN",
                    "RIGHT JOIN",
                    "FULL JOIN",
                ]),
            );
            if self.chance(6) {
                let (inner, names) =
                    (self.pick(&["JOIN", "JOIN", "LEFT JOIN", "FULL JOIN"]), [format!("{name}p"), name]);
                let [(left, far), (right, near)] = names.each_ref().map(|name| (source(self), name));
                from += &format!(
                    " {join} ({left} {far} {inner} {right} {near} ON {})",
                    self.link(near, &names[..1])
                );
                let linked = &names[self.below(2)];
                from += &format!(" ON {}", self.link(linked, &sources));
                sources.extend(names);
                continue;
            }
            from += &format!(" {join} {} {name}", source(self));
            from += &if index == 1 && self.chance(4) {
                format!(" USING ({})", self.pick(&COLUMNS))
            } else {
                format!(" ON {}", self.link(&name, &sources))
            };
            sources.push(name);
        }
        let filter = (0..self.below(3)).map(|_| self.condition(&sources) + " AND ").collect::<String>() + "1";
        let (kind, mut tail) = (self.below(if width.is_some() { 6 } else { 8 }), String::new());
        let count = if kind > 5 && self.chance(4) { 0 } else { 1 + self.below(if kind < 5 { 3 } else { 2 }) };
        let mut items: Vec<String> = (0..width.unwrap_or(count)).map(|_| self.item(&sources)).collect();
        if kind == 4 && width.is_none() {
            items.push(format!(
                "{} OVER (PARTITION BY {} ORDER BY {})",
                self.pick(&["rank()", "count(*)"]),
                self.column(&sources),
                self.column(&sources)
            ));
        }
        if kind > 5 {
            items.extend((0..=self.below(2)).map(|_| self.aggregate(&sources)));
            if count > 0 {
                tail = format!(" GROUP BY {}", ["1", "1, 2"][count - 1])
                    + &self.pick(&[
                        "",
                        "",
                        " HAVING count(*) > 1",
                        " HAVING max(length(t0.t)) = 1",
                        " HAVING c1 > 1",
                    ]);
            }
        }
        let list: Vec<String> =
            (1..).zip(&items).map(|(position, item)| format!("{item} AS c{position}")).collect();
        let distinct = if kind == 5 { "DISTINCT" } else { "" };
        (
            format!("SELECT {distinct} {} FROM {from} WHERE {filter}{tail}", list.join(", ")),
            items.len(),
            kind >= 5,
        )
    }

    pub fn query(&mut self) -> Query {
        self.params = 0;
        let more_arms = [0, 0, 0, 0, 0, 0, 1, 1, 2][self.below(9)];
        let width = (more_arms > 0).then(|| 1 + self.below(2));
        let (mut body, width, mut is_loose) = self.block(width);
        for _ in 0..more_arms {
            let (kind, (arm, _, merges)) = (
                self.pick(&["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"]),
                self.block(Some(width)),
            );
            is_loose |= merges || kind != "UNION ALL";
            body += &format!(" {kind} {arm}");
        }
        let (order, mut tail) =
            (self.chance(2).then(|| if self.chance(2) { (1, false) } else { (width, true) }), String::new());
        for position in 1..=order.map_or(0, |(columns, _)| columns) {
            let term = if self.chance(2) { position.to_string() } else { format!("c{position}") };
            tail += &format!(
                "{}{term} {}",
                if position == 1 { " ORDER BY " } else { ", " },
                self.pick(&["", "DESC", "NULLS LAST", "DESC NULLS FIRST"])
            );
        }
        let without_limit = format!("WITH e AS (SELECT * FROM b WHERE x IS NOT 1) {body}{tail}");
        let limit = self.pick(if order.is_some() {
            &["", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " LIMIT 2"]
        } else {
            &["", "", "", " LIMIT 2"]
        });
        let order = order.or((!limit.is_empty()).then_some((0, false)));
        let params =
            (1..=self.params).rfind(|number| without_limit.contains(&format!("?{number}"))).unwrap_or(0);
        Query { sql: format!("{without_limit}{limit}"), params, order, without_limit, is_loose }
    }
}
