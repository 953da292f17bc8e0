//! The authorizer. It stays installed, because setting one expires every cached statement.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::HashSet;
use parking_lot::Mutex;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization, TransactionOperation};

use super::full_text::Storage;
use super::{PREFIX, SYNC_PREFIX, is_internal, is_watchable};
use crate::error::WRITE_TO_SYNCED_TABLE;

/// What the statements now being prepared may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Anything: livelite's own statements, scripts and migrations.
    #[default]
    Free,
    /// The application's code inside a transaction of ours, which it may not end.
    Closure,
    /// SQL that may come from a stranger. It stays inside this database and its settings.
    Restricted,
    /// The same for a migration, whose script may have been written to run its own transaction.
    Migration,
}

/// What a statement reads and calls, by the authorizer's account.
#[derive(Debug, Default)]
pub(crate) struct Accesses {
    /// Database (if reported), table and column. The column is empty for `count(*)`.
    pub(crate) columns: Vec<(Option<String>, String, String)>,
    pub(crate) functions: Vec<String>,
}

/// The kinds of statement prepared since somebody last asked.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    /// The tables of the main database that a `DROP TABLE` names.
    pub(crate) dropped: Vec<String>,
    /// The tables that an `ALTER TABLE` names.
    pub(crate) altered: Vec<String>,
    pub(crate) schema: bool,
    pub(crate) pragma: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Guard {
    pub(super) state: Mutex<State>,
    /// Whether a statement that inserts has been prepared, and livelite may not have seen its text.
    pub(super) has_unread_insert: AtomicBool,
    /// Whether the connection may have another database attached.
    pub(super) may_have_attached: AtomicBool,
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) policy: Policy,
    pub(super) seen: Seen,
    /// In lower case, the tables that DDL has named, those that have lost an index, and those that statements write.
    pub(super) redefined: HashSet<String>,
    pub(super) reindexed: HashSet<String>,
    pub(super) written: HashSet<String>,
    pub(super) accesses: Option<Accesses>,
    pub(super) refusal: Option<&'static str>,
    /// What `PRAGMA rekey` has last been given.
    pub(super) rekey: Option<Key>,
    is_dropping: bool,
}

pub(super) struct Key(pub(super) String);

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Key")
    }
}

/// Virtual tables and `ALTER TABLE` use pragmas themselves. These only describe the schema.
const DESCRIBING: [&str; 10] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_info",
    "index_xinfo",
    "index_list",
    "foreign_key_list",
    "foreign_key_check",
    "quick_check",
    "integrity_check",
];
/// These only report, unless they are given a value.
const REPORTING: [&str; 14] = [
    "data_version",
    "page_size",
    "page_count",
    "freelist_count",
    "schema_version",
    "user_version",
    "application_id",
    "encoding",
    "journal_mode",
    "foreign_keys",
    "function_list",
    "collation_list",
    "module_list",
    "compile_options",
];

/// These are stored in the file, or last no longer than the migration.
const FOR_MIGRATIONS: [&str; 4] =
    ["user_version", "application_id", "defer_foreign_keys", "legacy_alter_table"];

impl Guard {
    pub(super) fn judge(&self, context: &AuthContext<'_>) -> Authorization {
        let mut state = self.state.lock();
        state.note(context);
        match context.action {
            AuthAction::Insert { table_name } if !is_internal(table_name) => {
                self.has_unread_insert.store(true, Relaxed)
            }
            // An ATTACH of a computed name is reported as unknown.
            AuthAction::Attach { .. } | AuthAction::Unknown { .. } => {
                self.may_have_attached.store(true, Relaxed)
            }
            _ => {}
        }
        // DROP TABLE asks for a DELETE next, and would do nothing if that were ignored.
        let is_dropping = std::mem::replace(
            &mut state.is_dropping,
            matches!(
                context.action,
                AuthAction::DropTable { .. }
                    | AuthAction::DropTempTable { .. }
                    | AuthAction::DropView { .. }
                    | AuthAction::DropTempView { .. }
                    | AuthAction::DropVtable { .. }
            ),
        );
        // For a DELETE, this means to go row by row. Emptying the table at once would bypass the update hook.
        let is_heard = matches!(context.action, AuthAction::Delete { table_name } if table_name.ends_with(Storage::Rows.suffix()))
            && !is_dropping;
        if state.policy == Policy::Migration && is_done_for_migration(context.action) {
            return Authorization::Ignore;
        }
        let Some(reason) = refusal(state.policy, context) else {
            return if is_heard { Authorization::Ignore } else { Authorization::Allow };
        };
        state.refusal = Some(reason);
        Authorization::Deny
    }
}

