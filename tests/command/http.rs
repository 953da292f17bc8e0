//! The HTTP routes and their guards.

use std::sync::mpsc::Receiver;

use serde_json::{Value as Json, json};

use crate::process::*;
use crate::support::*;

/// The next event's id and message.
fn event(stream: &Receiver<String>) -> (String, Json) {
    let mut id = String::new();
    loop {
        match stream.recv_timeout(PATIENCE).unwrap().split_once(": ") {
            Some(("id", text)) => id = text.into(),
            Some(("data", text)) => return (id, serde_json::from_str(text).unwrap()),
            _ => {}
        }
    }
}

fn post(address: &str, route: &str, sql: &str) -> (u16, String) {
    http(address, &format!("POST /v1/{route}"), &json!({ "sql": sql }).to_string())
}

#[test]
fn events_stream_and_resume_after_a_restart() {
    let file = File::with(CHAT);
    let (mut server, address) = serve(&file.path, &["--allow-writes"]);
    let route = "GET /v1/subscribe?sql=SELECT+name+FROM+users+WHERE+id=?&params=%5B1%5D";
    let (rows, changes) =
        (lines(request(&address, route, "")), lines(request(&address, "GET /v1/changes?table=users", "")));
    assert_eq!(event(&rows).1["rows"], json!([["ann"]]));
    changes.recv_timeout(PATIENCE).unwrap();
    assert_eq!(
        body(&post(&address, "execute", "UPDATE users SET name = 'x' WHERE id = 1 RETURNING id"))["rows"],
        json!([[1]])
    );
    let (hash, delta) = event(&rows);
    assert_eq!((&delta["hash"], &event(&changes).1["after"]["name"]), (&json!(hash), &json!("x")));
    assert_eq!(server.terminate(), cfg!(unix));

    let (_server, address) = serve(&file.path, &[]);
    assert_eq!(
        event(&lines(request(&address, &format!("{route}\nLast-Event-ID: {hash}"), ""))).1["type"],
        "current"
    );
}

#[test]
fn a_feed_that_reconnects_before_its_first_event_misses_nothing_or_is_told() {
    let file = File::with(CHAT);
    file.open().track(&livelite::Track::tables(["users"])).unwrap();
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let opening_id = |route: &str| {
        let stream = lines(request(&address, route, ""));
        std::iter::from_fn(|| stream.recv_timeout(PATIENCE).ok())
            .find_map(|line| line.strip_prefix("id: ").map(String::from))
            .unwrap()
    };
    let again = ["users", "messages"]
        .map(|table| format!("GET /v1/changes?table={table}"))
        .map(|route| format!("{route}\nLast-Event-ID: {}", opening_id(&route)));
    post(&address, "execute", "DELETE FROM users WHERE id = 2; DELETE FROM messages");
    assert_eq!(event(&lines(request(&address, &again[0], ""))).1["before"]["name"], "bo");
    assert_eq!(body(&http(&address, &again[1], ""))["code"], "history_lost");
}

#[test]
fn a_stream_that_has_ended_for_good_is_not_opened_again() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &[]);
    let route = "GET /v1/subscribe?sql=SELECT+1";
    let stream = lines(request(&address, route, ""));
    event(&stream);
    assert_eq!(http(&address, "DELETE /v1/subscriptions/1", "").0, 204);
    let (id, error) = event(&stream);
    assert_eq!(
        (&error["final"], http(&address, &format!("{route}\nLast-Event-ID: {id}"), "").0),
        (&json!(true), 204)
    );
}

#[test]
fn each_failure_has_its_status() {
    let file = File::with(CHAT);
    let (_server, address) = serve(
        &file.path,
        &["--max-request-bytes", "500", "--statement-timeout", "100ms", "--max-connections", "1"],
    );
    assert_eq!(body(&post(&address, "explain", ROOM))["strategy"], "rows");
    for (route, sql, status, code) in [
        ("execute", "DELETE FROM users", 403, "forbidden"),
        ("query", "DELETE FROM users", 400, "not_a_query"),
        ("subscribe", "SELECT * FROM absent", 400, "unknown_table"),
        ("subscribe", "SELECT json(name) FROM users", 400, "sql"),
        ("query", &" ".repeat(600), 413, "too_large"),
        ("query", ENDLESS, 503, "timeout"),
        ("nothing", "", 404, "not_found"),
    ] {
        let response = post(&address, route, sql);
        assert_eq!((response.0, &body(&response)["code"]), (status, &json!(code)), "{route} {sql}");
    }
    let only = lines(request(&address, "GET /v1/subscribe?sql=SELECT+1", ""));
    event(&only);
    assert_eq!(body(&post(&address, "subscribe", "SELECT 1"))["code"], "global_limit");
}

