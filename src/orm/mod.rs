//! Live results of an ORM's own queries, in the ORM's own types.
//!
//! Neither ORM lets another crate read a query's parameters or make a row. So both go through an empty database in memory,
//! on a connection of the ORM's own: `echo` writes the statements. The modules are generic over the ORM's back end, since
//! naming its SQLite types would hold all of livelite's builds to the versions of SQLite that the ORMs accept.

#[cfg(feature = "diesel")]
pub mod diesel;
mod echo;
#[cfg(feature = "sqlx")]
pub mod sqlx;
