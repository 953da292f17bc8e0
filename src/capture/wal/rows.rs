//! From changed cells to hints, and to changes for the feed.

use std::borrow::Cow;

use ahash::HashMap;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::computed::Computed;
use super::log::Version;
use super::page::{self, Cell};
use super::unknown::Told;
use crate::capture::hints::TableHints;
use crate::capture::outside::OutsideChanges;
use crate::error::Result;
use crate::sqlite::{ColumnSet, Session, Table};
use crate::value::Affinity;
use crate::value::Value;

/// How a table's rows are stored.
#[derive(Debug)]
pub(super) struct Storage {
    /// By column, its place in a record. A virtual column has none.
    places: Vec<Option<usize>>,
    /// By column, whether a whole number in it is a real.
    is_real: Vec<bool>,
    /// By column, its value in a record from before it was added, if that is known.
    defaults: Vec<Option<Value>>,
    /// How many values of a record are the primary key. With rowids, none are.
    key_width: usize,
    width: usize,
    /// For a table with virtual columns.
    computed: Option<Computed>,
}

impl Storage {
    pub(super) fn of(table: &Table, session: &Session) -> Result<Self> {
        let name = [Value::from(&*table.name)];
        let columns = session
            .rows("SELECT upper(type), hidden = 2, dflt_value FROM pragma_table_xinfo(?, 'main')", &name)?;
        let key = "SELECT cid, key FROM pragma_index_xinfo((SELECT name FROM pragma_index_list(?, 'main') WHERE origin = 'pk'), 'main')";
        let (fields, is_set) =
            (if table.rowid.is_none() { session.rows(key, &name)? } else { Vec::new() }, |value: &Value| {
                *value == Value::Integer(1)
            });
        let order: Vec<Value> = match table.rowid {
            Some(_) => (0..)
                .zip(&columns)
                .filter(|(_, column)| !is_set(&column[1]))
                .map(|(index, _)| Value::Integer(index))
                .collect(),
            None => fields.iter().map(|field| field[0].clone()).collect(),
        };
        let is_real: Vec<bool> =
            table.columns.iter().map(|column| Affinity::is_real(&column.declared)).collect();
        Ok(Self {
            places: (0..table.columns.len())
                .map(|column| order.iter().position(|own| *own == Value::Integer(column as i64)))
                .collect(),
            defaults: table
                .columns
                .iter()
                .zip(&is_real)
                .map(|(column, &is_real)| added_default(column, is_real))
                .collect(),
            key_width: fields.iter().filter(|field| is_set(&field[1])).count(),
            width: order.len(),
            computed: columns
                .iter()
                .any(|column| is_set(&column[1]))
                .then(|| Computed::of(table, session))
                .flatten(),
            is_real,
        })
    }

    /// Hands `take` the rows that these cells were and are: first those that are gone, and then the others, by rowid.
    pub(super) fn each_change(
        &self,
        mut sides: [(Version<'_>, Vec<Cell<'_>>); 2],
        mut take: impl FnMut(RowChange<'_>),
    ) -> Told<()> {
        sides.iter_mut().for_each(|(_, cells)| cells.sort_by_key(|cell| cell.rowid));
        let [old, new] = sides.each_ref().map(|(version, cells)| {
            cells.iter().map(|cell| Ok((cell.rowid, record(*version, cell)?))).collect::<Told<Vec<_>>>()
        });
        let (old, new) = (old?, new?);
        let [old, new] = [&old, &new].map(|records| {
            records
                .iter()
                .map(|(rowid, record)| {
                    Ok(Stored { rowid: *rowid, values: page::values(record, self.width)? })
                })
                .collect::<Told<Vec<_>>>()
        });
        let id = |row: &Stored<'_>| {
            (
                row.rowid,
                row.values.iter().take(self.key_width).map(|&value| value.into()).collect::<Vec<Value>>(),
            )
        };
        let (old, new) = (old?, new?);
        let mut unpaired: HashMap<_, _> = old.iter().map(|row| (id(row), row)).collect();
        let pairs: Vec<_> = new.iter().map(|row| (unpaired.remove(&id(row)), row)).collect();
        for row in old.iter().filter(|row| !unpaired.is_empty() && unpaired.contains_key(&id(row))) {
            take(RowChange { before: Some(row), after: None, written: ColumnSet::ALL });
        }
        for (before, row) in pairs {
            let written = before.map_or(ColumnSet::ALL, |was| {
                let differs = |place: usize| !is_same(was.values.get(place), row.values.get(place));
                ColumnSet::of(
                    (0..self.places.len()).filter(|&column| self.places[column].is_some_and(differs)),
                )
            });
            if written != ColumnSet::default() {
                take(RowChange { before, after: Some(row), written });
            }
        }
        Ok(())
    }

