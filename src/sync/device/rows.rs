//! Puts the server's rows into a device's tables, from which the pending writes have been undone.
//!
//! A row stays for as long as some shape holds it, and has values in the columns that those shapes show. A changed row is updated
//! in place. Where its unique value is still another row's, as in a swap, it is taken out, and put back when all rows are current.

use std::sync::Arc;

use ahash::{HashMap, HashSet};
use serde::Deserialize;

use super::outbox;
use super::schema::{Schema, SyncedShape};
use super::store::{HeldShape, change};
use super::tables::SyncedTable;
use crate::protocol::json::Cell;
use crate::sqlite::{Session, bind, join};
use crate::sync::manifest::hash_of;
use crate::sync::sketch::Sketch;
use crate::{Constraint, Error, ErrorCode, Result, Value};

/// Rows of one shape, to which the same is done.
#[derive(Deserialize)]
struct Run {
    shape: i64,
    op: Op,
    rows: Vec<Vec<Cell>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    /// The shape loses all its rows, and its whole result follows.
    Clear,
    /// It loses the rows with these hashes.
    Drop,
    /// It loses the rows with these keys.
    Delete,
    Put,
    /// These are no rows of a shape, but refusals.
    Refuse,
}

pub(super) fn malformed() -> Error {
    Error::new(ErrorCode::Internal, "the server sent a message that cannot be read")
}

pub(super) struct Applier<'a> {
    session: &'a Session,
    /// The shapes that the device holds, by number.
    shapes: HashMap<i64, &'a SyncedShape>,
    /// The rows that have been taken out, by their table's name and their key.
    displaced: HashMap<(&'a str, Values), (&'a SyncedTable, Values)>,
}

type Values = Vec<Value>;

fn run<'v>(session: &Session, sql: &str, values: impl IntoIterator<Item = &'v Value>) -> Result<()> {
    session.with_statement(sql, |statement| {
        bind(statement, values)?;
        Ok(statement.raw_execute().map(drop)?)
    })
}

/// The statement that returns the hashes of a shape's rows.
fn hashes_sql(table: &SyncedTable) -> String {
    format!("SELECT hash FROM {} WHERE shape = ?", table.members)
}

/// None where the shape's rows would take less room than a sketch of this size.
pub(super) fn sketch_of(
    session: &Session,
    number: i64,
    shape: &SyncedShape,
    cells: usize,
) -> Result<Option<Sketch>> {
    let (mut sketch, mut count) = (Sketch::new(cells), 0);
    session.with_statement(&hashes_sql(&shape.table), |statement| -> rusqlite::Result<()> {
        for hash in statement.query_map([number], |row| row.get::<_, i64>(0))? {
            sketch.toggle(hash?.cast_unsigned());
            count += 1;
        }
        Ok(())
    })?;
    Ok((cells <= 4 * count).then_some(sketch))
}

impl<'a> Applier<'a> {
    pub(super) fn new(session: &'a Session, schema: &'a Schema) -> Result<Self> {
        let known = |held: HeldShape| Some((held.number, schema.shapes.get(&held.name)?));
        let shapes = HeldShape::all(session)?.into_iter().filter_map(known).collect();
        Ok(Self { session, shapes, displaced: HashMap::default() })
    }

    /// `runs` is one part of a transfer. Rows of a shape that has been left meanwhile are passed over.
    pub(super) fn apply(&mut self, runs: &str) -> Result<()> {
        for Run { shape: number, op, rows } in
            serde_json::from_str::<Vec<Run>>(runs).map_err(|_| malformed())?
        {
            let mut rows = rows.into_iter().map(Cell::values);
            match (op, self.shapes.get(&number).copied()) {
                (Op::Refuse, _) => rows.try_for_each(|row| match row.as_slice() {
                    [Value::Integer(number), Value::Text(code), Value::Text(why)] => {
                        outbox::refuse(self.session, *number, code, why)
                    }
                    _ => Err(malformed()),
                })?,
                (_, None) => {}
                (Op::Clear, Some(_)) => {
                    self.clear(number)?;
                    change(
                        self.session,
                        "UPDATE main._livelite_sync_shapes SET is_loaded = 1 WHERE number = ?",
                        [number],
                    )?;
                }
                (Op::Drop, Some(shape)) => self.drop_hashes(number, shape, &rows.flatten().collect())?,
                (Op::Delete, Some(shape)) => self.remove(number, shape, rows)?,
                (Op::Put, Some(shape)) => self.put(number, shape, rows)?,
            }
        }
        Ok(())
    }

