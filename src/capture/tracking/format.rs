//! The names and records that tracking stores.

use std::sync::Arc;

use crate::capture::log::Log;

pub(super) const FORMAT: i64 = 1;
pub(super) const LOG: Log =
    Log { schema: "main", entries: "_livelite_log", displaced: "_livelite_displaced" };
pub(super) const DEFAULT_LOG_ROWS: u64 = 100_000;

/// A table that the file says is tracked.
#[derive(Clone, Debug)]
pub(super) struct Registered {
    pub(super) layout: i64,
    pub(super) name: String,
    pub(super) definition: String,
    /// Each column's name, and whether it is logged.
    pub(super) columns: Vec<(String, bool)>,
    pub(super) standing: Standing,
}

#[derive(Clone, Debug)]
pub(super) enum Standing {
    /// With the table's columns in the order logged.
    Sound(Arc<[usize]>),
    /// With whether whole changes, and not just new columns, may be missing from the log.
    Stale(&'static str, bool),
    /// There is no such table now, or it cannot be tracked.
    Dormant(&'static str),
}

pub(super) fn trigger_name(layout: i64, suffix: &str) -> String {
    format!("_livelite_{layout}_{suffix}")
}

pub(super) const TABLES: [&str; 5] =
    ["_livelite_meta", "_livelite_tables", "_livelite_columns", LOG.entries, LOG.displaced];

/// The trigger that trims the log by age.
pub(super) const AGE_TRIGGER: &str = "_livelite_age";

/// The log's age as that trigger has it, which is the only place where it is stored.
pub(super) fn stored_age(catalog: &crate::sqlite::Catalog) -> Option<web_time::Duration> {
    let trigger = catalog.triggers.iter().find(|trigger| trigger.name == AGE_TRIGGER)?;
    let (seconds, _) = trigger.sql.split_once("< new.time - ")?.1.split_once(" / 86400.0")?;
    seconds.parse().ok().map(web_time::Duration::from_secs)
}
