//! Storing, renewing and removing tracking. Each function runs inside a write transaction, and
//! the caller reloads afterwards.

use web_time::SystemTime;

use super::format::{DEFAULT_LOG_ROWS, FORMAT, LOG, Registered, Standing, TABLES, trigger_name};
use super::options::Track;
use super::state::Tracking;
use super::{age, salvage};
use crate::capture::log::{NOW, op};
use crate::error::{Error, Result};
use crate::sqlite::{Catalog, SYNC_PREFIX, Session, Table, TableKind, Trigger, is_internal, quote};

const MIN_LOG_ROWS: u64 = 10;

fn drop_triggers<'a>(session: &Session, catalog: &'a Catalog, prefix: &str) -> Result<Vec<&'a Trigger>> {
    let ours: Vec<_> = catalog
        .triggers
        .iter()
        .filter(|trigger| {
            !trigger.temporary && trigger.name.starts_with(prefix) && !trigger.name.starts_with(SYNC_PREFIX)
        })
        .collect();
    ours.iter().try_for_each(|trigger| {
        session.execute_batch(&format!("DROP TRIGGER IF EXISTS main.{}", quote(&trigger.name)))
    })?;
    Ok(ours)
}

fn remove_all(session: &Session, catalog: &Catalog) -> Result<()> {
    drop_triggers(session, catalog, crate::sqlite::PREFIX)?;
    Ok(TABLES
        .iter()
        .try_for_each(|name| session.execute_batch(&format!("DROP TABLE IF EXISTS main.{name}")))?)
}

impl Tracking {
    pub(crate) fn track(&mut self, session: &Session, catalog: &Catalog, what: &Track) -> Result<()> {
        self.check_format()?;
        let obstacle = |table: &Table| self.definitions(catalog, table, 0, &table.id).err();
        let mut tables: Vec<&Table> = what
            .tables
            .iter()
            .map(|name| catalog.require(session, name).map(AsRef::as_ref))
            .collect::<Result<_>>()?;
        if let Some((table, why)) = tables.iter().find_map(|table| Some((&table.name, obstacle(table)?))) {
            return Err(Error::bad_request(format!("{table} cannot be tracked: {why}")));
        } else if tables.is_empty() {
            tables.extend(
                catalog
                    .tables()
                    .map(AsRef::as_ref)
                    .filter(|table| table.kind == TableKind::Ordinary && obstacle(table).is_none()),
            );
        }
        let mut wanted = self.tables.clone();
        for table in tables {
            let (name, standing) = (table.name.to_string(), Standing::Stale("", false));
            wanted.entry(name.to_ascii_lowercase()).or_insert(Registered {
                layout: 0,
                name,
                definition: table.sql.clone(),
                columns: vec![],
                standing,
            });
        }
        for (name, column) in &what.excluded {
            let table = catalog.require(session, name)?;
            let refused = |why: &str| Error::bad_request(format!("cannot exclude {name}.{column}: {why}"));
            let registered = wanted
                .get_mut(&name.to_ascii_lowercase())
                .ok_or_else(|| refused("its table is not being tracked"))?;
            if table.id.contains(&table.column(column).ok_or_else(|| refused("there is no such column"))?) {
                return Err(refused("it identifies the row"));
            } else if !registered
                .columns
                .iter()
                .any(|(known, logged)| !logged && known.eq_ignore_ascii_case(column))
            {
                registered.columns.insert(0, (column.clone(), false));
                registered.standing = Standing::Stale("", registered.layout != 0);
            }
        }
        if what.log_rows.is_some_and(|rows| !(MIN_LOG_ROWS..=1 << 40).contains(&rows)) {
            return Err(Error::bad_request(format!("the log holds from {MIN_LOG_ROWS} to 2^40 rows")));
        } else if what.log_age.is_some_and(|age| !(1..=1 << 40).contains(&age.as_secs())) {
            return Err(Error::bad_request("the log keeps a change for from 1 to 2^40 seconds"));
        } else if wanted.is_empty() {
            return Ok(());
        } else if !self.has_log() {
            self.create(session, catalog, DEFAULT_LOG_ROWS)?;
        }
        if let Some(rows) = what.log_rows.filter(|&rows| self.stored != Some((FORMAT, rows))) {
            session.execute("UPDATE main._livelite_meta SET log_rows = ?", [rows.cast_signed()])?;
            self.stored = Some((FORMAT, rows));
            wanted
                .values_mut()
                .filter(|table| matches!(table.standing, Standing::Sound(_)))
                .for_each(|table| table.standing = Standing::Stale("", false));
        }
        (self.tables, self.log_age) = (wanted, what.log_age.or(self.log_age));
        self.renew(session, catalog, false)?;
        self.trim_old(session)
    }

