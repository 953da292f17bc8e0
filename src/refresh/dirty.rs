//! What a query has yet to take in.

use smallvec::SmallVec;

use crate::plan::Slice;

/// So few slices are always worth patching.
const FEW_SLICES: usize = 100;
/// What asking for one slice and placing its rows costs, in SQLite's steps of a full run.
pub(crate) const STEPS_PER_ASK: u64 = 60;

pub(super) type Slices = SmallVec<[Slice; 1]>;

#[derive(Debug, Default)]
pub(crate) enum Dirty {
    #[default]
    No,
    /// These slices, some perhaps more than once, and whatever its kept relations' changes reach.
    Some(Slices),
    All,
}

impl Dirty {
    /// Adds a slice, or without one everything. `cost` is the steps of a full run.
    pub(crate) fn add(&mut self, slice: Option<&Slice>, cost: u64) {
        self.touch();
        match (&mut *self, slice) {
            (Self::Some(slices), Some(slice)) if slices.iter().rev().take(4).any(|known| known == slice) => {}
            (Self::Some(slices), Some(slice)) if is_worth_patching(slices.len(), cost) => {
                slices.push(slice.clone())
            }
            _ => *self = Self::All,
        }
    }

    pub(crate) fn absorb(&mut self, other: Self, cost: u64) {
        match other {
            Self::No => {}
            Self::Some(slices) => {
                self.touch();
                slices.iter().for_each(|slice| self.add(Some(slice), cost));
            }
            Self::All => *self = Self::All,
        }
    }

    /// Has the query refreshed, though no slice is known to have changed.
    pub(crate) fn touch(&mut self) {
        if matches!(self, Self::No) {
            *self = Self::Some(Slices::new());
        }
    }
}

pub(super) fn is_worth_patching(slices: usize, cost: u64) -> bool {
    slices < FEW_SLICES || (slices as u64) < cost / STEPS_PER_ASK
}

pub(super) fn remove_repeats(slices: &mut Slices) {
    if slices.len() > 1 {
        let mut seen = ahash::HashSet::default();
        slices.retain(|slice| seen.insert(slice.clone()));
    }
}
