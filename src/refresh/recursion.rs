//! A recursive CTE, as a tree in which each row hangs below the row that led to it.
//!
//! A patch asks again what some rows lead to. A row that is gone takes its subtree with it, and a new row is asked for
//! in the next round. A row has a higher serial number than the rows above it, and rows are taken in that order. So
//! nothing is derived from a row that is about to go, and a cycle that has been cut off leaves nothing behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;

use super::context::Request;
use super::kept::Needs;
use super::kept_rows::KeptRows;
use super::operator::{Operator, Shown};
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{RecursionPlan, Slice};
use crate::value::{Collation, Row, RowId, Value};

/// The seeds hang below this number, which no row has.
const ROOT: i64 = 0;
/// The slots in which statements read all of the recursion's rows, and those of one round.
const ALL_ROWS: usize = 0;
const ROUND: usize = 1;

#[derive(Debug)]
pub(super) struct State {
    plan: Arc<RecursionPlan>,
    /// By their serial numbers, which follow their columns.
    rows: Arc<KeptRows>,
    last_serial: i64,
    below: HashMap<i64, SmallVec<[i64; 2]>>,
    /// Under `UNION`, the row that has each set of canonical values.
    by_values: HashMap<Vec<Value>, i64>,
    /// Under `UNION`, the other rows that have led to a row's values. They are asked again when that row goes.
    also_from: HashMap<i64, BTreeSet<i64>>,
}

impl Operator for State {
    fn patch(&mut self, request: &Request<'_>, slices: &[Slice], _: Needs) -> Result<Shown> {
        let plan = &*self.plan.clone();
        let serial = |slice: &Slice| if let RowId::Integer(serial) = slice.key { serial } else { ROOT };
        self.derive(request, plan, slices.iter().map(serial).collect()).map(Shown::from)
    }

    fn memory(&self) -> usize {
        let copies = if self.by_values.is_empty() { 0 } else { self.rows.rows.memory() };
        copies
            + self.below.capacity() * size_of::<(i64, SmallVec<[i64; 2]>)>()
            + self.rows.rows.len() * size_of::<i64>()
    }

    fn own_rows(&self) -> Option<&Arc<KeptRows>> {
        Some(&self.rows)
    }
}

impl State {
    pub(super) fn load(request: &Request<'_>, plan: &Arc<RecursionPlan>) -> Result<(Self, Rows)> {
        let mut state = Self {
            plan: plan.clone(),
            rows: KeptRows::new(Rows::new(&request.plan.header, [])).into(),
            last_serial: ROOT,
            below: HashMap::default(),
            by_values: HashMap::default(),
            also_from: HashMap::default(),
        };
        state.derive(request, plan, BTreeSet::from([ROOT])).map(|rows| (state, rows))
    }

    /// Brings up to date what the rows with these numbers lead to.
    fn derive(
        &mut self,
        request: &Request<'_>,
        plan: &RecursionPlan,
        mut round: BTreeSet<i64>,
    ) -> Result<Rows> {
        let mut rows = self.rows.rows.clone();
        while !round.is_empty() {
            let mut found = next_rows(request, plan, &rows, &round)?;
            for parent in std::mem::take(&mut round) {
                let next = found.remove(&parent).unwrap_or_default();
                if (!next.is_empty() || self.below.contains_key(&parent))
                    && (parent == ROOT || get(&rows, parent).is_some())
                {
                    self.settle(plan, &mut rows, parent, next, &mut round)?;
                }
            }
            request.limits.check(rows.len(), rows.size())?;
        }
        self.rows = self.rows.followed_by(&rows).into();
        request.session.lend_instead(ALL_ROWS, self.rows.clone());
        Ok(rows)
    }

