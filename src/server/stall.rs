//! Dropping clients that have stopped reading.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;

/// A client that takes no byte for this many heartbeats is dropped.
pub(super) const MISSED_HEARTBEATS: u32 = 4;

pub(super) type Socket = Pin<Box<TimeoutWriter<TcpStream>>>;

pub(super) fn guarded(stream: TcpStream, heartbeat: Duration) -> Socket {
    _ = stream.set_nodelay(true);
    let mut socket = TimeoutWriter::new(stream);
    socket.set_timeout(Some(heartbeat.saturating_mul(MISSED_HEARTBEATS)));
    Box::pin(socket)
}

pub(super) struct GuardedListener {
    pub(super) listener: TcpListener,
    pub(super) heartbeat: Duration,
}

impl Listener for GuardedListener {
    type Io = Socket;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Socket, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.listener).await;
        (guarded(stream, self.heartbeat), address)
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
