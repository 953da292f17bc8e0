//! The threads behind one database, or behind all of a pool's.
//!
//! Jobs run at their time, in order. A job may block for long, so threads are added as they are needed: a few at once,
//! and further ones only while the others are stuck. Threads that have nothing to do end, all but one.
//! Where there are no threads, the thread pool's owner runs the jobs that are due, between its other work.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex, MutexGuard};
use web_time::{Duration, Instant};

use crate::error::{Error, ErrorCode, Result};

/// So many jobs start without any wait, and so many threads may be idle.
const FEW: usize = 8;
/// When no job has started for this long, those that are running are taken to be stuck.
const STUCK: Duration = Duration::from_millis(1);
/// While jobs are waiting, a thread is added at least this often.
const GROWTH: Duration = Duration::from_millis(10);
const IDLE_TIME: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;
/// A job's time and number, by which it can be withdrawn.
pub(in crate::database) type Turn = (Instant, u64);

thread_local! {
    static IS_POOL_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(in crate::database) struct ThreadPool {
    state: Mutex<State>,
    changed: Condvar,
    is_threadless: bool,
}

#[derive(Default)]
struct State {
    jobs: BTreeMap<Turn, Job>,
    last_number: u64,
    idle: usize,
    running: usize,
    last_start: Option<Instant>,
    last_growth: Option<Instant>,
    threads: Vec<JoinHandle<()>>,
    is_dismissed: bool,
}

/// The thread pool works until this is dropped.
#[derive(Default)]
pub(in crate::database) struct ThreadPoolOwner(pub(in crate::database) Arc<ThreadPool>);

impl Drop for ThreadPoolOwner {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_dismissed = true;
        let (jobs, threads) = (std::mem::take(&mut state.jobs), std::mem::take(&mut state.threads));
        drop((state, jobs));
        self.0.changed.notify_all();
        // A job may have dropped the last handle.
        let others = threads.into_iter().filter(|thread| thread.thread().id() != std::thread::current().id());
        others.for_each(|thread| _ = thread.join());
    }
}

impl ThreadPool {
    #[cfg(any(feature = "browser", all(test, feature = "server")))]
    pub(in crate::database) fn without_threads() -> Self {
        Self { is_threadless: true, ..Self::default() }
    }

    pub(in crate::database) fn has_threads(&self) -> bool {
        !self.is_threadless
    }

    /// Runs the first job on this thread, if it is due. Returns when to call again.
    #[cfg(any(feature = "browser", all(test, feature = "server")))]
    pub(in crate::database) fn step(&self) -> Option<Instant> {
        let due = self
            .state
            .lock()
            .jobs
            .first_entry()
            .filter(|first| first.key().0 <= Instant::now())
            .map(|first| first.remove());
        if let Some(job) = due {
            job();
        }
        self.state.lock().jobs.first_key_value().map(|((time, _), _)| *time)
    }

    pub(in crate::database) fn is_this_thread() -> bool {
        IS_POOL_THREAD.get()
    }

    /// It fails only if there is no thread at all.
    pub(in crate::database) fn at(
        self: &Arc<Self>,
        time: Instant,
        job: impl FnOnce() + Send + 'static,
    ) -> Result<Turn> {
        let mut state = self.state.lock();
        if state.idle == 0 && self.has_threads() {
            self.grow(&mut state).or_else(|error| if state.running > 0 { Ok(()) } else { Err(error) })?;
        }
        if state.jobs.first_key_value().is_none_or(|((first, _), _)| time < *first) {
            self.changed.notify_one();
        }
        Ok(state.add(time, Box::new(job)))
    }

    /// The same as the last act of a job, whose thread is about to be free.
    pub(in crate::database) fn next_at(&self, time: Instant, job: impl FnOnce() + Send + 'static) -> Turn {
        self.state.lock().add(time, Box::new(job))
    }

    /// Returns false if the job has started.
    pub(in crate::database) fn withdraw(&self, turn: Turn) -> bool {
        let job = self.state.lock().jobs.remove(&turn);
        job.is_some()
    }

    fn grow(self: &Arc<Self>, state: &mut State) -> Result<()> {
        // SQLite compiles deep expressions by recursion.
        let (threads, builder) =
            (self.clone(), std::thread::Builder::new().name("livelite".into()).stack_size(8 << 20));
        let cannot = |error| Error::new(ErrorCode::Internal, format!("cannot start a thread: {error}"));
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(builder.spawn(move || threads.work()).map_err(cannot)?);
        (state.idle, state.last_growth) = (state.idle + 1, Some(Instant::now()));
        Ok(())
    }

    fn work(self: &Arc<Self>) {
        IS_POOL_THREAD.set(true);
        let (mut state, mut has_just_run, mut last_job) = (self.state.lock(), false, Instant::now());
        while !state.is_dismissed {
            let (now, due) = (Instant::now(), state.due(std::mem::take(&mut has_just_run)));
            if due.is_some_and(|due| due <= now) {
                self.run_first(&mut state, now);
                (has_just_run, last_job) = (true, Instant::now());
            } else if state.idle > FEW || state.idle > 1 && now >= last_job + IDLE_TIME {
                // Another thread has to keep the time.
                self.changed.notify_one();
                break;
            } else {
                match due.into_iter().chain((state.idle > 1).then_some(last_job + IDLE_TIME)).min() {
                    Some(time) => _ = self.changed.wait_for(&mut state, time - now),
                    None => self.changed.wait(&mut state),
                }
            }
        }
        state.idle -= 1;
    }

    fn run_first(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, now: Instant) {
        let Some((_, job)) = state.jobs.pop_first() else { return };
        (state.idle, state.running, state.last_start) = (state.idle - 1, state.running + 1, Some(now));
        match state.jobs.first_key_value() {
            // This thread may have been the only one that knew of the next job's time.
            Some(_) if state.idle > 0 => {
                self.changed.notify_one();
            }
            Some(_) => {
                _ = self.grow(state).inspect_err(|error| tracing::error!(%error, "some work has to wait"))
            }
            None => {}
        }
        if MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(job))).is_err() {
            tracing::error!("a thread of livelite panicked");
        }
        (state.idle, state.running) = (state.idle + 1, state.running - 1);
    }
}

impl State {
    fn add(&mut self, time: Instant, job: Job) -> Turn {
        self.last_number += 1;
        self.jobs.insert((time, self.last_number), job);
        (time, self.last_number)
    }

    /// When an idle thread is to take the first job. The last idle one holds back, since it would have to start another.
    fn due(&self, has_just_run: bool) -> Option<Instant> {
        let (time, _) = *self.jobs.first_key_value()?.0;
        let stuck =
            self.last_start.zip(self.last_growth).map(|(start, growth)| (start + STUCK).min(growth + GROWTH));
        let holds_back = self.idle == 1 && self.running >= FEW && !has_just_run;
        Some(stuck.filter(|_| holds_back).map_or(time, |stuck| stuck.max(time)))
    }
}
