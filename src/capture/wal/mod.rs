//! Hints from the write-ahead log: other processes' commits, row by row, with nothing stored in the file.
//!
//! A commit appends page images to the `-wal`. `follower` compares them with the images before: `log` finds a
//! page's image, `trees` knows which b-tree it is in, `commit` finds the cells that differ, and `rows` and `indexes` read those.
//! It may always answer that it cannot tell. It must never miss a change.

mod commit;
mod computed;
mod files;
mod follower;
#[cfg(fuzzing)]
pub mod fuzzing;
mod indexes;
mod log;
mod page;
mod rows;
#[cfg(test)]
mod tests;
mod trees;
mod unknown;

pub(crate) use follower::{Followed, Follower, Totals};
pub(crate) use unknown::Unknown;
