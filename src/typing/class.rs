//! What kinds of value an expression can have.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Null,
    /// A column that is declared so. It holds 0 or 1.
    Boolean,
    Integer,
    /// A real, or an integer.
    Number,
    Text,
    Blob,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Typed {
    pub(crate) class: Class,
    pub(crate) may_be_null: bool,
}

impl Class {
    /// By SQLite's rules of affinity. A date, or no type at all, does not tell.
    pub(crate) fn declared(name: &str) -> Self {
        let name = name.to_ascii_uppercase();
        let signs: [(&[&str], Self); 5] = [
            (&["INT"], Self::Integer),
            (&["CHAR", "CLOB", "TEXT"], Self::Text),
            (&["BLOB", "BYTEA"], Self::Blob),
            (&["REAL", "FLOA", "DOUB", "NUMERIC", "DECIMAL"], Self::Number),
            (&["BOOL"], Self::Boolean),
        ];
        let found = signs.into_iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part)));
        found.map_or(Self::Any, |(_, class)| class)
    }

    /// The narrowest that holds both.
    pub(crate) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, any) | (any, Self::Null) => any,
            _ if self == other => self,
            (Self::Boolean | Self::Integer, Self::Boolean | Self::Integer) => Self::Integer,
            (Self::Boolean | Self::Integer | Self::Number, Self::Boolean | Self::Integer | Self::Number) => {
                Self::Number
            }
            _ => Self::Any,
        }
    }

    /// What arithmetic makes of it.
    pub(super) fn as_number(self) -> Self {
        match self {
            Self::Null => Self::Null,
            Self::Boolean | Self::Integer => Self::Integer,
            _ => Self::Number,
        }
    }

    pub(super) fn not_null(self) -> Typed {
        Typed { class: self, may_be_null: false }
    }

    pub(super) const fn or_null(self) -> Typed {
        Typed { class: self, may_be_null: true }
    }
}

impl Typed {
    pub(crate) const ANY: Self = Class::Any.or_null();

    /// That of a value that is one of these.
    pub(super) fn any_of(choices: impl IntoIterator<Item = Self>) -> Self {
        choices.into_iter().fold(Class::Null.not_null(), |all, one| Self {
            class: all.class.or(one.class),
            may_be_null: all.may_be_null || one.may_be_null,
        })
    }
}
