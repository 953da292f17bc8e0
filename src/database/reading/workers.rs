//! The jobs that run batches of queries on readers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::access::{Published, Wait};
use super::readers::Snapshot;
use crate::database::shared::Shared;
use crate::database::writing::deadline::Deadline;
use crate::database::writing::writer::{Access, COMMIT, Open};
use crate::engine::{Batch, Engine};
use crate::error::Result;
use crate::sqlite::Session;

/// Starts a worker, unless there are as many as there may be.
pub(in crate::database) fn start(shared: &Arc<Shared>) {
    let workers = &shared.reading.readers.workers;
    if workers.load(Relaxed) < shared.reading.readers.most_workers() {
        workers.fetch_add(1, Relaxed);
        if let Err(error) = shared.spawn(work) {
            workers.fetch_sub(1, Relaxed);
            tracing::error!(%error, "slow queries have to wait");
        }
    }
}

/// Runs batches until none is waiting.
fn work(shared: &Arc<Shared>) {
    let outcome = std::iter::repeat_with(|| next_batch(shared)).find(|outcome| *outcome != Ok(true));
    if let Some(Err(error)) = outcome.filter(|_| !shared.is_closing.load(Relaxed)) {
        let error = error.reworded(format!(
            "the query needs a reader, and none can be opened; are there file descriptors left? {error}"
        ));
        if let Ok(mut engine) = shared.engine() {
            engine.fail_waiting(&error);
        }
    }
    shared.reading.readers.workers.fetch_sub(1, Relaxed);
    shared.wake_housekeeper();
}

/// Runs one batch, and returns whether there was one.
fn next_batch(shared: &Shared) -> Result<bool> {
    let start = |session: &Session, engine: &mut Engine| {
        engine.refresh(session);
        engine.start_batch(session)
    };
    if !shared.reading.readers.are_usable() {
        return shared.inspect(|session, _| {
            let batch = start(session, &mut *shared.engine()?);
            run(shared, batch, session)
        });
    } else if shared.reading.wal_limit.is_resting() || !shared.engine()?.scheduler.wants_reader {
        return Ok(false);
    }
    // The look that comes first can be long too, where it follows many commits through the WAL.
    let _reading = shared.reading.wal_limit.note_reading();
    let (batch, snapshot) = match shared.published(Wait::Forever)? {
        Published::Reader(mut engine, snapshot) => (start(&snapshot, &mut engine), snapshot),
        Published::Writer(writer) => {
            let (mut writer, snapshot) = shared
                .retry(&Deadline::default(), Some(writer), |writer| writer.begin_with(begin_beside_reader))?;
            match snapshot {
                Ok(snapshot) => {
                    (writer.read_with_engine(|session, _, engine| Ok(start(session, engine)))?, snapshot)
                }
                Err(error) => return writer.read(|_, _| Err(error)),
            }
        }
    };
    let outcome = run(shared, batch, &snapshot);
    drop(snapshot);
    outcome
}

/// Begins a look, and pins a reader to the state that it publishes. The reader comes first: under a
/// steady stream of outside commits, that state would be gone by the time it has been published.
fn begin_beside_reader<'a>(open: &mut Open<'_>, shared: &'a Shared) -> Result<Result<Snapshot<'a>>> {
    loop {
        let snapshot = shared.reading.readers.pin(&shared.opener);
        // If nothing was committed since the writer last looked, nothing was between these two.
        if !open.begin(Access::Read, &shared.opener)? || snapshot.is_err() {
            return open.catch_up(shared).map(|()| snapshot);
        }
        open.session.run(COMMIT)?;
    }
}

fn run(shared: &Shared, batch: Option<Batch>, session: &Session) -> Result<bool> {
    let Some(mut batch) = batch else { return Ok(false) };
    while let Some(job) = batch.run_next(session) {
        shared.engine()?.finish_job(&mut batch, job, session);
    }
    Ok(true)
}
