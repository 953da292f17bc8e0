//! A guest's connection to a server of many files, before the guest has shown a grant for the tenant.
//!
//! Until then an empty database answers, so that the guest cannot learn whether the tenant exists.

use super::caller::Caller;
use crate::Result;
use crate::protocol::{Dispatcher, Fields, Scope, Service};

pub(super) struct Guest {
    caller: Caller,
    /// The first request that has had a grant for the tenant, and that grant.
    granted: Option<(Vec<u8>, String)>,
}

impl Guest {
    /// None for a client that has been given its database.
    pub(super) fn waiting_at(service: &Service, caller: Caller) -> Option<Box<Self>> {
        matches!(service.local.scope, Scope::NoTenant).then(|| Box::new(Self { caller, granted: None }))
    }

    /// Keeps a request that has a grant for the tenant, and hands any other request back.
    pub(super) fn inspect(&mut self, request: Vec<u8>) -> Option<Vec<u8>> {
        let Some(grant) = self.grant_in(&request) else { return Some(request) };
        self.granted = Some((request, grant));
        None
    }

    pub(super) fn is_granted(&self) -> bool {
        self.granted.is_some()
    }

    /// Returns the request that has been kept, and the dispatcher for the tenant's file. There is no such dispatcher if
    /// the grant has expired meanwhile.
    pub(super) async fn admit(&mut self) -> Result<(Vec<u8>, Option<Dispatcher>)> {
        let (request, grant) = self.granted.take().unwrap_or_default();
        let service = self.caller.admit(Some(&grant)).await?;
        let is_admitted = !matches!(service.local.scope, Scope::NoTenant);
        Ok((request, is_admitted.then(|| Dispatcher::new(&service, self.caller.principal.clone()))))
    }

    fn grant_in(&self, request: &[u8]) -> Option<String> {
        let Caller { server, principal, tenant } = &self.caller;
        server.tenants.home.check_size(request.len()).ok()?;
        let fields = Fields::parse(request).ok()?;
        let grant = fields.grant()?;
        server.tenants.is_granted(tenant.as_ref()?, principal, Some(grant)).then(|| grant.into())
    }
}
