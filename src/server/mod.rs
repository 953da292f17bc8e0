//! Serves a database over HTTP, WebSocket and the PostgreSQL wire protocol.
//!
//! Mount the routes in your own axum application, behind your own authentication:
//!
//! ```
//! use livelite::server::{Principal, Server};
//! use livelite::{Database, Error, ErrorCode};
//!
//! let db = Database::open_in_memory()?;
//! db.execute_batch("CREATE TABLE notes (id INTEGER PRIMARY KEY, owner TEXT, body TEXT)")?;
//!
//! let server = Server::builder(db)
//!     .query("my_notes", "SELECT id, body FROM notes WHERE owner = :jwt_sub")?
//!     .authenticate(|request| async move {
//!         // Here, an earlier layer has put the signed-in user's name into the request.
//!         let user = request.extensions.get::<String>().map(Principal::user);
//!         user.ok_or_else(|| Error::new(ErrorCode::Unauthorized, "sign in first"))
//!     })
//!     .allow_host("notes.example")
//!     .build();
//! let app: axum::Router = axum::Router::new().nest("/live", server.router());
//! # Ok::<(), livelite::Error>(())
//! ```

mod auth;
mod builder;
pub(crate) mod config;
mod console;
mod context;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handle;
mod http;
mod jwks;
mod jwt;
#[cfg(feature = "postgres")]
mod postgres;
mod reload;
mod secret;
mod stall;
#[cfg(feature = "cli")]
pub(crate) mod stdio;
mod streams;
mod tenants;
pub(crate) mod text;
mod withdrawals;

pub use builder::ServerBuilder;
pub use handle::Server;

pub use crate::protocol::Principal;
