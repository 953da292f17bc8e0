//! Messages in and out of a socket, with a bound on what is buffered either way.

use bytes::BytesMut;
use pgwire::messages::{DecodeContext, PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fault::{Fault, Outcome};
use crate::server::stall::Socket;

const FLUSH_AT: usize = 32 << 10;
/// The most that a client may send in one message before it is let in.
const BEFORE_LOGIN: usize = 16 << 10;

pub(super) struct Wire {
    stream: Socket,
    pub(super) context: DecodeContext,
    pub(super) most: usize,
    /// Whether the client is pgjdbc, which has its own way with dates.
    pub(super) is_jdbc: bool,
    input: BytesMut,
    output: BytesMut,
}

impl Wire {
    pub(super) fn new(stream: Socket) -> Self {
        let context = DecodeContext::new(pgwire::messages::ProtocolVersion::PROTOCOL3_0);
        Self {
            stream,
            context,
            most: BEFORE_LOGIN,
            is_jdbc: false,
            input: BytesMut::new(),
            output: BytesMut::new(),
        }
    }

    pub(super) async fn receive(&mut self) -> Outcome<Frontend> {
        loop {
            if let Some(message) = Frontend::decode(&mut self.input, &self.context).map_err(Fault::broken)? {
                return Ok(message);
            } else if self.input.len() > self.most {
                return Err(
                    Fault::new("54000", format!("the message is larger than {} bytes", self.most)).fatal()
                );
            }
            self.read().await?;
        }
    }

    async fn read(&mut self) -> Outcome {
        self.input.reserve(2048);
        match self.stream.read_buf(&mut self.input).await {
            Ok(1..) => Ok(()),
            _ => Err(Fault::broken("the client has left")),
        }
    }

    /// Resolves when the client leaves. What it sends meanwhile is kept for later.
    pub(super) async fn left(&mut self) -> Fault {
        while self.input.len() <= self.most {
            if let Err(fault) = self.read().await {
                return fault;
            }
        }
        std::future::pending().await
    }

    pub(super) async fn send(&mut self, message: Backend) -> Outcome {
        message.encode(&mut self.output).map_err(Fault::broken)?;
        if self.output.len() > FLUSH_AT { self.flush().await } else { Ok(()) }
    }

    pub(super) async fn flush(&mut self) -> Outcome {
        let is_large = self.output.len() > 2 * FLUSH_AT;
        self.stream.write_all_buf(&mut self.output).await.map_err(Fault::broken)?;
        if is_large {
            self.output = BytesMut::new();
        }
        Ok(())
    }
}
