//! A device's side of one connection. `docs/sync.md` lists the messages.
//!
//! The device attaches, and gets the manifest. It then pulls each shape, with a sketch of the rows that it has, and sends a mark.
//! From that mark on, the server sends commits, and the device pushes its writes.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::outbox;
use super::rebase::{Commit, File, Migration, Unapplied};
use super::rows::{malformed, sketch_of};
use super::schema::Schema;
use super::status::{Progress, SyncStatus};
use super::store::{HeldShape, Identity, change};
use super::uploads::Uploads;
use super::waiting::Waiting;
use crate::sync::manifest::FORMAT;
use crate::sync::sketch::{CELL_BYTES, FIRST_CELLS};
use crate::{Error, ErrorCode, Result};

/// A transfer's parts go into the file once they take so much memory.
const SPILL_BYTES: usize = if cfg!(test) { 400 } else { 16 << 20 };
/// A shape that nobody has followed for so long is left.
const UNFOLLOWED_DAYS: i64 = 30;

/// Any message from the server, with the fields that its type has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    id: Option<String>,
    code: String,
    message: String,
    server: String,
    user: String,
    request_bytes: usize,
    digest: String,
    manifest: Option<String>,
    shapes: Vec<i64>,
    #[serde(borrow)]
    runs: Option<&'a RawValue>,
    done: u64,
    total: u64,
    number: i64,
    tag: i64,
    mark: Option<u64>,
}

impl Message<'_> {
    fn error(&self) -> Error {
        Error::new(ErrorCode::named(&self.code), &self.message)
    }
}

#[derive(Default)]
pub(super) struct Conversation {
    out: Vec<String>,
    /// None until the server has let the device in.
    uploads: Option<Uploads>,
    request_bytes: usize,
    migration: Option<Migration>,
    pulled: BTreeMap<i64, Pulled>,
    /// The transfer that is arriving, and those that have arrived and are not applied yet.
    arriving: Commit,
    arrived: Vec<Commit>,
    progress: Option<Progress>,
    stall: Option<Error>,
    /// The marks that have been sent, each with the last write from before it.
    marks: VecDeque<(u64, i64)>,
    sent_mark: Option<u64>,
    echoed_mark: Option<u64>,
    /// Whether a commit has been applied, so that the connection has been of use.
    pub(super) has_worked: bool,
}

struct Pulled {
    shape: HeldShape,
    /// The size of its last sketch.
    cells: usize,
}

impl Conversation {
    pub(super) fn begin(file: &File) -> Result<Self> {
        let (identity, schema) =
            file.read(|session| Ok((Identity::read(session)?, file.installed.get(session)?)))?;
        let mut device = json!(identity);
        (device["format"], device["digest"]) = (FORMAT.into(), json!(schema.digest));
        Ok(Self {
            out: vec![json!({ "type": "attach", "id": "attach", "device": device }).to_string()],
            ..Self::default()
        })
    }

    pub(super) fn status(&self) -> Option<SyncStatus> {
        let reason = self.stall.as_ref().or(self.uploads.as_ref()?.hold_up()).cloned();
        Some(SyncStatus { is_online: true, reason, progress: self.progress })
    }

    pub(super) fn uploads(&mut self) -> Option<&mut Uploads> {
        self.uploads.as_mut()
    }

    pub(super) fn outgoing(&mut self, file: &File, waiting: &Waiting) -> Result<Vec<String>> {
        let Some(uploads) = &mut self.uploads else { return Ok(std::mem::take(&mut self.out)) };
        let mark = waiting.last_mark();
        file.read(|session| {
            // The first mark need not wait for the writes, since a waiter also waits for their answers.
            if self.sent_mark.replace(mark) != Some(mark) {
                self.marks.push_back((mark, outbox::answered_and_last(session)?.1));
                self.out.push(json!({ "type": "mark", "id": "mark", "mark": mark }).to_string());
            }
            uploads.send(session, &mut self.out)
        })?;
        Ok(std::mem::take(&mut self.out))
    }

