//! What `SET` and `SHOW` know, and the two promises that a transaction can ask for: not to write, and to see one state.

use std::collections::BTreeMap;

use super::fault::{Fault, Outcome, check_room};
use super::parameters::boolean;
use crate::syntax::tokens::Token;

/// What a client is told as it connects.
pub(super) const REPORTED: [(&str, &str); 7] = [
    ("server_version", "15.0 (livelite)"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];
/// Each is the open transaction's own. With `default_` before its name, it is the session's.
const READ_ONLY: &str = "transaction_read_only";
const ISOLATION: &str = "transaction_isolation";
const LEVELS: [&str; 4] = ["serializable", "repeatable read", "read committed", "read uncommitted"];

/// Names and values.
pub(super) type Assignments = Vec<(String, String)>;

/// What the modes of `BEGIN` or `SET TRANSACTION` assign, with `prefix` before each name.
pub(super) fn modes(tokens: &[Token], prefix: &str) -> Assignments {
    let words: Vec<String> = tokens.iter().map(|token| token.text.to_lowercase()).collect();
    let words = words.join(" ");
    let access = [("read only", "on"), ("read write", "off")].map(|(mode, value)| (mode, READ_ONLY, value));
    let all = access.into_iter().chain(LEVELS.map(|level| (level, ISOLATION, level)));
    all.filter(|(mode, ..)| words.contains(mode))
        .map(|(_, name, value)| (format!("{prefix}{name}"), value.into()))
        .collect()
}

pub(super) struct Settings {
    present: BTreeMap<String, String>,
    /// What `RESET` goes back to.
    initial: BTreeMap<String, String>,
}

impl Settings {
    /// `startup` has the client's own settings, by their names or in `options` as `-c name=value`.
    pub(super) fn new(startup: &BTreeMap<String, String>) -> Outcome<Self> {
        let defaults =
            [("default_transaction_read_only", "off"), ("default_transaction_isolation", "read committed")];
        let present =
            REPORTED.into_iter().chain(defaults).map(|(name, value)| (name.to_lowercase(), value.into()));
        let mut settings = Self { present: present.collect(), initial: BTreeMap::new() };
        // A space in a value is escaped.
        let options = startup.get("options").map_or(String::new(), |options| options.replace("\\ ", "\0"));
        let options = options
            .split_whitespace()
            .filter_map(|option| option.trim_start_matches("-c").trim_start_matches('-').split_once('='));
        for (name, value) in
            options.chain(startup.iter().map(|(name, value)| (name.as_str(), value.as_str())))
        {
            let name = name.to_lowercase().replace('-', "_");
            if defaults.iter().any(|(known, _)| *known == name) {
                settings.set(&name, &value.replace('\0', " "))?;
            }
        }
        Ok(Self { initial: settings.present.clone(), ..settings })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let default = || {
            self.present.get(&format!("default_{name}")).filter(|_| [READ_ONLY, ISOLATION].contains(&name))
        };
        self.present.get(name).or_else(default).map(String::as_str)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Outcome {
        check_room(self.present.len(), "settings")?;
        let wrong = || Fault::new("22023", format!("invalid value for parameter {name}"));
        let value = match (name.trim_start_matches("default_"), value.to_lowercase().as_str()) {
            (_, "default") => {
                self.reset(Some(name));
                return Ok(());
            }
            (READ_ONLY, "on" | "yes") => "on",
            (READ_ONLY, "off" | "no") => "off",
            (READ_ONLY, word) => {
                if boolean(word).ok_or_else(wrong)? {
                    "on"
                } else {
                    "off"
                }
            }
            (ISOLATION, word) => LEVELS.into_iter().find(|level| *level == word).ok_or_else(wrong)?,
            _ => value,
        };
        self.present.insert(name.chars().take(64).collect(), value.chars().take(1024).collect());
        Ok(())
    }

    pub(super) fn set_all(&mut self, assignments: &Assignments) -> Outcome {
        assignments.iter().try_for_each(|(name, value)| self.set(name, value))
    }

    /// One setting, or all.
    pub(super) fn reset(&mut self, name: Option<&str>) {
        let Some(name) = name else { return self.present.clone_from(&self.initial) };
        self.present.remove(name);
        self.present.extend(self.initial.get(name).map(|value| (name.into(), value.clone())));
    }

    pub(super) fn end_transaction(&mut self) {
        self.present.remove(READ_ONLY);
        self.present.remove(ISOLATION);
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.get(READ_ONLY) == Some("on")
    }

    /// Whether all of a transaction's reads have to see the same commit.
    pub(super) fn wants_one_state(&self) -> bool {
        self.get(ISOLATION).is_some_and(|level| LEVELS[..2].contains(&level))
    }
}
