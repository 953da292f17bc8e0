//! Live results of sqlx's queries. `docs/embedding.md` has an example, which also shows [`Database::published`](crate::Database::published).

use pollster::block_on;
use sqlx::query::{QueryAs, QueryScalar};
use sqlx::{
    Arguments, AssertSqlSafe, ColumnIndex, Connection, Database, Decode, Encode, Execute, Executor, FromRow,
    IntoArguments, Row as _, Type,
};

use super::echo;
use crate::error::Result;
use crate::value::{Params, Row, Value};
use crate::{Query, Select};

/// The rows of `sqlx::query_as`, as `fetch_all` would give them.
pub fn select<'q, DB, T, A>(query: QueryAs<'q, DB, T, A>) -> Select<Vec<T>>
where
    DB: Backend,
    T: for<'r> FromRow<'r, DB::Row> + Send + 'static,
    A: IntoArguments<DB> + 'q,
{
    select_as(query)
}

/// The same for `sqlx::query_scalar`.
pub fn select_scalar<'q, DB, T, A>(query: QueryScalar<'q, DB, T, A>) -> Select<Vec<T>>
where
    DB: Backend,
    T: Send + 'static,
    (T,): for<'r> FromRow<'r, DB::Row>,
    A: IntoArguments<DB> + 'q,
{
    select_with(query, |row| <(T,)>::from_row(row).map(|(value,)| value))
}

/// The rows of any query, each read by `T`'s `FromRow`. It is for `query!` and `query_as!`, whose own way to read a row is private.
pub fn select_as<'q, DB, T>(query: impl Execute<'q, DB>) -> Select<Vec<T>>
where
    DB: Backend,
    T: for<'r> FromRow<'r, DB::Row> + 'static,
{
    select_with(query, |row| T::from_row(row))
}

fn select_with<'q, DB: Backend, T: 'static>(
    mut query: impl Execute<'q, DB>,
    read: fn(&DB::Row) -> sqlx::Result<T>,
) -> Select<Vec<T>> {
    let params = query
        .take_arguments()
        .map_err(echo::wrong_params)
        .and_then(|given| DB::params(given.unwrap_or_default()));
    Select::decoded(Query { params, ..Query::new(query.sql().as_str()) }, move |rows| {
        echo::decode(rows, |sql, rows| {
            DB::rows(sql, rows)?.iter().map(|row| read(row).map_err(echo::wrong_row)).collect()
        })
    })
}

/// sqlx's `Sqlite`.
pub trait Backend: Database {
    #[doc(hidden)]
    fn params(arguments: Self::Arguments) -> Result<Params>;
    #[doc(hidden)]
    fn rows(sql: String, rows: &[Row]) -> Result<Vec<Self::Row>>;
}

impl<DB: Database> Backend for DB
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    usize: ColumnIndex<DB::Row>,
    String: for<'r> Decode<'r, DB> + for<'q> Encode<'q, DB> + Type<DB>,
    Option<i64>: for<'q> Encode<'q, DB> + Type<DB>,
    f64: for<'q> Encode<'q, DB> + Type<DB>,
    Vec<u8>: for<'q> Encode<'q, DB> + Type<DB>,
{
    fn params(arguments: DB::Arguments) -> Result<Params> {
        if arguments.len() == 0 {
            return Ok(Params::default());
        }
        let rows = fetch::<DB>(echo::params_sql(arguments.len()), arguments)?;
        let echoed: sqlx::Result<Vec<String>> = rows.iter().map(|row| row.try_get_unchecked(0)).collect();
        echo::read_params(&echoed.map_err(echo::wrong_params)?)
    }

    fn rows(sql: String, rows: &[Row]) -> Result<Vec<DB::Row>> {
        let mut arguments = DB::Arguments::default();
        for value in rows.iter().flat_map(Row::values) {
            let added = match value {
                Value::Null => arguments.add(None::<i64>),
                Value::Integer(number) => arguments.add(Some(*number)),
                Value::Real(number) => arguments.add(*number),
                Value::Text(text) => arguments.add(text.clone()),
                Value::RawText(bytes) | Value::Blob(bytes) => arguments.add(bytes.clone()),
            };
            added.map_err(echo::wrong_row)?;
        }
        fetch::<DB>(sql, arguments)
    }
}

/// A connection to SQLite has a thread of its own and needs no runtime, so waiting for it here cannot hold that thread up.
fn fetch<DB: Database>(sql: String, arguments: DB::Arguments) -> Result<Vec<DB::Row>>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    let open = || match DB::NAME {
        "SQLite" => block_on(DB::Connection::connect("sqlite::memory:")).map_err(echo::no_connection),
        other => Err(echo::no_connection(format!("the query is for {other}"))),
    };
    echo::with_connection(open, |connection| {
        block_on(connection.fetch_all((AssertSqlSafe(sql), Some(arguments)))).map_err(echo::wrong_row)
    })
}
