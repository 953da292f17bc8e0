//! A database's recurring job. It looks for other processes' commits, tells the engine when time has
//! passed, starts workers, sees to the file's maintenance, and drops the triggers that nobody needs.

use std::path::PathBuf;
use std::sync::Arc;

use web_time::{Duration, Instant};

use crate::database::reading::wal_limit::{WalWatch, is_long};
use crate::database::reading::workers;
use crate::database::shared::Shared;
use crate::database::watching::file::{Stamp, has_follower};
use crate::database::watching::polling::{Found, Polling};
use crate::database::writing::lock::WriterGuard;
use crate::database::writing::writer::Access;
use crate::error::{ErrorCode, Result};
use crate::memory;

/// Broken tracking fails the application's writes, so it is looked for this often while nobody subscribes.
const IDLE_CHECK: Duration = Duration::from_millis(250);
const REST_POLL: Duration = Duration::from_millis(2);
/// How often a pool's database closes its idle readers, each of which has two descriptors and a cache.
const TRIM_INTERVAL: Duration = Duration::from_secs(30);
const MAINTENANCE_PAUSE: Duration = Duration::from_millis(500);
/// Giving memory back walks the whole heap. It is done at most this often, and for a twentieth of the time.
const GIVE_BACK_PAUSE: Duration = Duration::from_secs(1);
const FOLLOWER_CHECK: Duration = Duration::from_secs(1);
/// Whoever holds the writer for longer than this has looked, and keeps other writers out.
const WRITER_PATIENCE: Duration = Duration::from_millis(20);

pub(in crate::database) fn start(shared: &Shared) -> Result<()> {
    let now = Instant::now();
    let mut keeper = Housekeeper {
        stamp: None,
        next_check: now,
        next_maintenance: now,
        next_give_back: now,
        last_follower_check: now,
        last_trim: now,
        polling: Polling::new(now),
        wal: WalWatch::default(),
        wal_path: PathBuf::new(),
    };
    shared.start_rounds(Box::new(move |shared| keeper.round(shared)))
}

struct Housekeeper {
    /// The file as it was at the last look, once no further write can leave it looking the same.
    stamp: Option<Stamp>,
    next_check: Instant,
    next_maintenance: Instant,
    next_give_back: Instant,
    last_follower_check: Instant,
    last_trim: Instant,
    polling: Polling,
    wal: WalWatch,
    wal_path: PathBuf,
}

impl Housekeeper {
    /// Does what is due, and returns when to come back.
    fn round(&mut self, shared: &Arc<Shared>) -> Result<Instant> {
        let started = Instant::now();
        shared.wake_passed_on();
        self.limit_wal(shared);
        if shared.opener.is_pooled && started > self.last_trim + TRIM_INTERVAL {
            self.last_trim = started;
            shared.reading.readers.close_idle();
        }
        if memory::has_freed() && started >= self.next_give_back {
            memory::give_back();
            self.next_give_back = started + GIVE_BACK_PAUSE.max(started.elapsed() * 20);
        }
        let mut engine = shared.engine()?;
        engine.tick();
        engine.hold_slow_batches(shared.reading.wal_limit.is_draining());
        let (has_batch, next_tick) = (engine.has_batch(), engine.next_tick());
        drop(engine);
        if shared.reading.wal_limit.is_resting() {
            return Ok(next_tick.min(Instant::now() + REST_POLL));
        } else if has_batch {
            workers::start(shared);
        }
        let is_settled = match shared.writer_within(shared.config.poll_interval.min(WRITER_PATIENCE)) {
            Some(writer) => self.tend(&mut writer?)?,
            None => false,
        };
        let is_watching_wal = shared.reading.wal_limit.is_reading() || shared.reading.wal_limit.is_draining();
        let sooner = [
            (!is_settled).then_some(shared.config.poll_interval),
            is_watching_wal.then_some(WRITER_PATIENCE),
            memory::has_freed().then_some(GIVE_BACK_PAUSE),
        ];
        let next = self.polling.next_look(shared, started).min(next_tick);
        Ok(sooner.into_iter().flatten().map(|pause| started + pause).fold(next, Instant::min))
    }

