//! The built command, on real files and sockets.

mod access;
mod cli;
mod http;
mod load;
mod postgres;
#[path = "../support/process.rs"]
mod process;
mod remote;
mod socket;
mod stdio;
#[path = "../support/mod.rs"]
mod support;
