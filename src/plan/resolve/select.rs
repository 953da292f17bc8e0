//! Resolves a `SELECT`, and its blocks.

use std::rc::Rc;

use super::confirm::View;
use super::scope::{MERGED, Place, Scope, With};
use crate::plan::reason::{Reason, TOO_COMPLEX, UNUSUAL};
use crate::sqlite::Catalog;
use crate::syntax::{
    Alias, Block, Column, Expr, Item, MAX_DEPTH, OrderTerm, Relation, Select, Source, SourceId,
};

/// Views of views can double in size at each level. The resolved tree may have this many times the sources that are
/// written in the query and its views, beyond a few. The same goes for its nodes.
const GROWTH: usize = 2;
const FEW_SOURCES: usize = 48;
const FEW_NODES: usize = 20_000;
/// Planning compares each source with each other.
const MAX_SOURCES: usize = 500;

/// The resolved tree, and the views in it. The caller has to confirm those.
pub(crate) fn resolve_within_limits(
    select: &Select,
    catalog: &Catalog,
) -> Result<(Select, Vec<Rc<View>>), Reason> {
    let (views, expanded, expanding) = Default::default();
    let mut resolver = Resolver {
        catalog,
        views,
        sources: Count::default(),
        nodes: Count::default(),
        depth: 0,
        expanding,
        expanded,
        is_copy: false,
    };
    let mut resolved = resolver.select(select, Place { with: None, outer: None })?.select;
    // Anywhere but after `IS`, these words are numbers. As numbers, they stay so wherever they are moved.
    resolved.replace(&mut |node| Some(Expr::integer(truth(node)?.into())));
    Ok((resolved, resolver.views))
}

/// The value of the literal `TRUE` or `FALSE`.
pub(super) fn truth(expr: &Expr) -> Option<bool> {
    if let Expr::Literal(word) = expr {
        word.is_any(&["TRUE", "FALSE"]).then(|| word.is("TRUE"))
    } else {
        None
    }
}

pub(super) struct Resolver<'a> {
    pub(super) catalog: &'a Catalog,
    /// Each is parsed once.
    pub(super) views: Vec<Rc<View>>,
    sources: Count,
    nodes: Count,
    depth: usize,
    /// The addresses of the views and CTEs that have been put in place, and whether one of them is being so again.
    pub(super) expanded: ahash::HashSet<usize>,
    pub(super) is_copy: bool,
    /// The addresses of the CTEs that are being put in place, each with its number, and whether it has named itself.
    pub(super) expanding: Vec<(usize, SourceId, bool)>,
}

/// How many things the resolved tree has, and how many of them are no copies.
#[derive(Default)]
struct Count {
    all: usize,
    written: usize,
}

impl Count {
    fn add(&mut self, is_copy: bool) {
        (self.all, self.written) = (self.all + 1, self.written + usize::from(!is_copy));
    }

    fn has_outgrown(&self, few: usize) -> bool {
        self.all > few + GROWTH * self.written
    }
}

/// A resolved `SELECT`, with the names that its columns had for the user.
pub(super) struct Resolved {
    pub(super) select: Select,
    pub(super) names: Vec<String>,
}

