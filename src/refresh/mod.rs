//! Refreshing one query on one connection, which may be the writer or a reader.
//!
//! A patch that fails or costs too much gives way to a full run, and a derived statement that
//! fails gives way to the user's own, which alone decides whether the query has an error.

mod groups;
mod rerun;
mod rows;
mod sheet;
mod tally;
mod unique;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Method, Plan};
use crate::sqlite::{Allowance, Session};
use crate::value::{Row, RowId, Value};

/// So few rows are always worth patching.
const FEW_ROWS: usize = 100;
/// What asking for one row and placing it costs, in SQLite's steps of a full run.
pub(crate) const STEPS_PER_ASK: u64 = 60;
/// Work below this is too small to be worth judging.
pub(crate) const FEW_STEPS: u64 = 20_000;

/// State of so many bytes is freed outside the locks.
pub(crate) const LARGE_STATE: usize = 256 << 10;

/// What a query has yet to take in.
#[derive(Debug, Default)]
pub(crate) enum Dirty {
    #[default]
    No,
    /// These anchor rows, some perhaps more than once.
    Rows(Vec<RowId>),
    All,
}

impl Dirty {
    pub(crate) fn add(&mut self, id: Option<&RowId>, cost: u64) {
        match (&mut *self, id) {
            (Self::No, Some(id)) => *self = Self::Rows(vec![id.clone()]),
            (Self::Rows(ids), Some(id)) if ids.last() == Some(id) => {}
            (Self::Rows(ids), Some(id))
                if ids.len() < FEW_ROWS || (ids.len() as u64) < cost / STEPS_PER_ASK =>
            {
                ids.push(id.clone())
            }
            _ => *self = Self::All,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ResultLimits {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

impl ResultLimits {
    pub(crate) fn check(self, rows: usize, bytes: usize) -> Result<()> {
        let (limit, unit) = match () {
            () if rows > self.rows => (self.rows, "rows"),
            () if bytes > self.bytes => (self.bytes, "bytes"),
            () => return Ok(()),
        };
        Err(Error::new(ErrorCode::ResultTooLarge, format!("the result has more than {limit} {unit}")))
    }

    /// A collector of rows that fails once there are too many.
    pub(crate) fn collect<T>(
        self,
        rows: &mut Vec<T>,
        make: impl Fn(Vec<Value>) -> T,
    ) -> impl FnMut(Vec<Value>) -> Result<()> {
        let mut bytes = 0;
        move |row| {
            bytes += row.iter().map(Value::size).sum::<usize>();
            rows.push(make(row));
            self.check(rows.len(), bytes)
        }
    }
}

pub(crate) struct Context<'a> {
    pub(crate) session: &'a Session,
    pub(crate) plan: &'a Plan,
    pub(crate) params: &'a [Value],
    pub(crate) limits: ResultLimits,
    /// The rows that subscribers hold. Without an `ORDER BY`, they keep their places.
    pub(crate) previous: Option<&'a Rows>,
}

impl Context<'_> {
    fn fetch(&self, sql: &str, more_params: &[Value]) -> Result<Vec<Vec<Value>>> {
        self.fetch_as(sql, more_params, |values| values)
    }

    /// For a whole result. Each row is made while its values are still in the CPU's cache.
    fn fetch_rows(&self, sql: &str, more_params: &[Value]) -> Result<Vec<Row>> {
        self.fetch_as(sql, more_params, |values| Row::new(&self.plan.header, values))
    }

    fn fetch_as<T>(
        &self,
        sql: &str,
        more_params: &[Value],
        make: impl Fn(Vec<Value>) -> T,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.session.each_row(
            sql,
            self.params.iter().chain(more_params),
            self.limits.collect(&mut rows, make),
        )?;
        Ok(rows)
    }

    /// The rows of one anchor row. A collation can make SQLite return those of a similar id.
    fn ask(&self, sql: &str, id: &RowId, id_of: impl Fn(&[Value]) -> RowId) -> Result<Vec<Vec<Value>>> {
        let mut rows = id.with_values(|values| self.fetch(sql, values))?;
        rows.retain(|row| id_of(row) == *id);
        Ok(rows)
    }
}

/// What is cheap enough to do while holding the writer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) steps: u64,
    pub(crate) time: Duration,
}

/// How long a refresh may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// It gives up past the [`Budget`], and at once if it did so the last time.
    Quick,
    Patient,
}

#[derive(Debug)]
pub(crate) struct Refreshed {
    pub(crate) result: Result<Rows>,
    pub(crate) patched: bool,
    pub(crate) time: Duration,
}

impl Refreshed {
    pub(crate) fn failed(error: Error) -> Self {
        Self { result: Err(error), patched: false, time: Duration::ZERO }
    }
}

#[derive(Debug, Default)]
enum State {
    #[default]
    None,
    Rows(Box<rows::State>),
    Groups(Box<groups::State>),
}

/// What one query keeps between commits.
#[derive(Debug, Default)]
pub(crate) struct Evaluator {
    state: State,
    unique: unique::Check,
    /// The steps of the last full run.
    pub(crate) cost: u64,
    slow_patch: bool,
    slow_run: bool,
}

impl Evaluator {
    /// Forgets the rows, which no longer match what was published.
    pub(crate) fn invalidate(&mut self) {
        self.drop_state();
        self.unique = Default::default();
    }

    fn drop_state(&mut self) {
        let (is_large, state) = (self.memory() > LARGE_STATE, std::mem::take(&mut self.state));
        if is_large {
            crate::defer::drop_when_free(state);
        }
    }

