//! Slow queries, which readers refresh in rounds while the writer goes on.
//!
//! A connection with a query that is *behind* gets nothing until a round ends. It then gets all its
//! subscriptions as they were at the round's version, as one group. So a round takes every slow
//! query of every connection that it touches, and no connection is in two rounds at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::{HashMap, HashSet};

use super::mailbox::Item;
use super::refreshing::evaluate;
use super::{Config, ConnectionId, Registry, SubscriptionId};
use crate::delta::Rows;
use crate::error::Result;
use crate::plan::Plan;
use crate::refresh::{Context, Dirty, Evaluator, Refreshed};
use crate::route::QueryId;
use crate::sqlite::{Allowance, Session};
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct Round {
    pub(super) version: u64,
    config: Config,
    started: std::time::Instant,
    jobs: Vec<Job>,
    pub(super) shares: HashMap<ConnectionId, Share>,
}

#[derive(Debug)]
struct Job {
    query: QueryId,
    plan: Arc<Plan>,
    params: Arc<[Value]>,
    previous: Option<Rows>,
    evaluator: Evaluator,
    dirty: Dirty,
    cancel: Arc<AtomicBool>,
    outcome: Option<Refreshed>,
}

/// What one connection gets at the end of a round.
#[derive(Debug, Default)]
pub(super) struct Share {
    /// Each subscription's result at the round's version, or none where the round computes it.
    pub(super) results: Vec<(SubscriptionId, QueryId, Option<Result<Rows>>)>,
    pub(super) replies: Vec<Item>,
}

impl Round {
    /// `session` must see the database exactly as it was when the round began.
    pub(crate) fn run(&mut self, session: &Session) {
        let limits = &self.config.limits;
        for job in &mut self.jobs {
            let context = Context {
                session,
                plan: &job.plan,
                params: &job.params,
                limits: limits.of_results(),
                previous: job.previous.as_ref(),
            };
            let allowance = Allowance { cancel: Some(job.cancel.clone()), ..limits.allowance() };
            job.outcome = evaluate(
                &mut job.evaluator,
                &context,
                &mut job.dirty,
                &allowance,
                self.config.budget(),
                false,
            );
        }
    }
}

impl Registry {
    pub(super) fn fall_behind(&mut self, id: QueryId, version: u64) {
        if let std::collections::btree_map::Entry::Vacant(entry) = self.behind.entry(id) {
            entry.insert(version);
            (self.wants_round, self.ring) = (true, true);
            self.regate_members(id);
        }
    }

    /// Notes that a query's result as of `version` is out.
    pub(super) fn catch_up(&mut self, id: QueryId, version: u64) {
        let Some(lacks) = self.behind.get_mut(&id) else { return };
        if matches!(self.queries[id as usize].dirty, Dirty::No) {
            self.behind.remove(&id);
            self.regate_members(id);
        } else {
            *lacks = version + 1;
        }
    }

    fn regate_members(&mut self, id: QueryId) {
        self.queries[id as usize].members.clone().into_iter().for_each(|slot| self.regate(slot));
    }

    /// The queries of the next round: the one that has waited longest, and all tied to it by connections.
    pub(crate) fn next_round(&self) -> Option<Vec<QueryId>> {
        let mut waiting: Vec<(u64, QueryId)> = self.behind.iter().map(|(&id, &lacks)| (lacks, id)).collect();
        waiting.sort_unstable();
        let (mut seen, mut connections) = (HashSet::default(), HashSet::default());
        waiting.into_iter().find_map(|(_, first)| {
            let (mut tied, mut at) = (Vec::from_iter(seen.insert(first).then_some(first)), 0);
            while let Some(&id) = tied.get(at) {
                let members =
                    self.queries[id as usize].members.iter().map(|&slot| self.members[slot].connection);
                for connection in members.filter(|&connection| connections.insert(connection)) {
                    let others = self.connections[connection].members().map(|slot| self.members[slot].query);
                    tied.extend(
                        others.filter(|other| self.behind.contains_key(other) && seen.insert(*other)),
                    );
                }
                at += 1;
            }
            (!tied.is_empty() && tied.iter().all(|&id| self.queries[id as usize].running.is_none()))
                .then_some(tied)
        })
    }

    /// The caller holds the writer, and has a connection that sees exactly the present version.
    pub(crate) fn begin_round(&mut self) -> Option<Round> {
        self.wants_round = false;
        let queries = self.next_round()?;
        let (mut jobs, mut shares) = (Vec::new(), HashMap::<_, Share>::default());
        for id in queries {
            let query = &mut self.queries[id as usize];
            let Ok(plan) = self.families[query.family].plan().cloned() else { continue };
            let (evaluator, dirty) = (std::mem::take(&mut query.evaluator), std::mem::take(&mut query.dirty));
            let cancel = query.running.insert(Arc::default()).clone();
            jobs.push(Job {
                query: id,
                plan,
                params: query.params.clone(),
                previous: query.rows().cloned(),
                evaluator,
                dirty,
                cancel,
                outcome: None,
            });
            for member in query.members.iter().map(|&slot| &self.members[slot]) {
                shares
                    .entry(self.connections[member.connection].id)
                    .or_default()
                    .results
                    .push((member.id, id, None));
            }
        }
        for (id, share) in &mut shares {
            let connection = &mut self.connections[self.by_connection[id]];
            connection.owing.sort_unstable();
            connection.owing.dedup();
            let debtors = connection.owing.iter().filter_map(|id| Some(&self.members[*self.by_id.get(id)?]));
            for member in debtors.filter(|member| !self.behind.contains_key(&member.query)) {
                share.results.push((
                    member.id,
                    member.query,
                    self.queries[member.query as usize].result.clone(),
                ));
            }
            share.replies = std::mem::take(&mut connection.after_debts);
        }
        self.wants_round = self.next_round().is_some();
        self.ring |= self.wants_round;
        Some(Round {
            version: self.version,
            config: self.config.clone(),
            started: std::time::Instant::now(),
            jobs,
            shares,
        })
    }

    pub(crate) fn end_round(&mut self, mut round: Round) {
        let mut is_whole = true;
        for job in std::mem::take(&mut round.jobs) {
            let Some(query) = self.queries.get_mut(job.query as usize) else { continue };
            if query.running.take_if(|running| Arc::ptr_eq(running, &job.cancel)).is_none() {
                continue;
            }
            match job.outcome.filter(|_| !job.cancel.load(Relaxed)) {
                Some(refreshed) => {
                    query.evaluator = job.evaluator;
                    self.stage(job.query, refreshed);
                }
                None => (is_whole, query.dirty) = (false, Dirty::All),
            }
            self.requeue(job.query);
        }
        self.refresh_started = Some(round.started);
        self.announce_staged(round.version);
        for (id, share) in &mut round.shares {
            let Some(&slot) = self.by_connection.get(id) else { continue };
            self.touch(slot);
            if !is_whole {
                share.results.clear();
                self.connections[slot].after_debts.splice(..0, share.replies.drain(..));
            }
        }
        self.send(Some(&mut round));
        self.wants_round = !self.behind.is_empty();
    }
}
