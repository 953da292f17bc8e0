//! Trees that SQLite has confirmed. The planner relies on no other.
//!
//! A tree is written out with every operation in parentheses and every name in quotes. If SQLite
//! compiles that to the very program of the user's text, the parser has read the text as SQLite does.

use crate::plan::reason::{Reason, UNUSUAL};
use crate::sqlite::{Program, Session};
use crate::syntax::{self, Cte, Select, Writer, tokens};

/// A view's tree, with the text of its `SELECT`.
pub(crate) struct View {
    pub(super) cte: Cte,
    body: String,
}

impl View {
    /// `sql` is its `CREATE VIEW`. The tree is not confirmed yet.
    pub(super) fn parse(sql: &str) -> Result<Self, Reason> {
        let tokens = tokens::tokenize(sql).ok_or(UNUSUAL)?;
        let (cte, body) = syntax::parse_view(sql, &tokens)?;
        Ok(Self { cte, body: body.into() })
    }
}

pub(super) fn view(view: &View, session: &Session) -> Result<(), Reason> {
    query(&view.cte.select, &Program::of(session, &view.body).map_err(|_| UNUSUAL)?, session)
}

/// Checks a query's tree, given the program of its text.
pub(super) fn query(select: &Select, program: &Program, session: &Session) -> Result<(), Reason> {
    match Program::of(session, &Writer::default().statement(select)) {
        Ok(ours) if ours.is_same_as(program) => Ok(()),
        _ => Err(UNUSUAL.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(sql: &str, program: &Program, session: &Session) -> Result<(), Reason> {
        super::query(&syntax::parse(sql, &tokens::tokenize(sql).unwrap())?, program, session)
    }

    #[test]
    fn a_tree_that_says_anything_else_is_refused() {
        let session = Session::in_memory("CREATE TABLE t (a, b); CREATE TABLE u (c)");
        for (text, misread) in [
            ("SELECT a FROM t LEFT JOIN u ON a = c", "SELECT a FROM t AS `LEFT` JOIN u ON a = c"),
            ("SELECT a FROM t ORDER BY b DESC", "SELECT a FROM t ORDER BY b"),
            ("SELECT a || b * 2 FROM t", "SELECT a || (b * 2) FROM t"),
            ("SELECT 'a''b'", "SELECT 'a' 'b'"),
        ] {
            let program = Program::of(&session, text).unwrap();
            assert!(query(text, &program, &session).is_ok(), "{text}");
            assert_eq!(query(misread, &program, &session), Err(UNUSUAL.into()));
        }
    }
}
