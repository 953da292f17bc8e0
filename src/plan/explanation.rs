//! What `explain` answers.

use std::fmt;

use crate::capture::TableTracking;

/// How a query is kept up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// SQLite is asked for just the rows that a commit can have changed.
    Rows,
    /// The same under a `LIMIT`, with a refill when rows leave.
    Window,
    /// Counts, sums and averages are adjusted, and SQLite is asked for other changed groups.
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
    /// What a write to each of `tables` costs.
    pub writes: Vec<WriteCost>,
    /// The operators that keep the result up to date.
    pub tree: PlanNode,
}

/// One operator of a plan. Its children are parts of the query that are kept up apart, and that it reads as tables.
///
/// ```
/// use livelite::{Cost, PlanOperator};
///
/// # let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE sales (id INTEGER PRIMARY KEY, amount INTEGER)")?;
/// let tree = db.explain("SELECT id FROM sales WHERE amount > (SELECT avg(amount) FROM sales)", ())?.tree;
/// assert_eq!((tree.operator, tree.cost), (PlanOperator::Rows, Cost::Row));
/// assert_eq!(tree.children[0].operator, PlanOperator::Groups);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanNode {
    /// What it keeps.
    pub operator: PlanOperator,
    /// The most that it works out again for one changed row of what it reads.
    pub cost: Cost,
    /// The tables that it reads itself.
    pub tables: Vec<String>,
    /// How it is kept up to date, in words.
    pub detail: String,
    /// The operators below it.
    pub children: Vec<PlanNode>,
}

/// What an operator keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PlanOperator {
    /// The rows of filters and joins.
    Rows,
    /// The aggregates of each group.
    Groups,
    /// Sorted rows, for a `LIMIT` or for window functions.
    Order,
    /// The rows of a recursive CTE, each with the row that led to it.
    Recursion,
    /// The present time.
    Clock,
    /// Just a result, which is compared with that of the next run.
    Rerun,
}

/// What an operator works out again for one changed row. The cheapest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cost {
    /// The rows that the changed row is part of.
    Row,
    /// The rows of a recursion that are below the changed row.
    Subtree,
    /// A group, from all of its rows.
    Group,
    /// A partition of a window, from all of its rows.
    Partition,
    /// A search through all rows of one table or subquery. For a table, one of [`Explanation::indexes`] would spare that.
    Scan,
    /// All of its rows.
    Rerun,
}

impl PlanOperator {
    /// The name in the protocol, such as `groups`.
    pub fn as_str(self) -> &'static str {
        ["rows", "groups", "order", "recursion", "clock", "rerun"][self as usize]
    }
}

impl Cost {
    /// The name in the protocol, such as `partition`.
    pub fn as_str(self) -> &'static str {
        ["row", "subtree", "group", "partition", "scan", "rerun"][self as usize]
    }
}

/// What a write to one table costs the subscriptions that share a statement.
///
/// ```
/// use livelite::{Wakes, WriteEffect};
///
/// # let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE notes (id INTEGER PRIMARY KEY, owner TEXT)")?;
/// let cost = &db.explain("SELECT id FROM notes WHERE owner = ?", ())?.writes[0];
/// assert_eq!((cost.table.as_str(), cost.wakes, cost.effect), ("notes", Wakes::Matching, WriteEffect::Patch));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteCost {
    /// The table that is written to.
    pub table: String,
    /// Which subscriptions that wakes.
    pub wakes: Wakes,
    /// What each of them then does.
    pub effect: WriteEffect,
}

/// Which of a statement's subscriptions a write wakes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Wakes {
    /// Those whose parameters the row matches. A statement without any has one result for all, which counts as that.
    Matching,
    /// All, whatever their parameters.
    All,
}

/// How a woken subscription is brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WriteEffect {
    /// Only what the row reaches is asked for.
    Patch,
    /// The query runs again.
    Rerun,
}

impl Wakes {
    /// The name in the protocol: `matching` or `all`.
    pub fn as_str(self) -> &'static str {
        if self == Self::All { "all" } else { "matching" }
    }
}

impl WriteEffect {
    /// The name in the protocol: `patch` or `rerun`.
    pub fn as_str(self) -> &'static str {
        if self == Self::Rerun { "rerun" } else { "patch" }
    }
}
