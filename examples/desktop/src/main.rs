//! A notes application on Tauri and Diesel. This file joins the window to `screen` and `edits`.

mod edits;
mod schema;
mod screen;

use std::error::Error;
use std::sync::Mutex;

use diesel::connection::SimpleConnection;
use diesel::{Connection, QueryResult, SqliteConnection};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use livelite::Database;
use tauri::ipc::{Channel, IpcResponse};
use tauri::{Manager, State};
use tokio::sync::watch;

use crate::screen::{View, screen};

const MIGRATIONS: EmbeddedMigrations = embed_migrations!();

struct Notes {
    path: String,
    db: Database,
    view: watch::Sender<View>,
    /// The window's livelite client.
    client: Mutex<Option<livelite::Channel>>,
}

impl Notes {
    fn open(path: String) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let notes = Self { db: Database::open(&path)?, path, view: Default::default(), client: None.into() };
        let mut connection = notes.connect()?;
        connection.run_pending_migrations(MIGRATIONS)?;
        // An import ends with the program.
        connection.batch_execute("DELETE FROM imports")?;
        Ok(notes)
    }

    fn connect(&self) -> Result<SqliteConnection, Box<dyn Error + Send + Sync>> {
        let mut connection = SqliteConnection::establish(&self.path)?;
        connection.batch_execute("PRAGMA busy_timeout = 5000; PRAGMA foreign_keys = ON")?;
        connection.set_instrumentation(livelite::diesel::publish_commits(&self.db));
        Ok(connection)
    }

    fn edit(&self, edit: impl FnOnce(&mut SqliteConnection) -> QueryResult<usize>) -> Result<usize, String> {
        self.connect()
            .and_then(|mut connection| Ok(edit(&mut connection)?))
            .map_err(|error| error.to_string())
    }
}

/// Sends the window each new state of its screen.
#[tauri::command]
async fn show(notes: State<'_, Notes>, states: Channel) -> tauri::Result<()> {
    let mut view = notes.view.subscribe();
    let mut live = notes.db.live(screen(&view.borrow()));
    loop {
        tokio::select! {
            Some(state) = live.changed() => states.send(state.body()?)?,
            Ok(()) = view.changed() => live.set(screen(&view.borrow())),
            else => return Ok(()),
        }
    }
}

#[tauri::command]
fn choose(notes: State<'_, Notes>, view: View) {
    notes.view.send_replace(view);
}

/// With `receive`, this is all that the JavaScript client needs.
#[tauri::command]
fn connect(notes: State<'_, Notes>, messages: Channel<String>) {
    *notes.client.lock().unwrap() = Some(notes.db.channel(move |message| _ = messages.send(message)));
}

#[tauri::command]
fn receive(notes: State<'_, Notes>, message: String) {
    notes.client.lock().unwrap().as_ref().inspect(|client| client.receive(message));
}

#[tauri::command(async)]
fn add(notes: State<'_, Notes>, folder: i32, body: String) -> Result<usize, String> {
    notes.edit(|connection| edits::add(connection, folder, &body))
}

#[tauri::command(async)]
fn remove(notes: State<'_, Notes>, note: i32) -> Result<usize, String> {
    notes.edit(|connection| edits::remove(connection, note))
}

#[tauri::command(async)]
fn undo(notes: State<'_, Notes>) -> Result<usize, String> {
    notes.edit(edits::undo)
}

#[tauri::command(async)]
fn import(notes: State<'_, Notes>, folder: i32, text: String) -> Result<usize, String> {
    notes.edit(|connection| edits::import(connection, folder, &text))
}

fn main() -> tauri::Result<()> {
    let set_up = |app: &mut tauri::App| -> Result<(), Box<dyn Error>> {
        let folder = app.path().app_data_dir()?;
        std::fs::create_dir_all(&folder)?;
        let notes = Notes::open(folder.join("notes.db").to_string_lossy().into());
        app.manage(notes.map_err(|error| error as Box<dyn Error>)?);
        Ok(())
    };
    tauri::Builder::default()
        .setup(set_up)
        .invoke_handler(tauri::generate_handler![show, choose, connect, receive, add, remove, undo, import])
        .run(tauri::generate_context!())
}
