//! What takes a device from the rows that it holds to those of one commit, cut into parts.
//!
//! All that a shape loses comes before all that any shape gains, so a device never has a row and the one that has replaced it.

use std::collections::VecDeque;
use std::fmt::Write;

use ahash::{HashMap, HashSet};

use crate::protocol::encode;
use crate::protocol::json::{write_list, write_value};
use crate::sync::sketch::Sketch;
use crate::value::Header;
use crate::{Row, Rows, Value};

const PART_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };

/// Rows of one shape, to which the device does the same.
#[derive(Debug)]
struct Run {
    shape: i64,
    op: &'static str,
    rows: VecDeque<Row>,
}

#[derive(Debug, Default)]
pub(super) struct Transfer {
    runs: VecDeque<Run>,
    total: usize,
    left: usize,
    /// The fields of the last part.
    pub(super) ending: String,
}

/// One of a device's shapes, by the device's number for it.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) shape: i64,
    pub(super) key: &'a [usize],
}

impl Target<'_> {
    fn key_of(self, row: &Row) -> Vec<Value> {
        self.key.iter().map(|&column| row.values()[column].clone()).collect()
    }

    /// The NULLs of an outer join are no row. Neither can a device tell rows apart whose key is NULL.
    fn is_row(self, row: &Row) -> bool {
        self.key.iter().all(|&column| !row.values()[column].is_null())
    }
}

fn made(values: impl IntoIterator<Item = Vec<Value>>) -> VecDeque<Row> {
    let mut header = None;
    let row = |values: Vec<Value>| {
        Row::new(header.get_or_insert_with(|| Header::unkeyed(vec![""; values.len()])), values)
    };
    values.into_iter().map(row).collect()
}

impl Transfer {
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    fn add(&mut self, Target { shape, .. }: Target<'_>, op: &'static str, rows: VecDeque<Row>) {
        (self.total, self.left) = (self.total + rows.len(), self.left + rows.len());
        match op {
            "clear" => self.runs.push_front(Run { shape, op, rows }),
            _ if rows.is_empty() => {}
            "put" => self.runs.push_back(Run { shape, op, rows }),
            _ => self.runs.push_front(Run { shape, op, rows }),
        }
    }

    pub(super) fn add_all(&mut self, target: Target<'_>, rows: &Rows) {
        self.add(target, "clear", VecDeque::new());
        self.add(target, "put", rows.iter().filter(|row| target.is_row(row)).cloned().collect());
    }

    pub(super) fn add_changes(&mut self, target: Target<'_>, before: &Rows, after: &Rows) {
        if before.is_clone_of(after) {
            return;
        }
        let [old, new] = before
            .unshared(after)
            .map(|rows| rows.into_iter().map(|(_, row)| row).filter(|row| target.is_row(row)));
        let mut gone: HashMap<Vec<Value>, &Row> = old.map(|row| (target.key_of(row), row)).collect();
        let changed = new.filter(|&row| gone.remove(&target.key_of(row)) != Some(row)).cloned().collect();
        self.add(target, "put", changed);
        self.add(target, "delete", made(gone.into_keys()));
    }

    /// Returns false, and adds nothing, if the sketch is too small for the difference.
    pub(super) fn add_difference(&mut self, target: Target<'_>, held: &Sketch, rows: &Rows) -> bool {
        let hashed = || rows.iter().filter(|row| target.is_row(row)).map(|row| (row.digest()[0], row));
        let Some(mut differing): Option<HashSet<u64>> = held.difference(hashed().map(|(hash, _)| hash))
        else {
            return false;
        };
        self.add(
            target,
            "put",
            hashed().filter(|(hash, _)| differing.remove(hash)).map(|(_, row)| row.clone()).collect(),
        );
        self.add(target, "drop", made(differing.into_iter().map(|hash| vec![hash.cast_signed().into()])));
        true
    }

    pub(super) fn add_refusals(&mut self, before: Option<&Rows>, after: &Rows) {
        let new = match before {
            Some(before) => before.unshared(after)[1].iter().map(|&(_, row)| row.clone()).collect(),
            None => after.iter().cloned().collect(),
        };
        self.add(Target { shape: 0, key: &[] }, "refuse", new);
    }

    /// After the last part, it is empty.
    pub(super) fn next_part(&mut self) -> String {
        let mut out = String::from(r#","runs":["#);
        while out.len() < PART_BYTES
            && let Some(Run { shape, op, rows }) = self.runs.front_mut()
        {
            _ = write!(
                out,
                r#"{}{{"shape":{shape},"op":"{op}","rows":["#,
                if out.ends_with('[') { "" } else { "," }
            );
            while out.len() < PART_BYTES
                && let Some(row) = rows.pop_front()
            {
                out.push_str(if out.ends_with('[') { "" } else { "," });
                write_list(&mut out, "[]", row.values(), write_value);
                self.left -= 1;
            }
            out.push_str("]}");
            if rows.is_empty() {
                self.runs.pop_front();
            }
        }
        if self.runs.is_empty() {
            encode::message("commit", None, &(out + "]" + &self.ending), false)
        } else {
            _ = write!(out, r#"],"done":{},"total":{}"#, self.total - self.left, self.total);
            encode::message("part", None, &out, false)
        }
    }
}
