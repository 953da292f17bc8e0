//! Keeps the result of any SQLite `SELECT` live. Subscribe to a query, get a snapshot, then get
//! just the rows and columns that change.
//!
//! ```
//! use livelite::{Database, Replica};
//!
//! let db = Database::open_in_memory()?; // or Database::open("app.db")
//! db.execute_batch("CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER, body TEXT)")?;
//!
//! let mut room = db.subscribe("SELECT id, body FROM messages WHERE room = ?1", (7,))?;
//! db.execute("INSERT INTO messages (room, body) VALUES (?1, ?2)", (7, "hello"))?;
//!
//! let mut replica = Replica::new();
//! while let Some(update) = room.try_recv()? {
//!     replica.apply(&update)?;
//! }
//! assert_eq!(replica.rows()[0].get::<String>("body")?, "hello");
//! # Ok::<(), livelite::Error>(())
//! ```
//!
//! Start at [`Database`]. A [`Live`] result holds rows in your own types. Beneath that, an [`Update`] is what a
//! [`Subscription`] receives, and a [`Replica`] applies it. The manual, in `docs/`, has the guarantees and which SQL gets which [`Strategy`].
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `bundled` (default) | SQLite itself, compiled in |
//! | `cli` (default) | the `livelite` command, and all that follows but for the ORMs |
//! | `serde` | rows as your own types, and `Serialize` for updates, rows and errors |
//! | `diesel`, `sqlx` | `livelite::diesel` and `livelite::sqlx`: live results of the ORM's own queries |
//! | `dispatch` | `Channel`: the protocol for one client, over any channel |
//! | `notify` | notices other processes' commits by file notification, ahead of the poll |
//! | `server` | `livelite::server`: HTTP and WebSocket routes for axum |
//! | `postgres` | the PostgreSQL wire protocol, in `livelite::server` |
//! | `remote` | `livelite::remote`: a client that reconnects, and a device that syncs |

#![cfg_attr(
    all(feature = "dispatch", not(feature = "server")),
    allow(dead_code, unused_imports, reason = "only a server has named queries, users and tenants")
)]

#[cfg(feature = "browser")]
#[doc(hidden)]
pub mod browser;
mod capture;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod config;
mod database;
mod defer;
mod delivery;
mod delta;
mod engine;
mod error;
mod live;
mod memory;
#[cfg(any(feature = "diesel", feature = "sqlx"))]
mod orm;
mod plan;
#[cfg(feature = "dispatch")]
mod protocol;
mod queries;
mod refresh;
#[cfg(feature = "remote")]
pub mod remote;
mod route;
#[cfg(feature = "server")]
pub mod server;
mod sqlite;
#[cfg(feature = "dispatch")]
mod sync;
mod syntax;
#[cfg(feature = "postgres")]
mod typing;
mod value;

#[cfg(fuzzing)]
pub use capture::parse_page;
pub use capture::{Change, ChangeKind, TableTracking, Track, TrackingState};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run as run_command;
pub use config::{Config, Limits};
pub use database::{
    Builder, ChangeFeed, Committed, Database, Event, Executed, PendingWrite, Pool, ReplicaPosition,
    Savepoint, Subscriber, Subscription, SubscriptionHandle, SubscriptionManager, Transaction,
};
pub use delivery::{ChangeFilter, ConnectionId, SubscriptionId};
#[cfg(feature = "serde")]
pub use delta::List;
pub use delta::{ListChange, Operation, Replica, ResultHash, Rows, RowsIter, Selective, Update};
pub use engine::{Listing, Metrics, Page, Query, Status, SubscriptionInfo};
pub use error::{Constraint, Error, ErrorCode, Result};
pub use live::{Live, LiveState, Select};
#[cfg(feature = "diesel")]
pub use orm::diesel;
#[cfg(feature = "sqlx")]
pub use orm::sqlx;
pub use plan::{Cost, Explanation, PlanNode, PlanOperator, Strategy, Wakes, WriteCost, WriteEffect};
#[cfg(feature = "dispatch")]
pub use protocol::Channel;
pub use rusqlite;
pub use sqlite::search_query;
pub use value::{ColumnIndex, IntoParams, Params, Row, Value};

/// Runs the examples in the manual. Those in `docs/embedding.md` run in `tests/integrations`, which has the ORMs.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/tenants.md"))]
struct Manual;
