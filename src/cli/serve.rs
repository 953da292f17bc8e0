//! `livelite serve`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};

use super::extensions::Extensions;
use super::outcome::{Outcome, Usage};
use super::runtime::{block_on, close_when_interrupted, interrupted, on_hangup};
use super::source::{Token, warn_of_journal};
use super::terminal::note;
use super::watched::WatchedFile;
use crate::database::PLACEHOLDER;
use crate::remote::{Device, DeviceBuilder};
use crate::server::{Server, ServerBuilder, stdio};
use crate::{Builder, ErrorCode, Limits};

/// Serve live queries over HTTP, WebSocket and the PostgreSQL protocol, or over standard streams
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  livelite serve app.db
  livelite serve app.db --allow-writes --postgres 127.0.0.1:5433
  livelite serve app.db --listen 0.0.0.0:7070 --token-file token.txt --config livelite.toml
  livelite serve 'tenants/{tenant}.db' --allow-writes
  livelite serve copy.db --replica --primary https://primary.example
  livelite serve app.db --stdio
  livelite serve device.db --stdio --sync https://app.example")]
pub(super) struct Arguments {
    /// The database file, which has to exist; or a pattern such as 'tenants/{tenant}.db', for a file for each tenant
    db: PathBuf,
    /// Take messages on standard input, one per line, until it closes. Writes are allowed
    #[arg(long, conflicts_with_all = ["listen", "postgres"])]
    stdio: bool,
    /// When the input closes, stop at once, and do not finish the requests already read
    #[arg(long, requires = "stdio")]
    no_drain: bool,
    /// Serve a device's file, which is created if it is missing, and sync it with the server at this address. The user's token is in LIVELITE_SYNC_TOKEN, or comes with `login`
    #[arg(long, value_name = "URL", requires = "stdio", conflicts_with_all = ["replica", "config"])]
    sync: Option<String>,
    /// The address for HTTP and WebSocket; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070", value_parser = address)]
    listen: SocketAddr,
    /// Also speak the PostgreSQL protocol, at this address
    #[arg(long, value_name = "ADDR", value_parser = address)]
    postgres: Option<SocketAddr>,
    /// Let clients write
    #[arg(long, conflicts_with = "replica")]
    allow_writes: bool,
    /// How long to remember each write's id, so that a client can safely send a write again [default: 24h; off with --stdio]
    #[arg(long, value_name = "DURATION|off", value_parser = Memory::parse, conflicts_with = "replica")]
    remember_writes: Option<Memory>,
    /// When writes are synced to disk: `full`, the default, at each commit; `normal` at checkpoints, so that a power cut can lose the last commits
    #[arg(long, value_name = "MODE", value_parser = ["full", "normal"], ignore_case = true)]
    synchronous: Option<String>,
    /// Do not put the file into WAL mode, as a server that takes writes otherwise does. livelite's reads can then fail other programs' writes
    #[arg(long)]
    keep_journal_mode: bool,
    /// Do not read other processes' commits out of the WAL: they then rerun every query on a table that is not tracked
    #[arg(long)]
    no_follow_wal: bool,
    /// Wait for a file that `litestream restore -f` is going to keep current. A file that has its -txid file already needs no flag
    #[arg(long)]
    replica: bool,
    /// The address that a replica names when it refuses a write
    #[arg(long, value_name = "URL", conflicts_with = "allow_writes")]
    primary: Option<String>,
    #[command(flatten, next_help_heading = "Access")]
    token: Token,
    /// A TOML file of named queries, named writes, and settings for JWTs and grants. SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read the config again whenever its file changes
    #[arg(long, requires = "config", conflicts_with = "stdio")]
    watch: bool,
    /// Let web pages of this origin, or with * of any, use the server
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Accept this name, or with * any, in the Host header
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Give anyone who can connect full access. Otherwise a server with no token, [jwt] or [grants] makes a token, and prints it
    #[arg(long)]
    allow_unauthenticated: bool,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArguments,
    #[command(flatten)]
    extensions: Extensions,
}

