//! Lets statements read rows that are held in Rust, as if they were a table.
//!
//! Each [`KeptTable`] is an eponymous virtual table. That takes no `CREATE`, and works on a read-only connection.
//!
//! This takes `unsafe` code. rusqlite's `vtab` would need `unsafe` too, and its traits differ between the
//! versions that livelite builds with, where SQLite's C interface does not. What makes it sound:
//!
//! - SQLite hands each callback only pointers that `declare`, `connect` or `open` made with `Box::into_raw`, and none
//!   after `forget`, `disconnect` or `close` has freed it. A [`Table`] and a [`Cursor`] start with SQLite's own struct.
//! - A module outlives its tables, and a table its cursors. One thread at a time uses a connection.
//! - A cursor owns the rows that it reads, and SQLite copies each value. So no pointer into lent rows is ever kept.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Arc;

use ahash::HashSet;
use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ffi};

use crate::error::{Error, ErrorCode, Result};
use crate::syntax::{Access, KeptTable, Type, column_name};
use crate::value::{Affinity, Collation, Row, Value};

/// Past this many, a connection forgets its tables, and declares them again as they are needed.
const MAX_TABLES: usize = 2048;

/// Rows that can be lent to a connection.
pub(crate) trait Lendable: Send + Sync {
    /// At least the rows that equal `values` in the columns whose bits are set, under any affinity and built-in collation.
    /// With no columns, all rows in their order. `None` fails the statement.
    fn find(&self, columns: u32, values: &[Value]) -> Option<Vec<Row>>;
}

type Slots = Arc<Mutex<Vec<Arc<dyn Lendable>>>>;

/// What one connection has been lent, and the tables that it knows.
#[derive(Default)]
pub(super) struct Lending {
    slots: Slots,
    declared: Mutex<HashSet<Arc<str>>>,
}

impl std::fmt::Debug for Lending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lending").finish_non_exhaustive()
    }
}

impl Lending {
    /// The tables read these rows until the guard is dropped.
    pub(super) fn lend(&self, rows: Vec<Arc<dyn Lendable>>) -> impl Drop {
        struct Loan<'a>(&'a Slots);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                self.0.lock().clear();
            }
        }
        *self.slots.lock() = rows;
        Loan(&self.slots)
    }

    /// Lends other rows in one slot of the present loan.
    pub(super) fn exchange(&self, slot: usize, rows: Arc<dyn Lendable>) {
        if let Some(lent) = self.slots.lock().get_mut(slot) {
            *lent = rows.clone();
        }
    }

    /// Lets the connection's statements name these tables.
    pub(super) fn declare<'a>(
        &self,
        connection: &Connection,
        tables: impl Iterator<Item = &'a KeptTable>,
        forget_statements: impl FnOnce(),
    ) -> Result<()> {
        let mut declared = self.declared.lock();
        if declared.len() > MAX_TABLES {
            forget_statements();
            declared.drain().try_for_each(|name| register(connection, &name, None))?;
        }
        for table in tables {
            if !declared.contains(&table.name) {
                let module = Module { table: table.clone(), slots: self.slots.clone() };
                register(connection, &table.name, Some(module))?;
                declared.insert(table.name.clone());
            }
        }
        Ok(())
    }
}

struct Module {
    table: KeptTable,
    slots: Slots,
}

#[repr(C)]
struct Table {
    base: ffi::sqlite3_vtab,
    module: *const Module,
}

#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    rows: Vec<Row>,
    at: usize,
}

/// With no `xCreate`, a module is its own one table.
static METHODS: ffi::sqlite3_module = ffi::sqlite3_module {
    iVersion: 1,
    xConnect: Some(connect),
    xBestIndex: Some(best_index),
    xDisconnect: Some(disconnect),
    xOpen: Some(open),
    xClose: Some(close),
    xFilter: Some(filter),
    xNext: Some(next),
    xEof: Some(is_at_end),
    xColumn: Some(column),
    xRowid: Some(rowid),
    // SAFETY: the other fields are optional functions, for which zero is `None`.
    ..unsafe { std::mem::zeroed() }
};

