//! What capture has to know of the queries.

use std::sync::Arc;

use crate::sqlite::ColumnSet;

pub(crate) trait Watched {
    /// The tables that some query reads.
    fn tables(&self) -> Box<dyn Iterator<Item = &Arc<str>> + '_>;

    /// The columns that hints of a table need, in order, if some query reads it.
    fn columns(&self, table: &str) -> Option<Arc<[usize]>>;

    /// Whether some query reads any of these columns.
    fn reads(&self, table: &str, columns: ColumnSet) -> bool;

    fn is_empty(&self) -> bool {
        self.tables().next().is_none()
    }
}
