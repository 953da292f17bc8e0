//! A write that has an id happens once.

use serde_json::{Value as Json, json};

use crate::access::{SECRET, signed};
use crate::process::*;
use crate::socket::Socket;
use crate::support::*;
use crate::writes::execute;

const NOTES: &str = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body UNIQUE)";

fn start(file: &File, duration: &str) -> Process {
    Process::start(livelite("serve", &file.path).args(["--stdio", "--remember-writes", duration]))
}

fn note(id: &str, body: &str) -> Json {
    json!({ "write_id": id, "sql": "INSERT INTO notes (body) VALUES (?) RETURNING id, 1.0, x'00'", "params": [body] })
}

fn aged(mut write: Json, millis: u64) -> Json {
    write["age_ms"] = millis.into();
    write
}

/// Versions compare only within one run of a server.
fn timeless(mut answer: Json) -> Json {
    answer.as_object_mut().unwrap().remove("version");
    answer
}

fn read(file: &File, sql: &str) -> String {
    text(&file.open().query(sql, ()).unwrap())
}

#[test]
fn a_repeat_gets_the_first_answer_also_from_the_next_server() {
    let file = File::with(NOTES);
    let taken = json!({ "write_id": "b", "writes": [note("", "y"), note("", "x")] });
    let freed = json!({ "write_id": "c", "sql": "DELETE FROM notes" });
    let writes = [note("a", "x"), taken, freed, note("d", "z")];
    let [first, again] = [0, 1].map(|_| {
        let mut server = start(&file, "1h");
        writes.clone().map(|write| timeless(execute(&mut server, write)))
    });
    assert_eq!(first, again);
    assert_eq!((&first[1]["constraint"], &first[1]["index"]), (&json!("unique"), &json!(1)));
    assert_eq!(read(&file, "SELECT body FROM notes"), "z");

    let mut server = start(&file, "1h");
    for wrong in [note("a", "another"), note("", "w")] {
        assert_eq!(execute(&mut server, wrong)["code"], "bad_request");
    }
    assert_eq!(execute(&mut server, json!({ "sql": "DELETE FROM _livelite_writes" }))["code"], "forbidden");
    let mut forgetful = Process::start(livelite("serve", &file.path).arg("--stdio"));
    assert_eq!(execute(&mut forgetful, note("e", "w"))["code"], "bad_request");
    assert_eq!(read(&file, "SELECT body FROM notes"), "z");
}

#[test]
fn repeats_that_share_a_commit_write_once() {
    let file = File::with("CREATE TABLE notes (id INTEGER PRIMARY KEY, body CHECK (body <> '3'))");
    let mut server = start(&file, "1h");
    let requests = (0..200).map(|at| {
        let mut write = note(&(at % 10).to_string(), &(at % 10).to_string());
        (write["type"], write["id"]) = ("execute".into(), "w".into());
        write.to_string()
    });
    server.send(requests.collect::<Vec<_>>().join("\n"));
    let answers: Vec<Json> = (0..200).map(|_| timeless(server.json())).collect();
    assert!(answers.chunks(10).all(|round| round == &answers[..10]));
    assert_eq!(read(&file, "SELECT group_concat(body, '') FROM notes"), "012456789");
}

#[test]
fn old_ids_are_pruned_and_a_forgotten_write_does_not_run_again() {
    let file = File::with(NOTES);
    let mut server = start(&file, "1h");
    execute(&mut server, note("a", "x"));
    file.outside("UPDATE _livelite_writes SET time = time - 3700000; DELETE FROM notes");
    // A server looks for expired ids with its first write, and then once a second.
    server = start(&file, "1h");
    execute(&mut server, note("b", "y"));
    assert_eq!(read(&file, "SELECT id FROM _livelite_writes"), "b");
    assert_eq!(execute(&mut server, aged(note("a", "x"), 3_700_000))["code"], "outcome_unknown");
    assert_eq!(read(&file, "SELECT body FROM notes"), "y");

    // The table is older than the next server, so a write that is missing from it has not happened.
    assert_eq!(execute(&mut start(&file, "1h"), aged(note("c", "z"), 60_000))["changes"], 1);
}

