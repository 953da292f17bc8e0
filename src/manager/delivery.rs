//! From new results to updates in mailboxes.
//!
//! A subscriber that holds its query's last result gets the one delta made for all such. Any other
//! (new, paused, rebound, in a window, or waiting for a slow query) has a *debt*: a pointer to what
//! it holds. However many commits pass, paying it is one diff against the result of the day.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::HashMap;
use smallvec::SmallVec;

use super::mailbox::{Letter, Packet};
use super::{Registry, Round};
use crate::delta::{Diff, ResultHash, Rows, Selective, Update};
use crate::error::Result;
use crate::route::QueryId;

/// Stands in for a window too long for the clock.
const LONGEST_WINDOW: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub(super) struct Debt {
    /// None before the first update.
    pub(super) held: Option<Result<Rows>>,
    pub(super) since: Option<String>,
    pub(super) due: Due,
    /// A `rebind` is answered even if nothing differs.
    pub(super) must_answer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    Now,
    At(Instant),
}

/// The update from one result to the next, if they differ.
fn packet(
    version: u64,
    old: Option<&Result<Rows>>,
    new: &Result<Rows>,
    selective: Selective,
    must_answer: bool,
) -> Option<Packet> {
    let (old, rows) = match (old, new) {
        (Some(Err(old)), Err(error)) if old == error && !must_answer => return None,
        (_, Err(error)) => {
            return Some(Packet::new(Update::Stalled { version, error: error.clone() }, None, 0));
        }
        (Some(Ok(old)), Ok(rows)) if old.header() == rows.header() => (old, rows),
        (_, Ok(rows)) => return Some(Packet::snapshot(version, rows, 0)),
    };
    let diff = Diff::between(old, rows);
    if !must_answer && diff.is_empty() {
        return None;
    } else if !must_answer && diff.is_larger_than_snapshot(selective) {
        return Some(Packet::snapshot(version, rows, diff.weight()));
    }
    let (operations, saved) = diff.operations(selective);
    let update = Update::Delta { version, hash: ResultHash::of(rows), operations: operations.into() };
    Some(Packet { saved, ..Packet::new(update, Some(rows), diff.weight()) })
}

/// The last payment made for each query, which is mostly right for its next debtor too.
type Payments = HashMap<QueryId, (Rows, Rows, Selective, Option<Arc<Packet>>)>;

impl Registry {
    /// Makes the staged results the present ones, as of `version`, and delivers them.
    pub(crate) fn publish(&mut self, version: u64) {
        self.version = version;
        self.announce_staged(version);
        self.send(None);
    }

    pub(super) fn announce_staged(&mut self, version: u64) {
        let latency = self
            .refresh_started
            .take()
            .filter(|_| !self.staged.is_empty())
            .map_or(0, |started| started.elapsed().as_nanos() as u64);
        let mut staged = std::mem::take(&mut self.staged);
        for (id, result) in staged.drain(..) {
            self.note_health(id, result.as_ref().err());
            self.announce(id, result, version, latency);
            self.catch_up(id, version);
        }
        self.staged = staged;
    }

    fn announce(&mut self, id: QueryId, result: Result<Rows>, version: u64, latency: u64) {
        let old = self.queries[id as usize].result.replace(result.clone());
        let mut packets: SmallVec<[(Selective, Option<Arc<Packet>>); 1]> = SmallVec::new();
        for place in 0..self.queries[id as usize].members.len() {
            let slot = self.queries[id as usize].members[place];
            let member = &mut self.members[slot];
            member.sent.changes += u64::from(old.is_some());
            member.sent.latency_nanos += latency;
            if let Err(error) = &result {
                *if error.is_passing() {
                    &mut member.sent.system_errors
                } else {
                    &mut member.sent.query_errors
                } += 1;
            }
            if member.debt.is_some() {
                if old.is_none() {
                    self.owe(slot);
                }
                continue;
            }
            let selective = member.selective.unwrap_or(self.config.selective);
            let known = packets.iter().position(|(known, _)| *known == selective).unwrap_or_else(|| {
                packets.push((
                    selective,
                    packet(version, old.as_ref(), &result, selective, false).map(Arc::new),
                ));
                packets.len() - 1
            });
            let Some(packet) = &packets[known].1 else { continue };
            let connection = &self.connections[member.connection];
            if member.paused || !member.window.is_zero() || connection.gates > 0 {
                let due = if member.window.is_zero() {
                    Due::Now
                } else {
                    Due::At(Instant::now() + member.window.min(LONGEST_WINDOW))
                };
                member.debt =
                    Some(Box::new(Debt { held: old.clone(), since: None, due, must_answer: false }));
                self.owe(slot);
            } else {
                let is_alone = connection.len() == 1;
                self.post(slot, packet.clone(), is_alone);
            }
        }
    }

