//! `livelite watch`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures_util::stream::{BoxStream, StreamExt};
use tokio::time::{Instant, timeout};

use super::extensions::Extensions;
use super::outcome::Outcome;
use super::runtime::{block_on, interrupted};
use super::screen::{self, Screen};
use super::source::{Parameters, Source, Token};
use super::terminal::{note, safe};
use crate::protocol::encode;
use crate::{Operation, Replica, Result, Row, Rows, Update};

const HIGHLIGHT: Duration = Duration::from_millis(1200);
const FRAME: Duration = Duration::from_millis(100);

/// Follow a query: a live table in a terminal, and plain lines when piped
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  livelite watch app.db 'SELECT * FROM tasks WHERE owner = ?' --param 7
  livelite watch http://127.0.0.1:7070 'SELECT count(*) FROM tasks' --json

Piped, each line starts with a mark and a tab: # for the columns (forget earlier rows),
+ for a new row, - for one that is gone, ~ for one that changed, > for one that moved.")]
pub(super) struct Arguments {
    /// The database file, which is never changed, or a server's URL
    db: PathBuf,
    /// One SELECT
    #[arg(allow_hyphen_values = true)]
    sql: String,
    #[command(flatten)]
    params: Parameters,
    /// Print one protocol message per line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    token: Token,
    #[command(flatten)]
    extensions: Extensions,
}

type Updates = BoxStream<'static, Result<Update>>;

pub(super) fn run(arguments: Arguments) -> Outcome {
    block_on(async {
        let (params, stop) = (arguments.params.read()?, interrupted()?);
        let source = Source::open(&arguments.db, &arguments.token, &arguments.extensions).await?;
        let updates = match &source {
            Source::File(db) => db.subscribe(&arguments.sql, params)?.boxed(),
            Source::Server(client) => client.subscribe(&arguments.sql, params)?.into_stream().boxed(),
        };
        let show = async {
            let is_table = !arguments.json && io::stdout().is_terminal();
            if is_table { show_table(updates).await } else { print_lines(updates, arguments.json).await }
        };
        tokio::select! {
            outcome = show => outcome,
            () = pin!(stop) => Ok(()),
        }
    })
}

async fn show_table(mut updates: Updates) -> Outcome {
    let (mut screen, mut replica, mut size) = (Screen::new()?, Replica::new(), screen::size());
    let mut highlight: Option<(Rows, Instant)> = None;
    loop {
        match timeout(FRAME, updates.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(update)) => {
                highlight = Some((replica.rows().clone(), Instant::now()));
                replica.apply(&update?)?;
            }
            Err(_) if highlight.take_if(|(_, since)| since.elapsed() > HIGHLIGHT).is_some() => {}
            Err(_) if std::mem::replace(&mut size, screen::size()) != size => {}
            Err(_) => continue,
        }
        screen.draw(&replica, highlight.as_ref().map(|(before, _)| before))?;
    }
}

async fn print_lines(mut updates: Updates, json: bool) -> Outcome {
    let mut replica = Replica::new();
    while let Some(update) = updates.next().await {
        let (update, mut out) = (update?, io::BufWriter::new(io::stdout().lock()));
        if json {
            writeln!(out, "{}", encode::whole_update(&update, Some("1"), 0, false))?;
        } else {
            print_update(&mut out, &mut replica, &update)?;
        }
        out.flush()?;
    }
    Ok(())
}

fn print_update(out: &mut impl Write, replica: &mut Replica, update: &Update) -> Outcome {
    let cells =
        |row: &Row| row.values().iter().map(|value| safe(&value.to_string())).collect::<Vec<_>>().join("\t");
    let Update::Delta { operations, .. } = update else {
        let rows = replica.apply(update)?;
        if let Update::Stalled { error, .. } = update {
            note(&format!("stalled: {error}"));
            return Ok(());
        }
        writeln!(out, "#\t{}", rows.columns().iter().map(|name| safe(name)).collect::<Vec<_>>().join("\t"))?;
        return Ok(rows.iter().try_for_each(|row| writeln!(out, "+\t{}", cells(row)))?);
    };
    for operation in operations.iter() {
        let mark = match operation {
            Operation::Insert { .. } => '+',
            Operation::Delete { .. } => '-',
            Operation::Update { .. } | Operation::Set { .. } => '~',
            Operation::Move { .. } => '>',
        };
        writeln!(out, "{mark}\t{}", cells(&replica.step(operation)?))?;
    }
    Ok(())
}
