//! Queries, and the results that are kept for them.
//!
//! A *template* is SQL with parameters. It has one plan and one routing index. A *query* is a template
//! with values for its parameters, and has one result for all its subscribers.
//!
//! `templates` adds, plans and frees them, `marking` notes what a commit has made out of date, and
//! `refreshing` brings a query up to date, here or as a `job` on a reader, and `recording` makes the outcome its result.
//! A query's kept relations and its costly `slices` are queries too: its `children`, which with its parents make its `family`.

mod children;
mod family;
mod job;
mod marking;
mod recording;
mod refreshing;
mod slices;
mod state;
mod templates;

pub(crate) use job::{Found, Job};
pub(crate) use state::Queries;
pub(crate) use templates::Planner;
