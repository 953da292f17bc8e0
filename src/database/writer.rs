//! The writer's transactions: our own writes, and looks at what others have committed.

use std::cell::RefCell;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::Connection;

use super::absorb::{Author, State};
use super::builder::is_wal;
use super::engine::{Engine, Locked};
use super::file::{self, Followed, Identity, Stamp};
use super::statements::run_script;
use super::{ReplicaPosition, Transaction};
use crate::error::{Error, ErrorCode, Result};
use crate::manager::{Registry, Workbench};
use crate::sqlite::{Policy, Session};

// The comments keep these apart from the application's own in the statement cache, where the
// authorizer would not see them again.
const BEGIN: &str = "BEGIN /* livelite */";
const BEGIN_IMMEDIATE: &str = "BEGIN /* livelite */ IMMEDIATE";
const COMMIT: &str = "COMMIT /* livelite */";

/// Litestream notes its position just after it has unlocked the file. This long is waited for that.
const POSITION_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Writer {
    pub(super) session: Option<Session>,
    pub(super) state: State,
    pub(super) watch: FileWatch,
}

/// What tells that another process has changed the file.
#[derive(Debug, Default)]
pub(super) struct FileWatch {
    pub(super) is_wal: bool,
    identity: Option<Identity>,
    data_version: Option<i64>,
    /// For a replica, which has no `data_version` to go by.
    applied: Option<Followed>,
    /// Since when a replica's file may hold half a batch.
    incomplete_since: Option<Instant>,
    /// The `-wal` of a file that was replaced. Its pages must not be read into the new file.
    old_wal: Option<Identity>,
    /// The `-wal` of the file that is open, wherever a link may point by now.
    wal: std::path::PathBuf,
}

impl FileWatch {
    /// Whether another process has committed since the last call. It also pins the transaction's snapshot.
    pub(super) fn has_moved(&mut self, engine: &Engine, session: &Session) -> Result<bool> {
        let Some(path) = &engine.opener.path else { return Ok(false) };
        let data_version = Some(session.integer("PRAGMA main.data_version")?);
        if !engine.opener.replica {
            return Ok(std::mem::replace(&mut self.data_version, data_version) != data_version);
        }
        let applied = Followed::at(path);
        if applied.is_incomplete(self.applied) {
            self.incomplete_since.get_or_insert_with(Instant::now);
            let why = "the replica's file has changed and its position has not, so it may hold half a batch";
            return Err(Error::new(ErrorCode::Busy, why));
        } else if self.incomplete_since.take().is_some() {
            engine.health.lock().fault = None;
        }
        let position = &mut engine.health.lock().position;
        if let Some(txid) =
            applied.txid.filter(|&txid| position.as_ref().is_none_or(|position| position.txid != txid))
        {
            *position = Some(ReplicaPosition { txid, moved: SystemTime::now() });
        }
        Ok(self.applied.replace(applied) != Some(applied))
    }

    /// Whether the last call of `has_moved` still holds, without taking in anything new.
    pub(super) fn is_current(&self, session: &Session) -> Result<bool> {
        Ok(self.data_version == Some(session.integer("PRAGMA main.data_version")?))
    }

    /// Whether a replica's files are as they were at the last look.
    pub(super) fn is_applied(&self, path: &std::path::Path) -> bool {
        self.applied == Some(Followed::at(path))
    }
}

