//! Carrying statements out.
//!
//! A write commits at once, so one inside a transaction block is refused: `ROLLBACK` could not take
//! it back, and waiting for `COMMIT` would let an idle client hold the writer. A whole transaction
//! in one simple query has neither problem, and runs as one.

use std::sync::atomic::Ordering::Relaxed;

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::copy::CopyOutResponse;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, TransactionStatus};

use super::command::Command;
use super::cursor::{Cursor, live_columns};
use super::describe::Shape;
use super::fault::{Fault, Outcome, check_room};
use super::session::Session;
use super::statement::Portal;
use super::types::{self, Column, Type};
use crate::protocol::Dispatcher;
use crate::syntax::tokens::{skip_blanks, starts_with};
use crate::{Params, Query, Value};

fn tag(sql: &str, is_write: bool, rows: u64) -> String {
    let mut words = skip_blanks(sql)
        .split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
        .map(str::to_uppercase);
    let is_verb = |word: &String| ["INSERT", "REPLACE", "UPDATE", "DELETE"].contains(&word.as_str());
    let verb =
        if starts_with(sql, &["WITH"]) { words.find(is_verb) } else { words.next() }.unwrap_or_default();
    match verb.as_str() {
        _ if !is_write => format!("SELECT {rows}"),
        "INSERT" | "REPLACE" => format!("INSERT 0 {rows}"),
        "UPDATE" | "DELETE" => format!("{verb} {rows}"),
        _ => format!(
            "{verb} {}",
            words
                .find(|word| ["TABLE", "INDEX", "VIEW", "TRIGGER"].contains(&word.as_str()))
                .unwrap_or_default()
        ),
    }
}

fn writes_in_block() -> Fault {
    let advice = "use autocommit, or send BEGIN, the statements and COMMIT together in one simple query";
    Fault::new("0A000", format!("a write inside an open transaction block is not supported: {advice}"))
}

fn no_cursor(name: &str) -> Fault {
    Fault::new("34000", format!("cursor {name} does not exist"))
}

