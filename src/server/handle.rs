//! The public handle of a server.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use super::context::Context;
use super::{http, stall};

/// How long a shutdown waits for clients that do not read.
const SHUTDOWN_TIME: Duration = Duration::from_secs(12);

/// The routes and listeners for one database, or for a pool. Clones share it.
#[derive(Clone)]
pub struct Server(pub(super) Arc<Context>);

impl Server {
    /// Every HTTP route, to serve or to nest in another router.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> axum::Router<S> {
        http::router(self.0.clone())
    }

    /// Serves the routes until [`shutdown`](Self::shutdown).
    ///
    /// # Errors
    /// If the listener fails.
    pub async fn serve(&self, listener: TcpListener) -> std::io::Result<()> {
        let (listener, streams) = (
            stall::GuardedListener {
                listener,
                heartbeat: self.0.heartbeat,
                pool: self.0.tenants.pool.clone(),
            },
            self.0.streams.clone(),
        );
        let serving = axum::serve(listener, self.router())
            .with_graceful_shutdown(async move { streams.closing().await });
        let out_of_patience = async {
            self.0.streams.closing().await;
            tokio::time::sleep(SHUTDOWN_TIME).await;
        };
        tokio::select! {
            outcome = serving => outcome,
            () = out_of_patience => Ok(()),
        }
    }

    /// Serves the PostgreSQL wire protocol until [`shutdown`](Self::shutdown). The password is the
    /// [`token`](super::ServerBuilder::token); without one, clients get in only under [`allow_anyone`](super::ServerBuilder::allow_anyone).
    #[cfg(feature = "postgres")]
    pub async fn serve_postgres(&self, listener: TcpListener) {
        super::postgres::serve(&self.0, listener).await;
    }

    /// Closes the streams of every principal with this subject. Returns how many there were. The JWTs that the subject has so far
    /// are refused from then on. A hook has to refuse the subject by itself.
    pub fn disconnect(&self, subject: &str) -> usize {
        self.0.withdraw(subject, None)
    }

    /// Reads the config files again. Subscribers of a query that has changed get its new result, and those of one
    /// that is gone get `not_found`. It blocks, so call it from a plain thread.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("livelite.toml");
    /// std::fs::write(&path, "[queries]\nanswer = 'SELECT 41'").unwrap();
    /// let server = livelite::server::Server::builder(livelite::Database::open_in_memory()?).config_file(&path)?.build();
    /// std::fs::write(&path, "[queries]\nanswer = 'SELECT 42'").unwrap();
    /// server.reload()?;
    /// # Ok::<(), livelite::Error>(())
    /// ```
    ///
    /// # Errors
    /// At the first mistake, with its line. The old config then stays in force.
    pub fn reload(&self) -> crate::Result<()> {
        super::reload::reload(&self.0)
    }

    /// Closes the files, whoever still holds the server.
    #[cfg(feature = "cli")]
    pub(crate) fn close_files(&self) {
        let tenants = &self.0.tenants;
        if let Some(pool) = &tenants.pool {
            pool.open_tenants().iter().for_each(|tenant| _ = pool.close(tenant));
        }
        tenants.home.db.shared().shut_down();
    }

    /// Stops taking requests, lets the writes in hand finish, and closes the streams.
    pub async fn shutdown(&self) {
        _ = tokio::time::timeout(SHUTDOWN_TIME, self.0.streams.close()).await;
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("db", &self.0.tenants.home.db).finish_non_exhaustive()
    }
}
