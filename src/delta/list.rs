//! The rows of a result, as a copy-on-write tree indexed by position.
//!
//! A change copies one path and shares the rest. So a snapshot is a pointer, an old version costs
//! only what has changed since, and two versions are compared by skipping what they share.

use std::fmt;
use std::ops::{Index, Range};
use std::sync::{Arc, OnceLock};

use super::digest::Digest;
use super::fold::{Fold, Memo};
use crate::value::{Header, Row, Value};

/// The bytes that a row takes besides its values: its allocations and its place in the tree.
const ROW_OVERHEAD: usize = 96;
const MAX_ITEMS: usize = 16;
/// Leaves room in freshly built nodes, so that the first insert does not split a whole path.
const BUILT_ITEMS: usize = 13;

/// The rows of a result, in order. Cloning is cheap, and a clone never changes.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// let rows = db.query("VALUES (1), (2)", ())?;
/// let numbers: Vec<i64> = rows.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?;
/// assert_eq!((rows.len(), numbers), (2, vec![1, 2]));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone)]
pub struct Rows {
    header: Arc<Header>,
    root: Option<Child>,
    size: usize,
}

#[derive(Clone)]
struct Child {
    len: usize,
    node: Arc<Node>,
}

#[derive(Clone)]
struct Node {
    items: Items,
    digest: OnceLock<Digest>,
    folds: Memo,
}

enum Items {
    Rows(Vec<Row>),
    Children(Vec<Child>),
}

/// A copy is made to be changed, so it has room for one more.
impl Clone for Items {
    fn clone(&self) -> Self {
        fn with_room<T: Clone>(items: &[T]) -> Vec<T> {
            let mut copy = Vec::with_capacity(items.len() + 1);
            copy.extend_from_slice(items);
            copy
        }
        match self {
            Self::Rows(rows) => Self::Rows(with_room(rows)),
            Self::Children(children) => Self::Children(with_room(children)),
        }
    }
}

/// A row and its position.
pub(crate) type Placed<'a> = (usize, &'a Row);

impl Rows {
    pub(crate) fn new(header: &Arc<Header>, rows: impl IntoIterator<Item = Row>) -> Self {
        let mut size = 0;
        let mut level = parents(rows.into_iter().inspect(|row| size += row.size()), Items::Rows);
        while level.len() > 1 {
            level = parents(level.into_iter(), Items::Children);
        }
        Self { header: header.clone(), root: level.pop(), size }
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.header.columns
    }

    /// The columns that identify a row, where any are proven or declared.
    pub fn key(&self) -> Option<&[usize]> {
        self.header.key.as_deref()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.root.as_ref().map_or(0, |root| root.len)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    /// The row at a position.
    pub fn get(&self, mut at: usize) -> Option<&Row> {
        let mut child = self.root.as_ref().filter(|root| at < root.len)?;
        loop {
            match &child.node.items {
                Items::Rows(rows) => return rows.get(at),
                Items::Children(children) => child = &children[locate(children, &mut at)],
            }
        }
    }

    /// The rows in order.
    pub fn iter(&self) -> RowsIter<'_> {
        self.iter_from(0)
    }

    /// The rows as a vector.
    pub fn to_vec(&self) -> Vec<Row> {
        self.iter().cloned().collect()
    }

