//! livelite beside Diesel, sqlx and SQLCipher.

mod encrypted;
#[path = "../../../support/mod.rs"]
mod support;
mod with_diesel;
mod with_sqlx;
