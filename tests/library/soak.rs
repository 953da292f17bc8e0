//! Writers of both kinds, schema changes, and connections that come and go, all at once.
//! `LIVELITE_SOAK_SECONDS` makes it long, and then it also checks that memory stays flat.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use livelite::{Database, Query, Replica, Subscriber, Track};

use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, bank INTEGER, cents INTEGER);
    CREATE TABLE transfers (id INTEGER PRIMARY KEY, account INTEGER, cents INTEGER);
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199) INSERT INTO accounts SELECT i, i % 2, 0 FROM n;";
/// Money only moves between the two banks, so the first two always add up to nothing. The second is slow.
const QUERIES: [&str; 4] = [
    "SELECT sum(cents) FROM accounts WHERE bank = 0",
    "SELECT sum(a.cents) / 20 FROM accounts a, (SELECT 1 FROM accounts LIMIT 20) WHERE a.bank = 1",
    "SELECT id, cents FROM accounts ORDER BY cents DESC, id LIMIT 7",
    "SELECT t.id, t.cents, bank FROM transfers t JOIN accounts a ON a.id = account WHERE bank = 1 ORDER BY t.id",
];

fn transfer(random: &mut fastrand::Rng) -> String {
    let (from, to, cents, id) =
        (random.u8(..100) * 2, random.u8(..100) * 2 + 1, random.i32(-99..99), random.u8(..));
    format!(
        "UPDATE accounts SET cents = cents - ({cents}) WHERE id = {from}; UPDATE accounts SET cents = cents + ({cents}) WHERE id = {to};
         REPLACE INTO transfers (id, account, cents) VALUES ({id}, {to}, {cents});"
    )
}

struct Screen {
    subscriber: Subscriber,
    replicas: HashMap<usize, Replica>,
}

impl Screen {
    fn new(db: &Database) -> Self {
        let subscriber = db.connect();
        QUERIES
            .iter()
            .enumerate()
            .for_each(|(id, sql)| _ = subscriber.subscribe(&id.to_string(), Query::new(*sql)).unwrap());
        Self { subscriber, replicas: HashMap::new() }
    }

    fn read(&mut self) {
        while let Some(event) = self.subscriber.try_recv().unwrap() {
            self.replicas
                .entry(event.id.parse().unwrap())
                .or_default()
                .apply(&event.update.unwrap())
                .unwrap();
            let total = |id| self.replicas.get(&id).map(|replica| replica.rows()[0].get::<i64>(0).unwrap());
            if let (false, Some(first), Some(second)) = (event.more, total(0), total(1)) {
                assert_eq!(first + second, 0, "a group shows two different commits");
            }
        }
    }
}

fn resident_pages() -> u64 {
    std::fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse().ok())
        .unwrap_or(0)
}

#[test]
fn everything_at_once_ends_with_the_right_rows() {
    let long = std::env::var("LIVELITE_SOAK_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (length, file, started) =
        (long.unwrap_or(Duration::from_secs(3)), File::with(SCHEMA), Instant::now());
    let db =
        Database::builder().slow_after(8000, Duration::MAX).busy_timeout(PATIENCE).open(&file.path).unwrap();
    db.track(&Track::tables(["accounts"])).unwrap();
    let repeat = |seed, pause, work: &mut dyn FnMut(&mut fastrand::Rng)| {
        let mut random = fastrand::Rng::with_seed(seed);
        while started.elapsed() < length {
            work(&mut random);
            std::thread::sleep(Duration::from_millis(pause));
        }
    };
    let (mut steady, mut asleep, mut halfway) = (Screen::new(&db), Screen::new(&db), 0);
    std::thread::scope(|scope| {
        for seed in [1, 2] {
            let db = &db;
            scope
                .spawn(move || repeat(seed, 3, &mut |random| _ = db.execute(&transfer(random), ()).unwrap()));
        }
        scope.spawn(|| {
            let outsider = file.connect();
            outsider.busy_timeout(PATIENCE).unwrap();
            repeat(3, 5, &mut |random| {
                let change = if random.u8(..) < 2 {
                    "DROP INDEX IF EXISTS spare; CREATE UNIQUE INDEX spare ON accounts (bank, id);"
                } else {
                    ""
                };
                outsider
                    .execute_batch(&format!("BEGIN IMMEDIATE; {change} {} COMMIT", transfer(random)))
                    .unwrap();
            });
        });
        scope.spawn(|| {
            repeat(4, 400, &mut |_| {
                _ = db.execute("ALTER TABLE accounts ADD note; ALTER TABLE accounts DROP note", ()).unwrap()
            })
        });
        scope.spawn(|| {
            let mut screens: Vec<_> = (0..5).map(|_| Screen::new(&db)).collect();
            repeat(5, 10, &mut |random| {
                screens[random.usize(..5)] = Screen::new(&db);
                screens.iter_mut().for_each(Screen::read);
            });
        });
        repeat(6, 1, &mut |_| {
            steady.read();
            halfway = if started.elapsed() < length / 2 { resident_pages() } else { halfway };
        });
    });
    db.sync().unwrap();
    for screen in [&mut steady, &mut asleep] {
        screen.read();
        QUERIES
            .iter()
            .enumerate()
            .for_each(|(id, sql)| assert_eq!(*screen.replicas[&id].rows(), db.query(sql, ()).unwrap()));
    }
    println!("{} commits; {halfway} resident pages halfway, {} at the end", db.version(), resident_pages());
    assert!(long.is_none() || resident_pages() <= halfway + halfway / 5);
}
