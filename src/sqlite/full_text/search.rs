//! From what a user has typed to a query for FTS5.

/// Each costs FTS5 a pass through its index.
pub(crate) const MAX_SEARCH_WORDS: usize = 64;

pub(crate) fn search_words(typed: &str) -> impl Iterator<Item = &str> {
    typed.split(|c: char| c.is_whitespace() || c == '\0').filter(|word| !word.is_empty())
}

/// Makes the text of a search box into a parameter for FTS5's `MATCH`, in which nothing is syntax. It finds the rows that have
/// all the words, of which the last may be unfinished. Only the first 64 words count, and no word finds no row.
///
/// ```
/// let db = livelite::Database::open_in_memory()?;
/// db.execute_batch("CREATE VIRTUAL TABLE notes USING fts5 (body); INSERT INTO notes VALUES ('C++ and AND gates')")?;
/// let found = db.query("SELECT body FROM notes WHERE notes MATCH ?", [livelite::search_query("c++ AND gat")])?;
/// assert_eq!(found.len(), 1);
/// # Ok::<(), livelite::Error>(())
/// ```
pub fn search_query(typed: &str) -> String {
    let phrases: Vec<String> =
        search_words(typed).take(MAX_SEARCH_WORDS).map(|word| word.replace('"', "\"\"")).collect();
    // After a phrase that has no token, FTS5 would put the star on nothing.
    let is_open = typed.ends_with(char::is_alphanumeric);
    format!("\"{}\"{}", phrases.join("\" \""), if is_open { "*" } else { "" })
}
