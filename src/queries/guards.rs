//! Guards as live queries. Each is shared by all its *parents*, and tells them when its rows change.
//!
//! A guard that is behind holds no parent up. It tells them of each commit that it hears of, and they run it themselves.

use super::state::Queries;
use crate::delta::Rows;
use crate::plan::{GuardKind, TemplateKey};
use crate::route::QueryId;
use crate::sqlite::Session;
use crate::value::Params;

impl Queries {
    /// Gives a query the guards of its present plan, in place of any that it had.
    pub(super) fn attach_guards(&mut self, id: QueryId, session: &Session) {
        self.detach_guards(id);
        let Some(plan) = self.plan(id).ok().filter(|plan| !plan.guards.is_empty()).cloned() else { return };
        let (mut guards, mut height) = (Vec::new(), 0);
        for guard in &plan.guards {
            let params = Params::Positional(
                guard.params.iter().map(|&param| self.params(id)[param].clone()).collect(),
            );
            let key = TemplateKey { text: guard.sql.clone(), filter: None, key: None };
            let found = (guard.kind != GuardKind::Clock)
                .then(|| self.find_or_add(session, key, &params).ok().filter(|&found| found != id));
            match found {
                Some(Some(found)) => {
                    let family = self.entries[found as usize].family.get_or_insert_default();
                    family.parents.insert(id);
                    height = height.max(family.height + 1);
                }
                Some(None) => _ = self.unguarded.insert(id),
                None => {}
            }
            guards.push(found.flatten());
        }
        let family = self.entries[id as usize].family.get_or_insert_default();
        (family.guards, family.height) = (guards, height);
    }

    pub(super) fn detach_guards(&mut self, id: QueryId) {
        let Some(family) = &mut self.entries[id as usize].family else { return };
        self.unguarded.remove(&id);
        for guard in std::mem::take(&mut family.guards).into_iter().flatten() {
            let parents = &mut self.entries[guard as usize].family.get_or_insert_default().parents;
            self.orphans.extend((parents.remove(&id) && parents.is_empty()).then_some(guard));
        }
    }

    pub(crate) fn is_guard(&self, id: QueryId) -> bool {
        self.entry(id).family.as_ref().is_some_and(|family| !family.parents.is_empty())
    }

    /// Whether some guard has yet to finish its first run. Its parent would only do the same work again.
    pub(crate) fn awaits_guard(&self, id: QueryId) -> bool {
        self.entry(id)
            .family
            .iter()
            .flat_map(|family| &family.guards)
            .flatten()
            .any(|&guard| self.result(guard).is_none())
    }

    /// The rows of each of a query's guards that is up to date.
    pub(super) fn guard_rows(&self, id: QueryId) -> Vec<Option<Rows>> {
        let rows = |guard: &Option<QueryId>| {
            let guard = guard.filter(|&guard| !self.is_dirty(guard) && !self.is_on_reader(guard))?;
            self.entry(guard).family.as_ref()?.told.clone()
        };
        self.entry(id).family.iter().flat_map(|family| &family.guards).map(rows).collect()
    }

    /// Tells a query's parents that it has these rows now, or that its rows are not known.
    pub(super) fn tell_parents(&mut self, id: QueryId, rows: Option<&Rows>) {
        let Some(mut family) = self.entries[id as usize].family.take() else { return };
        let is_same =
            family.told.as_ref().zip(rows).is_some_and(|(told, rows)| told.is_clone_of(rows) || told == rows);
        for &parent in family.parents.iter().filter(|_| !is_same) {
            self.entries[parent as usize].touch(parent, &mut self.marked);
        }
        family.told = rows.cloned();
        self.entries[id as usize].family = Some(family);
    }

    /// A new subscriber should not get a result from the last tick.
    pub(super) fn catch_up_with_clock(&mut self, id: QueryId) {
        if self.on_clock.contains(&id) {
            self.entries[id as usize].touch(id, &mut self.marked);
        }
        let guards = self.entry(id).family.as_ref().map(|family| family.guards.clone());
        guards.into_iter().flatten().flatten().for_each(|guard| self.catch_up_with_clock(guard));
    }
}
