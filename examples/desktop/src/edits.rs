//! The writes. They are plain Diesel, and say nothing of what has to be shown anew.

use diesel::prelude::*;
use diesel::{delete, insert_into, update};

use crate::schema::{history, imports, notes};

/// An import commits so many notes at a time, so that the window shows it going on.
const IMPORTED_AT_ONCE: usize = 200;

diesel::define_sql_function!(fn last_insert_rowid() -> Integer);

pub fn add(connection: &mut SqliteConnection, folder: i32, body: &str) -> QueryResult<usize> {
    connection.immediate_transaction(|connection| {
        insert_into(notes::table)
            .values((notes::folder.eq(folder), notes::body.eq(body)))
            .execute(connection)?;
        let entry = (history::label.eq("adding"), history::note.eq(last_insert_rowid()));
        insert_into(history::table).values(entry).execute(connection)
    })
}

pub fn remove(connection: &mut SqliteConnection, note: i32) -> QueryResult<usize> {
    use history::dsl as was;
    connection.immediate_transaction(|connection| {
        let (id, folder, body): (i32, i32, String) = notes::table.find(note).first(connection)?;
        let entry = (was::label.eq("deleting"), was::note.eq(id), was::folder.eq(folder), was::body.eq(body));
        insert_into(history::table).values(entry).execute(connection)?;
        delete(notes::table.find(id)).execute(connection)
    })
}

pub fn undo(connection: &mut SqliteConnection) -> QueryResult<usize> {
    connection.immediate_transaction(|connection| {
        let (entry, _, note, folder, body): (i32, String, i32, Option<i32>, Option<String>) =
            history::table.order(history::id.desc()).first(connection)?;
        delete(history::table.find(entry)).execute(connection)?;
        let Some((folder, body)) = folder.zip(body) else {
            return delete(notes::table.find(note)).execute(connection);
        };
        let note = (notes::id.eq(note), notes::folder.eq(folder), notes::body.eq(body));
        insert_into(notes::table).values(note).execute(connection)
    })
}

/// Makes a note of each line that is not blank.
pub fn import(connection: &mut SqliteConnection, folder: i32, text: &str) -> QueryResult<usize> {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let begun = (imports::done.eq(0), imports::total.eq(lines.len() as i32));
    insert_into(imports::table).values(begun).execute(connection)?;
    let progress = imports::table.find(diesel::select(last_insert_rowid()).get_result::<i32>(connection)?);
    let outcome = lines.chunks(IMPORTED_AT_ONCE).try_for_each(|part| {
        connection.immediate_transaction(|connection| {
            let notes: Vec<_> =
                part.iter().map(|line| (notes::folder.eq(folder), notes::body.eq(*line))).collect();
            insert_into(notes::table).values(notes).execute(connection)?;
            update(progress)
                .set(imports::done.eq(imports::done + part.len() as i32))
                .execute(connection)
                .map(drop)
        })
    });
    delete(progress).execute(connection)?;
    outcome.map(|()| lines.len())
}
