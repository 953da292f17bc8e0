//! `livelite check`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::explain;
use super::extensions::Extensions;
use super::outcome::Outcome;
use super::terminal::safe;
use crate::server::Server;

/// Check a config file as `serve` would, and say how each of its queries is kept up to date
#[derive(clap::Args)]
#[command(after_help = "Example:\n  livelite check app.db --config livelite.toml")]
pub(super) struct Arguments {
    /// The database file, which is never changed
    db: PathBuf,
    /// The TOML file to check
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    extensions: Extensions,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let service = Server::builder(arguments.extensions.open_read_only(&arguments.db)?)
        .config_file(&arguments.config)?
        .into_service();
    let (offer, mut out) = (service.rules.offer.read(), io::stdout().lock());
    let (writes, queries): (Vec<_>, Vec<_>) =
        offer.named.iter().partition(|(_, named)| named.definition.is_write);
    for (name, named) in &queries {
        writeln!(out, "{} {}", if named.definition.is_shape() { "shape" } else { "query" }, safe(name))?;
        explain::print(&service.db.explain(&named.definition.sql, ())?, &mut out)?;
        writeln!(out)?;
    }
    let count = |count: usize, one, many| format!("{count} {}", if count == 1 { one } else { many });
    let shapes = queries.iter().filter(|(_, named)| named.definition.is_shape()).count();
    let (queries, writes) =
        (count(queries.len() - shapes, "query", "queries"), count(writes.len(), "write", "writes"));
    let shapes = if shapes > 0 { format!(", {}", count(shapes, "shape", "shapes")) } else { String::new() };
    Ok(writeln!(out, "no mistake in {queries}{shapes} and {writes}")?)
}
