//! What the schema says of one table.

use std::ops::BitOrAssign;
use std::sync::Arc;

use super::full_text::{FullText, Storage};
use super::modules::module;
use super::{Session, quote};
use crate::error::Result;
use crate::syntax::tokens::{self, Token};
use crate::syntax::{self, Expr, KeptTable, SourceId, Type};
use crate::value::Affinity;

pub(crate) const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableKind {
    Ordinary,
    Virtual,
    /// Storage of a virtual table.
    Shadow,
    /// SQLite's or livelite's own.
    Internal,
    /// The rows of another live query. It is in no catalog.
    Kept,
}

/// Columns by index. Those from 63 on share one bit, so the set may hold more than was put in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ColumnSet(pub(crate) u64);

impl ColumnSet {
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn of(columns: impl IntoIterator<Item = usize>) -> Self {
        Self(columns.into_iter().fold(0, |bits, column| bits | 1 << column.min(63)))
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn has(self, column: usize) -> bool {
        self.meets(Self::of([column]))
    }
}

impl BitOrAssign for ColumnSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// Its type as it was written, in upper case.
    pub(crate) declared: String,
    pub(crate) affinity: Affinity,
    pub(crate) collation: String,
    pub(crate) not_null: bool,
    pub(crate) default: Option<String>,
    pub(crate) generated: bool,
    /// Left out of `SELECT *`.
    pub(crate) hidden: bool,
}

/// How a trigger finds the rows that a write is about to replace.
#[derive(Debug)]
pub(crate) struct Conflicts {
    /// Conditions on the table, in terms of a trigger's `new`. They may match more than the victims.
    /// That on the rowid comes first.
    pub(crate) conditions: Vec<String>,
    /// So many of them, at the end, are for a default that a generated column or an index computes with.
    pub(super) on_defaults: usize,
    /// An update of any other column replaces nothing.
    pub(crate) columns: ColumnSet,
}

#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) unique: bool,
    pub(crate) primary: bool,
    pub(crate) partial: bool,
    /// Each term's column (none for an expression) and collation.
    pub(crate) terms: Vec<(Option<usize>, String)>,
    /// The `CREATE INDEX` statement, where it has an expression or a `WHERE`.
    pub(crate) tokens: Vec<Token>,
}

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: Arc<str>,
    pub(crate) kind: TableKind,
    pub(crate) sql: String,
    /// A rowid that no column stands for comes last, as a hidden column.
    pub(crate) columns: Vec<Column>,
    pub(crate) rowid: Option<usize>,
    /// The columns that identify a stored row: the rowid, or else the primary key.
    pub(crate) id: Vec<usize>,
    pub(crate) indexes: Vec<Index>,
    /// The columns that generated columns are computed from.
    pub(crate) under_generated: ColumnSet,
    /// How to find the victims of a `REPLACE`, or why triggers cannot tell which rows change.
    pub(crate) conflicts: Result<Conflicts, &'static str>,
    /// Whether a failure inside one of its cascades can keep a row's change, and skip its AFTER triggers.
    pub(crate) can_stop_midway: bool,
    /// One of the user's, which may fire before livelite's own, and keep a row's change while it skips those.
    pub(crate) has_temp_trigger: bool,
    pub(crate) full_text: Option<FullText>,
    /// Why nothing may be stored on it, if it belongs to another program.
    pub(crate) foreign: Option<&'static str>,
}

pub(super) struct Definition {
    pub(super) name: String,
    pub(super) kind: TableKind,
    pub(super) sql: String,
    pub(super) without_rowid: bool,
    pub(super) strict: bool,
    pub(super) full_text: Option<FullText>,
}

impl Table {
    fn named(name: Arc<str>, kind: TableKind) -> Self {
        Self {
            name,
            kind,
            sql: String::new(),
            columns: Vec::new(),
            rowid: None,
            id: Vec::new(),
            indexes: Vec::new(),
            under_generated: ColumnSet::default(),
            conflicts: Err("it is not an ordinary table"),
            can_stop_midway: false,
            has_temp_trigger: false,
            full_text: None,
            foreign: None,
        }
    }

    /// A kept table, as SQLite sees it.
    pub(crate) fn kept(table: &KeptTable) -> Self {
        let column = |(index, ty): (usize, &Type)| Column {
            name: syntax::column_name(index),
            declared: if ty.is_real { "REAL".into() } else { String::new() },
            affinity: ty.affinity.unwrap_or(Affinity::Blob),
            collation: ty.collation_name().unwrap_or("BINARY").into(),
            not_null: false,
            default: None,
            generated: false,
            hidden: false,
        };
        let columns = table.columns.iter().enumerate().map(column).collect();
        Self { columns, ..Self::named(table.name.clone(), TableKind::Kept) }
    }

