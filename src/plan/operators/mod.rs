//! The operators that keep a result up to date, and the statements that each runs.
//!
//! `kept` takes out the parts that are live queries of their own. What is left is `rows` or `groups`, each of which
//! reads its rows by `branch`. Anything else is rerun.

mod anchors;
mod asking;
mod branch;
mod composer;
pub(super) mod groups;
pub(super) mod kept;
pub(super) mod recursion;
pub(super) mod rows;
mod selection;
mod windows;

pub(super) use anchors::is_accumulated;
