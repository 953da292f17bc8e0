//! Reading the stored log: as hints for queries, and as changes for the feed.

use rusqlite::OptionalExtension;

use super::format::{LOG, Standing};
use super::state::Tracking;
use crate::capture::log::{Decoder, Entry, op};
use crate::capture::{Change, Hints};
use crate::error::{Error, ErrorCode, Result};
use crate::sqlite::{Catalog, ColumnSet, Session};
use crate::value::Value;

impl Tracking {
    /// The number of the last entry seen.
    pub(crate) fn position(&self) -> Option<u64> {
        self.cursor.map(|(seq, _)| seq.cast_unsigned())
    }

    /// Moves to the end of the log, and puts the entries on the way into `hints` and, up to a
    /// limit, into `feed`. Returns whether none was missed.
    pub(crate) fn follow(
        &mut self,
        session: &Session,
        catalog: &Catalog,
        mut hints: Option<&mut Hints>,
        mut feed: Option<(&mut Vec<Change>, usize)>,
    ) -> Result<bool> {
        if !self.has_log() {
            return Ok(self.cursor.take().is_none());
        }
        let mut last =
            session.prepare_cached("SELECT seq, time FROM main._livelite_log ORDER BY seq DESC LIMIT 1")?;
        let end: Option<(i64, f64)> = last.query_row((), |row| row.try_into()).optional()?;
        let mut complete = true;
        if self.cursor != end && (hints.is_some() || feed.is_some()) {
            let after = match self.cursor {
                // The entry is gone or is another one if the log was trimmed, made anew or restored.
                Some(cursor) => session
                    .prepare_cached("SELECT 1 FROM main._livelite_log WHERE seq = ? AND time = ?")?
                    .exists(cursor)?
                    .then_some(cursor.0),
                None => self.holds_all(session)?.then_some(0),
            };
            let (mut decoder, mut before) = (Decoder::default(), None);
            complete = after.is_some();
            LOG.read(session, after.unwrap_or(i64::MAX), |entry| {
                if let Some(hints) = &mut hints {
                    self.hint(catalog, &entry, &mut before, hints);
                }
                if let Some((changes, _)) = feed.as_mut().filter(|(changes, limit)| changes.len() <= *limit) {
                    let layout = self.layouts.get(&entry.layout);
                    changes.extend(decoder.decode(entry, layout));
                }
                true
            })?;
        }
        self.cursor = end;
        Ok(complete && end.is_some())
    }

    fn holds_all(&self, session: &Session) -> Result<bool> {
        Ok(session
            .integer("SELECT count(*) FROM main._livelite_meta JOIN main._livelite_log ON seq = origin")?
            > 0)
    }

    fn hint(
        &self,
        catalog: &Catalog,
        entry: &Entry,
        before: &mut Option<Vec<Value>>,
        hints: &mut Hints,
    ) -> Option<()> {
        let table = catalog.table(&self.layouts.get(&entry.layout)?.table)?;
        if entry.op == op::SCHEMA {
            hints.touch(&table.name);
        }
        let Standing::Sound(columns) = self.standing(&table.name)? else { return None };
        let (changed, values) = (hints.table(&table.name, columns), entry.values.get(..columns.len())?);
        let mut written = ColumnSet::ALL;
        if entry.op == op::BEFORE {
            *before = Some(values.to_vec());
            return None;
        } else if let Some(old) = before.take() {
            let is_same =
                |column: &usize| columns.binary_search(column).is_ok_and(|at| old[at] == values[at]);
            if table.id.iter().all(is_same) {
                written = ColumnSet::of((0..table.columns.len()).filter(|column| !is_same(column)));
            }
            changed.push(written, old.into_iter());
        }
        changed.push(written, values.iter().cloned());
        Some(())
    }

    /// The changes after number `after`, or all since tracking began for 0, as far as `wanted`.
    pub(crate) fn replay(
        &self,
        session: &Session,
        after: u64,
        wanted: impl Fn(&str) -> bool,
        limit: usize,
    ) -> Result<Vec<Change>> {
        let lost =
            |why: &str| Error::new(ErrorCode::HistoryLost, format!("cannot resume after {after}: {why}"));
        let end = self.position().ok_or_else(|| lost("no table is tracked"))?;
        let start = session.integer("SELECT min(seq) FROM main._livelite_log")?.cast_unsigned();
        // The entry after a trimmed one may be the second half of an update.
        if after > end {
            return Err(lost("the log has not come that far, so this is another file or an older copy"));
        } else if after < start && !(after == 0 && self.holds_all(session)?) {
            return Err(lost("the log no longer reaches back that far"));
        }
        let (mut changes, mut decoder) = (Vec::new(), Decoder::default());
        LOG.read(session, after.cast_signed(), |entry| {
            let layout = self.layouts.get(&entry.layout);
            changes.extend(decoder.decode(entry, layout).filter(|change| wanted(&change.table)));
            changes.len() <= limit
        })?;
        if changes.len() > limit {
            Err(lost("there are more changes than a listener may have waiting"))
        } else {
            Ok(changes)
        }
    }
}
