//! Each pass alone: the SQL before and after it must give the same rows on data full of NULLs and near-equal values.

use super::PASSES;
use crate::plan::resolve::resolve_within_limits;
use crate::plan::stored_plans::compare_with_stored;
use crate::sqlite::{Catalog, Session};
use crate::syntax::{self, Writer, tokens};

const DATA: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, r REAL, s TEXT COLLATE NOCASE, x);
    CREATE TABLE u (id INTEGER PRIMARY KEY, n INTEGER NOT NULL, s TEXT);
    CREATE TABLE empty (n INTEGER);
    INSERT INTO t VALUES (1, 2, 2, 'a', 1), (2, NULL, 0.5, 'A', 1.0), (3, 2, NULL, 'b', '1'), (4, 1, 1, NULL, NULL), (5, 7, 2, '2', 2);
    INSERT INTO u VALUES (1, 1, 'A'), (2, 2, 'b'), (3, 2, NULL), (4, 9, '2');";

/// The rows are compared in their order for a query that ends in a comment.
fn check(name: &str, accepted: &[&str], refused: &[&str]) {
    let session = Session::in_memory(DATA);
    let (catalog, (_, pass)) =
        (Catalog::load(&session).unwrap(), PASSES.iter().find(|(own, _)| *own == name).unwrap());
    let rewritten = |sql: &str| {
        let parsed = syntax::parse(sql, &tokens::tokenize(sql).unwrap()).unwrap();
        let mut select = pass(&resolve_within_limits(&parsed, &catalog).unwrap().0, &catalog)?;
        select.renumber_repeated_sources();
        Some(Writer::default().statement(&select))
    };
    let mut plans = String::new();
    for sql in accepted {
        let after = rewritten(sql).unwrap_or_else(|| panic!("{name} refuses {sql}"));
        plans += &format!("-- {sql}\n{after};\n\n");
        let [before, after] = [sql, after.as_str()].map(|text| {
            let mut rows: Vec<_> =
                session.rows(text, []).unwrap().iter().map(|row| format!("{row:?}")).collect();
            if !sql.ends_with("-- in order") {
                rows.sort();
            }
            rows
        });
        assert!(before == after && !before.is_empty(), "{name} makes {after:?} of {before:?}: {sql}");
    }
    compare_with_stored(&format!("pass-{name}"), &plans);
    refused.iter().for_each(|sql| assert_eq!(rewritten(sql), None, "{name} accepts {sql}"));
}

#[test]
fn right_joins() {
    check(
        "right_joins",
        &[
            "SELECT * FROM t RIGHT JOIN u ON t.s = u.s",
            "SELECT t.id, v.id FROM t RIGHT JOIN u USING (n) JOIN u v ON v.n = u.id",
        ],
        &[
            "SELECT * FROM t FULL JOIN u ON t.n = u.n",
            "SELECT 1 FROM t RIGHT JOIN json_each(json_array(t.n))",
        ],
    );
}

#[test]
fn unwrap() {
    check(
        "unwrap",
        &[
            "SELECT * FROM (SELECT s, id FROM t) ORDER BY s DESC, id LIMIT 3 -- in order",
            "SELECT * FROM (SELECT * FROM (SELECT n FROM t UNION SELECT n FROM u))",
        ],
        &[
            "SELECT * FROM (SELECT r FROM t UNION ALL SELECT n FROM u)",
            "SELECT * FROM (SELECT id FROM t LIMIT 3) ORDER BY id DESC",
            "SELECT * FROM (SELECT s FROM t GROUP BY n ORDER BY max(id)) ORDER BY s",
            "SELECT s FROM (SELECT s, max(id) FROM t GROUP BY n)",
        ],
    );
}

#[test]
fn drop_order() {
    check(
        "drop_order",
        &[
            "SELECT count(*) FROM t ORDER BY s",
            "SELECT sum(n) FROM (SELECT n FROM t ORDER BY s)",
            "SELECT id FROM (SELECT id FROM t ORDER BY s) ORDER BY id DESC -- in order",
            "SELECT * FROM (SELECT n FROM t ORDER BY s) JOIN u USING (n)",
        ],
        &[
            "SELECT group_concat(id) FROM (SELECT id FROM t ORDER BY s)",
            "SELECT id, count(*) FROM (SELECT id, n FROM t ORDER BY id DESC) GROUP BY n",
            "SELECT sum(n) FROM (SELECT n FROM (SELECT n FROM t ORDER BY s) UNION ALL SELECT n FROM u LIMIT 2)",
            "SELECT s, count(*) FROM t ORDER BY max(id)",
        ],
    );
}

