//! `livelite track` and `livelite untrack`.

use std::path::PathBuf;

use super::extensions::Extensions;
use super::outcome::{Outcome, Usage};
use super::terminal::{note, print_table};
use crate::{Database, Track, TrackingState};

/// Store triggers and a log in the file, for the change feed, replicas, and files whose WAL cannot be followed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  livelite track app.db
  livelite track app.db users messages --exclude users.password_hash
  livelite track app.db --status")]
pub(super) struct Arguments {
    /// The database file
    db: PathBuf,
    /// The tables; every table if none is named
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Keep a column's values out of the log
    #[arg(long, value_name = "TABLE.COLUMN")]
    exclude: Vec<String>,
    /// The most rows that the log holds [default: 100000]
    #[arg(long, value_name = "ROWS")]
    log_rows: Option<u64>,
    /// How long the log keeps a change, with its old values [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    log_age: Option<std::time::Duration>,
    /// Change nothing: say what is tracked and what is not, and why
    #[arg(long, conflicts_with_all = ["tables", "exclude", "log_rows", "log_age"])]
    status: bool,
}

/// Remove what `track` stored
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  livelite untrack app.db\n  livelite untrack app.db users")]
pub(super) struct UntrackArguments {
    /// The database file
    db: PathBuf,
    /// The tables; every table if none is named
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    if arguments.status {
        return print_status(&Extensions::default().open_read_only(&arguments.db)?);
    }
    let mut what = arguments.log_rows.into_iter().fold(Track::tables(&arguments.tables), Track::log_rows);
    what = arguments.log_age.into_iter().fold(what, Track::log_age);
    for name in &arguments.exclude {
        let (table, column) = name
            .rsplit_once('.')
            .ok_or_else(|| Usage(format!("--exclude takes TABLE.COLUMN, not {name}")))?;
        what = what.exclude(table, column);
    }
    let db = Database::builder().create(false).keep_journal_mode(true).open(&arguments.db)?;
    db.track(&what)?;
    print_status(&db)?;
    note(
        "Old values, also of deleted rows, stay in the log for its --log-age; --exclude keeps a column out.",
    );
    note("Other programs cannot DROP COLUMN on a tracked table: run `livelite untrack` first.");
    note(
        "Alembic, drizzle-kit push and Prisma drop tables that they do not know, and writes then fail until livelite \
          next follows the file: have them ignore _livelite_* (see docs/tracking.md).",
    );
    Ok(())
}

pub(super) fn untrack(arguments: &UntrackArguments) -> Outcome {
    let tables: Vec<&str> = arguments.tables.iter().map(String::as_str).collect();
    Ok(Database::builder()
        .create(false)
        .keep_journal_mode(true)
        .pragma("secure_delete", true)
        .open(&arguments.db)?
        .untrack(&tables)?)
}

fn print_status(db: &Database) -> Outcome {
    let tables = db.tracking()?;
    let is_stale = tables.iter().any(|table| table.state == TrackingState::Stale);
    let rows = tables.into_iter().map(|table| {
        let state = match table.state {
            TrackingState::Tracked => "tracked",
            TrackingState::Stale => "stale",
            TrackingState::Untracked => "untracked",
        };
        let without = (!table.excluded.is_empty()).then(|| format!("without {}", table.excluded.join(", ")));
        [
            table.table,
            state.into(),
            Some(table.reason).filter(|reason| !reason.is_empty()).or(without).unwrap_or_default(),
        ]
    });
    print_table(["TABLE", "STATE", "NOTE"], rows)?;
    if is_stale {
        note("`livelite track` repairs what is stale, and `livelite untrack` removes it.");
    }
    Ok(())
}
