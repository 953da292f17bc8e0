//! Server-sent events: one subscription, or one change feed, per request.

use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;

use axum::body::Body;
use axum::extract::{Extension, Query, Request};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::caller::Caller;
use super::response::Failure;
use crate::delivery::Item;
use crate::protocol::{Dispatcher, Encoded, Fields, Outgoing, encode};
use crate::{Error, ErrorCode};

/// The id of a final error. An `EventSource` reconnects whenever a stream ends, unless it then gets 204.
const ENDED: &str = "ended";
/// The id that a feed opens with when it could not be resumed, so that a reconnection learns of its gap.
const UNRESUMABLE: &str = "untracked";

pub(super) async fn open(
    kind: &'static str,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let (service, mut fields) = if parts.method == Method::POST {
        caller.admit_with(body).await?
    } else {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|_| Error::bad_request("the URL's query cannot be read"))?;
        let fields = Fields::from_query(query.0)?;
        (caller.admit(fields.grant()).await?, fields)
    };
    let Caller { server, principal, .. } = caller;
    let stream = server.open_stream(Dispatcher::new(&service, principal))?;
    match parts.headers.get("last-event-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty()) {
        Some(ENDED) => return Ok(StatusCode::NO_CONTENT.into_response()),
        Some(UNRESUMABLE) => {
            let why = "changes may have been missed, and the feed resumes only on tracked tables";
            return Err(Error::new(ErrorCode::HistoryLost, why).into());
        }
        Some(hash) if kind == "subscribe" => fields.set("since", hash),
        Some(seq) => fields.set(
            "after",
            seq.parse::<u64>().map_err(|_| Error::bad_request("Last-Event-ID must be a sequence number"))?,
        ),
        None => {}
    }
    let (dispatcher, id) = (stream.dispatcher.clone(), fields.text("id")?.unwrap_or_else(|| "1".into()));
    let opening = service.blocking(move || match kind {
        "changes" => {
            let start =
                dispatcher.listen(&id, &mut fields).map_err(|error| dispatcher.principal.may_see(error))?;
            Ok(format!("id: {}\n\n", start.map_or(UNRESUMABLE.into(), |seq| seq.to_string())))
        }
        _ => dispatcher.answer(kind, Some(&id), fields).map(|_| String::new()),
    });
    let opening = opening.await?;

    // A first run that has failed already still gets its status.
    let first = match stream.dispatcher.subscriber.mailbox.poll(None) {
        Poll::Ready(Some(Item::Ended(_, id, error))) => {
            return Err(stream.dispatcher.failure_of(id.as_deref(), *error).into());
        }
        Poll::Ready(item) => item,
        Poll::Pending => None,
    };
    let (first, goes_on) = events(&stream.dispatcher, first).await;
    let (heartbeat, ended) = (server.heartbeat, Box::pin(stream.ended()));
    let rest = stream::unfold(goes_on.then_some((stream, ended)), move |state| async move {
        let (stream, mut ended) = state?;
        let next = poll_fn(|context| stream.dispatcher.subscriber.mailbox.poll(Some(context)));
        let (outgoing, goes_on) = tokio::select! {
            biased;
            error = &mut ended => {
                // After a shutdown, the client should simply connect again.
                let error = Some(error).filter(|error| error.code() != ErrorCode::Closed)?;
                let mut last = Outgoing::default();
                frame(&mut last, "error", ENDED, encode::error(None, &error).into());
                (last, false)
            }
            next = tokio::time::timeout(heartbeat, next) => match next {
                Ok(item) => events(&stream.dispatcher, Some(item?)).await,
                Err(_) => events(&stream.dispatcher, None).await,
            },
        };
        Some((outgoing, goes_on.then_some((stream, ended))))
    });
    let pieces = stream::iter([first]).chain(rest).flat_map(|outgoing| stream::iter(outgoing.into_pieces()));
    let opening = Some(opening).filter(|text| !text.is_empty()).map(Into::into);
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    Ok((headers, Body::from_stream(stream::iter(opening).chain(pieces).map(Ok::<_, Infallible>)))
        .into_response())
}

/// The events for `first` and for what else is ready, or without it a heartbeat; and whether the stream goes on.
async fn events(dispatcher: &std::sync::Arc<Dispatcher>, first: Option<Item>) -> (Outgoing, bool) {
    let (mut outgoing, mut next) = (Outgoing::default(), first);
    if next.is_none() {
        outgoing.open.extend(b":\n\n");
    }
    while let Some(item) = next.take() {
        let (kind, id) = match &item {
            // A stall has an empty id, which makes a browser forget the last.
            Item::Update(message) => (
                encode::kind_of(&message.packet.update),
                message.packet.update.hash().map(ToString::to_string).unwrap_or_default(),
            ),
            Item::Change(_, change) => ("change", change.seq.to_string()),
            Item::Ended(..) | Item::Reply(_) | Item::Mark(_) => ("error", ENDED.into()),
        };
        if let Some(message) = dispatcher.encode_apart(item).await {
            frame(&mut outgoing, kind, &id, message);
        }
        if id == ENDED {
            return (outgoing, false);
        } else if !outgoing.is_full()
            && let Poll::Ready(item) = dispatcher.subscriber.mailbox.poll(None)
        {
            next = item;
        }
    }
    (outgoing, true)
}

fn frame(outgoing: &mut Outgoing, kind: &str, id: &str, message: Encoded) {
    outgoing.open.extend(format!("event: {kind}\nid: {id}\ndata: ").as_bytes());
    outgoing.add(message);
    outgoing.open.extend(b"\n\n");
}
