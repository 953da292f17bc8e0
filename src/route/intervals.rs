//! Finds the intervals that hold a point, at a cost that follows the number found.
//!
//! Each interval is filed under the smallest aligned power-of-two block that holds it, so it
//! reaches over that block's middle. A point lies in one block of each size. On the left of the
//! middle only the lower bounds matter, and on the right only the upper.

use std::collections::{BTreeMap, BTreeSet};

pub(crate) type QueryId = u32;
pub(super) type Found = smallvec::SmallVec<[QueryId; 4]>;

/// A bucket, the number of low bits that vary inside the block, and the bits above them.
type Block = (u64, u32, u128);

#[derive(Debug, Default)]
pub(super) struct Intervals {
    by_low: BTreeSet<(Block, u128, QueryId)>,
    by_high: BTreeSet<(Block, u128, QueryId)>,
    /// How many intervals there are in blocks of each size.
    sizes: BTreeMap<u32, usize>,
}

fn block(bucket: u64, bits: u32, point: u128) -> Block {
    (bucket, bits, point.checked_shr(bits).unwrap_or(0))
}

impl Intervals {
    pub(super) fn edit(&mut self, bucket: u64, low: u128, high: u128, query: QueryId, present: bool) {
        if low > high {
            return;
        }
        let bits = u128::BITS - (low ^ high).leading_zeros();
        let block = block(bucket, bits, low);
        for (set, bound) in [(&mut self.by_low, low), (&mut self.by_high, high)] {
            _ = if present { set.insert((block, bound, query)) } else { set.remove(&(block, bound, query)) };
        }
        let count = self.sizes.entry(bits).or_default();
        *count = if present { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.sizes.remove(&bits);
        }
    }

    pub(super) fn find(&self, bucket: u64, point: u128, found: &mut Found) {
        for &bits in self.sizes.keys() {
            let block = block(bucket, bits, point);
            let matches = if bits == 0 || point >> (bits - 1) & 1 == 0 {
                self.by_low.range((block, 0, 0)..=(block, point, QueryId::MAX))
            } else {
                self.by_high.range((block, point, 0)..=(block, u128::MAX, QueryId::MAX))
            };
            found.extend(matches.map(|(.., query)| *query));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_the_intervals_that_hold_a_point() {
        let ends: Vec<u128> = (0..12).chain([1 << 64, u128::MAX]).collect();
        let all: Vec<(u128, u128)> =
            ends.iter().flat_map(|&low| ends.iter().map(move |&high| (low, high))).collect();
        let mut intervals = Intervals::default();
        (0..).zip(&all).for_each(|(query, &(low, high))| intervals.edit(7, low, high, query, true));
        for &point in &ends {
            let mut found = Found::new();
            intervals.find(7, point, &mut found);
            intervals.find(8, point, &mut found);
            found.sort_unstable();
            let holding = (0..).zip(&all).filter(|(_, (low, high))| (low..=high).contains(&&point));
            assert_eq!(found.to_vec(), holding.map(|(query, _)| query).collect::<Vec<_>>());
        }
        (0..).zip(&all).for_each(|(query, &(low, high))| intervals.edit(7, low, high, query, false));
        assert!(intervals.sizes.is_empty() && intervals.by_low.is_empty() && intervals.by_high.is_empty());
    }
}
