//! From a client's request to the write that it asks for. Nothing here blocks.

use web_time::Instant;

use super::each::Each;
use super::once::WriteId;
use super::origin::{Origin, Statement};
use super::writes::{Form, Write};
use super::{Dispatcher, Fields};
use crate::database::Deadline;
use crate::{Error, Params, Result};

impl Write {
    fn new(client: &Dispatcher, statements: Result<Vec<Statement>>, form: Form, arrived: Instant) -> Self {
        Self {
            config: client.service.db.shared().config.clone(),
            deadline: Deadline { arrived: Some(arrived), cancel: Some(client.cancel.clone()) },
            counters: client.counters.clone(),
            statements,
            form,
            id: None,
        }
    }

    /// The write that an `execute` or a `migrate` asks for, if the client may make it.
    pub(super) fn read(
        client: &Dispatcher,
        is_migration: bool,
        fields: &mut Fields,
        arrived: Instant,
    ) -> Result<Self> {
        let Dispatcher { service, principal, .. } = client;
        principal.require_token()?;
        service.check_writes()?;
        let resolve = |fields: &mut Fields| Origin::read(fields)?.resolve(service, principal, true);
        let id = WriteId::read(fields, service.local.write_ids.as_ref(), principal)?;
        let (statements, form) = if is_migration {
            principal.require_admin("a migration")?;
            let sql = fields.text("sql")?.ok_or_else(|| Error::bad_request("a migration needs sql"))?;
            (Ok(vec![Statement::plain(sql, Params::default())]), Form::Migration)
        } else if let Some(list) = fields.writes()? {
            let numbered = |(at, mut one)| resolve(&mut one).map_err(|error| error.at(Some(at)));
            ((0..).zip(list).map(numbered).collect(), Form::List)
        } else if let Some(entries) = fields.each.take() {
            let each = Each { entries, principal: principal.clone() };
            let statement =
                Origin::read(fields).and_then(|origin| origin.resolve_each(service, principal, each));
            (statement.map(|statement| vec![statement]), Form::Single)
        } else {
            (resolve(fields).map(|statement| vec![statement]), Form::Single)
        };
        let statements = if id.is_some() { statements } else { Ok(statements?) };
        Ok(Self { id, ..Self::new(client, statements, form, arrived) })
    }

    #[cfg(feature = "postgres")]
    pub(super) fn of_sql(client: &Dispatcher, statements: Vec<(String, Params)>) -> Result<Self> {
        client.service.check_writes()?;
        let statements = statements.into_iter().map(|(sql, params)| Statement::plain(sql, params));
        Ok(Self::new(client, Ok(statements.collect()), Form::Single, Instant::now()))
    }
}
