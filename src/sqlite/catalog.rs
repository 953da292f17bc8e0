//! One state of the schema, read once for the planner and the triggers.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::full_text::FullText;
use super::functions::is_supplied;
use super::owners::Owners;
use super::table::{Conflicts, Definition};
use super::{SYNC_PREFIX, Session, Table, TableKind, is_internal, is_watchable};
use crate::error::{Error, ErrorCode, Result};
use crate::syntax::targets::{insert_targets, says_replace};
use crate::syntax::tokens::{self, Token};

const DETERMINISTIC: i64 = rusqlite::ffi::SQLITE_DETERMINISTIC as i64;

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// Like all maps by name here, keyed in lower case.
    tables: BTreeMap<String, Arc<Table>>,
    pub(super) views: HashMap<String, String>,
    /// All that is defined, by whether it is TEMP, and by its type and name.
    pub(super) objects: HashMap<(bool, String), Object>,
    /// The names of TEMP tables and views, which hide those of the main database.
    temporary: HashSet<String>,
    /// The table that each table's and index's root page belongs to.
    roots: HashMap<i64, String>,
    /// Those of them that hold the rows, and no index.
    row_roots: HashSet<i64>,
    functions: HashMap<String, Vec<Function>>,
    /// In the order of their creation.
    pub(crate) triggers: Vec<Trigger>,
    pub(crate) actions: Vec<ForeignAction>,
    /// The columns that partial indexes test.
    pub(crate) partially_indexed: HashSet<String>,
    /// The tables in which an insert may replace rows though its statement does not say so. None where that may be any.
    replacing: Option<HashSet<String>>,
    pub(crate) is_utf8: bool,
    /// It may say so wrongly.
    pub(super) has_deferred_keys: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Object {
    /// The table or view that it is, or belongs to.
    pub(super) table: String,
    pub(super) sql: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Function {
    arguments: i64,
    pub(crate) aggregate: bool,
    pub(crate) deterministic: bool,
    pub(crate) built_in: bool,
}

#[derive(Debug)]
pub(crate) struct Trigger {
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) sql: String,
    pub(crate) temporary: bool,
}

/// A foreign key that changes its child table when the parent changes.
#[derive(Debug)]
pub(crate) struct ForeignAction {
    pub(crate) parent: String,
    pub(crate) child: String,
    /// Whether it can update the child, and not just delete from it.
    pub(crate) updates: bool,
}