#[test]
fn compounds() {
    check(
        "compounds",
        &[
            "SELECT r FROM t UNION ALL SELECT n FROM u",
            "SELECT n FROM t UNION SELECT s FROM u ORDER BY 1 -- in order",
            "SELECT n FROM t INTERSECT SELECT n FROM u UNION ALL SELECT count(*) FROM empty",
            "SELECT lower(s) FROM t EXCEPT SELECT s COLLATE NOCASE FROM u WHERE n = 1",
            "SELECT DISTINCT n FROM u UNION ALL SELECT max(id) FROM t GROUP BY n",
        ],
        &["SELECT s FROM u UNION ALL SELECT DISTINCT s FROM t"],
    );
}

#[test]
fn having() {
    check(
        "having",
        &[
            "SELECT n, count(*) FROM t GROUP BY n HAVING n % 2 = 0 AND count(*) > 0",
            "SELECT count(*) FROM t GROUP BY s HAVING s IN ('A', 'b')",
            "SELECT count(*) FROM t GROUP BY x HAVING x = 1",
        ],
        &[
            "SELECT count(*) FROM t GROUP BY s HAVING s GLOB 'a'",
            "SELECT count(*) FROM t GROUP BY x HAVING typeof(x) = 'real'",
            "SELECT count(*) FROM t GROUP BY +x HAVING +x = CAST(1 AS TEXT)",
            "SELECT count(*) FROM t HAVING 0",
        ],
    );
}

#[test]
fn split_groups() {
    check(
        "split_groups",
        &[
            "SELECT n, s, max(id), sum(count(*)) OVER (ORDER BY n) FROM t GROUP BY n ORDER BY 1 DESC -- in order",
            "SELECT DISTINCT count(*) FROM t GROUP BY s HAVING min(id) < 5",
            "SELECT count(*), rank() OVER (ORDER BY n) FROM empty",
        ],
        &[
            "SELECT DISTINCT json_group_array(n) FROM t GROUP BY s",
            "SELECT DISTINCT max(s COLLATE BINARY) FROM t GROUP BY n",
        ],
    );
}

#[test]
fn inherit_order() {
    check(
        "inherit_order",
        &[
            "SELECT n FROM (SELECT n FROM t ORDER BY s DESC, id) WHERE n > 0 LIMIT 3 -- in order",
            "SELECT s FROM (SELECT s FROM u ORDER BY 1 COLLATE NOCASE DESC LIMIT 3) -- in order",
            "SELECT id, row_number() OVER (PARTITION BY n ORDER BY id DESC) FROM t -- in order",
            "SELECT group_concat(id) FROM (SELECT id, rank() OVER (ORDER BY id DESC) FROM t)",
            "SELECT * FROM (SELECT * FROM (SELECT id FROM t ORDER BY s DESC, id LIMIT 2) UNION ALL SELECT * FROM (SELECT id FROM u ORDER BY id DESC)) -- in order",
        ],
        &[
            "SELECT DISTINCT n FROM (SELECT n FROM t ORDER BY s)",
            "SELECT * FROM u LEFT JOIN (SELECT n FROM t ORDER BY s LIMIT 2) USING (n)",
        ],
    );
}

#[test]
fn totals() {
    check(
        "totals",
        &[
            "SELECT id, most, all_rows FROM t JOIN (SELECT max(n) AS most, count(*) AS all_rows FROM u) ON n < most",
            "SELECT n, 1.0 * count(*) / all_rows FROM t, (SELECT count(*) + 1 AS all_rows FROM empty) GROUP BY n",
        ],
        &[
            "SELECT count(*), all_rows FROM empty, (SELECT count(*) AS all_rows FROM t)",
            "SELECT id FROM t, (SELECT min(s) AS least FROM u) WHERE least = s",
            "SELECT id, name FROM t, (SELECT s AS name, max(n) FROM u)",
            "SELECT id FROM t LEFT JOIN (SELECT max(n) AS most FROM u) ON n = most",
        ],
    );
}