impl Resolver<'_> {
    pub(super) fn next_source(&mut self) -> SourceId {
        self.sources.add(self.is_copy);
        self.sources.all - 1
    }

    /// Whether the node being resolved is a whole clause, item or term of the outermost `SELECT`.
    pub(super) fn is_whole_output(&self) -> bool {
        self.depth <= 2
    }

    /// Resolves one more node, a level further down.
    pub(super) fn descend<T>(
        &mut self,
        resolve: impl FnOnce(&mut Self) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        self.nodes.add(self.is_copy);
        self.depth += 1;
        let has_outgrown = self.nodes.has_outgrown(FEW_NODES) || self.sources.has_outgrown(FEW_SOURCES);
        if has_outgrown || self.sources.all > MAX_SOURCES || self.depth > MAX_DEPTH {
            return Err(TOO_COMPLEX.into());
        }
        let resolved = resolve(self);
        self.depth -= 1;
        resolved
    }

    pub(super) fn select(&mut self, select: &Select, place: Place<'_>) -> Result<Resolved, Reason> {
        let with = With { ctes: &select.with, outer: place.with };
        let place = Place { with: Some(&with), ..place };
        self.descend(|resolver| {
            let (mut resolved, mut scopes) = (Select::default(), Vec::new());
            for block in &select.arms {
                let (block, scope) = resolver.block(block, place)?;
                resolved.arms.push(block);
                scopes.push(scope);
            }
            for term in &select.order {
                let expr = match scopes.as_slice() {
                    [scope] => resolver.order_term(&term.expr, scope)?,
                    _ => resolver.compound_term(&term.expr, &resolved.arms, &scopes)?,
                };
                resolved.order.push(OrderTerm { expr, ..*term });
            }
            let nothing = Scope::new(Place { outer: None, ..place });
            resolved.limit = resolver.optional(&select.limit, &nothing)?;
            resolved.offset = resolver.optional(&select.offset, &nothing)?;
            Ok(Resolved { select: resolved, names: scopes.swap_remove(0).column_names() })
        })
    }

    fn block<'a>(&mut self, block: &'a Block, place: Place<'a>) -> Result<(Block, Scope<'a>), Reason> {
        let mut scope = Scope::new(place);
        if !block.values.is_empty() {
            return self.values(block, scope);
        }
        scope.windows = &block.windows;
        let mut sources = self.sources(&block.sources, &mut scope)?;
        let mut items = Vec::new();
        for item in &block.items {
            let expanded = match &item.expr {
                Expr::Star(_)
                    if self.depth > 1 && scope.columns.iter().any(|column| column.merged_type.is_some()) =>
                {
                    return Err(MERGED.into());
                }
                Expr::Star(table) => scope.star(table.as_deref())?,
                _ => vec![item.clone()],
            };
            for item in expanded {
                items.push(Item::of(self.expr(&item.expr, &scope)?));
                scope.items.push(item);
            }
        }
        scope.sees_aliases = true;
        self.join_conditions(&block.sources, &mut sources, &scope)?;
        let group_by = block.group_by.iter().map(|term| self.group_term(term, &scope));
        let mut resolved = Block {
            group_by: group_by.collect::<Result<_, _>>()?,
            filter: self.optional(&block.filter, &scope)?,
            having: self.optional(&block.having, &scope)?,
            compound: block.compound,
            distinct: block.distinct,
            items,
            sources,
            ..Block::default()
        };
        if resolved.is_total() {
            allow_nulls(&mut resolved);
        }
        Ok((resolved, scope))
    }

    /// `VALUES …` as `SELECT * FROM (VALUES …)`, so that every arm has items.
    fn values<'a>(&mut self, block: &Block, mut scope: Scope<'a>) -> Result<(Block, Scope<'a>), Reason> {
        let mut values = Vec::new();
        for row in &block.values {
            values.push(row.iter().map(|value| self.expr(value, &scope)).collect::<Result<Vec<_>, _>>()?);
        }
        let (id, width) = (self.next_source(), values.first().ok_or(UNUSUAL)?.len());
        let rows = Select::from(Block { values, ..Block::default() });
        for index in 0..width {
            let name = format!("column{}", index + 1);
            let column =
                Column { source: id, index, name: name.as_str().into(), ty: rows.column_type(index) };
            scope.items.push(Item { alias: Some(name), ..Item::of(Expr::Column(column)) });
        }
        let items = scope.items.iter().map(|item| Item::of(item.expr.clone())).collect();
        let sources = vec![Source::of(Relation::Select(rows.into()), Alias::Id(id))];
        Ok((Block { compound: block.compound, items, sources, ..Block::default() }, scope))
    }
}

/// Where one group is made of no rows, every column is NULL.
fn allow_nulls(block: &mut Block) {
    for expr in block.items.iter_mut().map(|item| &mut item.expr).chain(&mut block.having) {
        let free: Vec<Column> = expr.free_columns().into_iter().cloned().collect();
        expr.replace(&mut |node| {
            let mut column = node.as_column().filter(|column| free.contains(column))?.clone();
            column.ty.is_never_null = false;
            Some(Expr::Column(column))
        });
    }
}
