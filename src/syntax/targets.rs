//! Which tables a text may insert into, and whether it may replace rows. Every write is asked, so the text is only
//! searched for words. An answer may be a false alarm, as for a word inside a string, and never misses anything.

/// What follows each occurrence of `word`, which is in lower case, as a word of its own.
fn after_each<'a>(sql: &'a str, word: &'static str) -> impl Iterator<Item = &'a str> {
    // Every write is searched for "replace", whose third letter is its rarest.
    let third = word.as_bytes()[2];
    memchr::memchr2_iter(third, third.to_ascii_uppercase(), sql.as_bytes())
        .filter_map(move |at| sql.get(at.checked_sub(2)?..)?.split_at_checked(word.len()))
        .filter(move |(found, _)| found.eq_ignore_ascii_case(word))
        .map(|(_, rest)| rest)
        .filter(|rest| !rest.starts_with(|next: char| is_in_name(next) && next != '\u{feff}'))
        .map(str::trim_ascii_start)
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

/// Whether `REPLACE` may stand in the text as the answer to a conflict, and not just as the function.
pub(crate) fn says_replace(sql: &str) -> bool {
    after_each(sql, "replace").any(|rest| !rest.starts_with('('))
}

/// The names after each `INTO`, in lower case and without their schemas. None if one of them cannot be told.
pub(crate) fn insert_targets(sql: &str) -> Option<Vec<String>> {
    let target = |text| {
        let (name, rest) = name_at(text)?;
        match rest.strip_prefix('.') {
            Some(rest) => name_at(rest.trim_ascii_start()).map(|(name, _)| name),
            None => Some(name),
        }
    };
    after_each(sql, "into").map(|text| target(text).map(str::to_ascii_lowercase)).collect()
}

/// The name at the start of `text`, and what follows the name. None for a name with a quote in it, or beside a comment.
fn name_at(text: &str) -> Option<(&str, &str)> {
    const LONGEST_NAME: usize = 1000;
    let (name, rest) = match text.chars().next()? {
        opening @ ('"' | '\'' | '`' | '[') => {
            let closing = if opening == '[' { b']' } else { opening as u8 };
            let end = 1 + text.bytes().skip(1).take(LONGEST_NAME).position(|byte| byte == closing)?;
            (&text[1..end], Some(&text[end + 1..]).filter(|rest| !rest.starts_with(opening))?)
        }
        '\u{feff}' => return None,
        _ => text.split_at(text.find(|next| !is_in_name(next)).unwrap_or(text.len())),
    };
    let rest = rest.trim_ascii_start();
    (!name.is_empty() && !rest.starts_with(['/', '-', '\u{feff}', '\u{b}'])).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_is_told_from_the_function() {
        for sql in ["replace into t", "INSERT OR Replace/**/INTO t", "a UNIQUE ON CONFLICT REPLACE)"] {
            assert!(says_replace(sql), "{sql}");
        }
        assert!(!says_replace("INSERT INTO t (replaced) VALUES (replace ('é', 'a', 'b'))"));
    }

    #[test]
    fn targets_are_named_or_unknown() {
        let found = insert_targets("INTO Notes(a); into main . [b c] INTO\"d\".'e' into_x");
        assert_eq!(found.unwrap(), ["notes", "b c", "e"]);
        for sql in ["INTO /* */ t", "INTO main/**/.t", "INTO \"a\"\"b\"", "INTO main.--\nt"] {
            assert_eq!(insert_targets(sql), None, "{sql}");
        }
    }
}
