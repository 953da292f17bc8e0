//! Sync: a device keeps a part of a server's database in a file of its own. `docs/sync.md` says what that promises.
//!
//! The device's tables hold its shapes' rows as of one commit of the server, with the pending writes run on top. The server runs
//! each write again, and sends the number of the last one with the rows of the same commit.
//!
//! | Part | Job |
//! |---|---|
//! | `manifest` | what the server tells a device of its tables, shapes and local writes |
//! | `sketch` | finds the rows in which the two sides differ, after a break |
//! | `server/` | one connection's stream of rows, and the table of devices |
//! | `device/` | the device's file, and its side of the conversation |
//!
//! Nothing here has a socket, a thread or a timer. `remote/` and the browser's worker carry the messages, and so does `simulation/`.

#![cfg_attr(
    not(any(feature = "remote", feature = "browser")),
    allow(dead_code, unused_imports, reason = "only those two features can open a device")
)]

mod device;
mod manifest;
#[cfg(feature = "server")]
mod server;
#[cfg(all(test, feature = "server"))]
mod simulation;
mod sketch;

#[cfg(not(feature = "remote"))]
pub(crate) use device::SyncStatus;
pub(crate) use device::{Device, Following, Request, Tell, set_up};
#[cfg(feature = "remote")]
pub use device::{Pending, Progress, Refused, SyncStatus};
#[cfg(feature = "server")]
pub(crate) use server::{Attach, DeviceRow, Offering, Push, Session, create_tables};
#[cfg(feature = "server")]
pub(crate) use sketch::Sketch;
