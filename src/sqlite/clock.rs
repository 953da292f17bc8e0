//! Notices when a statement reads the clock, as `datetime(due)` does for a row whose `due` is `'now'`.
//!
//! SQLite asks its VFS for the time, and no hook tells of that. So connections are opened on a copy of the default
//! VFS, in which that one method also counts its calls. Registering a VFS takes `unsafe` code.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int};

use parking_lot::Mutex;
use rusqlite::ffi;

type ReadTime = unsafe extern "C" fn(*mut ffi::sqlite3_vfs, *mut i64) -> c_int;

thread_local! {
    static WAS_READ: Cell<bool> = const { Cell::new(false) };
    /// The time that statements on this thread see in place of the system's, in milliseconds of Julian days.
    #[cfg(test)]
    pub(crate) static FIXED_TIME: Cell<Option<i64>> = const { Cell::new(None) };
}

#[repr(C)]
struct Vfs {
    copy: ffi::sqlite3_vfs,
    read_time: ReadTime,
}

/// Runs `work`, and returns whether any of its statements has read the clock. An outer call does not hear of that.
pub(crate) fn noticing_clock<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let outer = WAS_READ.replace(false);
    (work(), WAS_READ.replace(outer))
}

/// The name of the VFS to open connections on.
pub(crate) fn vfs() -> &'static CStr {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let _alone = REGISTERING.lock();
    // SAFETY: a registered VFS and its name stay for as long as connections may be opened on it.
    let Some(default) = (unsafe { ffi::sqlite3_vfs_find(std::ptr::null()).as_ref() }) else { return c"" };
    let own_name = unsafe { CStr::from_ptr(default.zName) };
    // The methods of these keep their state in `pAppData`. Another VFS may keep its own behind the struct, which a copy would lack.
    let can_be_copied = cfg!(target_family = "wasm") || [c"unix", c"win32"].contains(&own_name);
    let Some(read_time) = default.xCurrentTimeInt64.filter(|_| can_be_copied) else {
        return own_name;
    };
    let name = CString::new([b"livelite-", own_name.to_bytes()].concat()).unwrap_or_default();
    // SAFETY: the copy and its name are leaked, so they outlive every connection. SQLite sets `pNext` as it registers.
    unsafe {
        if let Some(known) = ffi::sqlite3_vfs_find(name.as_ptr()).as_ref() {
            return CStr::from_ptr(known.zName);
        }
        let name: &CStr = Box::leak(name.into_boxed_c_str());
        let copy = ffi::sqlite3_vfs {
            zName: name.as_ptr(),
            xCurrentTimeInt64: Some(note_and_read_time),
            ..*default
        };
        ffi::sqlite3_vfs_register(Box::into_raw(Box::new(Vfs { copy, read_time })).cast(), 0);
        name
    }
}

unsafe extern "C" fn note_and_read_time(vfs: *mut ffi::sqlite3_vfs, time: *mut i64) -> c_int {
    WAS_READ.set(true);
    #[cfg(test)]
    if let Some(fixed) = FIXED_TIME.get() {
        // SAFETY: SQLite passes a place for the time.
        unsafe { *time = fixed };
        return ffi::SQLITE_OK;
    }
    // SAFETY: SQLite passes the VFS that was registered, which is the start of a `Vfs`.
    unsafe { ((*vfs.cast::<Vfs>()).read_time)(vfs, time) }
}
