//! By what can a block's rows be cut into slices, each of which can be asked for alone?
//!
//! Where every row stands for itself, by the id of a table that no outer join can leave out. Where rows are
//! merged, by those of the merging terms that come from one such table, unchanged by any merging further down.
//! That table is the *anchor*. Under a compound, each arm has an anchor of its own.

use super::functions::is_portable;
use super::governing::inner_sources;
use super::merging::{self, Merging, Term};
use super::sources::Sources;
use crate::sqlite::Table;
use crate::syntax::{Block, Expr, Source, SourceId};
use crate::value::Collation;

#[derive(Clone, Debug)]
pub(in crate::plan) struct Slicing {
    /// The key, in terms of the sources of the block that has the source `holder`.
    pub(in crate::plan) key: Vec<Expr>,
    pub(in crate::plan) holder: SourceId,
    /// Empty where the key is the anchor's row id.
    pub(in crate::plan) collations: Vec<Collation>,
    /// Each anchor, and the key in terms of its columns.
    pub(in crate::plan) anchors: Vec<(SourceId, Vec<Expr>)>,
}

impl Slicing {
    pub(in crate::plan) fn is_by_row(&self) -> bool {
        self.collations.is_empty()
    }

    /// A kept row has no id, and is known by its values. Equal rows share a slice.
    fn by_row(source: SourceId, table: &Table) -> Self {
        let (key, collations) = match table.is_kept() {
            true => (0..table.columns.len())
                .map(|index| (table.column_expr(source, index), Collation::Binary))
                .unzip(),
            false => (id_columns(source, table), Vec::new()),
        };
        Self { anchors: vec![(source, key.clone())], key, holder: source, collations }
    }
}

pub(in crate::plan) fn id_columns(source: SourceId, table: &Table) -> Vec<Expr> {
    table.id.iter().map(|&index| table.column_expr(source, index)).collect()
}

/// The ways to slice the rows that a block makes by `merging` its sources' rows.
pub(in crate::plan) fn of(block: &Block, merging: Merging, sources: &Sources<'_>) -> Vec<Slicing> {
    let Merging::By(terms) = merging else {
        return inner_sources(block).into_iter().flat_map(|source| of_source(source, sources)).collect();
    };
    let wanted: Vec<_> = terms.iter().cloned().map(Some).collect();
    let anchor_choices =
        inner_sources(block).into_iter().flat_map(|source| anchor_choices(source, &wanted, sources));
    anchor_choices.filter_map(|choice| choice.into_slicing(&terms, block.sources[0].id(), sources)).collect()
}

fn of_source(source: &Source, sources: &Sources<'_>) -> Vec<Slicing> {
    let Some(select) = source.select() else {
        return anchor_table(source, sources)
            .map(|table| Slicing::by_row(source.id(), table))
            .into_iter()
            .collect();
    };
    if let [arm] = select.arms.as_slice() {
        return of(arm, merging::of(select, arm, sources), sources);
    }
    let columns = (0..select.arms[0].items.len()).map(|index| select.column(source.id(), index));
    let terms: Vec<Term> = columns.filter_map(|column| Term::of(&column)).collect();
    let wanted: Vec<_> = terms.iter().cloned().map(Some).collect();
    anchor_choices(source, &wanted, sources)
        .into_iter()
        .filter_map(|choice| choice.into_slicing(&terms, source.id(), sources))
        .collect()
}

fn anchor_table<'a>(source: &Source, sources: &'a Sources<'_>) -> Option<&'a Table> {
    sources.table(source.id()).map(|table| &**table).filter(|table| table.blind_spot().is_none())
}

/// Anchors, each with those of the wanted terms that it has, in its own columns.
struct AnchorChoice(Vec<(SourceId, Vec<Option<Term>>)>);

fn anchor_choices(source: &Source, wanted: &[Option<Term>], sources: &Sources<'_>) -> Vec<AnchorChoice> {
    if anchor_table(source, sources).is_some() {
        let own = wanted.iter().map(|term| {
            term.clone()
                .filter(|term| is_portable(&term.expr, source.id(), sources) && term.expr.params().is_empty())
        });
        return vec![AnchorChoice(vec![(source.id(), own.collect())])];
    }
    let Some(select) = source.select().filter(|select| select.with.is_empty()) else { return Vec::new() };
    let mut by_arm = select.arms.iter().map(|arm| {
        let merging = merging::of(select, arm, sources);
        let inside = |term: &Option<Term>| {
            let Some(Term { expr: Expr::Column(column), collation }) = term else { return None };
            let item = arm
                .items
                .get(column.index)
                .filter(|item| column.source == source.id() && item.expr.ty().is_like(&column.ty))?;
            let term = Term { expr: item.expr.uncollated().clone(), collation: *collation };
            match &merging {
                Merging::By(terms) if !terms.iter().any(|inner| inner.implies(&term)) => None,
                _ => Some(term),
            }
        };
        let wanted: Vec<_> = wanted.iter().map(inside).collect();
        inner_sources(arm)
            .into_iter()
            .flat_map(|source| anchor_choices(source, &wanted, sources))
            .collect::<Vec<_>>()
    });
    if select.arms.len() == 1 {
        return by_arm.next().unwrap_or_default();
    }
    let finest = by_arm.map(|anchor_choices| {
        anchor_choices.into_iter().max_by_key(|choice| choice.common().len()).map(|choice| choice.0)
    });
    finest.collect::<Option<Vec<_>>>().map(|anchors| AnchorChoice(anchors.concat())).into_iter().collect()
}

impl AnchorChoice {
    /// The positions of the terms that all its anchors have.
    fn common(&self) -> Vec<usize> {
        (0..self.0[0].1.len()).filter(|&at| self.0.iter().all(|(_, terms)| terms[at].is_some())).collect()
    }

    fn into_slicing(self, terms: &[Term], holder: SourceId, sources: &Sources<'_>) -> Option<Slicing> {
        if let [(source, own)] = self.0.as_slice()
            && let Some(table) = sources.table(*source)
            && table.unique_keys().iter().any(|key| key.iter().all(|part| has_part(own, table, *part)))
        {
            return Some(Slicing::by_row(*source, table));
        }
        let common = Some(self.common()).filter(|common| !common.is_empty())?;
        let of_anchor = |own: &[Option<Term>]| {
            common.iter().filter_map(|&at| Some(own[at].as_ref()?.expr.clone())).collect()
        };
        Some(Slicing {
            key: common.iter().map(|&at| terms[at].expr.clone()).collect(),
            holder,
            collations: common.iter().map(|&at| terms[at].collation).collect(),
            anchors: self.0.iter().map(|(source, own)| (*source, of_anchor(own))).collect(),
        })
    }
}

/// Whether one of the terms keeps apart all that a column of a unique key does.
fn has_part(terms: &[Option<Term>], table: &Table, (index, collation): (usize, &str)) -> bool {
    let is_it = |term: &Term| {
        matches!(&term.expr, Expr::Column(column) if column.index == index)
            && (term.collation == Collation::Binary || Collation::named(collation) == Some(term.collation))
    };
    table.columns[index].not_null && terms.iter().flatten().any(is_it)
}
