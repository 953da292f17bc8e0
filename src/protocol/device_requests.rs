//! The requests that only a device's file takes, apart from its writes. Some are answered much later, and out of turn.

use std::sync::Arc;

use serde_json::json;

use super::dispatch::Dispatcher;
use super::{Fields, encode};
use crate::delivery::Item;
use crate::sync::{Device, SyncStatus, Tell};
use crate::{Error, Result};

impl Dispatcher {
    /// None for a request of another type.
    pub(super) fn answer_on_device(
        self: &Arc<Self>,
        kind: &str,
        id: &str,
        fields: &mut Fields,
    ) -> Option<Result<Option<String>>> {
        let is_ours = match kind {
            "login" | "follow" | "unfollow" | "pending" | "dismiss" | "outcome" | "status" => true,
            "sync" => fields.take("server", "true or false") == Ok(Some(true)),
            _ => false,
        };
        let not_a_device =
            || Error::bad_request(format!("{kind} is for a device's file, which is opened with sync"));
        is_ours.then(|| {
            let reply = self.run_on_device(
                self.service.rules.device.as_ref().ok_or_else(not_a_device)?,
                kind,
                id,
                fields,
            )?;
            Ok(reply.map(|(kind, fields)| encode::message(kind, Some(id), &encode::fields(&fields), false)))
        })
    }

    fn run_on_device(
        self: &Arc<Self>,
        device: &Device,
        kind: &str,
        id: &str,
        fields: &mut Fields,
    ) -> Result<Option<(&'static str, serde_json::Value)>> {
        let nothing = serde_json::Value::Null;
        match kind {
            "login" => return device.login(fields.text("token")?).map(|()| Some(("done", nothing))),
            "follow" => {
                let name =
                    fields.short_text("name")?.ok_or_else(|| Error::bad_request("follow needs a name"))?;
                if self.followed.lock().contains_key(id) {
                    return Err(Error::bad_request("this connection follows a shape under that id already"));
                }
                let following = device.follow(&name, fields.params(), self.answer_later(id, "following"))?;
                self.followed.lock().insert(id.into(), following);
            }
            "unfollow" => {
                let following = self.followed.lock().remove(id);
                return following
                    .map_or(Ok(()), |following| device.unfollow(following))
                    .map(|()| Some(("unfollowed", nothing)));
            }
            "pending" => {
                let (writes, refused) = device.writes()?;
                return Ok(Some(("pending", json!({ "writes": writes, "refused": refused }))));
            }
            "dismiss" => {
                return Ok(Some((
                    "done",
                    json!({ "changes": u8::from(device.dismiss(fields.require("write")?)?) }),
                )));
            }
            "outcome" => device.when_answered(fields.require("write")?, self.answer_later(id, "done"))?,
            "status" => {
                let (mailbox, id) = (Arc::downgrade(&self.subscriber.mailbox), id.to_owned());
                device.listen(Arc::new(move |status| {
                    mailbox
                        .upgrade()
                        .inspect(|mailbox| mailbox.push(Item::Reply(status_message(&id, status).into())))
                        .is_some()
                }));
            }
            _ => device.when_synced(self.answer_later(id, "synced")),
        }
        Ok(None)
    }

    /// The answer comes once the client's subscriptions show what it is about.
    fn answer_later(self: &Arc<Self>, id: &str, kind: &'static str) -> Tell {
        let (client, id) = (Arc::downgrade(self), id.to_owned());
        Arc::new(move |outcome| {
            let Some(client) = client.upgrade() else { return };
            let answer = |version| {
                Item::Reply(
                    encode::message(kind, Some(&id), &format!(r#","version":{version}"#), false).into(),
                )
            };
            if let Err(error) = outcome.and_then(|()| client.subscriber.sync(answer)) {
                let _ended = client.followed.lock().remove(&id);
                client.subscriber.mailbox.push(Item::Reply(encode::error(Some(&id), &error).into()));
            }
        })
    }
}

fn status_message(id: &str, SyncStatus { is_online, reason, progress }: &SyncStatus) -> String {
    let fields = json!({ "online": is_online, "reason": reason, "progress": progress });
    encode::message("status", Some(id), &encode::fields(&fields), false)
}
