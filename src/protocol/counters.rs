//! One client's `last_insert_rowid()` and `changes()`.

use parking_lot::Mutex;

use crate::sqlite::Counters;

#[derive(Debug, Default)]
pub(super) struct ClientCounters(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    committed: Counters,
    /// As the client's writes have left them in the transaction of this number, which may yet be rolled back.
    pending: Option<(u64, Counters)>,
}

impl ClientCounters {
    pub(super) fn committed(&self) -> Counters {
        self.0.lock().committed
    }

    pub(super) fn within(&self, transaction: u64) -> Counters {
        let state = self.0.lock();
        state
            .pending
            .filter(|(number, _)| *number == transaction)
            .map_or(state.committed, |(_, counters)| counters)
    }

    pub(super) fn set_within(&self, transaction: u64, counters: Counters) {
        self.0.lock().pending = Some((transaction, counters));
    }

    /// To be called when one of the client's writes has been committed.
    pub(super) fn commit(&self) {
        let mut state = self.0.lock();
        if let Some((_, counters)) = state.pending.take() {
            state.committed = counters;
        }
    }
}