#[test]
fn the_table_is_made_again_and_stays_out_of_tracking_and_the_feed() {
    let file = File::with(NOTES);
    let mut server = start(&file, "1h");
    file.open().track(&livelite::Track::all()).unwrap();
    let feed = Process::start(livelite("changes", &file.path).args(["--after", "0", "--json"]));
    let watch = Process::start(livelite("watch", &file.path).args(["SELECT count(*) FROM notes", "--json"]));
    assert_eq!(watch.json()["rows"], json!([[0]]));
    execute(&mut server, note("a", "x"));
    file.outside("DROP TABLE _livelite_writes");
    assert_eq!(execute(&mut server, aged(note("a", "x"), 1000))["code"], "outcome_unknown");
    assert_eq!([0, 1].map(|_| execute(&mut server, note("b", "y"))["last_insert_rowid"].clone()), [2, 2]);
    while !watch.line().contains("[2]") {}
    assert_eq!([feed.json(), feed.json()].map(|change| change["after"]["body"].clone()), ["x", "y"]);
    let ours = "SELECT type FROM sqlite_schema WHERE tbl_name = '_livelite_writes' ORDER BY 1";
    assert_eq!(read(&file, ours), "index table");
    file.open().untrack(&[]).unwrap();
    assert_eq!(read(&file, "SELECT id FROM _livelite_writes"), "b");
}