impl Locked<'_> {
    /// Opens the connection if there is none, or if its file has been replaced.
    fn connect(&mut self) -> Result<()> {
        let engine = self.engine;
        let Writer { session, state, watch } = &mut **self;
        let stamp =
            |suffix| engine.opener.path.as_deref().and_then(|path| Stamp::of(&file::sibling(path, suffix)));
        let identity = engine.opener.path.as_deref().and_then(Stamp::of).map(|stamp| stamp.identity);
        if session.is_some() && identity == watch.identity {
            return Ok(());
        } else if session.take().is_some() {
            tracing::warn!("the database file was replaced or removed");
            engine.readers.clear();
            watch.old_wal = Stamp::of(&watch.wal).map(|wal| wal.identity);
        }
        if stamp("-wal").is_some_and(|wal| wal.len > 0 && Some(wal.identity) == watch.old_wal) {
            let why = "the database file was replaced or removed while in use; to go on with a new one, remove the old -wal and -shm files";
            return Err(Error::new(ErrorCode::Internal, why));
        }
        let mut opened = engine.opener.open(engine.opener.read_only, watch.identity.is_none())?;
        state.read_only = opened.is_readonly("main")?;
        state.triggers.attach(&mut opened, !state.read_only)?;
        let identity = identity.or_else(|| Some(stamp("")?.identity));
        state.rebuild |= identity != watch.identity || !engine.opener.replica;
        (watch.identity, watch.data_version, watch.old_wal) = (identity, None, None);
        watch.wal = engine.opener.path.as_deref().map(|path| file::sibling(path, "-wal")).unwrap_or_default();
        *session = Some(opened);
        self.check_journal_mode()
    }

    fn check_journal_mode(&mut self) -> Result<()> {
        let Some(session) = self.session.as_ref().filter(|_| !self.engine.opener.replica) else {
            return Ok(());
        };
        self.watch.is_wal = is_wal(session)?;
        let usable = self.engine.readers.allow(self.watch.is_wal);
        self.engine.shared.lock().has_readers = usable;
        Ok(())
    }

    /// Publishes what others have committed, and runs `work` in a read transaction on that state.
    fn visit<T>(&mut self, work: impl FnOnce(&Session, &mut State) -> Result<T>) -> Result<T> {
        let outcome = self.begin(false).and_then(|()| {
            let (session, state) = self.parts()?;
            let outcome = work(session, state);
            session.take_seen();
            session.run(COMMIT).map(|()| outcome)
        });
        outcome.map_err(|error| self.recover(error))?
    }

    /// A visit that leaves the subscriptions unlocked.
    pub(super) fn inspect<T>(&mut self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.visit(|session, _| work(session))
    }

    /// A visit that may start queries, and publishes their results.
    pub(super) fn look<T>(&mut self, work: impl FnOnce(&mut Workbench<'_>) -> Result<T>) -> Result<T> {
        let engine = self.engine;
        self.visit(|session, state| {
            let mut registry = engine.shared.lock();
            let outcome = work(&mut state.workbench(session, &mut registry));
            let version = registry.version;
            registry.refresh(session, version);
            registry.publish(version);
            outcome
        })
    }

    pub(super) fn parts(&mut self) -> Result<(&Session, &mut State)> {
        let Writer { session, state, .. } = &mut **self;
        Ok((session.as_ref().ok_or_else(|| Error::closed("database"))?, state))
    }

    /// Opens a transaction in which everything committed so far has been published.
    fn begin(&mut self, writing: bool) -> Result<()> {
        let outcome = loop {
            self.connect()?;
            let outcome = self.begin_connected(writing);
            match (&outcome, self.watch.incomplete_since) {
                (Err(_), Some(since)) if since.elapsed() < POSITION_DELAY => self.session = None,
                (Err(error), Some(_)) => {
                    if self.engine.health.lock().fault.replace(error.clone()).is_none() {
                        tracing::warn!("{error}: check that `litestream restore -f` is running");
                    }
                    break outcome;
                }
                _ => break outcome,
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        // Another program can switch the file to WAL mode. It cannot switch it back while we have it open.
        if outcome.is_ok() && !self.watch.is_wal && self.engine.opener.path.is_some() {
            self.check_journal_mode()?;
        }
        outcome
    }

    fn begin_connected(&mut self, writing: bool) -> Result<()> {
        let engine = self.engine;
        let Writer { session: Some(session), state, watch } = &mut **self else { return Ok(()) };
        loop {
            state.triggers.make_ready(session)?;
            session.run(if writing { BEGIN_IMMEDIATE } else { BEGIN })?;
            // What catching up has changed in TEMP must not be lost if the write is rolled back.
            if !catch_up(engine, session, state, watch)? || !writing {
                return Ok(());
            }
            session.run(COMMIT)?;
        }
    }

    /// Cleans up after a failure of our own statements, and tells subscribers if the file cannot be read.
    pub(super) fn recover(&mut self, error: Error) -> Error {
        self.session.iter().for_each(Session::roll_back);
        if error.code() != ErrorCode::Busy {
            self.state.rebuild = true;
        }
        if !matches!(error.code(), ErrorCode::Busy | ErrorCode::Closed | ErrorCode::Forbidden) {
            if self.engine.health.lock().fault.replace(error.clone()).is_none() {
                tracing::debug!(%error, "the database cannot be read");
            }
            self.engine.shared.lock().stall_all(&error);
        }
        error
    }

    pub(super) fn write<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.check_writable()?;
        self.begin(true).map_err(|error| self.recover(error))?;
        let engine = self.engine;
        let (session, state) = self.parts()?;
        let (bookmark, rebuilds) = (*state.tracking.bookmark(), state.rebuilds);
        let outcome = transact(engine, session, state, work);
        if outcome.is_err() {
            session.roll_back();
            state.rebuild |= session.take_seen().schema || state.rebuilds != rebuilds;
            *state.tracking.bookmark() = bookmark;
            state.triggers.take(session);
        }
        // A virtual table can write its storage as late as the commit.
        state.committed = state.triggers.has_hints(session);
        if state.rebuild || state.committed || outcome.is_err() && engine.shared.lock().has_dirty() {
            _ = self.look(|_| Ok(()));
        }
        outcome
    }

    fn check_writable(&self) -> Result<()> {
        let what =
            if self.engine.opener.replica { "this is a replica" } else { "the database is open read-only" };
        if self.state.read_only || self.engine.opener.read_only {
            Err(Error::new(ErrorCode::Forbidden, what))
        } else {
            Ok(())
        }
    }

    /// Runs each statement as SQLite would, and looks after each commit.
    pub(super) fn run_script(&mut self, sql: &str) -> Result<u64> {
        self.check_writable()?;
        self.look(|_| Ok(()))?;
        self.renew_tracking();
        // A change of journal mode needs the file to itself.
        if sql.to_ascii_lowercase().contains("journal_mode") {
            self.engine.readers.clear();
        }
        let engine = self.engine;
        let Writer { session: Some(session), state, watch } = &mut **self else {
            return Err(Error::closed("database"));
        };
        let outcome = run_script(session, state, sql, |state| {
            let looked = session
                .run(BEGIN)
                .and_then(|()| catch_up(engine, session, state, watch))
                .and_then(|_| session.run(COMMIT));
            if looked.is_err() {
                session.roll_back();
                state.rebuild = true;
            }
            session.take_seen();
        });
        self.finish_free_hand(outcome)
    }

    pub(super) fn migrate<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.check_writable()?;
        self.begin(true).map_err(|error| self.recover(error))?;
        self.engine.readers.clear();
        let (session, state) = self.parts()?;
        let lifted = state
            .lift(session)
            .and_then(|()| state.tracking.lift(session))
            .and_then(|()| session.run(COMMIT));
        lifted.map_err(|error| self.recover(error))?;
        let Writer { session: Some(session), state, .. } = &mut **self else {
            return Err(Error::closed("database").into());
        };
        state.committed = true;
        let outcome = work(session);
        let restored = session.install_hooks();
        let version = self.finish_free_hand(restored);
        Ok((outcome?, version?))
    }

    /// Takes over again from code that ran its own transactions.
    fn finish_free_hand(&mut self, outcome: Result<()>) -> Result<u64> {
        let (session, state) = self.parts()?;
        let is_open = !session.is_autocommit();
        session.roll_back();
        state.committed |= outcome.is_err();
        self.check_journal_mode()?;
        self.look(|_| Ok(()))?;
        self.renew_tracking();
        outcome?;
        if is_open {
            return Err(Error::bad_request(
                "a transaction was left open, and has been rolled back: end it with COMMIT",
            ));
        }
        Ok(self.engine.shared.lock().version)
    }

    /// Any write renews stale tracking. If this one fails, queries go on being rerun.
    pub(super) fn renew_tracking(&mut self) {
        if self.state.tracking.is_stale()
            && !self.state.read_only
            && let Err(error) = self.write(|_| Ok::<_, Error>(()))
        {
            tracing::warn!(%error, "tracking could not be renewed");
        }
    }
}

