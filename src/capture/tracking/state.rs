//! What the file says is tracked, checked against its schema.

use std::collections::BTreeMap;

use ahash::HashMap;
use web_time::{Duration, SystemTime};

use super::format::{DEFAULT_LOG_ROWS, FORMAT, LOG, Registered, Standing, TABLES, trigger_name};
use super::options::{TableTracking, TrackingState};
use super::{format, salvage};
use crate::capture::log::{Layout, NOW, op};
use crate::error::{Error, Result};
use crate::sqlite::{Catalog, Conflicts, Session, Table, TableKind, Trigger};
use crate::syntax::tokens;
use crate::value::Header;

const RENAMED: &str = "it was renamed";

#[derive(Debug, Default)]
pub(crate) struct Tracking {
    /// The format and the bound on the log, if anything is stored.
    pub(super) stored: Option<(i64, u64)>,
    /// How long the log keeps an entry, if the file says.
    pub(super) log_age: Option<Duration>,
    /// When the oldest values in the log are due to go, at the earliest.
    pub(super) expiry: Option<SystemTime>,
    /// By name in lower case.
    pub(super) tables: BTreeMap<String, Registered>,
    pub(super) layouts: HashMap<i64, Layout>,
    /// The number and the time of the last entry seen.
    pub(crate) cursor: Option<(i64, f64)>,
    /// Whether some of our objects are in the file, and not all of our tables.
    pub(super) is_damaged: bool,
    /// Whether there are triggers of no layout in use, as when a rebuild has put back those that it saved.
    pub(super) has_strays: bool,
}

impl Tracking {
    /// Reads what is stored, and judges it against the schema.
    pub(crate) fn reload(&mut self, session: &Session, catalog: &Catalog) -> Result<()> {
        let before = std::mem::replace(self, Self { cursor: self.cursor, ..Self::default() });
        let has = |name: &&str| catalog.table(name).is_some();
        let format = match has(&"_livelite_meta") {
            true => session.integer("SELECT coalesce(max(format), 0) FROM main._livelite_meta")?,
            false => 0,
        };
        if format > FORMAT {
            self.stored = Some((format, 0));
        } else if format == FORMAT && TABLES.iter().all(has) {
            self.stored =
                Some((format, session.integer("SELECT log_rows FROM main._livelite_meta")?.cast_unsigned()));
            self.log_age = format::stored_age(catalog);
            self.note_expiry(session)?;
            self.load_tables(session, catalog)?;
            self.has_strays = catalog.triggers.iter().any(|trigger| self.is_stray(trigger));
        } else {
            self.tables = salvage::tables(catalog, &before.tables);
            self.log_age = before.log_age.filter(|_| !self.tables.is_empty());
            self.is_damaged = !self.tables.is_empty() || TABLES.iter().any(has);
        }
        Ok(())
    }