    fn create(&mut self, session: &Session, catalog: &Catalog, log_rows: u64) -> Result<()> {
        remove_all(session, catalog)?;
        LOG.make_room(session, 1)?;
        // Numbers start from the clock, so that one from an earlier log is not taken for one of this.
        let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().max(1);
        session.execute_batch(&format!(
            "CREATE TABLE main._livelite_meta (format, log_rows, origin);
             CREATE TABLE main._livelite_tables (layout INTEGER PRIMARY KEY, name, definition, active);
             CREATE TABLE main._livelite_columns (layout, position, name, logged, PRIMARY KEY (layout, position)) WITHOUT ROWID;
             INSERT INTO main._livelite_meta VALUES ({FORMAT}, {log_rows}, {origin});
             INSERT INTO main._livelite_log (seq, time, layout, op) VALUES ({origin}, {NOW}, 0, {})",
            op::NOTHING
        ))?;
        self.stored = Some((FORMAT, log_rows));
        Ok(())
    }

    pub(crate) fn untrack(&self, session: &Session, catalog: &Catalog, names: &[&str]) -> Result<()> {
        self.check_format()?;
        let mut leaving = std::collections::BTreeMap::new();
        for name in names {
            match self.tables.get(&name.to_ascii_lowercase()) {
                Some(table) => drop(leaving.insert(table.layout, table)),
                None => drop(catalog.require(session, name)?),
            }
        }
        if names.is_empty() || leaving.len() == self.tables.len() {
            return remove_all(session, catalog);
        }
        for table in leaving.values() {
            drop_triggers(session, catalog, &trigger_name(table.layout, ""))?;
            // Followers find their place by number and time, so the entries stay, emptied.
            let layouts = "(SELECT layout FROM main._livelite_tables WHERE name = ?1 COLLATE NOCASE)";
            let emptied = age::emptied(session)?;
            session.execute(
                &format!("UPDATE main._livelite_log SET {emptied} WHERE layout IN {layouts}"),
                [&table.name],
            )?;
            for name in [LOG.displaced, "_livelite_columns", "_livelite_tables"] {
                session
                    .execute(&format!("DELETE FROM main.{name} WHERE layout IN {layouts}"), [&table.name])?;
            }
        }
        Ok(())
    }

