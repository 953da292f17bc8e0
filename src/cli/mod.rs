//! The `livelite` command: one file for each subcommand, and `terminal` and `screen` for what they show.

mod changes;
mod check;
mod demo;
mod explain;
mod extensions;
mod outcome;
mod runtime;
mod screen;
mod serve;
mod source;
mod status;
mod terminal;
mod track;
mod types;
mod watch;
mod watched;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use outcome::Usage;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Keeps the result of any SQLite SELECT live
#[derive(Parser)]
#[command(
    name = "livelite",
    version,
    after_help = "\
Examples:
  livelite demo
  livelite watch app.db 'SELECT * FROM messages ORDER BY id DESC LIMIT 10'
  livelite serve app.db --allow-writes

LIVELITE_LOG sets how much is logged: error, warn (the default), info or debug."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Arguments),
    Watch(watch::Arguments),
    Explain(explain::Arguments),
    Serve(Box<serve::Arguments>),
    Check(check::Arguments),
    Types(types::Arguments),
    Track(track::Arguments),
    Untrack(track::UntrackArguments),
    Changes(changes::Arguments),
    Status(status::Arguments),
    /// Print a script that completes these commands in a shell
    #[command(
        after_help = "Example:\n  livelite completions bash > ~/.local/share/bash-completion/completions/livelite"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command with the process's arguments.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // Only our own events are logged: those of the libraries below can hold tokens and values.
    let level = std::env::var("LIVELITE_LOG").or_else(|_| std::env::var("RUST_LOG")).ok();
    let level = level
        .and_then(|level| level.trim_start_matches("livelite=").parse().ok())
        .unwrap_or(LevelFilter::WARN);
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(log).with(Targets::new().with_target("livelite", level)).init();

    runtime::survive_file_size_limit();
    let outcome = match cli.command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Watch(arguments) => watch::run(arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Types(arguments) => types::run(&arguments),
        Command::Track(arguments) => track::run(&arguments),
        Command::Untrack(arguments) => track::untrack(&arguments),
        Command::Changes(arguments) => changes::run(arguments),
        Command::Status(arguments) => status::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "livelite", &mut script);
            io::Write::write_all(&mut io::stdout(), &script).map_err(Into::into)
        }
    };
    match outcome {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            terminal::note(&format!("error: {error}"));
            if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
        _ => ExitCode::SUCCESS,
    }
}
