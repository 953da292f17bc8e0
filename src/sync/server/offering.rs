//! What devices get of one database, under one schema and one config.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::local_writes::Trial;
use super::shapes::Origin;
use super::tables::DeviceTable;
use crate::protocol::json::to_json;
use crate::protocol::{Named, Principal};
use crate::sqlite::Catalog;
use crate::sync::manifest::{LocalWrite, Manifest, Shape, places};
use crate::syntax::tokens;
use crate::{Database, Error, Result};

type Statements = BTreeMap<String, Arc<Named>>;

#[derive(Debug)]
pub(crate) struct Offering {
    catalog: Arc<Catalog>,
    pub(super) schema_version: i64,
    /// The shapes and the local writes of the config.
    statements: Statements,
    /// Without claims.
    manifest: Manifest,
    queries: BTreeMap<String, ShapeQuery>,
    /// The statements that do not fit the schema, by name. Devices queue such a write, and wait for such a shape.
    pub(crate) misfits: Vec<(String, Error)>,
}

#[derive(Debug)]
pub(crate) struct ShapeQuery {
    /// It returns each key once.
    pub(crate) sql: String,
    /// Where a row has its key.
    pub(crate) key: Vec<usize>,
}

fn for_devices(all: &Statements) -> impl Iterator<Item = (&String, &Arc<Named>)> {
    all.iter().filter(|(_, named)| named.definition.is_for_devices)
}

impl Offering {
    /// `known` is returned if it still holds.
    pub(crate) fn of(db: &Database, all: &Statements, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        let indexes =
            "SELECT tbl_name, name, sql FROM main.sqlite_master WHERE type = 'index' AND sql NOTNULL";
        let (catalog, schema_version, indexes) = db.shared().inspect(|session, capture| {
            Ok((
                capture.catalog.clone(),
                session.integer("PRAGMA main.schema_version")?,
                session.rows(indexes, [])?,
            ))
        })?;
        if let Some(known) = known.filter(|known| Arc::ptr_eq(&known.catalog, &catalog) && known.fits(all)) {
            return Ok(known.clone());
        }
        let statements: Statements =
            for_devices(all).map(|(name, named)| (name.clone(), named.clone())).collect();
        let (manifest, queries, misfits) = Default::default();
        let mut offering = Self { catalog, schema_version, statements, manifest, queries, misfits };
        let indexes_on = |table: &str| {
            let own = indexes.iter().filter(|index| index[0].to_string().eq_ignore_ascii_case(table));
            own.map(|index| (index[1].to_string(), index[2].to_string())).collect()
        };
        let trial = Trial::new()?;
        let origins = offering.add_shapes(db);
        offering.add_tables(&origins, indexes_on, &trial);
        offering.add_writes(&trial)?;
        Ok(offering.into())
    }

    fn add_shapes(&mut self, db: &Database) -> Vec<(String, Origin)> {
        let mut origins = Vec::new();
        for (name, named) in self.statements.iter().filter(|(_, named)| named.definition.is_shape()) {
            let sql = tokens::split_at_semicolon(tokens::skip_blanks(&named.definition.sql)).0;
            let found = db
                .explain(sql, ())
                .and_then(|plan| Ok((Origin::of(sql, &plan.columns, &self.catalog)?, plan.key)));
            let (origin, proven_key) = match found {
                Ok(found) => found,
                Err(error) => {
                    self.misfits.push((name.clone(), error));
                    continue;
                }
            };
            let names = |columns: &[usize]| {
                Vec::from_iter(columns.iter().map(|&at| origin.table.columns[at].name.clone()))
            };
            let (columns, key) = (names(&origin.columns), names(&origin.key));
            let key = places(&key, &columns);
            // A join can return a row more than once.
            let is_keyed = proven_key.is_some_and(|proven| proven.iter().all(|column| key.contains(column)));
            let sql = if is_keyed { sql.into() } else { format!("SELECT DISTINCT * FROM ({sql}\n)") };
            self.queries.insert(name.clone(), ShapeQuery { sql, key });
            self.manifest
                .shapes
                .insert(name.clone(), Shape { table: origin.table.name.to_string(), columns });
            origins.push((name.clone(), origin));
        }
        origins
    }

    fn add_tables(
        &mut self,
        origins: &[(String, Origin)],
        indexes_on: impl Fn(&str) -> BTreeMap<String, String>,
        trial: &Trial,
    ) {
        let mut by_table = BTreeMap::<&str, (&String, Vec<&Origin>)>::new();
        for (name, origin) in origins {
            by_table.entry(&origin.table.name).or_insert((name, Vec::new())).1.push(origin);
        }
        for (table, (first_shape, shapes)) in by_table {
            let described = DeviceTable::new(&shapes, &self.catalog).describe(&indexes_on(table));
            let unreadable = || Error::bad_request(format!("the definition of {table} cannot be read"));
            match described.ok_or_else(unreadable).and_then(|table| trial.create(&table).map(|()| table)) {
                Ok(described) => _ = self.manifest.tables.insert(table.into(), described),
                Err(error) => self.misfits.push((first_shape.clone(), error)),
            }
        }
    }

    fn add_writes(&mut self, trial: &Trial) -> Result<()> {
        let catalog = trial.catalog()?;
        for (name, named) in self.statements.iter().filter(|(_, named)| named.definition.is_write) {
            let (sql, params) = (named.definition.sql.clone(), named.own_types());
            match trial.check(&sql, &catalog) {
                Ok(()) => _ = self.manifest.writes.insert(name.clone(), LocalWrite { sql, params }),
                Err(error) => self.misfits.push((name.clone(), error)),
            }
        }
        Ok(())
    }

    /// Whether the config still has the same shapes and local writes.
    pub(crate) fn fits(&self, all: &Statements) -> bool {
        let [own, others] = [&self.statements, all]
            .map(|all| for_devices(all).map(|(name, named)| (name, &named.definition)));
        own.eq(others)
    }

    pub(crate) fn has_broken_shape(&self) -> bool {
        self.misfits.iter().any(|(name, _)| self.statements[name].definition.is_shape())
    }

    pub(crate) fn shape(&self, name: &str) -> Option<(&Named, &ShapeQuery)> {
        Some((self.statements.get(name)?, self.queries.get(name)?))
    }

    /// The manifest as this user's devices get it.
    pub(crate) fn manifest_for(&self, principal: &Principal) -> String {
        let claims = self.manifest.writes.keys().flat_map(|name| self.statements[name].claims());
        let claims = claims.filter_map(|name| Some((name.into(), to_json(principal.claim_named(name)?))));
        serde_json::json!(Manifest { claims: claims.collect(), ..self.manifest.clone() }).to_string()
    }

    /// The names of a device's tables.
    #[cfg(feature = "cli")]
    pub(crate) fn tables(&self) -> impl Iterator<Item = &String> {
        self.manifest.tables.keys()
    }

    /// A database with a device's tables, and no rows.
    #[cfg(feature = "cli")]
    pub(crate) fn blank_device(&self) -> Result<Database> {
        let db = Database::open_in_memory()?;
        self.manifest
            .tables
            .values()
            .try_for_each(|table| db.execute_batch(&table.sql).map(drop))
            .map(|()| db)
    }
}
