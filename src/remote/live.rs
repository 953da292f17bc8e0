//! One subscription on the server, as the connection's task holds it.

use serde_json::json;
use tokio::sync::watch;

use super::wire::Message;
use crate::{Error, Replica, Result};

/// A subscription's present rows, or what ended it. There is nothing before its first update.
pub(super) type Held = Option<Result<Replica>>;

pub(super) struct Live {
    fields: String,
    replica: Replica,
    held: watch::Sender<Held>,
    stage: Stage,
    /// How many requests to rebind this connection has carried. An update that follows fewer is not passed on.
    rebinds: u32,
}

enum Stage {
    ToSubscribe,
    /// With the fields of that request.
    ToRebind(String),
    Subscribed,
}

impl Live {
    pub(super) fn new(fields: String, held: watch::Sender<Held>) -> Self {
        Self { fields, replica: Replica::new(), held, stage: Stage::ToSubscribe, rebinds: 0 }
    }

    pub(super) fn rebound(self, fields: String, request: String, held: watch::Sender<Held>) -> Self {
        let stage = if let Stage::ToSubscribe = self.stage { self.stage } else { Stage::ToRebind(request) };
        Self { fields, held, stage, ..self }
    }

    /// The type and the fields of the request that is due.
    pub(super) fn next_request(&mut self) -> Option<(&'static str, String)> {
        match std::mem::replace(&mut self.stage, Stage::Subscribed) {
            Stage::ToSubscribe => {
                let since = json!(self.replica.hash().map(ToString::to_string));
                Some(("subscribe", format!(r#"{},"since":{since}"#, self.fields)))
            }
            Stage::ToRebind(fields) => {
                self.rebinds += 1;
                Some(("rebind", fields))
            }
            Stage::Subscribed => None,
        }
    }

    /// No request of it is longer.
    pub(super) fn request_size(&self) -> usize {
        self.fields.len()
    }

    pub(super) fn interrupt(&mut self) {
        (self.stage, self.rebinds) = (Stage::ToSubscribe, 0);
    }

    /// Returns whether the subscription goes on.
    pub(super) fn apply(&mut self, message: Message) -> Result<bool> {
        let is_current = matches!(self.stage, Stage::Subscribed) && message.rebinds == self.rebinds;
        // The server would go on under the old parameters.
        if let Some(error) = message.error().filter(|_| message.refused && is_current) {
            self.end(error);
            return Ok(false);
        }
        // Without a hash, the next connection brings a snapshot.
        let applied = message.apply_to(&mut self.replica).inspect_err(|_| self.replica = Replica::new());
        if applied? && is_current {
            self.held.send_replace(Some(Ok(self.replica.clone())));
        }
        Ok(true)
    }

    pub(super) fn end(&self, error: Error) {
        self.held.send_replace(Some(Err(error)));
    }
}
