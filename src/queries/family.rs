//! One query's children and parents.

use std::sync::Arc;

use ahash::{HashMap, HashSet};

use crate::delta::Rows;
use crate::error::Result;
use crate::refresh::{Given, KeptRows, Place};
use crate::route::QueryId;

#[derive(Debug, Default)]
pub(super) struct Family {
    pub(super) children: HashMap<Place, QueryId>,
    /// What they have handed it.
    pub(super) given: Arc<Given>,
    /// Those that are behind.
    pub(super) awaited: HashSet<Place>,
    /// How many of its promoted slices were in use when that was last looked at.
    pub(super) slices_in_use: usize,
    pub(super) height: u32,

    pub(super) parents: HashSet<(QueryId, Place)>,
    /// Whether any of them awaits it.
    pub(super) is_awaited: bool,
    /// Its last outcome, while it has parents. That may not have been committed yet.
    pub(super) told: Option<Result<Arc<KeptRows>>>,
}

impl Family {
    /// Returns whether the outcome is news.
    pub(super) fn note(&mut self, outcome: &Result<Rows>) -> bool {
        let (told, is_same) = match (self.told.take(), outcome) {
            (Some(Ok(told)), Ok(rows)) if told.rows.is_clone_of(rows) => (Ok(told), true),
            (Some(Ok(told)), Ok(rows)) => (Ok(told.followed_by(rows).into()), told.has(rows)),
            (_, Ok(rows)) => (Ok(KeptRows::new(rows.clone()).into()), false),
            (told, Err(error)) => (Err(error.clone()), told.and_then(Result::err).as_ref() == Some(error)),
        };
        self.told = Some(told);
        !is_same
    }

    /// Takes a child's outcome, or else notes that the child is behind. Returns whether the child was.
    pub(super) fn receive(&mut self, place: &Place, outcome: Option<&Result<Arc<KeptRows>>>) -> bool {
        let Some(outcome) = outcome else { return !self.awaited.insert(place.clone()) };
        Arc::make_mut(&mut self.given).insert(place.clone(), outcome.clone());
        self.awaited.remove(place)
    }
}
