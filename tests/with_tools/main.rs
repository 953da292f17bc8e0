//! Tests that need other programs, which `.ci/run` installs: `psql`, Python with psycopg and Alembic, Node with
//! the packages of `clients/js`, `openssl` and `litestream`.

mod drivers;
mod keys;
mod litestream;
mod migrations;
#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;
