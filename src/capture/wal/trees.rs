//! The shape of every b-tree, indexes too: each page's parent. It takes four bytes a page.

use ahash::HashSet;

use super::log::Version;
use super::page::PageNumber;
use super::unknown::{Told, Unknown};

/// SQLite's own limit on the depth of a tree.
const MAX_DEPTH: usize = 20;

#[derive(Debug, Default)]
pub(super) struct Trees {
    /// By page. A root is its own parent, and a page in no tree has 0.
    parents: Vec<PageNumber>,
    /// Those that have children. A page that has left its tree may stay here.
    interior: HashSet<PageNumber>,
}

impl Trees {
    /// Reads the interior pages, and one leaf of each tree.
    pub(super) fn walk(version: Version<'_>, roots: impl Iterator<Item = PageNumber>) -> Told<Self> {
        let mut trees = Self::default();
        trees.resize(version.size);
        for root in roots {
            trees.adopt(root, root)?;
            let mut level = vec![root];
            // All leaves of a tree are on one level.
            while !version.page(level[0])?.is_leaf() {
                let mut below = Vec::new();
                for parent in level {
                    let children = version.page(parent)?.children()?;
                    children.iter().try_for_each(|&child| trees.adopt(parent, child))?;
                    trees.set_is_leaf(parent, false);
                    below.extend(children);
                }
                level = below;
            }
        }
        Ok(trees)
    }

    pub(super) fn resize(&mut self, pages: u32) {
        self.parents.resize(pages as usize + 1, 0);
    }

    /// It fails for a page that is in a tree already, so no walk can go round in a circle.
    pub(super) fn adopt(&mut self, parent: PageNumber, child: PageNumber) -> Told<()> {
        self.parents
            .get_mut(child as usize)
            .filter(|known| **known == 0 && child != 0)
            .map(|known| *known = parent)
            .ok_or(Unknown::Garbled)
    }

    pub(super) fn remove(&mut self, page: PageNumber) {
        if let Some(parent) = self.parents.get_mut(page as usize) {
            *parent = 0;
        }
    }

    pub(super) fn is_leaf(&self, page: PageNumber) -> bool {
        !self.interior.contains(&page)
    }

    pub(super) fn set_is_leaf(&mut self, page: PageNumber, is_leaf: bool) {
        _ = if is_leaf { self.interior.remove(&page) } else { self.interior.insert(page) };
    }

    fn parent(&self, page: PageNumber) -> Option<PageNumber> {
        self.parents.get(page as usize).copied().filter(|&parent| parent != 0)
    }

    /// From a page up to its root, both included. It is empty for a page in no tree.
    pub(super) fn ancestry(&self, page: PageNumber) -> impl Iterator<Item = PageNumber> {
        std::iter::successors(self.parent(page).map(|_| page), |&page| {
            self.parent(page).filter(|&parent| parent != page)
        })
        .take(MAX_DEPTH + 1)
    }
}
