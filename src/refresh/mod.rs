//! Refreshing one query on one connection, which may be the writer or a reader.
//!
//! The `evaluator` patches with an `operator`: `rows`, `groups` or `recursion`. Each reads the `kept` relations. A patch that fails or costs too much
//! gives way to a full run, and a derived statement that fails gives way to the user's own, which alone decides
//! whether the query has an error.

mod accumulator;
mod context;
mod dirty;
mod evaluator;
mod exact;
mod groups;
mod inputs;
mod kept;
mod kept_rows;
mod lists;
mod operator;
mod picked;
mod recursion;
mod rerun;
mod rows;
mod sorted;
mod unique;
mod windows;

pub(crate) use context::{Given, Place, Request, ResultLimits};
pub(crate) use dirty::{Dirty, STEPS_PER_ASK};
pub(crate) use evaluator::{Budget, Evaluator, FEW_STEPS, LARGE_STATE, Pace, Refreshed};
pub(crate) use kept_rows::KeptRows;
pub(crate) use lists::News;
