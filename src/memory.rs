//! The count behind `Limits::memory_bytes`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes of all charges that exist. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory(Arc<AtomicUsize>);

/// Bytes that count until this is dropped, on whatever thread.
#[derive(Debug)]
pub(crate) struct Charge(Memory, usize);

impl Memory {
    pub(crate) fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        Charge(self.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}
