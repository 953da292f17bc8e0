//! The count behind `Limits::memory_bytes`, and giving freed memory back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The bytes of all of a database's reservations. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    own: AtomicUsize,
    /// That of all databases under the same limit.
    all: Arc<AtomicUsize>,
}

/// Bytes that count until this is dropped, on whatever thread.
#[derive(Debug)]
pub(crate) struct Reservation(Memory, usize);

impl Memory {
    /// The count of another database under the same limit.
    pub(crate) fn neighbour(&self) -> Self {
        Self(Arc::new(Counts { own: AtomicUsize::new(0), all: self.0.all.clone() }))
    }

    pub(crate) fn reserve(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation(self.clone(), 0);
        reservation.set(bytes);
        reservation
    }
}

impl Reservation {
    pub(crate) fn set(&mut self, bytes: usize) {
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.1, bytes));
        if growth != 0 {
            self.0.0.own.fetch_add(growth, Relaxed);
            self.0.0.all.fetch_add(growth, Relaxed);
        }
    }

    /// The bytes of its database's other reservations.
    pub(crate) fn beside(&self) -> usize {
        self.0.0.own.load(Relaxed) - self.1
    }

    /// The bytes of all other reservations under the same limit.
    pub(crate) fn elsewhere(&self) -> usize {
        self.0.0.all.load(Relaxed) - self.1
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Whether much has been freed since memory was last given back.
static HAS_FREED: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_freed() {
    HAS_FREED.store(true, Relaxed);
}

pub(crate) fn has_freed() -> bool {
    HAS_FREED.load(Relaxed)
}

/// Returns freed memory to the system. glibc keeps what lies between live blocks, in an arena for each thread, so a
/// result that is built again and again on several threads would come to take ten times its size.
pub(crate) fn give_back() {
    HAS_FREED.store(false, Relaxed);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "only glibc's own function does this")]
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0)
    };
}
