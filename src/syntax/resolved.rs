//! Building and inspecting resolved trees, in which sources have numbers and subqueries' columns have positions.

use super::{
    Alias, Block, Call, Column, Expr, Item, Operator, Relation, Select, Source, SourceId, column_name,
};

impl Expr {
    /// The call, if this is one of an aggregate function, without `OVER`.
    pub(crate) fn as_aggregate(&self) -> Option<&Call> {
        if let Self::Call(call) = self {
            (call.is_aggregate && call.over.is_none()).then_some(call)
        } else {
            None
        }
    }

    pub(crate) fn has_aggregate(&self) -> bool {
        self.nodes().any(|node| node.as_aggregate().is_some())
    }

    pub(crate) fn has_collate(&self) -> bool {
        self.nodes().any(|node| matches!(node, Self::Apply(Operator::Collate(_), _)))
    }

    pub(crate) fn has_subquery(&self) -> bool {
        self.nodes().any(|node| node.subquery().is_some())
    }

    /// The columns that it takes from outside itself, once for each mention.
    pub(crate) fn free_columns(&self) -> Vec<&Column> {
        let own = self.nodes().filter_map(Self::as_column);
        own.chain(self.nodes().filter_map(Self::subquery).flat_map(Select::free_columns)).collect()
    }

    pub(crate) fn all_sources(&self) -> Vec<&Source> {
        self.nodes().filter_map(Self::subquery).flat_map(Select::all_sources).collect()
    }

    /// Whether it is the same for every row: it names no column, and reads no table of the database.
    pub(crate) fn is_constant(&self) -> bool {
        self.free_columns().is_empty()
            && !self.has_aggregate()
            && !self.nodes().filter_map(Self::subquery).any(Select::names_table)
    }

    pub(crate) fn as_column(&self) -> Option<&Column> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }
}

impl Block {
    /// Selects the first `width` columns of `select`, which becomes the source `id`.
    pub(crate) fn from_subquery(mut select: Select, id: SourceId, width: usize) -> Self {
        let columns = Self::selecting((0..width).map(|index| select.column(id, index)));
        select.name_columns();
        Self { sources: vec![Source::of(Relation::Select(select.into()), Alias::Id(id))], ..columns }
    }

    /// An expression of the block that has the source `holder`, passed up to this one through the subqueries on the way.
    pub(crate) fn expose(&mut self, holder: SourceId, expr: &Expr) -> Option<Expr> {
        self.sources.iter_mut().find_map(|source: &mut Source| {
            let id = source.id();
            if id == holder {
                return Some(expr.clone());
            }
            let select = source.select_mut().filter(|select| select.arms.len() == 1)?;
            let inner = select.arms[0].expose(holder, expr)?;
            // Beside arms of other types, SQLite may convert the values of a column that is there already.
            let is_plain = select.void_arms.iter().all(Vec::is_empty);
            let known = select.arms[0].items.iter().position(|item| item.expr == inner).filter(|_| is_plain);
            let index = known.unwrap_or_else(|| select.add_column(inner));
            Some(select.column(id, index))
        })
    }

    /// Whether it makes one row of each group.
    pub(crate) fn is_aggregate(&self) -> bool {
        !self.group_by.is_empty()
            || self.having.is_some()
            || self.items.iter().any(|item| item.expr.has_aggregate())
    }

    /// Whether it makes one group of all its rows. With no rows, it still has that group, with NULL for every column.
    pub(crate) fn is_total(&self) -> bool {
        self.group_by.is_empty() && self.is_aggregate()
    }

    /// The terms of its `GROUP BY`, written out.
    pub(crate) fn group_terms(&self) -> Vec<Expr> {
        self.group_by.iter().map(|term| self.term(term)).collect()
    }
}

impl Select {
    /// One of its columns as it is seen outside, where this is the source `source`.
    pub(crate) fn column(&self, source: SourceId, index: usize) -> Expr {
        Expr::Column(Column { source, index, name: column_name(index).into(), ty: self.column_type(index) })
    }

