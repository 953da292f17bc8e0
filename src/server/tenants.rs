//! Which file a request is served from. Nothing is opened, or even looked for, before the request has proved its right.

use std::sync::Arc;

use ahash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use crate::database::Opened;
use crate::protocol::{Local, Principal, Rules, Schema, Scope, Service};
use crate::{Database, Error, ErrorCode, Pool, Result};

type Opening = Shared<BoxFuture<'static, Result<Arc<Service>>>>;

pub(super) struct Tenants {
    /// The only file. With a pool, it is an empty database that answers guests alike for every name.
    pub(super) home: Arc<Service>,
    pub(super) pool: Option<Pool>,
    /// All who wait for one file share one thread, so a locked file cannot take them all.
    openings: Arc<Mutex<HashMap<String, Opening>>>,
}

pub(super) fn schema<'a>(home: &'a Database, pool: Option<&Pool>) -> Schema<'a> {
    if pool.is_some() { Schema::Unknown(home) } else { Schema::Of(home) }
}

impl Tenants {
    pub(super) fn new(home: Service, pool: Option<Pool>) -> Self {
        Self { home: home.into(), pool, openings: Arc::default() }
    }

    pub(super) fn rules(&self) -> &Arc<Rules> {
        &self.home.rules
    }

    pub(super) fn schema(&self) -> Schema<'_> {
        schema(&self.home.db, self.pool.as_ref())
    }

    /// A guest gets the empty database, unless `grant` is for this tenant.
    pub(super) async fn admit(
        &self,
        tenant: Option<&str>,
        principal: &Principal,
        grant: Option<&str>,
    ) -> Result<Arc<Service>> {
        let (Some(pool), Some(tenant)) = (&self.pool, tenant) else { return Ok(self.home.clone()) };
        pool.path(tenant)?;
        if principal.is_guest && !self.is_granted(tenant, principal, grant) {
            return Ok(self.home.clone());
        } else if !principal.is_guest && !principal.may_open(tenant) {
            return Err(Error::new(ErrorCode::Forbidden, "this token is not for that tenant"));
        }
        let opened = pool.get_at_once(tenant).filter(|opened| opened.attachment.get().is_some());
        match opened {
            Some(opened) => Ok(serve(opened, tenant, self.rules())),
            None => self.open(pool, tenant).await.map_err(|error| principal.may_see(error)),
        }
    }

    pub(super) fn is_granted(&self, tenant: &str, principal: &Principal, grant: Option<&str>) -> bool {
        grant
            .zip(self.rules().grants())
            .is_some_and(|(grant, grants)| grants.admits(grant, principal, tenant))
    }

    fn open(&self, pool: &Pool, tenant: &str) -> Opening {
        let start = || {
            let (pool, tenant, rules, openings) =
                (pool.clone(), tenant.to_owned(), self.rules().clone(), self.openings.clone());
            let opening = tokio::task::spawn_blocking(move || {
                let service = pool.open(&tenant).map(|opened| serve(opened, &tenant, &rules));
                openings.lock().remove(&tenant);
                service
            });
            let panicked = |_| Err(Error::new(ErrorCode::Internal, "opening the file panicked"));
            opening.map(move |outcome| outcome.unwrap_or_else(panicked)).boxed().shared()
        };
        self.openings.lock().entry(tenant.into()).or_insert_with(start).clone()
    }
}

/// It blocks only the first time for each file.
fn serve(Opened { db, attachment }: Opened, tenant: &str, rules: &Arc<Rules>) -> Arc<Service> {
    let make = || Arc::new(Local::new(Scope::Tenant(tenant.into()), &db, rules));
    let local = attachment.get_or_init(|| make()).clone().downcast().unwrap_or_else(|_| make());
    Arc::new(Service { db, rules: rules.clone(), local })
}