/// Publishes, inside a transaction, what has been committed since the last time. Returns whether the schema had changed.
fn catch_up(engine: &Engine, session: &Session, state: &mut State, watch: &mut FileWatch) -> Result<bool> {
    let is_outside = watch.has_moved(engine, session)?;
    if !is_outside && !state.committed && !state.rebuild {
        return Ok(false);
    }
    // Until it is published, a failure must leave this commit to be taken up again.
    let seen = (watch.data_version.take(), watch.applied.take());
    let (mut registry, rebuilds) = (engine.shared.lock(), state.rebuilds);
    let news =
        state.absorb(session, &mut registry, if is_outside { Author::Outside } else { Author::Written })?;
    let version = registry.version + u64::from(rebuilds > 0 && (is_outside || state.committed));
    registry.refresh(session, version);
    registry.publish(version);
    news.tell(&mut registry);
    ((watch.data_version, watch.applied), state.committed) = (seen, false);
    engine.health.lock().fault = None;
    Ok(state.rebuilds != rebuilds)
}

/// Runs `work` in the open transaction, refreshes before the commit, and publishes after it.
fn transact<T, E: From<Error>>(
    engine: &Engine,
    session: &Session,
    state: &mut State,
    work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
) -> Result<(T, u64), E> {
    if state.tracking.is_stale() {
        state.rebuild = true;
        state.reload(session, true, false)?;
    }
    let policy = session.enforce(Policy::Closure);
    let value = work(&Transaction { session, state: RefCell::new(state) })?;
    drop(policy);
    if session.is_autocommit() {
        return Err(Error::new(ErrorCode::Sql, "a statement has rolled the transaction back").into());
    }
    let mut registry = engine.shared.lock();
    let version = commit(session, state, &mut registry).inspect_err(|_| registry.abandon())?;
    Ok((value, version))
}

fn commit(session: &Session, state: &mut State, registry: &mut Registry) -> Result<u64> {
    state.rebuild |= session.take_seen().schema;
    if state.triggers.watches_virtual_table() {
        // A savepoint makes full-text indexes write out what they hold in memory.
        session.run("SAVEPOINT _livelite")?;
        session.run("RELEASE _livelite")?;
    }
    let version = registry.version + 1;
    let news = state.absorb(session, registry, Author::Writing)?;
    registry.refresh(session, version);
    if session.is_autocommit() {
        let why = "SQLite has rolled the transaction back, for lack of memory or after an I/O error";
        return Err(Error::new(ErrorCode::Internal, why));
    }
    session.run(COMMIT)?;
    registry.publish(version);
    news.tell(registry);
    Ok(version)
}
