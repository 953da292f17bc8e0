//! Planning: what a query depends on, and the narrower statements that keep it up to date.
//!
//! `build` takes a query through the stages. `resolve` makes a typed tree of its text, and `rewrite` brings that into
//! few forms. `operators` takes out the parts that are kept apart, and writes the statements for the rest. `routes`
//! says how a changed row leads to them. All stages ask `facts`. `compiled` and `parts` are the outcome.

mod build;
mod compiled;
mod explain;
mod explanation;
mod facts;
mod obstacles;
mod operators;
mod parts;
mod reason;
mod resolve;
mod rewrite;
mod routes;
#[cfg(test)]
mod stored_plans;
mod template;
mod terms;
mod tree;
mod windows;

pub(crate) use build::Planning;
pub(crate) use compiled::{
    Branch, Cell, Child, GroupsPlan, Kept, Method, Origin, Plan, RecursionPlan, Role, RowsPlan, Sorting,
};
pub use explanation::{Cost, Explanation, PlanNode, PlanOperator, Strategy, Wakes, WriteCost, WriteEffect};
pub(crate) use parts::{
    Anchor, Basis, Detour, Effect, KeptEffect, Lead, List, Lookup, Operand, Projection, Read, Residual,
    Route, Slice, Test, Tested,
};
#[cfg(feature = "server")]
pub(crate) use resolve::{resolve_within_limits, unrepeatable_call};
pub(crate) use template::{Template, TemplateKey};
pub(crate) use terms::{Accumulator, SortKey};
pub(crate) use windows::{Function, Length, Span, Step, Windows};
