//! The parameters that a statement takes.

use super::binder::Binder;
use super::{Params, Value};
use crate::error::Result;

/// The parameters of a prepared statement, by number, with their names where they have one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slots(Vec<Option<Box<str>>>);

impl Slots {
    pub(crate) fn of(statement: &rusqlite::Statement<'_>) -> Self {
        Self(
            (1..=statement.parameter_count())
                .map(|slot| statement.parameter_name(slot).map(Into::into))
                .collect(),
        )
    }

    /// From each parameter's number and spelling. The first spelling of a number counts, as in SQLite.
    #[cfg(feature = "dispatch")]
    pub(crate) fn spelt<'a>(parameters: impl IntoIterator<Item = (usize, &'a str)>) -> Self {
        let mut names = Vec::new();
        for (number, text) in parameters {
            names.resize(names.len().max(number), None);
            if let Some(name @ None) = names.get_mut(number.wrapping_sub(1)).filter(|_| text != "?") {
                *name = Some(text.into());
            }
        }
        Self(names)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(Option::as_deref)
    }

    /// The names, with their prefixes.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(AsRef::as_ref)
    }

    /// One value for each slot, where this is the only statement.
    pub(crate) fn fill_exactly(&self, params: &Params) -> Result<Vec<Value>> {
        let mut binder = Binder::new(params);
        binder.check_count(self.len())?;
        let values = self.each().enumerate().map(|(index, name)| binder.value(index, name).cloned());
        let values = values.collect::<Result<_>>()?;
        binder.check_all_used().map(|()| values)
    }
}