    pub(crate) fn iter_from(&self, at: usize) -> RowsIter<'_> {
        RowsIter { rows: self, next_leaf: at, leaf: [].iter() }
    }

    pub(crate) fn header(&self) -> &Arc<Header> {
        &self.header
    }

    /// The bytes of all visible values.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// The memory that it takes, roughly.
    pub(crate) fn memory(&self) -> usize {
        self.size + self.len() * (ROW_OVERHEAD + size_of::<Value>() * self.header.columns.len())
    }

    /// Whether freeing it may take long enough to hold others up.
    pub(crate) fn is_large(&self) -> bool {
        self.len() > 1000 || self.size() > 256 << 10
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.header, &other.header) && self.address() == other.address()
    }

    /// Equal for clones of one list, and for all empty lists. No two other lists that are alive share it.
    pub(super) fn address(&self) -> usize {
        self.root.as_ref().map_or(0, |root| Arc::as_ptr(&root.node).addr())
    }

    pub(crate) fn last(&self) -> Option<&Row> {
        self.root.as_ref().map(Child::last)
    }

    pub(crate) fn insert(&mut self, at: usize, row: Row) {
        self.size += row.size();
        let Some(root) = &mut self.root else {
            self.root = Some(Child::new(Items::Rows(vec![row])));
            return;
        };
        if let Some(sibling) = root.insert(at, row) {
            *root = Child::new(Items::Children(vec![root.clone(), sibling]));
        }
    }

    /// Removes the row at `at`, if there is one.
    pub(crate) fn remove(&mut self, at: usize) -> Option<Row> {
        let root = self.root.as_mut().filter(|root| at < root.len)?;
        let row = root.remove(at);
        self.size -= row.size();
        while let Items::Children(children) = &root.node.items
            && let [only] = children.as_slice()
        {
            *root = only.clone();
        }
        self.root.take_if(|root| root.len == 0);
        Some(row)
    }

    /// The number of leading rows that `is_before` holds for, in a list sorted that way.
    pub(crate) fn partition_point(&self, is_before: impl Fn(&Row) -> bool) -> usize {
        // Rows mostly come and go at one end, and each row looked at is a miss of the CPU's cache.
        if !self.get(0).is_some_and(&is_before) {
            return 0;
        } else if self.last().is_some_and(&is_before) {
            return self.len();
        }
        let (mut next, mut at) = (self.root.as_ref(), 0);
        while let Some(child) = next {
            match &child.node.items {
                Items::Rows(rows) => return at + rows.partition_point(&is_before),
                Items::Children(children) => {
                    let passed = children.partition_point(|child| is_before(child.last()));
                    at += children[..passed].iter().map(|child| child.len).sum::<usize>();
                    next = children.get(passed);
                }
            }
        }
        at
    }

    /// The rows that only `self` has, and those that only `other` has, told apart by address.
    ///
    /// Rows that both lists share must stand in the same order in both.
    pub(crate) fn unshared<'a>(&'a self, other: &'a Self) -> [Vec<Placed<'a>>; 2] {
        let mut sides = [self, other].map(|rows| rows.root.iter().map(|root| (0, root)).collect::<Vec<_>>());
        let mut heights = [self, other].map(|rows| rows.root.as_ref().map_or(0, Child::height));
        loop {
            drop_shared(&mut sides, |child| Arc::as_ptr(&child.node).addr());
            let tallest = heights[0].max(heights[1]);
            if tallest == 0 {
                break;
            }
            for (side, height) in sides.iter_mut().zip(&mut heights).filter(|(_, height)| **height == tallest)
            {
                let mut below = Vec::with_capacity(side.len() * MAX_ITEMS);
                for &(mut at, parent) in side.iter() {
                    for child in parent.children() {
                        below.push((at, child));
                        at += child.len;
                    }
                }
                (*side, *height) = (below, tallest - 1);
            }
        }
        let mut rows = sides.map(|leaves| {
            let mut rows = Vec::with_capacity(leaves.len() * MAX_ITEMS);
            leaves.into_iter().for_each(|(at, leaf)| rows.extend((at..).zip(leaf.rows())));
            rows
        });
        drop_shared(&mut rows, Row::address);
        rows
    }

    /// What the rows in `range` come to. Each node remembers its own part, so this takes logarithmic time.
    pub(crate) fn fold<F: Fold>(&self, range: Range<usize>, fold: &F) -> F::Total {
        let mut total = fold.empty();
        self.root
            .iter()
            .filter(|_| !range.is_empty())
            .for_each(|root| root.fold(range.clone(), fold, &mut total));
        total
    }

    pub(super) fn digest(&self) -> Digest {
        self.root.as_ref().map_or(Digest::EMPTY, Child::digest)
    }
}

fn parents<T>(mut items: impl Iterator<Item = T>, wrap: fn(Vec<T>) -> Items) -> Vec<Child> {
    let next =
        || Some(items.by_ref().take(BUILT_ITEMS).collect::<Vec<_>>()).filter(|chunk| !chunk.is_empty());
    std::iter::from_fn(next).map(|chunk| Child::new(wrap(chunk))).collect()
}

fn drop_shared<T>([a, b]: &mut [Vec<(usize, &T)>; 2], address: impl Fn(&T) -> usize) {
    if a.len() * b.len() <= 64 * 64 {
        let (mut searched, mut kept) = (0, 0);
        a.retain(|(_, item)| {
            let Some(skipped) = b[searched..].iter().position(|(_, other)| address(other) == address(item))
            else {
                return true;
            };
            b.copy_within(searched..searched + skipped, kept);
            (searched, kept) = (searched + skipped + 1, kept + skipped);
            false
        });
        b.drain(kept..searched);
    } else {
        let mut only_a: ahash::HashSet<usize> = a.iter().map(|(_, item)| address(item)).collect();
        b.retain(|(_, item)| !only_a.remove(&address(item)));
        if only_a.len() < a.len() {
            a.retain(|(_, item)| only_a.contains(&address(item)));
        }
    }
}

/// The child that holds position `at` (the last one for the end), with `at` made relative to it.
fn locate(children: &[Child], at: &mut usize) -> usize {
    let mut index = 0;
    while index + 1 < children.len() && *at >= children[index].len {
        *at -= children[index].len;
        index += 1;
    }
    index
}

impl Child {
    fn new(items: Items) -> Self {
        let len = match &items {
            Items::Rows(rows) => rows.len(),
            Items::Children(children) => children.iter().map(|child| child.len).sum(),
        };
        Self { len, node: Arc::new(Node { items, digest: OnceLock::new(), folds: Memo::default() }) }
    }

