//! From the user's tree to a *resolved* one, in which nothing depends on a name.
//!
//! Every source has a number, and every column names its source and has its type. Views and CTEs stand in place as
//! subqueries, `*` is written out, `USING` and `NATURAL` have become `ON`, and aliases and named windows
//! have given way to what they stand for. Any part of it can then be moved without changing its meaning.

mod checked;
mod confirm;
pub(super) mod dependencies;
mod exprs;
mod from;
mod parenthesized;
mod scope;
mod select;

pub(super) use checked::checked_tree;
#[cfg(feature = "server")]
pub(crate) use dependencies::unrepeatable_call;
#[cfg(any(feature = "server", test))]
pub(crate) use select::resolve_within_limits;
