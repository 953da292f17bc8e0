//! A file for each tenant, on real sockets.

use livelite::rusqlite::Connection;
use serde_json::{Value as Json, json};
use std::path::PathBuf;
use std::process::Command;

use crate::access::{SECRET, signed};
use crate::process::*;
use crate::socket::Socket;
use crate::support::*;

const NOTES: &str = "SELECT body FROM notes ORDER BY rowid";
const ADMIN: &str = "sesame";

struct Site {
    server: Process,
    address: String,
    file: File,
}

impl Site {
    fn start(names: &[&str], settings: &str, flags: &[&str]) -> Self {
        Self::start_by(Command::new(env!("CARGO_BIN_EXE_livelite")), names, settings, flags)
    }

    fn start_by(mut command: Command, names: &[&str], settings: &str, flags: &[&str]) -> Self {
        let file = File::with("CREATE TABLE notes (body); INSERT INTO notes VALUES ('outside the pattern')");
        std::fs::create_dir(file.folder.path().join("tenants")).unwrap();
        let config = format!(
            "[jwt]\nalgorithm = 'HS256'\nsecret = '{SECRET}'\naudience = 'chat'\n[grants]\nsecret = '{SECRET}'\n\
             [queries]\nnotes = '{NOTES}'\nstars = 'SELECT stars FROM notes WHERE body <> :body'\n\
             [writes]\nadd = 'INSERT INTO notes (body) VALUES (:body); SELECT :jwt_sub'\n[tenants]\nclaim = 'org'\n{settings}"
        );
        command.arg("serve").arg(file.folder.path().join("tenants/{tenant}.db")).args([
            "--listen",
            "127.0.0.1:0",
            "--allow-writes",
        ]);
        command
            .arg("--config")
            .arg(file.beside("livelite.toml", config))
            .args(flags)
            .env("LIVELITE_TOKEN", ADMIN);
        let server = Process::start(&mut command);
        let site = Self { address: server.address("http"), server, file };
        names.iter().for_each(|name| site.create(name));
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.file.folder.path().join(format!("tenants/{name}.db"))
    }

    fn create(&self, name: &str) {
        self.outside(
            name,
            &format!(
                "PRAGMA journal_mode = WAL; CREATE TABLE notes (body); INSERT INTO notes VALUES ('{name}')"
            ),
        );
    }

    fn outside(&self, name: &str, sql: &str) -> Connection {
        let connection = Connection::open(self.path(name)).unwrap();
        connection.execute_batch(sql).map(|()| connection).unwrap()
    }