/// Adds a module, or without one removes that of this name.
fn register(connection: &Connection, name: &str, module: Option<Module>) -> Result<()> {
    let failed = || Error::new(ErrorCode::Internal, "SQLite refused a table of livelite's");
    let name = CString::new(name).map_err(|_| failed())?;
    // SAFETY: the handle is open, and SQLite copies the name. It calls `forget` once, also where this fails.
    let code = unsafe {
        let (db, name) = (connection.handle(), name.as_ptr());
        match module.map(|module| Box::into_raw(Box::new(module))) {
            Some(module) => ffi::sqlite3_create_module_v2(db, name, &METHODS, module.cast(), Some(forget)),
            None => ffi::sqlite3_create_module_v2(db, name, std::ptr::null(), std::ptr::null_mut(), None),
        }
    };
    if code == ffi::SQLITE_OK { Ok(()) } else { Err(failed()) }
}

unsafe extern "C" fn forget(module: *mut c_void) {
    drop(unsafe { Box::from_raw(module.cast::<Module>()) });
}

unsafe extern "C" fn connect(
    db: *mut ffi::sqlite3,
    module: *mut c_void,
    _: c_int,
    _: *const *const c_char,
    table: *mut *mut ffi::sqlite3_vtab,
    _: *mut *mut c_char,
) -> c_int {
    let module = unsafe { &*module.cast::<Module>() };
    let define = |(index, ty): (usize, &Type)| {
        let kind = if ty.is_real { "REAL" } else { ty.affinity.unwrap_or(Affinity::Blob).type_name() };
        format!("{} {kind} COLLATE {}", column_name(index), ty.collation_name().unwrap_or("BINARY"))
    };
    let columns: Vec<String> = module.table.columns.iter().enumerate().map(define).collect();
    let schema = CString::new(format!("CREATE TABLE x ({})", columns.join(", "))).unwrap_or_default();
    let code = unsafe { ffi::sqlite3_declare_vtab(db, schema.as_ptr()) };
    if code == ffi::SQLITE_OK {
        unsafe { *table = Box::into_raw(Box::new(Table { base: std::mem::zeroed(), module })).cast() };
    }
    code
}

unsafe extern "C" fn disconnect(table: *mut ffi::sqlite3_vtab) -> c_int {
    drop(unsafe { Box::from_raw(table.cast::<Table>()) });
    ffi::SQLITE_OK
}