#[test]
fn membership() {
    check(
        "membership",
        &[
            "SELECT id, n IN (SELECT n FROM u), n NOT IN (SELECT n FROM empty) FROM t",
            "SELECT id, n NOT IN (SELECT n FROM t) FROM u",
            "SELECT count(*), (SELECT u.n IN (SELECT n FROM u v) FROM t) FROM u WHERE 0",
            "SELECT id FROM u WHERE n NOT IN (SELECT id FROM t WHERE t.s = u.s)",
        ],
        &[
            "SELECT id FROM t WHERE n IN (SELECT n FROM u)",
            "SELECT id FROM u WHERE n NOT IN (SELECT n FROM t WHERE t.s = u.s)",
        ],
    );
}

#[test]
fn first_rows() {
    let ranked = |call: &str, test: &str| {
        format!("SELECT id, place FROM (SELECT id, {call} AS place FROM t WHERE id > 0) WHERE {test}")
    };
    let accepted = [
        ranked("rank() OVER (ORDER BY n DESC)", "place <= 2"),
        ranked("dense_rank() OVER (ORDER BY s, n NULLS LAST)", "3 > place"),
        ranked("row_number() OVER (ORDER BY x COLLATE NOCASE, id)", "place BETWEEN 2 AND 3"),
        ranked("rank() OVER (ORDER BY n)", "place < '2'"),
    ];
    let refused = [
        ranked("rank() OVER (ORDER BY n)", "place >= 2"),
        ranked("rank() OVER (PARTITION BY s ORDER BY n)", "place = 1"),
        ranked("count(*) OVER () AS n, rank() OVER (ORDER BY n)", "place = 1"),
    ];
    check("first_rows", &accepted.each_ref().map(String::as_str), &refused.each_ref().map(String::as_str));
}

#[test]
fn json_arrays() {
    let nested =
        "json_object('n', n, 's', s, 'all', (SELECT json_group_array(id) FROM t u WHERE u.id = p.id))";
    let accepted = [
        format!("SELECT json_group_array({nested}) FROM (SELECT * FROM t ORDER BY id DESC) p"),
        format!("SELECT json_array((SELECT json_group_array({nested} ORDER BY n, id) FROM t p WHERE id > 2))"),
        "SELECT 1, (SELECT coalesce(json_group_array(json_array(s) ORDER BY id), json_array()) FROM t WHERE id < 0)".into(),
    ];
    let refused = [
        "SELECT json_group_array(json_array(s)) FROM t",
        "SELECT json_group_array(s ORDER BY id) FROM t",
        "SELECT json_group_array(json_array(s) ORDER BY id), count(*) FROM t",
        "SELECT json_group_array(json_array(s) ORDER BY id) FROM t GROUP BY n",
        "SELECT json_group_array(json_array(j)) FROM (SELECT json_array(s) AS j FROM t ORDER BY id)",
    ];
    check("json_arrays", &accepted.each_ref().map(String::as_str), &refused);
}

#[test]
fn left_joins() {
    check(
        "left_joins",
        &[
            "SELECT t.id, u.id FROM t LEFT JOIN u ON u.n = t.n WHERE u.id > 1",
            "SELECT t.id, m FROM t LEFT JOIN (SELECT iif(a.r > 1, u.id, NULL) AS m FROM t a LEFT JOIN u USING (n)) ON m = t.id",
        ],
        &[
            "SELECT t.id FROM t LEFT JOIN u ON u.n = t.n WHERE u.id IS NULL",
            "SELECT t.id FROM t LEFT JOIN u ON u.n = t.n WHERE coalesce(u.id, 0) < 2",
            "SELECT t.id FROM t LEFT JOIN u ON u.n = t.n LEFT JOIN u v ON v.id = u.id",
            "SELECT * FROM (SELECT u.id FROM t LEFT JOIN u USING (n) LIMIT 3) WHERE id > 0",
        ],
    );
}

#[test]
fn ties() {
    check(
        "ties",
        &[
            "SELECT n FROM (SELECT id, n FROM t ORDER BY n DESC LIMIT 2)",
            "SELECT count(*) FROM (SELECT * FROM t JOIN u ON u.id = t.n LIMIT 2)",
            "SELECT k FROM (SELECT n, count(*) AS k FROM t GROUP BY n ORDER BY k LIMIT 2)",
        ],
        &[
            "SELECT id FROM t ORDER BY n LIMIT 2",
            "SELECT * FROM (SELECT s FROM t ORDER BY n, id LIMIT 2)",
            "SELECT * FROM u WHERE n IN (SELECT n FROM t ORDER BY n LIMIT 2)",
            "SELECT * FROM u WHERE id IN (SELECT id FROM t WHERE t.n = u.n ORDER BY s LIMIT 1)",
        ],
    );
}
