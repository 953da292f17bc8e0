//! Finds the hashes in which two sets differ, at a cost that follows the difference: an invertible Bloom lookup table.
//!
//! Each hash is XORed into three cells. The server XORs its own hashes into the device's table, so those that both have cancel.
//! A cell that is left with one hash shows that by its checksum, and taking that hash out leaves other cells with one. That
//! empties a table of about 1.3 cells for each difference. If it gets stuck, the device sends a larger table.

use ahash::HashSet;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Error, Result};

/// Each size is four times the one before.
pub(super) const FIRST_CELLS: usize = 24;
pub(super) const CELL_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Cell {
    hashes: u64,
    checksums: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Sketch(Vec<Cell>);

impl Sketch {
    /// `cells` is a multiple of three.
    pub(super) fn new(cells: usize) -> Self {
        Self(vec![Cell::default(); cells])
    }

    /// One cell in each third of the table, and the checksum.
    fn places(&self, hash: u64) -> ([usize; 3], u32) {
        let (mixed, third) = (xxhash_rust::xxh3::xxh3_128(&hash.to_le_bytes()), self.0.len() / 3);
        let word = |at: usize| (mixed >> (32 * at)) as u32;
        ([0, 1, 2].map(|at| at * third + word(at) as usize % third), word(3))
    }

    /// Puts a hash in, or takes it out if it is there.
    pub(super) fn toggle(&mut self, hash: u64) -> [usize; 3] {
        let (places, checksum) = self.places(hash);
        for place in places {
            self.0[place].hashes ^= hash;
            self.0[place].checksums ^= checksum;
        }
        places
    }

    /// The hashes that are in just one of this table and `others`, unless they are too many.
    pub(super) fn difference(&self, others: impl Iterator<Item = u64>) -> Option<HashSet<u64>> {
        let (mut table, mut found) = (self.clone(), HashSet::default());
        others.for_each(|hash| _ = table.toggle(hash));
        let mut to_try: Vec<usize> = (0..table.0.len()).collect();
        while let Some(place) = to_try.pop() {
            let cell = table.0[place];
            if cell != Cell::default() && table.places(cell.hashes).1 == cell.checksums {
                // Only a forged table would go on for ever.
                (found.insert(cell.hashes) && found.len() <= table.0.len()).then_some(())?;
                to_try.extend(table.toggle(cell.hashes));
            }
        }
        table.0.iter().all(|cell| *cell == Cell::default()).then_some(found)
    }

    pub(super) fn to_text(&self) -> String {
        let bytes = |cell: &Cell| cell.hashes.to_le_bytes().into_iter().chain(cell.checksums.to_le_bytes());
        STANDARD.encode(self.0.iter().flat_map(bytes).collect::<Vec<u8>>())
    }

    pub(crate) fn from_text(text: &str) -> Result<Self> {
        let is_whole = |bytes: &Vec<u8>| !bytes.is_empty() && bytes.len().is_multiple_of(3 * CELL_BYTES);
        let bytes = STANDARD.decode(text).ok().filter(is_whole);
        let cell = |&[hashes @ .., a, b, c, d]: &[u8; CELL_BYTES]| Cell {
            hashes: u64::from_le_bytes(hashes),
            checksums: u32::from_le_bytes([a, b, c, d]),
        };
        let bytes = bytes.ok_or_else(|| Error::bad_request("the sketch cannot be read"))?;
        Ok(Self(bytes.as_chunks().0.iter().map(cell).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_whole_or_not_at_all() {
        let hashes: Vec<u64> = (0..10_100_i64).map(|n| crate::sync::manifest::hash_of(&[n.into()])).collect();
        let difference = |cells| {
            let mut sketch = Sketch::new(cells);
            hashes[..10_000].iter().for_each(|&hash| _ = sketch.toggle(hash));
            Sketch::from_text(&sketch.to_text()).unwrap().difference(hashes[100..].iter().copied())
        };
        assert_eq!(difference(96), None);
        assert_eq!(difference(384), Some(hashes[..100].iter().chain(&hashes[10_000..]).copied().collect()));
    }
}
