//! What a refresh is given, and running a plan's statements with it.

use std::cell::RefCell;
use std::sync::Arc;

use ahash::HashMap;

use super::kept_rows::KeptRows;
use crate::delta::Rows;
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Branch, Plan, Slice};
use crate::sqlite::Session;
use crate::value::{Row, Value};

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
        if branch.own_query.is_some() && self.session.meter.steps() - before >= self.costly_steps {
            self.costly.borrow_mut().push(slice.clone());
        }
        rows.retain(|row| branch.slice_of(row) == *slice);
        Ok(rows)
    }

    /// Finds the costly ones among the slices of a load that has taken `steps`, so that no write has to.
    pub(super) fn review<'s>(
        &self,
        slices: impl ExactSizeIterator<Item = &'s Slice>,
        steps: u64,
    ) -> Result<()> {
        if steps < (self.costly_steps / 2).saturating_mul(slices.len() as u64) {
            return Ok(());
        }
        // The steps may have gone into picking the slices, and then none is costly.
        let mut misses = 0;
        for slice in slices {
            let (branch, known) =
                (&self.plan.branches()[usize::from(slice.branch)], self.costly.borrow().len());
            if branch.own_query.is_some() && misses < 3 + known {
                let is_promoted =
                    self.given.is_some_and(|given| given.contains_key(&Place::Slice(slice.clone())));
                self.ask(branch, slice)?;
                misses += usize::from(self.costly.borrow().len() == known && !is_promoted);
            }
        }
        Ok(())
    }
}
