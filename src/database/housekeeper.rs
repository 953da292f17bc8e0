//! The database's own thread. It looks for other processes' commits, ends coalescing windows,
//! reruns what is on a timer, starts workers for slow queries, and drops unneeded triggers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::engine::{Engine, Locked};
use super::file::Stamp;
use super::readers;

const IDLE_CHECK: Duration = Duration::from_millis(250);
const RENEWAL_PAUSE: Duration = Duration::from_millis(500);

pub(super) fn run(engine: &Arc<Engine>) {
    let config = engine.shared.lock().config.clone();
    let mut keeper = Keeper {
        engine,
        stamp: None,
        next_check: Instant::now(),
        next_renewal: Instant::now(),
        notifier: Notifier::default(),
    };
    let mut next_clock = Instant::now() + config.clock_interval;
    while !engine.closing.load(Relaxed) {
        let now = Instant::now();
        let mut registry = engine.shared.lock();
        let is_clock_due = now >= next_clock;
        if is_clock_due {
            next_clock = now + config.clock_interval;
        }
        registry.mark_timed(now, is_clock_due);
        let next_timer = registry.close_windows(now);
        let (is_idle, has_work, wants_round) =
            (registry.is_idle(), registry.has_dirty() || registry.needs_shrank, registry.wants_round);
        let has_listeners = registry.has_listeners();
        drop(registry);

        let workers = &engine.readers.workers;
        if wants_round && workers.load(Relaxed) < engine.readers.most_workers() {
            workers.fetch_add(1, Relaxed);
            if let Err(error) = engine.spawn("livelite-reader", readers::work) {
                workers.fetch_sub(1, Relaxed);
                tracing::error!(%error, "slow queries have to wait");
            }
        }
        // Whoever holds the writer for longer than this has looked, and keeps other writers out.
        if let Some(mut writer) = engine.try_lock_for(config.poll_interval.min(Duration::from_millis(20))) {
            keeper.tend(&mut writer, is_idle, has_work, has_listeners);
        }
        let next_poll = keeper
            .notifier
            .echo()
            .map_or(now + config.poll_interval, |echo| Instant::now() + echo)
            .min(next_clock);
        engine.shared.bell.wait_until(next_timer.map_or(next_poll, |timer| timer.min(next_poll)));
    }
}

struct Keeper<'a> {
    engine: &'a Arc<Engine>,
    /// The file as it was at the last look, once no further write can leave it looking the same.
    stamp: Option<Stamp>,
    next_check: Instant,
    next_renewal: Instant,
    notifier: Notifier,
}

impl Keeper<'_> {
    fn tend(&mut self, writer: &mut Locked<'_>, is_idle: bool, has_work: bool, has_listeners: bool) {
        let opener = &self.engine.opener;
        // Broken tracking fails the application's writes, so it is looked for while nobody subscribes too.
        let is_check_due =
            (writer.watch.is_wal || writer.state.tracking.is_stored()) && Instant::now() >= self.next_check;
        if is_check_due {
            self.next_check = Instant::now() + IDLE_CHECK;
        }
        let is_idle = is_idle && !is_check_due;
        let may_have_moved = opener.path.as_deref().is_some_and(|path| {
            if opener.replica {
                return !writer.watch.is_applied(path);
            } else if writer.watch.is_wal {
                return !is_idle;
            }
            // Outside WAL mode a look takes a lock, which can fail another program's write.
            let stamp = Stamp::of(path);
            !is_idle
                && (std::mem::replace(&mut self.stamp, stamp.filter(|stamp| stamp.is_settled())) != stamp
                    || stamp.is_none())
        });
        let version = self.engine.shared.version.load(Relaxed);
        let feed_is_unheard = writer.state.feed.active && !has_listeners;
        if may_have_moved || has_work || feed_is_unheard || writer.state.rebuild {
            let tidied = writer.look(|bench| {
                if std::mem::take(&mut bench.registry.needs_shrank) {
                    bench.triggers.watch(bench.session, bench.registry.needs(), true)?;
                }
                if bench.feed.active && !bench.registry.has_listeners() {
                    bench.feed.stop(bench.session)
                } else {
                    Ok(())
                }
            });
            if let Err(error) = tidied {
                tracing::debug!(%error, "a look at the database failed");
                writer.state.rebuild |= error.code() != crate::ErrorCode::Busy;
                self.stamp = None;
            }
        }
        self.notifier.follow(self.engine, self.engine.shared.version.load(Relaxed) != version);
        if writer.state.tracking.is_stale() && Instant::now() >= self.next_renewal {
            writer.renew_tracking();
            self.next_renewal = Instant::now()
                + if writer.state.tracking.is_stale() { RENEWAL_PAUSE } else { Duration::ZERO };
        }
    }
}

/// Without the feature `notify`, polling is all there is.
#[cfg(not(feature = "notify"))]
#[derive(Default)]
struct Notifier {}

#[cfg(not(feature = "notify"))]
impl Notifier {
    fn follow(&mut self, _: &Arc<Engine>, _: bool) {}

    fn echo(&self) -> Option<Duration> {
        None
    }
}

#[cfg(feature = "notify")]
use super::notifier::Notifier;
