//! SQLite's keywords, by where they can stand as names.

/// Never a name, unless it is quoted.
pub(super) const RESERVED: &str = "ADD ALL ALTER AND AS AUTOINCREMENT BETWEEN CASE CHECK COLLATE COMMIT \
    CONSTRAINT CREATE DEFAULT DEFERRABLE DELETE DISTINCT DROP ELSE ESCAPE EXCEPT EXISTS FOREIGN FROM GROUP \
    HAVING IN INDEX INSERT INTERSECT INTO IS ISNULL JOIN LIMIT NOT NOTHING NOTNULL NULL ON OR ORDER PRIMARY \
    REFERENCES RETURNING SELECT SET TABLE THEN TO TRANSACTION UNION UNIQUE UPDATE USING VALUES WHEN WHERE";

/// Like `INDEXED`, these name a table, column or function, but are an alias only after `AS`.
pub(super) const JOIN_WORDS: &str = "CROSS FULL INNER LEFT NATURAL OUTER RIGHT";

/// A name wherever the grammar has no use for the keyword.
pub(super) const UNRESERVED: &str = "ABORT ACTION AFTER ALWAYS ANALYZE ASC ATTACH BEFORE BEGIN BY CASCADE CAST COLUMN \
    CONFLICT CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP DATABASE DEFERRED DESC DETACH DO EACH END \
    EXCLUDE EXCLUSIVE EXPLAIN FAIL FILTER FIRST FOLLOWING FOR GENERATED GLOB GROUPS IF IGNORE IMMEDIATE \
    INDEXED INITIALLY INSTEAD KEY LAST LIKE MATCH MATERIALIZED NO NULLS OF OFFSET OTHERS OVER PARTITION PLAN \
    PRAGMA PRECEDING QUERY RAISE RANGE RECURSIVE REGEXP REINDEX RELEASE RENAME REPLACE RESTRICT ROLLBACK ROW \
    ROWS SAVEPOINT TEMP TEMPORARY TIES TRIGGER UNBOUNDED VACUUM VIEW VIRTUAL WINDOW WITH WITHOUT";

pub(super) fn is_among(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

pub(crate) fn is_keyword(word: &str) -> bool {
    [RESERVED, JOIN_WORDS, UNRESERVED].into_iter().any(|words| is_among(words, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sqlite_takes_exactly_the_unreserved_words_as_names() {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        for (words, after_as, alone) in
            [(RESERVED, false, false), (JOIN_WORDS, true, false), (UNRESERVED, true, true)]
        {
            for word in words.split_ascii_whitespace() {
                assert_eq!(db.prepare(&format!("SELECT 1 AS {word}")).is_ok(), after_as, "{word}");
                let is_alias = db.prepare(&format!("SELECT 1 FROM (SELECT 1) {word}")).is_ok();
                assert_eq!(is_alias, alone && word != "INDEXED", "{word}");
            }
        }
    }
}