#[derive(clap::Args)]
struct LimitArguments {
    /// Subscriptions in all
    #[arg(long, value_name = "N", default_value_t = Limits::default().subscriptions)]
    max_subscriptions: usize,
    /// Subscriptions of one connection
    #[arg(long, value_name = "N", default_value_t = Limits::default().subscriptions_per_connection)]
    max_subscriptions_per_connection: usize,
    /// Rows in a result
    #[arg(long, value_name = "N", default_value_t = Limits::default().result_rows)]
    max_result_rows: usize,
    /// Bytes in a result
    #[arg(long, value_name = "N", default_value_t = Limits::default().result_bytes)]
    max_result_bytes: usize,
    /// Bytes of SQL in a query
    #[arg(long, value_name = "N", default_value_t = Limits::default().sql_bytes)]
    max_sql_bytes: usize,
    /// Bytes in a request
    #[arg(long, value_name = "N", default_value_t = Limits::default().request_bytes)]
    max_request_bytes: usize,
    /// Writes that may wait for the writer
    #[arg(long, value_name = "N", default_value_t = Limits::default().queued_writes)]
    max_queued_writes: usize,
    /// Bytes of results, their state and unsent updates, in all; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = usize::try_from(8_u64 << 30).unwrap_or(1 << 31))]
    max_memory_bytes: usize,
    /// Bytes that SQLite may allocate, for all statements together; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 1 << 30, value_parser = clap::value_parser!(i64).range(0..))]
    max_sqlite_bytes: i64,
    /// Streams and PostgreSQL connections at once
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    max_connections: usize,
    /// The time for one run of a statement
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    statement_timeout: Duration,
    /// Subscribe requests of one connection in a second
    #[arg(long, value_name = "N", default_value_t = 1000)]
    subscribe_rate: u32,
    /// Subscribe requests of one connection in a burst
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    subscribe_burst: u32,
    /// How often a quiet stream gets a heartbeat
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = humantime::parse_duration)]
    heartbeat: Duration,
}

#[derive(Clone, Copy)]
enum Memory {
    Off,
    For(Duration),
}

impl Memory {
    fn parse(text: &str) -> Result<Self, humantime::DurationError> {
        if text.eq_ignore_ascii_case("off") {
            Ok(Self::Off)
        } else {
            humantime::parse_duration(text).map(Self::For)
        }
    }
}

pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:7070".into())
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    if matches!(arguments.remember_writes, Some(Memory::For(_)))
        && !arguments.allow_writes
        && !arguments.stdio
    {
        return Err(Usage("--remember-writes needs --allow-writes".into()).into());
    }
    let device = arguments.sync.as_deref().map(|url| open_device(arguments, url)).transpose()?;
    let mut builder = match &device {
        Some(device) => {
            let mut builder = Server::builder(device.database().clone());
            builder.rules = device.with_rules(builder.rules);
            builder
        }
        None => open(arguments)?.allow_writes(arguments.allow_writes || arguments.stdio),
    };
    let watched = arguments.config.as_deref().filter(|_| arguments.watch).map(WatchedFile::new);
    builder = arguments.config.iter().try_fold(builder, ServerBuilder::config_file)?;
    builder = arguments.primary.iter().fold(builder, ServerBuilder::primary);
    builder = match arguments.remember_writes {
        Some(Memory::For(duration)) => builder.remember_writes(duration)?,
        None if !arguments.stdio => builder,
        _ => builder.forget_writes(),
    };
    if arguments.stdio {
        close_when_interrupted(builder.db.clone())?;
        return Ok(stdio::serve(
            builder.into_service(),
            if arguments.no_drain { stdio::AtEnd::Abandon } else { stdio::AtEnd::Drain },
            std::io::BufReader::new(std::io::stdin()),
            std::io::stdout(),
        )?);
    }
    let (given, limits) = (arguments.token.read()?, &arguments.limits);
    let needs_own = given.is_none() && !builder.authenticates() && !arguments.allow_unauthenticated;
    let own = needs_own.then(new_token).transpose()?;
    let token = given.or(own.clone());
    builder = token.iter().fold(builder, ServerBuilder::token);
    if arguments.allow_unauthenticated {
        builder = builder.allow_anyone();
    }
    builder = arguments.allow_origin.iter().fold(builder, ServerBuilder::allow_origin);
    builder = arguments.allow_host.iter().fold(builder, ServerBuilder::allow_host);
    if arguments.postgres.is_some() && builder.authenticates() && token.is_none() {
        return Err(Usage(
            "--postgres takes the token as its password, and a JWT cannot serve: give --token-file".into(),
        )
        .into());
    }
    builder = builder
        .max_connections(limits.max_connections)
        .subscribe_rate(limits.subscribe_rate, limits.subscribe_burst);
    let server = builder.heartbeat(limits.heartbeat).build();
    block_on(async {
        let reloaded = server.clone();
        let reload = move || match reloaded.reload() {
            Ok(()) => note("reloaded the config"),
            Err(error) => note(&format!("error: {error}; the old config stays in force")),
        };
        on_hangup(reload.clone())?;
        watched.map(|file| file.on_change(reload)).transpose()?;
        let ready = |address| own.iter().for_each(|token| tell_token(address, token));
        let outcome = listen(server.clone(), arguments.listen, arguments.postgres, ready).await;
        tokio::task::block_in_place(|| server.close_files());
        outcome
    })
}

fn new_token() -> Outcome<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| format!("cannot make a token: {error}"))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

