//! Checks a key that the caller declared, at a cost that follows the change.

use ahash::HashSet;

use crate::delta::Rows;
use crate::error::{Error, Result};
use crate::value::Value;

#[derive(Debug, Default)]
pub(super) struct Check(Option<Box<Seen>>);

#[derive(Debug, Default)]
struct Seen {
    rows: Rows,
    keys: HashSet<Option<Vec<Value>>>,
}

impl Check {
    /// After an error, the check must be replaced.
    pub(super) fn advance(&mut self, rows: &Rows) -> Result<()> {
        let seen = self.0.get_or_insert_default();
        let [gone, new] = seen.rows.unshared(rows);
        gone.into_iter().for_each(|(_, row)| _ = seen.keys.remove(&row.key_values()));
        if !new.into_iter().all(|(_, row)| seen.keys.insert(row.key_values())) {
            let names: Vec<&str> = rows
                .key()
                .unwrap_or_default()
                .iter()
                .map(|&column| rows.columns()[column].as_str())
                .collect();
            return Err(Error::bad_request(format!("the declared key ({}) is not unique", names.join(", "))));
        }
        seen.rows = rows.clone();
        Ok(())
    }
}
