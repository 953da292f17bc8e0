//! The cells that one commit has changed.
//!
//! Its pages and their ancestors are *marked*. Whatever hangs unmarked from a marked page is the *edge*, and is
//! unchanged. An edge page that the new tree does not reach has left it, with all below it. So the rows that can differ
//! are those in the marked pages and in what has left, against those in what the new tree has above the edge.

use std::cell::OnceCell;

use ahash::{HashMap, HashSet};

use super::log::{Frames, Version};
use super::page::{Cell, Page, PageNumber};
use super::trees::Trees;
use super::unknown::{Told, Unknown};

/// The pages of one tree that can hold rows which differ. An old leaf is read only if its rows are wanted, since a checkpoint may have overwritten it.
pub(super) struct Changed {
    pub(super) root: PageNumber,
    old: Vec<(PageNumber, OnceCell<Page>)>,
    new: Vec<(PageNumber, Page)>,
}

pub(super) struct Commit<'a> {
    pub(super) before: Version<'a>,
    pub(super) after: Version<'a>,
    pub(super) trees: Vec<Changed>,
    /// The pages that it has written, and that are in no tree now.
    others: HashSet<PageNumber>,
    /// The first overflow pages of the cells whose later ones it has written.
    rewritten: HashSet<PageNumber>,
}

impl<'a> Commit<'a> {
    /// Brings `trees` from `before` to `after`.
    pub(super) fn new(
        before: Version<'a>,
        after: Version<'a>,
        written: &Frames,
        trees: &mut Trees,
    ) -> Told<Self> {
        let marked: HashSet<PageNumber> = written.keys().flat_map(|&page| trees.ancestry(page)).collect();
        let roots: HashSet<PageNumber> =
            written.keys().filter_map(|&page| trees.ancestry(page).last()).collect();
        let mut commit = Self {
            before,
            after,
            trees: Vec::new(),
            others: written.keys().copied().collect(),
            rewritten: HashSet::default(),
        };
        // A page can go from one tree to another, so none is given its new parent until all have lost their old.
        let (mut leaving, mut links) = (Vec::new(), Vec::new());
        for root in roots {
            let mut changed = Changed { root, old: Vec::new(), new: Vec::new() };
            let mut edge = HashSet::default();
            walk_old(before, trees, vec![root], &mut changed.old, |child| {
                leaving.push(child);
                marked.contains(&child) || !edge.insert(child)
            })?;
            commit.others.remove(&root);
            walk_new(after, root, &mut changed.new, |parent, child| {
                links.push((parent, child));
                commit.others.remove(&child);
                !edge.remove(&child)
            })?;
            walk_old(before, trees, edge.into_iter().collect(), &mut changed.old, |child| {
                leaving.push(child);
                true
            })?;
            commit.trees.push(changed);
        }
        leaving.into_iter().for_each(|page| trees.remove(page));
        trees.resize(after.size);
        links.into_iter().try_for_each(|(parent, child)| trees.adopt(parent, child))?;
        for (number, page) in commit.trees.iter().flat_map(|changed| &changed.new) {
            trees.set_is_leaf(*number, page.is_leaf());
        }
        Ok(commit)
    }

    /// Checks that each page that it has written is in a tree, is an overflow page of a cell that will be compared,
    /// holds no rows, or is as it was. Any other may be part of a value that we know nothing of.
    pub(super) fn account_for_pages(&mut self) -> Told<()> {
        let mut others = std::mem::take(&mut self.others);
        others.remove(&1);
        // The likeliest come first, since a long list of free pages or a neighbour's large value takes long to read.
        for changed in if others.is_empty() { &[] } else { &self.trees[..] } {
            self.cells(changed)?[1]
                .iter()
                .try_for_each(|cell| self.after.overflow(cell, |page, _| _ = others.remove(&page)))?;
        }
        self.after.cross_off_unused(&mut others)?;
        for (_, page) in self.trees.iter().flat_map(|changed| &changed.new) {
            for cell in if others.is_empty() { Vec::new() } else { page.cells()? } {
                self.after.overflow(&cell, |page, _| {
                    self.rewritten.extend(others.remove(&page).then_some(cell.overflow))
                })?;
            }
        }
        for page in others {
            if page > self.before.size || self.before.bytes(page)? != self.after.bytes(page)? {
                return Err(Unknown::Overflow);
            }
        }
        Ok(())
    }

    /// The cells that only the old tree has, and those that only the new one has.
    pub(super) fn cells<'c>(&self, changed: &'c Changed) -> Told<[Vec<Cell<'c>>; 2]> {
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (number, page) in &changed.old {
            let page = match page.get() {
                Some(page) => page,
                None => self.before.page(*number).map(|read| page.get_or_init(|| read))?,
            };
            old.extend(page.cells()?);
        }
        for (_, page) in &changed.new {
            new.extend(page.cells()?);
        }
        let mut is_gone: HashMap<Cell<'c>, bool> = old.iter().map(|cell| (*cell, true)).collect();
        new.retain(|cell| {
            self.rewritten.contains(&cell.overflow)
                || is_gone.get_mut(cell).map(|is_gone| *is_gone = false).is_none()
        });
        old.retain(|cell| is_gone[cell]);
        Ok([old, new])
    }
}

/// Takes `pending`, and each child that `enters` asks for. The reader's budget ends any circle.
fn walk_old(
    version: Version<'_>,
    trees: &Trees,
    mut pending: Vec<PageNumber>,
    pages: &mut Vec<(PageNumber, OnceCell<Page>)>,
    mut enters: impl FnMut(PageNumber) -> bool,
) -> Told<()> {
    while let Some(number) = pending.pop() {
        if trees.is_leaf(number) {
            version.reader.charge_page()?;
            pages.push((number, OnceCell::new()));
        } else {
            let page = version.page(number)?;
            pending.extend(page.children()?.into_iter().filter(|&child| enters(child)));
            pages.push((number, page.into()));
        }
        if pending.len() > version.size as usize {
            return Err(Unknown::Garbled);
        }
    }
    Ok(())
}

/// Reads `root`, and each child that `enters` asks for, given its parent.
fn walk_new(
    version: Version<'_>,
    root: PageNumber,
    pages: &mut Vec<(PageNumber, Page)>,
    mut enters: impl FnMut(PageNumber, PageNumber) -> bool,
) -> Told<()> {
    let mut pending = vec![root];
    while let Some(number) = pending.pop() {
        let page = version.page(number)?;
        pending.extend(page.children()?.into_iter().filter(|&child| enters(number, child)));
        pages.push((number, page));
        if pending.len() > version.size as usize {
            return Err(Unknown::Garbled);
        }
    }
    Ok(())
}
