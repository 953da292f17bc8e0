//! One connection, which checks all that it gets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use super::oracle::{Oracle, Table};
use super::scenario::NOW;
use crate::config::Limits;
use crate::delivery::{Item, Mailbox, SubscriptionId};
use crate::delta::Replica;
use crate::error::{Error, ErrorCode};

/// A connection has starved if its `sync` has no answer for this many turns. One turn is a look for a batch by the
/// slowest reader, however long the batch then takes.
const STARVING_TURNS: u64 = 30;

pub(super) struct Held {
    pub(super) sql: String,
    pub(super) params: Vec<i64>,
    pub(super) replica: Option<Replica>,
    pub(super) is_paused: bool,
    /// Whether it has been paused since its last update. A group that was under way when it resumed lacks it.
    pub(super) may_lag: bool,
}

#[derive(Default)]
pub(super) struct Client {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) held: BTreeMap<SubscriptionId, Held>,
    /// The turn in which it has sent a `sync` that has no answer yet.
    pub(super) syncing_since: Option<u64>,
}

impl Client {
    /// Checks that after each group of updates, all its subscriptions are right for one version.
    pub(super) fn receive(&mut self, turn: u64, oracle: &Oracle, limits: &Limits) {
        while let Poll::Ready(Some(item)) = self.mailbox.poll(None) {
            match item {
                Item::Update(message) => {
                    let (held, update) =
                        (self.held.get_mut(&message.subscription).unwrap(), &message.packet.update);
                    held.may_lag = held.is_paused;
                    held.replica.get_or_insert_default().apply(update).unwrap();
                    // Between ticks, the parts of a query may have read the clock at different times.
                    let is_due = |held: &&Held| !message.more && !held.may_lag && !held.sql.contains(NOW);
                    self.held
                        .values()
                        .filter(is_due)
                        .for_each(|held| held.check(update.version(), oracle, limits));
                }
                Item::Ended(id, ..) => {
                    self.held.remove(&id.unwrap());
                }
                _ => self.syncing_since = None,
            }
        }
        assert!(self.syncing_since.is_none_or(|since| turn - since < STARVING_TURNS), "a sync has no answer");
    }
}

impl Held {
    pub(super) fn check(&self, version: u64, oracle: &Oracle, limits: &Limits) {
        let (Self { sql, params, .. }, Some(replica)) = (self, &self.replica) else { return };
        let values =
            |row: &crate::value::Row| (0..row.values().len()).map(|at| row.get(at).unwrap()).collect();
        let mut rows: Table = replica.rows().iter().map(values).collect();
        rows.sort();
        let is_right = match replica.error().map(Error::code) {
            None => oracle.allows(version, sql, params, |right| *right == rows),
            Some(ErrorCode::GlobalLimit) => limits.memory_bytes.is_some(),
            Some(_) if oracle.rows(version, sql, params).is_none() => true,
            Some(ErrorCode::ResultTooLarge) => {
                oracle.allows(version, sql, params, |right| right.len() > limits.result_rows)
            }
            Some(_) => false,
        };
        assert!(
            is_right,
            "wrong rows at version {version}\n{sql}\n{params:?}\nheld:  {rows:?} {:?}\nplain: {:?}\n{}",
            replica.error(),
            oracle.rows(version, sql, params),
            oracle.script(version),
        );
    }
}
