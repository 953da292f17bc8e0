//! Rows in the order of a [`Sorting`], cut into those before the `OFFSET`, those shown, and those
//! after the `LIMIT`. A row's values are enough to find it, or one of its twins.

use std::cmp::Ordering;
use std::sync::Arc;

use super::context::Request;
use super::operator::Shown;
use super::rerun;
use crate::delta::{Edits, Rows, pair_up};
use crate::error::{Error, Result};
use crate::plan::{Operand, SortKey, Sorting};
use crate::value::{Header, Row, Value};

const SHOWN: usize = 1;

#[derive(Debug)]
pub(super) struct Sorted {
    parts: [Rows; 3],
    /// How many rows belong in the first two parts.
    quotas: [usize; 2],
    /// In a sorting by arrival, each row ends with a number from this count.
    arrivals: i64,
    /// Those to the shown part, since it was last shown.
    edits: Edits,
}

impl Sorted {
    /// An empty list. It fails for a bound that SQLite would have to convert.
    pub(super) fn new(request: &Request<'_>, sorting: &Sorting) -> Result<Self> {
        let mut list = Self {
            parts: std::array::from_fn(|_| Rows::new(&request.plan.header, [])),
            quotas: [0; 2],
            arrivals: 0,
            edits: Edits::default(),
        };
        list.read_bounds(request, sorting).map(|()| list)
    }

    /// Rows move across the cuts only when they are next [shown](Self::shown).
    pub(super) fn read_bounds(&mut self, request: &Request<'_>, sorting: &Sorting) -> Result<()> {
        let bound = |operand: &Option<Operand>, otherwise| {
            let Some(operand) = operand else { return Ok(otherwise) };
            match *operand.value(request.params, request.session)? {
                Value::Integer(number) => Ok(usize::try_from(number).unwrap_or(otherwise)),
                // SQLite takes a whole real too, and some drivers bind every number as one.
                Value::Real(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                    Ok(usize::try_from(number as i64).unwrap_or(otherwise))
                }
                _ => Err(Error::bad_request("LIMIT and OFFSET must be integers")),
            }
        };
        self.quotas = [bound(&sorting.offset, 0)?, bound(&sorting.limit, usize::MAX)?];
        Ok(())
    }

    /// It keeps the first `most` rows.
    pub(super) fn fill(&mut self, request: &Request<'_>, sorting: &Sorting, mut rows: Vec<Row>, most: usize) {
        let header = &request.plan.header;
        rows.sort_by(|a, b| SortKey::compare(&sorting.order, a.all_values(), b.all_values()));
        rows.truncate(most);
        if sorting.by_arrival {
            rerun::keep_places(&mut rows, request);
            for row in &mut rows {
                *row = Row::new(header, [row.all_values(), &[self.next_arrival()]].concat());
            }
        }
        let mut rows = rows.into_iter();
        self.parts = [self.quotas[0], self.quotas[1], usize::MAX]
            .map(|quota| Rows::new(header, rows.by_ref().take(quota)));
    }

    /// How many rows it takes to fill the shown part.
    pub(super) fn wanted(&self) -> usize {
        self.quotas[0].saturating_add(self.quotas[1])
    }

    pub(super) fn len(&self) -> usize {
        self.parts.iter().map(Rows::len).sum()
    }

    /// The bytes of the rows that are not shown.
    pub(super) fn hidden_memory(&self) -> usize {
        self.parts[0].memory() + self.parts[2].memory()
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.parts.iter().flatten()
    }

    pub(super) fn last(&self) -> Option<&Row> {
        self.parts.iter().rev().find_map(Rows::last)
    }

    pub(super) fn pop(&mut self) -> Option<Row> {
        let part = self.parts.iter().rposition(|rows| !rows.is_empty())?;
        self.remove(part, self.parts[part].len() - 1)
    }

    fn insert(&mut self, part: usize, at: usize, row: Row) {
        if part == SHOWN {
            self.edits.note_insert(at);
        }
        self.parts[part].insert(at, row);
    }

    fn remove(&mut self, part: usize, at: usize) -> Option<Row> {
        let row = self.parts[part].remove(at)?;
        if part == SHOWN {
            self.edits.note_removal(at);
        }
        Some(row)
    }

    pub(super) fn count_before(&self, is_before: impl Fn(&Row) -> bool) -> usize {
        self.parts.iter().map(|part| part.partition_point(&is_before)).sum()
    }

