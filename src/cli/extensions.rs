//! The flag `--extension`.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, LoadExtensionGuard};

use super::outcome::Outcome;
use crate::{Builder, Database};

#[derive(clap::Args, Default)]
pub(super) struct Extensions {
    /// A SQLite extension to load into every connection. It may repeat. SQL still cannot load one
    #[arg(long = "extension", value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Extensions {
    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Settings that load them. Each is tried first, so that an error names the extension and not the database.
    pub(super) fn builder(&self) -> Outcome<Builder> {
        let mut builder = Database::builder();
        for given in &self.paths {
            // A name alone would be looked for among the system's libraries only.
            let path = if given.exists() { std::path::absolute(given)? } else { given.clone() };
            load(&Connection::open_in_memory()?, &path)
                .map_err(|error| format!("cannot load the extension {}: {error}", given.display()))?;
            builder = builder.on_connect(move |connection| load(connection, &path));
        }
        Ok(builder)
    }

    pub(super) fn open_read_only(&self, db: &Path) -> Outcome<Database> {
        Ok(self.builder()?.read_only(true).pragma("query_only", true).open(db)?)
    }
}

#[allow(unsafe_code, reason = "an extension is native code")]
fn load(connection: &Connection, path: &Path) -> rusqlite::Result<()> {
    // SAFETY: whoever starts the command vouches for the library, as for the command itself. Loading is allowed only
    // while the guard lives, and no SQL of a client's runs on the connection meanwhile.
    unsafe {
        let _guard = LoadExtensionGuard::new(connection)?;
        connection.load_extension(path, None::<&str>)
    }
}
