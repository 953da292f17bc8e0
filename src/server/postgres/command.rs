//! What a statement is. Only `SUBSCRIBE` and what drivers send around queries is read here; the
//! rest goes to SQLite as it was written.

use std::time::Duration;

use super::dialect::translate;
use super::fault::{Fault, Outcome};
use super::settings::{Assignments, modes};
use crate::syntax::tokens::{self, Kind, MAX_SPLIT, Token, starts_with};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Command {
    Empty,
    /// With its modes.
    Begin(Assignments),
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// One prepared statement, or all.
    Deallocate(Option<String>),
    DiscardAll,
    /// Has nothing to do here, and answers with this tag.
    Ignored(&'static str),
    Set(Assignments),
    /// One setting, or all.
    Reset(Option<String>),
    Show(String),
    Sql(String),
    Subscribe(String),
    CopySubscribe(String),
    Declare {
        name: String,
        sql: String,
        live: bool,
    },
    Fetch {
        name: String,
        count: usize,
        timeout: Option<Duration>,
    },
    /// One cursor, or all.
    Close(Option<String>),
}

impl Command {
    pub(super) fn parse(text: &str) -> Outcome<Self> {
        let text = &*translate(tokens::skip_blanks(text));
        let ignored = ["RELEASE", "UNLISTEN"].into_iter().find(|word| starts_with(text, &[word]));
        Ok(match ignored {
            Some(tag) => Self::Ignored(tag),
            None if text.is_empty() => Self::Empty,
            None if starts_with(text, &["COMMIT", "END"]) => Self::Commit,
            None if starts_with(
                text,
                &[
                    "BEGIN",
                    "START",
                    "RESET",
                    "ROLLBACK",
                    "ABORT",
                    "SET",
                    "SHOW",
                    "SUBSCRIBE",
                    "COPY",
                    "DECLARE",
                    "FETCH",
                    "CLOSE",
                    "SAVEPOINT",
                    "DEALLOCATE",
                    "DISCARD",
                ],
            ) =>
            {
                let tokens =
                    (text.len() < MAX_SPLIT).then(|| tokens::tokenize(text)).flatten().unwrap_or_default();
                let end = tokens.iter().rposition(|token| !token.is(";")).map_or(0, |last| last + 1);
                Self::read(text, &tokens[..end]).ok_or_else(|| Fault::new("42601", USAGE))?
            }
            None => Self::Sql(text.into()),
        })
    }

    fn read(text: &str, tokens: &[Token]) -> Option<Self> {
        let (first, rest) = tokens.split_first()?;
        let between = |tokens: &[Token]| Some(text[tokens.first()?.start..tokens.last()?.end()].to_owned());
        let subscription = |tokens: &[Token]| between(unwrapped(skip(unwrapped(tokens), &["SUBSCRIBE"])?));
        Some(match first.text.to_ascii_uppercase().as_str() {
            "ROLLBACK" | "ABORT" if rest.iter().any(|token| token.is("TO")) => {
                Self::RollbackTo(name(rest.last()?)?)
            }
            "SAVEPOINT" => Self::Savepoint(name(rest.last()?)?),
            "DEALLOCATE" if rest.last()?.is("ALL") => Self::Deallocate(None),
            "DEALLOCATE" => Self::Deallocate(Some(name(rest.last()?)?)),
            "DISCARD" if rest.last()?.is("ALL") => Self::DiscardAll,
            "DISCARD" => Self::Ignored("DISCARD"),
            "ROLLBACK" | "ABORT" => Self::Rollback,
            "BEGIN" | "START" => Self::Begin(modes(rest, "")),
            "RESET" if rest.last()?.is("ALL") => Self::Reset(None),
            "RESET" => Self::Reset(Some(setting(rest))),
            "SET" if rest.iter().take(2).any(|token| token.is("CHARACTERISTICS")) => {
                Self::Set(modes(rest, "default_"))
            }
            "SET" if rest.iter().take(2).any(|token| token.is("TRANSACTION")) => Self::Set(modes(rest, "")),
            "SET" => {
                let rest = skip(rest, &["SESSION", "LOCAL"]).unwrap_or(rest);
                let at = rest
                    .iter()
                    .position(|token| token.is_any(&["=", "TO"]))
                    .unwrap_or(rest.len().checked_sub(1)?);
                let value = rest[at..]
                    .iter()
                    .filter(|token| !token.is_any(&["=", "TO"]))
                    .map(|token| token.name().unwrap_or_else(|| token.text.clone()));
                Self::Set(vec![(setting(&rest[..at]), value.collect())])
            }
            "SHOW" if !rest.is_empty() => Self::Show(setting(rest)),
            "SUBSCRIBE" => Self::Subscribe(subscription(tokens)?),
            "COPY" => match rest {
                [inner @ .., to, out] if to.is("TO") && out.is("STDOUT") => {
                    Self::CopySubscribe(subscription(inner)?)
                }
                _ => return None,
            },
            "DECLARE" => {
                let at = rest
                    .iter()
                    .position(|token| token.is("FOR"))
                    .filter(|&at| rest[..at].iter().skip(1).any(|token| token.is("CURSOR")))?;
                let (query, live) = (&rest[at + 1..], subscription(&rest[at + 1..]));
                Self::Declare {
                    name: name(&rest[0])?,
                    live: live.is_some(),
                    sql: live.or_else(|| between(query))?,
                }
            }
            "FETCH" => fetch(rest)?,
            "CLOSE" => match rest {
                [all] if all.is("ALL") => Self::Close(None),
                [cursor] => Self::Close(Some(name(cursor)?)),
                _ => return None,
            },
            _ => return None,
        })
    }

    /// The SQLite statement in it.
    pub(super) fn sql(&self) -> Option<&str> {
        match self {
            Self::Sql(sql) | Self::Subscribe(sql) | Self::CopySubscribe(sql) | Self::Declare { sql, .. } => {
                Some(sql)
            }
            _ => None,
        }
    }
}

const USAGE: &str = "syntax error: the forms are SUBSCRIBE (SELECT …), COPY (SUBSCRIBE (SELECT …)) TO STDOUT, \
                     DECLARE c CURSOR FOR SUBSCRIBE (SELECT …), FETCH ALL c WITH (timeout = '2s') and CLOSE c";

fn skip<'a>(tokens: &'a [Token], words: &[&str]) -> Option<&'a [Token]> {
    tokens.split_first().filter(|(first, _)| first.is_any(words)).map(|(_, rest)| rest)
}