    /// Whether it is a virtual table of SQLite's own that keeps all its data in shadow tables.
    pub(crate) fn has_known_module(&self) -> bool {
        let known = ["fts3", "fts4", "fts5", "rtree", "rtree_i32", "geopoly"];
        module(&self.sql).is_some_and(|module| known.contains(&module.as_str()))
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.kind == TableKind::Kept
    }

    pub(super) fn load(session: &Session, definition: Definition) -> Result<Self> {
        let mut table = Self {
            full_text: definition.full_text,
            sql: definition.sql,
            ..Self::named(definition.name.into(), definition.kind)
        };
        if table.kind != TableKind::Ordinary && table.full_text.is_none() {
            return Ok(table);
        }
        let primary_key = table.load_columns(session, definition.strict)?;
        table.load_indexes(session)?;
        if definition.without_rowid {
            table.id = primary_key;
        } else if primary_key.len() == 1 && !table.indexes.iter().any(|index| index.primary) {
            table.rowid = Some(primary_key[0]);
        } else if let Some(name) = ROWID_NAMES.into_iter().find(|name| table.column(name).is_none()) {
            table.rowid = Some(table.columns.len());
            let (name, affinity, collation) = (name.into(), Affinity::Numeric, "BINARY".into());
            table.columns.push(Column {
                name,
                declared: "INTEGER".into(),
                affinity,
                collation,
                not_null: true,
                default: None,
                generated: false,
                hidden: true,
            });
        }
        table.id.extend(table.rowid);
        table.id.iter().for_each(|&column| table.columns[column].not_null = true);
        if table.columns.iter().any(|column| column.generated) {
            table.under_generated = table.find_under_generated();
        }
        Ok(table)
    }

    /// Returns the primary key.
    fn load_columns(&mut self, session: &Session, strict: bool) -> Result<Vec<usize>> {
        let sql =
            "SELECT name, upper(type), `notnull`, dflt_value, pk, hidden FROM pragma_table_xinfo(?, 'main')";
        let mut statement = session.prepare_cached(sql)?;
        let mut rows = statement.query([&*self.name])?;
        let mut primary_key = Vec::new();
        while let Some(row) = rows.next()? {
            let (name, declared): (String, String) = (row.get(0)?, row.get(1)?);
            let (_, collation, ..) = session.column_metadata(Some("main"), &*self.name, name.as_str())?;
            if let place @ 1.. = row.get::<_, i64>(4)? {
                primary_key.push((place, self.columns.len()));
            }
            self.columns.push(Column {
                name,
                affinity: Affinity::of(&declared, strict),
                declared,
                collation: collation.map_or_else(|| "BINARY".into(), |name| name.to_string_lossy().into()),
                not_null: row.get(2)?,
                default: row.get(3)?,
                generated: row.get::<_, i64>(5)? >= 2,
                hidden: row.get::<_, i64>(5)? == 1,
            });
        }
        primary_key.sort_unstable();
        Ok(primary_key.into_iter().map(|(_, column)| column).collect())
    }

    fn load_indexes(&mut self, session: &Session) -> Result<()> {
        let sql =
            "SELECT name, `unique`, origin = 'pk', partial FROM pragma_index_list(?, 'main') ORDER BY name";
        let mut list = session.prepare_cached(sql)?;
        let mut info =
            session.prepare_cached("SELECT cid, coll FROM pragma_index_xinfo(?, 'main') WHERE key")?;
        let mut rows = list.query([&*self.name])?;
        while let Some(row) = rows.next()? {
            let name: String = row.get(0)?;
            let terms = info.query_map([&name], |term| {
                Ok((usize::try_from(term.get::<_, i64>(0)?).ok(), term.get(1)?))
            })?;
            let terms: Vec<(Option<usize>, String)> = terms.collect::<Result<_, _>>()?;
            let (unique, primary, partial) = (row.get(1)?, row.get(2)?, row.get(3)?);
            let mut sql = String::new();
            if partial || terms.iter().any(|(column, _)| column.is_none()) {
                let text = "SELECT sql FROM main.sqlite_master WHERE type = 'index' AND name = ?";
                sql = session.query_row(text, [&name], |row| row.get(0))?;
            }
            let tokens = tokens::tokenize(&sql).unwrap_or_default();
            self.indexes.push(Index { unique, primary, partial, terms, tokens });
        }
        Ok(())
    }

    fn find_under_generated(&self) -> ColumnSet {
        let Some(tokens) = tokens::tokenize(&self.sql) else { return ColumnSet::ALL };
        let starts = (1..tokens.len()).filter(|&at| tokens[at - 1].is("AS") && tokens[at].is("("));
        let expressions =
            starts.flat_map(|open| &tokens[open..tokens::closing(&tokens, open).unwrap_or(tokens.len())]);
        ColumnSet::of(self.columns_named_in(expressions))
    }

