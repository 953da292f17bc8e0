//! Resolves names as SQLite does: to a column of a table, and to a collation.

use std::sync::Arc;

use super::expr::{any_tail, column_name, unwrapped};
use super::syntax::Node;
use crate::sqlite::Table;

/// A column of one occurrence of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ColumnRef {
    pub(super) occurrence: usize,
    pub(super) column: usize,
}

/// What is known of a column or an expression.
#[derive(Clone, Debug, Default)]
pub(super) struct Meaning {
    /// The table column that it is, unchanged.
    pub(super) origin: Option<ColumnRef>,
    pub(super) collation: Option<String>,
}

/// The columns that one source offers.
#[derive(Debug)]
pub(super) enum Offer {
    Table(Arc<Table>, usize),
    Derived(Vec<(String, Meaning)>),
}

impl Offer {
    pub(super) fn find(&self, name: &str) -> Option<Meaning> {
        match self {
            Self::Table(table, occurrence) => table.column(name).map(|column| Meaning {
                origin: Some(ColumnRef { occurrence: *occurrence, column }),
                collation: Some(table.columns[column].collation.clone()),
            }),
            Self::Derived(columns) => columns
                .iter()
                .find(|(own, _)| own.eq_ignore_ascii_case(name))
                .map(|(_, meaning)| meaning.clone()),
        }
    }
}

/// The names that one `SELECT` brings in.
#[derive(Debug, Default)]
pub(super) struct Names {
    pub(super) sources: Vec<(String, Offer)>,
    pub(super) aliases: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) names: &'a Names,
    pub(super) outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    /// What `expr` names if it is a column, and how many `SELECT`s further out it is found.
    pub(super) fn lookup(&self, expr: &[Node]) -> Option<(Meaning, usize)> {
        let (table, name) = column_name(expr)?;
        let is_implicit =
            ["rowid", "_rowid_", "oid", "json", "root"].iter().any(|own| own.eq_ignore_ascii_case(&name));
        for (distance, scope) in std::iter::successors(Some(self), |scope| scope.outer).enumerate() {
            let is_meant =
                |alias: &String| table.as_ref().is_none_or(|table| table.eq_ignore_ascii_case(alias));
            let offers: Vec<&Offer> = scope
                .names
                .sources
                .iter()
                .filter(|(alias, _)| is_meant(alias))
                .map(|(_, offer)| offer)
                .collect();
            // Which of several sources such a name belongs to depends on SQLite's version.
            if is_implicit && offers.len() > 1 {
                return Some((Meaning::default(), distance));
            }
            // With USING a name can be in several sources, and means the first.
            if let Some(meaning) = offers.iter().find_map(|offer| offer.find(&name)) {
                return Some((meaning, distance));
            }
            let is_alias =
                table.is_none() && scope.names.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(&name));
            if is_alias || is_implicit && !offers.is_empty() {
                return Some((Meaning::default(), distance));
            }
        }
        None
    }

    pub(super) fn origin(&self, expr: &[Node]) -> Option<ColumnRef> {
        self.lookup(expr)?.0.origin
    }

    pub(super) fn meaning(&self, expr: &[Node]) -> Meaning {
        Meaning { origin: self.origin(expr), collation: self.collation(expr) }
    }

    /// The rules of "Datatypes In SQLite", section 7.1.
    fn collation(&self, expr: &[Node]) -> Option<String> {
        let expr = unwrapped(expr);
        if let [operand, collate, name] = expr
            && collate.is("COLLATE")
            && !matches!(operand, Node::Token(_))
        {
            return name.name();
        }
        let mut explicit = Vec::new();
        let has_filter = any_tail(expr, &mut |tail| {
            explicit.extend(tail.get(1).filter(|_| tail[0].is("COLLATE")).and_then(Node::name));
            tail[0].is_any(&["FILTER", "ORDER"])
        });
        if let Some(name) = explicit.first() {
            return (!has_filter && explicit.iter().all(|other| other.eq_ignore_ascii_case(name)))
                .then(|| name.clone());
        }
        match expr {
            [plus, operand @ ..] if plus.is("+") => {
                self.collation(&operand[operand.iter().take_while(|node| node.is("+")).count()..])
            }
            [cast, Node::Group(inner)] if cast.is("CAST") => {
                self.collation(inner.split(|node| node.is("AS")).next()?)
            }
            _ if has_filter && any_tail(expr, &mut |tail| tail[0].is("COLLATE")) => None,
            _ => self.lookup(expr).map_or_else(|| Some("BINARY".into()), |(meaning, _)| meaning.collation),
        }
    }
}
