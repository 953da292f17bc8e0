//! An engine with its connections, and all that can happen to them.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rusqlite::Connection;

use super::client::{Client, Held};
use super::oracle::Oracle;
use super::scenario;
use crate::capture::Capture;
use crate::clock::Clock;
use crate::config::{Config, Limits};
use crate::delivery::{Address, Item};
use crate::engine::{Batch, Engine, Query};
use crate::error::Error;
use crate::plan::{Plan, TemplateKey};
use crate::sqlite::clock::{FIXED_TIME, vfs};
use crate::sqlite::{Catalog, Session};
use crate::value::IntoParams;

/// When [`scenario::NOW`] is 0, in milliseconds of Julian days.
const BEGINNING: i64 = 210_866_760_000_000 + 1_000_000_000_000;

thread_local!(static NOW: Cell<Instant> = Cell::new(Instant::now()));

fn now() -> Instant {
    NOW.get()
}

fn pass(millis: u64) {
    NOW.set(now() + Duration::from_millis(millis));
    FIXED_TIME.set(FIXED_TIME.get().map(|time| time + millis as i64));
}

fn config(rng: &mut Rng) -> Config {
    let limits = Limits {
        result_rows: if rng.u8(..4) == 0 { 12 } else { 1000 },
        memory_bytes: (rng.u8(..8) == 0).then(|| rng.usize(20_000..80_000)),
        ..Limits::default()
    };
    // Without `cheap_slices`, every slice that can be is promoted.
    let switched_off =
        ["cheap_slices", "fallback"].into_iter().filter(|_| rng.bool()).map(Into::into).collect();
    let slow_steps = [60, 200, 600, 3000][rng.usize(..4)];
    Config { limits, switched_off, slow_steps, readers: 2, ..Config::default() }
}

pub(super) struct World {
    engine: Engine,
    capture: Capture,
    writer: Session,
    outsider: Connection,
    /// Each with the batch that it is running.
    readers: Vec<(Session, Option<Batch>)>,
    clients: Vec<Client>,
    /// So few that clients share them.
    queries: Vec<String>,
    oracle: Oracle,
    /// Planning takes most of a run's time, so most worlds seldom change their schema, and plans are remembered.
    schema_rarity: u8,
    plans: Vec<(TemplateKey, Arc<Catalog>, Arc<Plan>)>,
    /// How often the slowest reader has looked for a batch.
    turn: u64,
}

impl World {
    pub(super) fn new(path: &std::path::Path, rng: &mut Rng) -> Self {
        FIXED_TIME.set(Some(BEGINNING));
        let open = || {
            let db = Connection::open_with_flags_and_vfs(path, Default::default(), vfs()).unwrap();
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").map(|()| db).unwrap()
        };
        let session = || Session::new(open(), Clock::new(now)).unwrap();
        let (outsider, mut capture) = (open(), Capture::default());
        let rows = ["t", "u"].map(|table| scenario::refill(rng, table));
        outsider.execute_batch(&format!("{} {}", scenario::SCHEMA, rows.join(";"))).unwrap();
        let mut writer = session();
        capture.attach(&mut writer, false).unwrap();
        let mut engine = Engine::new(config(rng).into(), Clock::new(now), Default::default());
        engine.scheduler.has_readers = true;
        let mut world = Self {
            engine,
            capture,
            writer,
            outsider,
            readers: (0..3).map(|_| (session(), None)).collect(),
            clients: (0..5).map(|_| Client::default()).collect(),
            queries: (0..8).map(|_| scenario::query(rng)).collect(),
            oracle: Oracle::default(),
            schema_rarity: [1, 8, 16, 32][rng.usize(..4)],
            plans: Vec::new(),
            turn: 0,
        };
        world.catch_up();
        world
    }

    pub(super) fn totals(&self) -> [u64; 2] {
        [self.engine.last_batch, self.engine.queries.totals.patches]
    }

    pub(super) fn step(&mut self, rng: &mut Rng) {
        match rng.usize(..100) {
            0..14 => self.write(&scenario::write(rng), rng.u8(..8) > 0),
            14..16 => self.write_outside(&scenario::write(rng)),
            16 if rng.u8(..self.schema_rarity) == 0 => self.write_outside(&scenario::change_of_schema(rng)),
            16 if rng.u8(..self.schema_rarity) < 2 => self.capture.start_afresh(),
            17 => self.force_rerun(rng),
            18..23 => self.change_subscriptions(rng.usize(..self.clients.len()), rng),
            23..28 => self.sync(rng.usize(..self.clients.len())),
            36..39 => self.pause_or_resume(rng.usize(..self.clients.len()), rng),
            28..30 => pass(rng.u64(..2000)),
            30 => self.engine.tick(),
            // The first reader is much slower than the others.
            31..36 => {
                self.turn += u64::from(self.readers[0].1.is_none());
                self.read(0);
            }
            other => self.read(1 + other % 2),
        }
        self.receive();
    }

    /// Lets the engine do all that it has to after a tick. Then every subscription has to be right.
    pub(super) fn come_to_rest(&mut self) {
        pass(1000);
        self.engine.tick();
        (0..self.clients.len()).for_each(|client| self.sync(client));
        for round in 0.. {
            assert!(round < 5000, "the engine never comes to rest");
            self.catch_up();
            (0..self.readers.len()).for_each(|reader| self.read(reader));
            self.receive();
            let is_busy =
                self.engine.queries.has_marked() || self.readers.iter().any(|(_, batch)| batch.is_some());
            if !is_busy && !self.engine.has_batch() {
                break;
            }
        }
        for client in &self.clients {
            assert!(client.syncing_since.is_none(), "at rest, a sync has no answer");
            for held in client.held.values().filter(|held| !held.is_paused) {
                assert!(held.replica.is_some(), "at rest, a subscription has no snapshot: {}", held.sql);
                held.check(self.engine.version, &self.oracle, &self.engine.config.limits);
            }
        }
    }

