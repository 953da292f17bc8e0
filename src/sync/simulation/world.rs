//! The server, the devices and the network between them. Nothing here has a thread, so a seed decides all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Poll;

use fastrand::Rng;
use rusqlite::Connection;
use serde_json::{Value as Json, json};

use super::oracle::{Oracle, Table, View, contents};
use super::scenario::{self, FOLLOWS, MIGRATIONS, SCHEMA, SHAPES};
use crate::protocol::{Dispatcher, Offer, Principal, Rules, Schema, Scope, Service};
use crate::sync::{Device, Following, Request};
use crate::{Builder, Database, Error, ErrorCode, Replica, Subscription};

const USERS: [&str; 3] = ["u0", "u1", "u2"];
const WATCHED: &str = "SELECT i.*, (SELECT total(runs) FROM log) FROM items i ORDER BY id";

#[derive(Debug, Default)]
pub(super) struct Totals {
    pub(super) accepted: u64,
    pub(super) refused: u64,
    unknown: u64,
}

fn stepped(builder: Builder) -> Database {
    let db =
        builder.open_stepped(|vfs| Connection::open_in_memory_with_flags_and_vfs(Default::default(), vfs));
    db.unwrap()
}

fn run_jobs(db: &Database) {
    while db.shared().step().is_some_and(|next| next.is_zero()) {}
}

/// One connection. The server's end can outlive the device's, and go on running what it has been sent.
struct Link {
    user: usize,
    server: Option<Arc<Dispatcher>>,
    up: VecDeque<String>,
    down: VecDeque<String>,
    is_devices: bool,
}

struct Member {
    db: Database,
    device: Device,
    following: BTreeMap<usize, Following>,
    /// The serial of each write, by its id.
    made: BTreeMap<u64, i64>,
    /// The first commit that it may still show, and the version of its file that has been checked.
    commit: usize,
    checked: u64,
    watcher: Option<(Subscription, Replica)>,
}

pub(super) struct World {
    rng: Rng,
    seed: u64,
    steps: u64,
    db: Database,
    offer: Offer,
    service: Arc<Service>,
    links: Vec<Link>,
    members: Vec<Member>,
    /// For each user, the view of each commit so far.
    history: [Vec<View>; 3],
    recorded: Option<u64>,
    migrations: usize,
    /// With the number of migrations before it.
    backup: Option<(usize, BTreeMap<String, Table>)>,
    /// The writes that have run and may have been lost to a backup, by user and serial.
    lost: BTreeSet<(usize, i64)>,
    oracle: Oracle,
}

