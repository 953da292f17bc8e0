//! SQL as tokens that keep the user's own spelling.
//!
//! sqlparser finds where strings, comments and words begin and end. Its idea of what they are is
//! not always SQLite's, so each is classified again from its text, and any doubt fails the whole.

use sqlparser::tokenizer::{self, Tokenizer};

use super::dialect::TokensOnly;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Quoted,
    Text,
    Number,
    Blob,
    /// With the number that SQLite gives it, from 1.
    Param(usize),
    Symbol,
}

/// Two are equal if they are spelt alike, wherever they stand.
#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    /// Its byte offset in the statement.
    pub(crate) start: usize,
    /// Whether white space or a comment comes before it.
    pub(crate) spaced: bool,
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.text == other.text
    }
}

const OPERATORS: [&str; 10] = ["<=", ">=", "==", "<>", "!=", "<<", ">>", "||", "->", "->>"];

impl Token {
    pub(crate) fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), start: 0, spaced: true }
    }

    /// Whether this is the given keyword or symbol.
    pub(crate) fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(word)
    }

    pub(crate) fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// The name that the token spells, where a name is expected. SQLite takes a string there too.
    pub(crate) fn name(&self) -> Option<String> {
        match self.kind {
            Kind::Word => Some(self.text.clone()),
            Kind::Quoted | Kind::Text => {
                let (mark, inner) = (&self.text[..1], self.text.get(1..self.text.len() - 1)?);
                Some(if mark == "[" { inner.to_owned() } else { inner.replace(&mark.repeat(2), mark) })
            }
            _ => None,
        }
    }

    pub(crate) fn names(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    pub(crate) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether SQLite reads `next`, which follows without a space, as more of this token.
    fn continues_with(&self, kind: Kind, next: &str) -> bool {
        let is_wordy = matches!(kind, Kind::Word | Kind::Number) && !next.starts_with('.');
        match self.kind {
            Kind::Symbol if self.is_any(&[":", "@", "$"]) => is_wordy,
            Kind::Symbol => OPERATORS.iter().any(|operator| operator.strip_prefix(&self.text) == Some(next)),
            Kind::Param(_) if self.text.starts_with('?') => false,
            Kind::Word | Kind::Number | Kind::Param(_) => is_wordy,
            _ => false,
        }
    }
}

/// The tokens of `sql`, or `None` if they cannot be told with certainty.
pub(crate) fn tokenize(sql: &str) -> Option<Vec<Token>> {
    let masked: String = sql.bytes().map(mask).collect();
    let found = Tokenizer::new(&TokensOnly, &masked).with_unescape(false).tokenize_with_location();
    let line_ends = masked.match_indices('\n').map(|(at, _)| at + 1);
    let line_starts: Vec<usize> = [0].into_iter().chain(line_ends).collect();
    let (mut tokens, mut end) = (Vec::new(), 0);
    for token in found.ok()? {
        let start = end;
        end = line_starts.get(token.span.end.line as usize - 1)? + token.span.end.column as usize - 1;
        if matches!(token.token, tokenizer::Token::Whitespace(_)) {
            continue;
        }
        let text = sql.get(start..end)?;
        match classify(text)? {
            Kind::Symbol => (start..end).for_each(|at| push(&mut tokens, Kind::Symbol, &sql[at..=at], at)),
            kind => push(&mut tokens, kind, text, start),
        }
    }
    number_params(&mut tokens)?;
    Some(tokens)
}

/// What sqlparser is shown in place of a byte. It knows other dialects' operators and strings, and
/// would take `||/` out of `||/* comment */`, or read `$a$` and `n'` as the start of a string.
fn mask(byte: u8) -> char {
    match byte {
        b'|' | b'&' | b'<' | b'>' | b'=' | b'!' | b'~' | b'%' | b'@' | b':' => ',',
        b'$' | b'_' | b'n' | b'N' | 0x80.. => 'z',
        _ => byte.into(),
    }
}

