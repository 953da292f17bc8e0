//! The select list of a derived statement: the user's columns, then what sorting and patching need.

use crate::plan::compiled::Sorting;
use crate::plan::facts::functions::is_deterministic;
use crate::plan::facts::sources::Sources;
use crate::plan::facts::sources::known_collation;
use crate::plan::reason::Reason;
use crate::plan::routes::conditions::operand;
use crate::plan::terms::SortKey;
use crate::sqlite::Session;
use crate::syntax::{Block, Expr, Item, Select, SourceId};
use crate::value::Collation;

pub(in crate::plan) struct Selection<'a> {
    sources: &'a Sources<'a>,
    pub(in crate::plan) items: Vec<Item>,
    /// What makes two items the same: the table's column that each is, or else the expression.
    identities: Vec<Expr>,
    /// Whether what is added may be one of the first items.
    pub(in crate::plan) shares_columns: bool,
    given: usize,
}

impl<'a> Selection<'a> {
    pub(in crate::plan) fn new(sources: &'a Sources<'a>, items: &[Item]) -> Self {
        let mut selection = Self {
            sources,
            items: items.to_vec(),
            identities: Vec::new(),
            shares_columns: true,
            given: items.len(),
        };
        selection.identities = items.iter().map(|item| selection.identity(&item.expr)).collect();
        selection
    }

    fn identity(&self, expr: &Expr) -> Expr {
        self.sources.origin(expr).map_or_else(|| expr.clone(), |column| Expr::Column(column.clone()))
    }

    fn find(&self, identity: &Expr) -> Option<usize> {
        (if self.shares_columns { 0 } else { self.given }..self.items.len())
            .find(|&at| self.identities[at] == *identity)
    }

    fn push(&mut self, identity: Expr, expr: Expr) -> usize {
        self.identities.push(identity);
        self.items.push(Item::of(expr));
        self.items.len() - 1
    }

    /// The position of `expr`, which is added if it is not there.
    pub(in crate::plan) fn add(&mut self, expr: &Expr) -> usize {
        let identity = self.identity(expr);
        self.find(&identity).unwrap_or_else(|| self.push(identity, expr.clone()))
    }

    /// A sort key has its own collation, so any item with its value serves.
    fn add_sorted(&mut self, expr: &Expr) -> usize {
        self.find(&self.identity(expr)).unwrap_or_else(|| self.add(expr.uncollated()))
    }

    /// The same for an expression of the block that has the source `holder`, which is `block` or a subquery in its `FROM`.
    pub(in crate::plan) fn add_from(
        &mut self,
        block: &mut Block,
        holder: SourceId,
        expr: &Expr,
    ) -> Option<usize> {
        let identity = self.identity(expr);
        self.find(&identity).or_else(|| Some(self.push(identity, block.expose(holder, expr)?)))
    }

    /// The user's order and limit. The caller adds what settles ties.
    pub(in crate::plan) fn sorting(&mut self, select: &Select, session: &Session) -> Result<Sorting, Reason> {
        let mut order = Vec::new();
        for term in &select.order {
            let expr = select.arms[0].term(&term.expr);
            let (column, collation) = (self.add_sorted(&expr), known_collation(&expr)?);
            order.push(SortKey {
                column,
                collation,
                descending: term.descending,
                nulls_first: term.puts_nulls_first(),
            });
        }
        if select.arms[0].distinct && self.items.len() > self.given {
            return Err("it has DISTINCT and sorts by something that it does not select".into());
        }
        let computed = |expr: &Expr| {
            let is_known = expr.is_constant()
                && expr.all_nodes().iter().all(|node| is_deterministic(node, self.sources.catalog));
            is_known
                .then(|| operand(expr, session))
                .flatten()
                .ok_or("its LIMIT or OFFSET reads a table; use a number or a parameter")
        };
        let [limit, offset] =
            [&select.limit, &select.offset].map(|clause| clause.as_ref().map(computed).transpose());
        Ok(Sorting { order, by_arrival: false, only_picks: false, limit: limit?, offset: offset? })
    }
}

impl Sorting {
    /// Has the rows keep their places, if neither an order nor a key gives them any.
    pub(in crate::plan) fn keep_places(&mut self, is_keyed: bool) {
        let is_free = self.order.is_empty() && !is_keyed;
        (self.by_arrival, self.only_picks) =
            (is_free && self.limit.is_none(), is_free && self.limit.is_some());
    }

    /// Adds sort keys. With `follow`, they run the same way as the last, so that an index can still give the order.
    pub(in crate::plan) fn break_ties(
        &mut self,
        columns: impl IntoIterator<Item = (usize, Collation)>,
        follow: bool,
    ) {
        let descending = follow && self.order.last().is_some_and(|key| key.descending);
        for (column, collation) in columns {
            if !self.order.iter().any(|key| (key.column, key.collation) == (column, collation)) {
                self.order.push(SortKey { column, collation, descending, nulls_first: !descending });
            }
        }
    }
}
