//! Wakes the housekeeper when the file system reports a write, ahead of its next poll.
//!
//! Our own writes are reported too, and would pay for it. So the watch is on only while other
//! processes are seen to write, and always on a database that cannot write at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use super::engine::Engine;
use super::file::sibling;

const QUIET_FOR: Duration = Duration::from_secs(60);
/// The WAL is written before the commit shows in shared memory, and that is not reported.
const ECHOES: [Duration; 3] =
    [Duration::from_micros(100), Duration::from_micros(500), Duration::from_millis(3)];

#[derive(Default)]
pub(super) struct Notifier {
    /// It holds no watcher where the platform refused one.
    watching: Option<(Option<RecommendedWatcher>, Instant)>,
    reported: Arc<std::sync::atomic::AtomicBool>,
    echo: usize,
}

impl Notifier {
    /// To be called after each look, with whether it found a commit.
    pub(super) fn follow(&mut self, engine: &Arc<Engine>, moved: bool) {
        match &mut self.watching {
            Some((_, last)) if moved || engine.opener.read_only => *last = Instant::now(),
            Some((_, last)) if last.elapsed() > QUIET_FOR => self.watching = None,
            None if moved || engine.opener.read_only => {
                self.watching = Some((self.watch(engine), Instant::now()))
            }
            _ => {}
        }
        let reported = self.reported.swap(false, std::sync::atomic::Ordering::Relaxed);
        self.echo = if reported { ECHOES.len() } else { self.echo.saturating_sub(1) };
    }

    /// How soon to look again for a commit that was reported but may not have shown yet.
    pub(super) fn echo(&self) -> Option<Duration> {
        ECHOES.get(ECHOES.len() - self.echo).copied()
    }

    fn watch(&self, engine: &Arc<Engine>) -> Option<RecommendedWatcher> {
        let (path, shared, reported) =
            (engine.opener.path.as_deref()?, Arc::downgrade(&engine.shared), self.reported.clone());
        let names =
            if engine.opener.replica { ["-txid"] } else { ["-wal"] }.map(|suffix| sibling(path, suffix));
        let folder = names[0].parent()?.to_owned();
        let ring = move |event: notify::Result<notify::Event>| {
            let is_ours = event.is_ok_and(|event| {
                !event.kind.is_access() && event.paths.iter().any(|path| names.contains(path))
            });
            if is_ours && let Some(shared) = shared.upgrade() {
                reported.store(true, std::sync::atomic::Ordering::Relaxed);
                shared.bell.ring();
            }
        };
        // A watch through kqueue opens the files, and closing them would drop SQLite's locks.
        let watcher = notify::recommended_watcher(ring)
            .ok()
            .filter(|_| RecommendedWatcher::kind() != notify::WatcherKind::Kqueue);
        watcher.and_then(|mut watcher| {
            watcher.watch(&folder, RecursiveMode::NonRecursive).ok().map(|()| watcher)
        })
    }
}
