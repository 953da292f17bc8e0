//! The values that a group's bare columns take from the row of its `min` or `max`.
//!
//! Invariant: each entry is of an input row that has the extreme. There may be such rows that have no entry.

use crate::plan::Accumulator;
use crate::value::Value;

#[derive(Debug, Default)]
pub(super) struct Picked {
    extreme: Value,
    rows: Vec<Box<[Value]>>,
}

impl Picked {
    /// Takes in a row that has come, given the group's `extreme` with it, if that is certain.
    pub(super) fn add(
        &mut self,
        accumulator: Accumulator,
        argument: &Value,
        extreme: Option<Value>,
        values: &[Value],
    ) {
        let Some(extreme) = extreme.filter(|extreme| !extreme.is_null()) else { return self.rows.clear() };
        if self.extreme != extreme {
            (self.extreme, self.rows) = (extreme, Vec::new());
        }
        // Any of the rows will do, so a few are enough.
        if is_equal(accumulator, argument, &self.extreme) && self.rows.len() < 4 {
            self.rows.push(values.into());
        }
    }

    pub(super) fn remove(&mut self, accumulator: Accumulator, argument: &Value, values: &[Value]) {
        if is_equal(accumulator, argument, &self.extreme)
            && let Some(at) = self.rows.iter().position(|own| **own == *values)
        {
            self.rows.remove(at);
        }
    }

    /// Takes the row that SQLite has picked.
    pub(super) fn settle(&mut self, extreme: Value, values: Vec<Value>) {
        self.rows = if extreme.is_null() { Vec::new() } else { vec![values.into()] };
        self.extreme = extreme;
    }

    pub(super) fn values(&self) -> Option<&[Value]> {
        self.rows.first().map(AsRef::as_ref)
    }
}

fn is_equal(accumulator: Accumulator, a: &Value, b: &Value) -> bool {
    matches!(accumulator, Accumulator::Min(collation) | Accumulator::Max(collation) if collation.compare(a, b).is_eq())
}
