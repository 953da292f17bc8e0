//! A device's writes: those that are pending, in their order, and those that the server has refused.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::schema::Schema;
use super::store::{Identity, change, damaged, first};
use super::tables::Writer;
use crate::config::Limits;
use crate::sqlite::{Allowance, Session};
use crate::{Error, ErrorCode, Executed, Result, Transaction};

const MAX_PENDING: i64 = 10_000;

/// The fields of an `execute` that names its writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub(crate) params: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) each: Option<Vec<Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writes: Option<Vec<Self>>,
}

/// A write that the server has not answered yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// What `execute` has returned for it. Later writes have higher ids.
    pub id: u64,
    /// Its `name` and `params`, as the protocol has them; or its `writes`.
    #[serde(flatten)]
    pub request: Json,
}

/// A write that has not happened, or with the code `outcome_unknown`, may not have.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refused {
    /// The write as it was pending.
    #[serde(flatten)]
    pub write: Pending,
    /// The reason.
    #[serde(flatten)]
    pub error: Error,
}

impl Request {
    /// Runs its local writes, and says what each has done. Any other write does nothing here.
    fn run(&self, schema: &Schema, transaction: &Transaction<'_>, limits: &Limits) -> Result<Vec<Executed>> {
        let Some(writes) = &self.writes else { return Ok(vec![self.run_one(schema, transaction, limits)?]) };
        let numbered = |(at, write): (usize, &Self)| {
            write.run_one(schema, transaction, limits).map_err(|error| error.at(Some(at)))
        };
        writes.iter().enumerate().map(numbered).collect()
    }

    fn run_one(&self, schema: &Schema, transaction: &Transaction<'_>, limits: &Limits) -> Result<Executed> {
        let mut all = Executed::default();
        let Some(named) = self.name.as_ref().and_then(|name| schema.writes.get(name)) else { return Ok(all) };
        for (at, given) in
            self.each.as_deref().unwrap_or(std::slice::from_ref(&self.params)).iter().enumerate()
        {
            let done = named.bind(named.own_params(given.clone()), &schema.user).and_then(|params| {
                let run = || {
                    transaction.run_untrusted(&named.definition.sql, &params, &Allowance::default(), limits)
                };
                Writer::LocalWrite.writes(run)
            });
            let done = done.map_err(|error| error.at(self.each.as_ref().map(|_| at)))?;
            all = Executed { changes: all.changes + done.changes, ..done };
        }
        Ok(all)
    }
}

/// Runs a new write, and stores it. Returns its id, and what its parts have done.
pub(super) fn add(
    request: &Request,
    schema: &Schema,
    transaction: &Transaction<'_>,
    limits: &Limits,
) -> Result<(u64, Vec<Executed>)> {
    let (session, text) = (transaction.session, serde_json::to_string(request).map_err(|_| damaged())?);
    let (answered, last) = answered_and_last(session)?;
    if last - answered >= MAX_PENDING {
        let full = format!("{MAX_PENDING} writes are pending already; this one has not been stored");
        return Err(Error::new(ErrorCode::GlobalLimit, full));
    }
    let done = session.meter.within(&limits.allowance(), || request.run(schema, transaction, limits))?;
    change(session, "INSERT INTO main._livelite_pending VALUES (?, random() >> 11, ?)", (last + 1, text))?;
    Ok((last.cast_unsigned() + 1, done))
}

/// The numbers of the last write that has its answer, and of the last that has been made.
pub(super) fn answered_and_last(session: &Session) -> Result<(i64, i64)> {
    let sql = "SELECT answered, coalesce((SELECT max(id) FROM main._livelite_pending), answered) FROM main._livelite_sync_device";
    first(session, sql, ())?.ok_or_else(damaged)
}

/// The number, the tag and the request of the write after this one.
pub(super) fn next_after(session: &Session, number: i64) -> Result<Option<(i64, i64, String)>> {
    first(
        session,
        "SELECT id, tag, request FROM main._livelite_pending WHERE id > ? ORDER BY id LIMIT 1",
        [number],
    )
}

