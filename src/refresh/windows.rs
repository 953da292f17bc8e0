//! The values of window functions, worked out from a window's sorted list for the rows that a statement looks up.
//!
//! Each answers only when its answer is certain to be SQLite's. If one does not, the query is rerun.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use super::accumulator::Running;
use crate::delta::{Fold, Rows};
use crate::plan::{Accumulator, Function, Length, SortKey, Span, Step, Windows};
use crate::sqlite::Lendable;
use crate::value::{Header, Row, Value};

pub(super) struct Windowed {
    pub(super) rows: Rows,
    pub(super) windows: Arc<Windows>,
}

/// Where a row stands in the list, or would stand.
struct Place<'a> {
    row: &'a [Value],
    at: usize,
    partition: Range<usize>,
}

impl Lendable for Windowed {
    fn find(&self, _: u32, values: &[Value]) -> Option<Vec<Row>> {
        let order = &self.windows.order;
        let sought = self.place(values.get(..order.len())?);
        // Every shown row is in the list, unless the two were made with different values, as of the clock.
        let row = self.rows.get(sought.at)?.values();
        SortKey::compare(order, row, values).is_eq().then_some(())?;
        let place = Place { row, ..sought };
        let computed = self.windows.functions.iter().map(|function| self.value(function, &place));
        Some(vec![Row::new(
            &Header::none(),
            row.iter().cloned().map(Some).chain(computed).collect::<Option<_>>()?,
        )])
    }
}

impl Windowed {
    /// The places of the rows whose values may differ from those under the list `before`, unless they are more than `most`.
    pub(super) fn reached_since(&self, before: &Rows, most: usize) -> Option<Vec<usize>> {
        let [gone, new] = before.unshared(&self.rows);
        (gone.len().max(new.len()) <= most).then_some(())?;
        let places: Vec<Place<'_>> =
            gone.iter().chain(&new).map(|(_, row)| self.place(row.values())).collect();
        // Where rows have only moved within one partition, all later rows keep their numbers.
        let partition = &self.windows.order[..self.windows.partition_len];
        let have_moved = gone.len() == new.len()
            && places.iter().all(|place| SortKey::compare(partition, place.row, places[0].row).is_eq());
        let last_moved = places.iter().filter(|_| have_moved).map(|place| self.peers(place.row).end).max();

        let mut reached = Vec::new();
        for place in &places {
            for function in &self.windows.functions {
                let range = self.reach(function, place, last_moved)?;
                (range.len() <= most).then_some(())?;
                reached.push(range);
            }
        }
        reached.sort_by_key(|range| range.start);
        let mut all: Vec<usize> = Vec::new();
        for range in reached {
            all.extend(all.last().map_or(range.start, |last| range.start.max(last + 1))..range.end);
            (all.len() <= most).then_some(())?;
        }
        Some(all)
    }

    /// The rows whose value of `function` can depend on a row that has come to `place`, or gone from there.
    fn reach(
        &self,
        function: &Function,
        place: &Place<'_>,
        last_moved: Option<usize>,
    ) -> Option<Range<usize>> {
        let Place { at, partition, .. } = place;
        let span = match *function {
            Function::RowNumber | Function::Rank => return Some(*at..last_moved.unwrap_or(partition.end)),
            Function::DenseRank => return Some(*at..partition.end),
            Function::PercentRank | Function::CumeDist => return Some(partition.clone()),
            // A real makes all later sums of integers reals, also once it has left the frame.
            Function::Accumulator(Accumulator::Sum, column, Span { start: Some(_), .. })
                if !matches!(place.row[column], Value::Integer(_) | Value::Null)
                    && self
                        .rows
                        .fold(partition.clone(), &Totals(Accumulator::Sum, column))
                        .has_integers() =>
            {
                return Some(partition.clone());
            }
            Function::Neighbour { at, .. } => Span { by_rows: true, start: Some(at), end: Some(at) },
            Function::First(_, span) | Function::Last(_, span) | Function::Accumulator(_, _, span) => span,
        };
        // The frames that have this row, and those that it moves, since they lie beyond it.
        let mirrored =
            Span { start: span.end.map(Step::reversed), end: span.start.map(Step::reversed), ..span };
        let [start, end] = self.edges(&mirrored, place)?;
        Some(start.min(*at)..end.max(at + 1).min(partition.end))
    }

