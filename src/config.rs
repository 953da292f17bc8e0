//! Settings.

use std::time::Duration;

use crate::delta::{Rows, Selective};
use crate::error::{Error, ErrorCode, Result};
use crate::plan::{Branch, Child, Plan, Planning, Template};
use crate::refresh::{Budget, Given, Request, ResultLimits};
use crate::sqlite::{Allowance, Catalog, Session};
use crate::value::Value;

/// Bounds on what subscribers may use. Each has its own error code.
///
/// ```
/// let mut limits = livelite::Limits::default();
/// limits.result_rows = 1;
/// let db = livelite::Database::builder().limits(limits).open_in_memory()?;
/// assert_eq!(db.query("VALUES (1), (2)", ()).unwrap_err().code().as_str(), "result_too_large");
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Subscriptions in all: 1,000,000.
    pub subscriptions: usize,
    /// Subscriptions of one connection: 10,000.
    pub subscriptions_per_connection: usize,
    /// Rows in a result: 1,000,000.
    pub result_rows: usize,
    /// Bytes in a result: 256 MiB.
    pub result_bytes: usize,
    /// Bytes of SQL in a query: 1 MiB.
    pub sql_bytes: usize,
    /// Bytes in a request to a server: 16 MiB.
    pub request_bytes: usize,
    /// The time for one run of a query, or of `execute`: no limit. `livelite serve` sets 10 s.
    pub statement_time: Option<Duration>,
    /// Async and remote writes that may wait for the writer before the next gets `busy`: 20,000. Writes that hold more than 256 MiB do so too.
    pub queued_writes: usize,
    /// Unread updates that a connection may have, beyond one for each subscription, before they
    /// give way to one catch-up: 1,024. Updates that hold more than 32 MiB do so too.
    pub mailbox: usize,
    /// Unread changes that a feed listener may have before it gets `history_lost`: 200,000.
    pub feed_backlog: usize,
    /// Bytes of results, their state, paused subscribers' old results and unsent updates, in all: no limit.
    /// `livelite serve` sets 8 GiB. It refuses new subscriptions, and ends none.
    pub memory_bytes: Option<usize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            subscriptions: 1_000_000,
            subscriptions_per_connection: 10_000,
            result_rows: 1_000_000,
            result_bytes: 256 << 20,
            sql_bytes: 1 << 20,
            request_bytes: 16 << 20,
            statement_time: None,
            queued_writes: 20_000,
            mailbox: 1024,
            feed_backlog: 200_000,
            memory_bytes: None,
        }
    }
}

impl Limits {
    pub(crate) fn check_memory(&self, bytes: usize) -> Result<()> {
        match self.memory_bytes.filter(|&limit| bytes > limit) {
            Some(limit) => Err(Error::new(
                ErrorCode::GlobalLimit,
                format!("the subscriptions would take more than {limit} bytes of memory"),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn of_results(&self) -> ResultLimits {
        ResultLimits { rows: self.result_rows, bytes: self.result_bytes }
    }

    pub(crate) fn allowance(&self) -> Allowance {
        Allowance { time: self.statement_time, ..Allowance::default() }
    }

    pub(crate) fn check_sql(&self, bytes: usize) -> Result<()> {
        let too_large =
            || Error::new(ErrorCode::TooLarge, format!("the query is longer than {} bytes", self.sql_bytes));
        if bytes > self.sql_bytes { Err(too_large()) } else { Ok(()) }
    }
}

/// A database's settings, as made with its [`Builder`](crate::Builder).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The limits.
    pub limits: Limits,
    /// The thresholds of subscriptions that have none of their own.
    pub selective: Selective,
    /// Whether every query has the strategy `rerun`.
    pub always_rerun: bool,
    /// Whether other processes' commits are read out of the WAL, row by row.
    pub follow_wal: bool,
    /// Whether the application has said that no other connection writes to the file.
    pub only_writer: bool,
    /// The shortest time between two polls for other processes' commits.
    pub poll_interval: Duration,
    /// How often to refresh the queries that read the clock.
    pub clock_interval: Duration,
    /// How many slow queries may run beside the writer at once.
    pub readers: usize,
    /// A refresh that takes more of SQLite's virtual-machine steps than this is slow.
    pub slow_steps: u64,
    /// So is one that takes longer than this.
    pub slow_time: Duration,
    /// The names given to [`Builder::without`](crate::Builder::without).
    pub(crate) switched_off: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            selective: Selective::default(),
            always_rerun: false,
            follow_wal: true,
            only_writer: false,
            poll_interval: Duration::from_millis(20),
            clock_interval: Duration::from_secs(1),
            readers: 4,
            slow_steps: 200_000,
            slow_time: Duration::from_millis(100),
            switched_off: Vec::new(),
        }
    }
}

impl Config {
    /// Plans a template by these settings, and within the time of one statement.
    pub(crate) fn plan(&self, template: &Template, session: &Session, catalog: &Catalog) -> Result<Plan> {
        let mut planning = Planning::new(session, catalog, self.always_rerun, &self.switched_off);
        session.meter.within(&self.limits.allowance(), || planning.plan(template))
    }

    /// The plan of a branch's slices as live queries, if that would spare them anything.
    pub(crate) fn plan_slices(&self, branch: &Branch, session: &Session, catalog: &Catalog) -> Option<Child> {
        let mut planning = Planning::new(session, catalog, self.always_rerun, &self.switched_off);
        session.meter.within(&self.limits.allowance(), || planning.slices(branch))
    }

    /// What one refresh of a query goes by.
    pub(crate) fn request<'a>(
        &self,
        session: &'a Session,
        plan: &'a Plan,
        params: &'a [Value],
        given: Option<&'a Given>,
        previous: Option<&'a Rows>,
    ) -> Request<'a> {
        let (costly_steps, limits) = (self.costly_steps(), self.limits.of_results());
        let (costly, lacks_delegate) = Default::default();
        Request { session, plan, params, given, costly_steps, costly, lacks_delegate, limits, previous }
    }

    /// A slice that takes so many steps to ask for becomes a live query of its own. Keeping one up takes about half that time.
    fn costly_steps(&self) -> u64 {
        if self.switched_off.iter().any(|name| name == "cheap_slices") { 0 } else { 4000 }
    }

    pub(crate) fn budget(&self) -> Budget {
        let falls_back = !self.switched_off.iter().any(|name| name == "fallback");
        Budget { steps: self.slow_steps, time: self.slow_time, falls_back }
    }
}
