//! The PostgreSQL wire protocol. pgwire supplies the messages and SCRAM.
//!
//! `startup` lets a client in, and `session` answers its messages. `command` reads what a `statement` is, and `dialect` puts
//! it into SQLite's SQL. `run` carries it out, or `pipeline` a `batch` of them as one. `cursor` turns updates into rows, and `stream` sends
//! them. `describe` chooses PostgreSQL's `types` for SQLite's values, and `parameters` and `times` go the other way.

mod batch;
mod blocks;
mod command;
mod cursor;
mod describe;
mod dialect;
mod fault;
mod parameters;
mod pipeline;
mod run;
mod session;
mod settings;
mod startup;
mod statement;
mod stream;
mod times;
mod types;
mod wire;

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::server::context::Context;

pub(super) async fn serve(server: &Arc<Context>, listener: TcpListener) {
    let door = Arc::new(startup::Door::new(server));
    loop {
        tokio::select! {
            (stream, _) = super::stall::accept(&listener, server.tenants.pool.as_ref()) => drop(tokio::spawn(door.clone().admit(stream))),
            () = server.streams.closing() => return,
        }
    }
}

#[cfg(fuzzing)]
pub(super) fn read_statements(dispatcher: &crate::protocol::Dispatcher, text: &str) {
    let db = &dispatcher.service.db;
    let statements = crate::syntax::tokens::split_statements(text);
    for command in statements.into_iter().flat_map(command::Command::parse) {
        if let Ok(statement) = statement::Statement::new(describe::Schema::Committed(db), command, &[]) {
            statement.shape.columns(dispatcher, statement.sql(), &[], None);
        }
    }
}
