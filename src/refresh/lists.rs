//! The values of a plan's lists, as routing has to know them for one query.
//!
//! A long list that follows a kept relation row by row only grows, so that a change costs the rows that have come. The
//! values of rows that have gone wake the query in vain, until the list is twice as long as it needs to be.

use std::sync::Arc;

use super::context::Request;
use super::kept_rows::KeptRows;
use crate::delta::Rows;
use crate::plan::{Basis, List};
use crate::value::Value;

/// Here and in the router.
const BYTES_FOR_VALUE: usize = 96;
/// So short a list is looked up anew.
const FEW_VALUES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Lists {
    /// See [`Focus::lists`](crate::route::Focus::lists).
    pub(super) values: Box<[Option<Vec<Value>>]>,
    news: News,
}

/// What the router has yet to hear of.
#[derive(Debug)]
pub(crate) enum News {
    All,
    /// Each list that has grown, and where its new values start.
    Grown(Vec<(usize, usize)>),
}

impl Default for News {
    fn default() -> Self {
        Self::Grown(Vec::new())
    }
}

impl Lists {
    pub(super) fn memory(&self) -> usize {
        self.values.iter().flatten().map(Vec::len).sum::<usize>() * BYTES_FOR_VALUE
    }

    pub(super) fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// Looks up the lists that `can_read` accepts. Any row passes the others.
    pub(super) fn load(&mut self, request: &Request<'_>, can_read: impl Fn(Basis) -> bool) {
        let lists = &request.plan.routing.lists;
        self.values =
            lists.iter().map(|list| can_read(list.basis).then(|| look_up(list, request))?).collect();
        self.news = if lists.is_empty() { News::default() } else { News::All };
    }

    /// Takes in a change of the kept relations, whose rows `now` are lent. A list that was too long stays so until the
    /// next full run.
    pub(super) fn follow(&mut self, request: &Request<'_>, before: &[Arc<KeptRows>], now: &[Arc<KeptRows>]) {
        let has_changed = |kept: usize| !before[kept].rows.is_clone_of(&now[kept].rows);
        for (index, (list, values)) in request.plan.routing.lists.iter().zip(&mut self.values).enumerate() {
            let Some(known) = values else { continue };
            let added = match list.basis {
                Basis::Kept if (0..now.len()).any(has_changed) => None,
                Basis::EachRow(kept) if has_changed(kept) => (FEW_VALUES..2 * now[kept].rows.len())
                    .contains(&known.len())
                    .then(|| look_up_new(list, request, kept, [&before[kept], &now[kept]]))
                    .flatten()
                    .filter(|new| known.len() + new.len() <= list.most),
                _ => continue,
            };
            match (added, &mut self.news) {
                (Some(new), News::Grown(grown)) => {
                    grown.extend((!new.is_empty()).then_some((index, known.len())));
                    known.extend(new);
                }
                (Some(new), News::All) => known.extend(new),
                (None, _) => {
                    let renewed = look_up(list, request);
                    if renewed != *values {
                        (*values, self.news) = (renewed, News::All);
                    }
                }
            }
        }
    }
}

fn look_up(list: &List, request: &Request<'_>) -> Option<Vec<Value>> {
    request.session.column_up_to(&list.sql, request.params, list.most)
}

/// The values of the rows that a kept relation has gained.
fn look_up_new(
    list: &List,
    request: &Request<'_>,
    kept: usize,
    [before, now]: [&Arc<KeptRows>; 2],
) -> Option<Vec<Value>> {
    let [_, new] = before.rows.unshared(&now.rows);
    let new = Rows::new(now.rows.header(), new.into_iter().map(|(_, row)| row.clone()));
    request.session.lend_instead(2 * kept, Arc::new(KeptRows::new(new)));
    let values = look_up(list, request);
    request.session.lend_instead(2 * kept, now.clone());
    values
}
