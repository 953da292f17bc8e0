//! One client's messages, in the simple and the extended protocol.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{Bind, BindComplete, CloseComplete, Describe, Parse, ParseComplete};
use pgwire::messages::response::{ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::sync::watch;

use super::batch::Batch;
use super::command::Command;
use super::cursor::Cursor;
use super::describe::Schema;
use super::fault::{Fault, Outcome, check_room};
use super::settings::{REPORTED, Settings};
use super::statement::{Portal, Statement};
use super::types;
use super::wire::Wire;
use crate::server::streams::OpenStream;
use crate::syntax::tokens::split_statements;

pub(super) struct Session<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) stream: &'a OpenStream,
    pub(super) ended: std::pin::Pin<Box<dyn Future<Output = crate::Error> + Send>>,
    pub(super) cancelled: watch::Receiver<()>,
    pub(super) status: TransactionStatus,
    pub(super) settings: Settings,
    /// In a transaction that has to see one state, the version before its first read.
    pub(super) first_read: Option<u64>,
    pub(super) cursors: HashMap<String, Cursor>,
    pub(super) portals: HashMap<String, Portal>,
    pub(super) statements: HashMap<String, Arc<Statement>>,
    pub(super) batch: Batch,
    /// Counts its subscriptions and cursors.
    pub(super) serial: u64,
    /// The start of the open block and its savepoints, each with what `serial` was then.
    pub(super) marks: Vec<(String, u64)>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        wire: &'a mut Wire,
        stream: &'a OpenStream,
        cancelled: watch::Receiver<()>,
        settings: Settings,
    ) -> Self {
        let (ended, (cursors, portals, statements)) = (Box::pin(stream.ended()), Default::default());
        Self {
            wire,
            stream,
            ended,
            cancelled,
            status: TransactionStatus::Idle,
            settings,
            first_read: None,
            cursors,
            portals,
            statements,
            batch: Batch::default(),
            serial: 0,
            marks: Vec::new(),
        }
    }

    pub(super) async fn serve(mut self) -> Outcome {
        for (name, value) in REPORTED {
            self.wire.send(Backend::ParameterStatus(ParameterStatus::new(name.into(), value.into()))).await?;
        }
        self.ready().await?;
        // After an error in the extended protocol, all is skipped up to the next Sync.
        let mut is_skipping = false;
        loop {
            let message = tokio::select! {
                biased;
                reason = &mut self.ended => return Err(reason.into()),
                message = self.wire.receive() => message?,
            };
            let ends_round = matches!(message, Frontend::Query(_) | Frontend::Sync(_));
            self.cancelled.mark_unchanged();
            let outcome = match message {
                Frontend::Terminate(_) => return Ok(()),
                _ if is_skipping => Ok(()),
                message => self.handle(message).await,
            };
            if let Err(fault) = outcome {
                self.batch = Batch::default();
                if fault.is_fatal {
                    return Err(fault);
                } else if self.status == TransactionStatus::Transaction {
                    self.status = TransactionStatus::Error;
                }
                self.wire.send(fault.message()).await?;
                self.wire.flush().await?;
                is_skipping = true;
            }
            if ends_round {
                is_skipping = false;
                if self.status == TransactionStatus::Idle {
                    self.end_transaction();
                }
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Outcome {
        self.wire.send(Backend::ReadyForQuery(ReadyForQuery::new(self.status))).await?;
        self.wire.flush().await
    }

    async fn handle(&mut self, message: Frontend) -> Outcome {
        match message {
            Frontend::Query(_) | Frontend::Sync(_) => self.commit_batch().await?,
            Frontend::Flush(_) => self.run_batch().await?,
            _ => {}
        }
        let reply = match message {
            Frontend::Query(query) => return self.simple_query(&query.query).await,
            Frontend::Parse(parse) => {
                self.parse(parse).await.map(|()| Backend::ParseComplete(ParseComplete::new()))?
            }
            Frontend::Bind(bind) => self.bind(bind).map(|()| Backend::BindComplete(BindComplete::new()))?,
            Frontend::Describe(describe) => self.describe(describe).await?,
            Frontend::Execute(execute) => {
                let (name, portal) = self.take_portal(execute.name)?;
                let most =
                    usize::try_from(execute.max_rows).ok().filter(|&most| most > 0).unwrap_or(usize::MAX);
                return self.execute_in_turn(name, portal, most).await;
            }
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                if close.target_type == b'S' {
                    drop(self.statements.remove(&name))
                } else {
                    drop((self.portals.remove(&name), self.cursors.remove(&name)))
                }
                Backend::CloseComplete(CloseComplete::new())
            }
            Frontend::Flush(_) => return self.wire.flush().await,
            Frontend::Sync(_) if self.status == TransactionStatus::Idle => {
                self.portals.clear();
                return Ok(());
            }
            Frontend::Sync(_) | Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => {
                return Ok(());
            }
            _ => return Err(Fault::broken("unexpected message")),
        };
        self.reply(reply).await
    }

    async fn simple_query(&mut self, text: &str) -> Outcome {
        let mut commands =
            split_statements(text).into_iter().map(Command::parse).collect::<Outcome<Vec<_>>>()?;
        if self.run_as_one(&commands).await? {
            return Ok(());
        } else if commands.is_empty() {
            commands.push(Command::Empty);
        }
        for command in commands {
            let statement = self.prepare(command, Vec::new()).await?;
            if !statement.shape.parameters.is_empty() {
                return Err(Fault::new("42P02", "the statement has parameters, and no values for them"));
            }
            let mut portal = Portal::unbound(statement);
            if let Some(columns) = self.columns(&mut portal, true).await? {
                self.wire.send(types::description(&columns, &[])).await?;
            }
            self.execute(&mut portal, usize::MAX).await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, command: Command, oids: Vec<u32>) -> Outcome<Arc<Statement>> {
        self.check_usable(&command)?;
        if self.batch.changes_schema {
            self.run_batch().await?;
        }
        let statement = match &mut self.batch.open {
            Some(open) => {
                open.run(move |transaction| Statement::new(Schema::Open(transaction), command, &oids)).await?
            }
            None => {
                self.blocking(move |client| {
                    Statement::new(Schema::Committed(&client.service.db), command, &oids)
                })
                .await?
            }
        };
        Ok(statement.into())
    }

    async fn parse(&mut self, parse: Parse) -> Outcome {
        if parse.name.is_some() {
            check_room(self.statements.len(), "prepared statements")?;
        }
        if split_statements(&parse.query).len() > 1 {
            return Err(Fault::new("42601", "a prepared statement cannot hold several statements"));
        }
        let statement = self.prepare(Command::parse(&parse.query)?, parse.type_oids).await?;
        self.statements.insert(parse.name.unwrap_or_default(), statement);
        Ok(())
    }

    fn statement(&self, name: &str) -> Outcome<Arc<Statement>> {
        self.statements
            .get(name)
            .cloned()
            .ok_or_else(|| Fault::new("26000", "there is no such prepared statement"))
    }

    fn take_portal(&mut self, name: Option<String>) -> Outcome<(String, Portal)> {
        self.portals
            .remove_entry(&name.unwrap_or_default())
            .ok_or_else(|| Fault::new("34000", "there is no such portal"))
    }

    fn bind(&mut self, bind: Bind) -> Outcome {
        check_room(self.portals.len(), "portals")?;
        let statement = self.statement(bind.statement_name.as_deref().unwrap_or_default())?;
        let name = bind.portal_name.clone().unwrap_or_default();
        self.portals.insert(name, Portal::bound(statement, bind, self.wire.is_jdbc)?);
        Ok(())
    }

    async fn describe(&mut self, describe: Describe) -> Outcome<Backend> {
        let name = describe.name.unwrap_or_default();
        let (columns, formats) = if describe.target_type == b'S' {
            let mut portal = Portal::unbound(self.statement(&name)?);
            let columns = self.columns(&mut portal, false).await?;
            let oids = portal.statement.tell_parameters();
            self.reply(Backend::ParameterDescription(ParameterDescription::new(oids))).await?;
            (columns, Vec::new())
        } else if let Some(cursor) = self.cursors.get(&name) {
            (Some(cursor.columns.clone()), Vec::new())
        } else {
            let (name, mut portal) = self.take_portal(Some(name))?;
            let described = (self.columns(&mut portal, true).await?, portal.formats.clone());
            self.portals.insert(name, portal);
            described
        };
        Ok(columns
            .map_or_else(|| Backend::NoData(NoData::new()), |columns| types::description(&columns, &formats)))
    }
}
