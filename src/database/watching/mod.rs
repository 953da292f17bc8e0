//! What tells that another process has changed the file.
//!
//! `file_state` remembers how the `file` was at the last look. `polling` says when to look again, which is at once if
//! `file_events` reports a write.

pub(super) mod file;
#[cfg(feature = "notify")]
pub(super) mod file_events;
pub(super) mod file_state;
pub(super) mod polling;