    /// Puts a debt in line to be paid when it is due.
    pub(super) fn owe(&mut self, slot: usize) {
        let member = &self.members[slot];
        match member.debt.as_ref().map(|debt| debt.due) {
            Some(Due::Now) if !member.paused => {
                self.connections[member.connection].owing.push(member.id);
                self.touch(member.connection);
            }
            Some(Due::At(time)) => {
                self.windows.insert((time, member.id));
                self.ring |= self.windows.first() == Some(&(time, member.id));
            }
            _ => {}
        }
    }

    /// Cuts a subscription's window short.
    pub(super) fn hurry(&mut self, slot: usize) {
        let member = &mut self.members[slot];
        if let Some(Due::At(time)) =
            member.debt.as_mut().map(|debt| std::mem::replace(&mut debt.due, Due::Now))
        {
            self.windows.remove(&(time, member.id));
        }
        self.owe(slot);
    }

    /// Delivers the windows that have ended, and returns the next time at which anything is due.
    pub(crate) fn close_windows(&mut self, now: Instant) -> Option<Instant> {
        while let Some(&(time, id)) = self.windows.first().filter(|(time, _)| *time <= now) {
            self.windows.pop_first();
            let is_current = |slot: &usize| {
                self.members[*slot].debt.as_ref().is_some_and(|debt| debt.due == Due::At(time))
            };
            self.slot_of(id).ok().filter(is_current).into_iter().for_each(|slot| self.hurry(slot));
        }
        self.send(None);
        self.windows
            .first()
            .map(|(time, _)| *time)
            .into_iter()
            .chain(self.retries.values().map(|(time, _)| *time))
            .min()
    }

    /// Puts `reply` after all that the connection is owed by now.
    #[cfg(feature = "server")]
    pub(super) fn reply_when_paid(
        &mut self,
        connection: super::ConnectionId,
        reply: super::Item,
    ) -> Option<super::Item> {
        let Some(&slot) = self.by_connection.get(&connection) else { return Some(reply) };
        let waiting: Vec<usize> =
            self.connections[slot].members().filter(|&member| self.members[member].debt.is_some()).collect();
        waiting.into_iter().for_each(|member| self.hurry(member));
        self.connections[slot].after_debts.push(reply);
        self.touch(slot);
        self.send(None);
        None
    }

    #[cfg(feature = "server")]
    pub(super) fn complain(&mut self, id: super::SubscriptionId, error: &crate::Error) {
        let Ok(slot) = self.slot_of(id) else { return };
        self.hurry(slot);
        self.post(
            slot,
            Arc::new(Packet::new(Update::Stalled { version: self.version, error: error.clone() }, None, 0)),
            true,
        );
        self.members[slot].debt = Some(Box::new(Debt {
            held: Some(Err(error.clone())),
            since: None,
            due: Due::Now,
            must_answer: true,
        }));
        self.owe(slot);
        self.send(None);
    }

    pub(super) fn touch(&mut self, connection: usize) {
        if !std::mem::replace(&mut self.connections[connection].is_outgoing, true) {
            self.outgoing.push(connection);
        }
    }

    /// With `at_once`, the update is a group by itself.
    fn post(&mut self, slot: usize, packet: Arc<Packet>, at_once: bool) {
        let member = &mut self.members[slot];
        member.sent.updates += 1;
        member.sent.saved += packet.saved as u64;
        self.totals.updates_sent += 1;
        self.totals.bytes_saved += packet.saved as u64;
        let (connection, letter) = (
            member.connection,
            Letter { subscription: member.id, name: member.name.clone(), packet, more: false },
        );
        if at_once {
            self.deliver(connection, std::iter::once(letter));
        } else {
            self.connections[connection].letters.push(letter);
            self.touch(connection);
        }
    }

