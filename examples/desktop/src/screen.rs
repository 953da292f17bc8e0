//! What the window shows. The three queries advance together, so a count never disagrees with the list.

use diesel::dsl::sql;
use diesel::prelude::*;
use diesel::sql_types::{Bool, Text};
use livelite::diesel::select;
use livelite::{Select, search_query};
use serde::{Deserialize, Serialize};

use crate::schema::{folders, history, notes};

/// Each folder comes after its parent, and counts the notes of the folders inside it too.
const TREE: &str = "
    WITH RECURSIVE inside (ancestor, folder) AS (
        SELECT id, id FROM folders UNION ALL SELECT ancestor, id FROM inside JOIN folders ON parent = folder
    ), tree (id, name, depth, path) AS (
        SELECT id, name, 0, name FROM folders WHERE parent IS NULL
        UNION ALL SELECT f.id, f.name, depth + 1, path || '/' || f.name FROM tree JOIN folders f ON f.parent = tree.id
    ), counts AS (SELECT folder, count(*) AS notes FROM notes GROUP BY folder)
    SELECT id, name, depth, (SELECT coalesce(sum(notes), 0) FROM inside JOIN counts USING (folder) WHERE ancestor = tree.id) AS notes
    FROM tree ORDER BY path";

#[derive(Deserialize, Serialize)]
pub struct Folder {
    id: i32,
    name: String,
    depth: u32,
    notes: u32,
}

#[derive(Queryable, Selectable, Serialize)]
pub struct Note {
    id: i32,
    body: String,
}

/// What the user has chosen. A search goes through all folders.
#[derive(Default, Deserialize)]
pub struct View {
    folder: i32,
    search: String,
}

/// The tree, the latest notes with the names of their folders, and what an undo would take back.
pub type Screen = (Vec<Folder>, Vec<(Note, String)>, Option<String>);

pub fn screen(view: &View) -> Select<Screen> {
    let latest = notes::table.inner_join(folders::table).select((Note::as_select(), folders::name));
    let latest = latest.order(notes::id.desc()).limit(100).into_boxed();
    let shown = if view.search.trim().is_empty() {
        latest.filter(notes::folder.eq(view.folder))
    } else {
        let matches = sql::<Bool>("notes.id IN (SELECT rowid FROM words WHERE words MATCH ");
        latest.filter(matches.bind::<Text, _>(search_query(&view.search)).sql(")"))
    };
    let last_change = history::table.select(history::label).order(history::id.desc()).limit(1);
    let undo = select::<SqliteConnection, _, _>(last_change).optional();
    (Select::rows(TREE), select::<SqliteConnection, _, _>(shown), undo).into()
}
