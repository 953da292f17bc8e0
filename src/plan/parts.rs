//! What a plan tells routing: how a changed row of each table leads to queries, and to slices of their results.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::Result;
use crate::sqlite::{ColumnSet, Session, Table};
use crate::value::Affinity;
use crate::value::{Collation, RowId, Value};

/// The part of a result that is asked for again as a whole: what one anchor row, group or partition contributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slice {
    pub(crate) branch: u8,
    pub(crate) key: RowId,
}

/// What tells the slices of one branch apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SliceKey {
    pub(crate) branch: u8,
    /// One for each value of a group or a partition. A row's id has none, and is taken as it is.
    pub(crate) collations: Vec<Collation>,
}

impl SliceKey {
    pub(crate) fn slice<'a>(&self, values: impl ExactSizeIterator<Item = &'a Value> + Clone) -> Slice {
        if self.collations.is_empty() {
            return Slice { branch: self.branch, key: RowId::new(values) };
        }
        let canonical: Vec<Value> =
            values.zip(&self.collations).map(|(value, collation)| collation.canonical(value)).collect();
        Slice { branch: self.branch, key: RowId::new(canonical.iter()) }
    }
}

/// All the ways by which a change reaches a query.
#[derive(Debug, Default)]
pub(crate) struct Routing {
    pub(crate) reads: Vec<Read>,
    /// What follows from a change to a kept relation, with that relation's index.
    pub(crate) kept_effects: Vec<(usize, KeptEffect)>,
    pub(crate) leads: Vec<Lead>,
    pub(crate) crossings: Vec<Crossing>,
    pub(crate) lists: Vec<List>,
    /// `CREATE INDEX` statements that would spare patches a scan.
    pub(super) indexes: Vec<String>,
}

impl Routing {
    pub(super) fn works_like(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&Read, &Read)| {
            (&own.table.name, own.columns, &own.values, &own.route, &own.effect)
                == (&other.table.name, other.columns, &other.values, &other.route, &other.effect)
        };
        (&self.kept_effects, &self.leads, &self.crossings, &self.lists)
            == (&other.kept_effects, &other.leads, &other.crossings, &other.lists)
            && self.reads.len() == other.reads.len()
            && self.reads.iter().zip(&other.reads).all(is_same)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum KeptEffect {
    /// Ask for the slice that these columns of each changed row name.
    Slice(SliceKey, Vec<usize>),
    /// Make each group's row anew from its accumulators.
    Compose,
    /// Work out the `LIMIT` and the `OFFSET` again.
    Bounds,
    /// Load all rows anew.
    Reload,
}

/// A way to slices that starts at a kept relation or goes through one. Only a refresh can follow it, since each query
/// has kept rows of its own. Until then, the values that it starts from are held as a slice with the lead's number.
#[derive(Debug, PartialEq)]
pub(crate) struct Lead {
    /// It takes those values, and returns the keys of slices.
    pub(crate) sql: String,
    pub(crate) key: SliceKey,
}

impl Lead {
    /// The number of a plan's first lead. Its branches have the lower ones.
    pub(crate) const FIRST: u8 = 32;
}

/// Finds the keys of the slices in which one comparison with kept values has another outcome than before.
#[derive(Debug, PartialEq)]
pub(crate) struct Crossing {
    /// The kept relations in the comparison.
    pub(crate) kept: Vec<usize>,
    pub(crate) sql: String,
    pub(crate) key: SliceKey,
}

/// One occurrence of a stored table in the query.
#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) table: Arc<Table>,
    /// An update of any other column does not matter.
    pub(crate) columns: ColumnSet,
    /// The columns whose values routing needs.
    pub(crate) values: Vec<usize>,
    pub(crate) route: Option<Route>,
    pub(crate) effect: Effect,
}

/// What follows from a changed row that passes the route.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    /// Ask for its slice.
    Anchor(Anchor),
    /// Ask for the slices of the rows that it is linked to, in the read at this index.
    Reach(usize, Lookup),
    /// Nothing: each slice is a query of its own, which hears of the row.
    Delegated,
    Rerun,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Anchor {
    pub(crate) key: SliceKey,
    pub(crate) values: Projection,
    pub(crate) detour: Option<Detour>,
}

/// Values that follow from one row.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Projection {
    /// Each column, and the affinity that `sql` gives it back.
    pub(crate) inputs: Vec<(usize, Affinity)>,
    /// It takes the columns as parameters. Without it, they are the values.
    pub(crate) sql: Option<String>,
}

impl Projection {
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().map(|(column, _)| *column)
    }
}

/// A statement that follows links from a row of one table to the rows of another.
#[derive(Debug, PartialEq)]
pub(crate) struct Lookup {
    pub(crate) sql: String,
    /// The columns of the first that it takes as parameters.
    pub(crate) inputs: Vec<usize>,
    /// The columns of the second that it returns.
    pub(crate) outputs: Vec<usize>,
}