fn classify(text: &str) -> Option<Kind> {
    let is_word =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c) || !c.is_ascii());
    Some(match text.as_bytes() {
        [b'\'', ..] => Kind::Text,
        [b'"' | b'`' | b'[', ..] => Kind::Quoted,
        [b'x' | b'X', b'\'', ..] => Kind::Blob,
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Kind::Number,
        [b'?' | b'$' | b'@' | b':', _, ..] if is_word(&text[1..]) => Kind::Param(0),
        [b'?'] => Kind::Param(0),
        _ if is_word(text) && text != "$" && !text.starts_with('\u{feff}') => Kind::Word,
        bytes if bytes.iter().all(|byte| byte.is_ascii_punctuation() && !b"'\"`[?".contains(byte)) => {
            Kind::Symbol
        }
        _ => return None,
    })
}

fn push(tokens: &mut Vec<Token>, kind: Kind, text: &str, start: usize) {
    let touching = tokens.last_mut().filter(|last| last.end() == start);
    let spaced = touching.is_none();
    match touching {
        Some(last) if last.continues_with(kind, text) => {
            last.text.push_str(text);
            if last.kind == Kind::Symbol && kind != Kind::Symbol {
                last.kind = Kind::Param(0);
            }
        }
        _ => tokens.push(Token { kind, text: text.to_owned(), start, spaced }),
    }
}

/// `?N` is number N. Any other new parameter gets one more than the highest so far.
fn number_params(tokens: &mut [Token]) -> Option<()> {
    let mut named = ahash::HashMap::default();
    let mut highest = 0usize;
    for token in tokens.iter_mut().filter(|token| matches!(token.kind, Kind::Param(_))) {
        let next = highest.checked_add(1)?;
        let number = match token.text.strip_prefix('?') {
            Some("") => next,
            Some(digits) => digits.parse::<u16>().ok().filter(|&number| number > 0)?.into(),
            None => *named.entry(token.text.clone()).or_insert(next),
        };
        highest = highest.max(number);
        token.kind = Kind::Param(number);
    }
    Some(())
}

/// `sql` without what SQLite skips before a statement: a byte-order mark, space, comments and semicolons.
pub(crate) fn skip_blanks(mut sql: &str) -> &str {
    while !sql.as_bytes().first().is_none_or(u8::is_ascii_alphabetic) {
        sql = sql.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\u{feff}' || c == ';');
        let end = match sql.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return sql,
        };
        sql = sql[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
    sql
}

/// Whether the first word of `sql` is one of `words`.
pub(crate) fn starts_with(sql: &str, words: &[&str]) -> bool {
    let text = skip_blanks(sql).as_bytes();
    let first = &text[..text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(first))
}

/// The text up to the first `;` that is outside quotes and comments, and the text after that `;`.
pub(crate) fn split_at_semicolon(sql: &str) -> (&str, &str) {
    let (bytes, mut at) = (sql.as_bytes(), 0);
    if memchr::memchr(b';', bytes).is_none() {
        return (sql, "");
    }
    while let Some(skipped) =
        bytes[at..].iter().position(|byte| matches!(byte, b';' | b'\'' | b'"' | b'`' | b'[' | b'-' | b'/'))
    {
        at += skipped;
        let (opening, closing) = match bytes[at..] {
            [b';', ..] => return (&sql[..at], &sql[at + 1..]),
            [b'-', b'-', ..] => ("--", "\n"),
            [b'/', b'*', ..] => ("/*", "*/"),
            [b'[', ..] => ("[", "]"),
            [b'-' | b'/', ..] => ("-", ""),
            _ => (&sql[at..=at], &sql[at..=at]),
        };
        at += opening.len();
        let Some(inside) = sql[at..].find(closing) else { break };
        at += inside + closing.len();
    }
    (sql, "")
}

/// The statements of a text that defines no trigger. Those of a trigger's body would come one by one.
pub(crate) fn plain_statements(sql: &str) -> impl Iterator<Item = &str> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        let first;
        (first, rest) = split_at_semicolon(skip_blanks(rest));
        Some(first).filter(|first| !first.is_empty())
    })
}

