//! A plan in words, and the indexes that would make it cheaper.

use std::fmt;

use super::links::Tree;
use super::shape::Shape;
use sqlparser::keywords::ALL_KEYWORDS;

use super::Method;
use crate::capture::TableTracking;
use crate::sqlite::{Table, join};
use crate::syntax::is_keyword;

/// How a query is kept up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// SQLite is asked for just the rows that a commit can have changed.
    Rows,
    /// The same under a `LIMIT`, with a refill when rows leave.
    Window,
    /// Counts and integer sums are adjusted, and SQLite is asked for other changed groups.
    Groups,
    /// The whole query runs again, and the results are compared.
    Rerun,
}

impl Strategy {
    /// The name in the protocol, such as `window`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Window => "window",
            Self::Groups => "groups",
            Self::Rerun => "rerun",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The answer of [`Database::explain`](crate::Database::explain).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// How the query is kept up to date.
    pub strategy: Strategy,
    /// Why, and what would make it cheaper.
    pub reason: String,
    /// The tables that it depends on.
    pub tables: Vec<String>,
    /// The names of its columns.
    pub columns: Vec<String>,
    /// The columns that identify a row, where any are proven or declared.
    pub key: Option<Vec<usize>>,
    /// `CREATE INDEX` statements that would spare patches a scan.
    pub indexes: Vec<String>,
    /// The tables among `tables` on which other processes' commits cause a rerun, and why.
    pub untracked: Vec<TableTracking>,
}

/// What a commit costs under `method`, and the indexes that are missing for it.
pub(super) fn describe(
    shape: &Shape,
    tree: &Tree<'_>,
    method: &Method,
    unlinked: &[&str],
) -> (String, Vec<String>) {
    let anchor = &shape.bound.occurrences[tree.anchor];
    let mut reason = format!("only the rows of {} that a commit reaches are asked for", anchor.table.name);
    let mut wanted: Vec<(&Table, Vec<usize>)> = Vec::new();
    for (child, parent) in tree.edges() {
        for (from, to) in [(child, parent), (parent, child)] {
            wanted.push((
                &shape.bound.occurrences[to].table,
                tree.link(from, to).iter().map(|link| link.1).collect(),
            ));
        }
    }
    let block = shape.block();
    let on_anchor = |term| {
        let origin = shape.bound.origin(&block.term(term))?;
        (origin.occurrence == tree.anchor).then_some(origin.column)
    };
    let equalities = shape.routes[tree.anchor].iter().flat_map(|route| &route.equal);
    let mut columns: Vec<usize> = equalities.map(|(tested, _)| tested.column).collect();
    match method {
        Method::Rows(plan) if plan.refill.is_some() => {
            reason += ", and the window is refilled from its edge";
            columns.extend(shape.select.order.iter().map_while(|term| on_anchor(&term.expr)));
            wanted.push((&anchor.table, columns));
        }
        Method::Groups(plan) => {
            reason += match &plan.cells {
                Some(_) => {
                    "; counts, integer sums and extremes are adjusted, and SQLite recomputes any other changed group"
                }
                None => ", and SQLite recomputes each changed group",
            };
            if plan.cells.is_none() || plan.tallies.iter().any(|tally| *tally != super::Tally::Count) {
                columns.extend(block.group_by.iter().filter_map(on_anchor));
                wanted.push((&anchor.table, columns));
            }
        }
        _ => {}
    }
    for table in unlinked {
        reason += &format!(
            "; a change to {table} reruns it, because no equality of two columns links that table to the rest"
        );
    }
    let missing =
        wanted.into_iter().filter(|(table, columns)| !columns.is_empty() && !table.is_indexed_by(columns));
    let mut indexes: Vec<String> = missing.map(|(table, columns)| create_index(table, &columns)).collect();
    indexes.sort();
    indexes.dedup();
    if !indexes.is_empty() {
        reason += &format!(
            "; a patch that has to scan becomes a rerun, so this would help: {}",
            indexes.join("; ")
        );
    }
    (reason, indexes)
}

fn create_index(table: &Table, columns: &[usize]) -> String {
    let spelled = |name: &str| {
        let is_keyword =
            is_keyword(name) || ALL_KEYWORDS.binary_search(&name.to_ascii_uppercase().as_str()).is_ok();
        let is_word =
            name.chars().all(|c| c.is_alphanumeric() || c == '_') && name.starts_with(char::is_alphabetic);
        if is_word && !is_keyword { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    };
    let names = columns
        .iter()
        .map(|&column| &table.columns[column])
        .filter(|column| !column.hidden)
        .map(|column| column.name.as_str());
    let name = format!("{}_by_{}", table.name, join(names.clone(), "_"));
    format!(
        "CREATE INDEX {} ON {} ({})",
        spelled(&name),
        spelled(&table.name),
        join(names.map(spelled), ", ")
    )
}
