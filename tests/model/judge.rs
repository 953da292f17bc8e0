//! Compares subscribers with a rerun, allowing every answer that SQL allows, and the feed with the tables.

use std::collections::{HashMap, HashSet};

use livelite::rusqlite::{self, Connection, params_from_iter};
use livelite::{ChangeFeed, Database, Error, Replica, Row, Rows, Subscription, Update, Value};

use super::generate::{Dice, Query, TABLES};

type Bag = HashMap<Vec<Value>, usize>;

fn bag(rows: impl IntoIterator<Item = Vec<Value>>) -> Bag {
    let mut bag = Bag::new();
    rows.into_iter().for_each(|row| *bag.entry(row).or_default() += 1);
    bag
}

fn exact(rows: &Rows) -> Vec<Vec<Value>> {
    rows.iter().map(|row| row.values().to_vec()).collect()
}

/// One value for all that some collation takes to be equal. Sums of reals depend on the order of adding.
fn loose(values: &[Value]) -> Vec<Value> {
    let one = |value: &Value| match value {
        Value::Integer(number) => (*number as f32).into(),
        Value::Real(number) => (*number as f32 + 0.0).into(),
        Value::Text(text) => text.trim_end().to_lowercase().into(),
        _ => value.clone(),
    };
    values.iter().map(one).collect()
}

pub struct Judged {
    query: Query,
    params: Vec<Value>,
    subscription: Subscription,
    replica: Replica,
    was_rebound: bool,
    has_ended: bool,
}

impl Judged {
    pub fn new(db: &Database, query: Query, params: Vec<Value>) -> Self {
        let subscription =
            db.subscribe(&query.sql, params.clone()).unwrap_or_else(|error| panic!("{error}: {}", query.sql));
        Self { query, params, subscription, replica: Replica::new(), was_rebound: false, has_ended: false }
    }

    pub fn rebind(&mut self, dice: &mut Dice) {
        self.params = dice.params(self.query.params);
        self.was_rebound = self.subscription.rebind(self.params.clone()).is_ok();
    }

    pub fn check_all(all: &mut [Self], db: &Database, story: &str) {
        let first_fault = |connection: &Connection| {
            Ok::<_, Error>(all.iter_mut().find_map(|one| {
                one.judge(connection).err().map(|fault| (fault, one.query.sql.clone(), one.params.clone()))
            }))
        };
        if let Some((fault, sql, params)) = db.read(first_fault).unwrap() {
            let plan = db.explain(&sql, ()).unwrap();
            panic!(
                "{fault:.900}\nquery: {sql}\nparams: {params:?}\n{}: {}\n{story}",
                plan.strategy, plan.reason
            );
        }
    }

    fn rerun(&self, db: &Connection, sql: &str) -> rusqlite::Result<Vec<Vec<Value>>> {
        let mut statement = db.prepare_cached(sql)?;
        let width = statement.column_count();
        statement
            .query_map(params_from_iter(self.params.iter().map(Value::as_param)), |row| {
                (0..width).map(|column| row.get(column)).collect()
            })?
            .collect()
    }

    fn judge(&mut self, db: &Connection) -> Result<(), String> {
        let fresh = self.rerun(db, &self.query.sql);
        match self.subscription.try_recv() {
            _ if self.has_ended => return Ok(()),
            Ok(Some(update)) => self.take(&update)?,
            Ok(None) if self.was_rebound => return Err("a rebind was not answered".into()),
            Ok(None) => {}
            Err(error) => {
                self.has_ended = true;
                return fresh.map_or(Ok(()), |_| Err(format!("it ended with {error}")));
            }
        }
        if self.subscription.try_recv() != Ok(None) {
            return Err("two updates for one transaction".into());
        }
        match (fresh, self.replica.error()) {
            (Err(_), Some(_)) => Ok(()),
            // Whether a row beyond the LIMIT is evaluated, and so can fail, depends on SQLite's plan.
            (Err(_), None) if self.query.sql != self.query.without_limit => Ok(()),
            (Err(error), None) => Err(format!("no error, though a rerun fails with {error}")),
            (Ok(_), Some(error)) => Err(format!("stalled with {error}")),
            (Ok(fresh), None) => self.compare(db, &fresh),
        }
    }

