//! When to look for other processes' commits: as the file system reports a write, and by polling.
//!
//! Our own writes are reported too, and would pay for it. So a database on its own polls, and is also watched while
//! other processes are seen to write, or if it cannot write at all. One of a pool is watched and not polled, except
//! while it makes many writes itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use web_time::{Duration, Instant};

use super::file::Identity;
use crate::database::shared::Shared;
use crate::database::writing::lock::WriterGuard;

const QUIET_FOR: Duration = Duration::from_secs(60);
/// The WAL is written before the commit shows in shared memory, and that is not reported.
const ECHOES: [Duration; 3] =
    [Duration::from_micros(100), Duration::from_micros(500), Duration::from_millis(3)];
/// Nothing is reported when a link or a folder above the file is changed.
const LONGEST_DOZE: Duration = Duration::from_secs(60);
/// How often a pool looks for a file that cannot be read.
const FAULT_POLL: Duration = Duration::from_millis(250);
/// From so many commits in so long, polling costs less than their reports.
const MANY_WRITES: (u64, Duration) = (10, Duration::from_secs(1));

pub(in crate::database) struct Polling {
    /// Which file is watched, and whether that was in WAL mode. There are no watches where the platform has refused.
    watching: Option<(Subject, Option<Box<dyn Send>>)>,
    reported: Arc<AtomicBool>,
    last_report: Instant,
    last_outside_commit: Option<Instant>,
    /// When the present count of our own commits began, and their number then.
    counting: (Instant, u64),
    writes_much: bool,
    commits: u64,
    echo: usize,
}

type Subject = (Option<Identity>, bool);

impl Polling {
    pub(in crate::database) fn new(now: Instant) -> Self {
        let (watching, reported, last_outside_commit) = Default::default();
        Self {
            watching,
            reported,
            last_report: now,
            last_outside_commit,
            counting: (now, 0),
            writes_much: false,
            commits: 0,
            echo: 0,
        }
    }

    /// To be called before each look. Returns whether a write has been reported.
    pub(in crate::database) fn hear(&mut self, shared: &Shared) -> bool {
        let (is_reported, commits) =
            (self.reported.swap(false, Relaxed), shared.writing.commits.load(Relaxed));
        let may_be_ours =
            std::mem::replace(&mut self.commits, commits) != commits && self.last_outside_commit.is_none();
        self.echo = if is_reported && !may_be_ours { ECHOES.len() } else { self.echo.saturating_sub(1) };
        if is_reported {
            self.last_report = Instant::now();
        }
        is_reported
    }

    /// To be called after each look, with whether it found a commit.
    pub(in crate::database) fn follow(&mut self, writer: &WriterGuard<'_>, has_moved: bool) {
        let (opener, now) = (&writer.shared.opener, Instant::now());
        self.last_outside_commit = if has_moved {
            Some(now)
        } else {
            self.last_outside_commit.filter(|&last| now - last < QUIET_FOR)
        };
        let has_many = self.commits - self.counting.1 >= MANY_WRITES.0;
        self.writes_much |= has_many;
        if now - self.counting.0 > MANY_WRITES.1 {
            self.writes_much = has_many && now - self.counting.0 < 2 * MANY_WRITES.1;
            self.counting = (now, self.commits);
        }
        let is_wanted =
            opener.read_only || self.last_outside_commit.is_some() || opener.is_pooled && !self.writes_much;
        let subject = if opener.is_replica() {
            Some((None, false))
        } else {
            writer.session.as_ref().map(|_| (writer.file.identity, writer.is_wal == Some(true)))
        };
        let subject = subject.filter(|_| is_wanted);
        if self.watching.as_ref().map(|(watched, _)| *watched) != subject {
            self.watching = None;
            self.watching = subject.map(|subject| (subject, self.watch(writer)));
            // A write may have come just before the watch.
            self.last_report = now;
        }
    }

    /// When to look next, after a round that began at `started`.
    pub(in crate::database) fn next_look(&self, shared: &Shared, started: Instant) -> Instant {
        let poll = shared.config.poll_interval;
        if let Some(echo) = ECHOES.get(ECHOES.len() - self.echo) {
            Instant::now() + *echo
        } else if !shared.opener.is_pooled && shared.opener.path.is_some() {
            started + poll
        } else if shared.opener.path.is_none()
            || self.watching.as_ref().is_some_and(|(_, watches)| watches.is_some())
        {
            // A commit shows only when its `fsync` is over, however long that takes.
            started + (2 * self.last_report.elapsed()).min(LONGEST_DOZE).max(poll)
        } else {
            started + if shared.health.lock().fault.is_some() { poll.max(FAULT_POLL) } else { poll }
        }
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
