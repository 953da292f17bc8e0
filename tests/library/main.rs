//! The embedded API, through its public names alone.

mod bounds;
#[cfg(feature = "dispatch")]
mod channel;
mod composed;
mod delivery;
mod everyday;
mod explanations;
mod families;
mod faults;
mod feed;
mod fixtures;
mod functions;
mod input;
mod inserts;
mod live;
mod manager;
mod options;
mod outside;
mod planning;
mod pool;
mod routing;
mod schema;
mod search;
mod sharing;
mod slow;
mod soak;
mod spellings;
#[path = "../support/mod.rs"]
mod support;
mod tracking;
#[cfg(feature = "serde")]
mod typed;
mod waiting;
mod wal;
mod writes;
mod writing_code;