    pub(super) fn hint(
        &self,
        table: &Table,
        change: RowChange<'_>,
        columns: &[usize],
        hints: &mut TableHints,
    ) {
        for row in change.before.into_iter().chain(change.after) {
            match self.values(table, row, columns.iter().copied()) {
                Some(values) => hints.push(change.written, values.into_iter()),
                None => hints.give_up(),
            }
        }
    }

    pub(super) fn feed(&self, table: &Table, change: RowChange<'_>, feed: &mut OutsideChanges<'_>) {
        let shown = || (0..table.columns.len()).filter(|&column| !table.columns[column].hidden);
        match [change.before, change.after].map(|row| Some(self.values(table, row?, shown()))) {
            [Some(None), _] | [_, Some(None)] => feed.give_up(&table.name),
            [before, after] => feed.add(&table.name, before.flatten(), after.flatten()),
        }
    }

    fn values(
        &self,
        table: &Table,
        row: &Stored<'_>,
        columns: impl Iterator<Item = usize>,
    ) -> Option<Vec<Value>> {
        columns.map(|column| self.value(table, row, column)).collect()
    }

    fn value(&self, table: &Table, row: &Stored<'_>, column: usize) -> Option<Value> {
        if table.rowid == Some(column) {
            return Some(Value::Integer(row.rowid));
        }
        let Some(place) = self.places[column] else {
            let computed = self.computed.as_ref()?;
            let inputs = computed.inputs.iter().map(|&input| self.value(table, row, input));
            return computed.value(table, column, &inputs.collect::<Option<Vec<_>>>()?);
        };
        match row.values.get(place) {
            Some(&ValueRef::Integer(whole)) if self.is_real[column] => Some(Value::Real(whole as f64)),
            Some(&value) => Some(value.into()),
            None => self.defaults[column].clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct RowChange<'a> {
    before: Option<&'a Stored<'a>>,
    after: Option<&'a Stored<'a>>,
    /// It is all columns when the row comes or goes.
    written: ColumnSet,
}

struct Stored<'a> {
    rowid: i64,
    values: Vec<ValueRef<'a>>,
}

fn is_same(a: Option<&ValueRef<'_>>, b: Option<&ValueRef<'_>>) -> bool {
    if let (Some(ValueRef::Real(a)), Some(ValueRef::Real(b))) = (a, b) {
        a.to_bits() == b.to_bits()
    } else {
        a == b
    }
}

pub(super) fn record<'a>(version: Version<'_>, cell: &Cell<'a>) -> Told<Cow<'a, [u8]>> {
    let mut record = Cow::Borrowed(cell.local);
    version.overflow(cell, |_, part| record.to_mut().extend_from_slice(part)).map(|()| record)
}

/// SQLite says what a column is in the rows from before `ADD COLUMN`, by adding one like it to a table of our own.
fn added_default(column: &crate::sqlite::Column, is_real: bool) -> Option<Value> {
    let Some(default) = &column.default else { return Some(Value::Null) };
    let kind = if is_real { "REAL" } else { column.affinity.type_name() };
    let scratch = Connection::open_in_memory().ok()?;
    scratch.execute_batch("CREATE TABLE t AS SELECT 0").ok()?;
    let add = |default: &str| scratch.execute(&format!("ALTER TABLE t ADD c {kind} DEFAULT {default}"), ());
    add(default).or_else(|_| add(&format!("({default})"))).ok()?;
    scratch.query_row("SELECT c FROM t", (), |row| row.get(0)).ok()
}
