use super::*;
use crate::sqlite::Session;

/// Such as `Integer Text -> Number?`: the parameters, then the columns.
fn signature(sql: &str) -> String {
    let session = Session::in_memory(
        "CREATE TABLE sales (id INTEGER PRIMARY KEY, shop TEXT NOT NULL, amount REAL, paid BOOLEAN NOT NULL, note);
         CREATE VIEW totals AS SELECT shop, sum(amount) AS sum, count(*) AS n FROM sales GROUP BY shop",
    );
    session.prepare(sql).unwrap();
    let Signature { params, columns } = Signature::of(sql, &[], &Catalog::load(&session).unwrap());
    let columns =
        columns.iter().map(|typed| format!("{:?}{}", typed.class, if typed.may_be_null { "?" } else { "" }));
    params
        .iter()
        .map(|class| format!("{class:?}"))
        .chain(["->".into()])
        .chain(columns)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn types_follow_from_the_expressions() {
    for (sql, expected) in [
        ("SELECT * FROM sales", "-> Integer Text Number? Boolean Any?"),
        (
            "SELECT coalesce(sum(amount), 0), 100.0 * sum(amount) / 7, max(id), count(*), shop FROM sales",
            "-> Number Number? Integer? Integer Text?",
        ),
        (
            "SELECT max(id), sum(paid), sum(note) FROM sales GROUP BY shop HAVING count(*) > ? LIMIT ?",
            "Integer Integer -> Integer Integer Number?",
        ),
        (
            "SELECT t.n, upper(s.shop) || '!' FROM sales s LEFT JOIN totals t USING (shop) WHERE ? < t.sum",
            "Number -> Integer? Text",
        ),
        (
            "SELECT CASE WHEN paid THEN 1 END, iif(paid, 1, 0.5), (SELECT count(*) FROM sales), (SELECT id FROM sales) FROM sales",
            "-> Integer? Number Integer Integer?",
        ),
        ("SELECT 1, NULL, 'a' UNION SELECT 2.5, x'00', 1", "-> Number Blob? Any"),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT i FROM n",
            "Integer -> Integer",
        ),
        (
            "SELECT amount * ?, id + ?, CAST(? AS BLOB) FROM sales WHERE id IN (?, ?) AND amount BETWEEN ? AND ? AND (shop, paid) = (?, ?)",
            "Number Integer Blob Integer Integer Number Number Text Boolean -> Number? Integer? Blob?",
        ),
        ("SELECT 1 FROM sales WHERE ?1 IS NULL OR id = coalesce(?1, ?2)", "Integer Integer -> Integer"),
        (
            "INSERT INTO sales (amount, shop, paid) VALUES (?, ?, 1), (?, 'a', ?) RETURNING id * 2, amount;",
            "Number Text Number Boolean -> Integer Number?",
        ),
        (
            "INSERT OR IGNORE INTO sales VALUES (?, ?, ?, 0, 0) ON CONFLICT (id) DO UPDATE SET amount = excluded.amount + ?, paid = ? WHERE id > ?",
            "Integer Text Number Number Boolean Integer -> Integer",
        ),
        (
            "UPDATE sales SET amount = ?, paid = ? FROM totals WHERE n = ? RETURNING id",
            "Number Boolean Integer -> Integer",
        ),
        (
            "WITH old AS (SELECT id FROM sales WHERE amount < ?) DELETE FROM sales WHERE id IN old OR paid = ?",
            "Number Boolean -> Integer",
        ),
        ("CREATE TABLE other (a)", "->"),
    ] {
        assert_eq!(signature(sql), expected, "{sql}");
    }
}
