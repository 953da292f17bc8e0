//! What to subscribe to, and how.

use web_time::{Duration, Instant};

use crate::delta::Selective;
use crate::error::Result;
use crate::value::{IntoParams, Params};

/// A query with its parameters and the options of a subscription.
///
/// ```
/// use std::time::Duration;
/// use livelite::{Database, Query};
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE prices (symbol TEXT, market TEXT, cents INTEGER)")?;
/// let query = Query::new("SELECT symbol, cents FROM prices WHERE market = ?")
///     .params(["east"])
///     .filter("cents > 100")
///     .key(["symbol"])
///     .window(Duration::from_millis(50))
///     .label("ticker");
/// let prices = db.subscribe_with(query)?;
/// assert_eq!(prices.key()?, Some(vec!["symbol".into()]));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    pub(crate) sql: String,
    pub(crate) params: Result<Params>,
    pub(crate) filter: Option<String>,
    pub(crate) key: Option<Vec<String>>,
    pub(crate) selective: Option<Selective>,
    pub(crate) window: Duration,
    pub(crate) since: Option<String>,
    pub(crate) label: Option<String>,
    /// When the grant for it runs out.
    pub(crate) expires: Option<Instant>,
    /// Whether a transport may send the edits of a long text in place of the text.
    pub(crate) splices: bool,
}

impl Query {
    /// One `SELECT`.
    pub fn new(sql: impl Into<String>) -> Self {
        let (sql, params) = (sql.into(), Ok(Params::default()));
        Self {
            sql,
            params,
            filter: None,
            key: None,
            selective: None,
            window: Duration::ZERO,
            since: None,
            label: None,
            expires: None,
            splices: false,
        }
    }

    /// Its parameters.
    pub fn params(self, params: impl IntoParams) -> Self {
        Self { params: params.into_params(), ..self }
    }

    /// One SQL expression on the result's columns, applied after the query's own `LIMIT`.
    pub fn filter(self, expression: impl Into<String>) -> Self {
        Self { filter: Some(expression.into()), ..self }
    }

    /// Columns that you know to be unique. The query stalls with an error while they are not.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Thresholds in place of the database's.
    pub fn selective(self, selective: Selective) -> Self {
        Self { selective: Some(selective), ..self }
    }

    /// After a change, waits this long and sends the net effect.
    pub fn window(self, window: Duration) -> Self {
        Self { window, ..self }
    }

    /// The hash of the rows that you hold. If the result is still that, no snapshot is sent.
    pub fn since(self, hash: impl Into<String>) -> Self {
        Self { since: Some(hash.into()), ..self }
    }

    pub(crate) fn differs_only_in_params(&self, other: &Self) -> bool {
        (&self.sql, &self.filter, &self.key, self.window)
            == (&other.sql, &other.filter, &other.key, other.window)
            && (self.selective, &self.label) == (other.selective, &other.label)
    }

    /// A name for status listings.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }
}

impl<S: Into<String>> From<S> for Query {
    fn from(sql: S) -> Self {
        Self::new(sql)
    }
}
