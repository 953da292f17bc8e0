//! The same query with keywords for all its names, and comments against its operators.

use std::collections::HashMap;

use super::generate::Dice;

/// Every keyword that SQLite takes as a name somewhere.
const KEYWORDS: &str = include_str!("keywords.txt");
const RELATIONS: [&str; 6] = ["a", "b", "c", "d", "v", "w"];
const COLUMNS: [&str; 6] = ["id", "n", "t", "c", "x", "r"];
const ALIASES: [&str; 10] = ["e", "t0", "t1", "t2", "t0s", "t0ss", "c1", "c2", "c3", "c4"];
const COMMENTS: [&str; 4] = ["/* AND n = 1 AND */", "/*'*/", "-- OR (\n", "/**/"];

pub struct Disguise(HashMap<&'static str, &'static str>);

impl Disguise {
    pub fn new(dice: &mut Dice) -> Self {
        let mut unused: Vec<&str> = KEYWORDS.split_whitespace().collect();
        let mut names = HashMap::new();
        for name in RELATIONS.into_iter().chain(COLUMNS).chain(ALIASES) {
            // As a term of ORDER BY, these would be the time and no alias.
            let fits = |word: &str| !(name.starts_with('c') && word.starts_with("CURRENT_"));
            let word = unused.swap_remove(dice.below(unused.len()));
            names.insert(name, if fits(word) { word } else { name });
        }
        Self(names)
    }

    /// A view of each table and view, under the new names.
    pub fn schema(&self) -> String {
        let columns = COLUMNS.map(|column| format!("[{}]", self.0[column])).join(", ");
        let view = |name| {
            format!(
                "CREATE VIEW IF NOT EXISTS [{}] ({columns}) AS SELECT {} FROM {name};\n",
                self.0[name],
                COLUMNS.join(", ")
            )
        };
        RELATIONS.map(view).concat()
    }

    /// `style` picks the comments. SQLite may refuse the outcome.
    pub fn apply(&self, sql: &str, style: usize) -> String {
        // With one source, its columns can stand alone.
        let is_alone = !["t1", "t0s"].iter().any(|other| sql.contains(other)) && style.is_multiple_of(2);
        let sql = if is_alone { sql.replace("t0.", "") } else { sql.into() };
        let mut disguised = String::new();
        for piece in sql.split_inclusive(|c: char| !c.is_alphanumeric() && !"_'".contains(c)) {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && !"_'".contains(c));
            disguised.extend([self.0.get(word).unwrap_or(&word), &piece[word.len()..]]);
        }
        let operators = ["=", "<", "<=", ">", ">=", "<>", "||", "+", "/"];
        (style..).zip(operators).fold(disguised, |sql, (style, operator)| {
            let (before, after) = (COMMENTS[1 + style % 3], COMMENTS[1 + style / 3 % 3]);
            let (before, after) = if operator == "=" { (COMMENTS[0], after) } else { (before, after) };
            sql.replace(&format!(" {operator} "), &format!("{before}{operator}{after}"))
        })
    }
}
