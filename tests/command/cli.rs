//! `watch`, `explain`, `track`, `changes` and `status`.

use crate::process::*;
use crate::support::*;

#[test]
fn watch_follows_another_writer_and_keeps_control_characters_out() {
    let file = File::with(CHAT);
    let watch = |flags: &[&str]| {
        Process::start(livelite("watch", &file.path).args([ROOM, "--param", "2"]).args(flags))
    };
    let (plain, json) = (watch(&[]), watch(&["--json"]));
    assert_eq!([plain.line(), plain.line()], ["#\tid\tbody", "+\t3\tc"]);
    assert_eq!(json.json()["rows"][0][1], "c");
    file.outside("UPDATE messages SET body = char(27) || '[2J' || char(155)");
    assert_eq!(plain.line(), "~\t3\t\\u{1b}[2J\\u{9b}");
    assert!(json.line().contains(r#""set":[[1,"\u001b[2J\u009b"]]"#));
}

#[test]
fn reading_commands_change_no_file_and_create_none() {
    let file = File::with(&format!("PRAGMA journal_mode = DELETE; {CHAT}"));
    let (before, missing) = (std::fs::read(&file.path).unwrap(), file.folder.path().join("typo.db"));
    let (status, plan) = finish(livelite("explain", &file.path).arg(ROOM));
    assert!(status == 0 && plan.contains("strategy:  rows") && plan.contains("key:       id"), "{plan}");
    let watch = Process::start(livelite("watch", &file.path).arg("SELECT 1"));
    assert!(watch.log.recv_timeout(PATIENCE).unwrap().contains("not in WAL mode") && watch.line() == "#\t1");
    assert_eq!(finish(livelite("watch", &file.path).arg("SELECT * FROM usrs")).0, 1);
    assert_eq!(finish(&mut livelite("watch", &file.path)).0, 2);
    for (command, rest) in [
        ("watch", &["SELECT 1"][..]),
        ("explain", &["SELECT 1"]),
        ("serve", &["--stdio"]),
        ("track", &[]),
        ("untrack", &[]),
        ("changes", &[]),
    ] {
        let (status, said) = finish(livelite(command, &missing).args(rest));
        assert!(status == 1 && said.contains("typo.db: there is no such file"), "{said}");
    }
    assert_eq!(
        (std::fs::read(&file.path).unwrap(), file.folder.path().read_dir().unwrap().count()),
        (before, 1)
    );
}

#[test]
fn changes_shows_commits_of_other_processes_and_nothing_of_one_that_is_killed() {
    let file = File::with(CHAT);
    let (status, said) = finish(livelite("track", &file.path).args(["users", "--exclude", "users.name"]));
    assert!(status == 0 && said.contains("--log-age") && said.contains("DROP COLUMN"), "{said}");
    assert!(finish(livelite("track", &file.path).arg("--status")).1.contains("messages  untracked"));
    let changes = Process::start(livelite("changes", &file.path).args(["--json", "--after", "0"]));

    let mut doomed = Process::start(livelite("serve", &file.path).arg("--stdio"));
    doomed.send(
        serde_json::json!({ "type": "execute", "id": "1", "sql": "INSERT INTO users VALUES (3, 'cy')" })
            .to_string(),
    );
    assert_eq!(
        (doomed.json()["type"].clone(), changes.json()["after"].to_string()),
        ("done".into(), r#"{"id":3}"#.into())
    );
    doomed.send(
        serde_json::json!({ "type": "execute", "id": "2", "sql": format!("DELETE FROM users; {ENDLESS}") })
            .to_string(),
    );
    eventually("it is in mid-transaction", || {
        file.connect().execute_batch("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").is_err()
    });
    drop(doomed);
    file.outside("DELETE FROM users WHERE id = 2");
    assert_eq!(changes.json()["before"]["id"], 2);
    assert_eq!(finish(&mut livelite("untrack", &file.path)).0, 0);
}

#[test]
fn watch_and_status_take_a_url() {
    let file = File::with(CHAT);
    let (_server, address) = serve(&file.path, &[]);
    let url = format!("http://{address}");
    let watch = Process::start(livelite("watch", url.as_ref()).args([
        "SELECT :n + count(*) FROM users",
        "--param",
        ":n=10",
    ]));
    assert_eq!([watch.line(), watch.line()][1], "+\t12");
    let (status, table) = finish(&mut livelite("status", url.as_ref()));
    assert!(status == 0 && table.contains("live    groups") && table.contains("count(*)"), "{table}");
}
