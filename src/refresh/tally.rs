//! Aggregates that are kept up as values come and go. Each answers only when its answer is
//! certain to be SQLite's, whatever order SQLite reads the rows in.

use std::cmp::Ordering;

use crate::plan::Tally;
use crate::value::Value;

#[derive(Clone, Debug, Default)]
pub(super) struct Running {
    /// Values that are not NULL.
    count: i64,
    /// Values that are neither NULL nor integers.
    inexact: i64,
    /// The negative and the positive integers apart: if both sums fit, no order of adding overflows.
    sums: [i128; 2],
    /// No value is more extreme than this.
    bound: Value,
    /// Whether the bound is the value of some row, and no equal value is spelled differently.
    attained: bool,
}

impl Running {
    /// `change` is 1 for a value that comes, and -1 for one that goes.
    pub(super) fn adjust(&mut self, tally: Tally, value: &Value, change: i64) {
        match value {
            Value::Null => return,
            Value::Integer(number) => {
                self.sums[usize::from(*number > 0)] += i128::from(*number) * i128::from(change)
            }
            _ => self.inexact += change,
        }
        let beyond = match tally {
            Tally::Min(collation) => collation.compare(&self.bound, value),
            Tally::Max(collation) => collation.compare(value, &self.bound),
            Tally::Count | Tally::Sum => Ordering::Less,
        };
        let is_first = self.count == 0 && matches!(tally, Tally::Min(_) | Tally::Max(_));
        self.count += change;
        if change > 0 && (is_first || beyond.is_gt()) {
            self.settle(value.clone());
        } else if beyond.is_eq() {
            self.attained &= change > 0 && *value == self.bound;
        }
    }

    /// Takes an extreme that is known to be right.
    pub(super) fn settle(&mut self, extreme: Value) {
        (self.bound, self.attained) = (extreme, true);
    }

    pub(super) fn value(&self, tally: Tally) -> Option<Value> {
        match tally {
            Tally::Count => Some(Value::Integer(self.count)),
            _ if self.count == 0 => Some(Value::Null),
            Tally::Sum if self.inexact > 0 => None,
            Tally::Sum => {
                Some(Value::Integer(i64::try_from(self.sums[0]).ok()? + i64::try_from(self.sums[1]).ok()?))
            }
            Tally::Min(_) | Tally::Max(_) => self.attained.then(|| self.bound.clone()),
        }
    }
}
