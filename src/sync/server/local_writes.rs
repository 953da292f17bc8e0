//! Whether a device can run a write, and gets what the server will get from the same rows.

use rusqlite::Connection;

use crate::clock::Clock;
use crate::plan::unrepeatable_call;
use crate::sqlite::{Catalog, Session, supply_functions};
use crate::sync::manifest::Table;
use crate::syntax::tokens;
use crate::{Error, Result};

/// An empty database with a device's tables.
pub(super) struct Trial(Session);

impl Trial {
    pub(super) fn new() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        supply_functions(&connection)?;
        Session::new(connection, Clock::new(web_time::Instant::now)).map(Self)
    }

    pub(super) fn create(&self, table: &Table) -> Result<()> {
        let created =
            [&table.sql].into_iter().chain(table.indexes.values()).try_for_each(|sql| self.0.define(sql));
        created.map_err(|error| Error::bad_request(format!("a device cannot create the table: {error}")))
    }

    pub(super) fn catalog(&self) -> Result<Catalog> {
        Catalog::load(&self.0)
    }

    pub(super) fn check(&self, sql: &str, catalog: &Catalog) -> Result<()> {
        let reason =
            tokens::plain_statements(sql).find_map(|statement| self.fault_of(statement, catalog).transpose());
        let Some(reason) = reason else { return Ok(()) };
        let reason = reason.unwrap_or_else(|error| format!("may use only what the shapes show: {error}"));
        Err(Error::bad_request(format!("a local write {reason}")))
    }

    fn fault_of(&self, sql: &str, catalog: &Catalog) -> Result<Option<String>> {
        let mut words = tokens::tokenize(sql).unwrap_or_default();
        if !tokens::starts_with(sql, &["INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "SELECT"])
            || words.iter().any(|token| token.is("ROLLBACK"))
        {
            return Ok(Some("may only read and change rows, and may not say ROLLBACK".into()));
        }
        let (mut functions, mut opened, mut last) = (Vec::new(), ahash::HashMap::default(), String::new());
        for instruction in self.0.rows(&format!("EXPLAIN {sql}"), [])? {
            let [name, cursor, root, operand] = [1, 2, 3, 5].map(|column| instruction[column].to_string());
            let table = opened.get(&cursor).copied().and_then(|root| catalog.table_rooted_at(root));
            match (name.as_str(), table) {
                ("OpenWrite", _) => _ = opened.insert(cursor, root.parse().unwrap_or_default()),
                ("Function" | "PureFunc", _) => functions.extend(operand.split('(').next().map(String::from)),
                // After `NotNull`, it only stands by for an id that is given as NULL.
                ("NewRowid", Some(table))
                    if last != "NotNull" && table.rowid.is_some_and(|id| !table.columns[id].hidden) =>
                {
                    return Ok(Some(format!(
                        "cannot take an automatic id: give the id of {} as a parameter",
                        table.name
                    )));
                }
                _ => {}
            }
            last = name;
        }
        // The defaults' functions are among the instructions, but their arguments are not in the statement.
        let written = opened.into_values().filter_map(|root| catalog.table_rooted_at(root));
        let defaults =
            written.flat_map(|table| &table.columns).filter_map(|column| column.default.as_deref());
        words.extend(defaults.filter_map(tokens::tokenize).flatten());
        let cure = "which would give the server another value: make the value a parameter";
        Ok(unrepeatable_call(&functions, &words, catalog).map(|what| format!("cannot call {what}, {cure}")))
    }
}
