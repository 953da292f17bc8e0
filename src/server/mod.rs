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
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
#[cfg(feature = "postgres")]
mod postgres;
mod stall;
#[cfg(feature = "cli")]
pub(crate) mod stdio;
mod tickets;

use std::sync::Arc;
use std::time::Duration;

pub use builder::ServerBuilder;
use tokio::net::TcpListener;

pub use crate::protocol::Principal;
use crate::protocol::Service;
use crate::{Database, Error, ErrorCode, Result};

/// How long a shutdown waits for clients that do not read.
const PATIENCE: Duration = Duration::from_secs(12);

/// The routes and listeners for one database. Clones share it.
#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    service: Arc<Service>,
    access: auth::Access,
    hosts: Vec<String>,
    origins: Vec<String>,
    heartbeat: Duration,
    console_queries: &'static [(&'static str, &'static str)],
    tickets: Arc<tickets::Tickets>,
}

impl Server {
    /// A server that is read-only and denies every request, until told otherwise.
    pub fn builder(db: Database) -> ServerBuilder {
        ServerBuilder::new(db)
    }

    /// Every HTTP route, to serve or to nest in another router.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> axum::Router<S> {
        http::router(self.clone())
    }

    /// Serves the routes until [`shutdown`](Self::shutdown).
    ///
    /// # Errors
    /// If the listener fails.
    pub async fn serve(&self, listener: TcpListener) -> std::io::Result<()> {
        let (listener, tickets) =
            (stall::GuardedListener { listener, heartbeat: self.0.heartbeat }, self.0.tickets.clone());
        let serving = axum::serve(listener, self.router())
            .with_graceful_shutdown(async move { tickets.closing().await });
        let out_of_patience = async {
            self.0.tickets.closing().await;
            tokio::time::sleep(PATIENCE).await;
        };
        tokio::select! {
            outcome = serving => outcome,
            () = out_of_patience => Ok(()),
        }
    }

    /// Serves the PostgreSQL wire protocol until [`shutdown`](Self::shutdown). The password is the
    /// [`token`](ServerBuilder::token); without one, clients get in only under [`allow_anyone`](ServerBuilder::allow_anyone).
    #[cfg(feature = "postgres")]
    pub async fn serve_postgres(&self, listener: TcpListener) {
        postgres::serve(self, listener).await;
    }

    /// Closes the streams of every principal with this subject. Returns how many there were.
    pub fn disconnect(&self, subject: &str) -> usize {
        self.0.tickets.revoke(subject)
    }

    /// Stops taking requests, lets the writes in hand finish, and closes the streams.
    pub async fn shutdown(&self) {
        _ = tokio::time::timeout(PATIENCE, self.0.tickets.close()).await;
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("db", &self.0.service.db).finish_non_exhaustive()
    }
}

/// Runs work that may wait for the writer, off the runtime's own threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorCode::Internal, "the request panicked")))
}
