//! The operations that turn one version of a result into another.
//!
//! Only rows that the two versions do not share are looked at. The shared rows between them are
//! never touched, and a row's *gap* is the number of shared rows before it.

use smallvec::smallvec;

use super::edits::Edits;
use super::list::Placed;
use super::matching::{Few, longest_increasing, pair_by_content, pair_up};
use super::{Operation, Rows, Selective};
use crate::value::{Row, Value};

/// The bytes that an operation's name, position and key take on the wire, roughly.
const OPERATION_SIZE: usize = 44;
/// A delta of at most this many operations is never replaced by a snapshot.
const FEW_OPERATIONS: usize = 32;

pub(crate) struct Diff<'a> {
    old: Few<Placed<'a>>,
    new: Few<Placed<'a>>,
    /// For each of `new`, its former self in `old`.
    partners: Few<Option<usize>>,
    /// For each of `new`, whether it has a former self and need not move.
    stays: Few<bool>,
    after: &'a Rows,
}

impl<'a> Diff<'a> {
    /// Both versions must have the same columns and key. `edits` have led to `after`, and spare the comparison if they started from `before`.
    pub(crate) fn between(before: &'a Rows, after: &'a Rows, edits: &Edits) -> Self {
        let compare = || before.unshared(after).map(Few::from_vec);
        let known = edits.unshared(before, after).inspect(|known| debug_assert_eq!(*known, compare()));
        let [old, new] = known.unwrap_or_else(compare);
        let diff = Self::of(old, new, after);
        let moved =
            (0..diff.new.len()).filter(|&at| !diff.stays[at] && diff.pair(at).is_some_and(|(a, b)| a == b));
        let moved = moved.count();
        let (Some(first), Some(last)) = (diff.gaps().min(), diff.gaps().max()) else { return diff };
        if moved == 0 || first == last {
            return diff;
        }
        // Many moves may be fewer moves of the shared rows, and a move among equal rows is none.
        let span = |rows: &'a Rows, touched: usize| (first..last + touched).zip(rows.iter_from(first));
        let (old, new) = (span(before, diff.old.len()), span(after, diff.new.len()));
        if moved > 2 || old.clone().eq(new.clone()) {
            Self::of(old.collect(), new.collect(), after)
        } else {
            diff
        }
    }

