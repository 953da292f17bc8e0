//! The update from one result to the next. It is made once, and shared by all who get it.

use std::sync::{Arc, OnceLock};

use crate::delta::{Diff, Edits, ResultHash, Rows, Selective, Update};
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::value::Row;

/// A row of fewer bytes is never sent as splices.
const LONG_ROW: usize = 512;

#[derive(Debug)]
pub(crate) struct Packet {
    pub(crate) update: Update,
    /// The result after it.
    pub(crate) rows: Option<Rows>,
    /// The memory that it keeps alive, roughly.
    pub(crate) weight: usize,
    /// For its weight, once it is sent.
    pub(super) reservation: OnceLock<Reservation>,
    /// The bytes that selective updates left out.
    pub(super) saved: usize,
    /// By position, what its changed rows were before, where a text in them may be long enough to be spliced.
    #[cfg_attr(not(feature = "dispatch"), expect(dead_code, reason = "only transports encode"))]
    pub(crate) formers: Box<[(usize, Row)]>,
    /// Its form on the wire, made by the first transport to send it.
    #[cfg_attr(not(feature = "dispatch"), expect(dead_code, reason = "only transports encode"))]
    pub(crate) encoded: OnceLock<Box<str>>,
}

/// How a subscriber wants changed rows. Those that agree in this share a packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Form {
    pub(super) selective: Selective,
    pub(super) splices: bool,
}

/// Whether a result that has not changed gets an update too, as it does after a `rebind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    IfChanged,
    Always,
}

impl Packet {
    fn new(update: Update, rows: Option<&Rows>, weight: usize) -> Self {
        Self {
            update,
            rows: rows.cloned(),
            weight,
            reservation: OnceLock::new(),
            saved: 0,
            formers: Box::default(),
            encoded: OnceLock::new(),
        }
    }

    pub(super) fn snapshot(version: u64, rows: &Rows, weight: usize) -> Arc<Self> {
        Self::new(Update::snapshot(version, ResultHash::of(rows), rows.clone()), Some(rows), weight).into()
    }

    pub(super) fn current(version: u64, rows: &Rows) -> Arc<Self> {
        Self::new(Update::Current { version, hash: ResultHash::of(rows) }, Some(rows), 0).into()
    }

    pub(super) fn stalled(version: u64, error: &Error) -> Arc<Self> {
        Self::new(Update::Stalled { version, error: error.clone() }, None, 0).into()
    }

    /// What takes a subscriber from `old`, or from nothing, to `new`.
    pub(super) fn between(
        version: u64,
        old: Option<&Result<Rows>>,
        new: &Result<Rows>,
        Form { selective, splices }: Form,
        answer: Answer,
        edits: &Edits,
    ) -> Option<Arc<Self>> {
        let may_skip = answer == Answer::IfChanged;
        let (old, new) = match (old, new) {
            (Some(Err(old)), Err(new)) if old == new && may_skip => return None,
            (_, Err(error)) => return Some(Self::stalled(version, error)),
            (Some(Ok(old)), Ok(new)) if old.header() == new.header() => (old, new),
            (_, Ok(new)) => return Some(Self::snapshot(version, new, 0)),
        };
        if may_skip && old.is_clone_of(new) {
            return None;
        }
        let diff = Diff::between(old, new, edits);
        if may_skip && diff.is_empty() {
            return None;
        } else if may_skip && diff.is_larger_than_snapshot(selective) {
            return Some(Self::snapshot(version, new, diff.weight()));
        }
        let (operations, saved) = diff.operations(selective);
        let update = Update::Delta { version, hash: ResultHash::of(new), operations: operations.into() };
        let formers = if splices { diff.formers(LONG_ROW) } else { Box::default() };
        let weight = diff.weight() + formers.iter().map(|(_, row)| row.size()).sum::<usize>();
        Some(Self { saved, formers, ..Self::new(update, Some(new), weight) }.into())
    }
}
