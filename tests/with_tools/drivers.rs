//! Stock PostgreSQL drivers, with their default settings.

use std::process::Command;

use crate::process::*;
use crate::support::*;

const ALL: &str = "SELECT * FROM items ORDER BY place";
const CHANGE: &str = "BEGIN; UPDATE items SET place = 9 WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, 0, x''); COMMIT";

fn start() -> (File, Process, String, String) {
    let file = File::with(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, place INTEGER, data BLOB);
         INSERT INTO items VALUES (1, 1, x'00ff'), (2, 2, NULL), (9007199254740993, 3, NULL)",
    );
    let token = file.beside("token", "sesame");
    let (server, http) = serve(
        &file.path,
        &["--allow-writes", "--postgres", "127.0.0.1:0", "--token-file", token.to_str().unwrap()],
    );
    let url = format!("postgres://any:sesame@{}/any", server.address("postgres"));
    (file, server, url, http)
}

#[test]
fn psql() {
    let (_file, _server, url, _) = start();
    let psql = |commands: &[&str]| {
        finish(
            Command::new("psql")
                .args(["-XqAt", &url])
                .args(commands.iter().flat_map(|command| ["-c", command])),
        )
        .1
    };
    let stream = psql(&[&format!("DECLARE c CURSOR FOR SUBSCRIBE ({ALL})"), CHANGE, "FETCH ALL c"]);
    let mut rows = Vec::new();
    for line in stream.lines() {
        let [_, op, at, to, row] = line.splitn(5, '|').collect::<Vec<_>>()[..] else { panic!("{stream}") };
        if ["delete", "update", "move"].contains(&op) {
            rows.remove(at.parse().unwrap());
        }
        if ["insert", "update", "move"].contains(&op) {
            rows.insert(to.parse().or(at.parse()).unwrap(), row);
        }
    }
    assert_eq!(rows, ["3|0|\\x", "9007199254740993|3|", "1|9|\\x00ff"]);
    assert_eq!(rows, psql(&[ALL]).lines().collect::<Vec<_>>());
}

#[test]
fn psycopg() {
    let (file, _server, url, address) = start();
    let subscriber =
        Process::start(Command::new("python3").args(["examples/postgres/subscribe.py", &url, ALL]));
    subscriber.line();
    file.outside(CHANGE);
    let fresh = "import sys, psycopg
with psycopg.connect(sys.argv[1]) as connection, connection.cursor('named', binary=True) as cursor:
    print([list(row) for row in cursor.execute('SELECT * FROM items WHERE id > %s ORDER BY place', [0])])";
    let (held, fresh) = (subscriber.line(), finish(Command::new("python3").args(["-c", fresh, &url])).1);
    assert_eq!(
        [held.as_str(), fresh.trim()],
        [r"[[3, 0, b''], [9007199254740993, 3, None], [1, 9, b'\x00\xff']]"; 2]
    );
    drop(subscriber);
    eventually("a lost connection is freed", || {
        http(&address, "GET /metrics\nAuthorization: Bearer sesame", "")
            .1
            .contains("\nlivelite_subscriptions 0\n")
    });
}

/// Runs a program from `drivers/`, which asserts for itself.
fn passes(command: &[&str], program: &str) {
    let (file, _server, url, _) = start();
    file.outside("CREATE TABLE sales (id INTEGER PRIMARY KEY, shop TEXT, amount REAL, note)");
    let program = format!("tests/with_tools/drivers/{program}");
    let (status, output) = finish(Command::new(command[0]).args(&command[1..]).args([program, url]));
    assert!(status == 0, "{output}");
}

#[test]
fn psycopg_with_dates_batches_and_blocks() {
    passes(&["python3"], "with_psycopg.py");
}

#[test]
fn psycopg2() {
    passes(&["python3"], "with_psycopg2.py");
}

#[test]
fn asyncpg() {
    passes(&["python3"], "with_asyncpg.py");
}

#[test]
fn node_postgres() {
    passes(&["node"], "node_postgres.mjs");
}

#[test]
fn postgres_js() {
    passes(&["node"], "postgres_js.mjs");
}

#[test]
fn pgjdbc() {
    passes(&["java", "-cp", "/usr/share/java/postgresql.jar"], "WithJdbc.java");
}
