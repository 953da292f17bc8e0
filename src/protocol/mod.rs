//! The messages, and the one dispatcher behind every transport. `docs/protocol.md` is the reference.

#[cfg(feature = "server")]
mod access;
#[cfg(feature = "server")]
mod dispatch;
#[cfg(feature = "server")]
pub(crate) mod encode;
#[cfg(feature = "server")]
mod inbox;
pub(crate) mod json;
#[cfg(feature = "server")]
mod outgoing;
#[cfg(feature = "server")]
mod request;

#[cfg(feature = "server")]
pub use access::Principal;
#[cfg(feature = "server")]
pub(crate) use {
    access::Service,
    dispatch::Dispatcher,
    outgoing::{Encoded, Outgoing},
    request::Fields,
};
