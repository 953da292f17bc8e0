//! The select list of a derived statement: the user's columns, then what sorting and patching need.

use super::bind::Bound;
use super::flatten::expose;
use super::reason::Reason;
use super::routes::operand;
use super::{Layout, SortKey};
use crate::sqlite::Session;
use crate::syntax::{Block, Column, Expr, Item, Select};
use crate::value::Collation;

pub(super) struct Selection<'a> {
    bound: &'a Bound<'a>,
    pub(super) items: Vec<Item>,
    /// What makes two items the same: the table's column that each is, or else the expression.
    identities: Vec<Expr>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(bound: &'a Bound<'a>, items: &[Item]) -> Self {
        let mut selection = Self { bound, items: items.to_vec(), identities: Vec::new() };
        selection.identities = items.iter().map(|item| selection.identity(&item.expr)).collect();
        selection
    }

    fn identity(&self, expr: &Expr) -> Expr {
        self.bound.sources.origin(expr).map_or_else(|| expr.clone(), |column| Expr::Column(column.clone()))
    }

    fn find_or_add(&mut self, identity: Expr, expr: impl FnOnce() -> Expr) -> usize {
        self.identities.iter().position(|known| *known == identity).unwrap_or_else(|| {
            self.identities.push(identity);
            self.items.push(Item::of(expr()));
            self.items.len() - 1
        })
    }

    /// The position of `expr`, which is added if it is not there.
    pub(super) fn add(&mut self, expr: &Expr) -> usize {
        self.find_or_add(self.identity(expr), || expr.clone())
    }

    /// The positions of the columns that identify a row of one of the tables that `block` joins.
    pub(super) fn add_id(&mut self, block: &mut Block, occurrence: usize) -> Result<Vec<usize>, Reason> {
        let (source, table) =
            (self.bound.occurrences[occurrence].source, &self.bound.occurrences[occurrence].table);
        if table.id.is_empty() {
            return Err(format!("the columns of {} hide every name of its rowid", table.name).into());
        }
        let add = |&index: &usize| {
            let column = Column { source, index, name: table.columns[index].name.as_str().into() };
            self.find_or_add(Expr::Column(column.clone()), || {
                expose(block, &column).unwrap_or(Expr::Column(column))
            })
        };
        Ok(table.id.iter().map(add).collect())
    }

    pub(super) fn collation(&self, expr: &Expr) -> Result<Collation, Reason> {
        let Some(name) = self.bound.sources.collation(expr)? else { return Ok(Collation::Binary) };
        Collation::named(&name)
            .ok_or_else(|| format!("it sorts or groups by the custom collation {name}").into())
    }

    /// The user's order and limit. The caller adds what settles ties.
    pub(super) fn layout(&mut self, select: &Select, session: &Session) -> Result<Layout, Reason> {
        let mut order = Vec::new();
        for term in &select.order {
            let expr = select.arms[0].term(&term.expr);
            let (column, collation) = (self.add(&expr), self.collation(&expr)?);
            order.push(SortKey {
                column,
                collation,
                descending: term.descending,
                nulls_first: term.puts_nulls_first(),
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
