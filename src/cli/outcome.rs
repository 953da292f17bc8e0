//! How a subcommand ends.

pub(super) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Wrong usage that the argument parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Usage(pub(super) String);
