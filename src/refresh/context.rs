//! What a refresh is given, and running a plan's statements with it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use ahash::HashMap;

use super::kept_rows::KeptRows;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Branch, Plan, Slice};
use crate::sqlite::Session;
use crate::value::{Row, Value};

/// A query that delegates and loads more slices than this is rerun by each write.
const MAX_DELEGATED: usize = 10_000;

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

/// Where a query reads the rows of one of its children.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// As the kept relation with this index.
    Kept(usize),
    Slice(Slice),
}

/// The outcomes of a query's children.
pub(crate) type Given = HashMap<Place, Result<Arc<KeptRows>>>;

pub(crate) struct Request<'a> {
    pub(crate) session: &'a Session,
    pub(crate) plan: &'a Plan,
    pub(crate) params: &'a [Value],
    /// They are of the version that `session` sees.
    pub(crate) given: Option<&'a Given>,
    /// A slice that takes so many steps to ask for is added to `costly`.
    pub(crate) costly_steps: u64,
    pub(crate) costly: RefCell<Vec<Slice>>,
    /// Whether the plan delegates, and the query holds a slice for which no working child stands.
    pub(crate) lacks_delegate: Cell<bool>,
    pub(crate) limits: ResultLimits,
    /// The rows that subscribers hold. Without an `ORDER BY`, they keep their places.
    pub(crate) previous: Option<&'a Rows>,
}

impl Request<'_> {
    /// Runs one of the plan's statements, which takes `more` after the parameters that all of them do.
    pub(super) fn each_row(
        &self,
        sql: &str,
        more: &[Value],
        take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        self.session.each_row(sql, self.params.iter().chain(more), take)
    }

    pub(super) fn fetch(&self, sql: &str, more: &[Value]) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.each_row(sql, more, self.limits.collect(&mut rows, |values| values)).map(|()| rows)
    }

    /// For a whole result. Each row is made while its values are still in the CPU's cache.
    pub(super) fn fetch_rows(&self, sql: &str, more: &[Value], rows: &mut Vec<Row>) -> Result<()> {
        self.each_row(sql, more, self.limits.collect(rows, |values| Row::new(&self.plan.header, values)))
    }

    /// The rows of one slice. A collation can make SQLite return those of a similar key too.
    pub(super) fn ask(&self, branch: &Branch, slice: &Slice) -> Result<Vec<Vec<Value>>> {
        let sql =
            branch.ask.as_ref().ok_or_else(|| Error::new(ErrorCode::Internal, "the plan has changed"))?;
        let before = self.session.meter.steps();
        let mut rows = match self.given.and_then(|given| given.get(&Place::Slice(slice.clone()))) {
            Some(Ok(own)) => own.rows.iter().map(|row| row.values().to_vec()).collect(),
            _ => slice.key.with_values(|values| self.fetch(sql, values))?,
        };
        rows.retain(|row| branch.slice_of(row) == *slice);
        if self.plan.delegate.is_some() {
            self.delegate(rows.first().map(|_| slice).into_iter());
        } else if branch.own_query.is_some() && self.session.meter.steps() - before >= self.costly_steps {
            self.costly.borrow_mut().push(slice.clone());
        }
        Ok(rows)
    }

    /// Has slices promoted that the query has come to hold, if its plan delegates.
    pub(super) fn delegate<'s>(&self, slices: impl ExactSizeIterator<Item = &'s Slice>) {
        if slices.len() > MAX_DELEGATED {
            return self.lacks_delegate.set(self.plan.delegate.is_some());
        }
        for slice in slices.filter(|_| self.plan.delegate.is_some()) {
            match self.given.and_then(|given| given.get(&Place::Slice(slice.clone()))) {
                Some(Ok(_)) => {}
                Some(Err(_)) => self.lacks_delegate.set(true),
                None => self.costly.borrow_mut().push(slice.clone()),
            }
        }
    }

    /// Finds the costly ones among the slices of a load that has taken `steps`, so that no write has to.
    pub(super) fn review<'s>(
        &self,
        slices: impl ExactSizeIterator<Item = &'s Slice>,
        steps: u64,
    ) -> Result<()> {
        if self.plan.delegate.is_some() {
            self.delegate(slices);
            return Ok(());
        } else if steps < (self.costly_steps / 2).saturating_mul(slices.len() as u64) {
            return Ok(());
        }
        for slice in slices {
            let branch = &self.plan.branches()[usize::from(slice.branch)];
            branch.own_query.iter().try_for_each(|_| self.ask(branch, slice).map(drop))?;
        }
        Ok(())
    }
}
