//! SQL as text and as a tree.
//!
//! `tokens` cuts the text, `parse` makes a `tree` of a `SELECT` by SQLite's own grammar, and `write`
//! turns a tree into text again. Nothing here knows the schema, or what a literal's value is. Once the planner has
//! `resolved` a tree's names, each expression has one of the `types`.

mod build;
mod dialect;
mod keywords;
mod parse;
mod quoting;
mod resolved;
pub(crate) mod targets;
pub(crate) mod tokens;
mod tree;
mod types;
mod walk;
mod write;

pub(crate) use build::column_name;
pub(crate) use keywords::is_keyword;
pub(crate) use parse::{MAX_DEPTH, Unparsed, parse, parse_expr, parse_view};
pub(crate) use quoting::{quote, string};
pub(crate) use tree::*;
pub(crate) use write::Writer;
