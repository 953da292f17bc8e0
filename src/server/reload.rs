//! Reading the config files again, under clients that stay connected.

use super::auth::asks_for_proof;
use super::config::Config;
use super::context::Context;
use super::streams::withdrawn;
use crate::{Error, Result};

/// Nothing changes unless all is right.
pub(super) fn reload(server: &Context) -> Result<()> {
    let (Context { tenants, access, .. }, sources) = (server, server.sources.lock());
    let (mut offer, mut jwt, earlier) = (sources.built_in.clone(), None, access.jwt.read().clone());
    let configs = sources.files.iter().map(|path| Config::read(path)).collect::<Result<Vec<_>>>()?;
    for config in &configs {
        config.apply(tenants.schema(), &mut offer, &mut jwt, earlier.as_deref())?;
    }
    let (was_open, is_guarded) = (access.admits_anyone(), asks_for_proof(jwt.as_deref(), &offer));
    if !was_open && !is_guarded && access.is_open_without_config() {
        return Err(Error::bad_request(
            "without [jwt] or [grants], anyone would have full access: restart to allow that",
        ));
    }
    if let Some(pool) = &tenants.pool {
        configs.iter().for_each(|config| config.tune(pool));
    }
    let old = std::mem::replace(&mut *tenants.rules().offer.write(), offer.clone());
    *access.jwt.write() = jwt;
    access.set_guarded(is_guarded);
    if was_open && !access.admits_anyone() {
        server.streams.end(&withdrawn(), |_| true);
    }
    server.confirm_all();
    let is_affected = |name: Option<&str>| {
        let [old, new] = [&old, &offer].map(|offer| offer.named.get(name?).map(|named| &named.definition));
        // A grant is verified again, in case the secret has changed.
        name.is_none() || old != new
    };
    for dispatcher in server.streams.dispatchers() {
        dispatcher.follow_config(is_affected);
        dispatcher.follow_config_as_device();
    }
    Ok(())
}
