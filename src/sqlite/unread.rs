//! The text of statements that the application has prepared on the plain `rusqlite::Connection`.
//!
//! The authorizer tells that such a statement inserts, but not what it does about a conflict. Only SQLite's C interface
//! lists a connection's statements, so this takes `unsafe` code.
#![expect(unsafe_code, reason = "rusqlite does not list a connection's statements")]

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rusqlite::ffi;
use rusqlite::hooks::Action;

use super::Session;
use super::guard::Guard;
use crate::error::Result;

/// It is lent only to the update hook of its own connection.
pub(crate) struct UnreadStatements {
    connection: *mut ffi::sqlite3,
    guard: Arc<Guard>,
}

// SAFETY: it is inside the connection's hook, so it moves between threads only together with the connection.
unsafe impl Send for UnreadStatements {}

impl UnreadStatements {
    /// Hands `read` the text of each statement that writes, if any that inserts has been prepared since the last call.
    pub(crate) fn each(&self, mut read: impl FnMut(&str)) {
        if !self.guard.has_unread_insert.load(Relaxed) {
            return;
        }
        self.guard.has_unread_insert.store(false, Relaxed);
        let mut statement = std::ptr::null_mut();
        loop {
            // SAFETY: the connection is running its hook on this thread, so it is open, and nobody finalizes a
            // statement meanwhile. These calls change nothing, and a statement owns its text.
            let text = unsafe {
                statement = ffi::sqlite3_next_stmt(self.connection, statement);
                if statement.is_null() {
                    return;
                }
                let text = ffi::sqlite3_sql(statement);
                (ffi::sqlite3_stmt_readonly(statement) == 0 && !text.is_null()).then(|| CStr::from_ptr(text))
            };
            if let Some(text) = text {
                read(&text.to_string_lossy());
            }
        }
    }
}

impl Session {
    /// Has `hear` called with the action, the database, the table and the rowid of each row that is written.
    pub(crate) fn on_row_written(
        &mut self,
        hear: impl Fn(Action, &str, &str, i64, &UnreadStatements) + Send + 'static,
    ) -> Result<()> {
        // SAFETY: the handle is used only as `UnreadStatements::each` says.
        let unread = UnreadStatements { connection: unsafe { self.handle() }, guard: self.guard.clone() };
        let hook = move |action: Action, database: &str, table: &str, rowid: i64| {
            hear(action, database, table, rowid, &unread);
        };
        Ok(self.update_hook(Some(hook))?)
    }
}
