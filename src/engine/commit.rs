//! A commit's way through the stages.

use smallvec::SmallVec;
use web_time::Instant;

use super::state::Engine;
use crate::capture::{Capture, Unpublished};
use crate::error::{Error, Result};
use crate::refresh::Refreshed;
use crate::route::QueryId;
use crate::sqlite::Session;

/// New results, which count only once their transaction has committed.
type Staged = SmallVec<[(QueryId, Refreshed); 2]>;

/// A query that promotes a slice is refreshed once more, after that slice.
fn last_of_each(staged: Staged) -> Staged {
    let (mut later, mut kept) = (ahash::HashMap::<QueryId, usize>::default(), Staged::new());
    for (query, refreshed) in staged.into_iter().rev() {
        match *later.entry(query).or_insert(kept.len()) {
            at if at == kept.len() => kept.push((query, refreshed)),
            at => kept[at].1.count_in(&refreshed),
        }
    }
    kept.reverse();
    kept
}

impl Engine {
    /// Brings every query to the state that `session` sees, and returns that state's version.
    ///
    /// `session` is the writer, inside a transaction. If that is a write of ours, `commit` ends it. Otherwise
    /// it only reads what has been committed since the last call. The caller has to [`settle`](Self::settle) the engine.
    pub(crate) fn advance(
        &mut self,
        session: &Session,
        capture: &mut Capture,
        commit: Option<&dyn Fn() -> Result<()>>,
    ) -> Result<u64> {
        let is_new = commit.is_some() || capture.unpublished != Unpublished::default() && capture.reloads > 0;
        let (version, started) = (self.version + u64::from(is_new), self.clock.now());

        // Plan, if the schema has changed.
        if let Some(change) = capture.check_schema(session, commit.is_some())? {
            self.queries.replan(session, &capture.catalog, &change);
            capture.watch_only(session, self.queries.needs())?;
        }
        // A template that came while this write was open has had no triggers to report it.
        self.queries.mark_unwatched();
        // Capture: which rows may have changed?
        let (mut hints, feed) = capture.collect(session, &self.queries, self.config.limits.feed_backlog)?;
        if let Some(undone) = self.undone.take() {
            hints.absorb(&undone);
        }
        self.wal = capture.wal.totals;
        // Route: which queries do those rows matter to?
        self.queries.route(session, &hints);
        // Refresh: before the commit, while SQLite's cache is warm and nobody else can write.
        let staged = self.refresh_marked(session, version, started);
        if let Some(Err(error)) = commit.map(|commit| commit()) {
            staged.into_iter().for_each(|(query, _)| self.queries.undo(query));
            self.undone = Some(hints);
            return Err(error);
        }
        // Deliver: compare each result with the one before, and put the difference into mailboxes.
        (self.version, capture.unpublished) = (version, Unpublished::default());
        if !hints.is_empty() || !staged.is_empty() || !feed.changes.is_empty() {
            self.watched_version = version;
        }
        self.publish_all(staged, started);
        self.delivery.listeners.tell(&feed, &self.config.limits);
        // Those templates, and the ones of slices that a refresh has promoted. After a failure, the next commit starts afresh.
        _ = self.watch_new(session, capture);
        Ok(version)
    }

    /// Refreshes what is marked without a commit: new queries, and those on a timer. `session` sees the present version.
    pub(crate) fn refresh(&mut self, session: &Session) {
        let started = self.clock.now();
        if let Some(undone) = self.undone.take() {
            self.queries.route(session, &undone);
        }
        let staged = self.refresh_marked(session, self.version, started);
        self.publish_all(staged, started);
        self.settle();
    }

    /// Refreshes the marked queries, and leaves those that do not fit the budget to readers.
    fn refresh_marked(&mut self, session: &Session, version: u64, now: Instant) -> Staged {
        let (mut staged, mut budget, promotions) =
            (Staged::new(), self.scheduler.budget(), self.queries.promotions);
        while self.queries.has_marked() {
            for query in self.queries.take_marked() {
                if self.is_paused(query) {
                    self.queries.refresh(query, session, None);
                    continue;
                } else if !budget.is_untouched() {
                    budget.note_elapsed(self.clock.now() - now);
                }
                let (pace, steps) =
                    (self.scheduler.pace_on_writer(query, &self.queries, &budget), session.meter.steps());
                let refreshed = self.queries.refresh(query, session, pace);
                budget.charge(session.meter.steps() - steps);
                match refreshed {
                    Some(refreshed) => staged.push((query, refreshed)),
                    None if self.scheduler.leave_to_readers(query, version, now) => {
                        self.delivery.set_behind(query, true)
                    }
                    None => {}
                }
            }
        }
        if self.queries.promotions > promotions { last_of_each(staged) } else { staged }
    }

    /// Whether all who would be told of a query's new rows are paused. The query then stays out of date until one resumes.
    fn is_paused(&self, query: QueryId) -> bool {
        self.delivery.are_all_paused(query)
            && self.queries.result(query).is_some()
            && self.queries.parents(query).all(|(parent, _)| self.is_paused(*parent))
    }

    fn publish_all(&mut self, staged: Staged, started: Instant) {
        let now = if staged.is_empty() { started } else { self.clock.now() };
        staged
            .into_iter()
            .for_each(|(query, refreshed)| self.publish(query, refreshed, self.version, started, now));
    }

    /// Stalls every query, because the database cannot be read. They run again when they are planned anew.
    pub(crate) fn stall_all(&mut self, error: &Error) {
        let (mut staged, all) = (Staged::new(), self.queries.ids().collect::<Vec<_>>());
        self.queries.fail(&all, error);
        for query in all {
            let knows = self.queries.result(query).is_some_and(|result| result.as_ref().err() == Some(error));
            if !knows || self.scheduler.is_behind(query) {
                staged.push((query, Refreshed::failed(error.clone())));
            }
        }
        self.publish_all(staged, self.clock.now());
        self.settle();
    }
}
