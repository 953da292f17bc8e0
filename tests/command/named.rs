//! Typed parameters, and writes that refuse.

use serde_json::json;

use crate::process::*;
use crate::support::*;
use crate::tokens::*;

#[test]
fn each_type_takes_its_own_values_and_no_others() {
    let cases = [
        (
            "'integer'",
            vec![(json!(7), "7"), (json!({ "$int": "9007199254740993" }), "9007199254740993")],
            vec![json!(1.5), json!("7"), json!(null), json!([1])],
        ),
        (
            "'real'",
            vec![(json!(7), "7.0"), (json!(0.5), "0.5")],
            vec![json!("banana"), json!({ "$real": "inf" })],
        ),
        (
            "'text?'",
            vec![(json!("a"), "'a'"), (json!(null), "NULL")],
            vec![json!(1), json!({ "$blob": "AA==" })],
        ),
        ("'blob'", vec![(json!({ "$blob": "AA==" }), "X'00'")], vec![json!("AA==")]),
        ("'boolean'", vec![(json!(true), "1"), (json!(0), "0")], vec![json!(2), json!("true")]),
        ("'json'", vec![(json!({ "a": [1] }), r#"'{"a":[1]}'"#), (json!("[1]"), "'[1]'")], vec![json!("{")]),
        (
            "'integer[]'",
            vec![(json!([1, 2]), "'[1,2]'"), (json!("[3]"), "'[3]'"), (json!([]), "'[]'")],
            vec![json!(1), json!([1, "2"]), json!([null])],
        ),
        (
            "'text[]?'",
            vec![(json!(["a\""]), r#"'["a\""]'"#), (json!(null), "NULL")],
            vec![json!("a"), json!([1])],
        ),
        (
            "{ type = 'integer', default = 50, min = 1, max = 200 }",
            vec![(json!(null), "50"), (json!(200), "200")],
            vec![json!(-1), json!(201)],
        ),
        ("{ type = 'text', max = 2 }", vec![(json!("éé"), "'éé'")], vec![json!("abc")]),
    ];
    let query = |(at, (kind, ..)): (usize, &(&str, _, _))| {
        format!("[queries.q{at}]\nsql = 'SELECT quote(:x)'\nparams = {{ x = {kind} }}\n")
    };
    let served =
        Served::with(CHAT, &(jwt_section() + &cases.iter().enumerate().map(query).collect::<String>()));
    let ask = |at: usize, params| {
        served.post("query", &user("1"), json!({ "name": format!("q{at}"), "params": params })).1
    };
    for (at, (kind, good, bad)) in cases.into_iter().enumerate() {
        for (value, bound) in good {
            assert_eq!(ask(at, json!({ "x": value }))["rows"], json!([[bound]]), "{kind}");
        }
        for params in
            bad.iter().flat_map(|value| [json!({ "x": value }), json!({ ":x": value }), json!([value])])
        {
            assert_eq!(ask(at, params.clone())["code"], "params", "{kind} {params}");
        }
    }
    assert_eq!(ask(8, json!(null))["rows"], json!([["50"]]));
    assert_eq!(ask(8, json!({ "x": 0 }))["message"], "parameter x must be at least 1");
    assert_eq!(ask(8, json!({ "y": 1 }))["code"], "params");

    let mut socket = served.socket(&user("1"));
    assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "a", "name": "q8" }))["rows"], json!([["50"]]));
    assert_eq!(socket.ask(json!({ "type": "rebind", "id": "a", "params": { "x": -1 } }))["code"], "params");
}

#[test]
fn whatever_a_user_types_can_be_searched_for() {
    let served = Served::with(
        "CREATE VIRTUAL TABLE notes USING fts5 (body); INSERT INTO notes VALUES ('foo-bar baz'), ('say \"hi\" OR not')",
        "[queries.find]\nsql = 'SELECT rowid FROM notes(:q)'\nparams = { q = 'search' }",
    );
    for (typed, found) in [
        ("foo-bar", json!([[1]])),
        (" BAZ  fo", json!([[1]])),
        ("\"hi OR", json!([[2]])),
        ("baz - ", json!([[1]])),
        ("body:foo", json!([])),
        ("NEAR(* ^ '\0", json!([])),
        ("", json!([])),
    ] {
        let (_, answer) = served.post("query", "", json!({ "name": "find", "params": { "q": typed } }));
        assert_eq!(answer["rows"], found, "{typed}: {answer}");
    }
}

#[test]
fn a_write_runs_only_if_all_that_it_requires_holds() {
    let config = r#"
        [writes.edit]
        sql = "UPDATE messages SET body = :body WHERE id = :id RETURNING body; DELETE FROM users WHERE id = 2"
        require = [
            { sql = "SELECT author = :jwt_sub FROM messages WHERE id = :id", message = "not your message" },
            { sql = "SELECT :reason <> '' FROM messages" },
        ]"#;
    let served = Served::with(CHAT, &(jwt_section() + config));
    let edit = |who, params| served.post("execute", &user(who), json!({ "name": "edit", "params": params }));
    for (who, id, reason, message) in [
        ("2", 1, json!("typo"), "not your message"),
        ("1", 99, json!("typo"), "not your message"),
        ("1", 1, json!(""), "the write is refused"),
        ("1", 1, json!(null), "the write is refused"),
    ] {
        let (status, answer) = edit(who, json!({ "id": id, "body": "x", "reason": reason }));
        assert_eq!((status, &answer["code"], &answer["message"]), (403, &json!("refused"), &json!(message)));
    }
    assert_eq!(edit("1", json!({ "id": 1, "body": "x", "reason": "typo", "bdy": 1 })).1["code"], "params");
    assert_eq!(
        text(&served.file.open().query("SELECT min(body), count(*) FROM messages, users", ()).unwrap()),
        "a,6"
    );
    let (_, done) = edit("1", json!({ "id": 1, "body": "x", "reason": "typo" }));
    assert_eq!((&done["changes"], &done["rows"]), (&json!(2), &json!([["x"]])));
}

#[test]
fn check_reports_each_mistake_with_its_line_and_each_querys_plan() {
    let file = File::with(CHAT);
    let check = |config: &str| {
        finish(livelite("check", &file.path).arg("--config").arg(file.beside("c.toml", config)))
    };
    for (config, said) in [
        ("[queries.a]\nsql = 'SELECT :n'\nparams = { n = 'int' }", "line 3: there is no type int"),
        (
            "[queries.a]\nsql = 'SELECT :n'\nparams = { m = 'text' }",
            "line 1: a: parameter m has a type, but is not in the SQL",
        ),
        (
            "[queries.a]\nsql = 'SELECT :n'\nparams.n = { type = 'real', default = 0, min = 1 }",
            "the default must be at least 1",
        ),
        ("[queries.a]\nsql = 'SELECT :n, ?'\nparams = { n = 'text' }", "every parameter needs a name"),
        ("[queries.a]\nsql = 'SELECT 1'\nrequire = [{ sql = 'SELECT 1' }]", "require is for writes"),
        ("[writes.a]\nsql = 'DELETE FROM users'\nrequire = [{ sql = 'DELETE FROM users' }]", "line 1: a: "),
        ("[writes.a]\nsql = 'DELETE FROM users'\nrequires = []", "line 3: unknown field `requires`"),
        ("[jwt]\njwks_url = 'http://login.example/keys'", "must start with https://"),
        ("[jwt]\njwks_file = 'keys.json'\naudience = 'chat'", "needs issuer"),
        ("[jwt]\njwks_file = 'keys.json'\nissuer = 'us'", "audience or require"),
        ("\n[grants]\nsecret = 'short'", "line 2: an HS256 secret needs at least 32 bytes"),
    ] {
        let (status, output) = check(config);
        assert!(status == 1 && output.contains(said), "{output}");
    }
    let (status, output) =
        check(&format!("[queries]\nroom = '{ROOM}'\n[writes]\nclear = 'DELETE FROM users'"));
    assert!(
        status == 0
            && output.contains("query room\nstrategy:  rows")
            && output.contains("1 query and 1 write"),
        "{output}"
    );
}

#[test]
fn a_named_query_that_fails_is_logged_once_and_without_values() {
    let file = File::with(CHAT);
    let queries = "[queries]\npath = \"SELECT json_extract('{}', :path)\"\nnames = 'SELECT name FROM users'";
    let config = file.beside("livelite.toml", queries);
    let (mut server, address) = serve(&file.path, &["--config", config.to_str().unwrap()]);
    let mut socket = crate::socket::Socket::open(&address, "/v1/ws").unwrap();
    for kind in ["subscribe", "query", "subscribe"] {
        let request = json!({ "type": kind, "id": "p", "name": "path", "params": { "path": "private" } });
        assert_eq!(socket.ask(request)["code"], "sql");
    }
    assert_eq!(
        socket.ask(json!({ "type": "query", "id": "q", "name": "names", "params": [1] }))["code"],
        "params"
    );
    assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "n", "name": "names" }))["type"], "snapshot");
    file.outside("ALTER TABLE users RENAME name TO title");
    assert_eq!(socket.next()["final"], false);
    drop(socket);
    server.terminate();
    let log: Vec<String> = server.log.iter().collect();
    let failures: Vec<&String> =
        log.iter().filter(|line| line.contains("a named query has failed")).collect();
    assert!(
        matches!(failures[..], [path, names] if path.contains("path") && names.contains("no such column: name")),
        "{log:?}"
    );
    assert!(!log.concat().contains("private"));
}
