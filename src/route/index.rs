//! Queries by the values that their route tests. It may match too much, and never too little:
//! where a conversion by affinity is not certain, the query matches every row.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};

use ahash::{HashMap, HashSet, RandomState};
use rusqlite::types::ValueRef;
use smallvec::SmallVec;

use super::QueryId;
use super::intervals::Intervals;
use crate::capture::Image;
use crate::plan::{Route, Tested};
use crate::sqlite::Affinity;
use crate::value::Value;

#[derive(Debug, Default)]
pub(super) struct ValueIndex {
    /// By a hash of the values that the equalities test, for routes without a range.
    buckets: HashMap<u64, SmallVec<[QueryId; 4]>>,
    intervals: Intervals,
    uncertain: HashSet<QueryId>,
    hasher: RandomState,
}

impl ValueIndex {
    pub(super) fn edit(&mut self, route: &Route, params: &[Value], query: QueryId, present: bool) {
        let mut buckets: Option<SmallVec<[u64; 1]>> = Some([0].into());
        for (tested, operands) in &route.equal {
            let combined = |bucket: u64| operands.iter().map(move |operand| (bucket, operand.value(params)));
            let pairs = buckets.map(|buckets| buckets.into_iter().flat_map(combined));
            buckets = pairs
                .and_then(|pairs| pairs.map(|(bucket, value)| self.extend(bucket, *tested, value)).collect());
        }
        let Some(mut buckets) = buckets else {
            _ = if present { self.uncertain.insert(query) } else { self.uncertain.remove(&query) };
            return;
        };
        buckets.sort_unstable();
        buckets.dedup();
        for bucket in buckets {
            if let Some((tested, bounds)) = &route.range {
                let bound = |side: usize| {
                    bounds[side].as_ref().and_then(|operand| place(*tested, operand.value(params)))
                };
                self.intervals.edit(
                    bucket,
                    bound(0).unwrap_or(0),
                    bound(1).unwrap_or(u128::MAX),
                    query,
                    present,
                );
            } else if present {
                self.buckets.entry(bucket).or_default().push(query);
            } else if let Some(queries) = self.buckets.get_mut(&bucket) {
                queries.retain(|other| *other != query);
                if queries.is_empty() {
                    self.buckets.remove(&bucket);
                }
            }
        }
    }

    /// Adds the queries whose route the row may pass. Returns `None` if that cannot be told.
    pub(super) fn find(&self, route: &Route, row: Image<'_>, found: &mut Vec<QueryId>) -> Option<()> {
        let bucket = route
            .equal
            .iter()
            .try_fold(0, |bucket, (tested, _)| self.extend(bucket, *tested, row.get(tested.column)?))?;
        match &route.range {
            Some((tested, _)) => self.intervals.find(bucket, place(*tested, row.get(tested.column)?)?, found),
            None => found.extend_from_slice(self.buckets.get(&bucket).map_or(&[], SmallVec::as_slice)),
        }
        if !self.uncertain.is_empty() {
            found.extend(&self.uncertain);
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

/// The value as a comparison with the column sees it, unless that takes SQLite's own arithmetic.
fn converted(affinity: Affinity, value: &Value) -> Option<Cow<'_, Value>> {
    Some(match (affinity, value) {
        (Affinity::Text, Value::Integer(number)) => Cow::Owned(Value::Text(number.to_string())),
        (Affinity::Text, Value::Real(_)) | (Affinity::Numeric, Value::RawText(_)) => return None,
        (Affinity::Numeric, Value::Text(text)) => match text.parse::<i64>() {
            Ok(number) => Cow::Owned(Value::Integer(number)),
            Err(_) if text.contains('\0') || text.trim().parse::<f64>().is_ok() => return None,
            Err(_) => Cow::Borrowed(value),
        },
        _ => Cow::Borrowed(value),
    })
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
