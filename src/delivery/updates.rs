//! From new results to updates in mailboxes.
//!
//! A subscriber that holds its query's last result gets the one packet that is made for all such.
//! Any other has a backlog, which is cleared when it is due and its connection waits for no query.

use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;
use web_time::{Duration, Instant};

use super::mailbox::Message;
use super::packet::{Answer, Form, Packet};
use super::state::{Backlog, Delivery, Held};
use crate::delta::{Edits, ResultHash, Rows};
use crate::error::Result;
use crate::queries::Queries;
use crate::route::QueryId;

/// Stands in for a window too long for the clock.
const LONGEST_WINDOW: Duration = Duration::from_secs(365 * 24 * 3600);

/// A query's new result.
pub(crate) struct Announcement<'a> {
    pub(crate) query: QueryId,
    /// None before its first run.
    pub(crate) old: Option<&'a Result<Rows>>,
    pub(crate) new: &'a Result<Rows>,
    pub(crate) edits: &'a Edits,
    pub(crate) version: u64,
    pub(crate) now: Instant,
    /// How long it has taken since its commit was routed.
    pub(crate) latency: Duration,
}

/// The last catch-up that one flush made for each query. It is mostly right for the next subscriber too.
#[derive(Default)]
struct CatchUps(HashMap<QueryId, CatchUp>);

struct CatchUp {
    from: Rows,
    to: Rows,
    version: u64,
    form: Form,
    packet: Option<Arc<Packet>>,
}

impl CatchUps {
    fn packet(
        &mut self,
        query: QueryId,
        from: Rows,
        to: &Rows,
        version: u64,
        form: Form,
    ) -> Option<Arc<Packet>> {
        if let Some(last) = self.0.get(&query)
            && (last.version, last.form) == (version, form)
            && last.from.is_clone_of(&from)
            && last.to.is_clone_of(to)
        {
            return last.packet.clone();
        }
        let packet = Packet::between(
            version,
            Some(&Ok(from.clone())),
            &Ok(to.clone()),
            form,
            Answer::IfChanged,
            &Edits::default(),
        );
        self.0.insert(query, CatchUp { from, to: to.clone(), version, form, packet: packet.clone() });
        packet
    }
}

impl Delivery {
    /// Tells a query's subscribers of its new result, or notes that they are owed it. A flush has to follow.
    pub(crate) fn announce(&mut self, news: &Announcement<'_>) {
        let mut packets: SmallVec<[(Form, Option<Arc<Packet>>); 1]> = SmallVec::new();
        for place in 0..self.audience(news.query).len() {
            let slot = self.audience(news.query)[place];
            let subscription = &mut self.subscriptions[slot];
            subscription.sent.changes += u64::from(news.old.is_some());
            subscription.sent.latency_nanos += news.latency.as_nanos() as u64;
            match news.new {
                Err(error) if error.is_passing() => subscription.sent.system_errors += 1,
                Err(_) => subscription.sent.query_errors += 1,
                Ok(_) => {}
            }
            if subscription.backlog.is_some() {
                // A backlog that came due before the query's first result was passed over.
                if news.old.is_none() {
                    self.schedule_backlog(slot);
                }
                continue;
            }
            let form = subscription.options.form(self.selective);
            let made = packets.iter().position(|(made_for, _)| *made_for == form).unwrap_or_else(|| {
                packets.push((
                    form,
                    Packet::between(news.version, news.old, news.new, form, Answer::IfChanged, news.edits),
                ));
                packets.len() - 1
            });
            if let Some(packet) = &packets[made].1 {
                self.send_or_hold(slot, packet, news);
            }
        }
    }

    fn send_or_hold(&mut self, slot: usize, packet: &Arc<Packet>, news: &Announcement<'_>) {
        let subscription = &mut self.subscriptions[slot];
        let (connection, window) = (subscription.connection, subscription.options.window);
        if subscription.is_paused || !window.is_zero() || self.connections[connection].waiting > 0 {
            let backlog = subscription.backlog.insert(Backlog::holding(news.old.cloned()));
            backlog.not_before = (!window.is_zero()).then(|| news.now + window.min(LONGEST_WINDOW));
            self.schedule_backlog(slot);
        } else if self.connections[connection].len() == 1 {
            let message = self.message(slot, packet.clone());
            self.deliver(connection, std::iter::once(message));
        } else {
            self.add_to_group(slot, packet.clone());
        }
    }

