//! The strategies `rows` and `window`.
//!
//! Invariant: the list holds exactly the query's rows (before `LIMIT`) that sort at or before the
//! *edge*, and all of them if there is no edge. A patch replaces what some slices contribute.

use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;

use super::context::Request;
use super::kept::Needs;
use super::operator::{Operator, Shown};
use super::sorted::{Sorted, compare};
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::{Branch, RowsPlan, Slice, SortKey};
use crate::value::{Row, Value};

/// Rows kept beyond a window, so that not every row that leaves needs a refill.
const SPARE_ROWS: usize = 8;

#[derive(Debug)]
pub(super) struct State {
    plan: Arc<RowsPlan>,
    list: Sorted,
    by_slice: HashMap<Slice, SmallVec<[Row; 1]>>,
    edge: Option<Row>,
}

fn limit(rows: usize) -> Value {
    Value::Integer(i64::try_from(rows).unwrap_or(-1))
}

fn slice_of(plan: &RowsPlan, row: &Row) -> Slice {
    let values = row.all_values();
    let branch = if let Some(Value::Integer(number)) = plan.branch_column.map(|column| &values[column]) {
        *number
    } else {
        0
    };
    plan.branches[branch as usize].slice_of(values)
}

impl Operator for State {
    fn patch(&mut self, request: &Request<'_>, slices: &[Slice], needs: Needs) -> Result<Shown> {
        let plan = &*self.plan.clone();
        if needs.bounds {
            self.list.read_bounds(request, &plan.sorting)?;
        }
        let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
        for slice in slices {
            let mut now = request.ask(&plan.branches[usize::from(slice.branch)], slice)?;
            now.retain(|row| {
                self.edge.as_ref().is_none_or(|edge| compare(&plan.sorting, row, edge.all_values()).is_le())
            });
            let held = self.by_slice.get(slice).map_or(&[][..], SmallVec::as_slice);
            if now.len() != held.len()
                || !held.iter().zip(&now).all(|(held, now)| held.all_values().starts_with(now))
            {
                leaving.extend(self.by_slice.remove(slice).into_iter().flatten());
                arriving.append(&mut now);
            }
        }
        self.exchange(plan, &leaving, arriving);
        if let Some(edge) = self.edge.take_if(|_| self.list.len() < self.list.wanted()) {
            self.refill(request, plan, edge.all_values())?;
        }
        if plan.is_partial {
            self.trim(plan);
        }
        Ok(self.list.shown())
    }

    fn memory(&self) -> usize {
        self.list.hidden_memory() + self.by_slice.capacity() * size_of::<(Slice, SmallVec<[Row; 1]>)>()
    }

    fn edge(&self) -> Option<&Value> {
        Some(&self.edge.as_ref()?.all_values()[self.plan.sorting.order.first()?.column])
    }

    fn holds(&self, slice: &Slice) -> Option<bool> {
        Some(self.by_slice.contains_key(slice))
    }
}

impl State {
    pub(super) fn load(request: &Request<'_>, plan: &Arc<RowsPlan>) -> Result<(Self, Rows)> {
        let started = request.session.meter.steps();
        let (mut list, mut rows) = (Sorted::new(request, &plan.sorting)?, Vec::new());
        let most = if plan.is_partial { list.wanted().max(1) } else { usize::MAX };
        plan.branches.iter().try_for_each(|branch| {
            request.fetch_rows(&branch.load, &[limit(most)][..plan.is_partial.into()], &mut rows)
        })?;
        list.fill(request, &plan.sorting, rows, most);
        let mut by_slice = HashMap::<_, SmallVec<_>>::default();
        by_slice.reserve(list.len());
        list.rows().for_each(|row| by_slice.entry(slice_of(plan, row)).or_default().push(row.clone()));
        request.review(by_slice.keys(), request.session.meter.steps() - started)?;
        let (edge, rows) = (list.last().filter(|_| list.len() == most).cloned(), list.shown().rows);
        Ok((Self { plan: plan.clone(), list, by_slice, edge }, rows))
    }

    fn exchange(&mut self, plan: &RowsPlan, leaving: &[Row], arriving: Vec<Vec<Value>>) {
        for row in self.list.exchange(&plan.sorting, leaving, arriving) {
            self.by_slice.entry(slice_of(plan, &row)).or_default().push(row);
        }
    }

    /// Asks from the edge's first sort value on, which an index can seek to. The rows held that
    /// share that value come back too, and are dropped.
    fn refill(&mut self, request: &Request<'_>, plan: &RowsPlan, edge: &[Value]) -> Result<()> {
        let first = &plan.sorting.order[..1];
        let earlier = self.list.count_before(|row| SortKey::compare(first, row.all_values(), edge).is_lt());
        let (count, mut rows) = (self.list.wanted().saturating_add(SPARE_ROWS) - earlier, Vec::new());
        for branch in &plan.branches {
            rows.extend(fetch_from(request, branch, &edge[first[0].column], first[0].nulls_first, count)?);
        }
        rows.sort_by(|a, b| compare(&plan.sorting, a, b));
        rows.truncate(count);
        let has_more = rows.len() == count;
        rows.retain(|row| compare(&plan.sorting, row, edge).is_gt());
        if request.plan.delegate.is_some() {
            request.delegate(Vec::from_iter(rows.iter().map(|row| plan.branches[0].slice_of(row))).iter());
        }
        self.exchange(plan, &[], rows);
        self.edge = self.list.last().filter(|_| has_more).cloned();
        Ok(())
    }

    fn trim(&mut self, plan: &RowsPlan) {
        while self.list.len() > self.list.wanted().saturating_add(SPARE_ROWS)
            && let Some(row) = self.list.pop()
        {
            let slice = slice_of(plan, &row);
            if let Some(mut held) = self.by_slice.remove(&slice).filter(|held| held.len() > 1) {
                held.retain(|other| other.address() != row.address());
                self.by_slice.insert(slice, held);
            }
            self.edge = self.list.last().cloned();
        }
    }
}

/// A branch's first `count` rows, from a value of the first sort key on.
fn fetch_from(
    request: &Request<'_>,
    branch: &Branch,
    value: &Value,
    nulls_first: bool,
    count: usize,
) -> Result<Vec<Vec<Value>>> {
    let Some(refill) = &branch.refill else { return Ok(Vec::new()) };
    let mut rows = match value {
        Value::Null if nulls_first => request.fetch(&branch.load, &[limit(count)])?,
        Value::Null => Vec::new(),
        _ => request.fetch(&refill.from_value, &[limit(count), value.clone()])?,
    };
    if rows.len() < count && !nulls_first {
        rows.extend(request.fetch(&refill.nulls, &[limit(count - rows.len())])?);
    }
    Ok(rows)
}
