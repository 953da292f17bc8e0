//! Rebuilding a table loses no other table's rows.

use serde_json::{Value as Json, json};

use crate::process::*;
use crate::support::*;

const SHOP: &str = "
    PRAGMA foreign_keys = OFF;
    CREATE TABLE orders (id INTEGER PRIMARY KEY, total);
    CREATE TABLE lines (id INTEGER PRIMARY KEY, of REFERENCES orders ON DELETE CASCADE);
    CREATE TABLE notes (about REFERENCES lines);
    CREATE TABLE tags (id INTEGER PRIMARY KEY, parent REFERENCES tags);
    INSERT INTO orders VALUES (1, 5); INSERT INTO lines VALUES (1, 1); INSERT INTO tags VALUES (1, 99);";
const REBUILD: &str =
    "CREATE TABLE new (id INTEGER PRIMARY KEY, total NOT NULL); INSERT INTO new SELECT * FROM orders;
                       DROP TABLE orders; ALTER TABLE new RENAME TO orders;";

#[test]
fn a_rebuild_is_refused_by_execute_and_done_by_migrate() {
    let file = File::with(SHOP);
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let post = |route: &str, sql: &str| -> Json {
        body(&http(&address, &format!("POST /v1/{route}"), &json!({ "sql": sql }).to_string()))
    };
    let state = || {
        let sql = "SELECT (SELECT count(*) FROM lines), `notnull`, user_version \
                   FROM pragma_table_info('orders'), pragma_user_version WHERE name = 'total'";
        post("query", sql)["rows"][0].clone()
    };
    let refusal = post("execute", REBUILD);
    assert!(refusal["code"] == "forbidden" && refusal["message"].as_str().unwrap().contains("migrate"));
    let failures = [
        (format!("{REBUILD} DELETE FROM orders"), "sql"),
        (format!("BEGIN; {REBUILD} COMMIT; SELECT missing"), "sql"),
        (format!("{REBUILD} ROLLBACK"), "forbidden"),
        (format!("{REBUILD} ATTACH 'other.db' AS other"), "forbidden"),
        (format!("{REBUILD} PRAGMA writable_schema = ON"), "forbidden"),
    ];
    for (script, code) in failures {
        assert_eq!(
            (&post("migrate", &script)["code"], state()),
            (&json!(code), json!([1, 0, 0])),
            "{script}"
        );
    }
    let script = format!(
        "PRAGMA foreign_keys = OFF; BEGIN; {REBUILD} PRAGMA user_version = 2; COMMIT; PRAGMA foreign_keys = ON"
    );
    assert_eq!((&post("migrate", &script)["type"], state()), (&json!("done"), json!([1, 1, 2])));
    post("execute", "DELETE FROM orders");
    assert_eq!(state()[0], 0, "foreign keys are on again");
    assert_eq!(post("execute", "DROP TABLE orders")["type"], "done", "nothing is left to cascade to");
}

#[tokio::test]
async fn the_client_migrates_under_a_subscription() {
    let file = File::with(SHOP);
    let (_server, address) = serve(&file.path, &["--allow-writes"]);
    let client = livelite::remote::Client::connect(&address).await.unwrap();
    let mut totals = client.subscribe("SELECT total FROM lines JOIN orders ON orders.id = of", ()).unwrap();
    client.migrate(&format!("{REBUILD} UPDATE orders SET total = 6")).await.unwrap();
    until(&mut totals, &mut livelite::Replica::new(), "6").await;
}