    /// Adds an item to a subquery with one arm, and returns its index.
    pub(crate) fn add_column(&mut self, expr: Expr) -> usize {
        let index = self.width();
        self.arms[0].items.push(Item { alias: Some(column_name(index)), ..Item::of(expr) });
        index
    }

    pub(crate) fn width(&self) -> usize {
        self.arms[0].items.len()
    }

    /// The columns that it takes from outside itself, once for each mention.
    pub(crate) fn free_columns(&self) -> Vec<&Column> {
        let own: ahash::HashSet<SourceId> = self.all_sources().into_iter().map(Source::id).collect();
        let columns = self.all_nodes().into_iter().filter_map(Expr::as_column);
        columns.filter(|column| !own.contains(&column.source)).collect()
    }

    /// Whether it calls a window function, outside its subqueries.
    pub(crate) fn has_window(&self) -> bool {
        self.exprs().flat_map(Expr::nodes).any(|node| matches!(node, Expr::Call(call) if call.over.is_some()))
    }

    /// Whether each of its rows stands for itself, whatever other rows there are. `DISTINCT` is not looked at.
    pub(crate) fn is_rowwise(&self) -> bool {
        let [block] = self.arms.as_slice() else { return false };
        self.limit.is_none()
            && self.with.is_empty()
            && block.values.is_empty()
            && !block.is_aggregate()
            && !self.has_window()
    }

    /// Makes it fit to be a subquery in `FROM`.
    pub(crate) fn name_columns(&mut self) {
        self.arms[0]
            .items
            .iter_mut()
            .enumerate()
            .for_each(|(index, item)| item.alias = Some(column_name(index)));
    }

    /// No source in it has this number, or a higher one.
    pub(crate) fn next_source(&self) -> SourceId {
        self.all_sources().into_iter().map(|source| source.id() + 1).max().unwrap_or(0)
    }

    /// Whether it reads a table of the database.
    pub(crate) fn names_table(&self) -> bool {
        self.all_sources()
            .into_iter()
            .any(|source| matches!(source.relation, Relation::Named { schema: Some(_), .. }))
    }

    pub(crate) fn renumber_repeated_sources(&mut self) {
        let mut seen = ahash::HashSet::default();
        if self.all_sources().into_iter().any(|source| !seen.insert(source.id())) {
            self.renumber_sources();
        }
    }

    /// Gives each source a number of its own, from 0 on, though it may be a copy of another. It must name nothing outside itself.
    pub(crate) fn renumber_sources(&mut self) {
        // The new numbers must differ from the old ones until all are given.
        let (first, mut count) = (self.next_source(), 0);
        self.for_each_select(&mut |select| {
            for arm in 0..select.arms.len() {
                let mut numbers = ahash::HashMap::default();
                for source in &mut select.arms[arm].sources {
                    numbers.insert(source.id(), first + count);
                    (source.alias, count) = (Alias::Id(first + count), count + 1);
                }
                let mut alone = Self {
                    order: std::mem::take(&mut select.order),
                    ..std::mem::take(&mut select.arms[arm]).into()
                };
                alone.move_columns(|source| numbers.get(&source).copied());
                (select.order, select.arms[arm]) = (alone.order, alone.arms.remove(0));
            }
        });
        self.move_columns(|source| source.checked_sub(first));
        self.for_each_select(&mut |select| {
            let sources = select.arms.iter_mut().flat_map(|block| &mut block.sources);
            sources.for_each(|source| source.alias = Alias::Id(source.id() - first));
        });
    }

    fn move_columns(&mut self, to: impl Fn(SourceId) -> Option<SourceId>) {
        self.replace(&mut |node| {
            let column = node.as_column()?;
            Some(Expr::Column(Column { source: to(column.source)?, ..column.clone() }))
        });
    }
}
