//! `livelite types`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::extensions::Extensions;
use super::outcome::Outcome;
use crate::protocol::json::write_string;
use crate::protocol::{Declared, Definition, Named, Offer, ParamType, Schema};
use crate::server::config::Config;
use crate::sync::Offering;
use crate::syntax::tokens::{self, Kind};
use crate::typing::{
    Signature, {Class, Typed},
};
use crate::{Database, Result};

/// Print TypeScript types for a config file's queries, shapes and writes, and for a device's tables
#[derive(clap::Args)]
#[command(after_help = "Example:\n  livelite types app.db --config livelite.toml > src/livelite.d.ts")]
pub(super) struct Arguments {
    /// The database file, which is never changed
    db: PathBuf,
    /// The TOML file. Its secrets are not needed
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    extensions: Extensions,
}

const HEAD: &str = "\
// Written by `livelite types`. Run that again after a change to the config or the schema.
import type * as livelite from \"livelite\";

declare module \"livelite\" {";

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let (db, mut offer) = (arguments.extensions.open_read_only(&arguments.db)?, Offer::default());
    Config::read(&arguments.config)?.add_statements(&mut offer, Schema::Of(&db))?;
    let mut out = io::stdout().lock();
    writeln!(out, "{HEAD}")?;
    let has_shapes = offer.named.values().any(|named| named.definition.is_shape());
    for interface in ["Queries", "Writes"].into_iter().chain(has_shapes.then_some("Shapes")) {
        writeln!(out, "  interface {interface} {{")?;
        for (name, named) in
            offer.named.iter().filter(|(_, named)| interface_of(&named.definition) == interface)
        {
            let (params, row) = (params(named), row(named, &db)?);
            writeln!(out, "    {}: {{\n      params: {params};\n      row: {row};\n    }};", key(name))?;
        }
        writeln!(out, "  }}")?;
    }
    if has_shapes {
        write_tables(&Offering::of(&db, &offer.named, None)?, &mut out)?;
    }
    Ok(writeln!(out, "}}")?)
}

fn interface_of(definition: &Definition) -> &'static str {
    match definition {
        _ if definition.is_write => "Writes",
        _ if definition.is_shape() => "Shapes",
        _ => "Queries",
    }
}

/// A row of each table as a device has it.
fn write_tables(offering: &std::sync::Arc<Offering>, out: &mut impl Write) -> Outcome {
    let device = offering.blank_device()?;
    writeln!(out, "  interface Tables {{")?;
    for table in offering.tables() {
        let all = Definition {
            sql: format!("SELECT * FROM {}", crate::sqlite::quote(table)),
            ..Definition::default()
        };
        writeln!(out, "    {}: {};", key(table), row(&Named::new(all, Schema::Trusted)?, &device)?)?;
    }
    Ok(writeln!(out, "  }}")?)
}

fn key(name: &str) -> String {
    if name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return name.into();
    }
    let mut quoted = String::new();
    write_string(&mut quoted, name);
    quoted
}

fn object(fields: Vec<String>) -> String {
    if fields.is_empty() { "Record<string, never>".into() } else { format!("{{ {} }}", fields.join("; ")) }
}

fn params(named: &Named) -> String {
    if let Some(count) = named.positional {
        return format!("[{}]", vec!["livelite.Param"; count].join(", "));
    }
    let field = |name: &str| match named.definition.params.get(name) {
        Some(declared) if declared.default.is_some() => format!("{}?: {} | null", key(name), param(declared)),
        Some(declared) => format!("{}: {}", key(name), param(declared)),
        None => format!("{}: livelite.Param", key(name)),
    };
    object(named.inputs().into_iter().map(field).collect())
}

fn param(declared: &Declared) -> String {
    let item = match declared.kind {
        ParamType::Integer => "number | bigint",
        ParamType::Real => "number",
        ParamType::Text | ParamType::Json | ParamType::Search => "string",
        ParamType::Blob => "Uint8Array",
        ParamType::Boolean => "boolean",
    };
    if declared.is_list { format!("ReadonlyArray<{item}>") } else { item.into() }
}

/// That of the statement whose rows are the answer.
#[allow(clippy::useless_conversion, reason = "older versions of rusqlite list columns in a Vec")]
fn row(named: &Named, db: &Database) -> Result<String> {
    let sql = &named.definition.sql;
    let statements = tokens::split_statements(sql);
    for (at, sql) in statements.iter().enumerate().rev() {
        let names = |statement: &rusqlite::Statement<'_>| {
            (statement.readonly(), statement.column_names().into_iter().map(key).collect::<Vec<_>>())
        };
        let (is_read, names) = db.prepare_each(sql, names)?.pop().unwrap_or_default();
        if names.is_empty() || is_read && at + 1 < statements.len() {
            continue;
        }
        let columns = Signature::of(sql, &declared_classes(named, sql), &db.latest()?.1).columns;
        let columns = columns.into_iter().chain(std::iter::repeat(Typed::ANY));
        let fields: Vec<_> = names.iter().zip(columns).collect();
        // The clients refuse to make an object of a row in which a name repeats.
        let is_first = |at: &usize| !names[..*at].contains(&names[*at]);
        return Ok(object(
            (0..fields.len())
                .filter(is_first)
                .map(|at| format!("{}: {}", fields[at].0, column(fields[at].1)))
                .collect(),
        ));
    }
    Ok(object(Vec::new()))
}

/// By SQLite's number for each parameter.
fn declared_classes(named: &Named, sql: &str) -> Vec<Class> {
    let mut classes = Vec::new();
    for token in tokens::tokenize(sql).unwrap_or_default() {
        let (Kind::Param(number), Some(declared)) =
            (token.kind, token.text.get(1..).and_then(|name| named.definition.params.get(name)))
        else {
            continue;
        };
        classes.resize(classes.len().max(number), Class::Any);
        classes[number - 1] = match declared.kind {
            _ if declared.is_list => Class::Text,
            ParamType::Integer | ParamType::Boolean => Class::Integer,
            ParamType::Real => Class::Number,
            ParamType::Text | ParamType::Json | ParamType::Search => Class::Text,
            ParamType::Blob => Class::Blob,
        };
    }
    classes
}

fn column(typed: Typed) -> String {
    let name = match typed.class {
        Class::Integer | Class::Number | Class::Boolean => "number",
        Class::Text => "string",
        Class::Blob => "Uint8Array",
        Class::Null => return "null".into(),
        Class::Any => return "livelite.Value".into(),
    };
    if typed.may_be_null { format!("{name} | null") } else { name.into() }
}
