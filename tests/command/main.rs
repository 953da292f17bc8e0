//! The built command, on real files and sockets.

mod access;
mod cli;
mod grants;
mod http;
mod load;
mod migrate;
mod named;
mod networks;
mod once;
mod postgres;
#[path = "../support/process.rs"]
mod process;
mod reload;
mod remote;
mod socket;
mod stdio;
#[path = "../support/mod.rs"]
mod support;
mod sync;
mod tenants;
mod tokens;
mod transcripts;
mod writes;
