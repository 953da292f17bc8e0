//! Planning: what a query depends on, and the narrower statements that keep it up to date.
//!
//! `build` leads. It finds the `dependencies`, has SQLite `confirm` the parser's tree, has `resolve` take the
//! names out of it, and has `rewrite` bring it into few forms and take its `guards` out. `rows` or `groups` then
//! says which columns are needed, and `split` makes branches. In each `branch`, `bind` finds the conditions that govern
//! each table, and from those come its `slices`, `links` and `route`s. `compiled` and `parts` are the outcome.

mod bind;
mod branch;
mod build;
mod compiled;
mod confirm;
mod crossings;
mod dependencies;
mod explain;
mod functions;
mod groups;
mod guards;
mod indexes;
mod keys;
mod links;
mod merging;
mod normalize;
mod parts;
mod projection;
mod reason;
mod resolve;
mod rewrite;
mod route;
mod rows;
mod search;
mod selection;
mod slices;
mod sources;
mod split;
mod template;
#[cfg(feature = "postgres")]
pub(crate) mod typing;

pub(crate) use compiled::{
    Branch, Cell, GroupsPlan, Guard, GuardKind, Method, OnChange, Plan, RowsPlan, SortKey, Sorting, Tally,
};
pub use explain::{Explanation, Strategy, Wakes, WriteCost, WriteEffect};
pub(crate) use parts::{
    Anchor, Detour, Effect, List, Lookup, Operand, Projection, Read, Residual, Route, Slice, Test, Tested,
};
pub(crate) use template::{Template, TemplateKey};
