//! Keeps the WAL short while we read.
//!
//! SQLite starts its log anew only at a moment when all of it is checkpointed and nobody reads from it.
//! Readers that overlap, or follow each other closely, leave no such moment, whoever writes. So when the
//! log is long, slow reads are *drained*: no new one starts. When none is left, we *rest* until it is reset.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use web_time::{Duration, Instant};

/// One slow read has to fit between this and the size that the manual promises.
const LONG: u64 = 16 << 20;
/// A read that takes longer is not waited for, or all other slow queries would starve.
const LONGEST_DRAIN: Duration = Duration::from_secs(12);
/// The writer may never reset its log, as under Litestream. Its checkpoint has to fit into this.
const LONGEST_REST: Duration = Duration::from_secs(1);
const HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;

pub(in crate::database) fn is_long(bytes: u64) -> bool {
    bytes >= LONG
}

/// What all threads see of the limit.
#[derive(Default)]
pub(in crate::database) struct WalLimit {
    /// The reads under way that may be long.
    reading: AtomicUsize,
    /// Whether there has been one since the last look at the log.
    has_read: AtomicBool,
    is_draining: AtomicBool,
    is_resting: AtomicBool,
}

impl WalLimit {
    /// Counts a read that may be long, until the guard is dropped.
    pub(in crate::database) fn note_reading(&self) -> impl Drop {
        struct Reading<'a>(&'a WalLimit);
        impl Drop for Reading<'_> {
            fn drop(&mut self) {
                self.0.note_read();
                self.0.reading.fetch_sub(1, Relaxed);
            }
        }
        self.reading.fetch_add(1, Relaxed);
        Reading(self)
    }

    pub(in crate::database) fn note_read(&self) {
        self.has_read.store(true, Relaxed);
    }

    pub(in crate::database) fn is_reading(&self) -> bool {
        self.reading.load(Relaxed) > 0
    }

    /// Whether slow reads have to wait.
    pub(in crate::database) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// Whether all reads that can wait have to.
    pub(in crate::database) fn is_resting(&self) -> bool {
        self.is_resting.load(Relaxed)
    }
}

/// The housekeeper's side of it.
#[derive(Default)]
pub(in crate::database) struct WalWatch {
    /// When the present drain or rest began.
    since: Option<Instant>,
    /// The log's salts, which change when it is reset, and the length that we have let pass under them.
    excused: ([u8; 8], u64),
}

impl WalWatch {
    /// Moves between reading, draining and resting. `checkpoint` returns whether that is all that a reset needs of us.
    pub(in crate::database) fn update(
        &mut self,
        limit: &WalLimit,
        wal: &Path,
        checkpoint: impl FnOnce() -> bool,
    ) {
        if self.since.is_none() && !limit.has_read.swap(false, Relaxed) && !limit.is_reading() {
            return;
        }
        let log = Log::open(wal);
        let excused = log.as_ref().filter(|log| log.salts == self.excused.0).map_or(0, |_| self.excused.1);
        let (is_draining, is_resting) = match log.filter(|log| log.reaches(excused + LONG)) {
            None => (false, false),
            Some(log) => {
                let waited = self.since.get_or_insert_with(Instant::now).elapsed();
                let is_over = if limit.is_resting() {
                    waited > LONGEST_REST
                } else if limit.is_reading() {
                    waited > LONGEST_DRAIN
                } else {
                    self.since = Some(Instant::now());
                    checkpoint()
                };
                if is_over {
                    let steps =
                        (1..).take_while(|step| log.reaches(excused + step * (1 << 20))).count() as u64;
                    self.excused = (log.salts, excused + (steps << 20));
                }
                (!is_over, !is_over && (limit.is_resting() || !limit.is_reading()))
            }
        };
        self.since.take_if(|_| !is_draining);
        limit.is_draining.store(is_draining, Relaxed);
        limit.is_resting.store(is_resting, Relaxed);
    }
}

/// The `-wal` file. SQLite keeps no lock on it, so closing it drops none.
struct Log {
    file: File,
    page_size: u64,
    salts: [u8; 8],
}

impl Log {
    fn open(path: &Path) -> Option<Self> {
        let (mut file, mut header) = (File::open(path).ok()?, [0; HEADER as usize]);
        file.read_exact(&mut header).ok()?;
        let page_size = u32::from_be_bytes(*header[8..].first_chunk()?).into();
        Some(Self { file, page_size, salts: *header[16..].first_chunk()? })
    }

    /// Whether the log is this long. The file does not shrink at a reset, but its old frames have other salts.
    fn reaches(&self, bytes: u64) -> bool {
        let (frame_size, mut salts, mut file) = (self.page_size + FRAME_HEADER, [0; 8], &self.file);
        let at = HEADER + bytes / frame_size * frame_size + 8;
        file.seek(SeekFrom::Start(at)).and_then(|_| file.read_exact(&mut salts)).is_ok()
            && salts == self.salts
    }
}
