//! The server's row for each device, by which each of the device's writes runs once and in order.
//!
//! The row has the number of the last write, and is updated in that write's own transaction. Only the next number is taken. Each
//! write also has a random *tag*, and names the tag of the write before it, so two copies of a device's file cannot take turns.
//! A refusal is stored until the device has seen it. `docs/sync.md` describes the tables, which are a stored format.

use std::sync::Arc;
use std::time::Duration;

use crate::sqlite::Session;
use crate::sync::manifest::{FORMAT, seconds_now};
use crate::{Database, Error, ErrorCode, Result, Transaction, Value};

const MAX_DEVICES_OF_USER: i64 = 1000;
const FORGET_AFTER: Duration = Duration::from_secs(90 * 86_400);

const CREATE: &str = "
CREATE TABLE IF NOT EXISTS main._livelite_sync_server (format INTEGER NOT NULL, id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS main._livelite_sync_devices (user TEXT NOT NULL, device TEXT NOT NULL, number INTEGER NOT NULL,
    tag INTEGER NOT NULL, seen INTEGER NOT NULL, PRIMARY KEY (user, device)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS main._livelite_sync_seen ON _livelite_sync_devices (seen);
CREATE TABLE IF NOT EXISTS main._livelite_sync_refusals (user TEXT NOT NULL, device TEXT NOT NULL, number INTEGER NOT NULL,
    code TEXT NOT NULL, message TEXT NOT NULL, PRIMARY KEY (user, device, number)) WITHOUT ROWID";
/// Without a parameter, the id is a new one.
const SET_ID: &str = "INSERT INTO main._livelite_sync_server SELECT 1, coalesce(?, lower(hex(randomblob(16)))) \
    WHERE NOT EXISTS (SELECT 1 FROM main._livelite_sync_server)";

/// What a device's connection subscribes to beside its shapes. The parameters are the user and the device.
pub(super) const LAST_WRITE: &str =
    "SELECT number, tag FROM _livelite_sync_devices WHERE user = ? AND device = ?";
pub(super) const REFUSALS: &str =
    "SELECT number, code, message FROM _livelite_sync_refusals WHERE user = ? AND device = ?";

/// Makes the tables unless they are there, and returns the id by which devices know this database. Where a migration tool has
/// dropped the tables, the `last_id` goes on.
pub(crate) fn create_tables(db: &Database, last_id: Option<&str>) -> Result<String> {
    let read =
        || db.shared().read(|session| session.rows("SELECT format, id FROM main._livelite_sync_server", []));
    let mut found = read();
    if found.as_ref().map_or_else(|error| error.code() == ErrorCode::UnknownTable, Vec::is_empty) {
        db.write(|transaction @ Transaction { session, .. }| {
            transaction.define(CREATE)?;
            session.as_ourselves(|| session.rows(SET_ID, [&last_id.into()]))
        })?;
        found = read();
    }
    match found?.first().map(Vec::as_slice) {
        Some([Value::Integer(FORMAT), id]) => Ok(id.to_string()),
        _ => Err(Error::new(ErrorCode::Internal, "the tables of sync have a newer format: upgrade livelite")),
    }
}

/// A device's row.
#[derive(Debug)]
pub(crate) struct DeviceRow {
    /// The user, and the id that the device has chosen.
    pub(super) key: [Value; 2],
    forget_after: i64,
}

struct Stored {
    number: i64,
    tag: i64,
    seen: i64,
}

impl DeviceRow {
    fn run(&self, session: &Session, sql: &str, more: &[Value]) -> Result<Vec<Vec<Value>>> {
        session.as_ourselves(|| session.rows(sql, self.key.iter().chain(more)))
    }

    fn read(&self, session: &Session) -> Result<Option<Stored>> {
        let sql = "SELECT number, tag, seen FROM main._livelite_sync_devices WHERE user = ? AND device = ?";
        Ok(match self.run(session, sql, &[])?.pop().as_deref() {
            Some(&[Value::Integer(number), Value::Integer(tag), Value::Integer(seen)]) => {
                Some(Stored { number, tag, seen })
            }
            _ => None,
        })
    }

    /// `seen` is renewed only now and then, so a device is kept for so much longer.
    fn slack(&self) -> i64 {
        self.forget_after / 100
    }

    fn is_fresh(&self, stored: &Stored) -> bool {
        seconds_now() - stored.seen <= self.slack()
    }

    fn set_last_write(&self, session: &Session, number: i64, tag: i64) -> Result<()> {
        let sql =
            "UPDATE main._livelite_sync_devices SET number = ?3, tag = ?4 WHERE user = ?1 AND device = ?2";
        self.run(session, sql, &[number.into(), tag.into()]).map(drop)
    }

    /// Notes that the device is in use, and forgets some that are not.
    fn renew(&self, session: &Session) -> Result<()> {
        let (now, sql) = (
            seconds_now(),
            "UPDATE main._livelite_sync_devices SET seen = ?3 WHERE user = ?1 AND device = ?2",
        );
        self.run(session, sql, &[now.into()])?;
        let unused = "SELECT * FROM (SELECT user, device FROM main._livelite_sync_devices WHERE seen < ?3 LIMIT 100) UNION ALL \
            SELECT * FROM (SELECT user, device FROM main._livelite_sync_devices WHERE user = ?1 AND device <> ?2 ORDER BY seen DESC LIMIT 100 OFFSET ?4)";
        let limits = [now.saturating_sub(self.forget_after) - self.slack(), MAX_DEVICES_OF_USER - 1];
        for key in self.run(session, unused, &limits.map(Value::from))? {
            for table in ["devices", "refusals"] {
                let forget = format!("DELETE FROM main._livelite_sync_{table} WHERE user = ? AND device = ?");
                session.as_ourselves(|| session.rows(&forget, &key))?;
            }
        }
        Ok(())
    }

    fn drop_refusals_up_to(&self, session: &Session, number: i64) -> Result<()> {
        let sql = "DELETE FROM main._livelite_sync_refusals WHERE user = ? AND device = ? AND number <= ?";
        self.run(session, sql, &[number.into()]).map(drop)
    }
}

/// What a device says of itself when it connects.
#[derive(serde::Deserialize)]
pub(crate) struct Attach {
    format: i64,
    device: String,
    /// Those that its file belongs to, once it has been connected.
    server: Option<String>,
    user: Option<String>,
    /// Whether the server has had a row for it.
    is_known: bool,
    /// The last write whose answer it has.
    number: i64,
    tag: i64,
    /// Of the manifest that it has.
    pub(crate) digest: Option<String>,
}

impl Attach {
    /// Finds or makes the device's row. None if the row is gone, so that the device's writes may have run already.
    pub(crate) fn register(
        &self,
        db: &Database,
        server: &str,
        user: &str,
        forget_after: Option<Duration>,
    ) -> Result<Option<Arc<DeviceRow>>> {
        self.check(server, user)?;
        let forget_after = forget_after.unwrap_or(FORGET_AFTER).as_secs().min(1 << 40).cast_signed();
        let row = DeviceRow { key: [user.into(), self.device.as_str().into()], forget_after };
        let is_ready = |stored: Stored| stored.number >= self.number && row.is_fresh(&stored);
        if db.shared().read(|session| row.read(session))?.is_some_and(is_ready) {
            return Ok(Some(row.into()));
        }
        let is_there = db.write(|Transaction { session, .. }| -> Result<bool> {
            match row.read(session)? {
                None if self.is_known => return Ok(false),
                None => {
                    let add = "INSERT INTO main._livelite_sync_devices VALUES (?, ?, ?, ?, 0)";
                    row.run(session, add, &[self.number.into(), self.tag.into()])?;
                }
                // A backup has been restored. The writes since then are lost, and the device goes on after them.
                Some(stored) if stored.number < self.number => {
                    row.set_last_write(session, self.number, self.tag)?
                }
                Some(_) => row.drop_refusals_up_to(session, self.number)?,
            }
            row.renew(session).map(|()| true)
        })?;
        Ok(is_there.value.then(|| row.into()))
    }

    fn check(&self, server: &str, user: &str) -> Result<()> {
        let foreign = |what| {
            Err(Error::new(ErrorCode::Forbidden, format!("the device's file belongs to another {what}")))
        };
        if self.format != FORMAT {
            Err(Error::bad_request(format!(
                "the device has sync format {}, and the server {FORMAT}",
                self.format
            )))
        } else if self.device.len() > 64 {
            Err(Error::bad_request("the device's id is too long"))
        } else if self.server.as_deref().is_some_and(|own| own != server) {
            foreign("server")
        } else if self.user.as_deref().is_some_and(|own| own != user) {
            foreign("user")
        } else {
            Ok(())
        }
    }
}

/// What a device sends with one of its writes.
#[derive(serde::Deserialize)]
pub(crate) struct Push {
    number: i64,
    tag: i64,
    /// The tag of the write before.
    after: i64,
    /// The device has stored the answers up to this number.
    answered: i64,
    /// The code and the message of a failure that could not be stored, such as a rollback. The write is then refused, and not run.
    failure: Option<(String, String)>,
}

impl Push {
    /// Runs the write if it is the next, and stores how it has ended. After an error, the transaction must be rolled back.
    pub(crate) fn once(
        &self,
        row: &DeviceRow,
        transaction: &Transaction<'_>,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let session = transaction.session;
        let stored = row.read(session)?;
        if stored.as_ref().is_some_and(|stored| self.number <= stored.number) {
            return Ok(());
        }
        let Some(stored) =
            stored.filter(|stored| (stored.number + 1, stored.tag) == (self.number, self.after))
        else {
            return Err(Error::new(ErrorCode::Busy, "the device's write before this one has not run"));
        };
        let refusal = match &self.failure {
            Some((code, message)) => Some(Error::new(ErrorCode::named(code), format!("{message:.1000}"))),
            None => transaction.attempt(run)?.err(),
        };
        row.drop_refusals_up_to(session, self.answered)?;
        if let Some(refusal) = refusal {
            let values = [self.number.into(), refusal.code().as_str().into(), refusal.message().into()];
            row.run(session, "INSERT INTO main._livelite_sync_refusals VALUES (?, ?, ?, ?, ?)", &values)?;
        }
        row.set_last_write(session, self.number, self.tag)?;
        if row.is_fresh(&stored) { Ok(()) } else { row.renew(session) }
    }
}