    /// All the commits among the messages share one rebase. After an error, the connection has to be closed.
    pub(super) fn receive(&mut self, file: &File, waiting: &Waiting, messages: &[String]) -> Result<()> {
        let taken = messages.iter().try_for_each(|text| {
            self.take(file, waiting, &serde_json::from_str(text).map_err(|_| malformed())?)
        });
        self.apply(file, waiting).and(taken)
    }

    fn take(&mut self, file: &File, waiting: &Waiting, message: &Message<'_>) -> Result<()> {
        match message.kind {
            "attached" => self.attached(file, waiting, message)?,
            "forgotten" => return Err(disown(file, waiting, "the server has forgotten this device")),
            "outdated" => {
                return Err(Error::new(ErrorCode::Closed, "the server's schema or config has changed"));
            }
            "sketch" => {
                for number in &message.shapes {
                    if let Some(Pulled { shape, cells }) = self.pulled.remove(number) {
                        self.pull_with(file, shape, Some(4 * cells))?;
                    }
                }
            }
            "part" => {
                self.apply(file, waiting)?;
                self.arriving.parts.push(message.runs.ok_or_else(malformed)?.get().into());
                if self.arriving.parts.iter().map(String::len).sum::<usize>() >= SPILL_BYTES {
                    let is_first = !std::mem::replace(&mut self.arriving.is_spilled, true);
                    file.spill(&std::mem::take(&mut self.arriving.parts), is_first)?;
                }
                self.progress = Some(Progress { done: message.done, total: message.total });
                self.out.push(r#"{"type":"more","id":"more"}"#.into());
            }
            "commit" => {
                self.arriving
                    .parts
                    .extend(message.runs.map(RawValue::get).filter(|runs| *runs != "[]").map(String::from));
                self.arrived.push(Commit {
                    last_write: (message.number, message.tag),
                    ..std::mem::take(&mut self.arriving)
                });
                (self.echoed_mark, self.progress, self.stall) =
                    (message.mark.or(self.echoed_mark), None, None);
            }
            "stalled" => self.stall = Some(message.error()),
            "error" => {
                self.failed(file, waiting, message.id.as_deref().unwrap_or_default(), message.error())?
            }
            _ => {}
        }
        Ok(())
    }

    fn attached(&mut self, file: &File, waiting: &Waiting, message: &Message<'_>) -> Result<()> {
        let identity = file.read(Identity::read)?;
        if !identity.is_known {
            let sql = "UPDATE main._livelite_sync_device SET is_known = 1, server = ?, user = ?";
            file.write(|session| change(session, sql, (&message.server, &message.user)))?;
        }
        self.migration = file.read(|session| {
            let old = file.installed.get(session)?;
            let parse = |text: &String| Schema::parse(message.digest.clone(), text).map(Into::into);
            let to = message.manifest.as_ref().map_or(Ok(old.clone()), parse)?;
            let rebuilt = old.tables_to_rebuild(&to, session)?;
            Ok((old.digest != to.digest || !rebuilt.is_empty()).then_some(Migration { to, rebuilt }))
        })?;
        self.request_bytes = message.request_bytes;
        self.uploads = Some(Uploads::new((identity.number, identity.tag), message.request_bytes));
        for shape in file.read(HeldShape::all)? {
            if waiting.is_followed(shape.number) {
                shape.note_followed(&file.db)?;
            } else if shape.days_unfollowed() >= UNFOLLOWED_DAYS {
                file.drop_shape(shape.number)?;
                continue;
            }
            self.pull(file, shape)?;
        }
        Ok(())
    }

    /// It does nothing before the device is attached, or for a shape that has been pulled.
    pub(super) fn pull(&mut self, file: &File, shape: HeldShape) -> Result<()> {
        if self.uploads.is_none() || self.pulled.contains_key(&shape.number) {
            return Ok(());
        }
        let is_rebuilt = |migration: &Migration| {
            migration.to.table_of(&shape.name).is_none_or(|table| migration.rebuilt.contains(table))
        };
        let has_rows = shape.is_loaded && !self.migration.as_ref().is_some_and(is_rebuilt);
        self.pull_with(file, shape, has_rows.then_some(FIRST_CELLS))
    }

    fn pull_with(&mut self, file: &File, shape: HeldShape, cells: Option<usize>) -> Result<()> {
        let HeldShape { number, name, params, .. } = &shape;
        let cells = cells.filter(|cells| 2 * cells * CELL_BYTES + params.len() < self.request_bytes);
        let sketch = file.read(|session| match file.installed.get(session)?.shapes.get(name).zip(cells) {
            Some((synced, cells)) => sketch_of(session, *number, synced, cells),
            None => Ok(None),
        })?;
        let (name, sketch) = (json!(name), json!(sketch.map(|sketch| sketch.to_text())));
        self.out.push(format!(
            r#"{{"type":"pull","id":"{number}","name":{name},"params":{params},"sketch":{sketch}}}"#
        ));
        self.pulled.insert(*number, Pulled { shape, cells: cells.unwrap_or_default() });
        Ok(())
    }

    pub(super) fn release(&mut self, number: i64) {
        if self.pulled.remove(&number).is_some() {
            self.out.push(format!(r#"{{"type":"release","id":"{number}"}}"#));
        }
    }

    fn failed(&mut self, file: &File, waiting: &Waiting, id: &str, error: Error) -> Result<()> {
        use ErrorCode::{Forbidden, NotFound, Params};
        let Ok(number) = id.parse() else {
            return self.uploads.as_mut().and_then(|uploads| uploads.fail(id, error.clone())).ok_or(error);
        };
        let Some(Pulled { shape, .. }) = self.pulled.remove(&number) else { return Ok(()) };
        // Rows that the user may no longer see go. Those of a shape that only fails for now stay, and hold back all others.
        let is_for_good = matches!(error.code(), Forbidden | NotFound | Params);
        if !is_for_good && (shape.is_loaded || error.is_passing() || error.code() == ErrorCode::RateLimited) {
            return Err(error.reworded(format!("the shape {} fails: {error}", shape.name)));
        }
        file.drop_shape(number)?;
        waiting.end_shape(number, &error);
        Ok(())
    }

    fn apply(&mut self, file: &File, waiting: &Waiting) -> Result<()> {
        let commits = std::mem::take(&mut self.arrived);
        let (Some(last), Some(uploads)) = (commits.last(), &mut self.uploads) else { return Ok(()) };
        let is_news = |commit: &Commit| {
            commit.is_spilled || !commit.parts.is_empty() || commit.last_write != uploads.answered()
        };
        if self.migration.is_some() || commits.iter().any(is_news) {
            match file.apply(self.migration.as_ref(), &commits) {
                Ok(()) => self.migration = None,
                Err(Unapplied::Failed(error)) => return Err(error),
                Err(Unapplied::Forked) => {
                    return Err(disown(file, waiting, "a copy of this device's file has been in use"));
                }
            }
        }
        uploads.acknowledge(last.last_write);
        self.has_worked = true;
        if self.pulled.values().any(|pulled| !pulled.shape.is_loaded) {
            for shape in file.read(HeldShape::all)?.into_iter().filter(|shape| shape.is_loaded) {
                waiting.has_rows(shape.number);
                self.pulled.entry(shape.number).and_modify(|pulled| pulled.shape = shape);
            }
        }
        let (answered, mut confirmed) = (last.last_write.0, 0);
        while let Some(&(mark, _)) =
            self.marks.front().filter(|(mark, write)| Some(*mark) <= self.echoed_mark && *write <= answered)
        {
            confirmed = mark;
            self.marks.pop_front();
        }
        waiting.advance(answered, confirmed);
        Ok(())
    }
}

/// Returns the error that ends the connection. The next one is that of a new device.
fn disown(file: &File, waiting: &Waiting, why: &str) -> Error {
    let answered = file.disown(why).and_then(|()| file.read(outbox::answered_and_last));
    answered.map_or_else(
        |error| error,
        |(answered, _)| {
            waiting.advance(answered, 0);
            Error::new(ErrorCode::Closed, why)
        },
    )
}
