//! A manifest in the form in which a device uses it, and the change of the device's tables from one manifest to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::store::{HeldShape, change, damaged, first};
use super::tables::{SyncedTable, base_of};
use crate::protocol::json::read_value;
use crate::protocol::{Definition, Named, Principal, Schema as Checked};
use crate::sqlite::{Session, join, quote};
use crate::sync::manifest::{self, Manifest, places};
use crate::{Error, ErrorCode, Result, Transaction};

#[derive(Debug)]
pub(super) struct Schema {
    /// None before the first manifest.
    pub(super) digest: Option<String>,
    manifest: Manifest,
    pub(super) tables: BTreeMap<String, Arc<SyncedTable>>,
    pub(super) shapes: BTreeMap<String, SyncedShape>,
    pub(super) writes: BTreeMap<String, Named>,
    /// Whose claims the local writes bind.
    pub(super) user: Principal,
}

#[derive(Debug)]
pub(super) struct SyncedShape {
    pub(super) table: Arc<SyncedTable>,
    /// For each of the table's columns, where a row of the shape has its value.
    pub(super) values: Vec<Option<usize>>,
    pub(super) width: usize,
    /// Where a row of the shape has its key.
    pub(super) key: Vec<usize>,
    /// It takes a row of the shape.
    pub(super) put: String,
}

impl SyncedShape {
    fn new(shape: &manifest::Shape, described: &manifest::Table, table: Arc<SyncedTable>) -> Self {
        let values: Vec<_> =
            described.columns.iter().map(|name| shape.columns.iter().position(|own| own == name)).collect();
        let given = values.iter().map(|at| at.map_or("NULL".into(), |at| format!("?{}", at + 1)));
        let shown = (0..values.len()).filter(|at| values[*at].is_some() && !table.key.contains(at));
        let set = join(shown.map(|at| format!("{0} = excluded.{0}", table.columns[at])), ", ");
        let put = format!(
            "INSERT OR ABORT INTO {} ({}) VALUES ({}) ON CONFLICT ({}) DO {}",
            table.name,
            table.columns.join(", "),
            join(given, ", "),
            table.key_columns(""),
            if set.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {set}") }
        );
        Self { key: places(&described.key, &shape.columns), width: shape.columns.len(), table, values, put }
    }
}

/// The schema that the file had when it was last looked at.
#[derive(Debug, Default)]
pub(super) struct Installed(Mutex<Option<Arc<Schema>>>);

impl Installed {
    /// As of the session's transaction.
    pub(super) fn get(&self, session: &Session) -> Result<Arc<Schema>> {
        let digest = first::<(String,)>(session, "SELECT digest FROM main._livelite_sync_manifest", ())?
            .map(|row| row.0);
        let mut known = self.0.lock();
        if let Some(known) = known.as_ref().filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let stored = first(session, "SELECT digest, text FROM main._livelite_sync_manifest", ())?;
        let schema = match stored {
            Some::<(String, String)>((digest, text)) => Schema::parse(digest, &text)?,
            None => Schema::new(None, Manifest::default())?,
        };
        Ok(known.insert(schema.into()).clone())
    }
}

impl Schema {
    pub(super) fn parse(digest: String, text: &str) -> Result<Self> {
        Self::new(Some(digest), serde_json::from_str(text).map_err(|_| damaged())?)
    }

    fn new(digest: Option<String>, manifest: Manifest) -> Result<Self> {
        let synced = |(name, table): (&String, _)| (name.clone(), Arc::new(SyncedTable::new(name, table)));
        let tables: BTreeMap<_, _> = manifest.tables.iter().map(synced).collect();
        let shape = |(name, shape): (&String, &manifest::Shape)| {
            let (described, table) =
                manifest.tables.get(&shape.table).zip(tables.get(&shape.table)).ok_or_else(damaged)?;
            Ok((name.clone(), SyncedShape::new(shape, described, table.clone())))
        };
        let write = |(name, write): (&String, &manifest::LocalWrite)| {
            let (sql, params) = (write.sql.clone(), write.params.clone());
            Ok((
                name.clone(),
                Named::new(
                    Definition { sql, params, is_write: true, ..Definition::default() },
                    Checked::Trusted,
                )?,
            ))
        };
        let claim = |user: Principal, (name, json): (&String, &serde_json::Value)| {
            user.claim(name, read_value(json.clone()).unwrap_or_default())
        };
        Ok(Self {
            shapes: manifest.shapes.iter().map(shape).collect::<Result<_>>()?,
            writes: manifest.writes.iter().map(write).collect::<Result<_>>()?,
            user: manifest.claims.iter().fold(Principal::nobody(), claim),
            digest,
            tables,
            manifest,
        })
    }

