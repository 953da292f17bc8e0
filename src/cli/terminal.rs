//! Text that is safe to show, and tables of it.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// With control characters, and those that reorder text, written as escapes.
pub(super) fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Says something on standard error, which may be closed.
pub(super) fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", safe(text));
}

/// Cut or padded to exactly `width` columns.
pub(super) fn fit(text: &str, width: usize, to_right: bool) -> String {
    let mut fitted = text.to_owned();
    if text.width() > width {
        let mut used = 1;
        let fits = |character: &char| {
            used += character.width().unwrap_or(0);
            used <= width
        };
        fitted = text.chars().take_while(fits).chain((width > 0).then_some('…')).collect();
    }
    let padding = " ".repeat(width.saturating_sub(fitted.width()));
    if to_right { padding + &fitted } else { fitted + &padding }
}

/// Prints rows under their heads, in columns as wide as they need to be.
pub(super) fn print_table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<[String; N]> =
        [heads.map(Into::into)].into_iter().chain(rows.map(|row| row.map(|cell| safe(&cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut out = io::stdout().lock();
    rows.iter().try_for_each(|row| {
        let cells: Vec<String> =
            row.iter().zip(widths).map(|(cell, width)| fit(cell, width, false)).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())
    })
}