impl Catalog {
    pub(crate) fn load(session: &Session) -> Result<Self> {
        let mut catalog = Self::default();
        let mut definitions = HashMap::<String, String>::default();
        let objects = "SELECT type, name, tbl_name, rootpage, sql, 0, rowid FROM main.sqlite_master UNION ALL \
                       SELECT type, name, tbl_name, 0, sql, 1, rowid FROM sqlite_temp_master ORDER BY 6, 7";
        let mut statement = session.prepare(objects)?;
        let mut rows = statement.query(())?;
        while let Some(row) = rows.next()? {
            let (kind, name, table): (String, String, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let (sql, temporary) = (row.get::<_, Option<String>>(4)?.unwrap_or_default(), row.get(5)?);
            if let Some(root @ 1..) = row.get(3)? {
                catalog.roots.insert(root, table.to_ascii_lowercase());
                catalog.row_roots.extend((kind == "table").then_some(root));
            }
            if !(temporary && is_internal(&name)) {
                let object = Object { table: table.to_ascii_lowercase(), sql: sql.clone() };
                catalog.objects.insert((temporary, format!("{kind} {name}")), object);
            }
            catalog.has_deferred_keys |=
                kind == "table" && !is_internal(&name) && sql.to_ascii_uppercase().contains("DEFERRED");
            match kind.as_str() {
                "trigger" => catalog.triggers.push(Trigger { name, table, sql, temporary }),
                "table" | "view" if temporary => drop(catalog.temporary.insert(name.to_ascii_lowercase())),
                "view" => drop(catalog.views.insert(name.to_ascii_lowercase(), sql)),
                "table" => drop(definitions.insert(name, sql)),
                _ => {}
            }
        }
        // The statement that fires a trigger decides what the trigger's inserts do about conflicts.
        let by_triggers = catalog.user_triggers().map(|trigger| insert_targets(&trigger.sql));
        let by_definition = definitions.iter().filter(|(_, sql)| says_replace(sql));
        let by_definition = by_definition.map(|(name, _): (&String, _)| name.to_ascii_lowercase());
        catalog.replacing = by_triggers
            .collect::<Option<Vec<_>>>()
            .map(|targets| targets.into_iter().flatten().chain(by_definition).collect());
        catalog.load_actions(session)?;
        catalog.load_tables(session, definitions)?;
        catalog.load_functions(session)?;
        catalog.is_utf8 = session.query_row("PRAGMA encoding", (), |row| row.get::<_, String>(0))? == "UTF-8";
        Ok(catalog)
    }

    /// Whether an insert into the table may replace rows, though its statement does not say so.
    pub(crate) fn may_replace_in(&self, table: &str) -> bool {
        self.replacing.as_ref().is_none_or(|tables| tables.contains(&table.to_ascii_lowercase()))
    }

    fn load_tables(&mut self, session: &Session, definitions: HashMap<String, String>) -> Result<()> {
        let mut statement =
            session.prepare("SELECT name, type, wr, strict FROM pragma_table_list WHERE schema = 'main'")?;
        let listed =
            statement.query_map((), |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
        let owners = Owners::find(session, &definitions)?;
        let can_fail_midway = self.user_triggers().any(Trigger::says_fail)
            || definitions.values().any(|sql| {
                has_run(sql, |[on, conflict, fail]| on.is("ON") && conflict.is("CONFLICT") && fail.is("FAIL"))
            });
        for entry in listed.collect::<Result<Vec<(String, String, bool, bool)>, _>>()? {
            let (name, kind, without_rowid, strict) = entry;
            let Some(sql) = definitions.get(&name) else { continue };
            let is_users = |at: usize| {
                let index = definitions.iter().find(|(index, _)| index.eq_ignore_ascii_case(&name[..at]));
                index.is_some_and(|(_, definition)| FullText::lacks(definition, &name[at..]))
            };
            let is_mistaken = kind == "shadow" && name.rfind('_').is_some_and(is_users);
            let kind = match kind.as_str() {
                _ if !is_watchable(&name) => TableKind::Internal,
                "virtual" => TableKind::Virtual,
                "shadow" if !is_mistaken => TableKind::Shadow,
                _ => TableKind::Ordinary,
            };
            let definition = |full_text| Definition {
                name: name.clone(),
                kind,
                sql: sql.clone(),
                without_rowid,
                strict,
                full_text,
            };
            // An index whose tokenizer this connection lacks has no columns to tell.
            let mut table = Table::load(session, definition(FullText::of(&name, sql)))
                .or_else(|_| Table::load(session, definition(None)))?;
            if table.kind == TableKind::Ordinary {
                table.conflicts = Conflicts::of(session, &table);
            }
            table.foreign = owners
                .claim(&table.name)
                .or(is_internal(&name).then_some("it belongs to livelite"))
                .or(is_mistaken.then_some("SQLite takes it for the storage of a full-text index"));
            table.can_stop_midway = can_fail_midway && self.cascades_into_trigger(&table.name);
            table.has_temp_trigger = self.triggers_on(&table.name).any(|trigger| trigger.temporary);
            let filters = table.indexes.iter().filter_map(|index| Some(index.parts()?.1));
            self.partially_indexed
                .extend(filters.flatten().filter_map(|token| Some(token.name()?.to_ascii_lowercase())));
            self.tables.insert(table.name.to_ascii_lowercase(), Arc::new(table));
        }
        Ok(())
    }

    /// Whether a chain of foreign-key actions leads from the table to one that has a trigger.
    fn cascades_into_trigger(&self, table: &str) -> bool {
        let (mut pending, mut reached) = (vec![table], HashSet::default());
        while let Some(parent) = pending.pop() {
            let children = self.actions.iter().filter(|action| action.parent.eq_ignore_ascii_case(parent));
            pending
                .extend(children.map(|action| action.child.as_str()).filter(|child| reached.insert(*child)));
        }
        reached.into_iter().any(|child| self.triggers_on(child).next().is_some())
    }

    fn load_actions(&mut self, session: &Session) -> Result<()> {
        let sql = "SELECT f.`table`, m.name, on_delete LIKE 'SET%' OR on_update NOT IN ('NO ACTION', 'RESTRICT') AS updates \
                   FROM main.sqlite_master m, pragma_foreign_key_list(m.name, 'main') f \
                   WHERE m.type = 'table' AND (updates OR on_delete = 'CASCADE')";
        let mut statement = session.prepare(sql)?;
        let actions = statement.query_map((), |row| {
            Ok(ForeignAction { parent: row.get(0)?, child: row.get(1)?, updates: row.get(2)? })
        })?;
        self.actions = actions.collect::<Result<_, _>>()?;
        Ok(())
    }

    fn load_functions(&mut self, session: &Session) -> Result<()> {
        // The application's functions come first, because they win over built-in ones.
        let sql = "SELECT lower(name), narg, type != 's', flags, builtin FROM pragma_function_list ORDER BY builtin";
        let mut statement = session.prepare(sql)?;
        let mut rows = statement.query(())?;
        while let Some(row) = rows.next()? {
            let (name, aggregate, flags): (String, bool, i64) = (row.get(0)?, row.get(2)?, row.get(3)?);
            // SQLite does not flag its own aggregates.
            let deterministic = flags & DETERMINISTIC != 0 || aggregate && row.get(4)?;
            let function = Function {
                arguments: row.get(1)?,
                aggregate,
                deterministic,
                built_in: row.get(4)? || is_supplied(&name),
            };
            self.functions.entry(name).or_default().push(function);
        }
        Ok(())
    }

    pub(crate) fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.get(&name.to_ascii_lowercase())
    }

    /// The table that a user has named, or an error that helps them.
    pub(crate) fn require(&self, session: &Session, name: &str) -> Result<&Arc<Table>> {
        self.table(name).ok_or_else(|| match self.view(name) {
            Some(_) => Error::bad_request(format!("{name} is a view: name the tables under it")),
            None => {
                session.with_suggestion(Error::new(ErrorCode::UnknownTable, format!("no such table: {name}")))
            }
        })
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub(crate) fn table_at(&self, root_page: i64) -> Option<&Arc<Table>> {
        self.tables.get(self.roots.get(&root_page)?)
    }

    /// The root page of each table and index.
    pub(crate) fn roots(&self) -> impl Iterator<Item = u32> {
        self.roots.keys().filter_map(|&root| root.try_into().ok())
    }

    /// The table whose rows are in the tree with this root.
    pub(crate) fn table_rooted_at(&self, root_page: i64) -> Option<&Arc<Table>> {
        self.table_at(root_page).filter(|_| self.row_roots.contains(&root_page))
    }

    /// The full-text index that a table is part of the storage of.
    pub(crate) fn index_stored_in(&self, table: &Table) -> Option<&Arc<Table>> {
        let (owner, _) = table.name.rsplit_once('_').filter(|_| table.kind == TableKind::Shadow)?;
        self.table(owner).filter(|index| index.full_text.is_some())
    }

    /// The view's `CREATE` statement.
    pub(crate) fn view(&self, name: &str) -> Option<&str> {
        self.views.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// Whether the application has any TEMP table or view.
    pub(crate) fn has_temporary(&self) -> bool {
        self.temporary.iter().any(|name| !is_internal(name))
    }

    pub(crate) fn is_temporary(&self, name: &str) -> bool {
        self.temporary.contains(&name.to_ascii_lowercase())
    }

    /// Every form of the function, whatever the number of arguments.
    pub(crate) fn overloads(&self, name: &str) -> &[Function] {
        self.functions.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn function(&self, name: &str, arguments: usize) -> Option<Function> {
        let mut forms = self.overloads(name).iter().copied();
        forms
            .clone()
            .find(|form| form.arguments == arguments as i64)
            .or_else(|| forms.find(|form| form.arguments < 0))
    }

    pub(crate) fn user_triggers(&self) -> impl Iterator<Item = &Trigger> {
        self.triggers.iter().filter(|trigger| !is_internal(&trigger.name))
    }

    /// Whether the file is a device's, and the table's rows come from its server.
    pub(crate) fn is_synced(&self, table: &str) -> bool {
        let mut of_sync = self.triggers.iter().filter(|trigger| trigger.name.starts_with(SYNC_PREFIX));
        of_sync.any(|trigger| trigger.table.eq_ignore_ascii_case(table))
    }

    pub(crate) fn triggers_on<'a>(&'a self, table: &'a str) -> impl Iterator<Item = &'a Trigger> {
        self.user_triggers().filter(move |trigger| trigger.table.eq_ignore_ascii_case(table))
    }
}

/// Whether `test` holds for some three tokens in a row. It is taken to, if they cannot be told.
fn has_run(sql: &str, test: impl Fn(&[Token; 3]) -> bool) -> bool {
    tokens::tokenize(sql)
        .is_none_or(|tokens| tokens.windows(3).filter_map(|run| run.try_into().ok()).any(test))
}

impl Trigger {
    /// Whether it has `RAISE(FAIL …)` or `OR FAIL`, which end the statement and keep what it has done so far.
    fn says_fail(&self) -> bool {
        has_run(&self.sql, |[first, second, fail]| fail.is("FAIL") && (first.is("RAISE") || second.is("OR")))
    }

    /// Whether its body may insert into or update the table.
    pub(crate) fn writes(&self, table: &str) -> bool {
        has_run(&self.sql, |[before, name, after]| {
            name.names(table) && (before.is("INTO") || after.is("SET"))
        })
    }

    pub(crate) fn runs_before(&self) -> bool {
        !has_run(&self.sql, |[when, event, _]| {
            when.is("AFTER") && event.is_any(&["INSERT", "UPDATE", "DELETE"])
        })
    }
}