    fn receive(&mut self) {
        for client in &mut self.clients {
            client.receive(self.turn, &self.oracle, &self.engine.config.limits);
        }
    }

    /// What `database` does at the start of each of the writer's transactions.
    fn catch_up(&mut self) {
        if self.capture.has_news() {
            self.engine.advance(&self.writer, &mut self.capture, None).unwrap();
            self.engine.settle();
            self.oracle.record(self.engine.version, &self.outsider);
        }
        self.engine.watch_new(&self.writer, &mut self.capture).unwrap();
        self.engine.refresh(&self.writer);
    }

    fn write(&mut self, sql: &str, commits: bool) {
        self.catch_up();
        let (writer, before) = (&self.writer, self.capture.savepoint());
        writer.execute_batch("BEGIN").unwrap();
        // Forgets the making of livelite's own triggers, as `database` does. A rollback would else rerun every query.
        writer.take_seen();
        let commit = || if commits { writer.run("COMMIT") } else { Err(Error::closed("disk")) };
        if writer.execute_batch(sql).is_ok()
            && self.engine.advance(writer, &mut self.capture, Some(&commit)).is_ok()
        {
            self.engine.settle();
            self.oracle.record(self.engine.version, &self.outsider);
        } else {
            self.capture.roll_back(writer, before);
            self.catch_up();
        }
    }

    fn write_outside(&mut self, sql: &str) {
        self.capture.unpublished.outside |= self.outsider.execute_batch(sql).is_ok();
    }

    fn force_rerun(&mut self, rng: &mut Rng) {
        if let Some(query) = rng.choice(self.engine.queries.ids().collect::<Vec<_>>()) {
            self.engine.queries.mark(query);
        }
    }

    /// Has a reader start a batch, or finish one job of it.
    fn read(&mut self, reader: usize) {
        if self.readers[reader].1.is_none() {
            self.catch_up();
            let (session, batch) = &mut self.readers[reader];
            session.roll_back();
            session.execute_batch("BEGIN").unwrap();
            session.integer("SELECT count(*) FROM t").unwrap();
            *batch = if self.engine.has_batch() { self.engine.start_batch(session) } else { None };
        } else if let (session, Some(batch)) = &mut self.readers[reader] {
            match batch.run_next(session) {
                Some(job) => self.engine.finish_job(batch, job, session),
                None => self.readers[reader].1 = None,
            }
        }
    }

    fn sync(&mut self, number: usize) {
        self.catch_up();
        let client = &mut self.clients[number];
        if client.syncing_since.is_none() {
            client.syncing_since = Some(self.turn);
            self.engine.delivery.reply_after_backlogs(
                (number as u64).into(),
                &client.mailbox,
                Item::Reply("".into()),
            );
            self.engine.settle();
        }
    }

    fn pause_or_resume(&mut self, number: usize, rng: &mut Rng) {
        let Some((&id, held)) = rng.choice(&mut self.clients[number].held) else { return };
        held.is_paused = !held.is_paused && rng.bool();
        if held.is_paused {
            held.may_lag = true;
            self.engine.delivery.set_paused(id, true).unwrap();
        } else {
            self.engine.resume(id).unwrap();
        }
        self.engine.settle();
    }

    fn change_subscriptions(&mut self, number: usize, rng: &mut Rng) {
        self.catch_up();
        self.receive();
        let (Client { mailbox, held, .. }, config) = (&mut self.clients[number], self.engine.config.clone());
        match held.keys().next().copied().filter(|_| held.len() > rng.usize(..4)) {
            // It fails while the query has no plan.
            Some(id) if rng.u8(..4) == 0 => {
                _ = self.engine.rebind(&self.writer, id, &held[&id].params.clone().into_params().unwrap())
            }
            Some(id) => assert!(held.remove(&id).is_some() && self.engine.delivery.end(id, None)),
            None => {
                let sql = self.queries[rng.usize(..self.queries.len())].clone();
                let params = Vec::from_iter(sql.contains("?1").then(|| rng.i64(0..3)));
                let address = Address {
                    id: rng.u64(..).into(),
                    connection: (number as u64).into(),
                    name: Some(rng.u64(..).to_string().into()),
                };
                let outcome = self.engine.subscribe(
                    &self.writer,
                    &address,
                    mailbox.clone(),
                    &Query::new(&sql).params(params.clone()),
                    &mut |template, catalog| {
                        self.plans.retain(|(_, schema, _)| Arc::ptr_eq(schema, catalog));
                        if let Some((.., plan)) = self.plans.iter().find(|(key, ..)| *key == template.key) {
                            return Ok(plan.clone());
                        }
                        let plan = Arc::new(config.plan(template, &self.writer, catalog)?);
                        self.plans.push((template.key.clone(), catalog.clone(), plan.clone()));
                        Ok(plan)
                    },
                );
                match outcome {
                    Ok(_) => {
                        held.insert(
                            address.id,
                            Held { sql, params, replica: None, is_paused: false, may_lag: false },
                        );
                    }
                    Err(error) => assert!(
                        config.limits.memory_bytes.is_some()
                            || self.oracle.rows(self.engine.version, &sql, &params).is_none(),
                        "{error}: {sql}"
                    ),
                }
            }
        }
        self.catch_up();
    }
}