    fn deliver(&mut self, slot: usize, group: impl ExactSizeIterator<Item = Letter>) {
        let connection = &mut self.connections[slot];
        let collapsed =
            connection.mailbox.deliver(group, self.config.limits.mailbox.saturating_add(connection.len()));
        if collapsed.is_empty() {
            connection.warned = false;
            return;
        } else if !std::mem::replace(&mut connection.warned, true) {
            tracing::warn!(connection = %connection.id, "a subscriber is not keeping up, and will get one catch-up");
            self.totals.slow_consumers += 1;
        }
        self.totals.updates_collapsed += collapsed.len() as u64;
        for slot in collapsed.iter().filter_map(|id| self.by_id.get(id)) {
            self.members[*slot].sent.collapsed += 1;
        }
    }

    /// Pays the debts that nothing gates, and hands each connection its group. At the end of a
    /// round, the connections in it are paid up to the round's version even if they are gated again.
    pub(super) fn send(&mut self, mut round: Option<&mut Round>) {
        let mut payments = Payments::default();
        while let Some(slot) = self.outgoing.pop() {
            let Some(connection) = self.connections.get_mut(slot) else { continue };
            let (id, is_open) = (connection.id, connection.gates == 0);
            let mut replies = Vec::new();
            if let Some((version, share)) =
                round.as_mut().and_then(|round| Some((round.version, round.shares.remove(&id)?)))
            {
                for (id, query, result) in share.results.into_iter().filter(|_| !is_open) {
                    let Some(slot) = self.slot_of(id).ok().filter(|&slot| self.members[slot].query == query)
                    else {
                        continue;
                    };
                    self.pay(slot, result, version, &mut payments);
                }
                replies = share.replies;
            }
            if is_open {
                for id in std::mem::take(&mut self.connections[slot].owing) {
                    self.slot_of(id)
                        .into_iter()
                        .for_each(|member| self.pay(member, None, self.version, &mut payments));
                }
                replies.append(&mut self.connections[slot].after_debts);
            }
            let letters = std::mem::take(&mut self.connections[slot].letters);
            if !letters.is_empty() {
                self.deliver(slot, letters.into_iter());
            }
            let connection = &mut self.connections[slot];
            connection.is_outgoing = false;
            replies.into_iter().for_each(|reply| connection.mailbox.push(reply));
        }
    }

    /// Brings a debtor up to its query's result, or up to an `earlier` one, after which it is still owed the rest.
    fn pay(&mut self, slot: usize, earlier: Option<Result<Rows>>, version: u64, payments: &mut Payments) {
        let member = &mut self.members[slot];
        let Some(result) = earlier.clone().or_else(|| self.queries[member.query as usize].result.clone())
        else {
            return;
        };
        let Some(debt) = member.debt.take_if(|debt| debt.due == Due::Now && !member.paused) else { return };
        member.debt = earlier
            .map(|held| Box::new(Debt { held: Some(held), since: None, due: Due::Now, must_answer: false }));
        let selective = member.selective.unwrap_or(self.config.selective);
        let make = || packet(version, debt.held.as_ref(), &result, selective, debt.must_answer).map(Arc::new);
        let packet = match (&debt.held, &result) {
            (None, Err(error)) => return self.dismiss(slot, Some(error.clone())),
            (None, Ok(rows))
                if debt.since.as_ref().is_some_and(|since| *since == ResultHash::of(rows).to_string()) =>
            {
                Some(Arc::new(Packet::new(
                    Update::Current { version, hash: ResultHash::of(rows) },
                    Some(rows),
                    0,
                )))
            }
            (Some(Ok(held)), Ok(rows)) if !debt.must_answer => {
                let is_known = |(from, to, known, made): &&(Rows, Rows, Selective, Option<Arc<Packet>>)| {
                    from.is_clone_of(held)
                        && to.is_clone_of(rows)
                        && *known == selective
                        && made.as_ref().is_none_or(|made| made.update.version() == version)
                };
                let packet =
                    payments.get(&member.query).filter(is_known).map_or_else(make, |known| known.3.clone());
                payments.insert(member.query, (held.clone(), rows.clone(), selective, packet.clone()));
                packet
            }
            _ => make(),
        };
        packet.into_iter().for_each(|packet| self.post(slot, packet, false));
    }
}
