//! Who is asking, and for which tenant. The guard puts this into each request that it lets through.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;

use crate::protocol::{Fields, Principal, Service};
use crate::server::context::Context;
use crate::{Error, Result};

const BODY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) server: Arc<Context>,
    pub(super) principal: Principal,
    /// The name in the path, on a server of many files.
    pub(super) tenant: Option<String>,
}

impl Caller {
    pub(super) async fn admit(&self, grant: Option<&str>) -> Result<Arc<Service>> {
        self.server.tenants.admit(self.tenant.as_deref(), &self.principal, grant).await
    }

    /// `what` is the subject of the refusal.
    pub(super) async fn admit_admin(&self, what: &str) -> Result<Arc<Service>> {
        self.principal.require_admin(what)?;
        self.admit(None).await
    }

    /// Reads the body, which may hold a guest's grant.
    pub(super) async fn admit_with(&self, body: Body) -> Result<(Arc<Service>, Fields)> {
        let service = self.admit(None).await?;
        let too_slow = |_| Err(Error::bad_request("the body came too slowly"));
        let fields =
            tokio::time::timeout(BODY_TIME, read_fields(&service, body)).await.unwrap_or_else(too_slow)?;
        Ok((if self.principal.is_guest { self.admit(fields.grant()).await? } else { service }, fields))
    }
}

async fn read_fields(service: &Service, body: Body) -> Result<Fields> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Error::bad_request("the body was cut off"))?;
        if let Err(error) = service.check_size(bytes.len() + chunk.len()) {
            // Many clients read no answer until they have sent all.
            _ = tokio::time::timeout(Duration::from_secs(2), chunks.for_each(async |_| ())).await;
            return Err(error);
        }
        bytes.extend_from_slice(&chunk);
    }
    Fields::parse(&bytes)
}
