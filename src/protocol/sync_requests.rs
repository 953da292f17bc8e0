//! A device's requests to the server, apart from its writes. `docs/sync.md` lists the messages.

use serde_json::json;

use super::dispatch::Dispatcher;
use super::outgoing::Encoded;
use super::{Fields, encode};
use crate::database::Wait;
use crate::delivery::Item;
use crate::sync::{Attach, Offering, Session, Sketch, create_tables};
use crate::{Error, ErrorCode, Query, Result};

impl Dispatcher {
    /// None for a request of another type.
    pub(super) fn answer_device(
        &self,
        kind: &str,
        id: &str,
        fields: &mut Fields,
    ) -> Option<Result<Option<String>>> {
        let done = match kind {
            "attach" => {
                return Some(
                    self.attach(id, fields).map(Some).map_err(|error| self.principal.may_see(error)),
                );
            }
            "pull" => self.pull(id, fields),
            "release" => self.session().and_then(|session| self.release(session, id)),
            "more" => self.session().map(Session::confirm_part),
            "mark" => return Some(self.mark(fields).map(|()| None)),
            _ => return None,
        };
        if self.session.get().is_some() {
            self.subscriber.mailbox.push(Item::Mark(None));
        }
        Some(done.map(|()| None).map_err(|error| self.principal.may_see(error)))
    }

    fn session(&self) -> Result<&Session> {
        self.session
            .get()
            .map(AsRef::as_ref)
            .ok_or_else(|| Error::bad_request("a device has to attach first"))
    }

