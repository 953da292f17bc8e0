//! Parameters as callers give them.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, ToSql};

use super::Value;
use crate::error::{Error, Result};

/// Values for a statement's parameters. Most callers pass a tuple instead: see [`IntoParams`].
///
/// ```
/// use livelite::{Database, Params};
///
/// let db = Database::open_in_memory()?;
/// let rows = db.query("SELECT :a + :b", Params::named([("a", 1), ("b", 2)]))?;
/// assert_eq!(rows[0].get::<i64>(0)?, 3);
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Params {
    /// The first value binds parameter 1, and so on.
    Positional(Vec<Value>),
    /// The name `room` binds `:room`, `@room` and `$room`. With a prefix, it binds that form alone.
    Named(Vec<(String, Value)>),
}

impl Default for Params {
    fn default() -> Self {
        Self::Positional(Vec::new())
    }
}

impl Params {
    /// Named parameters from pairs.
    pub fn named(pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Self {
        Self::Named(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Anything that serves as parameters: `()`, [`Params`], and tuples, arrays, vectors and maps by name
/// of what converts into a [`Value`]. For other `ToSql` types, use rusqlite's `params!` or `named_params!`.
///
/// ```
/// use livelite::{Database, rusqlite::named_params};
///
/// let db = Database::open_in_memory()?;
/// let by_position = db.query("SELECT ?1, ?2", (7, "hello"))?;
/// let by_name = db.query("SELECT :room, :body", named_params! { ":room": 7, ":body": "hello" })?;
/// assert_eq!(by_position[0].values(), by_name[0].values());
/// # Ok::<(), livelite::Error>(())
/// ```
pub trait IntoParams {
    /// Converts to owned values.
    ///
    /// # Errors
    /// [`ErrorCode::Params`](crate::ErrorCode::Params) if a value has no SQLite form.
    fn into_params(self) -> Result<Params>;
}

/// Since rusqlite 0.44, a `ToSql` gives its value to SQLite alone.
fn through_sqlite(source: &dyn ToSql) -> Result<Value> {
    thread_local!(static SCRATCH: Result<Connection> = Connection::open_in_memory().map_err(Error::from));
    SCRATCH.with(|scratch| {
        Ok(scratch
            .as_ref()
            .map_err(Clone::clone)?
            .prepare_cached("SELECT ?")?
            .query_row([source], |row| row.get(0))?)
    })
}

fn positional(values: impl IntoIterator<Item = impl Into<Value>>) -> Result<Params> {
    Ok(Params::Positional(values.into_iter().map(Into::into).collect()))
}

macro_rules! into_params {
    ($([$($generics:tt)*] $type:ty: $given:pat => $params:expr;)*) => {
        $(impl<$($generics)*> IntoParams for $type {
            fn into_params(self) -> Result<Params> {
                let $given = self;
                $params
            }
        })*
    };
}

into_params! {
    [] Params: params => Ok(params);
    [] (): () => Ok(Params::default());
    [T: Into<Value>, const N: usize] [T; N]: values => positional(values);
    [T: Into<Value>] Vec<T>: values => positional(values);
    [] &[Value]: values => positional(values);
    [] &[&dyn ToSql]: values => values.iter().copied().map(through_sqlite).collect::<Result<_>>().map(Params::Positional);
    [] &[(&str, &dyn ToSql)]: pairs =>
        pairs.iter().map(|&(name, value)| Ok((name.into(), through_sqlite(value)?))).collect::<Result<_>>().map(Params::Named);
    [T: Clone + Into<Value>, const N: usize] &[(&str, T); N]: pairs => Ok(Params::named(pairs.clone()));
    [K: Into<String>, T: Into<Value>, S] HashMap<K, T, S>: map => Ok(Params::named(map));
    [K: Into<String>, T: Into<Value>] BTreeMap<K, T>: map => Ok(Params::named(map));
}

macro_rules! tuples {
    () => {};
    ($first:ident $first_type:ident $($name:ident $type:ident)*) => {
        into_params! {
            [$first_type: Into<Value>, $($type: Into<Value>),*] ($first_type, $($type),*): ($first, $($name),*) =>
                Ok(Params::Positional(vec![$first.into(), $($name.into()),*]));
        }
        tuples!($($name $type)*);
    };
}

tuples!(a A b B c C d D e E f F g G h H i I j J k K l L m M n N o O p P);
