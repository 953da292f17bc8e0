//! The sources of a resolved query by number, and what follows from them for an expression.

use std::sync::Arc;

use ahash::HashMap;

use super::functions::is_built_in;
use super::reason::Reason;
use crate::sqlite::{Catalog, Table};
use crate::syntax::{Column, Expr, Operator, Relation, Select, Source, SourceId};

pub(super) struct Sources<'a> {
    by_id: HashMap<SourceId, &'a Source>,
    pub(super) catalog: &'a Catalog,
}

impl<'a> Sources<'a> {
    pub(super) fn of(select: &'a Select, catalog: &'a Catalog) -> Self {
        let blocks = select.all_selects().into_iter().flat_map(|select| &select.arms);
        Self {
            by_id: blocks.flat_map(|block| &block.sources).map(|source| (source.id(), source)).collect(),
            catalog,
        }
    }

    pub(super) fn table(&self, source: SourceId) -> Option<&'a Arc<Table>> {
        match &self.by_id.get(&source)?.relation {
            Relation::Named { schema: Some(_), name, .. } => self.catalog.table(name),
            _ => None,
        }
    }

    pub(super) fn select(&self, source: SourceId) -> Option<&'a Select> {
        self.by_id.get(&source)?.select()
    }

    /// What a column of a subquery is in each of its arms, or in each row of its `VALUES`.
    fn definitions(&self, column: &Column) -> Vec<&'a Expr> {
        let arms = self.select(column.source).into_iter().flat_map(|select| &select.arms);
        let of_arm = |block: &'a crate::syntax::Block| {
            let item = block.items.get(column.index).map(|item| &item.expr);
            item.into_iter().chain(block.values.iter().filter_map(|row| row.get(column.index)))
        };
        arms.flat_map(of_arm).collect()
    }

    /// The column of a table that `expr` is, unchanged, through any subqueries.
    pub(super) fn origin<'e>(&self, expr: &'e Expr) -> Option<&'e Column>
    where
        'a: 'e,
    {
        let Expr::Column(column) = expr else { return None };
        match self.definitions(column).as_slice() {
            [only] => self.origin(only),
            _ => self.table(column.source).map(|_| column),
        }
    }

    /// The rules of "Datatypes In SQLite", section 7.1. Most expressions have no collation.
    pub(super) fn collation(&self, expr: &Expr) -> Result<Option<String>, Reason> {
        match expr {
            Expr::Apply(Operator::Collate(name), _) => Ok(Some(name.clone())),
            Expr::Apply(Operator::Cast(_) | Operator::Prefix("+"), operand) => self.collation(&operand[0]),
            Expr::Column(column) => {
                Ok(Some(match (self.table(column.source), self.definitions(column).first()) {
                    (Some(table), _) => table.columns[column.index].collation.clone(),
                    (None, Some(first)) => self.collation(first)?.unwrap_or_else(|| "BINARY".into()),
                    (None, None) => "BINARY".into(),
                }))
            }
            _ => explicit_collation(expr),
        }
    }

    /// Whether its value may be marked as JSON, which JSON functions embed and do not quote. A bound value has no mark.
    pub(super) fn may_be_json(&self, expr: &Expr) -> bool {
        expr.all_nodes().into_iter().any(|node| match node {
            Expr::Call(call) => call.name.starts_with("json") || !is_built_in(call, self.catalog),
            Expr::Apply(operator, _) => *operator == Operator::Infix("->"),
            Expr::Column(column) if self.select(column.source).is_some() => {
                self.definitions(column).into_iter().any(|definition| self.may_be_json(definition))
            }
            Expr::Column(column) => {
                self.table(column.source).is_none_or(|table| table.columns[column.index].generated)
            }
            _ => false,
        })
    }
}

/// An operation takes over a `COLLATE` from among its operands.
fn explicit_collation(expr: &Expr) -> Result<Option<String>, Reason> {
    let operands: Vec<&Expr> = match expr {
        Expr::Apply(Operator::Collate(name), _) => return Ok(Some(name.clone())),
        Expr::Call(call) => call.arguments.iter().collect(),
        _ => expr.operands(),
    };
    let mut found: Option<String> = None;
    for operand in operands {
        match (&found, explicit_collation(operand)?) {
            (Some(first), Some(other)) if !first.eq_ignore_ascii_case(&other) => {
                return Err("it is unclear which collation sorts or groups it; name one".into());
            }
            (_, other) => found = found.or(other),
        }
    }
    Ok(found)
}
