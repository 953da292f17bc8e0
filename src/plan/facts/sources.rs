//! The sources of a resolved query by number, and the column of a table that an expression comes from.

use std::sync::Arc;

use ahash::HashMap;

use crate::plan::reason::Reason;
use crate::sqlite::{Catalog, Table};
use crate::syntax::{Alias, Block, Column, Expr, Join, Operator, Relation, Select, Source, SourceId};
use crate::value::{Affinity, Collation};

const MAX_CHOICES: usize = 8;

pub(in crate::plan) struct Sources<'a> {
    by_id: HashMap<SourceId, &'a Source>,
    /// The stored and the kept tables among them.
    tables: HashMap<SourceId, Arc<Table>>,
    /// Those that an outer join can leave out.
    optional: Vec<SourceId>,
    pub(in crate::plan) catalog: &'a Catalog,
}

impl<'a> Sources<'a> {
    pub(in crate::plan) fn of(select: &'a Select, catalog: &'a Catalog) -> Self {
        let blocks = select.all_selects().into_iter().flat_map(|select| &select.arms);
        let optional_in = |block: &'a Block| {
            (0..block.sources.len())
                .filter(|&at| is_optional(&block.sources, at))
                .map(|at| block.sources[at].id())
        };
        let optional = blocks.flat_map(optional_in).collect();
        let table = |source: &Source| match &source.relation {
            Relation::Named { schema: Some(_), name, .. } => catalog.table(name).cloned(),
            Relation::Kept(table) => Some(Table::kept(table).into()),
            _ => None,
        };
        let by_id: HashMap<_, _> =
            select.all_sources().into_iter().map(|source| (source.id(), source)).collect();
        let tables = by_id.iter().filter_map(|(id, source)| Some((*id, table(source)?))).collect();
        Self { by_id, tables, optional, catalog }
    }

    pub(in crate::plan) fn may_be_missing(&self, source: SourceId) -> bool {
        self.optional.contains(&source)
    }

    /// Whether an outer join can put NULL in place of a column, here or in the subqueries that the column comes through.
    pub(in crate::plan) fn may_be_left_out(&self, column: &Column) -> bool {
        let definitions = self.select(column.source).map(|select| select.definitions(column.index));
        let mut inner = definitions.into_iter().flatten().flat_map(Expr::free_columns);
        self.may_be_missing(column.source) || inner.any(|inner| self.may_be_left_out(inner))
    }

    pub(in crate::plan) fn names(&self, table: &str) -> bool {
        self.by_id.keys().any(|&id| self.table(id).is_some_and(|own| *own.name == *table))
    }

    /// A source as the only one of a `FROM`. For a recursive CTE's name inside itself, that is the whole CTE, unless
    /// an `OFFSET` hides some of the rows that the recursion starts from.
    pub(in crate::plan) fn alone(&self, id: SourceId) -> Option<Source> {
        let source = match self.recursion(id) {
            Some(whole) if whole.select()?.with[0].select.offset.is_some() => return None,
            Some(whole) => whole,
            None => self.by_id.get(&id)?,
        };
        Some(Source::of(source.relation.clone(), Alias::Id(id)))
    }

    /// The subquery that holds the recursive CTE which this source names.
    fn recursion(&self, id: SourceId) -> Option<&'a Source> {
        let Relation::Named { schema: None, name, arguments: None } = &self.by_id.get(&id)?.relation else {
            return None;
        };
        self.by_id.values().copied().find(|source| {
            source.select().is_some_and(|select| select.with.iter().any(|cte| cte.name == *name))
        })
    }

    pub(in crate::plan) fn table(&self, source: SourceId) -> Option<&Arc<Table>> {
        self.tables.get(&source)
    }

    pub(in crate::plan) fn select(&self, source: SourceId) -> Option<&'a Select> {
        self.by_id.get(&source)?.select()
    }

    /// The item that a column of a subquery is, if the subquery has one arm and leaves the item's type as it is.
    fn definition(&self, column: &Column) -> Option<&'a Expr> {
        let [arm] = self.select(column.source)?.arms.as_slice() else { return None };
        Some(&arm.items.get(column.index)?.expr).filter(|item| item.ty().is_like(&column.ty))
    }

    /// The column of a table that `expr` is, unchanged, through any subqueries.
    pub(in crate::plan) fn origin<'e>(&self, expr: &'e Expr) -> Option<&'e Column>
    where
        'a: 'e,
    {
        let Expr::Column(column) = expr else { return None };
        match self.definition(column) {
            Some(item) => self.origin(item),
            None => self.table(column.source).map(|_| column),
        }
    }

    /// `expr`, as it has to be written to be compared with one of its own values. SQLite may carry that comparison into the
    /// arms of a compound, where a column that converts nothing outside has each arm's own affinity.
    pub(in crate::plan) fn unconverted(&self, expr: &Expr) -> Expr {
        let is_untyped = expr.ty().affinity == Some(Affinity::Blob);
        let of_subquery = expr.uncollated().as_column().is_some() && self.origin(expr.uncollated()).is_none();
        if is_untyped && of_subquery {
            Expr::Apply(Operator::Prefix("+"), vec![expr.clone()])
        } else {
            expr.clone()
        }
    }

    /// The expressions of which `expr` is always one, unless it is NULL, as those of `coalesce` and `CASE` are.
    pub(in crate::plan) fn choices<'e>(&self, expr: &'e Expr) -> Vec<&'e Expr>
    where
        'a: 'e,
    {
        let operands: Vec<&Expr> = match expr {
            Expr::Column(column) => self.definition(column).into_iter().collect(),
            _ => alternatives(expr),
        };
        let mut all: Vec<&Expr> = Vec::new();
        for operand in operands.iter().filter(|operand| ***operand != Expr::null()) {
            all.extend(self.choices(operand));
            if all.len() > MAX_CHOICES {
                return vec![expr];
            }
        }
        if all.is_empty() { vec![expr] } else { all }
    }

    /// The column of a table from which `expr` picks one of the values, or else NULL, by `min`, `max` or a scalar subquery.
    pub(in crate::plan) fn picked_from<'e>(&self, expr: &'e Expr) -> Option<&'e Column>
    where
        'a: 'e,
    {
        match expr {
            Expr::Column(column) => match self.definition(column) {
                Some(item) => self.picked_from(item),
                None => self.origin(expr),
            },
            Expr::Scalar(select) if select.arms.len() == 1 => self.picked_from(&select.arms[0].items[0].expr),
            _ => {
                let call = expr.as_aggregate().filter(|call| call.is_built_in)?;
                ["min", "max"].contains(&call.name.as_str()).then(|| self.picked_from(&call.arguments[0]))?
            }
        }
    }
}

