//! What is wrong with a database, if anything. Reading it waits for no commit.

use std::path::Path;

use web_time::Instant;

use super::watching::file::ReplicaPosition;
use crate::engine::LIMIT_CODES;
use crate::error::Error;

#[derive(Default)]
pub(super) struct Health {
    /// Why the file could not be read at the last look.
    pub(super) fault: Option<Error>,
    /// Why the disk has refused a write, and when it last did. The next write that the disk takes clears this.
    pub(super) write_fault: Option<(Error, Instant)>,
    pub(super) position: Option<ReplicaPosition>,
    /// Whether a replaced file has left its `-wal` behind. A database that was opened anew would read that `-wal` into the new file.
    pub(super) has_stray_wal: bool,
    /// How many requests each limit has refused.
    pub(super) refusals: [u64; LIMIT_CODES.len()],
}

impl Health {
    pub(super) fn count_refusal(&mut self, error: &Error) {
        if let Some(limit) = LIMIT_CODES.iter().position(|&code| code == error.code()) {
            self.refusals[limit] += 1;
        }
    }

    pub(super) fn note_disk_fault(&mut self, error: &Error, file: Option<&Path>) {
        if error.is_of_disk() && self.write_fault.replace((error.clone(), Instant::now())).is_none() {
            tracing::error!(%error, ?file, "the database cannot be written; is the disk full?");
        }
    }

    pub(super) fn note_written(&mut self, file: Option<&Path>) {
        if self.write_fault.take().is_some() {
            tracing::warn!(?file, "the database can be written again");
        }
    }
}
