//! The `livelite` command.

fn main() -> std::process::ExitCode {
    livelite::run_command()
}
