//! Results, the operations between two of them, and the replica that applies those operations.

mod diff;
mod digest;
mod edits;
mod fold;
mod hash;
mod items;
mod list;
mod matching;
mod replica;
#[cfg(feature = "serde")]
mod serialize;
#[cfg(feature = "serde")]
mod typed;
mod update;

pub(crate) use diff::Diff;
pub(crate) use edits::Edits;
pub(crate) use fold::Fold;
pub use hash::ResultHash;
pub use items::ListChange;
pub(crate) use items::patch_items;
pub use list::{Rows, RowsIter};
pub(crate) use matching::pair_up;
pub use replica::Replica;
#[cfg(feature = "serde")]
pub use typed::List;
pub use update::{Operation, Selective, Update};
