//! livelite as WebAssembly. `clients/js/src/browser/worker.ts` drives it, and `engine.d.ts` beside that has its types.

mod transfer;
mod wal;

use std::ffi::CStr;
use std::time::Duration;

use js_sys::{Function, Reflect};
use livelite::browser::{self, Host};
use livelite::{Error, ErrorCode};
use rusqlite::{Connection, OpenFlags};
use sqlite_wasm_vfs::sahpool::{OpfsSAHPoolCfgBuilder, OpfsSAHPoolUtil, install};
use wasm_bindgen::prelude::*;

/// Each database has a folder of its own, so its file can have any name.
const FILE: &str = "main.db";
/// A tab sends its unanswered writes again when another tab takes over. The tab may have been frozen meanwhile.
const REMEMBER_WRITES: Duration = Duration::from_secs(3600);

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn log(text: &str);
}

#[wasm_bindgen]
pub struct Engine {
    host: Host,
    /// There are none in memory.
    files: Option<OpfsSAHPoolUtil>,
}

#[wasm_bindgen]
pub struct Uplink(browser::Uplink);

#[wasm_bindgen]
impl Uplink {
    pub fn take_login(&mut self) -> Option<String> {
        self.0.take_login()
    }

    pub fn connected(&self) -> Result<(), JsValue> {
        self.0.connected().map_err(thrown)
    }

    pub fn receive(&self, messages: Vec<String>) -> Result<(), JsValue> {
        self.0.receive(&messages).map_err(thrown)
    }

    pub fn outgoing(&self) -> Result<Vec<String>, JsValue> {
        self.0.outgoing().map_err(thrown)
    }

    pub fn is_holding(&self) -> bool {
        self.0.is_holding()
    }

    pub fn retry(&self) {
        self.0.retry();
    }

    pub fn disconnected(&self, code: &str, message: &str) -> bool {
        self.0.disconnected(code, message)
    }
}

fn thrown(error: Error) -> JsValue {
    let thrown = js_sys::Error::new(error.message());
    _ = Reflect::set(&thrown, &"code".into(), &error.code().as_str().into());
    thrown.into()
}

fn open_in_memory(vfs: &CStr) -> rusqlite::Result<Connection> {
    let connection = Connection::open_in_memory_with_flags_and_vfs(OpenFlags::default(), vfs)?;
    wipe_deleted_rows(&connection).map(|()| connection)
}

fn wipe_deleted_rows(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA secure_delete = ON")
}

fn open_file(vfs: &CStr) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags_and_vfs(FILE, OpenFlags::default(), vfs)?;
    // Without shared memory, WAL mode needs the exclusive lock. SQLite would silently keep its other mode.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    wipe_deleted_rows(&connection)?;
    set_journal_mode(&connection, "wal").map(|()| connection)
}

fn set_journal_mode(connection: &Connection, mode: &str) -> rusqlite::Result<()> {
    if connection.query_row(&format!("PRAGMA journal_mode = {mode}"), (), |row| row.get::<_, String>(0))?
        == mode
    {
        return Ok(());
    }
    let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CANTOPEN);
    Err(rusqlite::Error::SqliteFailure(code, Some(format!("the journal mode cannot be set to {mode}"))))
}

#[wasm_bindgen]
impl Engine {
    /// Opens the database in this folder of the origin's private file system, or without a folder one in memory.
    pub async fn open(folder: Option<String>, is_device: bool) -> Result<Engine, JsValue> {
        std::panic::set_hook(Box::new(|panic| log(&format!("livelite {panic}"))));
        let Some(folder) = folder else {
            return Ok(Self {
                host: Host::open(open_in_memory, None, is_device).map_err(thrown)?,
                files: None,
            });
        };
        let settings = OpfsSAHPoolCfgBuilder::new().directory(&folder).initial_capacity(4).build();
        let files = install::<sqlite_wasm_rs::WasmOsCallback>(&settings, true).await;
        let files = files.map_err(|error| thrown(Error::new(ErrorCode::Internal, error.to_string())))?;
        let host = Host::open(open_file, Some(REMEMBER_WRITES), is_device).map_err(thrown)?;
        Ok(Self { host, files: Some(files) })
    }

    /// It has to be freed before the engine is closed.
    pub fn uplink(&self) -> Option<Uplink> {
        self.host.uplink().map(Uplink)
    }

    pub fn receive(&mut self, client: u32, message: String) {
        self.host.receive(client, message);
    }

    pub fn disconnect(&mut self, client: u32) {
        self.host.disconnect(client);
    }

    pub fn work(&self) -> bool {
        self.host.work()
    }

    /// Returns in how many milliseconds to call again.
    pub fn step(&self) -> Option<f64> {
        self.host.step().map(|next| next.as_secs_f64() * 1000.0)
    }

    pub fn send(&self, post: &Function) {
        self.host.send(|client, message| _ = post.call2(&JsValue::NULL, &client.into(), &message.into()));
    }

    pub fn export(&self) -> Result<Vec<u8>, JsValue> {
        self.host.database().read(transfer::export).map_err(thrown)
    }

    /// Returns whether the file is in WAL mode, and has come without its `wal`.
    pub fn import(&self, bytes: Vec<u8>, wal: Option<Vec<u8>>) -> Result<bool, JsValue> {
        if self.host.uplink().is_some() {
            return Err(thrown(Error::new(
                livelite::ErrorCode::Forbidden,
                "a device's file cannot be replaced",
            )));
        }
        let import = |connection: &mut Connection| {
            transfer::import(connection, bytes, wal.as_deref(), self.files.is_some())
        };
        self.host.database().migrate(import).map(|imported| imported.value).map_err(thrown)
    }

    /// Lets go of the files at once. A worker that is only terminated can keep them for seconds.
    pub fn close(self) {
        drop(self.host);
        self.files.inspect(|files| _ = files.pause());
    }
}