    fn limit_wal(&mut self, shared: &Shared) {
        let checkpoint = || {
            let writer = shared.writer_within(WRITER_PATIENCE).and_then(Result::ok);
            writer.is_some_and(|mut writer| {
                writer.checkpoint() & !std::mem::take(&mut writer.file.has_seen_commit)
            })
        };
        self.wal.update(&shared.reading.wal_limit, &self.wal_path, checkpoint);
    }

    /// Returns false if something is left that no report of a write would bring it back to.
    fn tend(&mut self, writer: &mut WriterGuard<'_>) -> Result<bool> {
        let shared = writer.shared;
        let engine = shared.engine()?;
        let has_work =
            engine.queries.has_marked() || engine.can_tidy(&writer.capture) || writer.capture.has_news();
        let (is_idle, version, watched_version) =
            (engine.delivery.is_idle(), engine.version, engine.watched_version);
        drop(engine);
        let mut was_busy = false;
        if self.polling.before_look() && shared.opener.is_pooled {
            self.next_check = Instant::now();
        }
        let is_another_file = self.check_file(writer);
        if (self.may_have_moved(writer, is_idle) || has_work || is_another_file)
            && let Err(error) = writer.begin(Access::Read).and_then(|()| {
                writer.read_with_engine(|session, capture, engine| engine.tidy(session, capture))
            })
        {
            tracing::debug!(%error, "a look at the database failed");
            was_busy = error.code() == ErrorCode::Busy;
            self.stamp = None;
        }
        let found = if shared.version() == version {
            Found::Nothing
        } else if shared.engine()?.watched_version == watched_version {
            Found::UnwatchedCommit
        } else {
            Found::WatchedCommit
        };
        if found != Found::Nothing && writer.capture.wal.length().is_none_or(is_long) {
            shared.reading.wal_limit.note_read();
        }
        self.polling.after_look(writer, found);
        self.wal_path.clone_from(&writer.file.wal);
        if writer.needs_maintenance() && Instant::now() >= self.next_maintenance {
            writer.keep_up();
            let pause = if writer.needs_maintenance() { MAINTENANCE_PAUSE } else { Duration::ZERO };
            self.next_maintenance = Instant::now() + pause;
        }
        Ok(!was_busy && !writer.needs_maintenance())
    }

    /// Returns whether the open file has lost its name, or has become a replica. Until that is seen to, its `-wal` is a danger to the next file.
    fn check_file(&mut self, writer: &mut WriterGuard<'_>) -> bool {
        let opener = &writer.shared.opener;
        let Some(path) = opener.path.as_deref().filter(|_| writer.session.is_some()) else { return false };
        let had_follower = writer.file.has_follower;
        if opener.replica.is_none() && self.last_follower_check.elapsed() > FOLLOWER_CHECK {
            self.last_follower_check = Instant::now();
            writer.file.has_follower = has_follower(path);
        }
        had_follower != writer.file.has_follower || writer.file.is_replaced(path)
    }

    /// Whether it is time to look for a commit by another process.
    fn may_have_moved(&mut self, writer: &WriterGuard<'_>, is_idle: bool) -> bool {
        let shared = writer.shared;
        let Some(path) = &shared.opener.path else { return false };
        if shared.opener.is_replica() {
            return !writer.file.is_replica_current(path);
        } else if is_idle {
            if Instant::now() < self.next_check
                || writer.is_wal != Some(true) && !writer.capture.tracking.is_stored()
            {
                return false;
            }
            self.next_check = Instant::now() + IDLE_CHECK;
        }
        if let (Some(true), Some(session)) = (writer.is_wal, &writer.session) {
            return !writer.capture.wal.is_unchanged(session);
        }
        // Outside WAL mode a look takes a lock, which can fail another program's write.
        let stamp = Stamp::of(path);
        std::mem::replace(&mut self.stamp, stamp.filter(|stamp| stamp.is_settled())) != stamp
            || stamp.is_none()
    }
}
