//! What the file system says of the database. It is never opened here: closing any descriptor of
//! it would drop all of this process's locks on it.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// How far a replica has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaPosition {
    /// Litestream's id of the last transaction applied, or 0 before the first.
    pub txid: u64,
    /// When livelite last saw it move.
    pub moved: web_time::SystemTime,
}

/// Tells one file from another that has taken its name.
pub(in crate::database) type Identity = (u64, u128);

#[cfg(unix)]
fn identity(_: &Path, found: &Metadata) -> Option<Identity> {
    use std::os::unix::fs::MetadataExt;
    Some((found.dev(), found.ino().into()))
}

/// A lock belongs to its handle here, so the handle that this opens drops none.
#[cfg(windows)]
fn identity(path: &Path, _: &Metadata) -> Option<Identity> {
    use file_id::FileId;
    Some(match file_id::get_file_id(path).ok()? {
        FileId::HighRes { volume_serial_number, file_id } => (volume_serial_number, file_id),
        FileId::LowRes { volume_serial_number, file_index } => {
            (volume_serial_number.into(), file_index.into())
        }
        FileId::Inode { device_id, inode_number } => (device_id, inode_number.into()),
    })
}

/// A browser's database has no path.
#[cfg(not(any(unix, windows)))]
fn identity(_: &Path, _: &Metadata) -> Option<Identity> {
    None
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::database) struct Stamp {
    pub(in crate::database) identity: Identity,
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    pub(in crate::database) fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        Some(Self { identity: identity(path, &found)?, len: found.len(), modified: found.modified().ok() })
    }

    /// Whether a later write is sure to give another stamp. File times move in ticks, of up to two seconds.
    pub(in crate::database) fn is_settled(self) -> bool {
        self.modified.is_some_and(|modified| {
            let is_coarse =
                modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
            let age = modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
            age > Duration::from_millis(if is_coarse { 2000 } else { 16 })
        })
    }
}

/// A file beside the database, such as its `-wal`. It stands where any links lead.
pub(in crate::database) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Whether `litestream restore -f` has left its position beside the file.
pub(in crate::database) fn has_follower(path: &Path) -> bool {
    sibling(path, "-txid").exists()
}

/// A file that Litestream follows, and the one beside it in which it notes each batch that it has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::database) struct Followed {
    database: Option<Stamp>,
    position: Option<Stamp>,
    pub(in crate::database) txid: Option<u64>,
}

impl Followed {
    pub(in crate::database) fn at(path: &Path) -> Self {
        let position = sibling(path, "-txid");
        let text = std::fs::read_to_string(&position).unwrap_or_default();
        let txid = u64::from_str_radix(text.trim_start_matches('\u{feff}').trim(), 16).ok();
        Self { database: Stamp::of(path), position: Stamp::of(&position), txid }
    }

    /// Whether the database has changed and its position has not, so that it may hold half a batch.
    /// `whole` is how both last were when it did not.
    pub(in crate::database) fn is_incomplete(self, whole: Option<Self>) -> bool {
        let Some(database) = self.database else { return false };
        let is_newer = self.position.is_some_and(|position| database.modified > position.modified);
        is_newer
            || whole.is_some_and(|whole| {
                let is_rewritten =
                    whole.database.is_some_and(|was| was.identity == database.identity && was != database);
                is_rewritten && whole.position.is_some() && whole.position == self.position
            })
    }
}
