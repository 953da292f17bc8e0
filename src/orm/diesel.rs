//! Live results of Diesel's queries. `docs/embedding.md` has an example.

use std::marker::PhantomData;

use diesel::backend::Backend;
use diesel::connection::{Connection, Instrumentation, InstrumentationEvent};
use diesel::query_builder::{AsQuery, AstPass, QueryBuilder, QueryFragment, QueryId};
use diesel::query_dsl::LoadQuery;
use diesel::serialize::ToSql;
use diesel::sql_types::{BigInt, Binary, Double, HasSqlType, Nullable, Text};
use diesel::{QueryResult, RunQueryDsl};

use super::echo;
use crate::error::Result;
use crate::syntax::tokens::{self, Kind};
use crate::value::{Params, Row, Value};
use crate::{Database, Query, Select};

/// The rows of `query`, as `query.load::<T>(connection)` would give them. `C` is Diesel's `SqliteConnection`.
pub fn select<C, T, Q>(query: Q) -> Select<Vec<T>>
where
    C: Connection<Backend: Default + Backend<QueryBuilder: Default>> + 'static,
    T: 'static,
    Q: AsQuery<Query: QueryFragment<C::Backend>, SqlType: 'static>,
    for<'a> EchoedParams<'a, C::Backend>: LoadQuery<'a, C, String>,
    for<'a> EchoedRows<'a, Q::SqlType>: LoadQuery<'a, C, T>,
{
    let (query, mut sql) = (query.as_query(), <C::Backend as Backend>::QueryBuilder::default());
    let written = query.to_sql(&mut sql, &C::Backend::default()).map_err(echo::wrong_params);
    let sql = sql.finish();
    let params = written.and_then(|()| params_of::<C>(&query, &sql));
    Select::decoded(Query { params, ..Query::new(sql) }, |rows| {
        echo::decode(rows, |sql, rows| {
            let echoed = EchoedRows::<Q::SqlType> { sql, rows, row_type: PhantomData };
            with_connection(|connection: &mut C| {
                echoed.load(connection).map_err(|error| echo::wrong_row(causes(&error)))
            })
        })
    })
}

/// Give this to a connection's `set_instrumentation`. Subscribers then have the update for each of the connection's commits when
/// the call that has committed returns.
pub fn publish_commits(db: &Database) -> impl Instrumentation + use<> {
    let shared = std::sync::Arc::downgrade(db.shared());
    move |event: InstrumentationEvent<'_>| {
        if let InstrumentationEvent::FinishQuery { .. } = event
            && let Some(shared) = shared.upgrade()
        {
            // After a failure, the next poll takes the commit up.
            _ = shared.take_up_commits();
        }
    }
}

/// Diesel names the field in one error, and says what is wrong with it in the next.
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut all: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    all.dedup();
    all.join(": ")
}

fn with_connection<C: Connection + 'static, T>(work: impl FnOnce(&mut C) -> Result<T>) -> Result<T> {
    echo::with_connection(|| C::establish(":memory:").map_err(echo::no_connection), work)
}

fn params_of<C: Connection + 'static>(query: &dyn QueryFragment<C::Backend>, sql: &str) -> Result<Params>
where
    for<'a> EchoedParams<'a, C::Backend>: LoadQuery<'a, C, String>,
{
    let number =
        |token: &tokens::Token| if let Kind::Param(number) = token.kind { Some(number) } else { None };
    let Some(count) = tokens::tokenize(sql).iter().flatten().filter_map(number).max() else {
        return Ok(Params::default());
    };
    with_connection(|connection: &mut C| {
        echo::read_params(&EchoedParams { count, query }.load(connection).map_err(echo::wrong_params)?)
    })
}

/// A statement that returns a query's parameters.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it is public only to be named in a bound")]
pub struct EchoedParams<'a, DB> {
    count: usize,
    query: &'a dyn QueryFragment<DB>,
}

impl<DB: Backend> QueryFragment<DB> for EchoedParams<'_, DB> {
    /// The query binds its parameters. SQLite never reads its text, which comes after the end of the statement.
    fn walk_ast<'b>(&'b self, mut pass: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        pass.unsafe_to_cache_prepared();
        pass.push_sql(&echo::params_sql(self.count));
        pass.push_sql(";");
        self.query.walk_ast(pass)
    }
}

/// A statement that returns these rows.
#[doc(hidden)]
#[derive(Debug)]
pub struct EchoedRows<'a, RowType> {
    sql: String,
    rows: &'a [Row],
    row_type: PhantomData<fn() -> RowType>,
}

impl<DB, RowType> QueryFragment<DB> for EchoedRows<'_, RowType>
where
    DB: Backend + HasSqlType<BigInt> + HasSqlType<Double> + HasSqlType<Text> + HasSqlType<Binary>,
    i64: ToSql<BigInt, DB>,
    f64: ToSql<Double, DB>,
    str: ToSql<Text, DB>,
    [u8]: ToSql<Binary, DB>,
{
    fn walk_ast<'b>(&'b self, mut pass: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        pass.unsafe_to_cache_prepared();
        pass.push_sql(&self.sql);
        self.rows.iter().flat_map(Row::values).try_for_each(|value| match value {
            Value::Null => pass.push_bind_param_value_only::<Nullable<BigInt>, Option<i64>>(&None),
            Value::Integer(number) => pass.push_bind_param_value_only::<BigInt, _>(number),
            Value::Real(number) => pass.push_bind_param_value_only::<Double, _>(number),
            Value::Text(text) => pass.push_bind_param_value_only::<Text, _>(text.as_str()),
            Value::RawText(bytes) | Value::Blob(bytes) => {
                pass.push_bind_param_value_only::<Binary, _>(bytes.as_slice())
            }
        })
    }
}

macro_rules! query {
    ($type:ident<$parameter:ident>: $row:ty) => {
        impl<$parameter> QueryId for $type<'_, $parameter> {
            type QueryId = ();
            const HAS_STATIC_QUERY_ID: bool = false;
        }

        impl<$parameter> diesel::query_builder::Query for $type<'_, $parameter> {
            type SqlType = $row;
        }

        impl<$parameter, C> RunQueryDsl<C> for $type<'_, $parameter> {}
    };
}

query!(EchoedParams<DB>: Text);
query!(EchoedRows<RowType>: RowType);
