//! Aggregates that are kept up as values come and go. Each answers only when its answer is
//! certain to be SQLite's, whatever order SQLite reads the rows in, apart from the rounding of a sum of reals.

use ahash::HashMap;

use super::exact::ExactSum;
use crate::plan::Accumulator;
use crate::value::{Collation, Value};

#[derive(Clone, Debug)]
pub(super) enum Running {
    Count(i64),
    /// How often each value is there, in canonical form.
    Distinct(Collation, Box<HashMap<Value, i64>>),
    Sum(Box<Sum>),
    Extreme(Extreme),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    /// Values that are not NULL.
    count: i64,
    /// The negative and the positive integers apart: if both sums fit, no order of adding overflows.
    integers: [i128; 2],
    real_count: i64,
    reals: ExactSum,
    /// Text, blobs and infinities, which are left to SQLite.
    others: i64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Extreme {
    count: i64,
    /// No value is more extreme than this.
    bound: Value,
    /// How many rows are known to have just that value, while no equal value is spelled differently.
    holders: i64,
}

impl Running {
    pub(super) fn new(accumulator: &Accumulator) -> Self {
        match accumulator {
            Accumulator::Count => Self::Count(0),
            Accumulator::CountDistinct(collation) => Self::Distinct(*collation, Box::default()),
            Accumulator::Sum | Accumulator::Total | Accumulator::Average => Self::Sum(Box::default()),
            Accumulator::Min(_) | Accumulator::Max(_) => Self::Extreme(Extreme::default()),
        }
    }

    /// `change` is 1 for a value that comes, and -1 for one that goes.
    pub(super) fn adjust(&mut self, accumulator: Accumulator, value: &Value, change: i64) {
        match self {
            _ if value.is_null() => {}
            Self::Count(count) => *count += change,
            Self::Distinct(collation, counts) => {
                let value = collation.canonical(value);
                match counts.get_mut(&value) {
                    Some(count) if *count + change > 0 => *count += change,
                    Some(_) => {
                        counts.remove(&value);
                    }
                    None => {
                        counts.insert(value, change);
                    }
                }
            }
            Self::Sum(sum) => sum.adjust(value, change),
            Self::Extreme(extreme) => extreme.adjust(accumulator, value, change),
        }
    }

    /// Adds all the values of `other`, to which values have only come. No window counts distinct values.
    pub(super) fn merge(&mut self, accumulator: Accumulator, other: &Self) {
        match (self, other) {
            (Self::Count(count), Self::Count(other)) => *count += other,
            (Self::Sum(sum), Self::Sum(other)) => sum.merge(other),
            (Self::Extreme(extreme), Self::Extreme(other)) if other.count > 0 => {
                extreme.adjust(accumulator, &other.bound, 1);
                if other.holders == 0 && extreme.bound == other.bound {
                    extreme.holders = 0;
                }
            }
            _ => {}
        }
    }

    pub(super) fn has_integers(&self) -> bool {
        matches!(self, Self::Sum(sum) if sum.count > sum.real_count + sum.others)
    }

    /// Takes an extreme that SQLite has reported.
    pub(super) fn settle(&mut self, value: Value) {
        if let Self::Extreme(extreme) = self
            && (extreme.holders == 0 || extreme.bound != value)
        {
            (extreme.bound, extreme.holders) = (value, 1);
        }
    }

    pub(super) fn value(&self, accumulator: Accumulator) -> Option<Value> {
        match self {
            Self::Count(count) => Some(Value::Integer(*count)),
            Self::Distinct(_, counts) => Some(Value::Integer(counts.len() as i64)),
            Self::Sum(sum) => sum.value(accumulator),
            Self::Extreme(Extreme { count: 0, .. }) => Some(Value::Null),
            Self::Extreme(extreme) => (extreme.holders > 0).then(|| extreme.bound.clone()),
        }
    }
}

impl Sum {
    fn adjust(&mut self, value: &Value, change: i64) {
        self.count += change;
        match value {
            Value::Integer(number) => {
                self.integers[usize::from(*number > 0)] += i128::from(*number) * i128::from(change)
            }
            Value::Real(number) if number.is_finite() => {
                self.real_count += change;
                self.reals.add(if change > 0 { *number } else { -*number });
            }
            _ => self.others += change,
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.integers = [0, 1].map(|sign| self.integers[sign] + other.integers[sign]);
        self.real_count += other.real_count;
        self.reals.merge(&other.reals);
        self.others += other.others;
    }

    fn value(&self, accumulator: Accumulator) -> Option<Value> {
        let integer = || Some(i64::try_from(self.integers[0]).ok()? + i64::try_from(self.integers[1]).ok()?);
        let real = || {
            let mut all = self.reals.clone();
            all.add_integer(self.integers[0] + self.integers[1]);
            all.value()
        };
        Some(match accumulator {
            _ if self.others > 0 => return None,
            Accumulator::Total => Value::Real(real()?),
            _ if self.count == 0 => Value::Null,
            Accumulator::Average => Value::Real(real()? / self.count as f64),
            _ if self.real_count == 0 => Value::Integer(integer()?),
            _ => Value::Real(integer().and_then(|_| real())?),
        })
    }
}

impl Extreme {
    fn adjust(&mut self, accumulator: Accumulator, value: &Value, change: i64) {
        let beyond = match accumulator {
            Accumulator::Min(collation) => collation.compare(&self.bound, value),
            Accumulator::Max(collation) => collation.compare(value, &self.bound),
            _ => return,
        };
        if change > 0 && (self.count == 0 || beyond.is_gt()) {
            (self.bound, self.holders) = (value.clone(), 1);
        } else if beyond.is_eq() {
            self.holders = if *value == self.bound && self.holders > 0 { self.holders + change } else { 0 };
        }
        self.count += change;
    }
}
