//! Delivery: who subscribes to which query, and getting each new result to them.
//!
//! `subscriptions` keeps the subscriptions and their connections, `updates` turns results into
//! `packet`s in each connection's `mailbox`, and `groups` keeps a connection together while readers
//! refresh its slow queries. `feed` has the listeners to the change feed.

mod expiries;
mod feed;
mod groups;
mod ids;
mod mailbox;
mod packet;
mod pump;
mod state;
mod subscriptions;
mod updates;

pub use feed::ChangeFilter;
pub(crate) use groups::BatchId;
pub use ids::{ConnectionId, SubscriptionId};
pub(crate) use mailbox::Message;
pub(crate) use mailbox::{Item, Mailbox};
#[cfg(feature = "dispatch")]
pub(crate) use packet::Packet;
pub(crate) use pump::pump;
pub(crate) use state::{Address, Delivery, Options, SubscriptionEntry};
pub(crate) use updates::Announcement;
