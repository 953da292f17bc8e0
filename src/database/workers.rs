//! The threads that run batches of queries on readers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::file::Stamp;
use super::shared::Shared;
use super::writer::{Access, COMMIT, Open};
use super::writing::WriterGuard;
use crate::engine::Batch;
use crate::error::Result;
use crate::sqlite::Session;

/// Past this size of the WAL, no batch starts until all have ended and it has been checkpointed.
const MAX_WAL: u64 = 64 << 20;
const CHECKPOINT_WAL: u64 = 4 << 20;

/// Starts a worker, unless there are as many as there may be.
pub(super) fn start(shared: &Arc<Shared>) {
    let workers = &shared.readers.workers;
    if workers.load(Relaxed) < shared.readers.most_workers() {
        workers.fetch_add(1, Relaxed);
        if let Err(error) = shared.spawn("livelite-reader", work) {
            workers.fetch_sub(1, Relaxed);
            tracing::error!(%error, "slow queries have to wait");
        }
    }
}

/// Runs batches until none is waiting.
fn work(shared: &Arc<Shared>) {
    let outcome = std::iter::repeat_with(|| next_batch(shared)).find(|outcome| *outcome != Ok(true));
    if let Some(Err(error)) = outcome.filter(|_| !shared.is_closing.load(Relaxed)) {
        tracing::warn!(%error, "a batch of slow queries could not start, and will be retried");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    shared.readers.workers.fetch_sub(1, Relaxed);
    shared.bell.ring();
}

/// Runs one batch, and returns whether there may be another.
fn next_batch(shared: &Shared) -> Result<bool> {
    let mut writer = shared.writer()?;
    if !shared.readers.are_usable() {
        return writer.inspect(|session, _| {
            let batch = shared.engine()?.start_batch();
            batch.map_or(Ok(false), |batch| run(shared, batch, session).map(|()| true))
        });
    }
    let is_waiting = writer.look(|session, _, engine| {
        engine.refresh(session);
        Ok(engine.has_batch())
    })?;
    if !tend_wal(&mut writer, is_waiting)? {
        return Ok(false);
    }
    let snapshot = shared.readers.pin(&shared.opener)?;
    // With the writer held and nothing committed since its look, the reader is on the version last published.
    let mut open = writer.parts()?;
    let has_moved =
        open.begin(Access::Read, &shared.opener).and_then(|moved| open.session.run(COMMIT).map(|()| moved));
    if has_moved.map_err(|error| writer.recover(error))? {
        return Ok(true);
    }
    let Some(batch) = shared.engine()?.start_batch() else { return Ok(true) };
    shared.readers.batches.lock().0 += 1;
    drop(writer);
    let outcome = run(shared, batch, &snapshot);
    drop(snapshot);
    shared.readers.batches.lock().0 -= 1;
    outcome.map(|()| true)
}

fn run(shared: &Shared, mut batch: Batch, session: &Session) -> Result<()> {
    while let Some(job) = batch.run_next(session) {
        shared.engine()?.finish_job(&batch, job);
    }
    Ok(())
}

/// A pinned reader makes every automatic checkpoint a costly failure, so they are suspended
/// while batches run, and done between batches instead. Returns whether a batch may start.
fn tend_wal(writer: &mut WriterGuard<'_>, is_waiting: bool) -> Result<bool> {
    let (running, suspended) = &mut *writer.shared.readers.batches.lock();
    let wal_size = Stamp::of(&writer.watch.wal).map_or(0, |wal| wal.len);
    let Open { session, capture, .. } = writer.parts()?;
    if capture.read_only {
        return Ok(is_waiting);
    } else if *running > 0 {
        return Ok(is_waiting && (*suspended == Some(0) || wal_size < MAX_WAL));
    }
    if is_waiting && suspended.is_none() {
        *suspended = Some(session.query_row("PRAGMA wal_autocheckpoint", (), |row| row.get(0))?);
        session.execute_batch("PRAGMA wal_autocheckpoint = 0")?;
    } else if !is_waiting && let Some(pages) = suspended.take() {
        session.execute_batch(&format!("PRAGMA wal_autocheckpoint = {pages}"))?;
    } else if suspended.is_some_and(|pages| pages > 0) && wal_size > CHECKPOINT_WAL {
        session.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
    }
    session.take_seen();
    Ok(is_waiting)
}
