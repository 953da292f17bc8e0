//! What applications call: a `database` from its `builder`, and what applications hold of their subscriptions.

mod asynchronous;
pub(super) mod builder;
pub(super) mod connections;
pub(super) mod database;
pub(super) mod feed;
pub(super) mod handle;
pub(super) mod manager;
mod postponed;
pub(super) mod subscriber;
mod subscribing;
pub(super) mod subscription;
