//! A client's write, as it waits in the database's queue and as it runs.

use std::sync::Arc;

use super::counters::ClientCounters;
use super::encode;
use super::named::Named;
use super::once::{Answer, WriteId};
use super::origin::Statement;
use crate::config::Config;
use crate::database::{Deadline, WriteTraits};
use crate::sqlite::Allowance;
use crate::sync::{Device, Request};
use crate::{Error, Executed, Params, Result, Transaction};

/// A migration may take so many times as long as a statement, since it copies whole tables.
const MIGRATION_TIME: u32 = 60;

/// Statements that run in order, all or nothing.
pub(crate) struct Write {
    pub(super) config: Arc<Config>,
    pub(super) deadline: Deadline,
    pub(super) counters: Arc<ClientCounters>,
    /// A write that has an id may have been answered under an earlier config, so it is queued even with an error here.
    pub(super) statements: Result<Vec<Statement>>,
    pub(super) form: Form,
    pub(super) id: Option<WriteId>,
    pub(super) synced: Option<Box<Synced>>,
}

/// A write's part in sync.
pub(super) enum Synced {
    /// It is made on a device, and goes into the outbox. It has no statements of its own.
    Made(Arc<Device>, Request),
    /// It has come to the server from a device of this user.
    #[cfg(feature = "server")]
    Pushed(Arc<crate::sync::DeviceRow>, crate::sync::Push, super::Principal),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Single,
    /// They came as `writes`, so the answer tells them apart.
    List,
    Migration,
}

impl Write {
    pub(super) fn traits(&self) -> WriteTraits {
        let mut traits = WriteTraits::new(self.deadline.clone());
        // A requirement is a query.
        for statement in self.statements.iter().flatten() {
            traits.add(&statement.sql, &statement.params);
            traits.add_bytes(statement.each.as_ref().map_or(0, |each| each.entries.get().len()));
        }
        if self.form == Form::Migration { traits.alone() } else { traits }
    }

    /// Runs the write, unless its id has an answer. The inner error is an answer that has to be committed.
    pub(super) fn answer(&self, transaction: &Transaction<'_>) -> Result<Answer> {
        let run = || {
            let (all, stored_as) = match self.synced.as_deref() {
                Some(Synced::Made(device, request)) => device
                    .add_write(transaction, request)
                    .map(|(id, all)| (all, format!(r#","write":{id}"#)))?,
                _ => (self.run(transaction)?, String::new()),
            };
            Ok(match all.as_slice() {
                [alone] if self.form != Form::List => encode::done(alone),
                all => encode::results(all),
            } + &stored_as)
        };
        #[cfg(feature = "server")]
        if let Some(Synced::Pushed(row, push, user)) = self.synced.as_deref() {
            let run = || self.run(transaction).map(drop).map_err(|error| user.may_see(error));
            return push.once(row, transaction, run).map(|()| Ok(String::new()));
        }
        match &self.id {
            None => run().map(Ok),
            // The write before may have been interrupted. The client is going to send both again, in their order.
            Some(_) if self.deadline.is_cancelled() => Err(Error::closed("connection")),
            Some(id) => id.once(transaction, run),
        }
    }

    /// What each statement has done. The versions are left to the caller.
    pub(super) fn run(&self, transaction: &Transaction<'_>) -> Result<Vec<Executed>> {
        let statements = self.statements.as_ref().map_err(Clone::clone)?;
        let (session, cancel) = (transaction.session, self.deadline.cancel.clone());
        let times = if self.form == Form::Migration { MIGRATION_TIME } else { 1 };
        let time = self.config.limits.statement_time.map(|time| time.saturating_mul(times));
        let run_one = |statement: &Statement| match &statement.each {
            Some(each) => {
                each.run(statement.named.as_deref(), |params| self.run_with(transaction, statement, params))
            }
            None => self.run_with(transaction, statement, &statement.params),
        };
        let mut counters = self.counters.within(transaction.number());
        let numbered = |(at, statement): (usize, &Statement)| {
            let done = session.as_client(&mut counters, &statement.sql, || run_one(statement));
            done.map_err(|error| if self.form == Form::List { error.at(Some(at)) } else { error })
        };
        let run_all = || statements.iter().enumerate().map(numbered).collect::<Result<_>>();
        let all = session.meter.within(&Allowance { steps: None, time, cancel }, run_all)?;
        self.counters.set_within(transaction.number(), counters);
        Ok(all)
    }

    fn run_with(
        &self,
        transaction: &Transaction<'_>,
        statement: &Statement,
        params: &Params,
    ) -> Result<Executed> {
        let Some(named) = &statement.named else {
            return match self.form {
                Form::Migration => transaction.run_migration(&statement.sql).map(|()| Executed::default()),
                _ => self.run_sql(transaction, &statement.sql, params),
            };
        };
        let done = match named.definition.require.is_empty() {
            true => self.run_sql(transaction, &statement.sql, params),
            false => self.run_if_allowed(transaction, named, params),
        };
        done.map_err(|error| named.blame_config(transaction, error))
    }

    /// Runs a named write after its requirements.
    fn run_if_allowed(
        &self,
        transaction: &Transaction<'_>,
        named: &Named,
        params: &Params,
    ) -> Result<Executed> {
        let mut done = Executed::default();
        for (at, (sql, params)) in named.steps(params).into_iter().enumerate() {
            done = self.run_sql(transaction, sql, &params)?;
            named.definition.require.get(at).map_or(Ok(()), |requirement| requirement.check(&done.rows))?;
        }
        Ok(done)
    }

    fn run_sql(&self, transaction: &Transaction<'_>, sql: &str, params: &Params) -> Result<Executed> {
        transaction.run_untrusted(sql, params, &Allowance::default(), &self.config.limits)
    }
}
