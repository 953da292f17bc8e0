//! An exact, transactional log of row changes, filled by triggers in plain SQL.
//! `docs/tracking.md` gives the stored form of it, which is fixed.
//!
//! The victims of a `REPLACE` fire no trigger. So a BEFORE trigger copies the rows that stand in
//! the way to a side table, and the AFTER trigger logs those of them that are really gone.
//!
//! Where a failure can skip the AFTER trigger, a BEFORE trigger logs a schema event, which means "read
//! this table again". The AFTER trigger takes that back, so it stays only if the change was not logged.

use std::sync::Arc;

use web_time::{Duration, SystemTime};

use super::{Change, ChangeKind};
use crate::error::Result;
use crate::sqlite::{Catalog, ColumnSet, Conflicts, Session, Table, join, quote};
use crate::syntax::string;
use crate::value::{Header, Row, Value};

/// The values of the column `op`. An update is two entries in a row.
pub(super) mod op {
    /// Only takes up a sequence number.
    pub(crate) const NOTHING: i64 = 0;
    pub(crate) const INSERT: i64 = 1;
    pub(crate) const DELETE: i64 = 2;
    pub(crate) const BEFORE: i64 = 3;
    pub(crate) const AFTER: i64 = 4;
    /// `v0` is the table's name.
    pub(crate) const SCHEMA: i64 = 5;
}

pub(super) const NOW: &str = "julianday('now')";
/// SQLite allows 2,000 columns in a table, and the log has some of its own.
const MAX_COLUMNS: usize = 1990;

#[derive(Clone, Copy, Debug)]
pub(super) struct Log {
    pub(super) schema: &'static str,
    pub(super) entries: &'static str,
    pub(super) displaced: &'static str,
}

/// What the entries with one layout number hold.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) table: Arc<str>,
    /// The names of the columns `v0`, `v1` and so on. A rowid that has no column follows them.
    pub(super) header: Arc<Header>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) seq: i64,
    pub(super) time: f64,
    pub(super) layout: i64,
    pub(super) op: i64,
    pub(super) values: Vec<Value>,
}

impl Log {
    /// Creates its tables, or adds columns to them, so that they take rows of `width` values.
    pub(super) fn make_room(self, session: &Session, width: usize) -> Result<()> {
        let Self { schema, entries, displaced } = self;
        session.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {schema}.{entries} (seq INTEGER PRIMARY KEY, time, layout, op, v0);
             CREATE TABLE IF NOT EXISTS {schema}.{displaced} (time, layout, v0)"
        ))?;
        let present = session
            .integer(&format!("SELECT count(*) - 2 FROM pragma_table_info('{displaced}', '{schema}')"))?;
        for column in present as usize..width {
            session.execute_batch(&format!(
                "ALTER TABLE {schema}.{entries} ADD v{column}; ALTER TABLE {schema}.{displaced} ADD v{column}"
            ))?;
        }
        Ok(())
    }

    /// Hands `take` each entry after `seq`, in order, for as long as it returns true.
    pub(super) fn read(
        self,
        session: &Session,
        after: i64,
        mut take: impl FnMut(Entry) -> bool,
    ) -> Result<()> {
        let mut statement = session.prepare_cached(&format!(
            "SELECT * FROM {}.{} WHERE seq > ? ORDER BY seq",
            self.schema, self.entries
        ))?;
        let mut rows = statement.query([after])?;
        while let Some(row) = rows.next()? {
            let values =
                (4..row.as_ref().column_count()).map(|column| row.get(column)).collect::<Result<_, _>>()?;
            if !take(Entry {
                seq: row.get(0)?,
                time: row.get(1)?,
                layout: row.get(2)?,
                op: row.get(3)?,
                values,
            }) {
                break;
            }
        }
        Ok(())
    }

    /// Each trigger's suffix and the rest of its definition. `tail` is a statement to end each write with.
    pub(super) fn triggers(
        self,
        catalog: &Catalog,
        table: &Table,
        conflicts: &Conflicts,
        layout: i64,
        columns: &[usize],
        tail: &str,
    ) -> Result<Vec<(&'static str, String)>, &'static str> {
        if columns.len() > MAX_COLUMNS {
            return Err("it has too many columns");
        } else if catalog
            .triggers_on(&table.name)
            .any(|trigger| trigger.runs_before() && trigger.writes(&table.name))
        {
            return Err("one of its BEFORE triggers writes to it");
        }
        let prefix = if self.schema == "temp" { "main." } else { "" };
        let target = format!("{prefix}{}", quote(&table.name));
        Ok(Generator { log: self, table, target, layout, columns, nested: can_nest(catalog, table) }
            .triggers(conflicts, tail))
    }
}

