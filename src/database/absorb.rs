//! Taking a commit through capture, routing and refresh. All of it runs inside a transaction on
//! the writer: ours before it commits, or one that only reads what others have committed.

use std::sync::Arc;

use crate::capture::{Change, Feed, Tracking, Triggers};
use crate::error::Result;
use crate::manager::{Registry, Workbench};
use crate::sqlite::{Catalog, Seen, Session};

/// What livelite knows of the database, and has installed on the writer.
#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) catalog: Catalog,
    pub(super) triggers: Triggers,
    pub(super) tracking: Tracking,
    pub(super) feed: Feed,
    pub(super) read_only: bool,
    schema_version: Option<i64>,
    /// The schema, or our triggers, may not be what is recorded here.
    pub(super) rebuild: bool,
    /// How often all was planned anew.
    pub(super) rebuilds: u64,
    /// Something was committed on the writer, and is yet to be absorbed.
    pub(super) committed: bool,
}

/// Whose commit it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    /// Ours, and still open.
    Writing,
    /// Ours.
    Written,
    /// Another process's, perhaps along with ours.
    Outside,
}

/// What the feed's listeners are to be told, once it is committed.
#[derive(Default)]
pub(super) struct News {
    changes: Vec<Arc<Change>>,
    /// A table, or all, of which changes were missed, and why.
    losses: Vec<(Option<String>, String)>,
}

impl News {
    pub(super) fn tell(self, registry: &mut Registry) {
        if !self.changes.is_empty() {
            registry.broadcast(&self.changes);
        }
        self.losses.iter().for_each(|(table, why)| registry.lose_history(table.as_deref(), why));
    }
}

impl State {
    pub(super) fn workbench<'a>(
        &'a mut self,
        session: &'a Session,
        registry: &'a mut Registry,
    ) -> Workbench<'a> {
        let Self { catalog, triggers, tracking, feed, .. } = self;
        Workbench { session, catalog, triggers, tracking, feed, registry }
    }

    /// Marks the queries that the commit may have changed. The caller then refreshes them.
    pub(super) fn absorb(
        &mut self,
        session: &Session,
        registry: &mut Registry,
        author: Author,
    ) -> Result<News> {
        let is_outside = author == Author::Outside;
        if self.rebuild
            || is_outside && self.schema_version != Some(session.integer("PRAGMA main.schema_version")?)
        {
            self.rebuild = true;
            self.lift(session)?;
            self.reload(session, author == Author::Writing, false)?;
            registry.replan(session, &self.catalog);
            self.triggers.watch(session, registry.needs(), true)?;
            session.flush_prepared_statement_cache();
            session.take_seen();
            self.schema_version = Some(session.integer("PRAGMA main.schema_version")?);
            (self.rebuild, self.rebuilds) = (false, self.rebuilds + 1);
        }

        let (mut hints, mut stored, limit) =
            (self.triggers.take(session), Vec::new(), registry.config.limits.feed_backlog);
        let wants_hints = is_outside && !registry.is_idle();
        let feed = self.feed.active.then_some((&mut stored, limit));
        let is_whole =
            self.tracking.follow(session, &self.catalog, wants_hints.then_some(&mut hints), feed)?;
        if is_outside {
            registry
                .tables()
                .filter(|table| !is_whole || !self.tracking.logs(table))
                .for_each(|table| hints.touch(table));
        }
        registry.route(session, &hints);

        let mut news = News::default();
        if self.feed.active {
            let is_whole = is_whole && stored.len() <= limit;
            match self.feed.drain(session, stored, self.tracking.position(), limit)? {
                Some(changes) if is_whole => news.changes = changes,
                _ => news.losses.push((
                    None,
                    "the log was trimmed, removed or replaced, or one commit was too large".into(),
                )),
            }
            let leaking = self.tracking.leaking(&self.catalog).filter(|_| self.read_only);
            news.losses.extend(leaking.map(|(table, why)| {
                (Some(table.into()), format!("the tracking of {table} is stale: {why}"))
            }));
        }
        Ok(news)
    }

    /// Drops the TEMP triggers. They are put back by the next rebuild.
    pub(super) fn lift(&mut self, session: &Session) -> Result<()> {
        self.rebuild = true;
        self.triggers.lift(session)?;
        self.feed.lift(session)
    }

    /// See [`Triggers::step_aside`].
    pub(super) fn step_aside(&self, session: &Session, sql: &str) -> Result<Option<String>> {
        if self.rebuild { Ok(None) } else { self.triggers.step_aside(session, &self.catalog, sql) }
    }

    /// Reads the schema, and fits the logs' triggers to it. With `writing`, that includes stale
    /// tracking, which is `seamless` if no row has changed since it became stale.
    pub(super) fn reload(&mut self, session: &Session, writing: bool, seamless: bool) -> Result<()> {
        session.keeping_counters(|| {
            self.read_schema(session)?;
            if writing && self.tracking.is_stale() {
                self.tracking.renew(session, &self.catalog, seamless)?;
                self.read_schema(session)?;
            }
            if self.feed.active {
                self.feed.install(session, &self.catalog, &self.tracking, writing)?;
            }
            Ok(())
        })
    }

    fn read_schema(&mut self, session: &Session) -> Result<()> {
        self.catalog = Catalog::load(session)?;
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

    /// Runs a statement, of which the authorizer has `seen` what it is. If it changes the schema,
    /// triggers that would block it are lifted, and the logs miss nothing of the statements after it.
    pub(super) fn run_prepared<T>(
        &mut self,
        session: &Session,
        seen: Seen,
        run: impl FnOnce() -> T,
    ) -> Result<T> {
        if !seen.schema {
            return Ok(run());
        }
        let has_logs = self.feed.active || self.tracking.is_stored();
        self.rebuild = true;
        if seen.alter {
            session.as_ourselves(|| self.lift(session).and_then(|()| self.tracking.lift(session)))?;
        }
        let outcome = run();
        if has_logs && !session.is_autocommit() {
            session.as_ourselves(|| self.reload(session, true, true))?;
        }
        session.take_seen();
        Ok(outcome)
    }
}
