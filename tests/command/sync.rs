//! Devices and their server as processes, with real sockets and kills. The simulation in `src/sync` has the many schedules.

use std::path::{Path, PathBuf};

use livelite::remote::Device as Library;
use livelite::{ErrorCode, Params};
use serde_json::{Value as Json, json};

use crate::access::{SECRET, signed};
use crate::process::*;
use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE members (team INTEGER, user TEXT, PRIMARY KEY (team, user));
    CREATE TABLE issues (id TEXT PRIMARY KEY, team INTEGER NOT NULL, title TEXT NOT NULL, votes INTEGER NOT NULL DEFAULT 0, secret TEXT);
    INSERT INTO members VALUES (1, 'ada'), (1, 'bob'), (2, 'bob');
    INSERT INTO issues VALUES ('a', 1, 'first', 0, 'hush-hush'), ('b', 2, 'second', 0, 'hush-hush')";
const CONFIG: &str = r#"
[shapes]
mine = "SELECT id, team, title, votes FROM issues WHERE team IN (SELECT team FROM members WHERE user = :jwt_sub)"
one = "SELECT id, title FROM issues WHERE id = :id"
[writes.add]
sql = "INSERT INTO issues (id, team, title) VALUES (:id, :team, :id)"
require = [{ sql = "SELECT 1 FROM members WHERE team = :team AND user = :jwt_sub", message = "not your team" }]
local = true
[writes.vote]
sql = "UPDATE issues SET votes = votes + 1 WHERE id = :id"
local = true
[writes.shout]
sql = "UPDATE issues SET title = upper(title) || length(secret)"
"#;
const ISSUES: &str = "SELECT id, title, votes FROM issues ORDER BY id";

struct Server {
    file: File,
    config: PathBuf,
    process: Option<Process>,
    address: String,
}

fn config(file: &File, more: &str) -> PathBuf {
    let jwt = format!("[jwt]\naudience = 'chat'\nalgorithm = 'HS256'\nsecret = '{SECRET}'\n");
    file.beside("livelite.toml", format!("{jwt}{CONFIG}{more}"))
}

impl Server {
    fn new() -> Self {
        Self::on(File::with(SCHEMA), "")
    }

    fn on(file: File, more: &str) -> Self {
        let mut server =
            Self { config: config(&file, more), file, process: None, address: "127.0.0.1:0".into() };
        server.start();
        server
    }

    fn start(&mut self) {
        let flags = ["--allow-writes", "--watch", "--config", self.config.to_str().unwrap()];
        let (process, address) = serve_at(&self.file.path, &self.address, &flags);
        (self.process, self.address) = (Some(process), address);
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn device(&self, name: &str, user: &str) -> Device {
        Device::start(&self.file.path.with_file_name(name), &self.url(), &signed(json!({ "sub": user })))
    }

    /// A device that has the user's issues.
    fn follower(&self, name: &str, user: &str) -> Device {
        let mut device = self.device(name, user);
        assert_eq!(device.ask(json!({ "type": "follow", "name": "mine" }))["type"], "following");
        device
    }

    fn votes(&self) -> i64 {
        self.file.connect().query_row("SELECT sum(votes) FROM issues", [], |row| row.get(0)).unwrap()
    }
}

struct Device {
    process: Process,
    asked: u32,
}

fn device_command(path: &Path, url: &str, token: &str) -> std::process::Command {
    let mut command = livelite("serve", path);
    command.args(["--stdio", "--sync", url]).env("LIVELITE_SYNC_TOKEN", token);
    command
}

impl Device {
    fn start(path: &Path, url: &str, token: &str) -> Self {
        Self { process: Process::start(&mut device_command(path, url, token)), asked: 0 }
    }

    /// The first message with the request's id, which is its number unless it has one.
    fn ask(&mut self, mut request: Json) -> Json {
        self.asked += 1;
        let id =
            request.as_object_mut().unwrap().entry("id").or_insert(self.asked.to_string().into()).clone();
        self.process.send(request.to_string());
        std::iter::repeat_with(|| self.process.json()).find(|answer| answer["id"] == id).unwrap()
    }