/// Whether a write to the table can cause another between its own BEFORE and AFTER triggers.
fn can_nest(catalog: &Catalog, table: &Table) -> bool {
    let is_it = |name: &str| name.eq_ignore_ascii_case(&table.name);
    let starts = catalog.triggers_on(&table.name).next().is_some()
        || catalog.actions.iter().any(|action| is_it(&action.parent));
    let returns = || {
        catalog.user_triggers().any(|trigger| trigger.writes(&table.name))
            || catalog.actions.iter().any(|action| action.updates && is_it(&action.child))
    };
    starts && returns()
}

struct Generator<'a> {
    log: Log,
    table: &'a Table,
    target: String,
    layout: i64,
    columns: &'a [usize],
    /// Then the side table may hold an outer write's rows, and only those of earlier statements are cleared.
    nested: bool,
}

impl Generator<'_> {
    fn triggers(&self, conflicts: &Conflicts, tail: &str) -> Vec<(&'static str, String)> {
        let Self { log: Log { entries, displaced, .. }, target, layout, table, .. } = self;
        let (event, about) = (op::SCHEMA, string(&table.name));
        let take_back = format!(
            "UPDATE {entries} SET layout = 0, op = {}, v0 = NULL WHERE seq = (SELECT seq FROM {entries} \
             WHERE op = {event} AND layout = {layout} AND v0 = {about} ORDER BY seq DESC LIMIT 1); {tail}",
            op::NOTHING
        );
        let tail = if table.can_stop_midway { &take_back } else { tail };
        let (slots, name) =
            (join((0..self.columns.len()).map(|at| format!("v{at}")), ", "), quote(&table.name));
        let values = |row: &str| join(self.columns.iter().map(|&column| table.qualified(row, column)), ", ");
        let append = format!("INSERT INTO {entries} (time, layout, op, {slots})");
        let entry = |op: i64, row: &str| format!("{append} VALUES ({NOW}, {layout}, {op}, {});", values(row));
        let ours = format!("FROM {displaced} WHERE layout = {layout}");
        let clear = |also: &str| {
            if self.nested {
                format!("DELETE {ours} AND (time != {NOW} OR {also});")
            } else {
                format!("DELETE {ours};")
            }
        };
        let probe = |conditions: Vec<String>| {
            let any = join(
                conditions
                    .iter()
                    .map(|condition| format!("EXISTS (SELECT 1 FROM {target} WHERE {condition})")),
                " OR ",
            );
            let copies = conditions.iter().map(|condition| {
                let (row, known) = (values(&name), self.is_row(&name));
                format!(
                    " INSERT INTO {displaced} (time, layout, {slots}) SELECT {NOW}, {layout}, {row} FROM {target} \
                     WHERE {condition} AND NOT EXISTS (SELECT 1 {ours} AND {known});"
                )
            });
            format!("ON {target} WHEN {any} BEGIN {}{} END", clear("0"), copies.collect::<String>())
        };
        let confirm = |victim: &str| {
            format!(
                "{append} SELECT {NOW}, {layout}, {}, {slots} {ours} AND {victim}; {}",
                op::DELETE,
                clear(victim)
            )
        };
        let gone = format!(
            "({} OR NOT EXISTS (SELECT 1 FROM {target} WHERE {}))",
            self.is_row("new"),
            self.finds_row(&name)
        );
        let own_row = self.is_row("old");
        let follow = format!(
            " UPDATE {displaced} SET ({slots}) = ({}) WHERE layout = {layout} AND {own_row};",
            values("new")
        );
        let update = confirm(&format!("NOT {own_row} AND {gone}")) + if self.nested { &follow } else { "" };
        let unique = table.assignable_names(conflicts.columns);
        let mut triggers = vec![
            ("before_insert", format!("BEFORE INSERT {}", probe(conflicts.conditions.clone()))),
            (
                "before_update",
                format!("BEFORE UPDATE OF {unique} {}", probe(conflicts.others(table).collect())),
            ),
            (
                "insert",
                format!(
                    "AFTER INSERT ON {target} BEGIN {} {} {tail} END",
                    confirm(&gone),
                    entry(op::INSERT, "new")
                ),
            ),
            (
                "update",
                format!(
                    "AFTER UPDATE ON {target} BEGIN {update} {} {} {tail} END",
                    entry(op::BEFORE, "old"),
                    entry(op::AFTER, "new")
                ),
            ),
            (
                "delete",
                format!(
                    "AFTER DELETE ON {target} BEGIN DELETE {ours} AND {own_row}; {} {tail} END",
                    entry(op::DELETE, "old")
                ),
            ),
        ];
        if table.can_stop_midway {
            let warn = format!(
                "INSERT INTO {entries} (time, layout, op, v0) VALUES ({NOW}, {layout}, {event}, {about});"
            );
            for (suffix, write) in
                [("warn_insert", "INSERT"), ("warn_update", "UPDATE"), ("warn_delete", "DELETE")]
            {
                triggers.push((suffix, format!("BEFORE {write} ON {target} BEGIN {warn} END")));
            }
        }
        if self.nested {
            // Cascades run before the AFTER trigger, and must not take a row that is leaving by itself for a victim.
            let forget = format!("ON {target} BEGIN DELETE {ours} AND {own_row}; END");
            let id = table.assignable_names(ColumnSet::of(table.id.iter().copied()));
            triggers.push(("before_delete", format!("BEFORE DELETE {forget}")));
            triggers.push(("before_rekey", format!("BEFORE UPDATE OF {id} {forget}")));
        }
        triggers
    }

    /// Each id column with the side table's column for it.
    fn id(&self) -> impl Iterator<Item = (usize, String)> {
        let slots = self.columns.iter().enumerate().filter(|(_, column)| self.table.id.contains(column));
        slots.map(|(at, &column)| (column, format!("{}.v{at}", self.log.displaced)))
    }

    /// Whether the side table's row is `row`, byte for byte in its id.
    fn is_row(&self, row: &str) -> String {
        format!(
            "({})",
            join(
                self.id().map(|(column, slot)| format!("{slot} = {}", self.table.qualified(row, column))),
                " AND "
            )
        )
    }

    /// The same, in a form that can use the table's own index.
    fn finds_row(&self, row: &str) -> String {
        let seek =
            self.id().map(|(column, slot)| format!("{} = +{slot} AND ", self.table.qualified(row, column)));
        seek.collect::<String>() + &self.is_row(row)
    }
}