    fn place<'a>(&self, row: &'a [Value]) -> Place<'a> {
        let Windows { order, partition_len, .. } = &*self.windows;
        let at = self.rows.partition_point(|other| SortKey::compare(order, other.values(), row).is_lt());
        Place { row, at, partition: self.sharing(*partition_len, row) }
    }

    /// The rows that are equal to `row` in the first so many sort keys.
    fn sharing(&self, keys: usize, row: &[Value]) -> Range<usize> {
        let compare = |other: &Row| SortKey::compare(&self.windows.order[..keys], other.values(), row);
        self.rows.partition_point(|other| compare(other).is_lt())
            ..self.rows.partition_point(|other| compare(other).is_le())
    }

    fn peers(&self, row: &[Value]) -> Range<usize> {
        self.sharing(self.windows.peers_len, row)
    }

    fn value(&self, function: &Function, place: &Place<'_>) -> Option<Value> {
        let Place { row, at, partition } = place;
        let (number, cell) = (
            |count: usize| Value::Integer(count as i64),
            |at: usize, column: usize| self.rows[at].values()[column].clone(),
        );
        let frame = |span: &Span| self.edges(span, place).map(|[start, end]| start..end.max(start));
        Some(match function {
            Function::RowNumber => number(at - partition.start + 1),
            Function::Rank => number(self.peers(row).start - partition.start + 1),
            Function::DenseRank => number(
                self.rows
                    .fold(
                        partition.start..at + 1,
                        &PeerGroups(&self.windows.order[..self.windows.peers_len]),
                    )?
                    .count,
            ),
            Function::PercentRank => Value::Real(
                (self.peers(row).start - partition.start) as f64 / (partition.len() - 1).max(1) as f64,
            ),
            Function::CumeDist => {
                Value::Real((self.peers(row).end - partition.start) as f64 / partition.len() as f64)
            }
            Function::Neighbour { value, at: step, default } => {
                match at
                    .checked_add_signed(distance(*step, row)? as isize)
                    .filter(|other| partition.contains(other))
                {
                    Some(other) => cell(other, *value),
                    None => default.map_or(Value::Null, |default| row[default].clone()),
                }
            }
            Function::First(column, span) => frame(span)?.next().map_or(Value::Null, |at| cell(at, *column)),
            Function::Last(column, span) => {
                frame(span)?.next_back().map_or(Value::Null, |at| cell(at, *column))
            }
            Function::Accumulator(accumulator, column, span) => {
                self.accumulator(&Totals(*accumulator, *column), frame(span)?, partition.start)?
            }
        })
    }

    fn accumulator(&self, totals: &Totals, frame: Range<usize>, first: usize) -> Option<Value> {
        let value = self.rows.fold(frame.clone(), totals).value(totals.0)?;
        if matches!(totals.0, Accumulator::Sum | Accumulator::Total | Accumulator::Average)
            && frame.start > first
        {
            // SQLite adds each row and takes it out again. A real, an infinity or an overflow leaves a trace there.
            let all = self.rows.fold(first..frame.end, totals).value(totals.0)?;
            (value.is_null() || discriminant(&all) == discriminant(&value)).then_some(())?;
        }
        Some(value)
    }

    /// Where a frame starts and ends, within its partition.
    fn edges(&self, span: &Span, place: &Place<'_>) -> Option<[usize; 2]> {
        let Place { row, at, partition } = place;
        let around = |step: Step| match (span.by_rows, distance(step, row)?) {
            (true, distance) => Some([0, 1].map(|past| (at + past).saturating_add_signed(distance as isize))),
            (false, _) if step.length == Step::NONE.length => {
                Some(self.peers(row)).map(|peers| [peers.start, peers.end])
            }
            (false, distance) => {
                Some(self.peers(&self.moved(row, distance)?)).map(|peers| [peers.start, peers.end])
            }
        };
        let start = span.start.map_or(Some(partition.start), |step| Some(around(step)?[0]))?;
        let end = span.end.map_or(Some(partition.end), |step| Some(around(step)?[1]))?;
        Some([start, end].map(|edge| edge.clamp(partition.start, partition.end)))
    }

    /// The sort keys of `row`, with the one of a `RANGE` moved on by `distance`, where that takes no rounding.
    fn moved(&self, row: &[Value], distance: i64) -> Option<Vec<Value>> {
        let (mut keys, key) =
            (row[..self.windows.peers_len].to_vec(), &self.windows.order[self.windows.peers_len - 1]);
        let distance = if key.descending { -distance } else { distance };
        let is_exact = |number: f64| number.abs() < 2f64.powi(40) && (number * 1024.0).fract() == 0.0;
        keys[key.column] = match &row[key.column] {
            Value::Null => Value::Null,
            Value::Integer(number) => Value::Integer(number.checked_add(distance)?),
            Value::Real(number) if is_exact(*number) => Value::Real(number + distance as f64),
            _ => return None,
        };
        Some(keys)
    }
}

/// In rows or in a sort key's units, and negative backwards.
fn distance(step: Step, row: &[Value]) -> Option<i64> {
    let length = match step.length {
        Length::Fixed(length) => length,
        Length::Given(column) => {
            if let Value::Integer(length @ 0..0xffff_ffff) = row[column] {
                length
            } else {
                return None;
            }
        }
    };
    Some(if step.is_back { -length } else { length })
}

/// An accumulator of a column.
struct Totals(Accumulator, usize);

impl Fold for Totals {
    type Total = Running;

    fn key(&self) -> usize {
        let kind = match self.0 {
            Accumulator::Count | Accumulator::CountDistinct(_) => 0,
            Accumulator::Sum | Accumulator::Total | Accumulator::Average => 1,
            Accumulator::Min(collation) => 2 + collation as usize,
            Accumulator::Max(collation) => 5 + collation as usize,
        };
        8 * self.1 + kind
    }

    fn empty(&self) -> Running {
        Running::new(&self.0)
    }

    fn add(&self, total: &mut Running, next: &Row) {
        total.adjust(self.0, &next.values()[self.1], 1);
    }

    fn merge(&self, total: &mut Running, next: &Running) {
        total.merge(self.0, next);
    }
}

/// Counts the runs of rows that are equal in these keys.
struct PeerGroups<'a>(&'a [SortKey]);

#[derive(Clone)]
struct Runs {
    first: Row,
    last: Row,
    count: usize,
}

impl Fold for PeerGroups<'_> {
    type Total = Option<Runs>;

    fn key(&self) -> usize {
        self.0.len()
    }

    fn empty(&self) -> Option<Runs> {
        None
    }

    fn add(&self, total: &mut Option<Runs>, next: &Row) {
        self.merge(total, &Some(Runs { first: next.clone(), last: next.clone(), count: 1 }));
    }

    fn merge(&self, total: &mut Option<Runs>, next: &Option<Runs>) {
        let (Some(own), Some(next)) = (total.as_mut(), next) else {
            *total = total.take().or_else(|| next.clone());
            return;
        };
        own.count += next.count
            - usize::from(SortKey::compare(self.0, own.last.values(), next.first.values()).is_eq());
        own.last = next.last.clone();
    }
}
