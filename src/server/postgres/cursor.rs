//! Rows that wait to be sent: a finished result, or a subscription's updates as rows.

use std::collections::VecDeque;

use super::fault::{Fault, Outcome};
use super::types::{Column, Type};
use crate::{Operation, Replica, Row, Rows, SubscriptionHandle, Update, Value};

/// A cursor with more unread updates than this gets one snapshot in their place.
const MAX_UPDATES: usize = 256;

/// `_version`, `_op`, `_at` and `_to`, which a plain result has not, and the row.
type Line = (Option<(u64, &'static str, Option<usize>, Option<usize>)>, Option<Row>);

pub(super) struct Cursor {
    pub(super) columns: Vec<Column>,
    lines: VecDeque<Line>,
    pub(super) live: Option<Live>,
    /// Its place among the session's cursors, by when it was declared.
    pub(super) number: u64,
}

pub(super) struct Live {
    pub(super) handle: SubscriptionHandle,
    updates: VecDeque<Update>,
    weight: usize,
    /// The rows after all updates that have come, and after those that have been turned into lines.
    latest: Replica,
    shown: Replica,
    fault: Option<Fault>,
}

impl Drop for Live {
    fn drop(&mut self) {
        self.handle.end_without_waiting();
    }
}

/// The columns of a subscription to a query with these.
pub(super) fn live_columns(own: Vec<Column>) -> Vec<Column> {
    let leading = [("_version", Type::Int8), ("_op", Type::Text), ("_at", Type::Int8), ("_to", Type::Int8)];
    leading.into_iter().map(|(name, kind)| Column { name: name.into(), kind }).chain(own).collect()
}

impl Cursor {
    pub(super) fn over(columns: Vec<Column>, rows: &Rows) -> Self {
        Self {
            columns,
            lines: rows.iter().map(|row| (None, Some(row.clone()))).collect(),
            live: None,
            number: 0,
        }
    }

    pub(super) fn live(columns: Vec<Column>, handle: SubscriptionHandle) -> Self {
        let live = Live {
            handle,
            updates: VecDeque::new(),
            weight: 0,
            latest: Replica::new(),
            shown: Replica::new(),
            fault: None,
        };
        Self { columns, lines: VecDeque::new(), live: Some(live), number: 0 }
    }

    /// The next row, if one is ready.
    pub(super) fn next(&mut self) -> Outcome<Option<Vec<Value>>> {
        if self.lines.is_empty()
            && let Some(live) = &mut self.live
        {
            self.lines = live.unfold(&self.columns)?;
        }
        Ok(self.lines.pop_front().map(|(head, row)| {
            let place = |place: Option<usize>| Value::from(place.map(|place| place as i64));
            let head = head
                .map(|(version, op, at, to)| [version.cast_signed().into(), op.into(), place(at), place(to)]);
            let mut values: Vec<Value> =
                head.into_iter().flatten().chain(row.iter().flat_map(Row::values).cloned()).collect();
            values.resize(self.columns.len(), Value::Null);
            values
        }))
    }
}

impl Live {
    /// The stream has no way to say that rows are out of date, so a stall ends it.
    pub(super) fn receive(&mut self, update: crate::Result<Update>, weight: usize) {
        let applied = update.and_then(|update| match update {
            Update::Stalled { error, .. } => Err(error),
            _ => self.latest.apply(&update).map(drop).map(|()| update),
        });
        match applied {
            _ if self.fault.is_some() => {}
            Ok(update) => {
                self.weight = if self.updates.is_empty() { 0 } else { self.weight + weight };
                let is_behind = self.updates.len() >= MAX_UPDATES || self.weight > 32 << 20;
                match update.hash().filter(|_| is_behind) {
                    Some(hash) => {
                        (self.updates, self.weight) = (
                            [Update::snapshot(update.version(), hash.clone(), self.latest.rows().clone())]
                                .into(),
                            0,
                        )
                    }
                    None => self.updates.push_back(update),
                }
            }
            Err(error) => self.fault = Some(error.into()),
        }
    }

    fn unfold(&mut self, columns: &[Column]) -> Outcome<VecDeque<Line>> {
        let Some(update) = self.updates.pop_front() else {
            return self.fault.clone().map_or(Ok(VecDeque::new()), Err);
        };
        let line = |op, at, to, row: Option<&Row>| (Some((update.version(), op, at, to)), row.cloned());
        let mut lines = VecDeque::new();
        if let Update::Delta { operations, .. } = &update {
            for operation in operations.iter() {
                let row = self.shown.step(operation)?;
                lines.push_back(match *operation {
                    Operation::Insert { at, .. } => line("insert", Some(at), None, Some(&row)),
                    Operation::Delete { at, .. } => line("delete", Some(at), None, Some(&row)),
                    Operation::Update { at, .. } | Operation::Set { at, .. } => {
                        line("update", Some(at), None, Some(&row))
                    }
                    Operation::Move { from, to, .. } => line("move", Some(from), Some(to), Some(&row)),
                });
            }
        } else {
            let rows = self.shown.apply(&update)?;
            if !rows.columns().iter().eq(columns[4..].iter().map(|column| &column.name)) {
                return Err(Fault::new("0A000", "the query's columns have changed: subscribe again"));
            }
            lines.push_back(line("reset", None, None, None));
            lines.extend(rows.iter().enumerate().map(|(at, row)| line("insert", Some(at), None, Some(row))));
        }
        lines.push_back(line("commit", None, None, None));
        Ok(lines)
    }
}