/// Offers to look rows up by all the columns that are tested for equality. SQLite tests each row again.
unsafe extern "C" fn best_index(table: *mut ffi::sqlite3_vtab, info: *mut ffi::sqlite3_index_info) -> c_int {
    let access = unsafe { (*(*table.cast::<Table>()).module).table.access };
    let mut sought = std::collections::BTreeMap::new();
    for at in 0..if access == Access::InOrder { 0 } else { unsafe { (*info).nConstraint } } {
        let constraint = unsafe { *(*info).aConstraint.offset(at as isize) };
        let is_equality = [ffi::SQLITE_INDEX_CONSTRAINT_EQ, ffi::SQLITE_INDEX_CONSTRAINT_IS]
            .contains(&constraint.op.into());
        if constraint.usable != 0 && is_equality && (0..31).contains(&constraint.iColumn) {
            // For a constraint in range, this is never null.
            let collation = unsafe { CStr::from_ptr(ffi::sqlite3_vtab_collation(info, at)) };
            sought.extend(Collation::named(&collation.to_string_lossy()).map(|_| (constraint.iColumn, at)));
        }
    }
    if matches!(access, Access::ByKey(count) if sought.range(..count as c_int).count() < count) {
        return ffi::SQLITE_CONSTRAINT;
    }
    let info = unsafe { &mut *info };
    for (argument, (column, at)) in (1..).zip(&sought) {
        info.idxNum |= 1 << column;
        unsafe { (*info.aConstraintUsage.offset(*at as isize)).argvIndex = argument };
    }
    (info.estimatedCost, info.estimatedRows) =
        if sought.is_empty() { (100.0, 25) } else { (5.0 / sought.len() as f64, 1) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn open(_: *mut ffi::sqlite3_vtab, cursor: *mut *mut ffi::sqlite3_vtab_cursor) -> c_int {
    unsafe {
        *cursor = Box::into_raw(Box::new(Cursor { base: std::mem::zeroed(), rows: Vec::new(), at: 0 })).cast()
    };
    ffi::SQLITE_OK
}

unsafe extern "C" fn close(cursor: *mut ffi::sqlite3_vtab_cursor) -> c_int {
    drop(unsafe { Box::from_raw(cursor.cast::<Cursor>()) });
    ffi::SQLITE_OK
}

unsafe extern "C" fn filter(
    cursor: *mut ffi::sqlite3_vtab_cursor,
    columns: c_int,
    _: *const c_char,
    count: c_int,
    arguments: *mut *mut ffi::sqlite3_value,
) -> c_int {
    let cursor = unsafe { &mut *cursor.cast::<Cursor>() };
    let module = unsafe { &*(*cursor.base.pVtab.cast::<Table>()).module };
    let values: Vec<Value> = (0..count as usize).map(|at| unsafe { copy_of(*arguments.add(at)) }).collect();
    let lent = module.slots.lock().get(module.table.slot).cloned();
    let Some(rows) = lent.and_then(|lent| lent.find(columns as u32, &values)) else {
        return ffi::SQLITE_ERROR;
    };
    (cursor.rows, cursor.at) = (rows, 0);
    ffi::SQLITE_OK
}

unsafe fn copy_of(value: *mut ffi::sqlite3_value) -> Value {
    // The pointer is asked for before the length, as SQLite's manual says. It is null for no bytes.
    let bytes = |start: *const u8| match start.is_null() {
        true => &[][..],
        false => unsafe { std::slice::from_raw_parts(start, ffi::sqlite3_value_bytes(value) as usize) },
    };
    unsafe {
        match ffi::sqlite3_value_type(value) {
            ffi::SQLITE_INTEGER => Value::Integer(ffi::sqlite3_value_int64(value)),
            ffi::SQLITE_FLOAT => Value::Real(ffi::sqlite3_value_double(value)),
            ffi::SQLITE_TEXT => ValueRef::Text(bytes(ffi::sqlite3_value_text(value))).into(),
            ffi::SQLITE_BLOB => ValueRef::Blob(bytes(ffi::sqlite3_value_blob(value).cast())).into(),
            _ => Value::Null,
        }
    }
}

unsafe extern "C" fn next(cursor: *mut ffi::sqlite3_vtab_cursor) -> c_int {
    unsafe { (*cursor.cast::<Cursor>()).at += 1 };
    ffi::SQLITE_OK
}

unsafe extern "C" fn is_at_end(cursor: *mut ffi::sqlite3_vtab_cursor) -> c_int {
    let cursor = unsafe { &*cursor.cast::<Cursor>() };
    (cursor.at >= cursor.rows.len()).into()
}

unsafe extern "C" fn column(
    cursor: *mut ffi::sqlite3_vtab_cursor,
    result: *mut ffi::sqlite3_context,
    index: c_int,
) -> c_int {
    let cursor = unsafe { &*cursor.cast::<Cursor>() };
    let Some(value) = cursor.rows.get(cursor.at).and_then(|row| row.all_values().get(index as usize)) else {
        return ffi::SQLITE_ERROR;
    };
    // The bytes came out of SQLite, so their number fits.
    unsafe {
        match value.as_ref() {
            ValueRef::Null => ffi::sqlite3_result_null(result),
            ValueRef::Integer(number) => ffi::sqlite3_result_int64(result, number),
            ValueRef::Real(number) => ffi::sqlite3_result_double(result, number),
            ValueRef::Text([]) => ffi::sqlite3_result_text(result, c"".as_ptr(), 0, ffi::SQLITE_STATIC()),
            ValueRef::Text(text) => ffi::sqlite3_result_text(
                result,
                text.as_ptr().cast(),
                text.len() as c_int,
                ffi::SQLITE_TRANSIENT(),
            ),
            ValueRef::Blob([]) => ffi::sqlite3_result_zeroblob(result, 0),
            ValueRef::Blob(bytes) => ffi::sqlite3_result_blob(
                result,
                bytes.as_ptr().cast(),
                bytes.len() as c_int,
                ffi::SQLITE_TRANSIENT(),
            ),
        }
    }
    ffi::SQLITE_OK
}

/// SQLite tells rows apart by this in a `RIGHT JOIN`, and where it looks them up for each side of an `OR`.
unsafe extern "C" fn rowid(cursor: *mut ffi::sqlite3_vtab_cursor, id: *mut i64) -> c_int {
    let cursor = unsafe { &*cursor.cast::<Cursor>() };
    unsafe { *id = cursor.rows.get(cursor.at).map_or(0, |row| row.address() as i64) };
    ffi::SQLITE_OK
}
