//! Building and inspecting resolved trees, in which sources have numbers and subqueries' columns have positions.

use super::{Alias, Block, Column, Expr, Relation, Select, Source, SourceId};

/// The name that a subquery in `FROM` gives to an item.
pub(crate) fn column_name(index: usize) -> String {
    format!("c{index}")
}

impl Expr {
    /// A column of a subquery in `FROM`.
    pub(crate) fn derived(source: SourceId, index: usize) -> Self {
        Self::Column(Column { source, index, name: column_name(index).into() })
    }
}

impl Block {
    /// Selects the first `width` columns of `select`, which becomes the source `id`.
    pub(crate) fn from_subquery(mut select: Select, id: SourceId, width: usize) -> Self {
        select.name_columns();
        let sources = vec![Source::of(Relation::Select(select.into()), Alias::Id(id))];
        Self { sources, ..Self::selecting((0..width).map(|index| Expr::derived(id, index))) }
    }
}

impl Select {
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

    pub(crate) fn has_repeated_source(&self) -> bool {
        let mut seen = ahash::HashSet::default();
        self.all_sources().into_iter().any(|source| !seen.insert(source.id()))
    }

    /// Numbers its sources from 0. It must name no others.
    pub(crate) fn renumber_sources(&mut self) {
        let mut numbers = ahash::HashMap::default();
        for source in self.all_sources() {
            let next = numbers.len();
            numbers.entry(source.id()).or_insert(next);
        }
        self.replace(&mut |node| {
            if let Expr::Column(column) = node {
                Some(Expr::Column(Column { source: *numbers.get(&column.source)?, ..column.clone() }))
            } else {
                None
            }
        });
        self.for_each_select(&mut |select| {
            select
                .arms
                .iter_mut()
                .flat_map(|block| &mut block.sources)
                .for_each(|source| source.alias = Alias::Id(numbers[&source.id()]));
        });
    }
}
