//! A device and its server in one process, with a relay between them that counts bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use livelite::remote::{Device, Follow};
use livelite::server::Server;
use livelite::{Database, Params};
use tokio::runtime::Runtime;

use crate::fixture::{Fixture, ROOM, Watcher, builder, connect, schema};
use crate::report::{at_most, interleave, line};

const SEND: &str = "INSERT INTO messages VALUES (:id, :room, 1, :id, 'a new message')";

#[derive(Default)]
struct Relay {
    server: Mutex<Option<SocketAddr>>,
    bytes: AtomicUsize,
    /// Whether what the device sends is lost, so that its writes stay pending.
    is_one_way: AtomicBool,
}

impl Relay {
    fn listen(self: Arc<Self>, listener: &TcpListener) {
        for near in listener.incoming().flatten() {
            let Some(Ok(far)) = self.server.lock().unwrap().map(TcpStream::connect) else { continue };
            let (near, far) = (Arc::new(near), Arc::new(far));
            for (from, to, is_up) in [(near.clone(), far.clone(), true), (far, near, false)] {
                let relay = self.clone();
                std::thread::spawn(move || relay.pass(&from, &to, is_up));
            }
        }
    }

    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream, is_up: bool) {
        let mut buffer = vec![0; 1 << 16];
        to.set_nodelay(true).unwrap();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            self.bytes.fetch_add(length, Relaxed);
            if !(is_up && self.is_one_way.load(Relaxed)) {
                _ = to.write_all(&buffer[..length]);
            }
        }
        _ = to.shutdown(Shutdown::Both);
    }
}

/// A device that has all the messages.
struct Pair {
    device: Device,
    _follow: Follow,
    server: Option<(Runtime, Database)>,
    relay: Arc<Relay>,
    fixture: Fixture,
}

impl Pair {
    fn new(messages: i64) -> Self {
        let (fixture, relay) = (Fixture::new(), Arc::<Relay>::default());
        connect(&fixture.path("server.db")).execute_batch(&schema(messages)).unwrap();
        let config = format!(
            "shapes.all = 'SELECT * FROM messages'\nwrites.send = {{ sql = \"{SEND}\", local = true }}"
        );
        std::fs::write(fixture.path("config"), config).unwrap();
        let (listener, own) = (TcpListener::bind("127.0.0.1:0").unwrap(), relay.clone());
        let device = Device::builder(format!("http://{}", listener.local_addr().unwrap()));
        std::thread::spawn(move || own.listen(&listener));
        let device = device.token("sesame").database(builder()).open(fixture.path("device.db")).unwrap();
        let mut pair =
            Self { _follow: device.follow("all", ()).unwrap(), device, server: None, relay, fixture };
        pair.start_and_sync();
        pair
    }

    fn start_and_sync(&mut self) {
        let (runtime, db) =
            (Runtime::new().unwrap(), builder().open(self.fixture.path("server.db")).unwrap());
        let server = Server::builder(db.clone()).config_file(self.fixture.path("config")).unwrap();
        let server = server.token("sesame").allow_writes(true).build();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        *self.relay.server.lock().unwrap() = listener.local_addr().ok();
        runtime.spawn(async move { server.serve(listener).await });
        runtime.block_on(self.device.synced()).unwrap();
        let all = |db: &Database| {
            db.query("SELECT count(*), sum(ts), sum(length(body)) FROM messages", ()).unwrap()
        };
        assert!(all(&db) == all(self.device.database()), "the device has wrong rows");
        self.server = Some((runtime, db));
    }
}

/// The parameters of `SEND`.
fn messages(first: i64, room: i64) -> impl FnMut() -> Params {
    let mut ids = first..;
    move || Params::named([("id", ids.next().unwrap()), ("room", room)])
}

fn reconnect(pair: &mut Pair) {
    let first = pair.relay.bytes.swap(0, Relaxed);
    pair.server = None;
    let edit = "UPDATE messages SET body = 'an edited message' WHERE id % 1000 = 0";
    assert_eq!(connect(&pair.fixture.path("server.db")).execute(edit, ()), Ok(100));
    pair.start_and_sync();
    let again = pair.relay.bytes.load(Relaxed);
    let percent = 100.0 * again as f64 / first as f64;
    let (figure, detail) =
        (format!("{percent:.2}% of the first sync"), format!("{again} bytes against {first}"));
    line("sync: reconnect", &figure, "< 2%", percent < 2.0, &detail);
}

fn local_write(pair: &mut Pair) {
    pair.server = None;
    let (device, plain) = (&pair.device, pair.fixture.live("plain.db"));
    let [mut synced, mut alone] = [device.database(), &plain].map(|db| Watcher::new(db, ROOM, [7]));
    let (mut for_synced, mut for_alone) = (messages(10_000_000, 7), messages(10_000_000, 7));
    let mut synced = || synced.after(|| _ = device.execute("send", for_synced()).unwrap());
    let mut alone = || alone.after(|| _ = plain.execute(SEND, for_alone()).unwrap());
    at_most("sync: local write", interleave(40, [(100, &mut synced), (100, &mut alone)]), "no sync", 2.0);
}

/// Times a commit of the server's, until the device's subscriber has it under 100 pending writes.
fn rebases(pair: &Pair) -> impl FnMut() -> f64 {
    pair.relay.is_one_way.store(true, Relaxed);
    let (mut pending, mut next) = (messages(10_000_000, 8), messages(20_000_000, 7));
    (0..100).for_each(|_| _ = pair.device.execute("send", pending()).unwrap());
    let (mut watcher, (_, server)) =
        (Watcher::new(pair.device.database(), ROOM, [7]), pair.server.as_ref().unwrap());
    move || watcher.after(|| _ = server.execute(SEND, next()).unwrap())
}

pub fn run() {
    let mut pair = Pair::new(100_000);
    reconnect(&mut pair);
    local_write(&mut pair);
    let (large, usual) = (Pair::new(500_000), Pair::new(50_000));
    let times = interleave(20, [(20, &mut rebases(&large)), (20, &mut rebases(&usual))]);
    assert_eq!(large.device.pending().unwrap().len(), 100);
    at_most("sync: rebase", times, "at a tenth", 1.5);
}
