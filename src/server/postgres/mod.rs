//! The PostgreSQL wire protocol. pgwire supplies the messages and SCRAM.
//!
//! `startup` lets a client in, `session` answers its messages, `command` reads what a statement
//! is, `run` carries it out, `cursor` turns updates into rows, and `stream` sends them. `describe`
//! and `types` put PostgreSQL's types on SQLite's values.

mod command;
mod cursor;
mod describe;
mod fault;
mod run;
mod session;
mod startup;
mod stream;
mod types;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use crate::server::context::Context;

pub(super) async fn serve(server: &Arc<Context>, listener: TcpListener) {
    let door = Arc::new(startup::Door::new(server));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = server.tickets.closing() => return,
        };
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(door.clone().admit(stream))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a PostgreSQL client");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[cfg(fuzzing)]
pub(super) fn read_statements(dispatcher: &crate::protocol::Dispatcher, text: &str) {
    let db = &dispatcher.service.db;
    for command in command::split(text).into_iter().flat_map(command::Command::parse) {
        if let Some((sql, Ok(shape))) = command.sql().map(|sql| (sql, describe::Shape::of(db, sql))) {
            describe::parameter_types(db, sql, shape.parameter_count());
            shape.columns(dispatcher, sql, &[], None);
        }
    }
}
