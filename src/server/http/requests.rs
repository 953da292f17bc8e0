//! Requests that have one answer.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Extension;
use axum::http::HeaderMap;
use axum::response::Response;

use super::caller::Caller;
use super::response::{Failure, json};
use crate::Error;
use crate::protocol::{Dispatcher, Fields, is_write};

/// The header stands for `write_id`. Its specification has the value in quotes, and most clients leave those out.
fn take_idempotency_key(headers: &HeaderMap, fields: &mut Fields) -> Result<(), Error> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(()) };
    let key = key.to_str().map_err(|_| Error::bad_request("Idempotency-Key must be ASCII"))?;
    let key = key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(key);
    if fields.text("write_id")?.is_some_and(|id| id != key) {
        return Err(Error::bad_request("Idempotency-Key and write_id differ"));
    }
    fields.set("write_id", key);
    Ok(())
}

pub(super) async fn answer(
    kind: &'static str,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Failure> {
    /// The handler is dropped when its client leaves.
    struct Interrupt(Arc<Dispatcher>);
    impl Drop for Interrupt {
        fn drop(&mut self) {
            self.0.interrupt();
        }
    }
    let (service, mut fields) = caller.admit_with(body).await?;
    let dispatcher = Arc::new(Dispatcher::new(&service, caller.principal));
    let (id, _interrupt) = (fields.text("id")?, Interrupt(dispatcher.clone()));
    if is_write(kind) {
        take_idempotency_key(&headers, &mut fields)?;
        return Ok(json(dispatcher.write_alone(kind, id.as_deref(), fields).await?));
    }
    Ok(json(
        service.blocking(move || dispatcher.answer(kind, id.as_deref(), fields)).await?.unwrap_or_default(),
    ))
}
