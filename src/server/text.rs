//! Reading the files that people edit.

use std::path::Path;

use crate::{Error, Result};

/// A text file as editors save it: in UTF-8 or UTF-16, perhaps with a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let cannot =
        |why: &dyn std::fmt::Display| Error::bad_request(format!("cannot read {}: {why}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| cannot(&error))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        Err(cannot(&"it is not UTF-8 text"))
    } else {
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}
