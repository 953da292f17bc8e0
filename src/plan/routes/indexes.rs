//! The indexes that would spare a branch's patches a scan.

use sqlparser::keywords::ALL_KEYWORDS;

use super::links::Tree;
use crate::plan::facts::governing::Bound;
use crate::plan::parts::{Read, Route, Test};
use crate::sqlite::{Table, TableKind, join};
use crate::syntax::{Expr, is_keyword};

/// `sought` has the anchor's columns by which a window is refilled or a group is asked for, if either happens.
pub(in crate::plan) fn missing(
    tree: &Tree<'_>,
    bound: &Bound<'_>,
    reads: &[Read],
    sought: Option<Vec<usize>>,
) -> Vec<String> {
    let mut wanted: Vec<(usize, Vec<usize>)> = Vec::new();
    let forked = tree.forked();
    for tree in forked.iter().flat_map(|(_, trees)| trees).chain([tree]) {
        for (from, to) in tree.edges().flat_map(|(child, parent)| [(child, parent), (parent, child)]) {
            wanted.push((to, tree.link(from, to).iter().map(|link| link.1).collect()));
        }
    }
    for &anchor in &tree.anchors {
        let plain = |expr: &Expr| if let Expr::Column(column) = expr { Some(column.index) } else { None };
        wanted.push((anchor, tree.key(anchor).iter().filter_map(plain).collect()));
        wanted.extend(sought.clone().map(|sought| {
            (
                anchor,
                reads
                    .get(anchor)
                    .into_iter()
                    .flat_map(|read| &read.route)
                    .flat_map(pinned)
                    .chain(sought)
                    .collect(),
            )
        }));
    }
    let wanted =
        wanted.into_iter().map(|(occurrence, columns)| (&bound.occurrences[occurrence].table, columns));
    wanted
        .filter(|(table, columns)| {
            let is_named = |&column: &usize| !table.columns[column].hidden;
            table.kind == TableKind::Ordinary && columns.iter().any(is_named) && !table.is_indexed_by(columns)
        })
        .map(|(table, columns)| create_index(table, &columns))
        .collect()
}

/// The columns that a route always tests for equality.
fn pinned(route: &Route) -> Vec<usize> {
    let Test::All(tests) = &route.test else { return Vec::new() };
    let column = |test: &Test| match test {
        Test::OneOf(term, _) | Test::Among(term, _) if route.row.sql.is_none() => {
            Some(route.row.inputs[*term].0)
        }
        _ => None,
    };
    tests.iter().filter_map(column).collect()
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
