//! What a query's result depends on, whatever its shape: tables, columns and the clock.
//!
//! The authorizer misses tables and columns that only `USING` names, and `EXPLAIN` misses virtual
//! tables, so both are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::error::{Error, ErrorCode, Result};
use crate::plan::compiled::ClockUse;
use crate::plan::facts::functions::{DATE_FUNCTIONS, NOW_FUNCTIONS, means_now};
use crate::plan::facts::json_tables::is_json_table;
use crate::plan::parts::{Effect, Read, Route};
use crate::sqlite::{Catalog, ColumnSet, FullText, Program, Table, TableKind};
use crate::syntax::tokens::{self, Kind, Token};

/// The root page of `sqlite_schema`, which does not list itself.
const SCHEMA_ROOT: i64 = 1;

#[derive(Debug, Default)]
pub(in crate::plan) struct Dependencies {
    /// By name: each table, and the columns read of it.
    pub(in crate::plan) tables: BTreeMap<Arc<str>, (Arc<Table>, ColumnSet)>,
    /// The tables among them that a virtual table reads: its storage, and its content.
    pub(in crate::plan) behind_index: BTreeSet<Arc<str>>,
    /// Something that it reads can change with any commit.
    pub(in crate::plan) unwatchable: Option<String>,
    /// A function whose result can change by itself.
    pub(in crate::plan) volatile: Option<String>,
    pub(in crate::plan) clock: ClockUse,
    /// Whether it, or a view in it, has an `ORDER BY`.
    pub(in crate::plan) ordered: bool,
}

impl Dependencies {
    pub(in crate::plan) fn of(sql: &str, program: &Program, catalog: &Catalog) -> Result<Self> {
        let (opens_virtual, accesses) = (program.opens_virtual_table, &program.accesses);
        let tokens = with_views(sql, catalog);
        let mut found = Self::default();
        for (database, name, column) in &accesses.columns {
            if database
                .as_ref()
                .map_or(catalog.is_temporary(name), |database| !database.eq_ignore_ascii_case("main"))
            {
                return Err(elsewhere());
            } else if let Some(table) = catalog.table(name) {
                found.add(table, ColumnSet::of(table.column(column)));
            } else if opens_virtual
                && !column.is_empty()
                && catalog.view(name).is_none()
                && !is_json_table(name)
            {
                found.unwatchable = Some(name.clone());
            }
        }
        for &(database, root) in &program.roots {
            if database != 0 {
                return Err(elsewhere());
            } else if root == SCHEMA_ROOT {
                found.unwatchable = Some("sqlite_master".into());
            }
            if let Some(table) = catalog.table_at(root) {
                found.add(table, ColumnSet::default());
            }
        }
        if opens_virtual {
            found.add_virtual(catalog, tokens.as_deref());
        }
        found.add_join_columns(tokens.as_deref());
        found.add_functions(catalog, &accesses.functions, tokens.as_deref());
        found.ordered = tokens.as_ref().is_none_or(|tokens| tokens.iter().any(|token| token.is("ORDER")));
        Ok(found)
    }

    /// A read that reruns the query.
    pub(in crate::plan) fn read(&self, table: &Arc<Table>, route: Option<Route>) -> Read {
        let columns = self.tables.get(&table.name).map_or(ColumnSet::default(), |(_, columns)| *columns);
        Read {
            table: table.clone(),
            columns,
            values: route.iter().flat_map(Route::columns).collect(),
            route,
            effect: Effect::Rerun,
        }
    }

    fn add(&mut self, table: &Arc<Table>, columns: ColumnSet) {
        if table.kind == TableKind::Internal {
            self.unwatchable = Some(table.name.to_string());
        }
        let entry =
            self.tables.entry(table.name.clone()).or_insert_with(|| (table.clone(), ColumnSet::default()));
        entry.1 |= table.with_sources(columns);
    }

    /// A virtual table changes when its shadow tables do, or a table that its definition names.
    fn add_virtual(&mut self, catalog: &Catalog, tokens: Option<&[Token]>) {
        let named = |tokens: &[Token]| {
            tokens.iter().filter_map(|token| catalog.table(&token.name()?).cloned()).collect::<Vec<_>>()
        };
        let mut pending = named(tokens.unwrap_or_default());
        let is_explained = tokens
            .is_some_and(|tokens| tokens.iter().filter_map(Token::name).any(|name| is_json_table(&name)));
        let mut done: Vec<Arc<str>> = Vec::new();
        while let Some(table) = pending.pop() {
            if table.kind != TableKind::Virtual || done.contains(&table.name) {
                continue;
            }
            done.push(table.name.clone());
            let is_shadow = |other: &&Arc<Table>| {
                other.kind == TableKind::Shadow
                    && other
                        .name
                        .rsplit_once('_')
                        .is_some_and(|(owner, _)| owner.eq_ignore_ascii_case(&table.name))
            };
            let definition = with_views(&table.sql, catalog);
            // Another module may write its storage unseen, as sqlite-vec does by blob I/O.
            if definition.is_none()
                || !table.has_known_module()
                || !catalog.tables().any(|other| is_shadow(&other))
            {
                self.unwatchable = Some(table.name.to_string());
            }
            let sources = named(&definition.unwrap_or_default());
            self.add(&table, ColumnSet::default());
            for other in
                catalog.tables().filter(is_shadow).chain(&sources).filter(|other| other.name != table.name)
            {
                self.add(other, content_columns(&table, other, catalog));
                self.behind_index.insert(other.name.clone());
            }
            pending.extend(sources);
        }
        if done.is_empty() && !is_explained {
            self.unwatchable.get_or_insert_with(|| "a virtual table".into());
        }
    }