#[test]
fn ids_are_apart_for_each_user_and_come_in_a_header_too() {
    let file = File::with(NOTES);
    let config = format!(
        "[jwt]\nalgorithm = 'HS256'\nsecret = '{SECRET}'\naudience = 'chat'\n\
         [writes.note]\nsql = 'INSERT INTO notes (body) VALUES (:jwt_sub) RETURNING body'"
    );
    let config = file.beside("livelite.toml", config);
    let (_server, address) = serve(&file.path, &["--allow-writes", "--config", config.to_str().unwrap()]);
    assert_eq!(read(&file, "SELECT count(*) FROM sqlite_master WHERE name = '_livelite_writes'"), "0");
    let post = |sub: &str, key: &str, request: &str| {
        let token = signed(json!({ "sub": sub }));
        let head = format!("POST /v1/execute\nAuthorization: Bearer {token}\nIdempotency-Key: {key}");
        body(&http(&address, &head, request))
    };
    let request = r#"{"name":"note"}"#;
    for (sub, key) in [("ann", "k"), ("bo", "k"), ("ann", "\"k\"")] {
        assert_eq!(post(sub, key, request)["rows"], json!([[sub]]));
    }
    let [refused, again] = [0, 1].map(|_| post("ann", "l", request));
    assert_eq!(
        (&refused["message"], &refused["constraint"]),
        (&json!("the write breaks a constraint"), &json!("unique"))
    );
    assert_eq!(refused, again);
    assert_eq!(post("ann", "k", r#"{"name":"note","write_id":"m"}"#)["code"], "bad_request");
    let head = format!(
        "POST /v1/execute\nAuthorization: Bearer {}\nIdempotency-Key: k",
        signed(json!({ "sub": "ann" }))
    );
    assert_eq!(http(&address, &head, r#"{"name":"another"}"#).0, 422);

    let mut ann = Socket::with_token(&address, "/v1/ws", &signed(json!({ "sub": "ann" }))).unwrap();
    let hello = ann.ask(json!({ "type": "hello", "id": "h" }));
    assert_eq!(
        (&hello["features"], &hello["remember_ms"]),
        (&json!(["writes", "once"]), &json!(24 * 3_600_000))
    );
    assert_eq!(
        ann.ask(json!({ "type": "execute", "id": "w", "name": "note", "write_id": "k" }))["rows"],
        json!([["ann"]])
    );
    assert_eq!(read(&file, "SELECT count(*) FROM notes"), "2");
}

#[test]
fn a_server_can_be_told_to_remember_nothing() {
    let file = File::with(NOTES);
    let (_server, address) = serve(&file.path, &["--allow-writes", "--remember-writes", "off"]);
    assert_eq!(http(&address, "POST /v1/execute", &note("a", "x").to_string()).0, 400);
}

/// The sample was made by sending these two writes to a new file.
#[test]
fn the_ids_of_the_first_format_are_still_answered() {
    let file = File::with("");
    std::fs::copy("tests/formats/writes-1.db", &file.path).unwrap();
    let mut server = start(&file, "100y");
    assert_eq!(execute(&mut server, note("a", "x"))["rows"], json!([[1, 1.0, { "$blob": "AA==" }]]));
    file.outside("DELETE FROM notes");
    assert_eq!(execute(&mut server, note("b", "x"))["constraint"], "unique");
    assert_eq!(read(&file, "SELECT count(*) FROM notes"), "0");
}

#[test]
fn a_write_that_the_config_does_not_fit_is_held_and_not_overtaken() {
    let file = File::with(NOTES);
    let config =
        file.beside("app.toml", "[writes.add]\nsql = \"INSERT INTO notes (body) VALUES (json(:body))\"");
    let mut server = Process::start(
        livelite("serve", &file.path).args(["--stdio", "--remember-writes", "1h", "--config"]).arg(config),
    );
    let first = json!({ "write_id": "a", "name": "add", "params": { "body": "1" } });
    let second = json!({ "write_id": "b", "after": "a", "sql": "INSERT INTO notes VALUES (NULL, '2')" });
    let sync = |server: &mut Process| {
        server.send(json!({ "type": "sync", "id": "s", "after": "a" }).to_string());
        server.json()
    };
    assert_eq!(sync(&mut server)["code"], "busy");
    file.outside("ALTER TABLE notes RENAME body TO text");
    assert_eq!(execute(&mut server, first.clone())["code"], "internal");
    let first_sent = std::time::Instant::now();
    assert_eq!(execute(&mut server, second.clone())["code"], "busy");
    assert_eq!(sync(&mut server)["code"], "busy");
    // Each failure has rolled the new table of ids back, and nothing has been forgotten by that.
    let repeat = aged(first.clone(), first_sent.elapsed().as_millis() as u64 + 1);
    assert_eq!(execute(&mut server, repeat)["code"], "internal");
    file.outside("ALTER TABLE notes RENAME text TO body");
    assert_eq!([first, second].map(|write| execute(&mut server, write)["changes"].clone()), [1, 1]);
    assert_eq!(sync(&mut server)["type"], "synced");
    assert_eq!(read(&file, "SELECT group_concat(body) FROM notes"), "1,2");
    // An error that the parameters cause is the client's.
    assert_eq!(execute(&mut server, json!({ "name": "add", "params": { "body": "{" } }))["code"], "sql");
}

#[test]
fn each_runs_a_write_for_every_entry_or_for_none() {
    let file = File::with(NOTES);
    let config = "[writes.add]\nsql = \"INSERT INTO notes (body) VALUES (:body)\"\nrequire = [{ sql = \"SELECT :body <> 'no'\" }]";
    let mut server = Process::start(
        livelite("serve", &file.path)
            .args(["--stdio", "--remember-writes", "1h", "--config"])
            .arg(file.beside("app.toml", config)),
    );
    let (sql, many) = ("INSERT INTO notes (body) VALUES (?)", (0..110_000).map(|n| [n]).collect::<Vec<_>>());
    for (mut write, code, index) in [
        (json!({ "sql": sql, "each": [[1], [2], [1]] }), "sql", Some(2)),
        (json!({ "sql": sql, "each": [[1], [[]]] }), "params", Some(1)),
        (json!({ "name": "add", "each": [{ "body": "yes" }, { "body": "no" }] }), "refused", Some(1)),
        (json!({ "sql": sql, "each": [vec![0; 300_000]] }), "too_large", Some(0)),
        (json!({ "sql": sql, "each": 7 }), "bad_request", None),
        (json!({ "sql": sql, "each": [], "params": [1] }), "bad_request", None),
        (json!({ "writes": [{ "sql": sql, "each": [[1]] }] }), "bad_request", None),
    ] {
        let answer = execute(&mut server, write.take());
        assert_eq!((answer["code"].as_str(), answer["index"].as_u64()), (Some(code), index));
    }
    assert_eq!(execute(&mut server, json!({ "sql": sql, "each": [] }))["changes"], 0);
    for _ in 0..2 {
        let done = execute(&mut server, json!({ "write_id": "a", "sql": sql, "each": many }));
        assert_eq!([&done["changes"], &done["last_insert_rowid"]], [110_000, 110_000]);
    }
    assert_eq!(
        execute(&mut server, json!({ "write_id": "a", "sql": sql, "each": [[-1]] }))["code"],
        "bad_request"
    );
    assert_eq!(read(&file, "SELECT count(*) FROM notes"), "110000");
}