fn tell_token(mut address: SocketAddr, token: &str) {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    note(&format!("the console is at http://{address}/#token={token}"));
    note(
        "Clients need that token, which lasts until the server stops. For a lasting one, set LIVELITE_TOKEN or give --token-file.",
    );
}

fn open_device(arguments: &Arguments, url: &str) -> Outcome<Device> {
    let token = std::env::var("LIVELITE_SYNC_TOKEN").ok().filter(|token| !token.trim().is_empty());
    let builder = Device::builder(url).database(database(arguments)?.create(true));
    Ok(token.iter().map(|token| token.trim()).fold(builder, DeviceBuilder::token).open(&arguments.db)?)
}

fn database(arguments: &Arguments) -> Outcome<Builder> {
    let given = &arguments.limits;
    let limits = Limits {
        subscriptions: given.max_subscriptions,
        subscriptions_per_connection: given.max_subscriptions_per_connection,
        result_rows: given.max_result_rows,
        result_bytes: given.max_result_bytes,
        sql_bytes: given.max_sql_bytes,
        request_bytes: given.max_request_bytes,
        queued_writes: given.max_queued_writes,
        statement_time: Some(given.statement_timeout).filter(|time| !time.is_zero()),
        memory_bytes: Some(given.max_memory_bytes).filter(|&bytes| bytes > 0),
        ..Limits::default()
    };
    let builder = arguments
        .extensions
        .builder()?
        .limits(limits)
        .create(false)
        .follow_wal(!arguments.no_follow_wal)
        .keep_journal_mode(arguments.keep_journal_mode);
    let builder = if arguments.replica { builder.replica(true) } else { builder };
    // SQLite builds a whole row before any of it can be measured. This limit is the whole process's.
    let builder = builder.pragma("hard_heap_limit", given.max_sqlite_bytes);
    let builder = arguments
        .synchronous
        .iter()
        .fold(builder, |builder, mode| builder.pragma("synchronous", mode.as_str()));
    Ok(builder.read_only(!arguments.allow_writes && !arguments.stdio))
}

fn open(arguments: &Arguments) -> Outcome<ServerBuilder> {
    let builder = database(arguments)?;
    if arguments.db.to_string_lossy().contains(PLACEHOLDER) {
        if arguments.stdio {
            return Err(Usage(format!("--stdio serves one file, and no pattern with {PLACEHOLDER}")).into());
        }
        // Past this, the files' caches reuse their pages, and leave the rest to statements.
        let builder = builder.pragma("soft_heap_limit", arguments.limits.max_sqlite_bytes / 4 * 3);
        return Ok(Server::pool_builder(builder.pool(&arguments.db)?)?);
    }
    let db = builder.open(&arguments.db)?;
    if db.is_replica() && arguments.allow_writes {
        let cure = "to write to it, stop `litestream restore -f` and remove the -txid file";
        return Err(format!("{} is a replica: {cure}", arguments.db.display()).into());
    }
    match db.fault() {
        Some(fault) if fault.code() == ErrorCode::NotFound => {
            note(&format!("waiting for {}", arguments.db.display()))
        }
        Some(fault) => note(&format!("waiting for {}: {fault}", arguments.db.display())),
        None if arguments.db.as_os_str() != ":memory:" => warn_of_journal(&db),
        None => {}
    }
    // Named queries are checked against the database before anything is served.
    while arguments.config.is_some() && db.fault().is_some() {
        std::thread::sleep(Duration::from_millis(50));
    }
    if let Some(newer) = db.tracking().err().filter(|_| db.fault().is_none()) {
        note(&format!("warning: {newer}; other programs' commits will rerun queries"));
    }
    Ok(Server::builder(db))
}

fn bind(address: SocketAddr) -> Outcome<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        // After a restart, all clients come back at once.
        socket.bind(address).and_then(|()| socket.listen(4096))
    };
    listen().map_err(|error: std::io::Error| format!("cannot listen on {address}: {error}").into())
}

/// Serves until SIGINT or SIGTERM. `ready` is told the HTTP address.
pub(super) async fn listen(
    server: Server,
    http: SocketAddr,
    postgres: Option<SocketAddr>,
    ready: impl FnOnce(SocketAddr),
) -> Outcome {
    // Each client takes a descriptor, and the usual soft limit is 1,024.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let (http, postgres, stop) = (bind(http)?, postgres.map(bind).transpose()?, interrupted()?);
    note(&format!("listening on http://{}", http.local_addr()?));
    if let Some(listener) = postgres {
        note(&format!("listening on postgres://{}", listener.local_addr()?));
        let server = server.clone();
        tokio::spawn(async move { server.serve_postgres(listener).await });
    }
    ready(http.local_addr()?);
    let shutdown = async {
        stop.await;
        tracing::info!("shutting down");
        server.shutdown().await;
    };
    Ok(tokio::join!(server.serve(http), shutdown).0?)
}
