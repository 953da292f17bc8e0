//! Which table a shape's rows are of. Each value has to be a column of one and the same row, as it is stored.

use std::sync::Arc;

use crate::plan::resolve_within_limits;
use crate::sqlite::{Catalog, Table, TableKind, is_internal, join};
use crate::syntax::{self, Alias, Block, Expr, Relation, Select, tokens};
use crate::{Error, Result};

/// Columns are given by their places in the table.
pub(super) struct Origin {
    pub(super) table: Arc<Table>,
    pub(super) columns: Vec<usize>,
    pub(super) key: Vec<usize>,
}

impl Origin {
    /// `names` are those of the result's columns.
    pub(super) fn of(sql: &str, names: &[String], catalog: &Catalog) -> Result<Self> {
        let not_plain = || Error::bad_request("a shape has to select plain columns of one table");
        let parsed = tokens::tokenize(sql).and_then(|tokens| syntax::parse(sql, &tokens).ok());
        let mut select = parsed.ok_or_else(not_plain)?;
        // What only chooses the rows may be any SQL, also such as the planner does not know.
        select.arms.iter_mut().for_each(|arm| (arm.filter, arm.having) = (None, None));
        let (select, _) = resolve_within_limits(&select, catalog).map_err(|_| not_plain())?;
        let (name, columns) = stored(&select, &Vec::from_iter(0..names.len())).ok_or_else(not_plain)?;
        let is_ordinary =
            |table: &&Arc<Table>| table.kind == TableKind::Ordinary && !is_internal(&table.name);
        let table = catalog.table(name).filter(is_ordinary).ok_or_else(not_plain)?.clone();
        let origin = Self { key: primary_key(&table)?, table, columns };
        origin.check(names).map(|()| origin)
    }

    fn check(&self, names: &[String]) -> Result<()> {
        let Self { table, columns, key } = self;
        for (at, (&column, name)) in columns.iter().zip(names).enumerate() {
            let stored = &table.columns[column];
            if stored.hidden || !stored.name.eq_ignore_ascii_case(name) || columns[..at].contains(&column) {
                let why =
                    format!("a shape selects each column once, under its own name, and {name} is not so");
                return Err(Error::bad_request(why));
            }
        }
        if key.iter().all(|column| columns.contains(column)) {
            return Ok(());
        }
        let key = join(key.iter().map(|&column| &table.columns[column].name), ", ");
        Err(Error::bad_request(format!("a shape has to select the key of {}, which is {key}", table.name)))
    }
}

fn primary_key(table: &Table) -> Result<Vec<usize>> {
    let unfit = |why| Error::bad_request(format!("{} cannot be synced, since {why}", table.name));
    if let Some(rowid) = table.rowid.filter(|&rowid| !table.columns[rowid].hidden) {
        return Ok(vec![rowid]);
    }
    let index = table.indexes.iter().find(|index| index.primary);
    let column = |(column, collation): &(Option<usize>, String)| {
        column.filter(|&column| table.columns[column].collation.eq_ignore_ascii_case(collation))
    };
    let terms = &index.ok_or_else(|| unfit("it has no primary key"))?.terms;
    let key = terms.iter().map(column).collect::<Option<_>>();
    key.ok_or_else(|| unfit("its primary key has another collation than the key's column"))
}

/// The table and the columns that these outputs come from, in every arm and through any subqueries and views.
fn stored<'a>(select: &'a Select, outputs: &[usize]) -> Option<(&'a str, Vec<usize>)> {
    let mut arms = select.arms.iter().map(|arm| stored_in_arm(arm, outputs));
    let first = arms.next()??;
    arms.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

fn stored_in_arm<'a>(arm: &'a Block, outputs: &[usize]) -> Option<(&'a str, Vec<usize>)> {
    let column = |&output: &usize| match &arm.items.get(output)?.expr {
        Expr::Column(column) => Some((column.source, column.index)),
        _ => None,
    };
    let (sources, columns): (Vec<_>, Vec<_>) = outputs.iter().map(column).collect::<Option<_>>()?;
    let id = *sources.first().filter(|&first| sources.iter().all(|other| other == first))?;
    match &arm.sources.iter().find(|source| source.alias == Alias::Id(id))?.relation {
        Relation::Named { name, .. } => Some((name, columns)),
        Relation::Select(inner) => stored(inner, &columns),
        _ => None,
    }
}
