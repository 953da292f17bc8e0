//! The change feed's record of our own writes to untracked tables, and of schema changes. It is a
//! TEMP log, so a rollback takes its entries back, and it exists only while somebody listens.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::change::{Change, ChangeKind};
use super::log::{Decoder, Layout, Log, NOW, op};
use super::tracking::Tracking;
use super::triggers::drop_temporary;
use crate::error::Result;
use crate::sqlite::{Catalog, Session, TableKind, is_internal};
use crate::value::Header;

const LOG: Log = Log { schema: "temp", entries: "_livelite_feed", displaced: "_livelite_feed_displaced" };
const NAME_PREFIX: &str = "_livelite_feed_";
const DEFINITIONS: &str = "SELECT name, sql FROM main.sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' \
                           AND name NOT GLOB '_livelite*' AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')";

#[derive(Debug, Default)]
pub(crate) struct Feed {
    pub(crate) active: bool,
    layouts: Vec<Layout>,
    /// The columns of each table whose changes the stored log may lack.
    pub(super) untracked: BTreeMap<Arc<str>, Arc<Header>>,
    is_newly_installed: bool,
    last_seq: u64,
}

impl Feed {
    pub(crate) fn drop_triggers(&self, session: &Session) -> Result<()> {
        session.with_own_writes(|| drop_temporary(session, NAME_PREFIX))
    }

    pub(crate) fn stop(&mut self, session: &Session) -> Result<()> {
        (self.active, self.layouts, self.untracked) = Default::default();
        self.drop_triggers(session)?;
        let tables =
            [LOG.entries, LOG.displaced, "_livelite_feed_known", "_livelite_feed_seq", "_livelite_counters"];
        let script: String = tables.map(|table| format!("DROP TABLE IF EXISTS temp.{table};")).concat();
        session.with_own_writes(|| Ok(session.execute_batch(&script)?))
    }

    /// Starts recording, or brings the triggers up to a new schema and records what is new in it.
    /// `writing` says that the transaction may write to the main database.
    pub(crate) fn install(
        &mut self,
        session: &Session,
        catalog: &Catalog,
        tracking: &Tracking,
        writing: bool,
    ) -> Result<()> {
        self.drop_triggers(session)?;
        // A table that has just been tracked stays here until the next drain, since it may have changed before that.
        self.untracked.retain(|name, _| catalog.table(name).is_some());
        let users_tables = || {
            catalog.tables().filter(|table| table.kind == TableKind::Ordinary && !is_internal(&table.name))
        };
        for table in users_tables() {
            if !tracking.knows(&table.name) && !table.name.starts_with("_litestream_") {
                let all: Vec<usize> = (0..table.columns.len()).collect();
                self.untracked.insert(table.name.clone(), Layout::of(table, &all).header);
            }
        }
        let untracked = users_tables().filter(|table| !tracking.logs(&table.name));
        let untracked: Vec<_> = untracked.filter(|_| !session.is_read_only()).collect();
        LOG.make_room(session, untracked.iter().map(|table| table.columns.len()).max().unwrap_or(0))?;
        session.execute_batch(&format!(
            "CREATE TEMP TABLE IF NOT EXISTS _livelite_feed_known AS {DEFINITIONS};
             CREATE TEMP TABLE IF NOT EXISTS _livelite_feed_seq (entry INTEGER PRIMARY KEY, seq)"
        ))?;
        // Beside a stored log, each entry takes a number from it, so that all changes have one order.
        let numbering = tracking.reservation().map_or_else(String::new, |reserve| {
            format!(
                "CREATE TEMP TRIGGER {NAME_PREFIX}number AFTER INSERT ON {} BEGIN {reserve} \
                 INSERT INTO _livelite_feed_seq VALUES (new.seq, last_insert_rowid()); END;",
                LOG.entries
            )
        });
        let mark = |table: &str| {
            format!(
                "INSERT INTO {} (time, layout, op, v0) SELECT {NOW}, 0, {}, {table}",
                LOG.entries,
                op::SCHEMA
            )
        };
        let differences = format!(
            "{} FROM (SELECT name FROM (SELECT * FROM _livelite_feed_known EXCEPT {DEFINITIONS}) \
             UNION SELECT name FROM ({DEFINITIONS} EXCEPT SELECT * FROM _livelite_feed_known)); \
             DELETE FROM _livelite_feed_known; INSERT INTO _livelite_feed_known {DEFINITIONS};",
            mark("name")
        );
        session.execute_batch(&if writing { numbering + &differences } else { differences + &numbering })?;
        for table in untracked {
            let columns: Vec<usize> = (0..table.columns.len()).collect();
            let layout = self.layouts.len() as i64;
            self.layouts.push(Layout::of(table, &columns));
            // Where rows cannot be told exactly, listeners are told to read the table again.
            let conflicts = table.conflicts_for_log();
            let triggers =
                conflicts.and_then(|conflicts| LOG.triggers(catalog, table, conflicts, layout, &columns, ""));
            let triggers = triggers.unwrap_or_else(|_| {
                let (target, name) = (crate::sqlite::quote(&table.name), crate::syntax::string(&table.name));
                let once = format!(
                    "WHERE NOT EXISTS (SELECT 1 FROM {} WHERE op = {} AND v0 = {name})",
                    LOG.entries,
                    op::SCHEMA
                );
                ["INSERT", "UPDATE", "DELETE"]
                    .map(|event| {
                        (event, format!("BEFORE {event} ON main.{target} BEGIN {} {once}; END", mark(&name)))
                    })
                    .into()
            });
            for (suffix, definition) in triggers {
                session.execute_batch(&format!(
                    "CREATE TEMP TRIGGER {NAME_PREFIX}{layout}_{suffix} {definition}"
                ))?;
            }
        }
        (self.active, self.is_newly_installed) = (true, true);
        Ok(())
    }

