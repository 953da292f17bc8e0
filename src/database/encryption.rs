//! What SQLCipher needs of a connection: the key comes before anything reads the file.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::error::{Error, Result};

/// Whether the pragma has to be set before the file is first read.
pub(super) fn is_of_key(pragma: &str) -> bool {
    let pragma = pragma.to_ascii_lowercase();
    ["key", "hexkey", "textkey", "kdf_iter"].contains(&pragma.as_str()) || pragma.starts_with("cipher")
}

/// Whether the linked SQLite can encrypt: SQLCipher has the first of these pragmas, and SQLite3 Multiple Ciphers the second.
pub(super) fn is_available(connection: &Connection) -> bool {
    ["cipher_version", "cipher"]
        .iter()
        .any(|name| connection.pragma_query_value(None, name, |_| Ok(())).is_ok())
}

/// A SQLite that cannot encrypt ignores a key, and would store plain text.
pub(super) fn refuse_key<'a>(mut pragmas: impl Iterator<Item = &'a String>) -> Result<()> {
    let why = "a key is given, but this SQLite cannot encrypt: turn on rusqlite's feature bundled-sqlcipher";
    if pragmas.any(|name| name.eq_ignore_ascii_case("key")) { Err(Error::bad_request(why)) } else { Ok(()) }
}

/// Runs the application's set-up, and returns the pragmas that it has set. With `has_newer_key`, the key that it gives is ignored.
pub(super) fn pragmas_set_by(
    connection: &mut Connection,
    has_newer_key: bool,
    set_up: impl FnOnce(&Connection) -> Result<()>,
) -> Result<Vec<String>> {
    let names = Arc::new(Mutex::new(Vec::new()));
    let noted = names.clone();
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        let AuthAction::Pragma { pragma_name, pragma_value: Some(_) } = context.action else {
            return Authorization::Allow;
        };
        noted.lock().push(pragma_name.to_owned());
        if has_newer_key && pragma_name.eq_ignore_ascii_case("key") {
            Authorization::Ignore
        } else {
            Authorization::Allow
        }
    }))?;
    set_up(connection)?;
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    Ok(std::mem::take(&mut names.lock()))
}