    pub(super) fn load_tables(&mut self, session: &Session, catalog: &Catalog) -> Result<()> {
        let mut columns = session
            .prepare("SELECT name, logged FROM main._livelite_columns WHERE layout = ? ORDER BY position")?;
        let mut tables =
            session.prepare("SELECT layout, name, definition, active FROM main._livelite_tables")?;
        let mut rows = tables.query(())?;
        while let Some(row) = rows.next()? {
            let (layout, name): (i64, String) = (row.get(0)?, row.get(1)?);
            let columns: Vec<(String, bool)> =
                columns.query_map([layout], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let header = Header::unkeyed(columns.iter().filter(|(_, logged)| *logged).map(|(name, _)| name));
            self.layouts.insert(layout, Layout { table: name.as_str().into(), header });
            if row.get(3)? {
                let mut table = Registered {
                    layout,
                    name,
                    definition: row.get(2)?,
                    columns,
                    standing: Standing::Dormant(""),
                };
                table.standing = self.judge(&table, catalog);
                self.tables.insert(table.name.to_ascii_lowercase(), table);
            }
        }
        Ok(())
    }

    pub(super) fn judge(&self, registered: &Registered, catalog: &Catalog) -> Standing {
        let prefix = trigger_name(registered.layout, "");
        let is_own = |trigger: &&Trigger| !trigger.temporary && trigger.name.starts_with(&prefix);
        let own: Vec<_> = catalog.triggers.iter().filter(is_own).collect();
        if own.iter().any(|trigger| !trigger.table.eq_ignore_ascii_case(&registered.name)) {
            return Standing::Stale(RENAMED, true);
        }
        let dormant = |why| {
            if own.is_empty() && registered.definition.is_empty() {
                Standing::Dormant(why)
            } else {
                Standing::Stale(why, true)
            }
        };
        let Some(table) = catalog.table(&registered.name) else { return dormant("it was dropped") };
        let columns = registered.logged_columns(table);
        let wanted = match self.definitions(catalog, table, registered.layout, &columns) {
            Ok(wanted) => wanted,
            Err(why) => return dormant(why),
        };
        if own.len() != wanted.len() {
            return Standing::Stale("its triggers are gone or out of date, as when a table is rebuilt", true);
        }
        let is_in_place = |sql: &String| own.iter().any(|trigger| trigger.sql == *sql);
        let is_of_earlier_release = || {
            let is_stored = |conflicts: Conflicts| {
                let earlier = self.definitions_with(&conflicts, catalog, table, registered.layout, &columns);
                earlier.is_ok_and(|earlier| earlier.iter().all(is_in_place))
            };
            table.conflicts.iter().flat_map(Conflicts::of_earlier_releases).any(is_stored)
        };
        // The newest trigger fires first. One that fires before ours can end the chain, or write out of order.
        let mut later = catalog.triggers.iter().skip_while(|trigger| !is_own(trigger));
        if later.any(|trigger| {
            !is_own(&trigger) && !trigger.temporary && trigger.table.eq_ignore_ascii_case(&table.name)
        }) {
            Standing::Stale("a newer trigger on it fires before livelite's", true)
        } else if wanted.iter().all(is_in_place) && registered.definition == table.sql {
            Standing::Sound(columns.into())
        } else if registered.definition != table.sql {
            let unique_indexes = |sql: &str| sql.matches("EXISTS").count();
            let probe = own.iter().find(|trigger| trigger.name.ends_with("before_insert"));
            Standing::Stale(
                "its columns have changed",
                probe.is_none_or(|probe| unique_indexes(&probe.sql) != unique_indexes(&wanted[0])),
            )
        } else if wanted.iter().all(|sql| own.iter().any(|trigger| unquoted(&trigger.sql) == unquoted(sql))) {
            Standing::Stale("its triggers have a double-quoted string, which some writers refuse", false)
        } else if is_of_earlier_release() {
            Standing::Stale("its triggers can miss a row that is replaced by way of a default", false)
        } else {
            Standing::Stale("its unique indexes or triggers have changed", true)
        }
    }

    pub(super) fn definitions(
        &self,
        catalog: &Catalog,
        table: &Table,
        layout: i64,
        columns: &[usize],
    ) -> Result<Vec<String>, &'static str> {
        table.foreign.map_or(Ok(()), Err)?;
        self.definitions_with(table.conflicts_for_log()?, catalog, table, layout, columns)
    }