    /// Empties the log and merges it with `stored`, the changes to tracked tables, and with other processes' changes
    /// to the other tables. Returns `None` if there are more than `limit`.
    pub(crate) fn drain(
        &mut self,
        session: &Session,
        mut stored: Vec<Change>,
        mut outside: Vec<Change>,
        tracking: &Tracking,
        limit: usize,
    ) -> Result<Option<Vec<Arc<Change>>>> {
        let position = tracking.position();
        let (mut own, mut decoder, mut any) = (Vec::new(), Decoder::default(), false);
        LOG.read(session, 0, |entry| {
            let layout = self.layouts.get(entry.layout as usize);
            own.extend(decoder.decode(entry, layout));
            any = true;
            own.len() <= limit
        })?;
        let is_complete = own.len() <= limit;
        // A table is not announced by two sources.
        let repeats = |change: &Change, earlier: &[Change]| {
            let is_event = |change: &Change| change.kind == ChangeKind::Schema;
            is_event(change) && earlier.iter().any(|other| is_event(other) && other.table == change.table)
        };
        outside.retain(|change| !repeats(change, &own));
        own.extend(outside);
        own.retain(|change| !repeats(change, &stored));
        if std::mem::take(&mut self.is_newly_installed) {
            self.untracked.retain(|name, _| !tracking.knows(name));
        }
        let mut reserved =
            session.prepare_cached("SELECT max(seq) FROM _livelite_feed_seq WHERE entry = ?")?;
        for change in &mut own {
            let seq: Option<i64> = reserved.query_row([change.seq.cast_signed()], |row| row.get(0))?;
            // A number that the stored log may yet give out must not be made up.
            change.seq = seq.map(i64::cast_unsigned).or(position).unwrap_or(self.last_seq + 1);
            self.last_seq = self.last_seq.max(change.seq);
        }
        if any {
            session.keeping_counters(|| {
                session.run("DELETE FROM temp._livelite_feed")?;
                session.run("DELETE FROM temp._livelite_feed_seq")
            })?;
        }
        self.last_seq = self.last_seq.max(position.unwrap_or(0));
        stored.extend(own);
        stored.sort_by_key(|change| change.seq);
        Ok(is_complete.then(|| stored.into_iter().map(Arc::new).collect()))
    }
}