    /// Counts an update as sent, and addresses it.
    fn message(&mut self, slot: usize, packet: Arc<Packet>) -> Message {
        let subscription = &mut self.subscriptions[slot];
        packet.reservation.get_or_init(|| self.memory.reserve(packet.weight));
        subscription.sent.updates += 1;
        subscription.sent.bytes_saved += packet.saved as u64;
        self.totals.updates += 1;
        self.totals.bytes_saved += packet.saved as u64;
        Message {
            subscription: subscription.id,
            name: subscription.options.name.clone(),
            packet,
            more: false,
            rebinds: subscription.rebinds,
        }
    }

    fn add_to_group(&mut self, slot: usize, packet: Arc<Packet>) {
        let (message, connection) = (self.message(slot, packet), self.subscriptions[slot].connection);
        self.connections[connection].messages.push(message);
        self.mark_outgoing(connection);
    }

    fn deliver(&mut self, connection: usize, group: impl ExactSizeIterator<Item = Message>) {
        let connection = &mut self.connections[connection];
        let collapsed =
            connection.mailbox.deliver(group, self.limits.mailbox.saturating_add(connection.len()));
        let was_lagging = std::mem::replace(&mut connection.is_lagging, !collapsed.is_empty());
        if connection.is_lagging && !was_lagging {
            tracing::warn!(connection = %connection.id, "a subscriber is not keeping up, and will get one catch-up");
            self.totals.slow_consumers += 1;
        }
        self.totals.collapsed += collapsed.len() as u64;
        for slot in collapsed.iter().filter_map(|id| self.by_id.get(id)) {
            self.subscriptions[*slot].sent.collapsed += 1;
        }
    }

    /// Hands each connection that is ready its group of updates. `version` is that of the results in `queries`.
    pub(crate) fn flush(&mut self, queries: &Queries, version: u64) {
        let mut catch_ups = CatchUps::default();
        while let Some(slot) = self.outgoing.pop() {
            let Some(connection) = self.connections.get_mut(slot) else { continue };
            // A subscription that ends below may be the last that the connection waits for. That takes another turn.
            connection.is_outgoing = false;
            let mut replies = Vec::new();
            if connection.waiting == 0 {
                replies.extend(connection.pending.take().into_iter().flat_map(|pending| pending.replies));
                replies.append(&mut connection.replies);
                for id in std::mem::take(&mut connection.due) {
                    let Ok(slot) = self.slot(id) else { continue };
                    if let Some(result) = queries.result(self.subscriptions[slot].query) {
                        self.catch_up(slot, result, version, &mut catch_ups);
                    }
                }
            } else if let Some(pending) = connection.pending.take_if(|pending| pending.missing.is_empty()) {
                self.turns += 1;
                (connection.turn, replies) = (self.turns, pending.replies);
                for (id, query, result) in pending.results {
                    let Some(slot) =
                        self.slot(id).ok().filter(|&slot| self.subscriptions[slot].query == query)
                    else {
                        continue;
                    };
                    // It is still owed whatever has happened since.
                    if self.catch_up(slot, &result, pending.version, &mut catch_ups) {
                        self.subscriptions[slot].backlog = Some(Backlog::holding(Some(result)));
                    }
                }
            }
            let group = std::mem::take(&mut self.connections[slot].messages);
            if !group.is_empty() {
                self.deliver(slot, group.into_iter());
            }
            replies.into_iter().for_each(|reply| self.connections[slot].mailbox.push(reply));
        }
    }

