//! The few places in which a patch has changed a list, so that the delta need not compare the two versions to find them.

use smallvec::SmallVec;

use super::list::{Placed, Rows};

/// With more rows than this on either side, comparing costs less for each row.
const MAX_ROWS: usize = 4;

type Positions = SmallVec<[u32; MAX_ROWS]>;

#[derive(Debug, Default)]
pub(crate) struct Edits {
    /// The address of the version before the edits. None when the edits are not known.
    from: Option<usize>,
    /// In order, the positions that the removed rows had in that version.
    removed: Positions,
    /// In order, the positions that the inserted rows have now.
    inserted: Positions,
}

impl Edits {
    /// Starts to record the edits to `rows`.
    pub(crate) fn to(rows: &Rows) -> Self {
        Self { from: Some(rows.address()), ..Self::default() }
    }

    pub(crate) fn note_insert(&mut self, at: usize) {
        let Some(at) = self.position(at, self.inserted.len()) else { return };
        let before = self.inserted.partition_point(|&other| other < at);
        for later in &mut self.inserted[before..] {
            *later += 1;
        }
        self.inserted.insert(before, at);
    }

    pub(crate) fn note_removal(&mut self, at: usize) {
        let Some(at) = self.position(at, self.removed.len()) else { return };
        let before = self.inserted.partition_point(|&other| other < at);
        if self.inserted.get(before) == Some(&at) {
            self.inserted.remove(before);
        } else {
            // Its place among the old rows that are left, and then among all old rows.
            let was = self.removed.iter().fold(at - before as u32, |was, &gone| was + u32::from(gone <= was));
            self.removed.insert(self.removed.partition_point(|&gone| gone < was), was);
        }
        for later in &mut self.inserted[before..] {
            *later -= 1;
        }
    }

    /// Gives up if a side that has `count` rows is full.
    fn position(&mut self, at: usize, count: usize) -> Option<u32> {
        if count == MAX_ROWS || at > i32::MAX as usize {
            self.from = None;
        }
        self.from.map(|_| at as u32)
    }

    /// What [`Rows::unshared`] would find, if these are the edits from `before`. They must have led to `after`.
    pub(super) fn unshared<'a>(
        &self,
        before: &'a Rows,
        after: &'a Rows,
    ) -> Option<[SmallVec<[Placed<'a>; MAX_ROWS]>; 2]> {
        (self.from == Some(before.address())).then_some(())?;
        let rows = |rows: &'a Rows, positions: &Positions| {
            let mut placed = SmallVec::new();
            for &at in positions {
                placed.push((at as usize, &rows[at as usize]));
            }
            placed
        };
        Some([rows(before, &self.removed), rows(after, &self.inserted)])
    }
}