    fn of(old: Few<Placed<'a>>, new: Few<Placed<'a>>, after: &'a Rows) -> Self {
        let rows = |side: &[Placed<'a>]| side.iter().map(|&(_, row)| row).collect::<Few<_>>();
        let partners = match after.key() {
            _ if old.is_empty() || new.is_empty() => smallvec![None; new.len()],
            None => pair_by_content(&with_gaps(&old), &with_gaps(&new)),
            key => pair_up(&rows(&old), &rows(&new), key),
        };
        let in_same_gap =
            |(at, partner): (usize, &Option<usize>)| partner.filter(|&was| gap(&old, was) == gap(&new, at));
        let stays = longest_increasing(&partners.iter().enumerate().map(in_same_gap).collect::<Few<_>>());
        let mut diff = Self { old, new, partners, stays, after };
        if after.key().is_none() {
            diff.pair_leftovers();
        }
        diff
    }

    /// Without a key, a row that takes the very place of another is that row, changed.
    fn pair_leftovers(&mut self) {
        let survivors = self.survivors();
        let mut was = 0;
        for at in 0..self.new.len() {
            match self.partners[at] {
                Some(partner) if self.stays[at] => was = partner + 1,
                Some(_) => {}
                None => {
                    let passed = |was: usize| match survivors[was] {
                        Some(now) => !self.stays[now],
                        None => gap(&self.old, was) < gap(&self.new, at),
                    };
                    while was < self.old.len() && passed(was) {
                        was += 1;
                    }
                    if survivors.get(was) == Some(&None) && gap(&self.old, was) == gap(&self.new, at) {
                        (self.partners[at], self.stays[at]) = (Some(was), true);
                        was += 1;
                    }
                }
            }
        }
    }

    fn gaps(&self) -> impl Iterator<Item = usize> {
        let ends =
            |side: &[Placed<'_>]| side.len().checked_sub(1).map(|last| [gap(side, 0), gap(side, last)]);
        [ends(&self.old), ends(&self.new)].into_iter().flatten().flatten()
    }

    /// For each of `old`, its later self in `new`.
    fn survivors(&self) -> Few<Option<usize>> {
        let mut survivors: Few<_> = smallvec![None; self.old.len()];
        for (at, partner) in self.partners.iter().enumerate() {
            if let Some(was) = partner {
                survivors[*was] = Some(at);
            }
        }
        survivors
    }

    fn pair(&self, at: usize) -> Option<(&'a Row, &'a Row)> {
        Some((self.old[self.partners[at]?].1, self.new[at].1))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.old.len() == self.new.len()
            && (0..self.new.len()).all(|at| self.stays[at] && self.pair(at).is_some_and(|(a, b)| a == b))
    }

    /// The memory that the new version holds and the old one does not, roughly.
    pub(crate) fn weight(&self) -> usize {
        let is_all_new = self.new.len() == self.after.len();
        let values =
            if is_all_new { self.after.size() } else { self.new.iter().map(|(_, row)| row.size()).sum() };
        values + 128 * self.new.len()
    }

    pub(crate) fn is_larger_than_snapshot(&self, selective: Selective) -> bool {
        if self.old.len() + self.new.len() <= FEW_OPERATIONS {
            return false;
        }
        let (mut count, mut size) = (self.old.len() - self.partners.iter().flatten().count(), 0);
        for (at, (_, row)) in self.new.iter().enumerate() {
            let sent = match self.pair(at) {
                Some((was, row)) if was == row => 0,
                Some((was, row)) if self.is_selective(was, row, selective) => {
                    changed(was, row).map(|(_, value)| value.size()).sum()
                }
                _ => row.size(),
            };
            count += usize::from(sent > 0) + usize::from(self.partners[at].is_some() && !self.stays[at]);
            size += sent;
        }
        count > FEW_OPERATIONS.max(self.after.len() / 2) && size + count * OPERATION_SIZE > self.after.size()
    }

    fn is_selective(&self, was: &Row, row: &Row, selective: Selective) -> bool {
        self.after.key().is_some() && selective.covers(changed(was, row).count(), row.values().len())
    }

    /// Deletes, then moves, then inserts and updates; and the bytes that selective updates left out.
    pub(crate) fn operations(&self, selective: Selective) -> (Vec<Operation>, usize) {
        let survivors = self.survivors();
        let gone = self.old.iter().zip(&survivors).rev().filter(|(_, survivor)| survivor.is_none());
        let mut operations: Vec<_> =
            gone.map(|((at, row), _)| Operation::Delete { at: *at, key: row.key_values() }).collect();
        self.moves(&survivors, &mut operations);
        let mut saved = 0;
        for (index, &(at, row)) in self.new.iter().enumerate() {
            operations.push(match self.pair(index) {
                None => Operation::Insert { at, row: row.clone() },
                Some((was, _)) if was == row => continue,
                Some((was, _)) if self.is_selective(was, row, selective) => {
                    let columns: Vec<_> =
                        changed(was, row).map(|(column, value)| (column, value.clone())).collect();
                    saved += row.size() - columns.iter().map(|(_, value)| value.size()).sum::<usize>();
                    Operation::Set { at, key: row.key_values(), columns }
                }
                Some(_) => Operation::Update { at, key: row.key_values(), row: row.clone() },
            });
        }
        (operations, saved)
    }

    /// The former selves of those changed rows that had so many bytes at least, each with the position that it has now.
    pub(crate) fn formers(&self, bytes: usize) -> Box<[(usize, Row)]> {
        let pairs = (0..self.new.len()).filter_map(|index| Some((self.new[index].0, self.pair(index)?)));
        pairs
            .filter(|(_, (was, row))| was.size() >= bytes && was != row)
            .map(|(at, (was, _))| (at, was.clone()))
            .collect()
    }

    /// Each moving row has a seat that it leaves and one that it takes, in one order with the rows
    /// that stay. A seat's position is its gap, plus the touched rows now seated before it.
    fn moves(&self, survivors: &[Option<usize>], operations: &mut Vec<Operation>) {
        let is_moving = |at: usize| self.partners[at].is_some() && !self.stays[at];
        if !(0..self.new.len()).any(is_moving) {
            return;
        }
        // (gap, staying rows before it, whether it is taken later, index in its list)
        let mut seats = Vec::new();
        let mut staying = 0;
        for (was, at) in survivors.iter().enumerate().filter_map(|(was, at)| Some((was, (*at)?))) {
            if self.stays[at] { staying += 1 } else { seats.push((gap(&self.old, was), staying, false, was)) }
        }
        staying = 0;
        for at in (0..self.new.len()).filter(|&at| self.partners[at].is_some()) {
            if self.stays[at] { staying += 1 } else { seats.push((gap(&self.new, at), staying, true, at)) }
        }
        seats.sort_unstable();
        let mut seated = Counts(vec![0; seats.len()]);
        let mut seat_of = vec![0; self.old.len()];
        for (seat, &(.., was)) in seats.iter().enumerate().filter(|(_, seat)| !seat.2) {
            seat_of[was] = seat;
            seated.add(seat, 1);
        }
        let position = |seated: &Counts, seat: usize| seats[seat].0 + seats[seat].1 + seated.before(seat);
        for (seat, &(.., at)) in seats.iter().enumerate().filter(|(_, seat)| seat.2) {
            let Some(left) = self.partners[at].map(|was| seat_of[was]) else { continue };
            let from = position(&seated, left);
            seated.add(left, -1);
            let to = position(&seated, seat);
            seated.add(seat, 1);
            if from != to {
                operations.push(Operation::Move { from, to, key: self.new[at].1.key_values() });
            }
        }
    }
}

fn gap(side: &[Placed<'_>], index: usize) -> usize {
    side[index].0 - index
}

fn with_gaps<'a>(side: &[Placed<'a>]) -> Vec<(usize, &'a [Value])> {
    (0..side.len()).map(|index| (gap(side, index), side[index].1.values())).collect()
}

fn changed<'a>(was: &'a Row, row: &'a Row) -> impl Iterator<Item = (usize, &'a Value)> {
    row.values().iter().enumerate().filter(|(column, value)| was.values()[*column] != **value)
}

/// A Fenwick tree.
struct Counts(Vec<usize>);

impl Counts {
    fn add(&mut self, mut at: usize, change: isize) {
        while let Some(count) = self.0.get_mut(at) {
            *count = count.wrapping_add_signed(change);
            at |= at + 1;
        }
    }

    fn before(&self, mut end: usize) -> usize {
        let mut sum = 0;
        while end > 0 {
            sum += self.0[end - 1];
            end &= end - 1;
        }
        sum
    }
}