/// The way from an anchor row to the queries that it matters to, through the route of another read.
#[derive(Debug, PartialEq)]
pub(crate) struct Detour {
    pub(crate) target: usize,
    /// Each read on the way, the anchor first, with the lookup from it to the target.
    pub(crate) hops: Vec<(usize, Lookup)>,
}

/// Tests that a row must pass to matter to a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    /// The row's side of the tests, which name these *terms* by index.
    pub(crate) row: Projection,
    pub(crate) terms: Vec<Tested>,
    pub(crate) test: Test,
    /// The term that a full window is sorted by first, and whether it descends. No row beyond the window's edge matters.
    pub(crate) edge: Option<(usize, bool)>,
    pub(crate) residual: Option<Residual>,
    /// Whether `test` is the same for all of a template's queries.
    pub(crate) is_shared: bool,
    /// In an FTS5 index, what is searched for. A row that gains one of its terms passes, though it is not in the list.
    pub(crate) sought: Option<Operand>,
}

impl Route {
    /// The columns that its tests need.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.row.columns().chain(self.residual.iter().flat_map(|residual| residual.row.columns()))
    }

    /// Whether it tests any of the first so many parameters.
    pub(super) fn tests_params(&self, count: usize) -> bool {
        let in_residual =
            self.residual.iter().any(|residual| residual.params.iter().any(|&param| param < count));
        in_residual || self.test.has_list() || self.test.has_operand(&|operand| operand.uses_first(count))
    }
}

impl Test {
    pub(super) fn has_operand(&self, is_it: &impl Fn(&Operand) -> bool) -> bool {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().any(|test| test.has_operand(is_it)),
            Self::OneOf(_, operands) => operands.iter().any(is_it),
            Self::AtLeast(_, operand) | Self::AtMost(_, operand) | Self::Holds(operand) => is_it(operand),
            Self::Among(..) => false,
        }
    }

    /// Whether it tests against values that a statement has to find.
    pub(crate) fn has_list(&self) -> bool {
        self.has_list_among(&|_| true)
    }

    pub(crate) fn has_list_among(&self, is_meant: &impl Fn(usize) -> bool) -> bool {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().any(|test| test.has_list_among(is_meant)),
            _ => matches!(self, Self::Among(_, list) if is_meant(*list)),
        }
    }
}

impl Operand {
    /// Whether it may depend on any of the first so many parameters.
    pub(super) fn uses_first(&self, count: usize) -> bool {
        matches!(self, Self::Param(index) if *index < count) || matches!(self, Self::Computed(_))
    }

    pub(crate) fn value<'a>(&'a self, params: &'a [Value], session: &Session) -> Result<Cow<'a, Value>> {
        Ok(match self {
            Self::Param(index) => Cow::Borrowed(&params[*index]),
            Self::Constant(value) => Cow::Borrowed(value),
            Self::Computed(sql) => Cow::Owned(session.rows(sql, params)?.concat().pop().unwrap_or_default()),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tested {
    /// The table's column that the term is, if it is just that.
    pub(crate) column: Option<usize>,
    /// None for most expressions.
    pub(crate) affinity: Option<Affinity>,
    pub(crate) collation: Collation,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    /// Of none, it always holds.
    All(Vec<Test>),
    Any(Vec<Test>),
    OneOf(usize, Vec<Operand>),
    /// The term is among the values of the list at this index, as they were when the query's rows were made.
    Among(usize, usize),
    AtLeast(usize, Operand),
    AtMost(usize, Operand),
    /// A condition on the parameters alone. It fails where this is NULL.
    Holds(Operand),
}

/// Values that each full run of a query looks up, and that routing tests rows against.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct List {
    pub(crate) sql: String,
    /// With more values than this, any row passes.
    pub(crate) most: usize,
    pub(crate) basis: Basis,
}

/// What the values of a list follow from, besides the parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    Nothing,
    /// A patch looks the values up again when a kept relation has changed.
    Kept,
    /// These are the values that a recursion has looked up, or the rows that a search matches.
    Tables,
    /// Each follows from one row of the kept relation with this index, so a patch adds those of its new rows.
    EachRow(usize),
}

impl List {
    /// Its index among `lists`, to which it is added if it is new.
    pub(super) fn place_in(self, lists: &mut Vec<Self>) -> usize {
        let place = lists.iter().position(|known| *known == self).unwrap_or(lists.len());
        lists.extend((place == lists.len()).then_some(self));
        place
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    /// By index, from 0.
    Param(usize),
    Constant(Value),
    /// A statement of the parameters.
    Computed(String),
}

/// The conditions that no index can answer. One statement tests a row for [`Self::BATCH`] queries.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Residual {
    /// After the row's columns, its statement takes `params` of each query. A column is NULL for each that the row fails.
    pub(crate) row: Projection,
    pub(crate) params: Vec<usize>,
}

impl Residual {
    pub(crate) const BATCH: usize = 32;
}
