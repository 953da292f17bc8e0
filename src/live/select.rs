//! Queries, with the way from their rows to a value of the application's.

use crate::delta::{Operation, Rows, patch_items};
use crate::engine::Query;
use crate::error::{Error, ErrorCode, Result};
use crate::value::Row;

/// What a [`Live`](crate::Live) result shows: one or more queries, and how their rows become a `T`.
///
/// A tuple of these converts into one, whose queries advance together.
///
/// ```
/// use livelite::{Database, Query, Select};
///
/// let db = Database::open_in_memory()?;
/// db.execute_batch("CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO tasks VALUES (1, 'write')")?;
/// let titles = Select::map("SELECT title FROM tasks", |row| row.get::<String>("title"));
/// let second = Select::map(Query::new("SELECT title FROM tasks WHERE id = ?").params([2]), |row| row.get::<String>(0));
///
/// let live = db.live((titles, second.optional()));
/// assert_eq!(live.value(), Some(&(vec!["write".into()], None)));
/// # Ok::<(), livelite::Error>(())
/// ```
#[must_use]
pub struct Select<T> {
    pub(super) queries: Vec<Query>,
    pub(super) reader: Box<dyn Reader<T>>,
}

/// Makes a value of the results of a [`Select`]'s queries, which are its *parts*.
pub(super) trait Reader<T>: Send {
    fn read(&mut self, parts: &[&Rows]) -> Result<T>;

    /// Brings `value` in line with a delta of one part. After an error, `value` is of no further use.
    fn patch(&mut self, value: &mut T, part: usize, delta: Delta<'_>) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) struct Delta<'a> {
    pub(super) before: &'a Rows,
    pub(super) operations: &'a [Operation],
    pub(super) after: &'a Rows,
}

/// It decodes only the rows that change.
struct Items<Decode>(Decode);

impl<T, Decode: FnMut(&[Row]) -> Result<Vec<T>> + Send> Reader<Vec<T>> for Items<Decode> {
    fn read(&mut self, parts: &[&Rows]) -> Result<Vec<T>> {
        self.0(&parts[0].to_vec())
    }

    fn patch(&mut self, items: &mut Vec<T>, _: usize, delta: Delta<'_>) -> Result<()> {
        patch_items(items, delta.before.clone(), delta.operations, &mut self.0, |_, _| ())
    }
}

/// It decodes only the first row.
struct First<T, U> {
    items: Box<dyn Reader<Vec<T>>>,
    finish: fn(Option<T>) -> Result<U>,
}

impl<T, U> Reader<U> for First<T, U> {
    fn read(&mut self, parts: &[&Rows]) -> Result<U> {
        let first = Rows::new(parts[0].header(), parts[0].get(0).cloned());
        (self.finish)(self.items.read(&[&first])?.pop())
    }

    fn patch(&mut self, value: &mut U, _: usize, delta: Delta<'_>) -> Result<()> {
        self.read(&[delta.after]).map(|first| *value = first)
    }
}

impl<T: 'static> Select<Vec<T>> {
    /// All the rows, each as `read` makes it.
    pub fn map(query: impl Into<Query>, mut read: impl FnMut(&Row) -> Result<T> + Send + 'static) -> Self {
        Self::decoded(query.into(), move |rows| rows.iter().map(&mut read).collect())
    }

    /// All the rows, each [deserialized](Row::deserialize).
    #[cfg(feature = "serde")]
    pub fn rows(query: impl Into<Query>) -> Self
    where
        T: serde::de::DeserializeOwned,
    {
        Self::map(query, |row| row.deserialize())
    }

    /// `decode` returns one item for each row.
    pub(crate) fn decoded(
        query: Query,
        decode: impl FnMut(&[Row]) -> Result<Vec<T>> + Send + 'static,
    ) -> Self {
        Self { queries: vec![query], reader: Box::new(Items(decode)) }
    }

    /// Just the first row. While there is none, the result fails with `not_found`.
    pub fn one(self) -> Select<T> {
        self.first(|row| row.ok_or_else(|| Error::new(ErrorCode::NotFound, "the query has no row")))
    }

    /// Just the first row, if there is one.
    pub fn optional(self) -> Select<Option<T>> {
        self.first(Ok)
    }

    fn first<U: 'static>(self, finish: fn(Option<T>) -> Result<U>) -> Select<U> {
        Select { queries: self.queries, reader: Box::new(First { items: self.reader, finish }) }
    }
}

impl<T: rusqlite::types::FromSql + 'static> Select<T> {
    /// The first column of the first row, such as a count.
    pub fn value(query: impl Into<Query>) -> Self {
        Select::map(query, |row| row.get(0)).one()
    }
}

impl<T> std::fmt::Debug for Select<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.queries.iter().map(|query| &query.sql)).finish()
    }
}
