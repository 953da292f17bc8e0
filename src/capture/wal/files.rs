//! Reads the database, its log and the log's index through SQLite's own handles.
//!
//! Closing a descriptor of our own on the database or the `-shm` would drop all of this process's locks on
//! it. SQL has no way to read pages, so this takes `unsafe` code.
#![expect(unsafe_code, reason = "only SQLite's C interface gives its file handles")]

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rusqlite::ffi;

use super::unknown::{Told, Unknown};
use crate::sqlite::Session;

/// The size in which SQLite maps the index. It must be the same in every call.
const INDEX_REGION: c_int = 32_768;
/// Two copies of the header, and the state of checkpoints.
pub(super) const INDEX_WORDS: usize = 34;

/// It borrows the connection, so that stays open and on this thread. It is dropped before any statement can
/// change the journal mode, which alone closes the log or unmaps its index.
pub(super) struct Files<'a> {
    database: NonNull<ffi::sqlite3_file>,
    log: NonNull<ffi::sqlite3_file>,
    index: NonNull<u32>,
    session: PhantomData<&'a Session>,
}

/// What `sqlite3_file_control` answers to an `opcode` that writes one pointer.
fn pointer<T>(session: &Session, opcode: c_int) -> Option<NonNull<T>> {
    let mut answer: *mut T = null_mut();
    // SAFETY: the handle is that of an open connection, which is not `Sync`. Each opcode used here writes one pointer to its argument.
    let status = unsafe {
        ffi::sqlite3_file_control(session.handle(), c"main".as_ptr(), opcode, (&raw mut answer).cast())
    };
    NonNull::new(answer).filter(|_| status == ffi::SQLITE_OK)
}

/// Whether the connection uses SQLite's own files for Unix or Windows, with nothing in between.
pub(super) fn has_plain_vfs(session: &Session) -> bool {
    // SAFETY: a VFS and its name, a C string, outlive every connection that uses it.
    pointer::<ffi::sqlite3_vfs>(session, ffi::SQLITE_FCNTL_VFS_POINTER).is_some_and(|vfs| {
        [c"unix", c"livelite-unix", c"win32", c"livelite-win32"]
            .contains(&unsafe { CStr::from_ptr(vfs.as_ref().zName) })
    })
}

fn methods<'a>(file: NonNull<ffi::sqlite3_file>) -> Option<&'a ffi::sqlite3_io_methods> {
    // SAFETY: the file object is the pager's, and lives as long as `Files`. Its methods are null while it is closed, and otherwise static.
    unsafe { file.as_ref().pMethods.as_ref() }
}

impl<'a> Files<'a> {
    /// The connection must have [a plain VFS](has_plain_vfs), and have read the database in WAL mode without an exclusive lock.
    pub(super) fn of(session: &'a Session) -> Option<Self> {
        let database = pointer(session, ffi::SQLITE_FCNTL_FILE_POINTER)?;
        let (log, map) = (
            pointer(session, ffi::SQLITE_FCNTL_JOURNAL_POINTER)?,
            methods(database).filter(|methods| methods.iVersion >= 2)?.xShmMap?,
        );
        let mut region: *mut c_void = null_mut();
        // SAFETY: this is the call that SQLite has made itself to open the log. Without extending, it returns the same mapping.
        let status = unsafe { map(database.as_ptr(), 0, INDEX_REGION, 0, &raw mut region) };
        Some(Self {
            database,
            log,
            index: NonNull::new(region.cast()).filter(|_| status == ffi::SQLITE_OK)?,
            session: PhantomData,
        })
    }

    /// A word at the start of the index, which other processes write at any time.
    pub(super) fn index_word(&self, at: usize) -> u32 {
        assert!(at < INDEX_WORDS);
        // SAFETY: the word is inside a writable mapping that is aligned to a page, and stays while the connection has the log open.
        unsafe { AtomicU32::from_ptr(self.index.as_ptr().add(at)) }.load(SeqCst)
    }

    pub(super) fn read_database(&self, offset: u64, buffer: &mut [u8]) -> Told<()> {
        read(self.database, offset, buffer).ok_or(Unknown::Garbled)
    }

    pub(super) fn read_log(&self, offset: u64, buffer: &mut [u8]) -> Told<()> {
        read(self.log, offset, buffer).ok_or(Unknown::Garbled)
    }

    pub(super) fn database_size(&self) -> Told<u64> {
        let (size_of, mut size) =
            (methods(self.database).and_then(|methods| methods.xFileSize).ok_or(Unknown::Garbled)?, 0);
        // SAFETY: the file is open, and the method writes one integer.
        let status = unsafe { size_of(self.database.as_ptr(), &raw mut size) };
        u64::try_from(size).ok().filter(|_| status == ffi::SQLITE_OK).ok_or(Unknown::Garbled)
    }
}

/// Past the end of the file, it reads zeros, as SQLite does.
fn read(file: NonNull<ffi::sqlite3_file>, offset: u64, buffer: &mut [u8]) -> Option<()> {
    let (read, len, offset) =
        (methods(file)?.xRead?, c_int::try_from(buffer.len()).ok()?, i64::try_from(offset).ok()?);
    // SAFETY: the file is open, and the method writes at most `len` bytes.
    let status = unsafe { read(file.as_ptr(), buffer.as_mut_ptr().cast(), len, offset) };
    [ffi::SQLITE_OK, ffi::SQLITE_IOERR_SHORT_READ].contains(&status).then_some(())
}
