//! Which rows of an FTS5 index a commit has changed, and which terms they may have gained.
//!
//! A *posting* says that a row has a term, or has it no longer. FTS5 keeps postings in *leaves*, which are rows of its
//! `_data` table. So each posting that is new is in a leaf that the commit has written, beside any that a merge has
//! only moved. The format is described at the top of SQLite's `fts5_index.c`. Any bytes may come here.

use std::collections::BTreeMap;

use super::hints::{Hints, Image, MAX_IMAGES};
use super::varint::varint;
use crate::sqlite::{ColumnSet, Table};
use crate::value::Value;

/// Reading more leaves than this costs more than it spares.
pub(super) const MAX_LEAF_BYTES: usize = 512 << 10;
/// A long term in many rows could make a leaf stand for a great deal.
const MAX_TERM_BYTES: usize = 4 << 20;

/// By their ids in `_data`. The next leaf of a segment has the next id.
pub(super) type Leaves = BTreeMap<i64, Vec<u8>>;

/// The other rows of `_data` have totals, the list of segments, skip lists, and the ids of deleted rows.
pub(super) fn is_leaf(id: i64) -> bool {
    let (segment, is_skip_list) = (id >> 37, id >> 36 & 1 == 1);
    (1..1 << 16).contains(&segment) && !is_skip_list
}

/// What is known of one commit's writes to the storage of one index.
#[derive(Debug)]
pub(super) struct IndexChange {
    /// The rows that were written in `_docsize` or `_content`.
    pub(super) rowids: Vec<i64>,
    /// Whether those are all the rows that have changed.
    pub(super) has_all_rowids: bool,
    /// The leaves that are gone or rewritten, and those that are new. None if they were too many.
    pub(super) leaves: Option<[Leaves; 2]>,
}

impl IndexChange {
    /// Adds an image of each changed row: its rowid, and at [`Image::TERMS`] its terms.
    pub(super) fn hint(&self, index: &Table, hints: &mut Hints) {
        if self.rowids.is_empty() && self.has_all_rowids {
            return;
        }
        let hints = hints.table(&index.name, &index.id.iter().copied().chain([Image::TERMS]).collect());
        let mut push =
            |rowid: i64, terms: Value| hints.push(ColumnSet::ALL, [rowid.into(), terms].into_iter());
        match self.terms_by_row(index) {
            Some(rows) => rows.into_iter().for_each(|(rowid, terms)| push(rowid, Value::Blob(terms))),
            None if self.has_all_rowids => self.rowids.iter().for_each(|&rowid| push(rowid, Value::Null)),
            None => hints.give_up(),
        }
    }

    fn terms_by_row(&self, index: &Table) -> Option<BTreeMap<i64, Vec<u8>>> {
        let [old, new] = self.leaves.as_ref().filter(|_| self.rowids.len() <= MAX_IMAGES)?;
        let mut rows: BTreeMap<_, _> = self.rowids.iter().map(|&rowid| (rowid, Vec::new())).collect();
        let mut bytes_left = MAX_TERM_BYTES;
        let mut take = |term: &[u8], rowid: i64| {
            if !self.has_all_rowids || rows.contains_key(&rowid) {
                bytes_left = bytes_left.checked_sub(term.len() + 1)?;
                rows.entry(rowid).or_default().extend(term.iter().chain([&Image::END_OF_TERM]));
            }
            Some(())
        };
        let has_positions = index.full_text.has_positions;
        let (old_ends, new_ends) =
            (read_leaves(old, has_positions, &mut take)?, read_leaves(new, has_positions, &mut take)?);
        // The last term of a rewritten leaf may go on in one that is unchanged, whose rows we do not see.
        let is_unchanged = |(id, term): (&i64, &Vec<u8>)| {
            new_ends.get(id).is_none_or(|now| now == term)
                || old.contains_key(&(id + 1)) && new.contains_key(&(id + 1))
        };
        old_ends.iter().all(is_unchanged).then_some(rows)
    }
}

/// Hands each posting to `take`. Returns the term that each leaf ends in, or nothing if a leaf cannot be read.
fn read_leaves(
    leaves: &Leaves,
    has_positions: bool,
    take: &mut impl FnMut(&[u8], i64) -> Option<()>,
) -> Option<BTreeMap<i64, Vec<u8>>> {
    let mut ends: BTreeMap<i64, Vec<u8>> = BTreeMap::new();
    for (&id, leaf) in leaves {
        let mut term = ends.get(&(id - 1)).cloned().unwrap_or_default();
        // A term's first byte says whether it is a whole one, or a prefix that the index keeps too.
        read_leaf(leaf, &mut term, |term, list| {
            read_rowids(list, has_positions, |rowid| take(term.get(1..)?, rowid))
        })?;
        ends.insert(id, term);
    }
    Some(ends)
}

/// Hands `take` each term with its list of rows. `term` is the one that the leaf before ended in, or empty if that is not known.
fn read_leaf(
    leaf: &[u8],
    term: &mut Vec<u8>,
    mut take: impl FnMut(&[u8], &[u8]) -> Option<()>,
) -> Option<()> {
    const HEADER: usize = 4;
    let &[a, b, c, d] = leaf.first_chunk()?;
    let (first_rowid, body_size) = (u16::from_be_bytes([a, b]).into(), u16::from_be_bytes([c, d]).into());
    let (body, mut footer) = leaf.split_at_checked(body_size)?;
    let mut starts: Vec<usize> = Vec::new();
    while !footer.is_empty() {
        starts.push(starts.last().unwrap_or(&0).checked_add(size(&mut footer)?)?);
    }
    starts.push(body_size);

    // Before its first term, a leaf goes on with the last one of the leaf before.
    if starts[0] > HEADER && term.is_empty() {
        return None;
    } else if first_rowid != 0 {
        take(term, body.get(first_rowid..starts[0])?)?;
    }
    for (number, bounds) in starts.windows(2).enumerate() {
        let mut entry = body.get(bounds[0]..bounds[1])?;
        let shared = if number == 0 { 0 } else { size(&mut entry)? };
        let own = size(&mut entry)?;
        (shared <= term.len()).then(|| term.truncate(shared))?;
        term.extend(entry.split_off(..own)?);
        take(term, entry)?;
    }
    Some(())
}

/// Each rowid is the difference from the one before, and is followed by the term's positions, which may run on into the next leaf.
fn read_rowids(mut list: &[u8], has_positions: bool, mut take: impl FnMut(i64) -> Option<()>) -> Option<()> {
    let mut rowid = 0_u64;
    while !list.is_empty() {
        rowid = rowid.wrapping_add(varint(&mut list)?);
        take(rowid.cast_signed())?;
        let skipped = match has_positions {
            // The lowest bit marks a deletion, as zeros do where there are no positions.
            true if !list.is_empty() => size(&mut list)? / 2,
            _ => list.iter().take_while(|&&byte| byte == 0).count(),
        };
        list = list.get(skipped..).unwrap_or_default();
    }
    Some(())
}

fn size(bytes: &mut &[u8]) -> Option<usize> {
    varint(bytes)?.try_into().ok()
}

/// What the fuzz target `page` calls.
#[cfg(fuzzing)]
pub(super) fn parse_leaf(bytes: &[u8]) {
    let leaves = Leaves::from([(1, bytes.to_vec()), (2, bytes.to_vec())]);
    _ = [true, false].map(|has_positions| read_leaves(&leaves, has_positions, &mut |_, _| Some(())));
}
