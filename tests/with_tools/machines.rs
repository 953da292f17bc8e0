//! Two servers of many files behind Caddy, with Litestream, as `examples/tenants` has them.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use livelite::remote::Client;
use livelite::rusqlite::Connection;
use livelite::{Database, Replica};

use crate::process::*;
use crate::support::*;

const ALL: &str = "SELECT n FROM log ORDER BY id";

fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_moves_under_writes_and_loses_none() {
    let file = File::with("");
    let (root, example) = (file.folder.path(), std::fs::canonicalize("examples/tenants").unwrap());
    let backup = |machine: &str| format!("file://{}/backup-{machine}", root.display());
    let machines = [("one", "acme"), ("two", "bolt")].map(|(machine, tenant)| {
        let folder = root.join(machine);
        std::fs::create_dir(&folder).unwrap();
        let schema = "PRAGMA journal_mode = WAL; CREATE TABLE log (id INTEGER PRIMARY KEY, n)";
        Connection::open(folder.join(format!("{tenant}.db"))).unwrap().execute_batch(schema).unwrap();
        let mut serve = livelite("serve", &folder.join("{tenant}.db"));
        serve.args(["--listen", "127.0.0.1:0", "--allow-writes"]);
        let server = Process::start(serve.env("LIVELITE_TOKEN", "sesame"));
        let mut script = Command::new(example.join("backup.sh"));
        let backups = Script(Process::start(script.env("TENANTS", &folder).env("BACKUP", backup(machine))));
        (server.address("http"), server, backups)
    });
    let [(one, ..), (two, ..)] = &machines;

    let (site, admin) = (free_address(), free_address());
    let beside_caddy = |program: &std::path::Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(root)
            .env("SITE", format!("http://{site}"))
            .env("CADDY_ADMIN", &admin);
        command
            .env("LIVELITE_TOKEN", "sesame")
            .env("XDG_CONFIG_HOME", root)
            .env("XDG_DATA_HOME", root)
            .env("NO_PROXY", "127.0.0.1");
        command
    };
    // Caddy listens on every interface unless it is told otherwise.
    let caddyfile = std::fs::read_to_string(example.join("Caddyfile")).unwrap();
    file.beside("Caddyfile", caddyfile.replacen("{\n", "{\n\tdefault_bind 127.0.0.1\n", 1));
    file.beside("tenants.map", format!("~^/t/acme(/|$) {one}\n~^/t/bolt(/|$) {two}\n"));
    let _caddy = Process::start(&mut beside_caddy("caddy".as_ref(), &["run", "--config", "Caddyfile"]));
    eventually("Caddy listens", || std::net::TcpStream::connect(&site).is_ok());
    assert_eq!(http(&site, "GET /t/acme-2/healthz", "").0, 503);

    let connect = async |tenant| {
        Client::builder([format!("http://{site}/t/{tenant}")]).token("sesame").connect().await.unwrap()
    };
    let (acme, bolt) = (connect("acme").await, connect("bolt").await);
    let (mut live, mut bolts_state) = (acme.subscribe(ALL, ()).unwrap(), bolt.state());
    bolt.sync().await.unwrap();
    bolts_state.mark_unchanged();
    let has_moved = Arc::new(AtomicBool::new(false));
    let writing = tokio::spawn({
        let (acme, has_moved) = (acme.clone(), has_moved.clone());
        async move {
            let (mut count, mut is_last) = (0, false);
            while !std::mem::replace(&mut is_last, has_moved.load(Relaxed)) {
                let writes = (count..count + 5).map(|n| acme.execute("INSERT INTO log (n) VALUES (?)", [n]));
                futures_util::future::try_join_all(writes).await.unwrap();
                count += 5;
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
            count
        }
    });
    let count_in = |path: &std::path::Path| {
        Database::builder()
            .read_only(true)
            .open(path)
            .and_then(|db| db.query(ALL, ()))
            .map_or(0, |rows| rows.len())
    };
    eventually("some have been written", || count_in(&root.join("one/acme.db")) > 50);
    let (status, said) =
        finish(&mut beside_caddy(&example.join("move.sh"), &["acme", one, "one", two, "two"]));
    assert_eq!(status, 0, "{said}");
    has_moved.store(true, Relaxed);

    let count = writing.await.unwrap();
    let expected = (0..count).map(|n| n.to_string()).collect::<Vec<_>>().join(" ");
    until(&mut live, &mut Replica::new(), &expected).await;
    assert_eq!(count_in(&root.join("two/acme.db")), count as usize);
    assert!(
        count_in(&root.join("one/acme.db.moved")) < count as usize && !bolts_state.has_changed().unwrap()
    );
    let is_backed_up = |machine: &str, count: usize| {
        let restored = root.join(format!("restored-{}.db", fastrand::u64(..)));
        finish(
            Command::new("litestream")
                .args(["restore", "-o"])
                .arg(&restored)
                .arg(backup(machine) + "/acme.db"),
        );
        count_in(&restored) == count
    };
    eventually("the new machine's backup has all", || is_backed_up("two", count as usize));

    let (status, said) =
        finish(&mut beside_caddy(&example.join("move.sh"), &["acme", two, "two", one, "one"]));
    assert_eq!(status, 0, "{said}");
    acme.execute("INSERT INTO log (n) VALUES (0)", ()).await.unwrap();
    eventually("a tenant that has come back is backed up", || is_backed_up("one", count as usize + 1));
}