#[test]
fn web_pages_are_kept_out_unless_allowed() {
    let file = File::with(CHAT);
    let (_server, address) =
        serve(&file.path, &["--allow-origin", "https://app.example", "--allow-host", "db.example"]);
    let own = format!("Origin: http://{address}");
    for (header, status) in [
        ("Origin: https://other.example", 403),
        ("Origin: null", 403),
        ("Host: other.example", 403),
        (&own, 200),
        ("Host: db.example:80", 200),
    ] {
        ["/healthz", "/metrics", "/"].iter().for_each(|path| {
            assert_eq!(http(&address, &format!("GET {path}\n{header}"), "").0, status, "{header}")
        });
    }
    let preflight = http(&address, "OPTIONS /v1/query\nOrigin: https://app.example", "");
    assert!(preflight.0 == 204 && preflight.1.contains("access-control-allow-origin: https://app.example"));
}

#[test]
fn subscriptions_are_listed_paged_ended_and_freed() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &[]);
    let open = |table: &str| {
        let socket =
            request(&address, &format!("GET /v1/subscribe?sql=SELECT+*+FROM+{table}&label={table}"), "");
        let stream = lines(socket.try_clone().unwrap());
        (event(&stream), socket, stream)
    };
    let (users, messages) = (open("users"), open("messages"));
    let list = |query: &str| body(&http(&address, &format!("GET /v1/subscriptions{query}"), ""));
    let first = list("?limit=1");
    assert_eq!(
        (&first["subscriptions"][0]["label"], &first["subscriptions"][0]["rows"]),
        (&json!("users"), &json!(2))
    );
    let second = list(&format!("?detail=full&start_after={}", first["next"].as_str().unwrap()));
    assert_eq!((&second["subscriptions"][0]["key"], &second["next"]), (&json!(["id"]), &json!(null)));
    assert_eq!(
        (list("?status=paused")["subscriptions"].clone(), list("/2")["label"].clone()),
        (json!([]), json!("messages"))
    );
    assert_eq!(
        [http(&address, "DELETE /v1/subscriptions/1", "").0, http(&address, "GET /v1/subscriptions/1", "").0],
        [204, 404]
    );
    assert_eq!(event(&users.2).1["final"], true);
    messages.1.shutdown(std::net::Shutdown::Both).unwrap();
    eventually("all is freed", || {
        http(&address, "GET /metrics", "").1.contains("\nlivelite_connections 0\n")
    });
    assert!(http(&address, "GET /metrics", "").1.contains("\nlivelite_queries 0\n"));
}

#[test]
fn a_client_that_leaves_interrupts_its_statement() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-writes", "--statement-timeout", "0s"]);
    let is_locked = || file.connect().execute_batch("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").is_err();
    let socket = request(&address, "POST /v1/execute", &json!({ "sql": ENDLESS }).to_string());
    eventually("it runs", is_locked);
    drop(socket);
    eventually("it has stopped", || !is_locked());
}

#[test]
fn a_replica_publishes_nothing_while_its_file_is_ahead_of_its_position() {
    let file = File::with(&format!("{CHAT} PRAGMA journal_mode = DELETE"));
    let note_position = |txid: u64| _ = file.beside("test.db-txid", format!("{txid:016x}\n"));
    note_position(1);
    let (_server, address) = serve(&file.path, &["--replica"]);
    let names = lines(request(&address, "GET /v1/subscribe?sql=SELECT+group_concat(name)+FROM+users", ""));
    assert_eq!(event(&names).1["rows"], json!([["ann,bo"]]));

    let health = |address: &str| body(&http(address, "GET /healthz", ""))["status"].clone();
    let modified = |name: &str| file.folder.path().join(name).metadata().unwrap().modified().unwrap();
    eventually("the file is newer", || {
        file.outside("UPDATE users SET name = random() WHERE id = 1");
        modified("test.db") > modified("test.db-txid")
    });
    eventually("it says so", || health(&address) == "incomplete");
    assert_eq!(body(&post(&address, "query", "SELECT * FROM users"))["code"], "busy");
    let (_restarted, other) = serve(&file.path, &["--replica"]);
    assert_eq!(health(&other), "incomplete");

    file.outside("UPDATE users SET name = 'x'");
    note_position(2);
    assert_eq!(event(&names).1["ops"][0]["row"], json!(["x,x"]));
    assert_eq!(health(&address), "ok");
}

#[test]
fn an_origin_that_differs_only_as_localhost_does_from_its_address_is_told_so() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-origin", "http://127.0.0.1:5173"]);
    let own = format!("http://{}", address.replace("127.0.0.1", "localhost"));
    for (origin, is_told) in [("http://localhost:5173", true), (&own, true), ("http://localhost:5174", false)]
    {
        let (status, response) = http(&address, &format!("GET /healthz\nOrigin: {origin}"), "");
        assert_eq!((status, response.contains("different origins")), (403, is_told), "{origin}");
    }
}