fn serve(db: &Database, offer: &Offer) -> Arc<Service> {
    let rules = Rules { allow_writes: true, offer: offer.clone().into(), ..Rules::default() };
    Service::new(db.clone(), rules, Scope::All).into()
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // With a small budget, shapes are behind now and then.
        let db = stepped(
            Database::builder().slow_after([200_000, 200_000, 1][rng.usize(..3)], std::time::Duration::MAX),
        );
        db.execute_batch(SCHEMA).unwrap();
        let (config, mut offer) = (tempfile::NamedTempFile::new().unwrap(), Offer::default());
        std::fs::write(&config, scenario::config()).unwrap();
        crate::server::config::Config::read(config.path())
            .unwrap()
            .add_statements(&mut offer, Schema::Of(&db))
            .unwrap();
        let member = |_| {
            let db = stepped(Database::builder().on_connect(crate::sync::set_up));
            let (following, made, commit, checked, watcher) = Default::default();
            Member {
                device: Device::open(db.clone()).unwrap(),
                db,
                following,
                made,
                commit,
                checked,
                watcher,
            }
        };
        let (steps, links, history, recorded, migrations, backup, lost) = Default::default();
        let (service, members, oracle) = (serve(&db, &offer), USERS.map(member).into(), Oracle::new());
        let mut world = Self {
            rng,
            seed,
            steps,
            db,
            offer,
            service,
            links,
            members,
            history,
            recorded,
            migrations,
            backup,
            lost,
            oracle,
        };
        (0..USERS.len()).for_each(|user| [0, 1].into_iter().for_each(|follow| world.follow(user, follow)));
        world.check();
        world
    }

    pub(super) fn step(&mut self) {
        let user = self.rng.usize(..USERS.len());
        match self.rng.u32(..1000) {
            0..170 => self.write(user),
            170..230 => _ = self.db.execute(&scenario::server_write(&mut self.rng), ()),
            230..260 => match self.rng.usize(1..FOLLOWS.len()) {
                follow if self.rng.u8(..3) > 0 => self.follow(user, follow),
                follow => {
                    let Member { device, following, .. } = &mut self.members[user];
                    following
                        .remove(&follow)
                        .into_iter()
                        .for_each(|following| device.unfollow(following).unwrap());
                }
            },
            260..270 => self.cut(user, Error::closed("network")),
            270..276 => self.kill_device(user),
            276..279 => self.kill_server(),
            279..282 => self.migrate(),
            282..286 => self.back_up(),
            286..288 => self.restore(),
            288 => {
                let forget = |transaction: &crate::Transaction<'_>| {
                    transaction.execute(
                        "DELETE FROM _livelite_sync_devices WHERE user = 'user:' || ?",
                        [USERS[user]],
                    )
                };
                self.db.write(forget).unwrap();
            }
            289..330 => self.connect(user),
            330..345 => self.members[user].device.retry(),
            345..400 => run_jobs(&self.db),
            400..750 => {
                let link = self.rng.usize(..self.links.len().max(1));
                (0..self.rng.u8(1..4)).for_each(|_| self.deliver_up(link));
            }
            _ => {
                let most = self.rng.usize(1..5);
                self.deliver_down(user, most);
            }
        }
        self.check();
    }

    fn write(&mut self, user: usize) {
        let (member, serial) = (&mut self.members[user], self.steps.cast_signed());
        let (name, params) = scenario::write(&mut self.rng, serial);
        let request = Request { name: Some(name.into()), params, ..Request::default() };
        match member.db.write(|transaction| member.device.add_write(transaction, &request)) {
            Ok(done) => _ = member.made.insert(done.value.0, serial),
            Err(error) => assert!(error.constraint().is_some(), "seed {}: {error}", self.seed),
        }
        member.device.wake();
    }

    fn follow(&mut self, user: usize, follow: usize) {
        let (member, (shape, odd)) = (&mut self.members[user], FOLLOWS[follow]);
        let params = odd.map_or(Json::Null, |odd| json!({ "odd": odd }));
        member
            .following
            .insert(follow, member.device.follow(SHAPES[shape].0, params, Arc::new(Result::unwrap)).unwrap());
    }

    fn connect(&mut self, user: usize) {
        if self.link_of(user).is_none() {
            let server = Some(Dispatcher::new(&self.service, Principal::user(USERS[user])).into());
            self.links.push(Link {
                user,
                server,
                up: VecDeque::new(),
                down: VecDeque::new(),
                is_devices: true,
            });
            self.members[user].device.connected().unwrap();
        }
    }

    fn link_of(&mut self, user: usize) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| link.user == user && link.is_devices)
    }

    fn cut(&mut self, user: usize, why: Error) {
        let Some(link) = self.link_of(user) else { return };
        link.is_devices = false;
        self.members[user].device.disconnected(why);
    }

    /// All that is not in the file is lost.
    fn kill_device(&mut self, user: usize) {
        self.cut(user, Error::closed("process"));
        let member = &mut self.members[user];
        member.following.clear();
        member.device = Device::open(member.db.clone()).unwrap();
    }

    /// What it has sent may still arrive.
    fn kill_server(&mut self) {
        self.links.iter_mut().for_each(|link| link.server = None);
        self.service = serve(&self.db, &self.offer);
    }

    fn migrate(&mut self) {
        self.db.execute(MIGRATIONS[self.migrations % MIGRATIONS.len()], ()).unwrap();
        self.migrations += 1;
    }

    fn back_up(&mut self) {
        let tables =
            ["members", "items", "people", "log", "_livelite_sync_devices", "_livelite_sync_refusals"];
        let rows = |table: &str| {
            self.db.shared().read(|session| session.rows(&format!("SELECT * FROM {table}"), [])).unwrap()
        };
        self.backup = Some((self.migrations, tables.map(|table| (table.into(), rows(table))).into()));
    }

    /// Half of the time, the server goes on running.
    fn restore(&mut self) {
        let Some((migrations, tables)) = self.backup.clone() else { return };
        while self.migrations % MIGRATIONS.len() != migrations % MIGRATIONS.len() {
            self.migrate();
            self.record();
        }
        for (user, views) in self.history.iter().enumerate() {
            self.lost.extend(views.last().unwrap().serials().into_iter().map(|serial| (user, serial)));
        }
        let restore = |transaction: &crate::Transaction<'_>| -> crate::Result<()> {
            for (table, rows) in &tables {
                transaction.execute(&format!("DELETE FROM {table}"), ())?;
                for row in rows {
                    transaction.session.rows(
                        &format!("INSERT INTO {table} VALUES ({})", vec!["?"; row.len()].join(", ")),
                        row,
                    )?;
                }
            }
            Ok(())
        };
        self.db.write(restore).unwrap();
        if self.rng.bool() {
            self.kill_server();
        }
    }

    /// The server takes one message, and so makes at most one commit. A write may come twice.
    fn deliver_up(&mut self, link: usize) {
        let Some(Link { server: Some(server), up, .. }) = self.links.get_mut(link) else { return };
        let Some(message) = up.pop_front() else { return };
        if message.contains(r#""type":"push""#) && self.rng.u8(..10) == 0 {
            up.insert(self.rng.usize(..=up.len()), message.clone());
        }
        server.inbox.push(message.into());
        assert!(server.take_charge());
        server.work_off();
        self.record();
    }

    fn deliver_down(&mut self, user: usize, most: usize) {
        let Some(link) = self.link_of(user) else { return };
        while let Some(server) = &link.server
            && link.down.len() < most
            && let Poll::Ready(Some(item)) = server.subscriber.mailbox.poll(None)
        {
            link.down.extend(server.encode_for_socket(item).map(|message| message.into_text()));
        }
        let messages: Vec<String> = link.down.drain(..most.min(link.down.len())).collect();
        let outcome = match link.server {
            None if messages.is_empty() => Err(Error::closed("server")),
            _ => self.members[user].device.receive(&messages),
        };
        if let Err(error) = outcome {
            assert_eq!(error.code(), ErrorCode::Closed, "seed {}, step {}: {error}", self.seed, self.steps);
            self.cut(user, error);
        }
    }

    fn record(&mut self) {
        if self.recorded.replace(self.db.version()) != Some(self.db.version()) {
            for (user, views) in USERS.iter().zip(&mut self.history) {
                let view = self.db.shared().read(|session| Ok(View::of(session, user))).unwrap();
                views.extend((views.last() != Some(&view)).then_some(view));
            }
        }
    }

    fn check(&mut self) {
        self.record();
        for user in 0..USERS.len() {
            let outgoing = self.members[user].device.outgoing().unwrap();
            self.link_of(user).into_iter().for_each(|link| link.up.extend(outgoing.clone()));
            let member = &mut self.members[user];
            if std::mem::replace(&mut member.checked, member.db.version()) != member.checked {
                self.check_rows(user);
                self.check_subscriber(user);
            }
        }
        self.links.retain(|link| link.is_devices || link.server.is_some() && !link.up.is_empty());
        self.steps += 1;
    }

    fn check_rows(&mut self, user: usize) {
        let member = &self.members[user];
        let Some(shown) = member.db.shared().read(|session| Ok(contents(session))).unwrap() else { return };
        let loaded = member
            .db
            .query("SELECT name, params ->> 'odd' FROM _livelite_sync_shapes WHERE is_loaded", ())
            .unwrap();
        let is_held = |&follow: &usize| {
            loaded
                .iter()
                .any(|row| row.values() == [SHAPES[FOLLOWS[follow].0].0.into(), FOLLOWS[follow].1.into()])
        };
        let held: Vec<usize> = (0..FOLLOWS.len()).filter(is_held).collect();
        let (pending, refused) = member.device.writes().unwrap();
        let requests: Vec<Json> = pending.iter().map(|write| write.request.clone()).collect();
        // No write shows twice, and none that has been accepted is missing.
        let has_right_writes = |view: &View| {
            let serials = view.serials();
            member.made.iter().all(|(id, serial)| {
                match refused.iter().find(|refusal| refusal.write.id == *id) {
                    Some(refusal) => {
                        refusal.error.code() == ErrorCode::OutcomeUnknown
                            || !serials.contains(serial)
                            || self.lost.contains(&(user, *serial))
                    }
                    None if pending.iter().any(|write| write.id == *id) => !serials.contains(serial),
                    None => serials.contains(serial) || self.lost.contains(&(user, *serial)),
                }
            })
        };
        let (views, expected) =
            (&self.history[user], |view| self.oracle.expected(view, &held, USERS[user], &requests));
        let Some(commit) = (member.commit..views.len())
            .find(|&at| has_right_writes(&views[at]) && expected(&views[at]) == shown)
        else {
            let latest = expected(views.last().unwrap());
            panic!(
                "seed {}, step {}: {} shows no commit\n{shown:?}\n{latest:?}\n{requests:?}",
                self.seed, self.steps, USERS[user]
            );
        };
        self.members[user].commit = commit;
    }

    /// Each state of the file has been checked, and a subscriber gets no other.
    fn check_subscriber(&mut self, user: usize) {
        let Member { db, watcher, .. } = &mut self.members[user];
        let Ok(rows) = db.query(WATCHED, ()) else { return };
        let (subscription, replica) =
            watcher.get_or_insert_with(|| (db.subscribe(WATCHED, ()).unwrap(), Replica::new()));
        run_jobs(db);
        let updates: Vec<_> = std::iter::from_fn(|| subscription.try_recv().unwrap()).collect();
        updates.iter().for_each(|update| _ = replica.apply(update).unwrap());
        assert_eq!(replica.rows().to_vec(), rows.to_vec(), "seed {}, step {}", self.seed, self.steps);
    }

    /// Once the network works, every write gets its answer, and every device has the server's last commit.
    pub(super) fn settle(&mut self, totals: &mut Totals) {
        for _ in 0..2 {
            let synced = Arc::new(std::sync::atomic::AtomicUsize::new(0));
            for Member { device, .. } in &self.members {
                let synced = synced.clone();
                device.when_synced(Arc::new(move |outcome| {
                    _ = outcome.map(|()| synced.fetch_add(1, std::sync::atomic::Ordering::SeqCst))
                }));
            }
            for round in 0.. {
                assert!(round < 3000, "seed {}: the devices never come to rest", self.seed);
                let user = round % USERS.len();
                self.connect(user);
                self.members[user].device.retry();
                (0..self.links.len()).for_each(|link| self.deliver_up(link));
                run_jobs(&self.db);
                self.deliver_down(user, 3);
                self.check();
                if synced.load(std::sync::atomic::Ordering::SeqCst) == USERS.len() {
                    break;
                }
            }
        }
        for user in 0..USERS.len() {
            self.members[user].commit = self.history[user].len() - 1;
            self.check_rows(user);
            let (pending, refused) = self.members[user].device.writes().unwrap();
            assert!(
                pending.is_empty() && refused.iter().all(|refusal| refusal.error.message() != "overtaken"),
                "seed {}",
                self.seed
            );
            let unknown =
                refused.iter().filter(|refusal| refusal.error.code() == ErrorCode::OutcomeUnknown).count();
            totals.accepted += (self.members[user].made.len() - refused.len()) as u64;
            totals.refused += (refused.len() - unknown) as u64;
            totals.unknown += unknown as u64;
        }
    }
}

/// Closing a database waits for the jobs that have been handed in.
impl Drop for World {
    fn drop(&mut self) {
        self.links.clear();
        self.members.iter_mut().for_each(|member| member.watcher = None);
        self.members.iter().map(|member| &member.db).chain([&self.db]).for_each(run_jobs);
    }
}