impl Session<'_> {
    /// Runs work on a blocking thread, and interrupts it if the client cancels or leaves.
    pub(super) async fn blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Dispatcher) -> crate::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let dispatcher = self.stream.dispatcher.clone();
        let service = dispatcher.service.clone();
        self.interruptibly(service.blocking(move || work(&dispatcher))).await
    }

    /// Runs statements in the pipeline's open write, or else as one transaction. They are interrupted if the client cancels or leaves.
    pub(super) async fn run_statements(
        &mut self,
        statements: Vec<(String, Params)>,
    ) -> Outcome<Vec<crate::Executed>> {
        let (dispatcher, mut open) = (self.stream.dispatcher.clone(), self.batch.open.take());
        let done = self.interruptibly(dispatcher.execute_each(statements, open.as_mut())).await?;
        self.batch.open = open;
        Ok(done)
    }

    /// `work` must start only when it is first polled.
    async fn interruptibly<T>(&mut self, work: impl Future<Output = crate::Result<T>>) -> Outcome<T> {
        self.stream.dispatcher.cancel.store(false, Relaxed);
        let mut work = std::pin::pin!(work);
        let reason = tokio::select! {
            outcome = &mut work => return Ok(outcome?),
            _ = self.cancelled.changed() => Fault::cancelled(),
            fault = self.wire.left() => fault,
        };
        self.stream.dispatcher.interrupt();
        // A write that has committed all the same must be reported as done.
        work.await.map_err(|_| reason).inspect(|_| self.cancelled.mark_changed())
    }

    pub(super) fn check_usable(&self, command: &Command) -> Outcome {
        match command {
            Command::Commit | Command::Rollback | Command::RollbackTo(_) | Command::Empty => Ok(()),
            _ if self.status != TransactionStatus::Error => Ok(()),
            _ => Err(Fault::new(
                "25P02",
                "current transaction is aborted, commands ignored until end of transaction block",
            )),
        }
    }

    async fn complete(&mut self, tag: &str) -> Outcome {
        self.wire.send(Backend::CommandComplete(CommandComplete::new(tag.trim_end().into()))).await
    }

    /// Runs the several statements of a simple query as one transaction, if any of them may write.
    pub(super) async fn run_as_one(&mut self, commands: &[Command]) -> Outcome<bool> {
        let is_read = |sql: &str| starts_with(sql, &["SELECT", "VALUES"]);
        if commands.len() < 2
            || commands.iter().all(|command| !matches!(command, Command::Sql(sql) if !is_read(sql)))
        {
            return Ok(false);
        }
        let (inner, is_block) = match commands {
            [Command::Begin(modes), inner @ .., Command::Commit] => {
                self.settings.set_all(modes)?;
                (inner, true)
            }
            _ => (commands, false),
        };
        // One by one, a write is refused as it comes.
        let lifts_it = |command: &Command| !matches!(command, Command::Sql(_));
        if self.settings.is_read_only() && !inner.iter().any(lifts_it) {
            return Ok(false);
        }
        let statements = inner
            .iter()
            .map(|command| if let Command::Sql(sql) = command { Some(sql.clone()) } else { None });
        let statements: Vec<String> = statements
            .collect::<Option<_>>()
            .filter(|_| self.status == TransactionStatus::Idle)
            .ok_or_else(writes_in_block)?;
        let results = self
            .run_statements(statements.iter().map(|sql| (sql.clone(), Params::default())).collect())
            .await?;
        if is_block {
            self.complete("BEGIN").await?;
        }
        for (done, sql) in results.into_iter().zip(statements) {
            let columns =
                Shape::undeclared(&done.rows).columns(&self.stream.dispatcher, &sql, &[], Some(&done.rows));
            if !columns.is_empty() {
                self.wire.send(types::description(&columns, &[])).await?;
            }
            let sent = self.send_ready(&mut Cursor::over(columns, &done.rows), usize::MAX, Some(&[])).await?;
            self.complete(&tag(&sql, !is_read(&sql), if is_read(&sql) { sent as u64 } else { done.changes }))
                .await?;
        }
        if is_block {
            self.complete("COMMIT").await?;
        }
        Ok(true)
    }

    /// The columns that a portal returns. If it `is_bound`, a read is run, and typed by its own rows.
    pub(super) async fn columns(
        &mut self,
        portal: &mut Portal,
        is_bound: bool,
    ) -> Outcome<Option<Vec<Column>>> {
        let columns = match &portal.statement.command {
            Command::Show(name) => vec![Column { name: name.clone(), kind: Type::Text }],
            Command::Fetch { name, .. } => {
                self.cursors.get(name).ok_or_else(|| no_cursor(name))?.columns.clone()
            }
            Command::Sql(_) if is_bound && !portal.statement.shape.is_write => {
                self.run_batch().await?;
                self.result(portal).await?.0.columns.clone()
            }
            Command::Sql(_) | Command::Subscribe(_) => self.sampled_columns(portal).await?,
            _ => Vec::new(),
        };
        Ok(Some(columns).filter(|columns| !columns.is_empty()))
    }

    async fn sampled_columns(&mut self, portal: &Portal) -> Outcome<Vec<Column>> {
        if let Some(columns) = portal.statement.columns.get() {
            return Ok(columns.clone());
        }
        let (statement, values) = (portal.statement.clone(), portal.values.clone());
        // A sample could have to wait for the client's own open write.
        let rows = self.batch.open.as_ref().map(|_| crate::Rows::default());
        let own = move |dispatcher: &Dispatcher| {
            Ok(statement.shape.columns(dispatcher, statement.sql(), &values, rows.as_ref()))
        };
        let own = self.blocking(own).await?;
        let all = || if is_live(&portal.statement.command) { live_columns(own) } else { own };
        Ok(portal.statement.columns.get_or_init(all).clone())
    }

    /// Runs the portal's statement, unless it has run.
    async fn result<'p>(&mut self, portal: &'p mut Portal) -> Outcome<&'p mut (Cursor, u64)> {
        let is_write = portal.statement.shape.is_write;
        let result = match portal.result.take() {
            Some(result) => result,
            None if is_live(&portal.statement.command) => (self.subscribe(portal).await?, 0),
            None => {
                if is_write {
                    self.check_may_write()?;
                }
                let (sql, params) = (portal.statement.sql().to_owned(), portal.params());
                let (rows, changes) = if is_write && self.status != TransactionStatus::Idle {
                    return Err(writes_in_block());
                } else if is_write && matches!(portal.statement.command, Command::Sql(_))
                    || self.batch.open.is_some()
                {
                    let done = self.run_statements(vec![(sql, params)]).await?.pop().unwrap_or_default();
                    (done.rows, done.changes)
                } else {
                    (self.read(sql, params).await?, 0)
                };
                portal.statement.result(&self.stream.dispatcher, &rows, changes)?
            }
        };
        Ok(portal.result.insert(result))
    }

    async fn subscribe(&mut self, portal: &mut Portal) -> Outcome<Cursor> {
        let (columns, statement) = (self.sampled_columns(portal).await?, &portal.statement);
        let mut query = Query::new(statement.sql()).params(portal.params());
        query.label =
            if let Command::Declare { name, .. } = &statement.command { Some(name.clone()) } else { None };
        self.serial += 1;
        let id = self.serial.to_string();
        Ok(Cursor::live(columns, self.blocking(move |dispatcher| dispatcher.subscribe(&id, query)).await?))
    }

    pub(super) async fn execute(&mut self, portal: &mut Portal, most: usize) -> Outcome {
        let (command, formats) = (portal.statement.command.clone(), portal.formats.clone());
        self.check_usable(&command)?;
        let tag = match command {
            Command::Empty => {
                return self.wire.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new())).await;
            }
            Command::Begin(_)
            | Command::Commit
            | Command::Rollback
            | Command::Savepoint(_)
            | Command::RollbackTo(_) => self.control_block(command)?.into(),
            Command::Deallocate(Some(name)) => {
                self.statements.remove(&name);
                "DEALLOCATE".into()
            }
            Command::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                "DEALLOCATE ALL".into()
            }
            Command::DiscardAll => {
                self.statements.retain(|name, _| name.is_empty());
                self.cursors.clear();
                self.settings.reset(None);
                "DISCARD ALL".into()
            }
            Command::Ignored(tag) => tag.into(),
            Command::Set(assignments) => self.settings.set_all(&assignments).map(|()| "SET".into())?,
            Command::Reset(name) => {
                self.settings.reset(name.as_deref());
                "RESET".into()
            }
            Command::Show(name) => {
                let value = self.settings.get(&name).ok_or_else(|| {
                    Fault::new("42704", format!("unrecognized configuration parameter {name}"))
                })?;
                self.wire
                    .send(types::data_row(
                        &[Column { name, kind: Type::Text }],
                        &[Value::from(value)],
                        &formats,
                    )?)
                    .await?;
                "SHOW".into()
            }
            Command::Close(Some(name)) => {
                self.cursors.remove(&name).map(|_| "CLOSE CURSOR".into()).ok_or_else(|| no_cursor(&name))?
            }
            Command::Close(None) => {
                self.cursors.clear();
                "CLOSE CURSOR ALL".into()
            }
            Command::Declare { name, .. } if self.cursors.contains_key(&name) => {
                return Err(Fault::new("42P03", format!("cursor {name} already exists")));
            }
            Command::Declare { name, .. } => {
                check_room(self.cursors.len(), "cursors")?;
                self.result(portal).await?;
                self.serial += 1;
                if let Some((mut cursor, _)) = portal.result.take() {
                    cursor.number = self.serial;
                    self.cursors.insert(name, cursor);
                }
                "DECLARE CURSOR".into()
            }
            Command::Fetch { name, count, timeout } => {
                // After an error, a cancel among them, the cursor is not put back, which ends its subscription.
                let mut cursor = self.cursors.remove(&name).ok_or_else(|| no_cursor(&name))?;
                let sent = self.fetch(&mut cursor, count.min(most), timeout, Some(&formats)).await?;
                self.cursors.insert(name, cursor);
                format!("FETCH {sent}")
            }
            Command::Sql(sql) => {
                let is_write = portal.statement.shape.is_write;
                let (cursor, changes) = self.result(portal).await?;
                match self.send_ready(cursor, most, Some(&formats)).await? {
                    sent if sent == most => {
                        return self.wire.send(Backend::PortalSuspended(PortalSuspended::new())).await;
                    }
                    sent => tag(&sql, is_write, if is_write { *changes } else { sent as u64 }),
                }
            }
            Command::Subscribe(_) if most < usize::MAX => {
                let (cursor, _) = self.result(portal).await?;
                self.fetch(cursor, most, None, Some(&formats)).await?;
                return self.wire.send(Backend::PortalSuspended(PortalSuspended::new())).await;
            }
            Command::Subscribe(_) | Command::CopySubscribe(_) => {
                let ((cursor, _), is_copy) =
                    (self.result(portal).await?, matches!(command, Command::CopySubscribe(_)));
                if is_copy {
                    self.wire
                        .send(Backend::CopyOutResponse(CopyOutResponse::new(
                            0,
                            cursor.columns.len() as i16,
                            vec![0; cursor.columns.len()],
                        )))
                        .await?;
                }
                loop {
                    self.fetch(cursor, usize::MAX, None, (!is_copy).then_some(&formats)).await?;
                }
            }
        };
        self.complete(&tag).await
    }
}

fn is_live(command: &Command) -> bool {
    matches!(command, Command::Subscribe(_) | Command::CopySubscribe(_) | Command::Declare { live: true, .. })
}