    /// Swaps the stored triggers, which would block `DROP COLUMN`, for one that never fires. It
    /// follows its table through a rename.
    pub(crate) fn set_aside(&self, session: &Session) -> Result<()> {
        let sql = "SELECT name, tbl_name FROM main.sqlite_master WHERE type = 'trigger' AND name GLOB ?1 || '*' AND name NOT GLOB '*_lifted'";
        for table in self.tables.values() {
            let layouts = session.rows(
                "SELECT layout FROM main._livelite_tables WHERE active AND name = ?",
                [&table.name.as_str().into()],
            )?;
            for prefix in layouts.iter().map(|row| format!("_livelite_{}_", row[0])) {
                for trigger in session.rows(sql, [&prefix.as_str().into()])? {
                    let (name, on) = (quote(&trigger[0].to_string()), quote(&trigger[1].to_string()));
                    session.execute_batch(&format!(
                        "DROP TRIGGER main.{name};
                         CREATE TRIGGER IF NOT EXISTS main.{prefix}lifted BEFORE UPDATE OF _livelite ON {on} BEGIN SELECT 1; END"
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Renews what is stale. With `seamless`, no row has changed since it became so.
    pub(crate) fn renew(&mut self, session: &Session, catalog: &Catalog, seamless: bool) -> Result<()> {
        if !self.is_stale() {
            return Ok(());
        } else if self.is_damaged && self.tables.is_empty() {
            return remove_all(session, catalog);
        } else if self.is_damaged {
            self.create(session, catalog, salvage::log_rows(catalog))?;
        }
        for stray in catalog.triggers.iter().filter(|trigger| self.is_stray(trigger)) {
            session.execute_batch(&format!("DROP TRIGGER IF EXISTS main.{}", quote(&stray.name)))?;
        }
        let mut renewed: Vec<(String, &Registered, bool)> = Vec::new();
        for table in self.tables.values() {
            let Standing::Stale(_, leaking) = table.standing else { continue };
            let triggers = drop_triggers(session, catalog, &trigger_name(table.layout, ""))?;
            session
                .execute("UPDATE main._livelite_tables SET active = 0 WHERE layout = ?", [table.layout])?;
            // Both names stay tracked after a rename: a rebuild puts a new table under the old one.
            let new_name = triggers
                .first()
                .map(|trigger| &trigger.table)
                .filter(|name| !self.tables.contains_key(&name.to_ascii_lowercase()));
            renewed.extend(
                [&table.name]
                    .into_iter()
                    .chain(new_name)
                    .map(|name| (name.clone(), table, leaking && !seamless)),
            );
        }
        for (name, former, has_gap) in renewed.into_iter().filter(|(name, ..)| !is_internal(name)) {
            let definition = self.register(session, catalog, &name, former)?;
            if has_gap || definition != former.definition {
                session.execute(
                    &format!(
                        "INSERT INTO main._livelite_log (time, layout, op, v0) VALUES ({NOW}, 0, {}, ?)",
                        op::SCHEMA
                    ),
                    [&name],
                )?;
            }
        }
        let unused = "(SELECT layout FROM _livelite_tables WHERE NOT active AND layout NOT IN (SELECT layout FROM _livelite_log))";
        let cleanup = ["_livelite_displaced", "_livelite_columns", "_livelite_tables"]
            .map(|name| format!("DELETE FROM {name} WHERE layout IN {unused};"));
        session.execute_batch(&(self.trim() + &cleanup.concat()))?;
        self.store_age(session)
    }

    /// Stores a new layout for a table, with its triggers. Returns the definition stored, which is
    /// empty where the table is missing or cannot be tracked.
    fn register(
        &self,
        session: &Session,
        catalog: &Catalog,
        name: &str,
        former: &Registered,
    ) -> Result<String> {
        let layout = session.integer("SELECT coalesce(max(layout), 0) + 1 FROM main._livelite_tables")?;
        let (mut name, mut definition, mut columns) = (name, String::new(), former.columns.clone());
        if let Some(table) = catalog.table(name)
            && let logged = former.logged_columns(table)
            && let Ok(triggers) = self.definitions(catalog, table, layout, &logged)
        {
            LOG.make_room(session, logged.len())?;
            triggers.iter().try_for_each(|sql| session.execute_batch(sql))?;
            let named = table.columns.iter().enumerate().filter(|(_, column)| !column.hidden);
            columns = named.map(|(at, column)| (column.name.clone(), logged.contains(&at))).collect();
            (name, definition) = (&table.name, table.sql.clone());
        }
        session
            .execute("INSERT INTO main._livelite_tables VALUES (?, ?, ?, 1)", (layout, name, &definition))?;
        for (position, (name, logged)) in (0..).zip(columns) {
            session.execute(
                "INSERT INTO main._livelite_columns VALUES (?, ?, ?, ?)",
                (layout, position, name, logged),
            )?;
        }
        Ok(definition)
    }
}
