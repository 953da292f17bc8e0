//! The messages, and the one dispatcher behind every transport. `docs/protocol.md` is the reference.

#[cfg(feature = "dispatch")]
mod channel;
#[cfg(feature = "dispatch")]
mod counters;
#[cfg(feature = "dispatch")]
mod declared;
#[cfg(feature = "dispatch")]
mod dispatch;
#[cfg(feature = "dispatch")]
mod each;
#[cfg(feature = "dispatch")]
pub(crate) mod encode;
#[cfg(feature = "dispatch")]
mod grants;
#[cfg(feature = "dispatch")]
mod inbox;
pub(crate) mod json;
#[cfg(feature = "dispatch")]
mod named;
#[cfg(feature = "dispatch")]
mod once;
#[cfg(feature = "dispatch")]
mod origin;
#[cfg(feature = "dispatch")]
mod outgoing;
#[cfg(feature = "dispatch")]
mod principal;
#[cfg(feature = "dispatch")]
mod request;
#[cfg(feature = "dispatch")]
mod service;
#[cfg(feature = "dispatch")]
mod splices;
#[cfg(feature = "dispatch")]
mod threads;
#[cfg(feature = "dispatch")]
mod turns;
#[cfg(feature = "dispatch")]
mod write_requests;
#[cfg(feature = "dispatch")]
mod writes;

#[cfg(feature = "cli")]
pub(crate) use declared::ParamType;
#[cfg(feature = "dispatch")]
pub use {channel::Channel, principal::Principal};
#[cfg(feature = "dispatch")]
pub(crate) use {
    declared::Declared,
    dispatch::Dispatcher,
    grants::{Claims, Grants, Scope, Signer, expiry_of, grant_expired},
    named::{Definition, Named, Requirement, Schema},
    once::reused_id,
    outgoing::{Encoded, Outgoing},
    request::Fields,
    service::{Local, Offer, Rules, Service},
    turns::is_write,
};
