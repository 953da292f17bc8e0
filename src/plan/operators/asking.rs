//! The statement that asks for one slice, and the query that a costly slice becomes.
//!
//! Asking for a slice works out each of its groups and windows from all their rows. Where that takes long, the slice
//! becomes a live query of its own. Its key is then a parameter, so its subqueries name nothing outside themselves and
//! are kept. That is how state is held for the keys that are asked for, and for no others.

use crate::plan::facts::governing::Bound;
use crate::plan::facts::merging::merges_rows;
use crate::plan::rewrite::first_rows;
use crate::plan::routes::context::{Context, kept_index};
use crate::plan::routes::links::Tree;
use crate::syntax::{Block, Expr, Operator, OrderTerm, Relation, Select, SourceId, Writer};
use crate::value::{Affinity, Collation};

/// What confines the statements of a branch to one slice.
pub(super) struct SliceFilter {
    /// Each for the block that has a source.
    restrictions: Vec<(SourceId, Expr)>,
    /// Conditions that the restrictions settle, each with what it comes to.
    settled: Vec<(Expr, Expr)>,
    /// The terms that have one value in a slice.
    pinned: Vec<Expr>,
    /// The columns of an anchor's row that subqueries name, each with an expression for it that names no column.
    unbound: Vec<(Expr, Expr)>,
}

impl SliceFilter {
    pub(super) fn of(select: &Select, tree: &Tree<'_>, bound: &Bound<'_>, first_slot: usize) -> Self {
        let nodes = select.all_nodes();
        let named = nodes.iter().filter_map(|node| node.subquery()).flat_map(Select::free_columns);
        let unbound = |column: Expr| Some((column.clone(), by_key(&column, tree, bound, first_slot)?));
        // As an expression, a column has no collation.
        let is_all_binary = |select: &Select| {
            select.all_nodes().iter().filter_map(|node| node.as_column()).all(|column| column.ty.is_binary())
        };
        let mut subqueries = nodes.iter().filter_map(|node| node.subquery());
        let can_unbind = subqueries.all(is_all_binary);
        let is_rowid = |column: &Expr| {
            bound
                .origin(column)
                .is_some_and(|at| bound.occurrences[at.occurrence].table.rowid == Some(at.column))
        };
        let named =
            named.map(|column| Expr::Column(column.clone())).filter(|column| can_unbind || is_rowid(column));
        Self {
            restrictions: tree.restrictions(first_slot),
            settled: nodes
                .iter()
                .filter_map(|&node| Some((node.clone(), tree.settled(node, first_slot)?)))
                .collect(),
            pinned: tree.slicing.key.clone(),
            unbound: named.filter_map(unbound).collect(),
        }
    }

    /// The rows of `block` in the slice.
    fn rows(&self, block: &Block) -> Select {
        let mut asked = Select::from(block.clone());
        asked.replace(&mut |node| replacement(&self.settled, node));
        asked.for_each_select(&mut |select| {
            for block in &mut select.arms {
                let is_here =
                    |(source, _): &&(SourceId, Expr)| block.sources.iter().any(|own| own.id() == *source);
                let tests: Vec<Expr> =
                    self.restrictions.iter().filter(is_here).map(|(_, test)| test.clone()).collect();
                block.restrict(tests);
            }
        });
        if self.pinned.is_empty() { asked } else { first_rows::cut(&asked, &self.pinned).unwrap_or(asked) }
    }

    pub(super) fn ask(&self, block: &Block) -> String {
        Writer::by_key().statement(&self.rows(block))
    }

    /// The same as a query that can be planned. None where asking merges no rows, so that nothing could be spared.
    pub(super) fn own_query(&self, block: &Block, context: &Context<'_>) -> Option<String> {
        let mut select = self.rows(block);
        (!context.is_slice() && select.all_selects().into_iter().any(merges_rows)).then_some(())?;
        select.replace(&mut |node| {
            let mut node = node.subquery().map(|_| node.clone())?;
            node.subquery_mut()?.replace(&mut |inner| replacement(&self.unbound, inner));
            Some(node)
        });
        select.for_each_select(&mut |select| {
            for source in select.arms.iter_mut().flat_map(|arm| &mut arm.sources) {
                if let Some(mut part) = kept_index(source).map(|kept| context.parts[kept].select.clone()) {
                    part.name_columns();
                    source.relation = Relation::Select(part.into());
                }
            }
        });
        select.renumber_sources();
        Some(Writer::default().statement(&select))
    }
}

fn replacement(pairs: &[(Expr, Expr)], node: &Expr) -> Option<Expr> {
    pairs.iter().find(|(known, _)| known == node).map(|(_, replacement)| replacement.clone())
}

/// The value of `column` in the slice, if it is a column of the one row that the slice is of.
fn by_key(column: &Expr, tree: &Tree<'_>, bound: &Bound<'_>, first_slot: usize) -> Option<Expr> {
    let origin = bound.origin(column).filter(|origin| origin.occurrence == tree.anchors[0])?;
    let anchor = &bound.occurrences[origin.occurrence];
    // A kept row is known by its values. Only an untyped column can have two spellings of one value, as 1 and 1.0.
    let is_in_key = || {
        let own = anchor.table.column_expr(anchor.source, origin.column);
        let mut key = tree.key(origin.occurrence).iter().zip(&tree.slicing.collations);
        key.any(|(term, collation)| *term == own && *collation == Collation::Binary)
            && anchor.table.columns[origin.column].affinity != Affinity::Blob
    };
    (tree.slicing.is_by_row() || anchor.table.is_kept() && tree.anchors.len() == 1 && is_in_key())
        .then_some(())?;
    if anchor.table.rowid == Some(origin.column) {
        return Some(Expr::Apply(Operator::Cast("INTEGER".into()), vec![Expr::Param(first_slot)]));
    }
    let mut row = tree.join(&tree.anchors, vec![anchor.table.column_expr(anchor.source, origin.column)]);
    row.filter = Expr::all(tree.in_slice(origin.occurrence, first_slot));
    // With an order, the subquery has no choice of its first row, and can be patched.
    let order = vec![OrderTerm { expr: Expr::Output(0), descending: false, nulls_first: None }];
    Some(Expr::Scalar(Box::new(Select { order, ..row.into() }))).filter(|value| !value.ty().may_be_json)
}