/// The time of a Julian day.
pub(super) fn time_of(day: f64) -> Option<SystemTime> {
    let millis = ((day - 2_440_587.5) * 86_400_000.0).round() as u64;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}

/// Turns entries into changes.
#[derive(Default)]
pub(super) struct Decoder {
    before: Option<Row>,
}

impl Decoder {
    pub(super) fn decode(&mut self, mut entry: Entry, layout: Option<&Layout>) -> Option<Change> {
        let (seq, time) = (entry.seq.cast_unsigned(), time_of(entry.time)?);
        if entry.op == op::SCHEMA {
            let table = entry.values.first()?.to_string().into();
            return Some(Change { seq, time, table, kind: ChangeKind::Schema, before: None, after: None });
        }
        let Layout { table, header } = layout?;
        entry.values.resize(header.columns.len(), Value::Null);
        let row = Some(Row::new(header, entry.values));
        let (kind, before, after) = match entry.op {
            op::INSERT => (ChangeKind::Insert, None, row),
            op::DELETE => (ChangeKind::Delete, row, None),
            op::AFTER => (ChangeKind::Update, self.before.take(), row),
            _ => {
                self.before = row;
                return None;
            }
        };
        Some(Change { seq, time, table: table.clone(), kind, before, after })
    }
}

impl Layout {
    pub(super) fn of(table: &Table, columns: &[usize]) -> Self {
        let named = columns.iter().map(|&column| &table.columns[column]).filter(|column| !column.hidden);
        Self { table: table.name.clone(), header: Header::unkeyed(named.map(|column| &column.name)) }
    }
}
