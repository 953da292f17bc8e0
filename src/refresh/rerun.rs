//! The strategy `rerun`: run the user's own statement. It is the reference for all the others.

use super::context::Request;
use crate::delta::{Rows, pair_up};
use crate::error::Result;
use crate::plan::SortKey;
use crate::value::Row;

pub(super) fn run(request: &Request<'_>) -> Result<Rows> {
    let mut rows = Vec::new();
    let collect = request.limits.collect(&mut rows, |values| Row::new(&request.plan.header, values));
    request.session.each_row(&request.plan.sql, request.params, collect)?;
    match request.plan.sorting().filter(|sorting| !sorting.by_arrival && !sorting.only_picks) {
        _ if request.plan.ordered => {}
        // The order is that of the patches before and after it.
        Some(sorting) => {
            let shown =
                sorting.order.iter().take_while(|key| key.column < request.plan.header.columns.len()).count();
            rows.sort_by(|a, b| SortKey::compare(&sorting.order[..shown], a.values(), b.values()));
        }
        None => keep_places(&mut rows, request),
    }
    Ok(Rows::new(&request.plan.header, rows))
}

/// Whether the rows are shown in another order than the one in which the operator holds them.
pub(super) fn only_picks(request: &Request<'_>) -> bool {
    request.plan.sorting().is_some_and(|sorting| sorting.only_picks)
}

/// The rows that a patch or a load has come to, as they are to be shown.
pub(super) fn placed(rows: Rows, request: &Request<'_>) -> Rows {
    if !only_picks(request) {
        return rows;
    }
    // They are copied, since two results must have the rows that they share in the same order.
    let mut copies = rows.iter().map(|row| Row::new(rows.header(), row.values().to_vec())).collect();
    keep_places(&mut copies, request);
    Rows::new(rows.header(), copies)
}

/// Puts rows that subscribers already hold in the order held, and new rows after them. Without a
/// key, a new row takes the place of one that is gone, since it may be that row, changed.
pub(super) fn keep_places(rows: &mut Vec<Row>, request: &Request<'_>) {
    let header = &request.plan.header;
    let Some(previous) = request.previous.filter(|previous| previous.header() == header) else { return };
    let (old, new): (Vec<&Row>, Vec<&Row>) = (previous.iter().collect(), rows.iter().collect());
    let partners = pair_up(&old, &new, header.key.as_deref());
    let mut vacant = vec![header.key.is_none(); old.len()];
    partners.iter().flatten().for_each(|&place| vacant[place] = false);
    let mut vacancies = (0..old.len()).filter(|&place| vacant[place]);
    let places =
        partners.into_iter().map(|partner| partner.or_else(|| vacancies.next()).unwrap_or(usize::MAX));
    let mut placed: Vec<_> = places.zip(rows.drain(..)).collect();
    placed.sort_by_key(|(place, _)| *place);
    rows.extend(placed.into_iter().map(|(_, row)| row));
}
