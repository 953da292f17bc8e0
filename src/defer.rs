//! Keeps the application's callbacks back while this thread holds a lock of ours, so that they
//! are free to call into the database.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) type Callback = Arc<dyn Fn() + Send + Sync>;

thread_local! {
    static HOLDS: Cell<u32> = const { Cell::new(0) };
    static ANY_WAITING: Cell<bool> = const { Cell::new(false) };
    static WAITING: RefCell<Vec<Callback>> = const { RefCell::new(Vec::new()) };
}

/// While one exists on a thread, callbacks wait. It has to outlive the lock that it is for.
pub(crate) struct Hold(PhantomData<*const ()>);

impl Hold {
    pub(crate) fn new() -> Self {
        HOLDS.set(HOLDS.get() + 1);
        Self(PhantomData)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.set(HOLDS.get() - 1);
        if HOLDS.get() > 0 || !ANY_WAITING.replace(false) {
            return;
        }
        for callback in WAITING.try_with(RefCell::take).unwrap_or_default() {
            if catch_unwind(AssertUnwindSafe(|| callback())).is_err() {
                tracing::error!("an on_ready callback panicked");
            }
        }
    }
}

pub(crate) fn call_when_free(callback: Callback) {
    let _hold = Hold::new();
    ANY_WAITING.set(WAITING.try_with(|waiting| waiting.borrow_mut().push(callback)).is_ok());
}
