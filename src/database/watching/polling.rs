//! When to look for other processes' commits: as the file system reports a write, and by polling.
//!
//! A report wakes two threads, and our own writes are reported too. So the file is polled instead while it gets many
//! writes that need no look: our own, and those of other processes that concern no query. The longer nothing changes,
//! the less often the file is polled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use web_time::{Duration, Instant};

use super::file::Identity;
use crate::database::shared::Shared;
use crate::database::writing::lock::WriterGuard;

/// The WAL is written before the commit shows in shared memory, and that is not reported. So a look that finds nothing
/// is repeated after each of these pauses.
const REPEATS: [Duration; 3] =
    [Duration::from_micros(100), Duration::from_micros(500), Duration::from_millis(3)];
/// A poll waits for this share of the time since the last change.
const BACKOFF: u32 = 8;
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// A pool has too many files to poll. Nothing is reported when a link or a folder above a file is changed.
const LONGEST_POLL_IN_POOL: Duration = Duration::from_secs(60);
/// Windows reports a write only once its cache is flushed, and macOS loses reports whenever a watch begins or ends.
/// There, a report only brings a poll forward.
const REPORTS_EVERY_WRITE: bool = cfg!(any(target_os = "linux", target_os = "android"));
/// How often a pool looks for a file that cannot be read.
const FAULT_POLL: Duration = Duration::from_millis(250);
/// From so many needless writes in one [`PERIOD`], polling costs less than their reports.
const MANY_WRITES: u64 = 10;
const PERIOD: Duration = Duration::from_secs(1);

/// What a look has found of other processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::database) enum Found {
    Nothing,
    UnwatchedCommit,
    WatchedCommit,
}

pub(in crate::database) struct Polling {
    /// Which file is watched, and whether that was in WAL mode. There are no watches where the platform has refused.
    watching: Option<(Subject, Option<Box<dyn Send>>)>,
    reported: Arc<AtomicBool>,
    was_reported: bool,
    opened: Instant,
    /// When a write was last made, found or reported.
    last_change: Instant,
    last_watched_commit: Option<Instant>,
    /// When the present period began, and the needless writes since then.
    period: (Instant, u64),
    is_noisy: bool,
    own_commits: u64,
    repeats_left: usize,
}

type Subject = (Option<Identity>, bool);

impl Polling {
    pub(in crate::database) fn new(now: Instant) -> Self {
        Self {
            watching: None,
            reported: Arc::default(),
            was_reported: false,
            opened: now,
            last_change: now,
            last_watched_commit: None,
            period: (now, 0),
            is_noisy: false,
            own_commits: 0,
            repeats_left: 0,
        }
    }

    /// To be called before each look. Returns whether a write has been reported.
    pub(in crate::database) fn before_look(&mut self) -> bool {
        self.was_reported = self.reported.swap(false, Relaxed);
        self.was_reported
    }

    pub(in crate::database) fn after_look(&mut self, writer: &WriterGuard<'_>, found: Found) {
        let (shared, now) = (writer.shared, Instant::now());
        let commits = shared.writing.commits.load(Relaxed);
        let own = commits - std::mem::replace(&mut self.own_commits, commits);
        if self.was_reported || own > 0 || found != Found::Nothing {
            self.last_change = now;
        }
        let may_be_hidden = self.was_reported && (own == 0 || self.last_watched_commit.is_some());
        self.repeats_left = if may_be_hidden { REPEATS.len() } else { self.repeats_left.saturating_sub(1) };
        self.count_noise(own + u64::from(found == Found::UnwatchedCommit), now);
        if found == Found::WatchedCommit {
            self.last_watched_commit = Some(now);
        }
        self.last_watched_commit.take_if(|last| now - *last > PERIOD);

        // A watch takes a thread, which a database that is open only for a moment can do without.
        let is_worth_it = shared.opener.read_only || shared.opener.is_pooled || now - self.opened > PERIOD;
        let is_wanted = self.last_watched_commit.is_some() || is_worth_it && !self.is_noisy;
        let subject = if shared.opener.is_replica() {
            Some((None, false))
        } else {
            writer.session.as_ref().map(|_| (writer.file.identity, writer.is_wal == Some(true)))
        };
        let subject = subject.filter(|_| is_wanted && !shared.config.only_writer);
        if self.watching.as_ref().map(|(watched, _)| *watched) != subject {
            self.watching = None;
            self.watching = subject.map(|subject| (subject, self.watch(writer)));
            // A write may have come just before the watch.
            self.last_change = now;
        }
    }

    fn count_noise(&mut self, writes: u64, now: Instant) {
        let (began, count) = (self.period.0, self.period.1 + writes);
        if now - began > PERIOD {
            self.is_noisy = count >= MANY_WRITES && now - began < 2 * PERIOD;
            self.period = (now, 0);
        } else {
            self.is_noisy |= count >= MANY_WRITES;
            self.period = (began, count);
        }
    }

    /// When to look next, after a round that began at `started`.
    pub(in crate::database) fn next_look(&self, shared: &Shared, started: Instant) -> Instant {
        let (opener, quiet) = (&shared.opener, self.last_change.elapsed());
        let is_watched = self.watching.as_ref().is_some_and(|(_, watches)| watches.is_some());
        let pause = if let Some(pause) = REPEATS.get(REPEATS.len() - self.repeats_left) {
            return Instant::now() + *pause;
        } else if opener.path.is_none() || shared.config.only_writer {
            Duration::from_secs(3600)
        } else if is_watched && REPORTS_EVERY_WRITE {
            // A commit shows only when its `fsync` is over, however long that takes.
            (2 * quiet).min(if opener.is_pooled { LONGEST_POLL_IN_POOL } else { LONGEST_POLL })
        } else if opener.is_pooled && shared.health.lock().fault.is_some() {
            FAULT_POLL
        } else {
            (quiet / BACKOFF).min(LONGEST_POLL)
        };
        started + pause.max(shared.config.poll_interval)
    }

    /// Without the feature `notify`, polling is all there is.
    #[cfg(not(feature = "notify"))]
    fn watch(&self, _: &WriterGuard<'_>) -> Option<Box<dyn Send>> {
        None
    }

    #[cfg(feature = "notify")]
    fn watch(&self, writer: &WriterGuard<'_>) -> Option<Box<dyn Send>> {
        let (shared, reported) = (writer.shared, self.reported.clone());
        let (path, this) = (shared.opener.path.as_deref()?, shared.jobs.database.clone());
        let alarm = Arc::new(move || {
            if !reported.swap(true, Relaxed) {
                this.upgrade().inspect(|shared| shared.wake_housekeeper());
            }
        });
        if shared.opener.is_replica() {
            let position = super::file::sibling(path, "-txid");
            return Some(Box::new(shared.file_events.watch(position.parent()?, &position, alarm)?));
        }
        let files = [super::file::sibling(path, "")]
            .into_iter()
            .chain((writer.is_wal == Some(true)).then(|| writer.file.wal.clone()));
        let watches = files.map(|file| shared.file_events.watch(&file, &file, alarm.clone()));
        Some(Box::new(watches.collect::<Option<Vec<_>>>()?))
    }
}
