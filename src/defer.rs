//! Work that waits until this thread holds no lock of ours: the application's wakers and callbacks,
//! which are then free to call into the database, and freeing what is large.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;

pub(crate) type Callback = Arc<dyn Fn() + Send + Sync>;

thread_local! {
    static HOLDS: Cell<u32> = const { Cell::new(0) };
    static ANY_WAITING: Cell<bool> = const { Cell::new(false) };
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
    static WAITING: RefCell<Waiting> = RefCell::default();
}

#[derive(Default)]
struct Waiting {
    wakers: Vec<Waker>,
    callbacks: VecDeque<Callback>,
    garbage: Vec<Box<dyn Send>>,
}

/// While one exists on a thread, the work waits. It has to outlive the lock that it is for.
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
        wake(take_wakers());
        // A callback that writes causes further callbacks. They follow it, or the stack would overflow.
        if !IS_CALLING.replace(true) {
            while let Some(callback) = with_waiting(|waiting| waiting.callbacks.pop_front()) {
                shielded(|| callback());
            }
            IS_CALLING.set(false);
        }
        let garbage = with_waiting(|waiting| std::mem::take(&mut waiting.garbage));
        if !garbage.is_empty() {
            drop(garbage);
            crate::memory::note_freed();
        }
    }
}

fn with_waiting<T: Default>(work: impl FnOnce(&mut Waiting) -> T) -> T {
    WAITING.try_with(|waiting| work(&mut waiting.borrow_mut())).unwrap_or_default()
}

fn add(work: impl FnOnce(&mut Waiting)) {
    let _hold = Hold::new();
    ANY_WAITING.set(true);
    with_waiting(work);
}

fn shielded(work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        tracing::error!("a waker or an on_ready callback panicked");
    }
}

pub(crate) fn call_when_free(callback: Callback) {
    add(|waiting| waiting.callbacks.push_back(callback));
}

pub(crate) fn wake_when_free(waker: Waker) {
    let mut waker = Some(waker);
    add(|waiting| waiting.wakers.extend(waker.take()));
    // The thread is ending, and its queue is gone.
    if let Some(waker) = waker {
        waker.wake();
    }
}

pub(crate) fn drop_when_free(garbage: impl Send + 'static) {
    add(|waiting| waiting.garbage.push(Box::new(garbage)));
}

/// For a thread that will go on holding a lock, and has another thread [`wake`] these.
pub(crate) fn take_wakers() -> Vec<Waker> {
    with_waiting(|waiting| std::mem::take(&mut waiting.wakers))
}

pub(crate) fn wake(wakers: Vec<Waker>) {
    wakers.into_iter().for_each(|waker| shielded(|| waker.wake()));
}