    /// Gives `parent` these next rows, and adds to `pending` the rows that have to be asked for because of that.
    fn settle(
        &mut self,
        plan: &RecursionPlan,
        rows: &mut Rows,
        parent: i64,
        next: Vec<Vec<Value>>,
        pending: &mut BTreeSet<i64>,
    ) -> Result<()> {
        let (mut children, mut new) = (SmallVec::new(), Vec::new());
        let mut held: HashMap<&[Value], SmallVec<[i64; 1]>> = HashMap::default();
        for serial in self.below.remove(&parent).into_iter().flatten() {
            if let Some(row) = get(rows, serial) {
                held.entry(row.values()).or_default().push(serial);
            }
        }
        for values in next {
            match held.get_mut(values.as_slice()).and_then(SmallVec::pop) {
                Some(serial) => children.push(serial),
                None => new.push(values),
            }
        }
        let mut gone: Vec<i64> = held.into_values().flatten().collect();
        while let Some(serial) = gone.pop() {
            let row = rows.remove(place(rows, serial));
            gone.extend(self.below.remove(&serial).into_iter().flatten());
            pending.extend(self.also_from.remove(&serial).into_iter().flatten());
            if let Some((collations, row)) = plan.distinct.as_ref().zip(row) {
                self.by_values.remove(&canonical(collations, row.values()));
            }
        }
        for mut values in new {
            check_unconverted(plan, &values)?;
            if let Some(collations) = &plan.distinct
                && self.is_repeat(collations, rows, parent, &values)?
            {
                continue;
            }
            self.last_serial += 1;
            values.push(Value::Integer(self.last_serial));
            rows.insert(rows.len(), Row::new(rows.header(), values));
            children.push(self.last_serial);
            pending.insert(self.last_serial);
        }
        self.below.extend((!children.is_empty()).then_some((parent, children)));
        Ok(())
    }

    /// Whether some row has these values already. If none has, the next row is noted as having them.
    fn is_repeat(
        &mut self,
        collations: &[Collation],
        rows: &Rows,
        parent: i64,
        values: &[Value],
    ) -> Result<bool> {
        let holder = *self.by_values.entry(canonical(collations, values)).or_insert(self.last_serial + 1);
        let Some(row) = get(rows, holder) else { return Ok(false) };
        self.also_from.entry(holder).or_default().insert(parent);
        // Of 1 and 1.0, SQLite keeps the one that it comes to first.
        let open = || Error::new(ErrorCode::Internal, "equal rows of a recursion are spelled differently");
        (row.values() == values).then_some(true).ok_or_else(open)
    }
}

fn check_unconverted(plan: &RecursionPlan, values: &[Value]) -> Result<()> {
    let is_converted = |&(column, is_real): &(usize, bool)| match values[column] {
        Value::Integer(_) => is_real,
        Value::Real(number) => !is_real && number.fract() == 0.0,
        _ => false,
    };
    let unknown = || Error::new(ErrorCode::Internal, "SQLite may convert a value of a recursion");
    if plan.converted.iter().any(is_converted) { Err(unknown()) } else { Ok(()) }
}

/// What each of the `parents` leads to now.
fn next_rows(
    request: &Request<'_>,
    plan: &RecursionPlan,
    rows: &Rows,
    parents: &BTreeSet<i64>,
) -> Result<BTreeMap<i64, Vec<Vec<Value>>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    if parents.contains(&ROOT) {
        found.insert(ROOT, request.fetch(&plan.seeds, &[])?);
    }
    let round = Rows::new(rows.header(), parents.iter().filter_map(|&serial| get(rows, serial)).cloned());
    let steps = if round.is_empty() { &[] } else { &plan.steps[..] };
    request.session.lend_instead(ROUND, Arc::new(KeptRows::new(round)));
    for step in steps {
        for mut row in request.fetch(step, &[])? {
            if let Some(Value::Integer(parent)) = row.pop() {
                found.entry(parent).or_default().push(row);
            }
        }
    }
    Ok(found)
}

fn serial_of(row: &Row) -> i64 {
    if let Some(Value::Integer(serial)) = row.all_values().last() { *serial } else { ROOT }
}

fn place(rows: &Rows, serial: i64) -> usize {
    rows.partition_point(|row| serial_of(row) < serial)
}

fn get(rows: &Rows, serial: i64) -> Option<&Row> {
    rows.get(place(rows, serial)).filter(|row| serial_of(row) == serial)
}

fn canonical(collations: &[Collation], values: &[Value]) -> Vec<Value> {
    collations.iter().zip(values).map(|(collation, value)| collation.canonical(value)).collect()
}
