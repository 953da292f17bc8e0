//! Which old row is which new row, and which of those need not move.

use std::hash::{Hash, Hasher};

use ahash::{HashMap, HashMapExt};

use smallvec::{SmallVec, smallvec};

use crate::value::Value;

/// Most changes are to a row or two.
pub(super) type Few<T> = SmallVec<[T; 4]>;

/// Beyond this many edits, the search for a longest common subsequence gives way to matching in order.
const MAX_EDITS: usize = 1000;

/// A row as matching sees it: its key, or all its values.
#[derive(Clone, Copy)]
struct Identity<'a> {
    values: &'a [Value],
    key: Option<&'a [usize]>,
}

impl PartialEq for Identity<'_> {
    fn eq(&self, other: &Self) -> bool {
        match self.key {
            Some(key) => key.iter().all(|&column| self.values[column] == other.values[column]),
            None => self.values == other.values,
        }
    }
}

impl Eq for Identity<'_> {}

impl Hash for Identity<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.key {
            Some(key) => key.iter().for_each(|&column| self.values[column].hash(state)),
            None => self.values.hash(state),
        }
    }
}

/// For each new row, the old row with the same key (or values, without one). Equal rows pair in order.
pub(crate) fn pair_up<'a, T: AsRef<[Value]>>(
    old: &'a [T],
    new: &'a [T],
    key: Option<&'a [usize]>,
) -> Few<Option<usize>> {
    let identity = |row: &'a T| Identity { values: row.as_ref(), key };
    let aligned = old.iter().zip(new).take_while(|(a, b)| identity(a) == identity(b)).count();
    let mut partners: Few<Option<usize>> = (0..new.len()).map(|at| (at < aligned).then_some(at)).collect();
    if aligned == old.len() || aligned == new.len() || (old.len(), new.len()) == (1, 1) {
        return partners;
    }
    let mut first = HashMap::with_capacity(old.len() - aligned);
    let mut next = vec![None; old.len()];
    for at in (aligned..old.len()).rev() {
        next[at] = first.insert(identity(&old[at]), Some(at)).flatten();
    }
    for at in aligned..new.len() {
        if let Some(head) = first.get_mut(&identity(&new[at])) {
            partners[at] = *head;
            *head = head.and_then(|taken| next[taken]);
        }
    }
    partners
}

/// Pairs rows without a key so that as many as possible stay where they are. Pairing in order is
/// poor at that when values repeat: `a b a b` to `b a b` is one delete, not a delete and a move.
/// Each row comes with the gap that it is in, and can stay only in the same.
pub(super) fn pair_by_content(old: &[(usize, &[Value])], new: &[(usize, &[Value])]) -> Few<Option<usize>> {
    let mut partners = common_subsequence(old, new).map_or_else(|| smallvec![None; new.len()], Few::from_vec);
    let mut taken = vec![false; old.len()];
    partners.iter().flatten().for_each(|&at| taken[at] = true);
    let old_left: Vec<usize> = (0..old.len()).filter(|&at| !taken[at]).collect();
    let new_left: Vec<usize> = (0..new.len()).filter(|&at| partners[at].is_none()).collect();
    let old_rows: Vec<_> = old_left.iter().map(|&at| old[at].1).collect();
    let new_rows: Vec<_> = new_left.iter().map(|&at| new[at].1).collect();
    for (at, partner) in new_left.into_iter().zip(pair_up(&old_rows, &new_rows, None)) {
        partners[at] = partner.map(|partner| old_left[partner]);
    }
    partners
}

/// Myers' greedy algorithm. `reach[d][i]` is how far into `old` a path of `d` edits gets, `i` of them deletes.
fn common_subsequence<T: Eq>(old: &[T], new: &[T]) -> Option<Vec<Option<usize>>> {
    let start = |before: &[usize], deletes: usize| match (before.get(deletes), deletes.checked_sub(1)) {
        (Some(&inserted), Some(fewer)) if inserted > before[fewer] => (inserted, deletes),
        (_, Some(fewer)) => (before[fewer] + 1, fewer),
        (inserted, None) => (inserted.copied().unwrap_or(0), 0),
    };
    let mut comparisons = 16 * (old.len() + new.len()) + MAX_EDITS * MAX_EDITS;
    let mut reach: Vec<Vec<usize>> = vec![Vec::new()];
    let mut deletes = 'search: loop {
        let edits = reach.len() - 1;
        reach.push(Vec::with_capacity(edits + 1));
        for deletes in 0..=edits {
            let (x, _) = start(&reach[edits], deletes);
            let y = x + edits - 2 * deletes;
            let rest = old.iter().skip(x).zip(new.iter().skip(y));
            let run = rest.take_while(|(a, b)| a == b).count();
            comparisons = comparisons.checked_sub(run + 1).filter(|_| edits <= MAX_EDITS)?;
            reach[edits + 1].push(x + run);
            if x + run >= old.len() && y + run >= new.len() {
                break 'search deletes;
            }
        }
    };
    let mut partners = vec![None; new.len()];
    for edits in (0..reach.len() - 1).rev() {
        let (from, earlier) = start(&reach[edits], deletes);
        for x in from..reach[edits + 1][deletes] {
            partners[x + edits - 2 * deletes] = Some(x);
        }
        deletes = earlier;
    }
    Some(partners)
}

/// Marks a longest increasing run among the numbers that are present.
pub(super) fn longest_increasing(numbers: &[Option<usize>]) -> Few<bool> {
    let mut ends: Few<usize> = Few::new();
    let mut previous: Few<_> = smallvec![None; numbers.len()];
    for (at, number) in numbers.iter().enumerate().filter(|(_, number)| number.is_some()) {
        let extends = ends.last().is_none_or(|&end| numbers[end] < *number);
        let length = if extends { ends.len() } else { ends.partition_point(|&end| numbers[end] < *number) };
        previous[at] = length.checked_sub(1).map(|shorter| ends[shorter]);
        if extends { ends.push(at) } else { ends[length] = at }
    }
    let mut kept: Few<_> = smallvec![false; numbers.len()];
    std::iter::successors(ends.last().copied(), |&at| previous[at]).for_each(|at| kept[at] = true);
    kept
}
