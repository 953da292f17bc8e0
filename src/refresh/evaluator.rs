//! One query's state between commits, and the choice between a patch and a full run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::context::Request;
use super::dirty::{Dirty, Slices, is_worth_patching, remove_repeats};
use super::kept::{self, Needs};
use super::kept_rows::KeptRows;
use super::lists::{Lists, News};
use super::operator::{Operator, Shown};
use super::{groups, recursion, rerun, rows, unique};
use crate::delta::{Edits, Rows};
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Basis, Method, Slice};
use crate::route::Focus;
use crate::sqlite::Allowance;
use crate::sqlite::clock::noticing_clock;
use crate::value::Value;

/// Work below this is too small to be worth judging.
pub(crate) const FEW_STEPS: u64 = 20_000;
/// State of so many bytes is freed outside the locks.
pub(crate) const LARGE_STATE: usize = 256 << 10;
/// State that was too large to hold is tried for again after so many reruns.
const RERUNS_BETWEEN_LOADS: u16 = 1000;

/// What is cheap enough to do while holding the writer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) steps: u64,
    pub(crate) time: Duration,
    /// Whether a patch that costs more than two full runs gives way to one.
    pub(crate) falls_back: bool,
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
    pub(crate) edits: Edits,
    pub(crate) patched: bool,
    /// Whether a statement has read the clock, so that the result may not last.
    pub(crate) read_clock: bool,
    pub(crate) time: Duration,
}

impl Refreshed {
    /// Adds the work of an earlier refresh, whose result never came to count.
    pub(crate) fn count_in(&mut self, earlier: &Self) {
        self.patched &= earlier.patched;
        self.time += earlier.time;
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self {
            result: Err(error),
            edits: Edits::default(),
            patched: false,
            read_clock: false,
            time: Duration::ZERO,
        }
    }
}

/// What one query keeps between commits.
#[derive(Debug, Default)]
pub(crate) struct Evaluator {
    /// Without one, the next refresh is a full run.
    operator: Option<Box<dyn Operator>>,
    /// The rows of the kept relations that the state was made with.
    kept: Box<[Arc<KeptRows>]>,
    unique: unique::Check,
    lists: Lists,
    reruns_until_load: u16,
    /// The steps of the last full run.
    pub(crate) cost: u64,
    /// Whether it has done without a child since then, as a run of the user's own statement does.
    pub(crate) has_left_out_children: bool,
    slow_patch: bool,
    slow_run: bool,
}

impl Evaluator {
    /// Has the next full run left to a reader, as if the last had been slow.
    pub(crate) fn expect_slow_run(&mut self) {
        self.slow_run = true;
    }

    /// Forgets the rows, which no longer match what was published.
    pub(crate) fn invalidate(&mut self) {
        self.drop_state();
        (self.unique, self.lists.values, self.kept) = Default::default();
    }

    fn drop_state(&mut self) {
        let (is_large, state) = (self.memory() > LARGE_STATE, self.operator.take());
        if is_large {
            crate::defer::drop_when_free(state);
        }
    }

    /// The bytes that it holds besides the result, roughly.
    pub(crate) fn memory(&self) -> usize {
        self.lists.memory() + self.operator.as_ref().map_or(0, |operator| operator.memory())
    }

    /// The first sort value of the last row of a full window.
    pub(crate) fn edge(&self) -> Option<&Value> {
        self.operator.as_ref()?.edge()
    }

