//! From a client's request to the write that it asks for. Nothing here blocks.

use web_time::Instant;

use super::each::Each;
use super::once::WriteId;
use super::origin::{Origin, Statement};
use super::writes::{Form, Synced, Write};
use super::{Dispatcher, Fields};
use crate::database::Deadline;
use crate::sync::Request;
use crate::{Error, Params, Result};

/// An `execute` on a device that names its writes.
fn named_request(fields: &mut Fields) -> Result<Request> {
    let one = |fields: &mut Fields| match (Origin::read(fields)?, fields.each.take()) {
        (Origin::Name(name, params), None) => Ok(Request { name: Some(name), params, ..Request::default() }),
        (Origin::Name(name, serde_json::Value::Null), Some(each)) => {
            let each =
                serde_json::from_str(each.get()).map_err(|_| Error::bad_request("each must be an array"))?;
            Ok(Request { name: Some(name), each: Some(each), ..Request::default() })
        }
        (Origin::Name(..), Some(_)) => Err(Error::bad_request("a request has only one of params and each")),
        _ => Err(Error::bad_request("on a device, writes are either all named or all SQL")),
    };
    match fields.writes()? {
        Some(mut list) => Ok(Request {
            writes: Some(list.iter_mut().map(one).collect::<Result<_>>()?),
            ..Request::default()
        }),
        None => one(fields),
    }
}

impl Write {
    fn new(client: &Dispatcher, statements: Result<Vec<Statement>>, form: Form, arrived: Instant) -> Self {
        Self {
            config: client.service.db.shared().config.clone(),
            deadline: Deadline { arrived: Some(arrived), cancel: Some(client.cancel.clone()) },
            counters: client.counters.clone(),
            statements,
            form,
            id: None,
            synced: None,
        }
    }

    /// The write that an `execute`, a `migrate` or a `push` asks for, if the client may make it.
    pub(super) fn read(
        client: &Dispatcher,
        kind: &str,
        fields: &mut Fields,
        arrived: Instant,
    ) -> Result<Self> {
        let Dispatcher { service, principal, .. } = client;
        principal.require_token()?;
        service.check_writes()?;
        let resolve = |fields: &mut Fields| Origin::read(fields)?.resolve(service, principal, true);
        let id = WriteId::read(fields, service.local.write_ids.as_ref(), principal)?;
        let mut synced = None;
        #[cfg(feature = "server")]
        if kind == "push" {
            let session =
                client.session.get().ok_or_else(|| Error::bad_request("a device has to attach first"))?;
            synced = Some(Synced::Pushed(session.device.clone(), fields.require("push")?, principal.clone()));
        }
        let (statements, form) = if let Some(device) =
            service.rules.device.as_ref().filter(|_| kind == "execute" && fields.names_a_write())
        {
            let request = named_request(fields)?;
            let form = if request.writes.is_some() { Form::List } else { Form::Single };
            synced = Some(Synced::Made(device.clone(), request));
            (Ok(Vec::new()), form)
        } else if kind == "migrate" {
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
        let statements = if id.is_some() || synced.is_some() { statements } else { Ok(statements?) };
        Ok(Self { id, synced: synced.map(Box::new), ..Self::new(client, statements, form, arrived) })
    }

    #[cfg(feature = "postgres")]
    pub(super) fn of_sql(client: &Dispatcher, statements: Vec<(String, Params)>) -> Result<Self> {
        client.service.check_writes()?;
        let statements = statements.into_iter().map(|(sql, params)| Statement::plain(sql, params));
        Ok(Self::new(client, Ok(statements.collect()), Form::Single, Instant::now()))
    }
}
