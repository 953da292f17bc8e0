//! The device's side of sync.
//!
//! The file: `store` has the device's own tables, `tables` the synced ones with their before-images, and `outbox` the writes.
//! `rows` puts a server's rows in, as part of a `rebase`. The talk with the server: `conversation`, whose `uploads` are the writes on
//! their way. `handle` is what a driver and an application hold, and `waiting` is what the application waits for.

mod conversation;
mod handle;
mod outbox;
mod rebase;
mod rows;
mod schema;
mod status;
mod store;
mod tables;
mod uploads;
mod waiting;

pub(crate) use handle::Device;
pub(crate) use outbox::Request;
#[cfg(feature = "remote")]
pub use outbox::{Pending, Refused};
#[cfg(feature = "remote")]
pub use status::Progress;
pub use status::SyncStatus;
pub(crate) use tables::set_up;
pub(crate) use waiting::{Following, Tell};