    /// To be called after the last part of each transfer.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.displaced.drain().try_for_each(|(_, (table, row))| {
            let values = join(row.iter().map(|_| "?"), ", ");
            run(
                self.session,
                &format!(
                    "INSERT OR ABORT INTO {} ({}) VALUES ({values})",
                    table.name,
                    table.columns.join(", ")
                ),
                &row,
            )
        })
    }

    pub(super) fn clear(&self, number: i64) -> Result<()> {
        let Some(shape) = self.shapes.get(&number) else { return Ok(()) };
        let some_keys = format!(
            "SELECT {} FROM {} WHERE shape = ? LIMIT 1000",
            shape.table.member_key, shape.table.members
        );
        loop {
            let keys = self.session.rows(&some_keys, [&number.into()])?;
            if keys.is_empty() {
                return Ok(());
            }
            self.remove(number, shape, keys.into_iter())?;
        }
    }

    fn drop_hashes(&self, number: i64, shape: &SyncedShape, hashes: &HashSet<Value>) -> Result<()> {
        let (mut keys, SyncedTable { members, member_key, .. }) = (Vec::new(), &*shape.table);
        self.session.each_row(
            &format!("SELECT {member_key}, hash FROM {members} WHERE shape = ?"),
            [&number.into()],
            |mut row| {
                keys.extend(row.pop().is_some_and(|hash| hashes.contains(&hash)).then_some(row));
                Ok(())
            },
        )?;
        self.remove(number, shape, keys.into_iter())
    }

    fn remove(&self, number: i64, shape: &SyncedShape, keys: impl Iterator<Item = Vec<Value>>) -> Result<()> {
        let (session, SyncedTable { name, members, has_key, member_has_key, columns, .. }) =
            (self.session, &*shape.table);
        let others = self
            .shapes
            .iter()
            .filter(|(other, own)| **other != number && Arc::ptr_eq(&own.table, &shape.table));
        let others: Vec<(Value, &SyncedShape)> = others.map(|(other, own)| (other.into(), *own)).collect();
        let member = format!("FROM {members} WHERE {member_has_key} AND shape = ?");
        let (leave, is_member) = (format!("DELETE {member}"), format!("SELECT 1 {member}"));
        let (delete, number) = (format!("DELETE FROM {name} WHERE {has_key}"), Value::from(number));
        for key in keys {
            run(session, &leave, key.iter().chain([&number]))?;
            let mut holders = Vec::new();
            for (other, holder) in &others {
                holders.extend(session.rows(&is_member, key.iter().chain([other]))?.first().map(|_| *holder));
            }
            let is_lost = |&at: &usize| {
                shape.values[at].is_some() && holders.iter().all(|holder| holder.values[at].is_none())
            };
            if holders.is_empty() {
                run(session, &delete, &key)?;
            } else if let lost =
                join((0..columns.len()).filter(is_lost).map(|at| format!("{} = NULL", columns[at])), ", ")
                && !lost.is_empty()
            {
                run(session, &format!("UPDATE OR ABORT {name} SET {lost} WHERE {has_key}"), &key)?;
            }
        }
        Ok(())
    }

    fn put(
        &mut self,
        number: i64,
        shape: &'a SyncedShape,
        rows: impl Iterator<Item = Vec<Value>>,
    ) -> Result<()> {
        let (table, number) = (&*shape.table, Value::from(number));
        let join_shape =
            format!("REPLACE INTO {} VALUES (?, {}?)", table.members, "?, ".repeat(shape.key.len()));
        for row in rows {
            (row.len() == shape.width).then_some(()).ok_or_else(malformed)?;
            let (key, hash) =
                (shape.key.iter().map(|&at| &row[at]), Value::from(hash_of(&row).cast_signed()));
            run(self.session, &join_shape, [&number].into_iter().chain(key.clone()).chain([&hash]))?;
            let place = || (table.name.as_str(), key.clone().cloned().collect());
            if self.displaced.is_empty() || !self.displaced.contains_key(&place()) {
                match run(self.session, &shape.put, &row) {
                    Err(error) if error.constraint() == Some(Constraint::Unique) => {
                        self.take_out(table, place().1)?
                    }
                    outcome => {
                        outcome?;
                        continue;
                    }
                }
            }
            let held = self.displaced.get_mut(&place()).into_iter().flat_map(|(_, held)| held);
            held.zip(&shape.values)
                .for_each(|(value, at)| at.iter().for_each(|&at| value.clone_from(&row[at])));
        }
        Ok(())
    }

    fn take_out(&mut self, table: &'a SyncedTable, key: Vec<Value>) -> Result<()> {
        let SyncedTable { name, has_key, columns, .. } = table;
        let old = self
            .session
            .rows(&format!("DELETE FROM {name} WHERE {has_key} RETURNING {}", columns.join(", ")), &key)?
            .pop();
        self.displaced.insert((name, key), (table, old.unwrap_or_else(|| vec![Value::Null; columns.len()])));
        Ok(())
    }
}
