//! Letting a client in, and cancel requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramServerAuth, gen_salted_password};
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey,
};
use pgwire::messages::{
    PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend,
    SslNegotiationMetaMessage as Negotiation,
};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::fault::{Fault, Outcome};
use super::session::Session;
use super::settings::Settings;
use super::wire::Wire;
use crate::ErrorCode;
use crate::protocol::Dispatcher;
use crate::protocol::Principal;
use crate::server::context::Context;

const LOGIN_TIME: Duration = Duration::from_secs(30);

pub(super) struct Door {
    server: Arc<Context>,
    /// The salt, and the token salted with it.
    secret: Option<(Vec<u8>, Vec<u8>)>,
    /// By each session's process id and secret key, which are both random.
    cancels: DashMap<(i32, i32), watch::Sender<()>>,
}

impl Door {
    pub(super) fn new(server: &Arc<Context>) -> Self {
        let mut salt = vec![0; 16];
        let token = server.access.token.as_ref().filter(|_| getrandom::fill(&mut salt).is_ok());
        let secret = token.map(|token| (salt.clone(), gen_salted_password(token, &salt, SCRAM_ITERATIONS)));
        Self { server: server.clone(), secret, cancels: DashMap::new() }
    }

    pub(super) async fn admit(self: Arc<Self>, stream: TcpStream) {
        let mut wire = Wire::new(crate::server::stall::guarded(stream, self.server.heartbeat));
        if let Err(fault) = self.serve(&mut wire).await {
            let farewell = async { wire.send(fault.fatal().message()).await.and(wire.flush().await) };
            _ = timeout(Duration::from_secs(2), farewell).await;
        }
    }

    async fn serve(&self, wire: &mut Wire) -> Outcome {
        let Some(startup) = timeout(LOGIN_TIME, self.log_in(wire)).await.map_err(Fault::broken)?? else {
            return Ok(());
        };
        // Without a name, PostgreSQL takes the user's.
        let database = startup.get("database").or(startup.get("user")).cloned().unwrap_or_default();
        let settings = Settings::new(&startup)?;
        let refusal = |error: crate::Error| match error.code() {
            ErrorCode::NotFound => Fault::new("3D000", error.message()),
            ErrorCode::Busy => Fault::new("53300", error.message()),
            _ => error.into(),
        };
        let service =
            self.server.tenants.admit(Some(&database), &Principal::admin(), None).await.map_err(refusal)?;
        let stream = self.server.streams.issue(Dispatcher::new(&service, Principal::admin()));
        let stream = stream.map_err(|error| Fault::new("53300", error.message()))?;
        let random = getrandom::u64().map_err(Fault::broken)?;
        let (key, (cancel, cancelled)) = (((random >> 33) as i32, random as i32), watch::channel(()));
        wire.most = service.db.shared().config.limits.request_bytes;
        wire.send(Backend::Authentication(Authentication::Ok)).await?;
        wire.send(Backend::BackendKeyData(BackendKeyData::new(key.0, SecretKey::I32(key.1)))).await?;
        self.cancels.insert(key, cancel);
        let outcome = Session::new(wire, &stream, cancelled, settings).serve().await;
        self.cancels.remove(&key);
        outcome
    }

    /// Returns the client's parameters, or nothing for a connection that only came to cancel.
    async fn log_in(&self, wire: &mut Wire) -> Outcome<Option<BTreeMap<String, String>>> {
        let startup = loop {
            match wire.receive().await? {
                Frontend::SslNegotiation(Negotiation::PostgresSsl(_)) => {
                    wire.send(Backend::SslResponse(SslResponse::Refuse)).await?
                }
                Frontend::SslNegotiation(Negotiation::PostgresGss(_)) => {
                    wire.send(Backend::GssEncResponse(GssEncResponse::Refuse)).await?
                }
                Frontend::SslNegotiation(_) => wire.context.awaiting_frontend_ssl = false,
                Frontend::Startup(startup) => break startup,
                Frontend::CancelRequest(request) => {
                    let key = request.secret_key.as_i32().map(|secret| (request.pid, secret));
                    key.and_then(|key| self.cancels.get(&key))
                        .into_iter()
                        .for_each(|cancel| cancel.send_replace(()));
                    return Ok(None);
                }
                _ => return Err(Fault::broken("expected a startup message")),
            }
            wire.flush().await?;
        };
        wire.context.awaiting_frontend_startup = false;
        wire.is_jdbc = startup.parameters.contains_key("DateStyle");
        if startup.protocol_number_minor > 0 {
            wire.send(Backend::NegotiateProtocolVersion(NegotiateProtocolVersion::new(3 << 16, Vec::new())))
                .await?;
        }
        match &self.secret {
            Some((salt, salted)) => scram(wire, Password::new(Some(salt.clone()), salted.clone()))
                .await
                .map(|()| Some(startup.parameters)),
            None if self.server.access.admits_anyone() => Ok(Some(startup.parameters)),
            None => Err(Fault::new("28000", "this server has no token to take as a password")),
        }
    }
}

async fn scram(wire: &mut Wire, password: Password) -> Outcome {
    async fn challenge(wire: &mut Wire, message: Authentication) -> Outcome<PasswordMessageFamily> {
        wire.send(Backend::Authentication(message)).await?;
        wire.flush().await?;
        if let Frontend::PasswordMessageFamily(answer) = wire.receive().await? {
            Ok(answer)
        } else {
            Err(Fault::broken("expected a password"))
        }
    }
    let refused = |_| Fault::new("28P01", "password authentication failed");
    let first = challenge(wire, Authentication::SASL(vec![SCRAM_SHA_256_METHOD.into()]))
        .await?
        .into_sasl_initial_response()
        .map_err(refused)?;
    let (reply, waiting) = ScramServerAuth::new()
        .on_client_first_message(&first.data.unwrap_or_default(), password)
        .map_err(refused)?;
    let last = challenge(wire, Authentication::SASLContinue(Bytes::from(reply)))
        .await?
        .into_sasl_response()
        .map_err(refused)?;
    let proof = waiting.on_client_final_message(&last.data).map_err(refused)?;
    wire.send(Backend::Authentication(Authentication::SASLFinal(Bytes::from(proof)))).await
}
