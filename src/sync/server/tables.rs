//! A table as a device has it: the columns that shapes show, and the constraints that hold on any part of its rows.
//!
//! A row has NULL in a column that none of its own shapes shows. So only the columns that all the table's shapes have *in common*
//! keep their `NOT NULL` and their `CHECK`. Foreign keys and triggers are left out.

use std::collections::{BTreeMap, BTreeSet};

use super::shapes::Origin;
use crate::sqlite::{Catalog, Table, join, quote};
use crate::sync::manifest;
use crate::syntax::tokens::{self, Kind, Token};

const TABLE_CONSTRAINTS: [&str; 5] = ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"];
const COLUMN_CONSTRAINTS: [&str; 7] = ["NOT", "NULL", "DEFAULT", "COLLATE", "REFERENCES", "GENERATED", "AS"];

pub(super) struct DeviceTable<'a> {
    catalog: &'a Catalog,
    table: &'a Table,
    key: &'a [usize],
    shown: BTreeSet<usize>,
    common: BTreeSet<usize>,
}

impl<'a> DeviceTable<'a> {
    /// `shapes` are all those of one table.
    pub(super) fn new(shapes: &[&'a Origin], catalog: &'a Catalog) -> Self {
        let shown: BTreeSet<usize> = shapes.iter().flat_map(|shape| &shape.columns).copied().collect();
        let is_common = |column: &usize| shapes.iter().all(|shape| shape.columns.contains(column));
        let common = shown.iter().copied().filter(is_common).collect();
        Self { catalog, table: &shapes[0].table, key: &shapes[0].key, shown, common }
    }

    /// `indexes` has each `CREATE INDEX` on the server's table, by name. None if a definition cannot be read.
    pub(super) fn describe(&self, indexes: &BTreeMap<String, String>) -> Option<manifest::Table> {
        let (table, tokens) = (self.table, tokens::tokenize(&self.table.sql)?);
        let open = tokens.iter().position(|token| token.is("("))?;
        let close = tokens::closing(&tokens, open)?;
        let (mut definitions, mut columns) = (Vec::new(), Vec::new());
        for (at, definition) in tokens::split_commas(&tokens[open + 1..close]).enumerate() {
            if definition.first()?.is_any(&TABLE_CONSTRAINTS) {
                definitions
                    .extend(clauses(definition).into_iter().filter(|clause| self.keeps(clause)).map(text));
            } else if self.shown.contains(&at) {
                let (definition, is_generated) = self.column(at, definition);
                definitions.push(definition);
                columns.extend((!is_generated).then(|| table.columns[at].name.clone()));
            }
        }
        let (name, options) = (quote(&table.name), tokens::render(&tokens[close + 1..]));
        let hidden_rowid = table.rowid.map(|rowid| &table.columns[rowid]).filter(|rowid| rowid.hidden);
        Some(manifest::Table {
            sql: format!("CREATE TABLE {name} ({}) {options}", definitions.join(", ")).trim_end().into(),
            columns,
            key: self.key.iter().map(|&column| table.columns[column].name.clone()).collect(),
            rowid: hidden_rowid.map(|rowid| rowid.name.clone()),
            indexes: indexes.clone().into_iter().filter(|(_, sql)| self.keeps_index(sql)).collect(),
        })
    }

    /// Also returns whether the device generates the column.
    fn column(&self, at: usize, definition: &[Token]) -> (String, bool) {
        let (clauses, is_common) = (clauses(&definition[1..]), self.common.contains(&at));
        let generates = |clause: &&[Token]| {
            clause[0].is_any(&["GENERATED", "AS"]) && self.names_only(clause, &self.common)
        };
        let is_generated = is_common && clauses.iter().any(generates);
        let is_filled = is_common && is_generated == self.table.columns[at].generated;
        let keeps = |clause: &&[Token]| match clause {
            [first, ..] if first.is_any(&["GENERATED", "AS"]) => is_generated,
            [not, null, ..] if not.is("NOT") => null.is("NULL") && is_filled,
            _ => self.keeps(clause),
        };
        // SQLite lets most primary keys be NULL, and such a row could not be undone.
        let not_null =
            (self.key.contains(&at) && !self.table.columns[at].not_null).then(|| "NOT NULL".into());
        let parts = [quote(&self.table.columns[at].name)].into_iter();
        (join(parts.chain(clauses.into_iter().filter(keeps).map(text)).chain(not_null), " "), is_generated)
    }

    fn keeps(&self, clause: &[Token]) -> bool {
        match &clause[0] {
            first if first.is_any(&["CONSTRAINT", "FOREIGN", "REFERENCES"]) => false,
            first if first.is("CHECK") => self.names_only(clause, &self.common),
            first if first.is("UNIQUE") => self.names_only(clause, &self.shown),
            _ => true,
        }
    }

    fn keeps_index(&self, sql: &str) -> bool {
        let tokens = tokens::tokenize(sql).unwrap_or_default();
        let Some(open) = tokens.iter().position(|token| token.is("(")) else { return false };
        // An expression or a filter can make a value of NULL, which need not be unique.
        let is_plain =
            |token: &Token| token.name().is_some() && !token.is("WHERE") || token.is_any(&[",", ")"]);
        let columns = if tokens[open + 1..].iter().all(is_plain) { &self.shown } else { &self.common };
        self.names_only(&tokens[open..], columns)
    }

    /// Whether the tokens name no other column, and no function of the server's own.
    fn names_only(&self, tokens: &[Token], columns: &BTreeSet<usize>) -> bool {
        let named = self.table.columns_named_in(tokens.iter().filter(|token| token.kind != Kind::Text));
        let is_own = |name: String| self.catalog.overloads(&name).iter().any(|form| !form.built_in);
        named.iter().all(|column| columns.contains(column))
            && !tokens.windows(2).any(|call| call[1].is("(") && call[0].name().is_some_and(is_own))
    }
}

/// Cuts a definition before each of its constraints. A column's type is the first piece.
fn clauses(definition: &[Token]) -> Vec<&[Token]> {
    let mut depth = 0;
    let goes_on = |before: &Token, token: &Token| {
        depth += i32::from(before.is("(")) - i32::from(before.is(")"));
        depth > 0
            || !token.is_any(&TABLE_CONSTRAINTS) && !token.is_any(&COLUMN_CONSTRAINTS)
            || token.is("NULL") && before.is_any(&["NOT", "SET", "DEFAULT"])
            || token.is("DEFAULT") && before.is("SET")
            || before.is("ALWAYS")
    };
    definition.chunk_by(goes_on).collect()
}

/// A device takes no automatic ids, and a failed write must not end the transaction of a rebase.
fn text(clause: &[Token]) -> String {
    let mut tokens: Vec<Token> = clause.iter().filter(|token| !token.is("AUTOINCREMENT")).cloned().collect();
    if let [.., conflict, action] = tokens.as_mut_slice()
        && conflict.is("CONFLICT")
        && action.is("ROLLBACK")
    {
        action.text = "ABORT".into();
    }
    tokens::render(&tokens)
}
