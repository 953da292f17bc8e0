//! How a device's connection is doing.

use crate::Error;

/// How a [`Device`](crate::remote::Device)'s connection to its server is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncStatus {
    /// Whether the server has let the device in.
    pub is_online: bool,
    /// Why the device is offline, or why its rows or its writes are held up. An expired token has the code `unauthorized`.
    pub reason: Option<Error>,
    /// While a large download is under way.
    pub progress: Option<Progress>,
}

/// How far a download has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The rows that have arrived. None of them shows before all have.
    pub done: u64,
    /// The rows in all.
    pub total: u64,
}