/// The operands of which `expr` is always one, unless it is NULL. Most expressions have none.
pub(in crate::plan) fn alternatives(expr: &Expr) -> Vec<&Expr> {
    let mut operands: Vec<&Expr> = match expr {
        Expr::Call(call) if call.is_built_in => match call.name.as_str() {
            "coalesce" | "ifnull" => call.arguments.iter().collect(),
            "nullif" => call.arguments.iter().take(1).collect(),
            "iif" if call.arguments.len() <= 3 => call.arguments.iter().skip(1).collect(),
            _ => Vec::new(),
        },
        Expr::Apply(Operator::Case { has_base, has_else }, operands) => {
            let results = operands[usize::from(*has_base)..].iter().skip(1).step_by(2);
            results.chain(operands.last().filter(|_| *has_else)).collect()
        }
        _ => Vec::new(),
    };
    operands.retain(|operand| **operand != Expr::null());
    operands
}

/// Whether an outer join can leave out one of a block's sources.
pub(in crate::plan) fn is_optional(sources: &[Source], at: usize) -> bool {
    matches!(sources[at].join, Join::Left | Join::Full)
        || sources[at + 1..].iter().any(|later| matches!(later.join, Join::Right | Join::Full))
}

/// What `expr` sorts and groups by.
pub(in crate::plan) fn known_collation(expr: &Expr) -> Result<Collation, Reason> {
    let ty = expr.ty();
    ty.known_collation().ok_or_else(|| match ty.collation_name() {
        Some(name) => format!("it sorts or groups by the custom collation {name}").into(),
        None => "it is unclear which collation sorts or groups it; name one".into(),
    })
}
