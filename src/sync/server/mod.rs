//! The server's side of sync.
//!
//! `offering` works out what devices get under one schema and config, from the `shapes`, their `tables` and the `local_writes`.
//! `devices` has the stored row of each device. A `session` is one connection, and a `transfer` takes the device from one commit
//! to a later one.

mod devices;
mod local_writes;
mod offering;
mod session;
mod shapes;
mod tables;
mod transfer;

pub(crate) use devices::{Attach, DeviceRow, Push, create_tables};
pub(crate) use offering::Offering;
pub(crate) use session::Session;
