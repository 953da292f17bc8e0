//! A database with one connection and no thread, as in a browser. Its owner calls [`Shared::step`] for all that threads do elsewhere.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use web_time::Instant;

use super::thread_pool::{ThreadPool, ThreadPoolOwner};
use crate::database::api::builder::Builder;
use crate::database::api::database::Database;
use crate::database::pool::resources::Resources;
use crate::database::shared::Shared;
use crate::error::Result;

impl Builder {
    /// Nothing else may reach the database that `connect` opens, on the VFS that it is given.
    pub(crate) fn open_stepped(
        mut self,
        connect: impl Fn(&std::ffi::CStr) -> rusqlite::Result<Connection> + Send + Sync + 'static,
    ) -> Result<Database> {
        self.opener.connect = Some(Arc::new(connect));
        self.resources = Some(
            Resources {
                threads: ThreadPoolOwner(ThreadPool::without_threads().into()),
                ..Resources::default()
            }
            .into(),
        );
        let db = self.open_in_memory()?;
        // A slow query is then left to a later step, which runs it on the one connection.
        db.shared().engine()?.scheduler.has_readers = true;
        Ok(db)
    }
}

impl Shared {
    /// Runs one job, if one is due. Returns how soon the next is.
    pub(crate) fn step(&self) -> Option<Duration> {
        self.jobs.threads.step().map(|next| next.saturating_duration_since(Instant::now()))
    }
}
