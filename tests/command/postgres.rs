//! The PostgreSQL protocol, through tokio-postgres. The other drivers are in `with_tools`.

use futures_util::StreamExt;
use tokio_postgres::{Client, NoTls, Row};

use crate::process::*;
use crate::support::*;

const ITEMS: &str = "CREATE TABLE items (id INTEGER PRIMARY KEY, place INTEGER, data BLOB);
                     INSERT INTO items VALUES (1, 1, x'00ff'), (9007199254740993, 2, NULL);";

async fn connect(address: &str, password: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) =
        tokio_postgres::connect(&format!("postgres://any:{password}@{address}/any"), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn start(file: &File) -> (Process, String, Client) {
    let token = file.beside("token", "sesame");
    let (server, http) = serve(
        &file.path,
        &["--allow-writes", "--postgres", "127.0.0.1:0", "--token-file", token.to_str().unwrap()],
    );
    let address = server.address("postgres");
    assert_eq!(state(connect(&address, "wrong").await), "28P01");
    let client = connect(&address, "sesame").await.unwrap();
    (server, http, client)
}

fn state<T>(outcome: Result<T, tokio_postgres::Error>) -> String {
    outcome.err().unwrap().code().unwrap().code().into()
}

fn item(row: &Row) -> (i64, i64, Option<Vec<u8>>) {
    (row.get("id"), row.get("place"), row.get("data"))
}

#[tokio::test]
async fn a_cursor_rebuilds_the_result() {
    let file = File::with(ITEMS);
    let (_server, _, client) = start(&file).await;
    client.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT * FROM items WHERE place < $2 AND id > $1 ORDER BY place)", &[&0i64, &99i64]).await.unwrap();
    client.batch_execute("DECLARE n CURSOR FOR SUBSCRIBE (SELECT count(*) FROM items)").await.unwrap();
    client.execute("INSERT INTO items (data, place) VALUES ($1, $2)", &[&&b"\0x"[..], &0i64]).await.unwrap();
    client
        .batch_execute(
            "BEGIN; UPDATE items SET place = 7 WHERE id = 1; DELETE FROM items WHERE place = 0; COMMIT",
        )
        .await
        .unwrap();
    let mut held = Vec::new();
    for row in client.query("FETCH ALL c WITH (timeout = '2s')", &[]).await.unwrap() {
        let place = |name| row.get::<_, i64>(name) as usize;
        match row.get("_op") {
            "reset" => held.clear(),
            "insert" => held.insert(place("_at"), item(&row)),
            "delete" => assert_eq!(held.remove(place("_at")), item(&row)),
            "update" => held[place("_at")] = item(&row),
            "move" => (held.remove(place("_at")), held.insert(place("_to"), item(&row))).1,
            op => assert_eq!(op, "commit"),
        }
    }
    assert_eq!(
        held,
        client
            .query("SELECT * FROM items ORDER BY place", &[])
            .await
            .unwrap()
            .iter()
            .map(item)
            .collect::<Vec<_>>()
    );
    assert!(client.query("FETCH ALL c WITH (timeout = '10ms')", &[]).await.unwrap().is_empty());
    assert_eq!(client.query("FETCH 2 n", &[]).await.unwrap()[1].get::<_, i64>(4), 2);
    client.batch_execute("CLOSE c").await.unwrap();
    assert_eq!(state(client.query("FETCH ALL c", &[]).await), "34000");
}

#[tokio::test]
async fn streams_start_at_once_and_end_on_cancel() {
    let file = File::with(ITEMS);
    let (_server, address, client) = start(&file).await;
    let mut copy = Box::pin(
        client.copy_out("COPY (SUBSCRIBE (SELECT data FROM items WHERE id = 1)) TO STDOUT").await.unwrap(),
    );
    assert_eq!(copy.by_ref().skip(1).next().await.unwrap().unwrap(), "0\tinsert\t0\t\\N\t\\\\x00ff\n");
    client.cancel_token().cancel_query(NoTls).await.unwrap();
    assert_eq!(state(copy.skip(1).next().await.unwrap()), "57014");
    let rows = client.query_raw("SUBSCRIBE (SELECT id FROM items)", [0i64; 0]).await.unwrap();
    assert_eq!(Box::pin(rows).next().await.unwrap().unwrap().get::<_, &str>("_op"), "reset");
    assert!(
        http(&address, "GET /metrics\nAuthorization: Bearer sesame", "")
            .1
            .contains("\nlivelite_subscriptions 1\n")
    );
}