    /// Why triggers cannot tell which of its rows change, if they cannot.
    pub(crate) fn blind_spot(&self) -> Option<&'static str> {
        if self.full_text.is_some() || self.is_kept() {
            return None;
        }
        let stopped = self.can_stop_midway.then_some("its foreign keys cascade into a trigger that can FAIL");
        self.conflicts.as_ref().err().copied().or(stopped)
    }

    /// Its conflicts, if triggers can log each of its changes exactly.
    pub(crate) fn conflicts_for_log(&self) -> Result<&Conflicts, &'static str> {
        if self.has_temp_trigger {
            Err("it has a TEMP trigger")
        } else {
            self.conflicts.as_ref().map_err(|why| *why)
        }
    }

    /// Whether it is a virtual table whose changes cannot be told by row.
    pub(crate) fn is_opaque(&self) -> bool {
        self.kind == TableKind::Virtual && self.blind_spot().is_some()
    }

    /// Whether hints and the [row store](Self::row_store) have a column. Of a virtual table, they have only the rowid.
    pub(crate) fn tells(&self, column: usize) -> bool {
        self.kind != TableKind::Virtual || self.rowid == Some(column)
    }

    /// The table that has a row under the same rowid for each of this one's.
    pub(crate) fn row_store(&self) -> String {
        self.full_text.as_ref().map_or_else(|| self.name.to_string(), |index| index.table_of(Storage::Rows))
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        let declared = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        declared.or(self.rowid.filter(|_| ROWID_NAMES.iter().any(|alias| alias.eq_ignore_ascii_case(name))))
    }

    /// One of its columns in a resolved tree, where the table is the source `source`.
    pub(crate) fn column_expr(&self, source: SourceId, index: usize) -> Expr {
        let info = &self.columns[index];
        let ty = Type {
            affinity: Some(info.affinity),
            is_real: Affinity::is_real(&info.declared),
            collation: (self.rowid != Some(index)).then(|| info.collation.to_ascii_uppercase().into()),
            is_explicit: false,
            is_never_null: info.not_null,
            may_be_json: info.generated,
            is_unstable: false,
        };
        Expr::Column(syntax::Column { source, index, name: info.name.as_str().into(), ty })
    }

    pub(crate) fn columns_named_in<'a>(&self, tokens: impl IntoIterator<Item = &'a Token>) -> Vec<usize> {
        tokens.into_iter().filter_map(|token| self.column(&token.name()?)).collect()
    }

    /// `columns`, and whatever the generated ones among them are computed from.
    pub(crate) fn with_sources(&self, mut columns: ColumnSet) -> ColumnSet {
        if self.columns.iter().enumerate().any(|(index, column)| column.generated && columns.has(index)) {
            columns |= self.under_generated;
        }
        columns
    }

    /// The column as SQL, with a qualifier such as `new`.
    pub(crate) fn qualified(&self, qualifier: &str, column: usize) -> String {
        format!("{qualifier}.{}", quote(&self.columns[column].name))
    }

    /// Every name by which an `UPDATE` can set one of `columns`, for a trigger's `UPDATE OF`.
    pub(crate) fn assignable_names(&self, columns: ColumnSet) -> String {
        let declared =
            self.columns.iter().enumerate().filter(|(index, column)| columns.has(*index) && !column.hidden);
        let aliases = ROWID_NAMES.into_iter().filter(|_| self.rowid.is_some_and(|rowid| columns.has(rowid)));
        super::join(declared.map(|(_, column)| column.name.as_str()).chain(aliases).map(quote), ", ")
    }

    /// The sets of columns, each with its collation, that no two rows share. The primary key comes first.
    pub(crate) fn unique_keys(&self) -> Vec<Vec<(usize, &str)>> {
        let mut indexes: Vec<&Index> =
            self.indexes.iter().filter(|index| index.unique && !index.partial).collect();
        indexes.sort_by_key(|index| !index.primary);
        let columns = |index| Index::columns(index);
        let mut keys: Vec<_> = indexes.into_iter().filter_map(columns).collect();
        if let Some(rowid) = self.rowid {
            keys.insert(if self.columns[rowid].hidden { keys.len() } else { 0 }, vec![(rowid, "BINARY")]);
        }
        keys
    }

    /// Whether SQLite can seek by one of `columns`.
    pub(crate) fn is_indexed_by(&self, columns: &[usize]) -> bool {
        let leading = self.indexes.iter().filter_map(|index| index.terms.first()?.0);
        leading.chain(self.rowid).any(|column| columns.contains(&column))
    }
}

impl Index {
    fn columns(&self) -> Option<Vec<(usize, &str)>> {
        self.terms.iter().map(|(column, collation)| Some(((*column)?, collation.as_str()))).collect()
    }

    /// The tokens of its terms, and of its `WHERE` expression.
    pub(crate) fn parts(&self) -> Option<(Vec<&[Token]>, &[Token])> {
        let open = self.tokens.iter().position(|token| token.is("("))?;
        let close = tokens::closing(&self.tokens, open)?;
        let terms = tokens::split_commas(&self.tokens[open + 1..close]).collect();
        Some((terms, self.tokens.get(close + 2..).unwrap_or_default()))
    }
}