/// Runs the pending writes again. One that fails on the new rows shows nothing, and the server has the last word on it.
pub(super) fn replay(schema: &Schema, transaction: &Transaction<'_>, limits: &Limits) -> Result<()> {
    let mut last = 0;
    while let Some((number, _, text)) = next_after(transaction.session, last)? {
        let request: Request = serde_json::from_str(&text).map_err(|_| damaged())?;
        _ = transaction.attempt(|| request.run(schema, transaction, limits))?;
        last = number;
    }
    Ok(())
}

pub(super) fn refuse(session: &Session, number: i64, code: &str, message: &str) -> Result<()> {
    let sql = "INSERT INTO main._livelite_refused SELECT id, request, ?2, ?3 FROM main._livelite_pending WHERE id = ?1";
    change(session, sql, (number, code, message)).map(drop)
}

/// Takes in that the server's last write of this device is that with this number and tag. Returns false if there is no such write.
pub(super) fn acknowledge(session: &Session, number: i64, tag: i64) -> Result<bool> {
    let identity = Identity::read(session)?;
    if (number, tag) == (identity.number, identity.tag) {
        return Ok(true);
    } else if number < identity.number {
        return Err(Error::new(ErrorCode::Closed, "the server has gone back to a backup"));
    } else if first(session, "SELECT tag FROM main._livelite_pending WHERE id = ?", [number])? != Some((tag,))
    {
        return Ok(false);
    }
    change(session, "DELETE FROM main._livelite_pending WHERE id <= ?", [number])?;
    change(session, "UPDATE main._livelite_sync_device SET answered = ?, tag = ?", (number, tag))
        .map(|_| true)
}

/// Makes it a device that the server has never seen. Its pending writes may have run under its old id, so they are not sent again.
pub(super) fn disown(session: &Session, why: &str) -> Result<()> {
    let message = format!("{why}: the write may have happened, and has not run again");
    let refuse_all =
        "INSERT INTO main._livelite_refused SELECT id, request, ?, ? FROM main._livelite_pending";
    change(session, refuse_all, (ErrorCode::OutcomeUnknown.as_str(), message))?;
    let renew =
        "UPDATE main._livelite_sync_device SET id = lower(hex(randomblob(16))), is_known = 0, answered = ?";
    change(session, renew, [answered_and_last(session)?.1])?;
    change(session, "DELETE FROM main._livelite_pending", ()).map(drop)
}

/// How a write that has its answer has ended. The outer error is that of reading the file.
pub(super) fn outcome(session: &Session, number: i64) -> Result<Result<()>> {
    let refusal = first::<(String, String)>(
        session,
        "SELECT code, message FROM main._livelite_refused WHERE id = ?",
        [number],
    )?;
    Ok(refusal.map_or(Ok(()), |(code, message)| Err(Error::new(ErrorCode::named(&code), message))))
}

/// The reason stays, for [`outcome`]. Returns whether the write was among the refused.
pub(super) fn dismiss(session: &Session, number: i64) -> Result<bool> {
    Ok(change(
        session,
        "UPDATE main._livelite_refused SET request = NULL WHERE id = ? AND request NOTNULL",
        [number],
    )? > 0)
}

pub(super) fn list(session: &Session) -> Result<(Vec<Pending>, Vec<Refused>)> {
    let sql = "SELECT id, request, NULL, NULL FROM main._livelite_pending UNION ALL \
               SELECT * FROM main._livelite_refused WHERE request NOTNULL ORDER BY 1";
    let (mut pending, mut refused) = (Vec::new(), Vec::new());
    for row in session.rows(sql, [])? {
        let [id, request, code, message] = [0, 1, 2, 3].map(|column| row[column].to_string());
        let write = Pending {
            id: id.parse().map_err(|_| damaged())?,
            request: request.parse().map_err(|_| damaged())?,
        };
        match row[2].is_null() {
            true => pending.push(write),
            false => refused.push(Refused { write, error: Error::new(ErrorCode::named(&code), message) }),
        }
    }
    Ok((pending, refused))
}
