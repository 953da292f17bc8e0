//! What livelite knows of the database, and has installed on the writer.

use std::sync::Arc;

use super::change::Change;
use super::feed::Feed;
use super::hints::Hints;
use super::outside::OutsideChanges;
use super::tracking::Tracking;
use super::triggers::{Need, Triggers};
use super::wal::{Followed, Follower};
use super::watched::Watched;
use crate::error::{Error, ErrorCode, Result, WRITE_TO_SYNCED_TABLE};
use crate::sqlite::{
    Catalog, Column, ColumnSet, Redefined, Seen, Session, Table, cascade, fewest_statements,
};
use crate::syntax::targets::says_replace;
use crate::value::Affinity;

pub(crate) const NOT_IN_WAL_MODE: &str = "the file is not in WAL mode, or is a replica";

#[derive(Debug, Default)]
pub(crate) struct Capture {
    pub(crate) catalog: Arc<Catalog>,
    triggers: Triggers,
    pub(crate) tracking: Tracking,
    pub(crate) wal: Follower,
    pub(crate) feed: Feed,
    pub(crate) read_only: bool,
    pub(crate) unpublished: Unpublished,
    /// The schema, or our triggers, may not be what is recorded here. The next check of the schema then starts afresh.
    is_in_doubt: bool,
    /// Statements of ours have changed the schema, and the authorizer has seen them all.
    is_redefined: bool,
    /// Why the open write must not commit: it has dropped a table behind our back, and that may have cascaded.
    unchecked_cascade: Option<Error>,
    /// The schema at the last check. `catalog` can be newer.
    checked: Arc<Catalog>,
    /// How often the schema was taken in anew.
    pub(crate) reloads: u64,
    /// How many writes have begun.
    pub(crate) writes: u64,
    schema_version: i64,
    /// The writer's count of changed rows when hints were last collected.
    total_changes: u64,
}

/// Whose commits have yet to be taken through the stages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unpublished {
    pub(crate) own: bool,
    pub(crate) outside: bool,
}

/// What a check of the schema has found.
pub(crate) enum SchemaChange {
    /// What has been touched, and the part of that which has changed in more than its indexes.
    Some { touched: Redefined, changed: Redefined },
    /// Anything may have changed, and all TEMP triggers are gone.
    All,
}

/// How things stood when a write began.
pub(crate) struct Savepoint {
    cursor: Option<(i64, f64)>,
    reloads: u64,
    trigger_changes: u64,
}

/// What the feed's listeners are to be told, once it is committed.
#[derive(Default)]
pub(crate) struct FeedNews {
    pub(crate) changes: Vec<Arc<Change>>,
    /// A table, or all, of which changes were missed, and why.
    pub(crate) losses: Vec<(Option<String>, String)>,
}

/// The columns that may have been written by incremental blob I/O, which fires no trigger. That is how applications
/// fill a `BLOB`. If the commits have left the log `silent`, any column of bytes or text may be what they wrote.
fn written_unlogged(table: &Table, is_silent: bool) -> ColumnSet {
    let is_exposed = |column: &Column| {
        column.declared.contains("BLOB")
            || is_silent && matches!(column.affinity, Affinity::Blob | Affinity::Text)
    };
    let columns = table.columns.iter().enumerate().filter(|_| table.rowid.is_some());
    ColumnSet::of(columns.filter(|(_, column)| !column.hidden && is_exposed(column)).map(|(at, _)| at))
}

impl Capture {
    /// Makes ready for a new connection. `is_same_file` says that what was read of the schema still holds.
    pub(crate) fn attach(&mut self, session: &mut Session, is_same_file: bool) -> Result<()> {
        self.read_only = session.is_read_only();
        self.is_in_doubt |= !is_same_file;
        self.wal.stop(NOT_IN_WAL_MODE);
        self.triggers.attach(session, !self.read_only)?;
        if self.feed.active && is_same_file {
            session.keeping_counters(|| self.feed.install(session, &self.catalog, &self.tracking, false))?;
        }
        Ok(())
    }

    /// Puts the update hook back, after code that had the connection to itself.
    pub(crate) fn install_hook(&self, session: &mut Session) -> Result<()> {
        self.triggers.install_hook(session)
    }

