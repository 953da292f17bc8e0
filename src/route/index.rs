//! Queries by the values that their route tests. It may match too much, and never too little:
//! where a conversion by affinity is not certain, that test is left out.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};

use ahash::{HashMap, RandomState};
use rusqlite::types::ValueRef;
use smallvec::SmallVec;

use super::alternatives::Alternative;
use super::intervals::{Found, Intervals, QueryId};
use super::template_index::{self, TableTemplates, converted};
use crate::plan::Tested;
use crate::value::Value;

/// Two lists in one alternative multiply. The second is left out if that makes more entries than this.
const MAX_COMBINATIONS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct ValueIndex {
    /// The slot of its template, under which it notes each entry in the template index.
    template: u32,
    /// A row is looked up once for each.
    forms: Vec<Form>,
    /// By a hash of the form and of the values that its equalities test. Each is sorted.
    buckets: HashMap<u64, Found>,
    /// The same for the forms with a range.
    intervals: Intervals,
    entries: HashMap<QueryId, SmallVec<[Entry; 1]>>,
    hasher: RandomState,
}

/// The terms that an alternative tests.
#[derive(Debug, Default, PartialEq, Eq)]
struct Form {
    equal: Vec<usize>,
    range: Option<usize>,
    /// Those of the equalities that are on plain columns, by column.
    plain: Vec<Tested>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    bucket: u64,
    /// Its key in the template index.
    key: u64,
    form: usize,
    range: Option<Box<[u128; 2]>>,
}

impl ValueIndex {
    pub(super) fn new(template: u32) -> Self {
        Self { template, ..Self::default() }
    }

    /// Adds to what is filed for a query. `edge` is the term that a window's edge bounds.
    pub(super) fn file(
        &mut self,
        query: QueryId,
        tested: &[Tested],
        edge: Option<usize>,
        alternatives: &[Alternative],
        template_index: &mut TableTemplates,
    ) {
        let mut entries: SmallVec<[Entry; 1]> =
            alternatives.iter().flat_map(|alternative| self.entries_for(tested, edge, alternative)).collect();
        entries.sort_unstable();
        entries.dedup();
        entries.iter().for_each(|entry| self.edit(query, entry, true, template_index));
        self.entries.entry(query).or_default().append(&mut entries);
    }

    pub(super) fn remove(&mut self, query: QueryId, template_index: &mut TableTemplates) {
        self.entries
            .remove(&query)
            .iter()
            .flatten()
            .for_each(|entry| self.edit(query, entry, false, template_index));
    }

    /// Takes all its entries out of the template index.
    pub(super) fn withdraw(&self, template_index: &mut TableTemplates) {
        self.entries.values().flatten().for_each(|entry| {
            template_index.edit(self.template, &self.forms[entry.form].plain, entry.key, false)
        });
    }

    /// Whether a window's edge, on this term, would be among a query's tests.
    pub(super) fn takes_edge(&self, query: QueryId, term: usize) -> bool {
        let takes = |entry: &Entry| {
            self.forms[entry.form].equal.is_empty() || self.forms[entry.form].range == Some(term)
        };
        self.entries.get(&query).is_some_and(|entries| entries.iter().any(takes))
    }

