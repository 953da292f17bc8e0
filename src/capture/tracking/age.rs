//! Trimming the log by age, so that deleted values do not stay in the file for as long as writes are few.
//!
//! A trigger on the log does it for every writer, and livelite does it when nobody writes. The newest of the old entries
//! stays, emptied, because a follower that has seen all finds its place by that entry's number and time.

use web_time::{Duration, SystemTime};

use super::format::AGE_TRIGGER as TRIGGER;
use super::state::Tracking;
use crate::capture::log::{NOW, op, time_of};
use crate::error::Result;
use crate::sqlite::Session;

pub(super) const DEFAULT_LOG_AGE: Duration = Duration::from_secs(24 * 3600);
/// A trim also takes the entries in this last part of their time, so that most writes need no trim.
const SLACK: u32 = 16;

/// An assignment that empties an entry.
pub(super) fn emptied(session: &Session) -> Result<String> {
    let width = session.integer("SELECT count(*) - 4 FROM pragma_table_info('_livelite_log', 'main')")?;
    let blanks: String = (0..width).map(|at| format!(", v{at} = NULL")).collect();
    Ok(format!("layout = 0, op = {}{blanks}", op::NOTHING))
}

impl Tracking {
    pub(super) fn age(&self) -> Duration {
        self.log_age.unwrap_or(DEFAULT_LOG_AGE)
    }

    fn trim_by_age(&self, session: &Session, now: &str) -> Result<String> {
        let cutoff = format!("{now} - {} / 86400.0", (self.age() - self.age() / SLACK).as_secs());
        Ok(format!(
            "DELETE FROM _livelite_log WHERE seq < coalesce((SELECT seq - 1 FROM _livelite_log WHERE time >= {cutoff} ORDER BY seq LIMIT 1), \
             (SELECT max(seq) FROM _livelite_log)); \
             UPDATE _livelite_log SET {} WHERE seq = (SELECT min(seq) FROM _livelite_log) AND time < {cutoff};",
            emptied(session)?
        ))
    }

    /// Fits the trigger to the age and to the log's columns.
    pub(super) fn store_age(&self, session: &Session) -> Result<()> {
        let wanted = format!(
            "CREATE TRIGGER {TRIGGER} AFTER INSERT ON _livelite_log \
             WHEN (SELECT time FROM _livelite_log ORDER BY seq LIMIT 1 OFFSET 1) < new.time - {} / 86400.0 BEGIN {} END",
            self.age().as_secs(),
            self.trim_by_age(session, "new.time")?
        );
        if !session.prepare("SELECT 1 FROM main.sqlite_master WHERE sql = ?")?.exists([&wanted])? {
            session.execute_batch(&format!("DROP TRIGGER IF EXISTS main.{TRIGGER}; {wanted}"))?;
        }
        Ok(())
    }

    /// Notes when the oldest values in the log are due to go.
    pub(crate) fn note_expiry(&mut self, session: &Session) -> Result<()> {
        let oldest = format!(
            "SELECT (SELECT time FROM main._livelite_log WHERE op <> {} ORDER BY seq LIMIT 1)",
            op::NOTHING
        );
        self.expiry = None;
        if self.has_log() {
            let time: Option<f64> = session.query_row(&oldest, (), |row| row.get(0))?;
            self.expiry = time.and_then(time_of).unwrap_or_else(SystemTime::now).checked_add(self.age());
        }
        Ok(())
    }

    /// Whether the log may hold values that are too old.
    pub(crate) fn is_overdue(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry < SystemTime::now())
    }

    /// Trims the log now, and overwrites what it frees.
    pub(crate) fn trim_old(&mut self, session: &Session) -> Result<()> {
        if self.has_log() {
            self.store_age(session)?;
            let (was_secure, trim) =
                (session.integer("PRAGMA main.secure_delete")?, self.trim_by_age(session, NOW)?);
            let trimmed = session.execute_batch(&format!("PRAGMA main.secure_delete = ON; {trim}"));
            let setting = ["OFF", "ON", "FAST"].get(was_secure as usize).unwrap_or(&"ON");
            session.execute_batch(&format!("PRAGMA main.secure_delete = {setting}"))?;
            trimmed?;
        }
        self.note_expiry(session)?;
        // An entry from a clock that was wrong can stand in the way of older ones.
        self.expiry = self.expiry.map(|expiry| expiry.max(SystemTime::now() + self.age() / SLACK));
        Ok(())
    }
}