/// Longer texts are not cut into statements, and run as one.
#[cfg(feature = "dispatch")]
pub(crate) const MAX_SPLIT: usize = 2 << 20;

/// The statements in a text.
#[cfg(feature = "dispatch")]
pub(crate) fn split_statements(text: &str) -> Vec<&str> {
    let text = skip_blanks(text);
    let Some(tokens) = (text.len() < MAX_SPLIT && text.contains(';')).then(|| tokenize(text)).flatten()
    else {
        return vec![text];
    };
    let (mut statements, mut start) = (Vec::new(), 0);
    for end in (0..=tokens.len()).filter(|&at| tokens.get(at).is_none_or(|token| token.is(";"))) {
        let part = &tokens[start..end];
        let is_trigger = part.first().is_some_and(|first| first.is("CREATE"))
            && part.iter().take(3).any(|token| token.is("TRIGGER"));
        if is_trigger
            && end < tokens.len()
            && !matches!(part, [.., semicolon, last] if semicolon.is(";") && last.is("END"))
        {
            continue;
        }
        statements.extend(part.first().zip(part.last()).map(|(first, last)| &text[first.start..last.end()]));
        start = end + 1;
    }
    statements
}

/// The index of the `)` that closes the `(` at `open`.
pub(crate) fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += i32::from(tokens[at].is("(")) - i32::from(tokens[at].is(")"));
        depth == 0
    })
}

/// Cuts at the commas that are outside parentheses.
pub(crate) fn split_commas(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && token.is(",")
    })
}

/// The tokens as SQL on one line.
pub(crate) fn render(tokens: &[Token]) -> String {
    let parts = tokens.iter().flat_map(|token| [if token.spaced { " " } else { "" }, &token.text]);
    parts.collect::<String>().trim_start().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_in_quotes_or_a_comment_ends_no_statement() {
        let first = "a ';'';' \";\" `;` [;] - 1 / 2 -- ;\n /* ; */ é";
        assert_eq!(Vec::from_iter(plain_statements(&format!("; {first};; b; ';"))), [first, "b", "';"]);
    }

    #[test]
    fn tokens_are_cut_as_sqlite_cuts_them() {
        let sql = "SELECT 0x1F,1_000,'a''''b','a\\''b',x'00',[a b],größe,a->>'$'--c\r\n/* ? */<=1.e5||t.🎄";
        let texts: Vec<_> =
            tokenize(sql).unwrap().into_iter().map(|token| token.text).filter(|t| t != ",").collect();
        let expected = "SELECT|0x1F|1_000|'a''''b'|'a\\''b'|x'00'|[a b]|größe|a|->>|'$'|<=|1.e5||||t|.|🎄";
        assert_eq!(texts.join("|"), expected);
    }

    #[test]
    fn a_comment_can_touch_any_operator() {
        for operator in OPERATORS.into_iter().chain(["|", "&", "<", ">", "=", "~", "%", "+", "*", "/", "?"]) {
            for comment in ["/* ' */", "-- '\n", "/***/"] {
                let tokens = tokenize(&format!("$a$b{comment}{operator}{comment}n'b'")).unwrap();
                let texts: Vec<&str> = tokens.iter().map(|token| token.text.as_str()).collect();
                assert_eq!(texts, ["$a$b", operator, "n", "'b'"]);
            }
        }
    }

    #[test]
    fn parameters_are_numbered_as_sqlite_numbers_them() {
        let tokens = tokenize("SELECT ?, :a, ?5, ?, @a, 1<@b, :a, $c, :1, ?2").unwrap();
        let numbers =
            tokens.iter().filter_map(|token| if let Kind::Param(n) = token.kind { Some(n) } else { None });
        assert_eq!(numbers.collect::<Vec<_>>(), [1, 2, 5, 6, 7, 8, 2, 9, 10, 2]);
    }
}
