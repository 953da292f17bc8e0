//! What planning one query has to go by.

use std::sync::Arc;

use crate::plan::compiled::{KeptTables, Role};
use crate::plan::resolve::dependencies::Dependencies;
use crate::plan::rewrite::splits::Splitter;
use crate::plan::template::Purpose;
use crate::sqlite::{Catalog, Session};
use crate::syntax::{Select, Source, SourceId};

#[derive(Clone, Copy)]
pub(in crate::plan) struct Context<'a> {
    pub(in crate::plan) session: &'a Session,
    pub(in crate::plan) catalog: &'a Catalog,
    pub(in crate::plan) dependencies: &'a Dependencies,
    /// How many parameters the caller binds.
    pub(in crate::plan) own_params: usize,
    /// The same with the lifted literals. A statement's own parameters follow those.
    pub(in crate::plan) params: usize,
    pub(in crate::plan) purpose: Purpose,
    pub(in crate::plan) parts: &'a [Part],
    pub(in crate::plan) switched_off: &'a [String],
}

/// A kept relation that has no plan yet.
pub(in crate::plan) struct Part {
    /// As it stood in the query.
    pub(in crate::plan) select: Select,
    pub(in crate::plan) sql: Arc<str>,
    /// Which of the query's parameters are its own, in order.
    pub(in crate::plan) params: Vec<usize>,
    pub(in crate::plan) tables: KeptTables,
    pub(in crate::plan) role: Role,
}

impl Context<'_> {
    pub(in crate::plan) fn splitter<'a>(&'a self, many: &'a [SourceId]) -> Splitter<'a> {
        Splitter { many, switched_off: self.switched_off }
    }

    pub(in crate::plan) fn is_slice(&self) -> bool {
        self.purpose == Purpose::Slice
    }

    /// Whether a kept relation takes one of the caller's parameters, and so tells queries apart.
    pub(in crate::plan) fn is_telling(&self, kept: usize) -> bool {
        self.parts[kept].params.iter().any(|&param| param < self.own_params)
    }

    /// The number of a statement's first parameter of its own.
    pub(in crate::plan) fn first_slot(&self) -> usize {
        self.params + 1
    }
}

/// The index of the kept relation that a source reads.
pub(in crate::plan) fn kept_index(source: &Source) -> Option<usize> {
    Some(source.kept()?.slot / 2)
}
