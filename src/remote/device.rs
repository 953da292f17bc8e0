//! A device that syncs with a server, and its builder.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{oneshot, watch};

use super::dial::{TokenSource, request_to};
use super::{uplink, wire};
use crate::protocol::{Channel, Rules, Scope, Service};
use crate::sync::{self, Following, Pending, Refused, Request, SyncStatus};
use crate::{Builder, Database, Error, ErrorCode, IntoParams, Result};

/// A process that has just been told to end may still have the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A file that holds a part of a server's database, and takes writes offline. `docs/sync.md` says what that promises.
///
/// A thread of its own keeps it connected, so it needs no runtime. Clones share it, and dropping the last ends the sync.
///
/// ```
/// # #[cfg(feature = "server")]
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// # let folder = tempfile::tempdir().unwrap();
/// # let (path, config, db) = (folder.path().join("ada.db"), folder.path().join("config"), livelite::Database::open_in_memory()?);
/// # db.execute_batch("CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT)")?;
/// # std::fs::write(&config, "shapes.notes = 'SELECT * FROM notes'
/// #     writes.add_note = { sql = 'INSERT INTO notes VALUES (:id, :body)', local = true }").unwrap();
/// # let server = livelite::server::Server::builder(db).config_file(config)?.token("sesame").allow_writes(true).build();
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
/// # let url = format!("http://{}", listener.local_addr().unwrap());
/// # tokio::spawn(async move { server.serve(listener).await });
/// use livelite::{LiveState, Params, Select, remote::Device};
///
/// let device = Device::builder(url).token("sesame").open(path)?;
/// device.follow("notes", ())?.ready().await?;
/// let mut count = device.database().live(Select::<i64>::value("SELECT count(*) FROM notes"));
///
/// let write = device.execute("add_note", Params::named([("id", "n1"), ("body", "Pack")]))?;
/// assert_eq!(count.latest(), LiveState::Ready(&1)); // at once, also offline
/// device.outcome(write).await?; // the server has taken it
/// # Ok::<(), livelite::Error>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Device(Arc<Running>);

#[derive(Debug)]
struct Running {
    device: Arc<sync::Device>,
    status: watch::Receiver<SyncStatus>,
    /// Dropping the sender stops the thread.
    thread: Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // A subscriber's callback may have dropped the last clone.
            if thread.thread().id() != std::thread::current().id() {
                _ = thread.join();
            }
        }
        self.device.close();
    }
}

/// What is told once or twice, and awaited by any number.
#[derive(Debug)]
struct Told(watch::Receiver<Option<Result<()>>>);

impl Told {
    fn new() -> (sync::Tell, Self) {
        let (sender, receiver) = watch::channel(None);
        (Arc::new(move |outcome| _ = sender.send_replace(Some(outcome))), Self(receiver))
    }

    async fn wait(&self) -> Result<()> {
        let told = self.0.clone().wait_for(Option::is_some).await.ok().and_then(|told| told.clone());
        told.unwrap_or_else(|| Err(Error::closed("device")))
    }
}

/// A shape that is followed. Dropping this leaves the shape on the device, where it is kept current for 30 days more.
#[derive(Debug)]
pub struct Follow {
    device: Arc<sync::Device>,
    following: Following,
    told: Told,
}

impl Follow {
    /// Returns once the file has the shape's rows: at once if it has had them before.
    ///
    /// # Errors
    /// If the server has no such shape, the parameters do not fit it, or the server refuses the device.
    pub async fn ready(&self) -> Result<()> {
        self.told.wait().await
    }

    /// Takes the shape's rows off the device, unless the shape has another follower.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn unfollow(self) -> Result<()> {
        self.device.unfollow(self.following)
    }
}

#[expect(clippy::missing_errors_doc, reason = "each fails if the file cannot be used, and says what else")]
impl Device {
    /// Sets up a device of the server at this address.
    pub fn builder(url: impl Into<String>) -> DeviceBuilder {
        DeviceBuilder { url: url.into(), token: None, fetch: None, database: Database::builder() }
    }

    /// The device's file, for any query. SQL may write to tables of your own there, and to no synced table.
    pub fn database(&self) -> &Database {
        self.0.device.db()
    }

    /// Connects with this token from now on. A token of another user than the file's is `forbidden`.
    pub fn login(&self, token: impl Into<String>) -> Result<()> {
        self.0.device.login(Some(token.into()))
    }

    /// Keeps the rows of one of the server's shapes on the device.
    pub fn follow(&self, shape: &str, params: impl IntoParams) -> Result<Follow> {
        let ((tell, told), device) = (Told::new(), self.0.device.clone());
        Ok(Follow {
            following: device.follow(shape, wire::params_json(&params.into_params()?), tell)?,
            device,
            told,
        })
    }

    /// Stores one of the server's named writes, to be sent, and returns the write's id. A local write shows at once, or fails at
    /// once if it breaks a constraint here.
    pub fn execute(&self, name: &str, params: impl IntoParams) -> Result<u64> {
        let request = Request {
            name: Some(name.into()),
            params: wire::params_json(&params.into_params()?),
            ..Request::default()
        };
        let (id, _) =
            self.database().write(|transaction| self.0.device.add_write(transaction, &request))?.value;
        self.0.device.wake();
        Ok(id)
    }

