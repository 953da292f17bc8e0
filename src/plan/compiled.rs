//! A plan, and the statements in it.
//!
//! Each statement takes the query's parameters, and then those named here. It reads kept relations as tables.

use std::sync::Arc;

use super::explanation::Cost;
use super::facts::functions::means_now;
use super::parts::{Effect, Operand, Routing, Slice, SliceKey};
use super::template::Template;
use super::terms::{Accumulator, SortKey};
use super::windows::Windows;
use crate::syntax::{Access, KeptTable};
use crate::value::{Collation, Header, Slots, Value};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) header: Arc<Header>,
    /// The key is the caller's word, and has to be checked.
    pub(crate) unproven_key: bool,
    /// The whole query, which has the last word on errors.
    pub(crate) sql: String,
    /// The parameters that the caller binds. The lifted literals come after them.
    pub(crate) slots: Slots,
    pub(crate) ordered: bool,
    pub(crate) method: Method,
    pub(crate) routing: Routing,
    pub(crate) kept: Vec<Kept>,
    /// The plan of its slices, if every slice that it holds has to be promoted. Each then hears for itself of the tables
    /// that no link reaches.
    pub(crate) delegate: Option<Child>,
    /// Whether SQLite takes long just to compile the query.
    pub(crate) is_heavy: bool,
    pub(crate) every_commit: bool,
    /// Whether loading its rows anew counts as a patch: it reads only kept relations, or is one slice of another query.
    pub(crate) patches_by_load: bool,
    pub(super) clock: ClockUse,
    /// The tables to show to people: virtual ones, and not their storage.
    pub(crate) tables: Vec<Arc<str>>,
    pub(super) reason: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Method {
    Rerun,
    Rows(Arc<RowsPlan>),
    Groups(Arc<GroupsPlan>),
    Recursion(Arc<RecursionPlan>),
}

impl Method {
    pub(super) fn branches(&self) -> &[Branch] {
        match self {
            Self::Rerun | Self::Recursion(_) => &[],
            Self::Rows(plan) => &plan.branches,
            Self::Groups(plan) => &plan.branches,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ClockUse {
    #[default]
    Never,
    /// It calls a date function, and a parameter may say `'now'`.
    IfAskedTo,
    Always,
}

impl Plan {
    /// Whether it reads the clock in a way that only a rerun can follow.
    pub(crate) fn reruns_by_clock(&self, params: &[Value]) -> bool {
        let says_now = |param: &Value| matches!(param, Value::Text(text) if means_now(text));
        self.clock == ClockUse::Always || self.clock == ClockUse::IfAskedTo && params.iter().any(says_now)
    }

    pub(crate) fn reads_clock(&self, params: &[Value]) -> bool {
        self.reruns_by_clock(params) || self.kept.iter().any(|kept| matches!(kept.origin, Origin::Clock))
    }

    /// Whether what is filed and held for a query under one of the two plans serves under the other.
    pub(crate) fn works_like(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&Kept, &Kept)| {
            (&own.sql, &own.params, &own.tables.now, &own.role)
                == (&other.sql, &other.params, &other.tables.now, &other.role)
        };
        (&self.header, &self.method, self.unproven_key) == (&other.header, &other.method, other.unproven_key)
            && self.routing.works_like(&other.routing)
            && self.delegate.is_some() == other.delegate.is_some()
            && self.kept.len() == other.kept.len()
            && self.kept.iter().zip(&other.kept).all(is_same)
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Child> {
        self.kept
            .iter()
            .filter_map(|kept| if let Origin::Query(child) = &kept.origin { Some(child) } else { None })
    }

    /// By itself or through its children, some perhaps more than once.
    pub(crate) fn all_tables_read(&self) -> Vec<Arc<str>> {
        let own = self.routing.reads.iter().map(|read| read.table.name.clone());
        own.chain(self.children().flat_map(|child| child.plan.all_tables_read())).collect()
    }

    pub(crate) fn branches(&self) -> &[Branch] {
        self.method.branches()
    }

    /// Whether it keeps accumulators, sorted lists or a recursion, itself or through its kept relations.
    pub(crate) fn adjusts(&self) -> bool {
        let is_patched = self.routing.reads.iter().all(|read| !matches!(read.effect, Effect::Rerun));
        let child_adjusts = |kept: &Kept| {
            let is_sorted = |child: &Child| {
                kept.tables.now.access == Access::InOrder && matches!(child.plan.method, Method::Rows(_))
            };
            matches!(&kept.origin, Origin::Query(child) if child.plan.adjusts() || is_sorted(child))
        };
        match &self.method {
            Method::Rerun => false,
            Method::Groups(plan) if plan.cells.is_some() => is_patched,
            Method::Recursion(_) => is_patched,
            _ if self.kept.iter().any(|kept| matches!(kept.role, Role::Window(_))) => is_patched,
            _ => is_patched && self.kept.iter().any(child_adjusts),
        }
    }

    pub(crate) fn sorting(&self) -> Option<&Sorting> {
        match &self.method {
            Method::Rerun | Method::Recursion(_) => None,
            Method::Rows(plan) => Some(&plan.sorting),
            Method::Groups(plan) => Some(&plan.sorting),
        }
    }
}

/// A part of the query that names nothing outside itself. It is kept up to date apart, and read as a table.
#[derive(Debug)]
pub(crate) struct Kept {
    pub(crate) sql: Arc<str>,
    /// Which of the query's parameters are its own, in order.
    pub(crate) params: Vec<usize>,
    pub(crate) tables: KeptTables,
    pub(crate) origin: Origin,
    pub(crate) role: Role,
}

/// What a kept relation stands for in the query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Clock,
    Scalar,
    Exists,
    Rows,
    /// The rows of a window in its order, from which the values of its functions are worked out when they are read.
    Window(Arc<Windows>),
    /// A recursive CTE that can be patched.
    Recursion,
    /// In such a CTE, its own rows.
    Itself,
}

/// The rows of the kept relation at index `n` are lent in slot `2n`, and those that it had before in the next.
#[derive(Clone, Debug)]
pub(crate) struct KeptTables {
    pub(crate) now: KeptTable,
    pub(crate) before: KeptTable,
}

/// Where the rows of a kept relation come from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Query(Child),
    /// Each refresh reads the clock for itself.
    Clock,
    /// They are those that a recursion has found.
    Itself,
}

/// The live query of a kept relation. All queries with an equal part share it.
#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub(crate) template: Arc<Template>,
    pub(crate) plan: Arc<Plan>,
    /// The values of the template's lifted literals.
    pub(crate) lifted: Vec<Value>,
}

