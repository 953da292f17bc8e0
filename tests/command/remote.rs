//! The Rust client, against a server that is killed under it.

use livelite::remote::{Client, ConnectionState, Write};
use livelite::{ChangeFilter, ErrorCode, Replica};

use crate::process::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn it_comes_back_with_the_net_change_and_never_repeats_a_write() {
    let file = File::with(CHAT);
    file.open().track(&livelite::Track::tables(["messages"])).unwrap();
    let (server, address) = serve(&file.path, &["--allow-writes", "--remember-writes", "off"]);
    let client = Client::connect(&address).await.unwrap();
    let [mut room, mut twin, mut other] = [1, 1, 2].map(|room| client.subscribe(ROOM, [room]).unwrap());
    let (mut tracked, mut mixed) = (
        client.changes(ChangeFilter::tables(["messages"])).unwrap(),
        client.changes(ChangeFilter::all()).unwrap(),
    );
    assert_eq!(client.execute("UPDATE messages SET body = ? WHERE id = 1", ["x"]).await.unwrap().changes, 1);
    client.sync().await.unwrap();
    assert_eq!(
        [&mut room, &mut twin, &mut other].map(|live| describe(&live.try_recv().unwrap().unwrap())),
        ["snapshot 1,x 2,b", "snapshot 1,x 2,b", "snapshot 3,c"]
    );
    assert!(http(&address, "GET /metrics", "").1.contains("\nlivelite_subscriptions 2\n"));

    let doomed = tokio::spawn({
        let client = client.clone();
        async move { client.execute(ENDLESS, ()).await }
    });
    eventually("it runs", || {
        file.connect().execute_batch("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").is_err()
    });
    drop(server);
    assert_eq!(doomed.await.unwrap().unwrap_err().code(), ErrorCode::OutcomeUnknown);
    client.state().wait_for(|state| matches!(state, ConnectionState::Reconnecting(_))).await.unwrap();
    file.outside("DELETE FROM messages WHERE id = 2");
    let _server = serve_at(&file.path, &address, &[]);
    client.sync().await.unwrap();
    assert_eq!(
        (describe(&room.recv().await.unwrap().unwrap()), other.try_recv().unwrap()),
        ("delete 1".into(), None)
    );
    assert_eq!(
        [tracked.recv().await, tracked.recv().await].map(|change| change.unwrap().unwrap().kind.as_str()),
        ["update", "delete"]
    );
    assert_eq!(
        [mixed.recv().await, mixed.recv().await][1].clone().unwrap().unwrap_err().code(),
        ErrorCode::HistoryLost
    );

    other.rebind([1]).unwrap();
    assert_eq!(describe(&other.recv().await.unwrap().unwrap()), "delete 0; insert 0 (1,x)");
    (0..2).for_each(|_| client.close());
    assert!(room.recv().await.is_none() && client.query("SELECT 1", ()).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn it_tries_each_address_and_reports_a_first_failure() {
    let file = File::with(CHAT);
    let token = file.beside("token", "sesame");
    let flags = ["--token-file", token.to_str().unwrap(), "--allow-writes"];
    let [(first, one), (_second, two), (_primary, three)] =
        [2, 2, 3].map(|count| serve(&file.path, &flags[..count]));
    assert_eq!(Client::connect(&one).await.unwrap_err().code(), ErrorCode::Unauthorized);
    let client = Client::builder([&one, &two]).write_url(three).token("sesame").connect().await.unwrap();
    let (mut names, mut replica) = (client.subscribe("SELECT name FROM users", ()).unwrap(), Replica::new());
    until(&mut names, &mut replica, "ann bo").await;
    drop(first);
    client.execute("DELETE FROM users WHERE id = 1", ()).await.unwrap();
    until(&mut names, &mut replica, "bo").await;
    assert_eq!(
        client.subscribe("SELECT * FROM usrs", ()).unwrap().recv().await.unwrap().unwrap_err().code(),
        ErrorCode::UnknownTable
    );
    assert!(Client::connect(&one).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebind_keeps_the_servers_subscription_and_never_shows_the_old_parameters_rows() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &[]);
    let client = Client::connect(&address).await.unwrap();
    let sql = "SELECT room, body FROM messages WHERE room = ? ORDER BY id";
    let (mut live, mut replica) = (client.subscribe(sql, [1]).unwrap(), Replica::new());
    until(&mut live, &mut replica, "1,a 1,b").await;
    for step in 0..100 {
        let room = 2 - step % 2;
        file.outside(&format!("UPDATE messages SET body = {step}"));
        live.rebind([room]).unwrap();
        let rows = replica.apply(&live.recv().await.unwrap().unwrap()).unwrap();
        assert!(!rows.is_empty() && rows.iter().all(|row| row.get::<i64>(0) == Ok(room)), "{rows:?}");
    }
    assert_eq!(body(&http(&address, "GET /v1/subscriptions", ""))["subscriptions"][0]["id"], "1");
    live.rebind([1, 2]).unwrap();
    assert_eq!(live.recv().await.unwrap().unwrap_err().code(), ErrorCode::Params);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_too_large_is_not_sent_again() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--max-request-bytes", "1000"]);
    let client = Client::connect(&address).await.unwrap();
    for size in [1500, 5000] {
        assert_eq!(
            client.query("SELECT ?", ["x".repeat(size)]).await.unwrap_err().code(),
            ErrorCode::TooLarge
        );
    }
    assert_eq!(client.query("SELECT 1", ()).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_applies_splices_to_rows_that_have_moved() {
    let file = File::with(&format!("{CHAT}; UPDATE messages SET body = body || 'é' || hex(zeroblob(500))"));
    let (_server, address) = serve(&file.path, &[]);
    let (client, sql) =
        (Client::connect(&address).await.unwrap(), "SELECT id, body FROM messages ORDER BY body");
    let (mut live, mut replica) = (client.subscribe(sql, ()).unwrap(), Replica::new());
    for write in ["SELECT 1", "UPDATE messages SET body = char(0x1F600 - id) || body || 'è'"] {
        file.outside(write);
        until(&mut live, &mut replica, &text(&file.open().query(sql, ()).unwrap())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn several_writes_are_one_and_an_error_says_which_has_failed() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let client = Client::connect(&address).await.unwrap();
    let add = |id: i64| Write::sql("INSERT INTO users (id, name) VALUES (?, 'new') RETURNING id", [id]);
    let error = client.execute_all([add(8), add(1)]).await.unwrap_err();
    assert_eq!((error.index(), error.constraint()), (Some(1), Some(livelite::Constraint::Unique)));
    let done = client.execute_all([add(8), add(9)]).await.unwrap();
    assert_eq!(done.iter().map(|one| text(&one.rows)).collect::<Vec<_>>(), ["8", "9"]);
}