/// Without one pair of parentheses around the whole.
fn unwrapped(tokens: &[Token]) -> &[Token] {
    match tokens {
        [open, inner @ .., _] if open.is("(") && tokens::closing(tokens, 0) == Some(tokens.len() - 1) => {
            inner
        }
        _ => tokens,
    }
}

/// PostgreSQL folds a name to lower case unless it is quoted.
fn name(token: &Token) -> Option<String> {
    if token.kind == Kind::Word {
        Some(token.text.to_lowercase())
    } else {
        token.name().filter(|_| token.kind == Kind::Quoted)
    }
}

fn setting(tokens: &[Token]) -> String {
    let name: String = tokens
        .iter()
        .map(|token| token.name().unwrap_or_else(|| token.text.clone()).to_lowercase())
        .collect();
    if name == "transactionisolationlevel" { "transaction_isolation".into() } else { name }
}

fn fetch(tokens: &[Token]) -> Option<Command> {
    let mut parts = tokens.splitn(2, |token| token.is("WITH"));
    let (cursor, amount) = parts.next()?.split_last()?;
    let mut amount = amount.iter().filter(|token| !token.is_any(&["FORWARD", "NEXT", "FROM", "IN"]));
    let count = match (amount.next(), amount.next()) {
        (None, _) => 1,
        (Some(all), None) if all.is("ALL") => usize::MAX,
        (Some(number), None) => number.text.parse().ok()?,
        _ => return None,
    };
    let timeout = match parts.next().map(unwrapped) {
        None => None,
        Some([word, .., value]) if word.is("timeout") => {
            let text = value.name().unwrap_or_else(|| value.text.clone());
            let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            Some(seconds.or_else(|| humantime::parse_duration(&text).ok())?)
        }
        Some(_) => return None,
    };
    Some(Command::Fetch { name: name(cursor)?, count, timeout })
}