    fn write(&mut self, name: &str, params: Json) -> Json {
        let done = self.ask(json!({ "type": "execute", "name": name, "params": params }));
        assert_eq!(done["type"], "done", "{done}");
        done["write"].clone()
    }

    fn rows(&mut self, sql: &str) -> Json {
        let answer = self.ask(json!({ "type": "query", "sql": sql }));
        answer.get("rows").unwrap_or_else(|| panic!("{answer}")).clone()
    }

    fn sync(&mut self) -> Json {
        self.ask(json!({ "type": "sync", "server": true }))
    }

    fn synced(&mut self, sql: &str) -> Json {
        let answer = self.sync();
        assert_eq!(answer["type"], "synced", "{answer}");
        self.rows(sql)
    }

    fn pending(&mut self) -> Json {
        self.ask(json!({ "type": "pending" }))
    }
}

#[test]
fn offline_writes_survive_kills_and_run_once_in_order() {
    let mut server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    server.process = None;
    ada.write("add", json!({ "id": "c", "team": 1 }));
    let refused = ada.write("add", json!({ "id": "d", "team": 2 }));
    ada.write("vote", json!({ "id": "c" }));
    ada.write("shout", json!({}));
    drop(ada);

    let mut ada = server.follower("ada.db", "ada");
    assert_eq!(ada.rows(ISSUES), json!([["a", "first", 0], ["c", "c", 1], ["d", "d", 0]]));
    assert_eq!(ada.pending()["writes"][2], json!({ "id": 3, "name": "vote", "params": { "id": "c" } }));
    server.file.outside(
        "UPDATE issues SET secret = '', votes = 5 WHERE id = 'a'; DELETE FROM issues WHERE id = 'b'",
    );
    server.file.outside("CREATE TRIGGER fill AFTER INSERT ON issues BEGIN UPDATE issues SET secret = 'xy' WHERE id = new.id; END");
    server.start();
    assert_eq!(ada.synced(ISSUES), json!([["a", "FIRST0", 5], ["c", "C2", 1]]));
    assert_eq!(ada.ask(json!({ "type": "outcome", "write": 1 }))["type"], "done");
    assert_eq!(ada.ask(json!({ "type": "outcome", "write": refused }))["code"], "refused");
    drop(ada);

    let mut ada = server.follower("ada.db", "ada");
    let pending = ada.pending();
    assert_eq!((&pending["writes"], &pending["refused"][0]["params"]["id"]), (&json!([]), &json!("d")));
    assert_eq!(ada.ask(json!({ "type": "dismiss", "write": refused }))["changes"], 1);
    assert_eq!(ada.pending()["refused"], json!([]));
}

#[test]
fn a_server_that_is_killed_amid_writes_runs_each_once() {
    let mut server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    for round in 1..=4 {
        (0..50).for_each(|_| _ = ada.write("vote", json!({ "id": "a" })));
        server.process = None;
        assert_eq!(ada.rows("SELECT votes FROM issues"), json!([[50 * round]]));
        server.start();
    }
    assert_eq!((ada.synced("SELECT votes FROM issues"), server.votes()), (json!([[200]]), 200));
}

#[test]
fn rows_follow_permissions_and_shapes_and_hidden_columns_never_arrive() {
    let server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    ada.ask(json!({ "type": "follow", "id": "one", "name": "one", "params": { "id": "b" } }));
    assert_eq!(
        ada.rows("SELECT * FROM issues ORDER BY id"),
        json!([["a", 1, "first", 0], ["b", null, "second", null]])
    );
    server.file.outside("UPDATE members SET team = 2 WHERE user = 'ada'");
    assert_eq!(ada.synced("SELECT * FROM issues"), json!([["b", 2, "second", 0]]));
    assert_eq!(ada.ask(json!({ "type": "unfollow", "id": "one" }))["type"], "unfollowed");
    server.file.outside("DELETE FROM members");
    assert_eq!(ada.synced(ISSUES), json!([]));
    assert_eq!(ada.ask(json!({ "type": "follow", "name": "none" }))["code"], "not_found");

    for name in ["ada.db", "ada.db-wal"] {
        let bytes = std::fs::read(server.file.path.with_file_name(name)).unwrap();
        assert!(!bytes.windows(6).any(|some| some == b"hush-h" || some == b"secret"));
    }
}

#[test]
fn sql_may_write_to_the_devices_own_tables_and_to_no_others() {
    let server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    ada.write("vote", json!({ "id": "a" }));
    let mut run = |sql| ada.ask(json!({ "type": "execute", "sql": sql }));
    assert_eq!(run("CREATE TABLE drafts (text); INSERT INTO drafts VALUES ('mine')")["changes"], 1);
    for sql in [
        "DELETE FROM issues",
        "UPDATE issues SET title = ''",
        "INSERT INTO issues (id, team, title) VALUES ('x', 1, '')",
        "DROP TABLE issues",
        "ALTER TABLE issues ADD COLUMN more",
        "DELETE FROM _livelite_pending",
        "ALTER TABLE _livelite_pending RENAME TO other",
        "DROP TRIGGER _livelite_sync_update_issues",
    ] {
        assert_eq!(run(sql)["code"], "forbidden", "{sql}");
    }
    assert_eq!(ada.synced("SELECT text, votes FROM drafts, issues"), json!([["mine", 1]]));
}

#[test]
fn a_file_refuses_another_user_another_server_and_a_second_process() {
    let (server, other) = (Server::new(), Server::new());
    let (path, bob) = (server.file.path.with_file_name("ada.db"), signed(json!({ "sub": "bob" })));
    let mut ada = server.follower("ada.db", "ada");
    assert_eq!(ada.ask(json!({ "type": "login", "token": bob }))["code"], "forbidden");
    let (status, said) = finish(&mut device_command(&path, &server.url(), &signed(json!({ "sub": "ada" }))));
    assert!(status == 1 && said.contains("another process syncs"), "{said}");
    drop(ada);

    let (status, said) = finish(&mut device_command(&path, &server.url(), &bob));
    assert!(status == 1 && said.contains("another user"), "{said}");
    let mut astray = Device::start(&path, &other.url(), &signed(json!({ "sub": "ada" })));
    astray.write("vote", json!({ "id": "a" }));
    assert_eq!(astray.sync()["message"], "the device's file belongs to another server");
    drop(astray);
    assert_eq!(server.follower("ada.db", "ada").synced("SELECT votes FROM issues"), json!([[1]]));
    assert_eq!(other.votes(), 0);
}

#[test]
fn a_migration_and_a_new_config_reach_the_device_and_keep_its_pending_writes() {
    let mut server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    server.file.outside("ALTER TABLE issues ADD COLUMN label TEXT DEFAULT 'new'");
    let wider = std::fs::read_to_string(&server.config)
        .unwrap()
        .replace("title, votes FROM", "title, votes, label FROM");
    std::fs::write(&server.config, &wider).unwrap();
    let label = json!({ "type": "query", "sql": "SELECT label FROM issues" });
    eventually("the column arrives", || ada.ask(label.clone())["rows"] == json!([["new"]]));

    server.process = None;
    ada.write("vote", json!({ "id": "a" }));
    server.file.outside("ALTER TABLE issues RENAME COLUMN votes TO likes");
    std::fs::write(&server.config, wider.replace("votes", "likes")).unwrap();
    server.start();
    assert_eq!(ada.synced("SELECT * FROM issues"), json!([["a", 1, "first", 1, "new"]]));
}

#[test]
fn the_writes_of_a_forgotten_device_or_of_a_copy_are_not_run_blindly() {
    let mut server = Server::on(File::with(SCHEMA), "[sync]\nforget_devices = '1d'");
    let mut ada = server.follower("ada.db", "ada");
    server.process = None;
    ada.write("vote", json!({ "id": "a" }));
    drop(ada);
    server.file.outside("UPDATE _livelite_sync_devices SET seen = seen - 2 * 86400");
    server.start();
    // A new device has the server look for old ones.
    server.follower("bob.db", "bob");
    let mut ada = server.follower("ada.db", "ada");
    assert_eq!(ada.synced("SELECT votes FROM issues"), json!([[0]]));
    assert_eq!(ada.pending()["refused"][0]["code"], "outcome_unknown");

    let copy = server.file.path.with_file_name("copy.db");
    let original = rusqlite::Connection::open(server.file.path.with_file_name("ada.db")).unwrap();
    original.execute("VACUUM INTO ?", [copy.to_str().unwrap()]).unwrap();
    ada.write("vote", json!({ "id": "a" }));
    ada.synced(ISSUES);
    let mut copy = server.follower("copy.db", "ada");
    copy.synced(ISSUES);
    copy.write("vote", json!({ "id": "a" }));
    assert_eq!((copy.synced("SELECT votes FROM issues"), server.votes()), (json!([[2]]), 2));
}

#[test]
fn devices_go_on_after_a_migration_tool_has_dropped_the_servers_tables() {
    let server = Server::new();
    let mut ada = server.follower("ada.db", "ada");
    let drop_all = ["server", "devices", "refusals"].map(|name| format!("DROP TABLE _livelite_sync_{name};"));
    server.file.outside(&format!("BEGIN; {} UPDATE issues SET votes = 7; COMMIT", drop_all.concat()));
    assert_eq!(ada.synced("SELECT votes FROM issues"), json!([[7]]));
    ada.write("vote", json!({ "id": "a" }));
    assert_eq!((ada.synced("SELECT votes FROM issues"), server.votes()), (json!([[8]]), 15));
}

#[test]
fn a_tenants_device_follows_it_to_another_server() {
    let file = File::with(SCHEMA);
    let (config, pattern) =
        (config(&file, "[tenants]\nclaim = 'org'"), file.path.with_file_name("t-{tenant}.db"));
    for tenant in ["t-acme.db", "t-other.db"] {
        file.connect()
            .execute("VACUUM INTO ?", [file.path.with_file_name(tenant).to_str().unwrap()])
            .unwrap();
    }
    let flags = ["--allow-writes", "--config", config.to_str().unwrap()];
    let token = signed(json!({ "sub": "ada", "org": "acme" }));
    let open = |address: &str, name: &str, tenant: &str| {
        Device::start(&file.path.with_file_name(name), &format!("http://{address}/t/{tenant}"), &token)
    };
    let (mut first, address) = serve(&pattern, &flags);
    assert_eq!(open(&address, "spy.db", "other").sync()["code"], "forbidden");
    let mut ada = open(&address, "ada.db", "acme");
    ada.ask(json!({ "type": "follow", "name": "mine" }));
    first.terminate();
    ada.write("vote", json!({ "id": "a" }));
    drop(ada);
    let (_second, address) = serve(&pattern, &flags);
    let mut ada = open(&address, "ada.db", "acme");
    assert_eq!(ada.synced("SELECT votes FROM issues"), json!([[1]]));
    assert_eq!(ada.pending()["writes"], json!([]));
}

#[test]
fn past_its_limits_a_device_refuses_clearly() {
    let folder = tempfile::tempdir().unwrap();
    let quick = livelite::Database::builder().pragma("synchronous", "off");
    let device =
        Library::builder("http://127.0.0.1:1").database(quick).open(folder.path().join("ada.db")).unwrap();
    let follow = |id: i32| device.follow("one", Params::named([("id", id)]));
    let mut followed: Vec<_> = (0..256).map(|id| follow(id).unwrap()).collect();
    assert_eq!(follow(256).unwrap_err().message(), "a device may follow 256 shapes");
    followed.pop();
    follow(256).unwrap();
    (0..10_000).for_each(|_| _ = device.execute("shout", ()).unwrap());
    assert_eq!(device.execute("shout", ()).unwrap_err().code(), ErrorCode::GlobalLimit);
}

#[test]
fn a_large_shape_comes_in_parts_with_progress_and_one_too_large_is_refused() {
    let mut server = Server::new();
    server.file.outside(
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
         INSERT INTO issues (id, team, title) SELECT i, 1, printf('%100d', i) FROM n",
    );
    let mut ada = server.device("ada.db", "ada");
    ada.ask(json!({ "type": "status" }));
    ada.process.send(r#"{"type":"follow","id":"f","name":"mine"}"#);
    let before = std::iter::repeat_with(|| ada.process.json()).take_while(|message| message["id"] != "f");
    let progress: Vec<_> = before.filter(|status| status["progress"].is_object()).collect();
    assert!(!progress.is_empty() && progress.iter().all(|status| status["progress"]["total"] == 20_001));
    assert_eq!(ada.rows("SELECT count(*) FROM issues"), json!([[20_001]]));

    let flags = ["--allow-writes", "--max-result-rows", "100", "--config", server.config.to_str().unwrap()];
    let _small;
    (_small, server.address) = serve(&server.file.path, &flags);
    let refusal = server.device("bob.db", "bob").ask(json!({ "type": "follow", "name": "mine" }));
    assert_eq!(refusal["code"], "result_too_large", "{refusal}");
}

#[test]
fn check_refuses_what_a_device_cannot_repeat_and_types_cover_the_device() {
    let file = File::with(&format!(
        "{SCHEMA}; CREATE TABLE notes (id INTEGER PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP)"
    ));
    let run = |command, more: &str| {
        let more = format!("[shapes.notes]\nsql = 'SELECT * FROM notes'\n{more}");
        finish(livelite(command, &file.path).arg("--config").arg(config(&file, &more)))
    };
    let (shape, write) = (
        |sql| format!("[shapes.bad]\nsql = \"{sql}\""),
        |sql| format!("[writes.bad]\nlocal = true\nsql = \"{sql}\""),
    );
    for (more, reason) in [
        (shape("SELECT title FROM issues"), "the key of issues"),
        (shape("SELECT id, upper(title) FROM issues"), "plain columns"),
        (write("INSERT INTO notes (at) VALUES (1)"), "automatic id"),
        (write("INSERT INTO notes (id) VALUES (:id)"), "cannot call"),
        (write("UPDATE issues SET votes = random()"), "random"),
        (write("UPDATE issues SET title = datetime('now')"), "cannot call"),
        (write("UPDATE issues SET secret = ''"), "only what the shapes show"),
    ] {
        let (status, said) = run("check", &more);
        assert!(status == 1 && said.contains("bad") && said.contains(reason), "{more}: {said}");
    }
    assert_eq!(run("check", &write("INSERT INTO notes VALUES (:id, date(:at))")).0, 0);
    let (_, types) = run("types", "");
    assert!(
        types.contains("interface Shapes") && types.contains("interface Tables") && !types.contains("secret"),
        "{types}"
    );
}

/// The samples were made with this file's schema and config. The device had had one write taken and one refused, and has made
/// three more, of which the server has taken one and refused one without the device having heard.
#[test]
fn the_files_of_the_first_format_go_on_where_they_were() {
    let file = File::with("");
    std::fs::copy("tests/formats/sync-server-1.db", &file.path).unwrap();
    std::fs::copy("tests/formats/sync-device-1.db", file.path.with_file_name("ada.db")).unwrap();
    let mut server = Server::on(file, "[sync]\nforget_devices = '100y'");
    server.process = None;
    let mut ada = server.follower("ada.db", "ada");
    assert_eq!(ada.rows(ISSUES), json!([["a", "first", 3], ["y", "y", 0]]));
    server.start();
    assert_eq!((ada.synced(ISSUES), server.votes()), (json!([["a", "first", 3]]), 3));
    let refused = ada.pending()["refused"].as_array().unwrap().clone();
    assert_eq!(Json::from_iter(refused.iter().map(|write| write["params"]["id"].clone())), json!(["x", "y"]));
}