    fn attach(&self, id: &str, fields: &mut Fields) -> Result<String> {
        let (service, attach) = (&self.service, fields.require::<Attach>("device")?);
        self.principal.require_token()?;
        service.check_writes()?;
        let nameless = || Error::new(ErrorCode::Forbidden, "a device's token needs a sub");
        let user = self.principal.writer().ok_or_else(nameless)?;
        let offer = service.rules.offer.read().clone();
        if self.session.get().is_some() {
            return Err(Error::bad_request("this connection is attached already"));
        } else if !offer.has_shapes() {
            return Err(Error::new(ErrorCode::Forbidden, "this server has no shapes to sync"));
        }
        let last_id = service.local.sync_id.lock().clone();
        let file_id = create_tables(&service.db, last_id.as_deref())?;
        // Tenants' files may have been copied from one.
        let server = format!("{file_id}/{}", service.tenant().unwrap_or_default());
        *service.local.sync_id.lock() = Some(file_id);
        let Some(device) = attach.register(&service.db, &server, &user, offer.forget_devices)? else {
            return Ok(encode::message("forgotten", Some(id), "", false));
        };
        let offering = self.offering()?;
        let manifest = offering.manifest_for(&self.principal);
        let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(manifest.as_bytes()));
        let session = self.session.get_or_init(|| Session::new(device, offering).into());
        for (name, query) in session.own_queries() {
            self.subscriber.subscribe_within(name, query, Wait::Forever)?;
        }
        self.follow_config_as_device();
        let request_bytes = service.db.shared().config.limits.request_bytes;
        let manifest = (attach.digest.as_ref() != Some(&digest)).then_some(manifest);
        let fields = json!({ "server": server, "user": user, "request_bytes": request_bytes, "digest": digest, "manifest": manifest });
        Ok(encode::message("attached", Some(id), &encode::fields(&fields), false))
    }

    /// It is worked out once for each schema and config.
    fn offering(&self) -> Result<std::sync::Arc<Offering>> {
        let (service, mut known) = (&self.service, self.service.local.offering.lock());
        let named = service.rules.offer.read().named.clone();
        let offering = Offering::of(&service.db, &named, known.as_ref())?;
        if known.replace(offering.clone()).is_none_or(|known| !std::sync::Arc::ptr_eq(&known, &offering)) {
            for (name, why) in &offering.misfits {
                tracing::error!(name, tenant = service.tenant(), %why, "a shape or a local write does not fit the schema");
            }
        }
        let broken = || Error::new(ErrorCode::Busy, "one of the server's shapes does not fit its schema");
        if offering.has_broken_shape() { Err(broken()) } else { Ok(offering) }
    }

    /// The request's id is the device's number for the shape.
    fn pull(&self, id: &str, fields: &mut Fields) -> Result<()> {
        let (session, number) = (self.session()?, shape_number(id)?);
        let name = fields.text("name")?.unwrap_or_default();
        let missing = || Error::new(ErrorCode::NotFound, "there is no shape of that name");
        let (named, query) = session.offering.shape(&name).ok_or_else(missing)?;
        let params = named.bind(fields.params(), &self.principal)?;
        let sketch = fields.text("sketch")?.as_deref().map(Sketch::from_text).transpose()?;
        if session.add(number, &query.key, sketch)? {
            self.subscribe_named(id, Some(&name), Query::new(&query.sql).params(params))
                .inspect_err(|_| session.remove(number))?;
        }
        Ok(())
    }

    fn release(&self, session: &Session, id: &str) -> Result<()> {
        self.unsubscribe(id);
        shape_number(id).map(|number| session.remove(number))
    }

    /// The transfer that confirms the mark has every commit from before it.
    fn mark(&self, fields: &mut Fields) -> Result<()> {
        let mark = self.session().and_then(|_| fields.require("mark"))?;
        self.subscriber.sync(|_| Item::Mark(Some(mark)))
    }

    pub(crate) fn follow_config_as_device(&self) {
        if let Some(session) = self.session.get()
            && !session.offering.fits(&self.service.rules.offer.read().named)
        {
            session.outdate();
            self.subscriber.mailbox.push(Item::Mark(None));
        }
    }

    /// An item of the mailbox as a message, if it comes to one. A device gets transfers in place of updates.
    pub(crate) fn encode_for_socket(&self, item: Item) -> Option<Encoded> {
        let Some(session) = self.session.get() else { return Some(self.encode(item)) };
        let (message, has_more) = match &item {
            Item::Update(_) | Item::Mark(_) => {
                let name = if let Item::Update(update) = &item { update.name.as_deref() } else { None };
                session.take(&item, |error| self.failure_of(name, error));
                session.next_message().map(|(text, has_more)| (text.into(), has_more))?
            }
            Item::Ended(_, name, _) => {
                name.as_deref()
                    .and_then(|id| shape_number(id).ok())
                    .inspect(|&number| session.remove(number));
                (self.encode(item), true)
            }
            _ => (self.encode(item), false),
        };
        if has_more {
            self.subscriber.mailbox.push(Item::Mark(None));
        }
        Some(message)
    }

    /// The same, but a large item does not hold up the runtime's other clients.
    pub(crate) async fn encode_apart(self: &std::sync::Arc<Self>, item: Item) -> Option<Encoded> {
        const LARGE: usize = 1 << 20;
        let size = match &item {
            Item::Update(message) => match &message.packet.update {
                crate::Update::Snapshot { rows, .. } => rows.size(),
                _ => message.packet.weight,
            },
            Item::Change(_, change) => change.size(),
            Item::Mark(_) => LARGE,
            Item::Ended(..) | Item::Reply(_) => 0,
        };
        if size < LARGE {
            return self.encode_for_socket(item);
        }
        let this = self.clone();
        // The shared part is written when it is first needed.
        let encode = move || this.encode_for_socket(item).inspect(|encoded| _ = encoded.parts());
        let gone = |_| Some(encode::error(None, &Error::closed("connection")).into());
        tokio::task::spawn_blocking(encode).await.unwrap_or_else(gone)
    }
}

fn shape_number(id: &str) -> Result<i64> {
    let is_plain = |number: &i64| number.to_string() == id;
    id.parse().ok().filter(is_plain).ok_or_else(|| Error::bad_request("a shape's id is a number"))
}
