//! The strategy `rerun`: run the user's own statement. It is the reference for all the others.

use super::Context;
use crate::delta::{Rows, pair_up};
use crate::error::Result;
use crate::value::Row;

pub(super) fn run(context: &Context<'_>) -> Result<Rows> {
    let mut rows = context.fetch_rows(&context.plan.sql, &[])?;
    if !context.plan.ordered {
        keep_places(&mut rows, context);
    }
    Ok(Rows::new(&context.plan.header, rows))
}

/// Puts rows that subscribers already hold in the order held, and new rows after them. Without a
/// key, a new row takes the place of one that is gone, since it may be that row, changed.
pub(super) fn keep_places(rows: &mut Vec<Row>, context: &Context<'_>) {
    let header = &context.plan.header;
    let Some(previous) = context.previous.filter(|previous| previous.header() == header) else { return };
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
