//! What all of a server's handlers share.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::auth::Access;
use super::streams::{OpenStream, Streams, withdrawn};
use super::tenants::Tenants;
use crate::Result;
use crate::protocol::{Dispatcher, Offer};

const KEY_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Context {
    pub(super) tenants: Tenants,
    pub(super) access: Access,
    /// It is held for the length of a reload.
    pub(super) sources: Mutex<Sources>,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
    pub(super) heartbeat: Duration,
    pub(super) console_queries: Vec<(String, String)>,
    pub(super) streams: Arc<Streams>,
    /// Starts the task that follows a provider's keys.
    pub(super) key_watch: Once,
}

impl Context {
    /// Gives a stream its place. Access may have been withdrawn since its request was judged.
    pub(super) fn open_stream(&self, dispatcher: Dispatcher) -> Result<OpenStream> {
        let stream = self.streams.issue(dispatcher)?;
        self.confirm(&stream.dispatcher).map(|()| stream)
    }

    pub(super) fn confirm(&self, client: &Dispatcher) -> Result<()> {
        self.access.confirm(&client.principal, client.service.tenant())
    }

    /// Ends a user's streams, to one tenant or to all, and refuses the tokens that the user has so far. Returns the number of streams.
    pub(super) fn withdraw(&self, subject: &str, tenant: Option<&str>) -> usize {
        self.access.withdrawals.add(subject, tenant, SystemTime::now());
        self.streams.end(&withdrawn(), |client| {
            let is_meant = client.principal.subject.as_deref() == Some(subject)
                && tenant.is_none_or(|tenant| client.service.tenant() == Some(tenant));
            // The issuer's clock may be ahead of ours.
            if let Some(issued) = client.principal.issued.filter(|_| is_meant) {
                self.access.withdrawals.add(subject, tenant, issued);
            }
            is_meant
        })
    }

    /// Ends the streams whose tokens are no longer good. It verifies each, and so must not run on an async worker.
    pub(super) fn confirm_all(&self) {
        let mut refused = self.streams.dispatchers();
        refused.retain(|client| self.confirm(client).is_err());
        let addresses: HashSet<_> = refused.iter().map(Arc::as_ptr).collect();
        self.streams.end(&withdrawn(), |client| addresses.contains(&std::ptr::from_ref(client)));
    }

    /// Has a provider's withdrawal of a key reach the streams that are open, also while no token comes.
    pub(super) fn watch_keys(self: &Arc<Self>) {
        let key_set = |server: &Self| server.access.jwt.read().as_ref()?.key_set().cloned();
        if self.key_watch.is_completed() || key_set(self).is_none() {
            return;
        }
        let weak = Arc::downgrade(self);
        let watch = async move {
            loop {
                tokio::time::sleep(KEY_CHECK).await;
                let Some(server) = weak.upgrade() else { return };
                let Some(set) = key_set(&server).filter(|_| server.streams.len() > 0) else { continue };
                set.renew_if_old().await;
                if set.take_loss() {
                    _ = tokio::task::spawn_blocking(move || server.confirm_all()).await;
                }
            }
        };
        self.key_watch.call_once(|| drop(tokio::spawn(watch)));
    }
}

/// What a server's config is made from.
#[derive(Default)]
pub(super) struct Sources {
    pub(super) files: Vec<PathBuf>,
    /// The statements that were named in code.
    pub(super) built_in: Offer,
}
