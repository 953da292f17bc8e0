//! What a write's answer says, and several writes as one.

use serde_json::{Value as Json, json};

use crate::process::*;
use crate::support::*;

const RULES: &str = "
    CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE CHECK (name <> ''));
    CREATE TABLE members (team REFERENCES teams ON DELETE RESTRICT, later REFERENCES teams DEFERRABLE INITIALLY DEFERRED);
    CREATE TRIGGER no BEFORE UPDATE ON members BEGIN SELECT raise(ABORT, 'members stay'); END;
    INSERT INTO teams VALUES (1, 'red'); INSERT INTO members VALUES (1, 1)";

pub fn execute(server: &mut Process, mut request: Json) -> Json {
    (request["type"], request["id"]) = ("execute".into(), "w".into());
    server.send(request.to_string());
    server.json()
}

#[test]
fn an_error_names_the_kind_of_constraint() {
    let file = File::with(RULES);
    let mut server = Process::start(livelite("serve", &file.path).arg("--stdio"));
    for (sql, constraint) in [
        ("INSERT INTO teams VALUES (1, 'blue')", json!("unique")),
        ("INSERT INTO teams VALUES (2, 'red')", json!("unique")),
        ("INSERT INTO members (rowid) VALUES (1)", json!("unique")),
        ("INSERT INTO teams VALUES (2, NULL)", json!("not_null")),
        ("INSERT INTO teams VALUES (2, '')", json!("check")),
        ("INSERT INTO members VALUES (2, 1)", json!("foreign_key")),
        ("INSERT INTO members VALUES (1, 2)", json!("foreign_key")),
        ("DELETE FROM teams", json!("foreign_key")),
        ("UPDATE members SET team = 1", json!(null)),
    ] {
        let error = execute(&mut server, json!({ "sql": sql }));
        assert_eq!((&error["code"], &error["constraint"]), (&json!("sql"), &constraint), "{sql}");
    }
}

#[test]
fn a_list_of_writes_is_all_or_nothing() {
    let file = File::with(RULES);
    let config =
        file.beside("livelite.toml", "[writes.join]\nsql = 'INSERT INTO members (later) VALUES (:team)'");
    let mut server = Process::start(livelite("serve", &file.path).args(["--stdio", "--config"]).arg(config));
    let join = |team| json!({ "name": "join", "params": { "team": team } });
    let found =
        |name| json!({ "sql": "INSERT INTO teams (name) VALUES (?) RETURNING name", "params": [name] });
    let mut run = |writes: Json| execute(&mut server, json!({ "writes": writes }));

    // The deferred key has to hold only at the end.
    assert_eq!(
        run(json!([join(2), found("blue")]))["results"],
        json!([
            { "changes": 1, "last_insert_rowid": 2 },
            { "changes": 1, "last_insert_rowid": 2, "columns": ["name"], "rows": [["blue"]] },
        ])
    );
    assert_eq!(run(json!([]))["results"], json!([]));
    for (writes, code, index) in [
        (json!([found("green"), found("red")]), "sql", json!(1)),
        (json!([found("green"), join(1), { "name": "leave" }]), "not_found", json!(2)),
        (json!([{}, found("green")]), "bad_request", json!(0)),
        (json!([found("green"), join(9)]), "sql", json!(null)),
        (json!(["DELETE FROM members"]), "bad_request", json!(null)),
    ] {
        let error = run(writes.clone());
        assert_eq!((&error["code"], &error["index"]), (&json!(code), &index), "{writes}");
    }
    let both = execute(&mut server, json!({ "sql": "SELECT 1", "writes": [found("green")] }));
    assert_eq!(both["code"], "bad_request");
    assert_eq!(
        text(
            &file
                .open()
                .query("SELECT name, (SELECT count(*) FROM members) FROM teams ORDER BY id", ())
                .unwrap()
        ),
        "red,2 blue,2"
    );
}

#[test]
fn each_connection_has_its_own_last_rowid_and_count_of_changes() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let [mut ann, mut bo] = [0; 2].map(|_| crate::socket::Socket::open(&address, "/v1/ws").unwrap());
    let request = |kind: &str, sql: &str| json!({ "type": kind, "id": "r", "sql": sql });
    ann.ask(request("execute", "INSERT INTO users VALUES (10, 'a'), (11, 'b')"));
    assert_eq!(bo.ask(request("execute", "UPDATE users SET name = 'x'"))["last_insert_rowid"], 0);
    bo.ask(request("execute", "INSERT INTO users VALUES (20, 'c')"));
    assert_eq!(ann.ask(request("query", "SELECT last_insert_rowid(), changes()"))["rows"], json!([[11, 2]]));
    let sql =
        "INSERT INTO messages (author, room) VALUES (last_insert_rowid(), changes()) RETURNING author, room";
    assert_eq!(ann.ask(request("execute", sql))["rows"], json!([[11, 2]]));
    assert_eq!(bo.ask(request("execute", sql))["rows"], json!([[20, 1]]));
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_logged_and_fails_the_health_check_until_a_write_fits() {
    let file = File::with(CHAT);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", r#"ulimit -f 1000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_livelite"), "serve"])
        .arg(&file.path);
    let server = Process::start(limited.args([
        "--allow-writes",
        "--allow-unauthenticated",
        "--listen",
        "127.0.0.1:0",
    ]));
    let address = server.address("http");
    let write = |bytes: u32| {
        let request = json!({ "sql": "INSERT INTO users (name) VALUES (zeroblob(?))", "params": [bytes] });
        (
            http(&address, "POST /v1/execute", &request.to_string()).0,
            body(&http(&address, "GET /healthz", "")),
        )
    };
    assert_eq!(write(1_500_000), (503, json!({ "status": "unwritable" })));
    assert!(server.log.recv_timeout(PATIENCE).unwrap().contains("is the disk full?"));
    assert_eq!(write(1), (200, json!({ "status": "ok" })));
}
