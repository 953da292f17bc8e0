//! Finding the rows that a write is about to replace. They fire no delete trigger, so a trigger
//! has to look for them beforehand, under the rowid and under each unique index.

use super::table::{Conflicts, Index};
use super::{ColumnSet, Session, Table, join, quote};
use crate::syntax::tokens::{self, Kind, Token};
use crate::syntax::{self, Expr};

const COMPLEX_INDEX: &str = "one of its unique indexes is too complex to look ahead into";

impl Conflicts {
    pub(super) fn of(session: &Session, table: &Table) -> Result<Self, &'static str> {
        if table.id.is_empty() {
            return Err("its columns hide every name of its rowid");
        } else if ["new", "old"].iter().any(|name| name.eq_ignore_ascii_case(&table.name)) {
            return Err("a trigger cannot tell its name from NEW and OLD");
        }
        let same_rowid = |rowid: usize| {
            format!("{} = {}", quote(&table.columns[rowid].name), table.qualified("new", rowid))
        };
        let mut conflicts = Self {
            conditions: table.rowid.map(same_rowid).into_iter().collect(),
            columns: ColumnSet::of(table.rowid),
            on_defaults: 0,
        };
        let mut in_expressions = ColumnSet::default();
        for index in table.indexes.iter().filter(|index| index.unique) {
            let condition = conflicts.condition(table, index, &mut in_expressions).ok_or(COMPLEX_INDEX)?;
            // A trigger's body is first checked when it fires, and a wrong one would fail the user's write.
            let trial = format!(
                "SELECT (SELECT 1 FROM main.{0} WHERE {condition}) FROM main.{0} AS new",
                quote(&table.name)
            );
            session.prepare(&trial).map_err(|_| COMPLEX_INDEX)?;
            conflicts.conditions.push(condition);
        }
        // `REPLACE` puts a default in place of a NULL after the trigger has run. Only then does the default get its
        // column's type, and are generated columns computed from it. Until then, any row may be the victim.
        let is_generated = |column: usize| table.columns[column].generated && conflicts.columns.has(column);
        let in_generated = if (0..table.columns.len()).any(is_generated) {
            table.under_generated
        } else {
            ColumnSet::default()
        };
        for sources in [in_generated, ColumnSet(in_expressions.0 & !in_generated.0)] {
            let has_default = |&column: &usize| {
                sources.has(column)
                    && table.columns[column].not_null
                    && table.columns[column].default.is_some()
            };
            let nulls = (0..table.columns.len()).filter(has_default);
            let any_null = join(nulls.map(|column| table.qualified("new", column) + " ISNULL"), " OR ");
            conflicts.on_defaults += usize::from(!any_null.is_empty());
            conflicts.conditions.extend((!any_null.is_empty()).then(|| format!("({any_null})")));
        }
        Ok(conflicts)
    }

    /// What earlier releases may have stored in their triggers, where that differs.
    pub(crate) fn of_earlier_releases(&self) -> impl Iterator<Item = Self> {
        (1..=self.on_defaults).map(|lacking| Self {
            conditions: self.conditions[..self.conditions.len() - lacking].to_vec(),
            columns: self.columns,
            on_defaults: self.on_defaults - lacking,
        })
    }

    /// Adds to `in_expressions` the columns that the index computes with.
    fn condition(&mut self, table: &Table, index: &Index, in_expressions: &mut ColumnSet) -> Option<String> {
        let is_plain = !index.partial && index.terms.iter().all(|(column, _)| column.is_some());
        let (expressions, filter) = if is_plain { Default::default() } else { index.parts()? };
        let mut tests = Vec::new();
        let mut computed_from = ColumnSet::default();
        for (at, (column, collation)) in index.terms.iter().enumerate() {
            let (held, incoming) = if let Some(column) = *column {
                self.columns |= ColumnSet::of([column]);
                if table.columns[column].generated {
                    computed_from |= table.under_generated;
                }
                (quote(&table.columns[column].name), incoming(table, column))
            } else {
                let expression = without_direction(expressions.get(at)?);
                // Comparisons would lose their columns' affinity, and rows outside a partial index may raise errors.
                let comparisons =
                    ["=", "==", "<", "<=", ">", ">=", "<>", "!=", "IS", "IN", "BETWEEN", "CASE"];
                if index.partial || expression.iter().any(|token| token.is_any(&comparisons)) {
                    return None;
                }
                let mut named =
                    table.columns_named_in(expression.iter().filter(|token| token.kind != Kind::Text));
                named.sort_unstable();
                named.dedup();
                *in_expressions |= ColumnSet::of(named.iter().copied());
                computed_from |= table.with_sources(ColumnSet::of(named.iter().copied()));
                let define = |&column: &usize| {
                    let info = &table.columns[column];
                    format!(
                        ", {} COLLATE {} AS {}",
                        incoming(table, column),
                        quote(&info.collation),
                        quote(&info.name)
                    )
                };
                let (expression, row) = (portable(expression, table)?, join(named.iter().map(define), ""));
                (format!("({expression})"), format!("(SELECT {expression} FROM (SELECT 1{row}))"))
            };
            tests.push(format!("{held} = {incoming} COLLATE {}", quote(collation)));
        }
        // Before an insert, a rowid that is yet to be chosen reads as -1.
        if table.rowid.is_some_and(|rowid| computed_from.has(rowid)) {
            return None;
        }
        if index.terms.iter().any(|(column, _)| column.is_some_and(|column| table.columns[column].generated))
            || computed_from.meets(table.under_generated)
        {
            // Before an update, SQLite computes generated columns from just the columns that the trigger names.
            let sources = (0..table.columns.len()).filter(|&column| table.under_generated.has(column));
            tests.extend(sources.map(|column| format!("typeof({}) NOTNULL", table.qualified("new", column))));
        }
        if index.partial {
            computed_from |= table.with_sources(ColumnSet::of(table.columns_named_in(filter)));
            tests.push(format!("({})", portable(filter, table)?));
        }
        self.columns |= computed_from;
        Some(tests.join(" AND "))
    }

    /// Like `conditions`, but for an update, whose own row is no victim.
    pub(crate) fn others(&self, table: &Table) -> impl Iterator<Item = String> {
        let same = |&column: &usize| {
            format!("{} IS {}", quote(&table.columns[column].name), table.qualified("old", column))
        };
        let same = join(table.id.iter().map(same), " AND ");
        self.conditions.iter().map(move |condition| format!("{condition} AND NOT ({same})"))
    }
}