    pub(crate) fn focus(&self) -> Focus<'_> {
        Focus { edge: self.edge(), lists: &self.lists.values, growth: None }
    }

    /// What the router has yet to hear of its lists.
    pub(crate) fn take_news(&mut self) -> News {
        self.lists.take_news()
    }

    /// Whether it holds any row of a slice, if that is known.
    pub(crate) fn holds(&self, slice: &Slice) -> Option<bool> {
        self.operator.as_ref()?.holds(slice)
    }

    pub(crate) fn can_patch(&self) -> bool {
        self.operator.is_some()
    }

    /// Whether the last refresh of this kind did not fit the budget.
    pub(crate) fn is_slow(&self, dirty: &Dirty) -> bool {
        if matches!(dirty, Dirty::Some(_)) && self.can_patch() { self.slow_patch } else { self.slow_run }
    }

    /// Returns `None` for work that is too slow for `pace`, and leaves that in `dirty`. A panic, as in an
    /// application's collation, fails the query and nothing else.
    pub(crate) fn refresh(
        &mut self,
        request: &Request<'_>,
        dirty: &mut Dirty,
        allowance: &Allowance,
        budget: Budget,
        pace: Pace,
    ) -> Option<Refreshed> {
        let refresh = || {
            request
                .session
                .meter
                .within(allowance, || self.patch_or_run(request, dirty, budget, pace == Pace::Quick))
        };
        let (outcome, read_clock) = noticing_clock(|| catch_unwind(AssertUnwindSafe(refresh)));
        self.has_left_out_children |= request.lacks_delegate.get();
        // Any row may be out of date in a moment, so no patch can build on these.
        if read_clock {
            self.drop_state();
        }
        let refreshed = outcome.unwrap_or_else(|_| {
            (*self, *dirty) = Default::default();
            Some(Refreshed::failed(Error::new(ErrorCode::Internal, "the query panicked")))
        });
        refreshed.map(|refreshed| Refreshed { read_clock, ..refreshed })
    }

    fn patch_or_run(
        &mut self,
        request: &Request<'_>,
        dirty: &mut Dirty,
        budget: Budget,
        inline: bool,
    ) -> Option<Refreshed> {
        let meter = &request.session.meter;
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
        if let (Dirty::Some(slices), true) = (&mut *dirty, self.can_patch()) {
            if inline && self.slow_patch {
                return None;
            }
            let worthwhile = budget.falls_back.then(|| FEW_STEPS.max(2 * self.cost));
            let steps = worthwhile.into_iter().chain(allowed.steps).min();
            let (slices, before) = (std::mem::take(slices), meter.steps());
            let rows = meter.within(&Allowance { steps, ..allowed.clone() }, || {
                request.session.with_values_up_to(request.limits.bytes, || self.patch(request, slices))
            });
            let time = meter.clock.now() - started;
            self.slow_patch = is_slow(self.slow_patch, meter.steps() - before, time);
            if let Ok(Some(Shown { rows, edits })) = rows {
                *dirty = Dirty::No;
                return Some(Refreshed {
                    result: self.checked(request, rows),
                    edits: if rerun::only_picks(request) { Edits::default() } else { edits },
                    patched: true,
                    read_clock: false,
                    time,
                });
            }
        }
        *dirty = Dirty::All;
        if inline && self.slow_run {
            return None;
        }
        self.drop_state();
        self.lists.load(request, |_| false);
        let (before, run_started) = (meter.steps(), meter.clock.now());
        let rows = meter.within(&allowed, || {
            request.session.with_values_up_to(request.limits.bytes, || self.run(request))
        });
        self.cost = meter.steps() - before;
        self.slow_run = is_slow(self.slow_run, self.cost, meter.clock.now() - run_started);
        if inline && self.slow_run && rows.as_ref().is_err_and(|error| error.code() == ErrorCode::Timeout) {
            return None;
        }
        *dirty = Dirty::No;
        Some(Refreshed {
            result: rows.and_then(|rows| self.checked(request, rows)),
            edits: Edits::default(),
            patched: false,
            read_clock: false,
            time: meter.clock.now() - started,
        })
    }

    /// Returns nothing where it takes a full run.
    fn patch(&mut self, request: &Request<'_>, mut slices: Slices) -> Result<Option<Shown>> {
        let (before, now) = (std::mem::take(&mut self.kept), kept::read(request, self.own_rows())?);
        let _loan = kept::lend(request, &now, &before)?;
        let needs = if now.is_empty() {
            Needs::default()
        } else {
            kept::reach(request, &before, &now, &mut slices, self.cost)?
        };
        remove_repeats(&mut slices);
        let is_worth_it = now.is_empty() || !needs.reload && is_worth_patching(slices.len(), self.cost);
        let rows = match &mut self.operator {
            Some(operator) if is_worth_it => operator.patch(request, &slices, needs)?,
            _ if request.plan.patches_by_load => self.load(request)?.into(),
            _ => return Ok(None),
        };
        self.hold(now);
        self.lists.follow(request, &before, &self.kept);
        Ok(Some(rows))
    }

    fn own_rows(&self) -> Option<&Arc<KeptRows>> {
        self.operator.as_ref()?.own_rows()
    }

    /// Notes the kept relations that its rows have been made with.
    fn hold(&mut self, mut kept: Box<[Arc<KeptRows>]>) {
        if let Some(rows) = self.own_rows() {
            kept[0] = rows.clone();
        }
        self.kept = kept;
    }

    fn run(&mut self, request: &Request<'_>) -> Result<Rows> {
        (self.reruns_until_load, self.has_left_out_children) =
            (self.reruns_until_load.saturating_sub(1), false);
        kept::check_children(request)?;
        if matches!(request.plan.method, Method::Rerun)
            || request.plan.reruns_by_clock(request.params)
            || self.reruns_until_load > 0
        {
            return self.rerun(request);
        }
        let loaded = kept::read(request, None).and_then(|now| {
            let _loan = kept::lend(request, &now, &now)?;
            let rows = self.load(request)?;
            self.lists.load(request, |_| true);
            self.hold(now);
            Ok(rows)
        });
        loaded.or_else(|error| match error.code() {
            ErrorCode::Timeout | ErrorCode::GlobalLimit => Err(error),
            ErrorCode::ResultTooLarge => {
                self.rerun(request).inspect(|_| self.reruns_until_load = RERUNS_BETWEEN_LOADS)
            }
            _ => self.rerun(request),
        })
    }

    /// Runs the user's own statement, which reads no kept relation.
    fn rerun(&mut self, request: &Request<'_>) -> Result<Rows> {
        self.has_left_out_children = request.plan.children().chain(&request.plan.delegate).next().is_some();
        let rows = rerun::run(request)?;
        self.lists.load(request, |basis| matches!(basis, Basis::Nothing | Basis::Tables));
        Ok(rows)
    }

    fn load(&mut self, request: &Request<'_>) -> Result<Rows> {
        fn boxed((operator, rows): (impl Operator + 'static, Rows)) -> (Option<Box<dyn Operator>>, Rows) {
            (Some(Box::new(operator)), rows)
        }
        let rows;
        (self.operator, rows) = match &request.plan.method {
            Method::Rerun => (None, rerun::run(request)?),
            Method::Rows(plan) => boxed(rows::State::load(request, plan)?),
            Method::Groups(plan) => boxed(groups::State::load(request, plan)?),
            Method::Recursion(plan) => boxed(recursion::State::load(request, plan)?),
        };
        Ok(rows)
    }

    fn checked(&mut self, request: &Request<'_>, rows: Rows) -> Result<Rows> {
        let rows = rerun::placed(rows, request);
        let unique = if request.plan.unproven_key { self.unique.advance(&rows) } else { Ok(()) };
        unique
            .and_then(|()| request.limits.check(rows.len(), rows.size()))
            .inspect_err(|_| self.invalidate())?;
        Ok(rows)
    }
}
