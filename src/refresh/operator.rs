//! What the evaluator needs of an operator, whichever it is.

use std::sync::Arc;

use super::context::Request;
use super::kept::Needs;
use super::kept_rows::KeptRows;
use crate::delta::{Edits, Rows};
use crate::error::Result;
use crate::plan::Slice;
use crate::value::Value;

/// An operator's rows, and the edits that have led to them from its rows before.
pub(super) struct Shown {
    pub(super) rows: Rows,
    pub(super) edits: Edits,
}

impl From<Rows> for Shown {
    fn from(rows: Rows) -> Self {
        Self { rows, edits: Edits::default() }
    }
}

/// The state from which one query's rows can be patched.
pub(super) trait Operator: std::fmt::Debug + Send {
    /// Asks for these slices again, and returns all rows. After an error, the operator must be dropped.
    fn patch(&mut self, request: &Request<'_>, slices: &[Slice], needs: Needs) -> Result<Shown>;

    /// The bytes that it holds besides the result, roughly.
    fn memory(&self) -> usize;

    /// The first sort value of the last row of a full window.
    fn edge(&self) -> Option<&Value> {
        None
    }

    /// Whether it holds any row of a slice, if that is known.
    fn holds(&self, _: &Slice) -> Option<bool> {
        None
    }

    /// The rows that its statements read as the first kept relation, if they read its own.
    fn own_rows(&self) -> Option<&Arc<KeptRows>> {
        None
    }
}
