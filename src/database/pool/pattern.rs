//! From a tenant's name to its file. No name leads anywhere else.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorCode, Result};

pub(crate) const PLACEHOLDER: &str = "{tenant}";
/// What SQLite and Litestream add to a file's name for their own files.
const SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", "-txid"];

#[derive(Debug)]
pub(in crate::database) struct Pattern(String);

impl Pattern {
    pub(in crate::database) fn new(pattern: &Path) -> Result<Self> {
        let wrong = |why: &dyn std::fmt::Display| {
            Error::bad_request(format!("{} is no pattern: {why}", pattern.display()))
        };
        let full = std::path::absolute(pattern).map_err(|error| wrong(&error))?;
        match full.to_str() {
            Some(text) if text.contains(PLACEHOLDER) => Ok(Self(text.into())),
            Some(_) => Err(wrong(&format!("it has no {PLACEHOLDER}"))),
            None => Err(wrong(&"it is not UTF-8")),
        }
    }

    pub(in crate::database) fn path(&self, tenant: &str) -> Result<PathBuf> {
        let is_allowed =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte);
        let refusal = |why| Err(Error::new(ErrorCode::NotFound, format!("there is no such tenant: {why}")));
        if !(1..=64).contains(&tenant.len()) || !tenant.bytes().all(is_allowed) {
            return refusal("a name is 1 to 64 of a-z, 0-9, _ and -");
        }
        let path = self.0.replace(PLACEHOLDER, tenant);
        if SUFFIXES.iter().any(|suffix| path.ends_with(suffix)) {
            return refusal("that name is kept for the files beside a database");
        }
        Ok(path.into())
    }

    /// The tenants that have a file, in their order. A folder that cannot be read has none.
    #[cfg(feature = "server")]
    pub(in crate::database) fn tenants(&self) -> std::collections::BTreeSet<String> {
        let before = self.0.split(PLACEHOLDER).next().unwrap_or_default();
        let (folder, prefix) = before.split_at(before.rfind(std::path::is_separator).map_or(0, |at| at + 1));
        let tenant_of = |entry: std::fs::DirEntry| {
            let name = entry.file_name();
            let rest = name.to_str()?.strip_prefix(prefix)?;
            let leads_here = |tenant: &&str| {
                self.path(tenant).is_ok_and(|path| path.starts_with(entry.path()) && path.is_file())
            };
            (1..=rest.len()).filter_map(|length| rest.get(..length)).find(leads_here).map(String::from)
        };
        std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(tenant_of).collect()
    }
}
