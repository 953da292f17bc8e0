//! The users whose tokens up to some time are refused. The server knows of them until it stops.

use std::time::SystemTime;

use ahash::HashMap;
use parking_lot::RwLock;

use super::Principal;
use crate::{Error, Result};

/// By subject.
#[derive(Default)]
pub(super) struct Withdrawals(RwLock<HashMap<String, Vec<Withdrawal>>>);

struct Withdrawal {
    /// None for all.
    tenant: Option<String>,
    up_to: SystemTime,
}

impl Withdrawals {
    pub(super) fn add(&self, subject: &str, tenant: Option<&str>, up_to: SystemTime) {
        let mut all = self.0.write();
        let own = all.entry(subject.into()).or_default();
        match own.iter_mut().find(|known| known.tenant.as_deref() == tenant) {
            Some(known) => known.up_to = known.up_to.max(up_to),
            None => own.push(Withdrawal { tenant: tenant.map(Into::into), up_to }),
        }
    }

    pub(super) fn check(&self, principal: &Principal, tenant: Option<&str>) -> Result<()> {
        let Some(subject) = principal.subject.as_ref().filter(|_| principal.token.is_some()) else {
            return Ok(());
        };
        let all = self.0.read();
        let own = all.get(subject).into_iter().flatten();
        let up_to = own
            .filter(|one| one.tenant.is_none() || one.tenant.as_deref() == tenant)
            .map(|one| one.up_to)
            .max();
        match (up_to, principal.issued) {
            (Some(_), None) => Err(Error::unauthorized(
                "access was withdrawn, and the token has no iat to show that it is newer",
            )),
            (Some(up_to), Some(issued)) if issued <= up_to => {
                Err(Error::unauthorized("access was withdrawn after the token was issued"))
            }
            _ => Ok(()),
        }
    }
}
