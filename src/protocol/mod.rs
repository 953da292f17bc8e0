//! The messages, and the one dispatcher behind every transport. `docs/protocol.md` is the reference.

mod channel;
mod counters;
mod declared;
mod device_requests;
mod dispatch;
mod each;
pub(crate) mod encode;
mod grants;
mod inbox;
pub(crate) mod json;
mod named;
mod once;
mod origin;
mod outgoing;
mod principal;
mod request;
mod service;
mod splices;
#[cfg(feature = "server")]
mod sync_requests;
mod threads;
mod turns;
mod write_requests;
mod writes;

#[cfg(feature = "cli")]
pub(crate) use declared::ParamType;
pub use {channel::Channel, principal::Principal};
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