    /// Brings a subscriber to `result`, if it has a backlog that is due. Returns whether it now holds that.
    fn catch_up(
        &mut self,
        slot: usize,
        result: &Result<Rows>,
        version: u64,
        catch_ups: &mut CatchUps,
    ) -> bool {
        let subscription = &mut self.subscriptions[slot];
        let is_due = |backlog: &mut Box<Backlog>| backlog.not_before.is_none() && !subscription.is_paused;
        let Some(backlog) = subscription.backlog.take_if(is_due) else { return false };
        let form = subscription.options.form(self.selective);
        let packet = match (backlog.held, result) {
            (Held::Nothing(_), Err(error)) => {
                self.remove(slot, Some(error.clone()));
                return false;
            }
            (Held::Nothing(Some(hash)), Ok(rows)) if hash == ResultHash::of(rows).to_string() => {
                Some(Packet::current(version, rows))
            }
            (Held::Nothing(_), Ok(rows)) => Some(Packet::snapshot(version, rows, 0)),
            (Held::Result(Ok(held)), Ok(rows)) if backlog.answer == Answer::IfChanged => {
                catch_ups.packet(subscription.query, held, rows, version, form)
            }
            (Held::Result(held), _) => {
                Packet::between(version, Some(&held), result, form, backlog.answer, &Edits::default())
            }
        };
        if let Some(packet) = packet {
            self.add_to_group(slot, packet);
        }
        true
    }

    /// When the first of the open coalescing windows ends.
    pub(crate) fn next_window_end(&self) -> Option<Instant> {
        self.windows.first().map(|(end, _)| *end)
    }

    pub(crate) fn end_windows(&mut self, now: Instant) {
        while self.next_window_end().is_some_and(|end| end <= now)
            && let Some((_, id)) = self.windows.pop_first()
        {
            if let Ok(slot) = self.slot(id) {
                self.end_window(slot);
            }
        }
    }

    /// Puts `reply` after all that the connection is owed by now.
    #[cfg(feature = "dispatch")]
    pub(crate) fn reply_after_backlogs(
        &mut self,
        connection: super::ConnectionId,
        mailbox: &super::Mailbox,
        reply: super::Item,
    ) {
        let Some(&connection) = self.by_connection.get(&connection) else { return mailbox.push(reply) };
        let in_window = |slot: &usize| {
            self.subscriptions[*slot].backlog.as_ref().is_some_and(|backlog| backlog.not_before.is_some())
        };
        if !self.windows.is_empty() {
            let slots: Vec<usize> = self.connections[connection].slots().filter(in_window).collect();
            slots.into_iter().for_each(|slot| self.end_window(slot));
        }
        self.connections[connection].replies.push(reply);
        self.mark_outgoing(connection);
    }

    /// Reports an error on a subscription that goes on: as a stall, which a snapshot ends at once.
    pub(crate) fn complain(&mut self, id: super::SubscriptionId, error: crate::Error, version: u64) {
        let Ok(slot) = self.slot(id) else { return };
        self.end_window(slot);
        self.subscriptions[slot].rebinds = self.subscriptions[slot].rebinds.wrapping_add(1);
        let message = self.message(slot, Packet::stalled(version, &error));
        self.deliver(self.subscriptions[slot].connection, std::iter::once(message));
        self.end_stall(slot, error);
    }

    /// The same for a client's `rebind`, with a `reply` that is made of its number. Unlike an update, no catch-up can swallow a reply.
    #[cfg(feature = "dispatch")]
    pub(crate) fn refuse_rebind(
        &mut self,
        id: super::SubscriptionId,
        error: crate::Error,
        reply: impl FnOnce(u32) -> super::Item,
    ) {
        let Ok(slot) = self.slot(id) else { return };
        self.end_window(slot);
        let subscription = &mut self.subscriptions[slot];
        subscription.rebinds = subscription.rebinds.wrapping_add(1);
        self.connections[subscription.connection].mailbox.push(reply(subscription.rebinds));
        self.end_stall(slot, error);
    }

    fn end_stall(&mut self, slot: usize, error: crate::Error) {
        self.subscriptions[slot].backlog.insert(Backlog::holding(Some(Err(error)))).answer = Answer::Always;
        self.schedule_backlog(slot);
    }
}
