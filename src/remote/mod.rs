//! The two ways to use `livelite serve`. A [`Device`] keeps a part of the server's database in a file, and works offline.
//! A [`Client`] has the server run its queries. It reconnects by itself, and needs a tokio runtime.
//!
//! ```
//! # #[cfg(feature = "server")]
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! # let server = livelite::server::Server::builder(livelite::Database::open_in_memory()?).allow_anyone().allow_writes(true).build();
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
//! # let url = format!("http://{}", listener.local_addr().unwrap());
//! # tokio::spawn(async move { server.serve(listener).await });
//! let client = livelite::remote::Client::connect(&url).await?;
//! client.execute("CREATE TABLE messages (body TEXT)", ()).await?;
//! let mut messages = client.subscribe("SELECT body FROM messages", ())?;
//! client.execute("INSERT INTO messages VALUES (?)", ["hello"]).await?;
//!
//! let mut replica = livelite::Replica::new();
//! while replica.rows().is_empty() {
//!     replica.apply(&messages.recv().await.unwrap()?)?;
//! }
//! # Ok::<(), livelite::Error>(())
//! # }).unwrap();
//! ```

mod client;
mod device;
mod dial;
mod link;
mod live;
mod once;
mod subscription;
mod uplink;
mod wire;

pub use crate::sync::{Pending, Progress, Refused, SyncStatus};
pub use client::{Client, ClientBuilder, Write};
pub use device::{Device, DeviceBuilder, Follow};
pub use link::ConnectionState;
pub use subscription::{ChangeFeed, Subscription};
