//! What the application waits for: a shape's rows, a write's answer, and news of the connection. Its lock is never held for long.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::status::SyncStatus;
use crate::defer::{Hold, call_when_free};
use crate::{Error, Result};

pub(crate) type Tell = Arc<dyn Fn(Result<()>) + Send + Sync>;
/// It returns whether it wants to be called again.
pub(crate) type Listener = Arc<dyn Fn(&SyncStatus) -> bool + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// The answer to the write with this number.
    Answer(i64),
    /// The commit that confirms this mark, and the answers to the writes from before the mark.
    Mark(u64),
}

#[derive(Default)]
pub(super) struct Waiting(Mutex<State>);

#[derive(Default)]
struct State {
    followers: BTreeMap<u64, Follower>,
    last_follower: u64,
    waiters: Vec<(Awaited, Tell)>,
    answered: i64,
    last_mark: u64,
    status: SyncStatus,
    listeners: Vec<Listener>,
}

struct Follower {
    shape: i64,
    tell: Tell,
    is_ready: bool,
}

/// One follower of a shape. Dropping it leaves the shape's rows on the device.
pub(crate) struct Following {
    waiting: Arc<Waiting>,
    id: u64,
    pub(super) shape: i64,
}

impl Drop for Following {
    fn drop(&mut self) {
        let _follower = self.waiting.0.lock().followers.remove(&self.id);
    }
}

impl std::fmt::Debug for Following {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Following").field(&self.shape).finish()
    }
}

fn tell(tell: &Tell, outcome: Result<()>) {
    let tell = tell.clone();
    call_when_free(Arc::new(move || tell(outcome.clone())));
}

impl Waiting {
    /// Whoever is told hears of it once the lock is free.
    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let _hold = Hold::new();
        work(&mut self.0.lock())
    }

    pub(super) fn follow(self: &Arc<Self>, shape: i64, tell: Tell) -> Following {
        self.with(|state| {
            state.last_follower += 1;
            state.followers.insert(state.last_follower, Follower { shape, tell, is_ready: false });
            Following { waiting: self.clone(), id: state.last_follower, shape }
        })
    }

    pub(super) fn is_followed(&self, shape: i64) -> bool {
        self.0.lock().followers.values().any(|follower| follower.shape == shape)
    }

    pub(super) fn has_rows(&self, shape: i64) {
        self.with(|state| {
            for follower in
                state.followers.values_mut().filter(|follower| follower.shape == shape && !follower.is_ready)
            {
                follower.is_ready = true;
                tell(&follower.tell, Ok(()));
            }
        });
    }

    pub(super) fn end_shape(&self, shape: i64, error: &Error) {
        self.with(|state| {
            state
                .followers
                .values()
                .filter(|follower| follower.shape == shape)
                .for_each(|follower| tell(&follower.tell, Err(error.clone())));
            state.followers.retain(|_, follower| follower.shape != shape);
        });
    }

    pub(super) fn await_answer(&self, number: i64, waiter: Tell) {
        self.with(|state| {
            if number <= state.answered {
                tell(&waiter, Ok(()))
            } else {
                state.waiters.push((Awaited::Answer(number), waiter))
            }
        });
    }

    pub(super) fn await_mark(&self, waiter: Tell) {
        self.with(|state| {
            state.last_mark += 1;
            state.waiters.push((Awaited::Mark(state.last_mark), waiter));
        });
    }

    pub(super) fn last_mark(&self) -> u64 {
        self.0.lock().last_mark
    }

    pub(super) fn advance(&self, answered: i64, confirmed_mark: u64) {
        self.with(|state| {
            state.answered = answered;
            let is_over = |(awaited, _): &mut (Awaited, Tell)| match *awaited {
                Awaited::Answer(number) => number <= answered,
                Awaited::Mark(mark) => mark <= confirmed_mark,
            };
            state.waiters.extract_if(.., is_over).for_each(|(_, waiter)| tell(&waiter, Ok(())));
        });
    }

    /// Fails all that waits for the server.
    pub(super) fn give_up(&self, error: &Error) {
        self.with(|state| {
            state.waiters.drain(..).for_each(|(_, waiter)| tell(&waiter, Err(error.clone())));
            state
                .followers
                .values()
                .filter(|follower| !follower.is_ready)
                .for_each(|follower| tell(&follower.tell, Err(error.clone())));
            state.followers.retain(|_, follower| follower.is_ready);
        });
    }

    pub(super) fn status(&self) -> SyncStatus {
        self.0.lock().status.clone()
    }

    /// Listeners only queue what they are told, so they are called in order, under the lock.
    pub(super) fn set_status(&self, status: SyncStatus) {
        self.with(|state| {
            if state.status != status {
                state.listeners.retain(|listener| listener(&status));
                state.status = status;
            }
        });
    }

    pub(super) fn listen(&self, listener: Listener) {
        self.with(|state| state.listeners.extend(listener(&state.status).then_some(listener)));
    }
}