    /// The bytes that it holds besides the result, roughly.
    pub(crate) fn memory(&self) -> usize {
        match &self.state {
            State::None => 0,
            State::Rows(state) => state.memory(),
            State::Groups(state) => state.memory(),
        }
    }

    pub(crate) fn can_patch(&self) -> bool {
        !matches!(self.state, State::None)
    }

    /// Whether the last refresh of this kind did not fit the budget.
    pub(crate) fn is_slow(&self, dirty: &Dirty) -> bool {
        if matches!(dirty, Dirty::Rows(_)) && self.can_patch() { self.slow_patch } else { self.slow_run }
    }

    /// Returns `None` for work that is too slow for `pace`, and leaves that in `dirty`. A panic, as in an
    /// application's collation, fails the query and nothing else.
    pub(crate) fn refresh(
        &mut self,
        context: &Context<'_>,
        dirty: &mut Dirty,
        allowance: &Allowance,
        budget: Budget,
        pace: Pace,
    ) -> Option<Refreshed> {
        let refresh = || {
            context
                .session
                .meter
                .within(allowance, || self.patch_or_run(context, dirty, budget, pace == Pace::Quick))
        };
        catch_unwind(AssertUnwindSafe(refresh)).unwrap_or_else(|_| {
            (*self, *dirty) = Default::default();
            Some(Refreshed::failed(Error::new(ErrorCode::Internal, "the query panicked")))
        })
    }

    fn patch_or_run(
        &mut self,
        context: &Context<'_>,
        dirty: &mut Dirty,
        budget: Budget,
        inline: bool,
    ) -> Option<Refreshed> {
        let meter = &context.session.meter;
        let started = meter.clock.now();
        let allowed = Allowance {
            steps: inline.then_some(budget.steps),
            time: inline.then_some(budget.time),
            cancel: None,
        };
        // Once slow, it has to get well under the budget, or it would hold up the writer again and again.
        let is_slow = |was_slow: bool, steps: u64, time: Duration| {
            steps > budget.steps >> u32::from(was_slow) || time > budget.time / (1 + u32::from(was_slow))
        };
        if let (Dirty::Rows(ids), State::Rows(_) | State::Groups(_)) = (&mut *dirty, &self.state) {
            if inline && self.slow_patch {
                return None;
            }
            let worthwhile = FEW_STEPS.max(2 * self.cost).min(allowed.steps.unwrap_or(u64::MAX));
            let (ids, before) = (distinct(std::mem::take(ids)), meter.steps());
            let rows = meter.within(&Allowance { steps: Some(worthwhile), ..allowed.clone() }, || {
                context.session.with_values_up_to(context.limits.bytes, || self.patch(context, &ids))
            });
            let time = meter.clock.now() - started;
            self.slow_patch = is_slow(self.slow_patch, meter.steps() - before, time);
            if let Ok(rows) = rows {
                *dirty = Dirty::No;
                return Some(Refreshed { result: self.checked(context, rows), patched: true, time });
            }
        }
        *dirty = Dirty::All;
        if inline && self.slow_run {
            return None;
        }
        self.drop_state();
        let (before, run_started) = (meter.steps(), meter.clock.now());
        let rows = meter.within(&allowed, || {
            context.session.with_values_up_to(context.limits.bytes, || self.run(context))
        });
        self.cost = meter.steps() - before;
        self.slow_run = is_slow(self.slow_run, self.cost, meter.clock.now() - run_started);
        if inline && self.slow_run && rows.as_ref().is_err_and(|error| error.code() == ErrorCode::Timeout) {
            return None;
        }
        *dirty = Dirty::No;
        Some(Refreshed {
            result: rows.and_then(|rows| self.checked(context, rows)),
            patched: false,
            time: meter.clock.now() - started,
        })
    }

    fn patch(&mut self, context: &Context<'_>, ids: &[RowId]) -> Result<Rows> {
        match (&mut self.state, &context.plan.method) {
            (State::Rows(state), Method::Rows(plan)) => state.patch(context, plan, ids),
            (State::Groups(state), Method::Groups(plan)) => state.patch(context, plan, ids),
            _ => Err(Error::new(ErrorCode::Internal, "the plan has changed")),
        }
    }

    fn run(&mut self, context: &Context<'_>) -> Result<Rows> {
        let loaded = match &context.plan.method {
            _ if context.plan.reads_clock(context.params) => return rerun::run(context),
            Method::Rerun => return rerun::run(context),
            Method::Rows(plan) => {
                rows::State::load(context, plan).map(|(state, rows)| (State::Rows(Box::new(state)), rows))
            }
            Method::Groups(plan) => {
                groups::State::load(context, plan).map(|(state, rows)| (State::Groups(Box::new(state)), rows))
            }
        };
        match loaded {
            Ok((state, rows)) => {
                self.state = state;
                Ok(rows)
            }
            Err(error) if error.code() == ErrorCode::Timeout => Err(error),
            Err(_) => rerun::run(context),
        }
    }

    fn checked(&mut self, context: &Context<'_>, rows: Rows) -> Result<Rows> {
        let unique = if context.plan.unproven_key { self.unique.advance(&rows) } else { Ok(()) };
        unique
            .and_then(|()| context.limits.check(rows.len(), rows.size()))
            .inspect_err(|_| self.invalidate())?;
        Ok(rows)
    }
}

fn distinct(mut ids: Vec<RowId>) -> Vec<RowId> {
    if ids.len() > 1 {
        let mut seen = ahash::HashSet::default();
        ids.retain(|id| seen.insert(id.clone()));
    }
    ids
}