    /// Waits until the server has answered the write with this id. The error is that with which the server has refused it.
    pub async fn outcome(&self, write: u64) -> Result<()> {
        let (tell, told) = Told::new();
        self.0.device.when_answered(write, tell)?;
        told.wait().await
    }

    /// Waits until the server has answered every pending write, and every shape is current.
    pub async fn synced(&self) -> Result<()> {
        let (tell, told) = Told::new();
        self.0.device.when_synced(tell);
        told.wait().await
    }

    /// The writes that the server has not answered, in their order.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        Ok(self.0.device.writes()?.0)
    }

    /// The writes that the server has refused. Each stays until it is dismissed.
    pub fn refused(&self) -> Result<Vec<Refused>> {
        Ok(self.0.device.writes()?.1)
    }

    /// Takes a write off the list of the refused. Returns whether it was there.
    pub fn dismiss(&self, write: u64) -> Result<bool> {
        self.0.device.dismiss(write)
    }

    /// How the connection is doing, to read or to wait on.
    pub fn status(&self) -> watch::Receiver<SyncStatus> {
        self.0.status.clone()
    }

    /// As [`Database::channel`], for a client that also follows shapes and makes named writes.
    pub fn channel(&self, send: impl FnMut(String) + Send + 'static) -> Channel {
        Channel::open(
            Service::new(self.database().clone(), self.with_rules(Rules::default()), Scope::All),
            send,
        )
    }

    pub(crate) fn with_rules(&self, rules: Rules) -> Rules {
        Rules { allow_writes: true, device: Some(self.0.device.clone()), ..rules }
    }
}

/// Sets a [`Device`] up, which has an example.
#[must_use]
pub struct DeviceBuilder {
    url: String,
    token: Option<String>,
    fetch: Option<TokenSource>,
    database: Builder,
}

impl DeviceBuilder {
    /// The user's bearer token. [`Device::login`] gives a later one.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Fetches a fresh token for each attempt to connect. The future runs on the device's own tokio runtime.
    pub fn token_from<F: Future<Output = Result<String>> + Send + 'static>(
        self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { fetch: Some(Arc::new(move || Box::pin(fetch()))), ..self }
    }

    /// Opens the file with these settings.
    pub fn database(self, database: Builder) -> Self {
        Self { database, ..self }
    }

    /// Opens the device's file, or creates it, and starts to connect. It does not wait for the server.
    ///
    /// # Errors
    /// If the address is no URL, the file cannot be opened or is another user's, or another process syncs the file.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Device> {
        let Self { url, token, fetch, database } = self;
        request_to(&url)?;
        let db = database.on_connect(sync::set_up).open(&path)?;
        let lock = lock(path.as_ref())?;
        let device = Arc::new(sync::Device::open(db)?);
        device.login(token)?;
        let ((stop, stopped), (statuses, status), own) =
            (oneshot::channel(), watch::channel(device.status()), device.clone());
        device.listen(Arc::new(move |status| statuses.send(status.clone()).is_ok()));
        let fetch = fetch.map(|fetch| checking_user(fetch, device.clone()));
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            std::thread::Builder::new().name("livelite-sync".into()).stack_size(8 << 20).spawn(move || {
                let _lock = lock;
                runtime.block_on(
                    futures_util::future::select(std::pin::pin!(uplink::run(&own, &url, fetch)), stopped)
                        .map(drop),
                );
                runtime.shutdown_background();
            })
        };
        let thread = start()
            .map_err(|error| Error::new(ErrorCode::Internal, format!("cannot start a thread: {error}")))?;
        Ok(Device(Running { device, status, thread: Some((stop, thread)) }.into()))
    }
}

fn checking_user(fetch: TokenSource, device: Arc<sync::Device>) -> TokenSource {
    Arc::new(move || {
        let (token, device) = (fetch(), device.clone());
        Box::pin(async move { token.await.and_then(|token| device.check_user(&token).map(|()| token)) })
    })
}

/// Two connections to the server would each apply their own changes to the one file. The lock is on a file of its own, since
/// closing a descriptor of the database would drop SQLite's locks.
fn lock(path: &Path) -> Result<Option<std::fs::File>> {
    if path == Path::new(":memory:") {
        return Ok(None);
    }
    let failed = |error| Error::new(ErrorCode::Internal, format!("cannot lock {}: {error}", path.display()));
    let mut name = path.canonicalize().map_err(failed)?.into_os_string();
    name.push("-sync");
    let (file, started) = (std::fs::File::create(name).map_err(failed)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(std::fs::TryLockError::Error(error)) => return Err(failed(error)),
            Err(_) if started.elapsed() < LOCK_PATIENCE => std::thread::sleep(Duration::from_millis(10)),
            Err(_) => {
                return Err(Error::new(ErrorCode::Busy, format!("another process syncs {}", path.display())));
            }
        }
    }
}

impl std::fmt::Debug for DeviceBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeviceBuilder").field("url", &self.url).finish_non_exhaustive()
    }
}