/// One source of rows, such as an arm of a `UNION ALL`.
#[derive(Debug, PartialEq)]
pub(crate) struct Branch {
    /// Every row; for a window, the first so many, in order.
    pub(crate) load: String,
    /// The rows of one slice, given its key. A branch with no anchor has none.
    pub(crate) ask: Option<String>,
    /// The same as a live query, for a slice that takes long to ask for.
    pub(crate) own_query: Option<String>,
    /// Whether it has tables that no link reaches, and those only give values to rows that the others have picked.
    pub(super) can_delegate: bool,
    /// What asking for a slice takes.
    pub(super) cost: Cost,
    pub(crate) refill: Option<Refill>,
    pub(crate) key: SliceKey,
    /// The columns of a row that hold its slice's key.
    pub(crate) key_columns: Vec<usize>,
}

impl Branch {
    pub(crate) fn slice_of(&self, row: &[Value]) -> Slice {
        self.key.slice(self.key_columns.iter().map(|&column| &row[column]))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Refill {
    /// So many rows, from a given value of the first sort key on.
    pub(crate) from_value: String,
    /// So many rows whose first sort key is NULL.
    pub(crate) nulls: String,
}

/// The order in which a strategy holds its rows, and the part of them that is shown.
#[derive(Debug, PartialEq)]
pub(crate) struct Sorting {
    pub(crate) order: Vec<SortKey>,
    /// With neither an order nor a key, `order` is only for the first run: new rows go to the end.
    pub(crate) by_arrival: bool,
    /// With a `LIMIT` and neither an order nor a key, `order` only picks the rows. They are shown in the places that they had.
    pub(crate) only_picks: bool,
    pub(crate) limit: Option<Operand>,
    pub(crate) offset: Option<Operand>,
}

/// Each branch returns the user's columns, then hidden ones.
#[derive(Debug, PartialEq)]
pub(crate) struct RowsPlan {
    pub(crate) sorting: Sorting,
    pub(crate) branches: Vec<Branch>,
    /// Where a row has the number of its branch, if there are several.
    pub(crate) branch_column: Option<usize>,
    /// Whether only the first rows are held, and the branches have refills.
    pub(crate) is_partial: bool,
}

/// The first kept relation has the recursion's own rows, each with a serial number after its columns. A slice is what
/// one of those rows leads to, and has that number for its key. The slice without a key has the seeds.
#[derive(Debug, PartialEq)]
pub(crate) struct RecursionPlan {
    /// Together they return what the rows in the second slot lead to, each with the number of its parent.
    pub(crate) steps: Vec<String>,
    pub(crate) seeds: String,
    /// Under `UNION`, the collations by which rows are the same.
    pub(crate) distinct: Option<Vec<Collation>>,
    /// The numeric columns on whose type the arms disagree, each with whether it is REAL. SQLite may convert their values.
    pub(crate) converted: Vec<(usize, bool)>,
}

/// Each branch returns *input* rows: their *traits*, an argument for each accumulator, the picked values, and hidden columns. The traits are
/// the grouping values, then every other value that an output takes from one input row alone.
///
/// An *output* row is the user's columns, then hidden ones, then whether `HAVING` holds. When SQLite
/// is asked for it, the value of each `min` and `max` follows, and then the picked values.
#[derive(Debug, PartialEq)]
pub(crate) struct GroupsPlan {
    pub(crate) sorting: Sorting,
    pub(crate) branches: Vec<Branch>,
    /// The output row of one group, given its grouping values.
    pub(crate) ask_group: String,
    pub(crate) ask_all_groups: String,
    pub(crate) trait_count: usize,
    /// The column of `HAVING` in an output row.
    pub(crate) having: usize,
    /// Each grouping value's column in an output row, and its collation.
    pub(crate) grouping: Vec<(usize, Collation)>,
    pub(crate) accumulators: Vec<Accumulator>,
    /// The accumulator that picks the row of the bare columns, and how many of those there are.
    pub(crate) picking: Option<(usize, usize)>,
    /// How to make an output row from traits and accumulators, where that is possible.
    pub(crate) cells: Option<Vec<Cell>>,
    /// Computes the [`Cell::Formula`]s, given the values of `operands`.
    pub(crate) formulas: Option<String>,
    pub(crate) operands: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell {
    Trait(usize),
    Accumulator(usize),
    /// A value of the row that has the query's one `min` or `max`.
    Picked(usize),
    Formula(usize),
    True,
}
