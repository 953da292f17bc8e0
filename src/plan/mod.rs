//! Planning: what a query depends on, and the narrower statements that keep it up to date.
//!
//! `build` leads. It finds the `dependencies`, has SQLite `confirm` the parser's tree, has `resolve` take
//! the names out of it and `bind` find the conditions that govern each table, and from those takes
//! `keys`, `routes`, `links` and the statements of `rows` or `groups`.

mod bind;
mod build;
mod confirm;
mod dependencies;
mod explain;
mod flatten;
mod functions;
mod groups;
mod keys;
mod links;
mod reason;
mod resolve;
mod routes;
mod rows;
mod selection;
mod shape;
mod sources;
mod template;

use std::sync::Arc;

pub use explain::{Explanation, Strategy};
pub(crate) use groups::{Cell, GroupsPlan, Tally};
pub(crate) use rows::RowsPlan;
pub(crate) use template::{Template, TemplateKey};

use crate::sqlite::{Affinity, ColumnSet, Table};
use crate::value::{Collation, Header, Slots, Value};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) header: Arc<Header>,
    /// The key is the caller's word, and has to be checked.
    pub(crate) unproven_key: bool,
    /// The whole query, which has the last word on errors.
    pub(crate) sql: String,
    /// The parameters that the caller binds.
    pub(crate) slots: Slots,
    /// How many there are with the lifted literals, which come after them.
    pub(crate) params: usize,
    pub(crate) ordered: bool,
    pub(crate) method: Method,
    pub(crate) reads: Vec<Read>,
    pub(crate) remote: Option<Remote>,
    pub(crate) every_commit: bool,
    clock: Clock,
    /// The tables to show to people: virtual ones, and not their storage.
    pub(crate) tables: Vec<Arc<str>>,
    reason: String,
    indexes: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Method {
    Rerun,
    Rows(RowsPlan),
    Groups(GroupsPlan),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Clock {
    #[default]
    Never,
    /// It calls a date function, and a parameter may say `'now'`.
    IfAskedTo,
    Always,
}

/// One occurrence of a table in the query.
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
#[derive(Debug)]
pub(crate) enum Effect {
    /// Ask for that row.
    Anchor,
    /// Ask for the anchor rows that it is linked to.
    Reach(Lookup),
    Rerun,
}

/// A statement that follows links from a row of one table to the rows of another.
#[derive(Debug)]
pub(crate) struct Lookup {
    pub(crate) sql: String,
    /// The columns of the first that it takes as parameters.
    pub(crate) inputs: Vec<usize>,
    /// The columns of the second that it returns.
    pub(crate) outputs: Vec<usize>,
}

/// The way from an anchor row to the queries that it matters to, through the route of another read.
#[derive(Debug)]
pub(crate) struct Remote {
    pub(crate) target: usize,
    /// Each read on the way, the anchor first, with the lookup from it to the target.
    pub(crate) hops: Vec<(usize, Lookup)>,
}

/// Tests that a row must pass to matter to a query.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    pub(crate) equal: Vec<(Tested, Vec<Operand>)>,
    /// The lower and upper bound, both inclusive.
    pub(crate) range: Option<(Tested, [Option<Operand>; 2])>,
    pub(crate) has_params: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tested {
    pub(crate) column: usize,
    pub(crate) affinity: Affinity,
    pub(crate) collation: Collation,
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    /// By index, from 0.
    Param(usize),
    Constant(Value),
}

/// The order in which a strategy holds its rows, which is total, and the part of them that is shown.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) order: Vec<SortKey>,
    /// With neither an order nor a key, `order` is only for the first run: new rows go to the end.
    pub(crate) by_arrival: bool,
    pub(crate) limit: Option<Operand>,
    pub(crate) offset: Option<Operand>,
}

#[derive(Debug)]
pub(crate) struct SortKey {
    pub(crate) column: usize,
    pub(crate) collation: Collation,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl Plan {
    pub(crate) fn reads_clock(&self, params: &[Value]) -> bool {
        let says_now = |param: &Value| matches!(param, Value::Text(text) if dependencies::means_now(text));
        self.clock == Clock::Always || self.clock == Clock::IfAskedTo && params.iter().any(says_now)
    }

    pub(crate) fn strategy(&self, params: &[Value]) -> Strategy {
        match &self.method {
            _ if self.reads_clock(params) => Strategy::Rerun,
            Method::Rerun => Strategy::Rerun,
            Method::Rows(plan) if plan.refill.is_some() => Strategy::Window,
            Method::Rows(_) => Strategy::Rows,
            Method::Groups(_) => Strategy::Groups,
        }
    }

    pub(crate) fn explain(&self, params: &[Value]) -> Explanation {
        let by_param = self.clock == Clock::IfAskedTo && self.reads_clock(params);
        Explanation {
            strategy: self.strategy(params),
            reason: if by_param {
                "it is rerun, also on a timer, because a parameter asks for the clock".into()
            } else {
                self.reason.clone()
            },
            tables: self.tables.iter().map(ToString::to_string).collect(),
            columns: self.header.columns.to_vec(),
            key: self.header.key.as_deref().map(Into::into),
            indexes: self.indexes.clone(),
            untracked: Vec::new(),
        }
    }
}

impl Method {
    fn statements(&self) -> Vec<&String> {
        match self {
            Self::Rerun => Vec::new(),
            Self::Rows(plan) => [&plan.load, &plan.ask]
                .into_iter()
                .chain(plan.refill.as_ref().map(|refill| &refill.from_value))
                .collect(),
            Self::Groups(plan) => {
                [&plan.load, &plan.ask, &plan.ask_group].into_iter().chain(&plan.formulas).collect()
            }
        }
    }
}

impl Effect {
    fn lookup(&self) -> Option<&Lookup> {
        if let Self::Reach(lookup) = self { Some(lookup) } else { None }
    }
}

impl Route {
    fn columns(&self) -> Vec<usize> {
        self.equal
            .iter()
            .map(|(tested, _)| tested)
            .chain(self.range.iter().map(|(tested, _)| tested))
            .map(|tested| tested.column)
            .collect()
    }
}

impl Operand {
    pub(crate) fn value<'a>(&'a self, params: &'a [Value]) -> &'a Value {
        match self {
            Self::Param(index) => &params[*index],
            Self::Constant(value) => value,
        }
    }
}
