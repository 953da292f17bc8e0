//! Runs the examples of the manual's page on Rust, some of which need the ORMs or SQLCipher.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Manual;