#[tokio::test]
async fn errors_have_their_state_and_rollback_keeps_no_write() {
    let file = File::with(&format!("{ITEMS} INSERT INTO items VALUES (2, 'text', NULL);"));
    let (_server, _, mut client) = start(&file).await;
    for (sql, expected) in [
        ("SELEC", "42601"),
        ("SELECT * FROM pg_catalog.pg_class", "42P01"),
        ("SELECT place FROM items", "42804"),
        ("DELETE FROM items WHERE id = 2; INSERT INTO items (id) VALUES (1)", "23505"),
        ("BEGIN; DELETE FROM items; ROLLBACK", "0A000"),
        ("PRAGMA foreign_keys = off", "42501"),
        ("SUBSCRIBE (DELETE FROM items)", "42809"),
    ] {
        assert_eq!(state(client.batch_execute(sql).await), expected, "{sql}");
    }
    let block = client.transaction().await.unwrap();
    assert_eq!(state(block.execute("DELETE FROM items", &[]).await), "0A000");
    block.rollback().await.unwrap();
    client.batch_execute("SET application_name = 'x'").await.unwrap();
    assert_eq!(client.query_one("SHOW application_name", &[]).await.unwrap().get::<_, &str>(0), "x");
    assert_eq!(
        client
            .query_one("SELECT count(*), sum(id) FROM items WHERE id < $1", &[&9i64])
            .await
            .unwrap()
            .get::<_, i64>(1),
        3
    );
}

#[tokio::test]
async fn a_read_only_transaction_does_not_write() {
    let file = File::with(ITEMS);
    let (_server, _, client) = start(&file).await;
    let write = "DELETE FROM items WHERE id = 1";
    for sql in [
        format!("BEGIN READ ONLY; {write}; COMMIT"),
        format!("START TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY; {write}; END"),
    ] {
        assert_eq!(state(client.batch_execute(&sql).await), "25006");
        client.batch_execute("ROLLBACK").await.unwrap();
    }
    for setting in
        ["default_transaction_read_only = true", "SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"]
    {
        client.batch_execute(&format!("SET {setting}")).await.unwrap();
        assert_eq!(
            client.query_one("SHOW transaction_read_only", &[]).await.unwrap().get::<_, &str>(0),
            "on"
        );
        assert_eq!(state(client.execute(write, &[]).await), "25006");
        assert_eq!(state(client.batch_execute(&format!("SELECT 1; {write}")).await), "25006");
        client.batch_execute("BEGIN READ WRITE; UPDATE items SET place = place; COMMIT").await.unwrap();
        client.batch_execute("RESET ALL").await.unwrap();
    }
    assert_eq!(client.execute(write, &[]).await.unwrap(), 1);
}

#[tokio::test]
async fn a_repeatable_read_never_sees_a_later_commit() {
    let file = File::with(ITEMS);
    let (_server, _, client) = start(&file).await;
    let count = async || client.query_one("SELECT count(*) FROM items", &[]).await;
    for (level, is_strict) in [("REPEATABLE READ", true), ("SERIALIZABLE", true), ("READ COMMITTED", false)] {
        client.batch_execute(&format!("BEGIN; SET TRANSACTION ISOLATION LEVEL {level}")).await.unwrap();
        let first: i64 = count().await.unwrap().get(0);
        assert_eq!(count().await.unwrap().get::<_, i64>(0), first);
        file.outside("INSERT INTO items (place) VALUES (0)");
        match count().await {
            Ok(row) => assert!(!is_strict && row.get::<_, i64>(0) == first + 1),
            refused => assert!(is_strict && state(refused) == "40001"),
        }
        client.batch_execute("ROLLBACK").await.unwrap();
    }
}