    /// The tables that have to be made anew, or dropped, on the way to `next`. Their shapes are downloaded again.
    pub(super) fn tables_to_rebuild(&self, next: &Self, session: &Session) -> Result<BTreeSet<String>> {
        let ([old, new], mut names) = ([&self.manifest, &next.manifest], BTreeSet::new());
        for name in old.tables.keys().chain(new.tables.keys()) {
            // The application may have altered the table, or dropped it with its triggers.
            let found = "SELECT sql FROM main.sqlite_master WHERE name = ?1 AND \
                         (SELECT count(*) FROM main.sqlite_master WHERE tbl_name = ?1 AND name GLOB '_livelite_sync_*') = 3";
            let found = first::<(String,)>(session, found, [name])?.map(|row| row.0);
            if found.is_none() || found.as_ref() != new.tables.get(name).map(|table| &table.sql) {
                names.insert(name.clone());
            }
        }
        for held in HeldShape::all(session)?.iter().filter(|held| held.is_loaded) {
            if let (Some(old), Some(new)) = (old.shapes.get(&held.name), new.shapes.get(&held.name))
                && old != new
            {
                names.extend([old.table.clone(), new.table.clone()]);
            }
        }
        Ok(names)
    }

    pub(super) fn table_of(&self, shape: &str) -> Option<&String> {
        Some(&self.manifest.shapes.get(shape)?.table)
    }

    fn indexes(&self) -> impl Iterator<Item = (&String, &String, &String)> {
        self.manifest.tables.iter().flat_map(|(table, described)| {
            described.indexes.iter().map(move |(name, sql)| (table, name, sql))
        })
    }

    /// Those of its indexes that do not go on unchanged under `other`.
    fn indexes_apart<'a>(
        &'a self,
        other: &'a Self,
        rebuilt: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = (&'a String, &'a String, &'a String)> {
        self.indexes().filter(|index| rebuilt.contains(index.0) || !other.indexes().any(|own| own == *index))
    }

    /// Changes the tables, whose pending writes have been undone, and has `fill` put the rows in. Indexes are made after that, since
    /// the old rows may break a new unique index.
    pub(super) fn migrate<T>(
        &self,
        next: &Self,
        rebuilt: &BTreeSet<String>,
        transaction: &Transaction<'_>,
        fill: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        for (_, name, _) in self.indexes_apart(next, rebuilt) {
            transaction.execute_batch(&format!("DROP INDEX IF EXISTS main.{}", quote(name)))?;
        }
        let mut applications = Vec::new();
        for name in rebuilt {
            applications.extend(self.drop_table(name, transaction)?.into_iter().map(|sql| (name, sql)));
        }
        for (name, table) in next.tables.iter().filter(|(name, _)| rebuilt.contains(*name)) {
            let created = transaction.execute_batch(&format!(
                "{}; {}",
                next.manifest.tables[name].sql,
                table.create_sql(name)
            ));
            created.map_err(|error| {
                Error::new(
                    ErrorCode::Forbidden,
                    format!("cannot create the synced table {name}: {}", Error::from(error)),
                )
            })?;
        }
        for (name, sql) in applications {
            if let Some(Err(error)) = next.tables.get(name).map(|table| recreate(&sql, table, transaction)) {
                tracing::warn!(%error, table = name, "a trigger or an index of the application's no longer fits, and is dropped");
            }
        }
        let filled = fill()?;
        next.indexes_apart(self, rebuilt).try_for_each(|(.., sql)| transaction.execute_batch(sql))?;
        if self.digest != next.digest {
            change(transaction.session, "DELETE FROM main._livelite_sync_manifest", ())?;
            let row = (&next.digest, serde_json::json!(next.manifest).to_string());
            change(transaction.session, "INSERT INTO main._livelite_sync_manifest VALUES (?, ?)", row)?;
        }
        Ok(filled)
    }

    /// Returns the triggers and indexes that the application had made on it. Those triggers see every row go.
    fn drop_table(&self, name: &str, transaction: &Transaction<'_>) -> Result<Vec<String>> {
        let (session, Some(table)) = (transaction.session, self.tables.get(name)) else {
            return Ok(Vec::new());
        };
        let own = "SELECT sql FROM main.sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type <> 'table' AND sql NOTNULL AND name NOT GLOB '_livelite*'";
        let own: Vec<String> =
            session.rows(own, [&name.into()])?.iter().map(|row| row[0].to_string()).collect();
        if !own.is_empty() {
            transaction.execute_batch(&format!("DELETE FROM main.{}", table.name))?;
        }
        for name in [&table.name, &quote(&base_of(name)), &table.members] {
            transaction.execute_batch(&format!("DROP TABLE IF EXISTS main.{name}"))?;
        }
        Ok(own)
    }
}

/// SQLite checks a trigger's body only when a statement that fires it is prepared.
fn recreate(
    sql: &str,
    SyncedTable { name, columns, .. }: &SyncedTable,
    transaction: &Transaction<'_>,
) -> Result<()> {
    let set = join(columns.iter().map(|column| format!("{column} = {column}")), ", ");
    let writes = [
        format!("INSERT INTO {name} DEFAULT VALUES"),
        format!("UPDATE {name} SET {set}"),
        format!("DELETE FROM {name}"),
    ];
    transaction.attempt(|| {
        transaction.execute_batch(sql)?;
        Ok(writes.iter().try_for_each(|write| transaction.prepare(write).map(drop))?)
    })?
}