    /// Takes `leaving` out and puts `arriving` in. Returns the latter as rows, in the order given.
    pub(super) fn exchange(
        &mut self,
        sorting: &Sorting,
        leaving: &[Row],
        mut arriving: Vec<Vec<Value>>,
    ) -> Vec<Row> {
        if let ([row], [values]) = (leaving, arriving.as_mut_slice())
            && let Some(new) = self.replace_in_place(sorting, row, values)
        {
            return vec![new];
        }
        for row in leaving {
            let (first_part, first) = self.locate(sorting, row.all_values());
            let places = (first_part..3).flat_map(|part| {
                let start = if part == first_part { first } else { 0 };
                (start..)
                    .zip(self.parts[part].iter_from(start))
                    .map(move |(at, twin)| (part, at, twin.address()))
            });
            let found = { places }.find(|(.., address)| *address == row.address());
            debug_assert!(found.is_some());
            if let Some((part, at, _)) = found {
                self.remove(part, at);
            }
        }
        let header = self.parts[SHOWN].header().clone();
        if sorting.by_arrival {
            self.inherit_places(&header, leaving, &mut arriving);
        }
        let insert = |values: Vec<Value>| {
            let (part, at) = self.locate(sorting, &values);
            let row = Row::new(&header, values);
            self.insert(part, at, row.clone());
            row
        };
        arriving.into_iter().map(insert).collect()
    }

    /// Most updates leave a row where it is, and then one search finds both places.
    fn replace_in_place(&mut self, sorting: &Sorting, row: &Row, values: &mut Vec<Value>) -> Option<Row> {
        (!sorting.by_arrival && compare(sorting, row.all_values(), values).is_eq()).then_some(())?;
        let (part, at) = self.locate(sorting, values);
        let rows = &self.parts[part];
        rows.get(at).filter(|found| found.address() == row.address())?;
        let new = Row::new(rows.header(), std::mem::take(values));
        self.remove(part, at);
        self.insert(part, at, new.clone());
        Some(new)
    }

    /// A row takes the place of an equal one that leaves, or else of any that does.
    fn inherit_places(&mut self, header: &Arc<Header>, leaving: &[Row], arriving: &mut [Vec<Value>]) {
        let shown: Vec<&[Value]> = arriving.iter().map(|row| &row[..header.columns.len()]).collect();
        let partners =
            pair_up(&leaving.iter().map(Row::values).collect::<Vec<_>>(), &shown, header.key.as_deref());
        let mut places: Vec<Option<&Value>> = leaving.iter().map(|row| row.all_values().last()).collect();
        let inherited: Vec<_> = partners.into_iter().map(|partner| places[partner?].take()).collect();
        let mut vacancies = places.into_iter().flatten().filter(|_| header.key.is_none());
        for (row, place) in arriving.iter_mut().zip(inherited) {
            row.push(place.or_else(|| vacancies.next()).cloned().unwrap_or_else(|| self.next_arrival()));
        }
    }

    fn next_arrival(&mut self) -> Value {
        self.arrivals += 1;
        Value::Integer(self.arrivals)
    }

    fn locate(&self, sorting: &Sorting, values: &[Value]) -> (usize, usize) {
        let is_before = |row: &Row| compare(sorting, row.all_values(), values).is_lt();
        let mut places =
            self.parts.iter().enumerate().map(|(part, rows)| (part, rows.partition_point(is_before)));
        let last = if self.parts[2].is_empty() { SHOWN } else { 2 };
        places.find(|&(part, at)| at < self.parts[part].len()).unwrap_or((last, self.parts[last].len()))
    }

    /// Moves rows across the two cuts until each part has its quota, and returns the shown part.
    pub(super) fn shown(&mut self) -> Shown {
        for part in 0..2 {
            while self.parts[part].len() > self.quotas[part]
                && let Some(row) = self.remove(part, self.parts[part].len() - 1)
            {
                self.insert(part + 1, 0, row);
            }
            while self.parts[part].len() < self.quotas[part]
                && let Some(row) = (part + 1..3).find_map(|later| self.remove(later, 0))
            {
                self.insert(part, self.parts[part].len(), row);
            }
        }
        let rows = self.parts[SHOWN].clone();
        Shown { edits: std::mem::replace(&mut self.edits, Edits::to(&rows)), rows }
    }
}

pub(super) fn compare(sorting: &Sorting, a: &[Value], b: &[Value]) -> Ordering {
    match (a.last(), b.last()) {
        (Some(Value::Integer(a)), Some(Value::Integer(b))) if sorting.by_arrival => a.cmp(b),
        _ => SortKey::compare(&sorting.order, a, b),
    }
}