    fn take(&mut self, update: &Update) -> Result<(), String> {
        let before = self.replica.clone();
        let after = self.replica.apply(update).map_err(|error| error.to_string())?;
        let key_of = |row: &Row| {
            after.key().map(|key| key.iter().map(|&column| row.values()[column].clone()).collect::<Vec<_>>())
        };
        if after.key().is_some() && after.iter().map(key_of).collect::<HashSet<_>>().len() < after.len() {
            return Err(format!("the key is not unique in {after:?}"));
        }
        let (Update::Delta { operations, .. }, false) = (update, std::mem::take(&mut self.was_rebound))
        else {
            return Ok(());
        };
        let (old, new) = (bag(exact(before.rows())), bag(exact(after)));
        let surplus = |a: &Bag, b: &Bag| {
            a.iter().map(|(row, count)| count.saturating_sub(*b.get(row).unwrap_or(&0))).sum::<usize>()
        };
        if before.rows() == after || before.hash() == update.hash() {
            Err(format!("an update that changes nothing: {operations:?}"))
        } else if !self.query.sql.contains("ORDER")
            && self.query.order.is_none()
            && operations.len() > surplus(&old, &new) + surplus(&new, &old)
        {
            Err(format!("too many operations: {operations:?} on {:?}", before.rows()))
        } else {
            Ok(())
        }
    }

    fn compare(&self, db: &Connection, fresh: &[Vec<Value>]) -> Result<(), String> {
        let held = &exact(self.replica.rows());
        let seen = |rows: &[Vec<Value>]| {
            bag(rows.iter().map(|row| if self.query.is_loose { loose(row) } else { row.clone() }))
        };
        let is_right = match self.query.order {
            None => seen(held) == seen(fresh),
            Some((columns, _)) => {
                let sort_values =
                    |rows: &[Vec<Value>]| rows.iter().map(|row| loose(&row[..columns])).collect::<Vec<_>>();
                let is_among = |all: Bag| seen(held).iter().all(|(row, count)| all.get(row) >= Some(count));
                let all = || self.rerun(db, &self.query.without_limit).map(|all| seen(&all));
                sort_values(held) == sort_values(fresh)
                    && (is_among(seen(fresh)) || all().map_or(true, is_among))
            }
        };
        if is_right { Ok(()) } else { Err(format!("wrong rows\nheld:  {held:?}\nfresh: {fresh:?}")) }
    }
}

/// The tables, rebuilt from the change feed alone.
pub struct Mirror {
    feed: ChangeFeed,
    tables: HashMap<String, Bag>,
    last: u64,
    pub hears_outsiders: bool,
}

fn table(db: &Database, name: &str) -> Bag {
    bag(exact(&db.query(&format!("SELECT * FROM {name}"), ()).unwrap()))
}

impl Mirror {
    pub fn new(db: &Database, hears_outsiders: bool) -> Self {
        Self {
            feed: db.changes().unwrap(),
            tables: TABLES.map(|name| (name.to_owned(), table(db, name))).into(),
            last: 0,
            hears_outsiders,
        }
    }

    pub fn check(&mut self, db: &Database, story: &str) {
        // A row's change is logged after those of its cascades, so a count may be below zero for a while.
        let mut net: HashMap<(String, Vec<Value>), isize> = HashMap::new();
        while let Some(change) = self.feed.try_recv().unwrap() {
            assert!(
                std::mem::replace(&mut self.last, change.seq) < change.seq,
                "out of order: {change:?}\n{story}"
            );
            // Where a cascade comes back to the row being updated, SQLite's `old` is from before it. The key holds.
            if let Some(rows) = self.tables.get_mut("b").filter(|_| &*change.table == "b") {
                if let Some(before) = &change.before {
                    assert_eq!(
                        rows.extract_if(|row, _| row[0] == before.values()[0]).count(),
                        1,
                        "{change:?}\n{story}"
                    );
                }
                rows.extend(change.after.map(|after| (after.values().to_vec(), 1)));
                continue;
            }
            for (row, step) in [(&change.before, -1), (&change.after, 1)] {
                row.iter().for_each(|row| {
                    *net.entry((change.table.to_string(), row.values().to_vec())).or_default() += step
                });
            }
        }
        for ((name, row), step) in net {
            let count = self.tables.get_mut(&name).unwrap().entry(row).or_default();
            *count = count
                .checked_add_signed(step)
                .unwrap_or_else(|| panic!("a row of {name} was deleted twice\n{story}"));
        }
        for (name, rows) in &mut self.tables {
            rows.retain(|_, count| *count > 0);
            assert_eq!(*rows, table(db, name), "the feed does not rebuild {name}\n{story}");
        }
    }
}