    fn rows(&self) -> &[Row] {
        if let Items::Rows(rows) = &self.node.items { rows } else { &[] }
    }

    fn children(&self) -> &[Self] {
        if let Items::Children(children) = &self.node.items { children } else { &[] }
    }

    fn width(&self) -> usize {
        self.rows().len() + self.children().len()
    }

    fn height(&self) -> usize {
        self.children().first().map_or(0, |child| child.height() + 1)
    }

    fn last(&self) -> &Row {
        self.children().last().map_or_else(|| &self.rows()[self.len - 1], Self::last)
    }

    fn edit(&mut self) -> &mut Items {
        let node = Arc::make_mut(&mut self.node);
        node.digest.take();
        node.folds = Memo::default();
        &mut node.items
    }

    /// Returns the upper half, if the node had to split.
    fn insert(&mut self, mut at: usize, row: Row) -> Option<Self> {
        self.len += 1;
        let upper = match self.edit() {
            Items::Rows(rows) => {
                rows.insert(at, row);
                (rows.len() > MAX_ITEMS).then(|| Items::Rows(rows.split_off(MAX_ITEMS / 2)))
            }
            Items::Children(children) => {
                let index = locate(children, &mut at);
                let sibling = children[index].insert(at, row)?;
                children.insert(index + 1, sibling);
                (children.len() > MAX_ITEMS).then(|| Items::Children(children.split_off(MAX_ITEMS / 2)))
            }
        };
        upper.map(Self::new).inspect(|upper| self.len -= upper.len)
    }

    fn remove(&mut self, mut at: usize) -> Row {
        self.len -= 1;
        let children = match self.edit() {
            Items::Rows(rows) => return rows.remove(at),
            Items::Children(children) => children,
        };
        let index = locate(children, &mut at);
        let row = children[index].remove(at);
        let left = index.saturating_sub(1);
        if children[index].len == 0 {
            children.remove(index);
        } else if let [a, b, ..] = &mut children[left..]
            && a.width() + b.width() <= MAX_ITEMS / 2
        {
            a.len += b.len;
            match a.edit() {
                Items::Rows(rows) => rows.extend_from_slice(b.rows()),
                Items::Children(children) => children.extend_from_slice(b.children()),
            }
            children.remove(left + 1);
        }
        row
    }

    fn fold<F: Fold>(&self, range: Range<usize>, fold: &F, total: &mut F::Total) {
        self.rows().iter().take(range.end).skip(range.start).for_each(|row| fold.add(total, row));
        let mut start = 0;
        for child in self.children() {
            let own = range.start.saturating_sub(start)..range.end.saturating_sub(start).min(child.len);
            if own.len() == child.len {
                let whole = || {
                    let mut whole = fold.empty();
                    child.fold(0..child.len, fold, &mut whole);
                    whole
                };
                fold.merge(total, child.node.folds.get_or_make(fold.key(), whole));
            } else if !own.is_empty() {
                child.fold(own, fold, total);
            }
            start += child.len;
        }
    }

    fn digest(&self) -> Digest {
        *self.node.digest.get_or_init(|| {
            let parts = self.rows().iter().map(Digest::of).chain(self.children().iter().map(Self::digest));
            parts.fold(Digest::EMPTY, Digest::then)
        })
    }
}

/// An iterator over [`Rows`].
#[derive(Clone, Debug)]
pub struct RowsIter<'a> {
    rows: &'a Rows,
    next_leaf: usize,
    leaf: std::slice::Iter<'a, Row>,
}

impl<'a> Iterator for RowsIter<'a> {
    type Item = &'a Row;

    fn next(&mut self) -> Option<&'a Row> {
        if self.leaf.len() == 0 {
            let mut at = self.next_leaf;
            let mut child = self.rows.root.as_ref().filter(|root| at < root.len)?;
            while let Items::Children(children) = &child.node.items {
                child = &children[locate(children, &mut at)];
            }
            self.leaf = child.rows()[at..].iter();
            self.next_leaf += self.leaf.len();
        }
        self.leaf.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.rows.len().saturating_sub(self.next_leaf) + self.leaf.len();
        (left, Some(left))
    }
}

impl ExactSizeIterator for RowsIter<'_> {}

impl<'a> IntoIterator for &'a Rows {
    type Item = &'a Row;
    type IntoIter = RowsIter<'a>;

    fn into_iter(self) -> RowsIter<'a> {
        self.iter()
    }
}

impl Index<usize> for Rows {
    type Output = Row;

    fn index(&self, at: usize) -> &Row {
        self.get(at).unwrap_or_else(|| panic!("no row {at} in a result of {}", self.len()))
    }
}

impl Default for Rows {
    fn default() -> Self {
        Self { header: Header::none(), root: None, size: 0 }
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        self.columns() == other.columns() && self.iter().eq(other)
    }
}

impl Eq for Rows {}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