    /// Gets ready for the application's SQL, which is about to run.
    pub(crate) fn expect(&self, session: &Session, sql: &str) -> Result<()> {
        if !says_replace(sql) {
            Ok(())
        } else if self.is_in_doubt || self.is_redefined || session.has_seen_schema() {
            // A trigger might not fit the table as it is now.
            self.triggers.note_statement(sql);
            Ok(())
        } else {
            self.triggers.expect_victims(session, sql)
        }
    }

    /// Has the writer report these changes too.
    pub(crate) fn watch_also<'a>(
        &mut self,
        session: &Session,
        needs: impl Iterator<Item = Need<'a>>,
    ) -> Result<()> {
        self.triggers.watch(session, &self.catalog, needs, false).inspect_err(|_| self.is_in_doubt = true)
    }

    /// Has the writer report these changes, and no others.
    pub(crate) fn watch_only<'a>(
        &mut self,
        session: &Session,
        needs: impl Iterator<Item = Need<'a>>,
    ) -> Result<()> {
        self.triggers.watch(session, &self.catalog, needs, true).inspect_err(|_| self.is_in_doubt = true)
    }

    pub(crate) fn stop_feed(&mut self, session: &Session) -> Result<()> {
        self.feed.stop(session).inspect_err(|_| self.is_in_doubt = true)
    }

    /// Changes what is tracked, inside a write.
    pub(crate) fn retrack(
        &mut self,
        session: &Session,
        change: impl FnOnce(&mut Tracking, &Session, &Catalog) -> Result<()>,
    ) -> Result<()> {
        self.is_in_doubt = true;
        session.as_ourselves(|| {
            self.feed.drop_triggers(session)?;
            change(&mut self.tracking, session, &self.catalog)
        })
    }

    /// Has the schema read anew and every query rerun. This is for whatever may have changed rows or triggers unseen: a
    /// pragma, a `VACUUM`, a panic, or a failure of livelite's own statements.
    pub(crate) fn start_afresh(&mut self) {
        self.is_in_doubt = true;
    }

    /// Notes any hints that have come since a commit was taken through the stages. A virtual table can write its storage that late.
    pub(crate) fn note_late_hints(&mut self, session: &Session) {
        self.unpublished.own |= self.triggers.has_hints(session);
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint {
            cursor: self.tracking.cursor,
            reloads: self.reloads,
            trigger_changes: self.triggers.changes(),
        }
    }

    /// Whether the schema has been read anew or triggers have been made since then, so that a rollback would lose that work.
    pub(crate) fn has_changed_since(&self, savepoint: &Savepoint) -> bool {
        self.reloads != savepoint.reloads || self.triggers.changes() != savepoint.trigger_changes
    }

    /// Rolls a write back, and forgets it.
    pub(crate) fn roll_back(&mut self, session: &Session, to: Savepoint) {
        // Where SQLite has ended the transaction itself, each statement after that has committed.
        let may_have_committed = session.is_autocommit();
        session.roll_back();
        self.note(&session.take_seen());
        self.is_in_doubt |= self.is_redefined || self.has_changed_since(&to);
        (self.tracking.cursor, self.unchecked_cascade) = (to.cursor, None);
        if !may_have_committed {
            self.triggers.discard(session);
        }
    }

    /// Collects the hints that virtual tables would give only at the commit. It fails if the write must not commit.
    pub(crate) fn prepare_to_commit(&mut self, session: &Session) -> Result<()> {
        self.note(&session.take_seen());
        if let Some(refusal) = self.unchecked_cascade.take()
            && session.enforces_keys()?
        {
            return Err(refusal);
        }
        self.triggers.flush(session)
    }

    /// Whether there is anything to take through the stages.
    pub(crate) fn has_news(&self) -> bool {
        self.is_in_doubt || self.is_redefined || self.unpublished != Unpublished::default()
    }

    /// Reads the schema again if it may have changed. The tables that it names have lost their TEMP triggers.
    /// `is_writing` says that the transaction may write to the main database.
    pub(crate) fn check_schema(
        &mut self,
        session: &Session,
        is_writing: bool,
    ) -> Result<Option<SchemaChange>> {
        let version = || session.integer("PRAGMA main.schema_version");
        let by_others =
            if self.unpublished.outside { version()?.wrapping_sub(self.schema_version) } else { 0 };
        if !self.is_in_doubt && !self.is_redefined && by_others == 0 {
            return Ok(None);
        }
        // It stays in doubt if any of this fails.
        let was_in_doubt = std::mem::replace(&mut self.is_in_doubt, true);
        self.feed.drop_triggers(session)?;
        self.reload(session, is_writing, false)?;
        let change =
            if was_in_doubt || !(0..=fewest_statements(&self.checked, &self.catalog)).contains(&by_others) {
                self.triggers.drop_all(session)?;
                SchemaChange::All
            } else {
                let has_written = session.total_changes() != self.total_changes;
                let (named, mut all_named) = (session.redefined(), session.reindexed());
                all_named.extend(named.iter().cloned());
                let (old, new) = (&self.checked, &self.catalog);
                let changed = Redefined::beyond_indexes(
                    old,
                    new,
                    if has_written { all_named.clone() } else { named },
                    has_written,
                );
                let touched = Redefined::between(old, new, all_named);
                self.triggers.drop_those_on(session, |table| touched.has(table))?;
                SchemaChange::Some { touched, changed }
            };
        self.triggers.follow_schema(&self.catalog);
        session.forget_statements();
        session.clear_redefined();
        self.wal.forget_schema(!self.unpublished.outside);
        (self.schema_version, self.checked, self.reloads) =
            (version()?, self.catalog.clone(), self.reloads + 1);
        (self.is_in_doubt, self.is_redefined) = (false, false);
        Ok(Some(change))
    }

    /// Takes the hints and the feed's changes since the last call.
    pub(crate) fn collect(
        &mut self,
        session: &Session,
        watched: &dyn Watched,
        feed_limit: usize,
    ) -> Result<(Hints, FeedNews)> {
        let own =
            self.triggers.wake_written(session, &self.catalog).and_then(|()| self.triggers.take(session));
        let (mut hints, mut logged) = (own.inspect_err(|_| self.is_in_doubt = true)?, Vec::new());
        let (mut outside, position) =
            (OutsideChanges::new(&self.feed.untracked, feed_limit), self.tracking.position());
        let followed =
            self.unpublished.outside.then(|| self.wal.follow(session, &self.catalog, watched, &mut outside));
        // Where the WAL cannot tell, the tracked tables' log may.
        let needs_log = matches!(followed, Some(Followed::Tables { .. })) && !watched.is_empty();
        let for_feed = self.feed.active.then_some((&mut logged, feed_limit));
        let is_complete = self
            .tracking
            .follow(session, &self.catalog, needs_log.then_some(&mut hints), for_feed)
            .inspect_err(|_| self.is_in_doubt = true)?;
        match followed {
            Some(Followed::Rows(rows)) => hints.absorb(&rows),
            Some(Followed::Tables { changed, may_be_unlogged }) => {
                let is_changed = |table: &str| changed.as_ref().is_none_or(|changed| changed.contains(table));
                let is_silent = position == self.tracking.position();
                let is_logged = |name: &str| {
                    let is_exposed =
                        |table: &Arc<Table>| watched.reads(name, written_unlogged(table, is_silent));
                    is_complete
                        && !may_be_unlogged
                        && self.tracking.logs(name)
                        && !self.catalog.table(name).is_some_and(is_exposed)
                };
                for table in watched.tables().filter(|table| is_changed(table) && !is_logged(table)) {
                    hints.touch(table);
                }
                outside.give_up_all(is_changed);
            }
            None => {}
        }

        let mut news = FeedNews::default();
        if self.feed.active {
            let is_complete = is_complete && logged.len() <= feed_limit;
            let outside = outside.finish();
            match self.feed.drain(session, logged, outside, &self.tracking, feed_limit)? {
                Some(changes) if is_complete => news.changes = changes,
                _ => news.losses.push((
                    None,
                    "the log was trimmed, removed or replaced, or one commit was too large".into(),
                )),
            }
            for (table, why) in self.tracking.leaking(&self.catalog).filter(|_| self.read_only) {
                news.losses.push((Some(table.into()), format!("the tracking of {table} is stale: {why}")));
            }
        }
        self.total_changes = session.total_changes();
        Ok((hints, news))
    }

    /// Why another process's commit reruns the queries on a table that is not tracked, if it does.
    pub(crate) fn why_unfollowed(&self, table: &Table) -> Option<&'static str> {
        self.wal
            .why_off()
            .or(table.is_opaque().then_some("the WAL tells only that it has changed, and not in which rows"))
    }

    /// Drops the TEMP triggers. They are put back once the schema has been checked.
    pub(crate) fn drop_triggers(&mut self, session: &Session) -> Result<()> {
        self.is_in_doubt = true;
        self.triggers.drop_all(session)?;
        self.feed.drop_triggers(session)
    }

    /// See [`Triggers::step_aside`].
    pub(crate) fn step_aside(&self, session: &Session, sql: &str) -> Result<Option<String>> {
        if self.is_in_doubt || self.is_redefined {
            Ok(None)
        } else {
            self.triggers.step_aside(session, &self.catalog, sql)
        }
    }

    /// Has the queries on a table rerun at the next commit.
    pub(crate) fn touch(&self, session: &Session, table: &str) -> Result<()> {
        if self.is_in_doubt {
            Ok(())
        } else {
            self.catalog.require(session, table).map(|table| self.triggers.touch(&table.name))
        }
    }

    /// Renews stale tracking, at the start of a write.
    pub(crate) fn renew_tracking(&mut self, session: &Session) -> Result<()> {
        if !self.tracking.is_stale() {
            return Ok(());
        }
        self.is_in_doubt = true;
        self.reload(session, true, false)
    }

    /// Reads the schema, and fits the logs' triggers to it. With `is_writing`, that includes stale
    /// tracking, which is `seamless` if no row has changed since it became stale.
    fn reload(&mut self, session: &Session, is_writing: bool, seamless: bool) -> Result<()> {
        session.keeping_counters(|| {
            self.read_schema(session)?;
            if is_writing && self.tracking.is_stale() {
                self.tracking.renew(session, &self.catalog, seamless)?;
                self.read_schema(session)?;
            }
            if self.feed.active {
                self.feed.install(session, &self.catalog, &self.tracking, is_writing)?;
            }
            Ok(())
        })
    }

    fn read_schema(&mut self, session: &Session) -> Result<()> {
        self.catalog = Catalog::load(session)?.into();
        let before = self.tracking.complaint();
        self.tracking.reload(session, &self.catalog)?;
        if let Some(complaint) =
            self.tracking.complaint().filter(|now| self.read_only && before.as_ref() != Some(now))
        {
            tracing::warn!(
                ?complaint,
                "`livelite track` on this file repairs its tracking, and `livelite untrack` removes it"
            );
        }
        Ok(())
    }

    /// Takes note of statements that were prepared and run without [`Self::run_prepared`].
    pub(crate) fn note(&mut self, seen: &Seen) {
        self.is_redefined |= seen.schema;
        let is_dropped = |table: &str| seen.dropped.iter().any(|name| name.eq_ignore_ascii_case(table));
        if !seen.dropped.is_empty()
            && let Some(action) = self.catalog.actions.iter().find(|action| is_dropped(&action.parent))
        {
            self.unchecked_cascade = Some(cascade(&action.parent, &action.child));
        }
    }

    /// Runs a statement, of which the authorizer has `seen` what it is. If it changes the schema,
    /// triggers that would block it are dropped, and the logs miss nothing of the statements after it.
    pub(crate) fn run_prepared<T>(
        &mut self,
        session: &Session,
        seen: &Seen,
        run: impl FnOnce() -> T,
    ) -> Result<T> {
        if !seen.schema {
            return Ok(run());
        }
        seen.dropped.iter().try_for_each(|table| session.as_ourselves(|| session.refuse_cascade(table)))?;
        seen.dropped.iter().chain(&seen.altered).try_for_each(|table| self.refuse_synced(session, table))?;
        self.is_redefined = true;
        if !seen.altered.is_empty() {
            session.as_ourselves(|| {
                let named = session.redefined();
                self.triggers.suspend(session, |table| named.contains(&table.to_ascii_lowercase()))?;
                self.feed.drop_triggers(session).and_then(|()| self.tracking.set_aside(session))
            })?;
        }
        let outcome = run();
        if (self.feed.active || self.tracking.is_stored()) && !session.is_autocommit() {
            session.as_ourselves(|| self.reload(session, true, true))?;
        }
        session.take_seen();
        Ok(outcome)
    }

    /// On a device, only the server's migrations may drop or alter a synced table.
    fn refuse_synced(&self, session: &Session, table: &str) -> Result<()> {
        if self.catalog.is_synced(table) && session.integer("SELECT _livelite_sync_writer()") != Ok(0) {
            return Err(Error::new(ErrorCode::Forbidden, WRITE_TO_SYNCED_TABLE));
        }
        Ok(())
    }
}
