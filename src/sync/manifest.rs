//! What a server tells a device of its tables, shapes and local writes. The device stores the text, so this is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::protocol::Declared;
use crate::value::{Value, digest_of};

/// The version of the messages, and of the tables on both sides.
pub(super) const FORMAT: i64 = 1;
/// How many shapes a device may hold.
pub(super) const MAX_SHAPES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) tables: BTreeMap<String, Table>,
    pub(super) shapes: BTreeMap<String, Shape>,
    pub(super) writes: BTreeMap<String, LocalWrite>,
    /// The user's claims that the local writes bind.
    pub(super) claims: BTreeMap<String, Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Table {
    /// Its `CREATE TABLE` on the device.
    pub(super) sql: String,
    /// Without those that the device generates.
    pub(super) columns: Vec<String>,
    pub(super) key: Vec<String>,
    /// A name of its rowid, if it has one that is no column.
    pub(super) rowid: Option<String>,
    /// Each `CREATE INDEX`, by the index's name.
    pub(super) indexes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    pub(super) table: String,
    /// In the order of its rows' values.
    pub(super) columns: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LocalWrite {
    pub(super) sql: String,
    pub(super) params: BTreeMap<String, Declared>,
}

/// Where each of `names` is among `columns`. Those that are not there are left out.
pub(super) fn places(names: &[String], columns: &[String]) -> Vec<usize> {
    names.iter().filter_map(|name| columns.iter().position(|column| column == name)).collect()
}

/// What both sides know a shape's row by. It is the first word of [`crate::Row::digest`].
pub(super) fn hash_of(row: &[Value]) -> u64 {
    digest_of(row)[0]
}

pub(super) fn seconds_now() -> i64 {
    web_time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed()
}