/// The value that the new row will hold: `REPLACE` puts the default in place of a forbidden NULL.
fn incoming(table: &Table, column: usize) -> String {
    let (new, info) = (table.qualified("new", column), &table.columns[column]);
    match &info.default {
        Some(default) if info.not_null => {
            // A lone name after DEFAULT is a string.
            let is_name = |token: &Token| {
                matches!(token.kind, Kind::Word | Kind::Quoted)
                    && !token.is_any(&[
                        "NULL",
                        "TRUE",
                        "FALSE",
                        "CURRENT_TIME",
                        "CURRENT_DATE",
                        "CURRENT_TIMESTAMP",
                    ])
            };
            match tokens::tokenize(default).as_deref() {
                Some([token]) if is_name(token) => {
                    format!("coalesce({new}, {})", syntax::string(&token.name().unwrap_or_default()))
                }
                _ => format!("coalesce({new}, {default})"),
            }
        }
        _ => new,
    }
}

/// An expression on the table, with its double-quoted strings in single quotes. The schema may have them, but
/// a trigger's body is compiled under each writer's own settings, and many writers turn them off.
fn portable(expression: &[Token], table: &Table) -> Option<String> {
    let mut tokens = expression.to_vec();
    if tokens.iter().any(|token| token.text.starts_with('"')) {
        for node in syntax::parse_expr(expression).ok()?.nodes() {
            if let Expr::Name(parts) = node
                && let [quoted] = parts.as_slice()
                && quoted.text.starts_with('"')
                && table.column(&quoted.name()?).is_none()
            {
                tokens.iter_mut().find(|token| token.start == quoted.start)?.text =
                    syntax::string(&quoted.name()?);
            }
        }
    }
    Some(tokens::render(&tokens))
}

fn without_direction(term: &[Token]) -> &[Token] {
    match term {
        [rest @ .., last] if last.is_any(&["ASC", "DESC"]) => rest,
        _ => term,
    }
}