    fn add_join_columns(&mut self, tokens: Option<&[Token]>) {
        let tokens = tokens.filter(|tokens| !tokens.iter().any(|token| token.is("NATURAL")));
        let lists = tokens.into_iter().flat_map(|tokens| tokens.split(|token| token.is("USING")).skip(1));
        let names: Vec<&Token> =
            lists.flat_map(|rest| rest.iter().take_while(|token| !token.is(")"))).collect();
        for (table, columns) in self.tables.values_mut() {
            let named = ColumnSet::of(table.columns_named_in(names.iter().copied()));
            *columns |= if tokens.is_some() { table.with_sources(named) } else { ColumnSet::ALL };
        }
    }

    fn add_functions(&mut self, catalog: &Catalog, functions: &[String], tokens: Option<&[Token]>) {
        for name in functions.iter().map(|name| name.to_ascii_lowercase()) {
            let forms = catalog.overloads(&name);
            if NOW_FUNCTIONS.contains(&name.as_str()) {
                self.clock = ClockUse::Always;
            } else if DATE_FUNCTIONS.contains(&name.as_str()) {
                self.clock = self.clock.max(ClockUse::IfAskedTo);
            } else if FullText::is_function(&name)
                && self.tables.values().any(|(table, _)| table.full_text.is_some())
            {
            } else if forms.is_empty() || forms.iter().any(|form| !form.deterministic) {
                self.volatile = Some(name);
            }
        }
        if self.clock == ClockUse::IfAskedTo && tokens.is_none_or(asks_for_now) {
            self.clock = ClockUse::Always;
        }
    }
}

/// Names something among a statement's functions whose value can differ from one run to the next.
#[cfg(feature = "server")]
pub(crate) fn unrepeatable_call(functions: &[String], tokens: &[Token], catalog: &Catalog) -> Option<String> {
    let mut found = Dependencies::default();
    found.add_functions(catalog, functions, Some(tokens));
    found.volatile.map(|name| name + "()").or((found.clock == ClockUse::Always).then(|| "the clock".into()))
}

/// The columns of a table that a virtual table may read.
pub(in crate::plan) fn content_columns(index: &Table, content: &Table, catalog: &Catalog) -> ColumnSet {
    match with_views(&index.sql, catalog)
        .filter(|_| index.full_text.is_some() && content.kind == TableKind::Ordinary)
    {
        Some(tokens) if !tokens.iter().any(|token| token.is_any(&["*", "NATURAL"])) => {
            content.with_sources(ColumnSet::of(content.columns_named_in(&tokens)))
        }
        _ => ColumnSet::ALL,
    }
}

fn elsewhere() -> Error {
    Error::new(ErrorCode::Forbidden, "TEMP and attached tables cannot be subscribed to")
}

/// The tokens of `sql`, followed by those of every view that it may name.
fn with_views(sql: &str, catalog: &Catalog) -> Option<Vec<Token>> {
    let mut tokens = tokens::tokenize(sql)?;
    let mut seen = ahash::HashSet::default();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        if let Some(view) =
            token.name().and_then(|name| catalog.view(&name)).filter(|view| seen.insert(*view))
        {
            tokens.extend(tokens::tokenize(view)?);
        }
        at += 1;
    }
    Some(tokens)
}

fn asks_for_now(tokens: &[Token]) -> bool {
    (0..tokens.len()).any(|at| match tokens[at].name() {
        Some(name) if tokens[at].kind != Kind::Word && means_now(&name) => true,
        Some(name)
            if tokens.get(at + 1).is_some_and(|next| next.is("("))
                && DATE_FUNCTIONS.iter().any(|date| tokens[at].names(date)) =>
        {
            let arguments = &tokens[at + 2..tokens::closing(tokens, at + 1).unwrap_or(tokens.len())];
            arguments.is_empty()
                || name.eq_ignore_ascii_case("strftime") && tokens::split_commas(arguments).count() == 1
        }
        _ => false,
    })
}