impl State {
    fn note_table(&mut self, action: AuthAction<'_>) {
        use AuthAction::*;
        match action {
            Insert { table_name } | Update { table_name, .. } | Delete { table_name }
                if is_watchable(table_name) =>
            {
                self.written.insert(table_name.to_ascii_lowercase());
            }
            DropTrigger { trigger_name, .. } | DropTempTrigger { trigger_name, .. }
                if is_internal(trigger_name) => {}
            DropIndex { table_name, .. } => {
                self.reindexed.insert(table_name.to_ascii_lowercase());
            }
            // What is created shows in the schema, unless it is also dropped or renamed.
            AlterTable { table_name, .. }
            | DropTable { table_name }
            | DropVtable { table_name, .. }
            | DropTrigger { table_name, .. }
            | DropTempTrigger { table_name, .. } => {
                _ = self.redefined.insert(table_name.to_ascii_lowercase())
            }
            _ => {}
        }
    }

    fn note(&mut self, context: &AuthContext<'_>) {
        self.note_table(context.action);
        match (context.action, &mut self.accesses) {
            (AuthAction::Read { table_name, column_name }, Some(accesses)) => {
                accesses.columns.push((
                    context.database_name.map(Into::into),
                    table_name.into(),
                    column_name.into(),
                ));
            }
            (AuthAction::Function { function_name }, Some(accesses)) => {
                accesses.functions.push(function_name.into())
            }
            (AuthAction::AlterTable { table_name, .. }, _) => {
                self.seen.altered.push(table_name.into());
                self.seen.schema = true;
            }
            (AuthAction::DropTable { table_name }, _) if context.database_name == Some("main") => {
                self.seen.dropped.push(table_name.into())
            }
            (AuthAction::Pragma { pragma_name, pragma_value }, _) => {
                self.seen.pragma = true;
                if let Some(key) = pragma_value.filter(|_| pragma_name.eq_ignore_ascii_case("rekey")) {
                    self.rekey = Some(Key(key.into()));
                }
            }
            // Every CREATE and DROP announces its write to the schema table.
            (AuthAction::Insert { table_name } | AuthAction::Delete { table_name }, _) => {
                self.seen.schema |= table_name.starts_with("sqlite_");
            }
            (AuthAction::Analyze { .. }, _) => self.seen.schema = true,
            _ => {}
        }
    }
}

/// livelite has begun the transaction and turned foreign keys off, and is going to commit.
fn is_done_for_migration(action: AuthAction<'_>) -> bool {
    match action {
        AuthAction::Transaction { operation } => operation != TransactionOperation::Rollback,
        AuthAction::Pragma { pragma_name, .. } => pragma_name.eq_ignore_ascii_case("foreign_keys"),
        _ => false,
    }
}

fn refusal(policy: Policy, context: &AuthContext<'_>) -> Option<&'static str> {
    let is_in = |names: &[&str], name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    Some(match (policy, context.action) {
        (Policy::Free, _) => return None,
        (_, AuthAction::Transaction { .. }) => {
            "BEGIN, COMMIT and ROLLBACK are not allowed here: livelite runs the transaction (savepoints work)"
        }
        (Policy::Closure, AuthAction::Pragma { pragma_name, pragma_value: Some(_) })
            if is_in(&["foreign_keys"], pragma_name) =>
        {
            "PRAGMA foreign_keys does nothing inside a transaction: use migrate"
        }
        (Policy::Closure, AuthAction::Pragma { pragma_name, .. }) if is_in(&["rekey"], pragma_name) => {
            "PRAGMA rekey needs a transaction of its own: use execute_batch"
        }
        (Policy::Closure, _) => return None,
        (Policy::Migration, AuthAction::Pragma { pragma_name, .. })
            if is_in(&FOR_MIGRATIONS, pragma_name) =>
        {
            return None;
        }
        (_, AuthAction::Attach { .. } | AuthAction::Detach { .. }) => {
            "ATTACH and DETACH are not allowed here"
        }
        // An ATTACH of a computed name has no file name to report.
        (_, AuthAction::Unknown { .. }) => "this statement is not allowed here",
        (_, AuthAction::Pragma { pragma_name: name, pragma_value: value })
            if !(is_in(&DESCRIBING, name) || value.is_none() && is_in(&REPORTING, name)) =>
        {
            "PRAGMA is not allowed here"
        }
        (_, AuthAction::Function { function_name })
            if is_in(&["load_extension", "fts3_tokenizer"], function_name) =>
        {
            "loading code is not allowed here"
        }
        (
            _,
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name },
        ) if table_name.starts_with(PREFIX) && !context.accessor.is_some_and(|by| by.starts_with(PREFIX)) => {
            "the _livelite tables belong to livelite: use track and untrack"
        }
        (_, AuthAction::AlterTable { table_name, .. }) if table_name.starts_with(PREFIX) => {
            "the _livelite tables belong to livelite"
        }
        (_, AuthAction::DropTrigger { trigger_name, .. }) if trigger_name.starts_with(SYNC_PREFIX) => {
            WRITE_TO_SYNCED_TABLE
        }
        _ => return None,
    })
}