    fn definitions_with(
        &self,
        conflicts: &Conflicts,
        catalog: &Catalog,
        table: &Table,
        layout: i64,
        columns: &[usize],
    ) -> Result<Vec<String>, &'static str> {
        let triggers = LOG.triggers(catalog, table, conflicts, layout, columns, &self.trim())?.into_iter();
        Ok(triggers
            .map(|(suffix, definition)| {
                format!("CREATE TRIGGER {} {definition}", trigger_name(layout, suffix))
            })
            .collect())
    }

    /// Old entries go in batches, so that most writes touch only the log's last page.
    pub(super) fn trim(&self) -> String {
        let rows = self.stored.map_or(DEFAULT_LOG_ROWS, |(_, rows)| rows);
        let batch = ((rows / 16).next_power_of_two()).min(128) - 1;
        format!(
            "DELETE FROM _livelite_log WHERE seq <= ((SELECT max(seq) FROM _livelite_log) - {rows}) | {batch};"
        )
    }

    pub(super) fn has_log(&self) -> bool {
        matches!(self.stored, Some((FORMAT, _)))
    }

    /// Statements that take the log's next number, and leave it in `last_insert_rowid()`.
    pub(in crate::capture) fn reservation(&self) -> Option<String> {
        let insert =
            format!("INSERT INTO _livelite_log (time, layout, op) VALUES ({NOW}, 0, {});", op::NOTHING);
        self.has_log().then(|| insert + &self.trim())
    }

    pub(crate) fn check_format(&self) -> Result<()> {
        match self.stored {
            Some((format, _)) if format > FORMAT => Err(Error::bad_request(format!(
                "the file is tracked in format {format}, and this livelite knows format {FORMAT}: use a newer livelite"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn standing(&self, table: &str) -> Option<&Standing> {
        self.tables.get(&table.to_ascii_lowercase()).map(|registered| &registered.standing)
    }

    /// Whether every change to the table is in the log.
    pub(crate) fn logs(&self, table: &str) -> bool {
        matches!(self.standing(table), Some(Standing::Sound(_)))
    }

    /// Whether the table is meant to be tracked.
    pub(crate) fn knows(&self, table: &str) -> bool {
        matches!(self.standing(table), Some(Standing::Sound(_) | Standing::Stale(..)))
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.complaint().is_some()
    }

    /// Whether triggers of ours may be failing the application's writes.
    pub(crate) fn can_fail_writes(&self) -> bool {
        let is_renamed = |table: &Registered| matches!(table.standing, Standing::Stale(RENAMED, _));
        self.is_damaged || self.has_strays || self.tables.values().any(is_renamed)
    }

    /// What needs renewing, if anything does.
    pub(crate) fn complaint(&self) -> Option<String> {
        let of_table = |table: &Registered| match table.standing {
            Standing::Stale(why, _) => Some(format!("the tracking of {} is stale: {why}", table.name)),
            _ => None,
        };
        let leftovers =
            (self.is_damaged || self.has_strays).then(|| "the file holds leftovers of tracking".into());
        self.tables.values().find_map(of_table).or(leftovers)
    }

    /// Whether anything of ours is in the file.
    pub(crate) fn is_stored(&self) -> bool {
        self.stored.is_some() || self.is_damaged
    }

    /// The tables that should be in the log, and whose changes may be missing from it.
    pub(crate) fn leaking<'a>(
        &'a self,
        catalog: &'a Catalog,
    ) -> impl Iterator<Item = (&'a str, &'static str)> {
        self.tables.values().filter_map(|table| match table.standing {
            Standing::Stale(why, true) if catalog.table(&table.name).is_some() => {
                Some((table.name.as_str(), why))
            }
            _ => None,
        })
    }

    /// Whether it is a trigger of ours that belongs to no layout in use.
    pub(super) fn is_stray(&self, trigger: &Trigger) -> bool {
        salvage::layout_of(trigger)
            .is_some_and(|layout| self.tables.values().all(|table| table.layout != layout))
    }

    pub(crate) fn status(&self, catalog: &Catalog, table: &Table) -> TableTracking {
        let registered = self.tables.get(&table.name.to_ascii_lowercase());
        let is_on_it = |trigger: &Trigger| trigger.table.eq_ignore_ascii_case(&table.name);
        let (state, reason) = match (registered.map(|table| &table.standing), self.check_format()) {
            (_, Err(newer)) => (TrackingState::Untracked, newer.to_string()),
            _ if self.has_strays
                && catalog.triggers.iter().any(|trigger| is_on_it(trigger) && self.is_stray(trigger)) =>
            {
                (
                    TrackingState::Stale,
                    "it has outdated triggers of livelite's, which can fail its writes".into(),
                )
            }
            (Some(Standing::Sound(_)), _) => (TrackingState::Tracked, String::new()),
            (Some(Standing::Stale(why, _)), _) => (TrackingState::Stale, (*why).into()),
            (Some(Standing::Dormant(why)), _) => (TrackingState::Untracked, (*why).into()),
            _ if catalog
                .triggers
                .iter()
                .any(|trigger| is_on_it(trigger) && salvage::layout_of(trigger).is_some()) =>
            {
                (TrackingState::Stale, "it was renamed, which can fail its writes".into())
            }
            _ if table.kind == TableKind::Virtual => {
                (TrackingState::Untracked, "a virtual table cannot have triggers".into())
            }
            _ => {
                let obstacle = self.definitions(catalog, table, 0, &table.id).err();
                (
                    TrackingState::Untracked,
                    obstacle.unwrap_or("`livelite track` has not been run for it").into(),
                )
            }
        };
        let columns = registered.into_iter().flat_map(|table| &table.columns);
        let excluded = columns.filter(|(_, logged)| !logged).map(|(name, _)| name.clone()).collect();
        TableTracking { table: table.name.to_string(), state, reason, excluded }
    }
}

impl Registered {
    /// When an excluded column is gone, any new one may be that column, renamed, and stays out too.
    pub(super) fn logged_columns(&self, table: &Table) -> Vec<usize> {
        let is_cautious = self.columns.iter().any(|(name, logged)| !logged && table.column(name).is_none());
        let is_logged = |name: &str| {
            self.columns
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map_or(!is_cautious, |(_, logged)| *logged)
        };
        (0..table.columns.len())
            .filter(|column| table.id.contains(column) || is_logged(&table.columns[*column].name))
            .collect()
    }
}

/// The text of each token, without any quotes around it.
pub(super) fn unquoted(sql: &str) -> Option<Vec<String>> {
    Some(tokens::tokenize(sql)?.into_iter().map(|token| token.name().unwrap_or(token.text)).collect())
}
