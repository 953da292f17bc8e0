//! The select list of a derived statement: the user's columns, then what sorting and patching need.

use super::bind::{Bound, Occurrence, operand};
use super::expr::{resolve_term, unwrapped};
use super::flatten::expose;
use super::scope::ColumnRef;
use super::syntax::{Block, Expr, Item, Node, Reason, Select, text};
use super::{Layout, SortKey};
use crate::sqlite::Session;
use crate::value::Collation;

pub(super) struct Selection<'a> {
    bound: &'a Bound,
    pub(super) items: Vec<Item>,
    /// What makes two items the same: the column that each is, or else its text.
    identities: Vec<Result<ColumnRef, String>>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(bound: &'a Bound, items: &[Item]) -> Self {
        let mut selection = Self { bound, items: items.to_vec(), identities: Vec::new() };
        selection.identities = items.iter().map(|item| selection.identity(&item.expr)).collect();
        selection
    }

    fn identity(&self, expr: &[Node]) -> Result<ColumnRef, String> {
        self.bound.scope().origin(expr).ok_or_else(|| text(unwrapped(expr)))
    }

    fn find_or_add(&mut self, identity: Result<ColumnRef, String>, expr: impl FnOnce() -> Expr) -> usize {
        self.identities.iter().position(|known| *known == identity).unwrap_or_else(|| {
            self.identities.push(identity);
            self.items.push(Item { expr: expr(), alias: None });
            self.items.len() - 1
        })
    }

    /// The position of `expr`, which is added if it is not there.
    pub(super) fn add(&mut self, expr: &[Node]) -> usize {
        self.find_or_add(self.identity(expr), || expr.to_vec())
    }

    /// The positions of the columns that identify a row of one of the `FROM` tables.
    pub(super) fn add_id(
        &mut self,
        block: &mut Block,
        occurrence: usize,
        occurrences: &[Occurrence],
    ) -> Result<Vec<usize>, Reason> {
        let table = &occurrences[occurrence].table;
        let member =
            self.bound.members.iter().find(|(member, _)| *member == occurrence && !table.id.is_empty());
        let (_, path) =
            member.ok_or_else(|| format!("the columns of {} hide every name of its rowid", table.name))?;
        let add = |&column: &usize| {
            self.find_or_add(Ok(ColumnRef { occurrence, column }), || {
                expose(block, path, &table.columns[column].name)
            })
        };
        Ok(table.id.iter().map(add).collect())
    }

    pub(super) fn collation(&self, expr: &[Node]) -> Result<Collation, Reason> {
        let name = self
            .bound
            .scope()
            .meaning(expr)
            .collation
            .ok_or("it is unclear which collation sorts or groups it; name one")?;
        Collation::named(&name)
            .ok_or_else(|| format!("it sorts or groups by the custom collation {name}").into())
    }

    /// The user's order and limit. The caller adds what settles ties.
    pub(super) fn layout(&mut self, select: &Select, session: &Session) -> Result<Layout, Reason> {
        let mut order = Vec::new();
        for term in &select.order {
            let expr = resolve_term(&term.expr, &select.arms[0], true)?;
            let (column, collation) = (self.add(&expr), self.collation(&expr)?);
            order.push(SortKey {
                column,
                collation,
                descending: term.descending,
                nulls_first: term.nulls_first,
            });
        }
        if order.is_empty() && select.limit.is_some() {
            return Err("it has a LIMIT but no ORDER BY; add one".into());
        }
        let computed = "its LIMIT or OFFSET is computed; use a number or a parameter";
        let simple = |clause: &Option<Expr>| {
            clause.as_ref().map(|expr| operand(expr, session).ok_or(computed)).transpose()
        };
        Ok(Layout {
            order,
            by_arrival: false,
            limit: simple(&select.limit)?,
            offset: simple(&select.offset)?,
        })
    }
}

impl Layout {
    /// Adds sort keys that run the same way as the last, so that an index can still give the order.
    pub(super) fn break_ties(&mut self, columns: impl IntoIterator<Item = (usize, Collation)>) {
        let descending = self.order.last().is_some_and(|key| key.descending);
        for (column, collation) in columns {
            if !self.order.iter().any(|key| (key.column, key.collation) == (column, collation)) {
                self.order.push(SortKey { column, collation, descending, nulls_first: !descending });
            }
        }
    }
}
