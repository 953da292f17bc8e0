//! Matching the values that a caller gives with the parameters of one or more statements.

use ahash::HashMap;
use rusqlite::Statement;
use smallvec::{SmallVec, smallvec};

use super::{Params, Value};
use crate::error::{Error, ErrorCode, Result};

/// So few names are searched more cheaply than they are hashed.
const FEW_NAMES: usize = 16;

pub(crate) struct Binder<'a> {
    params: &'a Params,
    pairs: &'a [(String, Value)],
    /// Where each name is among the pairs, if those are many.
    by_name: Option<HashMap<&'a str, usize>>,
    is_used: SmallVec<[bool; FEW_NAMES]>,
}

fn mismatch(message: impl AsRef<str>) -> Error {
    Error::new(ErrorCode::Params, message)
}

impl<'a> Binder<'a> {
    pub(crate) fn new(params: &'a Params) -> Self {
        let pairs = if let Params::Named(pairs) = params { &pairs[..] } else { &[] };
        let by_name = (pairs.len() > FEW_NAMES)
            .then(|| pairs.iter().enumerate().map(|(at, (name, _))| (name.as_str(), at)).collect());
        Self { params, pairs, by_name, is_used: smallvec![false; pairs.len()] }
    }

    /// Names that the statement lacks are passed over.
    pub(crate) fn bind(&mut self, statement: &mut Statement<'_>) -> Result<()> {
        let count = statement.parameter_count();
        self.check_count(count)?;
        for index in 0..count {
            let is_named = matches!(self.params, Params::Named(_));
            let value =
                self.value(index, if is_named { statement.parameter_name(index + 1) } else { None })?;
            statement.raw_bind_parameter(index + 1, value.as_param())?;
        }
        Ok(())
    }

    pub(super) fn check_count(&self, wanted: usize) -> Result<()> {
        match self.params {
            Params::Positional(values) if values.len() != wanted => {
                let plural = if wanted == 1 { "" } else { "s" };
                Err(mismatch(format!(
                    "the statement takes {wanted} parameter{plural}, and got {}",
                    values.len()
                )))
            }
            _ => Ok(()),
        }
    }

    /// The value for the parameter at `index`, whose name has its prefix. The count must have been checked.
    pub(super) fn value(&mut self, index: usize, name: Option<&str>) -> Result<&'a Value> {
        if let Params::Positional(values) = self.params {
            return Ok(&values[index]);
        }
        let name = name.ok_or_else(|| mismatch("a ? parameter cannot be bound by name"))?;
        let found = [self.find(name), self.find(&name[1..])];
        for at in found.into_iter().flatten() {
            self.is_used[at] = true;
        }
        let at = found[0].or(found[1]).ok_or_else(|| mismatch(format!("no value for {name}")))?;
        Ok(&self.pairs[at].1)
    }

    /// Of two pairs with one name, the later counts.
    fn find(&self, name: &str) -> Option<usize> {
        match &self.by_name {
            Some(by_name) => by_name.get(name).copied(),
            None => self.pairs.iter().rposition(|(own, _)| own == name),
        }
    }

    /// Refuses names that no statement has had: they are most likely typing mistakes.
    pub(crate) fn check_all_used(&self) -> Result<()> {
        let is_unused = |name: &&String| self.find(name).is_some_and(|at| !self.is_used[at]);
        match self.pairs.iter().map(|(name, _)| name).find(is_unused) {
            Some(name) => Err(mismatch(format!("the statement has no parameter named {name}"))),
            None => Ok(()),
        }
    }
}
