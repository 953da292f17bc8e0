//! The strategies `rows` and `window`.
//!
//! Invariant: the sheet holds exactly the query's rows (before `LIMIT`) that sort at or before the
//! *edge*, and all of them if there is no edge. A patch replaces what some anchor rows contribute.

use ahash::HashMap;
use smallvec::SmallVec;

use super::Context;
use super::sheet::{Sheet, compare, compare_by};
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::RowsPlan;
use crate::value::{Row, RowId, Value};

/// Rows kept beyond a window, so that not every row that leaves needs a refill.
const SPARE_ROWS: usize = 8;

#[derive(Debug)]
pub(super) struct State {
    sheet: Sheet,
    by_anchor: HashMap<RowId, SmallVec<[Row; 1]>>,
    edge: Option<Row>,
}

fn limit(rows: usize) -> Value {
    Value::Integer(i64::try_from(rows).unwrap_or(-1))
}

impl State {
    pub(super) fn load(context: &Context<'_>, plan: &RowsPlan) -> Result<(Self, Rows)> {
        let mut sheet = Sheet::new(context, &plan.layout)?;
        let wanted = sheet.wanted().max(1);
        sheet.fill(context, &plan.layout, context.fetch_rows(&plan.load, &[limit(wanted)])?);
        let mut by_anchor = HashMap::<_, SmallVec<_>>::default();
        by_anchor.reserve(sheet.len());
        sheet.rows().for_each(|row| {
            by_anchor.entry(RowId::of(row.all_values(), &plan.id)).or_default().push(row.clone())
        });
        let (edge, rows) = (sheet.last().filter(|_| sheet.len() == wanted).cloned(), sheet.shown());
        Ok((Self { sheet, by_anchor, edge }, rows))
    }

    pub(super) fn patch(&mut self, context: &Context<'_>, plan: &RowsPlan, ids: &[RowId]) -> Result<Rows> {
        let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
        for id in ids {
            let mut now = context.ask(&plan.ask, id, |row| RowId::of(row, &plan.id))?;
            now.retain(|row| {
                self.edge.as_ref().is_none_or(|edge| compare(&plan.layout, row, edge.all_values()).is_le())
            });
            let held = self.by_anchor.get(id).map_or(&[][..], SmallVec::as_slice);
            if now.len() != held.len()
                || !held.iter().zip(&now).all(|(held, now)| held.all_values().starts_with(now))
            {
                leaving.extend(self.by_anchor.remove(id).into_iter().flatten());
                arriving.append(&mut now);
            }
        }
        self.exchange(plan, &leaving, arriving);
        if let Some(edge) = self.edge.take_if(|_| self.sheet.len() < self.sheet.wanted()) {
            self.refill(context, plan, &edge)?;
        }
        self.trim(plan);
        Ok(self.sheet.shown())
    }

    pub(super) fn memory(&self) -> usize {
        self.sheet.hidden_memory() + self.by_anchor.capacity() * size_of::<(RowId, SmallVec<[Row; 1]>)>()
    }

    fn exchange(&mut self, plan: &RowsPlan, leaving: &[Row], arriving: Vec<Vec<Value>>) {
        for row in self.sheet.exchange(&plan.layout, leaving, arriving) {
            self.by_anchor.entry(RowId::of(row.all_values(), &plan.id)).or_default().push(row);
        }
    }

    /// Asks from the edge's first sort value on, which an index can seek to. The rows held that
    /// share that value come back too, and are dropped.
    fn refill(&mut self, context: &Context<'_>, plan: &RowsPlan, edge: &Row) -> Result<()> {
        let (Some(refill), edge) = (&plan.refill, edge.all_values()) else { return Ok(()) };
        let first = &plan.layout.order[..1];
        let earlier = self.sheet.count_before(|row| compare_by(first, row.all_values(), edge).is_lt());
        let count = self.sheet.wanted().saturating_add(SPARE_ROWS) - earlier;
        let (value, nulls_first) = (&edge[first[0].column], first[0].nulls_first);
        let mut rows = match value {
            Value::Null if nulls_first => context.fetch(&plan.load, &[limit(count)])?,
            Value::Null => Vec::new(),
            _ => context.fetch(&refill.from_value, &[limit(count), value.clone()])?,
        };
        if rows.len() < count && !nulls_first {
            rows.extend(context.fetch(&refill.nulls, &[limit(count - rows.len())])?);
        }
        let has_more = rows.len() == count;
        rows.retain(|row| compare(&plan.layout, row, edge).is_gt());
        self.exchange(plan, &[], rows);
        self.edge = self.sheet.last().filter(|_| has_more).cloned();
        Ok(())
    }

    fn trim(&mut self, plan: &RowsPlan) {
        while self.sheet.len() > self.sheet.wanted().saturating_add(SPARE_ROWS)
            && let Some(row) = self.sheet.pop()
        {
            let id = RowId::of(row.all_values(), &plan.id);
            if let Some(mut held) = self.by_anchor.remove(&id).filter(|held| held.len() > 1) {
                held.retain(|other| other.address() != row.address());
                self.by_anchor.insert(id, held);
            }
            self.edge = self.sheet.last().cloned();
        }
    }
}
