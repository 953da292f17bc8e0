//! SQLite is the judge: a tree that is written out again has to compile to the same program.

use super::*;
use crate::sqlite::{Program, Session};
use crate::syntax::keywords::UNRESERVED;
use crate::syntax::{Writer, tokens};

/// Returns whether SQLite takes the statement at all.
fn round_trip(session: &Session, sql: &str) -> bool {
    let Ok(program) = Program::of(session, sql) else { return false };
    let tree = parse(sql, &tokens::tokenize(sql).expect(sql)).unwrap_or_else(|why| panic!("{why:?}: {sql}"));
    let written = Writer::default().statement(&tree);
    assert!(Program::of(session, &written).is_ok_and(|ours| ours.is_same_as(&program)), "{sql}\n{written}");
    true
}

#[test]
fn every_clause_is_read_as_sqlite_reads_it() {
    let session = Session::in_memory(
        "CREATE TABLE t (a, b, c); CREATE INDEX i ON t (a); CREATE TABLE u (a, d); CREATE TABLE one (x)",
    );
    for sql in [
        "SELECT ALL *, t.*, main.t.a x, 't'.b AS 'y', \"none\", true, 0x1F, 1_0, .5e-1, x'00', current_date FROM t;",
        "SELECT DISTINCT ?, :a, @b, ?9, $c, ? FROM t INDEXED BY i, u NOT INDEXED WHERE t.a > 0 LIMIT 1, 2",
        "VALUES (1, 2), (3, 4) UNION SELECT 1, 2 UNION ALL VALUES (5, 6) EXCEPT SELECT a, d FROM u ORDER BY 1",
        "WITH RECURSIVE n(i) AS NOT MATERIALIZED (SELECT 1 UNION SELECT i + 1 FROM n), m AS MATERIALIZED (SELECT 2) \
         SELECT * FROM n, m INTERSECT SELECT 1, 2 LIMIT 3 OFFSET 4",
        "SELECT b FROM (t NATURAL LEFT OUTER JOIN u) CROSS JOIN (one o FULL JOIN one USING (x)) ON 1 RIGHT JOIN (u) v",
        "SELECT a IN (), a NOT IN (), a IN one, a NOT IN ((SELECT x FROM one)), (a, b) IN (VALUES (1, 2)) FROM t",
        "SELECT CAST(a AS UNSIGNED BIG INT), CAST(b AS DECIMAL(10, -2)), CAST(c AS), CASE a WHEN 1 THEN 2 END FROM t",
        "SELECT count(*) FILTER (WHERE a), group_concat(DISTINCT b ORDER BY c DESC NULLS FIRST) FROM t \
         GROUP BY a, b HAVING max(ALL c) ORDER BY 1 COLLATE nocase ASC NULLS LAST",
        "SELECT sum(a) OVER w, sum(a) OVER (v ROWS 1 PRECEDING), sum(a) OVER (PARTITION BY b GROUPS BETWEEN \
         CURRENT ROW AND UNBOUNDED FOLLOWING EXCLUDE TIES) FROM t WINDOW v AS (ORDER BY c), w AS (v RANGE CURRENT ROW)",
        "SELECT value FROM t, json_each(a, '$.b') WHERE NOT EXISTS (WITH w AS (SELECT 1) SELECT * FROM w)",
    ] {
        assert!(round_trip(&session, sql), "{sql}");
    }
}

#[test]
fn every_pair_of_operators_binds_as_in_sqlite() {
    let session = Session::in_memory("CREATE TABLE t (a, b, c, d)");
    let binary = "OR,AND,=,<>,IS,IS NOT,IS DISTINCT FROM,<,>=,&,<<,+,-,*,%,||,->,->>,LIKE,NOT GLOB,LIKE d ESCAPE,\
                  BETWEEN d AND,NOT BETWEEN d < 1 AND,ISNULL +,NOT NULL *,IN (d) ||,COLLATE nocase =";
    let binary: Vec<&str> = binary.split(',').collect();
    for (first, second) in binary.iter().flat_map(|first| binary.iter().map(move |second| (first, second))) {
        for (lead, middle) in [("", ""), ("NOT", "-"), ("~", "NOT")] {
            let sql = format!("SELECT {lead} a {first} {middle} b {second} c FROM t");
            assert!(round_trip(&session, &sql), "{sql}");
        }
    }
}

#[test]
fn every_keyword_is_a_name_wherever_sqlite_lets_it_be() {
    let mut taken = 0;
    for word in JOIN_WORDS.split_ascii_whitespace().chain(UNRESERVED.split_ascii_whitespace()) {
        let session =
            Session::in_memory(&format!("CREATE TABLE `{word}` (`{word}`, a); CREATE TABLE t (`{word}`, b)"));
        for sql in [
            "SELECT @ FROM @ LEFT JOIN (SELECT 1) ON @ ORDER BY @ DESC",
            "SELECT @.@, @.* FROM t NATURAL JOIN @ GROUP BY @ ORDER BY @.@ NULLS LAST",
            "SELECT b @ FROM t",
            "SELECT count(*) @ FROM t @",
            "SELECT count(*) @, (b) @ FROM t AS @ LEFT JOIN (SELECT 1) ON 1",
            "SELECT CASE @ WHEN @ THEN @ ELSE @ END AS @, 1 + @ LIKE @, @ NOT IN (1, @), -@ ISNULL FROM t LIMIT 1",
            "SELECT sum(@) OVER @, sum(@) OVER (PARTITION BY @ ORDER BY @ ROWS 1 PRECEDING) FROM t WINDOW @ AS ()",
            "SELECT sum(b) OVER (@) FROM t WINDOW @ AS (ORDER BY @)",
            "WITH @(@) AS (SELECT 1) SELECT 1 IN @, CAST(1 AS @) FROM t JOIN @ USING (@)",
        ] {
            taken += usize::from(round_trip(&session, &sql.replace('@', word)));
        }
    }
    assert!(taken > 700, "{taken}");
}

#[test]
fn the_height_of_a_tree_is_bounded_however_it_is_reached() {
    let left_nested = (0..20).fold("1".to_owned(), |inner, _| format!("({inner}){}", " + 1".repeat(20)));
    for expr in
        ["(".repeat(9999), "- ".repeat(9999), "1 + ".repeat(9999), "(SELECT ".repeat(9999), left_nested]
    {
        let sql = format!("SELECT {expr}");
        assert_eq!(parse(&sql, &tokens::tokenize(&sql).unwrap()), Err(Unparsed::TooDeep));
    }
}
