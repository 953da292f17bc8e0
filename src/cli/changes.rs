//! `livelite changes`.

use std::io::{self, Write};
use std::path::PathBuf;

use futures_util::stream::{self, StreamExt};

use super::outcome::Outcome;
use super::runtime::{block_on, interrupted};
use super::source::{Source, Token};
use super::terminal::safe;
use crate::protocol::encode;
use crate::{Change, ChangeFilter};

/// Print committed inserts, updates and deletes as they happen
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  livelite changes app.db --table orders
  livelite changes app.db --after 0 --json")]
pub(super) struct Arguments {
    /// The database file, or a server's URL
    db: PathBuf,
    /// Only this table's changes
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<String>,
    /// Resume after this sequence number; with 0, from when tracking began
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Print one protocol message per line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    token: Token,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    block_on(async {
        let (stop, source) =
            (interrupted()?, Source::open(&arguments.db, &arguments.token, &Default::default()).await?);
        let what = ChangeFilter { tables: arguments.tables.clone(), after: arguments.after };
        let changes = match &source {
            Source::File(db) => db.changes_with(what)?.boxed(),
            Source::Server(client) => {
                stream::unfold(client.changes(what)?, async |mut feed| Some((feed.recv().await?, feed)))
                    .boxed()
            }
        };
        let mut changes = std::pin::pin!(changes.take_until(stop));
        while let Some(change) = changes.next().await.transpose()? {
            writeln!(
                io::stdout(),
                "{}",
                if arguments.json { encode::change(Some("1"), &change) } else { describe(&change) }
            )?;
        }
        Ok(())
    })
}

fn describe(change: &Change) -> String {
    let mut line = format!(
        "{} {} {} {}",
        change.seq,
        humantime::format_rfc3339_millis(change.time),
        change.kind.as_str(),
        change.table
    );
    if let Some(row) = change.after.as_ref().or(change.before.as_ref()) {
        for (column, (name, value)) in row.columns().iter().zip(row.values()).enumerate() {
            line += &match change
                .before
                .as_ref()
                .map(|before| &before.values()[column])
                .filter(|was| *was != value)
            {
                Some(was) => format!("  {name}={was} → {value}"),
                None => format!("  {name}={value}"),
            };
        }
    }
    safe(&line)
}
