//! One database's jobs for the thread pool: the housekeeper's rounds, the queue of writes, and batches of slow queries.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use web_time::Instant;

use super::schedule::Round;
use crate::database::shared::Shared;
use crate::defer;
use crate::error::Result;

thread_local! {
    /// The address of the database whose job this thread is running.
    static WORKS_FOR: Cell<usize> = const { Cell::new(0) };
}

/// Counts a job as open until it is dropped.
struct Open(Arc<Shared>);

impl Open {
    fn run<T>(&self, work: impl FnOnce(&Arc<Shared>) -> T) -> T {
        WORKS_FOR.set(Arc::as_ptr(&self.0).addr());
        work(&self.0)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if WORKS_FOR.get() == Arc::as_ptr(&self.0).addr() {
            WORKS_FOR.set(0);
        }
        self.0.jobs.state.lock().open -= 1;
        self.0.jobs.ended.notify_all();
    }
}

impl Shared {
    pub(crate) fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        self.jobs.state.lock().open += 1;
        let open = Open(self.clone());
        self.jobs.threads.at(Instant::now(), move || open.run(work)).map(drop)
    }

    pub(in crate::database) fn start_rounds(&self, round: Round<Self>) -> Result<()> {
        let mut state = self.jobs.state.lock();
        (state.round, state.next_round) =
            (Some(round), Some(self.jobs.threads.at(Instant::now(), self.round_job())?));
        Ok(())
    }

    /// Has the housekeeper make a round now.
    pub(in crate::database) fn wake_housekeeper(&self) {
        self.ask_for_round(Instant::now());
    }

    /// Any use may leave the housekeeper something to do, so a round follows, also where there is no polling.
    pub(in crate::database) fn note_use(&self) {
        let schedule = &self.jobs;
        if !schedule.was_used.load(SeqCst)
            && !schedule.in_round.is_this_thread()
            && !schedule.was_used.swap(true, SeqCst)
        {
            self.ask_for_round(Instant::now() + self.config.poll_interval);
        }
    }

    /// Has the housekeeper wake the subscribers to whom this thread has sent updates, since this thread is going to keep the writer.
    pub(in crate::database) fn pass_on_wakers(&self) {
        let mut wakers = defer::take_wakers();
        if !wakers.is_empty() {
            self.jobs.wakers.lock().append(&mut wakers);
            self.wake_housekeeper();
        }
    }

    pub(in crate::database) fn wake_passed_on(&self) {
        let wakers = std::mem::take(&mut *self.jobs.wakers.lock());
        defer::wake(wakers);
    }

    fn ask_for_round(&self, time: Instant) {
        let mut state = self.jobs.state.lock();
        match state.next_round {
            None => state.asked = Some(state.asked.map_or(time, |asked| asked.min(time))),
            // A round that cannot be withdrawn is about to begin.
            Some(turn) if time < turn.0 && self.jobs.threads.withdraw(turn) => {
                state.next_round = self.jobs.threads.at(time, self.round_job()).ok()
            }
            Some(_) => {}
        }
    }

    fn round_job(&self) -> impl FnOnce() + Send + use<> {
        let this = self.jobs.database.clone();
        move || {
            if let Some(shared) = this.upgrade() {
                shared.make_round();
            }
        }
    }

    fn make_round(self: Arc<Self>) {
        let mut state = self.jobs.state.lock();
        let Some(mut round) = state.round.take() else { return };
        (state.next_round, state.asked, state.open) = (None, None, state.open + 1);
        drop(state);
        let open = Open(self.clone());
        self.jobs.was_used.store(false, SeqCst);
        self.jobs.in_round.set(true);
        let next = open.run(&mut round);
        self.jobs.in_round.set(false);
        let mut state = self.jobs.state.lock();
        if let Ok(next) = next
            && !self.is_closing.load(Relaxed)
        {
            let time = state.asked.map_or(next, |asked| asked.min(next));
            (state.round, state.next_round) =
                (Some(round), Some(self.jobs.threads.next_at(time, self.round_job())));
        } else {
            drop((state, round));
        }
    }

    /// Stops the rounds, and waits for the jobs that are open. The last handle can be dropped by a callback in one of those.
    pub(in crate::database) fn end_jobs(&self) {
        let own = usize::from(WORKS_FOR.get() == std::ptr::from_ref(self).addr());
        let mut state = self.jobs.state.lock();
        if let Some(turn) = state.next_round.take() {
            self.jobs.threads.withdraw(turn);
        }
        let round = state.round.take();
        self.jobs.ended.wait_while(&mut state, |state| state.open > own);
        drop((state, round));
    }
}