    fn entries_for(
        &mut self,
        tested: &[Tested],
        edge: Option<usize>,
        alternative: &Alternative,
    ) -> Vec<Entry> {
        let (mut form, mut buckets) = (Form::default(), vec![(0, 0_u64)]);
        for (term, values) in &alternative.equal {
            let combined = buckets.iter().flat_map(|&bucket| values.iter().map(move |value| (bucket, value)));
            let is_small =
                buckets.len() == 1 || values.len() == 1 || buckets.len() * values.len() <= MAX_COMBINATIONS;
            let extend = |((bucket, key), value): ((u64, u64), &Value)| {
                let added = if tested[*term].column.is_some() {
                    template_index::hash(tested[*term], value)?
                } else {
                    0
                };
                Some((self.extend(bucket, tested[*term], value)?, key.wrapping_add(added)))
            };
            if let Some(Some(extended)) = is_small.then(|| combined.map(extend).collect()) {
                buckets = extended;
                form.equal.push(*term);
                form.plain.extend(tested[*term].column.map(|_| tested[*term]));
            }
        }
        form.plain.sort_by_key(|tested| tested.column);
        // The term with the most bounds, or else the edge, which comes last.
        let sides = |term: &usize| {
            [&alternative.at_least, &alternative.at_most]
                .into_iter()
                .filter(|bounds| bounds.iter().any(|(own, _)| own == term))
                .count()
        };
        form.range = alternative.bounds().max_by_key(|term| (sides(term), edge == Some(*term)));
        let range = form.range.map(|term| {
            let places = |bounds: &'_ [(usize, Value)]| {
                bounds
                    .iter()
                    .filter(|(own, _)| *own == term)
                    .filter_map(|(_, value)| place(tested[term], value))
                    .collect::<Vec<_>>()
            };
            Box::new([
                places(&alternative.at_least).into_iter().max().unwrap_or(0),
                places(&alternative.at_most).into_iter().min().unwrap_or(u128::MAX),
            ])
        });
        let number = self.forms.iter().position(|known| *known == form).unwrap_or(self.forms.len());
        self.forms.extend((number == self.forms.len()).then_some(form));
        buckets
            .into_iter()
            .map(|(bucket, key)| Entry {
                key,
                bucket: bucket.wrapping_add(number as u64),
                form: number,
                range: range.clone(),
            })
            .collect()
    }

    fn edit(&mut self, query: QueryId, entry: &Entry, present: bool, template_index: &mut TableTemplates) {
        template_index.edit(self.template, &self.forms[entry.form].plain, entry.key, present);
        if let Some(&[low, high]) = entry.range.as_deref() {
            return self.intervals.edit(entry.bucket, low, high, query, present);
        }
        let queries = self.buckets.entry(entry.bucket).or_default();
        match (queries.binary_search(&query), present) {
            (Err(at), true) => queries.insert(at, query),
            (Ok(at), false) => {
                queries.remove(at);
            }
            _ => {}
        }
        if queries.is_empty() {
            self.buckets.remove(&entry.bucket);
        }
    }

    /// Adds the queries whose route a row with these terms may pass, some perhaps twice. Returns `None` if that cannot be told.
    pub(super) fn find(&self, tested: &[Tested], terms: &[Cow<'_, Value>], found: &mut Found) -> Option<()> {
        for (number, form) in (0..).zip(&self.forms) {
            let bucket = form
                .equal
                .iter()
                .try_fold(0, |bucket, &term| self.extend(bucket, tested[term], &terms[term]))?
                .wrapping_add(number);
            match form.range {
                Some(term) => self.intervals.find(bucket, place(tested[term], &terms[term])?, found),
                None => found.extend_from_slice(self.buckets.get(&bucket).map_or(&[], SmallVec::as_slice)),
            }
        }
        Some(())
    }

    fn extend(&self, bucket: u64, tested: Tested, value: &Value) -> Option<u64> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(bucket);
        tested.collation.canonical(&*converted(tested.affinity, value)?).hash(&mut hasher);
        Some(hasher.finish())
    }
}

/// A number that never goes down as the value goes up.
fn place(tested: Tested, value: &Value) -> Option<u128> {
    let number = |real: f64| {
        let bits = (real + 0.0).to_bits();
        1 << 120 | u128::from(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits })
    };
    let prefix = |class: u8, bytes: &[u8]| {
        let mut padded = [0; 16];
        padded.iter_mut().zip([class].iter().chain(bytes)).for_each(|(slot, byte)| *slot = *byte);
        u128::from_be_bytes(padded)
    };
    Some(match tested.collation.canonical(&*converted(tested.affinity, value)?).as_ref() {
        ValueRef::Null => 0,
        ValueRef::Integer(integer) => number(integer as f64),
        ValueRef::Real(real) => number(real),
        ValueRef::Text(bytes) => prefix(2, bytes),
        ValueRef::Blob(bytes) => prefix(3, bytes),
    })
}