    /// The status and the body.
    fn ask(&self, line: &str, token: &str, request: Json) -> (u16, String) {
        let (status, response) =
            http(&self.address, &format!("{line}\nAuthorization: Bearer {token}"), &request.to_string());
        (status, response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn notes(&self, name: &str, token: &str) -> Json {
        let answer: Json = serde_json::from_str(
            &self.ask(&format!("POST /t/{name}/v1/query"), token, json!({ "name": "notes" })).1,
        )
        .unwrap();
        answer.get("rows").unwrap_or(&answer["code"]).clone()
    }

    fn socket(&self, name: &str, token: &str) -> Option<Socket> {
        Socket::with_token(&self.address, &format!("/t/{name}/v1/ws"), token)
    }

    fn watch(&self, name: &str, token: &str) -> Socket {
        let mut socket = self.socket(name, token).unwrap();
        assert_eq!(
            socket.ask(json!({ "type": "subscribe", "id": "a", "name": "notes" }))["rows"][0][0],
            name
        );
        socket
    }

    fn open(&self) -> String {
        let answer: Json = serde_json::from_str(&self.ask("GET /v1/tenants", ADMIN, json!({})).1).unwrap();
        answer["tenants"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tenant| tenant["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn user(org: Json) -> String {
    signed(json!({ "org": org }))
}

fn grant(tenant: Json) -> String {
    signed(json!({ "sql": NOTES, "tenant": tenant, "aud": null, "sub": null }))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_tenant_has_all_that_one_file_has() {
    let site = Site::start(&["acme", "bolt"], "", &["--postgres", "127.0.0.1:0", "--remember-writes", "1h"]);
    let postgres = site.server.address("postgres");
    let (mut acme, mut bolt) = (site.watch("acme", &user("acme".into())), site.watch("bolt", ADMIN));
    bolt.0.send(json!({ "type": "changes", "id": "c" }).to_string().into()).unwrap();
    assert_eq!(bolt.next()["type"], "listening");

    let write = json!({ "name": "add", "params": { "body": "own" }, "write_id": "1" });
    for name in ["acme", "acme", "bolt"] {
        assert_eq!(site.ask(&format!("POST /t/{name}/v1/execute"), &user(name.into()), write.clone()).0, 200);
    }
    assert_eq!(acme.next()["ops"][0]["row"], json!(["own"]));
    assert!([bolt.next(), bolt.next()].iter().any(|message| message["after"]["body"] == "own"));
    site.outside("acme", "INSERT INTO notes VALUES ('outside')");
    assert_eq!(acme.next()["ops"][0]["row"], json!(["outside"]));

    let client = livelite::remote::Client::builder([format!("http://{}/t/acme", site.address)]).token(ADMIN);
    assert_eq!(text(&client.connect().await.unwrap().query(NOTES, ()).await.unwrap()), "acme own outside");
    let connect = async |name: &str| {
        tokio_postgres::connect(&format!("postgres://me:{ADMIN}@{postgres}/{name}"), tokio_postgres::NoTls)
            .await
    };
    let (client, connection) = connect("bolt").await.unwrap();
    tokio::spawn(connection);
    assert_eq!(client.query(NOTES, &[]).await.unwrap()[0].get::<_, &str>(0), "bolt");
    for name in ["nobody", "..%2Ftest"] {
        assert_eq!(connect(name).await.err().unwrap().code().unwrap().code(), "3D000");
    }

    for (line, said) in [
        ("GET /t/acme/v1/subscriptions/1", NOTES),
        ("GET /t/acme/healthz", "ok"),
        ("GET /t/acme/metrics", "\nlivelite_subscriptions 1\n"),
        ("GET /metrics", "\nlivelite_subscriptions 2\n"),
        ("GET /metrics", "\nlivelite_open_tenants 2\n"),
        ("GET /t/acme", "./acme/console.js"),
        ("POST /v1/query", "/t/NAME"),
    ] {
        assert!(site.ask(line, ADMIN, json!({})).1.contains(said), "{line}");
    }
    assert!(!site.ask("GET /metrics", ADMIN, json!({})).1.contains("acme"));
}

#[test]
fn a_token_opens_only_its_tenants_and_cannot_tell_which_others_exist() {
    let site = Site::start(&["acme", "bolt", "7"], "", &[]);
    assert_eq!(site.notes("acme", &user(json!(["x", "acme"]))), json!([["acme"]]));
    assert_eq!(site.notes("7", &user(json!(7))), json!([["7"]]));
    assert_eq!(site.notes("nobody", &user("nobody".into())), "not_found");
    for org in [
        json!("acme"),
        json!(null),
        json!("BOLT"),
        json!("*"),
        json!("acme,bolt"),
        json!("[\"bolt\"]"),
        json!({ "bolt": "bolt" }),
    ] {
        assert_eq!(site.notes("bolt", &user(org.clone())), "forbidden", "{org}");
    }

    let routes = [
        "POST /v1/query",
        "POST /v1/execute",
        "POST /v1/explain",
        "POST /v1/subscribe",
        "GET /v1/subscribe?name=notes",
        "GET /v1/changes",
        "GET /v1/subscriptions",
        "DELETE /v1/subscriptions/1",
        "DELETE /v1/connections?sub=1",
        "GET /v1/ws",
        "GET /v1/other",
        "GET /metrics",
        "GET /healthz",
        "GET /",
        "GET /console.css",
    ];
    for token in [user("acme".into()), grant("acme".into()), "wrong".into(), String::new()] {
        for request in [
            json!({ "name": "notes" }),
            json!({ "grant": grant("acme".into()) }),
            json!({ "grant": grant(json!(null)) }),
        ] {
            for (method, path) in routes.map(|route| route.split_once(' ').unwrap()) {
                let [there, missing] = ["bolt", "nobody"]
                    .map(|name| site.ask(&format!("{method} /t/{name}{path}"), &token, request.clone()));
                assert!(
                    there == missing && (there.0 >= 400 || !there.1.contains("bolt")),
                    "{path}: {there:?} {missing:?}"
                );
            }
        }
        assert!(
            ["GET /v1/tenants", "DELETE /v1/tenants/acme", "GET /metrics"]
                .iter()
                .all(|line| site.ask(line, &token, json!({})).0 > 400)
        );
    }
    assert!(site.socket("bolt", &user("acme".into())).is_none());
    assert_eq!(site.open(), "7 acme");
}

#[test]
fn a_grant_opens_only_the_tenant_that_it_names() {
    let site = Site::start(&["acme", "bolt"], "", &[]);
    let subscribe = |tenant: Json| json!({ "type": "subscribe", "id": "a", "grant": grant(tenant) });
    let [there, missing] = ["bolt", "nobody"].map(|name| {
        let mut guest = site.socket(name, "").unwrap();
        let plain = ["hello", "sync", "stats", "changes"].map(|kind| json!({ "type": kind, "id": kind }));
        let requests = [subscribe("acme".into()), subscribe(json!(null)), subscribe(json!(["bolt"]))];
        plain.into_iter().chain(requests).map(|request| guest.ask(request)).collect::<Vec<_>>()
    });
    assert!(there == missing && there[4..].iter().all(|answer| answer["code"] == "forbidden"), "{there:?}");
    assert_eq!(site.open(), "");

    // The requests before the grant are answered, in their order.
    let mut guest = site.socket("acme", "").unwrap();
    for request in [
        json!({ "type": "hello", "id": "h" }),
        subscribe("acme".into()),
        json!({ "type": "sync", "id": "s" }),
    ] {
        guest.0.write(request.to_string().into()).unwrap();
    }
    guest.0.flush().unwrap();
    assert_eq!([0; 3].map(|_| guest.next()["type"].clone()), ["hello", "snapshot", "synced"]);
    site.outside("acme", "DELETE FROM notes");
    assert_eq!(guest.next()["ops"][0]["op"], "delete");
    let other = json!({ "type": "query", "id": "q", "grant": grant("bolt".into()) });
    assert_eq!(guest.ask(other.clone())["code"], "forbidden");
    assert_eq!(site.socket("acme", &user("acme".into())).unwrap().ask(other.clone())["code"], "forbidden");
    assert!(site.ask("POST /t/bolt/v1/query", "", other).1.contains(r#"[["bolt"]]"#));
}

#[test]
fn no_name_and_no_sql_reaches_outside_the_pattern() {
    let site = Site::start(&["acme", "bolt"], "", &[]);
    let outside = site.file.path.file_stem().unwrap().to_str().unwrap();
    for name in
        [&format!("..%2F{outside}"), "%2e%2e", "acme%00", "ACME", "acme.db", "%ff", "nobody", &"a".repeat(65)]
    {
        assert_eq!(site.notes(name, ADMIN), "not_found", "{name}");
    }
    let attach = json!({ "sql": format!("ATTACH '{}' AS bolt", site.path("bolt").display()) });
    assert_eq!(site.ask("POST /t/acme/v1/execute", ADMIN, attach).0, 403);
    assert!(!site.path("nobody").exists());
    site.create("nobody");
    assert_eq!(site.notes("nobody", ADMIN), json!([["nobody"]]));
}

#[test]
fn tenants_may_be_at_different_versions_of_the_schema() {
    let site = Site::start(&["old", "new"], "", &[]);
    site.outside("new", "ALTER TABLE notes ADD stars DEFAULT 5");
    let stars = |name: &str| {
        site.ask(
            &format!("POST /t/{name}/v1/query"),
            &user(name.into()),
            json!({ "name": "stars", "params": { "body": "private" } }),
        )
    };
    assert!(stars("new").1.contains("[[5]]") && [stars("old").0, stars("old").0] == [400, 400]);
    assert_eq!(site.notes("old", ADMIN), json!([["old"]]));
    site.outside("old", "ALTER TABLE notes ADD stars DEFAULT 1");
    assert!(stars("old").1.contains("[[1]]"));

    let refusal = |config: &str| {
        finish(
            livelite("serve", &site.path("{tenant}"))
                .arg("--config")
                .arg(site.file.beside("wrong.toml", config)),
        )
        .1
    };
    assert!(refusal("[queries]\na = 'SELECT FROM notes'").contains("line 2"));
    assert!(refusal("[tenants]\nidle = 'soon'").contains("such as"));
    assert!(
        refusal(&format!("[jwt]\nalgorithm = 'HS256'\nsecret = '{SECRET}'"))
            .contains("[tenants] needs the claim")
    );
}

#[test]
fn requests_that_arrive_as_a_file_closes_are_served() {
    let site = Site::start(&["a", "b", "c"], "idle = '1ms'\nmax_open = 2", &[]);
    let address = &site.address;
    std::thread::scope(|scope| {
        for mut dice in [1, 2].map(fastrand::Rng::with_seed) {
            scope.spawn(move || {
                for name in ["a", "b", "c"].repeat(30) {
                    let line = format!("POST /t/{name}/v1/execute\nAuthorization: Bearer {ADMIN}");
                    let (status, response) =
                        http(address, &line, r#"{"sql": "INSERT INTO notes VALUES (1)"}"#);
                    assert_eq!(status, 200, "{response}");
                    std::thread::sleep(std::time::Duration::from_millis(dice.u64(0..12)));
                }
            });
        }
    });
    assert_eq!(["a", "b", "c"].map(|name| site.notes(name, ADMIN).as_array().unwrap().len()), [61; 3]);
    eventually("all are closed", || site.open().is_empty());

    let (_a, mut b) = (site.watch("a", ADMIN), site.watch("b", ADMIN));
    let (status, refusal) = site.ask("POST /t/c/v1/query", ADMIN, json!({ "name": "notes" }));
    assert!(status == 503 && refusal.contains("busy") && refusal.contains("max_open"), "{refusal}");
    let closing = request(address, &format!("DELETE /v1/tenants/b\nAuthorization: Bearer {ADMIN}"), "");
    assert_eq!(b.next()["closed"], 1001);
    drop(b);
    assert!(
        std::io::read_to_string(closing).unwrap().contains("204")
            && !site.path("b").with_extension("db-wal").exists()
    );
    assert_eq!(site.notes("c", ADMIN)[0][0], "c");
}

#[test]
#[cfg(unix)]
fn out_of_descriptors_idle_files_close_first() {
    let names: Vec<String> = (0..60).map(|number| number.to_string()).collect();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 100; exec "$0" "$@""#, env!("CARGO_BIN_EXE_livelite")]);
    let site = Site::start_by(limited, &names.iter().map(String::as_str).collect::<Vec<_>>(), "", &[]);
    names.iter().for_each(|name| assert_eq!(site.notes(name, ADMIN), json!([[name]])));
    let held: Vec<Socket> = names.iter().map_while(|name| site.socket(name, ADMIN)).collect();
    let (_, refusal) = site.ask("POST /t/59/v1/query", ADMIN, json!({ "name": "notes" }));
    assert!(
        held.len() > 8 && refusal.contains("busy") && refusal.contains("descriptors"),
        "{} {refusal}",
        held.len()
    );
    drop(held);
    eventually("there is room", || site.notes("59", ADMIN) == json!([["59"]]));
}

#[test]
fn a_bad_neighbour_holds_up_no_other() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let site = Site::start(&["good", "locked", "shut", "slow"], "", &["--statement-timeout", "10m"]);
    std::fs::write(site.path("corrupt"), "not a database ".repeat(1000)).unwrap();
    let (status, refusal) =
        site.ask("POST /t/corrupt/v1/query", &user("corrupt".into()), json!({ "name": "notes" }));
    assert!(status == 503 && !refusal.contains("tenants/"), "{refusal}");

    let _locks = [
        site.outside("locked", "BEGIN IMMEDIATE"),
        site.outside("shut", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"),
    ];
    site.outside("slow", "PRAGMA journal_mode = DELETE");
    let flood = |(name, route, sql): (&'static str, &'static str, &'static str), count| {
        let (line, body) = (
            format!("POST /t/{name}/v1/{route}\nAuthorization: Bearer {ADMIN}"),
            json!({ "sql": sql }).to_string(),
        );
        (0..count).map(|_| request(&site.address, &line, &body)).collect::<Vec<_>>()
    };
    // They are more than the threads that the runtime has for blocking work.
    let endless = flood(("slow", "query", ENDLESS), 600);
    let _others =
        [flood(("locked", "execute", "DELETE FROM notes"), 100), flood(("shut", "query", NOTES), 100)];

    let mut good = site.watch("good", ADMIN);
    assert_eq!(
        site.ask("POST /t/good/v1/execute", ADMIN, json!({ "sql": "INSERT INTO notes VALUES (1)" })).0,
        200
    );
    site.outside("good", "INSERT INTO notes VALUES (2)");
    assert_eq!([0; 2].map(|_| good.next()["ops"][0]["row"][0].clone()), [1, 2]);
    let is_unanswered =
        |socket: &std::net::TcpStream| socket.set_nonblocking(true).is_ok() && socket.peek(&mut [0]).is_err();
    assert!(endless.iter().all(is_unanswered));
}

#[test]
fn the_operator_closes_a_users_connections() {
    let site = Site::start(&["acme", "bolt"], "", &[]);
    let [ann, bo] = ["ann", "bo"].map(|sub| signed(json!({ "sub": sub, "org": ["acme", "bolt"] })));
    let [mut in_acme, mut in_bolt, mut other] =
        [("acme", &ann), ("bolt", &ann), ("acme", &bo)].map(|(name, token)| site.watch(name, token));
    assert_eq!([&bo, ADMIN].map(|token| site.ask("DELETE /v1/connections", token, json!({})).0), [403, 400]);
    assert!(site.ask("DELETE /t/bolt/v1/connections?sub=ann", ADMIN, json!({})).1.contains(r#""closed":1"#));
    assert_eq!(in_bolt.next()["code"], "unauthorized");
    assert_eq!(in_acme.ask(json!({ "type": "sync", "id": "s" }))["type"], "synced");
    site.ask("DELETE /v1/connections?sub=ann", ADMIN, json!({}));
    assert_eq!(in_acme.next()["code"], "unauthorized");
    assert_eq!(other.ask(json!({ "type": "sync", "id": "s" }))["type"], "synced");
}

#[test]
fn many_locked_tenants_hold_up_no_other() {
    let names: Vec<String> = (0..21).map(|number| format!("t{number}")).collect();
    let site =
        Site::start(&names.iter().map(String::as_str).collect::<Vec<_>>(), "", &["--keep-journal-mode"]);
    let ask = |name: &str| {
        let head = format!("POST /t/{name}/v1/query\nAuthorization: Bearer {ADMIN}");
        request(&site.address, &head, &json!({ "sql": NOTES }).to_string())
    };
    let is_answered = |name: &str| std::io::read_to_string(ask(name)).unwrap().contains("200 OK");
    let lock = |name: &String| {
        site.outside(name, "PRAGMA journal_mode = DELETE");
        assert!(is_answered(name));
        site.outside(name, "BEGIN EXCLUSIVE")
    };
    let _locks: Vec<_> = names[1..].iter().map(lock).collect();
    let waiting: Vec<_> = (0..32).flat_map(|_| &names[1..]).map(|name| ask(name)).collect();
    assert!(is_answered("t0"));
    assert!(
        waiting.iter().all(|socket| socket.set_nonblocking(true).is_ok() && socket.peek(&mut [0]).is_err())
    );
}
