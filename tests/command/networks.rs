//! The Rust client behind a proxy that cuts and delays connections, with the server killed now and then.

use std::time::Duration;

use futures_util::future::join_all;
use livelite::remote::{Client, Write};
use livelite::{ErrorCode, Replica};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

use crate::process::*;
use crate::support::*;

const LOG: &str = "CREATE TABLE log (id INTEGER PRIMARY KEY, n CHECK (n % 10 <> 7))";
const ALL: &str = "SELECT n FROM log ORDER BY id";

/// Passes bytes on in pieces, some late, until the dice cut the connection.
async fn relay(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut dice: fastrand::Rng,
) -> std::io::Result<()> {
    let mut piece = [0; 400];
    for _ in 0..dice.u32(2..25) {
        let length = from.read(&mut piece).await?;
        tokio::time::sleep(Duration::from_millis(dice.u64(0..3))).await;
        if length == 0 {
            break;
        }
        to.write_all(&piece[..length]).await?;
    }
    Ok(())
}

async fn proxy(server: String, mut dice: fastrand::Rng) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let Ok(far) = TcpStream::connect(&server).await else { continue };
            let ((asked, answer), (answered, ask)) = (near.into_split(), far.into_split());
            let (up, down) = (relay(asked, ask, dice.fork()), relay(answered, answer, dice.fork()));
            tokio::spawn(async {
                tokio::select! { _ = up => (), _ = down => () }
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn every_write_happens_once_and_in_order() {
    let (file, mut dice) = (File::with(LOG), fastrand::Rng::with_seed(25));
    let flags = ["--allow-writes", "--remember-writes", "1h"];
    let (mut server, address) = serve(&file.path, &flags);
    let between = proxy(address.clone(), dice.fork()).await;
    let client = loop {
        if let Ok(client) = Client::connect(&between).await {
            break client;
        }
    };
    let (mut live, mut replica) = (client.subscribe(ALL, ()).unwrap(), Replica::new());
    let add = |n: i64| Write::sql("INSERT INTO log (n) VALUES (?) RETURNING n", [n]);
    for round in 0..12 {
        let numbers = round * 10..round * 10 + 10;
        let writes = join_all(numbers.clone().map(|n| client.execute_all([add(n * 10), add(n)])));
        let (delay, is_killed) = (Duration::from_millis(dice.u64(0..20)), round % 3 == 1);
        let kill = async {
            tokio::time::sleep(delay).await;
            if is_killed {
                server.child.kill().unwrap();
                server.child.wait().unwrap();
                server = serve_at(&file.path, &address, &flags).0;
            }
        };
        for (n, answer) in numbers.zip(tokio::join!(writes, kill).0) {
            let expected = if n % 10 == 7 { Err(Some(1)) } else { Ok(n.to_string()) };
            assert_eq!(answer.map(|done| text(&done[1].rows)).map_err(|error| error.index()), expected);
        }
    }
    let expected: Vec<String> = (0..120).filter(|n| n % 10 != 7).map(|n| format!("{} {n}", n * 10)).collect();
    assert_eq!(text(&file.open().query(ALL, ()).unwrap()), expected.join(" "));
    until(&mut live, &mut replica, &expected.join(" ")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_is_not_sent_again_to_a_server_that_has_forgotten_or_would_refuse_it() {
    let file = File::with(LOG);
    let (server, address) =
        serve(&file.path, &["--allow-writes", "--remember-writes", "1h", "--max-request-bytes", "999"]);
    let client = Client::connect(&address).await.unwrap();
    assert_eq!(
        client.execute("SELECT ?", ["x".repeat(1 << 20)]).await.unwrap_err().code(),
        ErrorCode::TooLarge
    );
    let restart = async {
        let is_running = || file.connect().execute_batch("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").is_err();
        eventually("it runs", is_running);
        drop(server);
        serve_at(&file.path, &address, &["--allow-writes", "--remember-writes", "1ms"])
    };
    let (answer, _server) = tokio::join!(biased; client.execute(ENDLESS, ()), restart);
    assert_eq!(answer.unwrap_err().code(), ErrorCode::OutcomeUnknown);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_cannot_be_fetched_at_once_is_waited_for_and_a_first_connection_is_not() {
    let file = File::with(LOG);
    let (server, address) = serve(&file.path, &[]);
    let tries = std::sync::atomic::AtomicU32::new(0);
    let builder = Client::builder([&address]).token_from(move || {
        let is_early = tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2;
        std::future::ready(if is_early {
            Err(livelite::Error::new(ErrorCode::Busy, "not yet"))
        } else {
            Ok("t".into())
        })
    });
    builder.clone().connect().await.unwrap();
    drop(server);
    assert_eq!(builder.connect().await.unwrap_err().code(), ErrorCode::Closed);
}
