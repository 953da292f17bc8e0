//! Routing: from changed rows to the queries that they may matter to, by table, column and value.
//! It may name too many queries and slices, and never too few.
//!
//! `alternatives` simplifies a route for one query, `index` files that by value, and `router` takes a commit's hints through it.
//! Before that, the `template_index` says which templates are worth the trouble. For a full-text search, `arrivals` adds the rows that have gained one of its terms.

mod alternatives;
mod arrivals;
mod index;
mod intervals;
mod lookups;
mod project;
mod router;
mod template_index;

pub(crate) use alternatives::Focus;
pub(crate) use intervals::QueryId;
pub(crate) use lookups::Lookups;
pub(crate) use router::{FocusChange, Router};
pub(crate) use template_index::TemplateIndex;
