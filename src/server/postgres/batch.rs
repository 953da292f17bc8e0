//! The writes of a pipeline that wait for its `Sync`, with the replies that have to follow theirs.

use pgwire::messages::PgWireBackendMessage as Backend;

use super::fault::{Fault, Outcome};
use super::statement::Portal;
use crate::database::OpenWrite;

const MAX_BYTES: usize = 64 << 20;
/// About what a write or a reply takes, apart from its data.
pub(super) const OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) writes: Vec<Waiting>,
    /// What comes after a change of schema can only be prepared once that has run.
    pub(super) changes_schema: bool,
    /// The write in which the earlier ones have run.
    pub(super) open: Option<OpenWrite>,
    bytes: usize,
}

pub(super) struct Waiting {
    pub(super) name: String,
    pub(super) portal: Portal,
    pub(super) most: usize,
    pub(super) replies: Vec<Backend>,
}

impl Batch {
    pub(super) fn has_writes(&self) -> bool {
        !self.writes.is_empty() || self.open.is_some()
    }

    pub(super) fn count(&mut self, bytes: usize) -> Outcome {
        self.bytes += bytes + OVERHEAD;
        if self.bytes <= MAX_BYTES {
            return Ok(());
        }
        Err(Fault::new(
            "54000",
            format!("the writes before one Sync take more than {MAX_BYTES} bytes: none has run"),
        ))
    }
}
