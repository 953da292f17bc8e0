//! What a client is served: one database, under the server's rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::grants::{Grants, Scope};
use super::named::Named;
use super::once::IdempotencyStore;
use super::outgoing::Snapshots;
use super::threads::{Share, Stock};
use crate::sync::Device;
use crate::{Database, Error, ErrorCode, Result};

#[derive(Debug)]
pub(crate) struct Service {
    pub(crate) db: Database,
    pub(crate) rules: Arc<Rules>,
    pub(crate) local: Arc<Local>,
}

/// What holds for all of a server's files.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub(crate) allow_writes: bool,
    pub(crate) is_replica: bool,
    /// For how long. Without it, a write cannot have an id.
    pub(crate) remember_writes: Option<Duration>,
    /// Where a replica's clients should send their writes.
    pub(crate) primary: Option<String>,
    /// The `subscribe` requests that a connection may make each second, and in one burst.
    pub(crate) rate: Option<(u32, u32)>,
    pub(crate) threads: Stock,
    /// Where the file is a device's, named writes go to its server.
    pub(crate) device: Option<Arc<Device>>,
    /// A reload replaces it.
    pub(crate) offer: RwLock<Offer>,
}

/// What a server keeps for one file.
#[derive(Debug, Default)]
pub(crate) struct Local {
    pub(crate) scope: Scope,
    pub(crate) write_ids: Option<Arc<IdempotencyStore>>,
    pub(super) snapshots: Snapshots,
    threads: Option<Share>,
    #[cfg(feature = "server")]
    pub(super) offering: parking_lot::Mutex<Option<Arc<crate::sync::Offering>>>,
    /// The id by which devices know the file, as it was last read.
    #[cfg(feature = "server")]
    pub(super) sync_id: parking_lot::Mutex<Option<String>>,
}

impl Local {
    #[cfg(feature = "browser")]
    pub(crate) fn of_sole_server(db: &Database, remember_writes: Option<Duration>) -> Self {
        let write_ids = remember_writes.map(|duration| IdempotencyStore::of_sole_server(duration, db).into());
        Self { write_ids, ..Self::default() }
    }

    /// It reads the schema, and so may block.
    pub(crate) fn new(scope: Scope, db: &Database, rules: &Rules) -> Self {
        let duration = rules.remember_writes.filter(|_| rules.allow_writes);
        #[cfg(feature = "server")]
        let syncs =
            rules.allow_writes && rules.offer.read().has_shapes() && !matches!(scope, Scope::NoTenant);
        Self {
            // So that each backup from now on has the id. After a failure, the first device makes the tables.
            #[cfg(feature = "server")]
            sync_id: syncs.then(|| crate::sync::create_tables(db, None).ok()).flatten().into(),
            write_ids: duration.map(|duration| IdempotencyStore::new(duration, db).into()),
            threads: matches!(scope, Scope::Tenant(_)).then(Share::new),
            scope,
            ..Self::default()
        }
    }
}

/// What end users can ask for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offer {
    pub(crate) named: BTreeMap<String, Arc<Named>>,
    pub(crate) grants: Option<Arc<Grants>>,
    /// How long a device may stay away, if the config says so.
    pub(crate) forget_devices: Option<Duration>,
}

impl Offer {
    pub(super) fn has_shapes(&self) -> bool {
        self.named.values().any(|named| named.definition.is_shape())
    }

    pub(crate) fn add(&mut self, name: &str, named: Named) -> Result<()> {
        match self.named.insert(name.into(), named.into()) {
            Some(_) => Err(Error::bad_request("the name is given twice")),
            None => Ok(()),
        }
    }
}

impl Rules {
    pub(crate) fn grants(&self) -> Option<Arc<Grants>> {
        self.offer.read().grants.clone()
    }
}

impl Service {
    pub(crate) fn new(db: Database, rules: Rules, scope: Scope) -> Self {
        Self { local: Local::new(scope, &db, &rules).into(), rules: rules.into(), db }
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        if let Scope::Tenant(name) = &self.local.scope { Some(name) } else { None }
    }

    /// Runs work that may wait for the writer, off the runtime's own threads.
    #[cfg(feature = "server")]
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = match &self.local.threads {
            Some(share) => Some(share.turn(&self.rules.threads).await),
            None => None,
        };
        let work_in_turn = move || {
            let _turn = turn;
            work()
        };
        let outcome = tokio::task::spawn_blocking(work_in_turn).await;
        outcome.unwrap_or_else(|_| Err(Error::new(ErrorCode::Internal, "the request panicked")))
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        let (shared, most) = (self.db.shared(), self.db.shared().config.limits.request_bytes);
        let too_large =
            || Error::new(ErrorCode::TooLarge, format!("the request is larger than {most} bytes"));
        if bytes > most { Err(shared.refused(too_large())) } else { Ok(()) }
    }

    pub(super) fn named(&self, name: &str, is_write: bool) -> Result<Arc<Named>> {
        let kind = if is_write { "write" } else { "query" };
        let found = self.rules.offer.read().named.get(name).cloned();
        found
            .filter(|named| named.definition.is_write == is_write)
            .ok_or_else(|| Error::new(ErrorCode::NotFound, format!("there is no {kind} of that name")))
    }

    pub(crate) fn check_writes(&self) -> Result<()> {
        let why = match &self.rules.primary {
            _ if self.rules.allow_writes => return Ok(()),
            Some(primary) => format!("this server is a replica: send writes to {primary}"),
            None if self.rules.is_replica => "this server is a replica: send writes to the primary".into(),
            None => "this server is read-only: it was started without --allow-writes".into(),
        };
        Err(Error::new(ErrorCode::Forbidden, why))
    }
}
