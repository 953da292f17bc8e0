//! Queries that read other queries' rows. A *child* is a kept relation or a promoted slice, and all its *parents* share it.
//!
//! A parent reads its children's rows, and never runs their SQL. So each choice that SQL leaves open is made once, and
//! the child that has made it says when it changes. A parent whose child is behind is behind too.
//!
//! Invariant: no query is among its own descendants, and each is higher than its children.

use std::sync::Arc;

use super::family::Family;
use super::state::{Queries, QueryEntry};
use crate::delta::Rows;
use crate::error::{Error, Result};
use crate::plan::{Child, Origin};
use crate::refresh::{KeptRows, Place};
use crate::route::QueryId;
use crate::sqlite::Session;
use crate::value::Value;

impl QueryEntry {
    fn family_mut(&mut self) -> &mut Family {
        self.family.get_or_insert_default()
    }
}

impl Queries {
    /// Gives a query the children of its present plan, in place of any that it had.
    pub(super) fn attach_children(&mut self, id: QueryId, session: &Session) {
        self.detach_children(id);
        let Some(plan) = self.plan(id).ok().filter(|plan| !plan.kept.is_empty()).cloned() else { return };
        for (index, kept) in plan.kept.iter().enumerate() {
            if let Origin::Query(child) = &kept.origin {
                let own = kept.params.iter().map(|&param| &self.params(id)[param]);
                self.adopt(
                    id,
                    Place::Kept(index),
                    child,
                    own.chain(&child.lifted).cloned().collect(),
                    session,
                );
            }
        }
    }

    /// Finds or makes the query whose rows `parent` reads in one place. One plan has no circle. Should the plans of two
    /// templates close one, the child is left out, and `parent` fails.
    pub(super) fn adopt(
        &mut self,
        parent: QueryId,
        place: Place,
        child: &Child,
        params: Arc<[Value]>,
        session: &Session,
    ) {
        let template = self.find_or_add_template(&child.template, &child.plan, session);
        let id = self.instance(template, params, session);
        if self.descends_from(parent, id) {
            return self.orphans.push(id);
        }
        // A query that has had only subscribers has told nobody of its rows.
        if !self.is_child(id) {
            self.entries[id as usize].touch(id, &mut self.marked);
        }
        let is_behind = self.is_behind(id);
        let own = self.entries[id as usize].family_mut();
        own.parents.insert((parent, place.clone()));
        own.is_awaited |= is_behind;
        let (told, height) = (own.told.clone().filter(|_| !is_behind), own.height);
        let family = self.entries[parent as usize].family_mut();
        family.receive(&place, told.as_ref());
        family.children.insert(place, id);
        self.raise(parent, height + 1);
    }

    fn descends_from(&self, id: QueryId, ancestor: QueryId) -> bool {
        id == ancestor
            || self.entry(id).height() < self.entry(ancestor).height()
                && self.parents(id).any(|(parent, _)| self.descends_from(*parent, ancestor))
    }

    fn raise(&mut self, id: QueryId, height: u32) {
        let family = self.entries[id as usize].family_mut();
        if family.height < height {
            family.height = height;
            let parents: Vec<QueryId> = family.parents.iter().map(|(parent, _)| *parent).collect();
            parents.into_iter().for_each(|parent| self.raise(parent, height + 1));
        }
    }

    pub(super) fn detach_children(&mut self, id: QueryId) {
        let family = self.entry(id).family.iter();
        let places: Vec<Place> = family.flat_map(|family| family.children.keys().cloned()).collect();
        places.into_iter().for_each(|place| self.disown(id, place));
    }

    pub(super) fn disown(&mut self, parent: QueryId, place: Place) {
        let family = self.entries[parent as usize].family_mut();
        let Some(id) = family.children.remove(&place) else { return };
        Arc::make_mut(&mut family.given).remove(&place);
        family.awaited.remove(&place);
        let own = self.entries[id as usize].family_mut();
        if own.parents.remove(&(parent, place)) && own.parents.is_empty() {
            own.told = None;
            self.orphans.push(id);
        }
    }

    pub(crate) fn parents(&self, id: QueryId) -> impl Iterator<Item = &(QueryId, Place)> {
        self.entry(id).family.iter().flat_map(|family| &family.parents)
    }

    /// Whether any other query reads its rows.
    pub(crate) fn is_child(&self, id: QueryId) -> bool {
        self.parents(id).next().is_some()
    }

    /// The children that have to be refreshed before the query can be.
    pub(crate) fn awaited_children(&self, id: QueryId) -> impl Iterator<Item = (&Place, QueryId)> {
        let family = self.entry(id).family.iter();
        family.flat_map(|family| family.awaited.iter().map(|place| (place, family.children[place])))
    }

    fn kept_children(&self, id: QueryId) -> impl Iterator<Item = QueryId> {
        let (family, kept) = (self.entry(id).family.iter(), self.plan(id).map_or(0, |plan| plan.kept.len()));
        family
            .flat_map(move |family| (0..kept).filter_map(|at| family.children.get(&Place::Kept(at)).copied()))
    }

    /// Whether neither it nor any query above it has had a result.
    pub(crate) fn is_new(&self, id: QueryId) -> bool {
        self.result(id).is_none() && self.parents(id).all(|(parent, _)| self.is_new(*parent))
    }

    /// The error of a kept relation that the memory limit has refused.
    pub(super) fn refusal_below(&self, id: QueryId) -> Option<Error> {
        let refused = self.kept_children(id).find(|&child| self.entry(child).is_refused)?;
        self.result(refused)?.clone().err()
    }

    /// What a child hands to parents that see the version of its last refresh.
    pub(crate) fn told(&self, id: QueryId) -> Option<Result<Arc<KeptRows>>> {
        self.entry(id).family.as_ref()?.told.clone()
    }

    /// Hands a query's parents its latest outcome, or else has them wait, if it is behind.
    pub(super) fn tell_parents(&mut self, id: QueryId, outcome: Option<&Result<Rows>>) {
        let is_behind = self.is_behind(id);
        let Some(mut family) = self.entries[id as usize].family.take_if(|family| !family.parents.is_empty())
        else {
            return;
        };
        let has_changed = outcome.is_some_and(|outcome| family.note(outcome));
        if std::mem::replace(&mut family.is_awaited, is_behind) || is_behind || has_changed {
            for (parent, place) in &family.parents {
                let entry = &mut self.entries[*parent as usize];
                let has_waited =
                    entry.family_mut().receive(place, family.told.as_ref().filter(|_| !is_behind));
                // A parent that waits on a reader gets these very rows there.
                let is_news = if has_waited { entry.job.is_none() } else { has_changed };
                match place {
                    _ if !is_behind && !is_news => {}
                    Place::Kept(_) => entry.touch(*parent, &mut self.marked),
                    Place::Slice(slice) => entry.mark(*parent, Some(slice), &mut self.marked),
                }
            }
        }
        self.entries[id as usize].family = Some(family);
    }

    /// Marks what a subscriber that is new, or that resumes, must not get: a result from the last tick or from before a
    /// pause, or a refusal that may no longer hold.
    pub(crate) fn renew(&mut self, id: QueryId) {
        if self.entry(id).is_refused {
            self.retry(id);
        } else if self.on_clock.contains(&id) || self.is_dirty(id) {
            self.entries[id as usize].touch(id, &mut self.marked);
        }
        let slices = self.awaited_children(id).filter(|(place, _)| matches!(place, Place::Slice(_)));
        let children: Vec<QueryId> = self.kept_children(id).chain(slices.map(|(_, child)| child)).collect();
        for child in children {
            self.renew(child);
        }
    }
}
