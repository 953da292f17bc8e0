//! Live results in the application's own types. A `select` says what to read, and a `result` holds what was read.

mod result;
mod select;
mod tuples;

pub use result::{Live, LiveState};
pub use select::Select;
