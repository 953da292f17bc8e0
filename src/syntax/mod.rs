//! SQL as text: its tokens.

pub(crate) mod tokens;
