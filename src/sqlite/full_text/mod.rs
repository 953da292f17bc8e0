//! Full-text search. [`FullText`] has all that livelite knows of FTS5, and the stages know FTS5 only through it.
//!
//! Capture asks where an index is stored, and what its `leaves` say. Planning asks how a query searches an index, its
//! `usage`. Routing asks which `terms` a search looks for.

mod leaves;
mod options;
pub(crate) mod search;
mod terms;
mod usage;

pub(crate) use leaves::Leaves;
use options::Options;
pub(crate) use terms::SoughtTerms;
use terms::Tokenizer;
use usage::Usage;

use std::collections::BTreeMap;

use super::modules::module;
use crate::syntax::{Expr, Select, SourceId};

/// An FTS5 index whose changes can be told by row.
#[derive(Debug)]
pub(crate) struct FullText {
    name: String,
    /// Whether the index says where in a row a term is. With `detail = none`, it does not.
    has_positions: bool,
    /// Whether it keeps all its text in its own [`Storage::Text`].
    pub(crate) stores_text: bool,
    tokenizer: Tokenizer,
}

/// A table in which an index is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// It has a row for each of the index's, under the same rowid.
    Rows,
    /// The same, with the text.
    Text,
    Leaves,
}

impl Storage {
    pub(crate) const fn suffix(self) -> &'static str {
        match self {
            Self::Rows => "_docsize",
            Self::Text => "_content",
            Self::Leaves => "_data",
        }
    }
}

impl FullText {
    /// None for any other table, and for an index that has no [`Storage::Rows`].
    pub(super) fn of(name: &str, definition: &str) -> Option<Self> {
        module(definition).filter(|module| module == "fts5")?;
        let options = Options::of(definition);
        (!options.says("columnsize", "0")).then(|| Self {
            name: name.into(),
            has_positions: !options.says("detail", "none"),
            stores_text: options.get("content").is_none(),
            tokenizer: Tokenizer::of(&options),
        })
    }

    /// Whether the index with this definition has no storage of that suffix. SQLite takes a user's table of that name for it anyway.
    pub(super) fn lacks(definition: &str, suffix: &str) -> bool {
        let (options, is) =
            (Options::of(definition), |storage: Storage| storage.suffix().eq_ignore_ascii_case(suffix));
        let keeps_unindexed = definition.to_ascii_lowercase().contains("contentless_unindexed");
        match module(definition).as_deref() {
            Some("fts4" | "fts5") if is(Storage::Text) => {
                options.get("content").is_some() && !keeps_unindexed
            }
            Some("fts5") if is(Storage::Rows) => options.says("columnsize", "0"),
            _ => false,
        }
    }

    /// Whether a function works only on a row of an index, and depends on nothing else. SQLite does not flag those.
    pub(crate) fn is_function(name: &str) -> bool {
        ["match", "highlight", "snippet", "bm25"].contains(&name)
    }

    pub(crate) fn table_of(&self, storage: Storage) -> String {
        self.name.clone() + storage.suffix()
    }

    /// Which of the index's tables this is, if any.
    pub(crate) fn storage(&self, table: &str) -> Option<Storage> {
        let suffix = table.strip_prefix(&self.name)?;
        let own = [Some(Storage::Rows), self.stores_text.then_some(Storage::Text), Some(Storage::Leaves)];
        own.into_iter().flatten().find(|storage| storage.suffix() == suffix)
    }

    /// Whether a row of [`Storage::Leaves`] is a leaf.
    pub(crate) fn is_leaf(id: i64) -> bool {
        leaves::is_leaf(id)
    }

    /// Hands `take` each term with each row that it is posted for. Returns the term that each leaf ends in, or nothing if a leaf cannot be read.
    pub(crate) fn read_postings(
        &self,
        leaves: &Leaves,
        take: &mut impl FnMut(&[u8], i64) -> Option<()>,
    ) -> Option<BTreeMap<i64, Vec<u8>>> {
        leaves::read_leaves(leaves, self.has_positions, take)
    }

    /// None where that cannot be told.
    pub(crate) fn sought_by(&self, search: &str) -> Option<SoughtTerms> {
        self.tokenizer.sought_by(search)
    }

    /// What is searched for, if `condition` is a search in this index as the source `source`.
    pub(crate) fn sought<'a>(&self, condition: &'a Expr, source: SourceId) -> Option<&'a Expr> {
        usage::sought(condition, source, &self.name)
    }

    /// What `select` takes from this index, which is its source `source`, and has its rowid in the column `rowid`.
    pub(crate) fn usage(&self, select: &Select, source: SourceId, rowid: usize) -> Usage {
        Usage::of(select, source, rowid, &self.name)
    }

    /// What the fuzz target `page` calls.
    #[cfg(fuzzing)]
    pub(crate) fn parse_leaf(bytes: &[u8]) {
        leaves::parse_leaf(bytes);
    }
}
