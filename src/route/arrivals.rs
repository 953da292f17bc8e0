//! The rows of an FTS5 index that may have come to match a search since its matches were listed.
//!
//! A row comes to match only by gaining a term that the search seeks, and hints have those terms. Together with
//! the list, these are all the rows that a search matches now, or has matched since.

use std::borrow::Cow;

use ahash::HashMap;

use super::alternatives::Alternative;
use super::index::ValueIndex;
use super::intervals::{Found, QueryId};
use super::template_index::TableTemplates;
use crate::capture::Image;
use crate::plan::Tested;
use crate::sqlite::SoughtTerms;
use crate::value::{Collation, Value};

/// Past this many rows, the searches are rerun, which lists their matches anew.
const MAX_ROWS: usize = 10_000;
const TERM: [Tested; 1] = [Tested { column: None, affinity: None, collation: Collation::Binary }];

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    by_term: ValueIndex,
    /// Nothing looks into it: a search hears of every row.
    template_index: TableTemplates,
    by_rowid: HashMap<Value, Arrived>,
}

/// In which searches a row may have arrived.
#[derive(Debug)]
pub(super) enum Arrived {
    InAny,
    /// Some of them may be gone by now.
    In(Found),
}

impl Arrivals {
    /// Without `sought`, any changed row may arrive.
    pub(super) fn add(&mut self, query: QueryId, sought: Option<SoughtTerms>) {
        let beginning_with = |prefix: Vec<u8>| Alternative {
            at_most: vec![(0, Value::Blob([&prefix[..], &[u8::MAX; 16]].concat()))],
            at_least: vec![(0, Value::Blob(prefix))],
            ..Alternative::default()
        };
        let alternatives = match sought {
            None => vec![Alternative::default()],
            Some(SoughtTerms { terms, are_prefixes: true }) => {
                terms.into_iter().map(beginning_with).collect()
            }
            Some(SoughtTerms { terms, .. }) => {
                vec![Alternative::one_of(0, terms.into_iter().map(Value::Blob).collect())]
            }
        };
        self.by_term.file(query, &TERM, None, &alternatives, &mut self.template_index);
    }

    pub(super) fn remove(&mut self, query: QueryId) {
        self.by_term.remove(query, &mut self.template_index);
    }

    /// Takes in a changed row. Returns nothing if it has had to forget all.
    pub(super) fn hear(&mut self, rowid: &Value, row: Image<'_>) -> Option<()> {
        match (self.seekers(row), self.by_rowid.remove(rowid)) {
            (Some(seekers), None) if seekers.is_empty() => {}
            (None, _) | (_, Some(Arrived::InAny)) => {
                self.by_rowid.insert(rowid.clone(), Arrived::InAny);
            }
            (Some(mut seekers), known) => {
                if let Some(Arrived::In(earlier)) = known {
                    seekers.extend(earlier);
                }
                seekers.sort_unstable();
                seekers.dedup();
                seekers.shrink_to_fit();
                self.by_rowid.insert(rowid.clone(), Arrived::In(seekers));
            }
        }
        if self.by_rowid.len() > MAX_ROWS {
            self.by_rowid.clear();
            return None;
        }
        Some(())
    }

    /// The searches that seek one of a row's terms, if those are known.
    fn seekers(&self, row: Image<'_>) -> Option<Found> {
        let Value::Blob(terms) = row.get(Image::TERMS)? else { return None };
        let mut found = Found::new();
        for term in terms.split(|&byte| byte == Image::END_OF_TERM) {
            self.by_term.find(&TERM, &[Cow::Owned(Value::Blob(term.into()))], &mut found)?;
        }
        Some(found)
    }

    pub(super) fn of(&self, rowid: &Value) -> Option<&Arrived> {
        self.by_rowid.get(rowid)
    }
}
